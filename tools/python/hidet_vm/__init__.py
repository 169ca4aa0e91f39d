"""Compiles models into .hvm files and runs them. docs/python.md is the manual.

PyTorch is imported only by `export` and by the `torch.compile` backend.
"""

from hidet_vm._compile import compile
from hidet_vm._errors import Error, FallbackWarning
from hidet_vm._executor import Canceller
from hidet_vm._language import Encoder, Generation, Generator, Token
from hidet_vm._model import DimInfo, Model, TensorInfo, load
from hidet_vm._pytorch import export, register_operator

__all__ = [
    "Canceller",
    "DimInfo",
    "Encoder",
    "Error",
    "FallbackWarning",
    "Generation",
    "Generator",
    "Model",
    "TensorInfo",
    "Token",
    "compile",
    "export",
    "load",
    "register_operator",
]
