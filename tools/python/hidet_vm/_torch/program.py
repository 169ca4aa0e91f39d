"""Runs a loaded file on PyTorch's tensors, with as little work on the host as can be."""

import functools
from collections.abc import Callable, Sequence
from itertools import starmap
from typing import Any, NamedTuple

import torch

from hidet_vm import _arrays
from hidet_vm._executor import Executor, Tensors, View
from hidet_vm._model import Model
from hidet_vm._torch import private

_MOST_LAUNCHES = 1024

_address = torch.Tensor.data_ptr
_contiguous = torch.Tensor.contiguous
_size = torch.Tensor.size


class _Launch(NamedTuple):
    """All of a call but its addresses."""

    executor: Executor
    inputs: Tensors
    outputs: Tensors
    slots: list[Any]  # Of the inputs that are no weights, and of the outputs.
    bound: list[int]  # The addresses in the weights' slots.
    layouts: list[tuple[tuple[int, ...], tuple[int, ...], torch.dtype]]  # The outputs'.


class Program:
    """Does what `Model.run` does, for tensors whose types and devices Dynamo has guarded."""

    def __init__(self, model: Model, may_overflow: bool) -> None:
        """If it `may_overflow`, good inputs can fail too, so each run waits to learn of that."""
        self._model = model
        self._device = torch.device(model.device)
        self._on_gpu = on_gpu = self._device.type == "cuda"
        self._waits = may_overflow or not on_gpu
        self._empty: Callable[..., torch.Tensor] = functools.partial(_empty, self._device)
        if on_gpu and torch.cuda.device_count() == 1:
            self._empty = private.empty_on_current_gpu
        self._launches: dict[object, _Launch | None] = {}

    def run(
        self, inputs: Sequence[torch.Tensor], weights: Sequence[torch.Tensor], queue: int
    ) -> list[torch.Tensor]:
        """`weights` are the file's last inputs, which are dense, keep their shapes and seldom move.
        `queue` is a stream or, on the CPU, the process's id.

        An idle GPU waits for all that comes before `enqueue`.
        """
        inputs = list(map(_contiguous, inputs))
        key = (queue, *map(_size, inputs))
        with self._model._lock:
            launch = self._launches.get(key)
            if launch is None and key not in self._launches:
                launch = self._prepare(key, inputs, weights, queue)
            if launch is not None:
                executor, arguments, results, slots, bound, layouts = launch
                if (addresses := list(map(_address, weights))) != bound:
                    for slot, address in zip(
                        arguments.slots[len(inputs) :], addresses, strict=True
                    ):
                        slot.data = address
                    bound[:] = addresses
                outputs = list(starmap(self._empty, layouts))
                for index, tensor in enumerate(inputs + outputs):
                    slots[index].data = tensor.data_ptr()
                if self._on_gpu:
                    executor.enqueue(arguments, results)
                else:
                    with executor.heeding():
                        executor.enqueue(arguments, results)
                if self._waits:
                    executor.wait()
                return outputs
            executor = self._model._executor(queue)
            made = executor.run(self._describe([*inputs, *weights]), self._model.device)
        return [_arrays.adopt(view, self._model.device) for view in made]

    def _describe(self, inputs: Sequence[torch.Tensor]) -> Tensors:
        """With their own types: an operator left to PyTorch may not give the one that it traced."""
        views = []
        for name, tensor in zip(self._model.inputs, inputs, strict=True):
            dtype = str(tensor.dtype).removeprefix("torch.")
            views.append(
                View(name, dtype, tuple(tensor.shape), str(tensor.device), _address(tensor))
            )
        return Tensors(views)

    def _prepare(
        self,
        key: object,
        inputs: Sequence[torch.Tensor],
        weights: Sequence[torch.Tensor],
        queue: int,
    ) -> _Launch | None:
        """None if the outputs' shapes are not known before the run."""
        if len(self._launches) >= _MOST_LAUNCHES:
            self._launches.clear()
        executor = self._model._executor(queue)
        arguments = self._describe([*inputs, *weights])
        launch = None
        if (shapes := executor.output_shapes(arguments)) is not None:
            results = Tensors([view._replace(device=self._model.device) for view in shapes])
            layouts = [
                (view.shape, private.contiguous_strides(view.shape), getattr(torch, view.dtype))
                for view in shapes
            ]
            slots = arguments.slots[: len(inputs)] + results.slots
            launch = _Launch(executor, arguments, results, slots, [], layouts)
        self._launches[key] = launch
        return launch


def _empty(
    device: torch.device, shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype
) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=device)
