"""Where a batch's calls come from."""

import json

import pytest

from harness import call
from harness.agents import Thread, ai, body, codes, contents, problem, user

CONFIG = """
state:
  channels:
    total: {reducer: sum}
tools:
  add: {description: Add., params: {a: integer, b: integer}, content: "{{ args.a + args.b }}"}
  state: {description: Show the state., script: return rt.state}
  heard: {description: Show the conversation., script: "return (await rt.messages()).map((m) => m.content)"}
  write: {description: Write., params: {update: object}, update: "{{ args.update }}"}
"""

ADD = {"id": "c1", "name": "add", "args": {"a": 2, "b": 3}}
RESULT = {"type": "tool", "tool_call_id": "c1", "name": "add", "content": "5", "status": "success"}
ASKED = user("What is 2 + 3?")


@pytest.fixture(scope="module")
def server(serve_module, module_database):
    return serve_module(CONFIG, database=module_database)


def execute(server, **fields):
    return server.http.post("/v1/execute", json=fields)


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        ({"message": ai(ADD)}, 2),
        (ai(ADD), 2),
        ({"tool_calls": [ADD]}, 2),
        ({"messages": [ASKED, ai(ADD)]}, 3),
        ({"state": {"messages": [ASKED, ai(ADD)]}}, 3),
        ({"state": {"chat": [ASKED, ai(ADD)]}, "messages_key": "chat"}, 3),
    ],
    ids=["message", "bare", "tool_calls", "messages", "state", "messages_key"],
)
def test_every_form_of_input_gives_the_same_result(server, sent, stored):
    assert body(execute(server, **sent))["messages"] == [RESULT]
    thread = Thread(server)
    assert body(thread.post("execute", **sent))["messages"] == [RESULT]
    assert len(thread.messages()) == stored
    assert thread.read()["state"] == {}, "the conversation is not a channel"


def test_only_the_unanswered_calls_of_the_last_assistant_message_run(server):
    earlier, unanswered = call("add", a=0, b=0), call("add", a=10, b=10)
    conversation = [ai(earlier), RESULT | {"tool_call_id": earlier["id"]}, ASKED, ai(ADD, unanswered), RESULT]
    assert contents(body(execute(server, messages=conversation))) == ["20"]
    assert contents(body(Thread(server).post("execute", messages=conversation))) == ["20"]


def test_an_empty_body_runs_the_threads_own_unanswered_calls_once(server):
    thread = Thread(server)
    thread.add(ASKED, ai(ADD))
    assert body(thread.post("execute"))["messages"] == [RESULT]
    again = body(thread.post("execute"))
    assert (again["messages"], again["next"]) == ([], "end")
    assert thread.messages() == [ASKED, ai(ADD), RESULT]


def test_a_message_that_was_posted_to_the_thread_first_is_stored_once(server):
    thread = Thread(server)
    thread.add(ASKED, ai(ADD))
    body(thread.post("execute", message=ai(ADD)))
    assert thread.messages() == [ASKED, ai(ADD), RESULT]


def test_a_whole_conversation_sent_again_adds_only_its_new_messages(server):
    thread, conversation = Thread(server), [ASKED, ai(ADD)]
    conversation += body(thread.post("execute", messages=conversation))["messages"]
    conversation += [user("And 1 + 1?"), ai(call("add", a=1, b=1))]
    conversation += body(thread.post("execute", messages=conversation))["messages"]
    assert conversation[-1]["content"] == "2"
    assert thread.messages() == conversation


def test_a_message_without_calls_is_stored_and_ends_the_turn(server):
    thread, reply = Thread(server), {"role": "assistant", "content": "Hello."}
    answer = body(thread.post("execute", message=reply))
    assert (answer["messages"], answer["calls"], answer["next"]) == ([], [], "end")
    assert thread.messages() == [reply]


def test_state_is_the_start_without_a_thread_and_an_update_on_one(server):
    thread = Thread(server)
    for seen_on_thread in [5, 10]:
        assert contents(server.execute(call("state"), state={"total": 5})) == ['{"total":5}']
        answer = thread.execute(call("state"), state={"total": 5})
        assert json.loads(contents(answer)[0]) == answer["changed"] == {"total": seen_on_thread}


def test_a_conversation_in_the_state_is_the_history_of_a_message_given_beside_it(server):
    answer = body(
        execute(server, message=ai(call("heard"), call("state")), state={"messages": [ASKED], "x": 1})
    )
    assert list(map(json.loads, contents(answer))) == [[ASKED["content"], ""], {"x": 1}]


def test_the_config_can_name_the_conversation_and_then_messages_is_an_ordinary_channel(serve):
    server = serve(CONFIG.replace("state:\n  channels", "state:\n  messages_key: chat\n  channels"))
    calls = [call("state"), call("write", update={"messages": 8}), call("write", update={"chat": []})]
    answer = body(execute(server, state={"chat": [ai(*calls)], "messages": 7}))
    assert contents(answer)[0] == '{"messages":7}'
    assert codes(answer) == [None, None, "state_conflict"]
    assert answer["changed"] == {"messages": 8}

    thread = Thread(server)
    assert body(thread.patch({"chat": [ASKED]}))["state"] == {}
    assert thread.messages() == [ASKED]


@pytest.mark.parametrize(
    ("sent", "named"),
    [
        ({}, "tool_calls"),
        ({"message": ai(ADD), "tool_calls": [ADD]}, "only one"),
        ({"message": ASKED}, "assistant"),
        ({"messages": [ASKED]}, "assistant"),
        ({"state": {"chat": [ai(ADD)]}}, "state.messages"),
        ({"state": {"messages": [7]}}, "state.messages"),
        ({"tool_call": [ADD]}, "tool_calls"),
    ],
)
def test_input_that_holds_no_batch_is_refused_with_what_is_needed(server, sent, named):
    assert named in problem(execute(server, **sent), 422, "invalid_request")


def test_an_empty_body_does_not_create_a_thread(server):
    thread = Thread(server)
    problem(thread.post("execute"), 422, "invalid_request")
    problem(server.http.get(thread.path), 404, "not_found")
