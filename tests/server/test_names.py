"""What served models are called, and the settings that go by their names."""

import os
import shutil
from pathlib import Path
from urllib.parse import quote

import openai

import wire
from command_line import DIGITS


def test_a_source_answers_to_what_was_typed(hvm, start, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model("noise").with_suffix(""), "owner/chat")
    shutil.copy(model("lookup"), "lr=0.1.hvm")
    Path("short.jinja").write_text("{{ messages[0].content }}")
    digits = str(DIGITS / "digits.onnx")
    models = ("owner/chat", "owner/chat/2=owner/chat", digits, "lr=0.1.hvm", "a/b=lr=0.1.hvm")
    flags = ("--device=cpu", "--kv-cache=32MB", "--kv-cache=owner/chat=1MB")
    cache = os.environ | {"XDG_CACHE_HOME": str(hvm.cache)}
    with (
        start(*models, *flags, "--chat-template=owner/chat/2=short.jinja", env=cache) as server,
        openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused") as client,
    ):
        cards = {card.id: card for card in client.models.list()}
        assert list(cards) == ["owner/chat", "owner/chat/2", digits, "lr=0.1", "a/b"]
        assert cards["owner/chat"].max_model_len < cards["owner/chat/2"].max_model_len
        for name in cards:
            assert client.models.retrieve(name).id == name
            for spelled in (name, quote(name, safe="")):
                assert f'"id":"{name}"' in server.get(f"/v1/models/{spelled}")
        for name in (digits, "a/b"):
            assert f'"name":"{name}"' in server.get(f"/v2/models/{name}/versions/1/ready")
        table = {"name": "table", "datatype": "FP32", "shape": [1, 3], "data": [1, 2, 3]}
        index = {"name": "index", "datatype": "INT64", "shape": [1], "data": [0]}
        answer = wire.post(server, "/v2/models/a/b/infer", {"inputs": [table, index]})
        assert answer["outputs"][1]["data"] == [6]
        assert wire.send(server, "GET", "/v1/models/owner/other").status == 404

        def prompt_tokens(name):
            messages = [{"role": "user", "content": "?"}]
            answer = client.chat.completions.create(model=name, messages=messages, max_tokens=1)
            return answer.usage.prompt_tokens

        assert prompt_tokens("owner/chat/2") == 1 < prompt_tokens("owner/chat")
