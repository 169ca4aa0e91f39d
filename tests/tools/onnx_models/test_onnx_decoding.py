"""The example that feeds a decoder's presents back as its pasts."""

import subprocess

import numpy as np

from onnx_graphs import write
from tests.support import oracle

DECODER = """g (int64[b, s] ids, int64[b, total] mask,
                float[b, 1, p, 8] past_k, float[b, 1, p, 8] past_v)
=> (float[b, s, 50] logits, float[b, 1, total, 8] present_k, float[b, 1, total, 8] present_v) {
    x = Gather(words, ids)
    q = MatMul(x, to_q)
    k = MatMul(x, to_k)
    v = MatMul(x, to_v)
    y, present_k, present_v = Attention<q_num_heads = 2, kv_num_heads = 1, is_causal = 1>(
        q, k, v, "", past_k, past_v)
    logits = MatMul(y, head)
}"""
WEIGHTS = {"words": [50, 16], "to_q": [16, 16], "to_k": [16, 8], "to_v": [16, 8], "head": [16, 50]}


def test_decode_with_past(hvm, target):
    source = write(DECODER, opset=23, weights=WEIGHTS)
    hvm.ok("compile", source, "-o", "model.hvm", "--target", target)
    prompt = [3, 14, 15, 9]
    example = hvm.program.with_name("decode_with_past")
    printed = subprocess.check_output([example, "model.hvm", "64", *map(str, prompt)])

    # The oracle starts afresh at each step, with no past.
    reference = oracle.Oracle(source, threads=1)
    empty = np.zeros((1, 1, 0, 8), np.float32)
    tokens = list(prompt)
    for _ in range(64):
        ids = np.array([tokens])
        inputs = {"ids": ids, "mask": np.ones_like(ids), "past_k": empty, "past_v": empty}
        tokens.append(int(reference.run(inputs)["logits"][0, -1].argmax()))
    assert len(set(tokens)) > 2 * len(prompt)
    assert prompt + list(map(int, printed.split())) == tokens
