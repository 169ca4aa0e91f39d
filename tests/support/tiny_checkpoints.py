"""A tiny checkpoint of each family, with seeded weights, written without PyTorch.

The configurations leave out what they can, so that the model classes' defaults are compared too.
"""

import json
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

Config = dict[str, Any]
Shapes = Mapping[str, Sequence[int]]

VOCABULARY = 96
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
GROUPED = SIZES | {"num_key_value_heads": 2, "head_dim": 16}
WINDOWED = GROUPED | {"sliding_window": 20}
GPT2 = {"vocab_size": VOCABULARY, "n_embd": 64, "n_inner": 96, "n_layer": 2, "n_head": 4}
DISTILBERT = {"vocab_size": VOCABULARY, "dim": 64, "hidden_dim": 96, "n_layers": 2, "n_heads": 4}
MODERNBERT = SIZES | {"local_attention": 16, "pad_token_id": 0}
STRETCH = {"factor": 4.0, "original_max_position_embeddings": 64}
LLAMA3 = STRETCH | {"rope_type": "llama3", "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = STRETCH | {"rope_type": "yarn"}
SHARPENED = YARN | {"original_max_position_embeddings": 16, "llama_4_scaling_beta": 0.3}
LONG_ROPE = {
    "rope_type": "longrope",
    "factor": 8.0,
    "short_factor": [1.0, 1.1, 1.3, 1.6, 2.0, 2.5],
    "long_factor": [4.0] * 6,
}
MULTIPLIERS = {
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.125,
    "residual_multiplier": 0.5,
    "logits_scaling": 2.0,
}
MIXTRAL = {"num_local_experts": 5, "num_experts_per_tok": 2}
QWEN_MOE = {"num_experts": 6, "num_experts_per_tok": 3, "moe_intermediate_size": 24}
GLM_MOE = {
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 24,
    "n_group": 3,
    "topk_group": 2,
    "routed_scaling_factor": 1.5,
}
GEMMA4 = WINDOWED | {
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "global_head_dim": 32,
    "vocab_size_per_layer_input": VOCABULARY,
    "hidden_size_per_layer_input": 8,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
    "enable_moe_block": True,
    "num_experts": 6,
    "top_k_experts": 3,
    "moe_intermediate_size": 24,
}
LINEAR = {"rope_type": "linear", "factor": 8.0}
LFM2 = {"block_multiple_of": 8, "block_ffn_dim_multiplier": 1.2, "conv_bias": True}
DELTA = GROUPED | {
    "full_attention_interval": 2,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 32,
}
NEMOTRON = GROUPED | {
    "mamba_num_heads": 4,
    "mamba_head_dim": 24,
    "n_groups": 2,
    "ssm_state_size": 8,
    "time_step_limit": [0.2, 1.5],
    "use_bias": True,
    "moe_shared_expert_intermediate_size": 40,
}
GRANITE_4 = {"shared_intermediate_size": 96, "mamba_n_heads": 8, "mamba_d_state": 16}


def family(model_type: str, sizes: Mapping[str, Any], **settings: object) -> Config:
    return {"model_type": model_type, **sizes, **settings}


def classifier(model_type: str, model_class: str, sizes: Mapping[str, Any]) -> Config:
    return family(model_type, sizes, architectures=[f"{model_class}ForSequenceClassification"])


FAMILIES = {
    "llama": family("llama", GROUPED, rope_theta=5e5, rope_scaling=LLAMA3),
    "mistral": family("mistral", WINDOWED),
    "qwen2": family("qwen2", WINDOWED, rope_scaling=STRETCH | {"type": "yarn"}),
    "qwen3": family("qwen3", WINDOWED, use_sliding_window=True, max_window_layers=1),
    "gemma": family("gemma", GROUPED, hidden_act="gelu"),
    "gemma2": family("gemma2", WINDOWED, query_pre_attn_scalar=24, attn_logit_softcapping=5.0),
    "gemma3": family("gemma3_text", WINDOWED, sliding_window_pattern=2, rope_scaling=LINEAR),
    "gpt2": family("gpt2", GPT2),
    "bert": classifier("bert", "Bert", SIZES),
    "roberta": classifier("roberta", "Roberta", SIZES),
    "xlm-roberta": family("xlm-roberta", SIZES),
    "distilbert": classifier("distilbert", "DistilBert", DISTILBERT),
    "mpnet": classifier("mpnet", "MPNet", SIZES),
    "modernbert": classifier(
        "modernbert", "ModernBert", MODERNBERT | {"classifier_pooling": "mean"}
    ),
    "phi3": family(
        "phi3", WINDOWED, partial_rotary_factor=0.75, rope_scaling=LONG_ROPE, pad_token_id=0
    ),
    "granite": family("granite", GROUPED | MULTIPLIERS),
    "olmo2": family("olmo2", GROUPED),
    "olmo3": family("olmo3", WINDOWED, num_hidden_layers=4, rope_scaling=YARN),
    "smollm3": family(
        "smollm3", WINDOWED, no_rope_layer_interval=2, use_sliding_window=True, pad_token_id=0
    ),
    "ministral": family("ministral", WINDOWED, layer_types=["full_attention", "sliding_attention"]),
    "ministral3": family("ministral3", GROUPED, rope_parameters=SHARPENED),
    "mixtral": family("mixtral", WINDOWED | MIXTRAL),
    "granitemoe": family("granitemoe", GROUPED | MULTIPLIERS | MIXTRAL),
    "gpt_oss": family("gpt_oss", WINDOWED | MIXTRAL, swiglu_limit=2.0),
    "qwen2_moe": family(
        "qwen2_moe",
        WINDOWED | QWEN_MOE,
        shared_expert_intermediate_size=40,
        use_sliding_window=True,
        decoder_sparse_step=2,
    ),
    "qwen3_moe": family("qwen3_moe", GROUPED | QWEN_MOE, norm_topk_prob=True, mlp_only_layers=[0]),
    "glm4_moe": family("glm4_moe", GROUPED | GLM_MOE, use_qk_norm=True, attention_bias=True),
    "gemma4": family("gemma4_text", GEMMA4, final_logit_softcapping=5.0),
    "lfm2": family("lfm2", GROUPED | LFM2, full_attn_idxs=[1]),
    "qwen3_5": family("qwen3_5_text", DELTA, num_hidden_layers=3),
    "qwen3_5_moe": family("qwen3_5_moe_text", DELTA | QWEN_MOE, shared_expert_intermediate_size=24),
    "qwen3_next": family(
        "qwen3_next", DELTA | QWEN_MOE, shared_expert_intermediate_size=24, mlp_only_layers=[0]
    ),
    "nemotron_h": family("nemotron_h", NEMOTRON | GLM_MOE, hybrid_override_pattern="M*-ME"),
    "granitemoehybrid": family(
        "granitemoehybrid",
        GROUPED | MULTIPLIERS | MIXTRAL | GRANITE_4,
        layer_types=["mamba", "attention"],
        position_embedding_type="rope",
    ),
    # Rarer settings, and real head sizes.
    "llama-defaults": family("llama", SIZES),
    "llama-biases": family(
        "llama", GROUPED, head_dim=64, attention_bias=True, mlp_bias=True, tie_word_embeddings=True
    ),
    "mistral-128": family("mistral", WINDOWED, head_dim=128, num_key_value_heads=1),
    "qwen2-yarn": family(
        "qwen2",
        GROUPED,
        rope_parameters=STRETCH
        | {"rope_type": "yarn", "rope_theta": 1e3, "mscale": 2.0, "mscale_all_dim": 1.0},
    ),
    "qwen3-128": family("qwen3", SIZES, num_attention_heads=6, num_key_value_heads=2),
    "gemma2-256": family("gemma2", WINDOWED, head_dim=256),
    "gemma3-256": family(
        "gemma3_text",
        WINDOWED,
        head_dim=256,
        num_key_value_heads=1,
        layer_types=["full_attention", "sliding_attention"],
        rope_parameters={
            "full_attention": LINEAR | {"rope_theta": 1e5},
            "sliding_attention": {"rope_type": "default", "rope_theta": 1e2},
        },
    ),
    "granite-mamba": family(
        "granitemoehybrid", GROUPED | GRANITE_4, num_local_experts=0, use_cache=False
    ),
    "gpt2-scales": family("gpt2", GPT2, n_head=1, scale_attn_by_inverse_layer_idx=True),
    "modernbert-biases": family(
        "modernbert",
        MODERNBERT,
        norm_bias=True,
        attention_bias=True,
        mlp_bias=True,
        local_rope_theta=1e2,
    ),
    "bert-embedding": family("bert", SIZES, hidden_act="gelu_new"),
}


def is_encoder(config: Config) -> bool:
    return "bert" in config["model_type"] or config["model_type"] == "mpnet"


def weight(name: str, shape: Sequence[int]) -> NDArray[np.float32]:
    """Large enough that no bias, scale or position can be left out unnoticed."""
    noise = np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)
    if len(shape) > 1:
        return np.asarray(1.5 * noise / np.sqrt(shape[-1]), np.float32)
    if name.endswith("A_log"):  # A recurrent state then lasts for tens of tokens.
        return np.asarray(0.5 * noise - 3, np.float32)
    return np.asarray(0.2 * noise + name.endswith(("weight", "scale", "scalar")), np.float32)


def write(folder: Path, config: Config, shapes: Shapes) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    weights = {name: weight(name, shape) for name, shape in shapes.items()}
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return folder


def prompt(length: int) -> list[int]:
    return [int(token) for token in np.random.RandomState(length).randint(2, VOCABULARY, length)]


def decoder_flags(prompt_length: int) -> list[str]:
    """The prompt is read in chunks that end inside pages, and no token is generated twice."""
    return [
        f"--prompt-ids={','.join(map(str, prompt(prompt_length)))}",
        f"--step-tokens={prompt_length * 2 // 3 + 1}",
        *("--max-tokens=14", "--temperature=0", "--presence-penalty=2", "--ignore-end", "--logits"),
    ]


def encoder_inputs(config: Config, length: int) -> dict[str, NDArray[np.int32]]:
    """Two texts, of which the second is padded."""
    mask = (np.arange(length) < [[length], [length // 2 + 1]]).astype(np.int32)
    ids = np.array(prompt(2 * length), np.int32).reshape(2, length)
    inputs = {"input_ids": ids * mask, "attention_mask": mask}
    return inputs | ({"token_type_ids": ids % 2} if config["model_type"] == "bert" else {})
