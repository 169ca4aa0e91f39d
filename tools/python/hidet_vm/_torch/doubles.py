"""Keeps all the digits of an f64 graph's numbers, which its translation into ONNX rounds to f32.

Operators whose translations hide such numbers are decomposed. In other translations, the numbers
are restored. Any that is still rounded is found, so that its operator can be refused.
"""

import ctypes
import functools
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import onnx
import onnx_ir as ir
import torch

from hidet_vm._torch import nodes, private

aten = torch.ops.aten
Body: TypeAlias = ir.Graph | ir.Function

# An f32 that is a small multiple of this is taken to be what was meant.
_SHORT_FRACTION = 2**-10
_MOST_EXACT_INTEGER = 2**24


def _decomposed(target: Any, *arguments: Any, **keywords: Any) -> Any:
    if not any(getattr(each, "dtype", None) == torch.float64 for each in arguments):
        return NotImplemented
    rule = private.reference_decompositions.get(
        target, functools.partial(private.decompose, target)
    )
    return rule(*arguments, **keywords)


def _blend(target: Any, x: torch.Tensor, sizes: Any, aligned: bool, scales: Any) -> Any:
    """Some of eager mode's kernels ignore a scale that changes no size, and the rule does not."""
    grown = zip(x.shape[2:], scales or (), strict=False)
    if any(scale > 1 and nodes.traced_size(size) * (scale - 1) < 1 for size, scale in grown):
        return NotImplemented
    return _decomposed(target, x, sizes, aligned, scales)


def _rms_norm(x: torch.Tensor, shape: Any, weight: Any = None, eps: float | None = None) -> Any:
    if eps is not None or x.dtype != torch.float64:
        return NotImplemented
    return aten.rms_norm(x, shape, weight, torch.finfo(x.dtype).eps)


_BLENDS = (
    *(aten.upsample_linear1d, aten.upsample_bilinear2d),
    *(aten.upsample_trilinear3d, aten.upsample_bicubic2d),
)
_HIDING = (
    *(aten.addcdiv, aten.addcmul, aten.celu, aten.deg2rad, aten.rad2deg, aten.hardtanh),
    *(aten.linalg_vector_norm, aten.selu, aten.sinc, aten.special_sinc, aten.softplus),
    *_BLENDS,
)
DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    **{each.default: functools.partial(_decomposed, each.default) for each in _HIDING},
    **{each.vec: functools.partial(_blend, each.vec) for each in _BLENDS},
    aten.rms_norm.default: _rms_norm,
}


def restore(model: ir.Model) -> None:
    for body, node in list(_f64_nodes(model)):
        if node.op_type in ("Cast", "CastLike"):
            _restore_operand(body, node)
        elif node.op_type != "Constant" and node.op_identifier() not in model.functions:
            _restore_attributes(node)


def rounded(model: ir.Model) -> list[ir.Node]:
    def rounds(node: ir.Node) -> bool:
        if node.op_type == "Resize" and node.attributes.get_string("mode") != "nearest":
            return True  # Its weights are f32.
        called = model.functions.get(node.op_identifier(), ())
        inner = (each for each in called if "node" not in each.meta)
        return any(map(_is_rounded, node.attributes.values())) or any(map(rounds, inner))

    return [node for _, node in _f64_nodes(model) if rounds(node)]


def _f64_nodes(model: ir.Model) -> Iterator[tuple[Body, ir.Node]]:
    for body in (model.graph, *model.functions.values()):
        for node in body:
            # Operators of several types may share one constant.
            served = node.successors() if node.op_type == "Constant" else [node]
            if any("node" in each.meta and nodes.gives_f64(each.meta["node"]) for each in served):
                yield body, node


def _restore_operand(body: Body, cast: ir.Node) -> None:
    """The translation makes an f32 constant of a Python float, even to cast it to f64."""
    constant = cast.inputs[0] and ir.convenience.get_const_tensor(cast.inputs[0])
    if constant is None or constant.dtype != ir.DataType.FLOAT or len(constant.shape) > 0:
        return
    numbers = {
        each
        for each in nodes.arguments(cast.meta["node"]).values()
        if isinstance(each, float) and ctypes.c_float(each).value == constant.numpy().item()
    }
    if len(numbers) == 1:
        exact = ir.node("Constant", [], {"value": _double(numbers.pop())})
        body.insert_before(cast, exact)
        cast.replace_input_with(0, exact.outputs[0])


def _restore_attributes(node: ir.Node) -> None:
    """An ONNX file holds a float attribute as an f32. Our importer also takes a double tensor."""
    for name, attribute in list(node.attributes.items()):
        if attribute.type == ir.AttributeType.FLOAT:
            node.attributes[name] = ir.AttrTensor(name, _double(attribute.value))


def _double(number: float) -> ir.TensorProtocol:
    return ir.tensor(onnx.helper.make_tensor("", onnx.TensorProto.DOUBLE, [], [number]))


def _is_rounded(attribute: ir.Attr) -> bool:
    if attribute.is_ref():
        return False
    if attribute.type == ir.AttributeType.TENSOR and attribute.value.dtype == ir.DataType.FLOAT:
        numbers = attribute.value.numpy()
    elif attribute.type in (ir.AttributeType.FLOAT, ir.AttributeType.FLOATS):
        numbers = np.asarray(attribute.value)
    else:
        return False
    finite = np.abs(numbers[np.isfinite(numbers)])
    return bool((finite % _SHORT_FRACTION).any() or (finite > _MOST_EXACT_INTEGER).any())
