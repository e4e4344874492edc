"""Null as "left out" and as "erase", and `set_to_null`, which tells them apart."""

import jsonschema
import pytest

from harness.formats_exports import export
from harness.imports import TEXT, arguments, document, fields, paths, taking

MAYBE = {"type": ["string", "null"]}
TICKET = fields(
    title=TEXT,
    due=MAYBE,
    owner=MAYBE,
    address=fields(street=TEXT, floor=MAYBE),
    lines={"type": "array", "items": fields(sku=TEXT, note=MAYBE)},
)
NOTHING = dict.fromkeys(TICKET["properties"])
SPEC = document(
    paths(
        "patch",
        edit=taking(TICKET),
        plain=taking(fields("owner", title=TEXT, owner=MAYBE)),
        odd=taking(fields(**{"@due": MAYBE, "@place": fields(floor=MAYBE)})),
        free=taking(
            fields(
                title=TEXT,
                due=MAYBE,
                anything={"type": "object"},
                files={"type": "object", "additionalProperties": fields(content=TEXT)},
            )
        ),
    )
)


def by_hand(schema):
    http = {"source": "api", "method": "PATCH", "path": "/own", "json": "{{ args }}"}
    return {"description": "Edit it.", "input_schema": schema, "http": http}


both = pytest.mark.parametrize("name", ["edit", "own_edit"])


@pytest.fixture(scope="module")
def server(imported_module):
    own = {"own_edit": by_hand(TICKET), "own_free": by_hand(fields(title=TEXT, anything={"type": "object"}))}
    return imported_module(SPEC, beside={"tools": own})


def strict(server, name, format="openai"):
    return export(server, format, strict="true")[name]["schema"]


@both
@pytest.mark.parametrize("format", ["openai", "openai-responses"])
def test_a_strict_export_requires_a_list_of_the_fields_to_erase(server, name, format):
    schema = strict(server, name, format)
    assert "set_to_null" in schema["required"]
    assert schema["properties"]["set_to_null"]["items"]["enum"] == [
        "due",
        "owner",
        "address.floor",
        "lines[].note",
    ]


def test_no_other_export_or_tool_has_the_list(server):
    assert "set_to_null" not in arguments(server, "edit")
    assert "set_to_null" not in export(server, "openai")["edit"]["schema"]["properties"]
    assert "set_to_null" not in strict(server, "edit", "anthropic")["properties"]
    assert "set_to_null" not in strict(server, "plain")["properties"]


@both
@pytest.mark.parametrize(
    ("given", "listed", "body"),
    [
        ({"title": "New"}, [], {"title": "New"}),
        ({"title": "New"}, ["due"], {"title": "New", "due": None}),
        ({"address": {"street": "High", "floor": None}}, [], {"address": {"street": "High"}}),
        ({"address": {"street": None, "floor": None}}, ["address.floor"], {"address": {"floor": None}}),
        ({}, ["address.floor"], {"address": {"floor": None}}),
        ({"lines": [{"sku": "a", "note": None}]}, [], {"lines": [{"sku": "a"}]}),
        (
            {"lines": [{"sku": None, "note": None}, {"sku": None, "note": "b"}]},
            ["lines[].note"],
            {"lines": [{"note": None}, {"note": "b"}]},
        ),
    ],
)
def test_a_strict_call_erases_only_what_it_lists(api, server, name, given, listed, body):
    args = NOTHING | given | {"set_to_null": listed}
    jsonschema.validate(args, strict(server, name))
    assert api.sent(server, name, **args).json == body


@both
def test_a_list_that_cannot_be_followed_is_refused(api, server, name):
    assert "due" in api.refused(server, name, set_to_null=["title"])
    assert "`due` has a value" in api.refused(server, name, due="May", set_to_null=["due"])
    assert "address.floor" in api.refused(server, name, address={"floor": "2"}, set_to_null=["address.floor"])


@both
def test_without_the_list_null_is_data_where_the_schema_allows_it(api, server, name):
    request = api.sent(server, name, title=None, due=None, address={"street": None, "floor": None})
    assert request.json == {"due": None, "address": {"floor": None}}


def test_a_required_field_may_be_null_with_no_list(api, server):
    assert api.sent(server, "plain", title=None, owner=None).json == {"owner": None}


@pytest.mark.parametrize(("option", "body"), [(0, {"@due": None}), (1, {"@place": {"floor": None}})])
def test_a_field_with_an_odd_name_is_erased_as_the_export_lists_it(api, server, option, body):
    listed = strict(server, "odd")["properties"]["set_to_null"]["items"]["enum"][option]
    assert api.sent(server, "odd", _due=None, _place=None, set_to_null=[listed]).json == body


@pytest.mark.parametrize("more", [{}, {"title": None}, {"due": None, "set_to_null": []}])
def test_null_arrives_inside_a_free_form_object_or_a_map(api, server, more):
    body = {"anything": {"a": None, "b": {"c": None}}, "files": {"old.py": None, "new.py": {"content": "x"}}}
    assert api.sent(server, "free", **body, **more).json == body


@pytest.mark.parametrize("more", [{}, {"title": None}])
def test_null_arrives_inside_a_hand_written_tools_free_form_object(api, server, more):
    assert api.sent(server, "own_free", anything={"a": None}, **more).json == {"anything": {"a": None}}


def test_the_other_values_of_a_map_are_still_checked(api, server):
    assert "new.py" in api.refused(server, "free", files={"old.py": None, "new.py": 7})
