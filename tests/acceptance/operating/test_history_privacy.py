"""Whose calls the history shows, and the values that it never does."""

import json

import pytest

from harness import call
from harness.durability import problem
from harness.durability.waiting import body, comes_to, waits
from harness.operating import NAMED, calls, get, send_decisions, statistics, user
from harness.operations import bearer

SECRET = "s3cret-4711"
SPACES = {
    "acme": bearer("owner"),
    "ann": user("ann"),
    "田中": user("田中"),
    "globex": bearer("neighbour"),
    "globex-ann": user("ann", "neighbour"),
}


@pytest.fixture
def peopled(start, issuer):
    server = start(auth={"jwt": issuer.settings()})
    for name, headers in SPACES.items():
        server.execute(call("echo", text=name), thread="chat", headers=headers)
    return server


def said(server, headers, **params):
    return [(entry["content"], entry.get("user")) for entry in calls(server, headers, **params)]


def test_each_space_sees_and_counts_only_its_own_calls(peopled, issuer):
    for name, headers in [*SPACES.items(), ("ann", bearer(issuer.token()))]:
        for filters in ({}, {"thread": "chat"}, {"tool": "echo"}):
            assert [text for text, _ in said(peopled, headers, **filters)] == [name]
        assert statistics(peopled, headers)["echo"]["calls"] == 1


def test_users_all_adds_the_tenants_end_users_and_nobody_else(peopled):
    assert said(peopled, bearer("office"), users="all") == [("田中", "田中"), ("ann", "ann"), ("acme", None)]
    assert said(peopled, bearer("neighbour"), users="all") == [("globex-ann", "ann"), ("globex", None)]
    assert statistics(peopled, bearer("office"), users="all")["echo"]["calls"] == 3


@pytest.mark.parametrize("listed", ["calls", "batches"])
def test_users_all_with_a_thread_finds_each_users_thread_of_that_id(peopled, listed):
    peopled.execute(call("echo", text="elsewhere"), thread="other", headers=user("ann"))
    found = get(peopled, f"/v1/{listed}", users="all", thread="chat")[listed]
    assert [entry.get("user") for entry in found] == ["田中", "ann", None]


def test_users_all_needs_the_scope_approve(peopled, issuer):
    for path in ("/v1/calls", "/v1/calls/stats", "/v1/batches"):
        for headers in (bearer("runner"), user("ann", "runner"), bearer(issuer.token())):
            problem(peopled.http.get(path, params={"users": "all"}, headers=headers), 403, "forbidden")


def test_an_approver_finds_what_every_user_waits_for_and_decides_it(peopled, upstream):
    for number, headers in enumerate(SPACES.values()):
        waits(peopled, call("wire", name=f"w{number}"), headers=headers)
    query = {"status": "waiting", "users": "all", "limit": 2}
    first = get(peopled, "/v1/batches", bearer("office"), **query)
    second = get(peopled, "/v1/batches", bearer("office"), cursor=first["next_cursor"], **query)
    assert [batch.get("user") for batch in first["batches"] + second["batches"]] == ["田中", "ann", None]
    batch = first["batches"][0]
    approval = {"id": batch["pending"][0]["id"], "type": "approve"}
    body(send_decisions(peopled, batch, approval, headers=user(batch["user"], "office")), 200)
    assert upstream.counts() == {"w2": 1}


def test_injected_values_are_not_listed_even_where_the_model_sent_one(start):
    mine = {"description": "Mine.", "params": NAMED | {"account": "string"}, "content": "Done."}
    mine["inject"] = {"account": "{{ context.account }}"}
    server = start({"mine": mine, "gated": mine | {"approval": True}})
    sent = [call("mine", name="a", account="forged"), call("gated", name="b")]
    batch = waits(server, *sent, context={"account": "injected"})
    before = calls(server)
    body(send_decisions(server, batch, {"index": 1, "type": "approve"}), 200)
    for listed in (before, calls(server)):
        assert [entry["args"] for entry in listed] == [{"name": "b"}, {"name": "a"}]
        assert "injected" not in json.dumps(listed)


@pytest.mark.parametrize("tool", ["plain", "job", "gated", "gated_job"])
def test_a_secret_that_the_model_repeats_is_hidden(start, tool):
    plain = {"description": "Repeat.", "params": NAMED, "script": "return args.name + rt.context.token"}
    gated = plain | {"approval": True}
    server = start({"plain": plain, "gated": gated, "gated_job": gated | {"background": True}})
    context = {"token": SECRET}
    batch = server.post_calls(call(tool, name=f"is {SECRET}"), thread="t", context=context).json()
    if "gated" in tool:
        batch = body(send_decisions(server, batch, {"index": 0, "type": "approve"}, context=context), 200)
    if "job" in tool:
        comes_to(server, batch["calls"][0]["job"])
    listed = calls(server)
    assert {entry["args"]["name"] for entry in listed} == {"is [hidden]"}
    assert SECRET not in json.dumps(listed)


def test_private_channels_are_not_listed(start):
    note = {"description": "Note.", "content": "Noted.", "update": {"pin": "private-value", "seen": True}}
    server = start({"note": note}, state={"channels": {"pin": {"private": True}}})
    server.execute(call("note"), thread="t")
    assert [entry["update"] for entry in calls(server)] == [{"seen": True}]


def test_a_request_that_acts_as_one_user_sees_only_theirs_whatever_its_query(peopled):
    assert said(peopled, user("ann", "office"), users="all") == [("ann", "ann")]


def test_a_secret_past_the_cut_of_long_arguments_is_not_listed_with_their_approval(start):
    server = start({"gated": {"description": "Take.", "params": NAMED, "content": "Done.", "approval": True}})
    batch = waits(server, call("gated", name="x" * 9000 + SECRET), context={"token": SECRET})
    body(send_decisions(server, batch, {"index": 0, "type": "approve"}), 200)
    (entry,) = calls(server)
    assert (entry["args_cut"], entry["decision"]["type"]) == (True, "approve")
    assert SECRET not in json.dumps(entry)
