"""Runs a model on the CPU from the folder that `inspect --extract` wrote, with no libhvm."""

import ctypes
import json
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file


def allocate(size):
    memory = np.zeros(size + 256, np.uint8)
    return memory[-memory.ctypes.data % 256 :][:size]


def aligned_copy(array):
    memory = allocate(array.nbytes).view(array.dtype).reshape(array.shape)
    memory[...] = array
    return memory


def numpy_type(name):
    return np.dtype(bool if name == "bool" else f"{name[0]}{int(name[1:]) // 8}")


def run(folder, inputs, library=None, fails=False):
    """`library` takes the place of the kernels' own binary. If it `fails`, a kernel must say so."""
    plan = json.loads(Path(folder, "run.json").read_text())
    outputs = {t["name"]: np.zeros(t["shape"], numpy_type(t["dtype"])) for t in plan["outputs"]}
    weights = load_file(Path(folder, "weights.safetensors"))
    buffers = {("arena", None): allocate(plan["arena_bytes"]), ("status", None): allocate(24)}
    for kind, arrays in {"input": inputs, "output": outputs, "weight": weights}.items():
        buffers |= {(kind, name): aligned_copy(array) for name, array in arrays.items()}

    def value(argument):
        if isinstance(argument, int):
            return argument
        return buffers[argument["buffer"], argument.get("name")].ctypes.data + argument["offset"]

    for command in plan["commands"]:
        values = [value(argument) for argument in command["arguments"]]
        if command["kernel"] is None:
            ctypes.memmove(*values)
            continue
        kernel = plan["kernels"][command["kernel"]]
        entry = ctypes.CDLL(Path(library or Path(folder, kernel["binary"])).absolute())[
            kernel["name"]
        ]
        entry.argtypes = [ctypes.c_void_p, *[ctypes.c_int64] * 3, ctypes.c_void_p]
        arguments, scratch = np.array(values, np.int64), allocate(kernel["shared_bytes"])
        for point in np.ndindex(*command["grid"]):
            entry(arguments.ctypes.data, *point, scratch.ctypes.data)
    assert buffers["status", None][:4].any() == fails
    return {name: buffers["output", name] for name in outputs}
