"""Response formats, strict tools and forced calls. `jsonschema` judges the answers."""

import json
import re

import jsonschema
import pytest

import formats
import wire
from formats import CALLS, CUTS, FORMATS, FUNCTIONS, PARROT, QUESTION, REPORT
from parrot import END
from protocols import PROTOCOLS, both_ways, chat, dictating, messages, responses

HARMONY_TURN = "<|end|><|start|>assistant"
STRICT = [function | {"strict": True} for function in FUNCTIONS]
SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 6}, "degrees": {"enum": [12, 13]}},
    "required": ["city", "degrees"],
    "additionalProperties": False,
}
UNENFORCEABLE = {"type": "object", "properties": {"a": {"type": "array", "uniqueItems": True}}}
TREE = {
    "type": "object",
    "properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}},
    "required": ["next"],
}
# Each is small enough for a model that writes at random to finish.
SCHEMAS = {
    "mixed": {
        "type": "object",
        "properties": {
            "size": {"type": "integer", "minimum": 3, "maximum": 40},
            "word": {"type": "string", "minLength": 2, "maxLength": 4},
            "digit": {"enum": ["1", "true", "a b"]},
            "code": {"type": "string", "pattern": "^[0-9]{3}$"},
            "day": {"anyOf": [{"type": "string", "format": "date"}, {"type": "null"}]},
            "pair": {"type": "array", "items": {"$ref": "#/$defs/Side"}, "maxItems": 2},
            "either": {"enum": [1, "1", None]},
        },
        "required": ["word", "code"],
        "additionalProperties": False,
        "$defs": {"Side": {"enum": ["left", "right"]}},
    },
    "optional": {"properties": {key: {"type": "boolean"} for key in "abcde"}},
    "tree": TREE,
    "odd": {"type": "object", "properties": {"a>b, c": {"const": "1"}}, "required": ["a>b, c"]},
    "none": {},
}


def forcing(protocol, name=None):
    if protocol is messages:
        return {"tool_choice": {"type": "tool", "name": name} if name else {"type": "any"}}
    named = {"function": {"name": name}} if protocol is chat else {"name": name}
    return {"tool_choice": {"type": "function"} | named if name else "required"}


def formatted(protocol, schema):
    described = {"name": "answer", "schema": schema, "strict": True}
    if protocol is chat:
        return {"response_format": {"type": "json_schema", "json_schema": described}}
    if protocol is responses:
        return {"text": {"format": {"type": "json_schema"} | described}}
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


def babbling(model, seed, **fields):
    """Every token that the constraint admits is as likely, but reasoning is soon over."""
    ends = [END, "</think>", "[/THINK]", "<channel|>"]
    bias = {PARROT.ids[token]: 4 for token in ends}
    sampling = {"temperature": 1, "seed": seed, "max_tokens": 300, "logit_bias": bias}
    return dictating(model, "?") | sampling | fields


# The other two write what the constraint has no need of: an id, and single quotes.
@pytest.mark.parametrize("name", [name for name in FORMATS if name not in ("old_mistral", "lfm2")])
def test_the_constraint_admits_what_the_template_writes(parrots, name):
    for seed in (0, 1):
        body = dictating(name, PARROT.script(CUTS[name, seed]))
        assert both_ways(chat, parrots, body, STRICT) == chat(parrots, body, False)
    text = formats.spelled(FORMATS[name].header + "No {call}.")
    assert chat(parrots, dictating(name, text), False, STRICT).text == "No {call}."


@pytest.mark.parametrize("name", FORMATS)
def test_a_model_that_writes_at_random_makes_valid_calls(parrots, name):
    functions = [{"name": n, "parameters": s, "strict": True} for n, s in SCHEMAS.items()]
    finished = 0
    for seed, protocol in enumerate([*PROTOCOLS] * 3):
        forced = [None, "mixed", "mixed", *SCHEMAS][seed % (3 + len(SCHEMAS))]
        body = babbling(name, seed, **forcing(protocol, forced))
        answer = protocol(parrots, body, seed % 2, functions)
        if answer.finish in ("length", "incomplete", "max_tokens"):
            continue
        finished += 1
        assert (answer.text, answer.finish) == ("", PROTOCOLS[protocol])
        assert [tool for tool, _ in answer.calls] == [forced] if forced else answer.calls
        for tool, arguments in answer.parsed_calls():
            jsonschema.validate(arguments, SCHEMAS[tool], format_checker=jsonschema.FormatChecker())
    assert finished >= 4


@pytest.mark.parametrize(
    ("name", "prompts_end", "thought"),
    [
        ("hermes", "assistant\n", "<think>\nHm.\n</think>\n\n"),
        ("glm", "<think>", "Hm.</think>"),
        ("mistral", "[/INST]", "[THINK]Hm.[/THINK]"),
        ("harmony", HARMONY_TURN, f"<|channel|>analysis<|message|>Hm.{HARMONY_TURN}"),
        ("gemma", "<|turn>model\n", "<|channel>thought\nHm.\n<channel|>"),
        ("gemma", "<|channel>thought\n", "Hm.\n<channel|>"),
    ],
)
def test_a_response_format_begins_after_the_reasoning(parrots, name, prompts_end, thought):
    script = formats.spelled(thought + "Not JSON", prompts_end)
    for protocol in PROTOCOLS:
        answer = both_ways(
            protocol, parrots, dictating(name, script, **formatted(protocol, SCHEMA)), []
        )
        assert answer.reasoning == "Hm."
        jsonschema.validate(json.loads(answer.text), SCHEMA)


