"""run, bench and serve compile a source into the cache once, and never use a stale file."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import load_file, save_file

import recorded
from command_line import CommandLine, write_model
from tests.support import serving_client
from tests.support import tiny_checkpoints as tiny

X = np.float32([[1, 2, 3, 4], [5, 6, 7, 8]])


@pytest.fixture(autouse=True)
def no_models(hvm):
    """The session's kernels stay."""
    for file in models(hvm):
        file.unlink()


def models(hvm):
    return sorted(hvm.cache.glob("hidet-vm/*.hvm*"))


def write_adder(path, amount, **saving):
    write_model(path, "adder (float[n, 4] x) => (float[n, 4] y) { y = Add(x, w) }")
    model = onnx.load(path)
    weight = np.float32([0, 1, 2, 3]) + np.float32(amount)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, path, **saving)
    return path


def add(hvm, source, *flags, **environment):
    """What the adder adds to its first column, and whether it was compiled for that."""
    np.savez("x.npz", x=X)
    words = ("run", source, "--device=cpu", "--input=x.npz", "--output=y.npz", *flags)
    said = hvm.call(*words, status=0, **environment).stderr
    return (np.load("y.npz")["y"] - X)[0, 0], "Compiling" in said


def overwrite(path, place, data):
    """Keeps the file's size and its time of modification."""
    before = Path(path).stat()
    with Path(path).open("r+b") as file:
        file.seek(place)
        file.write(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def logits(hvm, source, *flags):
    flags = ("--device=cpu", *tiny.decoder_flags(recorded.LENGTH), *flags)
    return np.array(hvm.json("run", source, *flags)["logits"])


def test_a_model_is_compiled_once_wherever_it_lies(hvm):
    write_adder("a.onnx", 1)
    assert [add(hvm, "a.onnx") for _ in range(2)] == [(1, True), (1, False)]
    Path("elsewhere").mkdir()
    assert add(hvm, shutil.copy("a.onnx", "elsewhere")) == (1, False)
    assert hvm.json("bench", "a.onnx", "--device=cpu", "--seconds=0")["runs"] > 0
    [cached] = models(hvm)
    hvm.ok("compile", "a.onnx", "--target=cpu")
    assert cached.read_bytes() == Path("a.hvm").read_bytes()
    assert add(hvm, shutil.copy("a.hvm", "no-suffix")) == (1, False)
    assert add(hvm, write_adder("a.onnx", 2)) == (2, True)


@pytest.mark.parametrize("size", [16, 100 << 20], ids=["hashed", "too large to hash"])
def test_external_data_that_changes_in_place_is_noticed(hvm, size):
    write_adder("a.onnx", 1, save_as_external_data=True, location="data", size_threshold=0)
    os.truncate("data", size)
    assert [add(hvm, "a.onnx") for _ in range(2)] == [(1, True), (1, False)]
    overwrite("data", 0, np.float32(7).tobytes())
    assert add(hvm, "a.onnx") == (7, True)
    assert "is a source" in hvm.error("compile", "a.onnx", "-o", "data", "--target=cpu")
    assert "would replace" in hvm.error("run", "a.onnx", "--output=a.onnx")
    Path("data").unlink()
    assert "cannot read data" in hvm.error("run", "a.onnx", "--device=cpu")


def test_each_setting_has_its_own_file(hvm):
    write_adder("a.onnx", 1)
    Path("records").write_text("# A GPU\n")
    flags = ["--dtype=f32", "--quantize=int8", "--dim=n=1:9", "--dim=n=1:9:2", "--no-fuse"]
    for flag in ["--threads=1", *flags, "--tuning=records"]:
        assert [add(hvm, "a.onnx", flag) for _ in range(2)] == [(1, True), (1, False)], flag
    Path("records").write_text("# Another\n")
    assert add(hvm, "a.onnx", "--tuning=records") == (1, True)
    assert add(hvm, "a.onnx", CXX="c++ -DOTHER") == (1, True)
    assert "3 to 9" in hvm.error("run", "a.onnx", "--device=cpu", "--dim=n=3:9", "--input=x.npz")


def test_the_target_follows_the_device(hvm, fake_target):
    write_adder("a.onnx", 1)
    assert f"for {fake_target}" in hvm.ok("run", "a.onnx").stderr
    assert "Compiling" not in hvm.ok("run", "a.onnx", "--device=cuda:0").stderr
    assert add(hvm, "a.onnx") == (1, True)


def test_another_build_of_the_compiler_compiles_again(hvm):
    assert add(hvm, write_adder("a.onnx", 1)) == (1, True)
    library = Path(shutil.copy(hvm.program.parents[1] / "lib/libhvm_compiler.so.0", ".")).absolute()
    assert add(hvm, "a.onnx", LD_PRELOAD=str(library)) == (1, False)
    notes = subprocess.check_output(["readelf", "--notes", library], text=True)
    build = bytes.fromhex(notes.split("Build ID:")[1].split()[0])
    library.write_bytes(library.read_bytes().replace(build, build[::-1]))
    assert add(hvm, "a.onnx", LD_PRELOAD=str(library)) == (1, True)


def test_a_custom_operator_that_changes_is_noticed(hvm):
    write_model("a.onnx", "g (float[2, 4] x) => (float[2, 4] y) { y = example.More(x) }")
    for amount in (1, 2):
        Path("more.cu").write_text(f"""
            #pragma hvm operator example.More
            #pragma hvm input x : float[rows, width]
            #pragma hvm output y : float[rows, width]
            #pragma hvm threads 32
            #pragma hvm blocks 1
            __device__ void Kernel(const Problem& p) {{
              const int i = threadIdx.x / 4, j = threadIdx.x % 4;
              if (i < 2) p.y(i, j) = p.x(i, j) + {amount};
            }}""")
        assert add(hvm, "a.onnx", "--operator=more.cu") == (amount, True)


def test_a_folder_is_followed_through_new_files_an_adapter_and_its_base(hvm):
    base = recorded.write("llama", "base")
    expected = recorded.record("llama")["expected"]
    np.testing.assert_allclose(logits(hvm, base), expected, atol=1e-4)
    (base / "notes.txt").write_text("No part of the model")
    logits(hvm, base.absolute())
    assert len(models(hvm)) == 1
    (base / "generation_config.json").write_text('{"num_beams": 2}')
    assert "num_beams" in hvm.error("run", base, "--device=cpu")
    (base / "generation_config.json").unlink()

    Path("adapter").mkdir()
    config = {"peft_type": "LORA", "base_model_name_or_path": "base"}
    Path("adapter/adapter_config.json").write_text(json.dumps(config))
    for factor in (-1, 2):
        head = factor * tiny.weight("lm_head.weight", (96, 64))
        save_file({"base_model.model.lm_head.weight": head}, "adapter/adapter_model.safetensors")
        np.testing.assert_allclose(logits(hvm, "adapter")[0], factor * expected[0], atol=2e-4)
    weights = load_file(base / "model.safetensors")
    weights["model.norm.weight"] *= -1
    save_file(weights, base / "model.safetensors")
    np.testing.assert_allclose(logits(hvm, "adapter")[0], -2 * expected[0], atol=2e-4)


def test_a_source_that_changes_during_the_compile_is_not_kept(hvm):
    write_adder("a.onnx", 1)
    Path("slow").write_text('#!/bin/sh\n[ $1 = --version ] || echo >>a.onnx\nexec c++ "$@"\n')
    Path("slow").chmod(0o755)
    compiler = str(Path("slow").absolute())
    assert "a.onnx changed" in hvm.error("run", "a.onnx", "--device=cpu", CXX=compiler)
    assert models(hvm) == []


@pytest.mark.parametrize("damage", ["cut", "a weight"])
def test_a_damaged_file_is_made_again(hvm, damage):
    add(hvm, write_adder("a.onnx", 1))
    [cached] = models(hvm)
    if damage == "cut":
        os.truncate(cached, 100)
    else:
        overwrite(cached, cached.read_bytes().index(np.float32([1, 2, 3, 4]).tobytes()), b"\x55")
    assert [add(hvm, "a.onnx") for _ in range(2)] == [(1, True), (1, False)]


def test_of_several_processes_one_compiles(hvm, tmp_path):
    fresh = CommandLine(hvm.program, tmp_path / "cache")
    write_adder("a.onnx", 1)
    Path("counting").write_text('#!/bin/sh\necho "$@" >>calls\nexec c++ "$@"\n')
    Path("counting").chmod(0o755)

    def run(_):
        compiler = str(tmp_path / "counting")
        return fresh.call("run", "a.onnx", "--device=cpu", status=0, CXX=compiler).stdout

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(run, range(4)))) == 1
    assert Path("calls").read_text().count("-shared") == len(models(fresh)) == 1
    assert fresh.ok("cache", "clear").stdout.endswith("0 entries, 0 bytes\n")
    assert models(fresh) == []


