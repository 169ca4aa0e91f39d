"""A tiny model that says whatever its prompt dictates, in exactly the tokens that are dictated.

Its one attention head looks a fixed distance back, and each token has a stand-in, an added token
that means "say this". A script is the stand-ins, padded to that distance, at the end of the prompt.
With no script every token is about as likely as any other.
"""

import json

import numpy as np
from safetensors.numpy import save_file

from tests.support import synthetic_tokenizer

DISTANCE = 256
CODE = 64  # The size of the head, and of a token's code.
PAD = "\x7f"
END = "</s>"


class Parrot:
    def __init__(self, words, specials):
        """`words` are bytes, and `specials` are the texts of the special tokens."""
        self.specials = ["<s>", END, *specials]
        taken = {text.encode() for text in self.specials}
        self.words = sorted({word for word in words if len(word) > 1} - taken)
        tokens = [*(bytes([byte]) for byte in range(256)), *self.words, *self.specials]
        self.ids = {token: i for i, token in enumerate(tokens)}
        self.ids |= {text.encode(): self.ids[text] for text in self.specials}
        self.count = len(tokens)

    def script(self, tokens):
        stand_ins = [f"⟦{self.ids[token]}⟧" for token in [*tokens, END]]
        assert len(stand_ins) <= DISTANCE
        return "".join(stand_ins) + PAD * (DISTANCE + 1 - len(stand_ins))

    def weights(self):
        """The state is a stand-in's code, the code that was fetched, and ones."""
        count, width = self.count, 3 * CODE
        codes = np.random.RandomState(0).choice(np.float32([-1, 1]), (count, CODE))
        embedding = np.zeros((2 * count, width), np.float32)
        embedding[count:, :CODE] = codes
        embedding[:, 2 * CODE :] = 1
        # Every token has one norm, and so one query and one key, which read the last channel.
        embedding[:count, 2 * CODE] = np.sqrt(CODE + 1)
        head = np.zeros_like(embedding)
        head[:count, CODE : 2 * CODE] = codes / 2
        head[count:, -1] = -100
        # With RoPE, a constant query and key agree best at the distance that the key is turned by.
        angles = DISTANCE * 10000 ** -np.linspace(0, 1, CODE // 2, endpoint=False)
        query, key = np.zeros((2, CODE, width), np.float32)
        query[: CODE // 2, -1] = 100
        key[:, -1] = np.concatenate([np.cos(angles), np.sin(angles)])
        layer = {
            "self_attn.q_proj": query,
            "self_attn.k_proj": key,
            "self_attn.v_proj": np.eye(CODE, width),
            "self_attn.o_proj": np.eye(width, CODE, -CODE),
            "mlp.gate_proj": np.zeros((64, width)),
            "mlp.up_proj": np.zeros((64, width)),
            "mlp.down_proj": np.zeros((width, 64)),
            "input_layernorm": np.ones(width),
            "post_attention_layernorm": np.ones(width),
        }
        named = {f"model.layers.0.{name}": value for name, value in layer.items()}
        named |= {"model.embed_tokens": embedding, "model.norm": np.ones(width), "lm_head": head}
        return {f"{name}.weight": np.float32(value) for name, value in named.items()}

    def write(self, folder):
        folder.mkdir()
        added = dict.fromkeys(self.specials, True) | {f"⟦{i}⟧": False for i in range(self.count)}
        (folder / "tokenizer.json").write_text(synthetic_tokenizer.describe(self.words, added))
        settings = {"bos_token": "<s>", "eos_token": END}
        (folder / "tokenizer_config.json").write_text(json.dumps(settings))
        config = {
            "model_type": "llama",
            "vocab_size": 2 * self.count,
            "hidden_size": 3 * CODE,
            "intermediate_size": 64,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "head_dim": CODE,
            "eos_token_id": self.ids[END],
            "max_position_embeddings": 4096,
        }
        (folder / "config.json").write_text(json.dumps(config))
        save_file(self.weights(), folder / "model.safetensors", {"format": "pt"})
