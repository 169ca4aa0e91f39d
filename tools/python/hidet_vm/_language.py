"""Text generation and embedding."""

import ctypes
import dataclasses
import json
import numbers
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from hidet_vm import _abi, _arrays, _interrupts
from hidet_vm._errors import Error
from hidet_vm._executor import Canceller, heeding, views_of
from hidet_vm._fork import Locked
from hidet_vm._model import Model

Json = Mapping[str, Any]
Finish = Literal["end_token", "stop_string", "length", "cancelled", "failed"]
_FINISHES: tuple[Finish | None, ...] = (
    None,
    "end_token",
    "stop_string",
    "length",
    "cancelled",
    "failed",
)
_ECHO_PROMPT, _ECHO_PROMPT_ONLY = 1, 2
# In the order of hvm_constraint_kind, which begins at 1.
_CONSTRAINTS = ("json_object", "json_schema", "regex", "grammar", "choices", "structural_tag")


@dataclasses.dataclass(frozen=True)
class Token:
    id: int
    text: str  # Whole characters, perhaps none.
    log_probability: float  # NaN for the first token of an echoed prompt.


class Generation(Locked):
    """An answer on its way. Iterating streams it, and dropping it cancels it."""

    def __init__(self, handle: _abi.Handle, generator: "Generator") -> None:
        super().__init__()
        self._handle = handle
        self._generator = generator  # Freeing it would cancel this.
        self._tokens: list[Token] = []
        count = ctypes.c_size_t()
        prompt = _abi.runtime().hvm_generation_get_prompt(handle, ctypes.byref(count))
        self.prompt_tokens: list[int] = prompt[: count.value]

    def __iter__(self) -> Iterator[Token]:
        """Gives each token from the first, as soon as it is ready."""
        index = 0
        while (token := self._token(index)) is not None:
            yield token
            index += 1

    @property
    def text(self) -> str:
        """Waits for the whole answer, as `tokens` does."""
        return "".join(token.text for token in self)

    @property
    def tokens(self) -> list[int]:
        return [token.id for token in self]

    @property
    def finish(self) -> Finish | None:
        """Why it ended. None until the last token has been read."""
        with self._lock:
            finish: int = _abi.runtime().hvm_generation_get_finish(self._handle)
        return _FINISHES[finish]

    def cancel(self) -> None:
        _abi.runtime().hvm_generation_cancel(self._handle)

    def _token(self, index: int) -> Token | None:
        with self._lock:
            if index == len(self._tokens):
                found = ctypes.POINTER(_abi.Token)()
                with _interrupts.calling(self.cancel):
                    _abi.runtime().hvm_generation_next(self._handle, 1, ctypes.byref(found))
                if not found:
                    return None
                token = found.contents
                text = token.text.data[: token.text.size].decode(errors="replace")
                self._tokens.append(Token(token.id, text, token.log_probability))
            return self._tokens[index]


class Generator:
    """Generates with a decoder, and batches the requests of all the threads that share it.

    It owns a KV cache. An option that is 0 takes the default of hvm_generator_options.
    `chat_template` is Jinja source that replaces the model's own.
    """

    def __init__(
        self,
        model: Model,
        *,
        cache_bytes: int = 0,
        max_sequences: int = 0,
        max_step_tokens: int = 0,
        chat_template: str | None = None,
    ) -> None:
        library = _abi.runtime()
        options = _abi.GeneratorOptions(
            cache_bytes=cache_bytes,
            max_sequences=max_sequences,
            max_step_tokens=max_step_tokens,
            threads=model._threads,
            chat_template=_abi.String.of(chat_template),
        )
        create, free = library.hvm_generator_create, library.hvm_generator_free
        self._handle = _abi.Handle(create, free, model._handle, ctypes.byref(options))

    def generate(
        self,
        prompt: str | Sequence[int] | Sequence[Json],
        *,
        max_tokens: int | None = None,
        stop: str | Sequence[str] = (),
        seed: int | None = None,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repetition_penalty: float | None = None,
        presence_penalty: float | None = None,
        frequency_penalty: float | None = None,
        tools: Sequence[Json] | None = None,
        template_variables: Json | None = None,
        logit_bias: Mapping[int, float] | None = None,
        echo: bool = False,
        scope: str | None = None,
        json_object: bool = False,
        json_schema: Json | str | None = None,
        regex: str | None = None,
        grammar: str | None = None,
        choices: Sequence[str] | None = None,
        structural_tag: Json | str | None = None,
        reasoning: tuple[str, str] | None = None,
        **sampling: float | None,
    ) -> Generation:
        """Queues text, token ids or chat messages, and returns at once.

        Any of the library's sampling options may be given by name, such as `min_tokens`. One that
        is left as None is the model's own, and no seed means a new one. With `echo`, the prompt's
        tokens come first, and `max_tokens` may be 0.

        One of `json_object`, `json_schema`, `regex`, `grammar`, `choices` and `structural_tag` may
        constrain the answer, after any reasoning. `reasoning` gives other markers than <think>'s.
        """
        if max_tokens is not None and max_tokens < (0 if echo else 1):
            raise Error(f"`max_tokens` is {max_tokens}; give 1 or more, or None for no limit")
        settings = _settings(
            temperature=temperature,
            top_k=top_k,
            top_p=top_p,
            min_p=min_p,
            repetition_penalty=repetition_penalty,
            presence_penalty=presence_penalty,
            frequency_penalty=frequency_penalty,
            **sampling,
        )
        biases = _biases(logit_bias or {})
        forms = (json_object or None, json_schema, regex, grammar, choices, structural_tag)
        constraint = _constraint(dict(zip(_CONSTRAINTS, forms, strict=True)), reasoning)
        is_chat = len(prompt) > 0 and isinstance(prompt[0], Mapping)
        stops = [_abi.String.of(text) for text in ([stop] if isinstance(stop, str) else stop)]
        request = _abi.Request(
            **({"messages": _json(list(prompt))} if is_chat else _text_or_tokens(prompt)),
            tools=_json(tools),
            template_variables=_json(template_variables),
            seed=secrets.randbits(64) if seed is None else seed,
            max_tokens=max_tokens or 0,
            stop_strings=(_abi.String * len(stops))(*stops),
            stop_string_count=len(stops),
            settings=(_abi.Setting * len(settings))(*settings),
            setting_count=len(settings),
            logit_biases=(_abi.LogitBias * len(biases))(*biases),
            logit_bias_count=len(biases),
            echo=(_ECHO_PROMPT_ONLY if max_tokens == 0 else _ECHO_PROMPT) if echo else 0,
            scope=_abi.String.of(scope),
            constraint=None if constraint is None else ctypes.pointer(constraint),
        )
        library = _abi.runtime()
        submit, free = library.hvm_generator_submit, library.hvm_generation_free
        return Generation(_abi.Handle(submit, free, self._handle, ctypes.byref(request)), self)


