"""What run, bench, verify and inspect print, and how they fail."""

import json
from pathlib import Path

import numpy as np
import pytest

X = np.arange(6, dtype=np.float32).reshape(2, 3)
INPUTS = {"x": X, "y": X, "count": np.int32(1)}
OUTPUTS = {"sum": 3 * X, "next": np.int32(2)}


def test_help_and_version(hvm):
    assert "compile" in hvm.ok("--help").stdout
    assert "--dtype" in hvm.ok("compile", "--help").stdout
    assert hvm.ok("--version").stdout.startswith("hidet-vm 0.")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "A command"),
        ("compil", "compil"),
        ("cache", "status or clear"),
        ("compile", "source"),
        ("run m.hvm --dtype f16", "m.hvm is already compiled"),
        ("serve m.hvm --quantize int8", "m.hvm is already compiled"),
        ("serve name=", "NAME=MODEL"),
        ("run m.hvm --regex a --choice b", "excludes"),
        ("run m.hvm --prompt a --system b", "--chat"),
        ("compile m.onnx -o m.hvm --dtype f8", "f8"),
        ("compile m.onnx -o m.hvm --dim n", "NAME=N"),
        ("compile m.onnx -o m.hvm --dim n=-1", "from 0 up"),
        ("compile m.onnx -o m.hvm --dim n=9:1", "at most MAX"),
        ("compile m.onnx -o m.hvm --dim n=1:4:5", "TYPICAL"),
        ("compile m.onnx -o m.hvm --dim n=1 --dim n=2", "twice"),
        ("run m.hvm --dim n=1:4", "NAME=N"),
        ("run m.hvm --dim n=1 --input i.npz", "excludes"),
        ("run m.hvm --threads 0", "from 1 up"),
        ("verify m.hvm --input i.npz", "--expect"),
        ("verify m.hvm --tolerance nan", "from 0 up"),
        ("inspect m.hvm --graph --json", "--graph"),
    ],
)
def test_bad_usage_exits_with_2(hvm, words, message):
    assert message in hvm.error(*words.split(), status=2)


def test_run_prints_summaries(hvm, affine):
    np.savez("inputs.npz", **INPUTS)
    printed = hvm.ok("run", "--input", "inputs.npz", affine).stdout
    assert printed == "sum: f32[2, 3] = 0 3 6 9 12 15\nnext: i32[] = 2\n"


def test_samples_are_seeded_and_follow_dim(hvm, affine):
    assert hvm.outputs(affine)["sum"].shape == (4, 3)
    first, second = (hvm.outputs(affine, "--dim=rows=7")["sum"] for _ in range(2))
    assert first.shape == (7, 3)
    assert first.std() > 0
    np.testing.assert_array_equal(first, second)
    assert "it has rows" in hvm.error("run", affine, "--dim=row=1")
    assert "0 to 8" in hvm.error("run", affine, "--dim=rows=9")


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        (INPUTS | {"z": X}, ["'z'"]),
        ({"x": X, "y": X}, ["'count'"]),
        (INPUTS | {"x": X.astype(np.int32)}, ["'x'", "i32", "f32"]),
        (INPUTS | {"x": X.ravel()}, ["'x'", "[rows, 3]"]),
        (INPUTS | {"y": X[:, :2]}, ["'y'", "3"]),
        (INPUTS | {"y": X[:1]}, ["'y'", "rows"]),
        (INPUTS | dict.fromkeys("xy", np.zeros((9, 3), np.float32)), ["rows", "9", "8"]),
    ],
    ids=["name", "missing", "type", "rank", "size", "symbol", "range"],
)
def test_a_wrong_input_is_named_and_nothing_is_written(hvm, affine, inputs, words):
    np.savez("inputs.npz", **inputs)
    error = hvm.error("run", affine, "--input=inputs.npz", "--output=outputs.npz")
    assert all(word in error for word in words), error
    assert not Path("outputs.npz").exists()


def test_an_input_given_twice_is_refused(hvm, affine):
    np.savez("inputs.npz", **INPUTS)
    assert "second time" in hvm.error("run", affine, "--input=inputs.npz", "--input=inputs.npz")


def test_an_output_that_cannot_be_written_is_named(hvm, affine):
    assert "absent/out.npz" in hvm.error("run", affine, "--output=absent/out.npz")


def test_the_outputs_never_replace_the_model(hvm, affine):
    Path("copy.hvm").write_bytes(affine.read_bytes())
    assert "would replace copy.hvm" in hvm.error("run", "copy.hvm", "--output=./copy.hvm")
    assert Path("copy.hvm").read_bytes() == affine.read_bytes()


def test_an_outputs_name_cannot_command_the_terminal(hvm):
    model = hvm.compile_text(
        ".", 'g (float[2] x) => (float[2] "y\x1b[2J") { "y\x1b[2J" = Relu(x) }'
    )
    assert hvm.ok("run", model).stdout.startswith(r"y\x1b[2J: f32[2]")


