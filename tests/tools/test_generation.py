"""run and bench on a tiny decoder and a tiny encoder. Their arithmetic is tested elsewhere."""

import json
import os
import pty
import subprocess

import numpy as np
import pytest
from tokenizers import Tokenizer, models, pre_tokenizers, processors

WORDS = ["<unk>", "<s>", "</s>", "user", "assistant", "system", *(f"w{i}" for i in range(58))]
CONTEXT = 128
SIZES = {
    "vocab_size": len(WORDS),
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "max_position_embeddings": CONTEXT,
}
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %} {{ m.role }} {{ m.content }}{% endfor %} assistant"
)
GREEDY = ("--temperature=0", "--ignore-end", "--max-tokens=8")


def compile_checkpoint(hvm, folder, config, target):
    tokenizer = Tokenizer(models.WordPiece({w: i for i, w in enumerate(WORDS)}, unk_token="<unk>"))
    tokenizer.add_special_tokens(WORDS[:3])
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.post_processor = processors.TemplateProcessing(
        single="<s> $A", pair="<s> $A </s> $B:1", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    (folder / "config.json").write_text(json.dumps(SIZES | config))
    file = folder / "model.hvm"
    hvm.ok("compile", folder, "-o", file, "--random-weights", "--dtype=f32", f"--target={target}")
    return file


@pytest.fixture(scope="module")
def decoder(hvm, tmp_path_factory, target):
    config = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "eos_token_id": 2}
    return compile_checkpoint(hvm, tmp_path_factory.mktemp("decoder"), config, target)


@pytest.fixture(scope="module")
def encoder(hvm, tmp_path_factory):
    config = {"model_type": "bert", "architectures": ["BertModel"]}
    return compile_checkpoint(hvm, tmp_path_factory.mktemp("encoder"), config, "cpu")


def spelled(ids):
    return " ".join(WORDS[i] for i in ids)


def test_text_and_ids_give_one_answer_streamed_or_not(hvm, decoder):
    answer = hvm.json("run", decoder, "--prompt=w0 w1", *GREEDY, "--logits")
    assert spelled(answer["prompt_tokens"]) == "<s> w0 w1"
    assert answer["finish"] == "length"
    assert answer["text"].strip() == spelled(i for i in answer["tokens"] if i > 2)
    assert hvm.ok("run", decoder, "--prompt=w0 w1", *GREEDY).stdout == answer["text"] + "\n"
    ids = hvm.ok("run", decoder, "--prompt-ids=1,6,7", *GREEDY).stdout
    assert json.loads(f"[{ids}]") == answer["tokens"]

    logits = np.array(answer["logits"])
    assert logits.argmax(axis=1).tolist() == answer["tokens"]
    expected = logits.max(axis=1) - np.log(np.exp(logits).sum(axis=1))
    np.testing.assert_allclose(answer["log_probabilities"], expected, atol=1e-5)


def test_a_seed_repeats_an_answer_and_a_stop_string_cuts_it(hvm, decoder):
    def draw(*flags):
        sampling = ("--temperature=5", "--ignore-end", "--max-tokens=16")
        return hvm.json("run", decoder, "--prompt=w0", *sampling, *flags)

    whole = draw("--seed=1")["text"]
    assert draw("--seed=2")["text"] != whole
    stop = whole[14:20]
    cut = draw("--seed=1", "--stop", stop)
    assert (cut["text"], cut["finish"]) == (whole[: whole.index(stop)], "stop_string")


def test_a_penalty_counts_what_was_generated(hvm, decoder):
    answer = hvm.json("run", decoder, "--prompt=w0", *GREEDY, "--presence-penalty=1000")
    assert len(set(answer["tokens"])) == 8


def test_a_chat_has_one_first_token(hvm, decoder):
    answer = hvm.json("run", decoder, "--chat", "--system=w5", "--prompt=w0", *GREEDY)
    assert spelled(answer["prompt_tokens"]) == "<s> system w5 user w0 assistant"


def test_a_terminal_with_no_prompt_is_a_chat_that_remembers(hvm, decoder):
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"w0\nw1\n\x04")
    command = [hvm.program, "run", decoder, "--json", *GREEDY]
    done = subprocess.run(command, stdin=terminal, capture_output=True, check=True, timeout=60)
    os.close(keyboard)
    os.close(terminal)
    first, second = map(json.loads, done.stdout.splitlines())
    expected = f"<s> user w0 assistant {first['text']} user w1 assistant"
    assert spelled(second["prompt_tokens"]).split() == expected.split()


