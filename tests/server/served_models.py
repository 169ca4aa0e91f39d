"""Tiny checkpoints for the server. All share one tokenizer, in which each byte is a token.

`noise` has seeded weights, and so writes broken characters as well as whole ones. `spoiled` is the
same, but for NaN in the embedding of "!". `qwen` and `llama3` have those families' chat templates,
and weights under which each token has one successor: they recite the script whose cue ends the
prompt.
"""

import importlib.util
import itertools
import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import Tokenizer, processors

from tests.support import synthetic_tokenizer
from tests.support import tiny_checkpoints as tiny

EXACT = '{"id": 123456789012345678901234567890, "x": 1.10}'
SCRIPTS = {
    "greeting": "Héllo, wörld! 東京 is 🍞 & <b>bold</b>\n<img src=x onerror='alert(1)'> END",
    "qwen": (
        'Let me look.\n\n<tool_call>\n{"name": "weather", "arguments": {"city": "Zürich"}}\n'
        '</tool_call>\n<tool_call>\n{"name": "time", "arguments": {}}\n</tool_call>'
    ),
    "llama3": '{"name": "weather", "parameters": {"city": "Zürich"}}',
    "reason": (
        '<think>\nOr <tool_call>{"name": "time"}</tool_call>?\n</think>\n\nNo.\n<tool_call>\n'
        f'{{"name": "weather", "arguments": {EXACT}}}\n</tool_call>'
    ),
    "shell": '<tool_call>{"name": "shell", "arguments": {"input": "ls \\"a\\""}}</tool_call>',
    # What follows a <think> that is not in the text.
    "opened": 'Hm <tool_call>{"name": "time"}</tool_call></think>Fine.',
}
CUES = {name: f"<{name}>" for name in SCRIPTS}
CONTEXT = 4096
WIDTH = 128
VOCABULARY = 512
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": WIDTH,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
ENCODER_CONTEXT = 64
PLAIN_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'tool' %}"
    "{{ raise_exception('No tools here') }}{% endif %}[{{ m.role }}]{{ m.content }}{% endfor %}"
    "{{ reasoning_effort }}"
)


def cut(text, taken):
    """Into the shortest pieces of two bytes or more that are not yet tokens."""
    pieces, rest = [], text.encode()
    while rest:
        size = next(n for n in range(2, 99) if rest[:n] not in taken + pieces)
        size = len(rest) if len(rest) - size < 8 or rest[size:] in taken else size
        pieces.append(rest[:size])
        rest = rest[size:]
    return pieces


WORDS = []
PIECES = {}
for script, spoken in SCRIPTS.items():
    PIECES[script] = cut(spoken, WORDS)
    WORDS += PIECES[script]
ADDED = {"<s>": True, "</s>": True, "<|python_tag|>": True} | dict.fromkeys(CUES.values(), False)
IDS = {token: 256 + i for i, token in enumerate([*WORDS, *ADDED])}
BOS, END = IDS["<s>"], IDS["</s>"]
# `special` is `qwen` with these two as well. It writes the second after the first.
SPECIAL = {"<cue>": 256 + len(IDS), "<think>": 257 + len(IDS)}


def tokenizer(name=None):
    made = Tokenizer.from_str(synthetic_tokenizer.describe(WORDS, ADDED))
    if name == "special":
        made.add_tokens(["<cue>"])
        made.add_special_tokens(["<think>"])
    made.post_processor = processors.TemplateProcessing(
        {"framed": "<s> $A </s>", "bare": "$A"}.get(name, "<s> $A"),
        "<s> $A </s> $B:1",
        [("<s>", BOS), ("</s>", END)],
    )
    return made


def real_template(family):
    """The family's own, and then any `cue` that the request's chat_template_kwargs has."""
    trl = Path(importlib.util.find_spec("trl").origin).parent
    file = "llama3_1.jinja" if family == "llama3" else "qwen3.jinja"
    return (trl / "chat_templates" / file).read_text() + "{{ cue | default('') }}"


