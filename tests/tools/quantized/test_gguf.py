"""GGUF files, beside the checkpoints that they stand for. The gguf package writes and unpacks."""

import copy
import re
import shutil
from pathlib import Path

import gguf
import numpy as np
import pytest
import transformers
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

import recorded
from tests.support import gguf_files
from tests.support import quantized_checkpoints as forms
from tests.support import tiny_checkpoints as tiny

OUTPUT = ("-o", "m.hvm", "--target=cpu")
FILE = Path("m.gguf")
WIDE = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 1}


def whole(config):
    config = copy.deepcopy(config)  # transformers writes its defaults into the nested settings.
    return {"head_dim": 16} | transformers.AutoConfig.for_model(**config).to_dict()


def weights_of(shapes):
    return {name: tiny.weight(name, shape) for name, shape in shapes.items()}


def convert(name, path=FILE, change=lambda tensors: tensors, **options):
    config = whole(tiny.FAMILIES[name])
    tensors = gguf_files.convert(config, weights_of(recorded.shapes(name)))
    return gguf_files.write(Path(path), config, change(tensors), **options)


def logits(hvm, source, target="cpu"):
    hvm.ok("compile", source, "-o", "m.hvm", f"--target={target}", "--dtype=f32")
    return np.array(hvm.json("run", "m.hvm", *forms.FLAGS)["logits"])


def wide_llama(hvm, kinds, target="cpu"):
    """Its logits from the floats that the gguf package makes of its blocks, and from those."""
    sizes = {64: 256}
    shapes = {
        name: [sizes.get(size, size) for size in shape]
        for name, shape in forms.recorded_shapes("awq").items()
    }
    config = forms.LLAMA | WIDE | {"head_dim": 64}
    shapes |= {name: [128, 256] for name in shapes if re.search("[kv]_proj", name)}
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 1)
    floats = weights_of(shapes)
    stored = dict(floats)
    for seed, (name, shape) in enumerate(shapes.items()):
        if kind := kinds.get(names.get_name(name, (".weight",)).split(".")[-2]):
            stored[name] = gguf_files.noise(kind, shape, seed)
            floats[name] = gguf.dequantize(stored[name], gguf_files.TYPES[kind])
    gguf_files.write(FILE, whole(config), gguf_files.convert(config, stored), kinds)
    return logits(hvm, forms.save(Path("floats"), config, floats)), logits(hvm, FILE, target)


@pytest.mark.parametrize(
    "name", ["llama", "llama-biases", "qwen2", "qwen3-128", "gemma", "gemma2-256", "gemma3-256"]
)
def test_an_architecture_matches_transformers(hvm, name):
    recorded.check(hvm, name, convert(name))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("mixtral", {"sliding_window": None}),
        ("gpt_oss", {"swiglu_limit": 7.0}),
        ("qwen2_moe", {"use_sliding_window": False, "decoder_sparse_step": 1}),
        ("qwen3_moe", {"mlp_only_layers": []}),
    ],
)
def test_a_mixture_is_the_checkpoint_that_it_was_made_from(hvm, name, settings):
    """GGUF has no key for these settings, and every layer there is a mixture."""
    config = tiny.FAMILIES[name] | settings
    shapes = {key: shape for key, shape in recorded.shapes(name).items() if ".0." not in key}
    shapes |= {key.replace(".1.", ".0."): shape for key, shape in shapes.items()}
    weights = weights_of(shapes)
    gguf_files.write(FILE, whole(config), gguf_files.convert(whole(config), weights))
    expected = logits(hvm, forms.save(Path("floats"), config, weights))
    np.testing.assert_allclose(logits(hvm, FILE), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("kind", gguf_files.BLOCK_TYPES)
def test_a_type_of_block_has_exactly_the_values_of_the_gguf_package(hvm, kind):
    np.testing.assert_array_equal(*wide_llama(hvm, {"token_embd": kind}))


def test_each_tensor_has_its_own_type_and_stays_packed(hvm, target):
    kinds = {"attn_q": "Q4_K", "attn_k": "Q4_K", "attn_v": "Q6_K"}
    kinds |= {"ffn_gate": "Q4_0", "ffn_up": "Q5_K"}
    expected, actual = wide_llama(hvm, kinds, target)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4)
    formats = re.findall(r"format=(\w+)", hvm.ok("inspect", "m.hvm", "--graph").stdout)
    assert set(formats) == {"u4_g32_f32_offset", "i8_g16_f32", "i8_g32_f32_offset"}


