"""Chooses the weights to fold into a compiled file. The others are inputs, read where they lie.

An input is never out of date and takes no memory twice. A folded weight has to be checked at each
call, which reads all of it, so folding pays only where each call would else have to transform it.
"""

import enum
import re

import torch
from torch.fx import GraphModule, Node

from hidet_vm._torch import nodes, partition
from hidet_vm._torch.builder import Options

aten = torch.ops.aten

# The operators whose weights the compiler lays out anew, or merges into another's. A GPU's matmul
# reads a matrix as PyTorch stores it, while the CPU's wants it in panels.
_REPACKING = r"conv|batch_norm|lstm|gru|rnn"
_TRANSFORMING = {"cuda": _REPACKING, "cpu": _REPACKING + r"|linear\.|mm\.|matmul|einsum"}
_HALF_TYPES = {"f16": torch.float16, "bf16": torch.bfloat16}


class Role(enum.Enum):
    INPUT = enum.auto()
    FOLDED = enum.auto()
    LITERAL = enum.auto()  # As in `torch.tensor(0.5)`: folded too, and nothing can change it.


def roles(module: GraphModule, device: torch.device, options: Options) -> list[Role]:
    """One for each weight among the placeholders."""
    transformed = _transformed(module, _TRANSFORMING[device.type])

    def role(weight: Node) -> Role:
        if all(user.target is aten.lift_fresh_copy.default for user in weight.users):
            return Role.LITERAL
        if options.freeze:
            return Role.FOLDED
        if nodes.value(weight).device != device:
            return Role.INPUT  # A scalar on the host, which the device's checksum cannot read.
        folds = (
            options.save_dir is not None  # A saved file must run by itself.
            or weight in transformed
            or not nodes.value(weight).is_contiguous()
            or _is_narrowed(weight, options)
        )
        return Role.FOLDED if folds else Role.INPUT

    placeholders = module.graph.find_nodes(op="placeholder")
    return [role(node) for node in placeholders if partition.is_weight(node)]


def _transformed(module: GraphModule, operators: str) -> set[Node]:
    """What those operators' weights are made from, as by weight normalisation."""
    fixed: set[Node] = set()  # They depend on weights alone.
    for node in module.graph.nodes:
        computed = node.op == "call_function" and fixed.issuperset(node.all_input_nodes)
        if computed or partition.is_weight(node):
            fixed.add(node)
    found: set[Node] = set()
    for node in reversed(module.graph.nodes):
        if node in found or re.match(rf"aten\..*({operators})", str(node.target)):
            found.update(fixed.intersection(node.all_input_nodes))
    return found


def _is_narrowed(weight: Node, options: Options) -> bool:
    """Whether the options store it in fewer bits. That is no gain for a table of embeddings."""
    tensor = nodes.value(weight)
    if tensor.dim() < 2 or all(user.target is aten.embedding.default for user in weight.users):
        return False
    stored = _HALF_TYPES.get(options.dtype or "", tensor.dtype)
    return bool(tensor.is_floating_point() and (options.quantize or stored != tensor.dtype))
