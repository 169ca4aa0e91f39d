"""Decoders that have recurrent layers. test_checkpoints.py compares each family's logits."""

import json
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import recorded
from tests.support import tiny_checkpoints as tiny

HYBRIDS = ["lfm2", "qwen3_5", "qwen3_next", "nemotron_h", "granitemoehybrid", "granite-mamba"]


def rename_weights(folder, rename, **extra):
    weights = load_file(folder / "model.safetensors")
    renamed = {rename(name): weight for name, weight in weights.items()}
    save_file(renamed | extra, folder / "model.safetensors")


@pytest.mark.parametrize("name", HYBRIDS)
def test_logits_do_not_depend_on_batches_chunks_snapshots_or_preemption(hvm, target, name):
    hvm.ok("compile", recorded.write(name), "-o", "m.hvm", f"--target={target}")
    command = [hvm.program.with_name("check_batching"), "m.hvm"]
    report = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert report.returncode == 0, report.stdout + report.stderr
    assert "from 0 cached" not in report.stdout
    # With no keys and values, a sequence that has started never needs another page. On a GPU, the
    # smallest budget does not make qwen3_5 preempt either; qwen3_next has the same layers.
    if name != "granite-mamba" and (target == "cpu" or name != "qwen3_5"):
        assert "after 0 preemptions" not in report.stdout


@pytest.mark.parametrize("name", ["qwen3_5", "qwen3_5_moe"])
def test_qwen_is_read_as_it_is_published(hvm, name):
    folder = recorded.write(name)
    positions = {"rope_type": "default", "mrope_interleaved": True, "mrope_section": [1, 1, 0]}
    text = tiny.FAMILIES[name] | {"rope_parameters": positions}
    config = {"model_type": name, "text_config": text, "vision_config": {}}
    (folder / "config.json").write_text(json.dumps(config))
    spare = dict.fromkeys(["model.visual.pos_embed.weight", "mtp.fc.weight"], np.ones(2, "f"))
    rename_weights(folder, lambda old: old.replace("model.", "model.language_model."), **spare)
    recorded.check(hvm, name, folder)


@pytest.mark.parametrize("infinity", [float("inf"), {"__float__": "Infinity"}])
def test_a_time_step_may_have_no_limit(hvm, infinity):
    folder = recorded.write("granite-mamba", time_step_limit=[0.0, infinity])
    recorded.check(hvm, "granite-mamba", folder)


def test_nemotron_is_read_as_it_is_published(hvm):
    folder = recorded.write("nemotron_h", rms_norm_eps=1.0)
    rename_weights(folder, lambda old: old.replace("model.", "backbone."))
    recorded.check(hvm, "nemotron_h", folder)


def test_a_budget_too_small_for_the_state_is_named(hvm):
    hvm.ok("compile", recorded.write("qwen3_5"), "-o", "m.hvm", "--target=cpu")
    assert "raise the budget" in hvm.error("run", "m.hvm", "--prompt-ids=1", "--kv-cache=20KB")


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("lfm2", {"conv_L_cache": 9}, "has 9 taps"),
        ("qwen3_5", {"linear_key_head_dim": 12}, "state size is 12"),
        ("qwen3_5", {"linear_num_key_heads": 3}, "'linear_num_key_heads' is 3"),
        ("qwen3_5", {"layer_types": ["sliding_attention"] * 3}, "sliding_attention"),
        ("nemotron_h", {"n_groups": 3}, "3 groups of keys do not divide"),
        ("nemotron_h", {"moe_latent_size": 16}, "'moe_latent_size' is 16"),
        ("nemotron_h", {"hybrid_override_pattern": "--"}, "no layer of attention"),
        ("nemotron_h", {"hybrid_override_pattern": "MX"}, "'hybrid_override_pattern'"),
    ],
)
def test_what_cannot_be_followed_is_named(hvm, name, settings, message):
    folder = recorded.write(name, **settings)
    assert message in hvm.error("compile", folder, "-o", "m.hvm", "--random-weights")
