"""Tool calls in Qwen's and Llama 3's formats, under those families' own chat templates."""

import json

import openai
import pytest
from transformers.utils.chat_template_utils import render_jinja_template

import served_models as models
from served_models import CUES, SCRIPTS

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "description": "W", "parameters": CITY}},
    {"type": "function", "function": {"name": "time", "description": "T", "parameters": {}}},
]
QUESTION = {"role": "user", "content": "Is it raining?"}
WEATHER = ("weather", {"city": "Zürich"})
EXPECTED = {"qwen": ("Let me look.", [WEATHER, ("time", {})]), "llama3": (None, [WEATHER])}


def request(family, **fields):
    cue = {"chat_template_kwargs": {"cue": CUES[family]}}
    return {"model": family, "messages": [QUESTION], "tools": TOOLS, "extra_body": cue} | fields


def summary(choice):
    calls = choice.message.tool_calls or []
    assert len({call.id for call in calls}) == len(calls)
    functions = [(call.function.name, json.loads(call.function.arguments)) for call in calls]
    return choice.message.content, functions


def answers(client, fields):
    """Whole, and as the client puts a stream together."""
    yield client.chat.completions.create(**fields).choices[0]
    with client.chat.completions.stream(**fields) as stream:
        yield stream.until_done().current_completion_snapshot.choices[0]


@pytest.mark.parametrize("family", EXPECTED)
def test_calls_are_found(client, family):
    for choice in answers(client, request(family)):
        assert (summary(choice), choice.finish_reason) == (EXPECTED[family], "tool_calls")


@pytest.mark.parametrize("family", EXPECTED)
def test_a_call_and_its_result_make_the_prompt_that_transformers_makes(client, family):
    message = client.chat.completions.create(**request(family, parallel_tool_calls=False))
    sent = message.choices[0].message.model_dump() | {"content": None}
    result = {"role": "tool", "tool_call_id": sent["tool_calls"][0]["id"], "content": "Rain"}
    fields = request(family, messages=[QUESTION, sent, result], extra_body={})
    answer = client.chat.completions.create(**fields)
    assert summary(answer.choices[0]) == (SCRIPTS["greeting"], [])
    assert answer.choices[0].finish_reason == "stop"

    call = {"type": "function", "function": {"name": WEATHER[0], "arguments": WEATHER[1]}}
    history = [QUESTION, {"role": "assistant", "content": "", "tool_calls": [call]}, result]
    template = models.real_template(family)
    (prompt,), _ = render_jinja_template(
        [history], TOOLS, chat_template=template, add_generation_prompt=True, bos_token="<s>"
    )
    ids = models.tokenizer().encode(prompt, add_special_tokens=False).ids
    assert answer.usage.prompt_tokens == len(ids)
    # Pages are shared only if their tokens are equal.
    again = client.completions.create(model=family, prompt=ids, max_tokens=1)
    assert again.usage.prompt_tokens_details.cached_tokens >= len(ids) - 64


@pytest.mark.parametrize("family", EXPECTED)
def test_calls_are_found_when_special_tokens_are_kept(client, family):
    fields = request(family)
    fields["extra_body"]["skip_special_tokens"] = False
    for choice in answers(client, fields):
        assert (summary(choice), choice.finish_reason) == (EXPECTED[family], "tool_calls")


def test_a_request_may_forbid_calls_or_a_second_one(client):
    for choice in answers(client, request("qwen", parallel_tool_calls=False)):
        assert (summary(choice)[1], choice.finish_reason) == ([WEATHER], "tool_calls")
    for choice in answers(client, request("qwen", tool_choice="none")):
        assert summary(choice) == (SCRIPTS["qwen"], [])


def test_a_call_that_the_limit_cuts_is_content(client):
    cut = b"".join(models.PIECES["qwen"][:16]).decode()
    assert "<tool_call>" in cut
    for choice in answers(client, request("qwen", max_tokens=16)):
        assert (summary(choice), choice.finish_reason) == ((cut, []), "length")


def cued(cue, model="qwen", **fields):
    return request("qwen", model=model, extra_body={"chat_template_kwargs": {"cue": cue}}, **fields)


def test_a_call_in_the_reasoning_is_no_call_and_numbers_stay_as_written(client):
    for choice in answers(client, cued(CUES["reason"])):
        message = choice.message
        assert [call.function.arguments for call in message.tool_calls] == [models.EXACT]
        assert message.content == "No."
        assert message.reasoning == 'Or <tool_call>{"name": "time"}</tool_call>?'
        assert message.reasoning_content == message.reasoning


@pytest.mark.parametrize("opener", ["the template", "a special token"])
def test_reasoning_whose_opening_tag_is_not_in_the_text(client, start, model, opener):
    def check(client, fields):
        for choice in answers(client, fields):
            assert (summary(choice), choice.finish_reason) == (("Fine.", []), "stop")
            assert choice.message.reasoning == SCRIPTS["opened"].split("</think>")[0]

    if opener == "the template":
        for lead in ("", "x" * 300):
            check(client, cued("<think>\n" + lead + CUES["opened"]))
        return
    with start(model("special")) as server:
        check(openai.OpenAI(base_url=f"{server.url}/v1", api_key="a"), cued("<cue>", "special"))


def test_a_users_think_tag_opens_no_reasoning(client):
    fields = request("qwen", messages=[{"role": "user", "content": "What is <think>"}])
    for choice in answers(client, fields):
        assert summary(choice) == EXPECTED["qwen"]


def test_reasoning_that_the_limit_cuts_is_no_content(client):
    answer = client.chat.completions.create(**cued(CUES["reason"], max_tokens=8))
    message = answer.choices[0].message
    assert (message.content, message.reasoning[:2]) == ("", "Or")
    assert 0 < answer.usage.completion_tokens_details.reasoning_tokens <= 8


@pytest.mark.parametrize("as_text", [True, False])
def test_long_integers_reach_the_template_whole(client, as_text):
    def length(number):
        arguments = json.dumps({"id": number}) if as_text else {"id": number}
        call = {"type": "function", "function": {"name": "time", "arguments": arguments}}
        tool = {"type": "function", "function": {"name": "time", "parameters": {"const": number}}}
        messages = [QUESTION, {"role": "assistant", "tool_calls": [call]}, QUESTION]
        fields = request("qwen", messages=messages, tools=[tool], max_tokens=1)
        return client.chat.completions.create(**fields).usage.prompt_tokens

    assert length(10**50 + 1) - length(1) == 2 * 50
