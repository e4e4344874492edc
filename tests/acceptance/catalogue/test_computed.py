import json

import pytest

from harness import call
from harness.durability import codes, config, http_tool

TOOLS = {
    "sections": {"description": "List.", "effect": "read", "script": "return rt.context.sections"},
    "search_section": {
        "description": "Search.",
        "params": {"query": "string", "section": {"type": "string", "description": "Where."}},
        "content": "Found.",
        "computed": {
            "lookup": {"sections": {"tool": "sections", "cache": "1m"}},
            "available": 'context.plan == "pro"',
            "description": "Search {{ context.company }}'s help centre.",
            "params": {"section": {"enum": "{{ sections }}"}},
        },
    },
    "checkout": {"description": "Pay.", "content": "Paid.", "computed": {"available": "state.count > 0"}},
    "leaky": {
        "description": "Leak.",
        "content": "x",
        "computed": {"description": "[{{ context.token | default('') }}]"},
    },
    "remote": http_tool(
        "GET",
        computed={
            "lookup": {"got": {"tool": "look", "args": {"name": "{{ context.company }}"}, "cache": "1m"}}
        },
    ),
}
PRO = {"plan": "pro", "company": "Acme", "sections": ["billing", "returns"]}


@pytest.fixture(scope="module")
def server(serve_module, upstream):
    return serve_module(config(upstream, TOOLS, auth={"secret_context": ["token"]}))


def offered(server, context, **query):
    answer = server.http.get("/v1/tools", params=query, headers={"Toolyard-Context": json.dumps(context)})
    return {tool["name"]: tool for tool in answer.json()["tools"]}


def test_a_definition_is_worked_out_for_each_caller(server):
    for context in (PRO, PRO | {"company": "Zoë", "sections": ["other"]}):
        tool = offered(server, context)["search_section"]
        assert tool["description"] == f"Search {context['company']}'s help centre."
        assert tool["input_schema"]["properties"]["section"] == {
            "type": "string",
            "description": "Where.",
            "enum": context["sections"],
        }
    assert "search_section" not in offered(server, PRO | {"plan": "free"})


def test_validation_uses_the_computed_definition(server):
    calls = [call("search_section", query="q", section=section) for section in ("billing", "other")]
    assert codes(server.execute(*calls, context=PRO)) == ["success", "invalid_arguments"]
    assert codes(server.execute(*calls, context={"plan": "free"})) == ["unknown_tool"] * 2


def test_a_threads_state_puts_a_tool_on_offer(server, name):
    assert codes(server.execute(call("checkout"), call("count"), thread=name)) == ["unknown_tool", "success"]
    assert "checkout" in offered(server, {}, thread=name) and "checkout" not in offered(server, {})
    assert codes(server.execute(call("checkout"), thread=name)) == ["success"]


def test_a_secret_never_reaches_a_definition(server):
    assert offered(server, {"token": "hunter2"})["leaky"]["description"] == "[]"


def test_a_failed_lookup_takes_only_its_tool_off_offer_and_a_good_one_is_kept(server, upstream, name):
    upstream.answer(name, 404)
    tools = offered(server, PRO | {"company": name})
    assert "remote" not in tools and "search_section" in tools
    assert all("remote" in offered(server, PRO | {"company": name}) for _ in range(3))
    assert upstream.count(name) == 2
