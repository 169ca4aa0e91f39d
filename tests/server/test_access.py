"""Keys, foreign pages, and whose prefixes a request may share. Every request goes to loopback."""

import os

import openai
import pytest

import wire

TEXT = "/v1/completions"
BRIEF = {"model": "noise", "prompt": "a", "max_tokens": 1}
SITE = "https://site.example"


def status(server, method="POST", path=TEXT, **headers):
    return wire.send(server, method, path, BRIEF if method == "POST" else None, headers).status


@pytest.mark.parametrize("source", ["flags", "environment"])
def test_any_of_several_keys_is_accepted(start, model, source):
    flags = ["--api-key=one", "--api-key", "[t,wo]"] if source == "flags" else []
    keys = "three" if flags else "one\n\n[t,wo]\r\n"
    with start(*flags, model("noise"), env=os.environ | {"HVM_API_KEY": keys}) as server:
        for key in ("one", "[t,wo]"):
            assert openai.OpenAI(base_url=f"{server.url}/v1", api_key=key).models.list().data
            assert status(server, **{"x-api-key": key}) == 200
        for key in ("", "three", "t"):
            assert status(server, Authorization=f"Bearer {key}") == 401
        # The key is the guard, so a proxy's name and a page that has the key are let in.
        assert status(server, Authorization="Bearer one", Host="site.example", Origin=SITE) == 200


@pytest.mark.parametrize("key", ["", " \n"])
def test_an_empty_key_in_the_environment_is_refused(start, model, key):
    with (
        pytest.raises(RuntimeError, match="HVM_API_KEY: the key is empty"),
        start(model("noise"), env=os.environ | {"HVM_API_KEY": key}),
    ):
        pass


def test_a_foreign_host_is_refused(server):
    for host in ("localhost", "LOCALHOST:80", "a.localhost", "127.0.0.2:1", "[::1]:8000"):
        assert status(server, Host=host) == 200
    for host in ("site.example", "127.0.0.1.site.example:80", "localhost.example", "192.0.2.1"):
        assert status(server, Host=host) == status(server, "GET", "/metrics", Host=host) == 403
    error = wire.post(server, TEXT, BRIEF, 403, {"Host": "site.example"})["error"]
    assert "--allow-host" in error["message"]


def test_a_foreign_origin_is_refused(server):
    assert status(server, Origin=server.url) == 200
    for origin in (SITE, "null", "http://127.0.0.1:1", f"{server.url}.site.example"):
        response = wire.send(server, "POST", TEXT, BRIEF, {"Origin": origin})
        assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (403, None)
        assert b"--allow-origin" in response.data


def test_flags_allow_hosts_and_origins(start, model):
    with start(model("noise"), "--allow-host=llm.example", f"--allow-origin={SITE}/") as server:
        assert status(server, Host="llm.example:443", Origin="https://llm.example:443") == 200
        assert status(server, Host="other.example") == 403
        assert status(server, Origin="https://other.example") == 403
        for fields, expected in (({}, 200), ({"stream": True}, 200), ({"n": 0}, 400)):
            response = wire.send(server, "POST", TEXT, BRIEF | fields, {"Origin": SITE})
            assert response.status == expected
            assert response.getheader("Access-Control-Allow-Origin") == SITE


def test_a_preflight_request_needs_no_key(start, model):
    asked = {
        "Origin": SITE,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    with start(model("noise"), "--api-key=one", "--allow-origin=*") as server:
        response = wire.send(server, "OPTIONS", TEXT, None, asked)
        assert (response.status, response.getheader("Access-Control-Allow-Origin")) == (200, SITE)
        assert response.getheader("Access-Control-Allow-Headers") == "authorization,content-type"
        assert "POST" in response.getheader("Access-Control-Allow-Methods")
        assert status(server, Origin=SITE) == 401
