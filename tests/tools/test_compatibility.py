"""The promises of docs/compatibility.md. The server's and Python's are tested with those."""

import importlib.metadata
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import promises
import released
from command_line import ROOT
from onnx_graphs import floats, write
from released import CONVNET, FOLDER, LLAMA

COMMANDS = ["compile", "run", "bench", "verify", "inspect", "serve", "cache status", "cache clear"]


def output_of(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("schema", ["hvm.fbs", "details.fbs"])
def test_the_schema_only_adds_to_the_released_one(schema):
    output_of("flatc", "--conform", FOLDER / schema, ROOT / "schema" / schema)
    # flatc lets a table, or the last of its fields, go.
    fields = []
    for table, body in re.findall(r"table (\w+) {(.*?)}", (FOLDER / schema).read_text(), re.S):
        fields += [rf"table {table} {{[^}}]*\b{name}:" for name in re.findall(r"(\w+):", body)]
    today = (ROOT / "schema" / schema).read_text()
    assert fields
    assert [field for field in fields if not re.search(field, today)] == []


def test_the_libraries_export_the_released_symbols_and_only_what_the_headers_declare(hvm):
    exported = []
    compiler = {ROOT / "include/hvm/compiler.h"}
    runtime = set((ROOT / "include/hvm").glob("*.h")) - compiler
    for library, headers in {"libhvm": runtime, "libhvm_compiler": compiler}.items():
        file = hvm.program.parents[1] / f"lib/{library}.so.0"
        names = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", file).split()
        text = "".join(header.read_text() for header in headers)
        assert set(names) == set(re.findall(r"^HVM_API [^(]*?(\w+)\(", text, re.M))
        exported += [f"{file.name} {name}" for name in names]
    promises.check("symbols", exported)


@pytest.mark.parametrize(
    ("compiler", "standard", "source"), [("cc", "c11", "abi.c"), ("c++", "c++17", "program.cc")]
)
def test_what_was_written_against_the_released_headers_compiles(compiler, standard, source):
    flags = ("-fsyntax-only", "-Werror", f"-std={standard}", f"-I{ROOT}/include")
    output_of(compiler, *flags, FOLDER / source)


def test_the_released_flags_and_their_choices(hvm):
    offered = []
    for command in COMMANDS:
        offered.append(command)
        usage = hvm.ok(*command.split(), "--help").stdout
        for names, rest in re.findall(r"^ +(-[\w,-]+)(.*)", usage, re.M):
            choices = re.match(r" TEXT:{(.*?)}", rest)
            for name in names.split(","):
                offered.append(f"{command} {name}")
                offered += (
                    [f"{command} {name} {c}" for c in choices[1].split(",")] if choices else []
                )
    promises.check("flags", offered)


def test_the_released_json_keys(hvm):
    released.require_runnable()
    np.savez("x.npz", x=floats(1, 8, 5, 6))
    hvm.outputs(CONVNET, "--device=cpu", "--input=x.npz")
    hvm.ok("compile", released.write_convnet(), "-o", "f32.hvm", "--target=cpu")
    on_cpu = (CONVNET, "--device=cpu")
    steps = ("--max-tokens=2", "--seconds=0", "--prompt-tokens=4")
    commands = {
        "inspect": ("inspect", FOLDER / "custom.hvm"),
        "inspect (a first release's file)": ("inspect", FOLDER / "convnet.hvm"),
        "inspect (a decoder)": ("inspect", LLAMA),
        "run (a decoder)": ("run", LLAMA, "--prompt-ids=3,1", "--max-tokens=2", "--logits"),
        "bench": ("bench", *on_cpu, "--seconds=0", "--profile"),
        "bench (a decoder)": ("bench", LLAMA, *steps),
        "verify": ("verify", *on_cpu, "--input=x.npz", "--expect=outputs.npz"),
        "verify --against": ("verify", *on_cpu, "--against=f32.hvm"),
    }
    offered = []
    for label, words in commands.items():
        offered += promises.keys(hvm.json(*words), f"{label}: ")
    promises.check("json", (key for key in offered if ".dims." not in key))  # A model names those.


def device_of(target, *gpus):
    if target == "cpu":
        released.require_runnable()
    elif gpus and target not in gpus:
        pytest.skip("the file has no program for this GPU")
    return "--device=cpu" if target == "cpu" else "--device=cuda"


def test_a_released_file_with_a_custom_operator_and_ptx(hvm, target):
    x = floats(3, 40)
    expected = np.maximum(x, 0)
    expected[1:] += np.maximum(x, 0)[:-1]
    found = hvm.run(FOLDER / "custom.hvm", {"x": x}, device_of(target))["y"]
    np.testing.assert_array_equal(found, expected)

    operator = f"--operator={FOLDER / 'operator.cu'}"
    hvm.ok("compile", released.write_custom(), "-o", "now.hvm", operator, f"--target={target}")
    np.testing.assert_array_equal(hvm.run("now.hvm", {"x": x})["y"], expected)


@pytest.mark.parametrize(
    ("name", "layers", "tolerance"), [("int4.hvm", 2, 0.12), ("gemm.hvm", 1, 1e-3)]
)
def test_a_released_file_that_multiplies(hvm, target, name, layers, tolerance):
    if (name, target) == ("gemm.hvm", "cpu"):
        pytest.skip("it needs a GPU")
    x = floats(4, 128)
    found = hvm.run(FOLDER / name, {"x": x}, device_of(target, "sm_90a"))["y"]
    expected = np.linalg.multi_dot([x, *list(released.DENSE_WEIGHTS.values())[:layers]])
    assert np.linalg.norm(found - expected) < tolerance * np.linalg.norm(expected)


# The fake could run their kernels only with the headers of their day.
@pytest.mark.usefixtures("fake_target")
@pytest.mark.parametrize(
    "name", ["convnet.hvm", "convnet2.hvm", "custom.hvm", "int4.hvm", "gemm.hvm"]
)
def test_a_released_gpu_program_loads(hvm, name):
    hvm.ok("verify", FOLDER / name, "--device=cuda")


def test_released_details_are_read(hvm):
    released.require_runnable()
    flags = ("--device=cpu", "--profile", "--seconds=0")
    [profile] = hvm.json("bench", FOLDER / "int4.hvm", *flags)["profiles"]
    assert profile["launches"][0]["flops"] == 2 * 4 * 128 * 64
    hvm.ok("inspect", FOLDER / "custom.hvm", "--target=sm_80", "--extract=parts")
    assert ".entry" in next(Path("parts").rglob("*.ptx")).read_text()
    assert list(Path("parts").rglob("intrinsics.cuh"))


@pytest.mark.usefixtures("fake_target")
def test_released_tuning_records_are_followed(hvm):
    flags = ("--dtype=f16", "--target=sm_90a", f"--tuning={FOLDER / 'records.tsv'}")
    hvm.ok("compile", released.write_dense(), "-o", "now.hvm", *flags)
    assert "cublaslt" in hvm.ok("inspect", "now.hvm").stdout


@pytest.mark.usefixtures("fake_gpu")  # It is built only with the GPU targets.
def test_the_oldest_nvrtc_compiles_a_matmul_that_a_cluster_shares(hvm):
    try:
        package = importlib.metadata.distribution("nvidia-cuda-nvrtc-cu12")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("the old NVRTC is not installed")
    folder = package.locate_file("nvidia/cuda_nvrtc/lib")
    Path("libnvrtc.so.13").symlink_to(folder / "libnvrtc.so.12")  # That name is tried first.
    graph = "g (float[32, 4096] x) => (float[32, 64] y) { y = MatMul(x, w) }"
    words = ("compile", write(graph, weights={"w": (4096, 64)}), "-o", "m.hvm", "--dtype=f16")
    loader = {"LD_LIBRARY_PATH": f"{Path.cwd()}:{folder}", "LD_DEBUG": "files"}
    loaded = hvm.call(*words, "--target=sm_90a", status=0, **loader).stderr
    assert "libnvrtc-builtins.so.12.1" in loaded
    assert any(
        np.prod(launch["cluster"]) > 1 for launch in hvm.json("inspect", "m.hvm")["launches"]
    )
