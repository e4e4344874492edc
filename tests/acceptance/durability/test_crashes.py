"""A replica dies or freezes in the middle of a batch."""

import contextlib
import signal
import time

import httpx
import pytest

from harness import call, wait_for
from harness.durability import ASYNC, ai, codes, config, contents, http_tool, keyed, transcript, unique

SHORT_LEASE = {"lease": "500ms"}


@pytest.fixture(scope="module")
def settings(upstream):
    tools = {
        "queued": http_tool("POST", concurrent=False),
        "queued_put": http_tool("PUT", concurrent=False),
        "unprotected": http_tool("POST", effect="read"),
        "order": {
            "description": "Charge from inside a script.",
            "params": {"name": "string"},
            "uses": ["charge"],
            "script": "return rt.call('charge', args)",
        },
    }
    return config(upstream, tools)


@pytest.fixture(scope="module")
def survivor(serve_module, settings, shared_database):
    """Its lease is long, so it sweeps nothing while a test runs."""
    return serve_module(settings | {"storage": {"lease": "10m"}}, database=shared_database)


@pytest.fixture
def victim(serve, settings, shared_database):
    return serve(settings | {"storage": SHORT_LEASE}, database=shared_database)


@pytest.fixture
def crash(victim, upstream, background):
    def post_and_kill(body, *, thread=None, headers=None, during, after=()):
        """Kills the victim once the effects named have landed. Those in `during` are still unanswered."""
        path = f"/v1/threads/{thread}/execute" if thread else "/v1/execute"
        with upstream.holding(*during):
            posted = background.submit(victim.http.post, path, json=body, headers=headers)
            for name in [*during, *after]:
                upstream.wait(name)
            victim.kill()
        assert isinstance(posted.exception(), httpx.TransportError)

    return post_and_kill


class Midway:
    """A batch with a finished write, a started one, one not yet started, and a read that is under way."""

    def __init__(self):
        self.names = self.finished, self.started, self.unstarted, self.read = [unique() for _ in range(4)]
        self.calls = [call("queued", name=name) for name in self.names[:3]] + [call("look", name=self.read)]
        self.body = {"message": ai(*self.calls, id="m1")}
        self.during = [self.started, self.read]


@pytest.mark.parametrize("retry", ["key", "key and no thread", "message id"])
def test_a_retry_resumes_the_batch_and_starts_no_write_twice(crash, survivor, upstream, thread, retry):
    batch, headers = Midway(), None if retry == "message id" else keyed()
    thread = None if retry == "key and no thread" else thread
    crash(batch.body, thread=thread, headers=headers, during=batch.during)

    path = f"/v1/threads/{thread}/execute" if thread else "/v1/execute"
    answer = survivor.http.post(path, json=batch.body, headers=headers).json()
    assert codes(answer) == ["success", "outcome_unknown", "success", "success"]
    assert contents(answer)[0] == f"{batch.finished} #1"
    assert answer["calls"][1]["error"]["retryable"] is False
    assert [upstream.count(name) for name in batch.names] == [1, 1, 1, 2]
    assert survivor.http.post(path, json=batch.body, headers=headers).json() == answer


def test_a_finished_idempotent_call_stands_and_a_started_one_runs_again_with_its_key(
    crash, survivor, upstream, thread
):
    names, key = [unique() for _ in range(3)], keyed()
    calls = [call("queued_put", name=name) for name in names]
    crash({"tool_calls": calls}, thread=thread, headers=key, during=names[2:])
    assert codes(survivor.execute(*calls, thread=thread, headers=key)) == ["success"] * 3
    assert (upstream.count(names[0]), upstream.count(names[2])) == (1, 2)
    assert len(set(upstream.keys(names[2]))) == 1


def test_a_nested_write_is_not_repeated_but_a_write_declared_a_read_is(crash, survivor, upstream, thread):
    nested, misdeclared, key = unique(), unique(), keyed()
    calls = [call("order", name=nested), call("unprotected", name=misdeclared)]
    crash({"tool_calls": calls}, thread=thread, headers=key, during=[nested, misdeclared])
    assert codes(survivor.execute(*calls, thread=thread, headers=key)) == ["outcome_unknown", "success"]
    assert (upstream.count(nested), upstream.count(misdeclared)) == (1, 2)


def assert_closed_unfinished(server, upstream, thread, batch):
    results = transcript(server, thread)[1:5]
    assert [result["tool_call_id"] for result in results] == [one["id"] for one in batch.calls]
    listed = server.http.get("/v1/batches", params={"thread": thread}).json()["batches"]
    closed = server.http.get(f"/v1/batches/{listed[-1]['id']}").json()
    assert codes(closed) == ["success", "outcome_unknown", "cancelled", "cancelled"]
    assert [upstream.count(name) for name in batch.names] == [1, 1, 0, 1]
    return closed


