"""An HTTP service that takes the issuer's tokens."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Visit(NamedTuple):
    method: str
    path: str
    headers: dict
    status: int


class _Listener(ThreadingHTTPServer):
    request_queue_size = 512


class Calendar:
    """Answers with the token's owner, or 401. `/echo` answers with the request's headers."""

    def __init__(self, provider):
        self.visits = []
        #: By path, the status and headers for a good token.
        self.plans = {}
        #: Text that comes before an echo.
        self.preamble = ""
        calendar = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                token = headers.get("authorization", "").removeprefix("Bearer ")
                known = provider.describe(token) if token else None
                status, extra = calendar.plans.get(self.path, (200 if known else 401, {}))
                status = 401 if token and not known else status
                calendar.visits.append(Visit(self.command, self.path, headers, status))
                body, media_type = known["owner"] if known else "Who are you?", "text/plain"
                if self.path.startswith("/echo"):
                    echo = {"preamble": calendar.preamble, "token": token} | headers
                    body, media_type = json.dumps(echo), "application/json"
                self.send_response(status)
                self.send_header("Content-Type", media_type)
                self.send_header("Content-Length", str(len(body)))
                for name, value in ({"X-Seen": token} | extra).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body.encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._listener = _Listener(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._listener.server_port}"
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()

    def statuses(self, method="GET"):
        return [visit.status for visit in self.visits if visit.method == method]

    def close(self):
        self._listener.shutdown()
        self._listener.server_close()
