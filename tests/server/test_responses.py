"""/v1/responses through the official client."""

import json
import re

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

import wire
from served_models import CUES, EXACT, SCRIPTS
from test_tools import QUESTION, TOOLS

FLAT_TOOLS = [{"type": "function", **tool["function"]} for tool in TOOLS]


def request(cue=None, **fields):
    variables = {"chat_template_kwargs": {"cue": CUES[cue]}} if cue else {}
    return {"model": "qwen", "input": QUESTION["content"], "extra_body": variables} | fields


def answers(client, fields):
    yield client.responses.create(**fields)
    with client.responses.stream(**fields) as stream:
        deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
        assert "".join(deltas) == stream.get_final_response().output_text
        yield stream.get_final_response()


def test_text_has_the_prompt_of_a_chat(client):
    system = {"role": "system", "content": "Be brief."}
    chat = client.chat.completions.create(model="qwen", messages=[system, QUESTION])
    parts = [{"role": "user", "content": [{"type": "input_text", "text": QUESTION["content"]}]}]
    hints = {"store": False, "include": ["reasoning.encrypted_content"]}
    for fields in (
        request(instructions="Be brief.", text={"format": {"type": "text"}}, **hints),
        request(input=[system | {"role": "developer"}, *parts]),
    ):
        for answer in answers(client, fields):
            assert (answer.output_text, answer.status) == (SCRIPTS["greeting"], "completed")
            assert answer.usage.input_tokens == chat.usage.prompt_tokens
            assert answer.usage.output_tokens == chat.usage.completion_tokens


def test_a_round_trip_with_reasoning_has_the_prompt_of_a_chat(client):
    for answer in answers(client, request("reason", tools=FLAT_TOOLS)):
        reasoning, message, call = answer.output
        assert reasoning.content[0].text.startswith("Or <tool_call>")
        assert (message.content[0].text, call.name, call.arguments) == ("No.", "weather", EXACT)
        assert answer.usage.output_tokens_details.reasoning_tokens > 0

    history = [QUESTION, *client.responses.create(**request("reason", tools=FLAT_TOOLS)).output]
    result = {"type": "function_call_output", "call_id": history[-1].call_id, "output": "Rain"}
    again = client.responses.create(**request(input=[*history, result], tools=FLAT_TOOLS))
    reply = {"role": "assistant", "content": "No.", "reasoning": reasoning.content[0].text}
    reply["tool_calls"] = [{"function": {"name": "weather", "arguments": EXACT}}]
    messages = [QUESTION, reply, {"role": "tool", "content": "Rain"}]
    chat = client.chat.completions.create(model="qwen", messages=messages, tools=TOOLS)
    assert again.usage.input_tokens == chat.usage.prompt_tokens


def test_a_free_form_tool_gets_its_text(client):
    tools = [{"type": "custom", "name": "shell"}]
    for answer in answers(client, request("shell", tools=tools)):
        (call,) = answer.output
        assert (call.type, call.name, call.input) == ("custom_tool_call", "shell", 'ls "a"')
    result = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "b"}
    again = client.responses.create(**request(input=[QUESTION, call, result], tools=tools))
    assert again.usage.input_tokens > answer.usage.input_tokens + len(SCRIPTS["shell"])


def test_the_limit_leaves_it_incomplete(client):
    fields = request(max_output_tokens=3)
    *_, last = client.responses.create(**fields, stream=True)
    assert last.type == "response.incomplete"
    for answer in (client.responses.create(**fields), last.response):
        assert (answer.status, answer.output[0].status) == ("incomplete", "incomplete")
        assert answer.incomplete_details.reason == "max_output_tokens"


@pytest.mark.parametrize("cue", ["reason", "qwen", "shell"])
def test_answers_and_events_have_what_the_schema_requires(server, cue):
    tools = [*FLAT_TOOLS, {"type": "custom", "name": "shell"}]
    body = {"model": "qwen", "input": "a", "tools": tools} | request(cue)["extra_body"]
    Response.model_validate(wire.post(server, "/v1/responses", body))
    text = wire.send(server, "POST", "/v1/responses", body | {"stream": True}).data.decode()
    events = re.findall(r"event: (.*)\ndata: (.*)\n\n", text)
    assert (events[0][0], events[-1][0]) == ("response.created", "response.completed")
    adapter = TypeAdapter(ResponseStreamEvent)
    for number, (name, data) in enumerate(events):
        event = adapter.validate_python(json.loads(data))
        assert (event.type, event.sequence_number) == (name, number)


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "input[0].type"),
        ({"input": [{"type": "reasoning", "summary": []}]}, "input"),
        ({"text": {"format": {"type": "yaml"}}}, "text.format.type"),
        ({"tools": [{"type": "web_search"}]}, "tools[0].type"),
        ({"include": ["message.output_text.logprobs"]}, "include[0]"),
        ({"truncation": "auto"}, "truncation"),
    ],
)
def test_what_is_not_served_is_named(client, fields, param):
    with pytest.raises(openai.BadRequestError) as refusal:
        client.responses.create(**request(**fields))
    assert refusal.value.param == param
