"""Runs the `bandwidth` benchmark, and sets each row beside PyTorch's kernel and a plain copy."""

import argparse
import json
import subprocess
import time
from collections.abc import Callable

import torch
from torch.nn import functional

from bench.peers.torch_peer import DTYPES, QUEUE, capture

ELEMENTS = 1 << 26
ROUNDS = 10


def microseconds(call: Callable[[], object]) -> float:
    replay = capture(call)
    start = 0.0
    for turn in range(ROUNDS + 1):
        if turn == 1:
            start = time.perf_counter()
        for _ in range(QUEUE):
            replay()
        torch.cuda.synchronize()
    return (time.perf_counter() - start) * 1e6 / (ROUNDS * QUEUE)


def compare(name: str, ours: float, bytes_per_second: float) -> str:
    workload, dtype, columns = name.split("/")[:3]
    shape = (ELEMENTS // int(columns), int(columns))
    x, z = (torch.rand(shape, dtype=DTYPES[dtype], device="cuda") * 2 - 1 for _ in range(2))
    calls: dict[str, Callable[[], object]] = {
        "add": lambda: x + z,
        "gelu": lambda: functional.gelu(x),
        "softmax": lambda: functional.softmax(x, -1),
        "layer_norm": lambda: functional.layer_norm(x, shape[1:], z[0], z[1]),
    }
    theirs = microseconds(calls[workload])
    copy = 2 * x.nbytes / microseconds(lambda: z.copy_(x)) * 1e6
    return (
        f"| {workload} | {dtype} | {columns} | {ours:.1f} | {theirs:.1f} "
        f"| {bytes_per_second / 1e12:.2f} | {copy / 1e12:.2f} | {bytes_per_second / copy:.0%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", nargs="?", default="build/bin/bandwidth")
    command = [parser.parse_args().program, "--benchmark_format=json"]
    report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    print("| Kernel | Type | Row | Ours, us | PyTorch, us | TB/s | Copy, TB/s | Of the copy |")
    print("|---|---|---|---|---|---|---|---|")
    for row in report["benchmarks"]:
        print(compare(row["name"], row["real_time"], row["bytes_per_second"]))


if __name__ == "__main__":
    main()
