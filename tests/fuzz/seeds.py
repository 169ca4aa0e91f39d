"""Writes each fuzz target's seeds as FOLDER/TARGET/, and its dictionary as FOLDER/TARGET.dict.

The seeds come from the other tests' data, and a dictionary's words from its reader's source.
"""

import argparse
import io
import itertools
import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

import checkpoint_seeds
import onnx_seeds
import request_seeds
import text_seeds
from tests.server import varied_schemas

ROOT = Path(__file__).parents[2]
SEPARATOR = b"\n\x1e\n"  # As in target.h.
READERS = {
    "hvm": ["schema", "vm/llm"],
    "onnx": ["compiler/frontend/onnx"],
    "checkpoint": [*(f"compiler/frontend/{each}" for each in ("checkpoint", "layers", "models"))],
    "gguf": ["compiler/frontend/checkpoint/gguf"],
    "arrays": ["tools/cli/tensors/npy.cc", "tools/cli/tensors/array_files.cc"],
    "tokenizer": ["vm/text/tokenizer", "vm/text/tokenizer.cc"],
    "template": ["vm/text/jinja", "vm/text/chat_template.cc"],
    "chat": ["compiler/frontend/checkpoint/tokenizer", "compiler/frontend/checkpoint/tokenizer.cc"],
    "constraint": ["vm/llm/constraint"],
    "http": ["tools/server/http/request_reader.cc", "tests/fuzz/http.cc"],
    "reply": ["tools/server/reply"],
    "request": ["tools/server"],
}


def dictionary(paths):
    files = [file for path in paths for file in (ROOT / path, *(ROOT / path).rglob("*"))]
    source = "".join(file.read_text() for file in files if file.suffix in (".cc", ".h"))
    words = set(re.findall(r'(?<!#include )"([!#-\[\]-~]{1,48})"', source))
    return "".join(f'"{word}"\n' for word in sorted(words))


def models(stand_ins):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([stand_ins, folder], check=True)
        for file in sorted([*Path(folder).iterdir(), *ROOT.glob("tests/tools/released/*.hvm")]):
            yield file.read_bytes()


def arrays():
    def saved(save, *values, **named):
        save(file := io.BytesIO(), *values, **named)
        return file.getvalue()

    types = ["?", "i1", "<i2", ">i4", "i8", "u1", "u2", "u4", ">u8", "f2", ">f4", "f8", "V2"]
    for dtype, shape in itertools.product(types, [(), (0, 3), (2, 3, 2)]):
        array = np.arange(np.prod(shape, dtype=int)).reshape(shape).astype(dtype.replace("V", "u"))
        yield saved(np.save, array.view(dtype).T)
    for save in (np.savez, np.savez_compressed):
        yield saved(save, x=np.eye(2), **{"a/b": np.arange(3)})
    for version in ((2, 0), (3, 0)):
        yield saved(np.lib.format.write_array, np.float32([1, np.nan, np.inf]), version)


def constraints():
    """The digits are those of hvm_constraint_kind."""
    schemas = [
        make(i) for make in (varied_schemas.usual, varied_schemas.jumbled) for i in range(20)
    ]
    call = {"type": "json_schema", "json_schema": schemas[0], "style": "qwen_xml"}
    tag = {"type": "tag", "begin": "<call>", "content": call, "end": "</call>"}
    texts = {
        "1": [""],
        "2": schemas,
        "3": varied_schemas.PATTERNS,
        "4": ['root ::= "(" root* ")" | [a-c]{1,3}', 'start: WORD ("," WORD)*\nWORD: /[a-c]+/'],
        "5": ["yes\nno\nné\n"],
        "6": [{"format": {"type": "triggered_tags", "triggers": ["<call"], "tags": [tag]}}],
    }
    picks = np.random.RandomState(0)
    return ((kind, text, picks.bytes(40)) for kind in texts for text in texts[kind])


def encoded(part):
    if isinstance(part, tuple):
        return SEPARATOR.join(map(encoded, part))
    if isinstance(part, dict | list):
        part = json.dumps(part, ensure_ascii=False, separators=(",", ":"))
    return part.encode() if isinstance(part, str) else part


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("targets", nargs="*", default=READERS)
    parser.add_argument("--stand-ins", type=Path, help="the program write_stand_ins")
    parser.add_argument("--node-cases", type=Path, help="what write_node_cases.py wrote")
    options = parser.parse_args()
    seeds = {
        "hvm": models(options.stand_ins),
        "onnx": onnx_seeds.models(options.node_cases),
        "checkpoint": checkpoint_seeds.checkpoints(),
        "gguf": checkpoint_seeds.gguf_headers(),
        "arrays": arrays(),
        "tokenizer": text_seeds.tokenizers(),
        "template": text_seeds.templates(),
        "chat": text_seeds.folders(),
        "constraint": constraints(),
        "http": request_seeds.connections(),
        "reply": request_seeds.replies(),
        "request": request_seeds.requests(),
    }
    for target in options.targets:
        folder = options.folder / target
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        for index, seed in enumerate(seeds[target]):
            (folder / str(index)).write_bytes(encoded(seed))
        folder.with_suffix(".dict").write_text(dictionary(READERS[target]))


if __name__ == "__main__":
    main()
