"""`task`, and the threads that it makes."""

import re

import pytest

from harness import call
from harness.durability import codes, contents, http_tool, problem, transcript
from harness.durability.waiting import answer, body, comes_to, kinds, read, say, waiting_config, waits

TOOLS = {
    "scarce": http_tool("POST", max_calls_per_thread=2),
    "whoami": {"description": "Tell the context.", "script": "return rt.context"},
}


@pytest.fixture(scope="module")
def settings(upstream, tmp_path_factory):
    sections = {"limits": {"call_depth": 2, "subagents": 3}, "auth": {"secret_context": ["token"]}}
    settings = waiting_config(
        upstream, TOOLS, toolkits={"work": {"kind": "files", "source": "work"}}, **sections
    )
    settings["sources"]["work"] = {
        "kind": "files",
        "root": str(tmp_path_factory.mktemp("files")),
        "per": "thread",
    }
    return settings


def task(description="Find it."):
    return call("task", agent="helper", description=description)


def delegate(server, thread, *more, **options):
    """The waiting batch, and its first child."""
    batch = waits(server, task(), *more, thread=thread, **options)
    return batch, batch["pending"][0]["thread"]


def view(server, thread):
    return server.http.get(f"/v1/threads/{thread}")


def test_a_child_starts_from_a_copy_and_its_last_text_is_the_result(server, other, thread):
    server.execute(call("count"), thread=thread)
    batch, child = delegate(server, thread)
    assert (kinds(batch), batch["pending"][0]["agent"], batch["next"]) == (["subagent"], "helper", "pending")
    assert re.fullmatch(r"[\w-]+", child)
    seen = view(other, child).json()
    assert (seen["parent"], seen["state"]["count"], seen["state"]["current_route"]) == (thread, 1, "helper")
    prompt = other.http.post(f"/v1/threads/{child}/prompt", json={"format": "openai"}).json()
    assert [message["content"] for message in prompt["request"]["messages"]] == ["Do the task.", "Find it."]

    other.execute(call("count"), thread=child)
    assert read(server, batch)["status"] == "waiting"
    say(other, child, "Found: 7")
    assert contents(comes_to(server, batch)) == ["Found: 7"]
    assert view(server, thread).json()["state"] == {"count": 1, "notes": []}


def test_children_end_in_any_order(replicas, thread, background):
    batch = waits(replicas[0], *(task(f"Part {n}") for n in range(3)), thread=thread)
    children = [pending["thread"] for pending in batch["pending"]]
    assert len(set(children)) == 3
    list(background.map(lambda n: say(replicas[n % 2], children[n], f"Done {n}"), [2, 1, 0]))
    assert contents(comes_to(replicas[0], batch)) == ["Done 0", "Done 1", "Done 2"]


def test_a_child_has_its_parents_context_without_its_secrets(server, thread):
    _, child = delegate(server, thread, context={"plan": "gold", "token": "hunter2-hunter2"})
    assert server.run(call("whoami"), thread=child)["content"] == '{"plan":"gold"}'


def test_caps_count_on_the_root(server, upstream, thread, name):
    server.execute(call("scarce", name=name), thread=thread)
    batch, _ = delegate(server, thread, task())
    children = [pending["thread"] for pending in batch["pending"]]
    used = [codes(server.execute(call("scarce", name=name), thread=child))[0] for child in children]
    assert used == ["success", "call_limit"]
    for child in children:
        say(server, child, "Done.")
    comes_to(server, batch)
    assert codes(server.execute(call("scarce", name=name), thread=thread)) == ["call_limit"]
    assert upstream.count(name) == 2


def test_a_child_shares_its_parents_folder_and_erases_none_of_it(server, thread):
    batch, child = delegate(server, thread)
    assert codes(
        server.execute(call("write_file", file_path="/notes.txt", content="Kept."), thread=child)
    ) == ["success"]
    assert server.http.delete(f"/v1/threads/{child}").status_code == 204
    assert codes(comes_to(server, batch)) == ["cancelled"]
    assert "Kept." in server.run(call("read_file", file_path="/notes.txt"), thread=thread)["content"]


def test_depth_and_breadth_have_limits(server, thread):
    _, child = delegate(server, thread)
    _, grandchild = delegate(server, child)
    assert "limits.call_depth" in server.run(task(), thread=grandchild)["content"]
    batch = waits(server, *(task() for _ in range(4)))
    assert (len(batch["pending"]), batch["calls"][3]["error"]["code"]) == (3, "call_limit")


def test_cancelling_a_parent_reaches_its_children(server, other, upstream, thread, name):
    batch, child = delegate(server, thread)
    of_child, grandchild = delegate(server, child)
    of_grandchild = waits(server, call("wire", name=name), thread=grandchild)
    other.http.post(f"/v1/batches/{batch['id']}/cancel").raise_for_status()
    for reached in (batch, of_child, of_grandchild):
        comes_to(server, reached, "cancelled")
    too_late = server.execute(call("charge", name=name), thread=child)
    assert (too_late["next"], upstream.count(name)) == ("end", 0)


def test_deleting_a_parent_erases_its_children(server, thread):
    batch, child = delegate(server, thread)
    of_child, grandchild = delegate(server, child)
    say(server, grandchild, "Done.")
    comes_to(server, of_child)
    say(server, child, "Done.")
    comes_to(server, batch)
    assert server.http.delete(f"/v1/threads/{thread}").status_code == 204
    assert [view(server, each).status_code for each in (thread, child, grandchild)] == [404] * 3
    problem(server.post_calls(call("count"), thread=child), 404, "not_found")


def test_moving_on_rejects_the_task_and_stops_its_child(server, thread):
    batch, child = delegate(server, thread)
    of_child = waits(server, call("locate", name="a"), thread=child)
    server.execute(call("count"), thread=thread, on_pending="reject")
    assert codes(read(server, batch)) == ["rejected"]
    assert read(server, of_child)["status"] == "cancelled"


def test_only_its_thread_ends_a_task_and_only_once(server, thread):
    batch, child = delegate(server, thread)
    problem(answer(server, batch, {"result": "Forged."}), 422, "invalid_request")
    assert codes(server.execute(call("task", agent="lead", description="No."))) == ["invalid_arguments"]
    say(server, child, "First.")
    body(say(server, child, "Second."), 200)
    assert contents(comes_to(server, batch)) == ["First."]
    assert len(transcript(server, thread)) == 2
