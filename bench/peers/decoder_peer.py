"""Times one decoding step in PyTorch on the GPU: eager and compiled, replayed from a CUDA graph.

The model is a Llama, a Qwen3 or a Gemma 3 with the sizes in a config.json and random bf16 weights,
written as PyTorch runs it fastest: merged projections, a static cache and no mask. Prints one line
of JSON.
"""

import argparse
import contextlib
import json
import sys
import time
from pathlib import Path
from typing import Any

import torch
import torch._inductor.config
from torch import Tensor, nn
from torch.nn import functional

from bench.peers.torch_peer import capture, median_ms, take_turns

Config = dict[str, Any]

FAMILIES = ("llama", "qwen3", "gemma3_text")


def head_size(config: Config) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def norm(size: int, present: bool = True) -> nn.Module:
    return nn.RMSNorm(size, 1e-6) if present else nn.Identity()


def turn(heads: Tensor, cosines: Tensor, sines: Tensor) -> Tensor:
    return heads * cosines + heads.roll(heads.shape[-1] // 2, -1) * sines


class Block(nn.Module):
    """Its last addition is left to the next block, where it can be fused with the norm."""

    def __init__(self, config: Config, batch: int, context: int) -> None:
        super().__init__()
        hidden, inner, size = config["hidden_size"], config["intermediate_size"], head_size(config)
        heads, shared = config["num_attention_heads"], config["num_key_value_heads"]
        gemma = config["model_type"] == "gemma3_text"
        head_norms = config["model_type"] != "llama"
        self.head_counts = [heads, shared, shared]
        self.before_attention, self.after_attention = norm(hidden), norm(hidden, gemma)
        self.before_mlp, self.after_mlp = norm(hidden), norm(hidden, gemma)
        self.query_norm, self.key_norm = norm(size, head_norms), norm(size, head_norms)
        self.activation = nn.GELU("tanh") if gemma else nn.SiLU()
        self.project = nn.Linear(hidden, sum(self.head_counts) * size, bias=False)
        self.mix = nn.Linear(heads * size, hidden, bias=False)
        self.expand = nn.Linear(hidden, 2 * inner, bias=False)
        self.contract = nn.Linear(inner, hidden, bias=False)
        self.keys = nn.Buffer(torch.randn(batch, shared, context, size))
        self.values = nn.Buffer(torch.randn(batch, shared, context, size))

    def forward(
        self, x: Tensor, update: Tensor, position: Tensor, cosines: Tensor, sines: Tensor
    ) -> tuple[Tensor, Tensor]:
        x = x + update
        heads = self.project(self.before_attention(x)).view(len(x), sum(self.head_counts), 1, -1)
        query, key, value = heads.split(self.head_counts, 1)
        self.keys[:, :, position] = turn(self.key_norm(key), cosines, sines)
        self.values[:, :, position] = value
        attended = functional.scaled_dot_product_attention(
            turn(self.query_norm(query), cosines, sines), self.keys, self.values, enable_gqa=True
        )
        x = x + self.after_attention(self.mix(attended.flatten(1)))
        gate, up = self.expand(self.before_mlp(x)).chunk(2, -1)
        return x, self.after_mlp(self.contract(self.activation(gate) * up))


class Head(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.norm = norm(hidden)

    def forward(self, x: Tensor, update: Tensor, weight: Tensor) -> Tensor:
        best: Tensor = functional.linear(self.norm(x + update), weight).argmax(-1)
        return best


class Decoder(nn.Module):
    def __init__(self, config: Config, batch: int, context: int) -> None:
        super().__init__()
        layers = range(config["num_hidden_layers"])
        self.embedding = nn.Embedding(config["vocab_size"], config["hidden_size"])
        self.blocks = nn.ModuleList(Block(config, batch, context) for _ in layers)
        self.head = Head(config["hidden_size"])
        self.turns = nn.Buffer(torch.rand(2, context, head_size(config)))

    def forward(self, tokens: Tensor, position: Tensor) -> Tensor:
        x = self.embedding(tokens)
        update = torch.zeros_like(x)
        cosines, sines = self.turns[:, position]
        for block in self.blocks:
            x, update = block(x, update, position, cosines, sines)
        best: Tensor = self.head(x, update, self.embedding.weight)
        return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds config.json")
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--context", type=int, default=192)
    parser.add_argument(
        "--by-block", action="store_true", help="compile one block for all: minutes sooner"
    )
    parser.add_argument("--lock", type=Path, help="a file that peers compiling at once share")
    parser.add_argument(
        "--wait", action="store_true", help="say `ready`, and time only after a line of input"
    )
    args = parser.parse_args()
    config = json.loads((args.folder / "config.json").read_text())
    if config.get("model_type") not in FAMILIES:
        parser.error(f"the model's type must be one of {', '.join(FAMILIES)}")

    torch.set_grad_enabled(False)
    torch.set_default_dtype(torch.bfloat16)
    torch._inductor.config.coordinate_descent_tuning = True
    if args.lock:
        take_turns(args.lock)
    with torch.device("cuda"):
        model = Decoder(config, args.batch, args.context).eval()
        tokens = torch.randint(config["vocab_size"], (args.batch,))
        position = torch.tensor([args.context - 1])

    with contextlib.redirect_stdout(sys.stderr):
        replays = {"eager_ms": capture(lambda: model(tokens, position))}
        for part in [*model.blocks, model.head] if args.by_block else [model]:
            part.compile()
        start = time.perf_counter()
        model(tokens, position)
        figures = {"compile_s": time.perf_counter() - start}
        replays["compiled_ms"] = capture(lambda: model(tokens, position))
    if args.wait:
        print("ready", flush=True)
        input()
    figures |= {name: median_ms(replay) for name, replay in replays.items()}
    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