def test_the_next_batch_commits_an_abandoned_one_first(crash, survivor, upstream, thread):
    batch, key = Midway(), keyed()
    crash(batch.body, thread=thread, headers=key, during=batch.during)
    assert survivor.execute(call("count"), thread=thread)["thread"]["version"] == 2
    closed = assert_closed_unfinished(survivor, upstream, thread, batch)
    late_retry = survivor.http.post(f"/v1/threads/{thread}/execute", json=batch.body, headers=key)
    assert late_retry.json() == closed


def test_the_sweeper_commits_a_batch_that_nobody_comes_back_for(crash, victim, upstream, thread):
    batch = Midway()
    crash(batch.body, thread=thread, during=batch.during)
    victim.start()
    wait_for(lambda: victim.http.get(f"/v1/threads/{thread}").json()["version"] == 1, 60)
    assert_closed_unfinished(victim, upstream, thread, batch)


def test_a_dead_replicas_batch_can_be_cancelled(crash, survivor, upstream, thread):
    batch = Midway()
    crash(batch.body, thread=thread, during=batch.during)
    (running,) = survivor.http.get("/v1/batches", params={"thread": thread}).json()["batches"]
    assert survivor.http.post(f"/v1/batches/{running['id']}/cancel").json()["status"] == "cancelled"
    assert_closed_unfinished(survivor, upstream, thread, batch)


def test_a_once_key_whose_holder_died_answers_outcome_unknown(crash, survivor, upstream, name):
    crash({"tool_calls": [call("refund", name=name)]}, during=[name])
    assert (codes(survivor.execute(call("refund", name=name))), upstream.count(name)) == (
        ["outcome_unknown"],
        1,
    )


def test_an_acknowledged_batch_survives_a_kill(victim, upstream, thread, name):
    calls, key = [call("charge", name=name), call("count")], keyed()
    first = victim.post_calls(*calls, thread=thread, headers=key)
    victim.kill()
    victim.start()
    assert victim.post_calls(*calls, thread=thread, headers=key).content == first.content
    assert (len(transcript(victim, thread)), upstream.count(name)) == (3, 1)


def test_a_live_replica_keeps_its_lease_through_a_long_call(
    serve, settings, survivor, shared_database, upstream, thread, name, background
):
    holder = serve(settings | {"storage": {"lease": "1500ms"}}, database=shared_database)
    with upstream.holding(name):
        first = background.submit(holder.execute, call("charge", name=name), thread=thread)
        upstream.wait(name)
        second = background.submit(survivor.execute, call("count"), thread=thread)
        time.sleep(2.5)
    assert (codes(first.result()), second.result()["thread"]["version"]) == (["success"], 2)


@contextlib.contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


# A frozen process can hold SQLite's one write lock, and nothing takes that away.
@pytest.mark.parametrize("shared_database", ["postgres"], indirect=True)
class TestAFrozenReplica:
    def test_cannot_commit_late_or_start_another_write(self, victim, survivor, upstream, thread, background):
        batch = Midway()
        with upstream.holding(*batch.during):
            late = background.submit(victim.http.post, f"/v1/threads/{thread}/execute", json=batch.body)
            for name in batch.during:
                upstream.wait(name)
            with frozen(victim):
                survivor.execute(call("count"), thread=thread)
        closed = assert_closed_unfinished(survivor, upstream, thread, batch)
        assert late.result().json() == closed
        assert (len(transcript(survivor, thread)), upstream.count(batch.unstarted)) == (7, 0)

    @pytest.mark.parametrize("made_again", [True, False])
    def test_cannot_commit_to_a_thread_that_was_deleted(
        self, victim, survivor, upstream, thread, name, background, made_again
    ):
        with contextlib.ExitStack() as freeze:
            with upstream.holding(name):
                late = background.submit(
                    victim.post_calls, call("charge", name=name), call("count"), thread=thread
                )
                upstream.wait(name)
                freeze.enter_context(frozen(victim))
            wait_for(lambda: survivor.http.delete(f"/v1/threads/{thread}").is_success)
            if made_again:
                survivor.execute(call("echo", text="new"), thread=thread)
        assert late.result().status_code in (404, 409), late.result().text
        stored = survivor.http.get(f"/v1/threads/{thread}")
        if made_again:
            assert (stored.json()["version"], stored.json()["state"]["count"]) == (1, 0)
        else:
            assert stored.status_code == 404
        assert upstream.count(name) == 1

    def test_answers_with_what_the_replica_that_resumed_its_batch_stored(
        self, victim, survivor, upstream, thread, name
    ):
        calls, key = [call("charge", name=name), call("count")], keyed()
        with contextlib.ExitStack() as freeze:
            with upstream.holding(name):
                victim.post_calls(*calls, thread=thread, headers=key | ASYNC).raise_for_status()
                upstream.wait(name)
                freeze.enter_context(frozen(victim))
            resumed = survivor.execute(*calls, thread=thread, headers=key)
        assert codes(resumed) == ["outcome_unknown", "success"]
        assert victim.execute(*calls, thread=thread, headers=key) == resumed
        assert victim.stop() == 0
        assert (len(transcript(survivor, thread)), upstream.count(name)) == (3, 1)
