"""PyTorch's translation of ATen graphs into ONNX.

`torch.onnx.export` would trace a graph twice more, and lose the symbols that Dynamo guards, so this
calls its stages one by one.
"""

import contextlib
import copy
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import onnx
import onnx_ir as ir
import torch
from onnx_ir.passes import common as onnx_passes
from torch.fx import GraphModule, Node

from hidet_vm import _abi
from hidet_vm._errors import Error
from hidet_vm._torch import doubles, nodes, operators, overrides, private

_OPSET = 23
_IR_VERSION = 10
_DTYPES = {getattr(torch, name) for name in _abi.DTYPES}

aten = torch.ops.aten
# These take no negative index, and become one of _INDEXING.
_UNSIGNED = (
    *(aten.embedding, aten.index_select, aten.gather),
    *(aten.scatter, aten.scatter_add, aten.scatter_reduce),
)
_INDEXING = ("Gather", "GatherElements", "ScatterElements")
_NO_INDEX = 2**62

Table = dict[Any, Callable[..., Any]]


@functools.cache
def _aten_registry() -> Any:
    registry = private.OnnxRegistry.from_torchlib(_OPSET)
    for target in (*overrides.UNTRANSLATED, *overrides.LEFT):
        registry.functions.pop(target.name(), None)
    for target, function in overrides.TRANSLATIONS.items():
        registry.register_op(target, function)
    return registry


def _registry() -> Any:
    registry = copy.copy(_aten_registry())
    registry.functions = {key: list(each) for key, each in registry.functions.items()}
    for target, function in operators.translations().items():
        registry.register_op(target, function)
    return registry


@functools.cache
def _translated_operators() -> frozenset[Any]:
    return frozenset(private.translated_overloads(_aten_registry()))


@functools.cache
def decompositions() -> Table:
    """Rewrites operators that have no translation into some that do."""
    table = private.decomposition_table(_translated_operators())
    # PyTorch runs random operators, and must draw as it does in eager mode.
    seeded = torch.Tag.nondeterministic_seeded
    kept = {
        op: rule
        for op, rule in table.items()
        if op not in overrides.LEFT
        if seeded not in op.tags or private.is_preservable_composite(op)
    }
    del kept[aten.lift_fresh.default]  # It marks a constant, which tracing must see.
    return kept | overrides.DECOMPOSITIONS


@contextlib.contextmanager
def tracing() -> Iterator[Table]:
    """Gives AOTAutograd's decompositions, and meanwhile keeps it from taking apart composite
    operators that have a translation, such as `linear` and attention."""
    whole = {
        op: overrides.DECOMPOSITIONS.get(op, private.preserve_composite)
        for op in _translated_operators()
        if isinstance(op, private.OpOverload) and private.is_preservable_composite(op)
    }
    table = {
        op: rule
        for op, rule in decompositions().items()
        if not private.is_preservable_composite(op)
    }
    with private.override_composites(whole):
        yield table


def obstacle(node: Node) -> str | None:
    """Why the node cannot be compiled, as far as that is known without trying."""
    if nodes.is_random(node):
        return "it draws random numbers"
    for tensor in (t for each in (node, *node.all_input_nodes) for t in nodes.tensors(each)):
        if tensor.dtype not in _DTYPES:
            return f"{tensor.dtype} is not supported"
        if tensor.layout != torch.strided or tensor.is_neg():
            return "only plain dense tensors are supported"
    if argument := overrides.ignored_argument(nodes.arguments(node), node.target):
        return f"{argument} has no translation into ONNX"
    if nodes.gives_f64(node) and any(
        isinstance(nodes.value(each), torch.SymFloat) for each in node.all_input_nodes
    ):
        return "a float that varies would have only the digits of f32"
    if "as_strided" in str(node.target):
        return "it depends on the layout of memory"
    if (
        not _aten_registry().is_registered(node.target)
        and node.target not in operators.translations()
    ):
        return "it has no translation into ONNX"
    return None


