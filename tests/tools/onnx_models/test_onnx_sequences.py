"""Sequences of tensors, as exporters use them for lists."""

import numpy as np
import pytest

from onnx_graphs import check, floats, run_error, write

NUMBERS = "<int64 zero = {0}, int64 one = {1}, int64 two = {2}, int64 last = {-1}, bool go = {1}>"


def test_a_list_of_known_length(hvm):
    graph = f"""g (float[n, 5] x) => (float[] y, int64 count) {NUMBERS} {{
        parts = SplitToSequence<axis = 1>(x, two)
        tail = SequenceAt(parts, last)
        fewer = SequenceErase(parts, zero)
        twice = Add(tail, tail)
        more = SequenceInsert(fewer, twice, one)
        same = Identity(more)
        y = ConcatFromSequence<axis = -1>(same)
        count = SequenceLength(more)
    }}"""
    check(hvm, "cpu", write(graph), [{"x": floats(3, 5)}])


@pytest.mark.parametrize("axis", [0, 1])
def test_a_loop_appends_parts_of_varying_sizes(hvm, target, axis):
    shape = "n, 3" if axis == 0 else "3, n"
    graph = f"""g (float[{shape}] x, int64[k] sizes) => (float[] y) {NUMBERS} {{
        parts = SplitToSequence<axis = {axis}>(x, sizes)
        count = SequenceLength(parts)
        none = SequenceEmpty<dtype = 1>()
        all = Loop(count, go, none) <body = b (int64 i, bool c, seq(float[]) done)
        => (bool more, seq(float[]) next) {{
            part = SequenceAt(parts, i)
            shares = Softmax<axis = {axis}>(part)
            next = SequenceInsert(done, shares)
            more = Identity(c)
        }}>
        y = ConcatFromSequence<axis = {axis}>(all)
    }}"""
    x = np.ascontiguousarray(np.moveaxis(floats(6, 3), 0, axis))
    check(hvm, target, write(graph), [{"x": x, "sizes": np.int64(s)} for s in ([2, 1, 3], [6])])
    assert "add up" in run_error(hvm, x=x, sizes=np.int64([8, -2]))


def test_unbind_and_stack_along_an_axis_that_varies(hvm):
    graph = f"""g (float[2, n, 3] x, int64 at, bool adds) => (float[] y, float[] z) {NUMBERS} {{
        steps = SplitToSequence<axis = 1, keepdims = 0>(x)
        z = SequenceAt(steps, at)
        chosen = If(adds) <
            then_branch = a () => (seq(float[]) longer) {{ longer = SequenceInsert(steps, z) }},
            else_branch = b () => (seq(float[]) shorter) {{ shorter = SequenceErase(steps) }}>
        y = ConcatFromSequence<axis = 2, new_axis = 1>(chosen)
    }}"""
    feeds = [{"x": floats(2, 4, 3), "at": np.array(at), "adds": np.array(at > 0)} for at in (2, -1)]
    check(hvm, "cpu", write(graph), feeds)
    assert "within the sequence" in run_error(hvm, **feeds[0] | {"at": np.array(4)})


def test_a_sequence_is_no_tensor(hvm):
    source = write("g (float[2] x) => (float[] y) { s = SequenceConstruct(x) y = Neg(s) }")
    assert "not a sequence" in hvm.error("compile", source, "-o", "m.hvm", "--target=cpu")
