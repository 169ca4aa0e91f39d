"""The names and ranges of an exported program's dynamic dimensions."""

import inspect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import onnx
import torch
from torch.export import Dim

from hidet_vm._torch import assumptions, onnx_file, translation
from hidet_vm._torch.private import pytree

# What the user wrote for an axis of an example: a name, a Dim, a hint or None.
Specs = dict[tuple[int, int], Any]  # By the example's id and the axis.


def without_names(dynamic_shapes: Any) -> Any:
    """torch.export takes no bare names."""
    return pytree.tree_map_only(str, lambda _: Dim.DYNAMIC, dynamic_shapes)


def specs(module: torch.nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any) -> Specs:
    def walk(example: Any, spec: Any) -> Iterator[tuple[tuple[int, int], Any]]:
        if not isinstance(spec, Mapping | list | tuple):
            return
        if isinstance(example, torch.Tensor):
            for axis, dim in spec.items() if isinstance(spec, Mapping) else enumerate(spec):
                yield (id(example), axis % example.dim()), dim
        elif isinstance(example, Mapping) and isinstance(spec, Mapping):
            for key in example.keys() & spec.keys():
                yield from walk(example[key], spec[key])
        elif isinstance(example, Mapping | list | tuple):
            members = example.values() if isinstance(example, Mapping) else example
            for member, each in zip(members, spec, strict=False):
                yield from walk(member, each)

    arguments = inspect.signature(module.forward).bind(*args, **kwargs).arguments
    return dict(walk({**arguments, **kwargs}, dynamic_shapes))


def name_and_bound(
    model: onnx.ModelProto, traced: Mapping[str, Any], examples: Mapping[str, Any], given: Specs
) -> onnx_file.Dims:
    """Renames the symbols of the inputs in `traced`, to the user's names or else INPUT_AXIS."""
    ranges = onnx_file.dim_ranges(each for each in traced.values() if torch.is_tensor(each))
    axes = [
        (value.name, axis, dim, given.get((id(examples.get(value.name)), axis)))
        for value in model.graph.input
        if value.name in traced
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        if dim.dim_param in ranges
    ]
    chosen = {
        dim.dim_param: getattr(spec, "__name__", spec)
        for _, _, dim, spec in axes
        if isinstance(spec, str | Dim)
    }
    defaults = {
        dim.dim_param: f"{input}_{axis}"
        for input, axis, dim, _ in reversed(axes)
        if dim.dim_param not in chosen
    }
    unique = translation.distinct(list(defaults.values()), list(chosen.values()))
    names = chosen | dict(zip(defaults, unique, strict=True))
    least = _least_sizes([(traced[input].shape[axis], spec) for input, axis, _, spec in axes])

    dims: onnx_file.Dims = {}
    for symbol, name in names.items():
        low, high, typical = ranges[symbol]
        low = max(1, min(low, least[symbol]))
        other = dims.get(name, (low, high, typical))
        dims[name] = (max(low, other[0]), min(high, other[1]), typical)
    for dim in (dim for value in model.graph.input for dim in value.type.tensor_type.shape.dim):
        if dim.dim_param:
            terms = dim.dim_param.split(" + ")
            dim.dim_param = names.get(dim.dim_param) or " + ".join(names.get(t, t) for t in terms)
    assumptions.guard(model, traced, names)
    return dims


def _least_sizes(axes: Sequence[tuple[torch.SymInt, Any]]) -> dict[str, int]:
    """Each size when the symbols in it are at their least, given the user's spec for it.

    Tracing assumes that every symbol is 2 or more, yet PyTorch runs the result on 1.
    """
    stated: defaultdict[Any, int] = defaultdict(lambda: 1)

    def state(expression: Any, spec: Any) -> None:
        stated[expression] = max(stated[expression], getattr(spec, "min", None) or 1)

    for size, spec in axes:
        state(size.node.expr, spec)
        for symbol in size.node.expr.free_symbols:
            state(symbol, getattr(spec, "root", None))

    least = {}
    for node in (size.node for size, _ in axes):
        lows = {each: node.shape_env.var_to_range[each].lower for each in node.expr.free_symbols}
        point = {each: stated[each] if low <= 2 else low for each, low in lows.items()}
        least[str(node)] = max(int(node.expr.subs(point)), stated[node.expr])
    return least
