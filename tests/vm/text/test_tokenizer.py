import json
import random
from pathlib import Path

import httpx2
import huggingface_hub
import pytest
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import strings
from trained import RECIPES, tokenizer_json

HUB = [
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "openai-community/gpt2",
    "FacebookAI/roberta-base",
    "google-bert/bert-base-uncased",
    "google-bert/bert-base-cased",
    "FacebookAI/xlm-roberta-base",
    "google-t5/t5-small",
]


def download(repository):
    try:
        return Path(huggingface_hub.hf_hub_download(repository, "tokenizer.json")).read_text()
    except (OSError, httpx2.TransportError, huggingface_hub.errors.HfHubHTTPError) as error:
        pytest.skip(f"the hub does not serve {repository}: {error}")


def encodings(texts, rng):
    """Each text alone; and some in pairs, truncated or without special tokens."""
    yield from ({"text": text, "special": True} for text in texts)
    for text in texts[::3]:
        yield {
            "text": text,
            "pair": rng.choice([None, rng.choice(texts)]),
            "special": rng.random() < 0.5,
            "max_length": rng.choice([None, rng.randrange(5, 60)]),
        }
    # Unigram's segmentations of a run tie, but for rounding.
    yield {"text": " ".join(c * n for c in "Wge東" for n in range(2, 20)), "special": True}
    yield from ({"text": letter * 50_000, "special": True} for letter in "a é")


def expected_encoding(oracle, text, special, pair=None, max_length=None):
    oracle.no_truncation()
    whole = encoding = oracle.encode(text, pair, add_special_tokens=special)
    if max_length:
        oracle.enable_truncation(max_length)
        encoding = oracle.encode(text, pair, add_special_tokens=special)
    dropped = len(whole) - len(encoding)
    return {"ids": encoding.ids, "type_ids": encoding.type_ids, "dropped": dropped}


def decodings(sequences, size, rng):
    """Whole sequences, ones that are cut anywhere, and arbitrary ids, some beyond the last."""
    for ids in sequences:
        cut = ids[rng.randrange(3) : rng.randrange(len(ids) + 1)]
        arbitrary = [rng.randrange(rng.choice([300, size + 5])) for _ in range(8)]
        yield {"ids": ids, "special": rng.random() < 0.5}
        yield {"ids": rng.choice([cut, arbitrary]), "special": rng.random() < 0.5}


@pytest.mark.parametrize("name", [*RECIPES, *(pytest.param(n, marks=pytest.mark.hub) for n in HUB)])
def test_matches_the_tokenizers_library(probe, pytestconfig, name):
    source = tokenizer_json(name) if name in RECIPES else download(name)
    oracle = Tokenizer.from_str(source)
    oracle.no_padding()
    added = [token.content for token in oracle.get_added_tokens_decoder().values()]
    texts = strings.varied(pytestconfig.option.strings, added)
    rng = random.Random(0)

    encodes = list(encodings(texts, rng))
    expected = [expected_encoding(oracle, **request) for request in encodes]
    size = oracle.get_vocab_size()
    decodes = list(decodings([e["ids"] for e in expected[: len(texts)]], size, rng))
    *answers, found = probe("tokenizer", source, [*encodes, *decodes, {"token": added[-1]}])

    assert found == {"id": oracle.token_to_id(added[-1]), "size": size}
    for request, answer, wanted in zip(encodes, answers[: len(encodes)], expected, strict=True):
        assert answer == wanted, ascii(request)
    for request, answer in zip(decodes, answers[len(encodes) :], strict=True):
        wanted = oracle.decode(request["ids"], skip_special_tokens=not request["special"])
        assert answer["text"] == "".join(answer["pieces"]) == wanted, request


@pytest.mark.parametrize(
    "normalizer",
    [
        normalizers.BertNormalizer(lowercase=False, strip_accents=True),
        normalizers.StripAccents(),
        normalizers.NFKC(),
    ],
    ids=lambda normalizer: type(normalizer).__name__,
)
def test_classes_every_character_as_the_library_does(probe, normalizer):
    spell = pre_tokenizers.ByteLevel()
    oracle = Tokenizer(models.BPE({c: i for i, c in enumerate(sorted(spell.alphabet()))}, []))
    oracle.normalizer = normalizer
    oracle.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.BertPreTokenizer(), pre_tokenizers.ByteLevel(use_regex=False)]
    )
    # The first two planes hold all that has a class, but for ideographs, tags and private use.
    codes = [*range(0xD800), *range(0xE000, 0x20000), *range(0xE0000, 0xE0200)]
    codes += range(0x20000, 0x110000, 101)
    # A mark that is moved or composed shows beside another.
    texts = [
        "".join(f"{chr(code)}\u0323x" for code in codes[at : at + 256])
        for at in range(0, len(codes), 256)
    ]
    answers = probe("tokenizer", oracle.to_str(), [{"text": t, "special": True} for t in texts])
    for text, answer in zip(texts, answers, strict=True):
        assert answer["ids"] == oracle.encode(text).ids, ascii(text[0])


