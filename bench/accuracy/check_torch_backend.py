"""Checks `torch.compile(backend="hidet_vm")` against eager mode on six models, and times its calls.

Each model runs at one shape, before and after its weights change, and then with `dynamic=True` on
strided inputs of two more shapes, which must share one compilation. Anything left to PyTorch is a
failure. It needs the `hidet_vm` package.
"""

import argparse
import copy
import functools
import multiprocessing
import os
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from typing import Any

import torch
import torchvision
import transformers

import hidet_vm
from bench import random_weights
from bench.speed import call_times

MODELS = ("bert", "resnet50", "vit", "gpt2", "llama", "resnet18")
# Batch and sequence length. Dynamo would take a batch of 3 to be an image's number of channels.
STRIDED = ((5, 77), (8, 33))
# A ResNet's height and width at those batches. Dynamo traces a max pooling again when its stride
# leaves another remainder, so they leave the same.
IMAGES = {5: (200, 168), 8: (99, 131)}
IMAGE = (224, 224)  # At any other, and for ViT.
TOKEN_IDS = 1000
LIMITS = {torch.float32: 1e-4, torch.float16: 1e-2}
MOST_FIRST_CALL_SECONDS = 45
PEER = "reduce-overhead"

Inputs = dict[str, torch.Tensor]
Figures = dict[str, call_times.Times]  # By the way of compiling.
Timer = Callable[[], Figures]


def build(name: str, tiny: bool) -> torch.nn.Module:
    torch.manual_seed(0)
    if name.startswith("resnet"):
        model = torchvision.models.get_model(name)
        random_weights.calibrate_resnet(model, torch.randn(4, 3, 64, 64))
        return model
    sizes: dict[str, Any] = {"num_hidden_layers": 2} if tiny else {}
    if name == "bert":
        model = transformers.BertModel(transformers.BertConfig(**sizes))
    elif name == "vit":
        model = transformers.ViTModel(transformers.ViTConfig(**sizes))
    elif name == "gpt2":
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**sizes))
    else:
        config = transformers.LlamaConfig(
            hidden_size=512,
            intermediate_size=1408,
            num_attention_heads=8,
            num_key_value_heads=2,
            **(sizes or {"num_hidden_layers": 4}),
        )
        model = transformers.LlamaForCausalLM(config)
    random_weights.sharpen_transformer(model)
    return model


def sample(name: str, shape: tuple[int, int], device: str, dtype: torch.dtype) -> Inputs:
    """Strided, for the shapes of STRIDED."""
    batch, length = shape
    step = 2 if shape in STRIDED else 1
    if name == "vit" or name.startswith("resnet"):
        height, width = IMAGES[batch] if shape in STRIDED and name != "vit" else IMAGE
        images = torch.randn(batch, 3, height, width * step, device=device, dtype=dtype)
        images = images[..., ::step]
        return {"pixel_values" if name == "vit" else "x": images}
    ids = torch.randint(TOKEN_IDS, (batch, length * step), device=device)[:, ::step]
    mask = torch.ones(shape, dtype=torch.int64, device=device)
    mask[-1, -5:] = 0
    return {"input_ids": ids, "attention_mask": mask}


def first_output(result: Any) -> torch.Tensor:
    return result if isinstance(result, torch.Tensor) else result[0]


def check(compiled: Any, model: torch.nn.Module, inputs: Inputs, timed: bool = False) -> str:
    """Three calls cover a direct run, a CUDA graph's capture and its replay."""
    start = time.perf_counter()
    # The peer's next call overwrites its outputs.
    results = [first_output(compiled(**inputs)).clone()]
    seconds = time.perf_counter() - start
    results += [first_output(compiled(**inputs)).clone() for _ in range(2)]
    # In f64, the answer does not depend on which algorithms cuDNN and cuBLAS choose.
    wide = torch.float64 if results[0].is_cuda else torch.float32
    widened = {name: x.to(wide) if x.is_floating_point() else x for name, x in inputs.items()}
    expected = first_output(copy.deepcopy(model).to(wide)(**widened))
    error = torch.stack([(each - expected).norm() / expected.norm() for each in results]).max()
    shape, dtype = list(next(iter(inputs.values())).shape), results[0].dtype
    line = f"{shape} {dtype}: error {error:.1e}, first call {seconds:.1f} s"
    if not error <= LIMITS[dtype] or results[0].shape != expected.shape:
        raise AssertionError(line)
    if timed and seconds >= MOST_FIRST_CALL_SECONDS:
        raise AssertionError(f"{line}, where the limit is {MOST_FIRST_CALL_SECONDS}")
    return line


def at_one_shape(name: str, args: argparse.Namespace) -> tuple[torch.nn.Module, Inputs]:
    dtype = torch.float32 if args.device == "cpu" else torch.float16
    model = build(name, args.tiny).to(args.device, dtype)
    return model, sample(name, (args.batch, args.length), args.device, dtype)


