"""ONNX operators on symbolic sizes. ONNX's own node tests cover fixed ones."""

import numpy as np
import pytest

from onnx_graphs import check, floats, run_error, write


def test_a_symbol_that_is_one_broadcasts_and_another_size_is_an_error(hvm, target):
    source = write("g (float[n, k] a, float[m, 3] b) => (float[?, 3] y) { y = Sub(a, b) }")
    sizes = [(4, 3, 4), (1, 3, 5), (5, 1, 1), (0, 3, 0)]
    check(
        hvm, target, source, [{"a": floats(n, k), "b": floats(m, 3, seed=1)} for n, k, m in sizes]
    )
    assert "must broadcast" in run_error(hvm, a=floats(2, 3), b=floats(3, 3))
    assert "must broadcast" in run_error(hvm, a=floats(2, 2), b=floats(2, 3))


def test_a_slice_of_a_table_limits_the_length(hvm, target):
    graph = """g (float[seq] x) => (float[seq] y) <int64[1] zero = {0}> {
        length = Shape(x)
        rows = Slice(table, zero, length)
        y = Add(x, rows)
    }"""
    check(hvm, target, write(graph, weights={"table": [8]}), [{"x": floats(n)} for n in (0, 1, 8)])
    message = run_error(hvm, x=floats(9))
    assert "seq" in message
    assert "8" in message


def test_a_range_that_the_model_cuts_is_reported(hvm):
    graph = """g (float[seq] x) => (float[seq] y, float z) <int64[1] zero = {0}, int64 two = {2}> {
        length = Shape(x)
        rows = Slice(table, zero, length)
        [position] y = Add(x, rows)
        [third] z = Gather(x, two)
    }"""
    words = ["compile", write(graph, weights={"table": [8]}), "-o", "model.hvm", "--target=cpu"]
    said = hvm.ok(*words, "--dim=seq=1:100").stderr
    assert "warning: the dimension 'seq' ends at 8, not at 100: node 'position'" in said
    assert "warning: the dimension 'seq' starts at 3, not at 1: node 'third'" in said
    assert "warning" not in hvm.ok(*words, "--dim=seq=3:8").stderr


def test_a_dilated_average_runs_unless_its_divisor_is_in_doubt(hvm):
    graph = """g (float[1, 2, n] x) => (float[1, 2, ?] y) {
        y = AveragePool<kernel_shape = [2], dilations = [2], strides = [2], pads = [1, 1],
                        ceil_mode = 1, count_include_pad = 1>(x)
    }"""
    check(hvm, "cpu", write(graph, opset=19), [{"x": floats(1, 2, n)} for n in (3, 7)])
    assert "overhang" in run_error(hvm, x=floats(1, 2, 6))


def test_a_name_that_is_an_expression_is_only_a_hint(hvm, target):
    graph = """g (float[past] p, float[seq] x, float["past + 1"] mask) => (float[?] y) {
        whole = Concat<axis = 0>(p, x)
        y = Mul(whole, mask)
    }"""
    sizes = [(0, 3), (3, 1), (2, 4)]
    feeds = [{"p": floats(p), "x": floats(s), "mask": floats(p + s, seed=1)} for p, s in sizes]
    check(hvm, target, write(graph), feeds)


def test_slices_clamp_at_every_size(hvm, target):
    graph = """g (float[n] x) => (float[?] back, float[?] tail, float[?] inner)
    <int64[1] a = {0}, int64[1] two = {2}, int64[1] minus1 = {-1}, int64[1] minus2 = {-2},
     int64[1] minus3 = {-3}, int64[1] low = {-9223372036854775807}, int64[1] high = {2147483647}> {
        back = Slice(x, minus1, low, a, minus2)
        tail = Slice(x, minus3, high)
        inner = Slice(x, two, minus1, a, two)
    }"""
    check(hvm, target, write(graph), [{"x": floats(n)} for n in (0, 1, 2, 3, 8)])


