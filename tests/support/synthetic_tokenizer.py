"""Gives a folder that has only a config.json a byte-level tokenizer of made-up words.

A model with random weights then has text to decode and stream, as a real one has.
"""

import argparse
import itertools
import json
import string
from collections.abc import Iterable, Mapping
from pathlib import Path

VISIBLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
HIDDEN = [byte for byte in range(256) if byte not in VISIBLE]
# The character that stands for each byte in a byte-level vocabulary.
ALPHABET = {byte: chr(byte) for byte in VISIBLE} | {b: chr(256 + i) for i, b in enumerate(HIDDEN)}


def describe(words: Iterable[bytes], added: Mapping[str, bool]) -> str:
    """Ids go to the 256 bytes, the words, and the added tokens, for which True means special.

    There are no merges, so text is encoded byte by byte.
    """
    tokens = [*(bytes([byte]) for byte in range(256)), *words]
    vocabulary = {"".join(ALPHABET[byte] for byte in token): i for i, token in enumerate(tokens)}
    stage = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    added_tokens = [
        {"id": len(tokens) + i, "content": text, "special": special} | flags
        for i, (text, special) in enumerate(added.items())
    ]
    model = {"type": "BPE", "vocab": vocabulary, "merges": []}
    return json.dumps(
        {"added_tokens": added_tokens, "pre_tokenizer": stage, "decoder": stage, "model": model}
    )


def write(folder: Path) -> None:
    size = json.loads((folder / "config.json").read_text())["vocab_size"]
    spellings = itertools.product(string.ascii_lowercase.encode(), repeat=4)
    words = (b" " + bytes(letters) for letters in itertools.islice(spellings, size - 256))
    (folder / "tokenizer.json").write_text(describe(words, {}))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write(parser.parse_args().folder)