@pytest.mark.parametrize("command", ["run", "bench", "verify", "inspect"])
def test_a_file_that_is_no_model_is_named(hvm, affine, command):
    Path("short.hvm").write_bytes(affine.read_bytes()[:-100])
    Path("notes.txt").write_text("No model")
    sources = [] if command in ("run", "bench") else [affine.with_suffix(".onnx")]
    for file in ("absent.hvm", "short.hvm", "notes.txt", *sources):
        assert str(file) in hvm.error(command, file)


def test_verify_finds_damage_anywhere_in_a_file(hvm, affine):
    assert "sound" in hvm.ok("verify", affine).stdout
    whole = affine.read_bytes()
    frames = [i for i in range(len(whole)) if whole.startswith(b"\x28\xb5\x2f\xfd", i)]  # zstd
    assert frames
    for place in frames:
        damaged = bytearray(whole)
        damaged[place + 12] ^= 1
        Path("damaged.hvm").write_bytes(damaged)
        assert "damaged.hvm" in hvm.error("verify", "damaged.hvm")


def verify(hvm, model, expected, *flags, status):
    np.savez("inputs.npz", **INPUTS)
    np.savez("expect.npz", **expected)
    return hvm.call(
        "verify", model, "--input=inputs.npz", "--expect=expect.npz", *flags, status=status
    )


def test_verify_reports_the_error_of_each_output(hvm, affine):
    expected = OUTPUTS | {"sum": 3 * X + 0.25}
    report = json.loads(verify(hvm, affine, expected, "--json", status=1).stdout)
    relative = 0.25 * X.size**0.5 / np.linalg.norm(expected["sum"])
    assert report == {
        "passed": False,
        "outputs": [
            {
                "name": "sum",
                "relative_l2": pytest.approx(relative),
                "max_error": 0.25,
                "passed": False,
            },
            {"name": "next", "relative_l2": 0, "max_error": 0, "passed": True},
        ],
    }
    verify(hvm, affine, expected, f"--tolerance={relative * 0.99}", status=1)
    verify(hvm, affine, expected, f"--tolerance={relative * 1.01}", status=0)


@pytest.mark.parametrize(
    ("expected", "message"),
    [
        ({"next": 3}, "FAILED"),
        ({"sum": np.where(X == 0, np.nan, 3 * X)}, "FAILED"),
        ({"sum": 3 * X.ravel()}, "f32[2, 3], but expect.npz has f32[6]"),
        ({"total": X}, "outputs are sum, next"),
        ({}, "no arrays"),
    ],
    ids=["integer", "NaN", "shape", "name", "empty"],
)
def test_no_tolerance_excuses_these(hvm, affine, expected, message):
    done = verify(hvm, affine, expected, "--tolerance=100", status=1)
    assert message in done.stdout + done.stderr


def test_verify_says_what_it_left_unchecked(hvm, affine):
    assert "'next' is not in" in verify(hvm, affine, {"sum": 3 * X}, status=0).stderr


def test_bench_reports_ordered_figures(hvm, affine):
    timing = hvm.json("bench", affine, "--seconds=0", "--queue=3", "--threads=1", "--no-graphs")
    assert 0 < timing["min_ms"] <= timing["median_ms"] <= timing["p99_ms"]
    assert (timing["device"], timing["runs"]) == ("cpu", 30)


def test_inspect(hvm, affine):
    summary = hvm.ok("inspect", affine).stdout
    assert "x: f32[rows, 3]" in summary
    assert "rows: 0 to 8, typically 4" in summary
    assert "mul" in hvm.ok("inspect", affine, "--graph").stdout
    assert "launch" in hvm.ok("inspect", affine, "--bytecode").stdout
    assert "(@in:0, two, @in:1) -> f32[rows, 3]" in hvm.ok("inspect", affine, "--launches").stdout
    assert "it has cpu" in hvm.error("inspect", affine, "--target=sm_80")


def test_inspect_as_json(hvm, affine):
    report = hvm.json("inspect", affine)
    assert report["inputs"][0] == {"name": "x", "dtype": "f32", "shape": ["rows", 3]}
    assert report["symbols"] == [{"name": "rows", "min": 0, "max": 8, "typical": 4}]
    [fused] = [launch for launch in report["launches"] if "mul" in launch["ops"]]
    assert fused["name"]
    assert "add" in fused["ops"]
    assert fused["inputs"] == ["@in:0", "two", "@in:1"]
    assert [output["shape"] for output in fused["outputs"]] == [["rows", 3]]


def test_inspect_works_out_the_memory_at_dim(hvm):
    model = hvm.compile_text(
        ".",
        "chain (float[n, 64] x, float[64, 64] w) => (float[n, 64] z)"
        "{ y = MatMul(x, w)\n z = MatMul(y, w) }",
    )
    small, large = (hvm.json("inspect", model, f"--dim=n={n}")["run"] for n in (16, 1000))
    assert small["arena_bytes"] < 1000 * 64 * 4 <= large["peak_live_bytes"] <= large["arena_bytes"]
    assert " 256000  @" in hvm.ok("inspect", model, "--memory", "--dim=n=1000").stdout
    assert "it has n" in hvm.error("inspect", model, "--json", "--dim=m=1")
