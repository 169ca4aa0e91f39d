"""What agents send reaches the model, whatever its template would refuse, drop or misplace."""

import json

import pytest

import formats
from formats import FORMATS, PARROT, QUESTION, SPECIALS, TOOLS
from protocols import prompt_of, tokens_of
from tests.support import serving_client

# The others take only lists of parts, as for images.
TEMPLATES = [
    path.stem
    for path in sorted(formats.REAL.glob("*.jinja"))
    if not path.stem.startswith(("idefics", "smolvlm", "llava")) and "training" not in path.stem
]
# As pydantic writes a nested model, an optional one that is recursive, and a Literal.
NESTED = {
    "type": "object",
    "properties": {
        "stop": {"anyOf": [{"$ref": "#/$defs/Stop"}, {"type": "null"}], "default": None},
        "speed": {"type": "integer", "enum": [1, 2], "default": 1},
    },
    "$defs": {
        "Stop": {
            "type": "object",
            "properties": {"harbour": {"type": "string"}, "next": {"$ref": "#/$defs/Stop"}},
        }
    },
}


def function(name, **fields):
    return {"type": "function", "function": {"name": name} | fields}


def history(first="Kyoto", second="Lagos", name="weather", reasoning="Hm."):
    """As agents send: two system messages, reasoning beside text and calls, and long ids."""
    ids = ["call_0123456789abcdef", "toolu_1"]
    calls = [
        {"id": id} | function(name, arguments=json.dumps({"city": city}))
        for id, city in zip(ids, (first, second), strict=True)
    ]
    return [
        {"role": "system", "content": "Be brief."},
        {"role": "developer", "content": "Be kind."},
        QUESTION,
        {"role": "assistant", "content": "So.", "reasoning": reasoning, "tool_calls": calls},
        {"role": "tool", "tool_call_id": ids[0], "content": "Hail"},
        {"role": "tool", "tool_call_id": ids[1], "content": "Sleet"},
    ]


@pytest.fixture(scope="module")
def templates(program, model, tmp_path_factory):
    """Serves one model under the name of each real template."""
    flags = ["--threads=1", "--kv-cache=2MB", "--max-sequences=1"]
    for name in TEMPLATES:
        flags += [f"{name}={model('noise')}", f"--chat-template={name}={formats.REAL / name}.jinja"]
    log = tmp_path_factory.mktemp("templates") / "log"
    with serving_client.serve(program, log, *flags) as server:
        yield server


@pytest.mark.parametrize("name", TEMPLATES)
def test_no_real_template_loses_a_tool_a_call_or_a_message(templates, name):
    def lost(messages, wanted):
        tools = [*TOOLS, function("bare"), function("sail", parameters=NESTED)]
        prompt = prompt_of(templates, name, messages, tools)
        return [text for text in wanted if text not in prompt]

    told = ["Be brief.", "Be kind.", "The forecast", "bare", "harbour"]
    assert lost(history(), [*told, "Kyoto", "Lagos", "Hail", "Sleet"]) == []
    turns = [("user", "Oslo"), ("assistant", ""), ("user", "Bern"), ("user", "Doha")]
    turns += [("assistant", "Riga"), ("assistant", "Suva"), ("system", "Baku"), ("user", "Lima")]
    more = [{"role": role, "content": text} for role, text in turns]
    assert lost(history() + more, ["Sleet", *(text for _, text in turns)]) == []


@pytest.mark.parametrize("name", [name for name in TEMPLATES if name.startswith("gemma4")])
def test_text_beside_a_call_does_not_end_gemmas_turn(templates, name):
    prompt = prompt_of(templates, name, history())
    assert prompt.index("So.") < prompt.index("Hail")
    assert not prompt.endswith("<turn|>\n")


def test_a_template_that_shows_a_response_format_gets_it(templates):
    schema = {"type": "json_schema", "json_schema": {"name": "a", "schema": NESTED}}
    prompt = prompt_of(templates, "mistral_large_4_v2", [QUESTION], [], response_format=schema)
    assert "harbour" in prompt


@pytest.mark.parametrize("name", ["old_mistral", "granite", "lfm2", "described"])
def test_earlier_calls_are_in_the_format_that_the_model_writes(parrots, name):
    made = [("weather", {"city": "Kyoto"}), ("weather", {"city": "Lagos"})]
    written = FORMATS[name].reply(made).removeprefix(FORMATS[name].text).strip()
    prompt = prompt_of(parrots, name, [*history(), {"role": "user", "content": "And?"}])
    assert written.replace("'", '"') in prompt
    assert "And?" in prompt


@pytest.mark.parametrize("name", FORMATS)
def test_no_tool_call_or_reasoning_can_spell_a_control_token(parrots, name):
    controls = {PARROT.ids[token] for token in SPECIALS}

    def spelled(text):
        tools = [function("f", description=text)]
        tokens = tokens_of(parrots, name, history(text, text, text, text), tools)
        return [token for token in tokens if token in controls]

    assert spelled(" ".join(SPECIALS)) == spelled("harmless")
