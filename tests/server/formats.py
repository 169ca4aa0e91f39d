"""Each format of calls: a chat template that has it, and a reply in it, cut into tokens.

Where a template writes calls, the reply is what Jinja makes of a message under that template.
"""

import importlib.metadata
import json
import random
import re
from dataclasses import dataclass, replace
from pathlib import Path

from transformers.utils.chat_template_utils import render_jinja_template

from parrot import PAD, Parrot

REAL = Path(importlib.metadata.distribution("trl").locate_file("trl/chat_templates"))
SPECIALS = re.findall(
    r"\S+",
    """<think> </think> <tool_call> </tool_call> <arg_key> </arg_key> <arg_value> </arg_value>
    <|observation|> [THINK] [/THINK] [TOOL_CALLS] [ARGS] <|channel|> <|message|> <|end|>
    [CALL_ID] <|start|> <|constrain|> <|call|> <|channel> <channel|> <|tool_call>
    <tool_call|> <|"|> <|tool_response> <|tool_call|> <|tool_call_start|> <|tool_call_end|>
    <|python_tag|> <function_calls> </function_calls> <|im_start|> <|im_end|>""",
)

# Its properties are in alphabetical order, which is how Gemma writes them.
WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string", "description": "Where"},
        "code": {"type": "string"},
        "days": {"type": "array", "items": {"$ref": "#/$defs/Day"}},
        "id": {"type": "integer"},
        "scale": {"anyOf": [{"enum": ["C", "F"], "type": "string"}, {"type": "null"}]},
    },
    "required": ["city", "days"],
    "$defs": {
        "Day": {
            "type": "object",
            "properties": {"name": {"type": "string"}, "rain": {"type": "number"}},
            "required": ["name", "rain"],
        }
    },
}
FUNCTIONS = [
    {"name": "weather", "description": "The forecast", "parameters": WEATHER},
    {"name": "time", "description": "Now", "parameters": {"type": "object", "properties": {}}},
]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
ARGUMENTS = {
    "city": 'Zü "東京"\n🍞 <b>{\\',
    "code": "8001",
    "days": [{"name": "a, b", "rain": 0.5}],
    "id": 123456789012345678901234567890,
    "scale": "C",
}
CALLS = [("weather", ARGUMENTS), ("time", {})]
QUESTION = {"role": "user", "content": "Is it raining?"}
REASONING, TEXT = "Is 1 < 2?\nYes.", "Let me look."

# Two families that trl lacks, reduced to how they write tools and calls.
OLD_MISTRAL = """{% for m in messages %}
{%- if m.role == 'user' and not loop.first and loop.previtem.role == 'tool' %}
{{- raise_exception('Roles must alternate') }}
{%- elif m.role == 'user' %}[AVAILABLE_TOOLS]{{ tools | tojson }}[INST]{{ m.content }}[/INST]
{%- elif m.tool_calls %}[TOOL_CALLS] [{% for call in m.tool_calls %}
{%- if call.id | length != 9 %}{{ raise_exception('An id has 9 characters') }}{% endif %}
{{- dict(call.function, id=call.id) | tojson }}{{ ', ' if not loop.last }}{% endfor %}]</s>
{%- else %}{{ m.content }}{% endif %}{% endfor %}"""
GRANITE = """<|start_of_role|>available_tools<|end_of_role|>{{ tools | tojson }}
{%- for m in messages %}<|start_of_role|>{{ m.role }}<|end_of_role|>{{ m.content }}{% endfor %}"""


@dataclass
class Format:
    template: str
    start: str  # What comes just before the reply, in a prompt.
    end: str  # And just after it.
    reasoning: str = REASONING
    text: str = TEXT
    calls: int = 2
    written_as: str = ""  # A template that writes the reply, if this one writes no calls.
    header: str = ""  # What comes before a reply's text.

    def source(self):
        is_real = self.template.isidentifier()
        return (REAL / f"{self.template}.jinja").read_text() if is_real else self.template

    def reply(self, made=None):
        """With the calls that are `made`, or else the usual ones."""
        made = made or CALLS[: self.calls]
        if self.written_as:
            return replace(self, template=self.written_as, written_as="").reply(made)
        calls = [
            {"id": f"call0000{i}", "type": "function", "function": {"name": name, "arguments": a}}
            for i, (name, a) in enumerate(made)
        ]
        message = {"role": "assistant", "content": self.text, "tool_calls": calls}
        if self.reasoning:
            message |= dict.fromkeys(("reasoning_content", "thinking"), self.reasoning)
        (prompt,), _ = render_jinja_template(
            [[QUESTION, message]], TOOLS, chat_template=self.source(), eos_token="</s>"
        )
        after = prompt.split(QUESTION["content"])[1].split(self.start, 1)[1]
        return after.split(self.end)[0]


CHATML = ("<|im_start|>assistant\n", "<|im_end|>")
GRANITE_REPLY = """{{ messages[0].content }}(<|tool_call|>
{{- messages[1].tool_calls | map(attribute='function') | list | tojson }}</s>"""
DESCRIBED_REPLY = """{{ messages[0].content }}({% for call in messages[1].tool_calls %}
Call: {{ call.function | tojson }}{{ '\\n' if not loop.last }}{% endfor %}</s>"""
DESCRIBED_HEADER = "Answer: "
FORMATS = {
    "hermes": Format("qwen3", *CHATML),
    "qwen_coder": Format("qwen3_coder", *CHATML, reasoning=""),
    "llama": Format("llama3_1", "<|end_header_id|>\n\n", "<|eot_id|>", "", "", calls=1),
    "mistral": Format("mistral_medium_3_5", "[/INST]", "</s>"),
    "old_mistral": Format(OLD_MISTRAL, "[/INST]", "</s>", "", ""),
    "harmony": Format(
        "gptoss",
        "<|start|>assistant",
        "<|call|>",
        text="",
        calls=1,
        header="<|channel|>final<|message|>",
    ),
    "gemma": Format("gemma4_v5", "<|turn>model\n", "<|tool_response>", text=""),
    "glm": Format("glm4moe", "<|assistant|>\n", "<|observation|>"),
    "lfm2": Format("lfm2", *CHATML, reasoning="", written_as="lfm2_v2"),
    "granite": Format(GRANITE, "(", "</s>", "", "", written_as=GRANITE_REPLY),
    "olmo": Format("olmo3_instruct", CHATML[0], "</s>", reasoning=""),
    "described": Format(
        "smollm2", "(", "</s>", "", "", calls=1, written_as=DESCRIBED_REPLY, header=DESCRIBED_HEADER
    ),
}
SEEDS = range(2)


MARKER = re.compile(f"({'|'.join(map(re.escape, SPECIALS))})")


def tokens_of(text, seed):
    """Pieces of 1 to 8 bytes. With an odd seed the markers are special tokens, and else text."""
    generator, tokens = random.Random(seed), []
    for span in MARKER.split(text) if seed % 2 else [text]:
        rest = b"" if span in SPECIALS else span.encode()
        tokens += [span] if span in SPECIALS else []
        while rest:
            size = generator.randint(1, 8)
            tokens.append(rest[:size])
            rest = rest[size:]
    return tokens


CUTS = {
    (name, seed): tokens_of(reply, seed)
    for name, reply in ((name, each.reply()) for name, each in FORMATS.items())
    for seed in SEEDS
}
PARROT = Parrot((t for tokens in CUTS.values() for t in tokens if isinstance(t, bytes)), SPECIALS)


def bytes_and_markers(text):
    spans = MARKER.split(text)
    tokens = ([s] if s in SPECIALS else [bytes([b]) for b in s.encode()] for s in spans)
    return [token for some in tokens for token in some]


def spelled(text, prompts_end=""):
    """A script for any text, with its markers as special tokens and the rest byte by byte."""
    script = PARROT.script(bytes_and_markers(text))
    return script.removesuffix(PAD * len(bytes_and_markers(prompts_end))) + prompts_end


RESULT = "Rain, at 12 degrees"
REPORT = {"city": "Zürich", "degrees": 12}


def admitted(reply):
    """Without what no constraint admits: old Mistral's ids, and LFM2's single quotes."""
    return re.sub(r', "id": "call\d+"', "", reply).replace("'", '"')


def template(name):
    """The format's own. A request's `script_token`, unless it is empty, takes the prompt's place.

    Without one the model acts as an agent's would. It asks for the weather, and once it has the
    result it reports, by a tool if there is one for that.
    """
    form = replace(FORMATS[name], text="")
    calls = {"weather": {"city": "Zürich"}, "final_result": REPORT, "Report": REPORT}
    report = json.dumps(REPORT)
    said = {tool: spelled(admitted(form.reply([(tool, a)]))) for tool, a in calls.items()}
    return (
        "{% set seen = [messages, tools] | tojson %}{% if not script_token %}"
        + form.source()
        + "{% endif %}{% if script_token is defined %}{{ script_token }}"
        + f"{{% elif '{RESULT}' not in seen %}}{said['weather']}"
        + f"{{% elif 'final_result' in seen %}}{said['final_result']}"
        + f"{{% elif 'Report' in seen %}}{said['Report']}"
        + f"{{% elif '{DESCRIBED_HEADER}' in seen %}}{spelled(form.header + report)}"
        + f"{{% else %}}{spelled(form.header.removesuffix(DESCRIBED_HEADER) + report)}{{% endif %}}"
    )
