"""What a release stored opens whole. `released/` holds dumps of what `fill` left, which are never edited."""

import pytest

from harness import call, wait_for
from harness.durability import codes, contents
from harness.durability.released import FOR_EVER, each_dump
from harness.durability.waiting import answer, body, comes_to, say
from harness.logins.storage import dump as tables
from harness.operating import calls, get, send_decisions, statistics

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
LATER_TOOLS = {
    "locate": {"description": "Locate.", "client": True, "expires": FOR_EVER},
    "saga": {
        "description": "Write, and wait in three ways.",
        "durable": True,
        "expires": FOR_EVER,
        "uses": ["note", "locate", "task"],
        "script": """await rt.call('note', {text: 'before'})
            const task = rt.call('task', {agent: 'helper', description: 'Help.'})
            return Promise.all([rt.ask('Why?'), rt.call('locate'), task])""",
    },
    "job": {
        "description": "Ask in the background.",
        "durable": True,
        "background": True,
        "expires": FOR_EVER,
        "script": "return rt.result({content: 'Done.', update: {notes: [await rt.ask('What?')]}})",
    },
}
LATER_CONFIG = CONFIG | {
    "tools": CONFIG["tools"] | LATER_TOOLS,
    "toolkits": {
        "team": {"kind": "subagents", "agents": ["helper"], "overrides": {"task": {"expires": FOR_EVER}}}
    },
    "routing": {
        "start": "lead",
        "agents": {
            "lead": {"prompt": "Lead.", "tools": ["saga", "job"]},
            "helper": {"prompt": "Help.", "tools": []},
        },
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

ANN = {"Toolyard-User": "ann"}


def fill(server):
    server.execute(*FIRST, thread="done", headers=KEY)
    server.http.post("/v1/threads/done/execute", json=LATEST).raise_for_status()
    assert server.post_calls(*GATED, thread="waiting").status_code == 202
    item = {"namespace": ["users", "u1"], "key": "drink", "value": {"text": "Likes green tea."}}
    server.http.put("/v1/store/items", json=item).raise_for_status()
    server.http.put("/v1/tools/own", json={"description": "Own.", "script": "return 7"}).raise_for_status()


def fill_with_waits(server):
    """Under `LATER_CONFIG`, for the dumps that are named `waits`."""
    server.execute(call("job"), thread="waits")
    assert server.post_calls(call("saga"), thread="waits").status_code == 202


def fill_with_users(server):
    """Under `CONFIG`, for the dumps that are named `users`."""
    server.execute(call("note", text="a"), call("note"), call("made_up"), thread="done")
    server.execute(call("note", text="hers"), call("ticket", name="hers"), thread="hers", headers=ANN)
    assert server.post_calls(*GATED, thread="waiting", headers=ANN).status_code == 202


@each_dump("waits")
def test_its_journals_jobs_and_subagents_go_on(serve, restored):
    server = serve(LATER_CONFIG, database=restored)
    saga, job = sorted(
        server.http.get("/v1/batches?status=waiting").json()["batches"], key=lambda b: len(b["id"])
    )
    assert contents(answer(server, job, {"result": "after"}).json()) == ["Done."]
    for pending in saga["pending"]:
        if "thread" in pending:
            say(server, pending["thread"], "subagent")
        else:
            answer(server, saga, {"id": pending["id"], "result": pending["kind"]})
    assert contents(comes_to(server, saga)) == ['["input","client","subagent"]']
    wait_for(lambda: server.http.get("/v1/threads/waits").json()["state"]["notes"] == ["before", "after"])


@pytest.mark.parametrize("named_by", ["tool_call_id", "id"])
@each_dump()
def test_it_opens_with_its_threads_ledger_keys_items_and_tools(serve, restored, named_by):
    server = serve(CONFIG, database=restored)

    assert get(server, "/v1/threads/done")["state"] == {"notes": [LONG, "b"]}
    assert get(server, "/v1/threads/done", version=1)["state"] == {"notes": [LONG]}
    assert get(server, "/v1/threads/done/messages")["messages"][1]["artifact"] == {"length": 800}

    keyed = server.post_calls(*FIRST, thread="done", headers=KEY)
    marked = server.http.post("/v1/threads/done/execute", json=LATEST)
    assert [retry.headers.get("Idempotent-Replayed") for retry in (keyed, marked)] == ["true", "true"]
    assert keyed.json()["changed"] == {"notes": [LONG]}
    assert contents(server.execute(call("ticket", name="T-2"), call("own"))) == ["T-1", "7"]

    (waiting,) = get(server, "/v1/batches", status="waiting")["batches"]
    (pending,) = waiting["pending"]
    assert (pending["kind"], pending["tool_call_id"], waiting["next"]) == ("approval", "c5", "approval")
    approval = {"decisions": [{named_by: pending[named_by], "type": "approve"}]}
    decided = server.http.post(f"/v1/batches/{waiting['id']}/decisions", json=approval).json()
    assert (codes(decided), decided["changed"]) == (["success", "success"], {"notes": ["c", "asked"]})

    found = server.http.post("/v1/store/search", json={"namespace": ["users"], "query": "tea"}).json()
    assert [(item["namespace"], item["key"]) for item in found["items"]] == [(["users", "u1"], "drink")]


def counts(server, headers=None, **params):
    tools = statistics(server, headers, since="2020-01-01", until="2999-01-01", **params)
    return {name: (tool["calls"], tool["codes"]) for name, tool in tools.items()}


@each_dump()
def test_the_calls_of_the_first_release_are_listed_and_counted(serve, restored):
    server = serve(CONFIG, database=restored)
    assert [entry["tool_call_id"] for entry in calls(server)] == ["c5", "c4", "c3", "c2", "c1"]
    wait_for(lambda: counts(server) == {"note": (3, {}), "ticket": (1, {})})


@each_dump("users")
def test_its_calls_are_listed_filtered_and_counted_in_their_own_spaces(serve, restored):
    server = serve(CONFIG, database=restored)
    own = {"note": (2, {"invalid_arguments": 1}), "made_up": (1, {"unknown_tool": 1})}
    wait_for(lambda: counts(server) == own)
    assert counts(server, ANN) == {"note": (2, {}), "ticket": (1, {})}
    (noted,) = calls(server, tool="note", status="success")
    assert (noted["thread"], noted["content"], "args" in noted) == ("done", "Noted.", False)
    assert [entry["name"] for entry in calls(server, code="unknown_tool")] == ["made_up"]
    assert [entry["content"] for entry in calls(server, ANN, thread="hers")] == ["hers", "Noted."]
    threads = get(server, "/v1/threads", ANN, order="updated")["threads"]
    assert [thread["id"] for thread in threads] == ["waiting", "hers"]


@each_dump("users")
def test_an_end_users_waiting_batch_is_found_among_all_users_and_decided(serve, restored):
    server = serve(CONFIG, database=restored)
    (batch,) = wait_for(lambda: get(server, "/v1/batches", status="waiting", users="all")["batches"])
    assert batch["user"] == "ann"
    approval = {"id": batch["pending"][0]["id"], "type": "approve"}
    assert codes(body(send_decisions(server, batch, approval, headers=ANN), 200)) == ["success", "success"]
    refund, note = calls(server, users="all", limit=2)
    assert (refund["user"], refund["decision"]["type"], note["args"]) == ("ann", "approve", {"text": "c"})
    assert counts(server, users="all")["refund"] == (1, {})


@each_dump("users")
def test_an_end_user_is_erased_from_it(serve, restored):
    server = serve(CONFIG, database=restored)

    def holding_her_words():
        return {table for table, values in tables(restored).items() if b"hers" in values}

    assert {"toolyard_threads", "toolyard_once"} <= holding_her_words()
    assert server.http.delete("/v1/users/ann").status_code == 204
    assert (holding_her_words(), calls(server, ANN), len(calls(server))) == (set(), [], 3)
