"""What an ONNX file may hold besides nodes, and what is said about one that cannot be used."""

import hashlib
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx_graphs import check, floats, write

SCALED = "g (float[n, 8] x) => (float[n, 8] y) { y = Mul(x, w) }"
FEEDS = [{"x": floats(3, 8)}]


def compile_error(hvm, source, *flags):
    return hvm.error("compile", source, "-o", "model.hvm", "--target=cpu", *flags)


def save_with_external_data(path, location):
    model = onnx.load(write(SCALED, weights={"w": [8]}))
    tensor = model.graph.initializer[0]
    data = tensor.raw_data
    onnx.external_data_helper.set_external_data(tensor, location, offset=3, length=len(data))
    tensor.ClearField("raw_data")
    Path(path).write_bytes(model.SerializeToString())
    return b"pad" + data


def test_functions_are_inlined_with_their_attributes(hvm):
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    graph = f"""g (float[n, 8] x) => (float[n, 8] y) {{
        first = local.Twice<slope = 0.25>(x)
        y = local.Leaky(first)
    }}
    {header} Twice <slope> (a) => (c) {{
        b = local.Leaky<alpha: float = @slope>(a)
        c = Add(b, b)
    }}
    {header} Leaky <alpha: float = 0.5> (a) => (b) {{ b = LeakyRelu<alpha: float = @alpha>(a) }}"""
    check(hvm, "cpu", write(graph), FEEDS)


def test_old_habits_and_stale_shapes_do_no_harm(hvm):
    model = onnx.load(write(SCALED, opset=7, weights={"w": [8]}))
    graph = model.graph
    graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    graph.input.append(onnx.helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [8]))
    graph.output[0].type.tensor_type.shape.dim[0].dim_value = 1
    onnx.save(model, "model.onnx")
    check(hvm, "cpu", "model.onnx", FEEDS)


def test_nodes_may_come_in_any_order(hvm):
    graph = """g (float[n, 8] x, bool flag) => (float[n, 8] y) {
        y = If(flag) <
            then_branch = t () => (float[n, 8] a) { a = Add(late, inner) inner = Neg(x) },
            else_branch = f () => (float[n, 8] b) { b = Abs(x) }>
        late = Exp(later)
        later = Tanh(x)
    }"""
    feeds = [FEEDS[0] | {"flag": np.array(flag)} for flag in (True, False)]
    hvm.ok("compile", write(graph), "-o", "model.hvm", "--target=cpu")
    x = FEEDS[0]["x"]
    for inputs, expected in zip(feeds, [np.exp(np.tanh(x)) - x, abs(x)], strict=True):
        np.testing.assert_allclose(hvm.run("model.hvm", inputs)["y"], expected, 1e-5)


def test_model_and_data_may_both_be_links(hvm):
    for folder in ("blobs", "snapshot"):
        Path(folder).mkdir()
    Path("blobs/2").write_bytes(save_with_external_data("blobs/1", "weights.bin"))
    Path("snapshot/model.onnx").symlink_to("../blobs/1")
    Path("snapshot/weights.bin").symlink_to("../blobs/2")
    hvm.ok("compile", "snapshot/model.onnx", "-o", "linked.hvm", "--target=cpu")
    weights = onnx.numpy_helper.to_array(onnx.load("model.onnx").graph.initializer[0])
    assert (hvm.run("linked.hvm", FEEDS[0])["y"] == FEEDS[0]["x"] * weights).all()


@pytest.mark.parametrize("location", ["../weights.bin", "{here}/weights.bin"])
def test_data_outside_the_folder_is_refused(hvm, location):
    Path("inner").mkdir()
    data = save_with_external_data("inner/model.onnx", location.format(here=Path.cwd()))
    Path("weights.bin").write_bytes(data)
    assert "outside the model's folder" in compile_error(hvm, "inner/model.onnx")


def test_missing_or_short_data_is_named(hvm):
    data = save_with_external_data("split.onnx", "weights.bin")
    assert "cannot read weights.bin" in compile_error(hvm, "split.onnx")
    Path("weights.bin").write_bytes(data[:-1])
    assert "tensor 'w': it needs 32 bytes" in compile_error(hvm, "split.onnx")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><html></html>", "HTML page"),
        (b"", "empty"),
        (b"\x08\x09\x3a\x7f\x0a", "cut short"),
    ],
)
def test_what_is_not_a_model_is_called_what_it_is(hvm, contents, message):
    Path("model.onnx").write_bytes(contents)
    assert message in compile_error(hvm, "model.onnx")


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ("Relu<novel = 1>(x)", "Relu node 'y': the attribute 'novel' is not supported"),
        ("Cast<to = 19>(x)", "the element type float8e5m2 is not supported"),
        ("ImageDecoder(x)", "ImageDecoder (out of scope: image decoding) at 'y'"),
        ("Softmax<axis = 2>(x)", "axis 2 is out of range for rank 2"),
        ("Add(x, z)", "nothing before it defines 'z'"),
        ("Add(x, z) z = Neg(y)", "nothing before it defines 'z'"),
    ],
)
def test_a_node_that_cannot_be_imported_is_named(hvm, node, message):
    source = write(f"g (float[n, 8] x) => (float[n, 8] y) {{ y = {node} }}")
    assert message in compile_error(hvm, source)


def test_external_data_must_have_its_checksum(hvm):
    graph = "g (float[4] x) => (float[4] y) { y = Add(x, w) }"
    model = onnx.load(write(graph, weights={"w": (4,)}))
    [weight] = model.graph.initializer
    data = weight.raw_data
    checksum = hashlib.sha1(data).hexdigest()
    onnx.external_data_helper.set_external_data(weight, "w.bin", checksum=checksum)
    weight.ClearField("raw_data")
    onnx.save(model, "model.onnx")
    Path("w.bin").write_bytes(data)
    hvm.ok("compile", "model.onnx", "-o", "model.hvm", "--target=cpu")
    Path("w.bin").write_bytes(data[::-1])
    assert "w.bin does not have the SHA-1 checksum" in compile_error(hvm, "model.onnx")
