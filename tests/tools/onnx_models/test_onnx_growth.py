"""Graphs whose kernels would grow faster than they do."""

from onnx_graphs import check, floats, write


def test_transposes_and_reshapes_in_turn(hvm):
    steps = "".join(
        f"t{i} = Transpose<perm = [2, 0, 1]>(x{i}) x{i + 1} = Reshape(t{i}, shape)\n"
        for i in range(24)
    )
    graph = f"g (float[n, 7, 5] x0) => (float[] x24) <int64[3] shape = {{-1, 7, 5}}> {{ {steps} }}"
    check(hvm, "cpu", write(graph), [{"x0": floats(3, 7, 5)}])


def kernel_count(hvm):
    return hvm.json("inspect", "model.hvm")["kernels"]


def test_a_long_concat_shares_a_few_kernels(hvm):
    names = [f"x{i}" for i in range(300)]
    inputs = ", ".join(f"float[n, 4] {name}" for name in names)
    graph = f"g ({inputs}) => (float[] y) {{ y = Concat<axis = 1>({', '.join(names)}) }}"
    check(hvm, "cpu", write(graph), [{name: floats(2, 4, seed=i) for i, name in enumerate(names)}])
    assert kernel_count(hvm) <= 6


def test_the_parts_of_a_split_share_a_kernel(hvm, target):
    names = ", ".join(f"y{i}" for i in range(100))
    outputs = ", ".join(f"float[] y{i}" for i in range(100))
    graph = (
        f"g (float[n, 800] x) => ({outputs}) {{ {names} = Split<axis = 1, num_outputs = 100>(x) }}"
    )
    check(hvm, target, write(graph), [{"x": floats(3, 800)}])
    assert kernel_count(hvm) <= 3
