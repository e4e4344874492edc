"""Replacing an imported tool's parameters, or its whole schema."""

import pytest

from harness.formats_exports import export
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
    taking,
    write,
)

TIME = TEXT | {"format": "date-time"}
SEARCH = [
    parameter("since", TIME, required=True),
    parameter("$top", INTEGER),
    parameter("sort", TEXT | {"default": "up"}),
]
SPEC = document(
    paths(search={"parameters": SEARCH}, edit={"parameters": [parameter("id")], **taking(fields(title=TEXT))})
)


def test_a_replaced_parameter_has_only_its_new_rules_and_stays_required(api, imported):
    since = {"type": "string", "description": "A period."}
    server = imported(SPEC, overrides={"search": {"params": {"since": since}}})
    assert arguments(server, "search")["since"] == since
    assert api.sent(server, "search", since="-7d").query == [("since", "-7d")]
    assert "since" in api.refused(server, "search")


def test_an_optional_parameter_stays_optional_unless_the_override_says_otherwise(api, imported):
    params = {"since": {"type": "string", "required": False}, "$top": "string"}
    server = imported(SPEC, overrides={"search": {"params": params}})
    assert api.sent(server, "search").query == []
    assert api.sent(server, "search", _top="all").query == [("$top", "all")]


def test_an_overrides_default_is_sent_and_the_documents_is_not(api, imported):
    overrides = {"a_search": {"params": {"$top": {"type": "integer", "default": 5}}}}
    server, time = imported(SPEC, prefix="a_", overrides=overrides), "2026-03-01T10:00:00.000+0000"
    assert api.sent(server, "a_search", since=time).query == [("since", time), ("$top", "5")]


def test_a_name_in_an_input_schema_that_is_no_parameter_goes_into_the_body(api, imported):
    server = imported(SPEC, overrides={"edit": {"input_schema": fields("rank", id=INTEGER, rank=INTEGER)}})
    assert list(arguments(server, "edit")) == ["id", "rank"]
    request = api.sent(server, "edit", id=7, rank=2)
    assert (request.query, request.json) == ([("id", "7")], {"rank": 2})
    assert "rank" in api.refused(server, "edit", id=7)


def test_an_input_schemas_odd_names_are_made_legal(api, imported):
    server = imported(SPEC, overrides={"search": {"input_schema": fields(**{"$top": INTEGER})}})
    assert list(export(server, "anthropic")["search"]["schema"]["properties"]) == ["_top"]
    assert api.sent(server, "search", _top=1).query == [("$top", "1")]


@pytest.mark.parametrize(
    ("override", "complaint"),
    [
        ({"params": {"sinse": "string"}}, "`since`"),
        ({"params": {"since": {"type": "string", "pattern": "("}}}, "params"),
        ({"params": {"since": "string"}, "input_schema": fields()}, "either"),
        ({"input_schema": TEXT}, "must describe an object"),
    ],
)
def test_a_faulty_override_is_an_error_in_the_config(api, tmp_path, override, complaint):
    write(tmp_path, {"api.json": SPEC})
    code, report = check(tmp_path, importing(api, overrides={"search": override}))
    assert code == 1 and "overrides.search" in report and complaint in report, report


def test_a_built_in_toolkits_parameters_cannot_be_replaced(api, tmp_path):
    files = {"kind": "files", "source": "work", "overrides": {"ls": {"params": {"path": "integer"}}}}
    code, report = check(tmp_path, importing(api) | {"toolkits": {"files": files}})
    assert code == 1 and "params" in report


def test_an_input_schema_takes_the_times_that_the_documents_schema_does(api, imported):
    server = imported(SPEC, overrides={"search": {"input_schema": fields(since=TIME)}})
    time = "2026-03-01T10:00:00.000+0000"
    assert api.sent(server, "search", since=time).query == [("since", time)]
