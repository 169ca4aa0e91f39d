"""The tests' tiny checkpoints, with their files in the order of checkpoint.cc."""

import math
import tempfile
from pathlib import Path

import gguf
import numpy as np
import safetensors.numpy

import recorded
from tests.support import gguf_files
from tests.support import quantized_checkpoints as forms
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


def quantized_header(name):
    return {
        tensor: {
            "dtype": forms.ELEMENTS[array.dtype.name],
            "shape": array.shape,
            "data_offsets": [0, array.nbytes],
        }
        for tensor, array in forms.tensors(name, forms.recorded_shapes(name)).items()
        if not tensor.endswith("g_idx")  # Zeros would be refused.
    }


def gguf_headers():
    defaults = {"max_position_embeddings": 64, "rms_norm_eps": 1e-5, "head_dim": 16}
    rope = {"rope_parameters": tiny.YARN | {"rope_theta": 1e4}}
    vocabulary = {"tokens": ["a", "b", "ab", "<s>"], "token_type": [1, 1, 1, 3], "pre": "qwen2"}
    vocabulary |= {"scores": [0.0, 0.0, -1.0, 0.0], "merges": ["a b"]}
    with tempfile.TemporaryDirectory() as folder:
        for name, kind, model in (
            ("llama", "Q4_0", "llama"),
            ("qwen2", "Q5_1", "gpt2"),
            ("gemma2", "Q8_0", "llama"),
            ("gpt_oss", "MXFP4", "gpt2"),
        ):
            config = defaults | tiny.FAMILIES[name] | rope
            floats = {key: np.zeros(shape, "f") for key, shape in recorded.shapes(name).items()}
            tensors = gguf_files.convert(config, floats)
            tensors["blk.0.attn_q.weight"] = gguf_files.noise(kind, (64, 64), 0)
            text = {f"tokenizer.ggml.{key}": value for key, value in vocabulary.items()}
            text |= {"tokenizer.ggml.model": model, "general.sampling.temp": 0.5}
            file = gguf_files.write(Path(folder, name), config, tensors, {"attn_q": kind}, text)
            yield file.read_bytes()[: gguf.GGUFReader(file).data_offset]


def checkpoints():
    for name in forms.FORMS:
        yield forms.config_of(name), quantized_header(name)
        yield (forms.config_of(name),)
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
