"""Client tools and questions, `/answers`, and `?wait=`."""

import time

import pytest

from harness import call, cli
from harness.durability import codes, contents, keyed, problem
from harness.durability.waiting import (
    answer,
    body,
    comes_to,
    decide,
    durable,
    kinds,
    read,
    waiting_config,
    waits,
)

PLACE = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


def client(**options):
    return {"description": "Run in the browser.", "params": {"name": "string"}, "client": True} | options


TOOLS = {
    "where": client(
        effect="read",
        output_schema=PLACE,
        content="In {{ result.city }}.",
        update={"notes": ["{{ result.city }}"]},
    ),
    "brief_read": client(effect="read", expires="300ms"),
    "brief_write": client(expires="300ms"),
    "gated": client(approval={"summary": "Click {{ args.name }}"}),
    "capped": client(max_calls_per_thread=1),
    "single": client(once={"key": "{{ args.name }}"}),
    "why": durable(
        "return rt.ask({message: 'Why ' + args.name + '?', schema: {type: 'object', required: ['reason']}})"
    ),
    "hasty": durable("return rt.ask({message: 'Quick?', expires: '300ms'}).catch(error => error.code)"),
    "twice": durable("return [await rt.ask('One?'), await rt.ask('One?')]"),
    "plain": {
        "description": "Not durable.",
        "uses": ["locate"],
        "script": "return rt.call('locate', {name: 'x'})",
    },
    "plain_ask": {"description": "Not durable.", "script": "return rt.ask('Why?')"},
}


@pytest.fixture(scope="module")
def settings(upstream):
    return waiting_config(upstream, TOOLS)


def test_a_client_tools_result_feeds_content_and_update(server, other, thread):
    asked = call("where", name="me")
    batch = waits(server, call("count"), asked, thread=thread)
    (pending,) = batch["pending"]
    shown = {
        "kind": "client",
        "tool_call_id": asked["id"],
        "index": 1,
        "name": "where",
        "args": {"name": "me"},
    }
    assert (batch["next"], pending | shown, pending["schema"]) == ("pending", pending, PLACE)
    problem(server.post_calls(call("count"), thread=thread), 409, "approval_pending")

    done = body(answer(other, batch, {"result": {"city": "Zürich"}}), 200)
    assert (contents(done), done["next"]) == (["Counted.", "In Zürich."], "model")
    assert done["changed"] == {"count": 1, "notes": ["Zürich"]}


def test_an_error_is_the_calls_error(server):
    done = body(answer(server, waits(server, call("where", name="me")), {"error": "No permission."}), 200)
    assert codes(done) == ["tool_error"]
    assert "No permission." in contents(done)[0]


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"result": {"city": 7}}, "does not fit its schema"),
        ({"result": None}, "does not fit its schema"),
        ({}, "either `result` or `error`"),
        ({"result": 1, "error": "x"}, "either `result` or `error`"),
        ({"id": "w_0", "result": {"city": "Bern"}}, "nothing in this batch"),
    ],
)
def test_a_bad_answer_changes_nothing(server, given, reason):
    batch = waits(server, call("where", name="a"), call("where", name="b"))
    good = {"id": batch["pending"][1]["id"], "result": {"city": "Bern"}}
    assert reason in problem(answer(server, batch, good, given), 422, "invalid_request")["detail"]
    assert read(server, batch)["pending"] == batch["pending"]


def test_the_first_answer_stands(server, other):
    batch = waits(server, call("locate", name="a"), call("locate", name="b"))
    left = body(answer(server, batch, {"result": "first"}), 202)
    again = body(answer(other, batch, {"result": "second"}), 202)
    assert "answered before" in again["ignored"][0]["reason"]
    assert again["pending"] == left["pending"] == batch["pending"][1:]
    assert contents(body(answer(server, left, {"result": None}), 200))[0] == "first"
    late = body(answer(other, batch, {"result": "third"}), 200)
    assert (contents(late)[0], late["ignored"][0]["id"]) == ("first", batch["pending"][0]["id"])


def test_answers_that_race_are_each_taken_once(replicas, background):
    batch = waits(replicas[0], *(call("why", name=str(number)) for number in range(8)))
    sent = [
        background.submit(answer, replica, batch, {"id": pending["id"], "result": {"reason": [index, which]}})
        for index, pending in enumerate(batch["pending"])
        for which, replica in enumerate(replicas)
    ]
    taken = [divmod(at, 2) for at, reply in enumerate(sent) if "ignored" not in reply.result().json()]
    assert contents(comes_to(replicas[0], batch)) == [
        f'{{"reason":[{index},{which}]}}' for index, which in taken
    ]


def test_each_route_ends_only_its_own_kinds(server, name):
    batch = waits(server, call("wire", name=name), call("locate", name="a"))
    assert (kinds(batch), batch["next"]) == (["approval", "client"], "approval")
    assert "/decisions" in problem(answer(server, batch, {"result": 1}), 422, "invalid_request")["detail"]
    assert "/answers" in problem(decide(server, batch, entry=1), 422, "invalid_request")["detail"]
    by_index = {"decisions": [{"index": 1, "type": "approve"}]}
    problem(server.http.post(f"/v1/batches/{batch['id']}/decisions", json=by_index), 422, "invalid_request")
    assert read(server, batch)["pending"] == batch["pending"]


def test_a_gated_client_tool_is_approved_and_then_handed_over(server):
    batch = waits(server, call("gated", name="Buy"))
    assert batch["pending"][0]["summary"] == "Click Buy"
    handed = body(decide(server, batch, "edit", args={"name": "Save"}), 202)
    assert (kinds(handed), handed["pending"][0]["args"]) == (["client"], {"name": "Save"})
    assert handed["pending"][0]["id"] != batch["pending"][0]["id"]
    assert codes(body(answer(server, handed, {"result": "Clicked."}), 200)) == ["success"]


