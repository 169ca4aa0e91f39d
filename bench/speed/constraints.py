"""Times a served decoder with and without a JSON Schema. Its weights and vocabulary are made up."""

import argparse
import asyncio
import json
import math
import random
import statistics
import string
import tempfile
import time
from pathlib import Path

from bench.llm_checkpoints import CONFIGS, Checkpoint, write_config
from bench.speed.serving import first_token, gaps, milliseconds
from tests.support import synthetic_tokenizer
from tests.support import tiny_checkpoints as tiny
from tests.support.serving_client import Json, Server, Stream, serve

VOCABULARY = 128256
MODELS = {"8b": CONFIGS["8b"], "1b": CONFIGS["1b"], "tiny": tiny.FAMILIES["llama"]}
RECORD = {
    "name": {"type": "string"},
    "age": {"type": "integer", "minimum": 0, "maximum": 150},
    "role": {"enum": ["reader", "writer", "owner"]},
    "note": {"anyOf": [{"type": "string", "maxLength": 200}, {"type": "null"}]},
    "born": {"type": "string", "format": "date"},
    "score": {"type": "number"},
    "tags": {"type": "array", "items": {"type": "string"}, "maxItems": 3},
}
# It has too many records to end within a run.
SCHEMA = {
    "type": "array",
    "items": {"type": "object", "properties": RECORD, "required": list(RECORD)},
    "minItems": 50,
}
FORMAT = {"type": "json_schema", "json_schema": {"name": "records", "schema": SCHEMA}}
# The bias ends a string after about 8 tokens.
SAMPLING = {"temperature": 2, "logit_bias": {ord('"'): 2 * math.log(VOCABULARY / 8)}}
TOKENS = 160


def words() -> list[bytes]:
    """Mostly words, a fifth of them not ASCII, and then the punctuation that a grammar must try."""
    draw = random.Random(0)
    others = [chr(code) for code in (*range(0x430, 0x450), *range(0x4E00, 0x5200))]
    made = [f"{number:0{width}}" for width in (2, 3) for number in range(10**width)]
    made += [first + " " * count for first in " \n" for count in range(1, 64)]
    made += [name[:size] for name in RECORD for size in range(2, len(name) + 1)]
    for _ in range(6000):
        marks = draw.choices(string.punctuation + '"""",,:\n\n', k=draw.randint(2, 4))
        made.append(draw.choice(["", " "]) + "".join(marks))
    unique = dict.fromkeys(made)
    while len(unique) < VOCABULARY - 257:
        letters, most = (others, 3) if draw.random() < 0.2 else (list(string.ascii_lowercase), 10)
        unique[draw.choice(["", " "]) + "".join(draw.choices(letters, k=draw.randint(2, most)))] = (
            None
        )
    return [word.encode() for word in unique]


def compiled(options: argparse.Namespace) -> Path:
    config = MODELS[options.model] | {"vocab_size": VOCABULARY, "eos_token_id": VOCABULARY - 1}
    source = write_config(options.folder / options.model, config)
    (source / "tokenizer.json").write_text(synthetic_tokenizer.describe(words(), {"</s>": True}))
    checkpoint = Checkpoint(options, source, "bf16")
    checkpoint.compile.append("--random-weights")
    return Path(checkpoint.compiled().file)


def has_first_record(stream: Stream) -> bool:
    """False if the answer is too short for one."""
    text = "".join(choice["text"] for choice in stream.choices)
    assert text.startswith("["), text
    try:
        record, _ = json.JSONDecoder().raw_decode(text[1:].lstrip())
    except json.JSONDecodeError:
        return False
    assert list(record) == list(RECORD), text
    return True


class Run:
    """Some streams at once, timed from their requests to the last token."""

    def __init__(self, server: Server, clients: int, fields: Json, seed: int) -> None:
        body = {"prompt": [1, 2, 3, 4], "max_tokens": TOKENS} | SAMPLING | fields
        self.streams = [Stream(body | {"seed": 1000 * seed + i}) for i in range(clients)]

        async def run_all() -> None:
            await asyncio.gather(*(stream.run(server.port) for stream in self.streams))

        start = time.perf_counter()
        asyncio.run(run_all())
        self.seconds = time.perf_counter() - start
        self.speed: float = sum(s.usage["completion_tokens"] for s in self.streams) / self.seconds

    def __str__(self) -> str:
        first = statistics.median(map(first_token, self.streams))
        return (
            f"{self.speed:.1f} tokens/s; first token after {1000 * first:.1f} ms; between tokens, "
            + milliseconds([gap for stream in self.streams for gap in gaps(stream)])
        )


def measure(options: argparse.Namespace, file: Path) -> None:
    """The first use of a schema fills its cache of masks, and is reported apart."""
    plain, constraining = {"ignore_eos": True}, {"response_format": FORMAT}
    with serve(options.program, options.folder / "log", file, "--kv-cache=4GB") as server:
        Run(server, 1, plain | {"max_tokens": 4}, 0)
        print(f"The server's first constraint: {Run(server, 1, constraining, 0)}")
        warming = Run(server, max(options.clients), constraining, 1)
        assert any(map(has_first_record, warming.streams))
        for clients in options.clients:
            pairs = [
                [Run(server, clients, fields, 2 + i) for fields in (plain, constraining)]
                for i in range(options.runs)
            ]
            free, constrained = (
                sorted(runs, key=lambda run: run.speed)[len(runs) // 2]
                for runs in zip(*pairs, strict=True)
            )
            print(f"{clients} streams: the schema costs {1 - constrained.speed / free.speed:.1%}")
            print(f"  without it: {free}\n  under it: {constrained}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", type=Path, default="build/bin/hidet-vm")
    parser.add_argument("--target", default="sm_90a")
    parser.add_argument("--model", choices=MODELS, default="8b")
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 64])
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--timeout", type=float, default=600)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.folder = Path(folder)
        measure(options, compiled(options))


if __name__ == "__main__":
    main()
