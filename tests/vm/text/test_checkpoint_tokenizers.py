"""A checkpoint's tokenizer is what transformers' AutoTokenizer makes of the same folder."""

import json
import random
import re
from pathlib import Path

import httpx2
import huggingface_hub
import pytest
from transformers import AutoTokenizer
from transformers.models.auto import tokenization_auto

import strings
from chats import CHATS, TOOLS
from folders import added, chat, chat_ids, write
from trained import tokenizer_json

ROOT = Path(__file__).parents[3]
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}"
    "{% endfor %}{{ image_token }}{{ tools | length if tools }}"
)
BERT = {"unk_token": "<unk>", "cls_token": "<s>", "sep_token": "</s>"}
DECODER = {
    "0": added("<unk>", special=True),
    "2": added("</s>", lstrip=True),
    "9000": added("<think>", rstrip=True),
    "9001": added("<new>", special=True),
    "9002": added("the", single_word=True, normalized=True),
}
OLDER_FILES = {
    "special_tokens_map.json": {
        "bos_token": {"content": "<begin>", "rstrip": True},
        "pad_token": "<unk>",
        "additional_special_tokens": ["<more>"],
    },
    "added_tokens.json": {"Hello": 9001, "<begin>": 9000},
}
NAMED = [{"name": "default", "template": TEMPLATE}, {"name": "tool_use", "template": "use"}]
LEFT = {"direction": "Left", "max_length": 9, "strategy": "LongestFirst", "stride": 0}


def named(name, **settings):
    return {"tokenizer_class": name + "Tokenizer"} | settings


def plain_files(recipe):
    model = json.loads(tokenizer_json(recipe))["model"]
    if "merges" not in model:
        lines = sorted(model["vocab"], key=model["vocab"].get)
        return {"tokenizer.json": None, "vocab.txt": "\r\n".join(lines) + "\r\n"}
    merges = "\n".join(["#version: 0.2", *map(" ".join, model["merges"])]) + "\n"
    return {"tokenizer.json": None, "vocab.json": model["vocab"], "merges.txt": merges}


