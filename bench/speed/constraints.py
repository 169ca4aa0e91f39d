"""Times a decoder with and without a JSON Schema, with random weights and a made-up vocabulary."""

import argparse
import json
import math
import random
import string
import tempfile
from pathlib import Path

from bench.llm_checkpoints import CONFIGS, Checkpoint, write_config
from tests.support import synthetic_tokenizer
from tests.support import tiny_checkpoints as tiny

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
# At this temperature the weights hardly matter, and the bias ends a string after about 8 tokens.
TEMPERATURE = 100
QUOTE_BIAS = TEMPERATURE * math.log(VOCABULARY / 8)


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


def write_checkpoint(folder: Path, model: str) -> Path:
    write_config(folder, MODELS[model] | {"vocab_size": VOCABULARY, "eos_token_id": VOCABULARY - 1})
    (folder / "tokenizer.json").write_text(synthetic_tokenizer.describe(words(), {"</s>": True}))
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/bin/hidet-vm")
    parser.add_argument("--target", default="sm_90a")
    parser.add_argument("--model", choices=MODELS, default="8b")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 64])
    parser.add_argument("--timeout", type=float, default=600)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        options.folder = Path(folder)
        source = write_checkpoint(options.folder / options.model, options.model)
        checkpoint = Checkpoint(options, source, "bf16")
        checkpoint.compile.append("--random-weights")
        checkpoint.compiled()
        quote = ord('"')
        flags = [f"--temperature={TEMPERATURE}", f"--logit-bias={quote}={QUOTE_BIAS}", "--seed=1"]
        for batch in options.batches:
            free, constrained = (
                checkpoint.json("bench", f"--batch={batch}", *flags, *more)["decode_tokens_per_s"]
                for more in ([], [f"--json-schema={json.dumps(SCHEMA)}"])
            )
            print(
                f"batch {batch}: {free:.1f} tokens/s, and {constrained:.1f} under the schema, "
                f"which costs {1 - constrained / free:.1%}",
                flush=True,
            )


if __name__ == "__main__":
    main()
