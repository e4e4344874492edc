"""Swagger 2 documents."""

from urllib.parse import unquote

import pytest

from harness import call
from harness.imports import (
    BYTES,
    FORM,
    INTEGER,
    JSON,
    MULTIPART,
    TEXT,
    arguments,
    check,
    fields,
    paths,
    put_file,
)

SEPARATORS = {None: ",", "csv": ",", "ssv": " ", "tsv": "\t", "pipes": "|"}


def plain(name, place, kind="string", **more):
    return {"name": name, "in": place, "type": kind, **more}


def lists(format, *places):
    more = {"items": TEXT} | ({"collectionFormat": format} if format else {})
    return {"consumes": [FORM], "parameters": [plain(place, place, "array", **more) for place in places]}


def body(schema):
    return {"parameters": [{"name": "payload", "in": "body", "required": True, "schema": schema}]}


SPEC = {
    "swagger": "2.0",
    "info": {"title": "A library", "version": "1"},
    "basePath": "/not-used",
    "consumes": [JSON],
    "definitions": {
        "Book": fields(
            "title", title=TEXT, due=TEXT | {"x-nullable": True}, sequel={"$ref": "#/definitions/Book"}
        )
    },
    "parameters": {"Limit": plain("limit", "query", "integer", maximum=50, exclusiveMaximum=True, default=9)},
    "paths": paths(
        add_book=body({"$ref": "#/definitions/Book"}),
        add_numbers=body({"type": "array", "items": INTEGER}),
        add_xml=body(fields(title=TEXT)) | {"consumes": ["application/xml"]},
        search={"parameters": [{"$ref": "#/parameters/Limit"}]},
        lend={
            "consumes": [FORM],
            "parameters": [plain("to", "formData", required=True), plain("days", "formData", "integer")],
        },
        note={"consumes": [MULTIPART], "parameters": [plain("text", "formData")]},
        scan={"parameters": [plain("page", "formData", "file", required=True), plain("note", "formData")]},
        multi=lists("multi", "query", "formData"),
    )
    | {
        f"/{format}/{{path}}": {
            "post": {"operationId": f"list_{format}", **lists(format, "path", "query", "header", "formData")}
        }
        for format in SEPARATORS
    },
}


@pytest.fixture(scope="module")
def server(imported_module):
    return imported_module(SPEC, files="work")


def test_a_body_parameters_fields_are_arguments(api, server):
    book = {"title": "One", "due": None, "sequel": {"title": "Two"}}
    request = api.sent(server, "add_book", **book)
    assert (request.path, request.media_type, request.json) == ("/add_book", JSON, book)
    assert "title" in api.refused(server, "add_book", title="One", sequel={})


def test_a_body_that_is_a_list_is_the_argument_body(api, server):
    assert api.sent(server, "add_numbers", body=[1, 2]).json == [1, 2]


def test_what_an_operation_consumes_replaces_what_the_document_does(api, server):
    request = api.sent(server, "add_xml", body="<book/>")
    assert (request.media_type, request.body) == ("application/xml", b"<book/>")


def test_a_shared_parameter_keeps_its_rules_and_leaves_its_default_to_the_service(api, server):
    assert api.sent(server, "search", limit=49).query == [("limit", "49")]
    assert "limit" in api.refused(server, "search", limit=50)
    assert arguments(server, "search")["limit"]["default"] == 9
    assert api.sent(server, "search").query == []


def test_form_data_is_the_kind_of_form_that_is_consumed(api, server):
    assert api.sent(server, "lend", to="Zoë & co", days=3).form == [("to", "Zoë & co"), ("days", "3")]
    assert "to" in api.refused(server, "lend", days=3)
    assert api.sent(server, "note", text="Torn").parts == [("text", "Torn")]


def test_a_file_parameter_is_a_path(api, server, thread):
    put_file(server, thread, "page.png", BYTES)
    request = api.receives(server, call("scan", page="page.png", note="Torn"), thread=thread)
    assert dict(request.parts) == {"page": ("page.png", "image/png", BYTES), "note": "Torn"}


@pytest.mark.parametrize("format", SEPARATORS)
def test_a_collection_format_separates_items_in_every_place(api, server, format):
    items, joined = ["a", "b"], f"a{SEPARATORS[format]}b"
    request = api.sent(server, f"list_{format}", path=items, query=items, header=items, formData=items)
    assert unquote(request.path) == f"/{format}/{joined}"
    assert (request.query, request.form) == ([("query", joined)], [("formData", joined)])
    assert request.headers["header"] == joined


def test_multi_repeats_the_name(api, server):
    request = api.sent(server, "multi", query=["a", "b"], formData=["c", "d"])
    assert request.query == [("query", "a"), ("query", "b")]
    assert request.form == [("formData", "c"), ("formData", "d")]


@pytest.mark.parametrize(
    "second",
    [plain("note", "formData"), {"name": "more", "in": "body", "schema": fields(note=TEXT)}],
    ids=["formData", "body"],
)
def test_an_operation_with_two_bodies_loses_no_argument_in_silence(imported, second):
    parameters = [*body(fields(title=TEXT))["parameters"], second]
    server = imported(SPEC | {"paths": paths(odd={"parameters": parameters})})
    assert "`odd`" in check(server.folder)[1] or {"title", "note"} <= set(arguments(server, "odd"))
