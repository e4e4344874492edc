"""The `openapi` toolkit on hand-written documents, against a service that repeats each request."""

import json
import re
from pathlib import Path
from urllib.parse import unquote_plus

import pytest
from starlette.requests import Request
from starlette.responses import JSONResponse

from harness import call, cli
from harness.formats_shop import serving

AWKWARD = Path(__file__).with_name("awkward-api.yaml")
BROKEN = ["no_parameter", "dangling", "in_another_file", "only_binary", "bad_schema", "circular"]

LIST, MAP = ["x", "y"], {"w": 1, "h": 2}
# Where the parameter `p` is, its style, whether it explodes, a value, and how that is spelled.
STYLES = [
    ("path", None, None, LIST, "x,y"),
    ("path", "simple", False, MAP, "w,1,h,2"),
    ("path", "simple", True, MAP, "w=1,h=2"),
    ("path", "label", False, LIST, ".x,y"),
    ("path", "label", True, LIST, ".x.y"),
    ("path", "label", True, MAP, ".w=1.h=2"),
    ("path", "matrix", False, 7, ";p=7"),
    ("path", "matrix", False, LIST, ";p=x,y"),
    ("path", "matrix", True, LIST, ";p=x;p=y"),
    ("path", "matrix", True, MAP, ";w=1;h=2"),
    ("query", None, None, LIST, "p=x&p=y"),
    ("query", None, None, MAP, "w=1&h=2"),
    ("query", "form", False, LIST, "p=x,y"),
    ("query", "form", False, MAP, "p=w,1,h,2"),
    ("query", "spaceDelimited", False, LIST, "p=x y"),
    ("query", "pipeDelimited", False, LIST, "p=x|y"),
    ("query", "deepObject", True, MAP, "p[w]=1&p[h]=2"),
    ("header", None, None, LIST, "x,y"),
    ("header", "simple", True, MAP, "w=1,h=2"),
    ("cookie", None, None, 7, "p=7"),
]


async def mirror(scope, receive, send):
    request = Request(scope, receive)
    seen = {
        "method": request.method,
        "path": scope["raw_path"].decode(),
        "query": scope["query_string"].decode(),
        "headers": dict(request.headers),
        "body": (await request.body()).decode(),
    }
    await JSONResponse(seen)(scope, receive, send)


def styles_document():
    paths = {}
    for number, (place, style, explode, _, _) in enumerate(STYLES):
        parameter = {"name": "p", "in": place, "schema": {}, "style": style, "explode": explode}
        parameter = {key: value for key, value in parameter.items() if value is not None}
        path = f"/{number}/{{p}}" if place == "path" else f"/{number}"
        paths[path] = {"get": {"operationId": f"style_{number}", "parameters": [parameter]}}
    as_json = {"name": "p", "in": "query", "content": {"application/json": {"schema": {"type": "object"}}}}
    paths["/json"] = {"get": {"operationId": "as_json", "parameters": [as_json]}}
    return {"openapi": "3.1.0", "info": {"title": "Styles", "version": "1"}, "paths": paths}


@pytest.fixture(scope="module")
def url():
    with serving(mirror) as url:
        yield url


def importing(url, spec, **options):
    return {
        "sources": {"api": {"kind": "http", "base_url": f"{url}/base"}},
        "toolkits": {"api_tools": {"kind": "openapi", "source": "api", "spec": str(spec), **options}},
    }


@pytest.fixture(scope="module")
def awkward(serve_module, url):
    return serve_module(importing(url, AWKWARD))


@pytest.fixture(scope="module")
def styled(serve_module, url, tmp_path_factory):
    folder = tmp_path_factory.mktemp("styles")
    (folder / "styles.json").write_text(json.dumps(styles_document()))
    return serve_module(importing(url, "styles.json"), folder=folder)


def sent(server, name, /, **args):
    entry = server.run(call(name, **args))
    assert entry["status"] == "success", entry
    return json.loads(entry["content"])


def schema_of(server, name):
    return server.http.get(f"/v1/tools/{name}").json()["input_schema"]


@pytest.mark.parametrize("number", range(len(STYLES)), ids=[f"{s[0]} {s[4]}" for s in STYLES])
def test_a_parameter_is_spelled_in_its_style(styled, number):
    place, _, _, value, expected = STYLES[number]
    request = sent(styled, f"style_{number}", p=value)
    found = {
        "path": request["path"].removeprefix(f"/base/{number}/"),
        "query": unquote_plus(request["query"]),
        "header": request["headers"].get("p"),
        "cookie": request["headers"].get("cookie"),
    }
    assert found[place] == expected


