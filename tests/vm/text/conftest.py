import json
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
ALL_SKIPPED = 77  # CTest reports this exit code as a skipped test.


def pytest_addoption(parser):
    parser.addoption("--probe", type=Path, default=ROOT / "build/tests/text_probe")
    parser.addoption("--strings", type=int, default=300, help="how many for each tokenizer")
    parser.addoption("--all-templates", action="store_true", help="every one that trl keeps")


def pytest_sessionfinish(session, exitstatus):
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus == 0 and outcomes.get("skipped") and not outcomes.get("passed"):
        session.exitstatus = ALL_SKIPPED


@pytest.fixture
def probe(pytestconfig, tmp_path):
    """Gives the answers to requests about one tokenizer or template; see probe.cc."""

    def ask(kind, source, requests):
        file = tmp_path / kind
        file.write_bytes(source if isinstance(source, bytes) else source.encode())
        command = [pytestconfig.option.probe, kind, file]
        answers = subprocess.check_output(command, input=json.dumps(requests).encode())
        return json.loads(answers)

    return ask
