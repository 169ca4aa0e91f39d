"""Rules of HTTP, OpenAI's API and the Open Inference Protocol that usual clients never try."""

import email.utils
import json
import re

import numpy as np
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk

import wire
from command_line import DIGITS

CLOSE = "Host: localhost\r\nConnection: close\r\n\r\n"
HEALTH = f"GET /health HTTP/1.1\r\n{CLOSE}"
CHAT = {"model": "noise", "messages": [{"role": "user", "content": "a"}], "max_tokens": 2}


def statuses(server, text):
    client = wire.connect(server)
    client.sendall(text.encode())
    return [int(status) for status in re.findall(r"HTTP/1.1 (\d+) ", wire.read_all(client))]


def test_a_whole_address_and_empty_lines_before_a_request(server):
    first = "GET http://localhost:1/health?b=/c HTTP/1.1\r\nHost: localhost\r\n\r\n"
    assert statuses(server, f"\r\n{first}\r\n{HEALTH}") == [200, 200]


@pytest.mark.parametrize(
    ("version", "codings"),
    [
        ("1.1", ["gzip"]),
        ("1.1", ["chunked, gzip"]),
        ("1.1", ["gzip", "chunked"]),
        ("1.0", ["chunked"]),
    ],
)
def test_a_body_of_unknown_length_is_not_taken_for_a_request(server, version, codings):
    fields = "".join(f"Transfer-Encoding: {coding}\r\n" for coding in codings)
    assert statuses(
        server, f"GET /health HTTP/{version}\r\nHost: localhost\r\n{fields}\r\n{HEALTH}"
    ) == [400]


def test_an_old_client_gets_no_interim_response(server):
    head = "POST /v1/completions HTTP/1.0\r\nExpect: 100-continue\r\nContent-Length: 1\r\n"
    assert statuses(server, f"{head}{CLOSE}0") == [400]


def test_the_fields_that_a_response_must_have(server):
    response = wire.send(server, "POST", "/health")
    assert (response.status, response.getheader("Allow")) == (405, "GET, HEAD")
    date = response.getheader("Date")
    assert email.utils.format_datetime(email.utils.parsedate_to_datetime(date), usegmt=True) == date
    response = wire.send(server, "POST", "/v1/completions", {}, {"Content-Encoding": "br"})
    assert (response.status, response.getheader("Accept-Encoding")) == (415, "identity")


def test_a_chat_has_the_fields_that_openais_schema_requires(server):
    asked = CHAT | {"logprobs": True, "ignore_eos": True}
    answer = wire.post(server, "/v1/chat/completions", asked)
    ChatCompletion.model_validate(answer, strict=True)
    [choice] = answer["choices"]
    assert (choice["message"]["refusal"], choice["logprobs"]["refusal"]) == (None, None)

    events = wire.send(server, "POST", "/v1/chat/completions", asked | {"stream": True}).data
    chunks = re.findall(rb"^data: ({.*)", events, re.M)
    assert len(chunks) == 3
    for chunk in map(json.loads, chunks):
        ChatCompletionChunk.model_validate(chunk, strict=True)
    assert json.loads(chunks[-1])["choices"][0]["logprobs"]["refusal"] is None


def test_fields_and_parts_that_change_no_answer(server):
    def answer(kind, **fields):
        earlier = {"role": "assistant", "content": [{"type": kind, kind: "No."}]}
        asked = CHAT | {"messages": [earlier, *CHAT["messages"]], "temperature": 0} | fields
        return wire.post(server, "/v1/chat/completions", asked)["choices"]

    hints = {"prediction": {"type": "content", "content": "b"}, "prompt_cache_options": {}}
    assert answer("refusal", verbosity="medium", **hints) == answer("text")


def test_a_body_that_is_only_a_tensor(server):
    images = np.load(DIGITS / "images.npy").tobytes()
    raw = {"Inference-Header-Content-Length": 0}
    response = wire.send(server, "POST", "/v2/models/digits/infer", images, raw)
    start = int(response.getheader("Inference-Header-Content-Length"))
    assert np.frombuffer(response.data, np.int64, 5, start).tolist() == [3, 1, 4, 2, 8]
    for name, message in {"digits": "does not fit", "lookup": "with one input"}.items():
        assert (
            message in wire.post(server, f"/v2/models/{name}/infer", images[1:], 400, raw)["error"]
        )


def test_an_integer_may_be_written_with_a_point(server):
    table = {"name": "table", "datatype": "FP32", "shape": [2, 3], "data": [1, 2, 3, 4, 5, 6]}
    index = {"name": "index", "datatype": "INT64", "shape": [1], "data": [1.0]}
    answer = wire.post(server, "/v2/models/lookup/infer", {"inputs": [table, index]})
    assert answer["outputs"][0]["data"] == [4, 5, 6]
    inexact = {"inputs": [table, index | {"data": [2.0**53]}]}
    assert "INT64 can hold" in wire.post(server, "/v2/models/lookup/infer", inexact, 400)["error"]
