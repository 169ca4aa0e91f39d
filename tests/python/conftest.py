import os
import shutil
from pathlib import Path

import pytest
import torch

import hidet_vm
from all_skipped import pytest_sessionfinish  # noqa: F401
from command_line import CommandLine
from hidet_vm._torch import checksums, report


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    os.environ["XDG_CACHE_HOME"] = str(folder)
    return folder


@pytest.fixture(scope="session")
def hvm(cache):
    """The program itself, and not the script that pip puts before it."""
    packaged = Path(hidet_vm.__file__).with_name("bin") / "hidet-vm"
    return CommandLine(packaged if packaged.exists() else shutil.which("hidet-vm"), cache)


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")
    return request.param


@pytest.fixture
def builds(monkeypatch):
    """Gains a member each time that a model is compiled."""
    calls = []
    real = hidet_vm._compile.compile

    def counted(*args, **options):
        if options.get("operators") != checksums.SOURCE:
            calls.append(options)
        real(*args, **options)

    monkeypatch.setattr(hidet_vm._compile, "compile", counted)
    return calls


@pytest.fixture(autouse=True)
def fresh_start(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    torch.manual_seed(0)
    torch.compiler.reset()
    report.once.cache_clear()
    with torch.no_grad():
        yield
