"""ONNX's types of four and eight bits, against ONNX's own reference implementation."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

INT4, UINT4, FP8 = TensorProto.INT4, TensorProto.UINT4, TensorProto.FLOAT8E4M3FN
FP4 = TensorProto.FLOAT4E2M1
LEVELS = {
    FP4: np.arange(-12, 13) / 2,
    INT4: np.arange(-8, 8),
    UINT4: np.arange(16),
    FP8: np.array([-448, -3.5, 0.002, 0, 26]),
}


def initializer(name, values, element):
    return numpy_helper.from_array(
        np.asarray(values, "f4").astype(helper.tensor_dtype_to_np_dtype(element)), name
    )


def write(nodes, initializers, shape, outputs, element=TensorProto.FLOAT):
    graph = helper.make_graph(
        nodes,
        "g",
        [helper.make_tensor_value_info("x", element, shape)],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        initializers,
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 23)]), "m.onnx")
    return "m.onnx"


def weight(name, element, shape, scales, shifted=False, **attributes):
    """The node that gives `name`, and its initializers."""
    random = np.random.default_rng(list(name.encode()))
    tensors = [
        initializer(f"{name}_codes", random.choice(LEVELS[element], shape), element),
        initializer(f"{name}_scales", random.uniform(0.01, 0.1, scales), TensorProto.FLOAT),
    ]
    if shifted:
        tensors.append(
            initializer(f"{name}_zeros", random.choice(LEVELS[element], scales), element)
        )
    inputs = [tensor.name for tensor in tensors]
    return helper.make_node("DequantizeLinear", inputs, [name], **attributes), tensors


def check(hvm, source, x, *flags, tolerance=1e-5):
    """Returns the formats of its matmuls."""
    hvm.ok("compile", source, "-o", "m.hvm", *flags)
    reference = ReferenceEvaluator(source)
    actual = hvm.run("m.hvm", {"x": x})
    for name, expected in zip(reference.output_names, reference.run(None, {"x": x}), strict=True):
        bound = tolerance * np.nanmax(np.abs(expected))
        np.testing.assert_allclose(actual[name], expected, rtol=0, atol=bound, err_msg=name)
    graph = hvm.ok("inspect", "m.hvm", "--graph").stdout
    return [part.split("}")[0].strip('"') for part in graph.split("format=")[1:]]


def test_narrow_weights_stay_packed_where_their_blocks_suit(hvm, target):
    k, n = 200, 21
    weights = {
        "i4_g32_f32": weight("a", INT4, (k, n), (7, n), axis=0, block_size=32),
        "u4_g64_f32_zp": weight("b", UINT4, (n, k), (n, 2), True, axis=1, block_size=128),
        "u4_g64_half_zp": weight("c", UINT4, (k, n), (n,), True, axis=1),
        "fp8": weight("d", FP8, (n, k), ()),
        "e2m1_g16_f32": weight("g", FP4, (k, n), (13, n), axis=0, block_size=16),
        "short blocks": weight("e", INT4, (k, n), (25, n), True, axis=0, block_size=8),
        "a scale for each row": weight("f", FP8, (k, n), (k,), axis=0),
    }
    nodes, tensors, outputs = [], [], []
    for node, parts in weights.values():
        outputs.append(f"y_{node.output[0]}")
        transposed = int(parts[0].dims[0] == n)
        nodes += [
            node,
            helper.make_node("Gemm", ["x", *node.output], outputs[-1:], transB=transposed),
        ]
        tensors += parts
    x = np.random.default_rng(0).normal(size=(5, k)).astype("f4")
    source = write(nodes, tensors, x.shape, outputs)
    assert check(hvm, source, x, f"--target={target}") == list(weights)[:-2]


def test_merged_projections_stay_packed_in_f16(hvm):
    nodes, tensors = [], [numpy_helper.from_array(np.array([3, -1, 8]), "heads")]
    for name, n in {"q": 32, "k": 16}.items():
        node, parts = weight(name, UINT4, (64, n), (4, n), True, axis=0, block_size=16)
        tensors += parts
        nodes += [
            node,
            helper.make_node("MatMul", ["x", name], [f"flat_{name}"]),
            helper.make_node("Reshape", [f"flat_{name}", "heads"], [f"y_{name}"]),
        ]
    x = np.random.default_rng(0).normal(size=(3, 64)).astype("f4")
    source = write(nodes, tensors, x.shape, ["y_q", "y_k"])
    flags = ("--target=cpu", "--dtype=f16")
    assert check(hvm, source, x, *flags, tolerance=2e-3) == ["u4_g16_f32_zp"]


def test_other_readers_of_narrow_weights_get_their_values(hvm):
    table, rows = weight("table", INT4, (5, 33), (5, 3), axis=1, block_size=16)
    cube, parts = weight("cube", UINT4, (3, 5, 3), (3, 3, 3), True, axis=1, block_size=2)
    nodes = [table, cube, helper.make_node("Gather", ["table", "x"], ["y"])]
    source = write(nodes, rows + parts, [2], ["y", "cube"], TensorProto.INT64)
    assert check(hvm, source, np.array([4, 0]), "--target=cpu", tolerance=0) == []


@pytest.mark.parametrize("flags", [(), ("--no-fuse",)])
def test_activations_round_to_fp8_and_saturate(hvm, device, flags):
    grid = np.arange(127, dtype="u1").view(helper.tensor_dtype_to_np_dtype(FP8)).astype("f4")
    ties = (grid[1:] + grid[:-1]) / 2
    x = np.concatenate([grid, ties, np.nextafter(ties, 0), np.nextafter(ties, 1e3), [465, 1e30]])
    x = np.concatenate([x, -x, [np.nan]]).astype("f4")
    nodes = [
        helper.make_node("Cast", ["x"], ["narrow"], to=FP8),
        helper.make_node("Cast", ["narrow"], ["y"], to=TensorProto.FLOAT),
        helper.make_node("QuantizeLinear", ["x", "scale", "zero"], ["codes"]),
        helper.make_node("DequantizeLinear", ["codes", "scale", "zero"], ["z"]),
    ]
    tensors = [initializer("scale", 0.25, TensorProto.FLOAT), initializer("zero", 0, FP8)]
    source = write(nodes, tensors, x.shape, ["y", "z"])
    check(hvm, source, x, f"--target={device}", *flags, tolerance=0)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([("Cast", ["x"], {"to": FP8})], "'y' is f8e4m3"),
        ([("Cast", ["x"], {"to": FP8, "saturate": 0})], "saturate"),
        ([("QuantizeLinear", ["x", "one", "int4"], {})], "int4 is supported only"),
        ([("Cast", ["int4"], {"to": TensorProto.FLOAT})], "int4 is supported only"),
        ([("DequantizeLinear", ["short", "one"], {})], "tensor 'short'"),
        ([("DequantizeLinear", ["nan", "one"], {}), ("MatMul", ["x", "t"], {})], "holds a NaN"),
    ],
)
def test_what_cannot_be_followed_is_refused(hvm, nodes, message):
    tensors = [
        initializer("one", 1, TensorProto.FLOAT),
        initializer("int4", 0, INT4),
        initializer("nan", np.full((4, 40), np.nan), FP8),
        TensorProto(name="short", data_type=INT4, dims=[4, 40], raw_data=bytes(79)),
    ]
    results = ["t", "y"][-len(nodes) :]
    made = [
        helper.make_node(op, inputs, [result], **attributes)
        for (op, inputs, attributes), result in zip(nodes, results, strict=True)
    ]
    source = write(made, tensors, [2, 4], ["y"])
    assert message in hvm.error("compile", source, "-o", "m.hvm", "--target=cpu")
