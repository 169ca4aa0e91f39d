"""The fused operators that ONNX Runtime's optimiser leaves in published models."""

import numpy as np
import pytest

from onnx_graphs import check, floats, run_error, write

LENGTHS = [[1], [5, 3, 4]]


def padding(lengths, past=0):
    return (np.arange(past + max(lengths)) < past + np.array(lengths)[:, None]).astype(np.int32)


def test_an_optimised_encoder(hvm, target):
    graph = """g (int32[b, s] ids, int32[b, s] segments, int32[b, s] mask)
    => (float[b, s, 16] y, float[b, s, 16] sum, int32[b] lengths) {
        x, lengths = com.microsoft.EmbedLayerNormalization(
            ids, segments, words, positions, kinds, gamma, beta, mask)
        attended = com.microsoft.Attention<num_heads = 2>(x, qkv, qkv_bias, lengths)
        normal, "", "", sum = com.microsoft.SkipLayerNormalization(attended, x, gamma, beta, bias)
        exact = com.microsoft.BiasGelu(normal, bias)
        fast = com.microsoft.FastGelu(exact, beta)
        plain = com.microsoft.Gelu(fast)
        quick = com.microsoft.QuickGelu(plain)
        rms = SimplifiedLayerNormalization<axis = -1, epsilon = 1e-6>(quick, gamma)
        mixed = com.microsoft.FusedMatMul<alpha = 0.5, transB = 1>(rms, mix)
        y = com.microsoft.SkipSimplifiedLayerNormalization(mixed, x, gamma, bias)
    }"""
    weights = {"words": [9, 16], "positions": [8, 16], "kinds": [2, 16], "mix": [16, 16]}
    weights |= {"qkv": [16, 48], "qkv_bias": [48], "gamma": [16], "beta": [16], "bias": [16]}
    feeds = []
    for mask in map(padding, LENGTHS):
        ids = np.random.default_rng(0).integers(9, size=mask.shape, dtype=np.int32)
        feeds.append({"ids": ids, "segments": ids % 2, "mask": mask})
    check(hvm, target, write(graph, weights=weights), feeds)


def test_causal_attention_with_a_past(hvm, target):
    graph = """g (float[b, s, 16] x, int32[b, total] mask, float[2, b, 2, p, 8] past)
    => (float[b, s, 16] y, float[2, b, 2, total, 8] present) {
        y, present = com.microsoft.Attention<num_heads = 2, unidirectional = 1>(
            x, qkv, bias, mask, past)
    }"""
    feeds = [
        {"x": floats(len(n), max(n), 16), "mask": padding(n, p), "past": floats(2, len(n), 2, p, 8)}
        for n, p in [([5, 3, 4], 0), ([1], 4), ([2, 1], 3)]
    ]
    check(hvm, target, write(graph, weights={"qkv": [16, 48], "bias": [48]}), feeds)


@pytest.mark.parametrize("mask", ["[b]", "[b, t]"])
def test_multi_head_cross_attention(hvm, target, mask):
    graph = f"""g (float[b, s, 16] q, float[b, t, 16] k, float[b, t, 8] v, int32{mask} mask,
                   float[1, 2, s, t] relative) => (float[b, s, 8] y) {{
        y = com.microsoft.MultiHeadAttention<num_heads = 2, scale = 0.3>(
            q, k, v, bias, mask, relative)
    }}"""
    feeds = [
        {
            "q": floats(len(n), 2, 16),
            "k": floats(len(n), max(n), 16),
            "v": floats(len(n), max(n), 8),
            "mask": np.array(n, np.int32) if mask == "[b]" else padding(n),
            "relative": floats(1, 2, 2, max(n)),
        }
        for n in LENGTHS
    ]
    check(hvm, target, write(graph, weights={"bias": [40]}), feeds)


def test_unidirectional_attention_with_no_clear_diagonal_is_refused(hvm, target):
    graph = """g (float[1, s, 16] q, float[1, t, 16] k) => (float[1, s, 16] y) {
        y = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(q, k, k)
    }"""
    feeds = [{"q": floats(1, s, 16), "k": floats(1, 3, 16, seed=1)} for s in (1, 3)]
    check(hvm, target, write(graph), feeds)
    assert "as many as new keys" in run_error(hvm, q=floats(1, 2, 16), k=floats(1, 3, 16))


@pytest.mark.parametrize(("gate", "launches"), [("Mul(active, value)", 1), ("Softmax(active)", 2)])
def test_a_gate_on_the_halves_of_a_product_joins_its_kernel(hvm, target, gate, launches):
    graph = f"""g (float[5, 16] x) => (float[5, 24] y) {{
        product = MatMul(x, w)
        both = Add(product, bias)
        value, gate = Split<axis = -1, num_outputs = 2>(both)
        active = Sigmoid(gate)
        gated = {gate}
        y = Add(gated, value)
    }}"""
    check(hvm, target, write(graph, weights={"w": [16, 48], "bias": [48]}), [{"x": floats(5, 16)}])
    assert len(hvm.json("inspect", "model.hvm")["launches"]) == launches
