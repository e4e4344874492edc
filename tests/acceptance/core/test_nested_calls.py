"""`rt.call`: one tool calling others, through their policies."""

import pytest

from harness import call
from harness.core import codes, contents, tool, value, visit

CATCH = """
    try { await rt.call(args.name, args.args) }
    catch (e) { return [e instanceof ToolError, e.code, e.type, e.retryable] }
"""


@pytest.fixture(scope="module")
def server(serve_module, witness):
    callees = {
        "rows": tool("return ['x'.repeat(100), 2n ** 63n]", content="Rows.", max_result_chars=3, hidden=True),
        "double": tool(params={"n": {"type": "integer", "default": 4}}, content="{{ args.n * 2 }}"),
        "busy": tool("throw new ToolError('Later.', {type: 'Busy', retryable: true})"),
        "guarded": tool(content="ran", require=[{"that": "false"}]),
        "gated": tool(content="ran", approval=True),
        "note": tool(content="noted", update={"notes": ["{{ args.text }}"]}),
        "get": visit(),
        "post": visit(method="POST"),
    }
    callers = {
        "relay": "return [await rt.call(args.name, args.args)]",
        "catching": CATCH,
        "fan_out": """
            const calls = Array.from({length: args.meet}, () => rt.call('get', args))
            return (await Promise.all(calls)).length
        """,
        "noting": """
            await rt.call('note', {text: 'inner'})
            if (args.fail) throw new Error('no')
            return rt.result({content: 'ok', update: {notes: ['outer']}})
        """,
        "forgetful": "rt.call('post', args); return 'left'",
        "flood": "for (;;) await rt.call('double')",
    }
    tools = callees | {name: tool(script, uses=list(callees)) for name, script in callers.items()}
    tools["dive"] = tool("return args.n && 1 + await rt.call('dive', {n: args.n - 1})", uses=["dive"])
    return serve_module(
        {
            "limits": {"call_depth": 4, "nested_calls": 50},
            "state": {"channels": {"notes": {"reducer": "append", "default": []}}},
            "sources": witness.source,
            "tools": tools,
        }
    )


def test_the_caller_gets_the_raw_untruncated_result(server):
    assert value(server.run(call("relay", name="rows"))) == [["x" * 100, 2**63]]


def test_a_hidden_tool_is_neither_listed_nor_callable_nor_suggested(server):
    assert "rows" not in [listed["name"] for listed in server.http.get("/v1/tools").json()["tools"]]
    answer = server.execute(call("rows"), call("row"))
    assert codes(answer) == ["unknown_tool"] * 2
    assert "rows" not in contents(answer)[1]
    assert server.http.post("/v1/tools/rows", json={}).status_code == 404


def test_a_nested_call_gets_defaults_and_repairs(server):
    answer = server.execute(call("relay", name="double"), call("relay", name="double", args={"n": "5"}))
    assert contents(answer) == ["[8]", "[10]"]


@pytest.mark.parametrize(
    ("name", "args", "caught"),
    [
        ("busy", {}, ["tool_error", "Busy", True]),
        ("double", {"n": "x"}, ["invalid_arguments", "InvalidArguments", False]),
        ("guarded", {}, ["denied", "Denied", False]),
        ("gated", {}, ["denied", "Denied", False]),
        ("dive", {}, ["denied", "Denied", False]),
    ],
    ids=["body", "validation", "require", "approval", "not under uses"],
)
def test_a_nested_failure_throws_a_tool_error(server, name, args, caught):
    assert value(server.run(call("catching", name=name, args=args))) == [True, *caught]


def test_an_uncaught_nested_failure_becomes_the_callers(server):
    assert server.run(call("relay", name="busy"))["error"]["type"] == "Busy"


def test_promise_all_runs_nested_calls_at_the_same_time(server, key):
    assert value(server.run(call("fan_out", key=key, meet=20))) == 20


def test_a_nested_update_joins_the_callers_and_fails_with_it(server):
    assert server.execute(call("noting"))["changed"] == {"notes": ["inner", "outer"]}
    assert server.execute(call("noting", fail=True))["changed"] == {}


def test_a_write_that_was_not_awaited_still_finishes_before_the_answer(server, witness, key):
    assert server.run(call("forgetful", key=key, hold=0.1))["content"] == "left"
    assert (witness.count(key), witness.open[key]) == (1, 0)


def test_depth_and_number_of_nested_calls_are_capped(server):
    answer = server.execute(call("dive", n=4), call("dive", n=5), call("flood"))
    assert codes(answer) == [None, "call_limit", "call_limit"]
    assert "limits.call_depth" in contents(answer)[1]
    assert "limits.nested_calls" in contents(answer)[2]


def test_a_tool_is_as_strong_as_what_it_uses(server):
    effects = {listed["name"]: listed["effect"] for listed in server.http.get("/v1/tools").json()["tools"]}
    assert (effects["dive"], effects["get"], effects["post"], effects["relay"]) == (
        "read",
        "read",
        "write",
        "write",
    )
