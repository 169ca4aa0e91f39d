"""ONNX Runtime as the source of right answers, and inputs for the text and image models."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import onnxruntime

Tensors = dict[str, npt.NDArray[Any]]

# Every text model's vocabulary has at least this many tokens.
TOKEN_IDS = 1000


class Oracle:
    """One ONNX file, loaded in ONNX Runtime on the CPU."""

    def __init__(self, model: Path, threads: int = 0) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def symbols(self) -> list[str]:
        """The dynamic axes of the first input, in order: the batch, then any sequence length."""
        return [size for size in self._session.get_inputs()[0].shape if isinstance(size, str)]

    def sample_inputs(self, dims: Mapping[str, int]) -> Tensors:
        random = np.random.default_rng(0)
        return {
            spec.name: _sample(spec.name, [dims.get(size, size) for size in spec.shape], random)
            for spec in self._session.get_inputs()
        }

    def run(self, inputs: Tensors) -> Tensors:
        names = [spec.name for spec in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, inputs), strict=True))


def _sample(name: str, shape: list[int], random: np.random.Generator) -> npt.NDArray[Any]:
    if name == "input_ids":
        return random.integers(TOKEN_IDS, size=shape)
    if name == "token_type_ids":
        return random.integers(2, size=shape)
    if name == "attention_mask":
        # Every row is padded, by at least one token where it has two.
        rows, length = shape
        kept = random.integers(max(1, length // 2), max(2, length), size=(rows, 1))
        return (np.arange(length) < kept).astype(np.int64)
    return random.standard_normal(shape, dtype=np.float32)


def save(path: Path, tensors: Tensors) -> None:
    np.savez(path, allow_pickle=False, **tensors)
