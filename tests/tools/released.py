"""Files that the releases wrote, and the models that they were compiled from.

They must never be compiled again. Each compiler had its CPU features cut down to x86_64, so that
any such machine runs them. Commit 822dc77 wrote these:

    hidet-vm compile convnet.onnx -o convnet2.hvm --dtype f16 --target cpu,sm_90a
    hidet-vm compile llama -o llama2.hvm --target cpu

Commit 23d9385 wrote the same without details, and without the decoder's tokenizer:

    hidet-vm compile convnet.onnx -o convnet.hvm --dtype f16 --target cpu,sm_90a
    hidet-vm compile llama -o llama.hvm --target cpu

Commit 5400967 wrote the rest, the last on the fake driver, where cuBLASLt won the search:

    hidet-vm compile custom.onnx -o custom.hvm --operator operator.cu --target cpu,sm_80
    hidet-vm compile two_layers.onnx -o int4.hvm --dtype f16 --quantize int4 --target cpu,sm_90a
    hidet-vm compile dense.onnx -o gemm.hvm --dtype f16 --search-space 1 --tuning records.tsv
"""

import platform
from pathlib import Path

import onnx
import onnx.parser
import pytest
from tokenizers import Tokenizer, decoders, models

from command_line import write_model
from tests.support import tiny_checkpoints as tiny

FOLDER = Path(__file__).with_name("released")
CONVNET = FOLDER / "convnet2.hvm"
LLAMA = FOLDER / "llama2.hvm"
# The decoder's tokens. The last is a control token that is not flagged special.
TOKENS = [*"</>: acdefghilmnoprstuwy.!?,", "<s>", "</s>", "<unk>", "<call>"]
TEMPLATE = (
    "{% for m in messages %}<s>{{ m.role }}:{{ m.content }}"
    "{{ '<call>' if m.tool_calls }}</s>{% endfor %}"
)
DENSE_WEIGHTS = {"w": tiny.weight("w", (128, 64)), "v": tiny.weight("v", (64, 64))}


def require_runnable():
    if platform.machine() != "x86_64":
        pytest.skip("the released files' cpu programs are for x86_64")


def write_convnet(path="convnet.onnx"):
    """Its convolutions' results lie channels-last."""
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        convnet (float[n, 8, 5, 6] x) => (float[n, 8] y) {
            first = Conv <pads = [1, 1, 1, 1]> (x, w1)
            active = Relu(first)
            second = Conv <pads = [1, 1, 1, 1]> (active, w2)
            sum = Add(second, active)
            flat = Flatten(sum)
            scores = MatMul(flat, w3)
            y = Softmax(scores)
        }""")
    for node in model.graph.node:
        node.name = f"make_{node.output[0]}"
    for name, shape in {"w1": (16, 8, 3, 3), "w2": (16, 16, 3, 3), "w3": (480, 8)}.items():
        model.graph.initializer.append(
            onnx.numpy_helper.from_array(tiny.weight(name, shape) / 8, name)
        )
    onnx.save(model, path)
    return path


def write_llama(folder="llama"):
    sizes = {"vocab_size": 32, "hidden_size": 32, "intermediate_size": 16}
    config = tiny.family("llama", sizes, num_hidden_layers=1, num_attention_heads=2)
    layer = {
        **{f"self_attn.{letter}_proj": (32, 32) for letter in "qkvo"},
        **{"mlp.gate_proj": (16, 32), "mlp.up_proj": (16, 32), "mlp.down_proj": (32, 16)},
        **{"input_layernorm": (32,), "post_attention_layernorm": (32,)},
    }
    shapes = {f"model.layers.0.{name}.weight": shape for name, shape in layer.items()}
    shapes |= {"model.embed_tokens.weight": (32, 32), "model.norm.weight": (32,)}
    shapes["lm_head.weight"] = (32, 32)
    written = tiny.write(Path(folder), config | {"max_position_embeddings": 64}, shapes)
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(TOKENS)}, []))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.add_special_tokens(TOKENS[-4:-1])
    tokenizer.add_tokens(TOKENS[-1:])
    tokenizer.save(f"{folder}/tokenizer.json")
    Path(folder, "chat_template.jinja").write_text(TEMPLATE)
    return written


def write_custom(path="custom.onnx"):
    graph = """custom (float[n, 40] x) => (float[n, 40] y) {
        positive = Relu(x)
        y = example.add_above(positive)
    }"""
    return write_model(path, graph)


def write_dense(path="dense.onnx", layers=1):
    """Of two layers, the first takes int4, and the last int8."""
    nodes = "y = MatMul(x, w)" if layers == 1 else "h = MatMul(x, w)  y = MatMul(h, v)"
    write_model(path, f"dense (float[4, 128] x) => (float[4, 64] y) {{ {nodes} }}")
    model = onnx.load(path)
    for name, weight in list(DENSE_WEIGHTS.items())[:layers]:
        model.graph.initializer.append(onnx.numpy_helper.from_array(weight, name))
    onnx.save(model, path)
    return path