def test_slice_bounds_from_data_may_be_huge(hvm, target):
    graph = """g (float[n] x, int64[1] start, int64[1] end, int64[1] step) => (float[?] y)
    <int64[1] axis = {0}> { y = Slice(x, start, end, axis, step) }"""
    far = np.iinfo(np.int64).max
    bounds = [
        (1, far, 1),
        (-far - 1, 2**32 + 1, 2),
        (far, -far - 1, -3),
        (2**32, far, 1),
        (0, 5, far),
    ]
    names = ["start", "end", "step"]
    feeds = [{"x": floats(7)} | dict(zip(names, np.array(b)[:, None], strict=True)) for b in bounds]
    check(hvm, target, write(graph), feeds)


def test_sizes_computed_in_floats_need_no_device_read(hvm, target):
    graph = """g (float[n, w] x) => (float[n, ?] y)
    <float three = {3}, float half = {0.5}, int32[1] zero = {0}, int32[1] one = {1}> {
        width = Shape<start = 1>(x)
        real = Cast<to = 1>(width)
        scaled = Mul(real, half)
        third = Div(real, three)
        up = Ceil(third)
        larger = Max(scaled, up)
        end = Cast<to = 6>(larger)
        y = Slice(x, zero, end, one)
    }"""
    check(hvm, target, write(graph), [{"x": floats(2, w)} for w in (0, 1, 4, 7, 9)])
    assert "read(" not in hvm.ok("inspect", "model.hvm", "--graph").stdout


def test_a_size_through_a_square_root(hvm, target):
    graph = """g (float[n] x) => (float[?, ?] y) {
        count = Shape(x)
        real = Cast<to = 1>(count)
        root = Sqrt(real)
        side = Cast<to = 7>(root)
        shape = Concat<axis = 0>(side, side)
        y = Reshape(x, shape)
    }"""
    check(hvm, target, write(graph), [{"x": floats(n)} for n in (1, 9, 49)])
    assert "as many elements" in run_error(hvm, x=floats(8))


def test_reshape_copies_a_size_for_zero_and_infers_minus_one(hvm, target):
    graph = """g (float[n, m, 6] x) => (float[n, ?, 2] y) <int64[3] shape = {0, -1, 2}> {
        y = Reshape(x, shape)
    }"""
    check(hvm, target, write(graph), [{"x": floats(n, m, 6)} for n, m in [(1, 1), (3, 0), (2, 5)]])


def test_an_index_out_of_range_names_its_node(hvm, device):
    graph = "g (float[n] x, int64[k] i) => (float[k] y) { [lookup] y = Gather(x, i) }"
    check(hvm, device, write(graph), [{"x": floats(4), "i": np.array([-4, 3, 0])}])
    # 2^32 would be in range if it were cut to 32 bits.
    for size, index in [(4, 4), (4, -5), (4, 2**32), (4, 2**63 - 1), (4, -(2**63)), (0, 0)]:
        assert "lookup" in run_error(hvm, x=floats(size), i=np.array([0, index]))


@pytest.mark.parametrize(
    "node",
    [
        'Conv<auto_pad="SAME_LOWER", strides=[2, 3], group=2>(x, w)',
        "ConvTranspose<strides=[2, 1], pads=[1, 0, 0, 1], output_padding=[1, 0], group=2>(x, w)",
        "AveragePool<kernel_shape=[3, 2], strides=[2, 2], pads=[1, 1, 1, 0], ceil_mode=1>(x)",
        'Resize<mode = "linear">(x, "", scales)',
        'Resize<mode = "nearest">(x, "", scales)',
        'Pad<mode = "reflect">(x, pads)',
    ],
)
def test_windows_on_images_of_any_size(hvm, target, node):
    graph = f"""g (float[n, 4, h, v] x) => (float[?, ?, ?, ?] y)
    <float[4] scales = {{1, 1, 2, 0.7}}, int64[8] pads = {{0, 0, 2, 1, 0, 0, 1, 2}}> {{
        y = {node}
    }}"""
    feeds = [{"x": floats(n, 4, h, v)} for n, h, v in [(1, 3, 4), (2, 8, 7), (1, 5, 10)]]
    check(hvm, target, write(graph, weights={"w": [4, 2, 3, 2]}), feeds)


