"""Which format a body is in, which of its parts are calls, and what happens when it is in none."""

import pytest
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, message_to_dict

from harness.formats import FORMATS, TOOLS, Call, carried, message, post, response, results, user, write_call

every_format = pytest.mark.parametrize("format", FORMATS)
ARGS = {"a": 2, "b": 3}
OPENAI_CALL = write_call("openai", Call("a", "add", '{"a": 2, "b": 3}'))


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module({"tools": TOOLS})


def add(format, id="a"):
    return Call(id, "add", carried(format, ARGS))


def texts(answer):
    return [result.text for result in results(answer["format"], answer["messages"])]


@every_format
def test_a_call_is_found_in_every_way_of_posting_it(server, format):
    said, whole = message(format, add(format)), response(format, add(format))
    entries = said if isinstance(said, list) else [said]
    bodies = [
        said,
        whole,
        {"message": said},
        {"message": whole},
        {"tool_calls": [write_call(format, add(format))]},
        {"messages": [user(format, "Go."), *entries]},
    ]
    for body in bodies:
        answer = post(server, body)
        assert (answer["format"], texts(answer)) == (format, ["5"]), body


@every_format
def test_the_answer_can_be_asked_for_in_another_format(server, format):
    answer = post(server, {"message": message("anthropic", add("anthropic")), "format": format})
    assert (answer["format"], texts(answer)) == (format, ["5"])


@every_format
def test_only_the_unanswered_calls_of_a_conversation_run(server, format):
    first, second = add(format), Call("b", "add", carried(format, {"a": 10, "b": 10}))
    answered = post(server, {"message": message(format, first)})["messages"]
    said = message(format, first, second)
    conversation = [user(format, "Go."), *(said if isinstance(said, list) else [said]), *answered]
    assert texts(post(server, {"messages": conversation})) == ["20"]


@pytest.mark.parametrize("dump", [AIMessage.model_dump, message_to_dict, dumpd], ids=lambda f: f.__name__)
def test_each_of_langchains_dumps_runs_a_call_once_though_the_content_repeats_it(server, dump):
    call = {"type": "tool_call", "id": "a", "name": "add", "args": ARGS}
    provider_block = {"type": "tool_use", "id": "a", "name": "add", "input": ARGS}
    answer = post(server, dump(AIMessage(content=[call, provider_block], tool_calls=[call])))
    expected = {"type": "tool", "tool_call_id": "a", "name": "add", "content": "5", "status": "success"}
    assert answer["messages"] == [expected]


THEIRS = {
    "openai-responses": [
        {"type": "mcp_call", "id": "m", "name": "fail", "arguments": "{}", "server_label": "x"},
        {"type": "web_search_call", "id": "w", "status": "completed"},
        {"type": "tool_search_output", "id": "t", "tools": []},
        {"type": "program", "id": "p", "call_id": "p", "code": "fail()"},
    ],
    "anthropic": [
        {"type": "server_tool_use", "id": "s", "name": "fail", "input": {}},
        {"type": "mcp_tool_use", "id": "m", "name": "fail", "input": {}, "server_name": "x"},
    ],
    "gemini": [{"toolCall": {"id": "t", "args": {}}}, {"executableCode": {"code": "fail()"}}],
    "bedrock": [{"toolUse": {"toolUseId": "s", "name": "fail", "input": {}, "type": "server_tool_use"}}],
    "vercel": [{"type": "tool-call", "toolCallId": "s", "toolName": "fail", "providerExecuted": True}],
}


@pytest.mark.parametrize("format", THEIRS)
def test_what_the_provider_runs_itself_is_left_alone(server, format):
    said = message(format, add(format), add(format, "b"))
    parts = said if isinstance(said, list) else said.get("content") or said["parts"]
    parts[-1:-1] = THEIRS[format]
    entries = said if isinstance(said, list) else [said]
    for body in ({"message": said}, {"messages": [user(format, "Go."), *entries]}):
        assert texts(post(server, body)) == ["5", "5"]


def test_what_a_provider_needs_back_from_a_call_is_echoed(server):
    said = message("anthropic", add("anthropic"))
    said["content"][-1]["toolset_name"] = "maths"
    assert post(server, said)["messages"][0]["content"][0]["toolset_name"] == "maths"

    caller = {"type": "program", "caller_id": "p"}
    item = write_call("openai-responses", add("openai-responses")) | {"caller": caller}
    assert post(server, {"message": [item]})["messages"][0]["caller"] == caller


@pytest.mark.parametrize(
    "extra",
    [
        {"content": [{"type": "thinking", "thinking": "Hm."}]},
        {"content": [{"type": "reasoning", "text": "Hm."}]},
        {"content": [{"type": "text", "text": "On it.", "cache_control": {"type": "ephemeral"}}]},
        {"content": None, "images": []},
    ],
    ids=["thinking", "reasoning", "cache_control", "images"],
)
def test_a_gateways_additions_do_not_hide_that_a_message_is_openais(server, extra):
    answer = post(server, {"role": "assistant", "tool_calls": [OPENAI_CALL], **extra})
    assert answer["messages"] == [{"role": "tool", "tool_call_id": "a", "content": "5"}]


def test_standard_content_blocks_are_calls_under_a_role_too(server):
    said = {"role": "assistant", "content": [write_call("langchain", add("langchain"))]}
    assert texts(post(server, said)) == ["5"]


NO_KNOWN_FORMAT = {
    "unknown keys": {"action": "add", "action_input": ARGS},
    "a number": 5,
    "a stream chunk": {"choices": [{"delta": {"role": "assistant", "tool_calls": [OPENAI_CALL]}}]},
    "a provider's error": {"type": "error", "error": {"type": "overloaded_error"}},
    "a UI message": {"role": "assistant", "parts": [{"type": "tool-add", "toolCallId": "a", "input": ARGS}]},
    "an unknown call part": {"role": "assistant", "content": [{"type": "tool-use", "name": "add"}]},
    "the retired function_call": {"role": "assistant", "content": None, "function_call": {"name": "add"}},
    "calls that are no list": {"role": "assistant", "content": None, "tool_calls": OPENAI_CALL},
    "a call that is no object": {"role": "assistant", "content": None, "tool_calls": ["add"]},
    "a call with no function": {"role": "assistant", "content": None, "tool_calls": [{"id": "a"}]},
    "a user's message": {"role": "user", "content": "Add 2 and 3."},
}


@pytest.mark.parametrize("body", NO_KNOWN_FORMAT.values(), ids=NO_KNOWN_FORMAT)
def test_a_body_in_no_known_format_is_never_taken_for_a_message_with_no_calls(server, body):
    for posted in (body, {"message": body}):
        refusal = server.http.post("/v1/execute", json=posted)
        assert (refusal.status_code, refusal.json().get("code")) == (422, "invalid_request"), refusal.text


def test_the_refusal_says_what_was_expected_and_what_came(server):
    detail = server.http.post("/v1/execute", json={"message": {"action": "add"}}).json()["detail"]
    assert all(word in detail for word in [*FORMATS, "action"])
