"""Replicas of `hidet-vm serve` under Ray Serve, which places, balances and replaces them.

    serve run --app-dir docs/examples ray_serve:build models=/models/chat.hvm replicas=2

Every node needs hidet-vm, and the models at the same paths.
"""

import os
import shlex
import subprocess
import threading
from collections.abc import AsyncIterator

import aiohttp
from ray import serve
from starlette.requests import Request
from starlette.responses import StreamingResponse

HOP_HEADERS = {"connection", "content-length", "host", "transfer-encoding"}


@serve.deployment(max_ongoing_requests=256)
class Replica:
    """Owns one server on loopback. When either of the two ends, so does the other."""

    def __init__(self, program: str, arguments: list[str]) -> None:
        command = ["setpriv", "--pdeathsig=TERM", program, "serve", "--port=0", *arguments]
        self.server = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        if self.server.stdout is None or not (line := self.server.stdout.readline()):
            raise RuntimeError(f"hidet-vm exited with {self.server.wait()}")
        self.session = aiohttp.ClientSession(
            base_url=line.split()[-1],
            connector=aiohttp.TCPConnector(limit=0),
            timeout=aiohttp.ClientTimeout(),
        )
        threading.Thread(target=lambda: os._exit(self.server.wait()), daemon=True).start()

    async def check_health(self) -> None:
        async with self.session.get("/health") as response:
            response.raise_for_status()

    async def __call__(self, request: Request) -> StreamingResponse:
        sent = {k: v for k, v in request.headers.items() if k not in HOP_HEADERS}
        if request.client:  # Without keys, only requests from one address share cached prompts.
            sent["x-forwarded-for"] = f"{sent.get('x-forwarded-for', '')},{request.client.host}"
        response = await self.session.request(
            request.method,
            request.url.path,
            data=await request.body(),
            headers=sent,
        )

        async def body() -> AsyncIterator[bytes]:
            async with response:  # If the client leaves, closing this cancels its request.
                async for piece in response.content.iter_any():
                    yield piece

        headers = {k: v for k, v in response.headers.items() if k.lower() not in HOP_HEADERS}
        headers["X-Server-Pid"] = str(self.server.pid)
        return StreamingResponse(body(), response.status, headers)


def build(args: dict[str, str]) -> serve.Application:
    """Takes `models` and, optionally, `replicas`, `gpus` for each, `flags` and `program`."""
    arguments = shlex.split(args["models"]) + shlex.split(args.get("flags", ""))
    return Replica.options(  # type: ignore[attr-defined]
        num_replicas=int(args.get("replicas", 1)),
        ray_actor_options={"num_gpus": float(args.get("gpus", 1))},
    ).bind(args.get("program", "hidet-vm"), arguments)