# The recipe, the model's type, tokenizer_config.json, further files, and changes to tokenizer.json.
CASES = {
    "no class": ("llama2", "llama", {"add_prefix_space": False, "add_eos_token": True}),
    "generic": ("word_piece", "bert", {"tokenizer_class": "PreTrainedTokenizerFast"}),
    "llama": ("llama2", "llama", named("Llama", add_bos_token=False)),
    "llama, legacy": ("mistral", "llama", named("Llama", legacy=True, bos_token=None)),
    "llama, no space": ("llama2", "llama", named("Llama", add_prefix_space=False)),
    "llama, but byte level": ("llama3", "llama", {"tokenizer_class": "LlamaTokenizerFast"}),
    "code llama": ("llama2", "llama", named("CodeLlama", fill_token=None)),
    "mistral ignores its class": ("llama2", "mistral", named("Llama", legacy=False)),
    "qwen2 ignores its class": ("llama3", "qwen2", named("Llama", eos_token="<left>")),
    "qwen3 heeds its class": ("qwen", "qwen3", named("GPT2", add_prefix_space=True)),
    "qwen3 by its type": ("llama3", "qwen3", {"add_prefix_space": True}),
    "qwen3.5": ("llama3", "qwen3_5", {}),
    "neox": ("llama3", "llama", named("GPTNeoX")),
    "gemma": ("llama2", "gemma2", {"extra_special_tokens": {"image_token": "<image>"}}),
    "bert": ("word_piece", "bert", BERT),
    "bert, cased": ("word_piece", "bert", BERT | {"do_lower_case": False, "strip_accents": True}),
    "bert, accents": ("word_piece", "bert", BERT | {"strip_accents": False}),
    "bert, ideographs": ("word_piece", "bert", BERT | {"tokenize_chinese_chars": False}),
    "bert, no types": ("word_piece", "bert", BERT | {"model_input_names": ["input_ids"]}),
    "distilbert": ("word_piece", "bert", named("DistilBert", **BERT)),
    "electra": ("word_piece", "bert", named("Electra", **BERT)),
    "mpnet": ("word_piece", "mpnet", {"unk_token": "<unk>"}),
    "roberta": ("roberta_with_prefix_space", "roberta", {}),
    "xlm-roberta": ("unigram", "xlm-roberta", {}),
    "xlm-roberta, no space": ("unigram", "bert", named("XLMRoberta", add_prefix_space=False)),
    "truncation_side": ("word_piece", "bert", BERT | {"truncation_side": "left"}),
    "the file's truncation": ("qwen", "llama", {}, {}, {"truncation": LEFT}),
    "split_special_tokens": ("qwen", "llama", {"split_special_tokens": True}),
    "decoder": ("llama2", "llama", named("Llama", added_tokens_decoder=DECODER), OLDER_FILES),
    "decoder, generic": ("llama3", "llama", {"added_tokens_decoder": DECODER, "eos_token": "</s>"}),
    "older files": ("llama2", "llama", named("Llama", bos_token="<s>"), OLDER_FILES),
    "older files, generic": ("llama3", "llama", {}, OLDER_FILES),
    "further tokens": (
        "qwen",
        "llama",
        {
            "eos_token": added("<stop>", lstrip=True) | {"__type": "AddedToken"},
            "image_token": "<image>",
            "additional_special_tokens": ["<more>", "<think>"],
        },
    ),
    "named templates": ("qwen", "llama", {"chat_template": NAMED}),
    "template files": (
        "qwen",
        "llama",
        {"chat_template": NAMED},
        {"chat_template.jinja": "plain", "additional_chat_templates/tool_use.jinja": "tools"},
    ),
    "one template file": ("qwen", "llama", {"chat_template": NAMED}, {"chat_template.jinja": "a"}),
    "vocab.txt": ("word_piece", "distilbert", BERT, plain_files),
    "vocab.json": ("qwen", "roberta", {}, plain_files),
    "vocab.json with ends": ("qwen", "gpt2", {"add_bos_token": True}, plain_files),
}


def expected_encoding(oracle, text, special, pair=None, max_length=None):
    found = oracle(
        [text],
        None if pair is None else [pair],
        add_special_tokens=special,
        truncation=max_length is not None,
        max_length=max_length,
    )
    [ids] = found["input_ids"]
    return ids, found.get("token_type_ids", [[0] * len(ids)])[0]


def compare(probe, folder):
    oracle = AutoTokenizer.from_pretrained(folder)
    spellings = [*oracle.get_added_vocab(), "<think>", "<left>", "<more>", "<begin>"]
    texts = strings.varied(60, spellings)
    rng = random.Random(0)
    encodes = [{"text": text, "special": True} for text in texts]
    encodes += [{"text": t, "special": True, "max_length": 12} for t in texts[::4]]
    for limit in (None, 15):
        encodes += [
            {"text": text, "pair": rng.choice(texts), "special": True, "max_length": limit}
            for text in texts[::4]
        ]
    expected = [expected_encoding(oracle, **request) for request in encodes]
    decodes = [{"ids": ids, "special": rng.random() < 0.5} for ids, _ in expected[: len(texts)]]
    chats = [(CHATS[2], tools) for tools in (None, [], TOOLS) if oracle.chat_template]
    requests = [{"describe": True}, *encodes, *decodes, *(chat(*case) for case in chats)]
    answers = iter(probe("checkpoint", folder, requests))

    ends = [oracle.eos_token_id] if oracle.eos_token else []
    assert next(answers) == {"special_tokens": oracle.special_tokens_map, "chat_ends": ends}
    for request, wanted, answer in zip(encodes, expected, answers, strict=False):
        assert (answer["ids"], answer["type_ids"]) == wanted, ascii(request)
    for request, answer in zip(decodes, answers, strict=False):
        wanted = oracle.decode(request["ids"], skip_special_tokens=not request["special"])
        assert answer["text"] == wanted, request
    assert list(answers) == [{"ids": chat_ids(oracle, *case)} for case in chats]


