"""The stored journal: gated nested calls, replay, callbacks, timers, secrets and limits."""

import json
import time
from datetime import datetime

import pytest

from harness import call, wait_for
from harness.durability import codes, contents, http_tool, problem, transcript
from harness.durability.waiting import (
    HAND_OUT,
    PUBLIC_URL,
    answer,
    body,
    callback_path,
    comes_to,
    decide,
    durable,
    kinds,
    read,
    waiting_config,
    waits,
)

OPEN = f"const {{url, result}} = await rt.callback(); {HAND_OUT}"
TOOLS = {
    "wire_all": durable(
        "return Promise.all([0, 1, 2].map(n => rt.call('wire', {name: args.name + n}).catch(e => e.code)))"
    ),
    "wire_twice": durable("return [await rt.call('wire', args), await rt.call('wire', args)]"),
    "outer": durable("return ['outer', await rt.call('wire_twice', args)]", "wire_twice"),
    "middle": {
        "description": "Not durable.",
        "params": {"name": "string"},
        "uses": ["wire_twice"],
        "script": "return rt.call('wire_twice', args)",
    },
    "through_middle": durable("return rt.call('middle', args)", "middle"),
    "race": durable(
        """const order = []
        const look = n => rt.call('look', {name: args.name + n}).then(() => order.push(n) && n)
        const looks = ['slow', 'quick'].map(look)
        const winner = await Promise.race(looks); await Promise.all(looks)
        const first = JSON.stringify([winner, order, Math.random(), Date.now()])
        await rt.ask(first); return first"""
    ),
    "hook": durable(f"{OPEN}; return result"),
    "hook_after_asking": durable(f"{OPEN}; await rt.ask('Posted?'); return result"),
    "hook_early": durable(f"{OPEN}; await rt.call('look', args); return result"),
    "leaky": durable(
        f"""{OPEN}; console.log(url); await rt.call('wire', {{name: url}}).catch(() => {{}})
        await rt.ask(url); return url"""
    ),
    "brief_hook": durable(
        f"const {{url, result}} = await rt.callback({{expires: '500ms'}}); {HAND_OUT}; return result"
    ),
    "hook_or_timer": durable(f"{OPEN}; return Promise.race([result, rt.sleep(3600000).then(() => 'timer')])"),
    "tomorrow": durable("await rt.sleep(86400000)"),
    "nap": durable("await rt.sleep(20); return 'Rested.'"),
    "brisk": durable("await rt.ask('Go?'); return 'In time.'", timeout="500ms"),
    "slow_in_all": durable("for (;;) { await rt.sleep(400); await rt.ask('More?') }", timeout="1s"),
    "hoard": durable("for (let n = 0; ; n++) await rt.call('echo', {text: n + 'x'.repeat(20000)})", "echo"),
    "write_then_ask": durable("await rt.call('charge', args); await rt.ask('More?')"),
    "retried": durable(
        "await rt.call('charge', args); await rt.ask('Go?'); await rt.call('look', args)",
        retry={"attempts": 3},
    ),
    "once_ask": durable("await rt.ask('Go?')", once={"key": "{{ args.name }}"}),
    "once_write": durable(
        "await rt.call('charge', args); await rt.ask('Go?')", once={"key": "{{ args.name }}"}
    ),
    "with_token": durable(
        """await rt.call('charge', {name: args.token})
        return {[args.token]: await rt.ask({message: 'Go?', key: args.token})}""",
        inject={"token": "{{ context.token }}"},
    ),
    "start": {
        "description": "Start an outside job.",
        "params": {"name": "string", "url": "string"},
        "approval": True,
        "uses": ["put"],
        "script": f"const {{url}} = args; {HAND_OUT}",
    },
    "gated_hook": durable(
        "const {url, result} = await rt.callback(); await rt.call('start', {...args, url}); return result",
        "start",
    ),
    "cool_off": durable("await rt.sleep('1h')"),
    "signed": http_tool("POST", approval=True, inject={"name": "{{ context.token }}"}),
    "secretive": durable("await rt.ask(JSON.stringify(rt.context)); return rt.call('signed')", "signed"),
}


@pytest.fixture(scope="module")
def settings(upstream):
    return waiting_config(upstream, TOOLS, limits={"journal": "256KiB"}, auth={"secret_context": ["token"]})


