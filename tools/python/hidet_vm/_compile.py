"""The compiler."""

import ctypes
import functools
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Literal, get_args

from hidet_vm import _abi, _interrupts, _locations
from hidet_vm._errors import Error

Path = str | os.PathLike[str]
DType = Literal["f32", "tf32", "f16", "bf16"]
Quantization = Literal["int8", "fp8", "int4"]
DimRange = int | tuple[int, int] | tuple[int, int, int]

PRECISIONS = (None, "f32", "tf32", "f16", "bf16")  # In the order of hvm_precision.


def compile(
    source: Path,
    output: Path,
    *,
    target: str | None = None,
    dtype: DType | None = None,
    quantize: Quantization | None = None,
    dims: Mapping[str, DimRange] | None = None,
    search_space: int = 0,
    tuning: Path | None = None,
    random_weights: bool = False,
    operators: Path | Sequence[Path] = (),
) -> None:
    """Compiles an ONNX file, a checkpoint folder or a hub name, as `hidet-vm compile` does.

    `target` is by default this machine's GPU, or else "cpu". `dims` gives a named dimension a size,
    (min, max) or (min, max, typical). `operators` are the CUDA sources of custom operators.
    """
    check_options(dtype, quantize, search_space)
    target = target or _default_target()
    if target != "cpu":
        _load_packaged_nvrtc()
    ranges = [_dim_range(name, sizes) for name, sizes in (dims or {}).items()]
    sources = [operators] if isinstance(operators, str | os.PathLike) else operators
    log: list[tuple[int, bytes]] = []
    options = _abi.CompileOptions(
        targets=_abi.encode(target),
        precision=PRECISIONS.index(dtype),
        dims=(_abi.DimRange * len(ranges))(*ranges),
        dim_count=len(ranges),
        search_space=search_space,
        tuning_records=None if tuning is None else _abi.encode(tuning),
        log=_abi.LogCallback(lambda _, warning, line: log.append((warning, line))),
        random_weights=random_weights,
        quantize=None if quantize is None else quantize.encode(),
        operators=(ctypes.c_char_p * len(sources))(*map(_abi.encode, sources)),
        operator_count=len(sources),
    )
    interrupted = threading.Event()
    with _interrupts.calling(interrupted.set):
        _abi.compiler().hvm_compile(_abi.encode(source), _abi.encode(output), ctypes.byref(options))
    if interrupted.is_set():  # Python raised it in the log's callback, and ctypes dropped it.
        raise KeyboardInterrupt
    for warning, line in log:
        if warning:
            warnings.warn(line.decode(errors="replace"), stacklevel=2)


def check_options(dtype: str | None, quantize: str | None, search_space: int) -> None:
    if dtype not in PRECISIONS:
        raise Error(f"`dtype` is {dtype!r}; use one of {PRECISIONS}")
    if quantize not in (None, *get_args(Quantization)):
        raise Error(f"`quantize` is {quantize!r}; use None or one of {get_args(Quantization)}")
    if search_space not in (0, 1, 2):
        raise Error(f"`search_space` is {search_space!r}, not 0, 1 or 2")


def gpu_target(index: int) -> str:
    (index,) = _abi.integers(ctypes.c_int32, [index], "a GPU's index")
    name = ctypes.create_string_buffer(32)
    _abi.runtime().hvm_gpu_target(index, name, len(name))
    return name.value.decode()


def _default_target() -> str:
    try:
        return gpu_target(0)
    except Error:
        return "cpu"


def _dim_range(name: str, sizes: DimRange) -> _abi.Struct:
    given = tuple(sizes) if isinstance(sizes, tuple | list) else (sizes, sizes)
    if len(given) not in (2, 3):
        raise Error(f"dimension '{name}' is {sizes}; give N, (min, max) or (min, max, typical)")
    fields = dict(zip(("min", "max", "typical"), given, strict=False))
    return _abi.DimRange(name=_abi.encode(name), **fields)


@functools.cache
def _load_packaged_nvrtc() -> None:
    """The compiler asks for NVRTC by name, and so gets one that is loaded already."""
    if nvrtc := _locations.packaged_nvrtc():
        for library in (*nvrtc.parent.glob("libnvrtc-builtins.so.*"), nvrtc):
            ctypes.CDLL(str(library))
