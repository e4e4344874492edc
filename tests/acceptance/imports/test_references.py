"""`$ref`s to other files and URLs, and those that cannot be followed."""

import pytest
import yaml
from starlette.responses import JSONResponse, RedirectResponse, Response

from harness import wait_for
from harness.imports import (
    INTEGER,
    TEXT,
    arguments,
    check,
    document,
    fields,
    importing,
    parameter,
    paths,
    recording,
    ref,
    taking,
    tools,
    write,
)

SPLIT = {
    "api.json": document(
        {"/shelves": {"$ref": "paths/shelves.yaml"}, "/books": {"post": {"$ref": "paths/books.json#/add"}}},
        Year=INTEGER,
    ),
    "paths/shelves.yaml": yaml.safe_dump(
        {"get": {"operationId": "list_shelves", "parameters": [{"$ref": "../shared%20parts.json#/limit"}]}}
    ),
    "paths/books.json": {"add": {"operationId": "add_book", **taking({"$ref": "../models/book.json"})}},
    "shared parts.json": {
        "limit": parameter("limit", {"$ref": "#/Count"}),
        "Count": INTEGER | {"maximum": 9},
    },
    "models/book.json": fields(
        "title",
        title=TEXT,
        year={"$ref": "../api.json#/components/schemas/Year"},
        author={"$ref": "author.json"},
    ),
    "models/author.json": fields("name", name=TEXT, books={"type": "array", "items": {"$ref": "book.json"}}),
}


def publish(service, files):
    for name, content in files.items():
        service.answers[f"/docs/{name}"] = (
            Response(content) if isinstance(content, str) else JSONResponse(content)
        )
    return f"{service.url}/docs/api.json"


def referring_to(reference, **schemas):
    return document(paths(odd=taking({"$ref": reference}), sound={}), **schemas)


def assert_costs_only_its_operation(server, cause):
    code, report = check(server.folder)
    assert (code, set(tools(server))) == (0, {"sound"}), report
    assert "`odd`" in report and cause in report


@pytest.fixture(scope="module", params=["files", "urls"])
def split(request, api, serve_module, tmp_path_factory):
    if request.param == "urls":
        return serve_module(importing(api, publish(api, SPLIT)))
    folder = tmp_path_factory.mktemp("split")
    write(folder / "the docs", SPLIT)
    return serve_module(importing(api, "../the docs/api.json"), folder=folder / "config")


def test_a_path_and_its_parameter_may_be_in_other_documents(api, split):
    request = api.sent(split, "list_shelves", limit=9)
    assert (request.method, request.path, request.query) == ("GET", "/shelves", [("limit", "9")])
    assert "limit" in api.refused(split, "list_shelves", limit=10)


def test_an_operation_and_schemas_that_lead_to_each_other_may_be_in_other_documents(api, split):
    book = {"title": "One", "year": 1999, "author": {"name": "Ann", "books": [{"title": "Two"}]}}
    assert api.sent(split, "add_book", **book).json == book
    assert "year" in api.refused(split, "add_book", title="One", year="long ago")
    assert "title" in api.refused(split, "add_book", title="One", author={"name": "Ann", "books": [{}]})


def test_a_change_to_a_file_that_is_referred_to_is_served(api, serve, tmp_path):
    write(tmp_path, SPLIT)
    server = serve(importing(api))
    write(tmp_path, {"models/book.json": fields(isbn=TEXT)})
    wait_for(lambda: set(arguments(server, "add_book")) == {"isbn"})
    assert api.sent(server, "add_book", isbn="1").json == {"isbn": "1"}


def test_an_operation_appears_once_its_missing_file_does(imported, tmp_path):
    server = imported(referring_to("late.json"))
    assert_costs_only_its_operation(server, "late.json")
    write(tmp_path, {"late.json": fields(name=TEXT)})
    wait_for(lambda: "odd" in tools(server))


@pytest.mark.parametrize("start", ["#/components/schemas/A", "one.json"])
def test_a_circle_of_references_is_refused(imported, tmp_path, start):
    write(tmp_path, {"one.json": {"$ref": "two.json"}, "two.json": {"$ref": "one.json"}})
    assert_costs_only_its_operation(imported(referring_to(start, A=ref("B"), B=ref("A"))), "circle")