@pytest.mark.parametrize("name", FORMATS)
def test_with_tools_and_a_response_format_the_model_chooses(parrots, name):
    def answer(text):
        body = dictating(name, formats.spelled(formats.admitted(text)), **formatted(chat, SCHEMA))
        return chat(parrots, body, False, STRICT)

    assert (
        json.loads(answer(FORMATS[name].header + json.dumps(REPORT, ensure_ascii=False)).text)
        == REPORT
    )
    called = answer(formats.replace(FORMATS[name], text="").reply(CALLS[1:]))
    assert (called.parsed_calls(), called.text) == (CALLS[1:], "")


def test_any_object_and_a_format_for_a_plain_prompt(parrots):
    script = formats.spelled('{"a": [1.10]} and more')
    fields = {"response_format": {"type": "json_object"}, "max_tokens": 50}
    assert chat(parrots, dictating("hermes", script, **fields), False, []).text == '{"a": [1.10]}'
    body = {"model": "hermes", "prompt": script, "temperature": 0} | fields
    assert wire.post(parrots, "/v1/completions", body)["choices"][0]["text"] == '{"a": [1.10]}'


def test_only_the_allowed_tools_are_called(parrots):
    allowed = {"mode": "required", "tools": [{"type": "function", "function": {"name": "time"}}]}
    choice = {"type": "allowed_tools", "allowed_tools": allowed}
    script = PARROT.script(CUTS["llama", 0])
    body = dictating("llama", script, tool_choice=choice, parallel_tool_calls=False)
    assert chat(parrots, body, False).parsed_calls() == [("time", {})]


@pytest.mark.parametrize("name", FORMATS)
def test_a_free_form_tool_keeps_to_its_grammar(parrots, name):
    lark = 'start: "say \\"" WORD "\\"\\n" WORD\nWORD: /[a-c\\\\]{2,5}/'
    pattern = r'say "[a-c\\]{2,5}"\n[a-c\\]{2,5}'
    for syntax, definition in (("lark", lark), ("regex", pattern)):
        grammar = {"type": "grammar", "syntax": syntax, "definition": definition}
        tools = [{"type": "custom", "name": "shell", "format": grammar}]
        choice = {"type": "custom", "name": "shell"}
        bodies = (babbling(name, seed, tool_choice=choice) for seed in range(9))
        # With some seeds the model never ends its reasoning.
        answers = (both_ways(responses, parrots, body, tools) for body in bodies)
        ((tool, text),) = next(answer.calls for answer in answers if answer.calls)
        assert (tool, bool(re.fullmatch(pattern, text))) == ("shell", True)


def call_of(parrots, name, properties, reply, is_strict=True):
    """The arguments that a forced call gets, when the model means to write `reply`."""
    if isinstance(reply, dict):
        reply = formats.replace(FORMATS[name], text="", reasoning="").reply([("f", reply)])
    function = {"name": "f", "parameters": {"properties": properties}, "strict": is_strict}
    body = dictating(name, formats.spelled(reply), tool_choice="required")
    answer = both_ways(chat, parrots, body, [function])
    assert answer.finish == "tool_calls"
    return answer.parsed_calls()[0][1]


@pytest.mark.parametrize("most", [8, 2000])
def test_an_escape_is_one_character_of_a_length(parrots, most):
    text = 'a\n"é"\\\tb'
    for keywords in ({}, {"minLength": 8}, {"pattern": "^[^x]*$"}):
        properties = {"t": {"type": "string", "maxLength": most} | keywords}
        assert call_of(parrots, "hermes", properties, {"t": text}) == {"t": text}
    lax = {"t": {"type": "string", "maxLength": most}}
    for name in ("hermes", "qwen_coder", "gemma"):
        assert call_of(parrots, name, lax, {"t": text * 2}, False) == {"t": text * 2}


def test_escapes_keep_to_a_length_and_a_class(parrots):
    def answer(text, **keywords):
        fields = formatted(chat, {"type": "string"} | keywords)
        body = dictating("hermes", formats.spelled(json.dumps(text)), **fields)
        return json.loads(chat(parrots, body, False, []).text)

    assert answer("\n" * 9, maxLength=5) == "\n" * 5
    assert answer("a\tb\nc", pattern=r"^[^\n]{0,9}$").startswith("a\tb")
    assert "\n" not in answer("a\tb\nc", pattern=r"^[^\n]{0,9}$")


