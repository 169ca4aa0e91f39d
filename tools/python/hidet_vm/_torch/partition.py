"""Cuts a functional ATen graph into parts that we compile, and operators that PyTorch runs.

Views and arithmetic on sizes cost nothing, so they belong to no part: each graph that needs one
has its own copy. A part thus takes and gives whole tensors, and outputs alias as they do in eager
mode.
"""

import collections
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from hidet_vm._torch import nodes, private, report, translation

# Keys of a node's `meta`.
WEIGHT = "hidet_vm_weight"  # The placeholder seldom changes from call to call.
NAME = "hidet_vm_name"  # What the user calls the placeholder.
REFUSAL = "hidet_vm_refusal"  # Why the node failed to compile.

aten = torch.ops.aten
_CPU = torch.device("cpu")
_SIZE_CHECKS = (
    private.SIZE_ASSERTION,
    aten.sym_constrain_range.default,
    aten.sym_constrain_range_for_size.default,
)

# Given a part's graph, whose placeholders are its inputs and then its weights, and its device.
# Returns a function of those two tuples.
MakePart = Callable[[GraphModule, torch.device], Callable[..., Any]]


def partition(module: GraphModule, make_part: MakePart) -> Callable[..., Any]:
    """A function that does what `module` does."""
    graph = module.graph
    for node in graph.find_nodes(op="call_function", target=private.METADATA_ASSERTION):
        graph.erase_node(node)  # Dynamo's guards have settled it.
    calls = [node for node in graph.nodes if node.op == "call_function"]
    device = _main_device(calls)
    reasons = _reasons(calls, device)
    report.operators(
        {node: why for node, why in reasons.items() if node.target not in _SIZE_CHECKS}
    )
    free = {node for node in calls if node not in reasons and _is_free(node, device)}
    free -= _views_to_compile(graph, set(calls) - free - set(reasons))
    stages = _stages(calls, free, set(reasons))

    outer = _Copier(free, lambda node: outer.graph.node_copy(node))
    for node in graph.find_nodes(op="placeholder"):
        outer(node)
    for number, members in sorted(stages.items()):
        if number % 2 == 0:
            for node in members:
                outer.copy(node)
            continue
        part, inputs, weights, results = _extract(members, free)
        if results:
            arguments = (tuple(map(outer, inputs)), tuple(map(outer, weights)))
            call = outer.graph.call_function(make_part(part, device), arguments)
            for index, node in enumerate(results):
                outer.copies[node] = outer.graph.call_function(operator.getitem, (call, index))
    outer.copy(graph.output_node())
    forward: Callable[..., Any] = GraphModule(module, outer.graph).forward
    return forward


def is_weight(node: Node) -> bool:
    return node.op == "get_attr" or bool(node.meta.get(WEIGHT))


def _main_device(calls: list[Node]) -> torch.device:
    devices = (tensor.device for node in calls for tensor in nodes.tensors(node))
    gpus = collections.Counter(device for device in devices if device.type == "cuda")
    return gpus.most_common(1)[0][0] if gpus else _CPU


def _is_host_scalar(tensor: torch.Tensor) -> bool:
    return bool(tensor.dim() == 0 and tensor.device == _CPU)


def _is_free(node: Node, device: torch.device) -> bool:
    if node.target is operator.getitem:
        return nodes.is_view(node)
    # Dynamo passes a float that varies as a scalar on the host, whatever the graph's device.
    on_host = device != _CPU and isinstance(nodes.value(node), torch.Tensor)
    on_host = on_host and _is_host_scalar(nodes.value(node))
    return on_host or nodes.is_view(node) or nodes.is_size_arithmetic(node)


def _reasons(calls: list[Node], device: torch.device) -> dict[Node, str]:
    """The nodes that are left to PyTorch."""
    reasons: dict[Node, str] = {}
    for node in calls:
        if node.target is operator.getitem:
            if node.args[0] in reasons:
                reasons[node] = reasons[node.args[0]]
        elif reason := node.meta.get(REFUSAL) or _reason(node, device):
            reasons[node] = reason
        if "as_strided" in str(node.target):
            base = nodes.base(node.args[0])
            base = base.args[0] if base.target is operator.getitem else base
            if base.op == "call_function":
                reasons.setdefault(base, "as_strided depends on the layout of its result")
    return reasons


