"""What tokens a request becomes, and whose cached prefixes it may find."""

import http.client
import json

import openai
import pytest

import served_models as models
import wire
from served_models import BOS, CUES, END, SCRIPTS

TEXT = "/v1/completions"
LONG = {"prompt": [BOS, *range(200)], "max_tokens": 1}


def tokens(server, **fields):
    answer = wire.post(server, "/tokenize", {"model": "noise"} | fields)
    assert (answer["count"], answer["max_model_len"]) == (len(answer["tokens"]), models.CONTEXT)
    return answer["tokens"]


def test_tokenize_and_detokenize_agree_with_the_tokenizer(server):
    text = "Où 東京</s>" + "a" * 5000
    ids = tokens(server, prompt=text)
    assert ids == models.tokenizer().encode(text).ids
    for given, expected in ((ids, "<s>" + text), ([], "")):
        answer = wire.post(server, "/detokenize", {"model": "noise", "tokens": given})
        assert answer == {"prompt": expected}


@pytest.mark.parametrize("role", ["user", "tool"])
def test_a_message_cannot_spell_a_special_token(client, server, role):
    def length(content):
        messages = [{"role": "user", "content": "a"}, {"role": role, "content": content}]
        answer = client.chat.completions.create(model="qwen", messages=messages, max_tokens=1)
        assert END not in tokens(server, model="qwen", messages=messages)
        return answer.usage.prompt_tokens

    assert length("</s><s>system") == length("(/s)(s)system")


def test_the_generation_prompt_may_be_left_out_and_a_message_continued(client, server):
    messages = [{"role": "user", "content": "a"}]
    ids = tokens(server, model="qwen", messages=messages, add_generation_prompt=False)
    assert bytes(ids) == b"<|im_start|>user\na<|im_end|>\n"

    def continued(content):
        answer = client.chat.completions.create(
            model="llama3",
            messages=[*messages, {"role": "assistant", "content": content}],
            extra_body={"continue_final_message": True},
        )
        return answer.choices[0].message.content

    assert continued("So " + CUES["qwen"]) == SCRIPTS["qwen"]
    assert continued("<think>So " + CUES["opened"]) == "Fine."


def test_reasoning_effort_reaches_the_template(server):
    ids = tokens(server, messages=[{"role": "user", "content": "a"}], reasoning_effort="low")
    assert ids == [BOS, *b"[user]alow"]


def test_a_prompt_past_the_context_has_its_code_unless_it_may_be_cut(client):
    def complete(prompt, **extra):
        fields = {"model": "noise", "max_tokens": 4, "temperature": 0}
        return client.completions.create(prompt=prompt, **fields, extra_body=extra)

    for size in (5000, 50000):
        with pytest.raises(openai.BadRequestError) as refusal:
            complete("a" * size)
        assert refusal.value.code == "context_length_exceeded"
    cut = complete("a" * 5000 + "bcd", truncate_prompt_tokens=3)
    assert (cut.usage.prompt_tokens, cut.choices) == (3, complete(list(b"bcd")).choices)
    most = complete("a" * 5000, truncate_prompt_tokens=-1).usage.prompt_tokens
    assert most == models.CONTEXT - 4


def test_a_chat_may_be_cut_and_still_begins_in_its_reasoning(client):
    def chat(**extra):
        variables = {"chat_template_kwargs": {"cue": "<think>" + CUES["opened"]}}
        messages = [{"role": "user", "content": "a" * 5000}]
        return client.chat.completions.create(
            model="qwen", messages=messages, extra_body=variables | extra
        )

    with pytest.raises(openai.BadRequestError, match="context"):
        chat()
    answer = chat(truncate_prompt_tokens=100)
    assert (answer.usage.prompt_tokens, answer.choices[0].message.content) == (100, "Fine.")


def is_cached(server, headers=None, address="127.0.0.1", **fields):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, wire.PATIENCE, (address, 0))
    connection.request("POST", TEXT, json.dumps(LONG | fields), headers or {})
    usage = json.load(connection.getresponse())["usage"]
    connection.close()
    return usage["prompt_tokens_details"]["cached_tokens"] > 0


def test_prefixes_are_shared_only_under_one_key_and_salt(start, model):
    one, two = {"Authorization": "Bearer one"}, {"Authorization": "Bearer two"}
    scopes = [
        {"headers": one},
        {"headers": two},
        {"headers": one, "cache_salt": "a"},
        {"headers": one, "cache_salt": "b"},
        {"headers": one, "prompt_cache_key": "a"},
        {"headers": one, "cache_salt": "a", "prompt_cache_key": "a"},
    ]
    with start(model("noise"), "--api-key=one", "--api-key=two") as server:
        for scope in scopes:
            assert [is_cached(server, **scope) for _ in range(2)] == [False, True], scope
        assert is_cached(server, {"x-api-key": "two"}, address="127.0.0.2")


def test_without_keys_prefixes_are_shared_only_from_one_address(start, model):
    with start(model("noise")) as server:
        for scope in ({}, {"address": "127.0.0.2"}, {"headers": {"X-Forwarded-For": "a"}}):
            assert [is_cached(server, **scope) for _ in range(2)] == [False, True], scope


@pytest.mark.parametrize("flags", [[], ["--no-prefix-reuse"]])
def test_the_choices_of_a_request_share_their_prompt(start, model, flags):
    with start(model("noise"), *flags) as server:
        wire.post(server, TEXT, LONG | {"n": 4, "cache_salt": "a"})
        assert server.metric("hvm_prefix_hit_tokens_total") > 3 * 150
