"""Requests and configs that are nearly right are read as they were meant, or refused with the reason."""

import pytest

from harness import call, cli
from harness.core import codes, contents, tool, value

ADD = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"a": 2}'}}
CONFIG = {
    "toolkits": {"memory": {"kind": "memory"}},
    "interceptors": {
        "redact": {"tools": ["account"], "script": "return {...await next(request), content: '[card]'}"}
    },
    "tools": {
        "add": tool("return (args.a ?? 0) + 1"),
        "account": tool("return {balance: 5}", content="Card 1234"),
        "balance": tool("return (await rt.call('account')).balance", uses=["account"]),
        "price": tool(
            "throw new Error('down')", fallback=["odd", "fitting"], output_schema={"required": ["v"]}
        ),
        "odd": tool("return {other: 1}"),
        "fitting": tool("return {v: 1}"),
    },
}


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(CONFIG)


@pytest.mark.parametrize(
    ("field", "sent"), [("context", {"a": 1}), ("toolset", "add"), ("expected_version", 9)]
)
def test_a_field_of_the_batch_beside_a_bare_message_is_refused(server, field, sent):
    response = server.http.post(
        "/v1/threads/t/execute", json={"role": "assistant", "tool_calls": [ADD], field: sent}
    )
    assert response.status_code == 422 and f"`{field}`" in response.json()["detail"]
    assert server.http.get("/v1/threads/t").status_code == 404


@pytest.mark.parametrize(
    "body",
    [
        {"tool_calls": [{"name": "add", "parameters": {"a": 2}}]},
        {"tool_calls": [ADD | {"function": {"name": "add", "args": {"a": 2}}}]},
        {"type": "ai", "content": "", "additional_kwargs": {"tool_calls": [ADD]}},
    ],
)
def test_calls_and_arguments_under_a_neighbouring_key_are_not_overlooked(server, body):
    assert contents(server.http.post("/v1/execute", json=body).json()) == ["3"]


def test_an_interceptor_that_rewrites_a_content_template_leaves_scripts_the_result(server):
    assert contents(server.execute(call("account"), call("balance"))) == ["[card]", "5"]


def test_a_fallback_must_fit_the_schema_of_the_tool_that_was_called(server):
    assert value(server.run(call("price"))) == {"v": 1}


def test_a_memory_is_recalled_by_a_later_call_of_its_batch(server):
    for key in "abcde":
        answer = server.execute(
            call("remember", key=key, text=f"word{key}"), call("recall", query=f"word{key}")
        )
        assert codes(answer) == [None, None] and f"word{key}" in contents(answer)[1]


def test_one_example_does_not_use_up_a_limit_for_the_next(tmp_path):
    (tmp_path / "toolyard.yaml").write_text("""
        tools:
          echo:
            description: Say it back.
            params: {n: integer}
            content: "{{ args.n }}"
            rate_limit: {calls: 1, per: 1h}
            once: {key: same}
            examples: [{args: {n: 1}, result: 1}, {args: {n: 2}, result: 2}]
    """)
    assert "2 passed, 0 failed" in cli("test", cwd=tmp_path).stdout
