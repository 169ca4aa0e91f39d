"""Compiles a whole PyTorch program into one file."""

import os
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import ConstantArgument, InputKind, OutputKind
from torch.fx import Node

from hidet_vm import _compile
from hidet_vm._errors import Error
from hidet_vm._torch import export_dims, nodes, onnx_file, private, translation
from hidet_vm._torch.private import pytree


def export(
    model: object,
    example_inputs: object,
    output: _compile.Path | None,
    dynamic_shapes: Any,
    options: dict[str, Any],
) -> None:
    if output is None and isinstance(example_inputs, str | os.PathLike):
        example_inputs, output = None, example_inputs
    if output is None:
        raise Error("name the file to write, as in export(model, inputs, 'model.hvm')")
    if not Path(output).parent.is_dir():
        raise Error(f"cannot write {output}: its folder does not exist", "file")
    _compile.check_options(options["dtype"], options["quantize"], options["search_space"])

    specs: export_dims.Specs = {}
    examples = []
    if isinstance(model, torch.nn.Module):
        module = private.uncompiled(model)
        args, kwargs = _arguments(example_inputs)
        shapes = export_dims.without_names(dynamic_shapes)
        with torch.no_grad():
            program = torch.export.export(module, args, kwargs, dynamic_shapes=shapes)
        specs = export_dims.specs(module, args, kwargs, dynamic_shapes)
        examples = pytree.tree_leaves((args, kwargs))
    elif dynamic_shapes is None:
        program = _load(model, Path(output))
    else:
        raise Error("an exported program's shapes are settled: torch.export takes `dynamic_shapes`")

    program = program.run_decompositions(dict(translation.decompositions()))
    _check_operators(program)
    outputs = _keep_outputs(program)
    inputs, weights, examples_by_name = _keep_inputs(program, examples, list(outputs))
    translated = translation.translate(program.graph_module, list(inputs), list(outputs))
    traced = {name: value for name, value in inputs.items() if name not in weights}
    dims = export_dims.name_and_bound(translated, traced, examples_by_name, specs)
    onnx_file.compile_model(translated, weights, Path(output), dims=dims, **options)


def _arguments(example_inputs: object) -> tuple[tuple[Any, ...], dict[str, Any]]:
    if example_inputs is None:
        raise Error("exporting a module needs example inputs")
    given: tuple[tuple[Any, ...], dict[str, Any]]
    if isinstance(example_inputs, Mapping):
        given = (), dict(example_inputs)
    elif isinstance(example_inputs, tuple | list):
        given = tuple(example_inputs), {}
    else:
        given = (example_inputs,), {}
    # Tracing would take a tensor that is passed twice for one input.
    args, kwargs = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), given)
    return args, kwargs


def _load(model: object, output: Path) -> ExportedProgram:
    if isinstance(model, ExportedProgram):
        return model
    if not isinstance(model, str | os.PathLike):
        raise Error(
            f"cannot export a {type(model).__name__}; give a module, a program or a .pt2 file"
        )
    if not Path(model).is_file():
        raise Error(f"cannot read {model}: there is no such file", "file")
    if output.exists() and output.samefile(model):
        raise Error(f"the output {output} is the source model: choose another path")
    try:
        if not zipfile.is_zipfile(model):
            raise ValueError("it is not a whole archive")
        with Path(model).open("rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise Error(f"{model} is not what torch.export.save writes: {error}", "file") from error


def _check_operators(program: ExportedProgram) -> None:
    obstacles = {
        f"{node.target}{nodes.source_line(node)}: {obstacle}": None
        for module in program.graph_module.modules()
        for node in module.graph.nodes
        if isinstance(node.target, private.OpOverload)
        and nodes.tensors(node)
        and (obstacle := translation.obstacle(node))
    }
    if obstacles:
        advice = "\nIs the model in eval mode?" if "random" in str(obstacles) else ""
        listed = "\n  ".join(["these operators cannot be compiled:", *obstacles])
        raise Error(listed + advice, "unsupported")


def _keep_outputs(program: ExportedProgram) -> dict[str, Node]:
    """Leaves the graph with the results that the file gives, and names them."""
    node = program.graph.output_node()
    structure = program.call_spec.out_spec
    paths = pytree.tree_flatten_with_path(structure.unflatten(range(structure.num_leaves)))[0]
    names = iter([_output_name(path, index) for path, index in paths])
    results, updates = [], []
    for spec, result in zip(program.graph_signature.output_specs, node.args[0], strict=True):
        if spec.kind == OutputKind.USER_OUTPUT:
            results.append((next(names), result))
        elif spec.kind == OutputKind.USER_INPUT_MUTATION:
            updates.append((f"{spec.target}_updated", result))
        else:
            state = f"'{spec.target}'" if spec.target else "some state"
            raise Error(
                f"the model changes {state} as it runs, and a file keeps no state; put the model "
                "in eval mode, or pass the state in and out",
                "unsupported",
            )
    kept = [(name, result) for name, result in results + updates if isinstance(result, Node)]
    if not kept:
        raise Error("the model returns no tensor")
    node.args = (tuple(result for _, result in kept),)
    taken = [
        spec.arg.name
        for spec in program.graph_signature.input_specs
        if spec.kind == InputKind.USER_INPUT and not isinstance(spec.arg, ConstantArgument)
    ]
    distinct = translation.distinct([name for name, _ in kept], taken)
    return dict(zip(distinct, node.args[0], strict=True))


def _output_name(path: tuple[Any, ...], index: int) -> str:
    words = re.findall(r"\w+", pytree.keystr(path))
    return f"output_{index}" if all(word.isdigit() for word in words) else "_".join(words)


def _keep_inputs(
    program: ExportedProgram, examples: list[Any], outputs: list[str]
) -> tuple[dict[str, Any], dict[str, torch.Tensor], dict[str, Any]]:
    """Drops the placeholders of constant arguments. Gives, by name, the traced values of the rest,
    the weights among them, and the examples of the others."""
    state = {**program.state_dict, **program.constants}
    remaining = iter(examples)
    kept = []
    placeholders = program.graph.find_nodes(op="placeholder")
    for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True):
        is_input = spec.kind == InputKind.USER_INPUT
        real = next(remaining, None) if is_input else state.get(spec.target)
        if isinstance(nodes.value(node), torch.Tensor | torch.SymInt):
            kept.append((node.name if is_input else spec.target, is_input, nodes.value(node), real))
        elif not node.users:
            program.graph.erase_node(node)
        else:
            raise Error(f"the input '{node.name}' is not a tensor", "unsupported")

    names = translation.distinct([name for name, *_ in kept], outputs)
    named = list(zip(names, kept, strict=True))
    return (
        {name: value for name, (_, _, value, _) in named},
        {name: real for name, (_, is_input, _, real) in named if not is_input},
        {name: real for name, (_, is_input, _, real) in named if is_input},
    )
