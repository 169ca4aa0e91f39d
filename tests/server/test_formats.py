"""Every format of calls, however it is cut into tokens, in every protocol."""

import json
import random
import subprocess

import pytest

import formats
import wire
from formats import ARGUMENTS, CALLS, CUTS, FORMATS, PARROT, QUESTION, SEEDS
from protocols import PROTOCOLS, both_ways, chat, dictating, prompt_of, responses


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


def test_mistrals_id_is_no_part_of_the_name(parrots):
    script = formats.spelled("[TOOL_CALLS]time[CALL_ID]a1b2c3d4e[ARGS]{}")
    assert chat(parrots, dictating("mistral", script), False).calls == [["time", "{}"]]


def test_a_malformed_call_is_text_and_may_be_sent_back(parrots):
    text = '<tool_call>\n{"name": "weather", "arguments": {"city": "a", "id": ?}}\n</tool_call>'
    body = dictating("hermes", formats.spelled(text))
    answer = both_ways(chat, parrots, body)
    assert (answer.text, answer.finish) == (text, "stop")
    assert answer.calls == [["weather", '{"city": "a", "id":']]
    call = {"id": "1", "function": {"name": "weather", "arguments": answer.calls[0][1]}}
    history = [QUESTION, {"role": "assistant", "tool_calls": [call]}]
    assert '{"city": "a"}' in prompt_of(parrots, "hermes", history)


def test_a_tool_in_a_namespace_is_called_and_sent_back_by_both_names(parrots):
    tools = [{"type": "function", "name": "time"}]
    tools.append({"type": "namespace", "name": "moon", "description": "Lunar", "tools": tools[:]})
    made = [("moon.time", {}), ("time", {})]
    body = dictating("hermes", formats.spelled(FORMATS["hermes"].reply(made)), tools=tools)
    body["max_output_tokens"] = body.pop("max_tokens")

    inner, outer = wire.post(parrots, "/v1/responses", body | {"input": "a"})["output"][-2:]
    assert (inner["namespace"], inner["name"], outer["name"]) == ("moon", "time", "time")
    assert "namespace" not in outer

    def length(call):
        fields = {"model": "hermes", "input": [QUESTION, call], "max_output_tokens": 1}
        return wire.post(parrots, "/v1/responses", fields)["usage"]["input_tokens"]

    assert length(inner) == length(outer) + len("moon.")


def test_a_free_form_tools_text_streams(parrots):
    script = formats.spelled(FORMATS["qwen_coder"].reply([("shell", {"input": ARGUMENTS["city"]})]))
    tools = [{"type": "custom", "name": "shell"}]
    answer = both_ways(responses, parrots, dictating("qwen_coder", script), tools)
    assert (answer.calls, answer.pieces > 5) == ([["shell", ARGUMENTS["city"]]], True)


@pytest.mark.parametrize(
    ("sign", "thought"),
    [
        ("", "<think>Hm.</think>"),
        ("[THINK][/THINK]", "[THINK]Hm.[/THINK]"),
        ("<|turn>model", "<|channel>thought\nHm.\n<channel|>"),
        (
            "<|start|>assistant<|channel|>",
            "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>",
        ),
    ],
    ids=["think", "mistral", "gemma", "harmony"],
)
def test_the_command_line_takes_reasoning_apart_too(program, model, tmp_path, sign, thought):
    template = tmp_path / "template"
    turns = "{% for m in messages %}({{ m.content }}){% endfor %}"
    template.write_text(sign + turns + formats.spelled(thought + '"No" or yes'))

    def run(*flags):
        command = [program, "run", model("parrot"), "--chat", f"--chat-template={template}"]
        command += ["--temperature=0", "--device=cpu", "--threads=1", *flags]
        done = subprocess.run(command, input="a\nb\n", capture_output=True, text=True, check=True)
        return done.stdout, done.stderr

    assert run("--prompt=a") == ('"No" or yes\n', "Hm.\n")
    constraints = ('--json-schema={"type": "string"}', '--choice="No"', '--regex="[A-z]+"')
    for constraint in constraints:
        assert run("--prompt=a", constraint) == ('"No"\n', "Hm.\n")
    second = json.loads(run("--json")[0].splitlines()[1])["prompt_tokens"]
    assert b'(a)("No" or yes)(b)' in b"".join(spellings(second))


def spellings(tokens):
    known = {id: token for token, id in PARROT.ids.items() if isinstance(token, bytes)}
    return [known.get(token, b"") for token in tokens]
