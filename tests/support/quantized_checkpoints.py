"""A tiny checkpoint in each quantised form, whose codes and scales are seeded noise.

Nothing here packs or unpacks a code. bench/accuracy/record_quantized.py has each form's own library
say what the bytes mean.
"""

import json
import math
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from tests.support import tiny_checkpoints as tiny

Tensors = dict[str, NDArray[Any]]
# From a generator, and a matrix's outputs and inputs, to its tensors by the ends of their names.
Draw = Callable[[np.random.RandomState, int, int], Tensors]

RECORDS = Path(__file__).parents[1] / "tools/quantized/answers.npz"
PROMPT = tiny.prompt(21)
ANSWER_LENGTH = 5
FLAGS = (
    f"--prompt-ids={','.join(map(str, PROMPT))}",
    f"--max-tokens={ANSWER_LENGTH}",
    *("--temperature=0", "--ignore-end", "--logits"),
)
LLAMA = tiny.family("llama", tiny.GROUPED, num_hidden_layers=1, intermediate_size=256)
EXPERTS = LLAMA | {"num_local_experts": 3, "num_experts_per_tok": 2, "intermediate_size": 64}
E4M3 = np.dtype(ml_dtypes.float8_e4m3fn)
ELEMENTS = {"float32": "F32", "float16": "F16", "bfloat16": "BF16", "float8_e4m3fn": "F8_E4M3"}
ELEMENTS |= {"uint8": "U8", "int8": "I8", "int32": "I32", "int64": "I64"}


@dataclass
class Form:
    library: str  # Whose reading of it counts.
    settings: dict[str, Any]  # Its quantization_config.
    draw: Draw
    # One small matrix costs the tests one kernel. The others stay floats.
    modules: tuple[str, ...] = ("down_proj",)
    config: tiny.Config = field(default_factory=lambda: LLAMA)


def words(random: np.random.RandomState, *shape: int) -> NDArray[np.int32]:
    return random.randint(-(2**31), 2**31, shape, np.int32)


def octets(random: np.random.RandomState, *shape: int) -> NDArray[np.uint8]:
    return random.randint(0, 256, shape, np.uint8)


def scales(random: np.random.RandomState, size: float, dtype: Any, *shape: int) -> NDArray[Any]:
    """With so few bits that the libraries' products are exact, even those in f16."""
    return np.asarray(random.randint(4, 8, shape) * 2.0 ** round(math.log2(size / 6)), dtype)


def exponents(random: np.random.RandomState, middle: int, *shape: int) -> NDArray[np.uint8]:
    return random.randint(127 + middle - 1, 127 + middle + 2, shape, np.uint8)


def fp8(scale_name: str, block: tuple[int, int] | None, dtype: Any = np.float32) -> Draw:
    """With no block, one scale is for the tensor. A block of 0 inputs takes them all."""

    def draw(random: np.random.RandomState, n: int, k: int) -> Tensors:
        grid = (math.ceil(n / block[0]), math.ceil(k / (block[1] or k))) if block else ()
        if dtype == np.uint8:
            scale: NDArray[Any] = exponents(random, -10, *grid)
        else:
            scale = scales(random, 1e-3, dtype, *grid)
        codes = random.normal(0, 100, (n, k)).clip(-448, 448).astype(E4M3)
        return {"weight": codes, scale_name: scale, "input_scale": np.ones((), np.float32)}

    return draw


