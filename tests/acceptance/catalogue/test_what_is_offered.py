"""No way to a tool reveals or runs one that the caller is not offered."""

import pytest

from harness import call
from harness.durability import config, http_tool

MARK = "zanzibar"
WAYS = ["finder", "code", "pick", "echo"]
# Each keeps `vault` from the caller in another way.
CALLERS = {
    "key": ({"Authorization": "Bearer narrow-0123456789abcdef"}, {}),
    "toolset": ({}, {"toolset": "ways"}),
    "computed": ({}, {"context": {"plan": "free"}}),
}


@pytest.fixture(scope="module")
def server(serve_module, upstream):
    vault = http_tool(
        "GET", description=f"Open the {MARK} vault.", computed={"available": "context.plan != 'free'"}
    )
    lookup = {"got": {"tool": "look", "args": {"name": "looked-up"}}}
    pick = {
        "description": "Pick.",
        "content": "ok",
        "computed": {"lookup": lookup, "description": "{{ got }}"},
    }
    toolkits = {
        "finder": {"kind": "search", "tools": ["vault"]},
        "code": {"kind": "code", "tools": ["vault", "echo"]},
    }
    keys = [
        {"name": "narrow", "key": "narrow-0123456789abcdef", "tools": WAYS},
        {"name": "wide", "key": "wide-0123456789abcdef"},
    ]
    settings = config(
        upstream,
        {"vault": vault, "pick": pick},
        toolkits=toolkits,
        auth={"keys": keys},
        toolsets={"ways": ["finder", "code", "echo"]},
    )
    return serve_module(settings, key="wide-0123456789abcdef")


def attempts(server, name, headers, fields):
    calls = [
        call("search_tools", query="open vault"),
        call("call_tool", name="vault", args={"name": name}),
        call("call_tool", name="valut"),
        call("call_tool", name="call_tool", args={"name": "vault", "args": {"name": name}}),
        call("run_code", code=f"return tools.vault({{name: '{name}'}})"),
        call("run_code", code="return Object.keys(tools)"),
    ]
    search = {"query": "open vault run code", "limit": 50, **fields}
    return [
        server.post_calls(*calls, headers=headers, thread=name, **fields),
        server.http.post("/v1/tool-search", json=search, headers=headers),
        server.http.post("/v1/tool-search", json=search | {"format": "typescript"}, headers=headers),
        server.http.post(f"/v1/threads/{name}/prompt", json={"format": "openai", **fields}, headers=headers),
    ]


@pytest.mark.parametrize("caller", CALLERS)
def test_a_tool_that_is_not_offered_is_neither_shown_nor_run(server, upstream, name, caller):
    answers = attempts(server, name, *CALLERS[caller])
    assert [answer.status_code for answer in answers] == [200] * 4
    assert not any(MARK in answer.text for answer in answers)
    messages = answers[0].json()["messages"]
    assert "vault" not in messages[2]["content"] + messages[5]["content"]
    assert upstream.count(name) == 0


def test_a_lookup_does_not_run_a_tool_that_the_key_lacks(server, upstream):
    before, (narrow, _) = upstream.count("looked-up"), CALLERS["key"]
    assert "pick" not in server.http.get("/v1/tools", headers=narrow).text
    assert upstream.count("looked-up") == before
    assert "looked-up #" in server.http.get("/v1/tools").text


def test_the_same_attempts_reach_it_where_it_is_offered(server, upstream, name):
    assert all(MARK in answer.text for answer in attempts(server, name, {}, {"context": {"plan": "pro"}}))
    assert upstream.count(name) == 2
