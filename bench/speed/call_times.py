"""Compares the calls of a PyTorch model that is compiled in several ways.

A host's speed differs from process to process and from second to second by more than the ways do.
So they take turns in one process, and each one's figure is the median over all its turns.
"""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch

TURNS = 20
WARM_UP_CALLS = 3  # At the start of each turn, since the others have had the caches.
CALLS = 20  # Timed in each turn, once alone and once queued.

Call = Callable[[], object]


class Times(NamedTuple):
    """Medians, in microseconds a call."""

    alone: float  # From the call until its stream is idle.
    queued: float  # With CALLS calls before each wait.


def compare(ways: Mapping[str, Call]) -> dict[str, Times]:
    alone: dict[str, list[float]] = {way: [] for way in ways}
    queued: dict[str, list[float]] = {way: [] for way in ways}
    for _ in range(TURNS):
        for way, call in ways.items():
            _microseconds(call, WARM_UP_CALLS)
            alone[way] += [_microseconds(call, 1) for _ in range(CALLS)]
            queued[way].append(_microseconds(call, CALLS))
    median = statistics.median
    return {way: Times(median(alone[way]), median(queued[way])) for way in ways}


def _microseconds(call: Call, calls: int) -> float:
    stream = torch.cuda.current_stream() if torch.cuda.is_available() else None
    start = time.perf_counter()
    for _ in range(calls):
        call()
    if stream is not None:
        stream.synchronize()
    return (time.perf_counter() - start) / calls * 1e6