def test_a_parameter_with_a_content_type_is_sent_as_json(styled):
    assert unquote_plus(sent(styled, "as_json", p=MAP)["query"]) == 'p={"w":1,"h":2}'


def test_a_value_stays_inside_its_path_segment(styled):
    request = sent(styled, "style_0", p=["a/b?c", "d,e"])
    assert (request["path"], request["query"]) == ("/base/0/a%2Fb%3Fc,d%2Ce", "")
    assert [styled.run(call("style_0", p=value))["status"] for value in ("..", "")] == ["error"] * 2


def test_missing_clashing_and_unusable_ids_become_distinct_valid_names(awkward):
    names = [tool["name"] for tool in awkward.http.get("/v1/tools").json()["tools"]]
    assert len(set(names)) == 10
    assert all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name) for name in names)
    assert {"get_pets_id", "pets_replace", "add_pet", "list", "list_2"} <= set(names)
    plain = [name for name in names if not schema_of(awkward, name)["properties"]]
    paths = ["/v1/owners", "/v2/owners", "/v3/owners", "/long/a", "/long/b"]
    assert {sent(awkward, name)["path"] for name in plain} == {f"/base{path}" for path in paths}


def test_an_operations_parameter_overrides_its_paths_and_one_name_can_be_in_two_places(awkward):
    request = sent(awkward, "get_pets_id", id=7, view="long", id_query="seven")
    assert (request["path"], request["query"]) == ("/base/pets/7", "view=long&id=seven")
    assert schema_of(awkward, "get_pets_id")["properties"]["id"]["description"] == "The number."


def test_schemas_that_refer_to_each_other_are_bundled_and_checked(awkward):
    assert set(schema_of(awkward, "add_pet")["$defs"]) == {"Owner", "Pet"}
    pet = {"name": "Rex", "owner": {"email": "a", "pets": [{"name": "Tom", "owner": {"email": "b"}}]}}
    request = sent(awkward, "add_pet", **pet)
    assert (request["headers"]["content-type"], json.loads(request["body"])) == ("application/json", pet)
    del pet["owner"]["pets"][0]["owner"]["email"]
    refused = awkward.run(call("add_pet", **pet))
    assert refused["error"]["code"] == "invalid_arguments" and "email" in refused["content"]


def test_the_keywords_of_3_0_keep_their_meaning(awkward):
    assert "id" not in schema_of(awkward, "add_pet")["properties"], "it is read-only"
    assert json.loads(sent(awkward, "add_pet", name="Rex", nickname=None)["body"])["nickname"] is None
    statuses = [awkward.run(call("add_pet", name="Rex", weight=weight))["status"] for weight in (0, 0.1)]
    assert statuses == ["error", "success"]


def test_a_body_that_clashes_with_a_parameter_or_is_text_is_the_argument_body(awkward):
    note = sent(awkward, "put_note", id=1, body={"id": "one"})
    assert (note["method"], note["path"], note["body"]) == ("PUT", "/base/notes/1", '{"id":"one"}')
    text = sent(awkward, "post_text", id=1, body="Dear Rex")
    assert (text["headers"]["content-type"], text["body"]) == ("text/plain", "Dear Rex")


def test_each_operation_that_cannot_be_imported_is_reported_by_name(awkward):
    checked = cli("check", cwd=awkward.folder)
    assert checked.returncode == 0, checked.stderr
    for report in (awkward.log, checked.stdout + checked.stderr):
        assert [name for name in BROKEN if f"`{name}`" not in report] == []


def test_imported_tools_take_a_prefix_a_selection_and_injected_arguments(serve, url):
    overrides = {"get_pets_id": {"inject": {"id": "{{ context.pet }}"}}}
    server = serve(importing(url, AWKWARD, prefix="zoo_", only=["get_pets_id"], overrides=overrides))
    (tool,) = server.http.get("/v1/tools").json()["tools"]
    assert tool["name"] == "zoo_get_pets_id" and "id" not in tool["input_schema"]["properties"]
    entry = server.run(call("zoo_get_pets_id", id=1), context={"pet": 42})
    assert json.loads(entry["content"])["path"] == "/base/pets/42"


@pytest.mark.parametrize(
    ("document", "complaint"), [('{"swagger": "1.2"}', "Swagger 2"), ("{", "spec.json"), (None, "spec.json")]
)
def test_a_document_that_cannot_be_read_is_an_error_in_the_config(tmp_path, url, document, complaint):
    if document:
        (tmp_path / "spec.json").write_text(document)
    (tmp_path / "toolyard.yaml").write_text(json.dumps(importing(url, "spec.json")))
    checked = cli("check", cwd=tmp_path)
    assert checked.returncode == 1
    assert complaint in checked.stdout + checked.stderr
