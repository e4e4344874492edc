"""From what a model sent to what a body gets: schemas, defaults, repairs, injection and error texts."""

import json

import pytest

from harness import call
from harness.core import codes, contents, tool, value

ECHO = "{{ args }}"
TYPES = ["string", "integer", "number", "boolean", "object", "array", "date", "datetime", "any"]
ORDER = {
    "sku": {
        "type": "string",
        "pattern": "^[A-Z]{3}$",
        "normalize": ["trim", "upper"],
        "hint": "See the label.",
    },
    "count": {"type": "integer", "minimum": 1, "maximum": 10, "default": 1},
    "speed": {"type": "string", "enum": ["normal", "urgent"], "required": False},
    "wrap": {"type": "string", "enum": ["box", "bag"], "nullable": True, "default": "box"},
}
LINES = {
    "type": "object",
    "properties": {"lines": {"type": "array", "items": {"$ref": "#/$defs/line"}}},
    "$defs": {
        "line": {
            "type": "object",
            "properties": {"count": {"type": "integer", "default": 1}, "mail": {"format": "email"}},
        }
    },
}


@pytest.fixture(scope="module")
def server(serve_module):
    tools = {f"take_{kind}": tool(params={"v": kind}, content=ECHO) for kind in TYPES}
    injected = {"customer": "{{ context.user_id }}"}
    return serve_module(
        {
            "state": {"channels": {"pin": {"private": True, "default": "4711"}}},
            "tools": tools
            | {
                "order": tool(params=ORDER, content=ECHO),
                "lines": tool(input_schema=LINES, content=ECHO),
                "nothing": tool(params={}, content=ECHO),
                "mine": tool(params={"id": "integer"}, inject=injected, content=ECHO),
                "quoting": tool("throw new Error(`no row for ${args.customer}`)", inject=injected),
                "has_pin": tool(
                    "return [args.pin === '4711', 'pin' in rt.state]", inject={"pin": "{{ state.pin }}"}
                ),
            },
        }
    )


def openai(server, name, arguments):
    calls = [{"id": "c", "type": "function", "function": {"name": name, "arguments": arguments}}]
    answer = server.http.post(
        "/v1/execute", content=json.dumps({"role": "assistant", "tool_calls": calls})
    ).json()
    return answer["calls"][0] | {"content": answer["messages"][0]["content"]}


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        ("string", "5"),
        ("string", "nul \0, é, 😀"),
        ("integer", 2**63 - 1),
        ("number", 2.5),
        ("boolean", False),
        ("object", {"b": 1, "a": None}),
        ("array", []),
        ("date", "2024-02-29"),
        ("datetime", "2024-02-29T10:00:00+01:00"),
        ("any", "[1]"),
        ("any", None),
    ],
)
def test_a_valid_value_arrives_untouched(server, kind, sent):
    entry = server.run(call(f"take_{kind}", v=sent))
    assert value(entry) == {"v": sent}
    assert "repairs" not in entry


@pytest.mark.parametrize(
    ("kind", "sent", "read"),
    [
        ("integer", "5", 5),
        ("integer", 5.0, 5),
        ("integer", "9007199254740993", 9007199254740993),
        ("number", "1e3", 1000.0),
        ("boolean", "true", True),
        ("string", 5, "5"),
        ("array", "[1, 2]", [1, 2]),
        ("object", '{"a": 1}', {"a": 1}),
    ],
)
def test_a_value_with_one_reading_is_repaired_and_the_repair_listed(server, kind, sent, read):
    entry = server.run(call(f"take_{kind}", v=sent))
    got = value(entry)["v"]
    assert (got, type(got)) == (read, type(read))
    assert len(entry["repairs"]) == 1


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        ("integer", 3.5),
        ("integer", 2**64 + 1),
        ("integer", str(2**64 + 1)),
        ("integer", None),
        ("number", "1,000"),
        ("number", "NaN"),
        ("number", True),
        ("boolean", 1),
        ("string", 1.5),
        ("array", "1, 2"),
        ("date", "2023-02-29"),
        ("datetime", "2024-02-29 10:00"),
    ],
)
def test_a_value_with_no_sure_reading_is_refused_by_name(server, kind, sent):
    entry = server.run(call(f"take_{kind}", v=sent))
    assert entry["error"]["code"] == "invalid_arguments"
    assert entry["content"].startswith("ERROR: ")
    assert "`v`" in entry["content"]


def test_normalising_and_defaults_come_before_validation(server):
    assert value(server.run(call("order", sku=" abc "))) == {"sku": "ABC", "count": 1, "wrap": "box"}


