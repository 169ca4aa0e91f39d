"""include/hvm's C interface through ctypes, which releases the GIL during every call."""

import contextlib
import ctypes
import functools
import operator
import os
import weakref
from collections.abc import Callable, Iterable
from ctypes import POINTER, c_char_p, c_float, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any, SupportsIndex, get_args

from hidet_vm import _locations
from hidet_vm._errors import Error, Kind

# In the order of hvm_dtype, under the names that NumPy and PyTorch share.
DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)
HOST, DEVICE = 0, 1


class Struct(ctypes.Structure):
    """Refuses a value that ctypes would wrap around or cut short."""

    def __init__(self, **fields: object) -> None:
        super().__init__(struct_size=ctypes.sizeof(self), **fields)
        for name, value in fields.items():
            if not isinstance(value, int) and hasattr(value, "__index__"):
                with contextlib.suppress(TypeError):  # A tensor that holds a float has it too.
                    value = operator.index(value)
            if isinstance(value, int | bytes) and (getattr(self, name) or type(value)()) != value:
                raise Error(f"`{name}` cannot be {value!r}")


def integers(
    kind: type[c_int32 | c_int64], values: Iterable[SupportsIndex], what: str
) -> "ctypes.Array[Any]":
    """An array of the values. It refuses one that ctypes would wrap around."""
    exact = list(map(operator.index, values))
    array = (kind * len(exact))(*exact)
    if array[:] != exact:
        wrapped = next(value for value, kept in zip(exact, array, strict=True) if value != kept)
        raise Error(f"{what} cannot be {wrapped}")
    return array


def _struct(name: str, /, **fields: type) -> type[Struct]:
    return type(name, (Struct,), {"_fields_": [("struct_size", c_size_t), *fields.items()]})


class String(ctypes.Structure):
    _fields_ = (("data", POINTER(ctypes.c_char)), ("size", c_size_t))

    @classmethod
    def of(cls, text: str | None) -> "String":
        if text is None:
            return cls()
        data = text.encode()
        return cls(ctypes.create_string_buffer(data), len(data))


Tensor = _struct(
    "hvm_tensor",
    name=c_char_p,
    data=c_void_p,
    dtype=c_int32,
    memory=c_int32,
    rank=c_size_t,
    shape=POINTER(c_int64),
    strides=POINTER(c_int64),
)
ModelOptions = _struct("hvm_model_options", device=c_char_p)
TensorInfo = _struct(
    "hvm_tensor_info",
    name=c_char_p,
    dtype=c_int32,
    rank=c_size_t,
    shape=POINTER(c_int64),
    dims=POINTER(c_char_p),
)
SymbolInfo = _struct("hvm_symbol_info", name=c_char_p, min=c_int64, max=c_int64, typical=c_int64)
ExecutorOptions = _struct(
    "hvm_executor_options",
    stream=c_void_p,
    threads=c_int32,
    disable_graphs=c_int32,
    max_run_bytes=c_int64,
    seed=ctypes.c_uint64,
    has_seed=c_int64,
)
GeneratorOptions = _struct(
    "hvm_generator_options",
    cache_bytes=c_int64,
    max_sequences=c_int32,
    max_step_tokens=c_int32,
    disable_prefix_reuse=c_int32,
    threads=c_int32,
    disable_graphs=c_int32,
    chat_template=String,
)


