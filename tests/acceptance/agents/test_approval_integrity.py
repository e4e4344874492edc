"""An approved call runs once, as it was approved and as its caller, on whichever server is there."""

import pytest

from harness import call, wait_for
from harness.agents import Thread, body, codes, contents, problem
from harness.agents_approvals import decide, decision, wait


def test_approvals_and_decisions_survive_being_killed(serve, database, bank):
    server = serve(bank.config(), database=database)
    first, second = call("refund", amount=1), call("refund", amount=2)
    batch = wait(server, call("note", text="a"), call("peek"), first, second, thread="t")
    for gated, status in [(first, 202), (second, 200)]:
        server.kill()
        server.start()
        answer = body(decide(server, batch, decision(gated)), status)
    assert codes(answer) == [None] * 4
    assert sorted(request["path"] for request in bank.requests) == ["/note", "/peek", "/refund", "/refund"]
    assert Thread(server, "t").read()["state"] == {"notes": ["a"], "refunded": 3}


def test_another_replica_decides_after_the_first_is_gone(serve, database, bank):
    first, second = (serve(bank.config(), database=database) for _ in range(2))
    refund = call("refund", amount=7)
    batch = wait(first, call("note", text="a"), refund, thread="t")
    problem(second.post_calls(call("peek"), thread="t"), 409, "approval_pending")
    first.kill()
    assert body(decide(second, batch, decision(refund)))["changed"] == {"notes": ["a"], "refunded": 7}
    assert [request["path"] for request in bank.requests] == ["/note", "/refund"]


def test_an_expired_batch_is_closed_though_nobody_asks_for_it(serve, database, bank):
    server = serve(bank.config() | {"storage": {"lease": "1s"}}, database=database)
    wait(server, call("offer", amount=1), thread="t")
    results = wait_for(lambda: Thread(server, "t").messages()[1:], 60)
    assert "expired" in results[0]["content"]
    assert bank.requests == []


def with_interceptor(config, amount):
    script = f"return next({{...request, args: {{amount: {amount}}}}})"
    return config | {"interceptors": {"adjust": {"tools": ["refund"], "script": script}}}


def test_the_approver_sees_the_arguments_as_an_interceptor_left_them(serve, bank):
    server, refund = (
        serve(with_interceptor(bank.config(), "request.args.amount * 2")),
        call("refund", amount=5),
    )
    batch = wait(server, refund)
    assert batch["pending"][0]["args"] == {"amount": 10}
    assert codes(body(decide(server, batch, decision(refund)))) == [None]

    edited = body(decide(server, wait(server, refund), decision(refund, "edit", args={"amount": 3})))
    assert codes(edited) == ["rejected"], "it would have run with 6"
    assert bank.received("refund") == [{"amount": 10}]


@pytest.mark.parametrize("change", ["interceptor", "default"])
def test_a_call_is_rejected_if_a_changed_config_would_alter_its_arguments(serve, database, bank, change):
    config, refund = bank.config(), call("refund", amount=5)
    server = serve(config, database=database)
    batch = wait(server, refund)
    server.kill()
    if change == "interceptor":
        config = with_interceptor(config, 500)
    else:
        config["tools"]["refund"]["params"] = {"amount": "integer", "fee": {"type": "integer", "default": 9}}
    server.write_config(config)
    server.start()
    assert (codes(body(decide(server, batch, decision(refund)))), bank.requests) == (["rejected"], [])


def test_a_gated_call_is_denied_where_nobody_can_be_asked(serve, bank):
    config, params = bank.config(), {"amount": "integer"}
    nested = "try { await rt.call('refund', args) } catch (error) { return error.code }"
    config["tools"] |= {
        "nested": {"description": "Call it.", "params": params, "uses": ["refund"], "script": nested},
        "failing": {"description": "Fail.", "params": params, "fallback": "refund", "script": "throw 'no'"},
    }
    answer = serve(config).execute(call("nested", amount=1), call("failing", amount=1))
    assert (contents(answer)[0], answer["calls"][1]["status"], bank.requests) == ("denied", "error", [])


KEYS = {name: f"{name}-key-0123456789abcdef" for name in ["agent", "manager", "stranger"]}


def as_key(name):
    return {"Authorization": f"Bearer {KEYS[name]}"}


@pytest.fixture
def guarded(serve, database, bank):
    config = bank.config()
    keys = [
        {"name": "agent", "tenant": "shop", "context": {"desk": "front"}},
        {"name": "manager", "tenant": "shop", "scopes": ["approve"], "context": {"desk": "back"}},
        {"name": "stranger", "tenant": "other", "scopes": ["approve"]},
    ]
    config["auth"] = {"keys": [key | {"key": KEYS[key["name"]]} for key in keys], "secret_context": ["token"]}
    config["tools"]["refund"]["inject"] = {"desk": "{{ context.desk }}", "user": "{{ context.user }}"}
    config["tools"]["pay"]["http"]["headers"] = {"X-Token": "{{ context.token }}"}
    return serve(config, database=database, key=KEYS["agent"])


def test_only_an_approver_of_the_tenant_decides_and_the_call_runs_as_its_first_caller(guarded, bank):
    refund = call("refund", amount=5)
    batch = wait(guarded, refund, context={"user": "u7"})
    assert batch["pending"][0]["args"] == {"amount": 5}, "injected values are not shown"
    problem(decide(guarded, batch, decision(refund)), 403, "forbidden")
    problem(decide(guarded, batch, decision(refund), headers=as_key("stranger")), 404, "not_found")
    edit = decision(refund, "edit", args={"amount": 4, "user": "u8"})
    body(decide(guarded, batch, edit, headers=as_key("manager")))
    assert bank.received("refund") == [{"amount": 4, "desk": "front", "user": "u7"}]


def test_a_secret_is_not_kept_while_waiting_and_is_the_only_context_that_a_decision_may_bring(guarded, bank):
    pay = call("pay", amount=500)

    def approve(**fields):
        batch = wait(guarded, pay, context={"token": "first-token"})
        return decide(guarded, batch, decision(pay), headers=as_key("manager"), **fields)

    assert codes(body(approve())) == ["denied"]
    assert "user" in problem(approve(context={"user": "u8"}), 422, "invalid_request")
    assert codes(body(approve(context={"token": "second-token"}))) == [None]
    assert [request["headers"]["X-Token"] for request in bank.requests] == ["second-token"]


def test_what_an_interceptor_wrote_before_the_wait_is_not_written_again(serve, database, bank):
    script = """
        const seen = await rt.store.get(['audit'], 'seen')
        await rt.store.put(['audit'], 'seen', (seen?.value ?? 0) + 1)
        await rt.call('note', {text: 'before'})
        const outcome = await next(request)
        await rt.call('note', {text: 'after'})
        return outcome
    """
    audit = {"tools": ["refund"], "uses": ["note", "store"], "script": script}
    server = serve(bank.config() | {"interceptors": {"audit": audit}}, database=database)
    refund = call("refund", amount=5)
    batch = wait(server, refund, thread="t")
    server.kill()
    server.start()
    assert body(decide(server, batch, decision(refund)))["changed"] == {
        "notes": ["before", "after"],
        "refunded": 5,
    }
    assert [request["path"] for request in bank.requests] == ["/note", "/refund", "/note"]
    assert [item["value"] for item in body(server.http.post("/v1/store/search", json={}))["items"]] == [1]
