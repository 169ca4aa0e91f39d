"""Lets Ctrl-C stop a call of the library.

Python runs a signal's handler only once the main thread is back from such a call, but it writes the
signal's number to its wake-up descriptor at once. So a thread watches that, and cancels the call.
Python then raises KeyboardInterrupt as it always does.
"""

import contextlib
import functools
import os
import select
import signal
import threading
from collections.abc import Callable, Iterator

Cancel = Callable[[], None]

_MOST_SIGNALS = 4096  # In one read.
_NO_DESCRIPTOR = -1


class _Watcher:
    def __init__(self) -> None:
        self._reader, self._writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._lock = threading.RLock()
        self._cancel: Cancel | None = None
        self._displaced = _NO_DESCRIPTOR  # An event loop's, which must still get every signal.
        threading.Thread(target=self._watch, name="hidet_vm interrupts", daemon=True).start()

    @contextlib.contextmanager
    def calling(self, cancel: Cancel) -> Iterator[None]:
        if self._cancel is not None:  # A signal's handler has made this call within another.
            yield
            return
        try:
            with self._lock:
                self._relay()  # An earlier call's Ctrl-C must not stop this one.
                self._cancel = cancel
                self._displaced = signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)
            yield
        finally:
            self._cancel = None
            signal.set_wakeup_fd(self._displaced)

    def _watch(self) -> None:
        readable = select.poll()
        readable.register(self._reader, select.POLLIN)
        while readable.poll():
            with self._lock:
                self._relay()

    def _relay(self) -> None:
        with contextlib.suppress(OSError):  # One pipe is empty, or the other full or closed.
            numbers = os.read(self._reader, _MOST_SIGNALS)
            # A program with a handler of its own may mean its work to finish.
            raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
            if signal.SIGINT in numbers and raises and (cancel := self._cancel):
                cancel()
            if self._displaced != _NO_DESCRIPTOR:
                os.write(self._displaced, numbers)


@functools.cache
def _watcher(process: int) -> _Watcher:
    """By process, since a forked child lacks the thread."""
    return _Watcher()


def calling(cancel: Cancel) -> contextlib.AbstractContextManager[None]:
    """Within it, Ctrl-C calls `cancel`. Signals are the main thread's alone."""
    if threading.current_thread() is not threading.main_thread():
        return contextlib.nullcontext()
    return _watcher(os.getpid()).calling(cancel)
