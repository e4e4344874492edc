"""Calls that go on after their batch, and the `jobs` toolkit."""

import json

import pytest

from harness import call, wait_for
from harness.durability import ai, codes, contents, http_tool, unique
from harness.durability.waiting import (
    answer,
    body,
    comes_to,
    decide,
    durable,
    kinds,
    read,
    waiting_config,
    waits,
)

TOOLS = {
    "export": http_tool("POST", background=True, update={"count": 1}),
    "patient": http_tool("POST", background={"after": "20s"}, update={"count": 1}),
    "soon": http_tool("GET", background={"after": "100ms"}),
    "gated": http_tool("POST", background=True, approval=True),
    "capped": http_tool("POST", background=True, max_calls_per_thread=1),
    "chatty": {
        "description": "Report progress.",
        "params": {"name": "string"},
        "background": True,
        "uses": ["look"],
        "script": "rt.emit({done: 40}); return rt.call('look', args)",
    },
    "in_turn": http_tool("POST", background=True, concurrent=False, update={"notes": ["{{ args.name }}"]}),
    "ask_then_look": durable("await rt.ask('Go?'); return rt.call('look', args)", background=True),
    "curious": durable("return rt.ask('Which?')", background=True),
}


@pytest.fixture(scope="module")
def settings(upstream):
    return waiting_config(upstream, TOOLS)


def state(server, thread):
    return server.http.get(f"/v1/threads/{thread}").json()


def test_a_call_that_ends_in_time_is_like_any_other(server, thread, name):
    done = server.execute(call("patient", name=name), thread=thread)
    assert (contents(done), done["changed"]) == ([f"{name} #1"], {"count": 1})
    assert "job" not in done["calls"][0]
    assert server.run(call("list_jobs"), thread=thread)["content"] == "[]"


def test_a_job_frees_its_thread_and_is_waited_for_on_any_replica(server, other, upstream, thread, name):
    with upstream.holding(name):
        started = server.run(call("soon", name=name), thread=thread)
        job = started["job"]
        assert (started["status"], job in started["content"]) == ("success", True)
        assert read(other, job)["status"] == "running"
        looked = other.run(call("wait_for_job", job=job, seconds=0.1), thread=thread)
        assert json.loads(looked["content"])["status"] == "running"
    assert other.run(call("wait_for_job", job=job), thread=thread)["content"] == f"{name} #1"
    (listed,) = json.loads(other.run(call("list_jobs"), thread=thread)["content"])
    assert (listed["job"], listed["name"], listed["status"]) == (job, "soon", "completed")


def test_waiting_gives_the_latest_progress(server, other, upstream, thread, name):
    with upstream.holding(name):
        job = server.run(call("chatty", name=name), thread=thread)["job"]

        def progress():
            looked = other.run(call("wait_for_job", job=job, seconds=0), thread=thread)
            return json.loads(looked["content"]).get("progress")

        assert wait_for(progress) == {"done": 40}


def test_an_update_is_a_version_of_its_own_after_the_open_batch(server, upstream, thread, name):
    with upstream.holding(name):
        job = server.run(call("export", name=name), thread=thread)["job"]
        batch = waits(server, call("locate", name="a"), call("count"), thread=thread)
    comes_to(server, job)
    assert state(server, thread)["state"]["count"] == 0
    assert body(answer(server, batch, {"result": 1}), 200)["thread"]["version"] == 2
    wait_for(lambda: state(server, thread)["version"] == 3)
    assert state(server, thread)["state"]["count"] == 2
    history = server.http.get(f"/v1/threads/{thread}/history").json()["history"]
    assert [entry["batch_id"] for entry in history if entry["kind"] == "job"] == [job]


def test_waiting_for_a_job_does_not_wait_for_its_update(server, upstream, thread, name, background):
    with upstream.holding(name):
        job = server.run(call("export", name=name), thread=thread)["job"]
        waiting = background.submit(server.run, call("wait_for_job", job=job, seconds=50), thread=thread)
        wait_for(lambda: "open_batch" in state(server, thread))
    assert waiting.result(20)["content"] == f"{name} #1"


