"""Requests to each endpoint, for the models of stand_ins.h."""

import itertools
import json

import chats

CHAT, TEXT = "POST /v1/chat/completions", "POST /v1/completions"
SPEECH = "Hé, 東京! END"
CALLS = {
    "qwen": 'So.\n<tool_call>\n{"name": "time", "arguments": {"a": "}"}}\n</tool_call><tool',
    "llama3": '<think></think><|python_tag|>{"name": "time", "parameters": "{}"};{"name":"time"}',
}
SETTINGS = [
    {},
    {"stream": True, "stream_options": {"include_usage": True}, "n": 2, "return_token_ids": True},
    {"temperature": 0.5, "top_p": 0.9, "top_k": 4, "min_p": 0.1, "seed": 1, "stop": ["END", "京"]},
    {"repetition_penalty": 1.5, "presence_penalty": 1, "frequency_penalty": -1, "logit_bias": {}},
    {"logit_bias": {"7": -1}, "min_tokens": 1, "stop_token_ids": [33], "cache_salt": "a"},
    {"max_tokens": 20, "ignore_eos": True, "skip_special_tokens": False, "stream": True},
]
DATATYPES = {"bool": "BOOL", "f16": "FP16", "bf16": "BF16", "f32": "FP32", "f64": "FP64"} | {
    f"{letter}{bits}": f"{name}{bits}"
    for letter, name in (("i", "INT"), ("u", "UINT"))
    for bits in (8, 16, 32, 64)
}


def completions():
    chat = {"model": "qwen", "messages": chats.CHATS[0]}
    for settings in SETTINGS:
        yield CHAT, chat | settings, "", SPEECH
        yield CHAT, chat | settings | {"logprobs": True, "top_logprobs": 2}, "", SPEECH
        for prompt in ({"prompt": "a", "logprobs": 1}, {"prompt": [[1, 2], [3]], "echo": True}):
            yield TEXT, {"model": "llama3"} | prompt | settings, "", SPEECH
    yield CHAT, chat | {"stream": True}, "x-leave: 1", SPEECH
    for messages in chats.CHATS:
        yield CHAT, chat | {"messages": messages, "chat_template_kwargs": {"cue": 1}}, "", "a"
    for model, speech in CALLS.items():
        for fields in ({"stream": True}, {"parallel_tool_calls": False, "tool_choice": "auto"}):
            yield CHAT, chat | {"model": model, "tools": chats.TOOLS} | fields, "", speech


def conversations():
    schema = {"type": "object"}
    items = [
        {"role": "user", "content": [{"type": "input_text", "text": "a"}]},
        {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "b"}]},
        {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
        {"type": "custom_tool_call_output", "call_id": "1", "output": "c"},
    ]
    tools = [{"type": "custom", "name": "time"}, {"type": "function", "name": "f"}]
    call = {"type": "tool_use", "id": "1", "name": "time", "input": {}}
    turns = [
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "a"}, call]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "b"}]},
    ]
    anthropic = {"messages": turns, "tools": [{"name": "time", "input_schema": schema}]}
    anthropic |= {"model": "qwen", "system": "c", "stop_sequences": ["END"]}
    for speech, stream in itertools.product((SPEECH, CALLS["qwen"]), (False, True)):
        fields = {"model": "qwen", "stream": stream}
        said = "<think>a</think>" + speech
        yield "POST /v1/responses", fields | {"input": items, "tools": tools}, "", said
        yield "POST /v1/messages", fields | anthropic, "", said
    yield "POST /v1/messages/count_tokens", anthropic
    yield "POST /tokenize", {"model": "qwen", "messages": chats.CHATS[0]}
    yield "POST /detokenize", {"model": "qwen", "tokens": [97, 256]}


def passages():
    for texts in ("é", ["a", "b c" * 30], [257, 2, 256], [[257, 256], [257, 1, 256]] * 3):
        yield "POST /v1/embeddings", {"input": texts, "truncate": True, "dimensions": 2}
    yield "POST /v1/embeddings", {"model": "embed", "input": "a", "encoding_format": "base64"}
    documents = {"documents": ["a", {"text": "b"}], "top_n": 1, "return_documents": True}
    yield "POST /v1/rerank", {"model": "rerank", "query": "q"} | documents


