"""A checkpoint says where answers end. tests/vm/text has the rest about tokenizers."""

import json
from pathlib import Path

import released


def test_a_chat_but_no_raw_prompt_ends_at_the_tokenizers_eos(hvm, tmp_path):
    def answer(*flags):
        return hvm.json("run", "m.hvm", "--temperature=0", "--max-tokens=6", *flags)

    def compile_with(settings):
        (tmp_path / "llama/tokenizer_config.json").write_text(json.dumps(settings))
        hvm.ok("compile", tmp_path / "llama", "-o", "m.hvm", "--target=cpu")

    released.write_llama(tmp_path / "llama")
    compile_with({})
    whole = answer("--chat", "--prompt=Z")
    assert whole["finish"] == "length"
    end = whole["tokens"][2]

    compile_with({"eos_token": released.TOKENS[end]})
    cut = answer("--chat", "--prompt=Z")
    assert cut["finish"] == "end_token"
    assert cut["tokens"] == whole["tokens"][: whole["tokens"].index(end) + 1]
    ids = ",".join(map(str, whole["prompt_tokens"]))
    assert answer(f"--prompt-ids={ids}")["tokens"] == whole["tokens"]


def test_the_checkpoints_stop_strings_end_an_answer(hvm):
    def answer(settings):
        (folder / "generation_config.json").write_text(json.dumps(settings))
        hvm.ok("compile", folder, "-o", "m.hvm", "--target=cpu")
        return hvm.json("run", "m.hvm", "--temperature=0", "--max-tokens=6", "--prompt=hi")

    released.write_llama(folder := Path("llama"))
    whole = answer({})["text"]
    cut = answer({"stop_strings": [whole[-1]]})
    assert (cut["finish"], cut["text"]) == ("stop_string", whole[: whole.index(whole[-1])])
