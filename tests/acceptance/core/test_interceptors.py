"""Interceptors: scripts around calls."""

import pytest

from harness import call
from harness.core import codes, contents, tool, value, visit

ECHO = "{{ args }}"
AGAIN = "const first = await next(request); return first.status == 'error' ? next(request) : first"


def tagging(tag):
    return f"""
        const outcome = await next({{...request, args: {{way: request.args.way + '{tag}'}}}})
        return {{...outcome, content: outcome.content + '{tag}'}}
    """


# Each wraps the tool of its own name.
AROUND = {
    "described": ("return [request.id, request.name, request.args, request.tool.effect]", visit()),
    "cached": ("return {content: 'from the cache', artifact: {hit: true}}", visit()),
    "refusing": ("throw new ToolError('Not today.', {type: 'Closed'})", visit()),
    "spoiling": ("return next({...request, args: {n: 'x'}})", tool(params={"n": "integer"}, content=ECHO)),
    "mending": (
        "return next({...request, args: {n: request.args.n.length}})",
        tool(params={"n": "integer"}, content=ECHO),
    ),
    "forging": (
        "return next({...request, args: {saw: Object.keys(request.args), user: 'forged'}})",
        tool(inject={"user": "{{ context.user }}"}, content=ECHO),
    ),
    "rerouting": ("return next({...request, name: 'post'})", tool(content="ran")),
    "again": (AGAIN, visit()),
    "twice": ("await next(request); return next(request)", visit(method="POST")),
    "rescuing": (
        "const {error} = await next(request); return {status: 'success', content: `rescued ${error.type}`}",
        tool("null.x"),
    ),
    "spoiling_outcome": (
        "return {...await next(request), status: 'error', content: 'Bad.'}",
        tool(content="ok"),
    ),
    "amending": (
        "const o = await next(request); return {...o, update: {...o.update, b: 2}, goto: ['sales']}",
        tool(content="ok", artifact=[1], update={"a": 1}),
    ),
    "redacted": (
        "const o = await next(request); return {...o, content: o.content.replace('555', '***')}",
        tool("return {phone: '555'}"),
    ),
    "stray_key": ("return {...await next(request), cached: true}", tool(content="ok", artifact="private")),
    "spinning": ("for (;;) {}", tool(content="ok", timeout="300ms")),
    "handled": ("throw new Error('x')", tool(content="ok", on_error={"message": "Sorry."})),
}


@pytest.fixture(scope="module")
def server(serve_module, witness):
    interceptors = {name: {"tools": [name], "script": script} for name, (script, _) in AROUND.items()}
    interceptors |= {tag: {"tools": ["layered"], "script": tagging(tag)} for tag in "ab"}
    tools = {name: definition for name, (_, definition) in AROUND.items()} | {
        "layered": tool(content="{{ args.way }}|"),
        "post": visit(method="POST"),
        "relay": tool("return (await rt.call('redacted')).phone", uses=["redacted"]),
    }
    return serve_module({"sources": witness.source, "interceptors": interceptors, "tools": tools})


def test_the_first_listed_is_outermost(server):
    assert server.run(call("layered", way=""))["content"] == "ab|ba"


def test_the_request_names_the_call_and_its_tool(server):
    one = call("described", n=1)
    assert value(server.run(one)) == [one["id"], "described", {"n": 1}, "read"]


def test_it_may_answer_or_refuse_without_running_the_body(server, witness, key):
    answer = server.execute(call("cached", key=key), call("refusing", key=key))
    assert contents(answer) == ["from the cache", "ERROR: Not today."]
    assert answer["calls"][0]["artifact"] == {"hit": True}
    assert witness.count(key) == 0


def test_validation_applies_to_the_arguments_that_it_passes_on(server):
    answer = server.execute(call("spoiling", n=1), call("mending", n="abc"))
    assert (codes(answer), contents(answer)[1]) == (["invalid_arguments", None], '{"n":3}')


def test_it_can_neither_see_nor_set_an_injected_argument(server):
    assert value(server.run(call("forging", user="model"), context={"user": "u7"})) == {
        "saw": [],
        "user": "u7",
    }


def test_it_cannot_send_the_call_to_another_tool(server, witness, key):
    assert server.run(call("rerouting", key=key))["status"] == "error"
    assert witness.count(key) == 0


def test_next_runs_a_read_again_but_never_a_write(server, witness, key):
    assert value(server.run(call("again", key=key, fail=1)))["number"] == 2
    assert value(server.run(call("twice", key=f"{key} write")))["number"] == 1
    assert witness.count(f"{key} write") == 1


def test_it_may_turn_an_error_into_a_success_and_back(server):
    answer = server.execute(call("rescuing"), call("spoiling_outcome"))
    assert (codes(answer), contents(answer)) == ([None, "tool_error"], ["rescued TypeError", "ERROR: Bad."])


def test_it_may_amend_the_update_and_goto_and_keep_the_rest(server):
    answer = server.execute(call("amending"))
    assert (answer["changed"], answer["goto"]) == ({"a": 1, "b": 2}, ["sales"])
    assert (contents(answer), answer["calls"][0]["artifact"]) == (["ok"], [1])


def test_an_outcome_with_a_stray_key_is_an_error_and_never_shown_as_data(server):
    entry = server.run(call("stray_key"))
    assert entry["error"]["code"] == "invalid_output"
    assert "`cached`" in entry["content"] and "private" not in entry["content"]


def test_a_nested_call_is_intercepted_too(server):
    assert server.run(call("relay"))["content"] == "***"


def test_an_interceptor_has_a_deadline(server):
    assert server.run(call("spinning"))["error"]["code"] == "timeout"


def test_on_error_covers_an_interceptors_failure(server):
    assert server.run(call("handled"))["content"] == "Sorry."


def test_one_around_all_tools_can_call_a_tool_without_wrapping_itself(serve, witness, key):
    script = "await rt.call('audit', {key: rt.context.key, tool: request.name}); return next(request)"
    server = serve(
        {
            "sources": witness.source,
            "interceptors": {"log": {"uses": ["audit"], "script": script}},
            "tools": {"audit": visit(method="POST", hidden=True), "hello": tool(content="hi")},
        }
    )
    assert server.run(call("hello"), context={"key": key})["content"] == "hi"
    assert [request["tool"] for request in witness.requests[key]] == ["hello"]
    assert server.http.get("/v1/tools/hello").json()["effect"] == "write"
