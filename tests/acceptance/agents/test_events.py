"""Server-sent events. A call is held at a loopback gate, so that what arrives first cannot be luck."""

import contextlib
import json
import threading

import pytest

from harness import call, wait_for
from harness.agents import Loopback, Thread, body, codes, contents, new_id, problem

STREAM = {"Accept": "text/event-stream"}

CONFIG = """
sources:
  gate: {kind: http, base_url: "${GATE}"}
tools:
  hold: {description: Wait at the gate., hidden: true, http: {source: gate, method: POST, path: /}}
  slow:
    description: Report progress on both sides of the gate.
    uses: [hold]
    script: |
      rt.emit({step: 1});
      await rt.call("hold");
      rt.emit("two\\nlines");
      return rt.result({content: "through", artifact: [1], update: {passed: true}});
  quick: {description: Answer at once., content: quick}
  broken: {description: Fail., script: throw new ToolError("It broke.")}
  gated: {description: Ask first., approval: true, content: ran}
  chatty: {description: Report a lot., script: "for (let n = 0; n < 200; n++) rt.emit(n); return 'said'"}
"""


@pytest.fixture(scope="module")
def gate():
    return threading.Semaphore(0)


@pytest.fixture(scope="module")
def server(serve_module, module_database, gate):
    with contextlib.closing(Loopback(lambda *_: (200, gate.acquire(timeout=90)))) as upstream:
        yield serve_module(CONFIG, database=module_database, env={"GATE": upstream.url})


def parse(lines):
    fields = {}
    for line in lines:
        if line:
            name, _, value = line.partition(":")
            fields[name] = value.strip()
        elif "data" in fields:
            yield fields.pop("event"), json.loads(fields.pop("data"))


@contextlib.contextmanager
def stream(server, *calls, path="/v1/execute", headers=None, **fields):
    sent = {"tool_calls": list(calls), **fields}
    with server.http.stream("POST", path, json=sent, headers=STREAM | (headers or {})) as response:
        assert response.status_code == 200
        assert response.headers["Content-Type"].startswith("text/event-stream")
        yield parse(response.iter_lines())


def all_events(server, *calls, **options):
    with stream(server, *calls, **options) as events:
        return list(events)


@pytest.mark.parametrize("on_thread", [False, True])
def test_progress_and_a_siblings_result_arrive_while_a_call_is_still_running(server, gate, on_thread):
    slow, quick = call("slow"), call("quick")
    path = f"{Thread(server).path}/execute" if on_thread else "/v1/execute"
    with stream(server, slow, quick, path=path) as events:
        early = [next(events) for _ in range(4)]
        gate.release()
        *late, (last, answer) = events

    def about(one_call, seen):
        return [(name, data.get("progress")) for name, data in seen if data["tool_call_id"] == one_call["id"]]

    assert about(quick, early) == [("started", None), ("result", None)]
    assert about(slow, early) == [("started", None), ("progress", {"step": 1})]
    assert about(slow, late) == [("progress", "two\nlines"), ("result", None)]
    result = late[-1][1]
    assert (result["index"], result["content"], result["artifact"]) == (0, "through", [1])
    assert (last, contents(answer), answer["changed"]) == ("done", ["through", "quick"], {"passed": True})


def test_done_is_the_answer_that_the_ledger_keeps(server):
    name, answer = all_events(server, call("quick"), path=f"{Thread(server).path}/execute")[-1]
    assert (name, answer) == ("done", body(server.http.get(f"/v1/batches/{answer['id']}")))


def test_a_failed_or_unknown_call_gets_a_result_event_too(server):
    events = all_events(server, call("broken"), call("missing"))
    results = {data["index"]: data["error"]["code"] for name, data in events if name == "result"}
    assert results == {0: "tool_error", 1: "unknown_tool"}
    assert codes(events[-1][1]) == ["tool_error", "unknown_tool"]


def test_a_calls_progress_comes_in_order_and_before_its_result(server):
    events = all_events(server, call("chatty"))
    assert [name for name, _ in events] == ["started", *["progress"] * 200, "result", "done"]
    assert [data["progress"] for name, data in events if name == "progress"] == list(range(200))


def test_progress_is_no_part_of_a_plain_answer(server):
    assert server.run(call("chatty"))["content"] == "said"


def test_a_raised_error_ends_the_stream_with_the_failed_batch(server):
    name, answer = all_events(server, call("broken"), on_error="raise")[-1]
    assert (name, answer["status"], codes(answer)) == ("done", "failed", ["tool_error"])


def test_a_batch_that_needs_approval_ends_the_stream_as_waiting(server):
    events = all_events(server, call("gated"), call("quick"))
    assert [data["name"] for name, data in events if name == "result"] == ["quick"]
    assert (events[-1][0], events[-1][1]["status"]) == ("done", "waiting")


def test_a_retry_streams_only_the_stored_answer(server):
    quick, key = call("quick"), {"Idempotency-Key": new_id()}
    first = all_events(server, quick, headers=key)
    assert all_events(server, quick, headers=key) == first[-1:]


def test_a_bad_request_is_refused_before_any_stream_starts(server):
    problem(server.post_calls(call("quick"), toolset="none", headers=STREAM), 422, "invalid_request")


def test_a_listener_that_leaves_does_not_stop_the_batch(server, gate):
    thread = Thread(server)
    with stream(server, call("slow"), path=f"{thread.path}/execute") as events:
        assert next(events)[0] == "started"
    gate.release()
    wait_for(lambda: thread.read()["state"] == {"passed": True})
    assert thread.messages()[-1]["content"] == "through"
