"""A loaded .hvm file."""

import ctypes
import dataclasses
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from hidet_vm import _abi, _arrays, _dlpack
from hidet_vm._compile import Path
from hidet_vm._dlpack import Tensor
from hidet_vm._errors import Error
from hidet_vm._executor import LEGACY_STREAM, Canceller, Executor, Tensors, View
from hidet_vm._fork import Locked

Kind = Literal["tensors", "decoder", "encoder"]
_KINDS: tuple[Kind, ...] = ("tensors", "decoder", "encoder")


@dataclasses.dataclass(frozen=True)
class TensorInfo:
    dtype: str  # As NumPy and PyTorch name it.
    shape: tuple[int | str, ...]  # A size that varies is text, such as "past + length".


@dataclasses.dataclass(frozen=True)
class DimInfo:
    min: int
    max: int
    typical: int


class Model(Locked):
    """One copy of a file's weights on one device. Threads may share it; their runs take turns."""

    def __init__(
        self,
        path: Path,
        *,
        device: str | None = None,
        threads: int = 0,
        max_run_bytes: int = 0,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        library = _abi.runtime()
        options = _abi.ModelOptions(device=None if device is None else _abi.encode(str(device)))
        self._handle = _abi.Handle(
            library.hvm_model_load, library.hvm_model_free, _abi.encode(path), ctypes.byref(options)
        )
        self._threads = threads
        self._max_run_bytes = max_run_bytes
        self._seed = seed
        self._executors: dict[int, Executor] = {}

        self.kind: Kind = _KINDS[library.hvm_model_get_kind(self._handle)]
        self.device: str = library.hvm_model_device(self._handle).decode()
        self.target: str = library.hvm_model_target(self._handle).decode()
        self.inputs = {name: _tensor_info(info) for name, info in self._list("input")}
        self.outputs = {name: _tensor_info(info) for name, info in self._list("output")}
        self.dims = {name: DimInfo(d.min, d.max, d.typical) for name, d in self._list("symbol")}

    def __repr__(self) -> str:
        return f"<hidet_vm.Model on {self.device}: {list(self.inputs)} -> {list(self.outputs)}>"

    def __call__(self, /, *by_position: Tensor, **by_name: Tensor) -> dict[str, Tensor]:
        if len(by_position) > len(self.inputs):
            raise Error(f"{len(by_position)} inputs are given; the model has {list(self.inputs)}")
        inputs = dict(zip(self.inputs, by_position, strict=False))
        if repeated := inputs.keys() & by_name.keys():
            raise Error(f"input '{repeated.pop()}' is given twice")
        return self.run(inputs | by_name)

    def run(
        self,
        inputs: Mapping[str, Tensor],
        out: Mapping[str, Tensor] | None = None,
        *,
        canceller: Canceller | None = None,
    ) -> dict[str, Tensor]:
        """Gives new outputs or, with `out`, fills and gives those alone.

        New outputs are PyTorch's if an input is, and else NumPy's. If all the tensors are PyTorch's
        and on the GPU, the run is queued on the current stream; any other has finished on return.
        """
        given = [self._as_tensor(name, value) for name, value in inputs.items()]
        sources = [_dlpack.view(name, tensor) for name, tensor in zip(inputs, given, strict=True)]
        targets = [_dlpack.view(name, out[name], written=True) for name in out] if out else []
        tensors, views = [*given, *(out or {}).values()], sources + targets
        self._check_devices(views)

        places = [v.device for t, v in zip(tensors, views, strict=True) if _dlpack.is_torch(t)]
        torch_device = None if not places else self.device if self.device in places else "cpu"
        on_stream = self.device != "cpu" and self.device in places
        stream = _arrays.current_stream(self.device) if on_stream else LEGACY_STREAM
        if on_stream and places.count(self.device) < sum(v.device != "cpu" for v in views):
            # Other libraries have ordered their work before the default stream only.
            sys.modules["torch"].cuda.default_stream(self.device).synchronize()

        arguments = Tensors(sources)
        with self._lock, (executor := self._executor(stream)).heeding(canceller):
            if out is None:
                shapes = executor.output_shapes(arguments)
                if shapes is None:
                    made = executor.run(arguments, torch_device or "cpu")
                    return {view.name: _arrays.adopt(view, torch_device) for view in made}
                out = {view.name: _arrays.empty(view, torch_device) for view in shapes}
                targets = [_dlpack.view(name, out[name], written=True) for name in out]
            executor.enqueue(arguments, Tensors(targets))
            if not on_stream or places.count(self.device) < len(views):
                executor.wait()
        for tensor in filter(_dlpack.is_torch, tensors[len(given) :]):
            sys.modules["torch"].autograd.graph.increment_version(tensor)
        return dict(out)

    def wait(self) -> None:
        """Waits for the queued runs, and raises an error that their kernels found."""
        with self._lock:
            for executor in self._executors.values():
                executor.wait()

    def needed_bytes(self, shapes: Mapping[str, Sequence[int]]) -> int:
        """The working memory and outputs of a run on inputs of these shapes."""
        with self._lock, (executor := self._current_executor()).heeding():
            return executor.needed_bytes(self._without_data(shapes))

    def warm_up(self, shapes: Mapping[str, Sequence[int]]) -> None:
        """Runs zeros of these shapes until the current stream's memory and graphs are ready."""
        with self._lock, (executor := self._current_executor()).heeding():
            executor.warm_up(self._without_data(shapes))

    @property
    def held_bytes(self) -> int:
        """The working memory that is kept between runs, for all streams."""
        with self._lock:
            return sum(executor.held_bytes() for executor in self._executors.values())

    def trim(self) -> None:
        """Waits for the queued runs, and gives back the working memory and the graphs."""
        with self._lock:
            for executor in self._executors.values():
                executor.trim()

    def _after_fork(self) -> None:
        super()._after_fork()
        self._executors = {}

    def _without_data(self, shapes: Mapping[str, Sequence[int]]) -> Tensors:
        if unknown := shapes.keys() - self.inputs.keys():
            raise Error(f"the model has no input '{unknown.pop()}'; it has {list(self.inputs)}")
        return Tensors([View(n, self.inputs[n].dtype, tuple(shape)) for n, shape in shapes.items()])

    def _current_executor(self) -> Executor:
        torch = sys.modules.get("torch")
        follows_torch = self.device != "cpu" and torch and torch.cuda.is_initialized()
        return self._executor(
            _arrays.current_stream(self.device) if follows_torch else LEGACY_STREAM
        )

    def _executor(self, stream: int) -> Executor:
        # A forked child lacks its parent's CPU threads, and a fork from C may skip `_after_fork`.
        key, queue = (os.getpid(), None) if self.device == "cpu" else (stream, stream)
        if key not in self._executors:
            self._executors[key] = Executor(
                self._handle, queue, self._threads, self._max_run_bytes, self._seed
            )
        return self._executors[key]

    def _list(self, what: str) -> list[tuple[str, _abi.Struct]]:
        count = getattr(_abi.runtime(), f"hvm_model_{what}_count")(self._handle)
        get = getattr(_abi.runtime(), f"hvm_model_{what}")
        infos = (get(self._handle, index).contents for index in range(count))
        return [(info.name.decode(), info) for info in infos]

    def _as_tensor(self, name: str, value: object) -> Tensor:
        """Numbers and lists have no type of their own, so they take the model's."""
        if hasattr(value, "__dlpack__"):
            return value
        array = np.asarray(value)
        if name not in self.inputs or isinstance(value, np.generic):
            return array
        dtype = self.inputs[name].dtype
        if array.dtype.kind in "biuf":
            converted = array.astype(_arrays.numpy_type(dtype))
            if "float" in dtype or np.array_equal(converted, array):
                return converted
        raise Error(f"input '{name}' has values that are not {dtype}")

    def _check_devices(self, views: list[View]) -> None:
        for view in views:
            if view.device not in ("cpu", self.device):
                raise Error(f"'{view.name}' is on {view.device}, but the model is on {self.device}")


def _tensor_info(info: _abi.Struct) -> TensorInfo:
    sizes = zip(info.shape[: info.rank], info.dims[: info.rank], strict=True)
    shape = tuple(size if size >= 0 else text.decode() for size, text in sizes)
    return TensorInfo(_abi.DTYPES[info.dtype], shape)


def load(
    path: Path,
    *,
    device: str | None = None,
    threads: int = 0,
    max_run_bytes: int = 0,
    seed: int | None = None,
) -> Model:
    """`device` is "cpu", "cuda", "cuda:N" or "auto"; by default a GPU if the file is for one.

    `threads` is for the CPU, and 0 means one for each core. `max_run_bytes` caps a run's working
    memory and outputs. `seed` makes the model's random operators repeat their series. A file holds
    native code: load only those that you would trust as a shared library.
    """
    return Model(path, device=device, threads=threads, max_run_bytes=max_run_bytes, seed=seed)