def translate(
    module: GraphModule, inputs: Sequence[str], outputs: Sequence[str]
) -> onnx.ModelProto:
    """A model with those names for the placeholders and the results. `module` is rewritten."""
    try:
        private.insert_type_promotions(module)
        model = _translate_modules(private.remove_assertions(module))
    except Exception as error:
        raise Error(_describe(error), "unsupported") from error

    doubles.restore(model)
    graph = model.graph
    for body in (graph, *model.functions.values()):
        _forbid_negative_indices(body)
    for index, node in enumerate(graph):
        if "node" in node.meta:
            node.name = f"{node.meta['node'].name}#{index}"
        node.metadata_props.clear()
    for index, name in enumerate(outputs):
        result = graph.outputs[index]
        copied = ir.Value(name=name, type=result.type, shape=result.shape)
        graph.append(ir.Node("", "Identity", [result], outputs=[copied]))
        graph.outputs[index] = copied
    for value, name in zip(graph.inputs, inputs, strict=True):
        value.name = name
    private.add_opset_imports(model)
    onnx_passes.NameFixPass()(model)
    onnx_passes.RemoveUnusedNodesPass()(model)
    if rounded := [str(node.name) for node in doubles.rounded(model)]:
        raise Error(f"ONNX would round a number of {', '.join(rounded)} to f32", "unsupported")
    proto: onnx.ModelProto = ir.to_proto(model)
    return proto


def distinct(names: Sequence[str], taken: Sequence[str] = ()) -> list[str]:
    """The names, with a number after any that would repeat."""
    used, chosen = set(taken), []
    for name in names:
        numbered = (f"{name}_{number}" for number in itertools.count(1))
        free = next(each for each in itertools.chain([name], numbered) if each not in used)
        used.add(free)
        chosen.append(free)
    return chosen


def nodes_named_in(error: Error) -> set[str]:
    """The FX nodes that an error of `translate`, or of compiling its result, is about."""
    return set(re.findall(r"(\w+)#", str(error)))


def _translate_modules(root: GraphModule) -> ir.Model:
    graph = ir.Graph([], [], nodes=[], name="main", opset_imports={"": _OPSET})
    model = ir.Model(graph, ir_version=_IR_VERSION)
    registry = _registry()

    def lower(module: GraphModule, into: ir.Graph | ir.Function) -> None:
        bodies = {}  # Of control flow.
        for name, child in module.named_children():
            body = ir.Graph([], [], nodes=[])
            function = ir.Function("local", f"{into.name}_{name}", graph=body, attributes=())
            bodies[name] = model.functions[function.identifier()] = function
            lower(child, function)
        for node in module.graph.nodes:
            node.meta.setdefault("nn_module_stack", {})
        private.translate_fx_graph(
            module.graph,
            model,
            graph_like=into,
            owned_graphs=bodies,
            lower="at_conversion",
            registry=registry,
        )

    lower(root, graph)
    return model


def _forbid_negative_indices(body: ir.Graph | ir.Function) -> None:
    """ONNX counts them from the end, so that an id of -1 would give a plausible embedding."""
    for node in [node for node in body if node.op_type in _INDEXING]:
        source = node.meta.get("node")
        if getattr(getattr(source, "target", None), "overloadpacket", None) not in _UNSIGNED:
            continue
        zero, beyond = (ir.node("Constant", [], {"value_int": each}) for each in (0, _NO_INDEX))
        wide = ir.node("Cast", [node.inputs[1]], {"to": ir.DataType.INT64})
        negative = ir.node("Less", [*wide.outputs, *zero.outputs])
        index = ir.node("Where", [*negative.outputs, *beyond.outputs, *wide.outputs])
        body.insert_before(node, [zero, beyond, wide, negative, index])
        node.replace_input_with(1, index.outputs[0])


def _describe(error: BaseException) -> str:
    node = re.search(r"(?:translating node|While executing) %(\w+)", str(error))
    while error.__cause__ is not None:
        error = error.__cause__
    cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
    return f"PyTorch cannot translate {f'{node[1]}#' if node else 'the graph'} into ONNX ({cause})"
