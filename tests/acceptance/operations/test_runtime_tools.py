"""Tools that a tenant defines through the API."""

import json

import pytest

from harness import call, wait_for
from harness.operations import ADD, bearer, refusal, tool_names

SHOP = "create table orders (id integer, total integer); insert into orders values (1, 40), (2, 2);"
CONFIG = {
    "auth": {
        "keys": [
            {"name": "admin", "key": "admin", "tenant": "acme", "scopes": ["execute", "admin"]},
            {"name": "narrow", "key": "narrow", "tenant": "acme", "tools": ["add"]},
        ]
    },
    "runtime_tools": {"allow": ["shop", "add"]},
    "state": {"channels": {"card": {"private": True, "default": "4111-private"}}},
    "sources": {
        "shop": {"kind": "sql", "url": "sqlite://shop.db", "setup": "shop.sql"},
        "payroll": {"kind": "sql", "url": "sqlite://payroll.db", "setup": "shop.sql"},
    },
    "toolsets": {"support": ["add"]},
    "tools": {"add": ADD, "internal": ADD | {"hidden": True}},
}


def start(serve, folder, config=CONFIG, **options):
    (folder / "shop.sql").write_text(SHOP)
    return serve(config, folder=folder, key="admin", env={"PLANTED": "from-the-environment"}, **options)


@pytest.fixture(scope="module")
def server(serve_module, tmp_path_factory):
    return start(serve_module, tmp_path_factory.mktemp("runtime"))


def define(server, name, **definition):
    return server.http.put(f"/v1/tools/{name}", json={"description": "A tenant's tool.", **definition})


def test_a_tool_is_made_replaced_and_deleted_on_every_replica_at_once(serve, tmp_path, database):
    first, second = (start(serve, tmp_path, database=database) for _ in range(2))
    assert define(first, "greet", params={"name": "string"}, content="Hi {{ args.name }}").status_code == 201
    assert second.run(call("greet", name="Ann"))["content"] == "Hi Ann"
    assert second.run(call("greet"))["error"]["code"] == "invalid_arguments"
    assert "/v1/tools/greet" in second.http.get("/openapi.json").json()["paths"]

    assert define(second, "greet", script="return `Hello ${1 + 1}`").status_code == 200
    assert first.run(call("greet"))["content"] == "Hello 2"
    first.kill()
    first.start()
    assert first.run(call("greet"))["content"] == "Hello 2"

    assert first.http.delete("/v1/tools/greet").status_code == 204
    assert second.run(call("greet"))["error"]["code"] == "unknown_tool"
    assert refusal(second.http.delete("/v1/tools/greet")) == (404, "not_found")


def test_it_can_use_the_listed_sources_and_tools(server):
    query = {"source": "shop", "query": "select total from orders where id = :id", "returns": "one"}
    define(server, "total", params={"id": "integer"}, sql=query).raise_for_status()
    define(server, "five", uses=["add"], script="return rt.call('add', {a: 2, b: 3})").raise_for_status()
    assert json.loads(server.run(call("total", id=1))["content"]) == {"total": 40}
    assert server.run(call("five"))["content"] == "5"


def test_a_key_with_a_tool_list_is_not_offered_it(server):
    define(server, "extra", content="extra").raise_for_status()
    assert tool_names(server, bearer("narrow")) == {"add"}
    assert server.run(call("extra"), headers=bearer("narrow"))["error"]["code"] == "unknown_tool"


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ({"sql": {"source": "payroll", "query": "select 1"}}, "runtime_tools.allow"),
        ({"uses": ["internal"], "script": "return 1"}, "runtime_tools.allow"),
        ({"uses": ["store"], "script": "return 1"}, "runtime_tools.allow"),
        ({"fallback": ["internal"], "script": "return 1"}, "runtime_tools.allow"),
        ({"command": {"run": ["true"]}}, "command"),
        ({"script": {"file": "shop.sql"}}, "file path"),
        ({"content": "x", "on_error": {"script": {"file": "shop.sql"}}}, "file path"),
        ({"content": "${PLANTED}"}, "${}"),
        ({"content": "x", "inject": {"card": "{{ state.card }}"}}, "private"),
        ({"content": "x", "update": {"card": "mine"}}, "private"),
        ({"sql": {"source": "shop", "query": "delete from orders"}, "effect": "write"}, "only read"),
        ({"contnet": "x"}, "`content`"),
        ({"script": "return ("}, "script"),
    ],
)
def test_a_definition_that_goes_too_far_is_422_and_is_not_stored(server, definition, cause):
    response = define(server, "refused", **definition)
    assert refusal(response) == (422, "invalid_request")
    assert cause in response.json()["detail"]
    assert "refused" not in tool_names(server)


@pytest.mark.parametrize("name", ["add", "internal", "support", "not%20a%20name"])
def test_it_cannot_take_a_name_from_the_config_or_a_malformed_one(server, name):
    assert refusal(define(server, name, content="shadow")) == (422, "invalid_request")
    assert refusal(server.http.delete(f"/v1/tools/{name}")) == (404, "not_found")
    assert server.run(call("add", a=1, b=1))["content"] == "2"


@pytest.mark.parametrize(
    "definition",
    [
        {"inject": {"all": "{{ state }}"}, "content": "{{ args.all }}"},
        {"inject": {"one": "{{ state['ca' ~ 'rd'] }}"}, "content": "{{ args.one }}"},
        {"script": "return rt.result({content: 'done', update: {card: 'mine'}})"},
    ],
)
def test_a_private_channel_is_out_of_reach_however_it_is_spelled(server, definition):
    define(server, "sly", **definition).raise_for_status()
    result = server.run(call("sly"))
    assert "4111-private" not in json.dumps(result)
    assert result["status"] == "error" or result["content"] == "{}"


@pytest.mark.parametrize("query", ["delete from orders", "attach 'payroll.db' as other"])
def test_its_sql_has_the_guards_of_a_models(server, query):
    defined = define(server, "guarded", sql={"source": "shop", "query": query})
    assert defined.status_code == 422 or server.run(call("guarded"))["error"]["code"] == "denied"
    define(server, "count", sql={"source": "shop", "query": "select count(*) n from orders"})
    assert json.loads(server.run(call("count"))["content"]) == [{"n": 2}]


def test_a_stored_tool_stops_when_the_config_no_longer_allows_its_source(serve, tmp_path):
    server = start(serve, tmp_path)
    define(server, "peek", sql={"source": "shop", "query": "select 1 one"}).raise_for_status()
    assert server.run(call("peek"))["status"] == "success"
    server.write_config({key: value for key, value in CONFIG.items() if key != "runtime_tools"})
    wait_for(lambda: "peek" not in tool_names(server))
    assert server.run(call("peek"))["error"]["code"] == "unknown_tool"
