import importlib.metadata
import json
import resource
import subprocess
from pathlib import Path

import pytest

from all_skipped import pytest_sessionfinish  # noqa: F401

ROOT = Path(__file__).parents[3]
REAL_TEMPLATES = Path(importlib.metadata.distribution("trl").locate_file("trl/chat_templates"))
FAMILIES = ("llama", "qwen", "gemma", "mistral", "smollm")


def pytest_addoption(parser):
    parser.addoption("--probe", type=Path, default=ROOT / "build/tests/text_probe")
    parser.addoption("--strings", type=int, default=300, help="how many for each tokenizer")
    parser.addoption("--all-templates", action="store_true", help="every one that trl keeps")


def pytest_generate_tests(metafunc):
    if "real_template" in metafunc.fixturenames:
        files = sorted(REAL_TEMPLATES.glob("*.jinja"))
        if not metafunc.config.option.all_templates:
            files = [f for f in files if f.name.startswith(FAMILIES) and "training" not in f.name]
        metafunc.parametrize("real_template", files, ids=[file.stem for file in files])


def cap():
    """The cap on processor time only turns a hang into a failure."""
    resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))


@pytest.fixture
def probe(pytestconfig, tmp_path):
    """Gives the answers to requests about a tokenizer, template or folder; see probe.cc."""

    def ask(kind, source, requests, capped=False):
        file = source if isinstance(source, Path) else tmp_path / kind
        if file is not source:
            file.write_bytes(source if isinstance(source, bytes) else source.encode())
        command = [pytestconfig.option.probe, kind, file]
        answers = subprocess.check_output(
            command, input=json.dumps(requests).encode(), preexec_fn=cap if capped else None
        )
        return json.loads(answers)

    return ask
