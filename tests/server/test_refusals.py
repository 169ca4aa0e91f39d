"""What OpenAI's endpoints cannot honour gets a 4xx in OpenAI's format, which names the cause."""

import json
import re
import uuid

import pytest

import wire
from served_models import BOS

CHAT, TEXT = "/v1/chat/completions", "/v1/completions"
EMBED, RERANK = "/v1/embeddings", "/v1/rerank"
BASES = {
    CHAT: {"model": "qwen", "messages": [{"role": "user", "content": "a"}]},
    TEXT: {"model": "noise", "prompt": "a"},
    EMBED: {"model": "embed", "input": "a"},
    RERANK: {"model": "rerank", "query": "a", "documents": ["b"]},
}
TOOL = {"type": "function", "function": {"name": "f"}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}
BAD_CALL = {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{]"}}]}


@pytest.mark.parametrize(
    ("path", "fields", "param"),
    [
        (CHAT, {"model": None}, "model"),
        (CHAT, {"model": "embed"}, "model"),
        (CHAT, {"messages": None}, "messages"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": ["a"]}, "messages[0]"),
        (CHAT, {"messages": [{"role": "king", "content": "a"}]}, "messages[0].role"),
        (CHAT, {"messages": [{"role": "user"}]}, "messages[0].content"),
        (CHAT, {"messages": [{"role": "user", "content": [IMAGE]}]}, "messages[0].content[0].type"),
        (CHAT, {"temperature": -1}, "temperature"),
        (CHAT, {"temperature": "1"}, "temperature"),
        (CHAT, {"top_p": 1.5}, "top_p"),
        (CHAT, {"frequency_penalty": 3}, "frequency_penalty"),
        (CHAT, {"repetition_penalty": 1e-40}, "repetition_penalty"),
        (CHAT, {"max_tokens": 0}, "max_tokens"),
        (CHAT, {"max_tokens": 2**64 - 1}, "max_tokens"),
        (CHAT, {"max_tokens": 1.5}, "max_tokens"),
        (CHAT, {"max_tokens": 1, "max_completion_tokens": 2}, "max_tokens"),
        (CHAT, {"n": 10**6}, "n"),
        (CHAT, {"seed": 0.5}, "seed"),
        (CHAT, {"stream": "yes"}, "stream"),
        (CHAT, {"stop": ["a", 1]}, "stop[1]"),
        (CHAT, {"stop": ""}, "stop"),
        (CHAT, {"logprobs": True, "top_logprobs": 21}, "top_logprobs"),
        (CHAT, {"top_logprobs": 1}, "top_logprobs"),
        (CHAT, {"logit_bias": {"a": 5}}, "logit_bias"),
        (CHAT, {"logit_bias": {"1": 101}}, "logit_bias.1"),
        (CHAT, {"min_tokens": 0.5}, "min_tokens"),
        (CHAT, {"stop_token_ids": [-1]}, "stop_token_ids[0]"),
        (CHAT, {"cache_salt": "a" * 1025}, "cache_salt"),
        (CHAT, {"tools": [TOOL], "tool_choice": "any"}, "tool_choice"),
        (CHAT, {"tools": [TOOL | {"function": {"strict": True}}]}, "tools[0].function.name"),
        (CHAT, {"functions": [TOOL["function"]]}, "functions"),
        (CHAT, {"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs.messages"),
        (
            CHAT,
            {"chat_template_kwargs": {"continue_final_message": True}},
            "chat_template_kwargs.continue_final_message",
        ),
        (
            CHAT,
            {"chat_template_kwargs": {"chat_template": "a"}},
            "chat_template_kwargs.chat_template",
        ),
        (CHAT, {"messages": [{"role": "assistant", "prefix": True}]}, "messages[0].prefix"),
        (CHAT, {"messages": [{"role": "assistant", "partial": True}]}, "messages[0].partial"),
        (CHAT, {"temprature": 1}, "temprature"),
        (TEXT, {"prompt": []}, "prompt"),
        (TEXT, {"prompt": [1, -1]}, "prompt[1]"),
        (TEXT, {"prompt": {}}, "prompt"),
        (TEXT, {"suffix": "b"}, "suffix"),
        (TEXT, {"best_of": 2}, "best_of"),
        (TEXT, {"max_tokens": 0}, "max_tokens"),
        (EMBED, {"input": []}, "input"),
        (EMBED, {"input": ["a"] * 2049}, "input"),
        (EMBED, {"dimensions": 8}, "dimensions"),
        (EMBED, {"encoding_format": "int8"}, "encoding_format"),
        (RERANK, {"documents": [1]}, "documents[0]"),
        (RERANK, {"top_n": 0}, "top_n"),
    ],
)
def test_a_bad_field_is_named(server, path, fields, param):
    error = wire.post(server, path, BASES[path] | fields, 400)["error"]
    assert (error["type"], error["param"]) == ("invalid_request_error", param)
    assert f"`{param}`" in error["message"]


@pytest.mark.parametrize(
    ("path", "body", "message"),
    [
        (TEXT, b"", "not valid JSON"),
        (TEXT, b'{"prompt": "a"', "not valid JSON"),
        (TEXT, b'{"prompt": "\xff"}', "UTF-8"),
        (TEXT, b'{"prompt": "\\ud800"}', "surrogate"),
        (TEXT, b'{"temperature": 1e999}', "too large for a double"),
        (TEXT, b"[]", "give a JSON object"),
        (TEXT, b"[" * 100000, "nested too deeply"),
        (TEXT, dict.fromkeys(range(2000)), "at most 1024 keys"),
        (TEXT, BASES[TEXT] | {"prompt": [1, 512], "stream": True}, "the model's ids are 0 to 511"),
        (EMBED, BASES[EMBED] | {"input": [BOS, 512]}, "the model's ids are 0 to 511"),
        (CHAT, BASES[CHAT] | {"messages": [BAD_CALL]}, "function.arguments` is not valid JSON"),
        (CHAT, {"model": "noise", "messages": [{"role": "tool", "content": ""}]}, "No tools here"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_explained(server, path, body, message):
    assert message in wire.post(server, path, body, 400)["error"]["message"]


def test_an_error_has_its_routes_form_however_the_path_is_spelled(server):
    assert "message" in wire.post(server, "/v2/rerank/", {}, 400)["error"]
    assert isinstance(wire.post(server, "//v2/models/none/infer", {}, 404)["error"], str)


def test_brackets_in_a_string_are_no_depth_and_a_byte_order_mark_is_no_error(server):
    body = b'\xef\xbb\xbf{"model": "noise", "prompt": "\\\\\\"' + b"[{:" * 99 + b'"}\r\n'
    assert wire.post(server, TEXT, body)["usage"]["prompt_tokens"] == 300


def test_oversized_prompts_keep_no_small_request_behind_them(start, model):
    body = json.dumps({"prompt": [1] * 10**6}).encode()
    request = wire.head(TEXT, len(body), "Connection: close") + body

    def small_one_overtakes(server):
        clients = [wire.send_bytes(server, request[:-1]) for _ in range(24)]
        # The last bytes arrive together, so that there is a queue however slow the uploads are.
        wire.wait_until(lambda: wire.is_all_read(server))
        for client in clients:
            client.sendall(request[-1:])
        # The small request must come last, or it would be early in a single queue too.
        wire.wait_until(lambda: wire.is_all_read(server))
        wire.post(server, TEXT, {"prompt": "a", "max_tokens": 1})
        for client in clients:
            assert "the prompt has 1000000 tokens" in wire.read_all(client)
        wire.post(server, marker := f"/{uuid.uuid4()}", {}, 404)
        wire.wait_until(lambda: marker in server.log.read_text())
        statuses = re.findall(rf"POST {TEXT} (\d+) ", server.log.read_text())[-len(clients) - 1 :]
        # In one queue, it could pass only those that the other three readers held.
        return statuses.index("200") < len(clients) - 3

    with start(model("noise")) as server:
        assert any(small_one_overtakes(server) for _ in range(wire.ROUNDS))


def test_an_unknown_path_or_method_is_named(server):
    assert "no endpoint /v1/edits" in wire.post(server, "/v1/edits", {}, 404)["error"]["message"]
    response = wire.send(server, "GET", CHAT)
    assert (response.status, response.getheader("Allow")) == (405, "POST")
