"""Control flow and sizes that come from data, against ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest

from command_line import write_model

IF = """
g (bool c, float[n, 2] x) => (float[m, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
    e = Exp(x)
    chosen = If(c) <
        then_branch = t () => (float[a, 2] product) { product = MatMul(e, w) },
        else_branch = f () => (float[b, 2] joined) { joined = Concat <axis = 0> (e, x, w) }>
    y = Softmax(chosen)
}"""

# Like a decoder: it attends to a past that grows, and may stop before the limit.
LOOP = """
g (int64 limit, bool go, float stop, float[1, 2] first) => (float[n, 2] past, float[t] totals) {
    past, totals = Loop(limit, go, first) <
        body = b (int64 i, bool c, float[p, 2] old) => (bool more, float[q, 2] new, float total) {
            mean = ReduceMean <axes = [0]> (old)
            step = Cast <to = 1> (i)
            next = Add(mean, step)
            new = Concat <axis = 0> (old, next)
            total = ReduceSum <keepdims = 0> (new)
            more = Less(total, stop)
        }>
}"""

WHILE = """
g (bool go, float x) => (float y) <float most = {100}> {
    y = Loop("", go, x) <body = b (int64 i, bool c, float old) => (bool more, float new) {
        new = Add(old, old)
        more = Less(new, most)
    }>
}"""

SCAN = """
g (float[2] zero, float[2, n] x, float[n, 2] y) => (float[2] sum, float[2, n] sums) {
    sum, sums = Scan(zero, x, y) <
        num_scan_inputs = 2, scan_input_axes = [1, 0], scan_input_directions = [0, 1],
        scan_output_axes = [1], scan_output_directions = [1],
        body = b (float[2] old, float[2] a, float[2] b) => (float[2] new, float[2] copy) {
            product = Mul(a, b)
            new = Add(old, product)
            copy = Identity(new)
        }>
}"""

NON_ZERO = "g (float[a, b, 3] x) => (int64[3, n] y) { y = NonZero(x) }"

SUPPRESSION = """
g (float[i, b, 4] boxes, float[i, c, b] scores, int64[1] most, float[1] overlap, float[1] least)
    => (int64[n, 3] kept) {
    kept = NonMaxSuppression <center_point_box = %d> (boxes, scores, most, overlap, least)
}"""


def uniform(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


def sparse(density, *shape):
    return np.where(uniform(*shape) < density, np.float32(-0.5), np.float32(0))


def loop(limit, go, stop):
    return {"limit": limit, "go": go, "stop": np.float32(stop), "first": uniform(1, 2)}


def boxes(images, classes, count, most, overlap, least):
    return {
        "boxes": uniform(images, count, 4),
        "scores": uniform(images, classes, count),
        "most": [most],
        "overlap": np.float32([overlap]),
        "least": np.float32([least]),
    }


CASES = {
    "if": (IF, [{"c": c, "x": uniform(n, 2)} for c in (True, False) for n in (1, 5)]),
    "loop": (
        LOOP,
        [loop(3, True, 1e9), loop(1000, True, 500), loop(0, True, 9), loop(5, False, 9)],
    ),
    "while": (WHILE, [{"go": go, "x": np.float32(3)} for go in (True, False)]),
    "scan": (SCAN, [{"zero": uniform(2), "x": uniform(2, n), "y": uniform(n, 2)} for n in (1, 7)]),
    "non_zero": (
        NON_ZERO,
        [{"x": sparse(*x, 3)} for x in [(0.3, 50, 41), (1, 16, 16), (0, 2, 2), (1, 0, 2)]],
    ),
    "suppression": (
        SUPPRESSION % 0,
        [boxes(2, 3, 200, 2**62, 0.3, 0.5), boxes(1, 2, 50, 3, 0, 0), boxes(1, 1, 9, 9, 0.5, 1)],
    ),
    "suppression_centered": (SUPPRESSION % 1, [boxes(2, 1, 70, 70, 0.4, 0.1)]),
}


def compare(hvm, graph, samples, tolerance, *flags):
    source = write_model("model.onnx", graph)
    hvm.ok("compile", source, "-o", "model.hvm", *flags)
    oracle = onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])
    for sample in samples:
        inputs = {name: np.asarray(value) for name, value in sample.items()}
        outputs = hvm.run("model.hvm", inputs)
        for actual, expected in zip(outputs.values(), oracle.run(None, inputs), strict=True):
            np.testing.assert_allclose(actual, expected, rtol=tolerance, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_matches_onnx_runtime(hvm, target, name):
    compare(hvm, *CASES[name], 1e-5, f"--target={target}")


def test_values_cross_the_edges_of_regions_in_half_precision(hvm, target):
    compare(hvm, *CASES["loop"], 1e-2, f"--target={target}", "--dtype=f16")


def test_a_branch_on_a_shape_does_not_wait_for_the_device(hvm):
    graph = """
    g (float[n] x) => (float[n] y) <int64 one = {1}> {
        size = Size(x)
        single = Equal(size, one)
        y = If(single) <
            then_branch = t () => (float[n] a) { a = Neg(x) },
            else_branch = f () => (float[n] b) { b = Exp(x) }>
    }"""
    compare(hvm, graph, [{"x": uniform(1)}, {"x": uniform(4)}], 1e-5, "--target=cpu")
    assert " read " not in hvm.ok("inspect", "model.hvm", "--bytecode").stdout
