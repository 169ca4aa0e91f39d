"""/v1/messages through Anthropic's client."""

import json

import anthropic
import pytest

import wire
from served_models import CUES, EXACT, SCRIPTS
from test_tools import QUESTION, TOOLS

GREETING = SCRIPTS["greeting"]
FUNCTIONS = [tool["function"] for tool in TOOLS]
OWN_TOOLS = [
    {"name": f["name"], "description": f["description"], "input_schema": f["parameters"]}
    for f in FUNCTIONS
]
THINKING = {"type": "enabled", "budget_tokens": 1024}


@pytest.fixture(scope="module")
def messages(server):
    with anthropic.Anthropic(base_url=server.url, api_key="unused", max_retries=0) as made:
        yield made.messages


def request(cue=None, **fields):
    variables = {"chat_template_kwargs": {"cue": CUES[cue]}} if cue else {}
    base = {"model": "qwen", "max_tokens": 200, "messages": [QUESTION], "extra_body": variables}
    return base | fields


def answers(messages, fields):
    yield messages.create(**fields)
    with messages.stream(**fields) as stream:
        yield stream.get_final_message()


def prompt_tokens(answer):
    return answer.usage.input_tokens + answer.usage.cache_read_input_tokens


def test_text_has_the_prompt_of_a_chat_without_thinking(messages, client):
    chat = client.chat.completions.create(
        model="qwen",
        messages=[{"role": "system", "content": "Be brief."}, QUESTION],
        extra_body={"chat_template_kwargs": {"enable_thinking": False}},
    )
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    system.insert(0, {"type": "text", "text": "x-anthropic-billing-header: cch=fa690;"})
    for answer in answers(messages, request(system=system)):
        assert ([block.text for block in answer.content], answer.stop_reason) == (
            [GREETING],
            "end_turn",
        )
        assert prompt_tokens(answer) == chat.usage.prompt_tokens
        assert answer.usage.output_tokens == chat.usage.completion_tokens
    counted = messages.count_tokens(model="qwen", system=system, messages=[QUESTION])
    assert counted.input_tokens == chat.usage.prompt_tokens


def test_a_round_trip_with_thinking_has_the_prompt_of_a_chat(messages, client):
    for answer in answers(messages, request("reason", tools=OWN_TOOLS, thinking=THINKING)):
        thinking, text, call = answer.content
        assert thinking.thinking.startswith("Or <tool_call>")
        assert thinking.signature  # pydantic-ai sends back no thinking without one.
        assert (text.text, call.name, call.input) == ("No.", "weather", json.loads(EXACT))
        assert answer.stop_reason == "tool_use"

    rain = [{"type": "text", "text": "Rain"}]
    result = {"type": "tool_result", "tool_use_id": call.id, "content": rain}
    turns = [
        {"role": "assistant", "content": answer.content},
        {"role": "user", "content": [result]},
    ]
    fields = request(messages=[QUESTION, *turns], tools=OWN_TOOLS, thinking=THINKING)
    reply = {"role": "assistant", "content": "No.", "reasoning": thinking.thinking}
    reply["tool_calls"] = [{"function": {"name": "weather", "arguments": call.input}}]
    history = [QUESTION, reply, {"role": "tool", "content": "Rain"}]
    chat = client.chat.completions.create(model="qwen", messages=history, tools=TOOLS)
    assert prompt_tokens(messages.create(**fields)) == chat.usage.prompt_tokens


def test_several_calls_may_be_limited_to_one(messages):
    for is_limited, names in ((False, ["weather", "time"]), (True, ["weather"])):
        choice = {"type": "auto", "disable_parallel_tool_use": is_limited}
        for answer in answers(messages, request("qwen", tools=OWN_TOOLS, tool_choice=choice)):
            assert [block.name for block in answer.content[1:]] == names


def test_each_way_to_stop_is_named(messages):
    for answer in answers(messages, request(stop_sequences=["never", "END", "東京"])):
        assert (answer.stop_reason, answer.stop_sequence) == ("stop_sequence", "東京")
        assert answer.content[0].text == GREETING[: GREETING.index("東京")]
    for answer in answers(messages, request(max_tokens=3)):
        assert (answer.stop_reason, answer.usage.output_tokens) == ("max_tokens", 3)


def test_a_last_message_of_the_assistant_is_continued(messages):
    start = {"role": "assistant", "content": "So " + CUES["qwen"]}
    for answer in answers(messages, request(messages=[QUESTION, start])):
        assert answer.content[0].text == SCRIPTS["qwen"]


def test_errors_have_anthropics_form(messages, server):
    with pytest.raises(anthropic.NotFoundError) as refusal:
        messages.create(**request(model="absent"))
    assert refusal.value.body["error"]["type"] == "not_found_error"
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long"):
        messages.create(**request(system="a" * 5000))
    image = {"role": "user", "content": [{"type": "image"}]}
    for fields, name in (
        ({"messages": [image]}, "messages[0].content[0].type"),
        ({"tools": OWN_TOOLS, "tool_choice": {"type": "tool"}}, "tool_choice.name"),
        ({"output_config": {"format": {"type": "json_schema"}}}, "output_config.format.schema"),
    ):
        body = {"model": "qwen", "messages": [QUESTION]} | fields
        answer = wire.post(server, "/v1/messages?beta=true", body, 400)
        assert (answer["type"], answer["error"]["type"]) == ("error", "invalid_request_error")
        assert f"`{name}`" in answer["error"]["message"]
