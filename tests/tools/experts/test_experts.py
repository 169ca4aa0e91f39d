"""Mixtures of experts, in each form that checkpoints store them. tests/cases checks the kernels."""

import re
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import recorded

OUTPUT = ("-o", "m.hvm", "--target=cpu")


def rewritten(name, change, **settings):
    """`change` makes any number of tensors of each."""
    folder = recorded.write(name, **settings)
    file = folder / "model.safetensors"
    changed = {}
    for key, tensor in load_file(file).items():
        changed |= change(key, tensor)
    save_file({key: np.ascontiguousarray(tensor) for key, tensor in changed.items()}, file)
    return folder


def stacked_apart(key, tensor):
    if not key.endswith("experts.gate_up_proj"):
        return {key: tensor}
    gate, up = np.split(tensor, 2, axis=1)
    return {key.replace("gate_up", "gate"): gate, key.replace("gate_up", "up"): up}


def one_by_one(key, tensor):
    if ".experts." not in key:
        return {key: tensor}
    return {
        name.replace(".experts.", f".experts.{i}.") + ".weight": matrix
        for name, stack in stacked_apart(key, tensor).items()
        for i, matrix in enumerate(stack)
    }


def renamed(tensors, names):
    pattern = "|".join(map(re.escape, names))
    return {re.sub(pattern, lambda found: names[found[0]], key): tensors[key] for key in tensors}


def as_mixtral_is_published(key, tensor):
    names = {"mlp": "block_sparse_moe", "gate_proj": "w1", "down_proj": "w2", "up_proj": "w3"}
    return renamed(one_by_one(key, tensor), names)


def as_granite_is_published(key, tensor):
    names = {
        "experts.gate_up_proj": "input_linear.weight",
        "experts.down_proj": "output_linear.weight",
        "router.": "router.layer.",
    }
    return renamed({key: tensor}, names)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("qwen3_moe", one_by_one),
        ("qwen3_moe", stacked_apart),
        ("glm4_moe", one_by_one),
        ("mixtral", as_mixtral_is_published),
        ("granitemoe", as_granite_is_published),
    ],
)
def test_experts_are_the_same_in_any_stored_form(hvm, name, form):
    recorded.check(hvm, name, rewritten(name, form))


def test_a_layer_that_predicts_further_tokens_is_left_out(hvm):
    def with_layer(key, tensor):
        return {key: tensor, "model.layers.2.eh_proj.weight": np.ones(2, np.float32)}

    recorded.check(hvm, "glm4_moe", rewritten("glm4_moe", with_layer))
    folder = rewritten("glm4_moe", with_layer, num_nextn_predict_layers=0)
    assert "'model.layers.2.eh_proj.weight'" in hvm.error("compile", folder, *OUTPUT)


def test_a_missing_or_surplus_expert_is_named(hvm):
    def without_one(key, tensor):
        return {name: one for name, one in one_by_one(key, tensor).items() if ".4.up" not in name}

    message = hvm.error("compile", rewritten("qwen3_moe", without_one), *OUTPUT)
    assert "experts.4.up_proj.weight' of checkpoint is missing" in message
    message = hvm.error("compile", recorded.write("qwen3_moe", num_experts=5), *OUTPUT)
    assert "but config.json implies [5, 64]" in message


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("mixtral", {"num_experts_per_tok": 6}, "'num_experts_per_tok' is 6, but there are only 5"),
        ("mixtral", {"num_local_experts": 2000}, "'num_local_experts' is 2000, but the limit"),
        ("glm4_moe", {"n_group": 5}, "cannot choose 2 of 5 equal groups among 12 experts"),
        ("glm4_moe", {"num_experts_per_tok": 9}, "cannot route a token to 9 of 8 experts"),
    ],
)
def test_a_router_that_cannot_be_is_refused(hvm, name, settings, message):
    assert message in hvm.error("compile", recorded.write(name, **settings), *OUTPUT)


def test_quantising_reaches_the_experts_and_spares_the_router(hvm, target):
    def rounded(key, tensor):
        if not key.endswith(("_proj", "_proj.weight", "lm_head.weight")):
            return {key: tensor}
        scale = np.abs(tensor).max(axis=-1, keepdims=True) / 127
        return {key: np.rint(tensor / scale) * scale}

    expected = recorded.answer(hvm, "mixtral", rewritten("mixtral", rounded), target=target)
    source = recorded.write("mixtral")
    logits = recorded.answer(hvm, "mixtral", source, "--quantize=int8", target=target)
    assert np.linalg.norm(logits - expected) < 1e-4 * np.linalg.norm(expected)


def test_random_weights_spread_the_tokens_over_the_experts(hvm):
    # It takes depth for the tokens to grow alike.
    source = recorded.write("mixtral", num_hidden_layers=12)
    hvm.ok("compile", source, *OUTPUT, "--random-weights")
    prompt = ",".join(map(str, range(96)))
    hvm.ok("run", "m.hvm", "--prompt-ids", prompt, "--max-tokens=1", "--dump=dump")
    tables = sorted(Path("dump").rglob("*route*.out3.npy"))
    rows = np.diff([np.load(starts) for starts in tables])
    assert rows.sum(axis=1).tolist() == [2 * 96] * 12
    assert rows.min() > 0 and rows[6:].std() < rows.mean() / 3
