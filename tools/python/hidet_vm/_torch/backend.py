"""The `torch.compile` backend."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule

from hidet_vm import _abi, _compile
from hidet_vm._errors import Error, FallbackWarning
from hidet_vm._torch import nodes, part, partition, private, report, translation
from hidet_vm._torch.builder import Options

_NEEDS_GRADIENTS = "it needs gradients; for inference, call it under torch.no_grad()"
_SEARCH_SPACES = {
    None: 0,
    "reduce-overhead": 0,
    "max-autotune": 2,
    "max-autotune-no-cudagraphs": 2,
}


def compile_graph(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """AOTAutograd makes the graph functional, and replays its changes of inputs after each call."""
    chosen = _read_options(options or {}, mode)
    _abi.compiler()  # A broken installation is an error, and no reason to fall back.
    forward: Callable[..., Any] = module.forward
    if _needs_gradients(module):
        report.graph(module, _NEEDS_GRADIENTS)
        return forward
    _specialize_float_attributes(module)
    # Or Dynamo would miss a new type, shape or layout that a weight gets by `weight.data = ...`.
    private.dynamo_config.skip_tensor_guards_with_matching_dict_tags = False

    is_plain = not torch.is_grad_enabled() and not private.is_any_autocast_enabled()
    is_plain &= all(type(each) in (torch.Tensor, torch.nn.Parameter) for each in example_inputs)
    shortcut = None

    def for_inference(aten_module: GraphModule, _: object) -> Any:
        nonlocal shortcut
        _mark_placeholders(aten_module, module)
        function = part.compile_graph(aten_module, chosen)
        shortcut = function if is_plain and _needs_no_wrapper(aten_module, module) else None
        return private.make_boxed_func(function)

    def for_training(aten_module: GraphModule, _: object) -> Any:
        report.graph(module, _NEEDS_GRADIENTS)
        return private.make_boxed_func(aten_module.forward)

    try:
        with translation.tracing() as decompositions:
            forward = private.aot_autograd(
                inference_compiler=for_inference,
                fw_compiler=for_training,
                decompositions=decompositions,
            )(module, example_inputs)
    except (private.DynamoException, FallbackWarning):
        raise
    except Exception as error:
        cause = str(error).partition("\n")[0]
        report.graph(module, f"it cannot be traced ({type(error).__name__}: {cause})")
        return forward
    return shortcut or forward


def _read_options(given: Mapping[str, Any], mode: str | None) -> Options:
    known = [field.name for field in dataclasses.fields(Options)]
    if unknown := given.keys() - known:
        raise Error(f"hidet_vm has no option {unknown.pop()!r}; it has {', '.join(known)}")
    if mode not in _SEARCH_SPACES:
        raise Error(f"hidet_vm has no mode {mode!r}")
    options = Options(**{"search_space": _SEARCH_SPACES[mode], **given})
    _compile.check_options(options.dtype, options.quantize, options.search_space)
    if not isinstance(options.freeze, bool):
        raise Error(f"`freeze` is {options.freeze!r}; use True or False")
    if options.save_dir is None:
        return options
    Path(options.save_dir).mkdir(parents=True, exist_ok=True)
    return dataclasses.replace(options, save_dir=Path(options.save_dir).absolute())


def _needs_gradients(module: GraphModule) -> bool:
    values = [n.meta.get("example_value") for n in module.graph.nodes if n.op != "placeholder"]
    inputs = [n.meta.get("example_value") for n in module.graph.find_nodes(op="placeholder")]
    made = (
        each
        for each in private.pytree.tree_leaves(values)
        if not any(each is given for given in inputs)
    )
    return any(getattr(each, "grad_fn", None) is not None for each in made)


def _source_name(placeholder: torch.fx.Node) -> str:
    """As in "L['self'].norm.eps"."""
    source = getattr(placeholder.meta.get("grapharg"), "source", None)
    return str(source.name) if source else str(placeholder.name)


def _specialize_float_attributes(module: GraphModule) -> None:
    """With `dynamic=True`, Dynamo makes an input of every float, even a norm's epsilon. This has it
    trace again with attributes as constants, which the compiler needs to recognise layers."""
    if private.dynamo_config.assume_static_by_default:
        return
    symbols = [
        str(number.node.expr)
        for node in module.graph.find_nodes(op="placeholder")
        for user in node.users
        if isinstance(number := user.meta.get("example_value"), torch.SymFloat)
        and re.search(r"\.\w+$", _source_name(node))
    ]
    if fresh := [
        symbol for symbol in symbols if not private.TensorifyState.should_specialize(symbol)
    ]:
        for symbol in fresh:
            private.TensorifyState.specialize(symbol)
        raise private.RestartWithConstants


def _needs_no_wrapper(aten_module: GraphModule, source: GraphModule) -> bool:
    """Whether AOTAutograd's wrappers would only pass the call on, at tens of microseconds."""
    metadata = private.TracingContext.get().fw_metadata
    sizes = {
        (len(graph.find_nodes(op="placeholder")), len(graph.output_node().args[0]))
        for graph in (aten_module.graph, source.graph)
    }
    return (
        len(sizes) == 1
        and not any(info.mutates_data or info.mutates_metadata for info in metadata.input_info)
        and not (metadata.tokens or metadata.num_outputs_aliased or metadata.dynamic_outputs)
        and metadata.grad_enabled_mutation is None
    )


def _mark_placeholders(aten_module: GraphModule, source: GraphModule) -> None:
    metadata = private.TracingContext.get().fw_metadata
    placeholders = aten_module.graph.find_nodes(op="placeholder")
    originals = source.graph.find_nodes(op="placeholder")
    # They differ for tensor subclasses and for inputs that alias, which then go without names.
    aligned = len(placeholders) == len(originals) == len(metadata.input_info)
    static = set(metadata.static_input_indices)
    for index, node in enumerate(placeholders):
        value = nodes.value(node)
        is_fixed = torch.is_tensor(value) and all(isinstance(size, int) for size in value.shape)
        is_written = aligned and metadata.input_info[index].mutates_data
        node.meta[partition.WEIGHT] = index in static and is_fixed and not is_written
        if aligned:
            node.meta[partition.NAME] = _short_name(_source_name(originals[index]), index in static)


def _short_name(source: str, is_attribute: bool) -> str:
    """ "L['kwargs']['ids']" gives "ids", and "L['self']._modules['fc'].bias" gives "fc.bias"."""
    noise = ("L", "G", "self", "_modules", "_parameters", "_buffers")
    words = [word for word in re.findall(r"\w+", source) if word not in noise] or ["input"]
    if is_attribute:
        return ".".join(words)
    return "_".join(words[-2:]) if words[-1].isdigit() else words[-1]
