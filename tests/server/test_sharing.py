"""No request takes the queue, the steps or the memory from the others."""

import contextlib
import json

import wire
from wire import ENDLESS

TEXT = "/v1/completions"
BRIEF = {"prompt": "a", "max_tokens": 2, "ignore_eos": True}


def test_wide_requests_leave_room_in_the_queue_and_in_the_steps(start, model):
    wide = ENDLESS | {"n": 128, "stream": True}
    with start(model("noise"), "--kv-cache=256MB") as server, contextlib.ExitStack() as clients:
        answers = [clients.enter_context(wire.begin(server, wide)).recv(12) for _ in range(16)]
        assert answers == [b"HTTP/1.1 200"] * 15 + [b"HTTP/1.1 429"]
        for n in (1, 8):
            assert len(wire.post(server, TEXT, BRIEF | {"n": n})["choices"]) == n
        # None of the others' choices can have ended.
        assert server.metric("hvm_generated_tokens_total") < 8 * ENDLESS["max_tokens"]


def test_an_answer_too_large_to_hold_is_refused_before_it_is_generated(start, model):
    large = ENDLESS | {"n": 128, "logprobs": 20}
    with start(model("noise")) as server:
        error = wire.post(server, TEXT, large, 400)["error"]
        assert error["code"] == "answer_too_large"
        assert "at most 268435456 of one (--max-answer); stream it" in error["message"]
        assert server.metric("hvm_prompt_tokens_total") == 0


def test_an_answer_that_outgrows_its_estimate_fails_alone(start, model):
    asked = BRIEF | {"max_tokens": 100, "logprobs": 0}
    with start(model("noise"), "--max-answer=4800") as server:
        assert "has reached" in wire.post(server, TEXT, asked, 400)["error"]["message"]
        events = wire.send(server, "POST", TEXT, asked | {"stream": True, "max_tokens": 8}).data
        assert events.endswith(b"data: [DONE]\n\n")
        assert json.loads(wire.send(server, "POST", TEXT, BRIEF).data)["choices"]


def test_an_answer_of_passages_is_bounded_before_they_run(start, model):
    many = {"input": ["a"] * 512}
    documents = {"query": "a", "documents": ["b" * 9999] * 128, "truncate": True}
    with start(model("embed"), model("rerank"), "--max-answer=1MB") as server:
        for path, body in (("/v1/embeddings", many), ("/v1/rerank", documents)):
            assert wire.post(server, path, body, 400)["error"]["code"] == "answer_too_large"
        assert server.metric("hvm_batches_total") == 0
        wire.post(server, "/v1/embeddings", many | {"encoding_format": "base64"})
        wire.post(server, "/v1/rerank", documents | {"top_n": 3})


def test_an_answer_of_tensors_is_bounded(start, model):
    def ask(name, binary, *inputs):
        keys = ("name", "datatype", "shape", "data")
        body = {"inputs": [dict(zip(keys, each, strict=True)) for each in inputs]}
        body["parameters"] = {"binary_data_output": binary}
        answer = wire.send(server, "POST", f"/v2/models/{name}/infer", body)
        assert answer.status == 200 or b"(--max-answer)" in answer.data
        return answer.status

    with start(model("fill"), model("lookup"), "--max-answer=10000") as server:
        for size, statuses in ((500, [200, 200]), (2000, [200, 400]), (10**6, [400, 400])):
            asked = ("size", "INT64", [1], [size])
            assert [ask("fill", binary, asked) for binary in (True, False)] == statuses
        # A run would fail on these indices instead.
        table, index = ("table", "FP32", [1, 3], [0] * 3), ("index", "INT64", [999], [9] * 999)
        assert ask("lookup", True, table, index) == 400


def test_a_client_that_lags_too_far_behind_its_stream_is_dropped(start, model):
    with start(model("noise"), "--max-answer=1MB", "--timeout=9999") as server:
        with wire.begin(server, ENDLESS | {"stream": True, "logprobs": 20, "n": 32}):
            dropped = f'hvm_requests_total{{route="{TEXT}",status="408"'
            wire.wait_until(lambda: server.metric(dropped) == 1)
        wire.post(server, TEXT, BRIEF)
