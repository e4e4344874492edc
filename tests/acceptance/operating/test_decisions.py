"""Who decided a call, and what a later or mistaken decision is told."""

import pytest

from harness import call
from harness.durability import codes, contents, problem
from harness.durability.waiting import body, decide, durable, read, waits
from harness.operating import calls, get, send_decisions
from harness.operations import bearer

OFFICE = bearer("office")
PAY = {
    "description": "Pay.",
    "params": {"amount": {"type": "integer", "maximum": 100}, "unit": {"type": "string", "default": "EUR"}},
    "require": [{"that": "args.amount != 13", "else": "Not thirteen."}],
    "approval": True,
    "content": "Paid {{ args.amount }}.",
}


@pytest.fixture
def server(start):
    twice = durable("await rt.call('pay', {amount: 1}); return rt.call('pay', {amount: 2})", "pay")
    return start({"pay": PAY, "twice": twice})


def edit(index=0, **args):
    return {"index": index, "type": "edit", "args": args}


def test_each_kind_of_decision_is_in_the_answer_the_batch_and_the_history(server):
    batch = waits(server, *[call("pay", amount=5) for _ in range(4)], call("count"), thread="t")
    decisions = [
        {"index": 0, "type": "approve"},
        edit(1, amount=7),
        {"index": 2, "type": "reject", "message": "No."},
        {"index": 3, "type": "respond", "message": "Paid in cash."},
    ]
    done = body(send_decisions(server, batch, *decisions, headers=OFFICE), 200)
    recorded = [entry.get("decision") for entry in done["calls"]]
    listed = calls(server)[::-1]
    assert [entry.get("decision") for entry in read(server, batch)["calls"]] == recorded
    assert [entry.get("decision") for entry in listed] == recorded
    assert [entry["args"] for entry in listed[:4]] == [{"amount": 5}] * 4
    assert recorded.pop() is None
    for decision in recorded:
        assert decision.pop("by") == "office"
        assert decision.pop("at") >= batch["created_at"]
    assert "No." in recorded[2].pop("message")
    assert recorded == [
        {"type": "approve", "args": {"amount": 5, "unit": "EUR"}},
        {"type": "edit", "args": {"amount": 7, "unit": "EUR"}},
        {"type": "reject"},
        {"type": "respond", "message": "Paid in cash."},
    ]


def test_a_decision_shows_while_its_sibling_waits_and_a_cancelled_wait_has_none(server):
    batch = waits(server, call("pay", amount=1), call("pay", amount=2))
    first, second = body(decide(server, batch, "reject"), 202)["calls"]
    assert (first["decision"]["by"], "decision" in second) == ("owner", False)
    cancelled = body(server.http.post(f"/v1/batches/{batch['id']}/cancel"), 200)
    assert [entry.get("decision") for entry in cancelled["calls"]] == [first["decision"], None]


def test_decisions_on_a_durable_tools_calls_are_nested_in_their_order(server):
    first = waits(server, call("twice"))
    second = body(decide(server, first), 202)
    (entry,) = body(decide(server, second, "edit", args={"amount": 9}), 200)["calls"]
    assert "decision" not in entry
    assert [(d["id"], d["name"], d["type"], d["args"]["amount"]) for d in entry["nested_decisions"]] == [
        (first["pending"][0]["id"], "pay", "approve", 1),
        (second["pending"][0]["id"], "pay", "edit", 9),
    ]
    (late,) = body(decide(server, first, "reject"), 200)["ignored"]
    assert late["decision"].items() <= entry["nested_decisions"][0].items()


@pytest.mark.parametrize("siblings", [0, 1], ids=["finished", "still waiting"])
def test_a_later_decision_is_told_which_one_stands(server, upstream, siblings):
    batch = waits(server, call("wire", name="w"), *[call("pay", amount=1)] * siblings)
    first = send_decisions(server, batch, {"index": 0, "type": "reject", "message": "No."}, headers=OFFICE)
    for named_by in ("id", "tool_call_id", "index"):
        name = {named_by: batch["pending"][0][named_by]}
        later = body(send_decisions(server, batch, name | {"type": "approve"}), first.status_code)
        (ignored,) = later.pop("ignored")
        assert (ignored[named_by], ignored["decision"]) == (name[named_by], later["calls"][0]["decision"])
        assert "`office`, who rejected" in ignored["reason"]
        assert later == first.json()
    assert upstream.counts() == {}


