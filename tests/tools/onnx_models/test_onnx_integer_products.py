"""Products of bytes are exact. The oracle is ONNX's own, since ONNX Runtime's may saturate."""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from onnx_graphs import write


def levels(dtype, *shape):
    """Mostly near the top, so that long sums are beyond what f32 holds exactly."""
    limits, random = np.iinfo(dtype), np.random.default_rng(shape)
    near_top = random.integers(limits.max - 9, limits.max, shape, dtype, endpoint=True)
    anywhere = random.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return np.where(random.random(shape) < 0.9, near_top, anywhere)


def check_exactly(hvm, device, graph, constants, feeds, *flags):
    model = onnx.load(write(graph))
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in constants.items())
    onnx.save(model, "model.onnx")
    hvm.ok("compile", "model.onnx", "-o", "model.hvm", f"--target={device}", *flags)
    for feed in feeds:
        (expected,) = ReferenceEvaluator(model).run(None, feed)
        np.testing.assert_array_equal(hvm.run("model.hvm", feed)["y"], expected, strict=True)


def has_matmul_template(hvm):
    launches = hvm.json("inspect", "model.hvm")["launches"]
    products = [launch for launch in launches if (launch["anchor"] or "").endswith("matmul")]
    return products and not any(one["schedule"].startswith("elementwise") for one in products)


@pytest.mark.parametrize(
    ("left", "right", "flags"),
    [("uint8", "int8", ["--dtype=bf16", "--quantize=int4"]), ("int8", "uint8", [])],
)
def test_a_matmul_by_a_weight(hvm, device, left, right, flags):
    graph = f"""g ({left}[n, 1100] a, {left} p) => (int32[n, 19] y) {{
        y = MatMulInteger(a, b, p, q) }}"""
    constants = {"b": levels(right, 1100, 19), "q": (np.arange(19) + 3).astype(right)}
    feeds = [{"a": levels(left, n, 1100), "p": np.array(7, left)} for n in (1, 13)]
    check_exactly(hvm, device, graph, constants, feeds, *flags)
    assert has_matmul_template(hvm)


def test_a_batch_of_matmuls_of_any_depth(hvm, device):
    graph = """g (uint8[2, 3, k] a, uint8[2, k, n] b) => (int32[2, 3, n] y) {
        y = MatMulInteger(a, b) }"""
    feeds = [
        {"a": levels("uint8", 2, 3, k), "b": levels("uint8", 2, k, n)}
        for k, n in [(1031, 5), (2, 70), (0, 2)]
    ]
    check_exactly(hvm, device, graph, {}, feeds)
    assert has_matmul_template(hvm)


@pytest.mark.parametrize(
    ("attributes", "channels", "filters"),
    [
        ("pads = [1, 0, 2, 1], strides = [2, 1]", 3, [10, 3, 3, 3]),
        ("pads = [2, 2, 2, 2], dilations = [2, 2], group = 2", 24, [6, 12, 3, 3]),
        ("pads = [1, 1, 1, 1], group = 8", 8, [8, 1, 3, 3]),
        ("pads = [1, 1, 1, 1]", 1, [16, 1, 8, 8]),
    ],
    ids=["stem", "grouped", "depthwise", "grey"],
)
def test_a_convolution(hvm, device, attributes, channels, filters):
    graph = f"""g (int8[n, {channels}, 7, w] x, int8 p) => (int32[?, ?, ?, ?] y) {{
        y = ConvInteger<{attributes}>(x, f, p, q) }}"""
    constants = {"f": levels("uint8", *filters), "q": np.array(100, "uint8")}
    feed = {"x": levels("int8", 2, channels, 7, 6), "p": np.array(-5, "int8")}
    check_exactly(hvm, device, graph, constants, [feed], "--dtype=bf16", "--quantize=int4")
    assert filters[1] == 1 or has_matmul_template(hvm)
