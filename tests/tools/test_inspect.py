"""What inspect shows of a file, and what it takes out of one."""

import json
import os
import re
import subprocess
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest

import extracted
import released
from command_line import write_model
from onnx_graphs import floats
from test_control_flow import LOOP, SCAN
from tests.support import oracle

# As a node's, a tensor's, a weight's and a dimension's name.
HOSTILE = (
    '../../up/"quoted" \\N */ </script><script>window.hit=1</script> &lt; {{data}} $0\n\x1b[2J'
)


@pytest.fixture(scope="module")
def convnet(hvm, tmp_path_factory):
    source = released.write_convnet(tmp_path_factory.mktemp("convnet") / "convnet.onnx")
    hvm.ok("compile", source, "-o", source.with_suffix(".hvm"), "--target=cpu")
    return source.with_suffix(".hvm")


def write_hostile():
    model = onnx.load(
        write_model(
            "hostile.onnx",
            """g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
                product = MatMul(x, w)
                y = Softmax(product)
            }""",
        )
    )
    for node in model.graph.node:
        node.name = HOSTILE + node.op_type
        for names in (node.input, node.output):
            names[:] = [HOSTILE + name for name in names]
    for tensor in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        tensor.name = HOSTILE + tensor.name
    for tensor in (*model.graph.input, *model.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_param = HOSTILE
    onnx.save(model, "hostile.onnx")
    return "hostile.onnx"


def test_the_launch_graph(hvm, convnet):
    report = hvm.json("inspect", convnet, "--dim=n=3")
    launches = report["launches"]
    copy, first, second, scores, softmax = (launches[i] for i in report["run"]["launches"])
    assert (first["anchor"], softmax["anchor"]) == ("matmul", "softmax")
    assert first["nodes"] == ["make_first", "make_active"]
    assert first["name"].endswith(first["hash"]) and len(first["hash"]) == 8
    assert (copy["anchor"], copy["inputs"]) == (None, ["@in:0"])
    assert first["inputs"][0] == "@0" and first["inputs"][1].startswith("w1")
    assert first["outputs"] == [{"name": "active", "dtype": "f32", "shape": ["n", 16, 5, 6]}]
    assert scores["inputs"][0] == f"@{launches.index(second)}"
    assert all(np.prod(launch["grid"]) > 0 < launch["block"] for launch in (first, softmax))
    assert report["run"]["buffers"][1]["bytes"] == 3 * 16 * 5 * 6 * 4
    arena = f"arena of {report['run']['arena_bytes'] / 1000:.1f} kB, at n=3"
    assert arena in hvm.ok("inspect", convnet, "--dim=n=3").stdout

    edges = re.findall(r"(?m)^  (\w+) -> (\w+);", hvm.ok("inspect", convnet, "--dot").stdout)
    names = [
        "in0",
        *(f"launch{i}" for i in hvm.json("inspect", convnet)["run"]["launches"]),
        "out0",
    ]
    assert edges == list(pairwise(names))


@pytest.mark.parametrize("size", [1, 3000])
def test_an_input_names_the_variant_that_runs(hvm, size):
    report = hvm.json("inspect", released.CONVNET, "--target=sm_90a", f"--dim=n={size}")
    ran = report["run"]["launches"]
    assert len(ran) < len(report["launches"])
    for before, launch in pairwise(ran):
        assert f"@{before}" in report["launches"][launch]["inputs"]


def test_the_extracted_files_are_enough_to_run_the_model(hvm, convnet):
    inputs = {"x": floats(3, 8, 5, 6)}
    hvm.ok("inspect", convnet, "--extract=parts", "--dim=n=3")
    answer = hvm.run(convnet, inputs)["y"]
    np.testing.assert_array_equal(extracted.run("parts", inputs)["y"], answer)
    expected = oracle.Oracle(convnet.with_suffix(".onnx")).run(inputs)["y"]
    np.testing.assert_allclose(answer, expected, rtol=1e-4)

    kernels = json.loads(Path("parts/run.json").read_text())["kernels"]
    task = Path("parts", kernels[-2]["task"]).read_text()
    assert re.search(r"const f32\* in\d = x0\n", task)
    assert "x2[i0, i1] = Add[r < 480](Mul(x0[i0, r], x1[r, i1]))" in task
    assert "matmul" in Path("parts/graph.txt").read_text()
    assert "not empty" in hvm.error("inspect", convnet, "--extract=parts")


def test_the_extracted_sources_compile_by_themselves(hvm, affine):
    hvm.ok("inspect", affine, "--extract=parts")
    sources = Path("parts/kernels").glob("*.cc")
    compiler = os.environ.get("CXX", "c++")
    flags = ["-std=c++20", "-w", "-shared", "-fPIC", "-Iparts/include", "-o", "own.so"]
    subprocess.run([compiler, *flags, *sources], check=True)
    inputs = {"x": floats(4, 3), "y": floats(4, 3, seed=1), "count": np.array(6, np.int32)}
    outputs = extracted.run("parts", inputs, library="own.so")
    np.testing.assert_allclose(outputs["sum"], 2 * inputs["x"] + inputs["y"], rtol=1e-6)
    assert outputs["next"] == 7


def test_a_loop_of_known_length_is_extracted_with_its_copies(hvm):
    model = hvm.compile_text(".", SCAN)
    inputs = {"zero": floats(2), "x": floats(2, 5), "y": floats(5, 2)}
    hvm.ok("inspect", model, "--extract=parts", "--dim=n=5")
    np.testing.assert_equal(extracted.run("parts", inputs), hvm.run(model, inputs))


def test_a_run_that_depends_on_data_is_shown_as_far_as_it_can_be(hvm):
    model = hvm.compile_text(".", LOOP)
    assert "depends on its inputs' values" in hvm.ok("inspect", model, "--extract=parts").stderr
    assert json.loads(Path("parts/run.json").read_text())["commands"] is None
    assert "branch" in Path("parts/bytecode.txt").read_text()
    assert hvm.json("inspect", model)["run"] is None
    assert "launch0 -> " in hvm.ok("inspect", model, "--dot").stdout
    assert "depends on" in hvm.error("inspect", model, "--memory")


def test_names_stay_text(hvm):
    Path("a/b/c").mkdir(parents=True)
    hvm.ok("compile", write_hostile(), "-o", "m.hvm", "--target=cpu", "--dump-passes=a/b/c/passes")
    before = set(Path().rglob("*"))
    hvm.ok("inspect", "m.hvm", "--extract=a/b/c/parts")
    hvm.ok("run", "m.hvm", "--dump=a/b/c/dump")
    for path in set(Path().rglob("*")) - before:
        assert re.fullmatch(r"a/b/c/(parts|dump)(/\w[\w.-]*)*", str(path))
    assert not any("script" in path.read_text() for path in Path("a/b/c/parts").rglob("*.cc"))
    product = next(Path("a/b/c/dump").glob("00000-*.txt")).read_text()
    assert f"node: {HOSTILE[:-5]}\\x0a\\x1b[2JMatMul\n" in product

    x = floats(1, 2)
    [y] = extracted.run("a/b/c/parts", {HOSTILE + "x": x}).values()
    np.testing.assert_allclose(np.log(y[0, 1] / y[0, 0]), x.sum(), rtol=1e-4)

    assert hvm.json("inspect", "m.hvm")["launches"][0]["nodes"] == [HOSTILE + "MatMul"]
    report = hvm.json("bench", "m.hvm", "--profile", "--seconds=0", "--trace=trace.json")
    assert report["profiles"][0]["launches"][0]["flops"] == 8  # From a formula in that dimension.
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    assert events[1]["name"] == HOSTILE + "MatMul"
    for words in (["inspect"], ["inspect", "--launches"], ["bench", "--profile", "--seconds=0"]):
        assert "\x1b" not in hvm.ok(*words, "m.hvm").stdout

    dot = hvm.ok("inspect", "m.hvm", "--dot").stdout
    drawn = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=True)
    texts = list(ElementTree.fromstring(drawn.stdout).itertext())
    assert f"node: {HOSTILE[:-5]}\\x0a\\x1b[2JSoftmax" in texts


def test_the_passes_are_dumped_in_order(hvm):
    source = released.write_convnet()
    hvm.ok("compile", source, "-o", "m.hvm", "--target=cpu", "--dump-passes=passes")
    files = sorted(Path("passes").iterdir())
    assert files[0].name == "cpu-main-00-import.txt"
    lowered = next(i for i, file in enumerate(files) if "lower_convolutions" in file.name)
    has_convolution = [" = conv(" in file.read_text() for file in files]
    assert has_convolution == [i < lowered for i in range(len(files))]
    assert files[-1].read_text() == hvm.ok("inspect", "m.hvm", "--graph").stdout
    assert "not empty" in hvm.error("compile", source, "-o", "m.hvm", "--dump-passes=passes")
