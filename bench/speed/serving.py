"""Starts `hidet-vm serve` on a decoder, and measures it over HTTP.

single      one stream's tokens a second, beside `hidet-vm bench`
throughput  output tokens a second, with many clients that each send one request after another
prefix      the time to the first token after a new prefix, and after a repeated one
pause       the longest that other streams wait for a token while a long prompt is read

Prompts are distinct random ids, and end tokens are ignored. Every token is decoded to text and
streamed as its own event.
"""

import argparse
import asyncio
import itertools
import json
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path

from bench import processes
from tests.support import synthetic_tokenizer
from tests.support.serving_client import Server, Stream, serve

ROWS = ("single", "throughput", "prefix", "pause")
RUNS = 3
PAUSE_ATTEMPTS = 20
LOWEST_VOCABULARY = 256


def milliseconds(seconds: list[float]) -> str:
    ordered = sorted(seconds)
    shares = {"median": 0.5, "p99": 0.99, "longest": 1}
    return ", ".join(
        f"{name} {1000 * ordered[round(share * (len(ordered) - 1))]:.1f} ms"
        for name, share in shares.items()
    )


def first_token(stream: Stream) -> float:
    return stream.times[0] - stream.start


def gaps(stream: Stream) -> list[float]:
    return [later - earlier for earlier, later in itertools.pairwise(stream.times)]


class Load:
    def __init__(self, server: Server, options: argparse.Namespace, direct: float) -> None:
        self.server = server
        self.options = options
        self.direct = direct  # What `hidet-vm bench` found.
        self.random = random.Random(0)

    def prompt(self, length: int) -> list[int]:
        return self.random.choices(range(LOWEST_VOCABULARY), k=length)

    def request(self, prompt: list[int] | None = None, tokens: int | None = None) -> Stream:
        return Stream(
            {
                "prompt": prompt or self.prompt(self.options.prompt_tokens),
                "max_tokens": tokens or self.options.max_tokens,
                "temperature": 0,
                "ignore_eos": True,
                "return_token_ids": True,
            }
        )

    async def single(self) -> str:
        await self.request(tokens=8).run(self.server.port)
        streams = [await self.request().run(self.server.port) for _ in range(RUNS)]
        speed = statistics.median(len(gaps(stream)) / sum(gaps(stream)) for stream in streams)
        return (
            f"{speed:.1f} tokens/s, and `bench` {self.direct:.1f}: "
            f"{100 * (speed / self.direct - 1):+.1f}%"
        )

    async def throughput(self) -> str:
        clients, port = self.options.clients, self.server.port
        await asyncio.gather(*(self.request(self.prompt(8), 4).run(port) for _ in range(clients)))
        streams = [self.request() for _ in range(clients * self.options.requests)]

        async def client(index: int) -> None:
            for stream in streams[index::clients]:
                await stream.run(port)

        preemptions = self.server.metric("hvm_preemptions_total")
        start, cpu_start = time.perf_counter(), time.process_time()
        await asyncio.gather(*map(client, range(clients)))
        seconds, cpu = time.perf_counter() - start, time.process_time() - cpu_start
        preemptions = self.server.metric("hvm_preemptions_total") - preemptions

        tokens = sum(len(stream.times) for stream in streams)
        assert tokens == sum(stream.usage["completion_tokens"] for stream in streams)
        assert tokens == len(streams) * self.options.max_tokens
        characters = sum(len(choice["text"]) for stream in streams for choice in stream.choices)
        return (
            f"{tokens / seconds:.0f} tokens/s, for {len(streams)} requests in {seconds:.2f} s\n"
            f"  first token: {milliseconds([first_token(stream) for stream in streams])}\n"
            f"  between tokens: {milliseconds([gap for s in streams for gap in gaps(s)])}\n"
            f"  {characters / tokens:.1f} characters a token, {preemptions:.0f} preemptions; "
            f"this client used {100 * cpu / seconds:.0f}% of a core"
        )

    async def prefix(self) -> str:
        new: list[float] = []
        repeated: list[float] = []
        for _ in range(RUNS):
            prefix = self.prompt(self.options.prefix_tokens)
            for times in (new, repeated):
                stream = await self.request(prefix + self.prompt(32), 1).run(self.server.port)
                times.append(first_token(stream))
        slow, fast = statistics.median(new), statistics.median(repeated)
        cached = stream.usage["prompt_tokens_details"]["cached_tokens"]
        return (
            f"first token after {1000 * slow:.1f} ms, then {1000 * fast:.1f} ms with {cached} "
            f"tokens cached: {slow / fast:.1f} times sooner"
        )

    async def pause(self) -> str:
        for _ in range(PAUSE_ATTEMPTS):
            if report := await self.try_pause():
                return report
        return (
            f"in each of {PAUSE_ATTEMPTS} attempts, the other streams ended before the long prompt "
            "had been read"
        )

    async def try_pause(self) -> str | None:
        """None unless all the other streams outlast the reading of the long prompt."""
        port = self.server.port
        others = [self.request(tokens=self.options.long_tokens) for _ in range(self.options.others)]
        for other in others:
            await other.begin(port)
        for other in others:
            await other.has_token.wait()
        long = await self.request(self.prompt(self.options.long_tokens), 1).run(port)
        await asyncio.sleep(0.2)
        for other in others:
            other.leave()
        begin, end = long.start, long.times[0]
        if min(other.times[-1] for other in others) < end:
            return None
        pauses = [
            later - earlier
            for other in others
            for earlier, later in itertools.pairwise(other.times)
            if later > begin and earlier < end
        ]
        return f"{milliseconds(pauses)}, while the prompt took {1000 * (end - begin):.0f} ms"