def follow_weights(
    model: torch.nn.Module, compiled: Any, inputs: Inputs, timed: bool = False
) -> Iterator[str]:
    yield check(compiled, model, inputs, timed)
    before = first_output(compiled(**inputs))
    for weight in model.parameters():
        weight.data *= 0.9  # As peft merges an adapter: no version counter sees it.
    yield f"with changed weights, {check(compiled, model, inputs)}"
    if torch.allclose(first_output(compiled(**inputs)), before, rtol=0.05):
        raise AssertionError("the change of weights did not show")


def single(name: str, args: argparse.Namespace) -> Iterator[str | Timer]:
    model, inputs = at_one_shape(name, args)
    yield from follow_weights(model, torch.compile(model, backend="hidet_vm"), inputs)


def beside_peer(name: str, args: argparse.Namespace) -> Iterator[str | Timer]:
    """The peer goes first, or it would get the stricter guards that our backend asks Dynamo for."""
    model, inputs = at_one_shape(name, args)
    ways = {PEER: torch.compile(model, mode=PEER)}
    yield f"{PEER}, {check(ways[PEER], model, inputs)}"
    ways["default"] = torch.compile(model, backend="hidet_vm")
    yield from follow_weights(model, ways["default"], inputs, timed=True)
    ways["freeze"] = torch.compile(model, backend="hidet_vm", options={"freeze": True})
    yield f"frozen, {check(ways['freeze'], model, inputs)}"
    torch.compiler.set_stance("fail_on_recompile")
    calls = {way: functools.partial(compiled, **inputs) for way, compiled in ways.items()}
    yield lambda: call_times.compare(calls)


def strided(name: str, args: argparse.Namespace) -> Iterator[str | Timer]:
    model = build(name, args.tiny).to(args.device)
    compiled = torch.compile(model, backend="hidet_vm", dynamic=True)
    for shape in STRIDED:
        yield check(compiled, model, sample(name, shape, args.device, torch.float32))
        torch.compiler.set_stance("fail_on_recompile")


def beats_peer(name: str, figures: Figures) -> bool:
    """Also prints the figures. A job that has failed has none."""
    for way, times in figures.items():
        print(f"{name:9} {way:16} {times.alone:6.0f} us a call, {times.queued:6.0f} us queued")
    return bool(figures) and figures["default"].alone < figures[PEER].alone


def work(job: Callable[..., Any], name: str, args: argparse.Namespace, parent: Connection) -> None:
    """Says when it is ready to be timed, and waits for its turn."""
    warnings.simplefilter("error", hidet_vm.FallbackWarning)
    torch.set_num_threads(2)
    torch.set_grad_enabled(False)
    try:
        for step in job(name, args):
            if callable(step):
                parent.send("ready")
                parent.recv()
                parent.send((name, step()))
            else:
                print(f"{name:9} {step}", flush=True)
    except Exception:
        print(f"{name:9} FAILED in {job.__name__}: {traceback.format_exc()[-1500:]}", flush=True)
        sys.exit(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="MODEL", help=f"of {', '.join(MODELS)}")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--tiny", action="store_true", help="give the transformers two layers")
    parser.add_argument("--time", action="store_true", help=f"time the one shape beside {PEER}")
    parser.add_argument("--batch", type=int, default=1, help="of the one shape")
    parser.add_argument("--length", type=int, default=128, help="of the one shape, in tokens")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--timeout", type=float, default=3600, help="for all but the timing")
    args = parser.parse_args()
    if unknown := set(args.names) - set(MODELS):
        parser.error(f"there is no model {unknown.pop()}")
    names = args.names or MODELS
    kinds = (beside_peer,) if args.time else (single, strided)
    jobs = [(job, name) for job in kinds for name in names]

    context = multiprocessing.get_context("spawn")
    deadline = time.monotonic() + args.timeout
    started: list[Any] = []
    busy: dict[Any, Any] = {}
    ready: dict[Any, Any] = {}
    while (jobs or busy) and time.monotonic() < deadline:
        while jobs and len(busy) < args.jobs:
            ours, theirs = context.Pipe()
            job, name = jobs.pop(0)
            label = f"{name} ({job.__name__})"
            busy[ours] = context.Process(target=work, args=(job, name, args, theirs), name=label)
            busy[ours].start()
            theirs.close()
            started.append(busy[ours])
        for connection in wait(list(busy), deadline - time.monotonic()):
            ready[connection] = busy.pop(connection)  # Or finished, and so the pipe has closed.
    for process in busy.values():
        print(f"{process.name} ran out of time", flush=True)
        process.kill()
    figures: dict[str, Figures] = {name: {} for name in names}
    for connection, process in ready.items():
        try:
            connection.recv()
            connection.send("go")
            name, measured = connection.recv()
            figures[name] = measured
        except EOFError:
            pass
        process.join()
    slow = [name for name in figures if args.time and not beats_peer(name, figures[name])]
    sys.exit(1 if jobs or slow or any(process.exitcode != 0 for process in started) else 0)


if __name__ == "__main__":
    main()
