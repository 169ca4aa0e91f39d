"""Generator and Encoder against the command line, whose own tests have oracles."""

import numpy as np
import pytest

import hidet_vm
from test_generation import WORDS, compile_checkpoint
from tests.server import served_models


@pytest.fixture(scope="module")
def decoder(hvm, tmp_path_factory):
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "eos_token_id": 2}
    return compile_checkpoint(hvm, tmp_path_factory.mktemp("decoder"), config, "cpu")


def test_text_ids_and_messages(hvm, decoder):
    expected = hvm.json("run", decoder, "--prompt=w0 w1", "--chat", "--seed=5", "--max-tokens=8")
    generator = hidet_vm.Generator(hidet_vm.load(decoder))
    messages = [{"role": "user", "content": "w0 w1"}]
    prompts = ("user w0 w1 assistant", np.array(expected["prompt_tokens"]), messages)
    answers = [generator.generate(prompt, seed=5, max_tokens=8) for prompt in prompts]
    del generator
    for answer in answers:
        assert "".join(token.text for token in answer) == answer.text == expected["text"]
        assert (answer.prompt_tokens, answer.tokens) == (
            expected["prompt_tokens"],
            expected["tokens"],
        )
        assert answer.finish == expected["finish"]


def test_stopping_and_bad_requests(decoder):
    generator = hidet_vm.Generator(hidet_vm.load(decoder))
    whole = generator.generate("w0", temperature=1, seed=1, max_tokens=8)
    stop = WORDS[whole.tokens[3]]
    cut = generator.generate("w0", temperature=1, seed=1, stop=stop)
    assert (cut.text, cut.finish) == (whole.text.partition(stop)[0], "stop_string")
    for prompt, options, message in (
        ([2**32 + 1], {}, "not a token id"),
        ("w0", {"top_k": 2**32}, "top_k"),
        ("w0", {"max_tokens": np.int64(2**32)}, "max_tokens"),
        ("w0", {"temperature": -1}, "temperature"),
        ("w0", {"max_tokens": 0}, "max_tokens"),
        ("w0", {"min_tokens": 1.5}, "whole number"),
        ("w0", {"top_q": 1}, "no sampling option `top_q`"),
        ("w0", {"logit_bias": {2**32 + 1: 1}}, "logit_bias"),
    ):
        with pytest.raises(hidet_vm.Error, match=message):
            generator.generate(prompt, **options)


def test_biases_a_least_length_and_an_echo(hvm, decoder):
    generator = hidet_vm.Generator(hidet_vm.load(decoder))
    answer = generator.generate("w0", logit_bias={2: 200, 9: 100}, min_tokens=np.int64(2))
    assert (answer.tokens, answer.finish) == ([9, 9, 2], "end_token")

    expected = hvm.json("run", decoder, "--prompt=w0 w1 w2", "--echo", "--max-tokens=0")
    first, *rest = generator.generate("w0 w1 w2", echo=True, max_tokens=0)
    assert np.isnan(first.log_probability)
    assert [token.log_probability for token in rest] == pytest.approx(
        expected["log_probabilities"][1:]
    )


def test_constraints_and_a_template(hvm, tmp_path):
    flags = served_models.write(tmp_path / "noise", "noise")
    hvm.ok("compile", tmp_path / "noise", *flags, "-o", tmp_path / "m.hvm", "--target=cpu")
    generator = hidet_vm.Generator(hidet_vm.load(tmp_path / "m.hvm"), chat_template="é")
    chat = [{"role": "user", "content": "a"}]
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "né"}}
    for constraint, texts in (
        ({"json_schema": {"enum": [12, "né"]}}, ("12", '"né"')),
        ({"json_object": True, "logit_bias": {ord("{"): 50, ord("}"): 100}}, ("{}",)),
        ({"regex": "n[eé]"}, ("ne", "né")),
        ({"grammar": 'root ::= "n" [eé]'}, ("ne", "né")),
        ({"choices": ["", "né"]}, ("", "né")),
        ({"structural_tag": tag}, ("né",)),
        ({"choices": ["a"], "reasoning": ("", "!"), "logit_bias": {ord("!"): 100}}, ("!a", "!\na")),
    ):
        answer = generator.generate(chat, seed=0, **constraint)
        assert answer.text in texts
        assert (answer.prompt_tokens, answer.finish) == (list("é".encode()), "end_token")
    for constraint, message in (
        ({"regex": "a", "choices": ["a"]}, "one constraint"),
        ({"choices": "ab"}, "put it in a list"),
        ({"json_schema": {"not": {"type": "null"}}}, "`not`"),
    ):
        with pytest.raises(hidet_vm.Error, match=message):
            generator.generate(chat, **constraint)


def test_an_encoder(hvm, tmp_path):
    config = {"model_type": "bert", "architectures": ["BertModel"]}
    file = compile_checkpoint(hvm, tmp_path, config, "cpu")
    rows = hidet_vm.Encoder(hidet_vm.load(file)).encode(["w0 w1", [1, 6, 7], ("w0", "w1")])
    expected = np.ravel(hvm.json("run", file, "--text=w0 w1")["embedding"])
    np.testing.assert_allclose(rows[:2], [expected, expected], atol=1e-5)
    assert not np.allclose(rows[2], expected, atol=1e-5)
