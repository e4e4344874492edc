"""`storage.thread_retention` erases idle threads, and no others."""

import pytest

from harness import call, wait_for
from harness.durability.waiting import answer, body, decide, durable, say, waits
from harness.logins.storage import dump
from harness.operating import calls, user

WORK = {"kind": "files", "root": "work", "per": "thread"}


@pytest.fixture
def start_with(start, upstream):
    def start_with(**storage):
        sources = {"work": WORK, "upstream": {"kind": "http", "base_url": upstream.url}}
        asking = durable("return rt.ask('What?')", background=True)
        return start({"asking": asking}, sources=sources, storage=storage)

    return start_with


def exists(server, thread, headers=None):
    return server.http.get(f"/v1/threads/{thread}", headers=headers).status_code == 200


def outlive_an_idle_thread(server, meanwhile=lambda: None):
    """Once a thread that was written later has been erased, the earlier ones have been looked at."""
    for _ in range(2):
        server.execute(call("count"), thread="idle")
        wait_for(lambda: (meanwhile(), not exists(server, "idle"))[1])


def test_idle_threads_go_with_their_batches_and_files(start_with, database, tmp_path):
    server = start_with()
    for headers in (None, user("ann"), user("ann", "neighbour")):
        server.execute(call("echo", text="old-words"), thread="old-thread", headers=headers)
        server.http.put(
            "/v1/threads/old-thread/files/work/a", content="a", headers=headers
        ).raise_for_status()
    assert b"old-words" in b"".join(dump(database).values())
    server.kill()
    server = start_with(thread_retention="500ms")
    wait_for(lambda: not list((tmp_path / "work").iterdir()))
    assert [table for table, values in dump(database).items() if b"old-" in values] == []
    assert calls(server, users="all") == []
    assert server.execute(call("count"), thread="old-thread")["thread"]["version"] == 1


def test_a_thread_stays_while_a_batch_job_or_task_is_open_and_goes_afterwards(start_with):
    server = start_with(thread_retention="1s")
    gated = waits(server, call("wire", name="w"), thread="gated")
    job = server.run(call("asking"), thread="busy")["job"]
    child = waits(server, call("task", agent="helper", description="Help."), thread="lead")["pending"][0]
    threads = ["gated", "busy", "lead", child["thread"].replace("/", "%2F")]
    outlive_an_idle_thread(server)
    assert [thread for thread in threads if not exists(server, thread)] == []
    body(decide(server, gated), 200)
    body(answer(server, server.http.get(f"/v1/batches/{job}").json(), {"result": 1}), 200)
    body(say(server, threads[-1], "Done."), 200)
    wait_for(lambda: not any(exists(server, thread) for thread in threads))


def test_writes_and_uploads_keep_a_thread(start_with):
    server = start_with(thread_retention="2s")
    server.execute(call("echo", text="first"), thread="written")
    server.http.put("/v1/threads/uploaded/files/work/first", content="a").raise_for_status()

    def use_both():
        server.execute(call("count"), thread="written")
        server.http.put("/v1/threads/uploaded/files/work/next", content="b").raise_for_status()

    outlive_an_idle_thread(server, use_both)
    assert len(calls(server, thread="written", tool="echo")) == 1
    assert server.http.get("/v1/threads/uploaded/files/work/first").text == "a"
