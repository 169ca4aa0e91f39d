"""A compiled part of a graph, which follows its weights as they change."""

import collections
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule

from hidet_vm._errors import Error
from hidet_vm._executor import LEGACY_STREAM, EarlierRunError
from hidet_vm._torch import folding, nodes, partition, private, report, translation
from hidet_vm._torch.builder import Builder, Options
from hidet_vm._torch.folding import Role
from hidet_vm._torch.program import Program
from hidet_vm._torch.weights import Snapshot, Tensors

# A weight that has cut this many builds short, after one call each, becomes an input.
_MOST_WASTED_BUILDS = 3
_NUMBER_TYPES = {int: torch.int64, float: torch.float32, bool: torch.bool}

_address = torch.Tensor.data_ptr


def compile_graph(module: GraphModule, options: Options) -> Callable[..., Any]:
    return partition.partition(module, lambda part, device: Part(part, device, options).run)


class _Build:
    """A program for one set of folded weights."""

    def __init__(self, folded: Tensors, frozen: bool) -> None:
        self.program: Program | None = None
        self.file: Path | None = None
        self.reuses = 0
        myself = weakref.ref(self)

        def release() -> None:
            if build := myself():
                build.program = None

        self.snapshot = Snapshot(folded, frozen, release)


class _Plan:
    """The role of each weight, and the builds that have been made with those roles."""

    def __init__(self, roles: list[Role], traced: Tensors) -> None:
        self.roles = roles
        self.is_folded = [role is Role.FOLDED for role in roles]
        self.builds: dict[tuple[int, ...], _Build] = {}  # By the folded weights' addresses.
        self._is_input = [role is Role.INPUT for role in roles]
        self._are_dense = all(each.is_contiguous() for each in compress(traced, self._is_input))

    def key(self, weights: Tensors) -> tuple[int, ...]:
        return tuple(map(_address, compress(weights, self.is_folded)))

    def inputs_among(self, weights: Tensors) -> Tensors:
        chosen = compress(weights, self._is_input)
        return list(chosen if self._are_dense else map(torch.Tensor.contiguous, chosen))