@pytest.mark.parametrize("kind", ["F16", "BF16"])
def test_two_byte_floats_are_read(hvm, kind):
    def narrow(tensors):
        stored = gguf.quantize(tensors["output.weight"], gguf_files.TYPES[kind])
        return tensors | {"output.weight": stored}

    def rounded(tensors):
        stored = narrow(tensors)["output.weight"]
        return tensors | {"output.weight": gguf.dequantize(stored, gguf_files.TYPES[kind])}

    actual = logits(hvm, convert("llama", change=narrow, kinds={"output": kind}))
    np.testing.assert_array_equal(actual, logits(hvm, convert("llama", change=rounded)))


def test_a_model_in_parts_is_found_by_any_part_or_by_its_folder(hvm):
    Path("folder").mkdir()
    convert("llama", "folder/m.gguf", part_tensors=8)
    Path("folder/mmproj-F16.gguf").touch()
    for source in ("folder", "folder/m-00002-of-00003.gguf"):
        recorded.check(hvm, "llama", source)
    Path("folder/m-00003-of-00003.gguf").unlink()
    assert "m-00003-of-00003.gguf: No such file" in hvm.error("compile", "folder", *OUTPUT)
    shutil.move("folder/m-00001-of-00003.gguf", FILE)
    assert "'split.count' is 3" in hvm.error("compile", FILE, *OUTPUT)


def test_a_file_is_compiled_again_only_when_it_changes(hvm):
    def run():
        done = hvm.ok("run", "blob", "--device=cpu", "--json", *forms.FLAGS)
        return "Compiling" in done.stderr

    convert("llama", "blob", metadata={"general.name": "first"})
    assert [run(), run()] == [True, False]
    convert("llama", "blob", metadata={"general.name": "other"})
    assert run()


