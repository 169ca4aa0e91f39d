"""The tokenizers and the chat templates of tests/vm/text."""

import ast
import base64
import importlib.metadata
import itertools
import json
import struct
from pathlib import Path

import chats
import strings
import trained

VOCABULARY = 300  # Loading a larger one would take most of each run.


def shrunk(description):
    model = description["model"]
    if model["type"] == "Unigram":
        del model["vocab"][VOCABULARY:]
    else:
        model["vocab"] = {t: i for t, i in model["vocab"].items() if i < VOCABULARY}
    if model["type"] == "BPE":
        known = set(model["vocab"])
        model["merges"] = [[a, b] for a, b in model["merges"] if {a, b, a + b} <= known]
    later = [token for token in description["added_tokens"] if token["id"] >= VOCABULARY]
    for index, token in enumerate(later):
        token["id"] = VOCABULARY + index
    return description


def character_map():
    """SentencePiece's trie, with one rule: a becomes é."""
    units = [0] * 128
    units[ord("a")] = 1 << 10 | 0x100 | ord("a")
    units[ord("a") ^ 1] = 1 << 31
    trie = struct.pack("<129I", 4 * len(units), *units)
    return base64.b64encode(trie + "é\0".encode()).decode()


def tokenizers():
    texts = iter(strings.varied(200, ["<s>", " <left>", "<right> ", "ing", "Déjà Vu"])[2:])
    for name in trained.RECIPES:
        description = shrunk(json.loads(trained.tokenizer_json(name)))
        for _ in range(4):
            yield description, next(texts), next(texts)
    small = {
        "normalizer": {"type": "Precompiled", "precompiled_charsmap": character_map()},
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "Unigram", "unk_id": 0, "vocab": [["?", 0.0], ["é", -1.0], ["ét", -2.5]]},
    }
    yield small, "a cat", "até"
    for name in trained.RECIPES:
        description = json.loads(trained.tokenizer_json(name))
        merged = {"vocab": {"a": 0, "b": 1, "ab": 2, " ": 3, "<unk>": 4}, "merges": ["a b"]}
        model = small["model"] if "unigram" in name else description["model"] | merged
        yield description | {"model": model}, "ab a<think>b ing", next(texts)


def folders():
    messages = [{"role": "system", "content": "<s>a"}, {"role": "user", "content": " </s><think>"}]
    settings = {
        "chat_template": "{% for m in messages %}<s>{{ m.content | trim }}</s>{% endfor %}",
        "unk_token": "<unk>",
        "eos_token": {"content": "</s>", "normalized": True},
    }
    older = {"additional_special_tokens": ["<a>"]}, {"<b>": 900}
    types = {"llama3": "llama", "qwen": "qwen2", "gemma": "gemma", "unigram": "xlm-roberta"}
    for recipe, model_type in types.items():
        description = shrunk(json.loads(trained.tokenizer_json(recipe)))
        yield messages, {"model_type": model_type}, settings, description, *older
    none = [""] * 3
    yield messages, {"model_type": "bert"}, settings, *none, "<unk>\na\n##a\n"
    yield messages, {"model_type": "gpt2"}, settings, *none, "", {"a": 0, "aa": 1}, "a a\n"


def constants_of(file, names):
    """Without importing it, since transformers takes seconds to load."""
    wanted = [
        node
        for node in ast.parse(file.read_text()).body
        if isinstance(node, ast.Assign) and node.targets[0].id in names
    ]
    exec(compile(ast.Module(wanted, []), file, "exec"), values := {})
    return [values[name] for name in names]


def templates():
    tests = Path(chats.__file__).with_name("test_chat_template.py")
    tokens, data, expressions, statements = constants_of(
        tests, ["TOKENS", "DATA", "EXPRESSIONS", "STATEMENTS"]
    )
    for source in (*("{{ [" + e + "] }}" for e in expressions), *statements):
        yield source, [{"role": "user"}], "", "", data
    real = Path(importlib.metadata.distribution("trl").locate_file("trl/chat_templates"))
    conversations = itertools.cycle(chats.CHATS)
    for file in sorted(real.glob("*.jinja")):
        if "training" not in file.name and file.stat().st_size < 6000:
            yield file.read_text(), next(conversations), chats.TOOLS, tokens
