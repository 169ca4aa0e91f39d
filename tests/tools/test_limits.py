"""Each limit of docs/limits.md on a model or a tensor file is named, within 2 GB of memory."""

import io
import json
import resource
import struct
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import onnx_graphs
import recorded
from command_line import CommandLine

BOOL = onnx.TensorProto.BOOL


def refusal(hvm, source):
    return hvm.capped().error("compile", source, "-o", "m.hvm", "--target=cpu")


def chain(step, count):
    """Nodes that make v{count} from v0. In `step`, # is this value and @ the one before."""
    return " ".join(step.replace("#", f"v{i + 1}").replace("@", f"v{i}") for i in range(count))


def field(number, data):
    """As protocol buffers write it. The onnx package would take long, or refuse."""
    size, digits = len(data), []
    while size >= 128:
        size, digit = divmod(size, 128)
        digits.append(digit + 128)
    return bytes([number << 3 | 2, *digits, size]) + data


def nested_graphs(depth):
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return graph


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (lambda: field(1, b"") * 500_001, "500001 nodes or more, but the limit is 500000"),
        (lambda: field(1, field(1, b"") * 4_000_001), "declarations, but the limit is 4000000"),
        (lambda: field(2, b"") * (2**24 + 1), "fields or more, but the limit is 16777216"),
        (lambda: nested_graphs(1000), "levels of subgraphs, but the limit is 128"),
    ],
    ids=["nodes", "names", "fields", "nesting"],
)
def test_a_file_of_too_many_parts_is_refused(hvm, graph, message):
    Path("model.onnx").write_bytes(field(7, graph()))
    assert message in refusal(hvm, "model.onnx")


def functions(count, body):
    """The model calls f0, and each function the next, which `body` calls NEXT."""
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    bodies = [body.replace("NEXT", f"local.f{i + 1}") for i in range(count)] + ["y = Neg(x)"]
    definitions = (f"{header} f{i} (x) => (y) {{ {text} }}" for i, text in enumerate(bodies))
    return "m (float[2] x) => (float[2] y) { y = local.f0(x) }" + " ".join(definitions)


def reshape_by(step, count):
    return f"""m (float[n] x, float[m] z) => (float[?] y) <int64[1] two = {{2}}> {{
        n = Shape(x) m = Shape(z) v0 = Add(n, m) {chain(step, count)} y = Reshape(x, v{count}) }}"""


def sum_of_sizes(count):
    inputs = ", ".join(f"float[n{i}] x{i}" for i in range(count))
    names = ", ".join(f"x{i}" for i in range(count))
    return f"m ({inputs}) => (float[?] y) {{ y = Concat<axis = 0>({names}) }}"


def of_shape(sizes):
    return f"""m () => (float y) <int64[{len(sizes)}] s = {{{", ".join(map(str, sizes))}}}> {{
        y = ConstantOfShape(s) }}"""


