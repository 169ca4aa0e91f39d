"""The tests' tiny checkpoints, with their files in the order of checkpoint.cc."""

import json
import math

import numpy as np
import safetensors.numpy

import recorded
from tests.support import tiny_checkpoints as tiny

GENERATION = {"do_sample": True, "top_k": 5, "top_p": 0.5, "eos_token_id": [1, 2], "num_beams": 2}
TOKENIZER = {"chat_template": [{"name": "default", "template": "a"}], "bos_token": "<s>"}
TOKENS = {"eos_token": {"content": "</s>"}}
MODULES = [
    {"type": "models.Transformer", "path": ""},
    {"type": "models.Pooling", "path": "pooling"},
    {"type": "models.Normalize", "path": ""},
]
PROMPTS = {"default_prompt_name": "query", "prompts": {"query": ""}}


def header(name):
    """The tensors share their data, which the target supplies."""
    shapes = json.loads(recorded.record(name)["shapes"].item())
    return {
        tensor: {"dtype": "F16", "shape": shape, "data_offsets": [0, 2 * math.prod(shape)]}
        for tensor, shape in shapes.items()
    }


def checkpoints():
    for name, config in tiny.FAMILIES.items():
        tensors = header(name)
        yield config, tensors, "", "", GENERATION, TOKENIZER, TOKENS
        if name in ("gpt2", "distilbert"):
            yield config, "", {"weight_map": dict.fromkeys(tensors, "shard.safetensors")}, tensors
    for config in (tiny.FAMILIES | tiny.VARIANTS).values():
        yield (config | {"dtype": "bfloat16"},)
    for pooling in ({"pooling_mode": ["cls", "max"]}, {"pooling_mode_mean_tokens": True}):
        yield tiny.VARIANTS["bert-embedding"], *[""] * 6, MODULES, pooling, PROMPTS
    yield tiny.FAMILIES["gpt2"], safetensors.numpy.save({"wte.weight": np.ones((2, 2), "f")})
