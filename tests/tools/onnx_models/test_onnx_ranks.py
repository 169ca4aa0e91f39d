"""Sizes at which a result changes its rank, or at which an exporter's habits meet an edge."""

import numpy as np
import pytest

from onnx_graphs import check, floats, run_error, write

SQUEEZE_IF = """
    size = Shape<start = -1>(x)
    is_one = Equal(size, one)
    s = If(is_one) <
        then_branch = a () => (float[] q) { q = Squeeze(x, last) },
        else_branch = b () => (float[] r) { r = Identity(x) }>
"""
CONSTANTS = "<int64[1] one = {1}, int64[1] last = {-1}, int64[1] zero = {0}>"


def test_squeeze_drops_whichever_sizes_are_one(hvm, target):
    graph = """g (float[n, s, 8] x) => (float[] y, float[] kept) {
        m = MatMul(x, w)
        z = Squeeze(m)
        y = Sigmoid(z)
        kept = Neg(m)
    }"""
    feeds = [{"x": floats(n, s, 8)} for n in (0, 1, 3) for s in (1, 2)]
    check(hvm, target, write(graph, weights={"w": (8, 1)}), feeds)


def test_a_size_from_data_decides_a_rank(hvm):
    graph = """g (float[n] x) => (float[] y) {
        places = NonZero(x)
        list = Squeeze(places)
        y = Gather(x, list)
    }"""
    feeds = [{"x": np.float32(x)} for x in ([0, 2, 3], [0, 2, 0], [0, 0])]
    check(hvm, "cpu", write(graph), feeds)


def test_the_branches_of_an_if_differ_in_rank(hvm, target):
    graph = f"g (float[n, 3, t] x) => (float[] y) {CONSTANTS} {{ {SQUEEZE_IF} y = Softmax(s) }}"
    check(hvm, target, write(graph), [{"x": floats(2, 3, t)} for t in (1, 4)])


def test_data_chooses_between_ranks(hvm):
    graph = f"""g (float[n, 1] x, bool flat) => (float[] y) {CONSTANTS} {{
        s = If(flat) <
            then_branch = a () => (float[] q) {{ q = Squeeze(x, last) }},
            else_branch = b () => (float[] r) {{ r = Neg(x) }}>
        y = Add(s, x)
    }}"""
    feeds = [{"x": floats(3, 1), "flat": np.array(flat)} for flat in (True, False)]
    check(hvm, "cpu", write(graph), feeds)


def test_a_rank_that_the_rest_cannot_take_is_refused(hvm):
    graph = f"g (float[n, 3, t] x) => (float[] y) {CONSTANTS} {{ {SQUEEZE_IF} y = Gemm(s, w) }}"
    check(hvm, "cpu", write(graph, weights={"w": (3, 2)}), [{"x": floats(2, 3, 1)}])
    assert "needs f32[n, 3, 1]" in run_error(hvm, x=floats(2, 3, 4))


def test_one_broadcasts_against_nothing(hvm, target):
    graph = """g (float[n, 4] a, float[m, 4] b, float[k, 1] c) => (float[] y) {
        s = Add(a, b)
        t = Mul(s, c)
        y = Sub(t, a)
    }"""
    sizes = [(0, 1, 1), (1, 0, 1), (1, 1, 0), (0, 0, 0), (3, 1, 3), (1, 1, 1), (1, 2, 1)]
    feeds = [{"a": floats(n, 4), "b": floats(m, 4), "c": floats(k, 1)} for n, m, k in sizes]
    check(hvm, target, write(graph), feeds)
    for n, m in ((0, 2), (3, 2)):
        assert "must broadcast" in run_error(hvm, a=floats(n, 4), b=floats(m, 4), c=floats(1, 1))


@pytest.mark.parametrize("bounds", ["minus, far", "zero, minus"])
def test_a_negated_size_of_zero_counts_from_the_front(hvm, bounds):
    graph = f"""g (float[p] past, float[s, 2] x) => (float[] y)
    <int64[1] zero = {{0}}, int64[1] far = {{9223372036854775807}}> {{
        n = Shape(past)
        minus = Neg(n)
        y = Slice(x, {bounds}, zero)
    }}"""
    check(hvm, "cpu", write(graph), [{"past": floats(p), "x": floats(4, 2)} for p in (0, 1, 4, 6)])


def test_namesakes_differ_unless_the_graph_needs_them_equal(hvm, target):
    graph = """g (float[b, n, 4] query, float[b, n, 4] passage, float[b, n, 1] mask)
    => (float[] y) {
        masked = Mul(passage, mask)
        turned = Transpose<perm = [0, 2, 1]>(masked)
        y = MatMul(query, turned)
    }"""
    feed = {"query": floats(2, 3, 4), "passage": floats(2, 5, 4), "mask": floats(2, 5, 1)}
    check(hvm, target, write(graph), [feed])
    text = hvm.ok("inspect", "model.hvm").stdout
    assert all(shape in text for shape in ("[b, n, 4]", "[b, n.2, 4]", "[b, n.2, 1]"))
    assert hvm.outputs("model.hvm", "--dim=n=3")["y"].shape == (1, 3, 3)
    assert hvm.outputs("model.hvm", "--dim=n.2=2", "--dim=n=3")["y"].shape == (1, 3, 2)
