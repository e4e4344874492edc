"""Parameters whose names providers refuse."""

import json

import pytest

from harness import call
from harness.formats_exports import export
from harness.imports import INTEGER, TEXT, arguments, document, fields, parameter, paths, taking

ALIASES = {"$filter": "_filter", "SentOn<": "SentOn_", "page[size]": "page_size_"}
FORMATS = [
    "langchain",
    "openai",
    "openai-responses",
    "anthropic",
    "gemini",
    "interactions",
    "bedrock",
    "ollama",
    "vercel",
]
SPEC = document(
    paths(
        search={"parameters": [parameter(name, required=True) for name in ALIASES]},
        between={"parameters": [parameter(name, description=name) for name in ("Day", "Day<", "Day>")]},
        typed=taking(fields(**{"@type": TEXT, "size": INTEGER})),
    )
)
WIRE = list(ALIASES.items())


@pytest.fixture(scope="module")
def server(imported_module):
    return imported_module(SPEC)


@pytest.mark.parametrize("strict", ["false", "true"])
@pytest.mark.parametrize("format", FORMATS)
def test_every_export_has_legal_names(server, format, strict):
    schema = export(server, format, strict=strict)["search"]["schema"]
    assert list(schema["properties"]) == schema["required"] == list(ALIASES.values())


def test_a_call_may_use_either_name_and_the_real_one_is_sent(api, server):
    assert api.sent(server, "search", **{alias: alias for alias in ALIASES.values()}).query == WIRE
    assert api.sent(server, "search", **ALIASES).query == WIRE


def test_a_bodys_field_gets_its_real_name_back(api, server):
    assert api.sent(server, "typed", _type="Note").json == {"@type": "Note"}


def test_names_that_differ_only_in_odd_characters_stay_apart(api, server):
    offered = arguments(server, "between")
    assert len(offered) == 3
    for alias, schema in offered.items():
        assert alias.replace("_", "").isalnum()
        ((real, _),) = api.sent(server, "between", **{alias: "x"}).query
        assert real == schema["description"][:4].rstrip(".")


def test_mcp_lists_legal_names_and_takes_either(api, server):
    def ask(method, **params):
        headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": "2025-11-25"}
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        text = server.http.post("/mcp", json=message, headers=headers).text
        return json.JSONDecoder().raw_decode(text, text.index("{"))[0]["result"]

    listed = {tool["name"]: tool["inputSchema"] for tool in ask("tools/list")["tools"]}
    assert list(listed["search"]["properties"]) == list(ALIASES.values())
    for args in (ALIASES, {alias: alias for alias in ALIASES.values()}):
        api.requests.clear()
        assert not ask("tools/call", name="search", arguments=args).get("isError")
        assert [request.query for request in api.requests] == [WIRE]


def test_the_config_injects_by_the_real_name_and_the_alias_cannot_replace_that(api, imported):
    server = imported(SPEC, overrides={"search": {"inject": {"$filter": "{{ context.own }}"}}})
    assert list(arguments(server, "search")) == ["SentOn_", "page_size_"]
    api.requests.clear()
    for extra in ({}, {"_filter": "all"}, {"$filter": "all"}):
        server.run(call("search", SentOn_="a", page_size_="b", **extra), context={"own": "mine"})
    assert {dict(request.query)["$filter"] for request in api.requests} == {"mine"}
