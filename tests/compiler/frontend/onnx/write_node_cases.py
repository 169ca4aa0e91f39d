"""Writes the node tests of the installed onnx package as files, for onnx_node_test.

Usage: write_node_cases.py FOLDER. Only cases whose inputs and outputs are all tensors of a type
that hidet-vm has are written.
"""

import shutil
import sys
import warnings
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator

TYPES = {
    TensorProto.DataType.Value(name)
    for name in (
        *("BOOL", "INT8", "INT16", "INT32", "INT64", "UINT8", "UINT16", "UINT32", "UINT64"),
        *("FLOAT16", "BFLOAT16", "FLOAT", "DOUBLE"),
    )
}


def write_tensors(folder, stem, values):
    for index, value in enumerate(values):
        if not isinstance(value, TensorProto):
            value = numpy_helper.from_array(np.asarray(value))
        (folder / f"{stem}_{index}.pb").write_bytes(value.SerializeToString())


def in_f64(model, inputs):
    """The outputs of ONNX's reference, computed in f64."""
    wide = [x.astype(np.float64) if x.dtype == np.float32 else x for x in map(np.asarray, inputs)]
    feeds = {value.name: x for value, x in zip(model.graph.input, wide, strict=True)}
    return [y.astype(np.float32) for y in ReferenceEvaluator(model).run(None, feeds)]


def main():
    root = Path(sys.argv[1])
    for stale in root.glob("test_*"):
        shutil.rmtree(stale)
    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in cases:
        values = [*case.model.graph.input, *case.model.graph.output]
        if not all(value.type.tensor_type.elem_type in TYPES for value in values):
            continue
        if case.name.startswith("test_bernoulli"):  # It expects the numbers of NumPy's generator.
            continue
        for index, (inputs, outputs) in enumerate(case.data_sets):
            folder = root / case.name / f"test_data_set_{index}"
            folder.mkdir(parents=True)
            write_tensors(folder, "input", inputs)
            # Where their exact value is 0, these expect 1.9e-7: the error of NumPy's f32 FFT.
            is_noisy = case.name.startswith("test_dft_inverse")
            write_tensors(folder, "output", in_f64(case.model, inputs) if is_noisy else outputs)
        onnx.save(case.model, root / case.name / "model.onnx")
        (root / case.name / "tolerance").write_text(f"{case.rtol} {case.atol}\n")


if __name__ == "__main__":
    main()
