"""torch.library operators whose kernels are the user's CUDA sources. See docs/custom-operators.md.

The operator `example::scan` becomes the ONNX node `example.scan`, and the compiler gets its file.
"""

import itertools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
import onnxscript

from hidet_vm._errors import Error
from hidet_vm._torch import private

_SCALARS = {"int": int, "bool": int, "float": float}

_sources: dict[Any, Path] = {}


def register(operator: object, source: str | os.PathLike[str]) -> None:
    overload = private.overload_of(operator) or getattr(operator, "default", operator)
    schema = private.schema(overload)
    if schema is None or schema.overload_name:
        raise Error(
            f"{operator!r} is no torch.library operator, or not its default overload; "
            "give what `custom_op` returns, or torch.ops.NAMESPACE.NAME"
        )
    if any(each.alias_info for each in (*schema.arguments, *schema.returns)):
        raise Error(f"{schema} changes or returns an argument, which a custom operator cannot")
    if not schema.returns or any(str(each.type) != "Tensor" for each in schema.returns):
        raise Error(f"{schema} must return a tensor or a tuple of tensors")
    for each in schema.arguments:
        if str(each.type) not in ("Tensor", *_SCALARS):
            raise Error(f"'{each.name}' of {schema} must be a tensor, an int, a float or a bool")
    if not Path(source).is_file():
        raise Error(f"there is no file {os.fspath(source)}", "file")
    _sources[overload] = Path(source).absolute()


def translations() -> dict[Any, Callable[..., Any]]:
    return {overload: _translation(overload) for overload in _sources}


def sources_for(model: onnx.ModelProto) -> list[Path]:
    """Only those that it calls, so that a mistake in one file spoils no other model."""
    called = set()
    nodes = [*model.graph.node, *(node for each in model.functions for node in each.node)]
    while nodes:
        node = nodes.pop()
        called.add(f"{node.domain}::{node.op_type}")
        nodes.extend(itertools.chain.from_iterable(each.g.node for each in node.attribute))
    return [
        source for overload, source in _sources.items() if private.schema(overload).name in called
    ]


def _translation(overload: Any) -> Callable[..., Any]:
    schema = private.schema(overload)

    def translate(*arguments: Any, **keywords: Any) -> Any:
        given = dict(zip((each.name for each in schema.arguments), arguments, strict=False))
        given |= keywords
        inputs, attributes = [], {}
        for each in schema.arguments:
            value = given.get(each.name, each.default_value)
            if str(each.type) == "Tensor":
                inputs.append(value)
            elif isinstance(value, ir.Value):
                raise NotImplementedError(f"'{each.name}' varies, and an attribute is a constant")
            else:
                attributes[each.name] = _SCALARS[str(each.type)](value)
        domain, name = schema.name.split("::")
        node = ir.node(name, inputs, attributes, domain=domain, num_outputs=len(schema.returns))
        onnxscript.evaluator.default().nodes.append(node)  # PyTorch's recorder.
        return node.outputs[0] if len(node.outputs) == 1 else node.outputs

    return translate
