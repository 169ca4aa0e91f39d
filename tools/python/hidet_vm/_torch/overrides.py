"""Where PyTorch's translation into ONNX gives what we cannot import, or not eager mode's result.

A decomposition that returns NotImplemented leaves its operator as it is.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
import onnxscript
import torch
from onnxscript import opset23 as op
from torch.fx.experimental.symbolic_shapes import statically_known_true

from hidet_vm._torch import doubles, formulas, interpolation, private

aten = torch.ops.aten
Value = Any  # An ONNX value, which the operators of `op` record as they are called.


def _split_with_sizes(x: torch.Tensor, sizes: Sequence[int], dim: int = 0) -> list[torch.Tensor]:
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [aten.slice.Tensor(x, dim, start, end) for start, end in bounds]


def _split(x: torch.Tensor, size: int, dim: int = 0) -> list[torch.Tensor]:
    count = max(1, int((x.size(dim) + size - 1) // size)) if size else 1
    return _split_with_sizes(x, [size] * (count - 1) + [x.size(dim) - size * (count - 1)], dim)


def _unbind(x: torch.Tensor, dim: int = 0) -> list[torch.Tensor]:
    return [x.select(dim, index) for index in range(x.size(dim))]


def _mean(
    x: torch.Tensor,
    dim: list[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Any:
    sizes = [x.size(axis) for axis in dim] if dim and x.dim() else x.shape
    if not all(statically_known_true(size > 0) for size in sizes):  # ONNX's mean of nothing is 0.
        total = x.sum(dim, keepdim, dtype=torch.promote_types(dtype or x.dtype, torch.float32))
        return (total / math.prod(sizes)).to(dtype or x.dtype)
    if dtype is None and (dim or x.dim() == 0):
        return NotImplemented
    return x.to(dtype or x.dtype).mean(dim or list(range(x.dim())), keepdim)


def _variance(x: torch.Tensor, dims: list[int], correction: float | None = 1, **_: Any) -> Any:
    """The translation gives 0, or a negative number, where no degree of freedom is left."""
    count = math.prod(x.size(axis) for axis in dims)
    freedom = count - (1 if correction is None else correction)
    if statically_known_true(count > 0) and statically_known_true(freedom > 0):
        return NotImplemented
    centred = x - x.sum(dims, keepdim=True) / count
    return centred.square().sum(dims) / torch.sym_max(freedom, 0)


def _accumulate(reduce: Any, x: torch.Tensor, *axes: Any, dtype: torch.dtype | None = None) -> Any:
    """The translation keeps to the operand's type until the end."""
    dtype = dtype or (x.dtype if x.is_floating_point() or x.is_complex() else torch.int64)
    return NotImplemented if dtype == x.dtype else reduce(x.to(dtype), *axes, dtype=dtype)


def _add_product(
    multiply: Any, addend: Any, a: Any, b: Any, *, beta: Any = 1, alpha: Any = 1
) -> Any:
    """With a `beta` of 0 the addend is not read, and often comes from `torch.empty`."""
    if beta == 0:
        return multiply(a, b) * alpha
    if a.dtype == torch.float64:  # The translation would round the factors to f32.
        return multiply(a, b) * alpha + addend * beta
    return NotImplemented


def _arange(start: Any, end: Any, step: Any = 1, *, dtype: Any = None, **place: Any) -> Any:
    """The translation counts and steps in f32."""
    kinds = {type(start), type(end), type(step)}
    dtype = dtype or torch.get_default_dtype()
    if kinds not in ({float}, {int, float}) or not dtype.is_floating_point:
        return NotImplemented
    steps = torch.arange(math.ceil((end - start) / step), device=place.get("device"))
    return (steps.double() * step + start).to(dtype)


def _window(
    terms: Sequence[float], length: Any, periodic: bool = True, *, dtype: Any = None, **place: Any
) -> torch.Tensor:
    """ONNX's Hamming window has other terms, and its windows of one element are not 1."""
    steps = torch.arange(length, device=place.get("device")).double()
    period = steps.new_full((), length if periodic else length - 1)
    waves = (term * (steps * (2 * math.pi * k) / period).cos() for k, term in enumerate(terms))
    window = torch.where(period + (not periodic) == 1, 1, functools.reduce(torch.add, waves))
    return window.to(dtype or torch.get_default_dtype())


def _instance_norm(x: Any, weight: Any, bias: Any, mean: Any, variance: Any, *more: Any) -> Any:
    """In training it updates the running statistics."""
    if mean is None or not more[0]:
        return NotImplemented
    return private.decompose(aten.instance_norm.default, x, weight, bias, mean, variance, *more)


def _extreme(reduce: Any, x: torch.Tensor, dim: Sequence[int] = (), keepdim: bool = False) -> Any:
    if x.dim() == 0:
        return x.clone()
    return NotImplemented if dim else reduce(x, list(range(x.dim())), keepdim)


