"""Hugging Face checkpoints in folders."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import transformers
from safetensors.numpy import load_file, save_file

import recorded
from tests.support import tiny_checkpoints as tiny

OUTPUT = ("-o", "m.hvm", "--target=cpu")


def refusal(hvm, folder):
    return hvm.error("compile", folder, *OUTPUT)


def rewrite_weights(folder, change):
    file = folder / "model.safetensors"
    save_file(change(load_file(file)), file)


@pytest.mark.parametrize("name", tiny.FAMILIES)
def test_a_family_matches_transformers(hvm, target, name):
    recorded.check(hvm, name, recorded.write(name), target=target)


@pytest.mark.parametrize("name", ["llama", "gemma3", "gemma4", "gpt_oss", "distilbert"])
def test_a_config_with_every_default_written_out_is_the_same_model(hvm, name):
    folder = recorded.write(name)
    transformers.AutoConfig.from_pretrained(folder).save_pretrained(folder)
    recorded.check(hvm, name, folder)


def test_only_the_index_says_which_shards_count(hvm):
    folder = recorded.shard(recorded.write("llama", "mon modèle"))
    save_file({"lm_head.weight": np.zeros(1, np.float32)}, folder / "part-2.safetensors")
    config = json.dumps(tiny.FAMILIES["llama"], indent=1).replace("\n", "\r\n")
    (folder / "config.json").write_text(config, "utf-8-sig")
    recorded.check(hvm, "llama", folder)


def test_old_names_without_a_prefix_are_found(hvm):
    def old(name):
        name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        return name.removeprefix("bert.")

    folder = recorded.write("bert")
    rewrite_weights(folder, lambda weights: {old(name): weights[name] for name in weights})
    recorded.check(hvm, "bert", folder)


@pytest.mark.parametrize(
    ("name", "whole"), [("gemma3", "gemma3"), ("gemma4", "gemma4"), ("ministral3", "mistral3")]
)
def test_the_text_model_is_taken_from_a_model_that_also_sees(hvm, name, whole):
    folder = recorded.write(name)
    config = {"model_type": whole, "text_config": tiny.FAMILIES[name], "vision_config": {}}
    (folder / "config.json").write_text(json.dumps(config))
    tower = {"model.vision_tower.ln.weight": np.ones(2, np.float32)}
    rewrite_weights(folder, lambda old: {f"language_model.{n}": old[n] for n in old} | tower)
    recorded.check(hvm, name, folder)
    assert "vision tower is left out" in hvm.ok("compile", folder, *OUTPUT).stderr


def test_the_weights_that_the_config_names_are_the_ones_read(hvm):
    folder = recorded.write("llama", transformers_weights="tuned.safetensors")
    shutil.copy(folder / "model.safetensors", folder / "tuned.safetensors")
    rewrite_weights(folder, lambda weights: {name: -weights[name] for name in weights})
    recorded.check(hvm, "llama", folder)


@pytest.mark.parametrize(
    ("name", "unneeded", "foreign"),
    [
        ("llama", "model.layers.0.self_attn.rotary_emb.inv_freq", "score.weight"),
        ("mistral", "model.rotary_emb.inv_freq", "model.layers.0.self_attn.q_proj.bias"),
        ("gpt2", "transformer.h.1.attn.masked_bias", "transformer.h.2.ln_1.weight"),
        ("xlm-roberta", "lm_head.dense.weight", "qa_outputs.weight"),
    ],
)
def test_a_weight_is_read_or_known_to_be_unneeded(hvm, name, unneeded, foreign):
    folder = recorded.write(name)
    rewrite_weights(folder, lambda weights: weights | {unneeded: np.ones(2, np.float32)})
    recorded.check(hvm, name, folder)
    rewrite_weights(folder, lambda weights: weights | {foreign: np.ones(2, np.float32)})
    assert f"the tensor '{foreign}' of" in refusal(hvm, folder)


def test_an_embedder_that_is_built_on_another_decoder_does_not_generate(hvm):
    folder = recorded.write("granite", architectures=["GraniteForCausalLM"])
    (folder / "modules.json").write_text("[]")
    assert "makes this decoder an embedder" in refusal(hvm, folder)


@pytest.mark.parametrize(
    "setting",
    [
        {"auto_map": {"AutoModel": "modeling_qwen.Qwen2Model"}},
        {"use_bidirectional_attention": True},
        {"is_causal": False},
    ],
)
def test_an_embedder_that_may_have_lost_its_causal_mask_is_refused(hvm, setting):
    folder = recorded.write("qwen2", **setting)
    (folder / "modules.json").write_text("[]")
    assert f"'{next(iter(setting))}" in refusal(hvm, folder)


def test_long_rope_ends_the_context_where_its_angles_would_change(hvm):
    folder = recorded.write(
        "phi3", max_position_embeddings=8192, original_max_position_embeddings=8
    )
    assert "the context is 8 tokens" in hvm.ok("compile", folder, *OUTPUT).stderr
    assert "context" in hvm.error("run", "m.hvm", "--prompt-ids", ",".join("1" * 9))


def test_any_of_the_end_tokens_ends_an_answer(hvm):
    folder = recorded.write("llama")
    first = int(recorded.record("llama")["expected"][0].argmax())
    generation = {"eos_token_id": [0, first]}
    (folder / "generation_config.json").write_text(json.dumps(generation))
    hvm.ok("compile", folder, *OUTPUT)
    prompt = ",".join(map(str, tiny.prompt(recorded.LENGTH)))
    answer = hvm.json("run", "m.hvm", "--prompt-ids", prompt)
    assert (answer["tokens"], answer["finish"]) == ([first], "end_token")


def test_random_weights_need_only_the_config_and_are_seeded(hvm):
    folder = recorded.write("llama")
    (folder / "model.safetensors").unlink()
    assert "no weights in model.safetensors or in shards" in refusal(hvm, folder)
    logits = recorded.answer(hvm, "llama", folder, "--random-weights")
    assert 0.1 < logits.std() < 10
    first = Path("m.hvm").read_bytes()
    hvm.ok("compile", folder, *OUTPUT, "--random-weights")
    assert Path("m.hvm").read_bytes() == first


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("llama", {"model_type": "mamba"}, "'model_type' is \"mamba\", which is not supported"),
        ("llama", {"model_type": "mamba"}, "smollm3; the encoders are bert, "),
        ("llama", {"architectures": ["LlamaForTokenClassification"]}, "TokenClassification"),
        ("llama", {"architectures": ["LlamaForRewardModel"]}, "compiled as LlamaForCausalLM"),
        ("qwen3", {"architectures": ["Qwen3Model"]}, '"Qwen3Model", which is not supported'),
        ("llama", {"transformers_weights": "../a.safetensors"}, "not a plain file name"),
        ("llama", {"per_layer_config": {"1": {"hidden_act": "relu"}}}, "'per_layer_config'"),
        ("llama", {"quantization_config": {"bits": 4}}, "'quantization_config'"),
        ("llama", {"rope_scaling": {"type": "dynamic"}}, "'rope_scaling.type' is \"dynamic\""),
        ("llama", {"partial_rotary_factor": 0.5}, "'partial_rotary_factor' is 0.5"),
        ("llama", {"rope_theta": None}, "'rope_theta' is missing"),
        ("llama", {"hidden_act": "mish"}, "'hidden_act' is \"mish\""),
        ("llama", {"is_causal": False}, "'is_causal' is false"),
        ("llama", {"num_key_value_heads": 3}, "does not divide"),
        ("llama", {"hidden_size": "64"}, "'hidden_size' is \"64\", not an integer"),
        ("llama", {"num_hidden_layers": 3}, "'layers.2.input_layernorm.weight' of checkpoint is"),
        ("llama", {"vocab_size": 97}, "is [96, 64], but config.json implies [97, 64]"),
        ("gemma3", {"layer_types": ["chunked_attention"] * 2}, "chunked_attention"),
        ("gemma3", {"use_bidirectional_attention": True}, "'use_bidirectional_attention'"),
        ("bert", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("bert", {"architectures": ["BertForQuestionAnswering"]}, "BertForQuestionAnswering"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_named(hvm, name, settings, message):
    assert message in refusal(hvm, recorded.write(name, **settings))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_an_encoders_heads_may_be_too_large_for_the_attention_template(hvm, dtype):
    settings = {"hidden_size": 320, "num_attention_heads": 1, "num_hidden_layers": 1}
    folder = recorded.write("bert", dtype=dtype, **settings)
    hvm.ok("compile", folder, *OUTPUT, "--random-weights")
    anchors = {launch["anchor"] for launch in hvm.json("inspect", "m.hvm")["launches"]}
    assert "softmax" in anchors and "attention" not in anchors
    padded = tiny.encoder_inputs(tiny.FAMILIES["bert"], 8)
    alone = {name: rows[1:, :5] for name, rows in padded.items()}
    scores = [hvm.run("m.hvm", inputs)["scores"][-1] for inputs in (padded, alone)]
    np.testing.assert_allclose(*scores, atol=1e-3, equal_nan=False)


def test_a_missing_or_short_shard_is_named(hvm):
    folder = recorded.shard(recorded.write("llama"))
    part = folder / "part-1.safetensors"
    part.write_bytes(part.read_bytes()[:-1])
    assert "part-1.safetensors" in (message := refusal(hvm, folder))
    assert "cut short" in message
    part.unlink()
    assert "part-1.safetensors: No such file" in refusal(hvm, folder)


def test_a_tied_head_takes_no_room_even_if_it_is_saved_again(hvm):
    folder = recorded.write("gemma")
    weights = load_file(folder / "model.safetensors")
    table = weights["model.embed_tokens.weight"]
    save_file(weights | {"lm_head.weight": table}, folder / "model.safetensors")
    recorded.check(hvm, "gemma", folder)
    tied = hvm.json("inspect", "m.hvm")["weight_bytes"]
    save_file(weights | {"lm_head.weight": -table}, folder / "model.safetensors")
    hvm.ok("compile", folder, *OUTPUT)
    assert hvm.json("inspect", "m.hvm")["weight_bytes"] == tied + table.nbytes
