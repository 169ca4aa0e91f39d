"""Tells the user what the backend leaves to PyTorch."""

import collections
import functools
import operator
import warnings

from torch.fx import GraphModule, Node

from hidet_vm._errors import FallbackWarning
from hidet_vm._torch import nodes, private


def operators(reasons: dict[Node, str]) -> None:
    alike = collections.defaultdict(list)
    for node, reason in reasons.items():
        if node.target is not operator.getitem:
            alike[node.target, reason].append(node)
    for (target, reason), (first, *_) in alike.items():
        name = private.display_name(target)
        once(f"{name}{nodes.source_line(first)} runs in PyTorch: {reason}")


def graph(module: GraphModule, reason: str) -> None:
    lines = (nodes.source_line(node) for node in module.graph.nodes if node.op != "placeholder")
    once(f"the graph{next(filter(None, lines), '')} runs in PyTorch: {reason}")


@functools.cache
def once(message: str) -> None:
    """Python's own record of what it has shown is reset whenever Dynamo compiles."""
    warnings.warn(f"hidet_vm: {message}", FallbackWarning, stacklevel=1)
