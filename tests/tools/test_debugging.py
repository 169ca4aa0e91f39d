"""run --dump, run --check-finite and verify --against."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from safetensors.numpy import load_file, save_file

import released
from command_line import write_model
from onnx_graphs import floats, write
from test_control_flow import LOOP, NON_ZERO

LAYERS = 24
PLANTED = 13


def write_deep_model():
    """Each layer normalises its product, so in f32 the planted one's size does no harm."""
    body = "".join(
        f"wide{i} = MatMul(x{i}, w{i})\n"
        f"active{i} = Relu(wide{i})\n"
        f"x{i + 1} = LayerNormalization(active{i}, scale)\n"
        for i in range(LAYERS)
    )
    graph = f"deep (float[n, 32] x0) => (float[n, 32] x{LAYERS}) {{ {body} }}"
    model = onnx.load(write(graph))
    weights = {f"w{i}": np.eye(32) + floats(32, 32, seed=i) / 20 for i in range(LAYERS)}
    weights[f"w{PLANTED}"] *= 40000
    for name, values in (weights | {"scale": np.ones(32)}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    for node in model.graph.node:
        node.name = f"/{node.output[0]}/{node.op_type}"
    onnx.save(model, "model.onnx")
    return "model.onnx"


def values_of(source, names, inputs):
    """ONNX Runtime's, for any of the model's tensors."""
    model = onnx.load(source)
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return dict(zip(names, session.run(names, inputs), strict=True))


def dumped(folder):
    """The named outputs in a dump."""
    found = {}
    for definition in sorted(Path(folder).glob("*.txt")):
        for file, name in re.findall(r"\d -> (.*)\n    name: (.*)", definition.read_text()):
            found[name] = np.load(Path(folder, file))
    return found


def parting(hvm, *words, **environment):
    done = hvm.call("verify", *words, "--json", status=1, **environment)
    return json.loads(done.stdout)["parting"]


def test_an_overflow_in_f16_is_named(hvm, target):
    source = write_deep_model()
    hvm.ok("compile", source, "-o", "f16.hvm", "--dtype=f16", "--target", target)
    hvm.ok("compile", source, "-o", "f32.hvm", "--target=cpu")
    nodes = [f"/wide{PLANTED}/MatMul", f"/active{PLANTED}/Relu"]

    assert np.isfinite(hvm.outputs("f32.hvm", "--dim=n=5", "--check-finite")[f"x{LAYERS}"]).all()
    error = hvm.error("run", "f16.hvm", "--dim=n=5")
    assert f"nodes '{nodes[0]}' to '{nodes[1]}': a result overflows f16" in error
    error = hvm.error("run", "f16.hvm", "--dim=n=5", "--check-finite", "--dump=dump")
    # On a GPU, the launch takes in the norm before these too.
    assert f"'{nodes[0]}', '{nodes[1]}') gives a new infinity" in error
    assert "65504" in error
    *before, (name, culprit) = dumped("dump").items()
    assert all(np.isfinite(value).all() for _, value in before)
    assert f"{np.isinf(culprit).sum()} of the 160 elements of '{name}'" in error
    assert f"the first at {np.argwhere(np.isinf(culprit))[0].tolist()}" in error

    for first, second in (("f16.hvm", "f32.hvm"), ("f32.hvm", "f16.hvm")):
        found = parting(hvm, first, "--against", second, "--dim=n=5")
        assert (found["name"], found["nodes"][-2:]) == (f"active{PLANTED}", nodes)
    text = hvm.call("verify", "f16.hvm", "--against=f32.hvm", "--dim=n=5", status=1).stdout
    assert f"part at 'active{PLANTED}'" in text and " is inf, against " in text
    absorbs_norm = f"'/x{PLANTED}/LayerNormalization'" in error
    last_stored = f"active{PLANTED - 1}" if absorbs_norm else f"x{PLANTED}"
    assert f"the last is '{last_stored}'" in text

    hvm.ok("compile", source, "-o", "apart.hvm", "--dtype=f16", "--no-fuse", "--target", target)
    error = hvm.error("run", "apart.hvm", "--dim=n=5", "--check-finite")
    assert f"(node '{nodes[0]}')" in error


def test_a_dump_has_the_source_models_values(hvm, target):
    source = released.write_convnet()
    inputs = {"x": floats(2, 8, 5, 6)}
    every = ["first", "active", "second", "sum", "scores", "y"]
    for name, flags in (("fused", []), ("apart", ["--no-fuse"])):
        hvm.ok("compile", source, "-o", f"{name}.hvm", "--target", target, *flags)
        outputs = hvm.run(f"{name}.hvm", inputs, f"--dump={name}")
        np.testing.assert_equal(outputs, hvm.run(f"{name}.hvm", inputs))
        found = dumped(name)
        assert set(found) >= set(every if flags else ["active", "scores", "y"])
        for value, expected in values_of(source, list(found), inputs).items():
            np.testing.assert_allclose(found[value], expected, 1e-4, 1e-5, strict=True)
    np.testing.assert_array_equal(np.load("fused/in0-x.npy"), inputs["x"])
    first = min(Path("fused").glob("*.txt")).read_text()
    assert "0 <- @in:0\n" in first and "x1[i0, i1, i2, i3] = x0[i0, i3, i1, i2]" in first
    assert "not empty" in hvm.error("run", "fused.hvm", "--dump=fused")

    report = hvm.json("verify", "apart.hvm", "--against=fused.hvm")
    assert report["passed"] and report["compared"] >= 3 <= report["unmatched"]


def test_a_dump_follows_loops_and_sizes_from_data(hvm):
    inputs = {"limit": 3, "go": True, "stop": np.float32(1e9), "first": floats(1, 2)}
    outputs = hvm.run(hvm.compile_text(".", LOOP), inputs, "--dump=loop")
    pasts = [np.load(file) for file in sorted(Path("loop").glob("*.out0.npy"))]
    for rows in (2, 3, 4):
        assert any(np.array_equal(past, outputs["past"][:rows]) for past in pasts)

    x = np.maximum(floats(2, 4, 3), 0)
    hvm.run(hvm.compile_text(".", NON_ZERO), {"x": x}, "--dump=found")
    np.testing.assert_array_equal(dumped("found")["y"], np.nonzero(x))


MASKED = """
g (float[n, 8] x, float[n, 8] mask, float[n, 8] keep) => (float[n, 8] y)
<float zero = {0}, float minus = {-1}> {
    hidden = Equal(keep, zero)
    lowest = Div(minus, zero)
    filled = Where(hidden, lowest, x)
    masked = Add(filled, mask)
    y = Softmax(masked)
}"""


def test_the_infinities_of_masks_are_not_new_but_nan_is_named(hvm):
    model = hvm.compile_text(".", MASKED, "--no-fuse")
    x, ones = floats(2, 8), np.ones((2, 8), np.float32)
    triangle = np.tril(ones)
    mask = np.where(triangle, 0, -np.inf).astype(np.float32)
    for inputs in ({"mask": mask, "keep": ones}, {"mask": 0 * ones, "keep": triangle}):
        assert hvm.run(model, {"x": x, **inputs}, "--check-finite")["y"][0, 0] == 1

    def error(**inputs):
        np.savez("inputs.npz", **({"x": x, "mask": 0 * ones, "keep": ones} | inputs))
        return hvm.error("run", model, "--input=inputs.npz", "--check-finite")

    assert "gives NaN: 16 of the 16 elements of 'y'" in error(keep=0 * ones)
    assert "a new infinity: 16 of the 16 elements of 'masked'" in error(
        x=3e38 * ones, mask=3e38 * ones
    )
    assert "input 'x' holds NaN" in error(x=np.nan * ones)


def test_a_decoders_steps(hvm, target):
    folder = released.write_llama()
    hvm.ok("compile", folder, "-o", "f32.hvm", "--target", target)
    request = ("--prompt-ids=3,1,4,1,5", "--temperature=0", "--ignore-end", "--logits")
    answer = hvm.json("run", "f32.hvm", *request, "--dump=dump", "--check-finite")
    assert answer == hvm.json("run", "f32.hvm", *request, "--max-tokens=2")
    steps = sorted(Path("dump").iterdir())
    assert [step.name for step in steps] == ["step0000-prefill", "step0001-decode"]
    for step, token, logits in zip(steps, answer["tokens"], answer["logits"], strict=True):
        values = dumped(step)
        assert values["next_tokens"].tolist() == [token]
        np.testing.assert_array_equal(values["logits"][0], np.float32(logits))

    weights = load_file(folder / "model.safetensors")
    for name in ("gate", "up"):
        weights[f"model.layers.0.mlp.{name}_proj.weight"] *= 1000
    save_file(weights, folder / "model.safetensors")
    for dtype in ("f16", "f32"):
        hvm.ok("compile", folder, "-o", f"large-{dtype}.hvm", "--dtype", dtype, "--target", target)
    error = hvm.error("run", "large-f16.hvm", *request[:1], "--json")
    assert "layers.0.mlp" in error and "a result overflows f16" in error
    error = hvm.error("run", "large-f16.hvm", *request[:1], "--check-finite", "--json")
    assert "'layers.0.mlp.gate_proj') gives a new infinity in step 0 (prefill)" in error
    found = parting(hvm, "large-f16.hvm", "--against=large-f32.hvm", *request[:1])
    assert (found["step"], found["nodes"][-1]) == (0, "layers.0.mlp.gate_proj")


def test_a_gpu_against_the_cpu_in_one_file(hvm, fake_gpu):
    source = write_model(
        "m.onnx", "g (float[2, 8] x) => (float[2, 8] z) {y=Softmax(x) z=Softmax(y)}"
    )
    hvm.ok("compile", source, "-o", "m.hvm", "--target=sm_90a,cpu")
    words = ("verify", "m.hvm", "--against=m.hvm", "--against-device=cpu", "--json")
    report = json.loads(hvm.call(*words, status=0, **fake_gpu).stdout)
    assert (report["compared"], report["unmatched"], report["parting"]) == (2, 0, None)


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        (["--against", released.LLAMA], 1, "only one of"),
        (["--against", released.CONVNET, "--against-device=cpu"], 1, "input"),
        (["--against", released.CONVNET, "--against-device=cpu", "--prompt=a"], 1, "a decoder"),
        (["--against=absent.hvm"], 1, "absent.hvm"),
        (["--dim=rows=1"], 2, "--against"),
        (["--against", ""], 2, "empty"),
    ],
)
def test_builds_of_different_models_are_refused(hvm, affine, flags, status, message):
    if released.LLAMA in flags or released.CONVNET in flags:
        released.require_runnable()
    assert message in hvm.error("verify", affine, *flags, status=status)
