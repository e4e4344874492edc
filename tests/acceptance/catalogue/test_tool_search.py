import contextlib
import json

import pytest

from harness import call, wait_for
from harness.agents import Embeddings, Thread, body, codes, contents, user
from harness.durability.waiting import decide, waits


def tool(description, **options):
    return {"description": description, "content": "Done.", **options}


TOOLS = {
    "getWeatherForecast": tool("What the sky will do.", params={"city": "string"}),
    "refund_order": tool(
        "Pay a customer back.", approval=True, tags=["billing"], params={"cents": "integer"}
    ),
    "walk": tool("Take the beagle out.", effect="write"),
    "plain": tool("Always shown."),
}
CONFIG = {
    "tools": TOOLS,
    "toolsets": {"rest": ["getWeatherForecast", "refund_order", "walk"], "some": ["walk"]},
    "toolkits": {"finder": {"kind": "search", "tools": ["rest"]}},
}


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(CONFIG)


def found(server, query, **fields):
    return [
        each["name"]
        for each in body(server.http.post("/v1/tool-search", json={"query": query, **fields}))["tools"]
    ]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("forecasts", "getWeatherForecast"),
        ("cities", "getWeatherForecast"),
        ("billing", "refund_order"),
        ("paying", "refund_order"),
    ],
)
def test_names_parameters_tags_and_descriptions_are_searched_by_their_stems(server, query, best):
    assert found(server, query)[0] == best


def test_a_search_keeps_to_its_toolset_and_refuses_what_is_no_query(server):
    assert found(server, "refund the beagle", toolset="some") == ["walk"]
    assert found(server, "xylophone") == []
    for wrong in ({"query": " "}, {"query": "a", "limit": 0}, {"query": "a", "format": "cobol"}):
        assert server.http.post("/v1/tool-search", json=wrong).status_code == 422


def test_deferred_tools_are_left_out_of_exports_and_still_run(server):
    exported = server.http.get("/v1/tools?format=anthropic").json()["tools"]
    assert {each["name"] for each in exported} == {"plain", "search_tools", "call_tool"}
    listed = server.http.post(
        "/mcp",
        json={"jsonrpc": "2.0", "id": 1, "method": "tools/list"},
        headers={"Accept": "application/json, text/event-stream"},
    )
    assert "search_tools" in listed.text and "refund_order" not in listed.text
    assert contents(server.execute(call("walk"))) == ["Done."]


def test_found_tools_join_the_end_of_a_threads_prompt(server):
    thread = Thread(server)
    thread.add(user("Hello."))
    names = []
    for query in ("beagle", "weather", "beagle"):
        server.execute(call("search_tools", query=query, limit=1), thread=thread.id)
        names.append([each["function"]["name"] for each in thread.prompt()["request"]["tools"]][3:])
    assert names == [["walk"], ["walk", "getWeatherForecast"], ["walk", "getWeatherForecast"]]


def test_call_tool_is_that_tools_own_call(server):
    assert server.http.get("/v1/tools/call_tool").json()["effect"] == "write"
    wrong = server.execute(
        call("call_tool", name="refund_order", args={"cents": "many"}), call("call_tool", name="nope")
    )
    assert codes(wrong) == ["invalid_arguments", "unknown_tool"]
    batch = waits(server, call("call_tool", name="refund_order", args=json.dumps({"cents": 5})))
    assert (batch["pending"][0]["name"], batch["pending"][0]["args"]) == ("refund_order", {"cents": 5})
    (message,) = body(decide(server, batch))["messages"]
    assert (message["name"], message["content"]) == ("call_tool", "Done.")


def test_an_embedder_adds_meaning_and_sees_each_definition_once(serve):
    with contextlib.closing(Embeddings()) as embedder:
        server = serve(CONFIG | {"store": {"embeddings": {"url": embedder.url, "model": "m"}}})
        wait_for(lambda: found(server, "puppy")[:1] == ["walk"])
        assert found(server, "dog")[0] == "walk"
        assert str(embedder.requests).count("beagle") == 1
        embedder.status = 500
        assert found(server, "weather")[0] == "getWeatherForecast"
