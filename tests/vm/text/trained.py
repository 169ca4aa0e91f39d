"""Small tokenizers, trained on the spot, with the components that each family's real one has."""

import functools
import json

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

import strings

SPECIAL = ["<unk>", "<s>", "</s>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}%s| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BOS = processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 1)])
UNMARK = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]


def _train(model, trainer, **components):
    tokenizer = Tokenizer(model)
    for name, component in components.items():
        setattr(tokenizer, name, component)
    tokenizer.train_from_iterator(strings.varied(400, seed=1), trainer)
    tokenizer.add_tokens(
        [
            AddedToken("<think>", normalized=False),
            AddedToken("Déjà Vu", normalized=True),
            AddedToken("ing", single_word=True, normalized=False),
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
        ]
    )
    tokenizer.add_special_tokens(["<|end|>", "<|end|>!"])
    description = json.loads(tokenizer.to_str())
    # Byte tokens are an ordinary part of real vocabularies.
    added = description["added_tokens"]
    added[:] = [token for token in added if token["content"] not in BYTES]
    return description


def _byte_level(words, ignore_merges=False, **components):
    trainer = trainers.BpeTrainer(
        vocab_size=2000, special_tokens=SPECIAL, initial_alphabet=pre.ByteLevel.alphabet()
    )
    split = [pre.Split(Regex(words), "isolated"), pre.ByteLevel(False, use_regex=False)]
    components = {
        "pre_tokenizer": pre.Sequence(split),
        "decoder": decoders.ByteLevel(),
    } | components
    return _train(models.BPE(ignore_merges=ignore_merges), trainer, **components)


def _characters(byte_fallback=True, fuse_unk=True, **components):
    trainer = trainers.BpeTrainer(
        vocab_size=2000, special_tokens=SPECIAL + BYTES, limit_alphabet=200
    )
    model = models.BPE(unk_token="<unk>", fuse_unk=fuse_unk, byte_fallback=byte_fallback)
    return _train(model, trainer, **components)


def _unigram(byte_fallback, **components):
    trainer = trainers.UnigramTrainer(
        vocab_size=1500, special_tokens=SPECIAL + BYTES, unk_token="<unk>"
    )
    description = _train(models.Unigram(), trainer, **components)
    description["model"]["byte_fallback"] = byte_fallback
    return description


RECIPES = {
    "llama3": lambda: _byte_level(
        WORDS % "{1,3}",
        ignore_merges=True,
        post_processor=processors.Sequence([processors.ByteLevel(), BOS]),
    ),
    "qwen": lambda: _byte_level(WORDS % "", normalizer=norm.NFC()),
    "roberta_with_prefix_space": lambda: _byte_level(
        WORDS % "",
        pre_tokenizer=pre.ByteLevel(add_prefix_space=True),
        post_processor=processors.RobertaProcessing(("</s>", 2), ("<s>", 1)),
    ),
    "llama2": lambda: _characters(
        normalizer=norm.Sequence([norm.Prepend("▁"), norm.Replace(" ", "▁")]),
        post_processor=BOS,
        decoder=decoders.Sequence([*UNMARK, decoders.Strip(" ", 1, 0)]),
    ),
    "mistral": lambda: _characters(
        pre_tokenizer=pre.Metaspace(prepend_scheme="first", split=False),
        post_processor=BOS,
        decoder=decoders.Sequence([*UNMARK, decoders.Strip(" ", 1, 0)]),
    ),
    "gemma": lambda: _characters(
        normalizer=norm.Replace(" ", "▁"),
        pre_tokenizer=pre.Split(" ", "merged_with_previous"),
        post_processor=BOS,
        decoder=decoders.Sequence(UNMARK),
    ),
    "bpe_with_unknowns": lambda: _characters(
        byte_fallback=False,
        normalizer=norm.Sequence([norm.NFKD(), norm.StripAccents(), norm.Lowercase()]),
        pre_tokenizer=pre.Sequence(
            [
                pre.Split(Regex(r"\S+"), "removed", invert=True),
                pre.Punctuation("contiguous"),
                pre.Digits(),
                pre.Split("e", "merged_with_previous"),
            ]
        ),
    ),
    "word_piece": lambda: _train(
        models.WordPiece(unk_token="<unk>"),
        trainers.WordPieceTrainer(vocab_size=2000, special_tokens=SPECIAL, limit_alphabet=300),
        normalizer=norm.BertNormalizer(),
        pre_tokenizer=pre.BertPreTokenizer(),
        post_processor=processors.BertProcessing(("</s>", 2), ("<s>", 1)),
        decoder=decoders.WordPiece(),
    ),
    "unigram": lambda: _unigram(
        False,
        normalizer=norm.Sequence([norm.NFKC(), norm.Strip(), norm.Replace(Regex(" {2,}"), " ")]),
        pre_tokenizer=pre.Metaspace(),
        decoder=decoders.Metaspace(),
    ),
    "unigram_with_bytes": lambda: _unigram(
        True,
        normalizer=norm.NFD(),
        pre_tokenizer=pre.Metaspace(prepend_scheme="never"),
        decoder=decoders.Sequence(UNMARK),
    ),
}


@functools.cache
def tokenizer_json(name):
    return json.dumps(RECIPES[name](), ensure_ascii=False)
