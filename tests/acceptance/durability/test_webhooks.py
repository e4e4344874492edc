"""Deliveries, as the Standard Webhooks library reads them."""

import base64
import contextlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from harness import call, cli, wait_for
from harness.durability.waiting import answer, body, waits

SECRET = "whsec_" + base64.b64encode(b"a key of thirty-two bytes, about").decode()
TOOLS = {
    "locate": {"description": "Ask the browser.", "params": {"name": "string"}, "client": True},
    "echo": {"description": "Say it.", "content": "Said."},
}


class Receiver:
    def __init__(self):
        self.deliveries, self.status, self.may_answer = [], 204, threading.Event()
        self.may_answer.set()
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                status, text = receiver.status, self.rfile.read(int(self.headers["Content-Length"]))
                receiver.deliveries.append((text, dict(self.headers), status))
                receiver.may_answer.wait()
                with contextlib.suppress(OSError):
                    self.send_response(status)
                    self.end_headers()

            def log_message(self, *_):
                pass

        self._listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False)
        self._listener.request_queue_size = 128
        self._listener.server_bind()
        self._listener.server_activate()
        self.url = f"http://127.0.0.1:{self._listener.server_port}/hook"
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()

    def taken(self, number):
        """The events that it accepted, verified, once there are this many."""
        wait_for(lambda: sum(status == 204 for *_, status in self.deliveries) >= number, 60)
        return [
            Webhook(SECRET).verify(text, headers)
            for text, headers, status in self.deliveries
            if status == 204
        ]

    def close(self):
        self.may_answer.set()
        self._listener.shutdown()
        self._listener.server_close()


@pytest.fixture
def receiver():
    with contextlib.closing(Receiver()) as listening:
        yield listening


def settings_for(*webhooks, **sections):
    return {"tools": TOOLS, "webhooks": [{"secret": SECRET} | webhook for webhook in webhooks]} | sections


def test_two_replicas_deliver_each_event_once_and_signed(serve, database, receiver):
    settings = settings_for({"url": "${HOOK_URL}", "secret": "${HOOK_SECRET}"})
    env = {"HOOK_URL": receiver.url, "HOOK_SECRET": SECRET}
    server, other = (serve(settings, database=database, env=env) for _ in range(2))
    batch = waits(server, call("locate", name="private"), call("locate", name="b"), thread="zoë")
    receiver.taken(1)
    body(answer(other, body(answer(other, batch, {"result": "private"}), 202), {"result": 2}), 200)

    events = receiver.taken(2)
    assert [event["type"] for event in events] == ["batch.waiting", "batch.finished"]
    data = {"tenant": "default", "user": None, "thread": "zoë", "batch_id": batch["id"]}
    assert [event["data"] for event in events] == [data, data]
    text, headers, _ = receiver.deliveries[0]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(text.replace(b"waiting", b"finished"), headers)


def test_a_webhook_gets_only_the_events_that_it_names(serve, receiver):
    server = serve(settings_for({"url": receiver.url, "events": ["batch.finished"]}))
    body(answer(server, waits(server, call("locate", name="a")), {"result": 1}), 200)
    server.execute(call("echo"), thread="t")
    assert [event["type"] for event in receiver.taken(2)] == ["batch.finished"] * 2


def test_an_event_is_retried_under_one_id_across_a_crash(serve, database, receiver):
    receiver.status = 500
    server = serve(settings_for({"url": receiver.url}), database=database)
    waits(server, call("locate", name="a"))
    wait_for(lambda: "will be sent again" in server.log)
    server.kill()
    receiver.status = 204
    server.start()
    assert [event["type"] for event in receiver.taken(1)] == ["batch.waiting"]
    assert len({headers["webhook-id"] for _, headers, _ in receiver.deliveries}) == 1


def test_a_receiver_that_hangs_holds_up_no_batch_and_no_other_receiver(serve, receiver):
    with contextlib.closing(Receiver()) as hanging:
        hanging.may_answer.clear()
        server = serve(settings_for({"url": hanging.url}, {"url": receiver.url}))
        for number in range(50):
            server.execute(call("echo"), thread=f"t{number}")
        assert len(receiver.taken(50)) == 50
        assert not hanging.may_answer.is_set()


def test_past_the_backlog_the_oldest_events_are_dropped(serve, receiver):
    receiver.status = 503
    server = serve(settings_for({"url": receiver.url}, limits={"webhook_backlog": 2}))
    for number in range(6):
        server.execute(call("echo"), thread=f"t{number}")
    wait_for(lambda: "limits.webhook_backlog" in server.log, 60)
    receiver.status = 204
    assert {event["data"]["thread"] for event in receiver.taken(2)} >= {"t4", "t5"}


@pytest.mark.parametrize(
    ("webhook", "reason"),
    [
        (f"{{url: 'ftp://127.0.0.1/', secret: {SECRET}}}", "webhooks.0.url"),
        ("{url: 'http://127.0.0.1/', secret: 'not base64!'}", "base64"),
        (f"{{url: 'http://127.0.0.1/', secret: {SECRET}, events: [batch.done]}}", "batch.finished"),
    ],
    ids=["url", "secret", "event"],
)
def test_a_bad_webhook_is_refused_by_name(tmp_path, webhook, reason):
    (tmp_path / "toolyard.yaml").write_text(f"webhooks: [{webhook}]")
    checked = cli("check", cwd=tmp_path)
    assert checked.returncode != 0
    assert reason in checked.stdout + checked.stderr
