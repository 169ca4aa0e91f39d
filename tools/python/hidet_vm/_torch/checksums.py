"""Notices any change of some tensors' bytes, with one kernel for all of them.

PyTorch's version counters miss a write through `.data`, a NumPy view or a raw pointer, a fused
optimiser's step, and the training of a batch norm.
"""

import functools
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx.parser
import torch

from hidet_vm import _compile
from hidet_vm._executor import Tensors, View
from hidet_vm._model import Model

SOURCE = Path(__file__).with_name("checksum.cu")

_GRAPH = """<ir_version: 10, opset_import: ["" : 23, "hidet_vm" : 1]>
checksum (int64[count, 2] pieces) => (uint64[count] sums) {{
    sums = hidet_vm.checksum <workers = {workers}> (pieces)
}}"""
_WORKERS = {"cuda": 256, "cpu": 1}  # For each piece. Threads are slow to cooperate on the CPU.
_LEAST_PIECE_BYTES = 2**17
_MOST_PIECE_BYTES = 2**30
_PIECES = 2048  # Enough to fill a GPU, and few enough to copy their sums back at once.


class Checksums:
    """It reads the tensors by address, so use it only while they are known to be there."""

    def __init__(self, tensors: Sequence[torch.Tensor]) -> None:
        device = tensors[0].device
        self._model, self._stream = _kernel(device)
        self._queue = self._stream.cuda_stream if self._stream else 0
        pieces = _cut(tensors)
        self._owners = np.array([owner for owner, _, _ in pieces])
        table = torch.tensor([piece[1:] for piece in pieces], dtype=torch.int64, device=device)
        self._sums = np.empty(len(pieces), np.uint64)
        self._table = Tensors(
            [View("pieces", "int64", (len(pieces), 2), str(device), table.data_ptr(), owner=table)]
        )
        self._result = Tensors(
            [View("sums", "uint64", (len(pieces),), data=self._sums.ctypes.data)]
        )
        self.begin()
        self._first = self._compute()

    def begin(self) -> None:
        """`changed` will wait for the current stream's work up to here, and for no more."""
        if self._stream is not None:
            self._stream.wait_stream(torch.cuda.current_stream(self._stream.device_index))

    def changed(self, _: Sequence[torch.Tensor]) -> list[int]:
        if (sums := self._compute()) == self._first:
            return []
        differs = np.frombuffer(sums, np.uint64) != np.frombuffer(self._first, np.uint64)
        return sorted(set(self._owners[differs].tolist()))

    def _compute(self) -> bytes:
        with self._model._lock:
            executor = self._model._executor(self._queue)
            executor.enqueue(self._table, self._result)
            executor.wait()
            return self._sums.tobytes()


def _cut(tensors: Sequence[torch.Tensor]) -> list[tuple[int, int, int]]:
    """Each piece's tensor, address and length. A tensor with gaps is covered gaps and all."""
    spans = [_span_bytes(tensor) for tensor in tensors]
    most = min(max(sum(spans) // _PIECES // 16 * 16, _LEAST_PIECE_BYTES), _MOST_PIECE_BYTES)
    return [
        (index, tensor.data_ptr() + start, min(most, span - start))
        for index, (tensor, span) in enumerate(zip(tensors, spans, strict=True))
        for start in range(0, max(span, 1), most)
    ]


def _span_bytes(tensor: torch.Tensor) -> int:
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    return int((last + 1) * tensor.element_size()) if tensor.numel() else 0


@functools.cache
def _kernel(device: torch.device) -> tuple[Model, torch.cuda.Stream | None]:
    """On a GPU it has a stream of its own, so that it runs beside the program that it checks."""
    on_gpu = device.type == "cuda"
    with tempfile.TemporaryDirectory(prefix="hidet_vm_") as folder:
        source, file = Path(folder, "checksum.onnx"), Path(folder, "checksum.hvm")
        onnx.save(onnx.parser.parse_model(_GRAPH.format(workers=_WORKERS[device.type])), source)
        target = _compile.gpu_target(device.index) if on_gpu else "cpu"
        _compile.compile(source, file, target=target, operators=SOURCE)
        model = Model(file, device=str(device), threads=torch.get_num_threads())
    return model, torch.cuda.Stream(device) if on_gpu else None
