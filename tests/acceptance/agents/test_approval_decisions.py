"""What waits, and what each kind of decision does."""

import time
from datetime import datetime

import pytest

from harness import call, wait_for
from harness.agents import Thread, body, codes, contents, new_id, problem, user
from harness.agents_approvals import decide, decision, wait


@pytest.fixture(scope="module")
def server(serve_module, module_database, module_bank):
    return serve_module(module_bank.config(), database=module_database)


@pytest.mark.parametrize("on_thread", [False, True])
def test_siblings_run_at_once_and_only_once_and_the_gated_call_after_its_approval(server, bank, on_thread):
    refund, thread = call("refund", amount="50"), new_id() if on_thread else None
    batch = wait(server, call("note", text="a"), refund, call("peek"), thread=thread)
    assert batch["next"] == "approval" and not batch.get("messages")
    assert [entry["status"] for entry in batch["calls"]] == ["success", "pending", "success"]
    [pending] = batch["pending"]
    assert (pending["tool_call_id"], pending["args"]) == (refund["id"], {"amount": 50})
    assert sorted(request["path"] for request in bank.requests) == ["/note", "/peek"]

    answer = body(decide(server, batch, decision(refund)))
    assert (answer["id"], answer["status"], answer["next"]) == (batch["id"], "completed", "model")
    assert contents(answer) == ['{"text":"a"}', '{"amount":50}', "{}"]
    assert answer["changed"] == {"notes": ["a"], "refunded": 50}
    assert sorted(request["path"] for request in bank.requests) == ["/note", "/peek", "/refund"]


def test_the_thread_takes_the_whole_batch_only_when_it_finishes(server):
    thread, refund = Thread(server), call("refund", amount=5)
    before = thread.add(user("Refund me."))
    batch = wait(server, call("note", text="a"), refund, thread=thread.id)
    assert (thread.read()["state"], thread.read()["version"]) == ({}, before["version"])
    answer = body(decide(server, batch, decision(refund)))
    assert thread.read()["state"] == {"notes": ["a"], "refunded": 5}
    assert thread.messages()[2:] == answer["messages"]


def test_a_waiting_batch_is_listed_until_it_is_decided(server):
    def waiting():
        listed = body(server.http.get("/v1/batches", params={"status": "waiting"}))
        return {entry["id"]: entry for entry in listed["batches"]}

    refund = call("refund", amount=5)
    batch = wait(server, refund)
    assert waiting()[batch["id"]]["pending"] == batch["pending"]
    body(decide(server, batch, decision(refund)))
    assert batch["id"] not in waiting()


def test_nobody_is_asked_about_a_call_that_is_exempt_invalid_or_denied(server, bank):
    answer = server.execute(call("pay", amount=100), call("refund", amount=5000), call("refund", amount=13))
    assert codes(answer) == [None, "invalid_arguments", "denied"]
    assert (bank.received("pay"), bank.received("refund")) == ([{"amount": 100}], [])


@pytest.mark.parametrize(
    ("args", "code", "sent"),
    [
        ({"amount": 20}, None, [{"amount": 20}]),
        ({"amount": "20"}, None, [{"amount": 20}]),
        ({"amount": 5000}, "invalid_arguments", []),
        ({"amount": 13}, "denied", []),
    ],
)
def test_edited_arguments_pass_validation_and_require_again(server, bank, args, code, sent):
    refund = call("refund", amount=900)
    answer = body(decide(server, wait(server, refund), decision(refund, "edit", args=args)))
    assert (codes(answer), bank.received("refund")) == ([code], sent)


def test_a_rejection_gives_the_model_the_reason(server, bank):
    refund = call("refund", amount=5)
    answer = body(
        decide(server, wait(server, refund), decision(refund, "reject", message="Out of warranty."))
    )
    assert (codes(answer), answer["changed"], bank.requests) == (["rejected"], {}, [])
    assert contents(answer)[0].startswith("ERROR: ") and "Out of warranty." in contents(answer)[0]


def test_a_response_stands_in_for_the_result(server, bank):
    refund = call("refund", amount=5)
    answer = body(decide(server, wait(server, refund), decision(refund, "respond", message="Paid in cash.")))
    assert (codes(answer), contents(answer)) == ([None], ["Paid in cash."])
    assert (answer["changed"], bank.requests) == ({}, [])


def test_the_last_decision_finishes_the_batch_and_the_first_on_a_call_stands(server, bank):
    first, second = call("refund", amount=1), call("refund", amount=2)
    batch = wait(server, first, second)
    partly = body(decide(server, batch, decision(first, "reject")), 202)
    assert [entry["tool_call_id"] for entry in partly["pending"]] == [second["id"]]
    answer = body(decide(server, batch, decision(first), decision(second)))
    assert codes(answer) == ["rejected", None]
    assert [late["tool_call_id"] for late in answer.pop("ignored")] == [first["id"]]
    again = body(decide(server, batch, decision(first), decision(second, "reject")))
    assert [late["decision"]["type"] for late in again.pop("ignored")] == ["reject", "approve"]
    assert again == answer
    assert bank.received("refund") == [{"amount": 2}]


def test_index_addresses_a_call_where_ids_repeat(server, bank):
    twins = [{"id": "same", "name": "refund", "args": {"amount": amount}} for amount in (1, 2)]
    batch = wait(server, *twins)
    assert [entry["index"] for entry in batch["pending"]] == [0, 1]
    assert "index" in problem(decide(server, batch, decision(twins[0])), 422, "invalid_request")
    answer = body(
        decide(server, batch, {"index": 1, "type": "approve"}, decision(twins[0], "reject", index=0))
    )
    assert (codes(answer), bank.received("refund")) == (["rejected", None], [{"amount": 2}])


