"""Compiling by hub name, from a mock."""

import hashlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import _tree_cache
from safetensors.numpy import load_file, save_file

import recorded
from mock_hub import MODEL, MockHub, serving
from tests.support import tiny_checkpoints as tiny

COMPILE = ("compile", "-o", "m.hvm", "--target=cpu")


@pytest.fixture(autouse=True)
def hub(in_own_folder, tmp_path, monkeypatch):
    hub = MockHub(recorded.write("llama", tmp_path / "served"))
    with (
        serving(hub.answer) as hub.address,
        serving(hub.answer_from_storage) as hub.storage_address,
    ):
        for name in ("HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"):
            monkeypatch.delenv(name, raising=False)
        for name in ("HUGGING_FACE_HUB_TOKEN", "HF_HUB_DISABLE_IMPLICIT_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HF_ENDPOINT", hub.address)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield hub


def test_shards_are_fetched_once_into_the_cache_of_the_hubs_own_client(hvm, hub):
    recorded.shard(hub.folder)
    recorded.check(hvm, "llama", MODEL)
    for file in hub.folder.iterdir():
        cached = huggingface_hub.try_to_load_from_cache(MODEL, file.name, "home/hub")
        assert Path(cached).read_bytes() == file.read_bytes()
    hvm.ok(*COMPILE, MODEL)
    assert len(hub.storage_requests) == 2


def test_a_new_commit_is_followed_and_keeps_unchanged_weights(hvm, hub):
    hvm.ok(*COMPILE, MODEL)
    hub.commit = "b" * 40
    (hub.folder / "generation_config.json").write_text('{"num_beams": 2}')
    assert "num_beams" in hvm.error(*COMPILE, MODEL)
    hub.commit = "c" * 40
    (hub.folder / "generation_config.json").write_text('{"num_beams": 1}')
    hvm.ok(*COMPILE, MODEL)
    assert len(hub.storage_requests) == 1
    assert "num_beams" in hvm.error(*COMPILE, f"{MODEL}@{'b' * 40}", HF_HUB_OFFLINE="1")


def test_run_compiles_once_and_again_only_for_a_commit_that_changes_the_model(hvm, hub):
    def run(**environment):
        words = ("run", MODEL, "--device=cpu", "--json", *tiny.decoder_flags(recorded.LENGTH))
        done = hvm.call(*words, status=0, **environment)
        first = np.array(json.loads(done.stdout)["logits"][0])
        factor = round(first[0] / recorded.record("llama")["expected"][0, 0])
        np.testing.assert_allclose(
            first, factor * recorded.record("llama")["expected"][0], atol=1e-4
        )
        return factor, "Compiling" in done.stderr

    assert [run(), run(), run(HF_HUB_OFFLINE="1")] == [(1, True), (1, False), (1, False)]
    hub.failure = 503
    assert run() == (1, False)
    hub.failure, hub.commit = None, "b" * 40
    weights = load_file(hub.folder / "model.safetensors")
    weights["model.norm.weight"] *= -1
    save_file(weights, hub.folder / "model.safetensors")
    assert [run(HF_HUB_OFFLINE="1"), run(), run()] == [(1, False), (-1, True), (-1, False)]
    hvm.ok("compile", f"{MODEL}@main", "--target=cpu")
    assert Path("tiny.hvm").exists()


@pytest.mark.parametrize("name", ["owner/old-name", "ownerless"])
def test_a_renamed_model_is_followed(hvm, name):
    recorded.check(hvm, "llama", name)


def test_the_cache_serves_offline_and_when_the_hub_is_down(hvm, hub):
    assert "HF_HUB_OFFLINE is set" in hvm.error(*COMPILE, MODEL, HF_HUB_OFFLINE="1")
    hub.failure = 503
    assert f"cannot reach {hub.address}" in hvm.error(*COMPILE, MODEL)
    hub.failure = None
    hvm.ok(*COMPILE, MODEL)
    hub.failure = 503
    assert "using the cached copy" in hvm.ok(*COMPILE, MODEL).stderr
    hub.failure = 403
    recorded.check(hvm, "llama", MODEL, HF_HUB_OFFLINE="1")


@pytest.mark.parametrize(
    ("family", "file"),
    [
        ("xlm-roberta", "modules.json"),
        ("xlm-roberta", "tokenizer_config.json"),
        ("llama", "generation_config.json"),
        ("llama", "adapter_config.json"),
        ("llama", "additional_chat_templates/tool_use.jinja"),
    ],
)
def test_a_cache_that_cannot_say_whether_a_file_exists_is_not_guessed_at(hvm, hub, family, file):
    recorded.write(family, hub.folder)
    hvm.ok(*COMPILE, MODEL)
    hvm.call(*COMPILE, MODEL, status=0, HF_HUB_OFFLINE="1")
    next(Path().rglob(f".no_exist/*/{file}")).unlink()
    message = hvm.error(*COMPILE, MODEL, HF_HUB_OFFLINE="1")
    assert f"does not say whether {MODEL} has {file}" in message
    hvm.ok(*COMPILE, message.split()[-1])


