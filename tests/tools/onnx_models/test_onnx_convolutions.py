"""Convolutions of every kind, and the norms and pools between them, against ONNX Runtime."""

import numpy as np
import pytest

from onnx_graphs import floats, write
from tests.support import oracle


def between_convolutions(hvm, device, layer, channels, weights, sizes, out_channels=None):
    """Runs `layer`, from `x` to `y`, on a pointwise convolution's result, and so with its channels
    last. `sizes` are those of the batch and the spatial axes. Gives the launches' schedules."""
    axes = ", ".join("dhw"[: len(sizes[0]) - 1])
    outs = ", ".join("?" * len(sizes[0]))
    graph = f"""g (float[n, 8, {axes}] image) => (float[?, {outs}] out) {{
        x = Conv(image, first) {layer} out = Conv(y, last) }}"""
    point = [1] * (len(sizes[0]) - 1)
    weights = weights | {
        "first": [channels, 8, *point],
        "last": [8, out_channels or channels, *point],
    }
    source = write(graph, weights=weights)
    half = device != "cpu"
    typical = [f"--dim={name}=0:1000:{size}" for name, size in zip("ndhw", sizes[0], strict=False)]
    flags = [f"--target={device}", *typical, *["--dtype=f16"] * half]
    hvm.ok("compile", source, "-o", "model.hvm", *flags)
    for batch, *space in sizes:
        inputs = {"image": floats(batch, 8, *space)}
        expected = oracle.Oracle(source, threads=1).run(inputs)["out"]
        error = (3e-3 if half else 2e-6) * np.abs(expected).max(initial=0)
        actual = hvm.run("model.hvm", inputs)["out"]
        np.testing.assert_allclose(actual, expected, 0, error, equal_nan=False, strict=True)
    return [launch["schedule"] for launch in hvm.json("inspect", "model.hvm")["launches"]]


def elementwise(schedules):
    """The first launch only stages the input."""
    return [name for name in schedules[1:] if name.startswith("elementwise")]


@pytest.mark.parametrize(
    ("attributes", "filters", "sizes"),
    [
        ("strides = [8], pads = [4, 4]", [16, 8, 16], [(2, 19), (1, 1)]),
        ("strides = [2, 2]", [16, 8, 2, 2], [(2, 5, 3)]),
        (
            "strides = [2, 2], pads = [1, 1, 1, 1], output_padding = [1, 1]",
            [16, 8, 3, 3],
            [(1, 4, 5)],
        ),
        (
            "strides = [1, 2, 2], pads = [1, 1, 0, 1, 1, 0], group = 2",
            [16, 8, 3, 4, 2],
            [(1, 2, 3, 2)],
        ),
    ],
)
def test_a_transposed_convolution_is_one_matmul(hvm, device, attributes, filters, sizes):
    layer = f"t = ConvTranspose<{attributes}>(x, w) y = Relu(t)"
    out_channels = 16 if "group" in attributes else 8
    schedules = between_convolutions(hvm, device, layer, 16, {"w": filters}, sizes, out_channels)
    assert elementwise(schedules) == []


@pytest.mark.parametrize(
    ("attributes", "filters", "out_channels"),
    [
        ("strides = [3, 2], pads = [2, 0, 1, 3]", [6, 5, 4, 5], 5),
        ("strides = [2, 3], dilations = [2, 2]", [6, 3, 3, 2], 3),
        ("strides = [3, 3]", [6, 2, 1, 2], 2),
        ("strides = [2, 2], pads = [1, 0, 0, 1], group = 6", [6, 2, 3, 4], 12),
    ],
)
def test_a_transposed_convolution_with_ragged_phases(
    hvm, device, attributes, filters, out_channels
):
    layer = f"y = ConvTranspose<{attributes}>(x, w)"
    between_convolutions(hvm, device, layer, 6, {"w": filters}, [(2, 4, 3)], out_channels)


@pytest.mark.parametrize(
    ("groups", "filters", "attributes", "sizes"),
    [
        (32, [4, 4, 3, 3], "pads = [1, 1, 1, 1]", [(2, 5, 19), (1, 1, 1)]),
        (12, [6, 2, 2, 3], "strides = [2, 2]", [(2, 5, 9)]),
        (3, [24, 24, 11], "dilations = [5], pads = [25, 25]", [(2, 150), (0, 3)]),
        (5, [3, 7, 3, 2, 3], "pads = [1, 0, 1, 1, 0, 1]", [(1, 3, 4, 5)]),
        (1, [32, 16, 5, 5], "pads = [2, 2, 2, 2]", [(1, 9, 35)]),
    ],
)
def test_narrow_groups_use_tensor_cores(hvm, device, groups, filters, attributes, sizes):
    outputs, inputs, *kernel = filters
    layer = f"t = Conv<group = {groups}, {attributes}>(x, w) y = Relu(t)"
    weights = {"w": [groups * outputs, inputs, *kernel]}
    schedules = between_convolutions(
        hvm, device, layer, groups * inputs, weights, sizes, groups * outputs
    )
    assert device == "cpu" or any(name.startswith("direct") for name in schedules)