def test_a_key_that_repeats_its_own_decision_gets_its_first_answer(server):
    batch = waits(server, call("pay", amount=1))
    first, again = (body(send_decisions(server, batch, edit(amount=2)), 200) for _ in range(2))
    assert again == first
    assert len(body(send_decisions(server, batch, edit(amount=2), headers=OFFICE), 200)["ignored"]) == 1


@pytest.mark.parametrize(
    ("siblings", "second"),
    [(0, {"amount": 3, "unit": "USD"}), (1, {"amount": 3, "unit": "USD"}), (1, {"amount": 2})],
    ids=["changed when finished", "changed", "dropped"],
)
def test_a_key_that_edits_again_in_another_way_is_told_that_it_came_too_late(server, siblings, second):
    batch = waits(server, call("pay", amount=1), *[call("wire", name="w")] * siblings)
    send_decisions(server, batch, edit(amount=2, unit="USD")).raise_for_status()
    later = send_decisions(server, batch, edit(**second)).json()
    assert [ignored["decision"]["type"] for ignored in later.get("ignored", [])] == ["edit"]


def test_of_decisions_that_race_one_stands_and_the_others_are_told(server, background):
    batch = waits(server, call("pay", amount=1))
    answers = list(background.map(lambda n: decide(server, batch, "edit", args={"amount": n}), range(8)))
    answers = [body(answer, 200) for answer in answers]
    (winner,) = [number for number, answer in enumerate(answers) if "ignored" not in answer]
    assert {answer["calls"][0]["decision"]["args"]["amount"] for answer in answers} == {winner}


def test_with_check_edits_a_bad_edit_is_refused_and_no_decision_counts(server, upstream):
    batch = waits(server, call("pay", amount=1), call("wire", name="w"))
    approval = {"index": 1, "type": "approve"}
    for args, reason in [({"amount": 101}, "100"), ({"amont": 2}, "amount"), ({"amount": 13}, "thirteen")]:
        refused = send_decisions(server, batch, approval, edit(**args), check_edits=True)
        assert reason in problem(refused, 422, "invalid_request")["detail"]
    assert (read(server, batch)["pending"], upstream.counts()) == (batch["pending"], {})
    done = body(send_decisions(server, batch, approval, edit(amount=2), check_edits=True), 200)
    assert contents(done)[0].startswith("Paid 2.")


def test_check_edits_covers_a_nested_call(server):
    batch = waits(server, call("twice"))
    bad = {"id": batch["pending"][0]["id"], "type": "edit", "args": {"amount": 101}}
    problem(send_decisions(server, batch, bad, check_edits=True), 422, "invalid_request")
    assert read(server, batch)["pending"] == batch["pending"]


def test_without_check_edits_a_bad_edit_is_the_calls_error_and_no_arguments_ran(server):
    done = body(send_decisions(server, waits(server, call("pay", amount=1)), edit(amount=101)), 200)
    assert codes(done) == ["invalid_arguments"]
    assert done["calls"][0]["decision"].keys() == {"type", "by", "at"}


def test_pending_names_the_secrets_that_a_reply_must_bring_again(server):
    waits(server, call("pay", amount=1), context={"plan": "pro"})
    waits(server, call("pay", amount=1), call("locate", name="x"), context={"token": "s3cret", "plan": "pro"})
    server.kill()
    server.start()
    needy, plain = get(server, "/v1/batches", status="waiting")["batches"]
    assert [pending["secret_context"] for pending in needy["pending"]] == [["token"]] * 2
    assert "secret_context" not in plain["pending"][0]
    assert body(decide(server, needy, "reject"), 202)["pending"][0]["secret_context"] == ["token"]
