"""Each limit of docs/limits.md on a request is named, within 2 GB of memory."""

import contextlib
import re
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import wire
from command_line import MEMORY_CAP

TEXT, CHAT, EMBED = "/v1/completions", "/v1/chat/completions", "/v1/embeddings"
LARGEST_BODY = 64 << 20


@pytest.fixture
def capped(start, model):
    with start(model("noise"), model("embed"), "--kv-cache=32MB") as server:
        # A cap on addresses would count those that the arenas only reserve.
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        yield server


def leave_room(server, size):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    used = int(re.search(r"VmData:\s*(\d+)", status)[1]) * 1024
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (used + size, MEMORY_CAP))


def chat_with_numbers(count):
    return b'{"messages": [{"role": "user", "content": "a", "x": [' + b"1," * count + b"1]}]}"


def test_an_oversized_text_or_document_is_refused_unread(capped):
    def refusal(path, body):
        return wire.post(capped, path, body, 400)["error"]["message"]

    assert "the prompt has 5001 tokens" in refusal(TEXT, {"prompt": "a" * 5000})
    assert "more than 8192 tokens, but the model's context holds 4096" in refusal(
        TEXT, {"prompt": "a" * 10**6}
    )
    for path, key in ((TEXT, "prompt"), (EMBED, "input")):
        message = refusal(path, {key: "a " * 10**6})
        assert "the text has 2000000 bytes" in message
        assert "the limit is 1048576 bytes" in message
    assert "more than 8388608 JSON strings, lists and objects" in refusal(
        TEXT, b"[" + b"[]," * 2**23 + b"0]"
    )


def test_messages_that_fill_a_body_with_numbers_are_refused(capped):
    error = wire.post(capped, CHAT, chat_with_numbers(30_000_000), 400)["error"]
    assert "has more than 8388608 JSON values" in error["message"]


def test_the_longest_json_is_read_one_at_a_time(capped):
    body = b'{"prompt": "a", "max_tokens": 1, "metadata": [' + b'"",' * 3_000_000 + b"0]}"
    leave_room(capped, 450 << 20)  # Each takes about half of it.
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda _: wire.post(capped, TEXT, body), range(4)))
    assert [answer["usage"]["completion_tokens"] for answer in answers] == [1] * 4


def test_a_long_text_is_truncated_as_a_shorter_one_is(capped):
    long, short = (
        wire.post(capped, EMBED, {"input": "a b " * count, "truncate": True})
        for count in (10**6, 1000)
    )
    assert long == short


def test_bodies_are_limited_in_total(capped):
    def announce():
        client = wire.connect(capped)
        client.sendall(wire.head(TEXT, LARGEST_BODY, "Expect: 100-continue"))
        return client, client.recv(4096).decode()

    def refusal():
        client, answer = announce()
        with client:
            return "" if "100 Continue" in answer else answer + wire.read_all(client)

    with contextlib.ExitStack() as held:
        clients = [held.enter_context(announce()[0]) for _ in range(16)]
        assert not refusal()  # Headers take none.
        almost_whole = bytes(LARGEST_BODY - 1)
        for client in clients:
            client.sendall(almost_whole)
        # Refusals begin while the last body is still in the sockets' buffers.
        wire.wait_until(lambda: f"holds {len(clients) * len(almost_whole)} bytes" in refusal())
        answer = refusal()
        assert answer.startswith("HTTP/1.1 429")
        assert "a body of 67108864 would pass its limit of 1073741824" in answer
        wire.post(capped, TEXT, iter([bytes(LARGEST_BODY // 2)]), 429)  # In chunks.
        wire.post(capped, TEXT, {"prompt": "a", "max_tokens": 1})
    wire.wait_until(lambda: not refusal())


def test_a_body_that_finds_no_memory_loses_only_its_connection(capped):
    leave_room(capped, LARGEST_BODY // 2)
    with wire.connect(capped) as client:
        client.sendall(wire.head(TEXT, LARGEST_BODY) + b"{")
        assert client.recv(1) == b""
    wire.post(capped, TEXT, {"prompt": "a", "max_tokens": 1})


def test_json_that_finds_no_memory_fails_only_its_request(capped):
    leave_room(capped, 130 << 20)  # The list takes 128 MiB, and more while it grows.
    error = wire.post(capped, CHAT, chat_with_numbers(2**23 - 1), 503)["error"]
    assert error["message"] == "out of memory"
    wire.post(capped, TEXT, {"prompt": "a", "max_tokens": 1})
