"""The log, the audit trail, and /metrics."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import call, wait_for
from harness.operations import ADD, Mock, bearer, log_lines, metric

TOOLS = {
    "add": ADD,
    "chain": {"description": "Nest.", "uses": ["add"], "script": "return rt.call('add', {a: 1, b: 2})"},
    "fail": {"description": "Fail.", "script": "throw new ToolError('no')"},
    "talk": {"description": "Log.", "script": "console.log('first\\nsecond'); return 'ok'"},
    "gated": {"description": "Ask.", "approval": True, "content": "done"},
    "scarce": {"description": "Rare.", "rate_limit": {"calls": 1, "per": "1h"}, "content": "ok"},
}
KEY = {"name": "backend", "key": "k", "tenant": "acme", "scopes": ["execute", "approve", "admin"]}
CONFIG = {"auth": {"keys": [KEY]}, "tools": TOOLS}


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(CONFIG, key="k")


def audit(server, request_id, count):
    def lines():
        found = log_lines(server, target="toolyard::audit", request_id=request_id)
        return len(found) >= count and found

    return wait_for(lines)


def test_every_answer_has_a_request_id_and_a_sane_one_from_the_caller_is_kept(server):
    def answered(path, **headers):
        return server.http.get(path, headers=headers).headers["x-request-id"]

    assert len({answered(path) for path in ("/healthz", "/v1/tools", "/nowhere")}) == 3
    assert answered("/v1/tools", **{"X-Request-Id": "mine-1"}) == "mine-1"
    assert len(answered("/v1/tools", **{"X-Request-Id": "x" * 2000})) == 32


def test_each_call_has_one_audit_line_nested_and_failed_ones_too(server):
    calls = [call("chain"), call("fail"), call("add", a="x"), call("made_up")]
    headers = {"X-Request-Id": "audited", "Toolyard-User": "ann"}
    answer = server.execute(*calls, thread="t1", headers=headers)
    lines = audit(server, "audited", 5)
    assert sorted((line["tool"], line["depth"], line["outcome"]) for line in lines) == [
        ("(unknown)", 0, "unknown_tool"),
        ("add", 0, "invalid_arguments"),
        ("add", 1, "success"),
        ("chain", 0, "success"),
        ("fail", 0, "tool_error"),
    ]
    who = {"tenant": "acme", "caller": "backend", "user": "ann", "thread": "t1", "batch": answer["id"]}
    assert all(who.items() <= line.items() and line["timestamp"] for line in lines)
    assert {line["call"] for line in lines if line["depth"] == 0} == {one["id"] for one in calls}


def test_a_decision_is_audited_with_who_decided_what(server):
    batch = server.post_calls(call("gated")).json()["id"]
    decisions = {"decisions": [{"index": 0, "type": "reject"}]}
    server.http.post(f"/v1/batches/{batch}/decisions", json=decisions, headers={"X-Request-Id": "decided"})
    [line] = [line for line in audit(server, "decided", 2) if line["message"] == "decision"]
    assert (line["batch"], line["caller"], line["tool"]) == (batch, "backend", "gated")
    assert line["decision"] == "reject"


def test_defining_and_deleting_a_tool_are_audited(server):
    headers = {"X-Request-Id": "administered"}
    server.http.put("/v1/tools/own", json=ADD, headers=headers)
    server.http.delete("/v1/tools/own", headers=headers)
    lines = [(line["message"], line["tool"], line["caller"]) for line in audit(server, "administered", 2)]
    assert lines == [("tool defined", "own", "backend"), ("tool deleted", "own", "backend")]


def test_a_refused_request_is_logged_with_its_route_and_code(server):
    server.http.get("/v1/threads/t9", headers=bearer("wrong", X_Request_Id="turned-away"))
    [line] = wait_for(lambda: log_lines(server, request_id="turned-away"))
    assert (line["route"], line["status"], line["code"]) == ("/v1/threads/{id}", 401, "unauthorized")


@pytest.mark.parametrize("log_format", ["json", "text"])
def test_line_breaks_in_a_call_id_or_a_scripts_output_do_not_start_a_log_line(serve, log_format):
    server = serve({"telemetry": {"log_format": log_format}, "tools": TOOLS})
    server.execute({"id": "first\nsecond", "name": "talk", "args": {}}, headers={"X-Request-Id": "talked"})
    server.stop()
    lines = [line for line in server.log.splitlines() if "second" in line]
    assert len(lines) == 2
    assert all("first" in line and "talked" in line for line in lines)
    assert {line.startswith("{") for line in lines} == {log_format == "json"}


def test_the_log_filter_can_keep_the_audit_trail_alone(serve):
    server = serve({"telemetry": {"log": "warn,toolyard::audit=info"}, "tools": TOOLS})
    server.http.get("/nowhere")
    server.execute(call("talk"))
    assert server.stop() == 0
    assert [line["message"] for line in log_lines(server)] == ["call"]


def test_calls_latency_batch_sizes_and_limit_hits_are_counted_exactly(serve):
    server = serve({"limits": {"calls_per_batch": 3}, "tools": TOOLS})
    server.execute(call("add", a=1, b=2), call("add", a=1, b=2), call("add"))
    server.execute(call("scarce"), call("scarce"))
    assert server.post_calls(*[call("fail")] * 4).is_client_error

    assert metric(server, "toolyard_calls_total", tool="add", outcome="success") == 2
    assert metric(server, "toolyard_calls_total", tool="add", outcome="invalid_arguments") == 1
    assert metric(server, "toolyard_calls_total", tool="scarce", outcome="rate_limited") == 1
    assert metric(server, "toolyard_call_duration_seconds_bucket", tool="add", le="+Inf") == 3
    assert metric(server, "toolyard_call_duration_seconds_sum", tool="add") > 0
    assert metric(server, "toolyard_batch_calls_count") == 2
    assert metric(server, "toolyard_batch_calls_sum") == 5
    assert metric(server, "toolyard_limit_hits_total", limit="rate_limit") == 1
    assert metric(server, "toolyard_limit_hits_total", limit="calls_per_batch") == 1
    assert metric(server, "toolyard_http_requests_total", route="/v1/execute", status="200") == 2


def test_names_that_callers_make_up_do_not_become_labels(server):
    server.execute(call("invented_tool"), thread="invented-thread")
    server.http.get("/invented/path")
    assert metric(server, "toolyard_calls_total", tool="(unknown)") >= 1
    assert "invented" not in server.http.get("/metrics").text


def test_gauges_show_the_pools_and_the_work_in_flight(serve, postgres):
    release = threading.Event()
    with Mock(lambda _: (200, release.wait(60))) as gate, ThreadPoolExecutor(1) as pool:
        shop = {"kind": "sql", "url": postgres.new_database()}
        tools = {
            "wait": {"description": "Wait.", "http": {"source": "gate", "path": "/"}},
            "query": {"description": "Query.", "sql": {"source": "shop", "query": "select 1"}},
        }
        server = serve(
            {"sources": {"gate": {"kind": "http", "base_url": gate.url}, "shop": shop}, "tools": tools}
        )
        assert server.run(call("query"), thread="t")["status"] == "success"
        pool.submit(server.run, call("wait"))
        try:
            wait_for(lambda: gate.requests)
            assert metric(server, "toolyard_batches_in_flight") == 1
            assert metric(server, "toolyard_bytes_in_flight") > 0
        finally:
            release.set()
    wait_for(lambda: metric(server, "toolyard_batches_in_flight") == 0)
    assert metric(server, "toolyard_pool_connections", pool="source:shop", state="open") >= 1
    assert metric(server, "toolyard_pool_connections", pool="source:shop", state="in_use") == 0
    assert metric(server, "toolyard_pool_connections", pool="storage", state="open") >= 1
