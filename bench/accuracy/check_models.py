"""Compiles the reference models, checks them against an oracle, and times them.

Each model is compiled once for each type, and checked at every shape of cases.py, on a GPU with
CUDA graphs on and off. That much runs in parallel. Then, one at a time, each model is compiled
with a cold cache and timed. A failure is reported in its row, and the other rows go on.

Names are those of export_models.py. Files that are already in --folder are used again.
"""

import argparse
import contextlib
import dataclasses
import itertools
import json
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench import cases
from bench.cases import TOLERANCES
from bench.processes import StepError, call, race_onnxruntime, script

DEFAULT_MODELS = [
    f"full-{architecture}-{exporter}"
    for architecture in ("bert", "vit", "resnet50")
    for exporter in ("script", "dynamo")
]
TIMED_LENGTH = 128
GPU_QUEUE = 20
CORES = len(os.sched_getaffinity(0))


@dataclasses.dataclass(frozen=True)
class Build:
    model: cases.Model
    dtype: str
    target: str

    def __str__(self) -> str:
        return f"{self.model.name} {self.dtype}"

    @property
    def file(self) -> Path:
        return self.model.folder / f"{self.model.name}.{self.dtype}.{self.target}.hvm"


class Checker:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args = args
        self.on_gpu = args.target != "cpu"
        self.start = time.monotonic()
        self.failures: list[str] = []
        self.compiled: set[Build] = set()

    def say(self, row: str, text: str) -> None:
        sys.stdout.write(f"{time.monotonic() - self.start:4.0f} s  {row:<46} {text}\n")
        sys.stdout.flush()

    @contextlib.contextmanager
    def row(self, name: str) -> Iterator[str]:
        try:
            yield name
        except StepError as error:
            self.failures.append(name)
            self.say(name, f"FAILED: {error}")

    def hvm(self, *words: object, check: bool = True, env: dict[str, str] | None = None) -> str:
        return call(self.args.program, *words, timeout=self.args.timeout, check=check, env=env)

    def check_model(self, model: cases.Model) -> None:
        with self.row(f"{model.name} export"):
            if not all(model.answers(shape).exists() for shape in model.shapes(self.args.quick)):
                flags = [f"--threads={max(1, CORES // len(self.args.names))}"]
                flags += ["--quick"] if self.args.quick else []
                call(*script("bench.write_cases"), model.folder, model.name, *flags, timeout=600)
            builds = [Build(model, dtype, self.args.target) for dtype in self.args.dtype]
            with ThreadPoolExecutor(len(builds) if self.on_gpu else 1) as pool:
                list(pool.map(self.check_build, builds))

    def check_build(self, build: Build) -> None:
        with self.row(f"{build} compile"):
            self.compile(build)
            self.compiled.add(build)
            for shape in build.model.shapes(quick=False):
                self.describe_run(build, shape)
            modes = [[], ["--no-graphs"]] if self.on_gpu else [[]]
            checks = list(itertools.product(build.model.shapes(self.args.quick), modes))
            with ThreadPoolExecutor(4 if self.on_gpu else 1) as pool:
                list(pool.map(lambda check: self.verify(build, *check), checks))
            if self.args.sanitize:
                self.sanitize(build)

    def compile(self, build: Build, env: dict[str, str] | None = None) -> None:
        flags = [f"--target={build.target}", f"--dtype={build.dtype}"]
        flags += shlex.split(self.args.compile_flags)
        flags += [] if self.args.unbounded else build.model.dim_flags(build.model.ranges())
        self.hvm("compile", build.model.onnx, "-o", build.file, *flags, env=env)

    def describe_run(self, build: Build, shape: cases.Shape) -> None:
        with self.row(f"{build} {cases.label(shape)} plan") as row:
            dims = build.model.dim_flags(shape)
            report = json.loads(self.hvm("inspect", build.file, *dims, "--json"))
            run = report["run"]
            ops = [report["launches"][index]["ops"] for index in run["launches"]]
            attentions = [i for i, fused in enumerate(ops) if "attention" in fused]
            layers = [after - before for before, after in itertools.pairwise(attentions)]
            text = f"{len(ops)} launches" + (f", at most {max(layers)} a layer" if layers else "")
            arena, peak = run["arena_bytes"], max(1, run["peak_live_bytes"])
            self.say(row, f"{text}; arena {arena / 1e6:.2f} MB, {arena / peak:.3f} of live bytes")

    def verification(self, build: Build, shape: cases.Shape) -> list[object]:
        files = ["--input", build.model.inputs(shape), "--expect", build.model.answers(shape)]
        runs = [] if self.on_gpu else ["--runs=1"]
        return ["verify", build.file, *files, f"--tolerance={TOLERANCES[build.dtype]}", *runs]

    def verify(self, build: Build, shape: cases.Shape, flags: list[str]) -> None:
        with self.row(" ".join([str(build), cases.label(shape), *flags])) as row:
            command = [*self.verification(build, shape), *flags, "--json"]
            report = json.loads(self.hvm(*command, check=False))
            errors = [output["relative_l2"] for output in report["outputs"]]
            text = "relative L2 " + ", ".join(
                "not finite" if error is None else f"{error:.1e}" for error in errors
            )
            if not report["passed"]:
                raise StepError(text)
            self.say(row, text)

    def sanitize(self, build: Build) -> None:
        shape = build.model.shapes(quick=True)[-1]
        with self.row(f"{build} {cases.label(shape)} sanitizer") as row:
            sanitizer = ["compute-sanitizer", "--error-exitcode=3", self.args.program]
            call(*sanitizer, *self.verification(build, shape), timeout=self.args.timeout)
            self.say(row, "clean")

    def time_compile(self, build: Build) -> None:
        with self.row(f"{build} cold compile") as row, tempfile.TemporaryDirectory() as cache:
            start = time.monotonic()
            self.compile(build, os.environ | {"XDG_CACHE_HOME": cache, "CUDA_CACHE_DISABLE": "1"})
            self.say(row, f"{time.monotonic() - start:.1f} s on {CORES} cores")

    def bench(self, build: Build, *flags: object) -> float:
        return float(json.loads(self.hvm("bench", build.file, *flags, "--json"))["median_ms"])

    def time_runs(self, build: Build, batch: int) -> None:
        shape = (batch, TIMED_LENGTH) if build.model.reads_text else (batch,)
        flags = build.model.dim_flags(shape)
        flags += [f"--queue={GPU_QUEUE}"] if self.on_gpu else [f"--threads={self.args.threads}"]
        with self.row(f"{build} {cases.label(shape)} time") as row:
            ours = self.bench(build, *flags, "--seconds=0.3")
            self.say(row, f"{ours:.3f} ms")
            if self.args.peer and not self.on_gpu and build.model.inputs(shape).exists():
                self.say(row, self.race(build, shape))

    def race(self, build: Build, shape: cases.Shape) -> str:
        files = (build.file, build.model.onnx, build.model.inputs(shape))
        ours, theirs = race_onnxruntime(self.args.program, *files, self.args.threads)
        return (
            f"{ours:.2f} ms against ONNX Runtime's {theirs:.2f} ms on {self.args.threads} threads:"
            f" {ours / theirs:.2f} times its time"
        )

    def run(self, models: list[cases.Model]) -> None:
        with ThreadPoolExecutor(CORES) as pool:
            list(pool.map(self.check_model, models))
        if self.args.no_timing:
            return
        for model, dtype in itertools.product(models, self.args.dtype):
            if (build := Build(model, dtype, self.args.target)) not in self.compiled:
                continue
            for batch in self.args.batch:
                self.time_runs(build, batch)
            if dtype == self.args.dtype[0]:
                self.time_compile(build)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=DEFAULT_MODELS, metavar="NAME")
    add("--program", default="build/bin/hidet-vm")
    add("--folder", type=Path, default=Path("build/models"))
    add("--target", default="sm_90a")
    add("--dtype", nargs="+", choices=TOLERANCES, help="default: f16 f32; on the CPU, f32")
    add("--batch", nargs="+", type=int, default=[1], help="the batch sizes to time")
    add("--threads", type=int, default=CORES, help="for timing on the CPU")
    add("--compile-flags", default="", help="more flags for compile, as --compile-flags='...'")
    add("--unbounded", action="store_true", help="compile without --dim")
    add("--quick", action="store_true", help="do not check the large batch")
    add("--sanitize", action="store_true", help="also run under compute-sanitizer")
    add("--timeout", type=float, default=120, help="seconds for each call of hidet-vm")
    timing = parser.add_mutually_exclusive_group()
    timing.add_argument("--no-timing", action="store_true")
    timing.add_argument("--peer", action="store_true", help="on the CPU, also time ONNX Runtime")
    args = parser.parse_args()
    args.dtype = args.dtype or (["f32"] if args.target == "cpu" else ["f16", "f32"])
    return args


def main() -> int:
    args = parse_arguments()
    args.folder.mkdir(parents=True, exist_ok=True)
    checker = Checker(args)
    checker.run([cases.Model(args.folder, name) for name in args.names])
    print(f"Failed: {'; '.join(checker.failures)}" if checker.failures else "All rows passed")
    return 1 if checker.failures else 0


if __name__ == "__main__":
    sys.exit(main())
