"""Posting messages follows `add_messages`, and never leaves a transcript that a provider would refuse."""

import pytest

from harness import call
from harness.durability import ai, config, contents, pages, problem, transcript


@pytest.fixture(scope="module")
def settings(upstream):
    return config(
        upstream, {"chart": {"description": "Draw.", "content": "Drawn.", "artifact": {"points": [1, 2]}}}
    )


def human(text, **fields):
    return {"type": "human", "content": text, **fields}


def result(one_call, **fields):
    return {"type": "tool", "tool_call_id": one_call["id"], "content": "done", **fields}


def removal(message_id):
    return {"type": "remove", "id": message_id}


@pytest.fixture
def post(server, thread):
    def post_messages(*messages, **fields):
        return server.http.post(f"/v1/threads/{thread}/messages", json={"messages": messages, **fields})

    return post_messages


@pytest.fixture
def texts(other, thread):
    return lambda: [message["content"] for message in transcript(other, thread)]


def test_messages_are_appended_and_read_back_as_received_in_pages(post, server, thread):
    messages = [human(f"nul \0 {number}", extra={"z": 1, "a": 2}) for number in range(5)]
    post(*messages[:2]).raise_for_status()
    post(*messages[2:]).raise_for_status()
    assert pages(server, f"/v1/threads/{thread}/messages", "messages", limit=3) == [
        messages[:3],
        messages[3:],
    ]


def test_a_known_id_replaces_in_place_and_a_removal_removes(post, texts):
    post(human("one", id="1"), human("two", id="2"), human("three", id="3")).raise_for_status()
    post(human("four", id="4"), human("ONE", id="1"), removal("2")).raise_for_status()
    assert texts() == ["ONE", "three", "four"]


def test_of_two_messages_with_one_id_the_later_stands(post, texts):
    post(human("draft", id="1"), human("final", id="1")).raise_for_status()
    assert texts() == ["final"]


def test_removing_all_keeps_what_follows(post, texts):
    post(human("one"), human("two")).raise_for_status()
    post(human("dropped"), removal("__remove_all__"), human("summary")).raise_for_status()
    assert texts() == ["summary"]


def test_a_message_that_came_without_an_id_is_addressed_by_its_position(post, texts):
    post(human("one"), human("two")).raise_for_status()
    post(removal("toolyard-0")).raise_for_status()
    assert texts() == ["two"]


def test_removing_an_unknown_id_or_expecting_another_version_changes_nothing(post, texts):
    post(human("one")).raise_for_status()
    problem(post(human("two"), removal("absent")), 422, "invalid_request")
    problem(post(human("two"), expected_version=0), 409, "version_mismatch")
    assert texts() == ["one"]


ASKED = call("count")


@pytest.mark.parametrize(
    "change",
    [
        [removal("asks")],
        [removal("answers")],
        [ai(id="asks")],
        [result(ASKED)],
        [ai(call("count")), human("hi")],
    ],
    ids=["call removed", "result removed", "call replaced", "answered twice", "call passed over"],
)
def test_a_change_that_would_orphan_a_call_or_a_result_is_refused(post, texts, change):
    post(ai(ASKED, id="asks"), result(ASKED, id="answers"), human("Thanks.")).raise_for_status()
    problem(post(*change), 422, "invalid_request")
    assert texts() == ["", "done", "Thanks."]


def test_a_call_and_its_result_can_be_removed_together(post, texts):
    post(human("hi"), ai(ASKED, id="asks"), result(ASKED, id="answers")).raise_for_status()
    post(removal("asks"), removal("answers")).raise_for_status()
    assert texts() == ["hi"]


def test_a_new_batch_cannot_pass_over_unanswered_calls(post, server, upstream, thread, name):
    post(ai(call("count"))).raise_for_status()
    problem(server.post_calls(call("charge", name=name), thread=thread), 422, "invalid_request")
    assert upstream.count(name) == 0


def test_an_empty_batch_runs_only_the_threads_unanswered_calls_and_only_once(post, server, texts, thread):
    answered, unanswered = call("echo", text="one"), call("echo", text="two")
    post(ai(answered, unanswered), result(answered)).raise_for_status()
    first, second = (server.http.post(f"/v1/threads/{thread}/execute", json={}).json() for _ in range(2))
    assert (contents(first), contents(second), texts()) == (["two"], [], ["", "done", "two"])


def test_a_message_that_was_posted_first_is_not_stored_again_by_its_batch(post, server, texts, thread):
    message = ai(call("count"))
    post(message).raise_for_status()
    server.http.post(f"/v1/threads/{thread}/execute", json=message).raise_for_status()
    assert texts() == ["", "Counted."]


def test_a_client_may_send_its_whole_conversation_every_time(server, texts, thread):
    conversation = []
    for text in "one", "two":
        conversation += [human(text), ai(call("count"))]
        answer = server.http.post(f"/v1/threads/{thread}/execute", json={"messages": conversation}).json()
        conversation += answer["messages"]
    assert texts() == ["one", "", "Counted.", "two", "", "Counted."]


def test_artifacts_stay_with_their_messages_when_others_are_removed(post, server, thread):
    post(human("Draw.", id="question")).raise_for_status()
    server.execute(call("chart"), thread=thread)
    post(removal("question")).raise_for_status()
    assert transcript(server, thread)[1]["artifact"] == {"points": [1, 2]}
