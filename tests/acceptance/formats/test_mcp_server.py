"""The official Python client against Toolyard's MCP server, over HTTP and stdio, in both revisions."""

import asyncio
import contextlib
import json
import subprocess

import httpx2
import pytest
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from harness import BINARY
from harness.formats import PNG, TOOLS

MORE_TOOLS = {
    "price": {
        "description": "Give a price.",
        "output_schema": {"type": "object", "properties": {"cents": {"type": "integer"}}},
        "script": 'console.log("not for standard output"); return {cents: 250}',
    },
    "primes": {
        "description": "List primes.",
        "output_schema": {"type": "array", "items": {"type": "integer"}},
        "script": "return [2, 3]",
    },
    "slow": {
        "description": "Report progress.",
        "script": """
            rt.emit("Reading"); await rt.sleep(20)
            rt.emit({progress: 5, total: 10, message: "Half way"}); await rt.sleep(20)
            return "Finished." """,
    },
    "save": {"description": "Save.", "effect": "idempotent", "content": "Saved."},
    "send": {"description": "Send.", "effect": "write", "content": "Sent."},
    "refund": {"description": "Refund.", "approval": True, "content": "Refunded."},
    "withdraw": {
        "description": "Withdraw.",
        "params": {"amount": "integer"},
        "require": [{"that": "args.amount <= 100", "else": "At most 100."}],
        "content": "Done.",
    },
    "whoami": {
        "description": "Name the user.",
        "inject": {"user": "{{ context.user }}"},
        "content": "{{ args.user }}",
    },
    "scarce": {"description": "Rarely.", "rate_limit": {"calls": 1, "per": "1h"}, "content": "Once."},
    "capped": {"description": "Once a thread.", "max_calls_per_thread": 1, "content": "Once."},
    "secret": {"description": "Hidden.", "hidden": True, "content": "Found."},
}
CONFIG = {"tools": TOOLS | MORE_TOOLS, "toolsets": {"maths": ["add"]}}
KEYS = [
    {"name": "backend", "key": "backend-key-0123456789"},
    {
        "name": "narrow",
        "key": "narrow-key-0123456789",
        "tools": ["add", "whoami"],
        "context": {"user": "fixed"},
    },
]
BACKEND, NARROW = (key["key"] for key in KEYS)
MODES = {"auto": "2026-07-28", "legacy": "2025-11-25"}


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(CONFIG | {"auth": {"keys": KEYS}}, key=BACKEND)


@pytest.fixture(scope="module")
def stdio(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stdio")
    (folder / "toolyard.yaml").write_text(json.dumps(CONFIG))
    return StdioServerParameters(command=str(BINARY), args=["mcp"], cwd=folder)


@contextlib.asynccontextmanager
async def over_http(server, mode="auto", *, path="/mcp", key=BACKEND, headers=None):
    headers = {"Authorization": f"Bearer {key}", **(headers or {})}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(server.url + path, http_client=http), mode=mode) as client,
    ):
        yield client


@pytest.fixture(params=[(door, mode) for door in ("http", "stdio") for mode in MODES], ids="-".join)
def connection(request, server, stdio):
    door, mode = request.param
    return over_http(server, mode) if door == "http" else Client(stdio, mode=mode)


def with_client(connection, use):
    async def run():
        async with connection as client:
            return await use(client)

    return asyncio.run(run())


def listed(connection):
    return {tool.name: tool for tool in with_client(connection, lambda client: client.list_tools()).tools}


def called(connection, *calls):
    """The result of each `(name, arguments)`, or the protocol error that it met."""

    async def use(client):
        return await asyncio.gather(*(client.call_tool(*call) for call in calls), return_exceptions=True)

    return with_client(connection, use)


def text(result):
    return result.content[0].text


@pytest.mark.parametrize(("mode", "revision"), MODES.items())
def test_a_client_gets_the_revision_that_it_speaks(server, stdio, mode, revision):
    async def version(client):
        return client.protocol_version

    assert with_client(over_http(server, mode), version) == revision
    assert with_client(Client(stdio, mode=mode), version) == revision


def test_tools_are_listed_with_their_schemas_and_annotations_from_their_effect(connection):
    tools = listed(connection)
    assert set(tools) == set(CONFIG["tools"]) - {"secret"}
    assert tools["add"].input_schema["required"] == ["a", "b"]
    assert tools["price"].output_schema == MORE_TOOLS["price"]["output_schema"]
    read, idempotent, write = (tools[name].annotations for name in ("add", "save", "send"))
    assert read.read_only_hint
    assert not idempotent.read_only_hint and idempotent.idempotent_hint
    assert not write.read_only_hint and not write.idempotent_hint


def test_calls_give_text_images_and_structured_output(connection):
    added, chart, price, primes = called(
        connection, ("add", {"a": 2, "b": "3"}), ("chart",), ("price",), ("primes",)
    )
    assert (text(added), added.is_error) == ("5", False)
    assert (text(chart), chart.content[1].data, chart.content[1].mime_type) == ("Sales", PNG, "image/png")
    assert price.structured_content == json.loads(text(price)) == {"cents": 250}
    assert (text(primes), primes.structured_content) == ("[2,3]", {"result": [2, 3]})


def test_failures_and_policies_are_results_that_the_model_reads(connection):
    calls = (
        ("fail",),
        ("add", {"a": 2}),
        ("withdraw", {"amount": 500}),
        ("refund",),
        ("whoami", {"user": "me"}),
    )
    results = called(connection, *calls)
    assert all(result.is_error and text(result).startswith("ERROR: ") for result in results)
    for result, expected in zip(results, ["Out of stock.", "`b`", "At most 100.", "approval"], strict=False):
        assert expected in text(result)


