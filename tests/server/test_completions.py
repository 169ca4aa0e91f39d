"""Text and chat through the official client."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import openai
import pytest

import served_models as models
from served_models import BOS, CUES, PIECES, SCRIPTS

GREETING = SCRIPTS["greeting"]
HELLO = [{"role": "user", "content": "Hello"}]
IDS = {"return_token_ids": True, "ignore_eos": True}


def chat(client, model="qwen", messages=HELLO, **fields):
    return client.chat.completions.create(model=model, messages=messages, **fields)


def streamed_chat(client, **fields):
    choices = [chunk.choices[0] for chunk in chat(client, stream=True, **fields)]
    assert [choice.finish_reason for choice in choices[:-1]] == [None] * (len(choices) - 1)
    return [choice.delta.content or "" for choice in choices], choices[-1].finish_reason


def noise(client, prompt="Once", **fields):
    settings = {"max_tokens": 24, "temperature": 0, "extra_body": IDS} | fields
    return client.completions.create(model="noise", prompt=prompt, **settings)


def noisy_chat(client, messages, **fields):
    answer = chat(client, "noise", messages, max_tokens=12, extra_body=IDS, **fields)
    return answer.usage.prompt_tokens, answer.choices[0].token_ids


def test_models_are_listed(client):
    assert [card.id for card in client.models.list()][:3] == ["noise", "qwen", "llama3"]
    assert client.models.retrieve("qwen").max_model_len == models.CONTEXT
    with pytest.raises(openai.NotFoundError, match="no model 'gpt'; the server has 'noise'"):
        chat(client, "gpt")


def test_a_chat_is_answered(client):
    answer = chat(client)
    (choice,) = answer.choices
    assert (answer.object, answer.model) == ("chat.completion", "qwen")
    assert (choice.message.role, choice.message.content) == ("assistant", GREETING)
    assert choice.finish_reason == "stop"
    prompt = "<|im_start|>user\nHello<|im_end|>\n<|im_start|>assistant\n"
    assert answer.usage.prompt_tokens == len(prompt)
    assert answer.usage.completion_tokens == len(PIECES["greeting"]) + 1
    assert answer.usage.total_tokens == len(prompt) + answer.usage.completion_tokens


def test_a_stream_has_whole_characters_and_ends_with_its_usage(client):
    *chunks, last = chat(client, stream=True, stream_options={"include_usage": True})
    assert chunks[0].choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == GREETING
    assert len(chunks) > 20
    assert {(chunk.id, chunk.object, chunk.usage) for chunk in chunks} == {
        (last.id, "chat.completion.chunk", None)
    }
    assert last.choices == []
    assert last.usage.completion_tokens == len(PIECES["greeting"]) + 1


def test_streamed_and_whole_text_are_equal_wherever_the_limit_cuts(client):
    for count in range(1, 20):
        expected = b"".join(PIECES["greeting"][:count]).decode(errors="replace")
        whole = chat(client, max_tokens=count).choices[0]
        assert (whole.message.content, whole.finish_reason) == (expected, "length")
        pieces, reason = streamed_chat(client, max_completion_tokens=count)
        assert ("".join(pieces), reason) == (expected, "length")


@pytest.mark.parametrize("stop", ["rld! 東", ["never", "京 is 🍞", "ld!!"], "H", "> END"])
def test_a_stop_string_leaks_nothing_and_keeps_what_is_before_it(client, stop):
    expected = GREETING[: GREETING.index(stop if isinstance(stop, str) else stop[1])]
    whole = chat(client, stop=stop).choices[0]
    assert (whole.message.content, whole.finish_reason) == (expected, "stop")
    pieces, reason = streamed_chat(client, stop=stop)
    assert ("".join(pieces), reason) == (expected, "stop")


def test_text_and_ids_give_the_command_lines_answer(client, hvm, model):
    flags = ("--prompt=Où 東京 🍞", "--temperature=0", "--max-tokens=24", "--ignore-end")
    expected = hvm.json("run", model("noise"), *flags)
    assert expected["prompt_tokens"] == [BOS, *"Où 東京 🍞".encode()]
    for prompt in ("Où 東京 🍞", ["Où 東京 🍞"], expected["prompt_tokens"]):
        (choice,) = noise(client, prompt, logprobs=0).choices
        assert (choice.token_ids, choice.text) == (expected["tokens"], expected["text"])
        assert choice.logprobs.token_logprobs == pytest.approx(expected["log_probabilities"], 1e-4)
    chunks = noise(client, "Où 東京 🍞", stream=True)
    assert "".join(chunk.choices[0].text for chunk in chunks) == expected["text"]
    assert noise(client, "Où 東京 🍞", echo=True).choices[0].text == "Où 東京 🍞" + expected["text"]


def test_alternatives_are_the_top_of_the_softmax(client, hvm, model):
    flags = ("--prompt=Once", "--temperature=0", "--max-tokens=24", "--ignore-end", "--logits")
    logits = np.array(hvm.json("run", model("noise"), *flags)["logits"])
    best = np.sort(logits - np.log(np.exp(logits).sum(axis=1, keepdims=True)))[:, :-4:-1]
    tops = noise(client, logprobs=3).choices[0].logprobs.top_logprobs
    np.testing.assert_allclose([list(top.values()) for top in tops], best, atol=1e-4)


@pytest.mark.parametrize("max_tokens", [0, 1])
def test_an_echo_scores_each_token_of_each_prompt(client, max_tokens):
    generated = noise(client, [BOS, 97], logprobs=2).choices[0]
    prompts = [[BOS, 97, *generated.token_ids[:size]] for size in (20, 5)]
    fields = {"echo": True, "logprobs": 2, "max_tokens": max_tokens}
    for _ in range(2):  # The second time, the prompts are in the cache.
        answer = noise(client, prompts, **fields)
        assert answer.usage.completion_tokens == 2 * max_tokens
        for prompt, choice in zip(prompts, answer.choices, strict=True):
            got, count = choice.logprobs, len(prompt) - 2 + max_tokens
            assert (got.token_logprobs[0], got.top_logprobs[0]) == (None, None)
            assert got.tokens == ["<s>", "a", *generated.logprobs.tokens[:count]]
            expected = generated.logprobs.token_logprobs[:count]
            assert got.token_logprobs[2:] == pytest.approx(expected, abs=1e-3)
            assert [max(top.values()) for top in got.top_logprobs[2:]] == got.token_logprobs[2:]
            assert choice.finish_reason == "length"


@pytest.mark.parametrize("max_tokens", [0, 3])
def test_the_choices_of_an_echo_compute_their_prompt_once(client, server, max_tokens):
    def computed():
        hits = server.metric("hvm_prefix_hit_tokens_total")
        return server.metric("hvm_prompt_tokens_total") - hits

    prompts = ["x" * 400, "y" * 300]
    fields = {"echo": True, "logprobs": 0, "max_tokens": max_tokens}
    alone = noise(client, prompts, **fields).choices
    before = computed()
    choices = noise(client, prompts, n=8, **fields).choices
    assert 700 <= computed() - before < 2 * 700
    for choice, expected in zip(choices, [each for each in alone for _ in range(8)], strict=True):
        assert (choice.text, choice.finish_reason) == (expected.text, "length")
        assert choice.logprobs.text_offset == expected.logprobs.text_offset
        assert choice.logprobs.token_logprobs[1:] == pytest.approx(
            expected.logprobs.token_logprobs[1:], abs=1e-3
        )


def test_an_echos_text_and_offsets_begin_with_the_prompt(client):
    (choice,) = noise(client, "aé b", echo=True, logprobs=0, max_tokens=0).choices
    assert (choice.text, choice.logprobs.text_offset) == ("aé b", [0, 0, 1, 1, 2, 3])
    chunks = noise(client, "aé b", echo=True, logprobs=0, stream=True)
    whole = noise(client, "aé b", echo=True).choices[0].text
    assert "".join(chunk.choices[0].text for chunk in chunks) == whole


def test_logit_bias_forces_and_bans(client):
    assert noise(client, logit_bias={"120": 100}, max_tokens=3).choices[0].text == "xxx"
    first = noise(client).choices[0].token_ids[0]
    assert first not in noise(client, logit_bias={str(first): -100}).choices[0].token_ids


def test_min_tokens_holds_off_the_end_and_a_stop_token_brings_it(client):
    def length(**extra):
        return chat(client, max_tokens=99, extra_body=extra).usage.completion_tokens

    assert length() < 60 <= length(min_tokens=60)
    stop = {"stop_token_ids": [models.IDS[PIECES["greeting"][4]]]}
    (choice,) = chat(client, extra_body=stop).choices
    expected = b"".join(PIECES["greeting"][:4]).decode(errors="replace")
    assert (choice.message.content, choice.finish_reason) == (expected, "stop")


def test_logits_that_are_not_finite_fail_their_request_alone(start, model):
    with start(model("spoiled")) as server:
        client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)
        fields = {"model": "spoiled", "logit_bias": {"33": -100}, "extra_body": IDS}
        other = client.completions.create(prompt="a", max_tokens=300, stream=True, **fields)
        with pytest.raises(openai.InternalServerError, match="not finite"):
            client.completions.create(prompt="!", **fields)
        with pytest.raises(openai.APIError, match="not finite"):
            list(client.completions.create(prompt="!", stream=True, **fields))
        with pytest.raises(openai.APIError, match="not finite"):
            list(client.responses.create(model="spoiled", input="!", stream=True))
        assert sum(len(chunk.choices[0].token_ids) for chunk in other) == 300
        assert "ok" in server.get("/health")


def test_a_chats_log_probabilities_spell_its_bytes(client):
    entries = chat(client, logprobs=True, top_logprobs=2).choices[0].logprobs.content
    assert [bytes(entry.bytes) for entry in entries] == PIECES["greeting"]
    assert entries[0].token == r"bytes:\x48\xc3"
    assert all([top.bytes for top in e.top_logprobs][:1] == [e.bytes] for e in entries)
    chunks = chat(client, logprobs=True, top_logprobs=2, stream=True)
    parts = [chunk.choices[0].logprobs for chunk in chunks]
    assert [e.bytes for part in parts if part for e in part.content] == [e.bytes for e in entries]


@pytest.mark.parametrize("n", [1, 2, 8])
def test_the_stream_helper_gets_each_token_of_each_choice_once(client, n):
    fields = {"model": "qwen", "messages": HELLO, "n": n, "logprobs": True}
    with client.chat.completions.stream(**fields) as stream:
        choices = stream.get_final_completion().choices
    assert [choice.index for choice in choices] == list(range(n))
    for choice in choices:
        assert choice.message.content == GREETING
        assert [bytes(entry.bytes) for entry in choice.logprobs.content] == PIECES["greeting"]


def test_a_seed_repeats_each_of_n_choices(client):
    def draw(**fields):
        return [c.token_ids for c in noise(client, temperature=1.5, n=3, **fields).choices]

    choices = draw(seed=-7)
    assert len({tuple(tokens) for tokens in choices}) == 3
    assert draw(seed=-7) == draw(seed=-7.0) == choices
    assert draw(seed=2**64 - 1) != choices
    assert draw() != draw()
    streamed = [[], [], []]
    for chunk in noise(client, temperature=1.5, n=3, seed=-7, stream=True):
        streamed[chunk.choices[0].index] += chunk.choices[0].token_ids
    assert streamed == choices


@pytest.mark.parametrize(
    "setting",
    [
        "top_k=3",
        "top_p=0.3",
        "min_p=0.4",
        "repetition_penalty=0.3",
        "presence_penalty=-2",
        "frequency_penalty=-2",
    ],
)
def test_each_sampling_field_is_honoured(client, hvm, model, setting):
    name, value = setting.split("=")
    flags = ("--prompt=Once", "--temperature=1", "--seed=5", "--max-tokens=64", "--ignore-end")
    expected = hvm.json("run", model("noise"), *flags, "--" + setting.replace("_", "-"))["tokens"]
    fields = {"temperature": 1, "seed": 5, "max_tokens": 64}
    changed = noise(client, **fields, extra_body=IDS | {name: json.loads(value)})
    assert changed.choices[0].token_ids == expected != noise(client, **fields).choices[0].token_ids


def test_several_prompts_are_answered_in_order(client):
    prompts = [[BOS, 1, 2], [BOS, 3]]
    answer = noise(client, prompts, n=2)
    alone = [noise(client, prompt).choices[0].token_ids for prompt in prompts for _ in range(2)]
    assert [(c.index, c.token_ids) for c in answer.choices] == list(enumerate(alone))
    assert (answer.usage.prompt_tokens, answer.usage.completion_tokens) == (5, 4 * 24)
    assert client.completions.create(model="qwen", prompt="a").usage.completion_tokens == 16


def test_messages_in_every_form_make_one_prompt_with_one_first_token(client):
    prompt = [BOS, *b"[system]Be brief.[user]a\nb[assistant]"]
    expected = len(prompt), noise(client, prompt, max_tokens=12).choices[0].token_ids
    parts = [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]
    for role, content, reply in (("system", "a\nb", ""), ("developer", parts, None)):
        messages = [
            {"role": role, "content": "Be brief."},
            {"role": "user", "content": content, "name": None},
            {"role": "assistant", "content": reply, "tool_calls": None, "refusal": None},
        ]
        assert noisy_chat(client, messages, temperature=0) == expected


def test_null_or_a_neutral_value_is_as_good_as_no_field(client):
    optional = "temperature top_p n stream stream_options stop max_tokens max_completion_tokens "
    optional += "seed logprobs top_logprobs logit_bias response_format tools tool_choice user "
    optional += "presence_penalty frequency_penalty parallel_tool_calls reasoning_effort audio"
    neutral = {"logit_bias": {}, "response_format": {"type": "text"}, "tools": [], "stop": []}
    for fields in (dict.fromkeys(optional.split()), neutral | {"top_k": -1, "user": "u", "n": 1.0}):
        assert chat(client, extra_body=fields).choices[0].message.content == GREETING


def test_template_variables_reach_the_template(client):
    def answer(**variables):
        return chat(client, extra_body={"chat_template_kwargs": variables})

    assert answer(cue=CUES["qwen"]).choices[0].message.content == SCRIPTS["qwen"]
    added = answer(enable_thinking=False).usage.prompt_tokens - answer().usage.prompt_tokens
    assert added == len("<think>\n\n</think>\n\n")
    assert answer(add_generation_prompt=None).usage.prompt_tokens == answer().usage.prompt_tokens


def test_a_repeated_prefix_is_counted_as_cached(client):
    prompt = [BOS, *range(200)]
    counts = [noise(client, prompt).usage.prompt_tokens_details.cached_tokens for _ in range(2)]
    assert counts[0] == 0
    assert 150 < counts[1] <= 200


def test_bad_requests_disturb_no_other(client):
    def ask(index):
        if index % 2 == 0:
            return noise(client).choices[0].token_ids
        with pytest.raises(openai.BadRequestError, match="8192 tokens, but the model's context"):
            noise(client, "a" * 50000)
        return None

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(ask, range(16)))[::2] == [ask(0)] * 8
