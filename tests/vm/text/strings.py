"""Seeded text that mixes scripts, code, odd spacing and arbitrary characters."""
# ruff: noqa: RUF001

import random
import unicodedata

PHRASES = [
    "The quick brown fox doesn't jump; it's tired, and WE'LL wait. I'd say they've won!",
    "Tokenization is unbelievably counterintuitive , is n't it ? do not ask .",
    "for (int i = 0; i < n; ++i) {\n\tsum += a[i] * 0x1F;  // total\r\n}",
    'def f(x):\n    return {"key": [1.5e-3, None]}\n\n\n        pass',
    "https://example.org/a_b?q=1&r=%20 user@example.org #tag $1,234,567.89 2024-02-29",
    "Déjà vu: naïve façade, Ångström, Straße, İstanbul, ǅ, ﬁne, œuvre, Tiếng Việt",
    "ΟΔΥΣΣΕΥΣ ταξίδεψε. Съешь ещё этих мягких булок.",
    "今天天气很好。東京でラーメンを食べた。ｶﾞｷﾞ ＡＢＣ１２３ 𠮷野家 한국어 문장입니다",
    "مرحباً بالعالم ١٢٣ ﷺ שָׁלוֹם नमस्ते दुनिया क्षि สวัสดีครับ น้ำ ᠮᠣᠩ\u180eᠭᠣᠯ",
    "😀 👍🏽 👩\u200d👩\u200d👧 🇯🇵 ❤\ufe0f 1\ufe0f\u20e3 🦜",
    "½ ² Ⅻ ① ™ ㎏ … — “quoted” «so» ¿qué? ∑x≤∞ ▁ ## ##ing Ġ <0x41> \ufffd",
]
SPACES = [*" \t\n\r\v\f\0\x1c\x7f\x85\xa0\xad\u2003\u200b\u2028\u3000\ufeff", "  ", "\r\n", " \n "]


def _character(rng):
    """One of Unicode 3.2, since the libraries on each side know different later versions."""
    while True:
        character = chr(rng.randrange(rng.choice([0x80, 0x800, 0x3400, 0x10000, 0x20000])))
        category = unicodedata.ucd_3_2_0.category(character)
        if category not in ("Cn", "Cs") and category == unicodedata.category(character):
            return character


def _part(rng, tokens):
    phrase = rng.choice(PHRASES)
    start = rng.randrange(len(phrase))
    excerpt = phrase[start : start + rng.randrange(1, 60)]
    makers = [
        lambda: excerpt,
        lambda: " ".join(rng.choices(phrase.split(), k=rng.randrange(1, 8))),
        lambda: rng.choice([str.upper, str.lower, str.title])(excerpt),
        lambda: unicodedata.normalize("NFD", excerpt),
        lambda: "".join(rng.choices(SPACES, k=rng.randrange(1, 4))),
        lambda: " ",
        lambda: "".join(_character(rng) for _ in range(rng.randrange(1, 8))),
        lambda: phrase[start] * rng.choice([2, 3, 5, 17, 101]),
        lambda: str(rng.randrange(10 ** rng.randrange(1, 12))),
        lambda: rng.choice(tokens or ["<s>"])[: rng.choice([None, None, -1])],
    ]
    return rng.choice(makers)()


def varied(count, tokens=(), seed=0):
    """`tokens` are mixed in, whole and cut short."""
    rng = random.Random(seed)
    texts = ["", " ", *PHRASES]
    while len(texts) < count:
        texts.append("".join(_part(rng, tokens) for _ in range(rng.randrange(1, 9))))
    return texts
