"""Records transformers' logits for the tests' quantised checkpoints.

Each form's weights are dequantised by its own library. Beside bench/requirements.txt, that needs:

    pip install --no-deps auto-gptq==0.7.1 autoawq==0.2.9 compressed-tensors==0.21.0 loguru==0.7.3 \
        nvidia-modelopt==0.49.0
"""

import importlib
import importlib.util
import json
import sys
import types
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from transformers.integrations import finegrained_fp8, mxfp4

from tests.support import quantized_checkpoints as forms

Parts = dict[str, torch.Tensor]


def alone(module: str) -> Any:  # noqa: ANN401
    """Imports a module without running its packages, which need other versions of transformers."""
    parts = module.split(".")
    for name in (".".join(parts[:end]) for end in range(1, len(parts))):
        if name not in sys.modules and (spec := importlib.util.find_spec(name)):
            sys.modules[name] = types.ModuleType(name)
            sys.modules[name].__path__ = list(spec.submodule_search_locations or ())
    return importlib.import_module(module)


def by_transformers(parts: Parts, _settings: dict[str, Any]) -> torch.Tensor:
    if "_blocks" in parts:
        blocks, scales = parts["_blocks"], parts["_scales"]
        return mxfp4.convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    scale = parts.get("weight_scale_inv", parts.get("weight_scale"))
    inputs = {"weight": parts["weight"], "weight_scale_inv": scale}
    return finegrained_fp8.Fp8Dequantize(None).convert(inputs)["weight"]


def by_compressed_tensors(parts: Parts, settings: dict[str, Any]) -> torch.Tensor:
    library: Any = importlib.import_module("compressed_tensors")
    if block := settings.get("weight_block_size"):  # transformers takes only blocks that divide.
        weights = forms.FLOAT8 | {"strategy": "block", "block_structure": block}
        settings = {"format": "float-quantized", "config_groups": {"0": {"weights": weights}}}
        parts = parts | {"weight_scale": parts["weight_scale_inv"]}
    arguments = library.quantization.QuantizationArgs(**settings["config_groups"]["0"]["weights"])
    scheme = library.quantization.QuantizationScheme(targets=["Linear"], weights=arguments)
    compressor = library.compressors.BaseCompressor.get_value_from_registry(settings["format"])
    return compressor.decompress(parts, scheme)["weight"]


def by_autoawq(parts: Parts, settings: dict[str, Any]) -> torch.Tensor:
    tensors = (parts["qweight"], parts["qzeros"], parts["scales"].float())
    return alone("awq.utils.packing_utils").dequantize_gemm(*tensors, 4, settings["group_size"]).T


def by_auto_gptq(parts: Parts, settings: dict[str, Any]) -> torch.Tensor:
    inputs, outputs = len(parts["g_idx"]), len(parts["bias"])
    layer = alone("auto_gptq.nn_modules.qlinear.qlinear_cuda").QuantLinear(
        settings["bits"], settings["group_size"], inputs, outputs, True, weight_dtype=torch.float32
    )
    layer.load_state_dict(parts)
    return layer(torch.eye(inputs)).T


def by_modelopt(parts: Parts, _settings: dict[str, Any]) -> torch.Tensor:
    # Dequantising uses nothing of these, and they import the rest of the library.
    for name in ("backends.utils", "utils", "utils.numeric_utils"):
        sys.modules.setdefault(f"modelopt.torch.quantization.{name}", mock.MagicMock())
    codes = parts["weight"]
    tensor = alone("modelopt.torch.quantization.qtensor.nvfp4_tensor").NVFP4QTensor(
        (len(codes), 2 * codes.shape[1]), torch.float32, codes
    )
    return tensor.dequantize(
        scale=parts["weight_scale"], double_scale=parts["weight_scale_2"], block_sizes={-1: 16}
    )


LIBRARIES: dict[str, Callable[[Parts, dict[str, Any]], torch.Tensor]] = {
    "transformers": by_transformers,
    "compressed-tensors": by_compressed_tensors,
    "autoawq": by_autoawq,
    "auto-gptq": by_auto_gptq,
    "modelopt": by_modelopt,
}


def as_tensor(array: NDArray[Any]) -> torch.Tensor:
    if array.dtype == forms.E4M3:
        return torch.tensor(array.view(np.uint8)).view(torch.float8_e4m3fn)
    return torch.tensor(array)


@torch.no_grad()
def record(name: str) -> dict[str, Any]:
    form = forms.FORMS[name]
    model = transformers.AutoModelForCausalLM.from_config(
        transformers.AutoConfig.for_model(**form.config), attn_implementation="eager"
    ).eval()
    shapes = {key: list(value.shape) for key, value in model.named_parameters()}
    weights = {key: as_tensor(array) for key, array in forms.floats(name, shapes).items()}
    for key, arrays in forms.quantized(name, shapes).items():
        parts = {end: as_tensor(array) for end, array in arrays.items()}
        weights[key] = LIBRARIES[form.library](parts, form.settings).float()
    model.load_state_dict(weights)
    tokens = list(forms.PROMPT)
    for _ in range(forms.ANSWER_LENGTH):
        logits = model(torch.tensor([tokens])).logits[0]
        tokens.append(int(logits[-1].argmax()))
    return {
        form.config["model_type"]: json.dumps(shapes),
        name: logits[-forms.ANSWER_LENGTH :].numpy(),
    }


if __name__ == "__main__":
    torch.set_num_threads(1)
    records = {key: value for name in forms.FORMS for key, value in record(name).items()}
    np.savez_compressed(forms.RECORDS, **records)
