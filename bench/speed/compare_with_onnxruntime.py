"""Checks published ONNX files against ONNX Runtime, and on the CPU times both.

Each file is compiled with no flag but the target, as a newcomer would. Models that are already in
--folder are not fetched again.
"""

import argparse
import json
import os
import sys
from pathlib import Path

import numpy as np

from bench.processes import StepError, call, race_onnxruntime
from bench.published_models import MODELS
from tests.support import oracle

TIMEOUT = 600
TOLERANCE = 1e-4  # Of the relative L2 error.


def write_case(name: str, model: Path, timed: Path, checked: Path, answers: Path) -> None:
    published = MODELS[name]
    if not model.exists():
        published.fetch(model)
    oracle.save(timed, published.inputs(np.random.default_rng(0)))
    tensors = (published.checked_inputs or published.inputs)(np.random.default_rng(0))
    oracle.save(checked, tensors)
    outputs = oracle.Oracle(model).run(tensors)
    oracle.save(answers, {key: outputs[key] for key in outputs.keys() - published.unchecked})


def compare(name: str, args: argparse.Namespace) -> str:
    model, file, timed, checked, answers = (
        args.folder / f"{name}.{suffix}"
        for suffix in ("onnx", f"{args.target}.hvm", "timed.npz", "checked.npz", "answers.npz")
    )
    if not answers.exists():
        write_case(name, model, timed, checked, answers)
    call(args.program, "compile", model, "-o", file, f"--target={args.target}", timeout=TIMEOUT)
    flags = ["--input", checked, "--expect", answers, f"--tolerance={TOLERANCE}"]
    report = json.loads(call(args.program, "verify", file, *flags, "--json", timeout=TIMEOUT))
    row = f"| {name} | {max(output['relative_l2'] for output in report['outputs']):.1e} |"
    if args.target != "cpu":
        return row
    ours, theirs = race_onnxruntime(args.program, file, model, timed, args.threads)
    return f"{row} {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=list(MODELS), metavar="NAME", help=", ".join(MODELS))
    add("--program", default="build/bin/hidet-vm")
    add("--folder", type=Path, default=Path("build/published"))
    add("--target", default="cpu")
    add("--threads", type=int, default=len(os.sched_getaffinity(0)))
    args = parser.parse_args()
    if unknown := set(args.names) - MODELS.keys():
        parser.error(f"no model is named {', '.join(sorted(unknown))}")
    args.folder.mkdir(parents=True, exist_ok=True)

    times = " Ours, ms | ONNX Runtime, ms | Ratio |" if args.target == "cpu" else ""
    print(f"| Model | Error |{times}")
    failed = False
    for name in args.names:
        try:
            print(compare(name, args), flush=True)
        except StepError as error:
            print(f"| {name} | FAILED: {error} |", flush=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