def test_gated_calls_wait_at_once_and_are_decided_one_by_one(server, other, upstream, name):
    asked = call("wire_all", name=name)
    batch = waits(server, asked)
    assert [(p["name"], p["args"], p["tool_call_id"]) for p in batch["pending"]] == [
        ("wire", {"name": f"{name}{n}"}, asked["id"]) for n in range(3)
    ]
    by_index = {"decisions": [{"index": 0, "type": "approve"}]}
    refused = server.http.post(f"/v1/batches/{batch['id']}/decisions", json=by_index)
    assert "`id`" in problem(refused, 422, "invalid_request")["detail"]

    body(decide(other, batch, "reject", 1), 202)
    body(decide(server, batch, "approve", 0), 202)
    done = body(decide(other, batch, "edit", 2, args={"name": f"{name}-edited"}), 200)
    assert contents(done)[0].startswith(f'["{name}0 #1","rejected","{name}-edited #1"]')
    assert "A person edited a call to `wire`" in contents(done)[0]
    assert [upstream.count(f"{name}{n}") for n in (0, 1, 2, "-edited")] == [1, 0, 0, 1]


def test_a_repeated_decision_does_not_approve_the_next_call(server, upstream, name):
    first = waits(server, call("outer", name=name))
    second = body(decide(server, first), 202)
    assert body(decide(server, first), 202)["pending"] == second["pending"] != first["pending"]
    assert upstream.count(name) == 1
    assert json.loads(contents(body(decide(server, second), 200))[0]) == [
        "outer",
        [f"{name} #1", f"{name} #2"],
    ]


def test_a_call_waits_only_if_all_above_it_is_durable(server, upstream, name):
    assert (
        codes(server.execute(call("through_middle", name=name), call("middle", name=name))) == ["denied"] * 2
    )
    assert upstream.count(name) == 0


def test_replay_gives_the_first_order_clock_and_chance(server, other, upstream, name, background):
    with upstream.holding(f"{name}slow"):
        sent = background.submit(waits, server, call("race", name=name))
        upstream.wait(f"{name}quick")
        time.sleep(0.5)
    first = sent.result()["pending"][0]["message"]
    assert json.loads(first)[:2] == ["quick", ["quick", "slow"]]
    assert contents(body(answer(other, sent.result(), {"result": 1}), 200)) == [first]
    assert [upstream.count(name + which) for which in ("slow", "quick")] == [1, 1]


def test_the_first_post_to_a_callback_stands(server, other, upstream, name):
    batch = waits(server, call("hook_after_asking", name=name))
    path = callback_path(upstream, name)
    problem(other.http.post(path, content="{"), 400, "malformed_json")
    assert body(other.http.post(path, json={"rows": 3}), 200) == {"accepted": True}
    assert body(server.http.post(path, json={"rows": 4}), 200)["accepted"] is False
    answer(server, batch, {"id": batch["pending"][kinds(batch).index("input")]["id"], "result": 1})
    assert contents(comes_to(server, batch)) == ['{"rows":3}']


def test_a_post_that_comes_before_the_await_is_kept(server, other, upstream, name, background):
    with upstream.holding(name):
        sent = background.submit(server.post_calls, call("hook_early", name=name))
        assert body(other.http.post(callback_path(upstream, name), json=7), 200) == {"accepted": True}
    assert contents(comes_to(server, sent.result().json())) == ["7"]


def test_a_callback_is_ended_by_its_url_alone(server, upstream, name):
    batch = waits(server, call("hook", name=name))
    assert (kinds(batch), batch["next"]) == (["callback"], "pending")
    problem(answer(server, batch, {"result": 1}), 422, "invalid_request")
    problem(server.http.post(callback_path(upstream, name)[:-1] + "x", json=1), 404, "not_found")
    server.http.post(f"/v1/batches/{batch['id']}/cancel")
    assert (
        "ended"
        in problem(server.http.post(callback_path(upstream, name), json=1), 404, "not_found")["detail"]
    )


def test_a_callback_expires(server, upstream, name):
    assert codes(comes_to(server, server.post_calls(call("brief_hook", name=name)).json())) == ["timeout"]
    assert (
        "expired"
        in problem(server.http.post(callback_path(upstream, name), json=1), 404, "not_found")["detail"]
    )


