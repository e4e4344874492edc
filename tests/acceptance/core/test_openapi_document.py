"""`/openapi.json`, with a typed operation for each tool, and Swagger UI."""

import json
import re
from urllib.parse import urljoin

import jsonschema
import openapi_spec_validator
import pytest

from harness import cli
from harness.core import tool

TREE = {
    "type": "object",
    "properties": {"root": {"$ref": "#/$defs/node"}},
    "$defs": {"node": {"type": "object", "properties": {"child": {"$ref": "#/$defs/node"}}}},
}


@pytest.fixture(scope="module")
def server(serve_module):
    tools = {
        "add": tool("return args.a + args.b", params={"a": "integer", "b": "integer"}),
        "tree": tool(input_schema=TREE, output_schema=TREE, content="{{ args }}"),
        # The shell toolkit's tool has this name, and so might an operation of the API.
        "execute": tool(content="ran"),
        "secret": tool(content="ran", hidden=True),
    }
    return serve_module({"tools": tools})


@pytest.fixture(scope="module")
def spec(server):
    return server.http.get("/openapi.json").json()


def takes(spec, name, args):
    body = spec["paths"][f"/v1/tools/{name}"]["post"]["requestBody"]["content"]["application/json"]
    return jsonschema.Draft202012Validator(body["schema"] | {"components": spec["components"]}).is_valid(args)


def test_the_document_is_valid_openapi_3_1(spec):
    assert spec["openapi"].startswith("3.1")
    openapi_spec_validator.validate(spec)


def test_each_visible_tool_has_a_typed_operation(spec):
    assert takes(spec, "add", {"a": 1, "b": 2}) and not takes(spec, "add", {"a": "x", "b": 2})
    assert takes(spec, "tree", {"root": {"child": {}}}) and not takes(spec, "tree", {"root": {"child": 1}})
    assert "/v1/tools/secret" not in spec["paths"]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/tools/add", {"a": 1, "b": 2}),
        ("/v1/tools/add", {"a": 1}),
        (
            "/v1/execute",
            {"tool_calls": [{"id": "c", "name": "add", "args": {"a": "1", "b": 2}}, {"name": "x"}]},
        ),
    ],
)
def test_real_answers_fit_the_document(server, spec, path, body):
    schema = spec["paths"][path]["post"]["responses"]["200"]["content"]["application/json"]["schema"]
    answer = server.http.post(path, json=body).raise_for_status().json()
    jsonschema.Draft202012Validator(schema | {"components": spec["components"]}).validate(answer)


def test_the_command_prints_the_document_that_is_served(server, spec):
    assert json.loads(cli("openapi", cwd=server.folder).stdout) == spec
    assert "/v1/tools/add" not in json.loads(cli("openapi", "--no-tools", cwd=server.folder).stdout)["paths"]


def test_swagger_ui_and_all_its_assets_come_from_the_server(server):
    page = server.http.get("/docs", follow_redirects=True).raise_for_status()
    assets = [urljoin(str(page.url), link) for link in re.findall(r'(?:src|href)="([^"]+)"', page.text)]
    assert any("swagger-ui-bundle" in asset for asset in assets)
    assert all(asset.startswith(f"{server.url}/") for asset in assets)
    texts = [server.http.get(asset).raise_for_status().text for asset in assets]
    assert any("/openapi.json" in text for text in [page.text, *texts])
