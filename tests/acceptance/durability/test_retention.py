"""What storage keeps, for how long, and how fast that grows."""

import contextlib
import secrets
import sqlite3

import pytest

from harness import Postgres, call, wait_for
from harness.durability import ASYNC, config, contents, keyed, problem, transcript

PAYLOADS = {
    "toolyard_threads": ["head", "state"],
    "toolyard_messages": ["payload"],
    "toolyard_versions": ["payload"],
    "toolyard_batches": ["plan", "answer"],
    "toolyard_steps": ["payload"],
}


def sql(database, statement):
    if not database.startswith("sqlite://"):
        return Postgres.sql(database, statement)
    with contextlib.closing(
        sqlite3.connect(database.removeprefix("sqlite://"), isolation_level=None)
    ) as file:
        return file.execute(statement).fetchall()


def payloads(database):
    queries = [f"select {column} from {table}" for table, columns in PAYLOADS.items() for column in columns]
    return [payload for (payload,) in sql(database, " union all ".join(queries)) if payload]


def test_finished_batches_and_their_keys_expire_but_threads_and_open_batches_stay(
    serve, upstream, database, name
):
    server = serve(config(upstream, storage={"retention": "200ms", "lease": "2s"}), database=database)
    calls, key = [call("charge", name=name)], keyed()
    with upstream.holding(f"{name}-slow"):
        running = server.post_calls(call("charge", name=f"{name}-slow"), headers=ASYNC).json()["id"]
        done = server.execute(*calls, thread="t", headers=key)["id"]
        wait_for(lambda: server.http.get(f"/v1/batches/{done}").status_code == 404, 60)
        assert server.http.get(f"/v1/batches/{running}").json()["status"] == "running"
    assert len(transcript(server, "t")) == 2
    assert contents(server.execute(*calls, thread="t", headers=key)) == [f"{name} #2"]


def test_context_is_stored_only_while_its_batch_is_open(serve, upstream, database, name, background):
    server = serve(config(upstream), database=database)

    def is_stored():
        return any(b"user-4711" in payload for payload in payloads(database))

    with upstream.holding(name):
        options = {"thread": "t", "headers": keyed(), "context": {"user": "user-4711"}}
        answer = background.submit(server.execute, call("charge", name=name), **options)
        upstream.wait(name)
        assert is_stored()
    answer.result()
    assert not is_stored()


def test_payloads_carry_a_format_version_and_a_later_one_is_not_misread(serve, upstream, database):
    server = serve(config(upstream), database=database)
    server.execute(call("count"), thread="t")
    assert {payload[0] for payload in payloads(database)} == {1}
    later = "x'7f7b7d'" if database.startswith("sqlite") else r"'\x7f7b7d'"
    sql(database, f"update toolyard_threads set state = {later}")
    assert "later release" in problem(server.http.get("/v1/threads/t"), 500, "internal")["detail"]


@pytest.mark.parametrize("tool", ["echo", "note"])
def test_later_turns_take_no_more_storage_than_earlier_ones(serve, upstream, database, tool):
    note = {"description": "Note.", "params": {"text": "string"}, "content": "Noted."}
    server = serve(
        config(upstream, {"note": note | {"update": {"notes": ["{{ args.text }}"]}}}), database=database
    )
    sizes = [0]
    for _ in range(3):
        for _ in range(25):
            server.execute(call(tool, text=secrets.token_hex(500)), call("count"), thread="t")
        sizes.append(sum(map(len, payloads(database))))
    assert sizes[3] - sizes[2] < 1.1 * sizes[1]
