"""Folders as peft, sentence-transformers and transformers save them, against the same libraries."""

import json
import string
from pathlib import Path

import numpy as np
import peft
import pytest
import sentence_transformers
import torch
import transformers
from sentence_transformers.sentence_transformer import modules

import recorded
from tests.support import tiny_checkpoints as tiny

COMPILE = ("compile", "-o", "m.hvm", "--target=cpu")
PROMPT = tiny.prompt(9)
LONG_TEXT = " ".join(string.ascii_lowercase * 2)


def edit(file, **settings):
    Path(file).write_text(json.dumps(json.loads(Path(file).read_text()) | settings))


def train(model, folder="adapter", **settings):
    """Saves an adapter in which every weight that would be trained has moved."""
    model = peft.get_peft_model(model, peft.LoraConfig(**{"r": 4, "lora_alpha": 6} | settings))
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return Path(folder)


def decoder(name):
    return transformers.AutoModelForCausalLM.from_pretrained(recorded.write(name, "base"))


def check_logits(hvm, source, model):
    hvm.ok(*COMPILE, source)
    flags = (f"--prompt-ids={','.join(map(str, PROMPT))}", "--max-tokens=1", "--logits")
    expected = model.eval()(torch.tensor([PROMPT])).logits[0, -1:]
    np.testing.assert_allclose(hvm.json("run", "m.hvm", *flags)["logits"], expected, atol=1e-4)


PATTERNS = {
    "rank_pattern": {"layers.0.*q_proj": 2, "q_proj": 3, "proj": 5},
    "alpha_pattern": {r"^model\.layers\.1\.mlp\.(up|gate)_proj": 20},
}


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("llama", {"target_modules": "all-linear", "use_rslora": True} | PATTERNS),
        ("llama", {"modules_to_save": ["lm_head", "norm"], "layers_to_transform": [1]}),
        ("gpt2", {"target_modules": ["c_attn", "c_proj", "wpe"], "bias": "all"}),
        # Gemma's head is tied to its embedding, and an adapter of either parts them.
        ("gemma", {"target_modules": ["embed_tokens"]}),
        ("gemma", {"target_modules": ["lm_head"]}),
        ("gemma", {"modules_to_save": ["embed_tokens"]}),
    ],
)
def test_an_adapter_is_merged_into_the_base_that_it_names(hvm, name, settings):
    adapter = train(decoder(name), task_type="CAUSAL_LM", **settings)
    check_logits(hvm, adapter, peft.AutoPeftModelForCausalLM.from_pretrained(adapter))


def test_an_adapter_is_merged_into_the_weights_beside_it(hvm):
    folder = train(decoder("llama"), "base")
    edit(folder / "adapter_config.json", base_model_name_or_path="./elsewhere")
    check_logits(hvm, folder, transformers.AutoModelForCausalLM.from_pretrained(folder))


def test_an_adapter_may_have_more_tokens_than_its_base(hvm):
    def grown():
        model = decoder("llama")
        model.resize_token_embeddings(tiny.VOCABULARY + 4)
        return model

    adapter = train(grown())
    check_logits(hvm, adapter, peft.PeftModel.from_pretrained(grown(), adapter))


def test_an_adapter_of_a_decoder_without_its_head_does_not_generate(hvm):
    adapter = train(transformers.AutoModel.from_pretrained(recorded.write("llama", "base")))
    assert "'auto_mapping.base_model_class' is \"LlamaModel\"" in hvm.error(*COMPILE, adapter)


@pytest.mark.parametrize("task", [{"task_type": "SEQ_CLS"}, {"modules_to_save": ["classifier"]}])
def test_an_adapter_gives_an_encoder_its_classifier(hvm, task):
    def classifier():
        folder = recorded.write("bert-embedding", "base")
        return transformers.BertForSequenceClassification.from_pretrained(folder, num_labels=3)

    adapter = train(classifier(), **task)
    inputs = tiny.encoder_inputs(tiny.FAMILIES["bert"], 8)
    model = peft.PeftModel.from_pretrained(classifier(), adapter)
    expected = model(**{name: torch.tensor(rows).long() for name, rows in inputs.items()}).logits
    hvm.ok(*COMPILE, adapter)
    np.testing.assert_allclose(hvm.run("m.hvm", inputs)["scores"], expected, atol=1e-4)


@pytest.mark.parametrize(
    "setting",
    [
        {"peft_type": "IA3"},
        {"use_dora": True},
        {"init_lora_weights": "pissa"},
        {"layer_replication": [[0, 2], [0, 2]]},
        {"task_type": "SEQ_CLS"},
        {"r": 5},
        {"rank_pattern": {"(": 4}},
        {"base_model_name_or_path": "/no/such/folder"},
    ],
)
def test_an_adapter_that_cannot_be_merged_is_named(hvm, setting):
    adapter = train(decoder("llama"))
    edit(adapter / "adapter_config.json", **setting)
    assert f"adapter_config.json: '{next(iter(setting))}' is" in hvm.error(*COMPILE, adapter)


def encoder_folder(name, **settings):
    folder = recorded.write(name, "base", **settings)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *string.ascii_lowercase]
    transformers.BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(folder)
    return str(folder)