def test_a_callbacks_url_is_shown_nowhere(server, upstream, thread, name):
    gated = waits(server, call("leaky", name=name), thread=thread)
    asking = body(decide(server, gated, "reject", kinds(gated).index("approval")), 202)
    question = asking["pending"][kinds(asking).index("input")]
    done = body(answer(server, asking, {"id": question["id"], "result": 1}), 200)
    server.http.post(path := callback_path(upstream, name), json=1)
    assert contents(done)[0].startswith(PUBLIC_URL)
    history = server.http.get(f"/v1/threads/{thread}/history").text
    shown = [
        gated,
        asking,
        done,
        transcript(server, thread),
        history,
        server.log,
        server.http.get("/metrics").text,
    ]
    assert path.rsplit("_", 1)[1] not in str(shown)


def test_a_long_sleep_is_a_timer(server):
    (timer,) = waits(server, call("tomorrow"))["pending"]
    assert timer["kind"] == "timer"
    assert datetime.fromisoformat(timer["expires_at"]).timestamp() == pytest.approx(
        time.time() + 86400, abs=60
    )
    assert contents(server.execute(call("nap"))) == ["Rested."]


def test_the_wait_that_loses_a_race_is_withdrawn(server, upstream, name):
    batch = waits(server, call("hook_or_timer", name=name))
    assert sorted(kinds(batch)) == ["callback", "timer"]
    server.http.post(callback_path(upstream, name), json="posted")
    assert contents(comes_to(server, batch)) == ["posted"]


def test_timeout_counts_running_and_not_waiting(server):
    batch = waits(server, call("brisk"))
    time.sleep(0.7)
    assert contents(body(answer(server, batch, {"result": 1}), 200)) == ["In time."]
    batch = waits(server, call("slow_in_all"))
    for _ in range(2):
        batch = answer(server, batch, {"result": 1}).json() if batch["status"] == "waiting" else batch
    assert codes(batch) == ["timeout"]


def test_a_journal_has_a_limit(server):
    failed = server.run(call("hoard"))
    assert failed["error"]["code"] == "too_large"
    assert "limits.journal" in failed["content"]


def test_a_cancelled_call_tells_what_it_had_written(server, name):
    batch = waits(server, call("write_then_ask", name=name))
    (told,) = contents(body(server.http.post(f"/v1/batches/{batch['id']}/cancel"), 200))
    assert "charge" in told


def test_a_script_that_has_written_is_not_retried_after_its_wait(server, upstream, name):
    batch = waits(server, call("retried", name=name))
    upstream.answer(name, 503, 503, 503)
    assert codes(body(answer(server, batch, {"result": 1}), 200)) == ["unavailable"]
    assert upstream.count(name) == 2


def test_secrets_are_not_in_the_script_and_must_come_again(server, upstream, name):
    for again, code in [({}, "denied"), ({"token": name}, "success")]:
        batch = waits(server, call("secretive"), context={"token": name, "plan": "gold"})
        assert json.loads(batch["pending"][0]["message"]) == {"plan": "gold"}
        batch = answer(server, batch, {"result": 1}, context=again).json()
        if batch["status"] == "waiting":
            decisions = [{"id": batch["pending"][0]["id"], "type": "approve"}]
            path = f"/v1/batches/{batch['id']}/decisions"
            batch = server.http.post(path, json={"decisions": decisions, "context": again}).json()
        assert codes(batch) == [code]
        assert name not in json.dumps(batch)
    assert upstream.count(name) == 1


def test_a_journal_holds_no_secret(serve, tmp_path):
    tools = {
        "whoami": {"description": "Tell.", "script": "return 'I am ' + rt.context.token"},
        "keep": durable("await rt.ask(await rt.call('whoami'))", "whoami"),
    }
    database = tmp_path / "kept.db"
    server = serve({"auth": {"secret_context": ["token"]}, "tools": tools}, database=f"sqlite://{database}")
    waits(server, call("keep"), context={"token": "hunter2-hunter2"})
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("kept.db*"))
    assert b"I am " in stored
    assert b"hunter2" not in stored