def _position(find: Any, x: torch.Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if dim is not None:
        return NotImplemented
    return find(x.reshape(-1), 0).reshape([1] * x.dim() if keepdim else [])


def _einsum(equation: str, operands: Sequence[torch.Tensor], **path: Any) -> Any:
    """Of one operand, the result may be a view."""
    if len(operands) > 1:
        return NotImplemented
    return private.decompose(aten.einsum.default, equation, operands, **path)


def _copy(destination: Value, source: Value, non_blocking: bool = False) -> Value:
    return op.Expand(op.CastLike(source, destination), op.Shape(destination))


def _unary(op_type: str) -> Callable[[Value], Value]:
    """For an operator that is newer than `op`."""

    def record(x: Value) -> Value:
        node = ir.Node("", op_type, [x])
        onnxscript.evaluator.default().nodes.append(node)
        return op.Identity(node.outputs[0])

    return record


def _attention(
    query: Value,
    key: Value,
    value: Value,
    attn_mask: Value | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Value:
    """One Attention node, for operands of any rank up to four."""
    rank = max(len(operand.shape) for operand in (query, key, value))
    if rank > 4 or scale == 0:
        raise NotImplementedError("more than two batch axes, or a scale of 0")

    def four_axes(x: Value) -> Value:
        return x if len(x.shape) == 4 else op.Unsqueeze(x, list(range(4 - len(x.shape))))

    operands = [four_axes(operand) for operand in (query, key, value)]
    if attn_mask is not None:
        # ONNX would take a mask of one column to hide all the other keys.
        keys = op.Shape(key, start=-2, end=-1)
        operands.append(op.Expand(four_axes(attn_mask), keys))
    if scale is None and isinstance(query.shape[-1], int):
        scale = 1 / math.sqrt(query.shape[-1])
    result = op.Attention(*operands, is_causal=int(is_causal), scale=scale)[0]
    return result if rank == 4 else op.Squeeze(result, list(range(4 - rank)))


_WINDOWS = {
    aten.hann_window: (0.5, -0.5),
    aten.hamming_window: (0.54, -0.46),
    aten.blackman_window: (0.42, -0.5, 0.08),
}

DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    # These would become ONNX sequences.
    aten.split.Tensor: _split,
    aten.unsafe_split.Tensor: _split,
    aten.split_with_sizes.default: _split_with_sizes,
    aten.unbind.int: _unbind,
    # These would differ for some arguments.
    aten.einsum.default: _einsum,
    aten.mean.default: _mean,
    aten.mean.dim: _mean,
    torch.ops.prims.var.default: _variance,
    aten.instance_norm.default: _instance_norm,
    aten.arange.default: functools.partial(_arange, 0),
    aten.arange.start: _arange,
    aten.arange.start_step: _arange,
    aten.addmm.default: functools.partial(_add_product, torch.mm),
    aten.addmv.default: functools.partial(_add_product, torch.mv),
    aten.baddbmm.default: functools.partial(_add_product, torch.bmm),
    aten.addbmm.default: functools.partial(_add_product, lambda a, b: a.bmm(b).sum(0)),
    **{
        each: functools.partial(_accumulate, each)
        for each in (aten.sum.default, aten.sum.dim_IntList, aten.prod.dim_int, aten.cumsum.default)
    },
    **{each: functools.partial(_extreme, each) for each in (aten.amax.default, aten.amin.default)},
    **{
        each: functools.partial(_position, each)
        for each in (aten.argmax.default, aten.argmin.default)
    },
    **{
        each: functools.partial(_window, terms)
        for window, terms in _WINDOWS.items()
        for each in (window.default, window.periodic)
    },
    **formulas.DECOMPOSITIONS,
    **doubles.DECOMPOSITIONS,
}

# PyTorch's own decompositions serve better than the translations of these.
UNTRANSLATED = (
    *(aten.logaddexp.default, aten.logaddexp2.default, aten.log_sigmoid.default),
    *(aten.where.Scalar, aten.where.ScalarOther, aten.where.ScalarSelf),
    *(aten.special_expm1.default, aten.special_erfcx.default),
    *(aten.isclose.default, aten.heaviside.default, aten.cross_entropy_loss.default),
    private.TRAINING_BATCH_NORM,  # The translation takes it to be in eval mode.
    # These may return their argument, through which it can then be changed.
    aten.type_as.default,
    *(aten.atleast_1d.Sequence, aten.atleast_2d.Sequence, aten.atleast_3d.Sequence),
)

# Neither the translation nor a decomposition gives eager mode's numbers.
LEFT = (aten.logcumsumexp.default, aten.histc.default, aten.angle.default)

TRANSLATIONS: dict[Any, Callable[..., Any]] = {
    aten.copy.default: _copy,
    aten.expm1.default: _unary("Expm1"),
    aten.log1p.default: _unary("Log1p"),
    aten.scaled_dot_product_attention.default: _attention,
    **interpolation.TRANSLATIONS,
}


def ignored_argument(arguments: dict[str, Any], target: Any) -> str | None:
    """An argument of the call that its translation would drop without a word."""
    if arguments.get("divisor_override"):
        return "divisor_override"
    if target is aten.scatter_reduce.two and arguments["reduce"] == "mean":
        return "reduce='mean'"
    return None
