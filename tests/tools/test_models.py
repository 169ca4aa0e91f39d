"""Whole models, each compiled once and compared with ONNX Runtime at several shapes."""

from pathlib import Path

import httpx2
import huggingface_hub
import numpy as np
import pytest
import safetensors.numpy

import skeletons
from command_line import DIGITS
from tests.support import oracle

TOLERANCES = {"f32": 1e-4, "f16": 1e-2}
TEXT_SHAPES = [(1, 1), (1, 128), (3, 77)]
IMAGE_SHAPES = [(1,), (3,)]


def check(hvm, source, target, shapes):
    reference = oracle.Oracle(source, threads=1)
    for dtype in ["f32"] if target == "cpu" else ["f32", "f16"]:
        hvm.ok("compile", source, "-o", "model.hvm", "--target", target, "--dtype", dtype)
        for shape in shapes:
            inputs = reference.sample_inputs(dict(zip(reference.symbols(), shape, strict=True)))
            outputs = hvm.run("model.hvm", inputs)
            for name, expected in reference.run(inputs).items():
                assert (outputs[name].dtype, outputs[name].shape) == (np.float32, expected.shape)
                error = np.linalg.norm(outputs[name] - expected) / np.linalg.norm(expected)
                assert error <= TOLERANCES[dtype], f"{name} at {shape} in {dtype}"


def download(repository, file):
    try:
        return Path(huggingface_hub.hf_hub_download(repository, file))
    except (OSError, httpx2.TransportError, huggingface_hub.errors.HfHubHTTPError) as error:
        pytest.skip(f"the hub does not serve {repository}: {error}")


def test_the_bundled_model_reads_its_digits(hvm, target):
    hvm.ok("compile", DIGITS / "digits.onnx", "-o", "digits.hvm", "--target", target)
    outputs = hvm.outputs("digits.hvm", f"--input=images={DIGITS / 'images.npy'}")
    expected = oracle.Oracle(DIGITS / "digits.onnx").run({"images": np.load(DIGITS / "images.npy")})
    assert outputs["digit"].tolist() == [3, 1, 4, 2, 8]
    np.testing.assert_allclose(outputs["confidence"], expected["confidence"], rtol=1e-4)


@pytest.mark.parametrize("name", skeletons.TINY)
def test_pytorch_export(hvm, target, name, tmp_path):
    source = skeletons.fill(name, tmp_path / "model.onnx")
    check(hvm, source, target, TEXT_SHAPES if name.startswith("bert") else IMAGE_SHAPES)


@pytest.mark.hub
def test_minilm(hvm, target):
    check(hvm, download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), target, TEXT_SHAPES)


@pytest.mark.hub
def test_resnet18(hvm, target, tmp_path):
    weights = safetensors.numpy.load_file(download("timm/resnet18.a1_in1k", "model.safetensors"))
    check(hvm, skeletons.fill("resnet18", tmp_path / "model.onnx", weights), target, IMAGE_SHAPES)
