"""Writes the tests' checkpoints as GGUF, with the gguf package, as llama.cpp's converter would."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from tests.support import tiny_checkpoints as tiny

TYPES = gguf.GGMLQuantizationType.__members__
Tensors = dict[str, NDArray[Any]]

ARCHITECTURES = {
    "llama": gguf.MODEL_ARCH.LLAMA,
    "mixtral": gguf.MODEL_ARCH.LLAMA,
    "qwen2": gguf.MODEL_ARCH.QWEN2,
    "qwen2_moe": gguf.MODEL_ARCH.QWEN2MOE,
    "qwen3": gguf.MODEL_ARCH.QWEN3,
    "qwen3_moe": gguf.MODEL_ARCH.QWEN3MOE,
    "gemma": gguf.MODEL_ARCH.GEMMA,
    "gemma2": gguf.MODEL_ARCH.GEMMA2,
    "gemma3_text": gguf.MODEL_ARCH.GEMMA3,
    "gpt_oss": gguf.MODEL_ARCH.GPT_OSS,
}
# Where a block has its f16 scales.
HALVES = dict.fromkeys(("Q4_0", "Q5_0", "Q8_0", "IQ4_NL", "IQ4_XS"), slice(0, 2))
HALVES |= dict.fromkeys(("Q4_1", "Q5_1", "Q4_K", "Q5_K"), slice(0, 4))
HALVES |= {"Q2_K": slice(-4, None), "Q3_K": slice(-2, None), "Q6_K": slice(-2, None)}
BLOCK_TYPES = (*HALVES, "MXFP4")


def noise(kind: str, shape: tuple[int, ...], seed: int) -> NDArray[np.uint8]:
    """Blocks of any bytes, but with scales that give weights of about a tenth."""
    random = np.random.RandomState(seed)
    weights, size = gguf.GGML_QUANT_SIZES[TYPES[kind]]
    blocks = random.randint(0, 256, (np.prod(shape) // weights, size), np.uint8)
    if kind == "MXFP4":
        blocks[:, 0] = random.randint(120, 123, len(blocks))
    else:
        halves = blocks[:, HALVES[kind]].view(np.float16)
        halves[:] = random.uniform(-1, 1, halves.shape)
        halves *= 0.1 / gguf.dequantize(blocks, TYPES[kind]).std()
    return blocks.reshape(*shape[:-1], -1)


def pair_features(rows: NDArray[Any], head_size: int) -> NDArray[Any]:
    halves = rows.reshape(-1, 2, head_size // 2, *rows.shape[1:])
    return halves.swapaxes(1, 2).reshape(rows.shape)


def stacked_apart(config: tiny.Config, weights: Tensors) -> Tensors:
    """Each of the experts' projections as one tensor, with its outputs first."""
    result = {}
    for name, weight in weights.items():
        if not (found := re.fullmatch(r"(.*experts\.)(gate_up|down)_proj(_bias)?", name)):
            result[name] = weight
            continue
        leaf = "bias" if found[3] else "weight"
        is_oss = config["model_type"] == "gpt_oss"
        rows = weight.swapaxes(1, 2) if is_oss and leaf == "weight" else weight
        if found[2] == "down":
            result[f"{found[1]}down_proj.{leaf}"] = rows
        else:
            gate, up = (rows[:, ::2], rows[:, 1::2]) if is_oss else np.split(rows, 2, 1)
            result |= {f"{found[1]}gate_proj.{leaf}": gate, f"{found[1]}up_proj.{leaf}": up}
    return result


def convert(config: tiny.Config, weights: Tensors) -> Tensors:
    """A weight that is bytes is in blocks already."""
    architecture = ARCHITECTURES[config["model_type"]]
    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    tensors = {}
    for name, weight in stacked_apart(config, weights).items():
        own = names.get_name(name.replace("sinks", "sinks.weight"), (".weight", ".bias"))
        assert own is not None, name
        tensors[own] = weight
        if architecture == gguf.MODEL_ARCH.LLAMA and re.search("[qk]_proj", name):
            tensors[own] = pair_features(weight, config["head_dim"])
        if "gemma" in config["model_type"] and name.endswith("norm.weight"):
            tensors[own] = weight + 1
    return tensors


def rope_factors(config: tiny.Config) -> NDArray[np.float32]:
    """Llama 3 slows the pairs that turn least within its original context."""
    rope, size = config["rope_parameters"], config["head_dim"]
    frequencies = rope["rope_theta"] ** (-np.arange(0, size, 2) / size)
    turns = rope["original_max_position_embeddings"] * frequencies / (2 * np.pi)
    kept = np.interp(turns, (rope["low_freq_factor"], rope["high_freq_factor"]), (0, 1))
    return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)


def describe(writer: gguf.GGUFWriter, config: tiny.Config) -> None:
    """`config` has every default written out."""
    rope = config["rope_parameters"].get("full_attention", config["rope_parameters"])
    local_rope = config["rope_parameters"].get("sliding_attention", {})
    slides = config["model_type"] in ("gemma2", "gemma3_text", "gpt_oss")
    scales = rope["rope_type"] in ("linear", "yarn")
    settings: dict[Any, Any] = {
        writer.add_block_count: config["num_hidden_layers"],
        writer.add_context_length: config["max_position_embeddings"],
        writer.add_embedding_length: config["hidden_size"],
        writer.add_feed_forward_length: config["intermediate_size"],
        writer.add_head_count: config["num_attention_heads"],
        writer.add_head_count_kv: config["num_key_value_heads"],
        writer.add_key_length: config["head_dim"],
        writer.add_layer_norm_rms_eps: config["rms_norm_eps"],
        writer.add_rope_freq_base: rope["rope_theta"],
        writer.add_rope_freq_base_swa: local_rope.get("rope_theta"),
        writer.add_rope_scaling_type: scales and gguf.RopeScalingType(rope["rope_type"]),
        writer.add_rope_scaling_factor: scales and rope["factor"],
        writer.add_rope_scaling_orig_ctx_len: rope.get("original_max_position_embeddings"),
        writer.add_sliding_window: slides and config["sliding_window"],
        writer.add_attn_logit_softcapping: config.get("attn_logit_softcapping"),
        writer.add_final_logit_softcapping: config.get("final_logit_softcapping"),
        writer.add_expert_count: config.get("num_local_experts", config.get("num_experts")),
        writer.add_expert_used_count: config.get("num_experts_per_tok"),
    }
    for add, value in settings.items():
        if value:
            add(value)
    if config["model_type"] == "gemma3_text":
        writer.add_sliding_window_pattern(["sliding" in kind for kind in config["layer_types"]])
    if rope["rope_type"] == "llama3":
        writer.add_tensor("rope_freqs.weight", rope_factors(config))


def write(
    path: Path,
    config: tiny.Config,
    tensors: Tensors,
    kinds: Mapping[str, str] | None = None,
    metadata: Mapping[str, Any] | None = None,
    part_tensors: int = 0,
) -> Path:
    """`kinds` has the types of the tensors that are bytes, by the ends of their modules' names."""
    architecture = gguf.MODEL_ARCH_NAMES[ARCHITECTURES[config["model_type"]]]
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=part_tensors)
    describe(writer, config)
    for key, value in (metadata or {}).items():
        writer.kv_data[0].pop(key, None)
        writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name, tensor in tensors.items():
        kind = TYPES[(kinds or {})[name.split(".")[-2]]] if tensor.dtype == np.uint8 else None
        writer.add_tensor(name, np.ascontiguousarray(tensor), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
