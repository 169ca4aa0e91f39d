"""Has an exported file check what tracing assumed of its sizes and no range expresses, such as that
one is even."""

import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
import torch
from onnx import helper

from hidet_vm._errors import Error

# By the name of SymPy's or PyTorch's class.
_OPERATORS = {
    **{name: name for name in ("Add", "Mul", "Max", "Min", "Mod", "And", "Or")},
    "PythonMod": "Mod",
    "Equality": "Equal",
    "StrictLessThan": "Less",
    "LessThan": "LessOrEqual",
    "StrictGreaterThan": "Greater",
    "GreaterThan": "GreaterOrEqual",
}


def guard(model: onnx.ModelProto, traced: Mapping[str, Any], names: Mapping[str, str]) -> None:
    """`traced` are the inputs' values, and `names` the user's for their symbols."""
    sizes = {
        (name, axis): size
        for name, value in traced.items()
        if torch.is_tensor(value)
        for axis, size in enumerate(value.shape)
        if isinstance(size, torch.SymInt)
    }
    if not sizes:
        return
    writer = _Writer(model.graph, {size.node.expr: place for place, size in sizes.items()})
    for condition in _conditions(next(iter(sizes.values())).node.shape_env):
        text = re.sub(r"\w+", lambda word: names.get(word[0], word[0]), str(condition))
        try:
            writer.require(condition, f"the model was traced for sizes where {text}")
        except KeyError:
            raise Error(
                f"the model was traced for sizes where {text}, which a file cannot check; "
                "leave those dimensions out of `dynamic_shapes`",
                "unsupported",
            ) from None


def _conditions(environment: Any) -> Sequence[Any]:
    """Most guards hold at every size in range, and are left out."""

    def may_fail(condition: Any) -> bool:
        symbols = list(condition.free_symbols)
        ranges = [environment.var_to_range[symbol] for symbol in symbols]
        tried = (
            [n for n in (2, 3, 4, 5, 8, 64, 1031) if n in r] + [max(r.lower, 2)] for r in ranges
        )
        points = itertools.islice(itertools.product(*tried), 512)
        return not all(condition.xreplace(dict(zip(symbols, at, strict=True))) for at in points)

    conditions = {environment.replace(each.expr) for each in environment.guards}
    return sorted(filter(may_fail, conditions), key=str)


class _Writer:
    def __init__(self, graph: onnx.GraphProto, axes: Mapping[Any, tuple[str, int]]) -> None:
        self._graph = graph
        self._axes = axes

    def require(self, condition: Any, message: str) -> None:
        """ONNX has no assertion, so the first output is picked from a list of itself alone, by an
        index that is out of range unless the condition holds."""
        output = self._graph.output[0].name
        (writer,) = (node for node in self._graph.node if output in node.output)
        writer.output[0] = unchecked = f"unchecked.{len(self._graph.node)}"
        fails = self._node("Not", self._value(condition))
        index = self._node("Squeeze", self._node("Cast", fails, to=onnx.TensorProto.INT64))
        alone = self._node("Unsqueeze", unchecked, self._node("Constant", value_ints=[0]))
        self._graph.node.append(helper.make_node("Gather", [alone, index], [output], message))

    def _value(self, expression: Any) -> str:
        """A vector of one element. Raises KeyError for what it cannot write."""
        if expression in self._axes:
            name, axis = self._axes[expression]
            return self._node("Shape", name, start=axis, end=axis + 1)
        if getattr(expression, "is_Integer", False):
            return self._node("Constant", value_ints=[int(expression)])
        kind, operands = type(expression).__name__, list(map(self._value, expression.args))
        if kind == "Unequality":
            return self._node("Not", self._node("Equal", *operands))
        if kind in ("FloorDiv", "CleanDiv"):
            whole = self._node("Sub", operands[0], self._node("Mod", *operands))
            return self._node("Div", whole, operands[1])
        return functools.reduce(functools.partial(self._node, _OPERATORS[kind]), operands)

    def _node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        result = f"assumption.{len(self._graph.node)}"
        self._graph.node.append(helper.make_node(kind, inputs, [result], **attributes))
        return result
