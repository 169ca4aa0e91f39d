"""Starts `hidet-vm serve`, and streams completions from it with the standard library alone.

While an answer streams, the client only notes its bytes and their times, and so keeps up with
far more tokens a second than a server sends. They are parsed afterwards.
"""

import asyncio
import bisect
import contextlib
import http.client
import itertools
import json
import re
import subprocess
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
Json = dict[str, Any]


@dataclass
class Server:
    process: "subprocess.Popen[str]"
    port: int
    log: Path

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.port}"

    def get(self, path: str) -> str:
        with contextlib.closing(http.client.HTTPConnection(HOST, self.port, 120)) as connection:
            connection.request("GET", path)
            return connection.getresponse().read().decode()

    def metric(self, series: str) -> float:
        """The sum of the samples whose name and labels begin with `series`, its whole name."""
        pattern = rf"^{re.escape(series)}(?!\w).* (\S+)$"
        return sum(map(float, re.findall(pattern, self.get("/metrics"), re.MULTILINE)))


@contextlib.contextmanager
def serve(
    program: Path, log: Path, *arguments: object, env: Mapping[str, str] | None = None
) -> Iterator[Server]:
    """Unless the caller has waited for the server's end, it must drain and exit with 0."""
    command = [str(word) for word in (program, "serve", "--port=0", *arguments)]
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True, env=env) as run,
    ):
        try:
            assert run.stdout is not None
            if not (line := run.stdout.readline()):
                raise RuntimeError(f"the server did not start: {log.read_text()}")
            yield Server(run, int(line.rsplit(":", 1)[1]), log)
            if run.returncode is None:
                run.terminate()
                if run.wait(120) != 0:
                    raise RuntimeError(f"exit {run.returncode}: {log.read_text()[-4000:]}")
        finally:
            run.kill()


class Stream(asyncio.Protocol):
    """One streamed request to /v1/completions. Times are from time.perf_counter."""

    def __init__(self, body: Json) -> None:
        fields = body | {"stream": True, "stream_options": {"include_usage": True}}
        self._body = json.dumps(fields).encode()
        self._pieces: list[bytes] = []
        self._arrivals: list[float] = []
        self._transport: asyncio.BaseTransport | None = None
        self._ended = asyncio.Event()
        self.has_token = asyncio.Event()
        self.start = 0.0

    async def begin(self, port: int) -> "Stream":
        self.start = time.perf_counter()
        transport, _ = await asyncio.get_running_loop().create_connection(lambda: self, HOST, port)
        head = f"POST /v1/completions HTTP/1.1\r\nHost: {HOST}\r\nConnection: close\r\n"
        head += f"Content-Type: application/json\r\nContent-Length: {len(self._body)}\r\n\r\n"
        transport.write(head.encode() + self._body)
        self._transport = transport
        return self

    async def run(self, port: int) -> "Stream":
        await self.begin(port)
        await self._ended.wait()
        return self

    def leave(self) -> None:
        assert self._transport is not None
        self._transport.close()

    def data_received(self, data: bytes) -> None:
        self._arrivals.append(time.perf_counter())
        self._pieces.append(data)
        if not self.has_token.is_set() and b"data: " in data:
            self.has_token.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.has_token.set()
        self._ended.set()

    @cached_property
    def events(self) -> list[tuple[float, Json]]:
        """Each whole event so far, with its time. The server cuts its chunks between events."""
        response = b"".join(self._pieces)
        if not response.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"the server answered {response[:600]!r}")
        ends = list(itertools.accumulate(map(len, self._pieces)))
        events = []
        for match in re.finditer(rb"data: (\{.*)\n\n", response):
            if "error" in (event := json.loads(match[1])):
                raise RuntimeError(f"the stream failed: {event}")
            events.append((self._arrivals[bisect.bisect_left(ends, match.end())], event))
        return events

    @property
    def choices(self) -> list[Json]:
        return [choice for _, event in self.events for choice in event["choices"]]

    @property
    def times(self) -> list[float]:
        """Of the events that bring tokens."""
        return [arrival for arrival, event in self.events if event["choices"]]

    @property
    def usage(self) -> Json:
        if not self.events or not self.events[-1][1]["usage"]:
            raise RuntimeError("the stream was cut off")
        return dict(self.events[-1][1]["usage"])