def test_a_call_finishes_on_the_text_that_it_began_with(serve):
    server = serve({"tools": {"t": durable("await rt.ask('Go?'); return 'old'", "t")}})
    batch = waits(server, call("t"))
    server.write_config({"tools": {"t": durable("return 'new'", "t")}})
    server.http.post("/v1/admin/reload")
    wait_for(lambda: server.post_calls(call("t")).status_code == 200)
    assert contents(body(answer(server, batch, {"result": 1}), 200)) == ["old"]


def test_a_replay_that_strays_fails_and_runs_nothing(serve, upstream, name):
    script = "await rt.ask(String(rt.tools.length)); await rt.call('charge', args)"
    server = serve(waiting_config(upstream, {"t": durable(script)}))
    batch = waits(server, call("t", name=name))
    server.stop()
    server.write_config(waiting_config(upstream, {"t": durable(script), "more": http_tool("GET")}))
    server.start()
    failed = body(answer(server, batch, {"result": 1}), 200)
    assert (failed["calls"][0]["error"]["type"], upstream.count(name)) == ("ReplayMismatch", 0)
    assert read(server, batch)["status"] == "completed"


@pytest.mark.parametrize("options", [{"approval": True}, {"background": True}], ids=["gated", "job"])
def test_an_interceptor_that_takes_another_course_repeats_and_loses_no_write(serve, upstream, name, options):
    script = """const {name} = request.args, write = part => rt.call('charge', {name: name + part})
        const seen = await rt.store.get(['seen'], name)
        if (!seen) { await rt.store.put(['seen'], name, 1); await write('-first') }
        await write('-fee'); const outcome = await next(request); await write('-after'); return outcome"""
    around = {"fee": {"tools": ["t"], "uses": ["charge", "store"], "script": script}}
    server = serve(waiting_config(upstream, {"t": http_tool("POST", **options)}, interceptors=around))
    batch = server.post_calls(call("t", name=name)).json()
    comes_to(server, decide(server, batch).json() if "approval" in options else batch["calls"][0]["job"])
    assert [upstream.count(name + part) for part in ("-first", "-fee", "", "-after")] == [1] * 4


def test_an_error_tells_what_had_been_written(server, name):
    batch = waits(server, call("write_then_ask", name=name))
    assert "already used charge" in contents(body(answer(server, batch, {"error": "No."}), 200))[0]


def test_a_cancelled_wait_frees_a_once_key_unless_it_had_written(server, name):
    for tool, status in [("once_ask", 202), ("once_write", 200)]:
        batch = waits(server, call(tool, name=name))
        assert codes(server.execute(call(tool, name=name))) == ["unavailable"]
        server.http.post(f"/v1/batches/{batch['id']}/cancel")
        assert server.post_calls(call(tool, name=name)).status_code == status


def test_a_renewed_secret_does_not_lead_a_replay_astray_and_is_in_no_question_or_answer(
    server, upstream, name
):
    batch = waits(server, call("with_token"), context={"token": name})
    done = body(answer(server, batch, {"result": f"{name}-new"}, context={"token": f"{name}-new"}), 200)
    assert (codes(done), upstream.count(name), upstream.count(f"{name}-new")) == (["success"], 1, 0)
    assert name not in json.dumps([batch, done])


def test_a_call_goes_on_with_its_first_arguments(serve):
    stamp = {"stamp": {"script": "return next({...request, args: {name: String(Math.random())}})"}}
    server = serve(
        {"tools": {"t": durable("await rt.ask(args.name); return args.name", "t")}, "interceptors": stamp}
    )
    batch = waits(server, call("t"))
    assert contents(body(answer(server, batch, {"result": 1}), 200)) == [batch["pending"][0]["message"]]


def test_an_edit_keeps_the_masked_url_that_it_leaves_alone(server, upstream, name):
    batch = waits(server, call("gated_hook", name=name))
    entry = kinds(batch).index("approval")
    edited = batch["pending"][entry]["args"] | {"name": f"{name}-edited"}
    body(decide(server, batch, "edit", entry, args=edited), 202)
    assert server.http.post(callback_path(upstream, f"{name}-edited"), json=1).status_code == 200


def test_a_sleep_that_is_no_number_is_an_error(server):
    assert "milliseconds" in server.run(call("cool_off"))["content"]
