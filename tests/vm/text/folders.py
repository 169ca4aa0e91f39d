"""Checkpoints that have only a tokenizer, and requests about them."""

import json

from trained import tokenizer_json


def write(folder, recipe, model_type, settings, files=None, **changes):
    """`changes` are to the trained tokenizer.json; `files` are further ones, or None to omit."""
    contents = {
        "config.json": {"model_type": model_type},
        "tokenizer_config.json": settings,
        "tokenizer.json": json.loads(tokenizer_json(recipe)) | changes,
    }
    for name, content in (contents | (files or {})).items():
        if content is not None:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def added(content, **flags):
    off = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"content": content} | off | flags


def chat(messages, tools=None, **variables):
    parts = {"messages": messages, "tools": tools, "variables": variables}
    return {name: json.dumps(part) for name, part in parts.items()}


def chat_ids(oracle, messages, tools=None, **variables):
    options = {"add_generation_prompt": True, "return_dict": False}
    return oracle.apply_chat_template(messages, tools, **options, **variables)
