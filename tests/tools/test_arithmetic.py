"""Rounding, overflow and the edges of reductions and resizing."""

import numpy as np
import pytest

import extracted
from onnx_graphs import check, floats, run_error, write


def compile_for(hvm, target, graph, *flags, weights=None):
    hvm.ok("compile", write(graph, weights=weights), "-o", "model.hvm", "--target", target, *flags)
    return "model.hvm"


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
def test_a_models_multiply_and_add_round_separately(hvm, device, name, dtype):
    graph = f"""g ({name}[n, 2] x, {name}[n, 2] y)
    => ({name}[] error, {name}[] dot, {name}[] folded)
    <int64[1] last = {{1}}, {name}[2] a = {{0.1, 0.7}}> {{
        square = Mul(x, x)
        error = Sub(square, y)
        terms = Mul(x, y)
        dot = ReduceSum(terms, last)
        b = Mul(a, a)
        c = Mul(a, a)
        folded = Sub(b, c)
    }}"""
    x = floats(67, 2).astype(dtype) / 3
    found = hvm.run(compile_for(hvm, device, graph), {"x": x, "y": x * x})
    assert not found["error"].any() and not found["folded"].any()
    np.testing.assert_array_equal(found["dot"], (x * (x * x)).sum(1, keepdims=True))


def test_a_kernels_outputs_agree_with_each_other(hvm, device):
    graph = """g (float16[n, 8] x, float16[8, 8] w) => (float16[] y, float[] wide, bool[] lost) {
        y = MatMul(x, w)
        wide = Cast<to = 1>(y)
        lost = IsInf(wide)
    }"""
    model = compile_for(hvm, device, graph, "--dim", "n=5")
    assert len(hvm.json("inspect", model)["launches"]) == 1
    x = floats(5, 8).astype("f2")
    x[0] = 60000
    found = hvm.run(model, {"x": x, "w": (1 + np.abs(floats(8, 8))).astype("f2")})
    np.testing.assert_array_equal(found["wide"], found["y"].astype("f4"))
    assert found["lost"].any(1).tolist() == [True, False, False, False, False]


