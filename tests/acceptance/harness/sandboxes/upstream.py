"""An HTTP service on loopback that records what it is sent and answers as a test tells it to."""

import contextlib
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    #: Bytes, or chunks that are streamed for as long as somebody listens.
    body: bytes | Iterable[bytes] = b"ok"
    #: With `None`, the connection is closed and nothing is said.
    status: int | None = 200
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    method: str
    target: str
    headers: Message
    body: bytes


class _Handler(BaseHTTPRequestHandler):
    def answer(self):
        upstream = self.server.upstream
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        upstream.seen.append(Seen(self.command, self.path, self.headers, body))
        reply = upstream.replies.pop(0) if upstream.replies else Reply()
        if reply.status is None:
            return
        is_whole = isinstance(reply.body, bytes)
        self.send_response(reply.status)
        for name, value in (
            reply.headers | ({"Content-Length": len(reply.body)} if is_whole else {})
        ).items():
            self.send_header(name, value)
        self.end_headers()
        try:
            for chunk in [reply.body] if is_whole else reply.body:
                self.wfile.write(chunk)
        except ConnectionError:
            upstream.hung_up.set()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


class Upstream(contextlib.AbstractContextManager):
    def __init__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.upstream = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        self.expect()
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def expect(self, *replies):
        """Forgets the past, and gives these replies in turn. After them, it says `ok`."""
        self.seen, self.replies, self.hung_up = [], list(replies), threading.Event()

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
