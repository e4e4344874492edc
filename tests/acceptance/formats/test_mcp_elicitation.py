"""Questions and approvals as forms for the official MCP client."""

import asyncio
import contextlib
import json

import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult

from harness import BINARY

AGE = {"type": "object", "properties": {"age": {"type": "integer", "minimum": 0}}, "required": ["age"]}
KEYS = [
    {"name": "agent", "key": "agent-key-0123456789"},
    {"name": "person", "key": "person-key-0123456789", "scopes": ["execute", "approve"]},
]
AGENT, PERSON = (key["key"] for key in KEYS)


def asks(*schemas):
    questions = ", ".join(
        f"await rt.ask({json.dumps({'message': 'Well?', 'schema': each})})" for each in schemas
    )
    return {"description": "Ask.", "durable": True, "script": f"return [{questions}]"}


TOOLS = {
    "age": asks(AGE),
    "shapes": asks(None, {"enum": ["red", "blue"]}, {"type": "array", "items": {"type": "object"}}),
    "refund": {"description": "Refund.", "approval": {"summary": "Refund it?"}, "content": "Refunded."},
    "locate": {"description": "Ask the browser.", "client": True},
}


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(
        {"tools": TOOLS, "auth": {"keys": KEYS}, "server": {"mcp_approvals": True}}, key=PERSON
    )


def called(place, tool, *replies, key=AGENT, mode="auto"):
    """The result's text, and the forms that were shown. A reply is a form's content, or an action."""
    shown, replies = [], list(replies)

    async def fill(context, params):
        shown.append(params)
        reply = replies.pop(0)
        return (
            ElicitResult(action=reply)
            if isinstance(reply, str)
            else ElicitResult(action="accept", content=reply)
        )

    async def run():
        async with contextlib.AsyncExitStack() as opened:
            transport = place
            if not isinstance(place, StdioServerParameters):
                http = httpx2.AsyncClient(
                    headers={"Authorization": f"Bearer {key}"}, timeout=60, trust_env=False
                )
                await opened.enter_async_context(http)
                transport = streamable_http_client(place.url + "/mcp", http_client=http)
            client = Client(transport, mode=mode, elicitation_callback=fill if replies else None)
            return await (await opened.enter_async_context(client)).call_tool(tool, {})

    return asyncio.run(run()).content[0].text, shown


def test_a_question_is_a_form_and_is_asked_again_until_its_answer_fits(server):
    said, shown = called(server, "age", {"age": -1}, {"age": 36})
    assert (said, shown[0].message, shown[0].requested_schema) == ('[{"age":36}]', "Well?", AGE)
    assert "did not fit" in shown[1].message


def test_an_answer_that_is_no_flat_object_is_asked_for_in_one_field(server):
    said, _ = called(server, "shapes", {"value": "Hi"}, {"value": "red"}, {"value": '[{"a": 1}]'})
    assert json.loads(said) == ["Hi", "red", [{"a": 1}]]


def test_a_question_is_asked_over_stdio(tmp_path):
    (tmp_path / "toolyard.yaml").write_text(json.dumps({"tools": TOOLS}))
    stdio = StdioServerParameters(command=str(BINARY), args=["mcp"], cwd=tmp_path)
    assert called(stdio, "age", {"age": 36})[0] == '[{"age":36}]'


@pytest.mark.parametrize("action", ["decline", "cancel"])
def test_a_person_may_decline(server, action):
    assert "declined" in called(server, "age", action)[0]
    assert "rejected" in called(server, "refund", action, key=PERSON)[0]


def test_an_approval_needs_both_the_setting_and_the_scope(server, serve):
    said, (form,) = called(server, "refund", {}, key=PERSON)
    assert (said, form.message.startswith("Refund it?")) == ("Refunded.", True)
    unset = serve({"tools": TOOLS, "auth": {"keys": KEYS}})
    for place, key in [(server, AGENT), (unset, PERSON)]:
        said, shown = called(place, "refund", {}, key=key)
        assert ("nobody can be asked" in said, shown) == (True, [])


def test_any_other_client_or_kind_is_denied_and_leaves_nothing_waiting(server):
    denied = [
        called(server, "age"),
        called(server, "age", {"age": 1}, mode="legacy"),
        called(server, "locate", {}),
    ]
    assert [("can be asked here" in said, shown) for said, shown in denied] == [(True, [])] * 3
    assert server.http.get("/v1/batches?status=waiting").json()["batches"] == []