class Setting(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", ctypes.c_double))


class LogitBias(ctypes.Structure):
    _fields_ = (("token", c_int32), ("bias", c_float))


Constraint = _struct(
    "hvm_constraint",
    kind=c_int32,
    text=String,
    choices=POINTER(String),
    choice_count=c_size_t,
    reasoning_begin=String,
    reasoning_end=String,
)
Request = _struct(
    "hvm_request",
    text=String,
    messages=String,
    tools=String,
    template_variables=String,
    tokens=POINTER(c_int32),
    token_count=c_size_t,
    sampling=c_void_p,
    seed=c_uint64,
    max_tokens=c_int32,
    ignore_end_tokens=c_int32,
    stop_strings=POINTER(String),
    stop_string_count=c_size_t,
    keep_special_tokens=c_int32,
    alternatives=c_int32,
    logits=c_int32,
    notify=c_void_p,
    notify_context=c_void_p,
    answer=POINTER(c_int32),
    answer_count=c_size_t,
    settings=POINTER(Setting),
    setting_count=c_size_t,
    logit_biases=POINTER(LogitBias),
    logit_bias_count=c_size_t,
    stop_tokens=POINTER(c_int32),
    stop_token_count=c_size_t,
    echo=c_int32,
    scope=String,
    group=c_uint64,
    constraint=POINTER(Constraint),
)
Token = _struct("hvm_token", id=c_int32, log_probability=c_float, text=String)
Passage = _struct(
    "hvm_passage",
    text=String,
    pair=String,
    tokens=POINTER(c_int32),
    token_count=c_size_t,
    truncate=c_int32,
)
DimRange = _struct("hvm_dim_range", name=c_char_p, min=c_int64, max=c_int64, typical=c_int64)
LogCallback = ctypes.CFUNCTYPE(None, c_void_p, c_int32, c_char_p)
CompileOptions = _struct(
    "hvm_compile_options",
    targets=c_char_p,
    precision=c_int32,
    dims=POINTER(DimRange),
    dim_count=c_size_t,
    cache_directory=c_char_p,
    progress=c_void_p,
    progress_context=c_void_p,
    search_space=c_int32,
    tuning_records=c_char_p,
    log=LogCallback,
    log_context=c_void_p,
    random_weights=c_int32,
    quantize=c_char_p,
    dump_directory=c_char_p,
    disable_fusion=c_int32,
    operators=POINTER(c_char_p),
    operator_count=c_size_t,
)

# Each function's result and arguments. A handle, and any pointer passed in, is _P.
_P, _N = c_void_p, c_size_t
_ERROR = object()
_RUNTIME: dict[str, tuple[Any, ...]] = {
    "hvm_error_get_kind": (c_int32, _P),
    "hvm_error_get_message": (c_char_p, _P),
    "hvm_error_free": (None, _P),
    "hvm_tensors_count": (_N, _P),
    "hvm_tensors_get": (POINTER(Tensor), _P, _N),
    "hvm_tensors_free": (None, _P),
    "hvm_model_load": (_ERROR, _P, _P, _P),
    "hvm_model_free": (None, _P),
    "hvm_model_get_kind": (c_int32, _P),
    "hvm_model_device": (c_char_p, _P),
    "hvm_model_target": (c_char_p, _P),
    "hvm_model_input_count": (_N, _P),
    "hvm_model_output_count": (_N, _P),
    "hvm_model_symbol_count": (_N, _P),
    "hvm_model_input": (POINTER(TensorInfo), _P, _N),
    "hvm_model_output": (POINTER(TensorInfo), _P, _N),
    "hvm_model_symbol": (POINTER(SymbolInfo), _P, _N),
    "hvm_gpu_target": (_ERROR, c_int32, _P, _N),
    "hvm_canceller_create": (_ERROR, _P),
    "hvm_canceller_free": (None, _P),
    "hvm_canceller_cancel": (None, _P),
    "hvm_executor_create": (_ERROR, _P, _P, _P),
    "hvm_executor_free": (None, _P),
    "hvm_executor_set_canceller": (_ERROR, _P, _P),
    "hvm_executor_output_shapes": (_ERROR, _P, _P, _N, _P),
    "hvm_executor_run": (_ERROR, _P, _P, _N, c_int32, _P),
    "hvm_executor_enqueue_into": (_ERROR, _P, _P, _N, _P, _N),
    "hvm_executor_wait": (_ERROR, _P),
    "hvm_executor_poll": (_ERROR, _P, _P),
    "hvm_executor_needed_bytes": (_ERROR, _P, _P, _N, _P),
    "hvm_executor_held_bytes": (c_int64, _P),
    "hvm_executor_warm_up": (_ERROR, _P, _P, _N, c_int32),
    "hvm_executor_trim": (_ERROR, _P),
    "hvm_generator_create": (_ERROR, _P, _P, _P),
    "hvm_generator_free": (None, _P),
    "hvm_generator_submit": (_ERROR, _P, _P, _P),
    "hvm_generation_free": (None, _P),
    "hvm_generation_cancel": (None, _P),
    "hvm_generation_next": (_ERROR, _P, c_int32, _P),
    "hvm_generation_get_finish": (c_int32, _P),
    "hvm_generation_get_prompt": (POINTER(c_int32), _P, _P),
    "hvm_encoder_create": (_ERROR, _P, _P, _P),
    "hvm_encoder_free": (None, _P),
    "hvm_encoder_set_canceller": (_ERROR, _P, _P),
    "hvm_encoder_run": (_ERROR, _P, _P, _N, _P),
}
_COMPILER: dict[str, tuple[Any, ...]] = {"hvm_compile": (_ERROR, _P, _P, _P)}


def raise_error(error: int | None, *_: object) -> None:
    if error is None:
        return
    message = runtime().hvm_error_get_message(error).decode(errors="replace")
    kind = get_args(Kind)[runtime().hvm_error_get_kind(error) - 1]
    runtime().hvm_error_free(error)
    raise Error(message, kind)


def _open(name: str, functions: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(_locations.library(name))
    except OSError as error:
        raise Error(f"cannot load lib{name}: {error}", "unsupported") from error
    for symbol, (result, *arguments) in functions.items():
        function = getattr(library, symbol)
        function.argtypes = arguments
        function.restype = c_void_p if result is _ERROR else result
        if result is _ERROR:
            function.errcheck = raise_error
    return library


@functools.cache
def runtime() -> ctypes.CDLL:
    """libhvm, whose functions raise the errors that they return."""
    return _open("hvm", _RUNTIME)


def bare(symbol: str) -> Callable[..., int | None]:
    """A function of libhvm at its cheapest: it takes only ctypes' values, and returns its error."""
    function = runtime()[symbol]
    function.restype = c_void_p
    return function


@functools.cache
def compiler() -> ctypes.CDLL:
    return _open("hvm_compiler", _COMPILER)


def encode(text: str | os.PathLike[str]) -> bytes:
    data = os.fsencode(text)
    if b"\0" in data:
        raise Error(f"{text!r} holds a null character")
    return data


class Handle:
    """Owns what `create` writes through its last argument, and passes as it to any function."""

    def __init__(
        self, create: Callable[..., None], free: Callable[[c_void_p], None], *arguments: object
    ) -> None:
        self._as_parameter_ = c_void_p()
        create(*arguments, ctypes.byref(self._as_parameter_))
        release = weakref.finalize(self, _release, free, self._as_parameter_, os.getpid())
        release.atexit = False  # A daemon thread may still be using it.


def _release(free: Callable[[c_void_p], None], pointer: c_void_p, process: int) -> None:
    # A forked child has neither the threads nor the CUDA context that freeing waits for.
    if os.getpid() == process:
        free(pointer)
