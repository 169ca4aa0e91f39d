"""Nodes that break ONNX's rules get an error that names them, and never a crash."""

import numpy as np
import onnx
import pytest

from onnx_graphs import floats, write

INPUTS = "float[1, 2, 4, 4] x, float[3, 1, 2] s, float[1, 2, 2] r, float[2] v, bool[2] b"
HEADS = 'q_num_heads = 1, kv_num_heads = 1, update_rule = "linear"'


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ('RNN<hidden_size = 2>(s, "", r)', "input 1 is missing"),
        (f'LinearAttention<{HEADS}>(s, "", s)', "input 1 is missing"),
        (f"DepthToSpace<blocksize = {2**32}>(x)", "'blocksize' has 4294967296, which exceeds"),
        (f"GatherND<batch_dims = {2**32}>(x, x)", "'batch_dims' has 4294967296"),
        (f"MaxPool<kernel_shape = [3, 1], dilations = [{2**63 - 1}, 1]>(x)", "'dilations' has"),
        ("TopK<k = -1>(v)", "negative"),
        ("SpaceToDepth<blocksize = -2>(x)", "negative"),
        ("LRN<size = 3>(v)", "too few axes"),
        ("Mul(b, b)", "Mul is not defined on bool"),
        ("ReduceSum(b)", "Add is not defined on bool"),
        ("BitwiseXor(v, v)", "Xor is not defined on f32"),
    ],
)
def test_a_malformed_node_is_named(hvm, node, message):
    source = write(f"g ({INPUTS}) => (float[] y) {{ y = {node} }}")
    error = hvm.error("compile", source, "-o", "model.hvm", "--target=cpu")
    assert "node 'y'" in error
    assert message in error


def test_constants_of_the_wrong_form_are_read_as_they_are_meant(hvm):
    graph = f"""g (float[3] x) => (float[3] y, float[3] padded, int64[1] sizes)
        <float[2] pair = {{1, 2}}, int64[2] pads = {{1, 0}}, int8 fill = {{7}}> {{
        numbers = Cast<to = 1>(flags)
        y = Mul(x, numbers)
        padded = Pad(pair, pads, fill)
        sizes = Shape<end = {2**63 - 1}>(x)
    }}"""
    model = onnx.load(write(graph))
    flags = model.graph.initializer.add(name="flags", data_type=onnx.TensorProto.BOOL, dims=[3])
    flags.raw_data = bytes([0, 1, 255])
    onnx.save(model, "model.onnx")
    hvm.ok("compile", "model.onnx", "-o", "model.hvm", "--target=cpu")
    outputs = hvm.run("model.hvm", {"x": floats(3)})
    np.testing.assert_array_equal(outputs["y"], floats(3) * [0, 1, 1])
    assert outputs["padded"].tolist() == [7, 1, 2]
    assert outputs["sizes"].tolist() == [3]
