"""Runs the programs that a benchmark drives, so that a crash or a hang costs only one row."""

import contextlib
import fcntl
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from bench import cases

MESSAGE_LENGTH = 800
CPU_ROUNDS = 3


class StepError(Exception):
    """A program failed. The message is the end of what it said."""


def script(module: str) -> list[object]:
    return [sys.executable, "-m", module]


def call(
    *command: object, timeout: float, env: Mapping[str, str] | None = None, check: bool = True
) -> str:
    """Returns standard output. With `check` off, a program that fails but prints counts as done."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, capture_output=True, text=True, errors="replace", timeout=timeout, env=env
        )
    except (subprocess.TimeoutExpired, OSError) as error:
        raise StepError(str(error)) from error
    if done.returncode < 0 or (done.returncode > 0 and (check or not done.stdout)):
        said = done.stdout[:MESSAGE_LENGTH] + done.stderr[-MESSAGE_LENGTH:]
        raise StepError(f"exit {done.returncode}: {said.strip()}")
    return done.stdout


def write_cases(model: cases.Model, shapes: Iterable[cases.Shape], threads: int) -> None:
    """Exports the model and its answers at these shapes, unless they are there."""
    flags = [f"--shape={cases.label(s)}" for s in shapes if not model.answers(s).exists()]
    if flags:
        flags += [f"--threads={threads}"]
        writer = "bench.write_zoo" if model.name.startswith(cases.ZOO) else "bench.write_cases"
        call(*script(writer), model.folder, model.name, *flags, timeout=600)


def verify(program: str, file: Path, model: cases.Model, shape: cases.Shape, limit: float) -> float:
    """Returns the worst relative error of the outputs, if it is within the limit."""
    flags = ["--input", model.inputs(shape), "--expect", model.answers(shape), "--json"]
    said = call(program, "verify", file, *flags, f"--tolerance={limit}", timeout=120)
    return float(max(output["relative_l2"] for output in json.loads(said)["outputs"]))


def race_onnxruntime(
    program: str, file: Path, model: Path, inputs: Path, threads: int
) -> tuple[float, float]:
    """The milliseconds of each. They take turns and keep their best: other work disturbs a CPU."""
    flags = ["--input", inputs, f"--threads={threads}", "--seconds=1"]
    commands = [program, "bench", file, "--json"], [*script("bench.peers.onnxruntime_peer"), model]
    rounds = [
        [json.loads(call(*command, *flags, timeout=600))["median_ms"] for command in commands]
        for _ in range(CPU_ROUNDS)
    ]
    ours, theirs = map(min, zip(*rounds, strict=True))
    return ours, theirs


@contextlib.contextmanager
def turn_at(lock: Path) -> Iterator[None]:
    """Whoever times kernels holds this, so that no two processes do so at once."""
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


class TorchPeer:
    """A script that runs PyTorch, which compiles from now on but is timed only when asked."""

    def __init__(
        self, *arguments: object, timeout: float, program: str = "bench.peers.torch_peer"
    ) -> None:
        self._deadline = time.monotonic() + timeout
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        self._process = subprocess.Popen(
            [str(word) for word in (*script(program), *arguments, "--wait")],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            process_group=0,  # So that its compilers end with it.
            env={"TORCHINDUCTOR_COMPILE_THREADS": "4", "OMP_NUM_THREADS": "2", **os.environ},
        )

    def wait_until_ready(self) -> None:
        assert self._process.stdout is not None
        left = max(0, self._deadline - time.monotonic())
        if not select.select([self._process.stdout], [], [], left)[0]:
            os.killpg(self._process.pid, signal.SIGKILL)

    def figures(self) -> dict[str, float]:
        assert self._process.stdin is not None and self._process.stdout is not None
        with contextlib.suppress(BrokenPipeError), self._process.stdin as go:
            go.write("\n")
        # Its exit is not waited for: that takes longer than the timing.
        line = next((line for line in self._process.stdout if line.startswith("{")), None)
        if line is None:
            self._log.seek(0)
            said = self._log.read().decode(errors="replace")[-MESSAGE_LENGTH:]
            raise StepError(f"PyTorch failed or ran out of time: {said.strip()}")
        result: dict[str, float] = json.loads(line)
        return result
