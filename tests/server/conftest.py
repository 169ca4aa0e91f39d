import functools
import os
from pathlib import Path

import httpx2
import huggingface_hub
import openai
import pytest

import formats
import served_models
from command_line import DIGITS, ROOT, CommandLine
from tests.support import serving_client

SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 bfloat16 float double"
GRAPHS = {
    "lookup": """lookup (float[rows, 3] table, int64[n] index) => (float[n, 3] rows, float total) {
        rows = Gather(table, index)
        total = ReduceSum<keepdims = 0>(table)
    }""",
    "spin": """spin (int64 trips, float[1] x) => (float[1] y) {
        y = Loop<body = body (int64 i, bool go, float[1] a) => (bool again, float[1] b) {
            again = Identity(go)
            b = Cos(a)
        }>(trips, "", x)
    }""",
    "fill": """fill (int64[1] size) => (float[n] y) {
        y = ConstantOfShape<value = float[1] {0.123456}>(size)
    }""",
    "echo": "echo ({}) => ({}) {{ {} }}".format(
        ", ".join(f"{name}[n] in_{name}" for name in TYPES.split()),
        ", ".join(f"{name}[n] out_{name}" for name in TYPES.split()),
        " ".join(f"out_{name} = Identity(in_{name})" for name in TYPES.split()),
    ),
}


def pytest_addoption(parser):
    parser.addoption("--program", type=Path, default=ROOT / "build/bin/hidet-vm")
    parser.addoption("--compiler", type=Path, help="another hidet-vm, to compile the models with")
    parser.addoption("--torch-python", type=Path, help="a Python with PyTorch and lm-eval")
    parser.addoption("--failing-gpu", type=Path, help="the library from failing_gpu.cc")


@pytest.fixture(scope="session")
def program(pytestconfig):
    return pytestconfig.option.program.absolute()


@pytest.fixture(scope="session")
def hvm(pytestconfig, program, tmp_path_factory):
    cache = os.environ.get("XDG_CACHE_HOME") or tmp_path_factory.mktemp("cache")
    return CommandLine((pytestconfig.option.compiler or program).absolute(), cache)


@pytest.fixture(scope="session")
def model(hvm, tmp_path_factory):
    """Gives the file of a model, which is compiled when it is first asked for."""
    folder = tmp_path_factory.mktemp("models")

    @functools.cache
    def compiled(name):
        file = folder / f"{name}.hvm"
        if name in GRAPHS:
            return hvm.compile_text(folder, GRAPHS[name]).rename(file)
        if name == "digits":
            source = [DIGITS / "digits.onnx"]
        elif name == "parrot":
            formats.PARROT.write(folder / name)
            source = [folder / name, "--dtype=f32"]
        else:
            source = [folder / name, *served_models.write(folder / name, name)]
        hvm.ok("compile", *source, "-o", file, "--target=cpu")
        return file

    return compiled


@pytest.fixture
def start(program, tmp_path):
    """Starts a server of the test's own."""
    return functools.partial(serving_client.serve, program, tmp_path / "log", "--threads=1")


@pytest.fixture(scope="session")
def server(program, model, tmp_path_factory):
    names = ("noise", "qwen", "llama3", "embed", "rerank", "digits", *GRAPHS)
    log = tmp_path_factory.mktemp("server") / "log"
    flags = ("--threads=1", "--kv-cache=32MB", "--executors=2")
    with serving_client.serve(program, log, *map(model, names), *flags) as started:
        yield started


@pytest.fixture(scope="session")
def parrots(program, model, tmp_path_factory):
    """Serves the parrot under the name and the template of each format."""
    folder = tmp_path_factory.mktemp("parrots")
    flags = ["--threads=1", "--kv-cache=32MB"]
    for name in formats.FORMATS:
        (folder / name).write_text(formats.template(name))
        flags += [f"{name}={model('parrot')}", f"--chat-template={name}={folder / name}"]
    with serving_client.serve(program, folder / "log", *flags) as started:
        yield started


@pytest.fixture(scope="session")
def smollm_folder():
    names = ["*.json", "model.safetensors"]
    try:
        return huggingface_hub.snapshot_download(SMOLLM, allow_patterns=names)
    except (OSError, httpx2.TransportError, huggingface_hub.errors.HfHubHTTPError) as error:
        pytest.skip(f"the hub does not serve {SMOLLM}: {error}")


@pytest.fixture(scope="session")
def smollm(program, hvm, smollm_folder, tmp_path_factory):
    """Serves a real model, whose template knows nothing of tools."""
    folder = tmp_path_factory.mktemp("smollm")
    file = folder / "smollm.hvm"
    hvm.ok("compile", smollm_folder, "-o", file, "--target=cpu", "--dtype=f32")
    flags = ("--threads=1", "--kv-cache=256MB")
    with serving_client.serve(program, folder / "log", file, *flags) as started:
        yield started
    file.unlink()


@pytest.fixture(scope="session")
def client(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0) as made:
        yield made


@pytest.fixture(scope="session", autouse=True)
def no_proxy():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield
