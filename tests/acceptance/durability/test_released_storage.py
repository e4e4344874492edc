"""What a release stored opens whole. `released/` holds dumps of what `fill` left, which are never edited."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from harness import Postgres, call
from harness.durability import codes, contents

DUMPS = sorted(Path(__file__).with_name("released").glob("*.sql"))
FOR_EVER = "18250d"
CONFIG = {
    "storage": {"retention": FOR_EVER},
    "state": {"channels": {"notes": {"reducer": "append", "default": []}}},
    "interceptors": {
        "audit": {
            "tools": ["refund"],
            "uses": ["note"],
            "script": "await rt.call('note', {text: 'asked'}); return next(request)",
        }
    },
    "tools": {
        "note": {
            "description": "Note.",
            "params": {"text": "string"},
            "effect": "write",
            "content": "Noted.",
            "artifact": {"length": "{{ args.text | length }}"},
            "update": {"notes": ["{{ args.text }}"]},
        },
        "ticket": {
            "description": "Open a ticket.",
            "params": {"name": "string"},
            "once": {"key": "ticket", "for": FOR_EVER},
            "content": "{{ args.name }}",
        },
        "refund": {"description": "Refund.", "approval": {"expires": FOR_EVER}, "content": "Refunded."},
    },
}
LONG = "é\0" * 400
KEY = {"Idempotency-Key": "first"}
FIRST = [
    {"id": "c1", "name": "note", "args": {"text": LONG}},
    {"id": "c2", "name": "ticket", "args": {"name": "T-1"}},
]
LATEST = {"type": "ai", "id": "m2", "tool_calls": [{"id": "c3", "name": "note", "args": {"text": "b"}}]}
GATED = [{"id": "c4", "name": "note", "args": {"text": "c"}}, {"id": "c5", "name": "refund", "args": {}}]


def fill(server):
    server.execute(*FIRST, thread="done", headers=KEY)
    server.http.post("/v1/threads/done/execute", json=LATEST).raise_for_status()
    assert server.post_calls(*GATED, thread="waiting").status_code == 202
    item = {"namespace": ["users", "u1"], "key": "drink", "value": {"text": "Likes green tea."}}
    server.http.put("/v1/store/items", json=item).raise_for_status()
    server.http.put("/v1/tools/own", json={"description": "Own.", "script": "return 7"}).raise_for_status()


@pytest.mark.parametrize("dump", DUMPS, ids=lambda dump: dump.stem)
def test_it_opens_with_its_threads_ledger_keys_items_and_tools(serve, postgres, tmp_path, dump):
    if dump.stem.endswith("postgres"):
        database = postgres.new_database()
        Postgres.sql(database, dump.read_text())
    else:
        database = f"sqlite://{tmp_path}/released.db"
        with contextlib.closing(sqlite3.connect(tmp_path / "released.db")) as file:
            file.executescript(dump.read_text())
    server = serve(CONFIG, database=database)

    def get(path):
        return server.http.get(path).raise_for_status().json()

    assert get("/v1/threads/done")["state"] == {"notes": [LONG, "b"]}
    assert get("/v1/threads/done?version=1")["state"] == {"notes": [LONG]}
    assert get("/v1/threads/done/messages")["messages"][1]["artifact"] == {"length": 800}

    keyed = server.post_calls(*FIRST, thread="done", headers=KEY)
    marked = server.http.post("/v1/threads/done/execute", json=LATEST)
    assert [retry.headers.get("Idempotent-Replayed") for retry in (keyed, marked)] == ["true", "true"]
    assert keyed.json()["changed"] == {"notes": [LONG]}
    assert contents(server.execute(call("ticket", name="T-2"), call("own"))) == ["T-1", "7"]

    (waiting,) = get("/v1/batches?status=waiting")["batches"]
    approval = {"decisions": [{"tool_call_id": "c5", "type": "approve"}]}
    decided = server.http.post(f"/v1/batches/{waiting['id']}/decisions", json=approval).json()
    assert (codes(decided), decided["changed"]) == (["success", "success"], {"notes": ["c", "asked"]})

    found = server.http.post("/v1/store/search", json={"namespace": ["users"], "query": "tea"}).json()
    assert [(item["namespace"], item["key"]) for item in found["items"]] == [(["users", "u1"], "drink")]