MODELS = {
    "doubling functions": (
        functions(40, "t = NEXT(x) y = NEXT(t)"),
        "once its functions are expanded, but the limit is 500000",
    ),
    "a chain of functions": (functions(200, "y = NEXT(x)"), "calls, but the limit is 128"),
    "recursion": (functions(1, "y = local.f0(x)"), "calls, but the limit is 128"),
    "an input's rank": (
        f"m (float[{', '.join('1' * 65)}] x) => (float y) {{ y = Neg(x) }}",
        "input 'x': it has 65 axes, but the limit is 64",
    ),
    "a result's rank": (of_shape([1] * 65), "a tensor has 65 axes, but the limit is 64"),
    "elements": (of_shape([2**32, 2**32]), "but the limit is 9007199254740992 elements"),
    "listed sizes": (
        "m (float[n] x, int64[1000000000] s) => (float y) { y = Reshape(x, s) }",
        "'shape' has 1000000000 entries, but the limit is 65536",
    ),
    "axes from data": (
        "m (float[n] x, int64[24] a) => (float y) { y = Unsqueeze(x, a) }",
        "chosen at run time has 25 axes, but the limit is 8",
    ),
    "parts of a split": (
        "m (float[n] x) => (float[?] y) { y = Split<num_outputs = 1000000000>(x) }",
        "1000000000 parts, but the limit is 65536",
    ),
    "a size's terms": (sum_of_sizes(1025), "has 1025 terms, but the limit is 1024"),
    "a squared size": (reshape_by("# = Mul(@, @)", 9), "parts, but the limit is 65536"),
    "a size's parts": (
        reshape_by("a# = Div(@, m) b# = Mod(@, n) # = Add(a#, b#)", 40),
        "parts, but the limit is 65536",
    ),
    "a size's depth": (
        reshape_by("a# = Div(@, m) # = Add(a#, n)", 300),
        "257 levels of nesting, but the limit is 256",
    ),
    "taps": (
        f"""m (float[1, 1, {", ".join("2" * 30)}] x, float[1, {", ".join("1" * 30)}, 30] g)
            => (float y) {{ y = GridSample(x, g) }}""",
        "taps or more, but the limit is 4096",
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_past_a_limit_is_refused(hvm, name):
    graph, message = MODELS[name]
    assert message in refusal(hvm, onnx_graphs.write(graph, opset=20))


def test_a_subgraph_that_functions_pass_on_counts_each_time_it_is_imported(hvm):
    def call(branch):
        graph = helper.make_graph([branch], "b", [], [helper.make_empty_tensor_value_info("y")])
        return helper.make_node("twice", ["c"], ["y"], "n" * 4000, domain="local", body=graph)

    def run_body(output):
        node = helper.make_node("If", ["c"], [output])
        for name in ("then_branch", "else_branch"):
            node.attribute.add(name=name, ref_attr_name="body", type=onnx.AttributeProto.GRAPH)
        return node

    node = helper.make_node("Not", ["c"], ["y"])
    for _ in range(20):
        node = call(node)
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("local", 1)]
    twice = helper.make_function("local", "twice", ["c"], ["y"], [run_body("y")], opsets, ["body"])
    ends = [[helper.make_tensor_value_info(name, BOOL, [])] for name in "cy"]
    graph = helper.make_graph([node], "m", *ends)
    onnx.save(helper.make_model(graph, functions=[twice], opset_imports=opsets), "model.onnx")
    assert "loops are expanded, but the limit is 500000" in refusal(hvm, "model.onnx")


@pytest.mark.parametrize(
    ("size", "step", "count", "factor"),
    [
        (1, "# = Add(@, k)", 5000, 5001),
        (20_000, "a# = Neg(@) b# = Abs(@) # = Max(a#, b#)", 40, 1),
    ],
    ids=["deep", "branching"],
)
def test_a_long_chain_of_constants_compiles(hvm, size, step, count, factor):
    graph = f"""m (float[1] x) => (float[{size}] y) {{
        k = Abs(w) v0 = Identity(k) {chain(step, count)} y = Add(x, v{count}) }}"""
    source = onnx_graphs.write(graph, weights={"w": [size]})
    hvm.capped().ok("compile", source, "-o", "m.hvm", "--target=cpu")
    expected = factor * np.abs(onnx.numpy_helper.to_array(onnx.load(source).graph.initializer[0]))
    result = hvm.run("m.hvm", {"x": np.zeros(1, np.float32)})["y"]
    np.testing.assert_allclose(result, expected, rtol=count * 2**-24)


def test_a_constant_that_doubles_is_left_to_the_run(hvm, fake_target):
    graph = f"""m () => (float[?] v34) <float[1] v0 = {{1}}> {{
        {chain("a# = Neg(@) # = Concat<axis = 0>(@, a#)", 34)} }}"""
    hvm.capped().ok("compile", onnx_graphs.write(graph), "-o", "m.hvm", "--target", fake_target)
    assert Path("m.hvm").stat().st_size < 2**26


def test_a_shapes_value_may_double_in_size_many_times(hvm):
    graph = f"""m (float[n] x) => (float[1] v40) {{
        n = Shape(x) v0 = Cast<to = 1>(n) {chain("# = Add(@, @)", 40)} }}"""
    hvm.capped().ok("compile", onnx_graphs.write(graph), "-o", "m.hvm", "--target=cpu")
    assert hvm.run("m.hvm", {"x": np.zeros(3, np.float32)})["v40"] == 3 * 2**40


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (lambda: "[" * 100, "its JSON has more than 64 levels"),
        (lambda: "[" + "0," * 2**23 + "0]", "has more than 8388608 JSON values"),
    ],
    ids=["depth", "values"],
)
def test_a_config_of_too_much_json_is_refused(hvm, text, message):
    Path("config.json").write_text(text())
    assert message in refusal(hvm, ".")


def test_a_config_that_finds_no_memory_is_an_error(hvm):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (256 << 20, 256 << 20))

    Path("config.json").write_text('{"x": [' + "[1]," * 4_000_000 + "1]}")
    assert "memory" in CommandLine(hvm.program, hvm.cache, cap).error("compile", ".", "-o", "a.hvm")


@pytest.mark.parametrize("name", ["llama", "bert"])
def test_a_config_of_too_many_layers_is_refused(hvm, name):
    file = recorded.write(name) / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"num_hidden_layers": 10**9}))
    assert "is 1000000000, but the limit is 1024" in refusal(hvm, file.parent)


def test_a_config_of_too_many_heads_is_refused(hvm):
    file = recorded.write("gemma3") / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"num_attention_heads": 2**24}))
    assert "16777216 attention heads, but the limit is 1024" in refusal(hvm, file.parent)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("tokenizer.json", "1073741824 bytes, but the limit for a text file is 268435456"),
        ("model.safetensors", "1000000000 bytes, but the limit is 100000000"),
    ],
)
def test_a_checkpoints_huge_text_is_refused(hvm, name, message):
    folder = recorded.write("llama")
    with (folder / name).open("wb") as file:
        file.write(struct.pack("<Q", 10**9))
        file.truncate(2**30)
    assert message in refusal(hvm, folder)


def archive_that_states(size):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(2**20))
    real, stated = struct.pack("<I", 2**20), struct.pack("<I", size)
    Path("inputs.npz").write_bytes(buffer.getvalue().replace(real, stated))
    return "--input=inputs.npz"


def test_an_archive_that_expands_too_far_is_refused(hvm, affine):
    error = hvm.capped().error("run", affine, archive_that_states(3 * 10**9))
    assert "it would expand to 3000000000 bytes, but the limit is 1000000000" in error
    error = hvm.capped().error("run", affine, archive_that_states(100))
    assert "expands past its stated size of 100 bytes" in error


def test_an_array_of_too_many_axes_is_refused(hvm, affine):
    header = {"descr": "<f4", "fortran_order": False, "shape": (1,) * 65}
    with Path("x.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
    assert "65 axes, but the limit is 64" in hvm.capped().error("run", affine, "--input=x=x.npy")


def test_an_endless_file_is_named(hvm, affine):
    message = hvm.capped().error("run", affine, "--input=/dev/zero")
    assert "/dev/zero" in message
    assert "Cannot allocate memory" in message


def test_a_profile_that_nests_too_deeply_is_refused(hvm, affine):
    Path("profile.json").write_text('{"a": ' + "[" * 10**6 + "]" * 10**6 + ', "b": 1}')
    message = hvm.capped().error("inspect", affine, "--html=page.html", "--profile=profile.json")
    assert "profile.json (it is nested too deeply" in message
