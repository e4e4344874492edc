"""Batches that outlive their connection: polling, listing, cancelling, disconnects and draining."""

import json
import signal
import socket

import httpx
import pytest

from harness import call, wait_for
from harness.durability import (
    ASYNC,
    codes,
    config,
    contents,
    http_tool,
    keyed,
    pages,
    problem,
    transcript,
    unique,
)


@pytest.fixture(scope="module")
def settings(upstream):
    return config(upstream, {"queued": http_tool("POST", concurrent=False)})


def start(server, *calls, headers=None, **options):
    response = server.post_calls(*calls, headers=ASYNC | (headers or {}), **options)
    assert (response.status_code, response.json()["status"]) == (202, "running"), response.text
    return response.json()["id"]


def read(server, batch):
    return server.http.get(f"/v1/batches/{batch}").json()


def finished(server, batch):
    wait_for(lambda: read(server, batch)["status"] != "running")
    return read(server, batch)


@pytest.mark.parametrize("tool", ["look", "charge"])
@pytest.mark.parametrize("on_thread", [True, False])
def test_respond_async_answers_at_once_and_any_replica_can_be_polled(
    server, other, upstream, thread, name, tool, on_thread
):
    with upstream.holding(name):
        batch = start(server, call(tool, name=name), thread=thread if on_thread else None)
        upstream.wait(name)
        assert read(other, batch)["status"] == "running"
        assert not read(other, batch).get("messages")
    answer = finished(other, batch)
    assert (answer["status"], contents(answer)) == ("completed", [f"{name} #1"])


def test_an_async_retry_names_the_same_batch_and_then_gives_its_answer(server, other, upstream, thread, name):
    calls, key = [call("charge", name=name)], keyed()
    with upstream.holding(name):
        batch = start(server, *calls, thread=thread, headers=key)
        assert start(other, *calls, thread=thread, headers=key) == batch
    answer = finished(server, batch)
    assert (other.execute(*calls, thread=thread, headers=key | ASYNC), upstream.count(name)) == (answer, 1)


def test_the_ledger_lists_newest_first_in_pages_and_by_status(server, other, upstream, thread, name):
    done = [server.execute(call("count"), thread=thread)["id"] for _ in range(4)]

    def listed(**params):
        found = pages(other, "/v1/batches", "batches", thread=thread, **params)
        return [[batch["id"] for batch in page] for page in found]

    with upstream.holding(name):
        running = start(server, call("charge", name=name), thread=thread)
        assert listed(status="running") == [[running]]
        assert listed(status="completed", limit=3) == [done[:0:-1], done[:1]]
    finished(server, running)
    assert listed(status="running") == [[]]


@pytest.mark.parametrize("batch", ["b_0123456789abcdef0123456789abcdef", "nonsense", "%00"])
def test_an_unknown_batch_is_not_found(server, batch):
    problem(server.http.get(f"/v1/batches/{batch}"), 404, "not_found")
    problem(server.http.post(f"/v1/batches/{batch}/cancel"), 404, "not_found")


def test_an_unknown_status_is_refused(server):
    problem(server.http.get("/v1/batches?status=done"), 422, "invalid_request")


@pytest.mark.parametrize("canceller", [0, 1], ids=["its own replica", "another replica"])
def test_cancelling_keeps_what_finished_and_owns_up_to_what_started(
    replicas, upstream, thread, background, canceller
):
    names = [unique() for _ in range(4)]
    calls = [*(call("queued", name=name) for name in names[:3]), call("look", name=names[3]), call("count")]
    with upstream.holding(names[1], names[3]):
        posted = background.submit(replicas[0].execute, *calls, thread=thread)
        upstream.wait(names[1])
        upstream.wait(names[3])
        (running,) = replicas[1].http.get("/v1/batches", params={"thread": thread}).json()["batches"]
        cancelled = replicas[canceller].http.post(f"/v1/batches/{running['id']}/cancel").json()
        assert posted.result() == cancelled
    assert cancelled["status"] == "cancelled"
    assert codes(cancelled) == ["success", "outcome_unknown", "cancelled", "cancelled", "success"]
    assert (upstream.count(names[2]), len(transcript(replicas[1], thread))) == (0, 6)
    assert replicas[1].execute(call("count"), thread=thread)["changed"] == {"count": 2}


def test_cancelling_a_finished_batch_changes_nothing(server, thread):
    answer = server.execute(call("count"), thread=thread)
    assert server.http.post(f"/v1/batches/{answer['id']}/cancel").json() == answer


@pytest.mark.parametrize("accept", ["application/json", "text/event-stream"])
@pytest.mark.parametrize("tool", ["look", "charge"])
def test_a_client_that_disconnects_does_not_stop_its_batch(server, upstream, thread, name, accept, tool):
    body = json.dumps({"tool_calls": [call(tool, name=name), call("count")]})
    address = httpx.URL(server.url)
    head = f"Host: {address.netloc.decode()}\r\nAccept: {accept}\r\nContent-Length: {len(body)}"
    with upstream.holding(name):
        with socket.create_connection((address.host, address.port)) as client:
            client.sendall(f"POST /v1/threads/{thread}/execute HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
            upstream.wait(name)
        server.http.get("/healthz").raise_for_status()
    wait_for(lambda: server.http.get(f"/v1/threads/{thread}").json().get("version"))
    assert [message["content"] for message in transcript(server, thread)[1:]] == [f"{name} #1", "Counted."]


def test_sigterm_stops_new_work_and_finishes_what_has_begun(
    serve, settings, shared_database, other, upstream, background
):
    server = serve(settings, database=shared_database)
    awaited, polled, refused = unique(), unique(), unique()

    def is_ready():
        try:
            return server.http.get("/readyz").is_success
        except httpx.TransportError:
            return False

    with upstream.holding(polled):
        with upstream.holding(awaited):
            answer = background.submit(server.execute, call("charge", name=awaited), thread=awaited)
            batch = start(server, call("charge", name=polled), thread=polled)
            upstream.wait(awaited)
            upstream.wait(polled)
            server.process.send_signal(signal.SIGTERM)
            wait_for(lambda: not is_ready())
            newcomer = background.submit(server.post_calls, call("charge", name=refused))
            assert newcomer.exception() or newcomer.result().status_code == 503
        assert codes(answer.result()) == ["success"]
        assert server.process.poll() is None
    assert server.process.wait(30) == 0
    assert (codes(read(other, batch)), upstream.count(refused)) == (["success"], 0)
