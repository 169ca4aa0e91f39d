"""Keys, limits, slow and departing clients, metrics, the log, and how the server ends."""

import json
import os
import re
import signal
import socket
import subprocess
import sys

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families

import wire
from command_line import ROOT, write_model
from tests.support import serving_client
from wire import ENDLESS

TEXT = "/v1/completions"
SPIN = "/v2/models/spin/infer"
BRIEF = {"prompt": "a", "max_tokens": 2, "ignore_eos": True}


def is_idle(server):
    pages = server.metric("hvm_kv_pages")
    return (server.metric("hvm_kv_pages_free"), server.metric("hvm_queue_requests")) == (pages, 0)


def is_refused(server):
    try:
        wire.connect(server).close()
    except ConnectionError:
        return True
    return False


def test_the_key_guards_all_but_probes_and_the_page(start, model):
    with start(model("noise"), env=os.environ | {"HVM_API_KEY": "sesame"}) as server:
        assert openai.OpenAI(base_url=f"{server.url}/v1", api_key="sesame").models.list().data
        for key in ("sesam", "sesamesesame", "Sesame"):
            with pytest.raises(openai.AuthenticationError, match="key is missing or wrong"):
                openai.OpenAI(base_url=f"{server.url}/v1", api_key=key).models.list()
        assert "API key" in wire.post(server, "/v2/models/noise/infer", bytes(10**7), 401)["error"]
        for path in ("/", "/health", "/v2/health/live", "/v2/health/ready", "/metrics"):
            assert wire.send(server, "GET", path).status == 200
    assert "sesame" not in server.log.read_text()


def test_a_full_queue_answers_429_and_leavers_free_everything(start, model):
    with start(model("noise"), "--max-queue=2", "--max-sequences=1") as server:
        running = wire.begin(server, ENDLESS | {"stream": True, "n": 2})
        wire.wait_until(lambda: server.metric("hvm_generated_tokens_total") > 0)
        queued = wire.begin(server, ENDLESS | {"n": 2})
        wire.wait_until(lambda: server.metric("hvm_queue_requests") == 2)
        response = wire.send(server, "POST", TEXT, BRIEF)
        assert (response.status, response.getheader("Retry-After")) == (429, "1")
        assert "--max-queue" in json.loads(response.data)["error"]["message"]
        assert "holds 2" in wire.post(server, TEXT, BRIEF | {"n": 3}, 400)["error"]["message"]
        queued.close()
        running.close()
        wire.wait_until(lambda: is_idle(server))
        assert server.metric("hvm_generated_tokens_total") < 4 * ENDLESS["max_tokens"]
        assert server.metric(f'hvm_requests_total{{route="{TEXT}",status="499"') == 2
        for _ in range(20):  # An answered request has given back its places.
            wire.post(server, TEXT, BRIEF | {"n": 2})


def test_each_decoder_has_its_own_budget(start, model):
    with start(model("noise"), model("qwen"), "--kv-cache=1MiB", "--kv-cache=qwen=2MiB") as server:
        pages = server.metric('hvm_kv_pages{model="noise"')
        assert server.metric('hvm_kv_pages{model="qwen"') == 2 * pages
        cards = json.loads(server.get("/v1/models"))["data"]
        assert [card["max_model_len"] for card in cards] == [1024, 2048]
        nearly_full = ENDLESS | {"prompt": [1] * 1020, "n": 1}
        assert wire.post(server, TEXT, nearly_full)["usage"]["total_tokens"] == 1024
        error = wire.post(server, TEXT, ENDLESS | {"prompt": [1] * 1024}, 400)["error"]
        assert error["code"] == "context_length_exceeded"


def test_sizes_are_limited(start, model):
    with start(model("noise"), "--max-body=1KB") as server:
        body = json.dumps(BRIEF).encode()
        wire.post(server, TEXT, body.ljust(1000))
        wire.post(server, TEXT, iter([body[:5], body[5:]]))
        for large in (body.ljust(1001), bytes(10**7), iter([bytes(600)] * 2)):
            assert "limit of 1000 bytes" in wire.post(server, TEXT, large, 413)["error"]["message"]
        error = wire.post(server, TEXT, body, 431, {"Cookie": "a" * 40000})["error"]
        assert "headers exceed" in error["message"]


def test_slow_clients_are_dropped_and_hold_up_no_other(start, model):
    with start(model("noise"), "--timeout=1") as server:
        silent = wire.connect(server)
        in_head = wire.send_bytes(server, b"POST /v1/comp")
        in_body = wire.send_bytes(server, wire.head(TEXT, 100) + b"{")
        # Half a million tokens: a stream that ended within the timeout would count as answered.
        deaf = wire.begin(server, ENDLESS | {"stream": True, "logprobs": 20, "n": 128})
        assert wire.read_all(silent) == ""
        for client in (in_head, in_body):
            assert re.match("HTTP/1.1 408.*within 1 seconds", wire.read_all(client), re.DOTALL)
        wire.post(server, TEXT, BRIEF)
        wire.wait_until(
            lambda: server.metric(f'hvm_requests_total{{route="{TEXT}",status="408"') == 2
        )
        wire.wait_until(lambda: is_idle(server))
        deaf.close()


