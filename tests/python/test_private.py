"""PyTorch's private names."""

import importlib
import re
from pathlib import Path

import pytest
import torch

import hidet_vm
from hidet_vm._torch import private


def test_one_module_holds_them():
    pattern = re.compile(r"\b(?:torch|aten)(?:\.\w+)*(?:\.| import )_[a-zA-Z]\w*")
    sources = set(Path(hidet_vm.__file__).parent.rglob("*.py")) - {Path(private.__file__)}
    assert len(sources) > 10
    assert [name for file in sources for name in pattern.findall(file.read_text())] == []


def test_a_pytorch_that_lacks_one_is_named(monkeypatch):
    monkeypatch.delattr(torch._C, "_is_any_autocast_enabled")
    message = f"PyTorch {torch.__version__} has no torch._C._is_any_autocast_enabled"
    with pytest.raises(hidet_vm.Error, match=re.escape(message) + ".* tested with PyTorch 2.11"):
        importlib.reload(private)
