"""One batch: its results, its concurrency, and how its updates meet."""

import pytest

from harness import call
from harness.durability import codes, config, contents, http_tool, transcript, unique


@pytest.fixture(scope="module")
def settings(upstream):
    owner = {"params": {"name": "string"}, "update": {"owner": "{{ args.name }}"}}
    tools = {
        "broken": {"description": "Throw.", "script": "throw new Error('no')"},
        "hasty": http_tool("GET", timeout="100ms"),
        "serial": http_tool("GET", concurrent=False),
        "note": http_tool("GET", update={"notes": ["{{ args.name }}"]}),
        "peek": {"description": "Read the count.", "content": "{{ state.count }}"},
        "assign": {"description": "Set the owner.", "content": "Assigned.", **owner},
    }
    settings = config(upstream, tools, toolkits={"files": {"kind": "files", "source": "work"}})
    settings["sources"]["work"] = {"kind": "files", "root": "work", "per": "thread"}
    settings["toolkits"]["shell"] = {"kind": "shell", "source": "work"}
    return settings


def test_every_call_gets_one_result_in_order_whatever_its_siblings_do(server, upstream, thread, name):
    calls = [call("hasty", name=name), call("broken"), call("absent"), call("echo"), call("echo", text="hi")]
    with upstream.holding(name):
        answer = server.execute(*calls, thread=thread)
    assert codes(answer) == ["timeout", "tool_error", "unknown_tool", "invalid_arguments", "success"]
    assert [message["tool_call_id"] for message in answer["messages"]] == [one["id"] for one in calls]


def test_all_calls_are_under_way_before_any_has_finished(server, upstream, thread, background):
    names = [unique() for _ in range(6)]
    calls = [call(tool, name=name) for tool, name in zip(["look", "put", "charge"] * 2, names, strict=True)]
    with upstream.holding(*names):
        answer = background.submit(server.execute, *calls, thread=thread)
        for name in names:
            upstream.wait(name)
    assert contents(answer.result()) == [f"{name} #1" for name in names]


def test_a_tool_that_is_not_concurrent_waits_for_its_earlier_call(server, upstream, background):
    first, second, bystander = unique(), unique(), unique()
    calls = [call("serial", name=first), call("serial", name=second), call("look", name=bystander)]
    with upstream.holding(first):
        answer = background.submit(server.execute, *calls)
        upstream.wait(first)
        upstream.wait(bystander)
        assert upstream.count(second) == 0
    assert codes(answer.result()) == ["success"] * 3


def test_calls_on_one_file_or_folder_run_in_message_order(server, thread):
    answer = server.execute(
        call("execute", command="sleep 0.1; printf one > a.txt"),
        call("edit_file", file_path="a.txt", old_string="one", new_string="two"),
        call("edit_file", file_path="/a.txt", old_string="two", new_string="three"),
        call("read_file", file_path="a.txt"),
        call("delete_file", file_path="a.txt"),
        thread=thread,
    )
    assert codes(answer) == ["success"] * 5
    assert "three" in contents(answer)[3]


def test_calls_see_the_state_from_before_the_batch(server, thread):
    server.execute(call("count"), thread=thread)
    answer = server.execute(call("count"), call("peek"), call("count"), thread=thread)
    assert (contents(answer)[1], answer["changed"]) == ("1", {"count": 3})


def test_updates_apply_in_call_order_and_not_as_they_finish(server, upstream, thread, background):
    slow, quick = unique(), unique()
    with upstream.holding(slow):
        answer = background.submit(
            server.execute, call("note", name=slow), call("note", name=quick), thread=thread
        )
        upstream.wait(quick)
    assert answer.result()["changed"] == {"notes": [slow, quick]}


def test_the_first_write_to_a_replace_channel_stands_and_a_different_one_conflicts(server, thread):
    answer = server.execute(*(call("assign", name=name) for name in ["ann", "bob", "ann"]), thread=thread)
    assert codes(answer) == ["success", "state_conflict", "success"]
    assert server.http.get(f"/v1/threads/{thread}").json()["state"]["owner"] == "ann"


def test_nothing_of_a_batch_shows_on_its_thread_until_all_of_it_does(
    server, other, upstream, thread, name, background
):
    server.execute(call("count"), thread=thread)

    def seen():
        stored = other.http.get(f"/v1/threads/{thread}").json()
        return stored["version"], stored["state"]["count"], len(transcript(other, thread))

    with upstream.holding(name):
        answer = background.submit(server.execute, call("count"), call("charge", name=name), thread=thread)
        upstream.wait(name)
        assert seen() == (1, 1, 2)
    answer.result()
    assert seen() == (2, 2, 5)
