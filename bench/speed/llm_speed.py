"""Times decoders with random weights, against the memory's speed and beside PyTorch."""

import os
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from bench.llm_checkpoints import CONFIGS, Checkpoint, Options, row, write_config
from bench.processes import TorchPeer
from tests.support import tiny_checkpoints as tiny

BYTES_PER_SECOND = 3.2e12  # What an H100 reads.
PEER_MODES = {"whole": [], "by-block": ["--by-block"]}


@dataclass(frozen=True)
class Load:
    batch: int = 1
    prompt: int = 128
    answer: int = 128

    @property
    def context(self) -> int:
        """Of the middle step."""
        return self.prompt + self.answer // 2


@dataclass(frozen=True)
class Subject:
    config: str
    loads: tuple[str, ...] = ("batch-1",)
    quantize: str | None = None
    has_peer: bool = False


LOADS = {
    "batch-1": Load(),
    **{f"batch-{batch}": Load(batch) for batch in (2, 4, 8, 16, 32, 64)},
    "prompt-2048": Load(prompt=2048, answer=16),
    "prompt-32000": Load(prompt=32000),
}
DENSE = {
    "1b": Subject("1b"),
    "8b": Subject("8b", ("batch-1", "batch-8", "batch-32", "prompt-2048", "prompt-32000")),
    **{f"8b-{bits}": Subject("8b", quantize=bits) for bits in ("int8", "fp8", "int4")},
    "qwen3-4b": Subject("qwen3-4b", has_peer=True),
    "gemma-3-1b": Subject("gemma-3-1b", has_peer=True),
}
# They take 60 GB together, so they run only by name.
MIXTURE_LOADS = ("batch-1", "batch-64", "prompt-2048")
MIXTURES = {
    "qwen3-30b-a3b-int8": Subject("qwen3-30b-a3b", MIXTURE_LOADS, "int8"),
    "qwen3-30b-a3b-int4": Subject("qwen3-30b-a3b", MIXTURE_LOADS, "int4"),
    "gpt-oss-20b": Subject("gpt-oss-20b", MIXTURE_LOADS),
}
SUBJECTS = DENSE | MIXTURES


def cache_bytes(config: tiny.Config, context: int) -> int:
    """The keys and values that a step reads for one sequence."""
    layers = config["num_hidden_layers"]
    head_size = config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])
    unwindowed = layers // config.get("sliding_window_pattern", 1)
    window = min(context, config.get("sliding_window", context))
    keys = unwindowed * context + (layers - unwindowed) * window
    return int(keys * 2 * config["num_key_value_heads"] * head_size * 2)


class Contestant:
    def __init__(self, options: Options, name: str) -> None:
        self.name, self.subject = name, SUBJECTS[name]
        self.config = CONFIGS[self.subject.config]
        self.folder = write_config(options.folder / name, self.config)
        self.ours = Checkpoint(options, self.folder, "bf16")
        self.ours.compile += ["--random-weights", *options.compile_flag]
        if self.subject.quantize:
            self.ours.compile += [f"--quantize={self.subject.quantize}"]
        self.peers: dict[str, TorchPeer] = {}
        self.weight_bytes = 0  # That a step reads.
        self.rates: dict[str, float] = {}

    def start_peers(self, options: Options) -> None:
        flags = [f"--context={Load().context}", f"--lock={options.folder / 'autotuning.lock'}"]
        for mode in options.peers if self.subject.has_peer else ():
            self.peers[mode] = TorchPeer(
                self.folder,
                *flags,
                *PEER_MODES[mode],
                timeout=options.peer_timeout,
                program="bench.peers.decoder_peer",
            )

    def compile(self) -> tuple[bool, str]:
        self.weight_bytes = self.ours.compiled().json("inspect")["weight_bytes"]
        if self.name in MIXTURES:  # What a step reads depends on its routing.
            return True, f"{self.weight_bytes / 1e9:.2f} GB of weights"
        if not self.config.get("tie_word_embeddings"):  # A step reads only a row of the embedding.
            self.weight_bytes -= 2 * self.config["vocab_size"] * self.config["hidden_size"]
        return True, f"a step reads {self.weight_bytes / 1e9:.2f} GB of weights"

    def time(self, name: str) -> tuple[bool, str]:
        load = LOADS[name]
        speed = self.ours.json(
            "bench",
            f"--batch={load.batch}",
            f"--prompt-tokens={load.prompt}",
            f"--max-tokens={load.answer}",
        )
        first = f"first token after {speed['first_token_ms']:.2f} ms"
        if not (rate := speed["decode_tokens_per_s"]):
            return True, f"decoding too brief to time, {first}"
        self.rates[name] = rate
        if self.name in MIXTURES:
            return True, f"{rate:.1f} tokens/s, {first}"
        step = self.weight_bytes + load.batch * cache_bytes(self.config, load.context)
        share = step * rate / load.batch / BYTES_PER_SECOND
        return True, f"{rate:.1f} tokens/s, {share:.1%} of {BYTES_PER_SECOND / 1e12} TB/s, {first}"

    def time_peer(self, mode: str) -> tuple[bool, str]:
        figures = self.peers[mode].figures()
        compiled, eager = (1000 / figures[key] for key in ("compiled_ms", "eager_ms"))
        text = f"{compiled:.1f} tokens/s after {figures['compile_s']:.0f} s ({eager:.1f} eager)"
        if ours := self.rates.get("batch-1"):
            text += f"; ours is {ours / max(compiled, eager):.2f} times as fast"
        return True, text


def speed(options: Options) -> bool:
    """Nothing is timed until every compiler, ours and PyTorch's, has ended."""
    contestants = [Contestant(options, name) for name in options.models or DENSE]
    for each in contestants:
        each.start_peers(options)
    with ThreadPoolExecutor(len(contestants)) as pool:
        compiled = list(pool.map(lambda c: row(f"{c.name} compile", c.compile), contestants))
    for each in contestants:
        for peer in each.peers.values():
            peer.wait_until_ready()

    rows = list(compiled)
    for each, is_compiled in zip(contestants, compiled, strict=True):
        loads = (options.loads or each.subject.loads) if is_compiled else ()
        rows += [row(f"{each.name} {load}", each.time, load) for load in loads]
        rows += [row(f"{each.name} PyTorch, {mode}", each.time_peer, mode) for mode in each.peers]
    return all(rows)


def measure_compile(ours: Checkpoint) -> tuple[bool, str]:
    """With an empty kernel cache. Mapped files are not private memory."""
    start, peak = time.monotonic(), 0
    with tempfile.TemporaryDirectory() as cache:
        process = subprocess.Popen(ours.compile, env=os.environ | {"XDG_CACHE_HOME": cache})
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"RssAnon:\s*(\d+)", status))])
            if time.monotonic() - start > ours.options.timeout:
                process.kill()
            time.sleep(0.02)
    memory = f"{peak * 1024 / 1e9:.2f} GB" if peak else "an unreported amount"
    return process.returncode == 0, f"{time.monotonic() - start:.1f} s, {memory} of private memory"


def measure_start(ours: Checkpoint) -> tuple[bool, str]:
    start = time.monotonic()
    ours.call("run", "--prompt-ids=1,2,3", "--max-tokens=1")
    return True, f"{time.monotonic() - start:.2f} s from the process's start to its exit"


def start(options: Options) -> bool:
    rows = []
    for name in options.models or ("1b", "8b"):
        ours = Contestant(options, name).ours
        rows.append(
            row(f"{name} cold compile", measure_compile, ours)
            and row(f"{name} one token", measure_start, ours)
        )
    return all(rows)
