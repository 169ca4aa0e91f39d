"""Elementwise operators whose translation into ONNX is a formula that fails for some numbers."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten
prims = torch.ops.prims


def _widened(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Has it take tensors of the result's type or, for a half type, of f32, as eager mode does."""

    def call(*operands: Any) -> Tensor:
        dtype = torch.result_type(operands[0], operands[-1])
        inner = torch.promote_types(dtype, torch.float32) if dtype.is_floating_point else dtype
        device = max(filter(torch.is_tensor, operands), key=Tensor.dim).device
        tensors = (
            each.to(inner)
            if torch.is_tensor(each)
            else torch.full((), each, dtype=inner, device=device)
            for each in operands
        )
        return formula(*tensors).to(dtype)

    return call


def _of_floats(formula: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Any]:
    def call(x: Tensor) -> Any:
        return (
            NotImplemented if x.is_complex() else _widened(formula)(x.to(torch.result_type(x, 1.0)))
        )

    return call


def _signbit(x: Tensor) -> Tensor:
    return (x < 0) | (x.reciprocal() < 0) if x.is_floating_point() else x < 0


def _floating(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """As `_widened`, for a binary operator that gives floats even of integers."""

    def call(*operands: Any) -> Tensor:
        if not torch.result_type(*operands).is_floating_point:
            dtype = torch.get_default_dtype()
            operands = tuple(each.to(dtype) if torch.is_tensor(each) else each for each in operands)
        return _widened(formula)(*operands)

    return call


def _copysign(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(_signbit(y), -x.abs(), x.abs())


def _xlogy(x: Tensor, y: Tensor) -> Tensor:
    return torch.where((x == 0) & ~y.isnan(), 0.0, x * y.log())


def _sign(x: Tensor) -> Any:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype) if x.is_floating_point() else NotImplemented


def _atan2(y: Tensor, x: Tensor) -> Tensor:
    slope = torch.where((x == 0) & (y == 0), 0.0, y / x)
    slope = torch.where(x.isinf() & y.isinf(), x.sign() * y.sign(), slope)
    angle = slope.atan()
    opposite = torch.where(_signbit(y), angle - math.pi, angle + math.pi)
    return torch.where(_signbit(x), opposite, angle)


def _opposes(rest: Tensor, divisor: Tensor) -> Tensor:
    return (rest != 0) & ((rest < 0) != (divisor < 0))


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    rest = x.fmod(y)
    return torch.where(_opposes(rest, y), rest + y, rest)


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    """It goes by the exact remainder, since x / y may round up to a whole number."""
    rest = x.fmod(y)
    if not x.is_floating_point():
        return prims.div(*torch.broadcast_tensors(x, y)) - _opposes(rest, y).to(x.dtype)
    quotient = (x - rest) / y - _opposes(rest, y).to(x.dtype)
    return torch.where(y == 0, x / y, quotient.round())


def _divide(x: Any, y: Any, *, rounding_mode: str | None = None) -> Any:
    """The translation divides integers in f32."""
    if rounding_mode == "floor":
        return torch.floor_divide(x, y)
    if rounding_mode is None or torch.result_type(x, y).is_floating_point:
        return NotImplemented
    return _widened(lambda x, y: prims.div(*torch.broadcast_tensors(x, y)))(x, y)


def _erfc(x: Tensor) -> Tensor:
    """1 - erf(x) loses its digits as x grows. From 1 on, this applies the trapezoidal rule to
    erfc(x) = x / pi * exp(-x^2) * the integral over all t of exp(-t^2) / (t^2 + x^2)."""
    step, nodes = 0.5, 13 if x.dtype == torch.float64 else 9
    far = x.clamp(1, 30)
    square = far * far
    total = 0.5 / square
    for t in (step * node for node in range(1, nodes)):
        total = total + math.exp(-t * t) / (square + t * t)
    # The integrand's poles count while they lie within pi / step of the real axis.
    poles = torch.where(far < math.pi / step, 2 / (1 - (far * (2 * math.pi / step)).exp()), 0)
    tail = far * total * (2 * step / math.pi) * (-square).exp() + poles
    return torch.where(x >= 1, tail, 1 - x.erf())


def _logarithm(base: int, x: Tensor) -> Tensor:
    """It is whole for a power of the base, as a `floor` after it expects."""
    near = x.log() / math.log(base)
    return torch.where(base ** near.round() == x, near.round(), near)


def _logit(x: Tensor, eps: float | None = None) -> Any:
    """The translation clamps NaN too."""
    if eps is None:
        return NotImplemented
    return _of_floats(lambda x: torch.where(x < eps, eps, x.clamp(max=1 - eps)).logit())(x)


def _may_exceed_f16(number: Any) -> bool:
    if not isinstance(number, int | float):
        return isinstance(number, torch.SymInt | torch.SymFloat)
    limits = torch.finfo(torch.float16)
    return number != 0 and math.isfinite(number) and not limits.tiny <= abs(number) <= limits.max


def _arithmetic(operator: Any, x: Any, y: Any, **alpha: Any) -> Any:
    """ONNX rounds a number to the tensor's type, and has no sum of bools."""
    if not isinstance(x, Tensor):
        return NotImplemented
    if x.dtype == torch.float16 and _may_exceed_f16(y):
        return operator(x.float(), y, **alpha).half()
    if (
        operator is aten.add.Tensor
        and not alpha
        and x.dtype == getattr(y, "dtype", 0) == torch.bool
    ):
        return x | y
    return NotImplemented


def _each(rule: Callable[..., Any], *operators: Any) -> dict[Any, Callable[..., Any]]:
    return dict.fromkeys(operators, rule)


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.atan2.default: _atan2,
    aten.log_sigmoid_forward.default: lambda x: (-torch.nn.functional.softplus(-x), x.new_empty(0)),
    aten.log2.default: _of_floats(functools.partial(_logarithm, 2)),
    aten.log10.default: _of_floats(functools.partial(_logarithm, 10)),
    aten.logit.default: _logit,
    **_each(_floating(_copysign), aten.copysign.Tensor, aten.copysign.Scalar),
    **_each(_floating(_xlogy), aten.xlogy.Tensor, aten.xlogy.Scalar_Self, aten.xlogy.Scalar_Other),
    aten.sign.default: _sign,
    aten.signbit.default: _signbit,
    **_each(_of_floats(_erfc), aten.erfc.default, aten.special_erfc.default),
    **_each(_divide, aten.div.Tensor_mode, aten.div.Scalar_mode),
    **_each(_widened(_floor_divide), aten.floor_divide.default, aten.floor_divide.Scalar),
    **_each(
        _widened(_remainder),
        *(aten.remainder.Tensor, aten.remainder.Scalar, aten.remainder.Scalar_Tensor),
    ),
    **{
        each: functools.partial(_arithmetic, each)
        for each in (aten.add.Tensor, aten.sub.Tensor, aten.mul.Tensor, aten.div.Tensor)
    },
}
