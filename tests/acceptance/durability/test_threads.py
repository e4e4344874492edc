"""Listing threads, patching their state, reading their past, and deleting them."""

from urllib.parse import quote

import pytest

from harness import call
from harness.durability import config, keyed, pages, problem, transcript


@pytest.fixture(scope="module")
def settings(upstream):
    settings = config(upstream, toolkits={"files": {"kind": "files", "source": "work"}})
    settings["sources"]["work"] = {"kind": "files", "root": "work", "per": "thread"}
    settings["state"]["channels"] |= {
        "pin": {"private": True},
        "priority": {"schema": {"enum": ["normal", "urgent"]}},
        "profile": {"reducer": "merge"},
    }
    return settings


def patch(server, thread, update, **fields):
    return server.http.patch(f"/v1/threads/{thread}/state", json={"update": update, **fields})


def test_threads_are_listed_in_pages_in_the_order_of_their_ids(serve, settings, database):
    server = serve(settings, database=database)
    for thread in "cadeb":
        patch(server, thread, {"count": 1}).raise_for_status()
    server.http.delete("/v1/threads/d").raise_for_status()
    listed = pages(server, "/v1/threads", "threads", limit=2)
    assert [[thread["id"] for thread in page] for page in listed] == [["a", "b"], ["c", "e"]]


@pytest.mark.parametrize("query", ["limit=0", "limit=1001", "limit=many", "cursor=made-up"])
def test_bad_paging_is_refused(server, query):
    problem(server.http.get(f"/v1/threads?{query}"), 422, "invalid_request")


def test_reading_or_a_refused_write_does_not_make_a_thread(server, thread):
    problem(patch(server, thread, {"priority": "never"}), 422, "invalid_request")
    for method, path in [("GET", ""), ("GET", "/messages"), ("GET", "/history"), ("DELETE", "")]:
        problem(server.http.request(method, f"/v1/threads/{thread}{path}"), 404, "not_found")


@pytest.mark.parametrize("name", ["a/b c?d#e", "日本語", "nul\0byte", "../..", "é" * 128])
def test_an_id_is_any_text(server, name):
    server.execute(call("count"), thread=quote(name, safe=""))
    assert server.http.get(f"/v1/threads/{quote(name, safe='')}").json()["id"] == name


def test_a_patch_goes_through_the_reducers_unless_it_overwrites(server, thread):
    patch(server, thread, {"count": 2, "notes": ["a"]}).raise_for_status()
    reduced = patch(server, thread, {"count": 3, "notes": ["b"]}).json()
    assert (reduced["version"], reduced["state"]["count"], reduced["state"]["notes"]) == (2, 5, ["a", "b"])
    replaced = patch(server, thread, {"notes": []}, overwrite=True).json()
    assert (replaced["state"]["count"], replaced["state"]["notes"]) == (5, [])
    assert server.http.get(f"/v1/threads/{thread}").json()["state"] == replaced["state"]


def test_a_patch_is_applied_whole_or_not_at_all(server, thread):
    before = patch(server, thread, {"count": 1}).json()
    for overwrite in False, True:
        refused = patch(server, thread, {"count": 7, "priority": "never"}, overwrite=overwrite)
        assert "priority" in problem(refused, 422, "invalid_request")["detail"]
    problem(patch(server, thread, {"count": "seven"}), 422, "invalid_request")
    problem(patch(server, thread, {"count": 7}, expected_version=0), 409, "version_mismatch")
    assert server.http.get(f"/v1/threads/{thread}").json()["state"] == before["state"]


def test_state_comes_back_exactly_as_it_was_written(server, other, thread):
    value = {"z": "nul \0", "a": 9007199254740993, "m": [None, 0.1, "é"]}
    patch(server, thread, {"free": value}).raise_for_status()
    assert list(other.http.get(f"/v1/threads/{thread}").json()["state"]["free"].items()) == list(
        value.items()
    )


def test_history_says_who_changed_what_at_each_version(server, thread):
    patch(server, thread, {"notes": ["a"], "pin": "private-4711"}).raise_for_status()
    server.http.post(f"/v1/threads/{thread}/messages", json={"messages": ["Count."]}).raise_for_status()
    counting = call("count")
    batch = server.execute(call("echo", text="hi"), counting, thread=thread)["id"]

    (first, second), (third,) = pages(server, f"/v1/threads/{thread}/history", "history", limit=2)
    summary = [(one["version"], one["kind"], one["messages_added"]) for one in (first, second, third)]
    assert summary == [(1, "state", 0), (2, "messages", 1), (3, "batch", 3)]
    assert first["changed"] == {"notes": {"set": ["a"]}}
    assert (third["batch_id"], third["changed"]) == (batch, {"count": {"set": 1}})
    assert third["writers"] == [{"tool_call_id": counting["id"], "name": "count", "channels": ["count"]}]


def test_every_earlier_version_reads_as_it_did_then(server, other, thread):
    steps = [
        ({"notes": ["a"], "profile": {"name": "Ann", "pets": ["cat"]}, "pin": "1"}, False),
        ({"notes": ["b"], "profile": {"city": "Oslo"}, "text": "one"}, False),
        ({"text": "one two", "count": 4}, False),
        ({"notes": ["z"], "profile": {"city": "Oslo"}}, True),
        ({"text": None}, False),
    ]
    seen = [patch(server, thread, update, overwrite=overwrite).json() for update, overwrite in steps]
    for then in seen:
        now = other.http.get(f"/v1/threads/{thread}", params={"version": then["version"]}).json()
        assert (now["version"], now["state"]) == (then["version"], then["state"])
        assert "pin" not in now["state"]
    problem(other.http.get(f"/v1/threads/{thread}?version=6"), 404, "not_found")
    problem(other.http.get(f"/v1/threads/{thread}?version=-1"), 422, "invalid_request")


def test_deleting_erases_messages_history_batches_keys_and_files(server, thread):
    calls, key = [call("write_file", file_path="a.txt", content=thread), call("count")], keyed()
    first = server.execute(*calls, thread=thread, headers=key)

    def copies():
        return [path for path in (server.folder / "work").rglob("a.txt") if path.read_text() == thread]

    assert copies()
    assert server.http.delete(f"/v1/threads/{thread}").status_code == 204
    assert not copies()
    for path in f"/v1/threads/{thread}", f"/v1/batches/{first['id']}":
        problem(server.http.get(path), 404, "not_found")

    again = server.execute(*calls, thread=thread, headers=key)
    assert (again["id"] != first["id"], again["thread"]["version"], again["changed"]) == (
        True,
        1,
        {"count": 1},
    )
    assert len(transcript(server, thread)) == 3
    assert len(server.http.get(f"/v1/threads/{thread}/history").json()["history"]) == 1


def test_a_thread_cannot_be_deleted_while_a_batch_runs(replicas, upstream, thread, name, background):
    with upstream.holding(name):
        answer = background.submit(replicas[0].execute, call("charge", name=name), thread=thread)
        upstream.wait(name)
        for replica in replicas:
            problem(replica.http.delete(f"/v1/threads/{thread}"), 409, "thread_busy")
    assert answer.result()["thread"]["version"] == 1
