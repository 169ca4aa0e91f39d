"""What the package raises and warns of."""

from typing import Literal

Kind = Literal["invalid_argument", "file", "unsupported", "out_of_memory", "device", "cancelled"]


class Error(RuntimeError):
    """A failure of the compiler or the runtime. `kind` is as hvm_error_kind in hvm.h."""

    def __init__(self, message: str, kind: Kind = "invalid_argument") -> None:
        super().__init__(message)
        self.kind = kind


class FallbackWarning(UserWarning):
    """The `torch.compile` backend has left something to PyTorch."""
