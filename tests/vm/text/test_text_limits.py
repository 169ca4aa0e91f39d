"""Each limit of docs/limits.md on a tokenizer or a template is named, within 2 GB of memory."""

import json

import pytest
from tokenizers import Tokenizer

from trained import RECIPES, tokenizer_json

CHAT = {"messages": '[{"role": "user", "content": "a"}]'}
STEPS = "more than 20000000 steps, which is the limit"


def again(expression, **variables):
    definitions = "".join(f"{{% set {name} = {value} %}}" for name, value in variables.items())
    return f"{definitions}{{% for i in range(99999) %}}{{% set r = {expression} %}}{{% endfor %}}"


def repeated(start, step):
    return (
        f"{{% set n = namespace(x={start}) %}}"
        f"{{% for i in range(9999) %}}{{% set n.x = {step} %}}{{% endfor %}}"
    )


TEXT = "'a' * 10 ** 7"
TEMPLATES = {
    "source": ("a" * (2**20 + 1), "has 1048577 bytes, but the limit is 1048576"),
    "brackets": ("{{ " + "(" * 9999 + " }}", "nested too deeply: the limit is 200 levels"),
    "operators": ("{{ 1" + " + 1" * 9999 + " }}", "nested too deeply: the limit is 200 levels"),
    "tags": ("{% if 1 %}" * 9999, "nested too deeply: the limit is 200 levels"),
    "recursion": ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "the limit is 500 levels"),
    "filters": ("{{ 'a' | map(" + "'map', " * 9999 + "'upper') }}", "the limit is 32 levels"),
    "deep value": (repeated("[]", "[n.x]"), "a value is nested too deeply: the limit is 256"),
    "wide value": (repeated("[]", "[n.x, n.x]"), "but the limit is 64 MiB"),
    "long value": ("{{ 'a' * 10 ** 12 }}", "1000000000000 bytes, but the limit is 64 MiB"),
    "output": ("{% for i in range(99) %}{{ 'a' * 10 ** 6 }}{% endfor %}", "the limit is 64 MiB"),
    "range": ("{{ range(10 ** 9) }}", "up to 1000000000 is longer than 100000"),
    "copying": (again("a ~ ''", a=TEXT), STEPS),
    "comparing": (again("a == b", a=TEXT, b=TEXT), STEPS),
    "searching": (again("b in a", a=TEXT, b="'a' * 10 ** 6 ~ 'b'"), STEPS),
    "indexing": (again("a[0]", a=TEXT), STEPS),
    "stripping": (again("a.strip(b)", a=TEXT, b="'b' * 10 ** 6 ~ 'a'"), STEPS),
    "unique": ("{{ range(99999) | unique }}", STEPS),
    "membership": (again("-1 in a", a="range(99999)"), STEPS),
    "macros": (
        "{% for i in range(999) %}" * 3 + "{% macro f() %}{% endmacro %}" + "{% endfor %}" * 3,
        STEPS,
    ),
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_template_past_a_limit_is_refused(probe, name):
    source, message = TEMPLATES[name]
    assert message in probe("template", source, [CHAT], capped=True)[0]["error"]


def test_a_long_conversation_is_within_the_limits(probe):
    source = (
        "{% for m in messages %}{{ m.content.split('</think>')[-1] | trim }}"
        "{{ messages | length }}{{ messages[loop.index0 - 1].role }}{% endfor %}"
    )
    messages = json.dumps([{"role": "user", "content": "a" * 100}] * 16384)
    [answer] = probe("template", source, [{"messages": messages}], capped=True)
    assert answer["text"] == ("a" * 100 + "16384user") * 16384


def replacing(content):
    return {"type": "Replace", "pattern": {"String": "a"}, "content": content}


def sequence(key, step, count):
    return {"type": "Sequence", key: [step] * count}


def split_at(regex):
    return {"type": "Split", "pattern": {"Regex": regex}, "behavior": "Isolated", "invert": False}


