"""The service where effects land. Each request names its effect in its path."""

import contextlib
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from ..server import wait_for


class _Listener(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        """Callers are killed on purpose."""


class Upstream:
    def __init__(self, delay=lambda: 0):
        """`delay` gives the seconds between an effect and its answer."""
        self._lock = threading.Lock()
        self._keys = defaultdict(list)
        self._gates = {}
        self._statuses = {}
        upstream = self

        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                name = self.path.removeprefix("/")
                number, status, gate = upstream._record(name, self.headers.get("Idempotency-Key"))
                if gate:
                    gate.wait()
                time.sleep(delay())
                if status is None:
                    return
                body = f"{name} #{number}".encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_PUT = do_POST = handle_any

            def log_message(self, *_):
                pass

        self._listener = _Listener(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._listener.server_port}"
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()

    def _record(self, name, key):
        with self._lock:
            self._keys[name].append(key)
            planned = self._statuses.get(name)
            return len(self._keys[name]), planned.pop(0) if planned else 200, self._gates.get(name)

    def keys(self, name):
        """The `Idempotency-Key` of each request for this effect."""
        with self._lock:
            return list(self._keys.get(name, []))

    def count(self, name):
        return len(self.keys(name))

    def counts(self):
        with self._lock:
            return {name: len(keys) for name, keys in self._keys.items()}

    def wait(self, name, times=1):
        wait_for(lambda: self.count(name) >= times)

    def answer(self, name, *statuses):
        """The statuses of the next answers. `None` closes the connection without one."""
        self._statuses[name] = list(statuses)

    @contextlib.contextmanager
    def holding(self, *names):
        """Inside the block these effects happen, but their answers are held back."""
        gate = threading.Event()
        self._gates.update(dict.fromkeys(names, gate))
        try:
            yield
        finally:
            gate.set()

    def close(self):
        self._listener.shutdown()
        self._listener.server_close()