@pytest.mark.parametrize("inner", [{"type": "integer"}, {"pattern": "a", "type": "integer"}])
def test_gemmas_keys_are_sorted_at_every_depth(parrots, inner):
    nested = {"type": "object", "properties": {"Name": inner, "age": inner}}
    arguments = {"a": {"age": 1, "Name": 2}, "B": {"age": 3, "Name": 4}}
    reply = formats.replace(FORMATS["gemma"], reasoning="").reply([("f", arguments)])
    if "pattern" in inner:  # Then the values are JSON.
        reply = re.sub("(age|Name)", r'"\1"', reply)
    assert call_of(parrots, "gemma", {"B": nested, "a": nested}, reply) == arguments


@pytest.mark.parametrize("name", ["qwen_coder", "glm"])
def test_a_choice_between_tags_keeps_its_type(parrots, name):
    level = {"anyOf": [{"type": "string", "enum": ["None", "Low"]}, {"type": "null"}]}
    assert call_of(parrots, name, {"a": level}, {"a": "None"}) == {"a": "None"}
    never_null = {"type": "string", "enum": ["nul#", None]}
    assert call_of(parrots, name, {"a": never_null}, {"a": "null"}) == {"a": "nul#"}


def test_a_nested_key_that_needs_quotes_gets_them(parrots):
    properties = {"o": {"properties": {"xml:lang": {"const": 1}}, "required": ["xml:lang"]}}
    reply = '<|tool_call>call:f{o:{"xml:lang":1}}<tool_call|>'
    assert call_of(parrots, "gemma", properties, reply) == {"o": {"xml:lang": 1}}


def test_a_number_may_be_too_large_for_a_double(parrots):
    reply = '<tool_call>\n{"name": "f", "arguments": {"a": 1e999}}\n</tool_call>'
    assert call_of(parrots, "hermes", {"a": {"type": "number"}}, reply) == {"a": float("inf")}


@pytest.mark.parametrize("name", ["hermes", "qwen_coder"])
def test_a_lax_tool_may_have_an_argument_that_nothing_meets(parrots, name):
    wrong = {"type": "integer", "enum": ["1", "2"]}
    properties = {"a": wrong, "b": {"not": {}}, "c": {"type": "array", "items": wrong}}
    assert call_of(parrots, name, properties, {"a": 1, "c": [2]}, False) == {"a": 1, "c": [2]}


def test_a_call_is_forced_among_many_tools(parrots):
    argument = {"type": "integer", "description": "A number. " * 25}
    parameters = {"type": "object", "properties": dict.fromkeys("abcdefgh", argument)}
    functions = [{"name": f"f{i}", "parameters": parameters} for i in range(60)]
    reply = formats.replace(FORMATS["qwen_coder"], text="").reply([("f59", {"h": 1})])
    body = dictating("qwen_coder", formats.spelled(reply), tool_choice="required")
    assert chat(parrots, body, False, functions).parsed_calls() == [("f59", {"h": 1})]


def test_a_format_begins_after_reasoning_that_the_template_has_begun(parrots):
    script = formats.spelled(
        f" hm.</think>{json.dumps(REPORT, ensure_ascii=False)}", "<think>\nSo,"
    )
    answer = chat(parrots, dictating("hermes", script, **formatted(chat, SCHEMA)), False, [])
    assert (answer.reasoning, json.loads(answer.text)) == ("hm.", REPORT)


def refusal(server, path, **fields):
    body = {"model": "qwen_coder", "messages": [QUESTION]} | fields
    return wire.post(server, path, body, 400)["error"]


def test_a_schema_that_cannot_be_enforced_is_refused_unless_its_tool_is_lax(parrots):
    error = refusal(parrots, "/v1/chat/completions", **formatted(chat, UNENFORCEABLE))
    assert "uniqueItems" in error["message"]
    assert error["param"] == "response_format.json_schema.schema"

    lax = {"name": "f", "parameters": UNENFORCEABLE}
    tools = [{"type": "function", "function": f} for f in (STRICT[0], lax | {"strict": True})]
    error = refusal(parrots, "/v1/chat/completions", tools=tools)
    assert "uniqueItems" in error["message"]
    assert error["param"] == "tools[1].function.parameters"

    script = formats.spelled(FORMATS["llama"].reply([("f", {"a": [1]})]))
    body = dictating("llama", script, tool_choice="required")
    assert chat(parrots, body, False, [lax]).parsed_calls() == [("f", {"a": [1]})]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"tool_choice": "required"}, "tool_choice"),
        (
            {"tools": [{"type": "function", "function": STRICT[1]}]} | forcing(chat, "f"),
            "tool_choice",
        ),
        ({"response_format": {"type": "yaml"}}, "response_format.type"),
        ({"response_format": {"type": "json_schema"}}, "response_format.schema"),
        (formatted(chat, "object"), "response_format.json_schema.schema"),
        (
            {"response_format": {"type": "json_object"}, "continue_final_message": True},
            "response_format",
        ),
    ],
)
def test_what_cannot_be_asked_is_named(parrots, fields, param):
    assert refusal(parrots, "/v1/chat/completions", **fields)["param"] == param
