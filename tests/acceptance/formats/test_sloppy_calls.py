"""What models really send, in every format: how calls and their arguments are wrapped."""

import json

import pytest

from harness.formats import (
    ABSENT,
    FORMATS,
    TEXT_ARGUMENTS,
    TOOLS,
    Call,
    carried,
    codes,
    message,
    post,
    response,
    results,
)

every_format = pytest.mark.parametrize("format", FORMATS)
SUM = '{"a": 2, "b": 3}'


@pytest.fixture(scope="module")
def server(serve_module):
    count = {
        "description": "Count a visit.",
        "params": {"by": {"type": "integer", "default": 1}},
        "content": "Counted {{ args.by }}.",
        "update": {"visits": "{{ args.by }}"},
    }
    channels = {"visits": {"reducer": "sum", "default": 0}}
    return serve_module({"tools": TOOLS | {"count": count}, "state": {"channels": channels}})


def beside_a_good_call(server, format, name, arguments, **options):
    """Posts a call after a good one, which must not suffer. Gives its entry, its text and the answer."""
    good = Call("good", "add", carried(format, {"a": 1, "b": 1}))
    answer = post(server, response(format, good, Call("odd", name, arguments), **options))
    first, second = results(format, answer["messages"])
    assert (answer["format"], first.text) == (format, "2")
    return answer["calls"][1], second.text, answer


@every_format
@pytest.mark.parametrize("arguments", ["", None, ABSENT], ids=["empty", "null", "absent"])
def test_no_arguments_are_an_empty_object(server, format, arguments):
    assert beside_a_good_call(server, format, "count", arguments)[1] == "Counted 1."


@every_format
@pytest.mark.parametrize(
    "arguments",
    [json.dumps(SUM), f"```json\n{SUM}\n```", f"```\n{SUM}\n```", f"```{SUM}```"],
    ids=["encoded twice", "fenced as json", "fenced", "fenced on one line"],
)
def test_wrapped_arguments_are_read_and_the_repair_is_listed(server, format, arguments):
    entry, text, _ = beside_a_good_call(server, format, "add", arguments)
    assert text == "5"
    assert entry["repairs"]


@every_format
def test_an_object_where_text_is_due_is_read_and_so_is_the_reverse(server, format):
    arguments = json.loads(SUM) if format in TEXT_ARGUMENTS else SUM
    entry, text, _ = beside_a_good_call(server, format, "add", arguments)
    assert (text, len(entry["repairs"])) == ("5", 1)


@every_format
def test_the_same_object_twice_runs_once(server, format):
    entry, _, answer = beside_a_good_call(server, format, "count", '{"by": 4}{"by": 4}')
    assert answer["changed"] == {"visits": 4}
    assert entry["repairs"]


@every_format
@pytest.mark.parametrize(
    "arguments",
    ['{"by": 4}{"by": 5}', '{"by": 4', '{"by": 4}{"by', '```json\n{"by": 4}', "{'by': 4}", "[4]", 4],
    ids=["two objects", "cut off", "repeat cut off", "fence cut off", "not json", "array", "number"],
)
def test_arguments_with_no_single_reading_never_run(server, format, arguments):
    entry, text, answer = beside_a_good_call(server, format, "count", arguments)
    assert entry["error"]["code"] == "malformed_arguments"
    assert text.startswith("ERROR: ")
    assert not answer.get("changed")


# The AI SDK's messages do not say why the model stopped.
@pytest.mark.parametrize("format", [format for format in FORMATS if format != "vercel"])
def test_the_last_call_before_a_token_limit_never_runs_even_if_it_parses(server, format):
    arguments = carried(format, {"by": 4})
    entry, text, answer = beside_a_good_call(server, format, "count", arguments, at_limit=True)
    assert entry["error"]["code"] == "malformed_arguments"
    assert "token limit" in text
    assert not answer.get("changed")


@pytest.mark.parametrize(("format", "key"), [("anthropic", "stop_reason"), ("bedrock", "stopReason")])
def test_a_full_context_window_is_a_token_limit_too(server, format, key):
    body = response(format, Call("a", "count", {})) | {key: "model_context_window_exceeded"}
    assert codes(post(server, body)) == ["malformed_arguments"]


def test_langchains_invalid_tool_calls_are_answered_and_read_where_they_can_be(server):
    invalid = [
        {"type": "invalid_tool_call", "id": "cut", "name": "add", "args": '{"a": 2,', "error": "Bad JSON"},
        {"type": "invalid_tool_call", "id": "fenced", "name": "add", "args": f"```json\n{SUM}\n```"},
    ]
    answer = post(server, message("langchain", Call("good", "count", {})) | {"invalid_tool_calls": invalid})
    assert codes(answer) == [None, "malformed_arguments", None]
    assert [result.id for result in results("langchain", answer["messages"])] == ["good", "cut", "fenced"]


@every_format
@pytest.mark.parametrize("id", [ABSENT, None, "", "same"], ids=["missing", "null", "empty", "repeated"])
def test_calls_are_answered_by_position_whatever_their_ids(server, format, id):
    calls = [Call(id, "count", carried(format, {"by": by})) for by in (1, 20, 20)]
    answer = post(server, response(format, *calls))
    found = results(format, answer["messages"])
    assert [result.text for result in found] == ["Counted 1.", "Counted 20.", "Counted 20."]
    assert answer["changed"] == {"visits": 41}
    if id == "same" and format != "ollama":
        assert [result.id for result in found] == ["same"] * 3


@every_format
def test_the_same_id_on_every_turn_is_never_a_cache_key(server, format):
    said = message(format, Call("call_0", "count", carried(format, {})))
    if format == "openai-responses":
        said = said[-1:]  # Its other items have ids, which would make this a retry of one message.
    answers = [post(server, {"message": said}, f"/v1/threads/turns-{format}/execute") for _ in range(3)]
    assert [answer["changed"]["visits"] for answer in answers] == [1, 2, 3]


@every_format
def test_a_namespace_before_the_name_is_dropped(server, format):
    entry, text, _ = beside_a_good_call(server, format, "functions.add", carried(format, json.loads(SUM)))
    assert text == "5"
    assert entry["repairs"]


@every_format
def test_an_unknown_tool_is_answered_with_the_nearest_name(server, format):
    entry, text, _ = beside_a_good_call(server, format, "serach", carried(format, {}))
    assert entry["error"]["code"] == "unknown_tool"
    assert "search" in text


@every_format
@pytest.mark.parametrize(
    ("prefix", "headers"),
    [(b"\xef\xbb\xbf", {"Content-Type": "application/json"}), (b"", {})],
    ids=["byte-order mark", "no content type"],
)
def test_a_body_is_read_as_json_however_it_is_labelled(server, format, prefix, headers):
    body = json.dumps(response(format, Call("a", "add", carried(format, json.loads(SUM))))).encode()
    answer = server.http.post("/v1/execute", content=prefix + body, headers=headers)
    assert results(format, answer.json()["messages"])[0].text == "5"