def test_long_running_sums_and_sorts(hvm, target):
    graph = """g (int64[2, n] x) => (int64[2, n] sums, int64[2, 3] top, int64[2, 3] places)
    <int64 axis = {1}, int64[1] k = {3}> {
        sums = CumSum<reverse = 1, exclusive = 1>(x, axis)
        top, places = TopK(x, k)
    }"""
    feeds = [{"x": (floats(2, n) * 3).astype(np.int64)} for n in (3, 256, 257, 1000, 70_000)]
    check(hvm, target, write(graph), feeds)


@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_recurrent_layers_stop_at_each_length(hvm, target, op, gates):
    graph = f"""g (float[t, b, 3] x, int32[b] lengths)
    => (float[t, 2, b, 5] y, float[2, b, 5] last) {{
        y, last = {op}<direction = "bidirectional", hidden_size = 5>(x, w, r, bias, lengths)
    }}"""
    weights = {"w": [2, gates * 5, 3], "r": [2, gates * 5, 5], "bias": [2, gates * 10]}
    feeds = [
        {"x": floats(max(lengths), len(lengths), 3), "lengths": np.array(lengths, np.int32)}
        for lengths in ([1], [4, 2, 3])
    ]
    check(hvm, target, write(graph, weights=weights), feeds)


def test_integers_that_come_from_a_shape_wrap_round(hvm, target):
    source = write("""
        m (float[n] x) => (bool[1] negative, int64[1] least, int64[1] half, bool[1] past)
        <int64[1] huge = {4611686018427387905}, int64[1] top = {9223372036854775805},
         int64[1] zero = {0}, int64[1] two = {2}> {
            n = Shape(x)
            product = Mul(n, huge)
            negative = Less(product, zero)
            least = Min(product, zero)
            half = Div(product, two)
            sum = Add(n, top)
            past = Less(sum, zero)
        }""")
    hvm.ok("compile", source, "-o", "model.hvm", "--target", target)
    for n in (1, 2, 3, 4):
        product, total = (
            (value + 2**63) % 2**64 - 2**63 for value in (n * (2**62 + 1), n + 2**63 - 3)
        )
        half = abs(product) // 2 * (-1 if product < 0 else 1)
        outputs = hvm.run("model.hvm", {"x": floats(n)})
        found = [outputs[name].item() for name in ("negative", "least", "half", "past")]
        assert found == [product < 0, min(product, 0), half, total < 0], n


def test_a_size_that_depends_on_wrapping_round_is_an_error(hvm, target):
    source = write("""
        m (float[n] x) => (float[?] y)
        <int64[1] huge = {2305843009213693952}, int64[1] zero = {0}, int64[1] one = {1}> {
            n = Shape(x)
            square = Mul(n, n)
            product = Mul(square, huge)
            negative = Less(product, zero)
            size = Where(negative, one, n)
            y = ConstantOfShape(size)
        }""")
    hvm.ok("compile", source, "-o", "model.hvm", "--target", target)
    assert hvm.run("model.hvm", {"x": floats(1)})["y"].shape == (1,)
    assert "overflows 64 bits" in run_error(hvm, x=floats(2))


@pytest.mark.parametrize("typical", [128, 100_000])
def test_log_cumsum_exp_of_a_long_axis(hvm, target, typical):
    source = write("m (float[2, n] x) => (float[2, n] y) { y = LogCumSumExp<axis = 1>(x) }")
    flags = ("--target", target, f"--dim=n=0:1000000:{typical}")
    hvm.ok("compile", source, "-o", "model.hvm", *flags)
    for n in (0, 1, 256, 257, 70_000):
        # The second row rises too steeply for any one shift, after a stretch that adds nothing.
        x = floats(2, n) + np.float32([[0], [0.5]]) * np.arange(n, dtype=np.float32)
        x[1, :300] = -np.inf
        expected = np.logaddexp.accumulate(x.astype(np.float64), axis=1)
        np.testing.assert_allclose(hvm.run("model.hvm", {"x": x})["y"], expected, 1e-5, 1e-5)
