"""Schemas as documents really have them."""

import json
import re

import pytest
import yaml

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
    ref,
    taking,
    tools,
    write,
)

CLOSED = {"additionalProperties": False}


def choice(**mapping):
    discriminator = {
        "propertyName": "kind",
        "mapping": {kind: ref(name)["$ref"] for kind, name in mapping.items()},
    }
    return {"oneOf": [ref(name) for name in mapping.values()], "discriminator": discriminator}


SPEC = document(
    paths(
        pay=taking(choice(card="Card", bank="Bank")),
        draw=taking(choice(circle="Circle", square="Square")),
        adopt=taking(ref("Pet")),
        pair=taking(fields(pet=ref("Pet"), cat=ref("Cat"))),
        overlap=taking({"oneOf": [fields(a=TEXT), fields(b=TEXT)]}),
        create=taking({"allOf": [ref("Stored"), ref("Named")]}),
        extend=taking(fields(item=ref("Named") | {"properties": {"size": INTEGER}})),
        anything=taking(fields()),
        settings=taking(fields(values=fields())),
        maybe=taking({"nullable": True, "properties": {"name": TEXT}}),
        maybe_object=taking(fields(name=TEXT) | {"nullable": True}),
        log=taking(fields(started=TEXT | {"format": "date-time"})),
        match=taking(fields(foreign=TEXT | {"pattern": "^(?<x>[a-z"}, own=TEXT | {"pattern": "^[a-z]+$"})),
        senseless=taking(
            fields(name=TEXT | {"maxLength": "long", "required": True, "enum": [], "example": "Ann"})
        ),
    ),
    Card=fields("kind", kind=TEXT, number=INTEGER),
    Bank=fields("kind", kind=TEXT, number=TEXT | {"pattern": "^GB"}),
    Circle=fields("kind", "radius", kind=TEXT, radius=INTEGER) | CLOSED,
    Square=fields("kind", "side", kind=TEXT, side=INTEGER) | CLOSED,
    Pet=fields("kind", "name", kind=TEXT, name=TEXT) | choice(cat="Cat", dog="Dog"),
    Cat={"allOf": [ref("Pet"), fields(lives=INTEGER)]},
    Dog={"allOf": [ref("Pet"), fields(tricks=INTEGER)]},
    Stored=fields(id=INTEGER | {"readOnly": True}, note=TEXT),
    Named=fields("id", "name", name=TEXT) | CLOSED,
)


@pytest.fixture(scope="module")
def server(imported_module):
    return imported_module(SPEC)


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("pay", {"kind": "card", "number": 4}),
        ("pay", {"kind": "bank"}),
        ("draw", {"kind": "circle", "radius": 1}),
        ("adopt", {"kind": "cat", "name": "Tom", "lives": 9}),
        ("overlap", {"a": "x"}),
        ("create", {"name": "Ann", "note": "from another part"}),
    ],
)
def test_the_obvious_body_of_a_composed_schema_passes(api, server, name, body):
    assert api.sent(server, name, body=body).json == body


@pytest.mark.parametrize(
    ("name", "body"),
    [
        ("pay", {"kind": "cash"}),
        ("pay", {"kind": "card", "number": "GB1"}),
        ("adopt", {"kind": "cat", "name": "Tom", "lives": "many"}),
    ],
)
def test_a_discriminator_holds_each_branch_to_its_own_values(api, server, name, body):
    api.refused(server, name, body=body)


def test_a_discriminator_also_holds_branches_that_forbid_other_fields(api, server):
    api.refused(server, "draw", body={"kind": "square", "radius": 1})


def test_a_child_keeps_its_parents_fields_in_a_tool_that_also_takes_the_parent(api, server):
    assert "name" in api.refused(server, "pair", cat={"kind": "cat", "lives": 9})


def test_parts_still_require_what_is_not_read_only(api, server):
    assert "name" in api.refused(server, "create", body={"note": "x"})


def test_fields_beside_a_reference_are_kept(server):
    assert '"size"' in json.dumps(tools(server)["extend"]["input_schema"])


