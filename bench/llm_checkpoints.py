"""The sizes of the decoders that are measured, and a checkpoint as the command line compiles it."""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench import processes
from tests.support import tiny_checkpoints as tiny

Options = argparse.Namespace

LLAMA_8B: tiny.Config = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131072,
    "rms_norm_eps": 1e-5,
    "rope_theta": 5e5,
    "rope_scaling": tiny.LLAMA3 | {"factor": 8.0, "original_max_position_embeddings": 8192},
    "torch_dtype": "bfloat16",
}
LLAMA_1B = LLAMA_8B | {
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 16,
    "rope_scaling": LLAMA_8B["rope_scaling"] | {"factor": 32.0},
    "tie_word_embeddings": True,
}
QWEN3_4B: tiny.Config = {
    "model_type": "qwen3",
    "vocab_size": 151936,
    "hidden_size": 2560,
    "intermediate_size": 9728,
    "num_hidden_layers": 36,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "max_position_embeddings": 40960,
    "rope_theta": 1e6,
    "tie_word_embeddings": True,
    "torch_dtype": "bfloat16",
}
GEMMA3_1B: tiny.Config = {
    "model_type": "gemma3_text",
    "vocab_size": 262144,
    "hidden_size": 1152,
    "intermediate_size": 6912,
    "num_hidden_layers": 26,
    "num_attention_heads": 4,
    "num_key_value_heads": 1,
    "head_dim": 256,
    "query_pre_attn_scalar": 256,
    "max_position_embeddings": 32768,
    "rope_theta": 1e6,
    "rope_local_base_freq": 1e4,
    "sliding_window": 512,
    "sliding_window_pattern": 6,
    "tie_word_embeddings": True,
    "torch_dtype": "bfloat16",
}
QWEN3_30B = QWEN3_4B | {
    "model_type": "qwen3_moe",
    "hidden_size": 2048,
    "num_hidden_layers": 48,
    "num_key_value_heads": 4,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
    "norm_topk_prob": True,
    "tie_word_embeddings": False,
}
GPT_OSS_20B: tiny.Config = {
    "model_type": "gpt_oss",
    "num_hidden_layers": 24,
    "num_local_experts": 32,
    "num_experts_per_tok": 4,
    "quantization_config": {
        "quant_method": "mxfp4",
        "modules_to_not_convert": ["model.layers.*.self_attn", "lm_head"],
    },
    "torch_dtype": "bfloat16",
}
CONFIGS = {
    "1b": LLAMA_1B,
    "8b": LLAMA_8B,
    "qwen3-4b": QWEN3_4B,
    "gemma-3-1b": GEMMA3_1B,
    "qwen3-30b-a3b": QWEN3_30B,
    "gpt-oss-20b": GPT_OSS_20B,
}


class Checkpoint:
    """A folder or a hub name, and the file that it compiles to."""

    def __init__(self, options: Options, source: Path | str, dtype: str) -> None:
        self.options = options
        self.file = options.folder / f"{Path(source).name}-{dtype}.hvm"
        self.compile = [options.program, "compile", source, "-o", self.file]
        self.compile += [f"--target={options.target}", f"--dtype={dtype}"]

    def compiled(self) -> "Checkpoint":
        processes.call(*self.compile, timeout=self.options.timeout)
        return self

    def call(self, command: str, *flags: object) -> str:
        program, timeout = self.options.program, self.options.timeout
        return processes.call(program, command, self.file, *flags, timeout=timeout)

    def json(self, command: str, *flags: object) -> dict[str, Any]:
        return dict(json.loads(self.call(command, *flags, "--json")))


def row(label: str, check: Callable[..., tuple[bool, str]], *arguments: object) -> bool:
    try:
        passed, text = check(*arguments)
    except Exception as error:  # Whatever it is, the other rows still have something to say.
        passed, text = False, f"{type(error).__name__}: {error}"
    print(f"{'ok  ' if passed else 'FAIL'} {label}: {text}", flush=True)
    return passed


def write_config(folder: Path, config: tiny.Config) -> Path:
    folder.mkdir(exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    return folder
