"""No kind of integer wraps around on its way to the C interface."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
import torch

import hidet_vm
from command_line import DIGITS
from hidet_vm import Error, _abi, _compile


@dataclasses.dataclass
class Index:
    value: int

    def __index__(self) -> int:
        return self.value


@pytest.mark.parametrize("integer", [int, np.int64, np.array, torch.tensor, Index])
def test_fields_and_arguments(integer: Callable[[int], Any]) -> None:
    assert _abi.Request(max_tokens=integer(7)).max_tokens == 7
    with pytest.raises(Error, match="`max_tokens` cannot be 4294967296"):
        _abi.Request(max_tokens=integer(2**32))
    with pytest.raises(Error, match="`seed` cannot be -1"):
        _abi.Request(seed=integer(-1))
    with pytest.raises(Error, match="cannot be 4294967296"):
        _compile.gpu_target(integer(2**32))


@pytest.mark.parametrize("scalar", [np.array, torch.tensor])
def test_a_float_whose_type_has_index_is_still_a_float(scalar: Callable[[float], Any]) -> None:
    assert _abi.Token(log_probability=scalar(0.5)).log_probability == 0.5


def test_shapes() -> None:
    hidet_vm.compile(DIGITS / "digits.onnx", "m.hvm", target="cpu")
    model = hidet_vm.load("m.hvm")
    rest = model.inputs["images"].shape[1:]
    needed = model.needed_bytes({"images": (2, *rest)})
    assert model.needed_bytes({"images": (Index(2), *rest)}) == needed
    for size in (2**64 + 2, Index(2**64 + 2), np.uint64(2**63)):
        for method in (model.needed_bytes, model.warm_up):
            with pytest.raises(Error, match=f"of 'images' cannot be {int(size)}"):
                method({"images": (size, *rest)})
