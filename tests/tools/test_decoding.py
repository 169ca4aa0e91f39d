"""What a decoder's step can do beyond plain sampling, on new files and on released ones."""

import json
import resource
import string

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import recorded
import released
from command_line import CommandLine
from tests.support import tiny_checkpoints as tiny

GREEDY = ("--temperature=0", "--max-tokens=6")


def ids(tokens):
    return "--prompt-ids=" + ",".join(map(str, tokens))


def log_softmax(logits):
    return logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True)


@pytest.fixture(scope="module")
def gemma(hvm, tmp_path_factory, target):
    """It has a paged pool and a windowed one."""
    folder = recorded.write("gemma3", tmp_path_factory.mktemp("gemma"))
    hvm.ok("compile", folder, "-o", folder / "m.hvm", f"--target={target}")
    return folder / "m.hvm"


def test_an_echoed_prompt_has_transformers_logits(hvm, gemma):
    expected = recorded.record("gemma3")["expected"]
    answer = hvm.json("run", gemma, *tiny.decoder_flags(recorded.LENGTH))["tokens"]
    prompt = tiny.prompt(recorded.LENGTH) + answer
    flags = (ids(prompt), "--echo", "--logits", "--step-tokens=20")
    echo = hvm.json("run", gemma, *flags, "--max-tokens=0")
    assert (echo["tokens"], echo["finish"]) == (prompt, "length")
    assert echo["log_probabilities"][0] is None
    np.testing.assert_allclose(echo["logits"][-len(answer) :], expected, rtol=0, atol=1e-4)
    scores = log_softmax(expected)[range(len(answer)), answer]
    np.testing.assert_allclose(echo["log_probabilities"][-len(answer) :], scores, atol=1e-4)

    drawing = ("--temperature=3", "--seed=4", "--max-tokens=4", "--ignore-end")
    drawn = hvm.json("run", gemma, ids(prompt), *drawing)["tokens"]
    assert hvm.json("run", gemma, *flags, *drawing)["tokens"] == prompt + drawn


def test_biases_are_added_to_the_logits_and_left_out_of_the_log_probabilities(hvm, gemma):
    biases = np.zeros(tiny.VOCABULARY)
    biases[::2] = -np.inf
    biases[1::4] = 1.5
    flag = "--logit-bias=" + ",".join(f"{token}={bias}" for token, bias in enumerate(biases))
    answer = hvm.json("run", gemma, ids([5, 6]), *GREEDY, "--ignore-end", "--logits", flag)
    logits = np.array(answer["logits"])
    assert answer["tokens"] == (logits + biases).argmax(axis=1).tolist()
    scores = log_softmax(logits)[range(6), answer["tokens"]]
    np.testing.assert_allclose(answer["log_probabilities"], scores, atol=1e-5)

    everything = ",".join(f"{token}=-inf" for token in range(tiny.VOCABULARY))
    error = hvm.error("run", gemma, ids([5]), "--json", f"--logit-bias={everything}")
    assert "every token is banned" in error
    assert "ID=NUMBER" in hvm.error("run", gemma, ids([5]), "--logit-bias=3", status=2)


