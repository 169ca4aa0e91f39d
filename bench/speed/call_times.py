"""Times a call of a compiled PyTorch model on a GPU, and the shares of it that are not ours."""

import json
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from bench import processes

WARM_UP_SECONDS = 0.05
SAMPLES = 200
ROUNDS = 3

Inputs = Mapping[str, torch.Tensor]
Figures = dict[str, float]  # In microseconds.


def _median_us(sample: Callable[[], float]) -> float:
    deadline = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < deadline:
        sample()
    return statistics.median(sample() for _ in range(SAMPLES)) * 1e6


def call_us(call: Callable[[], object]) -> float:
    """It waits for the stream and not for the whole device, as `hidet-vm bench` does."""
    stream = torch.cuda.current_stream()

    def sample() -> float:
        start = time.perf_counter()
        call()
        stream.synchronize()
        return time.perf_counter() - start

    return _median_us(sample)


class IdleTwin:
    """The model under a backend that computes nothing, so that all of its time is Dynamo's."""

    def __init__(self, model: torch.nn.Module, inputs: Inputs) -> None:
        self._entered = 0.0
        compiled = torch.compile(model, backend=self._backend)
        self._call: Callable[[], object] = lambda: compiled(**inputs)
        self._call()

    def _backend(self, graph: torch.fx.GraphModule, inputs: list[Any]) -> Callable[..., Any]:
        outputs = graph(*inputs)

        def function(*_: object) -> object:
            self._entered = time.perf_counter()
            return outputs

        return function

    def times(self) -> Figures:
        """In a real call, what Dynamo does after the backend returns hides behind the kernels."""

        def until_entered() -> float:
            start = time.perf_counter()
            self._call()
            return self._entered - start

        def until_done() -> float:
            start = time.perf_counter()
            self._call()
            return time.perf_counter() - start

        return {"dynamo": _median_us(until_done), "dynamo_before": _median_us(until_entered)}


def bench_us(program: str, file: Path, inputs: Inputs) -> float:
    arrays: dict[str, Any] = {name: tensor.cpu().numpy() for name, tensor in inputs.items()}
    np.savez(given := file.with_suffix(".npz"), **arrays)
    flags = ("--input", given, "--seconds=0.3", "--json")
    said = processes.call(program, "bench", file, *flags, timeout=60)
    return float(json.loads(said)["median_ms"]) * 1000


def shares(call: Callable[[], object], twin: IdleTwin) -> Figures:
    """Each is the median of some rounds, which take turns so that a drift touches all alike."""

    def one_round() -> Figures:
        whole = call_us(call)
        with torch.compiler.set_stance(skip_guard_eval_unsafe=True):
            unguarded = call_us(call)
        return {"call": whole, "guards": whole - unguarded, **twin.times()}

    rounds = [one_round() for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