def test_a_narrow_convolution_whose_filter_a_loop_reads_too(hvm, fake_target):
    layer = """t = Conv(x, w) trips = Constant<value_int = 1>()
        kept = Loop<body = body (int64 i, bool go, float[8, 8, 3, 3] a)
            => (bool on, float[8, 8, 3, 3] b) {
            on = Identity(go) b = Neg(a)
        }>(trips, "", w)
        top = ReduceMax<keepdims = 0>(kept) y = Add(t, top)"""
    schedules = between_convolutions(hvm, fake_target, layer, 8, {"w": [8, 8, 3, 3]}, [(1, 9, 9)])
    assert any(name and name.startswith("direct") for name in schedules)


def test_a_nan_stays_in_its_group(hvm, device):
    graph = "g (float[1, 64, 3, 3] x) => (float[1, 64, 3, 3] y) { y = Conv<group = 16>(x, w) }"
    flags = [f"--target={device}", *["--dtype=bf16"] * (device != "cpu")]
    hvm.ok("compile", write(graph, weights={"w": [64, 4, 1, 1]}), "-o", "model.hvm", *flags)
    x = floats(1, 64, 3, 3)
    x[0, 5] = np.nan
    spoiled = np.isnan(hvm.run("model.hvm", {"x": x})["y"]).any(axis=(0, 2, 3))
    assert np.flatnonzero(spoiled).tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize(
    ("attributes", "filters", "sizes"),
    [
        ("pads = [3, 3, 3, 3]", [32, 1, 7, 7], [(64, 14, 14), (1, 1, 1), (2, 3, 17)]),
        ("pads = [15, 15]", [32, 1, 31], [(4, 200), (1, 3)]),
        ("pads = [1, 1, 1, 1, 1, 1], strides = [1, 2, 2]", [32, 1, 3, 3, 3], [(2, 3, 5, 7)]),
        ("dilations = [2, 3]", [64, 1, 2, 3], [(2, 5, 9)]),
    ],
)
def test_depthwise_convolutions_have_their_own_kernel(hvm, device, attributes, filters, sizes):
    layer = f"y = Conv<group = 32, {attributes}>(x, w)"
    schedules = between_convolutions(hvm, device, layer, 32, {"w": filters}, sizes, filters[0])
    assert elementwise(schedules) == []


@pytest.mark.parametrize(("cut", "in_place"), [(8, True), (3, False)])
def test_a_pointwise_convolution_reads_a_concat_from_its_parts(hvm, device, cut, in_place):
    layer = f"""sizes = Constant<value_ints = [{cut}, {24 - cut}]>()
        low, high = Split<axis = 1>(x, sizes)
        more = Conv(image, w) y = Concat<axis = 1>(high, more, low)"""
    between_convolutions(hvm, device, layer, 24, {"w": [16, 8, 1, 1]}, [(2, 5, 7), (1, 1, 1)], 40)
    launches = hvm.json("inspect", "model.hvm")["launches"]
    assert all(("matmul" in one["ops"]) == in_place for one in launches if "concat" in one["ops"])


def test_a_resize_keeps_the_channels_last(hvm, fake_target):
    layer = """scales = Constant<value = float[4] {1, 1, 2, 2}>()
        y = Resize<mode = "linear">(x, "", scales)"""
    schedules = between_convolutions(hvm, fake_target, layer, 16, {}, [(2, 5, 3)])
    assert set(elementwise(schedules)) == {"elementwise x8"}


# As PyTorch exports it.
GROUP_NORM = """
    rows = Constant<value = int64[3] {0, 4, -1}>()
    ones = Constant<value = float[4] {1, 1, 1, 1}>()
    zeros = Constant<value = float[4] {0, 0, 0, 0}>()
    grouped = Reshape(x, rows)
    normal = InstanceNormalization(grouped, ones, zeros)
    shape = Shape(x)
    whole = Reshape(normal, shape)
    scaled = Mul(whole, gain)
    gate = Sigmoid(scaled)
    y = Mul(scaled, gate)"""
POOL = "pooled = GlobalAveragePool(x) top = GlobalMaxPool(x) y = Add(pooled, top)"


@pytest.mark.parametrize(
    ("layer", "channels", "weights", "sizes"),
    [
        (GROUP_NORM, 40, {"gain": [40, 1, 1]}, [(2, 9, 7), (1, 37, 31), (3, 1, 1)]),
        ("y = InstanceNormalization(x, a, b)", 72, {"a": [72], "b": [72]}, [(1, 999), (2, 5)]),
        ("y = InstanceNormalization(x, a, b)", 3, {"a": [3], "b": [3]}, [(2, 9, 11, 13)]),
        (POOL, 72, {}, [(2, 9, 8), (1, 37, 31), (3, 1, 1)]),
    ],
    ids=["group", "instance", "volume", "pool"],
)
def test_norms_and_pools_take_the_channels_last(hvm, device, layer, channels, weights, sizes):
    schedules = between_convolutions(hvm, device, layer, channels, weights, sizes)
    assert not [name for name in schedules if name.startswith("rows")]
    if device != "cpu":
        assert {name.split(",")[0] for name in schedules} >= {"columns", "pieces of columns"}