@pytest.mark.parametrize("name", ["int32", "int64", "uint64"])
def test_a_mean_of_integers_whose_sum_does_not_fit(hvm, name):
    graph = f"g ({name}[n, k] x) => ({name}[] y) <int64[1] a = {{1}}> {{ y = ReduceMean(x, a) }}"
    model = compile_for(hvm, "cpu", graph)
    limits = np.iinfo(name)
    x = np.random.default_rng(0).integers(limits.min, limits.max, (64, 7), name, endpoint=True)
    x[0], x[1] = limits.max, limits.min
    sums = [sum(map(int, row)) for row in x]
    expected = [abs(total) // 7 * (-1 if total < 0 else 1) for total in sums]
    assert hvm.run(model, {"x": x})["y"].ravel().tolist() == expected
    assert hvm.run(model, {"x": x[:2, :0]})["y"].tolist() == [[0], [0]]


def test_the_mean_of_no_elements_is_zero(hvm, target):
    graph = "g (float[n, 3] x) => (float[] y) <int64[1] a = {0}> { y = ReduceMean(x, a) }"
    check(hvm, target, write(graph), [{"x": floats(n, 3)} for n in (0, 1, 5)])


def test_a_resize_that_changes_no_size_is_a_copy(hvm, target):
    graph = """g (float[1, 2, h, w] x) => (float[] near, float[] linear, float[] cubic)
    <float[4] scales = {1, 1, 1.0625, 1.125}> {
        near = Resize(x, , scales)
        linear = Resize<mode = "linear">(x, , scales)
        cubic = Resize<mode = "cubic", exclude_outside = 1>(x, , scales)
    }"""
    sizes = [(9, 7), (9, 11), (17, 7), (33, 30)]
    check(hvm, target, write(graph), [{"x": floats(1, 2, h, w)} for h, w in sizes])


@pytest.mark.parametrize("name", ["uint8", "int8", "int32"])
def test_a_linear_resize_of_integers(hvm, name):
    graph = f"""g ({name}[1, 2, h, w] x) => ({name}[] y) <float[4] scales = {{1, 1, 2, 0.5}}> {{
        y = Resize<mode = "linear">(x, , scales)
    }}"""
    x = np.random.default_rng(0).integers(-128, 128, (1, 2, 5, 6)).astype(name)
    check(hvm, "cpu", write(graph), [{"x": x}])


def test_a_flat_image_stays_flat(hvm):
    graph = """g (uint8[1, 1, h, w] x) => (uint8[] y) <float[4] scales = {1, 1, 1.7, 2.3}> {
        y = Resize<mode = "linear">(x, , scales)
    }"""
    x = np.full((1, 1, 20, 20), 255, np.uint8)
    assert (hvm.run(compile_for(hvm, "cpu", graph), {"x": x})["y"] == 255).all()


# Each makes a finite number of an infinity.
@pytest.mark.parametrize("hider", ["Tanh(flipped)", "Clip(flipped, low, high)"])
def test_an_overflow_fails_the_run_although_its_output_is_finite(hvm, device, hider):
    graph = f"""g (float[n, 16] x) => (float[] y) <float low = {{0}}, float high = {{6}}> {{
        product = MatMul(x, w)
        flipped = Transpose(product)
        hidden = {hider}
        bounded = Clip(product, low, high)
        y = MatMul(bounded, hidden)
    }}"""
    model = compile_for(hvm, device, graph, "--dtype=f16", weights={"w": (16, 16)})
    x = floats(3, 16)
    assert np.isfinite(hvm.run(model, {"x": x * 1000})["y"]).all()
    error = run_error(hvm, x=np.sign(x) * np.float32(40000))
    assert "'product'" in error and "a result overflows f16" in error and "bf16" in error


OWN_INFINITIES = """g (float[n, 16] x, float[n, 16] distance, float[n, 16] mask) => (float[] y)
<float one = {1}> {
    product = MatMul(x, w)
    far = Log(distance)
    sum = Add(product, far)
    masked = Add(sum, mask)
    other = MatMul(x, v)
    kept = Max(masked, other)
    flipped = Transpose(masked)
    low = Less(flipped, one)
    share = Cast<to = 1>(low)
    y = MatMul(kept, share)
}"""


def test_a_models_own_infinities_are_no_overflow(hvm, device):
    weights = {"w": (16, 16), "v": (16, 16)}
    model = compile_for(hvm, device, OWN_INFINITIES, "--dtype=f16", "--no-fuse", weights=weights)
    ones = np.ones((2, 16), np.float32)
    distance, mask = ones.copy(), 0 * ones
    distance[:, ::2], mask[:, ::3] = 0, -np.inf
    inputs = {"x": floats(2, 16), "distance": distance, "mask": mask}
    assert np.isfinite(hvm.run(model, inputs)["y"]).all()
    assert np.isfinite(hvm.run(model, inputs, "--check-finite")["y"]).all()
    mask[0, 1] = 1e5  # Its neighbours are infinite.
    assert "node 'masked': a result overflows f16" in run_error(hvm, **inputs)


def test_an_input_that_does_not_fit_f16_fails_a_gpu_run(hvm, fake_target):
    graph = "g (float[n, 16] x) => (float[] y) { y = MatMul(x, w) }"
    compile_for(hvm, fake_target, graph, "--dtype=f16", weights={"w": (16, 16)})
    assert "node 'y': a result overflows f16" in run_error(hvm, x=floats(2, 16) * 1e6)


SPOILED = """g (float[4, 3] x, int64[4] order, int64[n] at, float[n, 3] rows)
=> (float[] looked_up, float[] twice, float[] written, float[] summed) <int64[1] one = {1}> {
    looked_up = Gather(x, at)
    ordered = Gather(order, at)
    twice = Gather(x, ordered)
    places = Unsqueeze(at, one)
    written = ScatterND(x, places, rows)
    summed = ScatterND<reduction = "add">(x, places, rows)
}"""


@pytest.mark.parametrize("count", [3, 20])
def test_what_an_index_out_of_range_spoils_is_nan(hvm, count):
    """A caller that does not wait for the run's status sees its outputs first."""
    compile_for(hvm, "cpu", SPOILED, f"--dim=n={count}")
    at = np.arange(count) % 4
    at[0] = 9
    inputs = {"x": floats(4, 3), "order": np.arange(4), "at": at, "rows": floats(count, 3)}
    assert "an index is out of range" in run_error(hvm, **inputs)
    hvm.ok("inspect", "model.hvm", "--extract=parts")
    found = extracted.run("parts", inputs, fails=True)
    for name in ("looked_up", "twice"):
        assert np.isnan(found[name][0]).all() and np.isfinite(found[name][1:]).all()
    assert np.isnan(found["written"]).any() and np.isnan(found["summed"]).any()