def test_a_client_tool_passes_through_validation_caps_and_once(server, thread, name):
    assert codes(server.execute(call("locate"))) == ["invalid_arguments"]
    batch = waits(server, call("capped", name="a"), call("capped", name="b"), thread=thread)
    assert codes(body(answer(server, batch, {"result": 1}), 200)) == ["success", "call_limit"]
    assert codes(server.execute(call("capped", name="c"), thread=thread)) == ["call_limit"]
    body(answer(server, waits(server, call("single", name=name)), {"result": "Done."}), 200)
    assert contents(server.execute(call("single", name=name))) == ["Done."]


def test_a_question_shows_its_message_and_takes_what_fits(server):
    batch = waits(server, call("why", name="now"))
    assert (kinds(batch), batch["pending"][0]["message"]) == (["input"], "Why now?")
    problem(answer(server, batch, {"result": {}}), 422, "invalid_request")
    assert contents(body(answer(server, batch, {"result": {"reason": "Late"}}), 200)) == ['{"reason":"Late"}']


def test_a_repeated_answer_does_not_answer_the_next_question(server):
    first = waits(server, call("twice"))
    second = body(answer(server, first, {"result": "a"}), 202)
    assert body(answer(server, first, {"result": "a"}), 202)["pending"] == second["pending"]
    assert contents(body(answer(server, second, {"result": "b"}), 200)) == ['["a","b"]']


def test_everything_expires(server):
    batch = waits(server, call("brief_read", name="a"), call("brief_write", name="b"), call("hasty"))
    done = comes_to(server, batch)
    assert (codes(done), contents(done)[2]) == (["timeout", "outcome_unknown", "success"], "timeout")
    late = body(answer(server, batch, {"result": 1}), 200)
    assert (codes(late), len(late["ignored"])) == (codes(done), 1)


def test_cancelling_and_moving_on_end_every_kind(server, thread):
    calls = [call("where", name="a"), call("locate", name="b"), call("why")]
    batch = waits(server, *calls, thread=thread)
    cancelled = body(server.http.post(f"/v1/batches/{batch['id']}/cancel"), 200)
    assert codes(cancelled) == ["cancelled", "outcome_unknown", "cancelled"]

    batch = waits(server, *(one | {"id": one["id"] + "b"} for one in calls), thread=thread)
    assert codes(server.execute(call("count"), thread=thread, on_pending="reject")) == ["success"]
    assert codes(read(server, batch)) == ["rejected"] * 3


def test_code_that_is_not_durable_cannot_wait(server):
    done = server.execute(call("plain"), call("plain_ask"))
    assert codes(done) == ["denied", "denied"]
    assert "durable" in contents(done)[1]


def test_a_retry_of_the_request_gets_the_waiting_batch(server, other):
    asked, key = call("why"), keyed()
    assert waits(server, asked, headers=key) == waits(other, asked, headers=key)


def test_wait_answers_when_pending_changes_and_when_the_batch_ends(server, other, background):
    batch = waits(server, call("twice"))
    for result, status in [("a", "waiting"), ("b", "completed")]:
        known = batch["pending"][0]["id"]
        watching = background.submit(other.http.get, f"/v1/batches/{batch['id']}?wait=50s&pending={known}")
        time.sleep(0.2)
        assert not watching.done()
        answer(server, batch, {"result": result})
        batch = watching.result(20).json()
        assert batch["status"] == status


def test_wait_gives_the_batch_as_it_is_when_its_time_is_up(server):
    batch = waits(server, call("why"))
    assert server.http.get(f"/v1/batches/{batch['id']}?wait=200ms").json() == batch
    problem(server.http.get(f"/v1/batches/{batch['id']}?wait=soon"), 422, "invalid_request")


def test_another_tenant_or_a_key_that_cannot_execute_answers_nothing(serve):
    def key(name, tenant, *scopes):
        return {"name": name, "key": f"{name}-0123456789abcdef", "tenant": tenant, "scopes": list(scopes)}

    keys = [key("own", "a", "execute"), key("stranger", "b", "execute"), key("boss", "a", "approve")]
    server = serve({"auth": {"keys": keys}, "tools": {"locate": client()}}, key=keys[0]["key"])
    batch = waits(server, call("locate", name="a"))
    for who, status, code in [(keys[1], 404, "not_found"), (keys[2], 403, "forbidden")]:
        headers = {"Authorization": f"Bearer {who['key']}"}
        problem(answer(server, batch, {"result": 1}, headers=headers), status, code)
    assert read(server, batch) == batch


def test_waiting_calls_hold_no_place_in_flight(serve):
    server = serve({"limits": {"batches_in_flight": 2}, "tools": {"locate": client()}})
    assert len({waits(server, call("locate", name="a"))["id"] for _ in range(20)}) == 20


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ("client: true, inject: {name: '{{ context.user }}'}", "inject"),
        ("client: true, script: return 1", "client"),
        ("durable: true, content: Done.", "durable"),
        ("content: Done., background: soon", "after"),
    ],
)
def test_a_config_that_cannot_work_is_refused(tmp_path, options, reason):
    (tmp_path / "toolyard.yaml").write_text(
        f"tools: {{t: {{description: T., params: {{name: string}}, {options}}}}}"
    )
    checked = cli("check", cwd=tmp_path)
    assert checked.returncode != 0
    assert reason in checked.stdout + checked.stderr