def test_the_forms_of_http(server):
    def exchange(data):
        return wire.read_all(wire.send_bytes(server, data))

    body = json.dumps(BRIEF | {"model": "noise", "stream": True}).encode()
    last = b"HEAD /health/?a=b HTTP/1.1\r\nConnection: close\r\n\r\n"
    pipelined = exchange((wire.head(TEXT, len(body)) + body) * 2 + last)
    assert (pipelined.count("HTTP/1.1 200 OK"), pipelined.count("data: [DONE]")) == (3, 2)
    assert pipelined.endswith("Content-Length: 15\r\n\r\n")
    old = exchange(wire.head(TEXT, len(body)).replace(b"HTTP/1.1", b"HTTP/1.0") + body)
    assert re.search(r"\r\n\r\ndata: .*\n\ndata: \[DONE]\n\n$", old, re.DOTALL)
    for garbage in (b"hello\r\n\r\n", wire.head(TEXT, -1), wire.head(TEXT, 1, "Content-Length: 2")):
        assert re.match("HTTP/1.1 400.*not valid HTTP", exchange(garbage), re.DOTALL)

    client = wire.connect(server)
    client.sendall(wire.head(TEXT, len(body), "Expect: 100-continue", "Connection: close"))
    assert client.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.sendall(body)
    assert "data: [DONE]" in wire.read_all(client)


def test_metrics_count_and_the_log_has_one_line_without_the_prompt(start, model, tmp_path):
    link = tmp_path / 'ça "va".v2.hvm'
    link.symlink_to(model("noise"))
    with start(link) as server:
        assert wire.send(server, "GET", "/v1/models/%C3%A7a%20%22va%22.v2").status == 200
        for _ in range(2):
            wire.post(server, TEXT, BRIEF | {"prompt": "secret" * 20, "max_tokens": 5})
        wire.post(server, TEXT, BRIEF | {"n": "secret"}, 400)
        families = text_string_to_metric_families(server.get("/metrics"))
        samples = [sample for family in families for sample in family.samples]
    values = {sample.name: sample.value for sample in samples}
    assert {sample.labels.get("model") for sample in samples} == {None, 'ça "va".v2'}
    assert values["hvm_time_to_first_token_seconds_count"] == 2
    assert values["hvm_time_between_tokens_seconds_bucket"] == 8
    assert (values["hvm_prompt_tokens_total"], values["hvm_generated_tokens_total"]) == (242, 10)
    assert 0 < values["hvm_prefix_hit_tokens_total"] <= 120
    assert values["hvm_queue_waiting"] == values["hvm_queue_running"] == 0
    log = server.log.read_text()
    assert re.findall(rf"Z 127.0.0.1 POST {TEXT} (\d+) ", log) == ["200", "200", "400"]
    assert log.count(" prompt_tokens=121 ") == log.count(" completion_tokens=5\n") == 2
    assert log.count(" field=n\n") == 1
    assert "secret" not in log


def test_sigterm_finishes_what_was_accepted_and_takes_no_more(start, model):
    with start(model("noise"), "--drain=100") as server:
        idle, uploading = wire.connect(server), wire.connect(server)
        body = json.dumps(BRIEF).encode()
        uploading.sendall(wire.head(TEXT, len(body)))
        stream = wire.begin(server, BRIEF | {"stream": True, "max_tokens": 999, "logprobs": 0})
        wire.wait_until(lambda: server.metric("hvm_generated_tokens_total") > 0)
        server.process.terminate()
        wire.wait_until(lambda: is_refused(server))
        assert wire.read_all(idle) == ""
        uploading.sendall(body)
        assert wire.read_all(uploading).startswith("HTTP/1.1 200 OK\r\nConnection: close")
        assert wire.read_all(stream).count("data: ") == 1000
        assert server.process.wait(wire.PATIENCE) == 0


@pytest.mark.parametrize(("drain", "second_signal"), [(0, False), (999, True)])
def test_draining_ends_when_its_time_is_up_or_at_a_second_signal(
    start, model, drain, second_signal
):
    with start(model("noise"), f"--drain={drain}") as server:
        stream = wire.begin(server, ENDLESS | {"stream": True, "n": 128})
        wire.wait_until(lambda: server.metric("hvm_generated_tokens_total") > 0)
        server.process.terminate()
        wire.wait_until(lambda: is_refused(server))
        if second_signal:
            server.process.send_signal(signal.SIGINT)
        assert server.process.wait(wire.PATIENCE) == 0
        assert "[DONE]" not in wire.read_all(stream)


def spin(trips):
    count = {"name": "trips", "datatype": "INT64", "shape": [], "data": [trips]}
    return {"inputs": [count, {"name": "x", "datatype": "FP32", "shape": [1], "data": [0]}]}


def begin_endless_run(server):
    client = wire.begin(server, spin(10**12), SPIN)
    wire.wait_until(lambda: server.metric("hvm_batches_total") == 1)
    return client


