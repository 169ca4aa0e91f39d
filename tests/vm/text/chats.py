"""Conversations in the forms that clients send."""

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "description": 'The "forecast" <now> & later, in °C.\nIt\'s free.',
            "parameters": {
                "type": "object",
                "properties": {
                    "city": {"type": "string", "description": "Such as Zürich or 東京"},
                    "unit": {"type": "string", "enum": ["C", "F"], "default": "C"},
                    "days": {"type": "array", "items": {"type": "integer"}, "description": "Ahead"},
                    "margin": {"type": ["number", "null"], "minimum": 1e-7, "description": ""},
                },
                "required": ["city"],
                "additionalProperties": False,
            },
        },
    },
    {
        "type": "function",
        "function": {
            "name": "time",
            "description": "Tells the time.",
            "parameters": {"type": "object", "properties": {}},
        },
    },
]


def _say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def _call(number, name, arguments):
    function = {"name": name, "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def _result(number, name, content):
    return _say("tool", content, name=name, tool_call_id=f"call0000{number}")


SYSTEM = _say("system", "Be brief. ")
QUESTION = _say("user", "  What's the weather in Zürich? 🌦 {{ x }}\n")
ANSWER = _say("assistant", "Rain.\n")
THANKS = _say("user", "Thanks!")
WEATHER = _call(1, "weather", {"city": "Zürich", "days": [1, 2], "margin": 0.5, "exact": True})
FORECAST = _result(1, "weather", '{"rain": true}')

CHATS = [
    [QUESTION],
    [SYSTEM, QUESTION],
    [SYSTEM, QUESTION, ANSWER, THANKS],
    [QUESTION, ANSWER],
    [QUESTION, THANKS],
    [_say("developer", "Be kind."), QUESTION],
    [QUESTION, _say("assistant", "<think>\nHmm.\n</think>\n\nRain."), THANKS, ANSWER],
    [QUESTION, _say("assistant", "Rain.", reasoning="Hmm.")],
    [_say("user", [{"type": "text", "text": "One. "}, {"type": "text", "text": "Two."}])],
    [SYSTEM, QUESTION, _say("assistant", "", tool_calls=[WEATHER]), FORECAST, ANSWER, THANKS],
    [QUESTION, _say("assistant", None, tool_calls=[WEATHER]), FORECAST],
    [QUESTION, _say("assistant", "", tool_calls=[_call(1, "time", "{}")]), FORECAST],
    [
        QUESTION,
        {"role": "assistant", "tool_calls": [WEATHER, _call(2, "time", {})]},
        FORECAST,
        _result(2, "time", "12:00"),
    ],
]