def test_a_character_streams_as_soon_as_it_is_whole(probe):
    source = tokenizer_json("llama3")
    ids = [Tokenizer.from_str(source).token_to_id(byte) for byte in "aðŁ¦ľb"]
    whole, cut = probe("tokenizer", source, [{"ids": ids}, {"ids": ids[:3]}])
    assert whole["pieces"] == ["a", "", "", "", "🦜", "b", ""]
    assert cut["pieces"] == ["a", "", "", "\ufffd"]


def test_reads_a_file_in_its_other_spellings(probe):
    description = json.loads(tokenizer_json("qwen"))
    model = description["model"]
    model["merges"] = ["#version: 0.2", *map(" ".join, model["merges"])]
    del model["type"]
    source = "\ufeff" + json.dumps(description, indent=1).replace("\n", "\r\n")
    text = " ".join(strings.PHRASES)
    [answer] = probe("tokenizer", source, [{"text": text}])
    assert answer["ids"] == Tokenizer.from_str(tokenizer_json("qwen")).encode(text).ids


def split_at(regex):
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated"}


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("normalizer", {"type": "Nmt"}, "normalizer: 'Nmt' is not supported"),
        ("normalizer", {"type": "Precompiled", "precompiled_charsmap": "/////w=="}, "base64"),
        ("pre_tokenizer", {"type": "UnicodeScripts"}, "'UnicodeScripts' is not supported"),
        ("pre_tokenizer", split_at("(a"), "pre_tokenizer.pattern: cannot compile '(a'"),
        ("pre_tokenizer", split_at("[a-z&&[^b]]"), "intersected character class"),
        ("post_processor", {"type": "Other"}, "post_processor: 'Other' is not supported"),
        ("decoder", {"type": "CTC"}, "decoder: 'CTC' is not supported"),
        ("added_tokens", [{"content": 1}], "added_tokens[0].content: expected a string"),
        ("model", None, "model.vocab: expected a mapping, found nothing"),
        ("model.type", "WordLevel", "model: 'WordLevel' is not supported"),
        ("model.dropout", 0.1, "model.dropout: 0.1 is not supported"),
        ("model.end_of_word_suffix", "</w>", "end_of_word_suffix: '</w>' is not supported"),
        ("model.merges", ["a nothing"], "model.merges: 'nothing' is not in the vocabulary"),
        ("model.merges", ["a"], "model.merges: expected two tokens, found 'a'"),
        ("model.vocab.a", -1, "model.vocab: expected an integer from 0"),
    ],
)
def test_names_what_it_cannot_load(probe, path, value, message):
    place = description = json.loads(tokenizer_json("qwen"))
    *parents, key = path.split(".")
    for parent in parents:
        place = place[parent]
    place[key] = value
    [answer] = probe("tokenizer", json.dumps(description), [{"text": "a"}])
    assert message in answer["error"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('{"model": {', "tokenizer.json is not valid JSON: incomplete JSON at line 1"),
        ("[" * 1000, "has more than 128 levels"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=["truncated", "deep", "pointer"],
)
def test_refuses_other_files(probe, source, message):
    assert message in probe("tokenizer", source, [{"text": "a"}])[0]["error"]


def test_truncation_allows_for_a_template_that_repeats_the_text(probe):
    description = json.loads(tokenizer_json("qwen"))
    twice = [{"Sequence": {"id": "A", "type_id": 0}}] * 2
    description["post_processor"] = {"type": "TemplateProcessing", "single": twice, "pair": twice}
    text = " ".join(strings.PHRASES)
    [answer] = probe("tokenizer", json.dumps(description), [{"text": text, "max_length": 7}])
    assert answer["ids"] == Tokenizer.from_str(tokenizer_json("qwen")).encode(text).ids[:3] * 2


def test_refuses_bad_requests(probe):
    requests = [{"text": "caf", "bytes": [0xE9]}, {"text": "a", "special": True, "max_length": 1}]
    assert probe("tokenizer", tokenizer_json("word_piece"), requests) == [
        {"error": "the text is not UTF-8: byte 3 is 0xe9"},
        {"error": "a length of 1 has no room for the tokenizer's 2 special tokens"},
    ]
