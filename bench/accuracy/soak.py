"""Keeps `hidet-vm serve` short of pages under many clients, a fifth of which leave part-way.

It passes if every finished greedy answer equals that of its prompt alone, up to a near-tie of the
top two logits; if requests were preempted; if every page comes back; and if memory stays flat.
Give it a decoder in f32, and a --kv-cache that holds a few of its longest requests.
"""

import argparse
import asyncio
import random
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from tests.support.serving_client import Json, Server, Stream, serve

PROMPTS = 48
NEAR_TIE = 1e-4
LEAVERS = 0.2
MEMORY_SAMPLES = 10
# From the end of the first fifth of the time, when buffers and caches have filled.
MOST_GROWTH = 1 << 20  # Bytes.


@dataclass
class Case:
    body: Json
    tokens: list[int]
    margins: list[float]  # Between the top two logits.


def private_bytes(server: Server) -> int:
    """Resident pages of files are left out: the system may drop them, and so hide a leak."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return 1024 * int(status.partition("RssAnon:")[2].split()[0])


def tokens_of(stream: Stream) -> list[int]:
    return [token for choice in stream.choices for token in choice["token_ids"]]


async def answer_alone(server: Server, draws: random.Random, longest: int) -> Case:
    """A third of the prompts begin alike, so that they share pages."""
    shared = list(range(longest // 4)) if draws.random() < 1 / 3 else []
    body = {
        "prompt": shared + draws.choices(range(256), k=draws.randint(1, longest // 4)),
        "max_tokens": draws.randint(1, longest),
        "temperature": 0,
        "ignore_eos": True,
        "return_token_ids": True,
    }
    stream = await Stream(body | {"logprobs": 2}).run(server.port)
    tops = [top.values() for c in stream.choices for top in c["logprobs"]["top_logprobs"]]
    return Case(body, tokens_of(stream), [first - second for first, second, *_ in tops])


def verdict(case: Case, stream: Stream) -> str:
    tokens = tokens_of(stream)
    if tokens == case.tokens and stream.usage["completion_tokens"] == len(tokens):
        return "equal"
    pairs = enumerate(zip(tokens, case.tokens, strict=False))
    first = next((i for i, (got, expected) in pairs if got != expected), None)
    return "near-tie" if first is not None and case.margins[first] < NEAR_TIE else "WRONG"


async def soak(server: Server, options: argparse.Namespace) -> list[str]:
    """Prints what it saw, and returns what is amiss."""
    draws = random.Random(0)
    cases = [await answer_alone(server, draws, options.longest) for _ in range(PROMPTS)]
    outcomes: Counter[str] = Counter()
    memory: list[float] = []
    deadline = time.monotonic() + options.seconds

    async def visit(case: Case) -> str:
        stream = Stream(case.body)
        if draws.random() >= LEAVERS:
            return verdict(case, await stream.run(server.port))
        await stream.begin(server.port)
        if draws.random() < 0.5:  # Otherwise it is likely to leave while it is queued.
            await stream.has_token.wait()
        await asyncio.sleep(draws.uniform(0, 0.01))
        stream.leave()
        return "left"

    # The clients come in waves, so that all of them are there at once however long they rest.
    async def visit_in_waves() -> None:
        while time.monotonic() < deadline:
            wave = map(visit, draws.choices(cases, k=options.clients))
            outcomes.update(await asyncio.gather(*wave))
            await asyncio.sleep(options.rest)

    async def watch_memory() -> None:
        for _ in range(MEMORY_SAMPLES):
            await asyncio.sleep(options.seconds / MEMORY_SAMPLES)
            memory.append(private_bytes(server))

    await asyncio.gather(visit_in_waves(), watch_memory())
    pages = server.metric("hvm_kv_pages")
    while server.metric("hvm_kv_pages_free") < pages and time.monotonic() < deadline + 120:
        await asyncio.sleep(0.1)
    free, queued = server.metric("hvm_kv_pages_free"), server.metric("hvm_queue_requests")
    preemptions = server.metric("hvm_preemptions_total")
    settled = memory[MEMORY_SAMPLES // 5 - 1]

    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    print(f"{preemptions:.0f} preemptions; {free:.0f} of {pages:.0f} pages are free")
    print("private MB:", *(f"{sample / 1e6:.2f}" for sample in memory))
    faults = {
        "answers differ": outcomes["WRONG"] > 0 or outcomes["equal"] == 0,
        "nothing was preempted: lower --kv-cache": preemptions == 0,
        "pages or requests are still held": free < pages or queued > 0,
        "memory grew": options.seconds >= 300 and memory[-1] > settled + MOST_GROWTH,
    }
    return [fault for fault, holds in faults.items() if holds]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Any other --FLAG=VALUE goes to the server.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("model", type=Path)
    parser.add_argument("--program", type=Path, default=Path("build/bin/hidet-vm"))
    parser.add_argument("--clients", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=600, help="memory is judged from 300 up")
    parser.add_argument("--rest", type=float, default=0, help="seconds between waves of clients")
    parser.add_argument(
        "--longest", type=int, default=128, help="tokens in an answer, or two prompts"
    )
    options, server_flags = parser.parse_known_args()
    with (
        tempfile.TemporaryDirectory() as scratch,
        serve(options.program, Path(scratch, "log"), options.model, *server_flags) as server,
    ):
        faults = asyncio.run(soak(server, options))
    sys.exit("FAIL: " + "; ".join(faults) if faults else 0)


if __name__ == "__main__":
    main()
