"""Stopping without a gap: `server.drain_delay`, alone and behind a real proxy."""

import contextlib
import http.client
import itertools
import json
import signal
import threading

from harness import call, wait_for
from harness.durability import config, contents
from harness.haproxy import HaProxy

CLIENTS = 6


def is_ready(server):
    return server.http.get("/readyz").status_code == 200


def test_during_the_delay_it_is_not_ready_and_still_serves_but_keeps_no_connection(serve, upstream):
    server = serve(config(upstream, server={"drain_delay": "1h"}))
    assert "Connection" not in server.http.get("/readyz").headers
    server.process.send_signal(signal.SIGTERM)
    wait_for(lambda: not is_ready(server))
    response = server.post_calls(call("charge", name="late"), thread="t")
    assert (contents(response.json()), response.headers["Connection"]) == (["late #1"], "close")
    assert server.http.get("/healthz").status_code == 200
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(60) == 130


def test_a_batch_that_outlasts_the_delay_is_finished(serve, upstream, background):
    server = serve(config(upstream, server={"drain_delay": "200ms"}))
    with upstream.holding("slow"):
        answer = background.submit(server.execute, call("charge", name="slow"))
        upstream.wait("slow")
        server.process.send_signal(signal.SIGTERM)
        wait_for(lambda: "draining" in server.log)
    assert (contents(answer.result()), server.process.wait(60)) == (["slow #1"], 0)


def test_ctrl_c_does_not_wait_for_the_delay(serve, upstream):
    server = serve(config(upstream, server={"drain_delay": "1h"}))
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(60) == 0


def test_a_rolling_restart_under_load_fails_no_request_and_repeats_no_write(
    serve, upstream, postgres, tmp_path, background
):
    # The proxy needs two failed checks, a second apart.
    settings, database = config(upstream, server={"drain_delay": "4s"}), postgres.new_database()
    replicas = [serve(settings, database=database, folder=tmp_path / name) for name in "ab"]
    done, written = threading.Event(), []

    def client(number, port):
        """One connection, which is never opened again, and no request is sent twice."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.connect()
            connection.auto_open = False
            for turn in itertools.takewhile(lambda _: not done.is_set(), itertools.count(1)):
                name = f"c{number}-{turn}"
                request = json.dumps({"tool_calls": [call("charge", name=name), call("count")]})
                connection.request("POST", f"/v1/threads/t{number}/execute", request.encode())
                response = connection.getresponse()
                text = response.read()
                assert response.status == 200, text
                answer = json.loads(text)
                assert (contents(answer)[0], answer["changed"]) == (f"{name} #1", {"count": turn})
                written.append(name)

    def goes_on_serving(replica):
        def served():
            assert not any(running.done() for running in clients), [c.result() for c in clients if c.done()]
            return replica.log.count('"tool":"charge"')

        before = served()
        wait_for(lambda: served() > before + 20)

    with HaProxy(tmp_path, replicas) as proxy:
        clients = [background.submit(client, number, proxy.port) for number in range(CLIENTS)]
        try:
            for number, replica in enumerate(replicas):
                goes_on_serving(replica)
                assert replica.stop() == 0
                assert not proxy.is_up(number)
                replica.start()
                wait_for(lambda number=number: proxy.is_up(number))
                goes_on_serving(replica)
        finally:
            done.set()
        for running in clients:
            running.result()
    assert upstream.counts() == dict.fromkeys(written, 1)