def test_a_mask_bans_what_breaks_the_constraint_and_changes_nothing_else(hvm, target):
    characters = string.printable[: tiny.VOCABULARY]
    folder = recorded.write("llama", eos_token_id=tiny.VOCABULARY - 1)
    model = {"type": "BPE", "merges": [], "vocab": {c: i for i, c in enumerate(characters)}}
    (folder / "tokenizer.json").write_text(
        json.dumps({"model": model, "decoder": {"type": "Fuse"}})
    )
    hvm.ok("compile", folder, "-o", "m.hvm", f"--target={target}")
    run = ("run", "m.hvm", ids([5, 6]), "--max-tokens=6")

    answer = hvm.json(*run, "--temperature=0", "--logits", r"--regex=([A-Z]\d){9}")
    allowed = [[test(c) for c in characters] for test in (str.isupper, str.isdigit)] * 3
    logits = np.array(answer["logits"])
    assert answer["tokens"] == np.where(allowed, logits, -np.inf).argmax(axis=1).tolist()
    scores = log_softmax(logits)[range(6), answer["tokens"]]
    np.testing.assert_allclose(answer["log_probabilities"], scores, atol=1e-5)

    drawing = ("--temperature=2", "--top-p=0.8", "--frequency-penalty=1", "--seed=3")
    bans = ",".join(f"{i}=-inf" for i, c in enumerate(characters) if c not in "xyzAB")
    drawn = hvm.json(*run, *drawing, "--regex=[xyzAB]{9}")
    assert drawn == hvm.json(*run, *drawing, f"--logit-bias={bans}")


def test_min_tokens_holds_back_the_end(hvm):
    folder = recorded.write("llama", eos_token_id=7)
    hvm.ok("compile", folder, "-o", "m.hvm", "--target=cpu")
    flags = ("run", "m.hvm", ids([5]), *GREEDY, "--logit-bias=7=200,9=100")
    assert hvm.json(*flags)["tokens"] == [7]
    assert hvm.json(*flags, "--min-tokens=3")["tokens"] == [9, 9, 9, 7]


def test_sliding_layers_keep_only_their_window(hvm):
    layers, length = 6, 1500
    folder = recorded.write("gemma3", num_hidden_layers=layers, sliding_window_pattern=layers)
    hvm.ok("compile", folder, "-o", "m.hvm", "--target=cpu", "--random-weights")
    config = tiny.FAMILIES["gemma3"]
    whole = length * layers * 2 * config["num_key_value_heads"] * config["head_dim"] * 4
    flags = ("run", "m.hvm", ids(tiny.prompt(length)), *GREEDY, "--ignore-end", "--logits")
    small = hvm.json(*flags, f"--kv-cache={whole // 4}", "--step-tokens=64")
    np.testing.assert_allclose(small["logits"], hvm.json(*flags)["logits"], atol=1e-4)


@pytest.mark.parametrize("weight", ["model.norm.weight", "lm_head.weight"])
def test_nan_logits_fail_the_request(hvm, target, weight):
    folder = recorded.write("llama")
    weights = load_file(folder / "model.safetensors")
    weights[weight].flat[-1] = np.nan
    save_file(weights, folder / "model.safetensors")
    hvm.ok("compile", folder, "-o", "m.hvm", f"--target={target}")
    assert "position 2 are NaN" in hvm.error("run", "m.hvm", ids([5, 6]), "--json")


def test_a_released_decoder_scores_a_prompt_and_names_what_it_cannot_do(hvm):
    released.require_runnable()
    run = ("run", released.LLAMA, "--device=cpu")
    answer = hvm.json(*run, ids([3, 1]), *GREEDY, "--ignore-end")
    echo = hvm.json(*run, ids([3, 1, *answer["tokens"]]), "--echo", "--max-tokens=0")
    np.testing.assert_allclose(
        echo["log_probabilities"][2:], answer["log_probabilities"], atol=1e-5
    )
    for flag, name in {"--logit-bias=1=1": "logit_bias", "--min-tokens=1": "min_tokens"}.items():
        assert f"`{name}` needs a decoder from a later compiler" in hvm.error(*run, ids([3]), flag)
    assert "compile the model again" in hvm.error(*run, ids([3]), "--json-object")


def test_the_default_cache_fits_under_the_limit_on_data(hvm):
    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20, 400 << 20))

    folder = recorded.write("llama", max_position_embeddings=4 << 20)
    hvm.ok("compile", folder, "-o", "m.hvm", "--target=cpu")
    flags = ("run", "m.hvm", ids([5, 6]), *GREEDY, "--threads=1")
    assert CommandLine(hvm.program, hvm.cache, limit).json(*flags) == hvm.json(*flags)