def test_logits_do_not_depend_on_batching(hvm, decoder):
    command = [hvm.program.with_name("check_batching"), decoder]
    report = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert report.returncode == 0, report.stdout + report.stderr
    assert "from 0 cached" not in report.stdout
    assert "after 0 preemptions" not in report.stdout


def test_the_example_gives_the_same_text(hvm, decoder):
    command = [hvm.program.with_name("generate_text"), decoder, "w0", "w3 w4"]
    lines = subprocess.run(command, capture_output=True, check=True, text=True).stdout.splitlines()
    answer = hvm.json("run", decoder, "--prompt=w3 w4", "--temperature=0", "--max-tokens=32")
    assert lines[1] == "w3 w4" + answer["text"]


def test_bench_reports_decoding(hvm, decoder):
    sizes = ("--prompt-tokens=20", "--max-tokens=100", "--batch=3", "--seconds=0")
    report = hvm.json("bench", decoder, *sizes)
    times = {"first_token_ms", "load_ms", "first_run_ms"}
    assert report.keys() == {"device", "runs", "decode_tokens_per_s", *times}
    assert "context of 128" in hvm.error("bench", decoder)


def test_perplexity_agrees_with_the_logits_of_each_prefix(hvm, decoder, tmp_path):
    ids = [9, 30, 7, 55, 9]
    (tmp_path / "text").write_bytes(b"\xef\xbb\xbf" + spelled(ids).encode() + b"\r\n")
    surprises = []
    for end in range(1, len(ids)):
        prompt = ("--prompt", spelled(ids[:end]), "--max-tokens=1", "--logits")
        logits = np.array(hvm.json("run", decoder, *prompt)["logits"][0])
        surprises.append(np.log(np.exp(logits).sum()) - logits[ids[end]])
    report = hvm.json("bench", decoder, "--perplexity=text")
    assert report["tokens"] == len(ids) - 1
    assert report["perplexity"] == pytest.approx(np.exp(np.mean(surprises)), rel=1e-4)


def test_perplexity_cuts_a_long_text_into_windows(hvm, decoder, tmp_path):
    period = [6 + i * i % 58 for i in range(CONTEXT - 2)]
    reports = []
    for windows in (1, 18):
        (tmp_path / "text").write_text(spelled(period * windows + period[:1]))
        reports.append(hvm.json("bench", decoder, "--perplexity=text"))
        assert reports[-1]["tokens"] == windows * len(period)
    assert reports[1]["perplexity"] == pytest.approx(reports[0]["perplexity"], rel=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [(None, "cannot read text"), (b"w0", "none to predict"), ("w0".encode("utf-16"), "UTF-8")],
)
def test_perplexity_needs_a_text(hvm, decoder, tmp_path, text, message):
    if text is not None:
        (tmp_path / "text").write_bytes(text)
    assert message in hvm.error("bench", decoder, "--perplexity=text")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--prompt", "w0 " * CONTEXT], "129 tokens, but the model's context holds 128"),
        (["--prompt=w0", "--kv-cache=100"], "budget is 100 bytes, but one page"),
        (["--prompt", "w0 " * 40, "--kv-cache=20KB"], "budget holds 32 tokens"),
        (["--prompt-ids=64"], "the model's ids are 0 to 63"),
        (["--prompt=w0", "--top-p=2"], "`top_p` is 2"),
        (["--text=w0"], "--text is for an encoder, but this is a decoder"),
        (["--output=out.npz"], "generates text and takes no tensors"),
    ],
)
def test_a_bad_request_is_named(hvm, decoder, flags, message):
    assert message in hvm.error("run", decoder, *flags)


def test_an_embedding_does_not_depend_on_batching(hvm, encoder):
    subprocess.run([hvm.program.with_name("check_batching"), encoder], check=True, timeout=600)


def test_an_encoder_refuses_long_text_unless_it_may_truncate(hvm, encoder):
    fitting = "w1 " * (CONTEXT - 1)
    embedding = hvm.json("run", encoder, "--text", fitting)["embedding"]
    assert len(embedding) == SIZES["hidden_size"]
    assert "129 tokens" in hvm.error("run", encoder, "--text", fitting + "w2")
    truncated = hvm.json("run", encoder, "--text", fitting + "w2", "--truncate")
    assert truncated["embedding"] == embedding
    assert "--prompt is for a decoder" in hvm.error("run", encoder, "--prompt=w0")
