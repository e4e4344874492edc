"""What stands around a server in production, on loopback: an identity provider, a collector, an upstream."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

ADD = {"description": "Add.", "params": {"a": "integer", "b": "integer"}, "content": "{{ args.a + args.b }}"}
WHOAMI = {"description": "Show the context.", "script": "return rt.context"}


def bearer(credential, **more):
    return {"Authorization": f"Bearer {credential}", **{k.replace("_", "-"): v for k, v in more.items()}}


def refusal(response):
    """A failed request's status and code, once it is known to be a problem document."""
    assert response.headers.get("content-type") == "application/problem+json", (response, response.text)
    return response.status_code, response.json()["code"]


def tool_names(server, headers=None):
    response = server.http.get("/v1/tools", headers=headers)
    assert response.status_code == 200, response.text
    return {tool["name"] for tool in response.json()["tools"]}


def log_lines(server, **wanted):
    """The JSON lines of the log that have these fields."""
    whole_lines = server.log.split("\n")[:-1]
    lines = [json.loads(line) for line in whole_lines if line.startswith("{")]
    return [line for line in lines if wanted.items() <= line.items()]


def metric(server, name, headers=None, **labels):
    """The sum of the samples with these labels, as Prometheus's own parser reads them; `None` if none."""
    response = server.http.get("/metrics", headers=headers)
    assert response.status_code == 200, response.text
    samples = [s for family in text_string_to_metric_families(response.text) for s in family.samples]
    values = [s.value for s in samples if s.name == name and labels.items() <= s.labels.items()]
    return sum(values) if values else None


class Received(NamedTuple):
    path: str
    headers: dict
    body: bytes


class Mock:
    """An HTTP server. `answer` turns a request into a status and a body, which is JSON unless it is bytes."""

    def __init__(self, answer, tls=None):
        self.requests = requests = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Received(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
                requests.append(request)
                status, reply = answer(request)
                is_json = not isinstance(reply, bytes)
                reply = json.dumps(reply).encode() if is_json else reply
                self.send_response(status)
                self.send_header("Content-Type", "application/json" if is_json else "application/x-protobuf")
                self.send_header("Content-Length", str(len(reply)))
                self.end_headers()
                self.wfile.write(reply)

            do_POST = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class Issuer(Mock):
    """Signs tokens, and publishes the keys named in `published` as a JWKS."""

    NAME, AUDIENCE = "https://login.example", "toolyard"

    def __init__(self):
        self.keys, self.published, self.is_down = {}, [], False
        self.publish("first")
        super().__init__(lambda _: (503, {}) if self.is_down else (200, {"keys": self._public_keys()}))

    def make_key(self, kid, algorithm="ES256"):
        make = {
            "ES256": lambda: ec.generate_private_key(ec.SECP256R1()),
            "RS256": lambda: rsa.generate_private_key(65537, 2048),
            "EdDSA": ed25519.Ed25519PrivateKey.generate,
        }
        self.keys[kid] = (make[algorithm](), algorithm)

    def publish(self, kid, algorithm="ES256"):
        self.make_key(kid, algorithm)
        self.published.append(kid)

    def _public_keys(self):
        def public(key, algorithm):
            return jwt.get_algorithm_by_name(algorithm).to_jwk(key.public_key(), as_dict=True)

        return [public(*self.keys[kid]) | {"kid": kid} for kid in self.published]

    def settings(self, **more):
        """For `auth.jwt`."""
        where = {"issuer": self.NAME, "audience": self.AUDIENCE, "jwks_url": f"{self.url}/jwks.json"}
        return where | {"tenant_claim": "org", "context": {"user_id": "sub"}} | more

    def claims(self, **changes):
        """A change to `None` leaves that claim out."""
        usual = {"iss": self.NAME, "aud": self.AUDIENCE, "sub": "ann", "org": "acme"}
        claims = usual | {"exp": int(time.time()) + 3600} | changes
        return {name: value for name, value in claims.items() if value is not None}

    def token(self, *, key="first", kid=None, **changes):
        return jwt.encode(self.claims(**changes), *self.keys[key], headers={"kid": kid or key})


class Collector(Mock):
    """An OTLP/HTTP collector."""

    def __init__(self):
        super().__init__(lambda request: (200 if request.path == "/v1/traces" else 404, b""))

    def exports(self):
        bodies = [request.body for request in self.requests if request.path == "/v1/traces"]
        return [part for body in bodies for part in ExportTraceServiceRequest.FromString(body).resource_spans]

    def spans(self):
        return [span for part in self.exports() for scope in part.scope_spans for span in scope.spans]


def attributes(holder):
    """Those of a span or a resource, as a dict."""
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in holder.attributes}
