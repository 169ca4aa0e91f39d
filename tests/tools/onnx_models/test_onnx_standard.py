"""Corners of ONNX's standard that its node tests leave out, against its reference evaluator."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from onnx_graphs import write

COMPILE = ("compile", "-o", "model.hvm", "--target=cpu")
LARGE = 2**60


def check(hvm, source, inputs):
    hvm.ok(*COMPILE, source)
    reference = ReferenceEvaluator(source)
    expected = dict(zip(reference.output_names, reference.run(None, inputs), strict=True))
    np.testing.assert_equal(hvm.run("model.hvm", inputs), expected)


def test_integers_are_not_rounded_on_the_way(hvm):
    graph = """g (int64 start, int64 limit, int64 step, float[1] x, int64[1] power, int32[1, 1] a)
            => (int64[n] range, float[1] signed, int32[1, 1] sum) {
        range = Range(start, limit, step)
        signed = Pow(x, power)
        sum = Gemm<alpha = 0.5, beta = 0.5>(a, a, a)
    }"""
    inputs = {"start": np.array(LARGE), "limit": np.array(LARGE + 3), "step": np.array(1)}
    inputs |= {"x": np.float32([-1]), "power": np.array([2**24 + 1]), "a": np.int32([[3]])}
    check(hvm, write(graph), inputs)


def test_an_old_clip_has_finite_defaults(hvm):
    source = write("g (float[3] x) => (float[3] y) { y = Clip<min = 0.0>(x) }", opset=10)
    check(hvm, source, {"x": np.float32([np.inf, -np.inf, 1])})


def test_a_tensors_own_data_counts_before_a_stale_location(hvm):
    source = write("g (float[2] x) => (float[2] y) <float[2] w = {2, 3}> { y = Mul(x, w) }")
    model = onnx.load(source)
    model.graph.initializer[0].external_data.add(key="location", value="stale.bin")
    np.float32([5, 7]).tofile("stale.bin")
    onnx.save(model, source)
    check(hvm, source, {"x": np.float32([1, 1])})


def test_only_an_opset_beyond_the_standards_newest_is_refused(hvm):
    graph = "g (float[2] x) => (float[2] y) { y = Relu(x) }"
    newest = onnx.defs.onnx_opset_version()
    assert "opset" not in hvm.ok(*COMPILE, write(graph, newest)).stderr
    assert f"opset {newest + 1} is not supported" in hvm.error(*COMPILE, write(graph, newest + 1))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("LinearAttention<{heads}>(x, x, x)", "'decay' must be given just when"),
        ('LinearAttention<{heads}, update_rule = "linear">(x, x, x, "", x)', "'decay' must be"),
    ],
)
def test_an_attribute_is_not_silently_replaced(hvm, node, message):
    node = node.format(heads="q_num_heads = 1, kv_num_heads = 1")
    source = write(f"g (float[1, 2, 8] x) => (float[1, 2, 8] y) {{ y = {node} }}", opset=27)
    assert message in hvm.error(*COMPILE, source)