TEXTS = (
    "Hello, wörld! It's 12345 o'clock,\n\n   they'll SAY. 日本語 🍞",
    " the<think> cat <|im_end|>sat  on themat",
)
LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
SPECIAL = ["<unk>", "<s>", "</s>", "<|im_end|>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]


def trained(kind):
    """A tokenizer, and the metadata that stands for it."""
    if kind == "llama":
        tokenizer = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
        tokenizer.normalizer = norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")])
        trainer = trainers.BpeTrainer(vocab_size=340, special_tokens=SPECIAL + BYTES)
    else:
        tokenizer = Tokenizer(models.BPE(ignore_merges=True))
        split = pre.Split(Regex(LLAMA3_WORDS), "isolated")
        tokenizer.pre_tokenizer = pre.Sequence([split, pre.ByteLevel(False, use_regex=False)])
        tokenizer.decoder = decoders.ByteLevel()
        alphabet = pre.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(
            vocab_size=340, special_tokens=SPECIAL, initial_alphabet=alphabet
        )
    tokenizer.train_from_iterator([TEXTS[0][:-5], "the cat sat on the mat 123 45"], trainer)
    tokenizer.add_tokens([AddedToken("<think>", normalized=False)])
    tokens = [tokenizer.id_to_token(i) for i in range(tokenizer.get_vocab_size())]
    types = dict.fromkeys(SPECIAL, 3) | dict.fromkeys(BYTES, 6) | {"<think>": 4}
    tokenizer.model.save(".")
    metadata = {
        "model": kind,
        "pre": "llama-bpe",
        "tokens": tokens,
        "token_type": [types.get(token, 1) for token in tokens],
        "scores": [-float(i) for i in range(len(tokens))],
        "merges": Path("merges.txt").read_text().split("\n")[1:-1],
        "bos_token_id": 1,
        "eos_token_id": 2,
    }
    return tokenizer, {f"tokenizer.ggml.{key}": value for key, value in metadata.items()}


@pytest.mark.parametrize("kind", ["llama", "gpt2"])
def test_the_tokenizer_and_the_chat_template_come_along(hvm, kind):
    def grown(tensors):
        names = ("token_embd.weight", "output.weight")
        return tensors | {name: tiny.weight(name, (352, 64)) for name in names}

    tokenizer, metadata = trained(kind)
    template = "{{ bos_token }}{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}"
    convert("llama", change=grown, metadata=metadata | {"tokenizer.chat_template": template})
    hvm.ok("compile", FILE, *OUTPUT)
    for text in TEXTS:
        answer = hvm.json("run", "m.hvm", "--prompt", text, "--max-tokens=1")
        assert answer["prompt_tokens"] == [1, *tokenizer.encode(text).ids]
    cat = tokenizer.token_to_id("c")
    flags = ("--chat", "--prompt", TEXTS[0], "--min-tokens=2", f"--logit-bias=3=200,{cat}=100")
    answer = hvm.json("run", "m.hvm", *flags)
    assert answer["prompt_tokens"] == [1, *tokenizer.encode(TEXTS[0]).ids, 3]
    assert (answer["text"], answer["finish"]) == ("cc", "end_token")


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"general.architecture": "rwkv7"}, '"rwkv7", but only these are read from GGUF: llama'),
        ({"general.type": "adapter"}, "only a whole model is compiled"),
        ({"llama.attention.clamp_kqv": 8.0}, "'llama.attention.clamp_kqv' is 8"),
        ({"llama.rope.dimension_count": 8}, "but a head has 16 features"),
        ({"llama.rope.scaling.type": "longrope"}, '"longrope", which is not supported'),
        ({"llama.pooling_type": 3}, "makes this decoder an embedder"),
        ({"llama.feed_forward_length": 32}, "the tensor 'blk.0.ffn_gate.weight' of"),
        ({"general.sampling.mirostat": 2}, "'general.sampling.mirostat' is 2"),
        ({"tokenizer.ggml.model": "t5", "tokenizer.ggml.tokens": ["a"]}, '"t5"'),
        ({"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.tokens": ["a"]}, "way to split words"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_named(hvm, metadata, message):
    assert message in hvm.error("compile", convert("llama", metadata=metadata), *OUTPUT)


def test_a_tensor_that_cannot_be_read_is_named(hvm):
    convert("llama", change=lambda old: old | {"blk.0.ssm_a.weight": np.ones(2, np.float32)})
    assert "is no known part of a llama model" in hvm.error("compile", FILE, *OUTPUT)
    blocks = {"output.weight": np.zeros((96, 66), np.uint8)}
    convert("llama", change=lambda old: old | blocks, kinds={"output": "IQ2_XXS"})
    assert "is IQ2_XXS, which is not supported" in hvm.error("compile", FILE, *OUTPUT)


def test_a_damaged_file_is_named(hvm):
    whole_file = convert("llama").read_bytes()
    for content, message in {
        whole_file[:-40]: "ends before the tensor",
        whole_file[:200]: "ends within its header",
        b"": "ends within its header",
        b"GGUF\0\0\0\3" + whole_file[8:]: "big-endian",
        b"GGUF\4\0\0\0" + whole_file[8:]: "its version is 4",
        b"version https://git-lfs.github.com/spec/v1": "git lfs pull",
    }.items():
        FILE.write_bytes(content)
        assert message in hvm.error("compile", FILE, *OUTPUT)
    assert "No such file" in hvm.error("compile", "missing/m.gguf", *OUTPUT)