def inferences():
    for model, datatype in DATATYPES.items():
        data = [True, False] if model == "bool" else [0.5, -2.0] if "f" in model else [0, 100]
        tensor = {"name": "x", "datatype": datatype, "shape": [1, 2]}
        path = f"POST /v2/models/{model}/infer"
        yield path, {"id": "a", "inputs": [tensor | {"data": [data]}], "outputs": [{"name": "y"}]}
        size = 2 if model == "bool" else int(model.lstrip("biuf")) // 4
        head = json.dumps(
            {
                "inputs": [tensor | {"parameters": {"binary_data_size": size}}],
                "parameters": {"binary_data_output": size == 4},
            }
        )
        yield path, head + "\1" * size, f"inference-header-content-length: {len(head)}"
    tensor = {"name": "x", "datatype": "UINT8", "shape": [2], "data": [1, 2]}
    output = {"name": "y", "parameters": {"binary_data": True}}
    yield "POST /v2/models/loop/versions/1/infer", {"inputs": [tensor], "outputs": [output]}


def requests():
    yield from (*completions(), *conversations(), *passages(), *inferences())
    for path in ("", "health", "metrics", "v1/models", "v1/models/%71wen", "v2", "v2/models/embed"):
        yield f"GET /{path}", "", "authorization: Bearer key\ncontent-encoding: identity"
    yield "GET /v2", "", "host: [::1]:80\norigin: http://b\nx-api-key: key"
    yield "OPTIONS /v2", "", "host: a\norigin: http://b\naccess-control-request-method: GET"
    yield ("HEAD /v2/models/loop/ready",)


def connections():
    """The bytes of a connection, and the sizes of the pieces in which they arrive."""
    post = "POST /v1/completions?a=b HTTP/1.1\r\nHost: a\r\n"
    messages = [
        "GET /health HTTP/1.1\r\nAccept-Encoding: a\r\nAccept-Encoding: b,\r\n c\r\n\r\n",
        "GET http://a:1/v2 HTTP/1.0\r\nConnection: keep-alive\r\nExpect: 100-continue\r\n\r\n",
        post + "Content-Length: 2\r\n\r\n{}\r\n",
        post + "Transfer-Encoding: chunked\r\n\r\n1;a=b\r\n{\r\n01\r\n}\r\n0\r\nA: b\r\n\r\n",
    ]
    for first, second in itertools.product(messages, repeat=2):
        yield first + second, "\0\3\x20"


def replies():
    properties = {"s": {"type": ["string", "null"]}, "n": {"$ref": "#/$defs/N"}, "e": {"enum": [1]}}
    schema = {"properties": properties, "required": ["n"], "$defs": {"N": {"type": "array"}}}
    call = '{"name": "f", "arguments": {"s": "é\\ud83c\\udf5e\\n", "n": [1.5, true]}}'
    texts = {
        '<tool_call>{"name"': f"<think>a</think>b <tool_call>{call}</tool_call>"
        '<tool_call>\n{"name": "h", "arguments": {"input": "a"}}\n</tool_call>',
        '{"name":"weather","parameters":{"city"': f"<|python_tag|>{call}; {call}",
        "[TOOL_CALLS][": f"[TOOL_CALLS] [{call}, {call}]",
        "[THINK][ARGS]": "[THINK]a[/THINK][TOOL_CALLS]fg[CALL_ID]1[ARGS]{}",
        "<tool_call><function=": "<function=f>\n<parameter=s>\nNone\n</parameter>\n"
        "<parameter=n>\n[1]\n</parameter>\n</function>\n</tool_call>",
        "</arg_key><arg_value>": "<tool_call>f<arg_key>e</arg_key><arg_value>1</arg_value>"
        "</tool_call><|observation|>",
        "<|start|>assistant<|channel|>to=functions.": "<|channel|>analysis<|message|>a<|end|>"
        "<|start|>assistant<|channel|>commentary to=functions.f json<|message|>{}<|call|>",
        "<|turn>model<|tool_call>call:": "<|channel>thought\na<channel|>"
        '<|tool_call>call:f{s:<|"|>a<|"|>,n:[{b:null}]}<tool_call|>',
        "<|tool_call_start|>": "<|tool_call_start|>[f(s='\\x41', n=(True,)), fg()]"
        "<|tool_call_end|>",
    }
    for (signs, text), cuts in itertools.product(texts.items(), ("0", "13")):
        yield signs, text, cuts, schema