def test_calls_ordered_after_a_gated_one_wait_with_it(server, bank):
    calls = [call("pay", amount=amount) for amount in (1, 200, 3, 400)]
    batch = wait(server, *calls)
    assert [entry["status"] for entry in batch["calls"]] == ["success", "pending", "waiting", "waiting"]
    assert bank.received("pay") == [{"amount": 1}]
    again = body(decide(server, batch, decision(calls[1])), 202)
    assert [entry["status"] for entry in again["calls"]] == ["success", "success", "success", "pending"]
    body(decide(server, batch, decision(calls[3])))
    assert [sent["amount"] for sent in bank.received("pay")] == [1, 200, 3, 400]


@pytest.mark.parametrize(
    "bad",
    [
        {"tool_call_id": "nobody", "type": "approve"},
        {"index": 7, "type": "approve"},
        {"type": "approve"},
        {"index": 1, "type": "accept"},
        {"index": 1, "type": "edit"},
        {"index": 1, "type": "respond"},
        {"index": 1, "type": "approve", "args": {"amount": 1}},
    ],
)
def test_one_bad_decision_refuses_all_that_came_with_it(server, bank, bad):
    first = call("refund", amount=1)
    batch = wait(server, first, call("refund", amount=2))
    problem(decide(server, batch, decision(first), bad), 422, "invalid_request")
    assert (server.http.get(f"/v1/batches/{batch['id']}").json(), bank.requests) == (batch, [])


def test_an_approval_lasts_a_day_unless_the_tool_says_otherwise(server):
    batch = wait(server, call("refund", amount=1))
    made, expires = (
        datetime.fromisoformat(text.replace("Z", "+00:00"))
        for text in (batch["created_at"], batch["pending"][0]["expires_at"])
    )
    assert (expires - made).total_seconds() == pytest.approx(24 * 3600, abs=60)


def test_an_approval_that_comes_after_expiry_is_too_late(server, bank):
    offer = call("offer", amount=1)
    batch = wait(server, offer)
    time.sleep(0.4)
    answer = body(decide(server, batch, decision(offer)))
    assert (codes(answer), bank.requests) == (["rejected"], [])
    assert "expired" in contents(answer)[0]


def test_expiry_rejects_only_the_call_that_is_due(server):
    refund = call("refund", amount=2)
    batch = wait(server, call("offer", amount=1), refund)
    wait_for(lambda: len(server.http.get(f"/v1/batches/{batch['id']}").json()["pending"]) == 1)
    assert codes(body(decide(server, batch, decision(refund)))) == ["rejected", None]


def test_expiry_frees_the_thread_and_keeps_the_siblings_work(server, bank):
    thread = Thread(server)
    wait(server, call("note", text="a"), call("offer", amount=1), thread=thread.id)
    time.sleep(0.4)
    assert thread.add(user("Hello?"))["state"] == {"notes": ["a"]}
    assert [message.get("status") for message in thread.messages()] == [None, "success", "error", None]
    assert len(bank.requests) == 1


def test_posting_the_batch_again_with_its_key_gives_its_present_status(server, bank):
    calls = [call("note", text="a"), call("refund", amount=1)]
    options = {"thread": new_id(), "headers": {"Idempotency-Key": new_id()}}
    batch = wait(server, *calls, **options)
    assert wait(server, *calls, **options) == batch
    answer = body(decide(server, batch, decision(calls[1])))
    assert server.execute(*calls, **options) == answer
    assert len(bank.requests) == 2


@pytest.mark.parametrize(
    "change",
    [
        lambda thread, **fields: thread.post("execute", tool_calls=[call("peek")], **fields),
        lambda thread, **fields: thread.post("messages", messages=[user("Never mind.")], **fields),
        lambda thread, **fields: thread.patch({"mood": "impatient"}, **fields),
    ],
    ids=["execute", "messages", "state"],
)
def test_another_change_to_the_thread_is_refused_unless_it_rejects_what_is_pending(server, bank, change):
    thread, refund = Thread(server), call("refund", amount=1)
    batch = wait(server, call("note", text="a"), refund, thread=thread.id)
    refusal = body(change(thread), 409)
    assert (refusal["code"], refusal["batch_id"]) == ("approval_pending", batch["id"])

    body(change(thread, on_pending="reject"))
    assert thread.read()["version"] == 2
    assert [message["status"] for message in thread.messages()[1:3]] == ["success", "error"]
    assert codes(body(decide(server, batch, decision(refund)))) == [None, "rejected"]
    assert (bank.received("note"), bank.received("refund")) == ([{"text": "a"}], [])


def test_a_change_that_fails_its_expected_version_rejects_nothing(server):
    thread, refund = Thread(server), call("refund", amount=1)
    batch = wait(server, refund, thread=thread.id)
    problem(thread.patch({"x": 1}, on_pending="reject", expected_version=9), 409, "version_mismatch")
    assert codes(body(decide(server, batch, decision(refund)))) == [None]


def test_a_change_that_expects_the_version_it_read_can_reject_what_is_pending(server):
    thread = Thread(server)
    wait(server, call("refund", amount=1), thread=thread.id)
    changed = thread.patch({"x": 1}, on_pending="reject", expected_version=thread.read()["version"])
    assert body(changed)["state"] == {"x": 1}


def test_cancelling_a_waiting_batch_keeps_what_ran_and_frees_the_thread(server, bank):
    thread = Thread(server)
    batch = wait(server, call("note", text="a"), call("refund", amount=1), thread=thread.id)
    answer = body(server.http.post(f"/v1/batches/{batch['id']}/cancel"))
    assert (answer["status"], codes(answer)) == ("cancelled", [None, "cancelled"])
    assert thread.add(user("Next."))["state"] == {"notes": ["a"]}
    assert bank.received("refund") == []