def decoder_weights():
    layer = {f"self_attn.{name}_proj": (WIDTH, WIDTH) for name in "qkvo"}
    layer |= {
        "mlp.gate_proj": (64, WIDTH),
        "mlp.up_proj": (64, WIDTH),
        "mlp.down_proj": (WIDTH, 64),
    }
    layer |= {"input_layernorm": (WIDTH,), "post_attention_layernorm": (WIDTH,)}
    shapes = {f"model.layers.0.{name}": shape for name, shape in layer.items()}
    shapes |= dict.fromkeys(("model.embed_tokens", "lm_head"), (VOCABULARY, WIDTH))
    shapes["model.norm"] = (WIDTH,)
    return {f"{name}.weight": tiny.weight(f"{name}.weight", s) for name, s in shapes.items()}


def spoiled_encoder_weights():
    """A BERT's, with NaN in the embedding of "!"."""
    layer = {f"attention.self.{name}": (WIDTH, WIDTH) for name in ("query", "key", "value")}
    layer |= {"attention.output.dense": (WIDTH, WIDTH), "attention.output.LayerNorm": (WIDTH,)}
    layer |= {"intermediate.dense": (64, WIDTH), "output.dense": (WIDTH, 64)}
    layer |= {"output.LayerNorm": (WIDTH,)}
    biased = {f"encoder.layer.0.{name}": shape for name, shape in layer.items()}
    biased["embeddings.LayerNorm"] = (WIDTH,)
    shapes = {f"{name}.weight": shape for name, shape in biased.items()}
    shapes |= {f"{name}.bias": shape[:1] for name, shape in biased.items()}
    for name, rows in (("word", VOCABULARY), ("position", ENCODER_CONTEXT), ("token_type", 2)):
        shapes[f"embeddings.{name}_embeddings.weight"] = (rows, WIDTH)
    weights = {name: tiny.weight(name, shape) for name, shape in shapes.items()}
    weights["embeddings.word_embeddings.weight"][ord("!")] = np.nan
    return weights


def reciting_weights():
    """The layer adds nothing, and the head matches each token's code to its successor."""
    successors = dict.fromkeys(range(VOCABULARY), IDS[PIECES["greeting"][0]])
    for name, pieces in PIECES.items():
        opening = ["<|python_tag|>"] if name == "llama3" else []
        chain = [IDS[token] for token in (CUES[name], *opening, *pieces, "</s>")]
        successors |= itertools.pairwise(chain)
    successors |= itertools.pairwise([*SPECIAL.values(), IDS[PIECES["opened"][0]]])
    codes = np.random.RandomState(0).choice(np.float32([-1, 1]), (VOCABULARY, WIDTH))
    weights = decoder_weights()
    for name in ("self_attn.o_proj", "mlp.down_proj"):
        weights[f"model.layers.0.{name}.weight"] *= 0
    return weights | {
        "model.embed_tokens.weight": codes[list(successors.values())],
        "model.norm.weight": np.ones(WIDTH, np.float32),
        "lm_head.weight": codes,
    }


def write(folder, name):
    """Returns the flags that compile it."""
    folder.mkdir()
    tokenizer(name).save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<s>", "eos_token": "</s>"}
    if name in ("embed", "framed", "bare", "rerank", "spoiled_embed"):
        kind = "BertModel" if name != "rerank" else "BertForSequenceClassification"
        config = {"model_type": "bert", "architectures": [kind], "id2label": {"0": "relevant"}}
        config["max_position_embeddings"] = ENCODER_CONTEXT
        if name == "spoiled_embed":
            save_file(spoiled_encoder_weights(), folder / "model.safetensors", {"format": "pt"})
    else:
        config = {"model_type": "llama", "eos_token_id": END, "max_position_embeddings": CONTEXT}
        is_noise = name in ("noise", "spoiled")
        weights = decoder_weights() if is_noise else reciting_weights()
        if name == "spoiled":
            weights["model.embed_tokens.weight"][ord("!")] = np.nan
        save_file(weights, folder / "model.safetensors", {"format": "pt"})
        settings["chat_template"] = PLAIN_TEMPLATE if is_noise else real_template(name)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "config.json").write_text(json.dumps(SIZES | config))
    has_weights = (folder / "model.safetensors").exists()
    return ["--dtype=f32", *([] if has_weights else ["--random-weights"])]
