"""Notices when folded weights are no longer those that a file was built from."""

import weakref
from collections.abc import Callable, Sequence

import torch

from hidet_vm._torch import private
from hidet_vm._torch.checksums import Checksums

Tensors = Sequence[torch.Tensor]


class _Versions:
    """Stands in for `Checksums` at no cost to the device, and sees only what autograd sees."""

    def __init__(self, tensors: Tensors) -> None:
        self._counted = [index for index, each in enumerate(tensors) if not each.is_inference()]
        self._first = self._read(tensors)

    def begin(self) -> None:
        pass

    def changed(self, tensors: Tensors) -> list[int]:
        if (versions := self._read(tensors)) == self._first:
            return []
        rows = zip(self._counted, versions, self._first, strict=True)
        return [index for index, now, first in rows if now != first]

    def _read(self, tensors: Tensors) -> list[int]:
        return list(map(private.version, map(tensors.__getitem__, self._counted)))


class Snapshot:
    """The state of some weights. It does not keep them alive.

    `on_freed` is called when one's memory is freed, since another may then get its address.
    """

    def __init__(self, weights: Tensors, frozen: bool, on_freed: Callable[[], None]) -> None:
        storages = [weight.untyped_storage() for weight in weights]
        self._storages = [weakref.ref(storage, lambda _: on_freed()) for storage in storages]
        self._addresses = [storage.data_ptr() for storage in storages]
        self.contents = _Versions(weights) if frozen or not weights else Checksums(weights)

    def overlaps(self, weights: Tensors) -> bool:
        pairs = zip(self._storages, weights, strict=True)
        return any(storage() is weight.untyped_storage() for storage, weight in pairs)

    def lost(self) -> list[int]:
        """Which were freed or moved. One that has merely been swapped out may come back."""
        return [
            index
            for index, reference in enumerate(self._storages)
            if (storage := reference()) is None or storage.data_ptr() != self._addresses[index]
        ]
