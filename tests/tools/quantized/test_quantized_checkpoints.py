"""Checkpoints that come quantised, beside transformers on what each form's own library unpacks."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.support import quantized_checkpoints as forms

OUTPUT = ("-o", "m.hvm", "--target=cpu")
DOWN = "model.layers.0.mlp.down_proj"
FORMATS = {
    "fp8-tensor": "fp8",
    "fp8-block": "e4m3_g64_f32",
    "fp8-ragged": "e4m3_g64_f32",
    "fp8-channel": "fp8",
    "mxfp8": "e4m3_g32_bf16",
    "int8": "int8",
    "w4a16": "i4_g64_f32",
    "w4a16-zeros": "u4_g64_f32_zp",
    "w3a16": "i4_g64_f32",
    "mxfp4": "e2m1_g32_bf16",
    "nvfp4": "e2m1_g16_half",
    "nvfp4-modelopt": "e2m1_g16_half",
    "awq": "u4_g64_f16_zp",
    "awq-32": "u4_g32_f16_zp",
    "gptq": "i4_g64_f16",
    "gptq-zeros": "u4_g64_f16_zp",
    "gptq-row": "u4_g64_half_zp",
    "gptq-2": "u4_g64_f16_zp",
    "gptq-8": "i8_g64_f16_zp",
    "gptq-act-order": "i4_g32_f16",
    "gpt-oss": "e2m1_g32_bf16",
}


def write(name, change=lambda tensors: tensors, **settings):
    config = forms.config_of(name)
    config["quantization_config"] = config["quantization_config"] | settings
    tensors = forms.tensors(name, forms.recorded_shapes(name))
    return forms.save(Path("checkpoint"), config, change(tensors))


def formats(hvm):
    """Of each quantised matmul of a step."""
    graph = hvm.ok("inspect", "m.hvm", "--graph").stdout.partition("graph decode")[2]
    return re.findall(r"format=(\w+)", graph)


def check(hvm, name, folder, target="cpu"):
    hvm.ok("compile", folder, "-o", "m.hvm", f"--target={target}")
    logits = hvm.json("run", "m.hvm", *forms.FLAGS)["logits"]
    np.testing.assert_allclose(logits, np.load(forms.RECORDS)[name], rtol=0, atol=1e-4)


@pytest.mark.parametrize("name", forms.FORMS)
def test_a_form_keeps_its_values_and_stays_packed(hvm, target, name):
    check(hvm, name, write(name), target)
    assert formats(hvm) == [FORMATS[name]] * min(len(forms.FORMS[name].modules), 2)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["f16", "bf16"])
@pytest.mark.parametrize("name", forms.FORMS)
def test_a_form_runs_on_tensor_cores(hvm, default_target, name, dtype):
    if default_target == "cpu":
        pytest.skip("there is no GPU")
    hvm.ok("compile", write(name), "-o", "m.hvm", f"--dtype={dtype}")
    answer = hvm.json("run", "m.hvm", *forms.FLAGS)
    expected = np.load(forms.RECORDS)[name]
    # After a near-tie the two have other tokens to go on from.
    steps = 1 + np.argmin([*(expected.argmax(1) == answer["tokens"])[:-1], False])
    error = np.linalg.norm(answer["logits"][:steps] - expected[:steps])
    assert error < {"f16": 1e-2, "bf16": 6e-2}[dtype] * np.linalg.norm(expected[:steps])


@pytest.mark.parametrize("name", ["fp8-block", "w4a16-zeros", "nvfp4-modelopt", "gpt-oss"])
def test_random_weights_have_the_formats_of_real_ones(hvm, name):
    folder = write(name)
    (folder / "model.safetensors").unlink()
    hvm.ok("compile", folder, *OUTPUT, "--random-weights")
    assert formats(hvm) == [FORMATS[name]] * len(forms.FORMS[name].modules)
    assert 0.1 < np.std(hvm.json("run", "m.hvm", *forms.FLAGS)["logits"]) < 10


def test_the_second_version_of_gptq_stores_zero_points_as_they_are(hvm):
    def plus_one(tensors):
        return tensors | {f"{DOWN}.qzeros": tensors[f"{DOWN}.qzeros"] + np.int32(0x11111111)}

    check(hvm, "gptq-zeros", write("gptq-zeros", plus_one, checkpoint_format="gptq_v2"))


def test_the_tensors_say_which_modules_are_quantised(hvm):
    folder = write("nvfp4-modelopt")
    (folder / "config.json").write_text(json.dumps(forms.LLAMA))
    check(hvm, "nvfp4-modelopt", folder)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("awq", {"quant_method": "bitsandbytes"}, '"bitsandbytes", but only these are read'),
        ("awq", {"quant_method": None}, "has no quant_method"),
        ("awq", {"version": "gemv"}, "'quantization_config.version' is \"gemv\""),
        ("gptq", {"bits": 3}, "only 2, 4 and 8 are read"),
        ("gptq", {"checkpoint_format": "marlin"}, '"marlin"'),
        ("w4a16", {"format": "marlin-24"}, '"marlin-24"'),
        ("w4a16", {"sparsity_config": {"format": "sparse-bitmask"}}, '"sparse-bitmask"'),
        (
            "w4a16",
            {"transform_config": {"config_groups": {"u": {"apply": [{"location": "input"}]}}}},
            "'quantization_config.transform_config.config_groups.u.apply[0].location'",
        ),
        ("nvfp4-modelopt", {"quant_algo": "W4A8_AWQ"}, '"W4A8_AWQ"'),
    ],
)
def test_a_variant_that_is_not_read_is_named(hvm, name, settings, message):
    assert message in hvm.error("compile", write(name, **settings), *OUTPUT)


@pytest.mark.parametrize(
    ("name", "end", "tensor", "message"),
    [
        ("awq", "scales", None, "there is no 'layers.0.mlp.down_proj.scales' beside it"),
        ("awq", "scales", np.ones((3, 64), np.float16), "gives no size of block for 256 weights"),
        ("awq", "qzeros", np.ones((2, 9), np.int32), "is [2, 9], but config.json implies [2, 8]"),
        ("awq", "qweight", np.ones((256, 8), np.int64), "is I64, but should be I32"),
        ("gptq", "g_idx", np.zeros(256, np.int32), "does not put 128 inputs in each group"),
        ("gptq", "bias", np.ones(64, np.float16), "is no part of the model"),
        ("fp8-tensor", "weight_scale", np.ones(2, np.float32), "config.json implies [64]"),
        ("fp8-tensor", "pre_quant_scale", np.ones(256, np.float32), "is no part of the model"),
        ("fp8-tensor", "weight", np.full((64, 256), np.nan, forms.E4M3), "holds a NaN"),
    ],
)
def test_a_tensor_that_does_not_fit_is_named(hvm, name, end, tensor, message):
    def change(tensors):
        changed = tensors | {f"{DOWN}.{end}": tensor}
        return {key: value for key, value in changed.items() if value is not None}

    assert message in hvm.error("compile", write(name, change), *OUTPUT)