def test_a_path_or_an_operation_that_leads_nowhere_is_named(imported):
    broken = {"/loop": {"$ref": "#/paths/~1loop"}, "/lost": {"get": {"$ref": "lost.json"}}}
    server = imported(document(paths(sound={}) | broken))
    _, report = check(server.folder)
    assert set(tools(server)) == {"sound"}
    assert "/loop" in report and "circle" in report and "GET /lost" in report


@pytest.mark.parametrize(
    "way",
    [
        "../docs-2/a.json",
        "%2E%2E/docs-2/a.json",
        "{outside}/a.json",
        "file://{outside}/a.json",
        "link.json",
        "linked/a.json",
    ],
)
def test_a_reference_cannot_leave_the_documents_folder(api, serve, tmp_path, way):
    outside = tmp_path / "docs-2"
    write(outside, {"a.json": fields(name=TEXT)})
    write(tmp_path, {"docs/api.json": referring_to(way.format(outside=outside))})
    (tmp_path / "docs/link.json").symlink_to(outside / "a.json")
    (tmp_path / "docs/linked").symlink_to(outside)
    assert_costs_only_its_operation(serve(importing(api, "docs/api.json")), "outside the document's folder")


def test_a_link_that_stays_in_the_folder_is_followed(imported, tmp_path):
    write(tmp_path, {"v2/a.json": fields(name=TEXT)})
    (tmp_path / "current").symlink_to("v2")
    assert set(arguments(imported(referring_to("current/a.json")), "odd")) == {"name"}


@pytest.mark.parametrize("way", ["from a file", "from a URL", "with no scheme", "by a redirect"])
def test_another_origin_gets_no_request(api, serve, tmp_path, way):
    with recording() as other:
        target = publish(other, {"api.json": fields(name=TEXT)})
        api.answers["/docs/moved.json"] = RedirectResponse(target)
        reference = {"with no scheme": target.removeprefix("http:"), "by a redirect": "moved.json"}.get(
            way, target
        )
        files = {"api.json": referring_to(reference)}
        write(tmp_path, files)
        server = serve(importing(api, "api.json" if way == "from a file" else publish(api, files)))
        assert_costs_only_its_operation(server, "cannot be followed")
        assert other.requests == []


def test_a_document_at_a_url_cannot_refer_to_a_file(api, serve, tmp_path):
    write(tmp_path, {"a.json": fields(name=TEXT)})
    spec = publish(api, {"api.json": referring_to((tmp_path / "a.json").as_uri())})
    assert_costs_only_its_operation(serve(importing(api, spec)), "outside the document's origin")


def test_a_url_that_is_not_found_costs_only_its_operation(api, serve):
    api.answers["/docs/gone.json"] = Response(status_code=404)
    spec = publish(api, {"api.json": referring_to("gone.json")})
    assert_costs_only_its_operation(serve(importing(api, spec)), "404")


def test_a_failing_url_that_only_a_response_refers_to_costs_nothing(api, serve):
    api.answers["/docs/failing.json"] = Response(status_code=503)
    spec = document(paths(sound={"responses": {"200": {"$ref": "failing.json"}}}))
    assert api.sent(serve(importing(api, publish(api, {"api.json": spec}))), "sound").path == "/sound"


def test_the_sources_headers_go_with_each_document_on_its_origin(api, serve):
    config = importing(api, publish(api, SPLIT))
    config["sources"]["api"]["headers"] = {"X-Token": "open-sesame"}
    api.requests.clear()
    serve(config)
    assert [request.headers.get("x-token") for request in api.requests] == ["open-sesame"] * len(SPLIT)


def test_a_value_that_only_looks_like_a_reference_is_left_as_it_is(api, imported):
    pointer = {"$ref": "people/1"}
    server = imported(document(paths(link=taking(fields(to={"type": "object", "enum": [pointer]})))))
    assert api.sent(server, "link", to=pointer).json == {"to": pointer}