class Encoder(Locked):
    """Embeds or scores text. Threads may share it; their runs take turns."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        library = _abi.runtime()
        options = ctypes.byref(_abi.ExecutorOptions(threads=model._threads))
        create, free = library.hvm_encoder_create, library.hvm_encoder_free
        self._handle = _abi.Handle(create, free, model._handle, options)

    def encode(
        self,
        passages: Sequence[str | tuple[str, str] | Sequence[int]],
        *,
        truncate: bool = False,
        canceller: Canceller | None = None,
    ) -> npt.NDArray[np.float32]:
        """A row for each text, pair of texts or list of token ids: its embedding or its scores."""
        if isinstance(passages, str):
            raise Error("`passages` is one string; put it in a list")
        structs = [_abi.Passage(**_passage(each), truncate=truncate) for each in passages]
        array = (_abi.Passage * len(structs))(*structs)
        library = _abi.runtime()
        with self._lock, heeding(canceller, library.hvm_encoder_set_canceller, self._handle):
            outputs = _abi.Handle(
                library.hvm_encoder_run, library.hvm_tensors_free, self._handle, array, len(array)
            )
        rows: npt.NDArray[np.float32] = _arrays.adopt(views_of(outputs)[0], None)
        return rows


def _json(value: object) -> _abi.String:
    return _abi.String.of(None if value is None else json.dumps(value, ensure_ascii=False))


def _settings(**given: float | None) -> list[_abi.Setting]:
    """The library checks the names and the values."""
    return [
        _abi.Setting(name.encode(), value) for name, value in given.items() if value is not None
    ]


def _constraint(forms: Mapping[str, Any], reasoning: tuple[str, str] | None) -> _abi.Struct | None:
    given = {name: form for name, form in forms.items() if form is not None}
    if len(given) > 1:
        raise Error(f"give one constraint, not {' and '.join(f'`{name}`' for name in given)}")
    if not given:
        return None
    name, form = given.popitem()
    if name == "choices" and isinstance(form, str):
        raise Error("`choices` is one string; put it in a list")
    choices = [_abi.String.of(choice) for choice in form] if name == "choices" else []
    begin, end = reasoning or (None, None)
    return _abi.Constraint(
        kind=_CONSTRAINTS.index(name) + 1,
        text=_abi.String.of(form) if isinstance(form, str) else _json(None if choices else form),
        choices=(_abi.String * len(choices))(*choices),
        choice_count=len(choices),
        reasoning_begin=_abi.String.of(begin),
        reasoning_end=_abi.String.of(end),
    )


def _biases(logit_bias: Mapping[int, float]) -> list[_abi.LogitBias]:
    tokens = _abi.integers(ctypes.c_int32, logit_bias, "a token of `logit_bias`")
    return [_abi.LogitBias(*entry) for entry in zip(tokens, logit_bias.values(), strict=True)]


def _passage(passage: Sequence[Any]) -> dict[str, object]:
    if not isinstance(passage, str) and [type(part) for part in passage] == [str, str]:
        return {"text": _abi.String.of(passage[0]), "pair": _abi.String.of(passage[1])}
    return _text_or_tokens(passage)


def _text_or_tokens(prompt: Sequence[Any]) -> dict[str, object]:
    if isinstance(prompt, str):
        return {"text": _abi.String.of(prompt)}
    if isinstance(prompt, bytes):
        raise Error("the text is bytes; decode it")
    ids = prompt.tolist() if hasattr(prompt, "tolist") else prompt
    for token in ids:
        if not isinstance(token, numbers.Integral) or not 0 <= int(token) < 2**31:
            raise Error(f"{token!r} is not a token id")
    return {"tokens": (ctypes.c_int32 * len(ids))(*ids), "token_count": len(ids)}