def test_null_means_omitted_unless_the_parameter_is_nullable(server):
    entry = server.run(call("order", sku="ABC", count=None, speed=None, wrap=None))
    assert value(entry) == {"sku": "ABC", "count": 1, "wrap": None}
    assert len(entry["repairs"]) == 2


def test_an_enum_value_in_another_case_is_read(server):
    assert value(server.run(call("order", sku="ABC", speed="URGENT")))["speed"] == "urgent"


def test_one_error_names_every_bad_field_with_its_rule_and_value(server):
    text = server.run(call("order", sku="toolong", count=11, speed="warp", wrapp="bag"))["content"]
    lines = {line.split("`")[1]: line for line in text.splitlines()[1:]}
    assert lines.keys() == {"sku", "count", "speed", "wrapp"}
    assert "^[A-Z]{3}$" in lines["sku"] and "See the label." in lines["sku"]
    assert "at most 10" in lines["count"] and "got 11" in lines["count"]
    assert '"normal", "urgent"' in lines["speed"] and '"warp"' in lines["speed"]
    assert "Did you mean `wrap`?" in lines["wrapp"]


def test_a_missing_argument_is_named_with_its_type(server):
    assert "`sku` (string) is required" in server.run(call("order"))["content"]


def test_an_error_does_not_repeat_a_huge_value(server):
    assert len(server.run(call("take_integer", v="x" * 100_000))["content"]) < 500


def test_a_whole_schema_gets_defaults_repairs_and_formats_through_references(server):
    assert value(server.run(call("lines", lines=[{}, {"count": "2"}]))) == {
        "lines": [{"count": 1}, {"count": 2}]
    }
    assert "`lines[1].mail`" in server.run(call("lines", lines=[{}, {"mail": "nobody"}]))["content"]


def test_the_published_schema_is_plain_json_schema(server):
    schema = server.http.get("/v1/tools/order").json()["input_schema"]
    assert schema["required"] == ["sku"]
    assert schema["properties"]["sku"] == {"type": "string", "pattern": "^[A-Z]{3}$"}
    assert schema["properties"]["wrap"] == {
        "type": ["string", "null"],
        "enum": ["box", "bag", None],
        "default": "box",
    }


@pytest.mark.parametrize("arguments", ["", None, "null", "{}"])
def test_empty_arguments_are_an_empty_object(server, arguments):
    assert value(openai(server, "nothing", arguments)) == {}


@pytest.mark.parametrize(
    "arguments", [{"v": 1}, json.dumps('{"v": 1}'), '```json\n{"v": 1}\n```', '{"v": 1}{"v": 1}']
)
def test_arguments_in_a_wrapping_are_unwrapped(server, arguments):
    entry = openai(server, "take_integer", arguments)
    assert value(entry) == {"v": 1}
    assert entry["repairs"]


@pytest.mark.parametrize("arguments", ['{"v": 1', '{"v": 1}{"v": 2}', "[1]", "{v: 1}", "[" * 10_000])
def test_arguments_that_are_not_one_object_are_never_guessed_at(server, arguments):
    assert openai(server, "take_integer", arguments)["error"]["code"] == "malformed_arguments"


def test_a_lone_surrogate_becomes_the_replacement_character(server):
    assert value(openai(server, "take_string", '{"v": "a\\ud83db"}')) == {"v": "a\ufffdb"}


def test_a_wrong_name_gets_the_nearest_and_a_prefixed_one_runs(server):
    answer = server.execute(call("ordr", sku="ABC"), call("functions.nothing"))
    assert codes(answer) == ["unknown_tool", None]
    assert "`order`" in contents(answer)[0]
    assert answer["calls"][1]["repairs"]


def test_an_injected_argument_overrides_the_model_and_is_in_no_schema(server):
    entry = server.run(call("mine", id=1, customer="mallory"), context={"user_id": "u7"})
    assert value(entry) == {"id": 1, "customer": "u7"}
    assert "customer" not in server.http.get("/v1/tools/mine").text
    assert "customer" not in server.run(call("mine", custome=1), context={"user_id": "u7"})["content"]


def test_a_call_that_lacks_its_context_is_denied(server):
    assert server.run(call("mine", id=1))["error"]["code"] == "denied"


def test_an_injected_value_is_masked_in_an_error(server):
    response = server.post_calls(call("quoting"), context={"user_id": "customer-4711"})
    assert "no row for" in response.text
    assert "customer-4711" not in response.text


def test_only_inject_reads_a_private_channel(server):
    assert value(server.run(call("has_pin"))) == [True, False]
