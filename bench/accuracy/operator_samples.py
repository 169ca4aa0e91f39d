"""The backend against eager mode, on PyTorch's own samples of each operator (its OpInfo table)."""

import dataclasses
import math
import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.testing._internal.opinfo.core import BinaryUfuncInfo, UnaryUfuncInfo
from torch.utils import _pytree as pytree

# Their results are random or unset, or PyTorch's samples of them are not ordinary calls.
_SKIPPED = re.compile(r"empty|rand|dropout|rrelu|lowrank|jiterator|sparse|resize_|as_strided")
OPERATORS = {
    info.full_name: info
    for info in op_db
    if not _SKIPPED.search(info.full_name)
    and not getattr(info, "has_nondeterministic_output", False)
}

# How many samples of each type go with one of float32.
_SHARES = {torch.float32: 1, torch.int64: 1 / 4, torch.bool: 1 / 8, torch.float16: 1 / 8}
_TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2, torch.float32: 1e-4, torch.float64: 1e-4}
_MAGNITUDES = (0, 1e-20, 1e-6, 0.1, 0.5, 1, 1.5, 2.5, 5, 7, 30, 100, 1e20, math.inf)
_EDGES = {
    torch.float32: [*_MAGNITUDES, *(-float(each) for each in _MAGNITUDES), math.nan],
    torch.int64: [1, -1, 2, -3, 7, -7, 63, 2**24 + 1, -(2**40) - 1],
    torch.uint8: [1, 2, 7, 128, 255],
}
_LEAST_NORMAL = 2**-126


@dataclasses.dataclass
class Sample:
    arguments: tuple[Any, ...]
    keywords: dict[str, Any]
    at_edges: bool = False  # If so, even a tiny result must have the right digits.

    def __str__(self) -> str:
        shown = pytree.tree_map_only(
            torch.Tensor, lambda x: f"{str(x.dtype)[6:]}{list(x.shape)}", self.operands()
        )
        return re.sub(r"['\"]", "", f"{shown[0]} {shown[1] or ''}")

    def operands(self) -> Any:
        """Copies, since a call may change them."""
        return pytree.tree_map_only(torch.Tensor, torch.clone, (self.arguments, self.keywords))


def differences(name: str, device: str, count: int, seed: int = 0) -> list[str]:
    """Tries about `count` samples in float32, and fewer in other types, in one compilation."""
    with torch.no_grad():
        info = OPERATORS[name]
        torch.manual_seed(seed)
        samples = [*_drawn(info, device, count, random.Random(seed)), *_edges(info, device)]
        samples = [sample for sample in samples if not _failed(_eager(info, sample))]
        results = _compiled(info, samples, "hidet_vm")
        if results and all(map(_failed, results)):
            return [f"{name}: no sample ran: {_difference(info, samples[0], results[0])}"]
        return [
            f"{name} {sample}: {difference}"
            for sample, result in zip(samples, results, strict=True)
            if (difference := _difference(info, sample, result))
            # What PyTorch's own tracing gets wrong is not ours to mend.
            and not _difference(info, sample, *_compiled(info, [sample], "aot_eager"))
        ]


def _drawn(info: Any, device: str, count: int, chance: random.Random) -> Iterator[Sample]:
    for dtype, share in _SHARES.items():
        if info.supports_dtype(dtype, device):
            every = list(info.sample_inputs(device, dtype))
            for each in chance.sample(every, min(len(every), int(count * share))):
                yield Sample((each.input, *each.args), each.kwargs)


def _edges(info: Any, device: str) -> Iterator[Sample]:
    """OpInfo's samples keep to tame numbers."""
    for dtype, numbers in _EDGES.items():
        if isinstance(info, UnaryUfuncInfo | BinaryUfuncInfo) and info.supports_dtype(
            dtype, device
        ):
            x = torch.tensor(numbers, dtype=dtype, device=device)
            keywords = info.sample_kwargs(device, dtype, x)[0]
            yield Sample(
                (x,) if isinstance(info, UnaryUfuncInfo) else (x[:, None], x), keywords, True
            )


def _failed(result: object) -> bool:
    return isinstance(result, Exception)


def _eager(info: Any, sample: Sample, widened: bool = False) -> Any:
    operands = sample.operands()
    if widened:
        operands = pytree.tree_map_only(
            torch.Tensor, lambda x: x.double() if x.is_floating_point() else x, operands
        )
    try:
        return info.op(*operands[0], **operands[1])
    except Exception as error:
        return error


def _compiled(info: Any, samples: Sequence[Sample], backend: str) -> list[Any]:
    """Each sample's result, or what it raised."""
    operator = info.op

    def call_each(calls: list[Any]) -> list[Any]:
        return [operator(*arguments, **keywords) for arguments, keywords in calls]

    torch.compiler.reset()
    try:
        function = torch.compile(call_each, backend=backend, dynamic=False)
        return list(function([sample.operands() for sample in samples]))
    except Exception as error:
        if len(samples) == 1:
            return [error]
    return [result for sample in samples for result in _compiled(info, [sample], backend)]


def _difference(info: Any, sample: Sample, result: Any) -> str | None:
    if _failed(result):
        return f"{type(result).__name__}: {str(result).strip()[:200]!r}"
    found, eager = pytree.tree_leaves(result), pytree.tree_leaves(_eager(info, sample))
    exact = pytree.tree_leaves(wide := _eager(info, sample, widened=True))
    for ours, theirs, truth in zip(found, eager, eager if _failed(wide) else exact, strict=True):
        if not isinstance(theirs, torch.Tensor) or theirs.layout != torch.strided:
            continue
        if (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
            return f"{ours.dtype}{list(ours.shape)} for {theirs.dtype}{list(theirs.shape)}"
        if places := (~_agrees(ours, theirs, truth, sample.at_edges)).nonzero().tolist():
            shown = [
                _show(sample, tuple(at), ours, theirs) for at in places[:: len(places) // 3 + 1]
            ]
            return f"{len(places)} of {ours.numel()} differ: {'; '.join(shown)}"
    return None


def _agrees(ours: Any, theirs: Any, truth: Any, relative: bool) -> Any:
    """A float agrees if it is near eager mode's, or about as near the f64 result as that is."""
    if not ours.is_floating_point():
        return torch.isclose(ours, theirs, equal_nan=True) if ours.is_complex() else ours == theirs
    tolerance = _TOLERANCES.get(ours.dtype, 0)
    floor = _LEAST_NORMAL if relative else tolerance
    ours, theirs = ours.double(), theirs.double()
    near = torch.isclose(ours, theirs, tolerance, floor, equal_nan=True)
    if truth.shape != ours.shape:
        return near
    no_worse = (ours - truth).abs() <= 2 * (theirs - truth).abs().nan_to_num(0, 0)
    return near | no_worse | torch.isclose(ours, truth.double(), tolerance, floor)


def _show(sample: Sample, at: tuple[int, ...], ours: Any, theirs: Any) -> str:
    where = [f"{x.expand(ours.shape)[at].item():g}" for x in sample.arguments if sample.at_edges]
    return f"{ours[at].item():.7g} for {theirs[at].item():.7g} at {' '.join(where) or list(at)}"