def embedder(pooling="mean", **settings):
    stages = [
        modules.Transformer(encoder_folder("bert-embedding"), max_seq_length=12),
        modules.Pooling(64, pooling),
        modules.Normalize(),
    ]
    sentence_transformers.SentenceTransformer(modules=stages, **settings).save(
        "saved", create_model_card=False
    )
    return "saved"


def check_embedding(hvm, folder):
    hvm.ok(*COMPILE, folder)
    model = sentence_transformers.SentenceTransformer(folder)
    for text in ("a b", LONG_TEXT):
        actual = hvm.json("run", "m.hvm", f"--text={text}", "--truncate")["embedding"]
        np.testing.assert_allclose(actual, model.encode(text), atol=1e-5)


def test_a_saved_embedder_keeps_its_limit(hvm):
    check_embedding(hvm, embedder())


def test_a_saved_embedder_keeps_its_prompt_poolings_and_truncate_dim(hvm):
    prompt = {"prompts": {"query": "q r "}, "default_prompt_name": "query"}
    check_embedding(hvm, embedder(["max", "cls"], truncate_dim=80, **prompt))


def test_an_older_embedders_limit_overrides_the_tokenizers(hvm):
    folder = embedder()
    Path(folder, "sentence_bert_config.json").write_text('{"max_seq_length": 20}')
    Path(folder, "1_Pooling/config.json").write_text(
        '{"word_embedding_dimension": 64, "pooling_mode_mean_sqrt_len_tokens": true}'
    )
    check_embedding(hvm, folder)


def test_a_decoder_embeds_by_its_last_token_on_whichever_side_the_padding_is(hvm):
    stages = [modules.Transformer(encoder_folder("qwen3")), modules.Pooling(64, "lasttoken")]
    model = sentence_transformers.SentenceTransformer(modules=stages)
    model.save("saved", create_model_card=False)
    check_embedding(hvm, "saved")

    texts = ["a b", LONG_TEXT]
    for side in ("left", "right"):
        batch = model.tokenizer(texts, padding=True, padding_side=side)
        inputs = {name: np.int32(batch[name]) for name in ("input_ids", "attention_mask")}
        actual = hvm.run("m.hvm", inputs)["embedding"]
        np.testing.assert_allclose(actual, model.encode(texts), atol=1e-4)


def test_an_embedder_may_attend_both_ways_and_end_in_dense_layers(hvm):
    stages = [
        modules.Transformer(encoder_folder("gemma3", use_bidirectional_attention=True)),
        modules.Pooling(64),
        modules.Dense(64, 96),
        modules.Dense(96, 48, bias=False, activation_function=torch.nn.Identity()),
        modules.Normalize(),
    ]
    sentence_transformers.SentenceTransformer(modules=stages).save("saved", create_model_card=False)
    check_embedding(hvm, "saved")


def test_an_embedder_may_be_saved_as_an_adapter(hvm):
    model = sentence_transformers.SentenceTransformer(embedder())
    model.add_adapter(peft.LoraConfig(task_type="FEATURE_EXTRACTION", init_lora_weights=False))
    model.save("tuned", create_model_card=False)
    check_embedding(hvm, "tuned")


def test_a_saved_cross_encoder_keeps_its_prompt_and_limit(hvm):
    prompt = {"prompts": {"rank": "r s "}, "default_prompt_name": "rank"}
    model = sentence_transformers.CrossEncoder(encoder_folder("bert"), max_length=16, **prompt)
    model.save("saved", create_model_card=False)
    pair = ("a b", LONG_TEXT)
    expected = sentence_transformers.CrossEncoder("saved").predict(pair)
    hvm.ok(*COMPILE, "saved")
    actual = hvm.json("run", "m.hvm", *(f"--text={text}" for text in pair), "--truncate")["scores"]
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("file", "setting"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "weightedmean"}),
        ("1_Pooling/config.json", {"include_prompt": False}),
        ("2_Normalize/config.json", {"module_input_name": "token_embeddings"}),
        ("sentence_bert_config.json", {"do_lower_case": True}),
        ("sentence_bert_config.json", {"processing_kwargs": {"text": {"max_length": 4}}}),
        ("config_sentence_transformers.json", {"model_type": "SparseEncoder"}),
    ],
)
def test_a_sentence_setting_that_cannot_be_followed_is_named(hvm, file, setting):
    folder = embedder(prompts={"query": "q "}, default_prompt_name="query")
    edit(Path(folder, file), **setting)
    assert f"{file}: '{next(iter(setting))}' is" in hvm.error(*COMPILE, folder)


def test_token_bans_give_the_tokens_that_transformers_generates(hvm):
    model = decoder("llama")

    def generate():
        return model.generate(torch.tensor([PROMPT]), max_new_tokens=12)[0, len(PROMPT) :].tolist()

    # Each setting forbids what the model would generate without it.
    config = model.generation_config
    config.begin_suppress_tokens = generate()[:1]
    config.suppress_tokens = generate()[1:2]
    config.bad_words_ids = [generate()[2:4]]
    config.eos_token_id, config.min_new_tokens = generate()[4], 8
    model.save_pretrained("saved")
    hvm.ok(*COMPILE, "saved")
    flags = (f"--prompt-ids={','.join(map(str, PROMPT))}", "--max-tokens=12")
    assert hvm.json("run", "m.hvm", *flags)["tokens"] == generate()