def test_a_run_stops_when_its_client_leaves(start, model):
    with start(model("spin")) as server:
        begin_endless_run(server).close()
        assert wire.post(server, SPIN, spin(1))["outputs"][0]["data"] == [1]


@pytest.mark.parametrize(("drain", "second_signal"), [(0, False), (999, True)])
def test_the_end_of_draining_stops_a_run(start, model, drain, second_signal):
    with start(model("spin"), f"--drain={drain}") as server, begin_endless_run(server):
        server.process.terminate()
        wire.wait_until(lambda: is_refused(server))
        if second_signal:
            server.process.terminate()
        assert server.process.wait(wire.PATIENCE) == 0


def test_a_log_that_nobody_reads_is_dropped_and_counted(program, model, tmp_path):
    os.mkfifo(log := tmp_path / "log")
    with (
        os.fdopen(os.open(log, os.O_RDONLY | os.O_NONBLOCK), "rb"),
        serving_client.serve(program, log, model("spin")) as server,
    ):
        request = f"GET /{'a' * 200} HTTP/1.1\r\n\r\n".encode()
        for _ in range(20):
            client = wire.send_bytes(server, request * 100 + b"GET / HTTP/1.0\r\n\r\n")
            assert wire.read_all(client).count("HTTP/1.1 404") == 100
        assert server.metric("hvm_log_lines_dropped_total") > 0


def test_recompiling_its_file_does_not_disturb_it(start, hvm, tmp_path):
    def compile_adding(n):
        weight = f"<float[64] w = {{{', '.join([str(n)] * 64)}}}>"
        graph = f"m (float[1] x) => (float[64] y) {weight} {{ y = Add(x, w) }}"
        return hvm.compile_text(tmp_path, graph)

    def answer(server):
        body = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [10]}]}
        return wire.post(server, "/v2/models/model/infer", body)["outputs"][0]["data"]

    with start(compile_adding(1)) as server:
        file = compile_adding(2)
        assert answer(server) == [11] * 64
    with start(file) as server:
        assert answer(server) == [12] * 64


def test_a_fault_of_the_gpu_fails_health_and_then_the_process(start, hvm, pytestconfig, tmp_path):
    if pytestconfig.option.failing_gpu is None:
        pytest.skip("--failing-gpu is not given")
    source = write_model(tmp_path / "m.onnx", "m (float[1] x) => (float[1] y) { y = Relu(x) }")
    hvm.ok("compile", source, "-o", tmp_path / "m.hvm", "--target=sm_90")
    preload = {"LD_PRELOAD": str(pytestconfig.option.failing_gpu.absolute())}
    with start(tmp_path / "m.hvm", env=os.environ | preload) as server:
        assert wire.send(server, "GET", "/health").status == 200
        # A stopping server waits for requests that have begun, so these cannot come too late.
        paths = ("/health", "/v2/health/live", "/v2/health/ready", "/v2/models/m/ready")
        probes = [wire.send_bytes(server, f"GET {path} HTTP/1.1\r\n".encode()) for path in paths]
        wire.wait_until(lambda: wire.is_all_read(server))
        body = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [1]}]}
        assert "error 700" in wire.post(server, "/v2/models/m/infer", body, 500)["error"]
        for probe in probes:
            probe.sendall(b"Connection: close\r\n\r\n")
        for path, probe in zip(paths, probes, strict=True):
            assert wire.read_all(probe).startswith("HTTP/1.1 503"), path
        assert server.process.wait(wire.PATIENCE) == 1
    assert "error: the server has stopped: " in server.log.read_text()


def test_a_mistake_in_the_command_is_named(hvm, model):
    def error(*words, status=1):
        return hvm.error("serve", *words, status=status)

    noise = model("noise")
    assert "absent.hvm" in error("absent.hvm", "--port=0")
    assert "two models would be named 'noise'" in error(noise, noise, "--port=0")
    assert "none is named 'nose'" in error(noise, "--port=0", "--kv-cache=nose=1GB")
    assert "noise: the KV cache's budget is 9 bytes" in error(noise, "--port=0", "--kv-cache=9")
    for flag in ("--kv-cache=much", "--kv-cache=0", "--api-key=", "--port=70000", "--timeout=0"):
        assert flag.split("=")[0] in error(noise, flag, status=2)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in error(noise, f"--port={taken.getsockname()[1]}")


def bench(script, program, *arguments):
    command = [sys.executable, "-m", f"bench.{script}", f"--program={program}", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_a_crowd_that_is_short_of_pages_gets_the_answers_of_each_alone(program, model):
    bench(
        "accuracy.soak", program, model("noise"), "--seconds=1", "--kv-cache=256KiB", "--threads=1"
    )


def test_the_load_generator_reports_its_rows(program, model):
    sizes = ("--clients=8", "--prompt-tokens=16", "--max-tokens=16", "--prefix-tokens=256")
    rows = ("--rows", "throughput", "prefix", "pause", "--long-tokens=1500", "--others=2")
    report = bench("speed.serving", program, model("noise"), *sizes, *rows, "--threads=1")
    assert "for 16 requests" in report
    assert "with 256 tokens cached" in report
    assert "while the prompt took" in report