def is_unknown(result):
    return isinstance(result, MCPError) and result.code == -32602


def test_a_hidden_tool_is_as_unknown_as_one_that_does_not_exist(connection):
    assert all(map(is_unknown, called(connection, ("secret",), ("nothing",))))


def test_progress_arrives_in_order(connection):
    events = []

    async def note(*event):
        events.append(event)

    result = with_client(connection, lambda client: client.call_tool("slow", progress_callback=note))
    assert text(result) == "Finished."
    assert [message for _, _, message in events] == ["Reading", "Half way"]
    assert events[0][0] < events[1][0] and events[1][:2] == (5, 10)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("options", "names"), [({"path": "/mcp/maths"}, {"add"}), ({"key": NARROW}, {"add", "whoami"})]
)
def test_a_toolset_or_a_key_narrows_what_is_listed_and_what_runs(server, mode, options, names):
    assert set(listed(over_http(server, mode, **options))) == names
    allowed, other = called(over_http(server, mode, **options), ("add", {"a": 1, "b": 1}), ("send",))
    assert text(allowed) == "2" and is_unknown(other)


@pytest.mark.parametrize(("key", "user"), [(BACKEND, "u7"), (NARROW, "fixed")])
def test_context_comes_from_a_header_and_a_keys_own_wins(server, key, user):
    connection = over_http(server, key=key, headers={"Toolyard-Context": '{"user": "u7"}'})
    assert text(called(connection, ("whoami",))[0]) == user


def test_over_stdio_the_toolset_and_the_context_are_flags(stdio):
    def client(*flags):
        return Client(stdio.model_copy(update={"args": ["mcp", *flags]}))

    assert set(listed(client("--toolset", "maths"))) == {"add"}
    assert text(called(client("--context", '{"user": "u7"}'), ("whoami",))[0]) == "u7"


def test_a_thread_header_scopes_limits(server):
    results = [called(over_http(server, headers={"Toolyard-Thread": id}), ("capped",))[0] for id in "aab"]
    assert [result.is_error for result in results] == [False, True, False]


def test_a_rate_limit_counts_rest_and_mcp_together(server):
    assert server.http.post("/v1/tools/scarce", json={}).json()["content"] == "Once."
    assert text(called(over_http(server), ("scarce",))[0]).startswith("RETRY: ")


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


HELLO = rpc(
    "initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo={"name": "t", "version": "1"}
)
HEADERS = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}


def test_a_wrong_key_is_401_and_an_unknown_toolset_is_404(server):
    wrong_key = server.http.post("/mcp", json=HELLO, headers=HEADERS | {"Authorization": "Bearer wrong"})
    assert (wrong_key.status_code, wrong_key.json()["code"]) == (401, "unauthorized")
    assert server.http.post("/mcp/nothing", json=HELLO, headers=HEADERS).status_code == 404


def test_a_replica_that_never_saw_the_handshake_answers(server, serve):
    greeting = server.http.post("/mcp", json=HELLO, headers=HEADERS)
    assert greeting.status_code == 200 and "mcp-session-id" not in greeting.headers
    request = rpc("tools/call", name="add", arguments={"a": 40000, "b": 2})
    assert '"40002"' in serve(CONFIG).http.post("/mcp", json=request, headers=HEADERS).text


def test_over_stdio_the_output_is_only_protocol_and_the_end_of_input_ends_the_process(stdio):
    lines = [
        HELLO,
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        rpc("tools/call", name="price"),
    ]
    lines[2]["id"] = 2
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([BINARY, "mcp"], cwd=stdio.cwd, env={}, **pipes) as process:
        print(*map(json.dumps, lines), sep="\n", file=process.stdin, flush=True)
        assert [json.loads(process.stdout.readline())["id"] for _ in range(2)] == [1, 2]
        assert process.communicate(timeout=60)[0] == ""
    assert process.returncode == 0


META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}
PLAIN_CALLS = [
    ("add", {"a": 2, "b": 3}, {}),
    ("add", {"a": "two"}, {}),
    ("add", None, {}),
    ("add", [2, 3], {}),
    *[(name, {}, {}) for name in ("price", "primes", "refund", "secret", "whoami", "nothing")],
    ("price", {}, {"Mcp-Name": "primes"}),
    ("price", {}, {"Mcp-Method": "tools/list"}),
    ("price", {}, {"MCP-Protocol-Version": "2026-07-28"}),
    ("price", {}, {"MCP-Protocol-Version": "2025-06-18"}),
    ("price", {}, {"MCP-Protocol-Version": "1999-01-01"}),
    ("price", {}, {"Content-Type": "text/plain"}),
]


@pytest.mark.parametrize("revision", MODES.values())
@pytest.mark.parametrize(("name", "arguments", "changed"), PLAIN_CALLS)
def test_the_shortcut_for_plain_calls_answers_as_the_full_protocol_does(
    server, revision, name, arguments, changed
):
    meta = {"_meta": META} if revision == "2026-07-28" else {}
    request = rpc("tools/call", name=name, arguments=arguments, **meta)
    headers = {"MCP-Protocol-Version": revision, "Mcp-Method": "tools/call", "Mcp-Name": name} | changed

    def answer(accept):
        response = server.http.post("/mcp", json=request, headers=headers | {"Accept": accept})
        return response.status_code, response.headers.get("content-type"), response.text

    # The shortcut takes only the usual order.
    assert answer("application/json, text/event-stream") == answer("text/event-stream, application/json")
