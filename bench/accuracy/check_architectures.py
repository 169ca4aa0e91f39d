"""Exports small random instances of common architectures from PyTorch, compiles each once, and
compares it with ONNX Runtime at three shapes. Prints the worst relative L2 error of each.

With --real, the models are published ones from the Hugging Face hub, at full size.
"""

import argparse
import dataclasses
import functools
import multiprocessing
import os
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from torch import Tensor, nn
from torch.nn import functional

from bench.processes import StepError, call
from tests.support import oracle

Sizes = dict[str, int]
Axes = list[int | str]
VOCABULARY = 100
TOLERANCE = 1e-4


@dataclasses.dataclass
class Architecture:
    model: nn.Module
    forward: Callable[..., tuple[Tensor, ...]]  # Of the model and its inputs.
    inputs: dict[str, Axes]
    sizes: list[Sizes]  # The first is traced, so none of its sizes may be 0 or 1.


class Exported(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.model = architecture.model
        self.call = architecture.forward

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return self.call(self.model, *inputs)


def sizes(names: str, *rows: tuple[int, ...]) -> list[Sizes]:
    return [dict(zip(names.split(), row, strict=True)) for row in rows]


def decoder(model: nn.Module, layers: int, heads: int, head_size: int) -> Architecture:
    def forward(model: nn.Module, ids: Tensor, mask: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer in range(len(past) // 2):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = model(ids, attention_mask=mask, past_key_values=cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))

    inputs: dict[str, Axes] = {"ids": ["bs", "seq"], "mask": ["bs", "total"]}
    inputs |= {f"past_{i}": ["bs", heads, "past", head_size] for i in range(2 * layers)}
    rows = [(2, 5, 3, 8), (1, 9, 0, 9), (3, 1, 11, 12)]
    return Architecture(model, forward, inputs, sizes("bs seq past total", *rows))


def instance(
    kind: type[transformers.PreTrainedModel],
    config: transformers.PreTrainedConfig,
    published: str | None,
) -> transformers.PreTrainedModel:
    return kind.from_pretrained(published) if published else kind(config)


def gpt2(published: str | None = None) -> Architecture:
    config = transformers.GPT2Config(vocab_size=VOCABULARY, n_embd=64, n_layer=2, n_head=2)
    model = instance(transformers.GPT2LMHeadModel, config, published)
    heads = model.config.n_head
    return decoder(model, model.config.n_layer, heads, model.config.n_embd // heads)


def gemma() -> Architecture:
    config = transformers.Gemma3TextConfig(
        vocab_size=VOCABULARY,
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=1,
        head_dim=32,
        sliding_window=4,
        layer_types=["sliding_attention", "full_attention"],
    )
    return decoder(transformers.Gemma3ForCausalLM(config), 2, 1, 32)


def t5(published: str | None = None) -> Architecture:
    config = transformers.T5Config(
        vocab_size=VOCABULARY, d_model=64, d_kv=32, d_ff=128, num_layers=2, num_heads=2
    )
    return Architecture(
        instance(transformers.T5ForConditionalGeneration, config, published),
        lambda model, ids, mask, target: (model(ids, mask, target, use_cache=False).logits,),
        {"ids": ["bs", "seq"], "mask": ["bs", "seq"], "target_ids": ["bs", "target"]},
        sizes("bs seq target", (2, 7, 4), (1, 1, 1), (3, 40, 21)),
    )


def whisper(published: str | None = None) -> Architecture:
    config = transformers.WhisperConfig(
        d_model=64,
        encoder_layers=1,
        decoder_layers=1,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        max_source_positions=50,
    )
    whole = instance(transformers.WhisperForConditionalGeneration, config, published)
    frames = 2 * whole.config.max_source_positions
    return Architecture(
        whole,
        lambda model, mel, ids, mask: (model(mel, None, ids, mask, use_cache=False).logits,),
        {"mel": ["bs", 80, frames], "ids": ["bs", "seq"], "mask": ["bs", "seq"]},
        sizes("bs seq", (2, 5), (1, 1), (3, 17)),
    )


def distilbert(published: str | None = None) -> Architecture:
    config = transformers.DistilBertConfig(
        vocab_size=VOCABULARY, n_layers=2, n_heads=2, dim=64, hidden_dim=128
    )
    return Architecture(
        instance(transformers.DistilBertModel, config, published),
        lambda model, ids, mask: (model(ids, mask).last_hidden_state,),
        {"ids": ["bs", "seq"], "mask": ["bs", "seq"]},
        sizes("bs seq", (2, 7), (1, 1), (3, 40)),
    )


def detr(published: str | None = None) -> Architecture:
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[16, 32], depths=[1, 1], out_features=["stage2"]
    )
    config = transformers.DetrConfig(
        backbone_config=backbone,
        d_model=64,
        encoder_layers=1,
        decoder_layers=1,
        encoder_attention_heads=2,
        decoder_attention_heads=2,
        num_queries=5,
    )
    rows = [(2, 48, 64), (1, 33, 35), (3, 70, 40)]
    if published:
        rows = [(2, 160, 224), (1, 480, 640), (3, 233, 171)]
    return Architecture(
        instance(transformers.DetrForObjectDetection, config, published),
        lambda model, images, mask: model(images, mask).to_tuple()[:2],
        {"images": ["bs", 3, "h", "w"], "mask": ["bs", "h", "w"]},
        sizes("bs h w", *rows),
    )


def classifier(model: nn.Module, side: int) -> Architecture:
    # Without statistics of their own, random layers lose the signal on the way.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1
    model.train()(torch.randn(4, 3, 2 * side, 2 * side))
    rows = [(2, side, side + 8), (1, side + 1, side + 31), (3, side + 16, side)]
    inputs: dict[str, Axes] = {"images": ["bs", 3, "h", "w"]}
    return Architecture(model, lambda model, x: (model(x),), inputs, sizes("bs h w", *rows))


def mobilenet() -> Architecture:
    return classifier(torchvision.models.mobilenet_v2(width_mult=0.25, num_classes=10), 64)


def inception() -> Architecture:
    return classifier(torchvision.models.Inception3(10, aux_logits=False, init_weights=False), 112)


def lstm() -> Architecture:
    return Architecture(
        nn.LSTM(16, 24, num_layers=2, batch_first=True, bidirectional=True),
        lambda model, x: (model(x)[0],),
        {"x": ["bs", "seq", 16]},
        sizes("bs seq", (2, 5), (1, 1), (3, 20)),
    )


class UNet(nn.Module):
    """One level of a diffusion U-Net: timed residual blocks, attention, and a skip connection."""

    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.enter = nn.Conv2d(3, width, 3, padding=1)
        self.time = nn.Linear(width, width)
        self.norms = nn.ModuleList(nn.GroupNorm(8, width) for _ in range(3))
        self.convs = nn.ModuleList(nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
        self.down = nn.Conv2d(width, width, 3, stride=2, padding=1)
        self.qkv = nn.Linear(width, 3 * width)
        self.leave = nn.Conv2d(2 * width, 3, 3, padding=1)

    def block(self, index: int, x: Tensor, time: Tensor) -> Tensor:
        change: Tensor = self.convs[index](functional.silu(self.norms[index](x)))
        return x + change + time[:, :, None, None]

    def forward(self, x: Tensor, step: Tensor) -> Tensor:
        angles = step[:, None] * torch.exp(-torch.arange(self.time.in_features // 2) / 4)
        time = self.time(torch.cat([angles.sin(), angles.cos()], 1))
        skip = self.block(0, self.enter(x), time)
        low = self.block(1, self.down(skip), time)
        q, k, v = self.qkv(self.norms[2](low).flatten(2).transpose(1, 2))[:, None].chunk(3, -1)
        attended = functional.scaled_dot_product_attention(q, k, v)[:, 0]
        low = low + attended.transpose(1, 2).reshape(low.shape)
        high = functional.interpolate(low, size=skip.shape[2:])
        result: Tensor = self.leave(torch.cat([high, skip], 1))
        return result


def unet() -> Architecture:
    return Architecture(
        UNet(),
        lambda model, x, step: (model(x, step),),
        {"x": ["bs", 3, "h", "w"], "step": ["bs"]},
        sizes("bs h w", (2, 16, 12), (1, 7, 9), (3, 20, 20)),
    )


BUILDERS: dict[str, Callable[..., Architecture]] = {
    build.__name__: build
    for build in (gpt2, gemma, t5, whisper, distilbert, detr, mobilenet, inception, lstm, unet)
}
PUBLISHED = {
    "gpt2": "openai-community/gpt2",
    "t5": "google-t5/t5-small",
    "whisper": "openai/whisper-tiny",
    "distilbert": "distilbert/distilbert-base-uncased",
    "detr": "facebook/detr-resnet-50",
}


def sample(architecture: Architecture, chosen: Sizes) -> dict[str, Tensor]:
    tensors = {}
    for name, axes in architecture.inputs.items():
        shape = [chosen[axis] if isinstance(axis, str) else axis for axis in axes]
        if name == "mask":
            tensors[name] = torch.ones(shape, dtype=torch.int64)
            tensors[name][1:, ..., -1] = 0
        elif "ids" in name:
            model: Any = architecture.model
            tensors[name] = torch.randint(model.config.vocab_size, shape)
        else:
            tensors[name] = torch.randn(shape)
    return tensors


def export(architecture: Architecture, path: Path, dynamo: bool) -> None:
    named = {
        name: {index: axis for index, axis in enumerate(axes) if isinstance(axis, str)}
        for name, axes in architecture.inputs.items()
    }
    options: dict[str, Any] = {"dynamic_axes": named, "opset_version": 18}
    if dynamo:
        options = {"dynamic_shapes": (tuple(named.values()),), "verbose": False}
    inputs = tuple(sample(architecture, architecture.sizes[0]).values())
    module = Exported(architecture).eval()
    torch.onnx.export(module, inputs, path, input_names=list(named), dynamo=dynamo, **options)


def write_case(name: str, folder: Path, dynamo: bool, real: bool) -> None:
    """Writes model.onnx, and N.input.npz with N.expected.npz for each shape."""
    torch.manual_seed(0)
    architecture = BUILDERS[name](PUBLISHED[name]) if real else BUILDERS[name]()
    folder.mkdir(parents=True, exist_ok=True)
    export(architecture, folder / "model.onnx", dynamo)
    reference = oracle.Oracle(folder / "model.onnx", threads=1)
    for index, chosen in enumerate(architecture.sizes):
        inputs = {name: tensor.numpy() for name, tensor in sample(architecture, chosen).items()}
        oracle.save(folder / f"{index}.input.npz", inputs)
        oracle.save(folder / f"{index}.expected.npz", reference.run(inputs))


def worst_error(program: Path, target: str, folder: Path) -> float:
    compiled, result = folder / "model.hvm", folder / "result.npz"
    call(program, "compile", folder / "model.onnx", "-o", compiled, "--target", target, timeout=600)
    errors = []
    for feed in sorted(folder.glob("*.input.npz")):
        call(program, "run", compiled, "--input", feed, "--output", result, timeout=600)
        for name, expected in np.load(str(feed).replace(".input.", ".expected.")).items():
            got = np.load(result)[name]
            if got.shape != expected.shape:
                return float("inf")
            errors.append(np.linalg.norm(got - expected) / np.linalg.norm(expected))
    return float(np.max(errors))


def check(args: argparse.Namespace, name: str) -> bool:
    folder = args.folder / f"{'real-' if args.real else ''}{name}-{args.exporter}"
    torch.set_num_threads(1)
    try:
        if not (folder / "2.expected.npz").exists():
            write_case(name, folder, args.exporter == "dynamo", args.real)
        error = worst_error(args.program, args.target, folder)
    except Exception as failure:
        said = failure if isinstance(failure, StepError) else f"{failure!r:.300}"
        print(f"{folder.name:24} {said}", flush=True)
        return False
    print(f"{folder.name:24} {error:.1e}", flush=True)
    return error <= TOLERANCE


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="keeps the exports, for later runs")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BUILDERS)}")
    parser.add_argument("--exporter", choices=["script", "dynamo"], default="script")
    parser.add_argument("--real", action="store_true", help=f"for {', '.join(PUBLISHED)}")
    parser.add_argument("--program", type=Path, default=Path("build/bin/hidet-vm"))
    parser.add_argument("--target", default="cpu")
    args = parser.parse_args()
    warnings.simplefilter("ignore")  # Both exporters warn at length about healthy models.
    known = list(PUBLISHED if args.real else BUILDERS)
    names = args.names or known
    if unknown := [name for name in names if name not in known]:
        parser.error(f"{', '.join(unknown)}: choose from {', '.join(known)}")
    cores = len(os.sched_getaffinity(0))
    # Forking spares each worker the seconds that importing PyTorch takes.
    with ProcessPoolExecutor(min(cores, len(names)), multiprocessing.get_context("fork")) as pool:
        passed = list(pool.map(functools.partial(check, args), names))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
