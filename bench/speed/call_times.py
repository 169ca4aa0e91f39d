"""Times the calls of a compiled PyTorch model."""

import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

import torch

WARM_UP_SECONDS = 0.05
SAMPLES = 300
QUEUE = 20


class Times(NamedTuple):
    """Medians, in microseconds a call."""

    alone: float  # From the call until its stream is idle.
    queued: float  # With QUEUE calls before each wait.


def measure(call: Callable[[], object]) -> Times:
    return Times(_median_us(call, 1), _median_us(call, QUEUE))


def _median_us(call: Callable[[], object], calls: int) -> float:
    stream = torch.cuda.current_stream() if torch.cuda.is_available() else None

    def sample() -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if stream is not None:
            stream.synchronize()
        return (time.perf_counter() - start) / calls

    deadline = time.perf_counter() + WARM_UP_SECONDS
    while time.perf_counter() < deadline:
        sample()
    return statistics.median(sample() for _ in range(SAMPLES // calls)) * 1e6
