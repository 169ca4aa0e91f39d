"""A model that writes at random answers under varied schemas, and `jsonschema` judges it."""

import datetime
import enum
import ipaddress
import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest

import varied_schemas
import wire
from served_models import END

# These end strings, containers and numbers before long.
BIAS = {ord('"'): 3, ord("]"): 3, ord("}"): 3, ord(","): 2, END: 3}
BIAS |= dict.fromkeys(b" \t\r\n", -2) | {ord("\\"): 1, ord("@"): 2, ord("."): 1}


def ask(server, schema, seed=0):
    """The status, and the choice or the error's message."""
    described = {"name": "answer", "schema": schema, "strict": True}
    body = {"model": "noise", "prompt": "a", "max_tokens": 400, "seed": seed, "temperature": 2}
    body |= {"response_format": {"type": "json_schema", "json_schema": described}}
    response = wire.send(server, "POST", "/v1/completions", body | {"logit_bias": BIAS})
    answer = json.loads(response.data)
    return response.status, answer["error"]["message"] if "error" in answer else answer["choices"][
        0
    ]


def ask_all(server, schemas):
    with ThreadPoolExecutor(24) as clients:
        return list(clients.map(ask, [server] * len(schemas), schemas, range(len(schemas))))


def count_valid(schemas, answers, checker=None):
    """Of the answers that ended by themselves, which must all be."""
    ended = 0
    for schema, (status, choice) in zip(schemas, answers, strict=True):
        if status == 200 and choice["finish_reason"] == "stop":
            validator = jsonschema.Draft202012Validator(schema, format_checker=checker)
            validator.validate(json.loads(choice["text"]))
            ended += 1
    return ended


def test_answers_are_valid_under_300_usual_schemas(server):
    schemas = [varied_schemas.usual(seed) for seed in range(300)]
    answers = ask_all(server, schemas)
    assert [answer for status, answer in answers if status != 200] == []
    assert count_valid(schemas, answers, jsonschema.Draft202012Validator.FORMAT_CHECKER) > 270


def test_jumbled_keywords_are_enforced_or_named(server):
    schemas = [varied_schemas.jumbled(seed) for seed in range(100)]
    answers = ask_all(server, schemas)
    assert count_valid(schemas, answers) > 40  # About half are contradictions, or are refused.
    for schema, (status, message) in zip(schemas, answers, strict=True):
        if status != 200 and "no value is valid" not in message:
            assert status == 400
            assert f'"{re.search(r"`([a-zA-Z$]+)` at #", message)[1]}"' in json.dumps(schema)


class Record(pydantic.BaseModel):
    """The formats that `jsonschema` leaves unchecked, among others."""

    moment: pydantic.AwareDatetime
    clock: datetime.time
    lapse: datetime.timedelta
    key: pydantic.UUID4 | uuid.UUID
    address: ipaddress.IPv6Address
    size: Annotated[float, pydantic.Field(gt=0, le=0.1)]
    colour: enum.Enum("Colour", {"red": "red", "grün": "grün"})
    pair: tuple[Literal[1, "1"], bool]
    next: "Record | None" = None


def test_pydantic_reads_the_answers_to_its_schema(server):
    answers = ask_all(server, [Record.model_json_schema()] * 20)
    texts = [choice["text"] for _, choice in answers if choice["finish_reason"] == "stop"]
    assert len([Record.model_validate_json(text) for text in texts]) >= 5


def strings(**keywords):
    return {"type": "string"} | keywords


def doubling(levels):
    """Each definition is a choice that is combined with another, so they multiply."""
    choices = [{"anyOf": [{"minimum": -i}, {"maximum": i}]} for i in range(levels)]
    return {"type": "integer", "allOf": choices}


def many(count, schema_of):
    return {"type": "object", "properties": {f"p{i}": schema_of(i) for i in range(count)}}


REFUSED = {
    "`uniqueItems` at #/properties/p0": many(1, lambda _: {"type": "array", "uniqueItems": True}),
    "`not` at #": {"not": {"type": "null"}},
    "`if` at #": {"if": {"type": "null"}, "then": False},
    "`contains` at #": {"contains": {"type": "null"}},
    "`oneOf` at #": {"oneOf": [{"type": "number"}, {"type": "integer"}]},
    "`$ref` at #": {"$ref": "other.json"},
    "`multipleOf` at #": {"type": "number", "multipleOf": 0.3},
    "`type` at #": {"type": "text"},
    "`format` at #": strings(format="regex"),
    "`pattern` at # has a lookahead": strings(pattern="^(?!a)"),
    "`pattern` at # has more than": strings(pattern="^(.{99} ){99}$"),
    "bytes in a `pattern`": strings(pattern="a" * 5000),
    "`minLength`": strings(minLength=10**9),
    "`minItems`": {"type": "array", "minItems": 10**9},
    "a `$ref` to itself": {"$ref": "#"},
    "values of `enum`": {"enum": list(range(6000))},
    "`properties`": many(6000, lambda _: {"type": "null"}),
    "simplify it": doubling(40),
    "states for `pattern`": many(99, lambda _: strings(pattern="^([a-z]{1,99}-){90}$")),
    "`multipleOf`, ": many(99, lambda i: {"type": "integer", "multipleOf": 900 + i}),
    "no value is valid": strings(minLength=2, maxLength=1),
}


@pytest.mark.parametrize("named", REFUSED)
def test_a_refusal_names_the_keyword_or_the_limit(server, named):
    status, message = ask(server, REFUSED[named])
    assert status == 400
    assert named in message
