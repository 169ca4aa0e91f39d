"""A NaN or an infinity spoils the outputs that the operator's definition says, and no others.

Kernels pad their sums with weights of 0, which must not meet data: 0 times either is NaN.
"""

import numpy as np
import pytest

from onnx_graphs import floats, write
from tests.support import oracle

SIBLINGS = """
    a = MatMul(x, w) b = MatMul(x, v) s = Transpose<perm = [0, 2, 1]>(b) y = MatMul(a, s)"""
ANTIALIASED = """sizes = Constant<value = int64[3] {1, 2, 9}>()
    y = Resize<mode = "linear", antialias = 1, axes = [0, 1, 2]>(x, "", "", sizes)"""

CASES = {
    "ragged phases": (
        "y = ConvTranspose<strides = [2, 3], pads = [1, 0, 0, 1]>(x, w)",
        [1, 6, 5, 5],
        {"w": [6, 5, 3, 4]},
    ),
    "empty phases": (
        "y = ConvTranspose<strides = [3, 2], dilations = [1, 2], group = 2>(x, w)",
        [1, 16, 5, 5],
        {"w": [16, 4, 2, 2]},
    ),
    "stem": (
        "y = Conv<strides = [2, 2], pads = [3, 3, 3, 3]>(x, w)",
        [1, 3, 20, 20],
        {"w": [16, 3, 7, 7]},
    ),
    "patches": ("y = Conv<strides = [3, 3]>(x, w)", [1, 3, 9, 9], {"w": [8, 3, 3, 3]}),
    "odd channels": ("y = Conv<pads = [1, 1]>(x, w)", [2, 13, 11], {"w": [9, 13, 3]}),
    "depthwise": ("y = Conv<group = 8, strides = [2]>(x, w)", [1, 8, 30], {"w": [8, 1, 5]}),
    "ragged depth": ("y = MatMul(x, w)", [70, 72], {"w": [72, 40]}),
    "odd depth": ("y = MatMul(x, w)", [3, 77], {"w": [77, 19]}),
    "siblings": (SIBLINGS, [3, 5, 24], {"w": [24, 16], "v": [24, 16]}),
    "antialiased": (ANTIALIASED, [1, 2, 31], {}),
}


@pytest.mark.parametrize(("layer", "shape", "weights"), CASES.values(), ids=CASES)
def test_they_spread_no_further(hvm, device, layer, shape, weights):
    graph = f"g (float{shape} x) => (float[{', '.join('?' * len(shape))}] y) {{ {layer} }}"
    source = write(graph, weights=weights)
    flags = [f"--target={device}", *["--dtype=bf16"] * (device != "cpu")]
    hvm.ok("compile", source, "-o", "model.hvm", *flags)
    reference = oracle.Oracle(source, threads=1)
    # The first of a row is what lies just past the end of the row before.
    middle = tuple(size // 2 for size in shape)
    for place, value in ((middle, np.nan), ((*middle[:-1], 0), np.inf)):
        x = floats(*shape)
        x[place] = value
        expected = np.isfinite(reference.run({"x": x})["y"])
        assert expected.any() and not expected.all()
        np.testing.assert_array_equal(np.isfinite(hvm.run("model.hvm", {"x": x})["y"]), expected)
