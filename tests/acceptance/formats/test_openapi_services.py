"""The `openapi` toolkit imports a real FastAPI app and another Toolyard, and calls both."""

import json

import pytest

from harness import call, free_port, wait_for
from harness.formats import TOOLS
from harness.formats_shop import serving, shop


def importing(url, headers=None, **options):
    return {
        "sources": {"api": {"kind": "http", "base_url": url, "headers": headers or {}}},
        "toolkits": {
            "remote": {"kind": "openapi", "source": "api", "spec": f"{url}/openapi.json", **options}
        },
    }


def tools_of(server, **query):
    return {tool["name"]: tool for tool in server.http.get("/v1/tools", params=query).json()["tools"]}


def result(server, name, /, **args):
    entry = server.run(call(name, **args))
    assert entry["status"] == "success", entry
    return json.loads(entry["content"])


@pytest.fixture(scope="module")
def server(serve_module):
    with serving(shop()) as url:
        yield serve_module(importing(url, {"X-Token": "t0ken"}))


def test_each_operation_is_a_tool_with_its_description_tags_and_effect(server):
    tools = tools_of(server)
    assert {name: tool["effect"] for name, tool in tools.items()} == {
        "put_item": "idempotent",
        "change_item": "write",
        "read_item_items__id__get": "read",
        "delete_item": "idempotent",
        "search": "read",
        "measure_depth": "write",
        "pay": "write",
        "subscribe": "write",
    }
    assert "Stores an item under its id." in tools["put_item"]["description"]
    assert list(tools_of(server, tag="items")) == ["put_item"]


def test_the_upload_is_reported_by_name(server):
    assert "upload_photo" in server.log and "multipart/form-data" in server.log


def test_an_item_is_stored_read_and_deleted(server):
    id, item = 2**53 + 1, {"name": "Tea", "price": 2.5, "size": "large", "sold_on": "2026-01-31"}
    assert result(server, "put_item", id=id, **item) == item
    assert result(server, "read_item_items__id__get", id=id) == item
    assert server.run(call("delete_item", id=id))["status"] == "success"
    gone = server.run(call("read_item_items__id__get", id=id))
    assert gone["error"]["code"] == "tool_error"
    assert "404" in gone["content"] and f"There is no item {id}." in gone["content"]


def test_a_partial_update_sends_only_what_the_model_gave(server):
    result(server, "put_item", id=2, name="Tea", price=1, size="large")
    changed = result(server, "change_item", id=2, name="Green tea")
    assert (changed["name"], changed["size"]) == ("Green tea", "large")


def test_arguments_are_repaired_and_validated_by_the_apps_own_rules(server):
    assert result(server, "put_item", id="3", name="Tea", price="2", size="LARGE")["size"] == "large"
    refused = server.run(call("put_item", id=3, name="", price=0, sold_on="soon"))
    assert refused["error"]["code"] == "invalid_arguments"
    assert all(field in refused["content"] for field in ("name", "price", "sold_on"))


def test_path_query_header_and_cookie_parameters_arrive_as_they_were_given(server):
    args = {
        "shelf": "a b?#ż",
        "tag": ["x&y", "z=1"],
        "in_stock": True,
        "accept-language": "pl",
        "basket": "b7",
    }
    assert result(server, "search", **args) == ["a b?#ż", True, ["x&y", "z=1"], True, "pl", "b7"]
    assert result(server, "search", shelf="a") == ["a", True, None, False, None, None]


def test_a_header_that_the_source_sets_is_not_the_models_to_choose(server):
    assert "x-token" not in tools_of(server)["search"]["input_schema"]["properties"]
    assert server.run(call("search", shelf="a", **{"x-token": "mine"}))["status"] == "error"


def test_a_recursive_model_is_checked_at_every_depth(server):
    assert (
        result(server, "measure_depth", name="a", children=[{"name": "b", "children": [{"name": "c"}]}]) == 3
    )
    refused = server.run(call("measure_depth", name="a", children=[{"name": "b", "children": [{}]}]))
    assert refused["error"]["code"] == "invalid_arguments"


def test_a_union_is_one_argument_and_a_form_is_sent_as_a_form(server):
    assert server.run(call("pay", body={"kind": "card", "number": "4"}))["content"] == "Card"
    assert result(server, "subscribe", email="a+b@example.com", topics=["x", "y"]) == [
        "a+b@example.com",
        ["x", "y"],
    ]


def test_an_app_that_is_down_at_start_up_joins_when_it_comes_up(serve):
    port = free_port()
    server = serve(importing(f"http://127.0.0.1:{port}"))
    assert server.run(call("measure_depth", name="a"))["error"]["code"] == "unavailable"
    with serving(shop(), port):
        wait_for(lambda: "measure_depth" in tools_of(server), 60)
        assert result(server, "measure_depth", name="a") == 1


@pytest.fixture(scope="module")
def importer(serve_module):
    """A Toolyard that has imported every operation of another."""
    key = "upstream-key-0123456789"
    other = serve_module({"tools": TOOLS, "auth": {"keys": [{"name": "edge", "key": key}]}})
    return serve_module(importing(other.url, {"Authorization": f"Bearer {key}"}))


def test_another_toolyards_tools_are_imported_typed_and_called(importer):
    tool = tools_of(importer)["add"]
    assert (tool["effect"], list(tool["input_schema"]["properties"])) == ("read", ["a", "b"])
    assert result(importer, "add", a=2, b=3)["content"] == "5"
    assert json.loads(result(importer, "search", query="tea")["content"]) == {"query": "tea", "limit": 10}
    assert importer.run(call("add", a=2))["error"]["code"] == "invalid_arguments"


def test_another_toolyards_own_routes_are_imported_and_called(importer):
    answer = result(importer, "threads_execute", id="t1", tool_calls=[call("add", a=2, b=3)])
    assert answer["messages"][0]["content"] == "5"
    assert result(importer, "threads_get", id="t1")["version"] == 1