def test_an_object_with_empty_properties_takes_any_fields(api, server):
    assert api.sent(server, "anything", colour="red").json == {"colour": "red"}
    assert api.sent(server, "anything", body={"colour": "red"}).json == {"colour": "red"}
    assert api.sent(server, "settings", values={"colour": "red"}).json == {"values": {"colour": "red"}}


@pytest.mark.parametrize("name", ["maybe", "maybe_object"])
def test_a_nullable_body_has_its_fields(api, server, name):
    assert api.sent(server, name, name="Ann").json == {"name": "Ann"}


@pytest.mark.parametrize(
    "time", ["2026-03-01T10:00:00.000+0000", "2026-03-01T10:00:00-05:30", "2026-03-01T10:00:00Z"]
)
def test_a_time_is_sent_as_it_was_written(api, server, time):
    assert api.sent(server, "log", started=time).json == {"started": time}


@pytest.mark.parametrize("time", ["yesterday", "2026-02-30T10:00:00+0000"])
def test_what_is_no_time_is_refused(api, server, time):
    assert "started" in api.refused(server, "log", started=time)


def test_a_foreign_pattern_is_left_to_the_service_and_the_others_are_checked(api, server):
    assert api.sent(server, "match", foreign="1", own="a").json == {"foreign": "1", "own": "a"}
    assert "own" in api.refused(server, "match", own="1")


def test_a_keyword_whose_value_makes_no_sense_is_left_out(server):
    assert arguments(server, "senseless") == {"name": {"type": "string", "examples": ["Ann"]}}


@pytest.mark.parametrize(
    "bound", ["9223372036854776000", "99999999999999999999999", "9" * 50, "1.7976931348623157e+308"]
)
@pytest.mark.parametrize("name", ["api.json", "api.yaml"])
def test_a_bound_past_64_bits_is_left_out(api, serve, tmp_path, name, bound):
    seed = INTEGER | {"minimum": "BOUND", "maximum": 9}
    spec = document(paths(roll=taking(fields(seed=seed))))
    text = json.dumps(spec) if name == "api.json" else yaml.safe_dump(spec)
    write(tmp_path, {name: re.sub('"?BOUND"?', f"-{bound}", text)})
    server = serve(importing(api, name))
    assert arguments(server, "roll") == {"seed": {"type": "integer", "maximum": 9}}
    assert api.sent(server, "roll", seed=-(2**63)).json == {"seed": -(2**63)}


@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        (taking(fields(a={"type": "wibble"})), "wibble"),
        ({"parameters": [parameter("a", style="wibble")]}, "wibble"),
        ({"parameters": {"a": TEXT}}, "parameters"),
        ({"requestBody": {"schema": fields(a=TEXT)}}, "requestBody"),
    ],
)
def test_one_odd_place_costs_only_its_operation(imported, odd, cause):
    server = imported(document(paths(odd=odd, sound={})))
    code, report = check(server.folder)
    assert (code, set(tools(server))) == (0, {"sound"})
    assert "`odd` (POST /odd)" in report and cause in report


def test_a_vast_schema_keeps_its_nearest_definitions_and_is_named(api, imported):
    def link(at):
        return fields(size=INTEGER, next=ref(f"T{(at + 1) % 100}")) | {"description": "x" * 5000}

    chain = {f"T{at}": link(at) for at in range(100)}
    server = imported(document(paths(vast=taking(ref("T0")), small=taking(fields(a=TEXT))), **chain))
    assert 96 * 1024 < len(json.dumps(tools(server)["vast"]["input_schema"])) < 110 * 1024
    assert "size" in api.refused(server, "vast", next={"next": {"size": "large"}})
    deep = {"size": "large"}
    for _ in range(25):
        deep = {"next": deep}
    assert api.sent(server, "vast", **deep).json == deep
    (line,) = [line for line in check(server.folder)[1].splitlines() if "too large" in line]
    assert "vast" in line and "small" not in line
