"""Checks a tensor of more than 2^31 elements and a model file of more than 4 GiB against NumPy.

It needs about 10 GB of disk and of host memory, and 7 GB of the device's.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser

from bench.processes import StepError, call

Array = np.ndarray[Any, Any]
# Odd, so that an index that wraps at 2^31 or 2^32 finds another row and another column.
ROWS, COLUMNS = 33001, 65539
# Both ends, and both sides of element 2^31.
PROBES = np.array([0, 1, 2**31 // COLUMNS, 2**31 // COLUMNS + 1, ROWS - 1])


class Checker:
    def __init__(self, program: str, target: str, folder: Path) -> None:
        self.program, self.target, self.folder = program, target, folder
        self.file = folder / "model.hvm"
        self.random = np.random.default_rng(0)

    def compile(self, graph: str, *flags: str, weights: tuple[onnx.TensorProto, ...] = ()) -> None:
        model = onnx.parser.parse_model('<ir_version: 8, opset_import: ["" : 17]>' + graph)
        model.graph.initializer.extend(weights)
        source = self.folder / "model.onnx"
        source.write_bytes(model.SerializeToString())
        flags += (f"--target={self.target}",)
        call(self.program, "compile", source, "-o", self.file, *flags, timeout=600)

    def expect(self, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
        flags = [f"--input={name}={self.folder / name}.npy" for name in inputs]
        for name, value in inputs.items():
            np.save(self.folder / name, value)
        result = self.folder / "outputs.npz"
        call(self.program, "run", self.file, *flags, "--output", result, timeout=600)
        with np.load(result) as actual:
            for name, expected in outputs.items():
                if not np.array_equal(actual[name], expected):
                    raise StepError(f"output '{name}' is wrong")

    def small(self, *shape: int) -> Array:
        """Integers whose products and sums are exact in f16."""
        return self.random.integers(-4, 5, shape).astype(np.float16)

    def input_and_output(self) -> None:
        self.compile(
            f"g (uint8[rows, {COLUMNS}] x, uint8[rows, 1] b) => (uint8[rows, {COLUMNS}] y, "
            "uint8[rows, 1] most) { y = Add(x, b) most = ReduceMax<axes = [1]>(x) }",
            f"--dim=rows=1:{ROWS}:8",
        )
        tops = self.random.integers(100, 256, (ROWS, 1), np.uint8)
        x = np.minimum(self.random.integers(0, 256, COLUMNS, np.uint8), tops)
        b = self.random.integers(0, 256, (ROWS, 1), np.uint8)
        self.expect({"x": x, "b": b}, {"y": x + b, "most": x.max(1, keepdims=True)})

    def intermediate(self) -> None:
        self.compile(
            f"g (float16[rows, 16] a, float16[16, {COLUMNS}] b, int64[k] i) => "
            f"(float16[k, {COLUMNS}] y, float16[k, 1] most) {{ p = MatMul(a, b) y = Gather(p, i) "
            "all = ReduceMax<axes = [1]>(p) most = Gather(all, i) }",
            f"--dim=rows=1:{ROWS}:128",
        )
        a, b = self.small(ROWS, 16), self.small(16, COLUMNS)
        y = a[PROBES] @ b
        self.expect({"a": a, "b": b, "i": PROBES}, {"y": y, "most": y.max(1, keepdims=True)})

    def model_file(self) -> None:
        table = np.memmap(self.folder / "table", np.float16, "w+", shape=(ROWS, COLUMNS))
        table[PROBES] = rows = self.small(len(PROBES), COLUMNS)
        table.flush()
        outside = onnx.TensorProto(
            name="table", data_type=onnx.TensorProto.FLOAT16, dims=table.shape
        )
        outside.data_location = onnx.TensorProto.EXTERNAL
        outside.external_data.add(key="location", value="table")
        shift = self.small(COLUMNS)
        self.compile(
            f"g (int64[k] i) => (float16[k, {COLUMNS}] y) "
            "{ rows = Gather(table, i) y = Add(rows, shift) }",
            weights=(outside, onnx.numpy_helper.from_array(shift, "shift")),
        )
        if (size := self.file.stat().st_size) <= 2**32:
            raise StepError(f"the file has only {size} bytes")
        self.expect({"i": PROBES}, {"y": rows + shift})


CHECKS = {
    "input-and-output": Checker.input_and_output,
    "intermediate": Checker.intermediate,
    "file": Checker.model_file,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"of {', '.join(CHECKS)}; by default all")
    parser.add_argument("--program", default="build/bin/hidet-vm")
    parser.add_argument("--target", default="sm_90a")
    options = parser.parse_args()
    if unknown := set(options.checks) - set(CHECKS):
        parser.error(f"there is no check named {', '.join(unknown)}")
    failed = False
    for name in options.checks or CHECKS:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as folder:
            try:
                CHECKS[name](Checker(options.program, options.target, Path(folder)))
                verdict = "exact"
            except StepError as error:
                verdict, failed = f"FAILED: {error}", True
        print(f"{name}: {verdict} ({time.monotonic() - start:.0f} s)", flush=True)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
