"""What an FX node of ATen operators is, going by its operator and its traced value."""

import operator
import re
from typing import Any

import torch
from torch.fx import Node

from hidet_vm._torch import private

SCALARS = (torch.SymInt, torch.SymFloat, torch.SymBool, int, float)
_UNKNOWN_SIZE = 128  # Stands for a size that depends on data.


def value(node: Node) -> Any:
    return node.meta.get("val")


def tensors(node: Node) -> list[torch.Tensor]:
    return list(filter(torch.is_tensor, private.pytree.tree_leaves(value(node))))


def gives_f64(node: Node) -> bool:
    return any(each.dtype == torch.float64 for each in tensors(node))


def traced_size(size: int | torch.SymInt) -> int:
    """The size in the call that was traced. Unlike int(), this makes no guard."""
    if isinstance(size, int):
        return size
    return _UNKNOWN_SIZE if size.node.hint is None else int(size.node.hint)


def axis_order(tensor: torch.Tensor) -> list[int] | None:
    """The axes from outermost to innermost in memory, or None if that is row-major."""
    order = sorted(range(tensor.dim()), key=lambda axis: -traced_size(tensor.stride(axis)))
    long_axes = [axis for axis in order if traced_size(tensor.size(axis)) > 1]
    return None if long_axes == sorted(long_axes) else order


def may_overlap(tensor: torch.Tensor) -> bool:
    """Whether two of its elements may share memory, as after `expand` or `unfold`."""
    steps, sizes = map(traced_size, tensor.stride()), map(traced_size, tensor.shape)
    reach = 0
    for step, size in sorted(zip(steps, sizes, strict=True)):
        if size > 1 and step <= reach:
            return True
        reach += step * (size - 1)
    return False


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.args[0])
    return isinstance(node.target, private.OpOverload) and bool(node.target.is_view)


def base(node: Node) -> Node:
    while is_view(node):
        node = node.args[0]
    return node


def is_size_arithmetic(node: Node) -> bool:
    if node.op != "call_function" or not isinstance(value(node), SCALARS):
        return False
    reads_size = node.target in (torch.ops.aten.sym_size.int, torch.ops.aten.sym_numel.default)
    return reads_size or all(isinstance(value(each), SCALARS) for each in node.all_input_nodes)


def arguments(node: Node) -> dict[str, Any]:
    """By name, with the defaults filled in."""
    schema = getattr(private.schema(node.target), "arguments", ())
    named = {argument.name: argument.default_value for argument in schema}
    return {**named, **dict(zip(named, node.args, strict=False)), **node.kwargs}


def is_random(node: Node) -> bool:
    if torch.Tag.nondeterministic_seeded not in getattr(node.target, "tags", ()):
        return False
    switches = ("dropout_p", "dropout", "train")
    return not any(arguments(node).get(switch) in (0, False) for switch in switches)


def source_line(node: Node) -> str:
    """As in " at model.py:12", or empty if it is unknown."""
    frames = re.findall(r'File "(.+?)", line (\d+)', node.meta.get("stack_trace") or "")
    return " at {}:{}".format(*frames[-1]) if frames else ""
