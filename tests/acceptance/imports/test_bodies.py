"""The media type that is chosen for a body, and how the body is written."""

import pytest

from harness.imports import (
    FORM,
    INTEGER,
    JSON,
    MULTIPART,
    TEXT,
    arguments,
    document,
    fields,
    parameter,
    paths,
    taking,
)

MERGE, PATCH = "application/merge-patch+json", "application/json-patch+json"
STRATEGIC, APPLY = "application/strategic-merge-patch+json", "application/apply-patch+yaml"
MAP, LIST = {"type": "object", "additionalProperties": TEXT}, {"type": "array", "items": TEXT}
ORDER = fields(
    metadata=MAP,
    tags=LIST,
    items={
        "type": "array",
        "items": fields(price=TEXT, tax=fields(rates=LIST, included={"type": "boolean"})),
    },
    note=TEXT | {"nullable": True},
)
ENCODING = {"tags": {"style": "deepObject", "explode": True}, "metadata": {"contentType": JSON}}
BY_ID = {"parameters": [parameter("id", INTEGER, "path", required=True)]}

SPEC = document(
    paths(
        order=taking(ORDER, FORM),
        encoded=taking(ORDER, FORM, encoding=ENCODING),
        joined=taking(ORDER, FORM, encoding={"tags": {"explode": False}}),
        any_of_four=taking(fields(name=TEXT), "application/xml", MULTIPART, FORM, JSON),
        nameless=taking(fields(name=TEXT), "", "application/vnd.api+json"),
        no_json=taking(fields(name=TEXT), "application/xml", MULTIPART, FORM),
        no_form=taking(fields(name=TEXT), "application/xml", MULTIPART),
        xml=taking(fields("name", name=TEXT), "application/xml"),
        csv=taking(TEXT, "text/csv"),
        lines=taking(fields(name=TEXT), "application/x-ndjson"),
        search={"parameters": [parameter("filter", ORDER, style="deepObject", explode=True)]},
    )
    | paths(
        "patch",
        patch=taking({"type": "object"}, APPLY, PATCH, STRATEGIC, MERGE),
        patch_fields=taking(fields(name=TEXT), PATCH, MERGE),
        patch_or_json=taking(fields(name=TEXT), JSON, MERGE),
    )
    | {
        "/files/{id}": {"put": {"operationId": "rename", **BY_ID, **taking(fields(name=TEXT))}},
        "/files/{id}#share": {"put": {"operationId": "share", **BY_ID, **taking(fields(link=TEXT))}},
    }
)


@pytest.fixture(scope="module")
def server(imported_module):
    return imported_module(SPEC)


def test_a_form_has_brackets_at_any_depth_and_repeats_a_flat_list(api, server):
    items = [{"price": "p1"}, {"price": "p&2", "tax": {"rates": ["low"], "included": True}}]
    assert api.sent(server, "order", metadata={"order": "7"}, tags=["a", "b"], items=items).form == [
        ("metadata[order]", "7"),
        ("tags", "a"),
        ("tags", "b"),
        ("items[0][price]", "p1"),
        ("items[1][price]", "p&2"),
        ("items[1][tax][rates][0]", "low"),
        ("items[1][tax][included]", "true"),
    ]


def test_null_in_a_form_is_an_empty_value(api, server):
    request = api.sent(server, "order", note=None, metadata={"old": None})
    assert request.form == [("note", ""), ("metadata[old]", "")]


def test_a_forms_encoding_is_followed(api, server):
    request = api.sent(server, "encoded", tags=["a", "b"], metadata={"k": "v"})
    assert request.form == [("tags[0]", "a"), ("tags[1]", "b"), ("metadata", '{"k":"v"}')]
    assert api.sent(server, "joined", tags=["a", "b"]).form == [("tags", "a,b")]


def test_a_deep_object_in_a_query_numbers_a_lists_items(api, server):
    request = api.sent(server, "search", filter={"items": [{"tax": {"rates": ["a", "b"]}}]})
    assert request.query == [
        ("filter[items][0][tax][rates][0]", "a"),
        ("filter[items][0][tax][rates][1]", "b"),
    ]


@pytest.mark.parametrize(
    ("name", "chosen"),
    [
        ("any_of_four", JSON),
        ("no_json", FORM),
        ("no_form", MULTIPART),
        ("nameless", "application/vnd.api+json"),
    ],
)
def test_the_best_media_type_is_used_wherever_it_is_listed(api, server, name, chosen):
    assert api.sent(server, name, name="Ann").media_type.split(";")[0] == chosen


@pytest.mark.parametrize(
    ("name", "media_type", "text"),
    [
        ("xml", "application/xml", "<name>Zoë</name>"),
        ("csv", "text/csv", "a,b\r\n1,2\r\n"),
        ("lines", "application/x-ndjson", '{"name": "a"}\n{"name": "b"}\n'),
    ],
)
def test_any_other_media_type_takes_its_body_as_text(api, server, name, media_type, text):
    assert set(arguments(server, name)) == {"body"}
    request = api.sent(server, name, body=text)
    assert (request.media_type, request.body.decode()) == (media_type, text)


@pytest.mark.parametrize(
    ("body", "media_type"), [({"size": 2, "old": None}, MERGE), ([{"op": "remove", "path": "/old"}], PATCH)]
)
def test_a_patch_has_the_media_type_that_fits_its_body(api, server, body, media_type):
    request = api.sent(server, "patch", body=body)
    assert (request.method, request.media_type, request.json) == ("PATCH", media_type, body)


@pytest.mark.parametrize(("name", "media_type"), [("patch_fields", MERGE), ("patch_or_json", JSON)])
def test_a_patch_of_fields_is_never_a_json_patch(api, server, name, media_type):
    request = api.sent(server, name, name="Ann")
    assert (request.media_type, request.json) == (media_type, {"name": "Ann"})


def test_a_fragment_tells_operations_apart_and_is_not_sent(api, server):
    renamed, shared = api.sent(server, "rename", id=7, name="a"), api.sent(server, "share", id=7, link="b")
    assert (renamed.path, renamed.json) == ("/files/7", {"name": "a"})
    assert (shared.path, shared.json) == ("/files/7", {"link": "b"})
