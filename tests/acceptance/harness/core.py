"""A service on loopback that witnesses what tools do, and shorthands for writing configs."""

import json
import textwrap
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from .server import cli


def tool(script=None, /, **options):
    """A tool's definition. Unless it declares its arguments, it takes any."""
    schema = {} if {"params", "input_schema"} & options.keys() else {"input_schema": {"type": "object"}}
    body = {"script": textwrap.dedent(script)} if script else {}
    return {"description": "A tool under test.", **schema, **body, **options}


def visit(**options):
    """A tool that passes its arguments to the source `witness`."""
    return tool(
        http={"source": "witness", "method": options.pop("method", "GET"), "query": "{{ args }}"}, **options
    )


def contents(answer):
    return [message["content"] for message in answer["messages"]]


def codes(answer):
    """Each call's error code, or `None` where it succeeded."""
    return [entry.get("error", {}).get("code") for entry in answer["calls"]]


def value(entry):
    """The JSON that a call returned. It must have succeeded."""
    assert entry["status"] == "success", entry
    return json.loads(entry["content"])


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")


def run_on(folder, config, *args, **options):
    """Runs a command in a folder whose `toolyard.yaml` is `config`. Its `said` is all that it printed."""
    write_files(folder, {"toolyard.yaml": config})
    done = cli(*args, cwd=folder, **options)
    done.said = done.stdout + done.stderr
    assert "panicked" not in done.said, done.said
    return done


class Witness(ThreadingHTTPServer):
    """Records each request under its query's `key`, and answers as the rest of the query says.

    `fail=2&status=503` fails a key's first two requests, with `retry_after` if given. `meet=3` holds
    requests until three have come. `after=k` holds one until key `k` has had a request. `hold=0.1` pauses.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.changed = threading.Condition()
        self.requests = defaultdict(list)
        self.peak, self.open = defaultdict(int), defaultdict(int)
        self.source = {"witness": {"kind": "http", "base_url": f"http://127.0.0.1:{self.server_port}"}}
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A call that timed out hangs up, which is no fault."""

    def count(self, key):
        return len(self.requests[key])

    def answer(self, query):
        key = query.get("key", "")
        with self.changed:
            self.requests[key].append(query | {"at": time.monotonic()})
            number = self.count(key)
            self.open[key] += 1
            self.peak[key] = max(self.peak[key], self.open[key])
            self.changed.notify_all()
            met = self.changed.wait_for(
                lambda: self.count(key) >= int(query.get("meet", 0)) and self.count(query.get("after", key)),
                25,
            )
        time.sleep(float(query.get("hold", 0)))
        with self.changed:
            self.open[key] -= 1
        if not met:
            return 400, {"error": "the others never came"}
        status = int(query.get("status", 503)) if number <= int(query.get("fail", 0)) else 200
        return status, {"key": key, "number": number}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        query = dict(parse_qsl(urlsplit(self.path).query))
        status, body = self.server.answer(query)
        payload = json.dumps(body).encode()
        self.send_response(status)
        if status != 200 and "retry_after" in query:
            self.send_header("Retry-After", query["retry_after"])
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass
