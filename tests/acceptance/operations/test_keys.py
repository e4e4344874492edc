"""API keys: who gets in, with which context, and to which tools."""

import json

import pytest

from harness import call, cli
from harness.operations import ADD, WHOAMI, bearer, refusal, tool_names

CONFIG = {
    "auth": {
        "keys": [
            {"name": "backend", "key": "${BACKEND_KEY}", "context": {"plan": "pro"}},
            {"name": "narrow", "key": "narrow-key", "tools": ["support"]},
            {"name": "nothing", "key": "nothing-key", "tools": []},
        ]
    },
    "toolsets": {"support": ["add", "doubled"], "private": ["whoami"]},
    "tools": {
        "add": ADD,
        "whoami": WHOAMI,
        "twice": {"description": "Double.", "params": {"n": "integer"}, "content": "{{ args.n * 2 }}"},
        "doubled": {"description": "Chain.", "uses": ["twice"], "script": "return rt.call('twice', {n: 4})"},
    },
}
KEY, NARROW = bearer("backend-key"), bearer("narrow-key")


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(CONFIG, env={"BACKEND_KEY": "backend-key"})


@pytest.mark.parametrize(
    "header",
    [
        b"",
        b"Bearer",
        b"Bearer backend-ke",
        b"Bearer backend-keys",
        b"Bearer BACKEND-KEY",
        b"Bearer ${BACKEND_KEY}",
        b"Bearer a.b.c",
        b"Bearer \xff\xfe",
        b"Basic backend-key",
        b"backend-key",
    ],
)
def test_anything_but_a_whole_key_is_401(server, header):
    response = server.http.get("/v1/tools", headers={"Authorization": header})
    assert refusal(response) == (401, "unauthorized")
    assert response.headers["www-authenticate"].startswith("Bearer")
    assert "backend-ke" not in response.text


def test_the_scheme_may_be_in_any_case(server):
    assert "add" in tool_names(server, {"Authorization": "bearer backend-key"})


def test_a_key_has_only_execute_unless_it_says_more(server):
    assert server.run(call("add", a=2, b=3), headers=KEY)["content"] == "5"
    assert refusal(server.http.get("/metrics", headers=KEY)) == (403, "forbidden")
    assert refusal(server.http.post("/v1/batches/b/decisions", json={}, headers=KEY)) == (403, "forbidden")


def test_a_keys_own_context_wins_over_the_body_and_the_header(server):
    sent = {"plan": "free", "user_id": "u7"}
    in_body = server.run(call("whoami"), context=sent, headers=KEY)
    in_header = server.run(call("whoami"), headers=KEY | {"Toolyard-Context": json.dumps(sent)})
    assert json.loads(in_body["content"]) == json.loads(in_header["content"]) == sent | {"plan": "pro"}


def test_a_tool_list_narrows_every_listing(server):
    assert tool_names(server, NARROW) == {"add", "doubled"}
    assert tool_names(server, bearer("nothing-key")) == set()
    paths = server.http.get("/openapi.json", headers=NARROW).json()["paths"]
    assert "/v1/tools/add" in paths and "/v1/tools/whoami" not in paths
    assert "/v1/tools/add" not in server.http.get("/openapi.json").json()["paths"]

    server.execute(call("add", a=1, b=1), thread="narrow", headers=NARROW)
    prompt = server.http.post("/v1/threads/narrow/prompt", json={"format": "anthropic"}, headers=NARROW)
    assert {tool["name"] for tool in prompt.json()["request"]["tools"]} == {"add", "doubled"}


def test_a_tool_off_the_list_cannot_be_called_and_is_not_suggested(server):
    for name in ("whoami", "functions.whoami"):
        assert server.run(call(name), headers=NARROW)["error"]["code"] == "unknown_tool"
    assert "whoami" not in server.run(call("whoamy"), headers=NARROW)["content"]
    assert server.run(call("whoami"), toolset="private", headers=NARROW)["error"]["code"] == "unknown_tool"
    for method in ("GET", "POST"):
        response = server.http.request(method, "/v1/tools/whoami", json={}, headers=NARROW)
        assert refusal(response) == (404, "not_found")


def test_a_tool_list_holds_over_mcp(server):
    def ask(method, **params):
        headers = NARROW | {"Accept": "application/json, text/event-stream"}
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return server.http.post("/mcp", json=request, headers=headers).json()

    assert {tool["name"] for tool in ask("tools/list")["result"]["tools"]} == {"add", "doubled"}
    answer = ask("tools/call", name="whoami", arguments={})
    assert "error" in answer or answer["result"]["isError"]


def test_a_listed_tool_still_reaches_what_it_uses(server):
    assert server.run(call("doubled"), headers=NARROW)["content"] == "8"


def test_the_api_key_variable_turns_auth_on_with_every_scope(serve):
    env = {"TOOLYARD_API_KEY": "from-env", "TOOLYARD_ANONYMOUS": "true"}
    server = serve({"tools": {"add": ADD}}, env=env)
    assert refusal(server.http.get("/v1/tools")) == (401, "unauthorized")
    assert tool_names(server, bearer("from-env")) == {"add"}
    assert server.http.get("/metrics", headers=bearer("from-env")).status_code == 200


def test_an_empty_api_key_variable_is_no_key(serve):
    assert tool_names(serve({"tools": {"add": ADD}}, env={"TOOLYARD_API_KEY": ""})) == {"add"}


def test_without_auth_the_server_will_not_listen_beyond_loopback(tmp_path):
    (tmp_path / "toolyard.yaml").write_text(json.dumps({"tools": {"add": ADD}}))
    refused = cli("serve", "--listen", "0.0.0.0:0", cwd=tmp_path)
    assert refused.returncode == 1
    assert "auth.anonymous" in refused.stderr


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ([{"name": "a", "key": "${UNSET:-}"}], "empty"),
        ([{"name": "a", "key": "twin-key"}, {"name": "b", "key": "twin-key"}], "same"),
        ([{"name": "a", "key": "twin-key", "scopes": ["aprove"]}], "approve"),
        ([{"name": "a", "key": "twin-key", "tools": ["ad"]}], "`add`"),
    ],
)
def test_a_faulty_key_is_a_config_error_that_does_not_print_the_key(tmp_path, keys, cause):
    (tmp_path / "toolyard.yaml").write_text(json.dumps({"auth": {"keys": keys}, "tools": {"add": ADD}}))
    checked = cli("check", cwd=tmp_path)
    assert checked.returncode == 1
    assert cause in checked.stdout + checked.stderr
    assert "twin-key" not in checked.stdout + checked.stderr