def test_the_list_of_a_whole_snapshot_says_what_is_absent(hvm, hub):
    hvm.ok(*COMPILE, MODEL)
    repository = Path("home/hub/models--owner--tiny")
    shutil.rmtree(repository / ".no_exist")
    entry = _tree_cache.TreeCacheEntry(size=1, blob_id="0" * 40)
    files = {file.name: entry for file in hub.folder.iterdir()}
    _tree_cache.write_tree_cache(str(repository), hub.commit, files)
    recorded.check(hvm, "llama", MODEL, HF_HUB_OFFLINE="1")
    _tree_cache.write_tree_cache(str(repository), hub.commit, files | {"modules.json": entry})
    assert "lacks modules.json" in hvm.error(*COMPILE, MODEL, HF_HUB_OFFLINE="1")


def test_a_small_file_with_the_wrong_digest_is_discarded(hvm, hub):
    hub.edit = lambda name, status, headers, body: (status, headers, body.replace(b"500", b"400"))
    assert "config.json does not have its digest" in hvm.error(*COMPILE, MODEL)
    assert list(Path("home").rglob("blobs/*")) == []


def test_resumed_weights_with_the_wrong_digest_are_discarded(hvm, hub):
    hub.weight_budget = 50000
    hvm.error(*COMPILE, MODEL)
    part = next(Path("home").rglob("*.incomplete"))
    part.write_bytes(part.read_bytes()[:-4] + bytes(4))
    hub.weight_budget = None
    assert "model.safetensors does not have its digest" in hvm.error(*COMPILE, MODEL)
    recorded.check(hvm, "llama", MODEL)


def test_an_adapter_and_its_base_may_each_be_on_the_hub(hvm, hub):
    head = {"base_model.model.lm_head.weight": -tiny.weight("lm_head.weight", (96, 64))}

    def check(source, folder, base):
        folder.mkdir(exist_ok=True)
        config = {"peft_type": "LORA", "base_model_name_or_path": base}
        (folder / "adapter_config.json").write_text(json.dumps(config))
        save_file(head, folder / "adapter_model.safetensors")
        first = recorded.answer(hvm, "llama", source)[0]
        np.testing.assert_allclose(first, -recorded.record("llama")["expected"][0], atol=1e-4)

    check("adapter", Path("adapter"), MODEL)
    hub.commit = "b" * 40
    check(MODEL, hub.folder, str(hub.folder.rename("base")))


def test_a_gated_model_needs_a_token_which_storage_never_sees(hvm, hub):
    hub.token = "secret"
    assert f"{MODEL} is gated" in (message := hvm.error(*COMPILE, MODEL))
    assert "set HF_TOKEN" in message
    assert "check that HF_TOKEN" in hvm.error(*COMPILE, MODEL, HF_TOKEN="wrong")
    hvm.call(*COMPILE, MODEL, status=0, HF_TOKEN="secret")
    assert [request["Authorization"] for request in hub.storage_requests] == [None]
    hvm.call(*COMPILE, MODEL, status=0, HUGGING_FACE_HUB_TOKEN="secret")
    Path("home/token").write_text("secret\n")
    hvm.ok(*COMPILE, MODEL)
    for token in ({}, {"HF_TOKEN": "secret"}, {"HUGGING_FACE_HUB_TOKEN": "secret"}):
        message = hvm.error(*COMPILE, MODEL, HF_HUB_DISABLE_IMPLICIT_TOKEN="1", **token)
        assert "is gated" in message and "unset HF_HUB_DISABLE_IMPLICIT_TOKEN" in message


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_an_interrupted_download_resumes(hvm, hub, takes_ranges):
    hub.weight_budget = 50000
    assert "stopped at 50000 of" in hvm.error(*COMPILE, MODEL)
    assert "lacks weights" in hvm.error(*COMPILE, MODEL, HF_HUB_OFFLINE="1")
    hub.weight_budget, hub.takes_ranges = None, takes_ranges
    recorded.check(hvm, "llama", MODEL)
    assert hub.storage_requests[-1]["Range"] == "bytes=50000-"


def test_another_range_than_was_asked_for_is_not_appended(hvm, hub):
    hub.weight_budget = 50000
    hvm.error(*COMPILE, MODEL)
    hub.weight_budget, hub.range_error = None, -4
    recorded.check(hvm, "llama", MODEL)


def test_another_clients_partial_file_is_not_resumed(hvm, hub):
    digest = hashlib.sha256((hub.folder / "model.safetensors").read_bytes()).hexdigest()
    blobs = Path("home/hub/models--owner--tiny/blobs")
    blobs.mkdir(parents=True)
    (blobs / f"{digest}.incomplete").write_bytes(bytes(50000))
    recorded.check(hvm, "llama", MODEL)


def test_a_revision_with_slashes_a_path_with_variables_and_no_links(hvm, hub):
    hub.branch = "refs/pr/1"
    settings = {
        "HF_HUB_CACHE": "${TOP}/$TOP/$UNSET_NAME",
        "TOP": "a",
        "HF_HUB_DISABLE_SYMLINKS": "1",
    }
    recorded.check(hvm, "llama", f"{MODEL}@refs/pr/1", **settings)
    cached = huggingface_hub.try_to_load_from_cache(
        MODEL, "config.json", "a/a/$UNSET_NAME", "refs/pr/1"
    )
    assert not Path(cached).is_symlink()


def test_a_mirror_that_says_as_little_as_the_hubs_own_client_needs(hvm, hub):
    def edit(name, status, headers, body):
        if status == 404:
            return status, {}, body
        if status == 302:
            storage = headers["Location"].removeprefix("http:")
            return status, headers | {"X-Linked-Size": None, "Location": storage}, body
        return status, headers | {"ETag": f'"{name}-1"', "Content-Length": None}, body

    hub.edit = edit
    recorded.check(hvm, "llama", MODEL)
    assert not list(Path().rglob(".no_exist"))
    recorded.check(hvm, "llama", MODEL, HF_HUB_OFFLINE="1")


@pytest.mark.parametrize("headers", [{"Retry-After": 0}, {"RateLimit": '"resolvers";r=0;t=0'}])
def test_a_rate_limit_is_waited_for_unless_there_is_a_cached_copy(hvm, hub, headers):
    limited = {"config.json", "model.safetensors"}

    def edit(name, *answer):
        if name not in limited:
            return answer
        limited.remove(name)
        return 429, headers, b""

    hub.edit = edit
    assert hvm.ok(*COMPILE, MODEL).stderr.count("HTTP 429; asking again in 0 s") == 2
    limited.add("config.json")
    assert "using the cached copy" in hvm.ok(*COMPILE, MODEL).stderr


def test_the_hubs_own_reason_is_quoted(hvm, hub):
    hub.edit = lambda *_: (403, {"X-Error-Message": "It is disabled."}, b"")
    assert "(HTTP 403: It is disabled.)" in hvm.error(*COMPILE, MODEL)


def test_a_kill_or_a_full_disk_leaves_no_part_of_a_file_under_its_name(hvm, hub):
    # In the configuration, and then in the weights.
    for how, limit in [("kill", 10), ("full disk", 20), ("kill", 30000), ("full disk", 60000)]:
        hvm.interrupt(how, limit, *COMPILE, MODEL)
        assert list(Path("home").rglob("model.safetensors")) == []
        for file in Path("home").rglob("snapshots/*/*"):
            assert file.read_bytes() == (hub.folder / file.name).read_bytes()
    recorded.check(hvm, "llama", MODEL)


def test_compilers_that_start_together_share_a_download(hvm, hub):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda i: hvm.ok("compile", MODEL, "-o", f"{i}.hvm", "--target=cpu"), "abc"))
    assert len(hub.storage_requests) == 1


def test_weights_are_not_fetched_in_vain(hvm, hub):
    hvm.ok(*COMPILE, MODEL, "--random-weights")
    hub.commit = "b" * 40
    recorded.write("llama", hub.folder, hidden_act="mish")
    assert "mish" in hvm.error(*COMPILE, MODEL)
    assert hub.storage_requests == []


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("owner/absent", "knows no such model"),
        (f"{MODEL}@v2", "has no revision 'v2'"),
        ("owner/model.onnx", "cannot read owner/model.onnx"),
        ("served/absent", "cannot read served/absent"),
    ],
)
def test_a_wrong_name_is_explained(hvm, source, message):
    assert message in hvm.error(*COMPILE, source)


def test_a_missing_shard_is_named(hvm, hub):
    (recorded.shard(hub.folder) / "part-1.safetensors").unlink()
    assert "has no part-1.safetensors" in hvm.error(*COMPILE, MODEL)


def test_a_model_cannot_name_a_path_outside_its_cache(hvm, hub):
    index = recorded.shard(hub.folder) / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"norm.weight": "../part-0.safetensors"}}))
    assert "not a plain file name" in hvm.error(*COMPILE, MODEL)
    hub.commit = "../elsewhere"
    assert "lacks the file's commit" in hvm.error(*COMPILE, MODEL, HF_HOME=str(Path.cwd() / "new"))
