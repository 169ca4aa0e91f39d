"""What compile and cache do, and how compile fails."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from command_line import CommandLine, write_model

RELU = "relu (float[n] x) => (float[n] y) { y = Relu(x) }"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def relu(tmp_path):
    return write_model(tmp_path / "relu.onnx", RELU)


def test_without_a_gpu_the_target_is_the_cpu_and_it_says_so(hvm, relu):
    done = hvm.call("compile", relu, "-o", "relu.hvm", status=0, **NO_GPU)
    assert "cpu" in done.stderr
    assert hvm.json("inspect", "relu.hvm")["targets"] == ["cpu"]


def test_a_fixed_dimension_becomes_a_constant(hvm):
    model = hvm.compile_text(".", RELU, "--dim=n=5")
    assert hvm.json("inspect", model)["inputs"][0]["shape"] == [5]


def test_dtype_leaves_inputs_and_outputs_as_declared(hvm):
    model = hvm.compile_text(".", RELU, "--dtype=f16")
    outputs = hvm.run(model, {"x": np.float32([-1, 2])})
    np.testing.assert_array_equal(outputs["y"], np.float32([0, 2]), strict=True)


def test_a_gpu_program_needs_no_gpu_to_compile_but_one_to_run(hvm, relu):
    if "CUDA" not in hvm.ok("--version").stdout:
        assert "toolkit" in hvm.error("compile", relu, "-o", "gpu.hvm", "--target=sm_90a")
        return
    hvm.ok("compile", relu, "-o", "both.hvm", "--target=sm_90a,cpu")
    assert hvm.json("inspect", "both.hvm")["targets"] == ["sm_90a", "cpu"]
    error = hvm.error("run", "both.hvm", **NO_GPU)
    assert "driver" in error or "GPU" in error
    assert hvm.run("both.hvm", {"x": np.float32([-1, 2])}, "--device=cpu")["y"].tolist() == [0, 2]


def test_the_cache_fills_changes_no_byte_and_empties(hvm, relu, tmp_path):
    fresh = CommandLine(hvm.program, tmp_path / "cache")
    empty = fresh.ok("cache", "status").stdout
    assert str(fresh.cache) in empty
    for file in ("cold.hvm", "warm.hvm"):
        fresh.ok("compile", relu, "-o", file, "--target=cpu")
    assert Path("cold.hvm").read_bytes() == Path("warm.hvm").read_bytes()
    assert fresh.ok("cache", "status").stdout != empty
    fresh.ok("cache", "clear")
    assert fresh.ok("cache", "status").stdout == empty


def test_all_unsupported_operators_are_listed_with_their_nodes(hvm):
    graph = "g (float[2] x) => (float[2] z) { y = example.Warp(x)\n z = example.Weft(y) }"
    model = onnx.load(write_model("model.onnx", graph))
    model.graph.node[0].name, model.graph.node[1].name = "first", "second"
    onnx.save(model, "model.onnx")
    error = hvm.error("compile", "model.onnx", "-o", "model.hvm", "--target=cpu")
    assert all(word in error for word in ("Warp", "first", "Weft", "second")), error


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.onnx --target=cpu", "absent.onnx"),
        ("pointer.onnx --target=cpu", "Git LFS"),
        ("page.onnx --target=cpu", "HTML"),
        ("short.onnx --target=cpu", "short.onnx"),
        ("relu.onnx --target=cpu --dim=batch=1", "batch"),
        ("relu.onnx --target=cpu,tpu", "tpu"),
    ],
)
def test_a_failed_compile_leaves_the_output_as_it_was(hvm, relu, words, message):
    Path("pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\nsize 90387606\n")
    Path("page.onnx").write_text("<!DOCTYPE html>\n<html><body>Sign in</body></html>\n")
    Path("short.onnx").write_bytes(relu.read_bytes()[:20])
    Path("model.hvm").write_text("the earlier model")
    before = set(Path().iterdir())
    assert message in hvm.error("compile", *words.split(), "-o", "model.hvm")
    assert Path("model.hvm").read_text() == "the earlier model"
    assert set(Path().iterdir()) == before


def test_a_missing_host_compiler_leaves_the_output_as_it_was(hvm, relu, tmp_path):
    fresh = CommandLine(hvm.program, tmp_path / "cache")
    Path("model.hvm").write_text("the earlier model")
    nothing = {"PATH": str(tmp_path), "CXX": "absent-c++"}
    assert "compiler" in fresh.error("compile", relu, "-o", "model.hvm", "--target=cpu", **nothing)
    assert Path("model.hvm").read_text() == "the earlier model"


def test_the_source_is_never_overwritten(hvm, relu):
    before = relu.read_bytes()
    assert "source" in hvm.error("compile", relu, "-o", relu.name, "--target=cpu")
    assert relu.read_bytes() == before


def test_an_output_that_cannot_be_written_is_named(hvm, relu):
    assert "absent/m.hvm" in hvm.error("compile", relu, "-o", "absent/m.hvm", "--target=cpu")