@pytest.mark.parametrize("name", CASES)
def test_matches_auto_tokenizer(probe, tmp_path, name):
    recipe, model_type, settings, files, changes = (*CASES[name], {}, {})[:5]
    files = files(recipe) if callable(files) else files
    write(tmp_path, recipe, model_type, {"chat_template": TEMPLATE} | settings, files, **changes)
    compare(probe, tmp_path)


@pytest.mark.parametrize("name", ["llama, legacy", "gemma", "bert, cased", "further tokens"])
def test_matches_what_transformers_saves(probe, tmp_path, name):
    recipe, model_type, settings = CASES[name]
    write(tmp_path, recipe, model_type, {"chat_template": NAMED} | settings)
    AutoTokenizer.from_pretrained(tmp_path).save_pretrained(tmp_path)
    compare(probe, tmp_path)


@pytest.mark.hub
@pytest.mark.parametrize(
    "repository",
    [
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
        "FacebookAI/xlm-roberta-base",
        "sentence-transformers/all-mpnet-base-v2",
    ],
)
def test_matches_on_the_hubs_files(probe, repository):
    names = ["config.json", "tokenizer*.json", "special_tokens_map.json", "vocab.txt"]
    try:
        folder = huggingface_hub.snapshot_download(repository, allow_patterns=names)
    except (OSError, httpx2.TransportError, huggingface_hub.errors.HfHubHTTPError) as error:
        pytest.skip(f"the hub does not serve {repository}: {error}")
    compare(probe, Path(folder))


def test_refuses_code_llamas_infilling(probe, tmp_path):
    write(tmp_path, "llama2", "llama", named("CodeLlama"))
    [answer] = probe("checkpoint", tmp_path, [{"text": "def f(<FILL_ME>):"}])
    assert "infilling by '<FILL_ME>' is not supported" in answer["error"]


def test_the_table_of_model_types_is_that_of_transformers():
    source = (ROOT / "compiler/frontend/checkpoint/tokenizer/classes.cc").read_text()
    table, misnaming = source.split("kTokenizerClasses[] =")[1].split(";")[:2]
    ours = {}
    for name, words in re.findall(r'\{\{"(\w+)".*?\},(.*?)\},', table, re.DOTALL):
        ours |= dict.fromkeys(re.findall(r" ([a-z][\w-]*)", words), name)
    families = "".join(f.read_text() for f in (ROOT / "compiler/frontend/models").glob("*.cc"))
    theirs = tokenization_auto.TOKENIZER_MAPPING_NAMES
    wanted = {*ours, *(name for name in theirs if f'model_type = "{name}"' in families)}
    assert ours == {name: theirs[name] for name in wanted}
    misnamed = tokenization_auto.MODELS_WITH_INCORRECT_HUB_TOKENIZER_CLASS & wanted
    assert set(misnaming.split('"')[1].split()) == misnamed


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        ("qwen", named("Other"), "'tokenizer_class' is \"OtherTokenizer\", which is not supported"),
        ("qwen", {"auto_map": {"AutoTokenizer": ["a.B", None]}}, "'auto_map' is"),
        ("qwen", named("Bert"), "is no WordPiece vocabulary with the tokens of a BertTokenizer"),
        ("qwen", {"fast_tokenizer_files": ["tokenizer.4.json"]}, "'fast_tokenizer_files' is"),
        ("qwen", {"truncation_side": "both"}, "'truncation_side' is \"both\""),
        ("qwen", {"added_tokens_decoder": {"a": added("b")}}, "its key is not an id"),
        ("unigram", {"clean_up_tokenization_spaces": True}, "set it to false"),
    ],
)
def test_names_what_it_does_not_follow(probe, tmp_path, recipe, settings, message):
    [answer] = probe("checkpoint", write(tmp_path, recipe, "llama", settings), [{"text": "a"}])
    assert message in answer["error"]
