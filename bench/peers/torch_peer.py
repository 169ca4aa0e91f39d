"""Times PyTorch on one of the workloads, on the GPU, and prints one line of JSON.

The model has random weights, which torch.compile may freeze. BERT has no mask, and CNNs are
channels-last and use cuDNN's search: those are PyTorch's fastest cases.
"""

import argparse
import contextlib
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
import torch._inductor.config
import torch._inductor.runtime.benchmarking
import torchvision
import transformers

from bench import zoo
from bench.processes import turn_at
from bench.speed.workloads import PEERS, WORKLOADS, Workload

QUEUE = 20  # Calls before each wait, as in `hidet-vm bench --queue 20`.
SAMPLES = 5
SECONDS = 0.15  # Both to warm up and to measure.
DTYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "tf32": torch.float32, "f32": torch.float32}

Call = Callable[[], object]


def build(workload: Workload) -> zoo.Example:
    if workload.in_zoo:
        return zoo.in_half(*zoo.build(workload.architecture, workload.batch, "cuda"))
    dtype = DTYPES[workload.dtype]
    if workload.architecture == "bert":
        config = transformers.BertConfig()
        tokens = torch.randint(config.vocab_size, workload.shape)
        return transformers.BertModel(config).to(dtype), (tokens,)
    name = workload.architecture.removesuffix("_1024")
    side = 224 if name == workload.architecture else 1024
    images = torch.randn(workload.batch, 3, side, side, dtype=dtype)
    if name == "vit":
        return transformers.ViTModel(transformers.ViTConfig()).to(dtype), (images,)
    model = torchvision.models.get_model(name).to(dtype, memory_format=torch.channels_last)
    return model, (images.contiguous(memory_format=torch.channels_last),)


def capture(call: Call) -> Call:
    """Returns a replay of `call`, which first sets itself up on a side stream."""
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        for _ in range(3):
            call()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        call()
    replay: Call = graph.replay
    return replay


def prepare(peer: str, model: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> Call:
    if peer not in ("eager", "graph"):
        mode = "max-autotune-no-cudagraphs" if peer == "max-autotune" else peer
        model = torch.compile(model, mode=mode)
    for _ in range(3):
        model(*inputs)

    def call() -> object:
        return model(*inputs)

    return call if peer in ("eager", "reduce-overhead") else capture(call)


def median_ms(call: Call) -> float:
    def samples() -> list[float]:
        times: list[float] = []
        while len(times) < SAMPLES or sum(times) < SECONDS:
            start = time.perf_counter()
            for _ in range(QUEUE):
                call()
            torch.cuda.synchronize()
            times.append(time.perf_counter() - start)
        return times

    samples()
    return statistics.median(samples()) * 1000 / QUEUE


def take_turns(lock: Path) -> None:
    """Keeps the autotuners of several processes from timing their kernels at the same moment."""
    benchmarker = torch._inductor.runtime.benchmarking.benchmarker
    measure = benchmarker.benchmark_gpu

    def measure_alone(call: Call, *arguments: object, **options: object) -> object:
        call()  # The first call may compile for seconds, which need not hold up the others.
        with turn_at(lock):
            return measure(call, *arguments, **options)

    benchmarker.benchmark_gpu = measure_alone


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("peers", nargs="+", choices=PEERS)
    parser.add_argument("--lock", type=Path, help="a file that peers compiling at once share")
    parser.add_argument(
        "--wait", action="store_true", help="say `ready`, and time only after a line of input"
    )
    args = parser.parse_args()
    workload = WORKLOADS[args.workload]

    torch.set_grad_enabled(False)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = workload.dtype == "tf32"
    torch.backends.cuda.matmul.allow_tf32 = workload.dtype == "tf32"
    torch._inductor.config.freezing = True
    if args.lock:
        take_turns(args.lock)
    with torch.device("cuda"):
        model, inputs = build(workload)
    with contextlib.redirect_stdout(sys.stderr):
        calls = {peer: prepare(peer, model.eval(), inputs) for peer in args.peers}
    if args.wait:
        print("ready", flush=True)
        input()
    print(json.dumps({peer: median_ms(call) for peer, call in calls.items()}), flush=True)


if __name__ == "__main__":
    main()
