"""Locks that a forked child can take."""

import os
import threading
import weakref


class Locked:
    """Has a `_lock`. A forked child gets a new one, since the thread that held it is not there."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        _living.add(self)

    def _after_fork(self) -> None:
        self._lock = threading.Lock()


_living: weakref.WeakSet[Locked] = weakref.WeakSet()


def _renew() -> None:
    for each in _living:
        each._after_fork()


os.register_at_fork(after_in_child=_renew)