def test_a_keyless_retry_is_known_after_the_jobs_version(server, upstream, thread, name):
    message = ai(call("export", name=name), id=name)
    first = server.http.post(f"/v1/threads/{thread}/execute", json=message)
    wait_for(lambda: state(server, thread)["version"] == 2)
    retry = server.http.post(f"/v1/threads/{thread}/execute", json=message)
    assert (retry.json()["id"], upstream.count(name)) == (first.json()["id"], 1)


def test_checks_come_before_the_job(server, upstream, thread, name):
    refused = server.execute(
        call("export"), call("capped", name=name), call("capped", name=name), thread=thread
    )
    assert codes(refused) == ["invalid_arguments", "success", "call_limit"]
    batch = waits(server, call("gated", name=f"{name}-gated"), thread=thread)
    job = body(decide(server, batch), 200)["calls"][0]["job"]
    assert contents(comes_to(server, job)) == [f"{name}-gated #1"]


def test_a_job_may_wait_without_holding_its_thread(server, thread):
    job = comes_to(server, server.run(call("curious"), thread=thread)["job"], "waiting")
    assert kinds(job) == ["input"]
    looked = server.run(call("wait_for_job", job=job["id"], seconds=0), thread=thread)
    assert json.loads(looked["content"])["waits_for"] == ["input"]
    assert contents(body(answer(server, job, {"result": "That."}), 200)) == ["That."]


def test_a_job_is_cancelled_from_any_replica(server, other, upstream, thread, name):
    with upstream.holding(name):
        job = server.run(call("export", name=name), thread=thread)["job"]
        upstream.wait(name)
        assert (
            json.loads(other.run(call("cancel_job", job=job), thread=thread)["content"])["status"]
            == "cancelled"
        )
    assert codes(read(server, job)) == ["outcome_unknown"]
    assert state(server, thread)["state"]["count"] == 0


def test_a_thread_reaches_its_own_jobs_alone(server, thread, name):
    job, stranger = server.run(call("export", name=name), thread=thread)["job"], unique()
    done = server.execute(
        call("wait_for_job", job=job), call("cancel_job", job=job), call("list_jobs"), thread=stranger
    )
    assert (codes(done), contents(done)[2]) == (["tool_error", "tool_error", "success"], "[]")
    assert codes(server.execute(call("wait_for_job", job=job))) == ["tool_error"]


def test_a_deleted_thread_is_not_made_again_by_its_job(server, upstream, thread, name):
    with upstream.holding(name):
        job = server.run(call("export", name=name), thread=thread)["job"]
        upstream.wait(name)
        assert server.http.delete(f"/v1/threads/{thread}").status_code == 204
    assert server.http.get(f"/v1/batches/{job}?wait=1s").status_code == 404
    assert server.http.get(f"/v1/threads/{thread}").status_code == 404


def test_past_the_limit_a_job_is_refused_before_it_runs(serve, upstream, name):
    server = serve(waiting_config(upstream, TOOLS, limits={"jobs": 2}))
    with upstream.holding(name):
        started = [server.run(call("export", name=name)) for _ in range(3)]
        assert ["job" in entry for entry in started] == [True, True, False]
        assert "limits.jobs" in started[2]["content"]
    comes_to(server, started[1]["job"])
    assert upstream.count(name) == 2


def test_updates_are_applied_in_the_order_that_their_jobs_finished(server, upstream, thread, name):
    names = [f"{name}-{number}" for number in range(5)]
    with upstream.holding(names[0]):
        started = server.execute(*(call("in_turn", name=each) for each in names), thread=thread)
        batch = waits(server, call("locate", name="a"), thread=thread)
        assert upstream.count(names[1]) == 0
    for entry in started["calls"]:
        comes_to(server, entry["job"])
    answer(server, batch, {"result": 1})
    wait_for(lambda: state(server, thread)["version"] == 7)
    reached = [effect for effect in upstream.counts() if effect in names]
    assert state(server, thread)["state"]["notes"] == reached == names


def test_whoever_answers_a_job_is_not_kept_while_it_runs(server, upstream, name):
    job = comes_to(server, server.run(call("ask_then_look", name=name))["job"], "waiting")
    with upstream.holding(name):
        assert body(answer(server, job, {"result": 1}), 202)["status"] == "running"
    comes_to(server, job)