def compile_config(options: argparse.Namespace, folder: Path) -> Path:
    shutil.copy(options.model, folder / "config.json")
    synthetic_tokenizer.write(folder)
    file = folder / "model.hvm"
    processes.call(options.program, "compile", folder, "-o", file, "--random-weights", timeout=900)
    return file


def bench_directly(options: argparse.Namespace, model: Path) -> float:
    sizes = (f"--prompt-tokens={options.prompt_tokens}", f"--max-tokens={options.max_tokens}")
    flags = (*sizes, "--temperature=0", "--seconds=0", "--json")
    report = processes.call(options.program, "bench", model, *flags, timeout=900)
    return float(json.loads(report)["decode_tokens_per_s"])


def parse_options() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="Any other --FLAG=VALUE goes to the server.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument(
        "model", type=Path, help="an .hvm file, or a config.json to compile with random weights"
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--program", type=Path, default=Path("build/bin/hidet-vm"))
    for flag, default, meaning in (
        ("--clients", 256, "concurrent requests"),
        ("--requests", 2, "for each client"),
        ("--prompt-tokens", 256, "in a prompt"),
        ("--max-tokens", 256, "in an answer"),
        ("--prefix-tokens", 4000, "in the repeated prefix, which 32 new ones follow"),
        ("--long-tokens", 16000, "in the long prompt"),
        ("--others", 32, "streams that run beside the long prompt"),
    ):
        parser.add_argument(flag, type=int, default=default, help=f"{meaning}; default: {default}")
    return parser.parse_known_args()


def main() -> None:
    options, server_flags = parse_options()
    with tempfile.TemporaryDirectory() as scratch:
        model = options.model
        if model.suffix == ".json":
            model = compile_config(options, Path(scratch))
        direct = bench_directly(options, model) if "single" in options.rows else 0
        with serve(options.program, Path(scratch, "log"), model, *server_flags) as server:
            load = Load(server, options, direct)
            for row in options.rows:
                print(f"{row}: {asyncio.run(getattr(load, row)())}", flush=True)


if __name__ == "__main__":
    main()
