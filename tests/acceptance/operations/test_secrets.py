"""`secret_context`, and secrets planted wherever a deployment has them."""

import json
from pathlib import Path

import pytest

from harness import Postgres, call, cli, free_port
from harness.operations import Mock, bearer

# Every planted value holds this, so one search finds any of them.
PLANT = "pl4nted"
KEY, TOKEN = f"key-{PLANT}", f"user-token-{PLANT}"
ENV = {"API_KEY": KEY, "UPSTREAM_KEY": f"upstream-{PLANT}", "DB_PASSWORD": f"password-{PLANT}"}
LEAK = """
    const token = rt.context.user_token
    console.log("token", token)
    rt.emit({token})
    await rt.store.put(["leaks"], "token", {token})
    return rt.result({content: `sent ${token}`, artifact: {token}, update: {seen: token}})
"""


@pytest.fixture
def upstream():
    """It echoes the request, as careless APIs do in their errors."""

    def echo(request):
        if request.path == "/ok":
            return 200, {"user": request.headers["authorization"]}
        return 400, {"path": request.path, "headers": request.headers}

    with Mock(echo) as running:
        yield running


def config(upstream, **auth):
    def tool(**body):
        return {"description": "Handle a secret.", **body}

    headers = {"Authorization": "Bearer {{ context.user_token }}", "X-Api-Key": "${UPSTREAM_KEY}"}
    nowhere = f"app:${{DB_PASSWORD}}@127.0.0.1:{free_port()}"
    key = {"name": "backend", "key": "${API_KEY}", "scopes": ["execute", "approve", "admin"]}
    token = {"token": "{{ context.user_token }}"}
    return {
        "auth": {"keys": [key], "secret_context": ["user_token"], **auth},
        "sources": {
            "api": {"kind": "http", "base_url": upstream.url, "headers": headers},
            "api_down": {"kind": "http", "base_url": f"http://{nowhere}"},
            "db_down": {"kind": "sql", "url": f"postgres://{nowhere}/shop"},
        },
        "tools": {
            "fetch": tool(http={"source": "api", "path": "/ok"}),
            "fetch_once": tool(http={"source": "api", "path": "/ok"}, once={"key": "k", "for": "1h"}),
            "fetch_badly": tool(http={"source": "api", "path": "/bad", "query": token}),
            "fetch_down": tool(http={"source": "api_down", "path": "/", "query": token}),
            "query_down": tool(sql={"source": "db_down", "query": "select 1"}),
            "leak": tool(uses=["store"], script=LEAK),
            "crash": tool(script="throw new Error(`bad ${rt.context.user_token}`)"),
            "template": tool(content="{{ context }}"),
            "command": tool(command={"run": ["sh", "-c", "cat; env"]}),
            "gated": tool(http={"source": "api", "method": "POST", "path": "/ok"}, approval=True),
        },
    }


def stored(database):
    """All that the database holds, as bytes."""
    if database.startswith("sqlite://"):
        file = Path(database.removeprefix("sqlite://"))
        return b"".join(part.read_bytes() for part in file.parent.glob(f"{file.name}*"))
    tables = Postgres.sql(database, "select tablename from pg_tables where schemaname = 'public'")
    cells = [cell for (name,) in tables for row in Postgres.sql(database, f"table {name}") for cell in row]
    return b"\n".join(cell if isinstance(cell, bytes) else str(cell).encode() for cell in cells)


def approve(server, batch, **fields):
    body = {"decisions": [{"index": 0, "type": "approve"}], **fields}
    return server.http.post(f"/v1/batches/{batch}/decisions", json=body)