class Part:
    """Dynamo calls one graph for all modules of one structure. They share a build, unless it folds
    their weights."""

    def __init__(self, module: GraphModule, device: torch.device, options: Options) -> None:
        self._module = module
        self._options = options
        self._builder = Builder(module, device, options)
        self._gpu = device.index if device.type == "cuda" else None

        placeholders = module.graph.find_nodes(op="placeholder")
        self._traced = [nodes.value(node) for node in placeholders if partition.is_weight(node)]
        self._first_weight = len(placeholders) - len(self._traced)
        self._takes_numbers = not all(torch.is_tensor(nodes.value(node)) for node in placeholders)
        orders = (
            nodes.axis_order(nodes.value(node)) for node in module.graph.output_node().args[0]
        )
        self._orders = {index: order for index, order in enumerate(orders) if order}

        # By process, since a child may be forked while a thread that it lacks is building.
        self._locks: dict[int, threading.Lock] = collections.defaultdict(threading.Lock)
        self._plan = _Plan(folding.roles(module, device, options), self._traced)
        self._wasted_builds: collections.Counter[int] = collections.Counter()
        self._fallback: Callable[..., Any] | None = None

    def run(self, inputs: Sequence[Any], weights: Tensors) -> Any:
        if self._fallback is not None:
            return self._fallback(*inputs, *weights)
        gpu = self._gpu
        queue = os.getpid() if gpu is None else private.current_raw_stream(gpu)
        if not queue:
            queue = LEGACY_STREAM  # Which cannot be captured.
        elif gpu is not None and torch.cuda.is_current_stream_capturing():
            report.graph(self._module, "the stream is being captured into a CUDA graph")
            return self._module.forward(*inputs, *weights)

        plan = self._plan
        build = plan.builds.get(plan.key(weights))
        changed: list[int] = []
        if build is not None and (program := build.program) is not None:
            # A run changes nothing but its new outputs, so the GPU can start on it while the
            # weights are checked.
            build.snapshot.contents.begin()
            outputs = None if gpu is None else self._launch(program, plan, inputs, weights, queue)
            folded = list(compress(weights, plan.is_folded))
            if not (changed := build.snapshot.contents.changed(folded)):
                build.reuses += 1
                return outputs or self._launch(program, plan, inputs, weights, queue)

        with self._locks[os.getpid()]:
            try:
                program = self._rebuild(plan, build, changed, weights)
            except Error as error:
                self._fallback, program = self._work_around(error), None
            plan = self._plan
        if program is None:
            return self.run(inputs, weights)
        return self._launch(program, plan, inputs, weights, queue)

    def _launch(
        self, program: Program, plan: _Plan, inputs: Sequence[Any], weights: Tensors, queue: int
    ) -> Any:
        tensors = [_as_tensor(each) for each in inputs] if self._takes_numbers else inputs
        try:
            outputs = program.run(tensors, plan.inputs_among(weights), queue)
        except EarlierRunError:
            raise
        except Error as error:
            if error.kind != "invalid_argument":
                raise
            # If the fault is the caller's, PyTorch raises what the caller would expect.
            outputs = self._module.forward(*inputs, *weights)
            report.graph(self._module, f"for some inputs, {error}")
            return outputs
        for index, order in self._orders.items():
            dense = outputs[index]
            like_eager = torch.empty_permuted(
                dense.shape, order, dtype=dense.dtype, device=dense.device
            )
            outputs[index] = like_eager.copy_(dense)
        return outputs

    def _rebuild(
        self, plan: _Plan, stale: _Build | None, changed: list[int], weights: Tensors
    ) -> Program | None:
        """None if another thread has got here first."""
        if plan is not self._plan or plan.builds.get(plan.key(weights)) is not stale:
            return None
        outdated_file = self._drop_outdated(stale, changed, weights)
        roles = [
            Role.INPUT if self._wasted_builds[index] >= _MOST_WASTED_BUILDS else role
            for index, role in enumerate(plan.roles)
        ]
        if roles != plan.roles and self._options.save_dir is None:  # A saved file must stay whole.
            self._plan = plan = _Plan(roles, self._traced)

        build = _Build(list(compress(weights, plan.is_folded)), self._options.freeze)
        build.file = outdated_file or self._builder.claim_file()
        stored = {
            self._first_weight + index: weights[index]
            for index, role in enumerate(plan.roles)
            if role is not Role.INPUT
        }
        try:
            build.program = program = self._builder.build(stored, build.file)
        except BaseException:
            if build.file is not None and outdated_file is None:
                build.file.unlink()
            raise
        plan.builds[plan.key(weights)] = build
        return program

    def _drop_outdated(
        self, stale: _Build | None, changed: list[int], weights: Tensors
    ) -> Path | None:
        """Returns the saved file of an earlier build of this module, which the next replaces."""
        plan, file = self._plan, None
        places = list(compress(range(len(weights)), plan.is_folded))
        for key, build in list(plan.builds.items()):
            if lost := build.snapshot.lost() or (changed if build is stale else []):
                self._wasted_builds.update(() if build.reuses else (places[each] for each in lost))
                del plan.builds[key]
                if build.snapshot.overlaps([weights[place] for place in places]):
                    file = build.file
        return file

    def _work_around(self, error: Error) -> Callable[..., Any]:
        """Leaves the operators that `error` names to PyTorch, or else all of the part."""
        graph = self._module.graph
        named = translation.nodes_named_in(error)
        targets = {node.target for node in graph.nodes if node.name in named}
        culprits = [n for n in graph.nodes if n.op == "call_function" and n.target in targets]
        if not culprits or any(partition.REFUSAL in node.meta for node in culprits):
            report.graph(self._module, str(error))
            forward: Callable[..., Any] = self._module.forward
            return forward
        for node in culprits:
            node.meta[partition.REFUSAL] = str(error)
        return compile_graph(self._module, self._options)


def _as_tensor(value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value
    return torch.tensor(value, dtype=_NUMBER_TYPES[type(value)], device="cpu")
