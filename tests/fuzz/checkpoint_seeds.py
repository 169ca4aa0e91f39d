"""The tests' tiny checkpoints, with their files in the order of checkpoint.cc."""

import math

import numpy as np
import safetensors.numpy

import recorded
from tests.support import tiny_checkpoints as tiny

GENERATION = {
    "do_sample": True,
    "top_k": 5,
    "top_p": 0.5,
    "eos_token_id": [1, 2],
    "bad_words_ids": [[3, 4]],
}
TOKENIZER = {"chat_template": [{"name": "default", "template": "a"}], "bos_token": "<s>"}
TOKENS = {"eos_token": {"content": "</s>"}}
MODULES = [
    {"type": "sentence_transformers.Transformer", "path": ""},
    {"type": "sentence_transformers.Pooling", "path": "pooling"},
    {"type": "sentence_transformers.Normalize", "path": "normalize"},
]
PROMPTS = {"default_prompt_name": "query", "prompts": {"query": "q: "}, "truncate_dim": 8}
LORA = {"peft_type": "LORA", "r": 2, "lora_alpha": 4, "alpha_pattern": {"q_.*": 1}}
FACTORS = {"lora_A": [2, 64], "lora_B": [64, 2]}


def header(shapes):
    """The tensors share their data, which the target supplies."""
    return {
        tensor: {"dtype": "F16", "shape": shape, "data_offsets": [0, 2 * math.prod(shape)]}
        for tensor, shape in shapes.items()
    }


def checkpoints():
    for name, config in tiny.FAMILIES.items():
        tensors = header(recorded.shapes(name))
        yield config, tensors, "", "", GENERATION, TOKENIZER, TOKENS
        if name in ("gpt2", "distilbert"):
            yield config, "", {"weight_map": dict.fromkeys(tensors, "shard.safetensors")}, tensors
    for config in tiny.FAMILIES.values():
        yield (config | {"dtype": "bfloat16"},)
    for pooling in ({"pooling_mode": ["cls", "max"]}, {"pooling_mode_mean_tokens": True}):
        yield tiny.FAMILIES["bert-embedding"], *[""] * 6, MODULES, pooling, PROMPTS
    module = "base_model.model.model.layers.0.self_attn.q_proj"
    factors = header({f"{module}.{name}.weight": shape for name, shape in FACTORS.items()})
    yield tiny.FAMILIES["llama"], header(recorded.shapes("llama")), *[""] * 8, LORA, factors
    yield tiny.FAMILIES["gpt2"], safetensors.numpy.save({"wte.weight": np.ones((2, 2), "f")})
