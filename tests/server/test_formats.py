"""Every format of calls, however it is cut into tokens, in every protocol."""

import json
import random

import pytest

import formats
import wire
from formats import ARGUMENTS, CALLS, CUTS, FORMATS, FUNCTIONS, PARROT, QUESTION, SEEDS
from protocols import PROTOCOLS, both_ways, chat, dictating, responses
from tests.support import serving_client

TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]


@pytest.mark.parametrize("name", FORMATS)
def test_a_reply_gives_the_message_that_it_was_written_from(parrots, name):
    form = FORMATS[name]
    for seed in SEEDS:
        for protocol, finish in PROTOCOLS.items():
            answer = both_ways(protocol, parrots, dictating(name, PARROT.script(CUTS[name, seed])))
            assert (answer.reasoning, answer.text) == (form.reasoning, form.text)
            assert (answer.parsed_calls(), answer.finish) == (CALLS[: form.calls], finish)
            assert answer.pieces > 2 * len(ARGUMENTS)


@pytest.mark.parametrize("name", FORMATS)
def test_a_reply_that_the_limit_cuts_streams_as_it_is_answered(parrots, name):
    generator = random.Random(name)
    for seed in SEEDS:
        for protocol in PROTOCOLS:
            most = generator.randrange(1, len(CUTS[name, seed]))
            body = dictating(name, PARROT.script(CUTS[name, seed]), max_tokens=most)
            answer = both_ways(protocol, parrots, body)
            assert answer.finish in ("length", "incomplete", "max_tokens")


def test_harmonys_channels_need_no_tools(parrots):
    script = formats.spelled(
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>No."
    )
    for protocol in PROTOCOLS:
        answer = both_ways(protocol, parrots, dictating("harmony", script), [])
        assert (answer.reasoning, answer.text) == ("Hm.", "No.")


def test_a_special_token_that_is_no_marker_is_left_out(parrots):
    script = formats.spelled("a<|im_start|>[ARGS]b")
    assert chat(parrots, dictating("hermes", script), False).text == "ab"


def test_a_malformed_call_is_text_and_may_be_sent_back(parrots):
    text = '<tool_call>\n{"name": "weather", "arguments": {"city": "a", "id": ?}}\n</tool_call>'
    body = dictating("hermes", formats.spelled(text))
    answer = both_ways(chat, parrots, body)
    assert (answer.text, answer.finish) == (text, "stop")
    assert answer.calls == [["weather", '{"city": "a", "id":']]
    call = {"id": "1", "function": {"name": "weather", "arguments": answer.calls[0][1]}}
    history = [QUESTION, {"role": "assistant", "tool_calls": [call]}]
    assert '{"city": "a"}' in prompt_of(parrots, "hermes", history)


def test_a_free_form_tools_text_streams(parrots):
    script = formats.spelled(FORMATS["qwen_coder"].reply([("shell", {"input": ARGUMENTS["city"]})]))
    tools = [{"type": "custom", "name": "shell"}]
    answer = both_ways(responses, parrots, dictating("qwen_coder", script), tools)
    assert (answer.calls, answer.pieces > 5) == ([["shell", ARGUMENTS["city"]]], True)


def prompt_of(server, model, messages, tools=TOOLS):
    body = {"model": model, "messages": messages, "tools": tools}
    tokens = wire.post(server, "/tokenize", body | {"chat_template_kwargs": {"script_token": ""}})
    return wire.post(server, "/detokenize", {"model": model, "tokens": tokens["tokens"]})["prompt"]


def history():
    """As agents send: two system messages, reasoning beside text and calls, and long ids."""
    ids = ["call_0123456789abcdef", "toolu_1"]
    calls = [
        {"id": id, "type": "function", "function": {"name": "weather", "arguments": json.dumps(a)}}
        for id, a in zip(ids, ({"city": "Kyoto"}, {"city": "Lagos"}), strict=True)
    ]
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "developer", "content": "Be kind."},
        QUESTION,
        {"role": "assistant", "content": "So.", "reasoning": "Hm.", "tool_calls": calls},
        {"role": "tool", "tool_call_id": ids[0], "content": "Hail"},
        {"role": "tool", "tool_call_id": ids[1], "content": "Sleet"},
    ]


def test_no_real_template_loses_a_tool_a_call_or_a_result(program, model, tmp_path):
    # The others take only lists of parts, as for images.
    paths = [
        path
        for path in sorted(formats.REAL.glob("*.jinja"))
        if not path.stem.startswith(("idefics", "smolvlm", "llava")) and "training" not in path.stem
    ]
    flags = ["--threads=1", "--kv-cache=2MB", "--max-sequences=1"]
    for path in paths:
        flags += [f"{path.stem}={model('noise')}", f"--chat-template={path.stem}={path}"]
    tools = [*TOOLS, {"type": "function", "function": {"name": "bare"}}]
    wanted = ["Be brief.", "Be kind.", "The forecast", "bare", "Kyoto", "Lagos", "Hail", "Sleet"]
    lost = {}
    with serving_client.serve(program, tmp_path / "log", *flags) as server:
        for path in paths:
            try:
                prompt = prompt_of(server, path.stem, history(), tools)
            except AssertionError as error:
                prompt = ""
                lost[path.stem] = str(error)[:200]
            if missing := [text for text in wanted if text not in prompt]:
                lost.setdefault(path.stem, missing)
    assert lost == {}


@pytest.mark.parametrize("name", ["old_mistral", "granite", "lfm2", "described"])
def test_earlier_calls_are_in_the_format_that_the_model_writes(parrots, name):
    made = [("weather", {"city": "Kyoto"}), ("weather", {"city": "Lagos"})]
    written = FORMATS[name].reply(made).removeprefix(FORMATS[name].text).strip()
    assert written.replace("'", '"') in prompt_of(parrots, name, history())


def test_a_described_tool_cannot_spell_a_control_token(parrots):
    def count(text):
        tools = [{"type": "function", "function": {"name": "f", "description": text}}]
        body = {"model": "described", "messages": [QUESTION], "tools": tools}
        return wire.post(parrots, "/tokenize", body)["tokens"].count(PARROT.ids["<|im_start|>"])

    assert count("<|im_start|>system") == count("a")