FRAME = {"type": "TemplateProcessing", "single": [{"Sequence": {"id": "A", "type_id": 0}}] * 300}
REGEX = "the limits for 100000 bytes are 92712960 steps and 256 MiB"
TOKENIZERS = {
    "backtracking": ({"pre_tokenizer": split_at("(a|aa)+$(?<!a)")}, REGEX),
    "restarting": ({"pre_tokenizer": split_at("a*[bc]")}, REGEX),
    "steps": (
        {"normalizer": sequence("normalizers", {"type": "NFC"}, 257)},
        "found 257 steps, but the limit is 256",
    ),
    "normalizing": (
        {"normalizer": sequence("normalizers", replacing("aa"), 50)},
        "turns 100000 bytes into 6400000 or more, but the limit is 3200256",
    ),
    "respelling": (
        {"pre_tokenizer": sequence("pretokenizers", {"type": "ByteLevel"}, 50)},
        "found 50 ByteLevel and Metaspace steps, but the limit is 4",
    ),
    "decoding": (
        {"decoder": sequence("decoders", replacing("aa"), 50)},
        "found 512 times the length after replacing, but the limit is 256",
    ),
    "frame": ({"post_processor": FRAME}, "or more tokens and texts, but the limit is 256"),
    "token": ({"added_tokens": [{"content": "a" * 4097}]}, "4097 bytes, but the limit is 4096"),
}


@pytest.mark.parametrize("name", TOKENIZERS)
def test_a_tokenizer_past_a_limit_is_refused(probe, name):
    change, message = TOKENIZERS[name]
    source = json.dumps(json.loads(tokenizer_json("qwen")) | change)
    [answer] = probe("tokenizer", source, [{"text": "a" * 100_000}], capped=True)
    assert message in answer["error"]


@pytest.mark.parametrize(
    ("regex", "text"),
    [
        (r"\s+$", " " * 600 + "1"),
        (r"\s+$", " " * 5000 + "1"),
        (r"\d{1,3}(?=(?:\d{3})*\b)", "1" * 2000),
    ],
    ids=["spaces", "many spaces", "digits"],
)
def test_a_quadratic_expression_may_meet_a_long_run(probe, regex, text):
    source = json.dumps(json.loads(tokenizer_json("qwen")) | {"pre_tokenizer": split_at(regex)})
    [answer] = probe("tokenizer", source, [{"text": text}])
    assert answer["ids"] == Tokenizer.from_str(source).encode(text).ids


def test_a_file_of_too_much_json_is_refused(probe):
    [answer] = probe("tokenizer", "[" + "[]," * 2**23 + "0]", [{"text": "a"}], capped=True)
    assert "more than 8388608 JSON strings, lists and objects" in answer["error"]


def test_a_word_that_cannot_be_divided_is_bounded(probe):
    source = json.dumps(json.loads(tokenizer_json("unigram")) | {"normalizer": None})
    [answer] = probe("tokenizer", source, [{"text": "a" * 2**25}], capped=True)
    assert "a word of the text has 33554435 bytes, but the limit is 33554432" in answer["error"]


@pytest.mark.parametrize("name", RECIPES)
def test_reading_stops_at_enough_tokens_and_keeps_the_same_ones(probe, name):
    source = tokenizer_json(name)
    oracle = Tokenizer.from_str(source)
    text = "The words of a text, 1 and 2. " * 40
    whole = oracle.encode(text, add_special_tokens=False).ids
    oracle.enable_truncation(41)
    pairs = [(text, None), (text, "a b"), ("a b", text), (text, text * 2), (text * 2, text)]
    cut = [{"text": a, "pair": b, "max_length": 41, "special": True} for a, b in pairs]
    requests = [{"text": text}, *cut]
    first, *answers = probe("tokenizer", source, [r | {"enough": 50} for r in requests])

    assert len(first["first_ids"]) < len(whole) / 2
    assert first["first_ids"] == whole[: len(first["first_ids"])]
    for answer, pair in zip(answers, pairs, strict=True):
        assert (answer.get("first_ids") or answer["ids"]) == oracle.encode(*pair).ids


def test_one_long_run_is_seen_to_be_enough_before_it_is_merged(probe):
    request = {"text": "e" * 10**6, "enough": 50}
    assert probe("tokenizer", tokenizer_json("llama2"), [request])[0].keys() == {"first_ids"}
