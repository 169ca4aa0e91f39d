"""One request in each of the three protocols, and its answer in one form, whole or streamed."""

import json
import re
from dataclasses import dataclass, field

import jiter

import wire
from formats import FUNCTIONS, QUESTION, TOOLS
from parrot import DISTANCE


@dataclass
class Answer:
    reasoning: str = ""
    text: str = ""
    calls: list = field(default_factory=list)  # Each is a name and the arguments' text.
    finish: str = ""
    pieces: int = field(default=0, compare=False)  # Of the calls' arguments.

    def parsed_calls(self):
        return [(name, json.loads(arguments)) for name, arguments in self.calls]


def events(server, path, body):
    response = wire.send(server, "POST", path, body | {"stream": True})
    assert response.status == 200, response.data
    return [json.loads(data) for data in re.findall(rb"^data: ({.*)", response.data, re.M)]


def chat(server, body, streams, functions=FUNCTIONS):
    tools = [{"type": "function", "function": function} for function in functions]
    path, body = "/v1/chat/completions", {"messages": [QUESTION], "tools": tools} | body
    answer = Answer()
    for event in events(server, path, body) if streams else [wire.post(server, path, body)]:
        (choice,) = event["choices"]
        message = choice["delta" if streams else "message"]
        answer.reasoning += message.get("reasoning", "")
        answer.text += message.get("content") or ""
        for call in message.get("tool_calls", []):
            if "id" in call:
                answer.calls.append([call["function"]["name"], ""])
            answer.calls[call.get("index", -1)][1] += call["function"]["arguments"]
            answer.pieces += 1
        answer.finish = choice["finish_reason"]
    return answer


def responses(server, body, streams, functions=FUNCTIONS):
    tools = [{"type": "function"} | function for function in functions]
    path, body = "/v1/responses", {"input": [QUESTION], "tools": tools} | body
    if "max_tokens" in body:
        body["max_output_tokens"] = body.pop("max_tokens")

    def summary(response):
        answer = Answer(finish=response["status"])
        for item in response["output"]:
            if "call_id" in item:
                answer.calls.append([item["name"], item.get("arguments", item.get("input"))])
            elif item["type"] == "reasoning":
                answer.reasoning += item["content"][0]["text"]
            else:
                answer.text += item["content"][0]["text"]
        return answer

    if not streams:
        return summary(wire.post(server, path, body))
    answer = Answer()
    for event in events(server, path, body):
        kind = event["type"].removeprefix("response.")
        if kind == "output_item.added" and "call_id" in event["item"]:
            answer.calls.append([event["item"]["name"], ""])
        elif kind == "reasoning_text.delta":
            answer.reasoning += event["delta"]
        elif kind == "output_text.delta":
            answer.text += event["delta"]
        elif kind.endswith(".delta"):
            answer.calls[-1][1] += event["delta"]
            answer.pieces += 1
    answer.finish = event["response"]["status"]
    assert answer == summary(event["response"])
    return answer


def messages(server, body, streams, functions=FUNCTIONS):
    """Here arguments are an object, so their text is Python's."""
    tools = [{"input_schema": function["parameters"]} | function for function in functions]
    path, body = "/v1/messages", {"messages": [QUESTION], "tools": tools} | body
    answer = Answer()

    def add(block):
        answer.reasoning += block.get("thinking", "")
        answer.text += block.get("text", "")
        if block["type"] == "tool_use":
            answer.calls.append([block["name"], "" if streams else json.dumps(block["input"])])
        elif "partial_json" in block:
            answer.calls[-1][1] += block["partial_json"]
            answer.pieces += 1

    if not streams:
        message = wire.post(server, path, body)
        for block in message["content"]:
            add(block)
        answer.finish = message["stop_reason"]
        return answer
    for event in events(server, path, body):
        if event["type"] in ("content_block_start", "content_block_delta"):
            add(event.get("content_block") or event["delta"])
        elif event["type"] == "message_delta":
            answer.finish = event["delta"]["stop_reason"]
    for call in answer.calls:  # As Anthropic's client reads them.
        call[1] = json.dumps(jiter.from_json(call[1].encode(), partial_mode=True))
    return answer


# Each with what it calls an answer that ends in calls.
PROTOCOLS = {chat: "tool_calls", responses: "completed", messages: "tool_use"}


def both_ways(protocol, server, body, functions=FUNCTIONS):
    """Returns the streamed answer, which must be the whole one."""
    streamed = protocol(server, body, True, functions)
    assert streamed == protocol(server, body, False, functions)
    return streamed


def dictating(model, script, **fields):
    variables = {"script_token": script}
    settings = {"model": model, "temperature": 0, "max_tokens": DISTANCE}
    return settings | {"chat_template_kwargs": variables} | fields


def tokens_of(server, model, messages, tools=TOOLS, **fields):
    body = {"messages": messages, "tools": tools} | fields
    unscripted = {"model": model, "chat_template_kwargs": {"script_token": ""}}
    return wire.post(server, "/tokenize", body | unscripted)["tokens"]


def prompt_of(server, model, messages, tools=TOOLS, **fields):
    tokens = tokens_of(server, model, messages, tools, **fields)
    return wire.post(server, "/detokenize", {"model": model, "tokens": tokens})["prompt"]
