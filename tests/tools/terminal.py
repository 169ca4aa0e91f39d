"""A program on a pseudo-terminal, typed at as a person would."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios

PATIENCE = 120


class Terminal:
    """With `pipes_output`, standard output is `process.stdout` and not the screen."""

    def __init__(self, *command, pipes_output=False, **environment):
        self._keyboard, self._line = pty.openpty()
        fcntl.ioctl(self._line, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self._modes = termios.tcgetattr(self._line)
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=self._line,
            stdout=subprocess.PIPE if pipes_output else self._line,
            stderr=self._line,
            env=os.environ | {"TERM": "xterm", "LC_ALL": "C", "EDITRC": os.devnull} | environment,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self._unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process:
            self.process.kill()
        os.close(self._keyboard)
        os.close(self._line)

    def press(self, keys):
        os.write(self._keyboard, keys.encode())

    def read(self, pattern):
        """What the program writes, up to the end of the next match."""
        while not (found := re.search(pattern.encode(), self._unread)):
            assert select.select([self._keyboard], [], [], PATIENCE)[0], self._unread
            self._unread += os.read(self._keyboard, 1 << 16)
        text, self._unread = self._unread[: found.end()], self._unread[found.end() :]
        return text.decode(errors="replace")

    def is_as_it_was(self):
        return termios.tcgetattr(self._line) == self._modes
