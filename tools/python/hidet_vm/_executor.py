"""hvm_executor, and the lists of tensors that it takes and gives."""

import contextlib
import ctypes
import functools
import os
import warnings
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

from hidet_vm import _abi, _interrupts
from hidet_vm._errors import Error

LEGACY_STREAM = 1  # CUDA's default stream, as the driver and DLPack name it.

# The library reports a kernel's error only when its stream is idle, which a busy one never is.
_MOST_UNCHECKED_RUNS = 64


class View(NamedTuple):
    name: str
    dtype: str
    shape: tuple[int, ...]
    device: str = "cpu"
    data: int = 0
    strides: tuple[int, ...] | None = None
    owner: object = None


class Tensors:
    """An array of hvm_tensor. The `data` of its `slots` may be changed between runs."""

    def __init__(self, views: Sequence[View]) -> None:
        self.views = views
        self._as_parameter_ = (_abi.Tensor * len(views))(*map(_describe, views))
        self.slots = list(self._as_parameter_)
        self.count = ctypes.c_size_t(len(views))


def _describe(view: View) -> _abi.Struct:
    if view.dtype not in _abi.DTYPES:
        raise Error(f"tensor '{view.name}' has the type {view.dtype}, which is not supported")
    sizes = functools.partial(_abi.integers, ctypes.c_int64, what=f"a dimension of '{view.name}'")
    return _abi.Tensor(
        name=view.name.encode(),
        data=view.data,
        dtype=_abi.DTYPES.index(view.dtype),
        memory=_abi.HOST if view.device == "cpu" else _abi.DEVICE,
        rank=len(view.shape),
        shape=sizes(view.shape),
        strides=None if view.strides is None else sizes(view.strides),
    )


def views_of(tensors: _abi.Handle, device: str = "cpu") -> list[View]:
    """The members of an hvm_tensors, each of which keeps it alive."""
    library = _abi.runtime()
    count = library.hvm_tensors_count(tensors)
    members = (library.hvm_tensors_get(tensors, index).contents for index in range(count))
    return [
        View(
            member.name.decode(),
            _abi.DTYPES[member.dtype],
            tuple(member.shape[: member.rank]),
            device,
            member.data or 0,
            owner=tensors,
        )
        for member in members
    ]


class Canceller:
    """Stops the runs that it is given to, from any thread. It stays cancelled."""

    def __init__(self) -> None:
        library = _abi.runtime()
        self._handle = _abi.Handle(library.hvm_canceller_create, library.hvm_canceller_free)

    def cancel(self) -> None:
        _abi.runtime().hvm_canceller_cancel(self._handle)


@contextlib.contextmanager
def heeding(
    canceller: Canceller | None, set_canceller: Callable[..., None], runner: _abi.Handle
) -> Iterator[None]:
    """Has an executor or an encoder stop for `canceller`, and for Ctrl-C."""
    canceller = canceller or Canceller()
    try:
        set_canceller(runner, canceller._handle)
        with _interrupts.calling(canceller.cancel):
            yield
    finally:
        set_canceller(runner, None)


class Executor:
    """For one thread at a time."""

    def __init__(
        self,
        model: _abi.Handle,
        stream: int | None,
        threads: int,
        max_run_bytes: int = 0,
        seed: int | None = None,
    ) -> None:
        self._library = library = _abi.runtime()
        options = ctypes.byref(
            _abi.ExecutorOptions(
                stream=stream,
                threads=threads,
                max_run_bytes=max_run_bytes,
                seed=seed or 0,
                has_seed=seed is not None,
            )
        )
        self._handle = _abi.Handle(
            library.hvm_executor_create, library.hvm_executor_free, model, options
        )
        self._unchecked_runs = 0
        self._idle = ctypes.c_int32()
        self._poll = functools.partial(
            _abi.bare("hvm_executor_poll"), self._handle._as_parameter_, ctypes.byref(self._idle)
        )
        self._enqueue = functools.partial(
            _abi.bare("hvm_executor_enqueue_into"), self._handle._as_parameter_
        )
        if stream is not None:
            weakref.finalize(self, _warn_of_last_error, self._handle, os.getpid())

    def heeding(self, canceller: Canceller | None = None) -> AbstractContextManager[None]:
        return heeding(canceller, self._library.hvm_executor_set_canceller, self._handle)

    def output_shapes(self, inputs: Tensors) -> list[View] | None:
        """None if they depend on the data, or if the inputs are wrong, which `run` then says."""
        try:
            return views_of(self._results(self._library.hvm_executor_output_shapes, inputs))
        except Error:
            return None

    def run(self, inputs: Tensors, device: str) -> list[View]:
        """Waits, and gives outputs in the library's own memory."""
        self._check_earlier_runs()
        memory = _abi.HOST if device == "cpu" else _abi.DEVICE
        return views_of(self._results(self._library.hvm_executor_run, inputs, memory), device)

    def enqueue(self, inputs: Tensors, outputs: Tensors) -> None:
        self._check_earlier_runs()
        if error := self._enqueue(
            inputs._as_parameter_, inputs.count, outputs._as_parameter_, outputs.count
        ):
            _abi.raise_error(error)
        self._unchecked_runs += 1

    def wait(self) -> None:
        self._unchecked_runs = 0
        self._library.hvm_executor_wait(self._handle)

    def needed_bytes(self, inputs: Tensors) -> int:
        needed = ctypes.c_int64()
        ask = self._library.hvm_executor_needed_bytes
        ask(self._handle, inputs, inputs.count, ctypes.byref(needed))
        return needed.value

    def held_bytes(self) -> int:
        return int(self._library.hvm_executor_held_bytes(self._handle))

    def warm_up(self, inputs: Tensors) -> None:
        self._library.hvm_executor_warm_up(self._handle, inputs, inputs.count, _abi.HOST)

    def trim(self) -> None:
        self._library.hvm_executor_trim(self._handle)

    def _results(
        self, function: "ctypes._NamedFuncPointer", inputs: Tensors, *more: int
    ) -> _abi.Handle:
        free = self._library.hvm_tensors_free
        return _abi.Handle(function, free, self._handle, inputs, inputs.count, *more)

    def _check_earlier_runs(self) -> None:
        try:
            if self._unchecked_runs >= _MOST_UNCHECKED_RUNS:
                self.wait()
            elif self._unchecked_runs:
                if failure := self._poll():
                    _abi.raise_error(failure)
                if self._idle.value:
                    self._unchecked_runs = 0
        except Error as error:
            raise EarlierRunError(_earlier(error), error.kind) from None


class EarlierRunError(Error):
    """A kernel failed after the call that launched it had returned."""


def _earlier(error: Error) -> str:
    return f"an earlier run failed on the GPU, and its outputs are meaningless: {error}"


def _warn_of_last_error(executor: _abi.Handle, process: int) -> None:
    try:
        if os.getpid() == process:
            _abi.runtime().hvm_executor_wait(executor)
    except Error as error:
        warnings.warn(_earlier(error), RuntimeWarning, stacklevel=1)