def test_a_planted_secret_is_in_no_log_trace_metric_answer_or_table(
    serve, database, upstream, issuer, collector
):
    settings = config(upstream, jwt=issuer.settings(token_as="user_token"))
    settings["telemetry"] = {"log": "trace", "otlp_endpoint": collector.url}
    server = serve(settings, database=database, env=ENV, key=KEY)
    answers = []
    server.http.event_hooks["response"] = [lambda r: answers.append(f"{r.headers} {r.read().decode()}")]

    calls = [call(name) for name in settings["tools"] if name != "gated"]
    context, users_token = {"user_token": TOKEN, "plan": "visible-plan"}, issuer.token()
    answer = server.execute(*calls, thread="t", context=context, headers={"Idempotency-Key": "k"})
    failed = {report["name"] for report in answer["calls"] if report["status"] == "error"}
    assert failed == {"fetch_badly", "fetch_down", "query_down", "crash"}
    server.post_calls(*calls, context=context, on_error="raise")
    server.post_calls(
        *calls, headers={"Toolyard-Context": json.dumps(context), "Accept": "text/event-stream"}
    )
    server.execute(*calls, thread="t", headers=bearer(users_token))
    server.post_calls(*calls, context=TOKEN)
    server.post_calls(*calls, headers=bearer(f"wrong-{PLANT}"))

    waiting = server.post_calls(call("gated"), thread="t", context=context).json()["id"]
    server.post_calls(call("gated"), thread="t", headers=bearer(users_token))
    while_waiting = stored(database)
    assert approve(server, waiting, context={"user_token": TOKEN}).json()["calls"][0]["status"] == "success"
    for path in ("", "/messages", "/history"):
        server.http.get(f"/v1/threads/t{path}").raise_for_status()
    for path in ("/v1/batches", "/v1/tools", "/openapi.json", "/metrics"):
        server.http.get(path).raise_for_status()
    server.http.post("/v1/store/search", json={"namespace": ["leaks"]}).raise_for_status()
    assert server.stop() == 0

    sent = {request.headers["authorization"] for request in upstream.requests}
    assert sent == {f"Bearer {TOKEN}", f"Bearer {users_token}"}
    assert upstream.requests[0].headers["x-api-key"] == ENV["UPSTREAM_KEY"]
    places = {
        "answers": "\n".join(answers).encode(),
        "log": server.log.encode(),
        "traces": b"".join(request.body for request in collector.requests),
        "tables": while_waiting + stored(database),
    }
    for place, content in places.items():
        assert b"fetch_badly" in content, f"the search would not have seen into the {place}"
        for secret in (PLANT, users_token.split(".")[2]):
            at = content.find(secret.encode())
            assert at < 0, (place, content[max(at - 200, 0) : at + 50])


def test_a_command_gets_the_context_without_its_secrets(serve, upstream):
    server = serve(config(upstream), env=ENV, key=KEY)
    printed = server.run(call("command"), context={"user_token": TOKEN, "plan": "pro"})["content"]
    assert json.loads(printed.splitlines()[0])["context"] == {"plan": "pro"}


def test_a_retry_may_bring_a_renewed_secret_but_no_other_change(serve, upstream):
    server, asked = serve(config(upstream), env=ENV, key=KEY), call("fetch")

    def post(**context):
        return server.post_calls(asked, context=context, headers={"Idempotency-Key": "k"})

    first, renewed = post(user_token=TOKEN, plan="pro"), post(user_token="renewed", plan="pro")
    assert (renewed.content, renewed.headers["idempotent-replayed"]) == (first.content, "true")
    assert post(user_token=TOKEN, plan="free").json()["code"] == "idempotency_mismatch"
    assert len(upstream.requests) == 1


def test_an_approved_call_is_denied_unless_the_decision_brings_the_secret_again(serve, upstream):
    server = serve(config(upstream), env=ENV, key=KEY)
    without, given = (server.post_calls(call("gated"), context={"user_token": TOKEN}) for _ in range(2))
    assert approve(server, without.json()["id"]).json()["calls"][0]["error"]["code"] == "denied"
    approve(server, given.json()["id"], context={"user_token": "renewed"}).raise_for_status()
    assert [request.headers["authorization"] for request in upstream.requests] == ["Bearer renewed"]


def test_ordinary_context_is_stored_only_while_its_batch_is_open(serve, upstream, postgres):
    database = postgres.new_database()
    server = serve(config(upstream), database=database, env=ENV, key=KEY)
    waiting = server.post_calls(call("gated"), thread="t", context={"email": "ann@home.example"})
    assert b"ann@home.example" in stored(database)
    approve(server, waiting.json()["id"], context={"user_token": TOKEN}).raise_for_status()
    assert b"ann@home.example" not in stored(database)


@pytest.mark.parametrize(
    "text",
    [
        "storage: {url: 'postgres://app:${DB_PASSWORD}@127.0.0.1:port/db'}",
        "storage: {url: 'oracle://app:${DB_PASSWORD}@127.0.0.1/db'}",
        "sources: {db: {kind: sql, url: 'oracle://app:${DB_PASSWORD}@127.0.0.1/db'}}",
        "sources: {api: {kind: http, base_url: 'app:${DB_PASSWORD}@127.0.0.1'}}",
        "auth: {keys: ['${API_KEY}']}",
        "auth: {keys: '${API_KEY}'}",
    ],
)
def test_a_config_error_does_not_print_a_variables_value(tmp_path, text):
    (tmp_path / "toolyard.yaml").write_text(text)
    refused = cli("serve", "--listen", "127.0.0.1:0", cwd=tmp_path, env=ENV)
    assert refused.returncode == 1 and "toolyard.yaml:1" in refused.stderr
    assert PLANT not in refused.stdout + refused.stderr
