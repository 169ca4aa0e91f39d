"""Attention masks as exporters and converters write them."""

import numpy as np
import pytest

from onnx_graphs import floats, write
from tests.support import oracle

ATTENTION = """
g (float[b, 2, s, 16] q, float[b, 2, s, 16] k, float[b, 2, s, 16] v, float[b, 1, 1, s] mask)
=> (float[b, 2, s, 16] y) <float one = {1}, float fill = {%s}> {
    keys = Transpose<perm = [0, 1, 3, 2]>(k)
    scores = MatMul(q, keys)
    hidden = Sub(one, mask)
    %s
    weights = Softmax(masked)
    y = MatMul(weights, v)
}"""
ADDED = "bias = Mul(hidden, fill) masked = Add(scores, bias)"
FILLED = "hide = Cast<to = 9>(hidden) masked = Where(hide, fill, scores)"


def feed(mask):
    b, s = np.shape(mask)
    inputs = {name: floats(b, 2, s, 16, seed=seed) / 2 for seed, name in enumerate("qkv")}
    return inputs | {"mask": np.float32(mask).reshape(b, 1, 1, s)}


def compare(hvm, source, inputs, tolerance, *flags):
    hvm.ok("compile", source, "-o", "model.hvm", *flags)
    expected = oracle.Oracle(source, threads=1).run(inputs)["y"]
    actual = hvm.run("model.hvm", inputs)["y"]
    np.testing.assert_allclose(actual, expected, atol=tolerance, equal_nan=False)


@pytest.mark.parametrize(("fill", "masking"), [("-1e9", ADDED), ("-3.4028234e38", FILLED)])
def test_a_mask_beyond_f16_survives_it_even_over_a_whole_row(hvm, target, fill, masking):
    inputs = feed([[1, 1, 1, 0, 0], [0, 0, 0, 0, 0]])
    source = write(ATTENTION % (fill, masking))
    compare(hvm, source, inputs, 1e-2, f"--target={target}", "--dtype=f16")


def test_a_mild_fill_outweighs_scores_below_it(hvm, target):
    inputs = feed([[1, 1, 1, 0, 0]])
    inputs |= {"q": np.full_like(inputs["q"], -1000), "k": abs(inputs["k"]) + 1}
    compare(hvm, write(ATTENTION % ("-1e4", FILLED)), inputs, 1e-5, f"--target={target}")


@pytest.mark.parametrize("dtype", ["f16", "f32"])
def test_attention_passes_over_the_keys_that_a_mask_hides(hvm, device, dtype):
    graph = """g (float[1, 2, 400, 40] q, float[1, 2, 400, 40] k, float[1, 2, 400, 40] v,
                  float[1, 1, 400, 400] mask) => (float[1, 2, 400, 40] y) {
        keys = Transpose<perm = [0, 1, 3, 2]>(k)
        scores = MatMul(q, keys)
        masked = Add(scores, mask)
        weights = Softmax(masked)
        y = MatMul(weights, v)
    }"""
    place = np.arange(400)
    # A band, with padding from 300 on, so that the last queries see no key and weigh all equally.
    seen = (abs(place[:, None] - place) <= 40) & (place < 300)
    mask = np.where(seen, floats(400, 400), np.finfo(np.float32).min).reshape(1, 1, 400, 400)
    inputs = {name: floats(1, 2, 400, 40, seed=seed) / 2 for seed, name in enumerate("qkv")}
    tolerance = 2e-3 if dtype == "f16" else 1e-5
    flags = [f"--target={device}", f"--dtype={dtype}"]
    compare(hvm, write(graph), inputs | {"mask": mask}, tolerance, *flags)
    if device != "cpu":
        inputs["v"][:, :, 384:] = np.nan
        assert np.isfinite(hvm.run("model.hvm", inputs | {"mask": mask})["y"][:, :, :128]).all()


def test_attention_with_one_head_is_one_kernel(hvm, target):
    graph = ATTENTION.replace("[b, 2, ", "[1, 1, ").replace("[b, ", "[1, ") % ("-1e9", ADDED)
    inputs = {name: value[:, :1] for name, value in feed([[1, 1, 0]]).items()}
    compare(hvm, write(graph), inputs, 1e-5, f"--target={target}")
    assert any("attention" in one["ops"] for one in hvm.json("inspect", "model.hvm")["launches"])


@pytest.mark.parametrize("scaling", ["Mul(temperature, scores)", "Div(scores, temperature)"])
def test_a_temperature_for_each_head_keeps_attention_one_kernel(hvm, target, scaling):
    masking = f"""temperature = Constant<value = float[2, 1, 1] {{3, -0.5}}>()
        scaled = {scaling} bias = Mul(hidden, fill) masked = Add(scaled, bias)"""
    source = write(ATTENTION % ("-1e9", masking))
    compare(hvm, source, feed([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]]), 1e-5, f"--target={target}")
    assert any("attention" in one["ops"] for one in hvm.json("inspect", "model.hvm")["launches"])


def test_a_large_temperature_does_not_make_f16_queries_overflow(hvm):
    masking = """temperature = Constant<value = float[2, 1, 1] {100, 90}>()
        scaled = Mul(scores, temperature) bias = Mul(hidden, fill) masked = Add(scaled, bias)"""
    inputs = feed([[1, 1, 1, 1, 0]])
    inputs |= {"q": inputs["q"] * 2e3, "k": inputs["k"] * 1e-5}
    compare(hvm, write(ATTENTION % ("-1e9", masking)), inputs, 1e-2, "--target=cpu", "--dtype=f16")
