"""Embeddings and reranking, against the command line's answers for each text alone."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest
import tiktoken
from langchain_openai import OpenAIEmbeddings

import wire
from served_models import BOS, ENCODER_CONTEXT, END

TEXTS = ["a short one", "Où est 東京? 🍞 This one is longer.", "x"]


def vectors(answer):
    assert [item.index for item in answer.data] == list(range(len(answer.data)))
    return [item.embedding for item in answer.data]


def test_embeddings_in_base64_and_floats_from_text_and_ids(client, hvm, model):
    expected = [hvm.json("run", model("embed"), "--text", text)["embedding"] for text in TEXTS]
    ids = [[BOS, *text.encode()] for text in TEXTS]
    for fields in ({"input": TEXTS}, {"input": ids, "encoding_format": "float"}):
        answer = client.embeddings.create(model="embed", **fields)
        np.testing.assert_allclose(vectors(answer), expected, atol=1e-5)
        assert answer.usage.prompt_tokens == sum(map(len, ids))
    for one in (TEXTS[0], ids[0]):
        answer = client.embeddings.create(model="embed", input=one, dimensions=len(expected[0]))
        np.testing.assert_allclose(vectors(answer), expected[:1], atol=1e-5)


def test_long_text_is_refused_unless_it_may_be_cut(client):
    with pytest.raises(
        openai.BadRequestError, match=r"passage 1: the text has more than \d+ tokens"
    ):
        client.embeddings.create(model="embed", input=["a", "a" * 50000])
    for asked in ({"truncate": True}, {"truncate_prompt_tokens": -1}):
        cut = client.embeddings.create(model="embed", input="a" * 99, extra_body=asked)
        assert cut.usage.prompt_tokens == ENCODER_CONTEXT


def test_langchains_ids_are_refused_with_the_way_out(client, server, monkeypatch):
    # OpenAI's own vocabulary would have to be downloaded.
    ranks = {bytes([byte]): 255 - byte for byte in range(256)}
    other = tiktoken.Encoding("other", pat_str=r"\s*\S+", mergeable_ranks=ranks, special_tokens={})
    monkeypatch.setattr(tiktoken, "get_encoding", lambda _: other)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    settings = {"model": "embed", "base_url": f"{server.url}/v1", "api_key": "unused"}
    with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
        OpenAIEmbeddings(**settings).embed_documents(TEXTS)
    got = OpenAIEmbeddings(**settings, check_embedding_ctx_length=False).embed_documents(TEXTS)
    expected = vectors(client.embeddings.create(model="embed", input=TEXTS))
    np.testing.assert_allclose(got, expected, atol=1e-5)


def test_ids_need_both_ends_of_the_frame_and_keep_them_when_cut(start, model):
    with start(model("framed")) as server:
        for ids in ([BOS, 97], [97, END]):
            error = wire.post(server, "/v1/embeddings", {"input": [[BOS, END], ids]}, 400)["error"]
            assert error["param"] == "input[1]"
            assert f"begin with {BOS} and end with {END}" in error["message"]
        text, ids = (
            wire.post(server, "/v1/embeddings", {"input": given, "truncate": True})
            for given in ("a" * 99, [BOS, *b"a" * 99, END])
        )
        assert ids == text


def test_a_model_with_no_frame_takes_only_text(start, model):
    with start(model("bare")) as server:
        assert wire.post(server, "/v1/embeddings", {"input": "a"})["usage"]["prompt_tokens"] == 1
        error = wire.post(server, "/v1/embeddings", {"input": [97]}, 400)["error"]
        assert "have no special token to tell them by; send text" in error["message"]


def test_documents_are_ranked_by_the_sigmoid_of_their_scores(server, hvm, model):
    logits = [hvm.json("run", model("rerank"), "--text=q", "--text", t)["scores"][0] for t in TEXTS]
    scores = 1 / (1 + np.exp(-np.array(logits)))
    order = np.argsort(-scores).tolist()
    results = wire.post(server, "/v1/rerank", {"query": "q", "documents": TEXTS})["results"]
    assert [(r["index"], r["document"]["text"]) for r in results] == [(i, TEXTS[i]) for i in order]
    np.testing.assert_allclose([r["relevance_score"] for r in results], scores[order], atol=1e-5)

    body = {"model": "rerank", "query": "q", "documents": [{"text": text} for text in TEXTS]}
    best = wire.post(server, "/v2/rerank", body | {"top_n": 1, "return_documents": False})
    assert [(r["index"], len(r)) for r in best["results"]] == [(order[0], 2)]


def test_requests_that_wait_are_batched_and_a_bad_one_fails_alone(start, model):
    texts = ["a" * 99 if i == 5 else f"text {i}" for i in range(12)]
    large = {"input": ["a" * 60] * 512, "encoding_format": "base64"}

    def is_batched(server, alone):
        batches = server.metric("hvm_batches_total")
        busy = [wire.begin(server, large, "/v1/embeddings") for _ in range(3)]
        wire.wait_until(lambda: server.metric("hvm_batches_total") > batches)
        clients = [wire.begin(server, {"input": text}, "/v1/embeddings") for text in texts]
        answers = [json.loads(wire.read_all(c).split("\r\n\r\n")[1]) for c in clients + busy]
        assert "100 tokens" in answers.pop(5)["error"]["message"]
        together = [answer["data"][0]["embedding"] for answer in answers[:11]]
        np.testing.assert_allclose(together, [item["embedding"] for item in alone], atol=1e-5)
        return server.metric("hvm_batches_total") < server.metric("hvm_batched_requests_total")

    with start(model("embed")) as server:
        alone = wire.post(server, "/v1/embeddings", {"input": texts[:5] + texts[6:]})["data"]
        assert any(is_batched(server, alone) for _ in range(wire.ROUNDS))


def test_a_memory_budget_makes_batches_smaller(start, model, server):
    body = {"input": [f"{i:060}" for i in range(64)]}
    expected = [item["embedding"] for item in wire.post(server, "/v1/embeddings", body)["data"]]
    with start(model("embed"), "--working-memory=1MB") as small, ThreadPoolExecutor(2) as pool:
        for answer in pool.map(lambda _: wire.post(small, "/v1/embeddings", body), range(2)):
            np.testing.assert_allclose(
                [i["embedding"] for i in answer["data"]], expected, atol=1e-5
            )


def test_an_embedding_that_is_not_finite_fails_and_names_its_passage(start, model, hvm):
    assert "--dtype bf16" in hvm.error("run", model("spoiled_embed"), "--text=a!")
    texts = ["fine"] * 300 + ["a!", "b"]
    with start(model("spoiled_embed")) as server:
        inputs = (texts, "a", "!", "b")
        clients = [wire.begin(server, {"input": each}, "/v1/embeddings") for each in inputs]
        answers = [wire.read_all(client) for client in clients]
    assert [answer.split()[1] for answer in answers] == ["500", "200", "500", "200"]
    assert "passage 300: the model's output 'embedding' is NaN" in answers[0]


def test_a_large_request_lets_a_small_one_by_and_keeps_its_order(start, model):
    kinds = ["a" * 60, "b" * 30, "c" * 45]
    large = {"input": (kinds * 683)[:2048]}

    def is_overtaken(server, alone):
        batches = server.metric("hvm_batches_total")
        client = wire.begin(server, large, "/v1/embeddings")
        wire.wait_until(lambda: server.metric("hvm_batches_total") > batches)
        wire.post(server, "/v1/embeddings", {"input": "word"})
        batches_so_far = server.metric("hvm_batches_total")
        data = json.loads(wire.read_all(client).split("\r\n\r\n")[1])["data"]
        expected = [item["embedding"] for item in (alone * 683)[:2048]]
        np.testing.assert_allclose([item["embedding"] for item in data], expected, atol=1e-5)
        return server.metric("hvm_batches_total") > batches_so_far

    with start(model("embed")) as server:
        alone = wire.post(server, "/v1/embeddings", {"input": kinds})["data"]
        assert any(is_overtaken(server, alone) for _ in range(wire.ROUNDS))
