"""Times one BERT-base file for all shapes beside files compiled for one shape each, on the GPU."""

import argparse
import json
import os
from collections.abc import Sequence
from pathlib import Path

from bench import cases
from bench.processes import call, verify, write_cases

# The last two lie between the points at which kernels are chosen.
SHAPES = ((1, 128), (8, 128), (32, 128), (3, 77), (5, 384))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--search-space", type=int, choices=(0, 1, 2), default=2)
    parser.add_argument("--program", default="build/bin/hidet-vm")
    parser.add_argument("--folder", type=Path, default=Path("build/models"))
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    model = cases.Model(args.folder, "full-bert-script")
    write_cases(model, SHAPES, threads=os.cpu_count() or 1)

    def build(name: str, sizes: Sequence[object]) -> Path:
        file = model.folder / f"bert.{name}.hvm"
        flags = ["--dtype=f16", f"--search-space={args.search_space}", *model.dim_flags(sizes)]
        flags += [f"--tuning={file.with_suffix('.tsv')}"] if args.search_space else []
        call(args.program, "compile", model.onnx, "-o", file, *flags, timeout=600)
        return file

    def time(file: Path, shape: cases.Shape) -> float:
        verify(args.program, file, model, shape, cases.TOLERANCES["f16"])
        flags = ["--input", model.inputs(shape)]
        command = [args.program, "bench", file, *flags, "--queue=20", "--seconds=0.3", "--json"]
        return float(json.loads(call(*command, timeout=60))["median_ms"])

    general = build("any", model.ranges())
    print("| Shape | One file for all, ms | A file for this one | Ratio |")
    for shape in SHAPES:
        exact = time(build(cases.label(shape), shape), shape)
        shared = time(general, shape)
        print(f"| {cases.label(shape)} | {shared:.3f} | {exact:.3f} | {shared / exact:.2f} |")


if __name__ == "__main__":
    main()
