"""Translates `interpolate`. PyTorch's own translation drops some scales and rounds others to f32.

Eager mode takes an output's size from the scale in f64, and then maps coordinates by the scale, not
by the ratio of the sizes. Where its kernels disagree among themselves, the call is left to it.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx_ir as ir
import torch
from onnxscript import opset23 as op

from hidet_vm._torch import private

aten = torch.ops.aten
Value = Any  # An ONNX value, which the operators of `op` record as they are called.
Scales = Sequence[float] | None

_FLOAT, _INT64 = ir.DataType.FLOAT, ir.DataType.INT64
_DENOMINATOR = 64  # A multiple of its reciprocal scales any size exactly in f32.


def _blend(
    kind: dict[str, Any], x: Value, sizes: Sequence[Any] | None, aligned: bool, scales: Scales
) -> Value:
    sizes, scales = _settle(x, sizes, scales, shortcuts=(1,))
    mapping = "align_corners" if aligned else "half_pixel"
    resize = functools.partial(op.Resize, x, None, coordinate_transformation_mode=mapping, **kind)
    if scales is None or aligned:
        return resize(None, op.Concat(op.Shape(x, end=2), _vector(x, sizes, scales), axis=0))
    if sizes is not None:
        scales = list(map(_nudge, x.shape[2:], sizes, scales))
    return resize(op.Constant(value_floats=[1.0, 1.0, *scales]))


def _nearest(x: Value, sizes: Sequence[Any] | None, scales: Scales) -> Value:
    """Where a coordinate is near a whole number, only eager mode's arithmetic picks its pixel."""
    sizes, scales = _settle(x, sizes, scales, shortcuts=(1, 2))
    ratios: Sequence[float | None] = list(map(_ratio, x.shape[2:], sizes or ()))
    ratios = scales or ratios
    if all(ratio and math.frexp(ratio)[0] == 0.5 for ratio in ratios):  # Powers of two.
        factors = op.Constant(value_floats=[1.0, 1.0, *ratios])
        exact = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return op.Resize(x, None, factors, mode="nearest", **exact)

    lengths, counts = op.Shape(x, start=2), _vector(x, sizes, scales)
    for axis in range(len(ratios)):
        length, count = (op.Gather(each, op.Constant(value_int=axis)) for each in (lengths, counts))
        if scales is None:
            step = op.Div(op.Cast(length, to=_FLOAT), op.Cast(count, to=_FLOAT))
        else:
            # Eager mode rounds it to f32 even for an f64 image, so it is no number to restore.
            exact = op.Constant(value=ir.tensor(1 / scales[axis], ir.DataType.DOUBLE))
            step = op.Cast(exact, to=_FLOAT)
        places = op.Cast(op.Range(op.Constant(value_int=0), count, 1), to=_FLOAT)
        picked = op.Min(op.Cast(op.Mul(places, step), to=_INT64), op.Sub(length, 1))
        x = op.Gather(x, picked, axis=axis + 2)
    return x


def _settle(
    x: Value, sizes: Sequence[Any] | None, scales: Scales, shortcuts: Sequence[int]
) -> tuple[Sequence[Any] | None, Scales]:
    """Gives the sizes if they can be known, and the scales unless they are the sizes' ratios.

    Some of eager mode's kernels ignore a scale if the ratio of the sizes is among `shortcuts`.
    """
    if not scales or all(scale is None for scale in scales):
        return sizes, None
    if not all(isinstance(scale, int | float) for scale in scales):
        raise NotImplementedError("a scale that varies")
    lengths = x.shape[2:]
    if not all(isinstance(each, int) for each in (*lengths, *(sizes or ()))):
        if any(scale * _DENOMINATOR % 1 for scale in scales):
            raise NotImplementedError(f"scales of {scales} for sizes that vary")
        return None, scales
    sizes = sizes or [int(length * scale) for length, scale in zip(lengths, scales, strict=True)]
    ratios = [_ratio(n, m) for n, m, s in zip(lengths, sizes, scales, strict=True) if n * s != m]
    if set(ratios) & set(shortcuts):
        raise NotImplementedError(f"eager mode's kernels differ on scales of {scales}")
    return sizes, scales if ratios else None


def _ratio(length: object, size: object) -> float | None:
    return size / length if isinstance(length, int) and isinstance(size, int) else None


def _vector(x: Value, sizes: Sequence[Any] | None, scales: Scales) -> Value:
    """The output's sizes, as a tensor."""
    if sizes is None:
        numerators = op.Constant(value_ints=[int(scale * _DENOMINATOR) for scale in scales or ()])
        return op.Div(op.Mul(op.Shape(x, start=2), numerators), _DENOMINATOR)
    each = (op.Constant(value_int=size) if isinstance(size, int) else size for size in sizes)
    return op.Concat(*(op.Reshape(size, [1]) for size in each), axis=0)


def _nudge(length: int, size: int, scale: float) -> float:
    """The scale or its neighbour in f32, so that ONNX works out the same size."""
    rounded = np.float32(scale)
    for near in (rounded, *np.nextafter(rounded, np.array([np.inf, 0], np.float32))):
        if int(np.float32(length) * near) == size:
            return float(near)
    raise NotImplementedError(f"a scale of {scale} does not take {length} to {size}")


def _blending(packet: Any, **kind: Any) -> dict[Any, Callable[..., Any]]:
    def by_list(x: Value, sizes: Any, aligned: bool, scales: Scales) -> Value:
        return _blend(kind, x, sizes, aligned, scales)

    def by_axis(x: Value, sizes: Any, aligned: bool, *scales: float) -> Value:
        return _blend(kind, x, sizes, aligned, scales)

    return {packet.vec: by_list, packet.default: by_axis}


def _picking(packet: Any) -> dict[Any, Callable[..., Any]]:
    def by_axis(x: Value, sizes: Any, *scales: float) -> Value:
        return _nearest(x, sizes, scales)

    return {packet.vec: _nearest, packet.default: by_axis}


_ANTIALIASED = {"antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5}

TRANSLATIONS = {
    **_picking(aten.upsample_nearest1d),
    **_picking(aten.upsample_nearest2d),
    **_picking(aten.upsample_nearest3d),
    **_blending(aten.upsample_linear1d, mode="linear"),
    **_blending(aten.upsample_bilinear2d, mode="linear"),
    **_blending(aten.upsample_trilinear3d, mode="linear"),
    **_blending(aten.upsample_bicubic2d, mode="cubic"),
    **_blending(private.BILINEAR_ANTIALIASED, mode="linear", **_ANTIALIASED),
    **_blending(private.BICUBIC_ANTIALIASED, mode="cubic", **_ANTIALIASED),
}
