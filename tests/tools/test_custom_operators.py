"""Users' own CUDA kernels, compared with NumPy."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest

import extracted
from command_line import ROOT, write_model
from onnx_graphs import floats, run_error

TUTORIAL = ROOT / "docs/examples/custom"
CONV = TUTORIAL / "causal_conv.cu"
OPERATORS = Path(__file__).parent / "operators"


def compile_with(hvm, source, operator, target, *flags):
    return hvm.ok(
        "compile", source, "-o", "model.hvm", "--operator", operator, "--target", target, *flags
    )


def write_mixer():
    runpy.run_path(TUTORIAL / "write_model.py")
    return "mixer.onnx"


def check_mixer(hvm, batch, time, width):
    x, w = floats(batch, time, width), floats(4, width)
    padded = np.pad(np.maximum(x, 0).astype(np.float64), [(0, 0), (3, 0), (0, 0)])
    mixed = sum(w[k] * padded[:, 3 - k : 3 - k + time] for k in range(4))
    y = hvm.run("model.hvm", {"x": x, "w": w})["y"]
    np.testing.assert_allclose(y, mixed / (1 + np.exp(-mixed)), 1e-5, 1e-6)


def test_the_tutorial_is_one_kernel_at_any_shape(hvm, device):
    compile_with(hvm, write_mixer(), CONV, device)
    (launch,) = hvm.json("inspect", "model.hvm")["launches"]
    assert launch["ops"] == ["relu", "example.causal_conv", "sigmoid", "mul"]
    for shape in [(2, 9, 130), (1, 1, 1), (3, 0, 5)]:
        check_mixer(hvm, *shape)


def test_the_manual_shows_the_tutorial_as_it_is():
    assert CONV.read_text() in (ROOT / "docs/custom-operators.md").read_text()


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("kSteps == 3", "its answer"), ("0; static_assert(kSteps != 3)", "static assertion")],
    ids=["wrong", "uncompilable"],
)
def test_tuning_drops_a_bad_candidate_and_is_followed_later(hvm, device, fault, reason):
    if device == "cpu":
        pytest.skip("the cpu target is not tuned")
    source = CONV.read_text().replace("4, 8, 2, 16", "3, 4, 2").replace("128, 64, 256", "32")
    Path("conv.cu").write_text(source.replace("sum = 0", f"sum = {fault}"))
    flags = ["--dim=batch=1", "--dim=time=5", "--dim=width=32", "--tuning=records.tsv"]
    done = compile_with(hvm, write_mixer(), "conv.cu", device, *flags, "--search-space=1")
    assert "dropped 'kSteps=3 kThreads=32'" in done.stderr
    assert reason in done.stderr
    check_mixer(hvm, 1, 5, 32)
    tuned = Path("model.hvm").read_bytes()
    compile_with(hvm, "mixer.onnx", "conv.cu", device, *flags)
    assert Path("model.hvm").read_bytes() == tuned


def test_several_outputs_and_merged_axes(hvm, device):
    graph = """g (float[a, 3, n] x) => (float[a, 3] twice, int64[a, 3] place) {
        negated = Neg(x)
        largest, place = example.Extremes(negated)
        twice = Add(largest, largest)
    }"""
    compile_with(hvm, write_model("g.onnx", graph), OPERATORS / "extremes.cu", device)
    for x in [floats(2, 3, 500), floats(1, 3, 1), floats(1, 3, 70).round()]:
        outputs = hvm.run("model.hvm", {"x": x})
        np.testing.assert_array_equal(outputs["twice"], -2 * x.min(-1), strict=True)
        np.testing.assert_array_equal(outputs["place"], x.argmin(-1), strict=True)
    assert "n" in run_error(hvm, x=floats(1, 3, 0))


def test_several_outputs_can_be_extracted_and_dumped(hvm):
    graph = """g (float[2, 5] x) => (float[2] largest, int64[2] place) {
        largest, place = example.Extremes(x)
    }"""
    compile_with(hvm, write_model("g.onnx", graph), OPERATORS / "extremes.cu", "cpu")
    x = floats(2, 5)
    expected = {"largest": x.max(-1), "place": x.argmax(-1)}
    hvm.ok("inspect", "model.hvm", "--extract=parts")
    np.testing.assert_equal(extracted.run("parts", {"x": x}), expected)
    hvm.run("model.hvm", {"x": x}, "--dump=dump")
    dumped = [np.load(file) for file in sorted(Path("dump").glob("*.out?.npy"))]
    np.testing.assert_equal(dumped, list(expected.values()))


def test_an_infinity_that_the_source_spells_is_no_overflow(hvm):
    Path("mask.cu").write_text(CONV.read_text().replace("= sum;", "= t > 0 ? sum : -INFINITY;"))
    graph = """g (float[1, 2, 3] x, float[4, 3] w) => (float[1, 2, 3] y) {
        y = example.causal_conv(x, w)
    }"""
    compile_with(hvm, write_model("g.onnx", graph), "mask.cu", "cpu")
    assert np.isneginf(hvm.outputs("model.hvm", "--check-finite")["y"][0, 0]).all()


def test_attributes_halves_and_indices_from_data(hvm, device):
    graph = """g (float16[r, 40] t, int64[n] i) => (float16[?, 40] y, float16[40, ?] z) {
        y = example.Pick<stride = 2>(t, i)
        capped = example.Pick<stride = 1, scale = 2.0, cap = 1.0>(t, i)
        z = Transpose(capped)
    }"""
    compile_with(hvm, write_model("g.onnx", graph), OPERATORS / "pick.cu", device)
    table = floats(4, 40).astype(np.float16)
    outputs = hvm.run("model.hvm", {"t": table, "i": np.array([3, 0, -1, 4, 2**32 + 1, 1, 2])})
    picked = np.vstack([table, np.zeros_like(table)])[[3, 0, 4, 4, 4, 1, 2]]
    np.testing.assert_array_equal(outputs["y"], picked[::2] / 2, strict=True)
    np.testing.assert_array_equal(outputs["z"], np.minimum(2 * picked, 1).T, strict=True)


def test_builtins_mean_what_they_do_in_cuda(hvm, device):
    graph = "g (float[32] x) => (float[10, 32] y) { y = example.Builtins(x) }"
    compile_with(hvm, write_model("g.onnx", graph), OPERATORS / "builtins.cu", device)
    x, lane = floats(32), np.arange(32)
    expected = [
        x[lane // 8 * 8 + 3],
        x[np.where(lane % 16 >= 3, lane - 3, lane)],
        x[np.where(lane % 16 < 13, lane + 3, lane)],
        x[lane ^ 5],
        np.full(32, x.sum()),
        (abs(x) + 1) ** -0.5 + abs(x) ** 0.5,
        np.exp(x) + np.vectorize(math.erf)(x) + 2**x,
        np.minimum(lane, 7) + np.maximum(x, 0) + x * x + 1,
        np.where(x < 0, -1, np.floor(x)),
        abs(x),
    ]
    np.testing.assert_allclose(hvm.run("model.hvm", {"x": x})["y"], expected, 1e-5, 1e-5)


def test_an_operator_comes_before_the_models_own_function(hvm):
    graph = """g (float[1, 2, 1] x, float[1, 1] w) => (float[1, 2, 1] y) {
        y = example.causal_conv(x, w)
    }
    <domain: "example", opset_import: ["" : 17]>
    causal_conv (x, w) => (y) { y = Sub(x, w) }"""
    compile_with(hvm, write_model("g.onnx", graph), CONV, "cpu")
    x, w = floats(1, 2, 1), floats(1, 1)
    np.testing.assert_array_equal(hvm.run("model.hvm", {"x": x, "w": w})["y"], x * w)


def test_sizes_of_one_name_are_checked_at_run_time(hvm):
    graph = """g (float[1, 2, a] x, float[4, b] w) => (float[1, 2, a] y) {
        y = example.causal_conv(x, w)
    }"""
    flags = ["--dim=a=1:9", "--dim=b=1:9"]
    compile_with(hvm, write_model("g.onnx", graph), CONV, "cpu", *flags)
    assert "with another channels" in run_error(hvm, x=floats(1, 2, 3), w=floats(4, 5))


def mistake(hvm, old, new, *flags):
    assert old in CONV.read_text()
    Path("conv.cu").write_text(CONV.read_text().replace(old, new, 1))
    message = hvm.error("compile", write_mixer(), "-o", "m.hvm", "--operator=conv.cu", *flags)
    assert not Path("m.hvm").exists()
    return message


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("hvm input w", "hvm inptu w", "conv.cu:4: expected operator, input, output"),
        ("example.causal", "causal", "conv.cu:2: an operator's name starts with its ONNX domain"),
        ("example.causal_conv", "example.conv", "conv.cu defines example.conv"),
        ("w : float", "w : half", "conv.cu:4: expected one of the types float, bool"),
        ("w : float", "w : i32", "'w' is f32[4, width], but conv.cu declares i32[taps, channels]"),
        ("[taps, channels]", "[channels]", "but conv.cu declares float[channels]"),
        ("[taps, channels]", "[3, channels]", "4 is not 3"),
        ("[taps, channels]", "[taps channels]", "conv.cu:4: expected ',' or ']'"),
        ("input w", "input x", "conv.cu:4: the name 'x' is already taken"),
        ("input w", "input block", "conv.cu:4: the name 'block' is reserved"),
        ("y : float[batch", "y : float[bacth", "conv.cu:5: 'bacth' is not a size"),
        ("y : float[batch", "y : float[kSteps", "conv.cu:5: a shape cannot use a tuned constant"),
        ("y : float[batch", "y : float[batch...", "conv.cu:5: no input has 'batch...'"),
        ("y : float[batch", "y : float[taps - 5", "conv.cu:5: taps - 5 is negative"),
        ("y : float[batch", "y : float[batch / (taps - 4)", "conv.cu:5: this divides by 0"),
        ("#pragma hvm threads", "// #pragma hvm threads", "needs a line `#pragma hvm threads"),
        ("#pragma hvm threads kThreads", "/*\n#pragma hvm threads 32\n*/", "needs a line"),
        ("threads kThreads", "threads 100", "conv.cu:8: a block's threads must be a constant"),
        ("threads kThreads", "threads channels", "but are width"),
        ("CeilDiv(time", "ceil(time", "conv.cu:9: there is no function 'ceil'"),
        ("// A", "#pragma hvm require taps < 4 //", "conv.cu:1 requires taps < 4"),
        ("// A", "#pragma hvm require time % kSteps == 0 //", "not known to hold at every size"),
        ("// A", "#pragma hvm attribute gain: float //", "the attribute 'gain' is missing"),
        ("// A", "#pragma hvm input v: f32[] //", "it has 2 inputs, but conv.cu declares 3"),
        ("// A", "#include <cuda_fp16.h> //", "conv.cu:1: an operator's source can include"),
        ("// A", "#if 0 //", "conv.cu:2: #pragma hvm cannot stand under an #if"),
        ("void Kernel", "void Main", "it must define `void Kernel(const Problem& p)`"),
        ("sum = 0", "sum = zero", "conv.cu:16:"),
        ("p.y(b, t, c) =", "p.y(b, t, c) +=", "conv.cu:18:"),
        ("p.w(k, c)", "p.w(k)", "conv.cu:17:"),
    ],
)
def test_a_mistake_is_named_with_its_place(hvm, old, new, message):
    assert message in mistake(hvm, old, new, "--target=cpu")


@pytest.mark.parametrize("search_space", [0, 1])
def test_nvrtc_points_into_the_users_file_once(hvm, fake_target, search_space):
    flags = ["--dim=batch=1", "--dim=time=5", "--dim=width=32", f"--search-space={search_space}"]
    message = mistake(hvm, "sum = 0", "sum = zero", "--target", fake_target, *flags)
    assert message.count('conv.cu(16): error: identifier "zero" is undefined') == 1
    assert len(message.splitlines()) < 12


def test_requirements_choose_among_candidates(hvm):
    Path("conv.cu").write_text("#pragma hvm require kSteps > taps\n" + CONV.read_text())
    compile_with(hvm, write_mixer(), "conv.cu", "cpu")
    assert hvm.json("inspect", "model.hvm")["launches"][0]["schedule"] == "kSteps=8 kThreads=128"


def test_the_files_themselves_are_checked(hvm):
    command = ["compile", write_mixer(), "--target=cpu", "--operator=conv.cu", "-o"]
    assert "cannot read conv.cu" in hvm.error(*command, "m.hvm")
    Path("conv.cu").write_text(CONV.read_text() + "\n")
    assert "both define example.causal_conv" in hvm.error(*command, "m.hvm", "--operator", CONV)
    assert "is a source of the model" in hvm.error(*command, "conv.cu")
    Path("conv.cu").write_text(
        "\ufeff" + CONV.read_text().replace("batch, Ceil", "batch, \\\nCeil"), newline="\r\n"
    )
    hvm.ok(*command, "model.hvm")
    check_mixer(hvm, 1, 6, 3)
