import json

import pytest

from harness import call
from harness.durability import codes, config, http_tool
from harness.durability.waiting import body, comes_to, decide, waits
from harness.operations import Issuer, bearer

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
TOOLS["gated"] = TOOLS["remote"] | {
    "approval": True,
    "computed": {
        "available": "context.gated",
        "lookup": {"got": {"tool": "look", "args": {"name": "{{ context.gated }}"}}},
    },
}
PRO = {"plan": "pro", "company": "Acme", "sections": ["billing", "returns"]}


@pytest.fixture(scope="module")
def server(serve_module, upstream):
    return serve_module(
        config(
            upstream,
            TOOLS,
            toolkits={"code": {"kind": "code", "tools": ["gated"]}},
            auth={"secret_context": ["token"]},
        )
    )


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


@pytest.mark.parametrize(
    "made", [call("gated", name="x"), call("run_code", code="return tools.gated({name: 'x'})")]
)
def test_an_approval_outlasts_a_lookup_that_is_down(server, upstream, name, made):
    batch = waits(server, made, context={"gated": name})
    upstream.answer(name, 503)
    body(decide(server, batch), 202)
    assert codes(comes_to(server, batch)) == ["success"]


def test_a_rejection_stands_whatever_the_lookup_does(server, upstream, name):
    batch = waits(server, call("gated", name="x"), context={"gated": name})
    upstream.answer(name, 404)
    assert codes(body(decide(server, batch, "reject"), 200)) == ["rejected"]


def test_code_pays_for_no_lookup_of_a_tool_that_it_cannot_call(server, upstream, name):
    assert codes(server.execute(call("run_code", code="return 1"), context={"company": name})) == ["success"]
    assert upstream.count(name) == 0


def test_an_end_users_lookup_sees_the_threads_state(serve, upstream):
    peek = {"description": "Peek.", "effect": "read", "script": "return rt.state.count"}
    computed = {"lookup": {"n": {"tool": "peek"}}, "available": "n == 1"}
    tools = {"peek": peek, "after": {"description": "After one.", "content": "ok", "computed": computed}}
    with Issuer() as issuer:
        server = serve(config(upstream, tools, auth={"jwt": issuer.settings(tools=["count", *tools])}))
        for name in ("count", "after"):
            assert codes(server.execute(call(name), thread="t", headers=bearer(issuer.token()))) == [
                "success"
            ]
