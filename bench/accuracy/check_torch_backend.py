"""Checks `torch.compile(backend="hidet_vm")` against eager mode on six models, and times its calls.

Each model runs at batch 1, and then with `dynamic=True` on strided inputs of two more shapes, which
must share one compilation. Anything left to PyTorch is a failure. It needs the `hidet_vm` package.
"""

import argparse
import copy
import multiprocessing
import os
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

import torch
import torchvision
import transformers

import hidet_vm
from bench import random_weights
from bench.speed import call_times

MODELS = ("bert", "resnet50", "vit", "gpt2", "llama", "resnet18")
TIMED = ("bert", "resnet50")
# Batch and sequence length. Dynamo would take a batch of 3 to be an image's number of channels.
SINGLE, STRIDED = (1, 128), ((5, 77), (8, 33))
# A ResNet's height and width at those batches; ViT takes only the first. Dynamo traces a max
# pooling again when its stride leaves another remainder, so the last two leave the same.
IMAGES = {1: (224, 224), 5: (200, 168), 8: (99, 131)}
TOKEN_IDS = 1000
LIMITS = {torch.float32: 1e-4, torch.float16: 1e-2}
MOST_FIRST_CALL_SECONDS = 45
MOST_ADDED_US = 50

Inputs = dict[str, torch.Tensor]
Timer = Callable[[], call_times.Figures]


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
    """Strided, unless the batch is 1."""
    batch, length = shape
    step = 1 if batch == 1 else 2
    if name == "vit" or name.startswith("resnet"):
        height, width = IMAGES[1 if name == "vit" else batch]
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
    results = [first_output(compiled(**inputs))]
    seconds = time.perf_counter() - start
    results += [first_output(compiled(**inputs)) for _ in range(2)]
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


def single(name: str, args: argparse.Namespace) -> Iterator[str | Timer]:
    dtype = torch.float32 if args.device == "cpu" else torch.float16
    model = build(name, args.tiny).to(args.device, dtype)
    inputs = sample(name, SINGLE, args.device, dtype)
    with tempfile.TemporaryDirectory() as folder:
        compiled = torch.compile(model, backend="hidet_vm", options={"save_dir": folder})
        timed = args.time and name in TIMED
        yield check(compiled, model, inputs, timed)
        if not timed:
            return
        (file,) = Path(folder).iterdir()
        twin = call_times.IdleTwin(model, inputs)

        def timer() -> call_times.Figures:
            output = first_output(compiled(**inputs))
            return call_times.shares(lambda: compiled(**inputs), twin) | {
                "bench": call_times.bench_us(args.program, file, inputs),
                "copy": call_times.call_us(output.cpu),
                "clone": call_times.call_us(output.clone().cpu),
            }

        yield timer


def strided(name: str, args: argparse.Namespace) -> Iterator[str | Timer]:
    model = build(name, args.tiny).to(args.device)
    compiled = torch.compile(model, backend="hidet_vm", dynamic=True)
    for shape in STRIDED:
        yield check(compiled, model, sample(name, shape, args.device, torch.float32))
        torch.compiler.set_stance("fail_on_recompile")


def peer(name: str, args: argparse.Namespace) -> Iterator[str | Timer]:
    model = build(name, args.tiny).to(args.device, torch.float16)
    inputs = sample(name, SINGLE, args.device, torch.float16)
    compiled = torch.compile(model, mode="reduce-overhead")
    for _ in range(3):
        compiled(**inputs)
    yield lambda: {"peer": call_times.call_us(lambda: compiled(**inputs))}


def is_fast_enough(name: str, us: call_times.Figures) -> bool:
    """Also prints the figures. A job that has failed leaves its own out."""
    if "peer" in us:
        print(f"{name:9} a call with reduce-overhead {us['peer']:.0f} us")
    if "call" not in us:
        return False
    beyond = us["call"] - us["bench"]
    added = beyond - us["guards"]
    lines = (
        f"a call {us['call']:.0f} us = hidet-vm bench {us['bench']:.0f} + guards "
        f"{us['guards']:.0f} + {added:.0f}, where the limit is {MOST_ADDED_US}",
        f"Dynamo takes {us['dynamo_before']:.0f} us to reach a backend that does nothing, which "
        f"leaves {beyond - us['dynamo_before']:.0f}, and {us['dynamo']:.0f} in all, which leaves "
        f"{beyond - us['dynamo']:.0f}",
        f".cpu() {us['copy']:.0f} us, of a clone {us['clone']:.0f}",
    )
    for line in lines:
        print(f"{name:9} {line}")
    return added <= MOST_ADDED_US and us["call"] < us.get("peer", 0)


def work(job: Callable[..., Any], name: str, args: argparse.Namespace, parent: Connection) -> None:
    """Says when it is ready to be timed, and waits for its turn."""
    warnings.simplefilter("error", hidet_vm.FallbackWarning)
    if args.time and (job is strided or name not in TIMED):
        os.nice(10)  # So that it slows no first call that is timed.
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
    parser.add_argument("--time", action="store_true", help="time BERT and ResNet-50 at batch 1")
    parser.add_argument("--program", default="hidet-vm", help="for `bench`")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--timeout", type=float, default=3600, help="for all but the timing")
    args = parser.parse_args()
    if unknown := set(args.names) - set(MODELS):
        parser.error(f"there is no model {unknown.pop()}")
    if args.time and args.device != "cuda":
        parser.error("--time needs a GPU")
    names = args.names or MODELS
    jobs = [(job, name) for name in names for job in (single, strided)]
    if args.time:
        jobs = [(peer, name) for name in names if name in TIMED] + jobs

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
    figures: dict[str, call_times.Figures] = {name: {} for name in names if name in TIMED}
    for connection, process in ready.items():
        try:
            connection.recv()
            connection.send("go")
            name, measured = connection.recv()
            figures[name] |= measured
        except EOFError:
            pass
        process.join()
    slow = [name for name in figures if args.time and not is_fast_enough(name, figures[name])]
    sys.exit(1 if jobs or slow or any(process.exitcode != 0 for process in started) else 0)


if __name__ == "__main__":
    main()