def _reason(node: Node, device: torch.device) -> str | None:
    if nodes.is_size_arithmetic(node):
        return None
    if isinstance(node.target, private.HigherOrderOperator):
        return "it is control flow, or changes its arguments"
    if node.meta.get("unbacked_bindings") or isinstance(nodes.value(node), nodes.SCALARS):
        return "it gives a size or a number that depends on the data"
    for tensor in (t for each in (node, *node.all_input_nodes) for t in nodes.tensors(each)):
        if tensor.device != device and not _is_host_scalar(tensor):
            return f"it uses {tensor.device}, and the graph is compiled for {device}"
    if device != _CPU and any(tensor.device == _CPU for tensor in nodes.tensors(node)):
        operands = (tensor for each in node.all_input_nodes for tensor in nodes.tensors(each))
        if not all(map(_is_host_scalar, operands)) or not isinstance(
            nodes.value(node), torch.Tensor
        ):
            return "it gives a scalar on the host"
    return translation.obstacle(node)


def _views_to_compile(graph: Graph, compiled: set[Node]) -> set[Node]:
    """The outputs that are the only view of a compiled tensor. A saved file should give these."""
    views = collections.defaultdict(list)
    for node in graph.output_node().all_input_nodes:
        views[nodes.base(node)].append(node)
    return {
        node
        for base, (node, *others) in views.items()
        if base in compiled and not others and node.target is not operator.getitem
        if not any(map(nodes.may_overlap, nodes.tensors(node)))
    }


def _stages(calls: list[Node], free: set[Node], left: set[Node]) -> dict[int, list[Node]]:
    """PyTorch runs the even stages and we the odd. A node joins the first that it can."""
    number: dict[Node, int] = collections.defaultdict(int)
    stages = collections.defaultdict(list)
    last_left = 0  # PyTorch's nodes keep their order, for they may draw numbers or have effects.
    for node in calls:
        ready = max((number[each] for each in node.all_input_nodes), default=0)
        if node in free or node.target is operator.getitem:
            number[node] = ready
        elif node in left:
            number[node] = last_left = max(last_left, ready + ready % 2)
        else:
            number[node] = ready | 1
        if node not in free:
            stages[number[node]].append(node)
    return stages


class _Copier:
    """Copies nodes into a new graph, with the free nodes that they need."""

    def __init__(self, free: set[Node], outside: Callable[[Node], Node]) -> None:
        self.graph = Graph()
        self.copies: dict[Node, Node] = {}
        self._free = free
        self._outside = outside

    def __call__(self, node: Node) -> Node:
        if node not in self.copies:
            self.copies[node] = self.copy(node) if node in self._free else self._outside(node)
        return self.copies[node]

    def copy(self, node: Node) -> Node:
        for operand in node.all_input_nodes:
            self(operand)
        self.copies[node] = self.graph.node_copy(node, self.copies.__getitem__)
        return self.copies[node]


def _extract(
    members: list[Node], free: set[Node]
) -> tuple[GraphModule, list[Node], list[Node], list[Node]]:
    """The members as a graph, with the nodes that are its inputs, weights and results."""
    inside = set(members)
    needed = _needed(members, free)
    tensors = [node for node in needed if isinstance(nodes.value(node), torch.Tensor)]
    axes = {
        size.node.expr: (node, axis)
        for node in reversed(tensors)
        for axis, size in enumerate(nodes.value(node).shape)
        if isinstance(size, torch.SymInt)
    }
    # A size that is read off an input is a symbol to the compiler, where a number would be data.
    sizes = {
        node: axes[nodes.value(node).node.expr]
        for node in needed
        if isinstance(nodes.value(node), torch.SymInt) and nodes.value(node).node.expr in axes
    }
    inputs = [node for node in needed if node not in sizes and not is_weight(node)]
    weights = [node for node in needed if is_weight(node)]

    def read_size(node: Node) -> Node:
        tensor, axis = sizes[node]
        size = part.graph.call_function(aten.sym_size.int, (part(tensor), axis))
        size.meta["val"] = nodes.value(node)
        return size

    part = _Copier(free, read_size)
    for node in inputs + weights:
        part.copies[node] = part.graph.placeholder(node.name)
        part.copies[node].meta = node.meta | {WEIGHT: is_weight(node)}
    for node in members:
        part.copy(node)

    def escapes(node: Node) -> bool:
        return any(escapes(user) if user in free else user not in inside for user in node.users)

    results = [node for node in members if escapes(node)]
    part.graph.output([part(node) for node in results])
    return GraphModule({}, part.graph), inputs, weights, results


def _needed(members: list[Node], free: set[Node]) -> list[Node]:
    """What the members use from outside, directly or through free nodes, in the graph's order."""
    seen, pending = set(members), list(members)
    while pending:
        for operand in pending.pop().all_input_nodes:
            if operand not in seen:
                seen.add(operand)
                if operand in free:
                    pending.append(operand)
    return sorted(seen - free - set(members))