def awq(group: int) -> Draw:
    return lambda random, n, k: {
        "qweight": words(random, k, n // 8),
        "qzeros": words(random, k // group, n // 8),
        "scales": scales(random, 0.015, np.float16, k // group, n),
    }


def gptq(bits: int, group: int, zeros: int | None = None, shuffles: bool = False) -> Draw:
    """`zeros` is what every word of zero points holds, if they are symmetric."""

    def draw(random: np.random.RandomState, n: int, k: int) -> Tensors:
        size = k if group == -1 else group
        # AutoGPTQ and GPTQModel differ on a field with all of its bits set.
        stored = words(random, k // size, n * bits // 32) & ~(0xFFFFFFFF // (2**bits - 1))
        groups = np.arange(k, dtype=np.int32) // size
        return {
            "qweight": words(random, k * bits // 32, n),
            "qzeros": stored if zeros is None else np.full_like(stored, zeros),
            "scales": scales(random, 0.25 / 2**bits, np.float16, k // size, n),
            # Layers with one input have one order.
            "g_idx": np.random.RandomState(k).permutation(groups) if shuffles else groups,
            "bias": np.zeros(n, np.float16),
        }

    return draw


def packed(bits: int, group: int, symmetric: bool) -> Draw:
    def draw(random: np.random.RandomState, n: int, k: int) -> Tensors:
        zeros = {"weight_zero_point": words(random, n * bits // 32, k // group)}
        return {
            "weight_packed": words(random, n, k * bits // 32),
            "weight_scale": scales(random, 0.25 / 2**bits, np.float32, n, k // group),
            "weight_shape": np.array([n, k]),
        } | ({} if symmetric else zeros)

    return draw


def int8(random: np.random.RandomState, n: int, k: int) -> Tensors:
    scale = scales(random, 1e-3, np.float32, n, 1)
    return {"weight": octets(random, n, k).view(np.int8), "weight_scale": scale}


def nvfp4(codes_name: str, factor_name: str, factor: float) -> Draw:
    return lambda random, n, k: {
        codes_name: octets(random, n, k // 2),
        "weight_scale": scales(random, 24, E4M3, n, k // 16),
        factor_name: np.array([factor], np.float32),
    }


def mxfp4(random: np.random.RandomState, n: int, k: int) -> Tensors:
    scale = exponents(random, -5, n, k // 32)
    return {"weight_packed": octets(random, n, k // 2), "weight_scale": scale}


def mxfp4_blocks(random: np.random.RandomState, n: int, k: int) -> Tensors:
    return {"_blocks": octets(random, n, k // 32, 16), "_scales": exponents(random, -5, n, k // 32)}


def compressed(kind: str, draw: Draw, **weights: object) -> Form:
    group = {"targets": ["Linear"], "weights": weights}
    settings = {"quant_method": "compressed-tensors", "format": kind, "config_groups": {"0": group}}
    ignored = ["lm_head", r"re:.*self_attn\..*", "re:.*(gate|up)_proj$"]
    return Form("compressed-tensors", settings | {"ignore": ignored}, draw)


def gptq_form(bits: int, group: int, draw: Draw, **more: object) -> Form:
    skipped: dict[str, Any] = {r"-:.*\.(q|k|v|o|gate|up)_proj": {}}
    settings = {"quant_method": "gptq", "bits": bits, "group_size": group, "dynamic": skipped}
    return Form("auto-gptq", settings | more, draw)


OTHERS = ["lm_head", "model.layers.*.self_attn", "gate_proj", "up_proj"]
FP8 = {"quant_method": "fp8", "modules_to_not_convert": OTHERS}
AWQ = {"quant_method": "awq", "bits": 4, "version": "GEMM", "modules_to_not_convert": OTHERS}
FLOAT8 = {"type": "float", "num_bits": 8}
FLOAT4 = {"type": "float", "num_bits": 4}
FORMS = {
    "fp8-tensor": Form("transformers", FP8, fp8("weight_scale", None)),
    "fp8-block": Form(
        "transformers", FP8 | {"weight_block_size": [32, 128]}, fp8("weight_scale_inv", (32, 128))
    ),
    # The blocks do not divide the matrix, and their number alone would suggest others.
    "fp8-ragged": Form(
        "compressed-tensors",
        FP8 | {"weight_block_size": [48, 192]},
        fp8("weight_scale_inv", (48, 192)),
    ),
    "fp8-channel": compressed(
        "float-quantized", fp8("weight_scale", (1, 0)), **FLOAT8, strategy="channel"
    ),
    "mxfp8": compressed(
        "mxfp8-quantized",
        fp8("weight_scale", (1, 32), np.uint8),
        **FLOAT8,
        strategy="group",
        group_size=32,
    ),
    "int8": compressed("int-quantized", int8, strategy="channel"),
    "w4a16": compressed("pack-quantized", packed(4, 128, True), num_bits=4, group_size=128),
    "w4a16-zeros": compressed(
        "pack-quantized", packed(4, 64, False), num_bits=4, group_size=64, symmetric=False
    ),
    "w3a16": compressed("pack-quantized", packed(3, 128, True), num_bits=3, group_size=128),
    "mxfp4": compressed("mxfp4-pack-quantized", mxfp4, **FLOAT4, group_size=32),
    "nvfp4": compressed(
        "nvfp4-pack-quantized",
        nvfp4("weight_packed", "weight_global_scale", 512),
        **FLOAT4,
        strategy="tensor_group",
        group_size=16,
    ),
    "nvfp4-modelopt": Form(
        "modelopt",
        {"quant_method": "modelopt", "quant_algo": "NVFP4", "ignore": OTHERS},
        nvfp4("weight", "weight_scale_2", 1.7e-3),
    ),
    "awq": Form("autoawq", AWQ | {"group_size": 128}, awq(128)),
    # V is not merged with Q and K, which are floats.
    "awq-32": Form(
        "autoawq",
        AWQ | {"group_size": 32, "modules_to_not_convert": ["q_proj", "k_proj", "o_proj", "mlp"]},
        awq(32),
        ("v_proj",),
    ),
    "gptq": gptq_form(4, 128, gptq(4, 128, 0x77777777)),
    "gptq-zeros": gptq_form(4, 64, gptq(4, 64), sym=False),
    "gptq-row": gptq_form(4, -1, gptq(4, -1), sym=False),
    "gptq-2": gptq_form(2, 64, gptq(2, 64), sym=False),
    "gptq-8": gptq_form(8, 128, gptq(8, 128), sym=False),
    "gptq-act-order": Form(
        "auto-gptq",
        {"quant_method": "gptq", "bits": 4, "group_size": 32, "desc_act": True}
        | {"dynamic": {r"-:.*self_attn.*": {}}},
        gptq(4, 32, 0x77777777, shuffles=True),
        ("gate_proj", "up_proj", "down_proj"),
    ),
    "gpt-oss": Form(
        "transformers",
        {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]},
        mxfp4_blocks,
        ("gate_up_proj", "down_proj"),
        EXPERTS | {"model_type": "gpt_oss"},
    ),
}


def floats(name: str, shapes: tiny.Shapes) -> Tensors:
    """The tensors that the form leaves as they are."""
    return {
        tensor: tiny.weight(tensor, shape)
        for tensor, shape in shapes.items()
        if not tensor.removesuffix(".weight").endswith(FORMS[name].modules)
    }


def quantized(name: str, shapes: tiny.Shapes) -> dict[str, Tensors]:
    """What stands for each of the others. Those of three axes are gpt-oss's experts."""
    drawn = {}
    for tensor in shapes.keys() - floats(name, shapes).keys():
        random = np.random.RandomState(zlib.crc32(tensor.encode()))
        if len(shape := shapes[tensor]) == 2:
            drawn[tensor] = FORMS[name].draw(random, *shape)
            continue
        each = [FORMS[name].draw(random, shape[2], shape[1]) for _ in range(shape[0])]
        drawn[tensor] = {end: np.stack([one[end] for one in each]) for end in each[0]}
    return drawn


def tensors(name: str, shapes: tiny.Shapes) -> Tensors:
    return floats(name, shapes) | {
        tensor.removesuffix("weight") + end: part
        for tensor, parts in quantized(name, shapes).items()
        for end, part in parts.items()
    }


def save(folder: Path, config: tiny.Config, arrays: Mapping[str, NDArray[Any]]) -> Path:
    """safetensors' own writer takes no fp8 from NumPy."""
    header, data = {}, b""
    for name, array in arrays.items():
        span = [len(data), len(data := data + array.tobytes())]
        element = ELEMENTS[array.dtype.name]
        header[name] = {"dtype": element, "shape": array.shape, "data_offsets": span}
    text = json.dumps(header).encode()
    folder.mkdir(exist_ok=True)
    (folder / "model.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + data)
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def config_of(name: str) -> tiny.Config:
    return FORMS[name].config | {"quantization_config": FORMS[name].settings}


def recorded_shapes(name: str) -> tiny.Shapes:
    shapes: tiny.Shapes = json.loads(np.load(RECORDS)[FORMS[name].config["model_type"]].item())
    return shapes
