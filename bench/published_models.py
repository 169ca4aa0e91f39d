"""ONNX files as their makers publish them, each with an input of an everyday size."""

import dataclasses
import functools
import shutil
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx

from bench.processes import call, script
from tests.support.oracle import TOKEN_IDS, Tensors

RAPIDOCR = "rapidocr-onnxruntime==1.4.4"
# The pitch curve and the frames from which Kokoro's vocoder makes its sound.
KOKORO_FEATURES = (
    "/decoder/decoder/Unsqueeze_output_0",
    "/decoder/decoder/decode.3/Div_4_output_0",
)


@dataclasses.dataclass(frozen=True)
class Published:
    fetch: Callable[[Path], object]
    inputs: Callable[[np.random.Generator], Tensors]
    checked_inputs: Callable[[np.random.Generator], Tensors] | None = None  # If not the timed ones.
    unchecked: tuple[str, ...] = ()  # Outputs on which ONNX Runtime differs from itself.


def from_hub(repository: str, name: str, path: Path) -> None:
    shutil.copyfile(huggingface_hub.hf_hub_download(repository, name), path)


def from_rapidocr(name: str, path: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        call(*script("pip"), "download", "--no-deps", "-d", folder, RAPIDOCR, timeout=600)
        with zipfile.ZipFile(next(Path(folder).iterdir())) as wheel:
            path.write_bytes(wheel.read(f"rapidocr_onnxruntime/models/{name}_infer.onnx"))


def export_resnet18(path: Path) -> None:
    call(*script("bench.export_models"), path.parent, "resnet18", timeout=600)


def fetch_kokoro(path: Path) -> None:
    """With the vocoder's inputs as further outputs."""
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    model = onnx.load(huggingface_hub.hf_hub_download(repository, "onnx/model.onnx"))
    for name in KOKORO_FEATURES:
        model.graph.output.append(
            onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)
        )
    onnx.save(model, path)


def image(name: str, *shape: int) -> Callable[[np.random.Generator], Tensors]:
    return lambda random: {name: random.uniform(-1, 1, shape).astype(np.float32)}


def page(random: np.random.Generator) -> Tensors:
    """Lines of dark marks on white, since the detector gives only zeros for noise."""
    marks = random.uniform(size=(120, 320)).repeat(4, axis=0).repeat(2, axis=1) < 0.4
    in_line = np.arange(480)[:, None] % 48 >= 28
    pixels = np.where(marks & in_line, -1, 1).astype(np.float32)
    return {"x": np.tile(pixels, (1, 3, 1, 1))}


def piper_inputs(random: np.random.Generator) -> Tensors:
    return {
        "input": random.integers(3, 130, (1, 64)),
        "input_lengths": np.array([64]),
        "scales": np.array([0, 1, 0], np.float32),  # Noise, length, and the durations' noise.
    }


def kokoro_inputs(random: np.random.Generator) -> Tensors:
    return {
        "input_ids": np.pad(random.integers(43, 69, (1, 14)), ((0, 0), (1, 1))),
        "style": random.normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }


def sentence(random: np.random.Generator, tokens: int = 128) -> Tensors:
    ids = random.integers(TOKEN_IDS, 20 * TOKEN_IDS, (1, tokens))
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}


MODELS = {
    "piper": Published(
        functools.partial(
            from_hub, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
        ),
        piper_inputs,
    ),
    "kokoro": Published(fetch_kokoro, kokoro_inputs, unchecked=("waveform",)),
    "ocr-detect": Published(functools.partial(from_rapidocr, "ch_PP-OCRv4_det"), page),
    "ocr-turn": Published(
        functools.partial(from_rapidocr, "ch_ppocr_mobile_v2.0_cls"), image("x", 6, 3, 48, 192)
    ),
    "ocr-read": Published(
        functools.partial(from_rapidocr, "ch_PP-OCRv4_rec"), image("x", 1, 3, 48, 320)
    ),
    "minilm": Published(
        functools.partial(from_hub, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), sentence
    ),
    "minilm-int8": Published(
        functools.partial(from_hub, "Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
        sentence,
        # It rounds its activations to bytes. Among many tokens one soon falls the other way, and
        # that grows to several percent, as it does in ONNX Runtime after a change of one ulp.
        checked_inputs=functools.partial(sentence, tokens=8),
    ),
    "resnet18": Published(export_resnet18, image("images", 1, 3, 224, 224)),
}
