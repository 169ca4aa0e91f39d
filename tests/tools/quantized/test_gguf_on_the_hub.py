"""GGUF by a hub name and a tag, from a mock."""

from pathlib import Path

import huggingface_hub
from test_gguf import OUTPUT, convert

import recorded
from mock_hub import MODEL
from test_hub import hub  # noqa: F401


def test_a_tag_chooses_among_a_repositorys_files(hvm, hub, monkeypatch):  # noqa: F811
    (hub.folder / "Q6_K").mkdir()
    convert("llama", hub.folder / "Q6_K/tiny-Q6_K.gguf", part_tensors=12)
    for other in ("tiny-Q6_K_L", "tiny-UD-Q6_K_XL", "tiny-BF16", "mmproj-F16"):
        (hub.folder / f"{other}.gguf").touch()
    recorded.check(hvm, "llama", f"{MODEL}:q6_k")
    part = "Q6_K/tiny-Q6_K-00002-of-00002.gguf"
    assert Path(huggingface_hub.try_to_load_from_cache(MODEL, part, "home/hub")).exists()
    message = hvm.error("compile", f"{MODEL}:F16", *OUTPUT)
    assert "has no GGUF model tagged F16" in message and "tiny-BF16.gguf" in message
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    recorded.check(hvm, "llama", f"{MODEL}:Q6_K@main")
    assert "the cached copy of" in hvm.error("compile", f"{MODEL}:BF16", *OUTPUT)
