"""The operators of ONNX Runtime's decoders."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnx_graphs import check, floats, run_error, write


def with_initializers(source, *tensors, **arrays):
    model = onnx.load(source)
    model.ir_version = 10
    model.graph.initializer.extend(tensors)
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in arrays.items())
    onnx.save(model, source)
    return source


def noise(*shape):
    return np.random.default_rng(shape).integers(256, size=shape, dtype=np.uint8)


@pytest.mark.parametrize(("bits", "zeros"), [(4, ""), (4, "zeros"), (8, "zeros")])
def test_matmul_by_codes_that_stay_packed(hvm, target, bits, zeros):
    graph = f"""g (float[m, 144] x) => (float[] y) {{
        y = com.microsoft.MatMulNBits<K = 144, N = 64, bits = {bits}, block_size = 32>(
            x, codes, scales, {zeros}, , bias)
    }}"""
    source = with_initializers(
        write(graph, weights={"bias": (64,)}),
        codes=noise(64, 5, 4 * bits),
        scales=floats(64 * 5) / 2**bits / 4,
        zeros=noise(64, -(-5 * bits // 8)),
    )
    check(hvm, target, source, [{"x": floats(m, 144)} for m in (1, 9)])
    assert hvm.json("inspect", "model.hvm")["weight_bytes"] < 144 * 64 * 4 * bits / 12


@pytest.mark.parametrize("kind", ["UINT8", "UINT4", "INT4"])
@pytest.mark.parametrize("zeros", ["", ", zeros"])
def test_a_quantised_table(hvm, kind, zeros):
    graph = f"""g (int64[n] ids) => (float[] y) {{
        y = com.microsoft.GatherBlockQuantized<block_size = 16>(table, ids, scales{zeros})
    }}"""

    def packed(name, count):
        shape = [6, count // 2 if kind == "UINT8" else count]
        data = noise(6, count // 2).tobytes()
        return helper.make_tensor(name, getattr(TensorProto, kind), shape, data, raw=True)

    tensors = [packed("table", 64), packed("zeros", 4)]
    source = with_initializers(write(graph, opset=21), *tensors, scales=floats(6, 4))
    check(hvm, "cpu", source, [{"ids": np.int64([5, 0, -2])}])


def test_rotary_embeddings(hvm):
    graph = """g (float[2, s, 32] x, int64[2, s] at, int64[1] first) => (float[] y, float[] z) {
        y = com.microsoft.RotaryEmbedding(x, at, cos, sin)
        z = com.microsoft.RotaryEmbedding<interleaved = 1, num_heads = 2, rotary_embedding_dim = 8>(
            x, first, cos, sin)
    }"""
    feed = {"x": floats(2, 3, 32), "at": np.int64([[4, 1, 0], [2, 3, 4]]), "first": np.int64([2])}
    check(hvm, "cpu", write(graph, weights={"cos": (9, 4), "sin": (9, 4)}), [feed])


@pytest.mark.parametrize("options", ["", ", local_window_size = 3, softcap = 2.0, scale = 0.5"])
def test_grouped_queries_over_a_past(hvm, target, options):
    graph = f"""g (float[b, s, 128] qkv, float[b, 2, p, 16] keys, float[b, 2, p, 16] values,
                   int32[b] last, int32 total) => (float[] y, float[] k, float[] v) {{
        y, k, v = com.microsoft.GroupQueryAttention
            <num_heads = 4, kv_num_heads = 2, do_rotary = 1{options}>
            (qkv, , , keys, values, last, total, cos, sin)
    }}"""

    def step(new, past, last):
        batch = len(last)
        return {
            "qkv": floats(batch, new, 128),
            "keys": floats(batch, 2, past, 16),
            "values": floats(batch, 2, past, 16, seed=1),
            "last": np.int32(last),
            "total": np.array(max(last) + 1, np.int32),
        }

    # A prompt, more of one, and a token for sequences of two lengths.
    steps = [step(5, 0, [4, 4]), step(3, 5, [7]), step(1, 5, [5, 2])]
    check(hvm, target, write(graph, weights={"cos": (12, 8), "sin": (12, 8)}), steps)
    assert "seqlens_k" in run_error(hvm, **step(1, 2, [7]))
