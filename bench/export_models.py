"""Writes the reference models as NAME.onnx, with NAME.input.npz and NAME.expect.npz beside each.

A name is [full-]{bert,vit,resnet50}-{script,dynamo}: the architecture with random weights, tiny
unless it says full, through PyTorch's TorchScript or dynamo exporter. So are
full-{resnet18,resnet18_1024,mobilenet_v2}-script. These need no network.
`minilm` and `resnet18` have real weights, from the Hugging Face hub.
"""

import argparse
import dataclasses
import functools
import multiprocessing
import os
import shutil
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
import torch
import torchvision
import transformers

from bench import random_weights
from tests.support import oracle

TINY_ENCODER: dict[str, Any] = {
    "num_hidden_layers": 2,
    "hidden_size": 128,
    "num_attention_heads": 2,
    "intermediate_size": 256,
    # Narrow layers need larger weights for their attention to be far from uniform.
    "initializer_range": 0.05,
}
SAMPLE_SIZES = (2, 19)  # Batch and sequence length.


@dataclasses.dataclass
class Network:
    module: torch.nn.Module
    inputs: dict[str, torch.Tensor]
    outputs: list[str]
    axes: dict[int, str]  # The dynamic axes, which all the inputs share.


class Encoder(torch.nn.Module):
    """A transformers model with positional inputs and plain tensors for outputs."""

    OUTPUTS = ("last_hidden_state", "pooler_output")

    def __init__(self, model: torch.nn.Module, inputs: list[str]) -> None:
        super().__init__()
        self.model = model
        self.inputs = inputs

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        result = self.model(**dict(zip(self.inputs, tensors, strict=True)))
        return tuple(result[name] for name in self.OUTPUTS)


def encoder(
    model: torch.nn.Module, inputs: dict[str, torch.Tensor], axes: dict[int, str]
) -> Network:
    random_weights.sharpen_transformer(model)
    return Network(Encoder(model, list(inputs)).eval(), inputs, list(Encoder.OUTPUTS), axes)


def classifier(model: torch.nn.Module, side: int) -> Network:
    return Network(model.eval(), {"images": torch.randn(2, 3, side, side)}, ["logits"], {0: "bs"})


def bert(full: bool) -> Network:
    sizes = {} if full else {**TINY_ENCODER, "vocab_size": oracle.TOKEN_IDS}
    # A mask of all ones would let tracing drop the mask altogether.
    mask = torch.ones(SAMPLE_SIZES, dtype=torch.int64)
    mask[0, -1] = 0
    inputs = {
        "input_ids": torch.randint(oracle.TOKEN_IDS, SAMPLE_SIZES),
        "attention_mask": mask,
        "token_type_ids": torch.zeros_like(mask),
    }
    model = transformers.BertModel(transformers.BertConfig(**sizes))
    return encoder(model, inputs, {0: "bs", 1: "seq_len"})


def vit(full: bool) -> Network:
    config = transformers.ViTConfig(**({} if full else {**TINY_ENCODER, "image_size": 64}))
    images = torch.randn(2, 3, config.image_size, config.image_size)
    return encoder(transformers.ViTModel(config), {"pixel_values": images}, {0: "bs"})


def resnet50(full: bool) -> Network:
    resnet = torchvision.models.resnet
    if full:
        model, side = resnet.resnet50(), 224
    else:
        model, side = resnet.ResNet(resnet.Bottleneck, [2, 1, 1, 1], 10, width_per_group=16), 64
    random_weights.calibrate_resnet(model, torch.randn(8, 3, side, side))
    return classifier(model, side)


def torchvision_cnn(name: str, side: int = 224, bias: float = 0.0) -> Network:
    model = torchvision.models.get_model(name)
    random_weights.calibrate_resnet(model, torch.randn(8, 3, 224, 224), bias)
    return classifier(model, side)


def resnet18() -> Network:
    return classifier(timm.create_model("resnet18.a1_in1k", pretrained=True), 224)


def export(build: Callable[[], Network], exporter: str, path: Path, fold: bool = True) -> Network:
    """Without `fold`, TorchScript keeps the batch norms and every weight's own name."""
    torch.manual_seed(0)
    network = build()
    options: dict[str, Any]
    if exporter == "dynamo":
        shapes = tuple(network.axes for _ in network.inputs)
        variadic = isinstance(network.module, Encoder)
        options = {"dynamic_shapes": (shapes,) if variadic else shapes, "verbose": False}
    else:
        options = {"dynamic_axes": dict.fromkeys(network.inputs, network.axes), "opset_version": 17}
        options["do_constant_folding"] = fold
    torch.onnx.export(
        network.module,
        tuple(network.inputs.values()),
        path,
        input_names=list(network.inputs),
        output_names=network.outputs,
        dynamo=exporter == "dynamo",
        **options,
    )
    return network


def fetch_minilm(path: Path) -> None:
    cached = huggingface_hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    shutil.copyfile(cached, path)


# Each writes an ONNX file, and returns the PyTorch network behind it if there is one.
WRITERS: dict[str, Callable[[Path], Network | None]] = {
    "minilm": fetch_minilm,
    **{
        f"full-{name}-script": functools.partial(export, build, "script")
        for name, build in {
            "resnet18": functools.partial(torchvision_cnn, "resnet18"),
            "resnet18_1024": functools.partial(torchvision_cnn, "resnet18", side=1024),
            "mobilenet_v2": functools.partial(torchvision_cnn, "mobilenet_v2", bias=1.0),
        }.items()
    },
    "resnet18": functools.partial(export, resnet18, "script"),
    **{
        f"{'full-' if full else ''}{build.__name__}-{exporter}": functools.partial(
            export, functools.partial(build, full), exporter
        )
        for full in (False, True)
        for build in (bert, vit, resnet50)
        for exporter in ("script", "dynamo")
    },
}


def write(folder: Path, threads: int, name: str) -> Path:
    warnings.simplefilter("ignore")  # Both exporters warn at length about healthy models.
    torch.set_num_threads(threads)
    path = folder / f"{name}.onnx"
    WRITERS[name](path)
    reference = oracle.Oracle(path, threads)
    inputs = reference.sample_inputs(dict(zip(reference.symbols(), SAMPLE_SIZES, strict=False)))
    oracle.save(folder / f"{name}.input.npz", inputs)
    oracle.save(folder / f"{name}.expect.npz", reference.run(inputs))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", choices=WRITERS, metavar="NAME")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    cores = len(os.sched_getaffinity(0))
    workers = min(cores, len(args.names))
    # Forking spares each worker the seconds that importing PyTorch takes.
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        for path in pool.map(functools.partial(write, args.folder, cores // workers), args.names):
            print(path, flush=True)


if __name__ == "__main__":
    main()
