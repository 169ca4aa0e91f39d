"""Checks `torch.compile(backend="hidet_vm")` against eager mode on PyTorch's OpInfo samples.

It prints each sample that differs. It needs the `hidet_vm` package.
"""

import argparse
import multiprocessing
import os
import re
import sys
import time
import warnings

import torch

import hidet_vm
from bench.accuracy import operator_samples

OPERATORS_A_PROCESS = 40  # Each compilation leaves threads and libraries behind.


def check(job: tuple[str, argparse.Namespace]) -> tuple[str, list[str], bool]:
    """Gives the operator's name, its differences, and whether any of it was left to PyTorch."""
    name, args = job
    torch.set_num_threads(1)
    true_f32 = torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
    with warnings.catch_warnings(record=True) as caught, true_f32:
        try:
            found = operator_samples.differences(name, args.device, args.samples, args.seed)
        except Exception as error:
            found = [f"{name} could not be checked: {error!r:.300}"]
    return name, found, any(each.category is hidet_vm.FallbackWarning for each in caught)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("pattern", nargs="?", default="", help="a regular expression for the operators' names")
    add("--device", choices=("cuda", "cpu"), default="cpu")
    add("--samples", type=int, default=8, help="of each operator in float32")
    add("--seed", type=int, default=0)
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    add("--timeout", type=float, default=7200, help="seconds for the whole")
    args = parser.parse_args()
    names = [name for name in operator_samples.OPERATORS if re.search(args.pattern, name)]
    if not names:
        parser.error(f"no operator's name matches {args.pattern!r}")

    deadline = time.monotonic() + args.timeout
    pending, wrong, left = set(names), 0, 0
    context = multiprocessing.get_context("spawn")  # Importing the samples starts CUDA.
    with context.Pool(min(args.jobs, len(names)), maxtasksperchild=OPERATORS_A_PROCESS) as pool:
        results = pool.imap_unordered(check, [(name, args) for name in names])
        try:
            while pending:
                name, differences, fell_back = results.next(max(0, deadline - time.monotonic()))
                pending.remove(name)
                wrong += bool(differences)
                left += fell_back
                for line in differences:
                    print(line, flush=True)
        except multiprocessing.TimeoutError:
            print("Crashed or out of time:", *sorted(pending))
    print(f"{wrong} of {len(names) - len(pending)} operators differ; {left} ran partly in PyTorch")
    return 1 if wrong or pending else 0


if __name__ == "__main__":
    sys.exit(main())