def test_the_limit_removes_the_least_recently_used_but_none_in_use(hvm, tmp_path):
    for amount in range(4):  # Each file is 0.4 MB.
        write_model(
            f"{amount}.onnx",
            "g (float[n, 4] x) => (float[n, 4] y, float[100000] w) { y = Identity(x) }",
        )
        model = onnx.load(f"{amount}.onnx")
        weight = np.full(100000, amount, np.float32) + np.arange(100000, dtype=np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
        onnx.save(model, f"{amount}.onnx")

    def compiles(number, megabytes):
        return add(hvm, f"{number}.onnx", HVM_MODEL_CACHE_MAX_MB=str(megabytes))[1]

    assert [compiles(number, 1) for number in (0, 1)] == [True, True]
    assert [compiles(number, 1) for number in (0, 2, 0, 1)] == [False, True, False, True]
    assert len(models(hvm)) == 2

    limited = os.environ | {"XDG_CACHE_HOME": str(hvm.cache), "HVM_MODEL_CACHE_MAX_MB": "0"}
    sources = ("2.onnx", "3.onnx", "--device=cpu")
    with serving_client.serve(hvm.program, tmp_path / "log", *sources, env=limited):
        assert compiles(0, 0)
        assert len(models(hvm)) == 3
    assert compiles(1, 0)
    assert len(models(hvm)) == 1
    assert "whole number" in hvm.error("run", "0.onnx", HVM_MODEL_CACHE_MAX_MB="lots")


def test_a_cache_that_cannot_be_written_is_named(hvm):
    write_adder("a.onnx", 1)
    for place in ({"XDG_CACHE_HOME": "/dev/null"}, {"XDG_CACHE_HOME": "", "HOME": ""}):
        assert "set XDG_CACHE_HOME" in hvm.error("run", "a.onnx", "--device=cpu", **place)


def test_the_default_output_is_named_after_the_source(hvm):
    recorded.write("llama", "tiny-0.5B")
    hvm.ok("compile", "./tiny-0.5B/", "--target=cpu")
    assert hvm.json("inspect", "tiny-0.5B.hvm")["target"] == "cpu"
    before = Path(write_adder("onnx.hvm", 1)).read_bytes()
    assert "is a source" in hvm.error("compile", "onnx.hvm", "--target=cpu")
    assert Path("onnx.hvm").read_bytes() == before
