"""Sorts and scatters, at sizes that ONNX's own node tests do not reach."""

import numpy as np
import pytest

from onnx_graphs import check, floats, run_error, write


def integers(low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape)


def test_top_k_of_a_vocabulary(hvm, target):
    graph = """g (float[b, n] x, int64[1] k) => (float[b, ?] top, int64[b, ?] places) {
        top, places = TopK(x, k)
    }"""
    sizes = [(2, 100_000, 50), (1, 600_000, 600_000), (3, 70_000, 2000), (5000, 9, 9), (2, 5, 0)]
    feeds = [{"x": floats(b, n).round(3), "k": np.array([k])} for b, n, k in sizes]
    check(hvm, target, write(graph), feeds)


def test_the_smallest_along_a_leading_axis(hvm, target):
    graph = """g (double[n, 3] x) => (double[70, 3] low, int64[70, 3] places) <int64[1] k = {70}> {
        low, places = TopK<axis = 0, largest = 0>(x, k)
    }"""
    check(hvm, target, write(graph), [{"x": floats(n, 3).astype(np.float64)} for n in (70, 3000)])


@pytest.mark.parametrize(
    ("attributes", "shapes"),
    [
        ("sorted = 1", [(500, 200), (1, 1)]),
        ("sorted = 0", [(500, 200), (1, 1)]),
        ("axis = 0", [(3000, 3), (4, 1)]),
    ],
)
def test_unique(hvm, target, attributes, shapes):
    graph = f"""g (int64[a, b] x)
    => (int64[] y, int64[?] first, int64[?] inverse, int64[?] counts) {{
        y, first, inverse, counts = Unique<{attributes}>(x)
    }}"""
    spread = 4 if "axis" in attributes else 30_000
    check(hvm, target, write(graph), [{"x": integers(-spread, spread, *s)} for s in shapes])


def test_rows_written_into_a_cache(hvm, target):
    graph = """g (float[b, 4, n, 16] cache, int64[b, 4, s, 3] at, float[b, 4, s, 16] new)
    => (float[b, 4, n, 16] y) { [append] y = ScatterND(cache, at, new) }"""
    feeds = []
    for b, n, start, s in [(2, 8192, 100, 8000), (1, 64, 63, 1), (1, 8, 0, 0)]:
        at = np.moveaxis(np.indices((b, 4, s)), 0, -1) + np.array([0, 0, start])
        feeds.append({"cache": floats(b, 4, n, 16), "at": at, "new": floats(b, 4, s, 16, seed=1)})
    check(hvm, target, write(graph), feeds)
    assert "append" in run_error(hvm, **feeds[1] | {"at": feeds[1]["at"] + np.array([0, 0, 1])})


@pytest.mark.parametrize("reduction", ["none", "add", "max"])
def test_messages_gathered_at_the_nodes_of_a_graph(hvm, target, reduction):
    graph = f"""g (float[n, 8] x, int64[e, 1] to, float[e, 8] messages) => (float[n, 8] y) {{
        shape = Shape(messages)
        indices = Expand(to, shape)
        y = ScatterElements<reduction = "{reduction}">(x, indices, messages)
    }}"""
    feeds = [
        {"x": floats(n, 8), "to": integers(-n, n, e, 1), "messages": floats(e, 8, seed=1)}
        for n, e in [(50_000, 100_000), (3, 20), (3, 0)]
    ]
    check(hvm, target, write(graph), feeds)


def test_unpooling_a_large_image(hvm, target):
    graph = """g (float[1, 8, h, w] x) => (float[1, 8, ?, ?] y) {
        pooled, places = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
        y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(pooled, places)
    }"""
    check(hvm, target, write(graph), [{"x": floats(1, 8, 256, 320)}])
