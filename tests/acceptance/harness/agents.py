"""Loopback stand-ins for the services around an agent, and short ways to ask a server about threads."""

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def new_id():
    return uuid.uuid4().hex


def body(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def problem(response, status, code):
    """The `detail` of a refusal that must have this status and code."""
    refusal = body(response, status)
    assert refusal["code"] == code
    return refusal["detail"]


def contents(answer):
    return [message["content"] for message in answer["messages"]]


def codes(answer):
    """Each call's error code, or None."""
    return [entry.get("error", {}).get("code") for entry in answer["calls"]]


def user(text):
    return {"role": "user", "content": text}


def ai(*calls, **fields):
    return {"type": "ai", "content": "", "tool_calls": list(calls), **fields}


class Thread:
    def __init__(self, server, name=None):
        self.server, self.id = server, name or new_id()
        self.path = f"/v1/threads/{self.id}"

    def post(self, route, **fields):
        return self.server.http.post(f"{self.path}/{route}", json=fields)

    def patch(self, update, **fields):
        return self.server.http.patch(f"{self.path}/state", json={"update": update, **fields})

    def read(self, route="", **params):
        return body(self.server.http.get(f"{self.path}/{route}".rstrip("/"), params=params))

    def execute(self, *calls, **fields):
        return self.server.execute(*calls, thread=self.id, **fields)

    def add(self, *messages, **fields):
        return body(self.post("messages", messages=list(messages), **fields))

    def prompt(self, format="openai", **fields):
        return body(self.post("prompt", format=format, **fields))

    def messages(self):
        return self.read("messages")["messages"]


class Store:
    def __init__(self, server):
        self.http = server.http

    def try_put(self, namespace, key, value, **fields):
        item = {"namespace": namespace, "key": key, "value": value, **fields}
        return self.http.put("/v1/store/items", json=item)

    def put(self, *item, **fields):
        return body(self.try_put(*item, **fields))

    def get(self, namespace, key):
        return self.http.get("/v1/store/items", params={"namespace": namespace, "key": key})

    def delete(self, namespace, key):
        return self.http.delete("/v1/store/items", params={"namespace": namespace, "key": key})

    def search(self, namespace, **fields):
        return body(self.http.post("/v1/store/search", json={"namespace": namespace, **fields}))

    def keys(self, namespace, **fields):
        return [item["key"] for item in self.search(namespace, **fields)["items"]]

    def namespaces(self, **fields):
        return body(self.http.post("/v1/store/namespaces", json=fields))


def completion(*actions):
    """A chat completion with these words, or with these calls, each a name and its arguments."""
    message = {"role": "assistant", "content": actions[0]}
    if not isinstance(actions[0], str):
        functions = [{"name": name, "arguments": json.dumps(args)} for name, args in actions]
        calls = [{"id": new_id(), "type": "function", "function": function} for function in functions]
        message |= {"content": None, "tool_calls": calls}
    choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
    return {"id": new_id(), "object": "chat.completion", "model": "scripted", "choices": [choice]}


class Loopback:
    """A JSON service whose `answer(path, body)` gives a status and a body. It keeps every request."""

    def __init__(self, answer):
        self.requests = []
        self._answer, self._port = answer, 0
        self.start()
        self.url = f"http://127.0.0.1:{self._port}"

    def start(self):
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                sent = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
                outer.requests.append({"path": self.path, "headers": self.headers, "body": sent})
                status, answer = outer._answer(self.path, sent)
                data = json.dumps(answer).encode()
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        class Listener(ThreadingHTTPServer):
            request_queue_size = 128

        self._listener = Listener(("127.0.0.1", self._port), Handler)
        self._port = self._listener.server_port
        threading.Thread(target=self._listener.serve_forever, args=(0.02,), daemon=True).start()

    def close(self):
        self._listener.shutdown()
        self._listener.server_close()


class Embeddings(Loopback):
    """Gives each topic a dimension, so that texts on one topic are close and share no word."""

    TOPICS = ("dog beagle puppy pet", "coffee espresso latte drink", "train flight ferry travel")

    def __init__(self):
        # Requests that hold the word `failing_on` get this status. Every text holds "".
        self.status, self.failing_on = 200, ""
        super().__init__(self._embed)

    def _embed(self, _path, sent):
        if self.status != 200 and any(self.failing_on in text for text in sent["input"]):
            return self.status, {"error": {"message": "no"}}
        data = [{"index": index, "embedding": self._vector(text)} for index, text in enumerate(sent["input"])]
        # The API promises an `index` on each entry, and not their order.
        return 200, {"data": data[::-1]}

    def _vector(self, text):
        words = re.findall(r"\w+", text.lower())
        return [*(float(sum(word in topic.split() for word in words)) for topic in self.TOPICS), 0.1]
