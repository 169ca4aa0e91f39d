"""Compiles that are killed, run out of disk, or run at once."""

import os
import select
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from command_line import CommandLine, write_model

WEIGHT_BYTES = 1 << 20


@pytest.fixture(scope="module")
def source(tmp_path_factory: pytest.TempPathFactory) -> Path:
    count = WEIGHT_BYTES // 4
    graph = f"g (float[{count}] x) => (float[{count}] y) {{ y = Add(x, w) }}"
    path: Path = write_model(tmp_path_factory.mktemp("source") / "add.onnx", graph)
    model = onnx.load(path)
    weight = np.arange(count, dtype=np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def whole(hvm: CommandLine, source: Path) -> bytes:
    hvm.ok("compile", source, "-o", source.with_suffix(".hvm"), "--target=cpu")
    return source.with_suffix(".hvm").read_bytes()


@pytest.fixture
def cold(hvm: CommandLine, tmp_path: Path) -> CommandLine:
    return CommandLine(hvm.program, tmp_path / "cache")


@pytest.mark.parametrize("how", ["kill", "full disk"])
def test_an_interrupted_compile_leaves_the_output_as_it_was(
    hvm: CommandLine, source: Path, whole: bytes, how: str
) -> None:
    output = Path("out/model.hvm")
    output.parent.mkdir()
    output.write_bytes(b"the earlier model")
    command = ("compile", source, "-o", output, "--target=cpu")
    for limit in (WEIGHT_BYTES // 2, len(whole) - 1):
        hvm.interrupt(how, limit, *command)
        assert list(output.parent.iterdir()) == [output]
        assert output.read_bytes() == b"the earlier model"
    hvm.ok(*command)
    assert output.read_bytes() == whole


@pytest.mark.parametrize("how", ["kill", "full disk"])
def test_an_interruption_leaves_no_part_of_an_entry_in_the_cache(
    cold: CommandLine, fake_target: str, how: str
) -> None:
    source = write_model(Path("relu.onnx"), "relu (float[n] x) => (float[n] y) { y = Relu(x) }")
    command = ("compile", source, "-o", "m.hvm", f"--target={fake_target}")
    cold.interrupt(how, 2000, *command)
    drafts = {file.stat().st_size for file in cold.cache.rglob("*.kernel.*")}
    assert 2000 in drafts if how == "kill" else not drafts
    assert list(cold.cache.rglob("*.kernel")) == []
    cold.ok(*command)
    assert cold.run("m.hvm", {"x": np.float32([-1, 2])})["y"].tolist() == [0, 2]
    cold.ok("cache", "clear")
    assert list(cold.cache.rglob("*.kernel*")) == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_compile_leaves_no_compiler_and_no_folder(
    cold: CommandLine, source: Path, how: signal.Signals
) -> None:
    """The compiler's own child holds a pipe open for as long as it lives."""
    compiler, scratch = Path("stuck-compiler").absolute(), Path("scratch").absolute()
    compiler.write_text('#!/bin/sh\n[ "$1" = --version ] || (echo; sleep 600) > alive\n')
    compiler.chmod(0o755)
    scratch.mkdir()
    os.mkfifo("alive")
    variables = {"CXX": str(compiler), "TMPDIR": str(scratch), "XDG_CACHE_HOME": str(cold.cache)}
    command = [cold.program, "compile", source, "-o", "m.hvm", "--target=cpu"]
    with (
        subprocess.Popen(
            command,
            env=os.environ | variables,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
        Path("alive").open("rb", buffering=0) as alive,
    ):
        assert alive.read(1) == b"\n"
        assert list(scratch.iterdir())
        process.send_signal(how)
        assert select.select([alive], [], [], 30)[0], "the compiler still runs"
        assert alive.read(1) == b""
    patience = time.monotonic() + 30
    while list(scratch.iterdir()):
        assert time.monotonic() < patience, "the folder is still there"
        time.sleep(0.01)


def test_compiles_share_a_cache_and_an_output(
    cold: CommandLine, source: Path, whole: bytes
) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: cold.ok("compile", source, "-o", "m.hvm", "--target=cpu"), "ab"))
    assert Path("m.hvm").read_bytes() == whole
    cold.ok("compile", source, "-o", "again.hvm", "--target=cpu")
    assert Path("again.hvm").read_bytes() == whole
    assert list(cold.cache.rglob("*.kernel.*")) == []
