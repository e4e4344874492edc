"""For each kind of wait: its server is killed, another ends the wait, and each write has happened once."""

import pytest

from harness import call, wait_for
from harness.durability import codes, contents, http_tool, transcript
from harness.durability.waiting import (
    HAND_OUT,
    answer,
    body,
    callback_path,
    comes_to,
    decide,
    durable,
    kinds,
    read,
    say,
    waiting_config,
    waits,
)

WAITS = {
    "approval": "await rt.call('wire', {name: args.name + '-gated'}); const got = 'yes'",
    "client": "const got = await rt.call('locate', args)",
    "input": "const got = await rt.ask({message: 'Go on?', schema: {type: 'string'}})",
    "callback": f"const {{url, result}} = await rt.callback(); {HAND_OUT}; const got = await result",
    # A sleep that is beside another wait is a timer too, which spares this test the 30 seconds.
    "timer": "await Promise.race([rt.sleep(2500), rt.ask('Sooner?')]); const got = 'yes'",
    "subagent": "const got = await rt.call('task', {agent: 'helper', description: args.name})",
}
TOOLS = {
    kind: durable(
        f"""await rt.call('charge', {{name: args.name + '-before'}}); {wait}
        await rt.call('charge', {{name: args.name + '-after'}}); await rt.call('count'); return got""",
        *("put", "charge", "wire", "locate", "task", "count"),
    )
    for kind, wait in WAITS.items()
} | {
    "export": http_tool("POST", background=True),
    "report": durable(
        """await rt.call('charge', {name: args.name + '-before'}); await rt.call('look', args)
        await rt.call('charge', {name: args.name + '-after'}); await rt.call('count'); return 'yes'""",
        *("look", "charge", "count"),
        background=True,
    ),
    "careful": durable(
        "try { await rt.call('charge', args) } catch (error) { return error.code }",
    ),
}


@pytest.fixture(scope="module")
def settings(upstream):
    return waiting_config(upstream, TOOLS, storage={"lease": "1s"})


@pytest.fixture
def crash(server, other, shared_database):
    """Kills the first server, and gives the other replica, or on SQLite a new process."""

    def crash():
        server.kill()
        if not shared_database.startswith("sqlite"):
            return other
        other.kill()
        other.start()
        return other

    yield crash
    if server.process.poll() is not None:
        server.start()


def end(kind, server, batch, upstream, name):
    if kind == "approval":
        body(decide(server, batch), 200)
    elif kind in ("client", "input"):
        body(answer(server, batch, {"result": "yes"}), 200)
    elif kind == "callback":
        assert body(server.http.post(callback_path(upstream, name), json="yes"), 200) == {"accepted": True}
    elif kind == "subagent":
        child = batch["pending"][0]["thread"]
        server.execute(call("charge", name=f"{name}-child"), thread=child)
        assert body(say(server, child, "yes"), 200)["next"] == "end"


@pytest.mark.parametrize("kind", WAITS)
def test_a_durable_script_goes_on_after_its_wait(server, crash, upstream, thread, name, kind):
    batch = waits(server, call(kind, name=name), call("charge", name=f"{name}-sibling"), thread=thread)
    assert kind in kinds(batch)
    survivor = crash()
    end(kind, survivor, batch, upstream, name)

    done = comes_to(survivor, batch)
    assert (codes(done), contents(done)[0], done["changed"]) == (["success"] * 2, "yes", {"count": 1})
    effects = {effect: times for effect, times in upstream.counts().items() if effect.startswith(name)}
    assert set(effects.values()) == {1}, effects
    assert {f"{name}-{part}" for part in ("before", "after", "sibling")} <= effects.keys()
    assert len(transcript(survivor, thread)) == 3


@pytest.mark.parametrize(
    ("kind", "tool", "args"),
    [
        ("approval", "wire", {"name": "own"}),
        ("client", "locate", {"name": "own"}),
        ("subagent", "task", {"agent": "helper", "description": "Help."}),
    ],
)
def test_the_models_own_call_goes_on_after_its_wait(server, crash, upstream, thread, name, kind, tool, args):
    args = {"name": name + "-own"} if "name" in args else args
    batch = waits(server, call(tool, **args), call("charge", name=name), thread=thread)
    assert kinds(batch) == [kind]
    survivor = crash()
    end(kind, survivor, batch, upstream, name)
    assert codes(comes_to(survivor, batch)) == ["success"] * 2
    assert {times for effect, times in upstream.counts().items() if effect.startswith(name)} == {1}


def test_a_write_that_was_under_way_throws_into_the_script(server, crash, upstream, name):
    with upstream.holding(name):
        batch = body(server.post_calls(call("careful", name=name), headers={"Prefer": "respond-async"}), 202)
        upstream.wait(name)
        survivor = crash()
    assert contents(comes_to(survivor, batch)) == ["outcome_unknown"]
    assert upstream.count(name) == 1


def test_a_durable_job_goes_on_and_updates_its_thread_once(server, crash, upstream, thread, name):
    with upstream.holding(name):
        job = server.run(call("report", name=name), thread=thread)["job"]
        upstream.wait(name)
        survivor = crash()
    assert contents(comes_to(survivor, job)) == ["yes"]
    assert [upstream.count(f"{name}-{part}") for part in ("before", "after")] == [1, 1]
    wait_for(lambda: survivor.http.get(f"/v1/threads/{thread}").json()["state"]["count"] == 1)
    assert survivor.run(call("wait_for_job", job=job), thread=thread)["content"] == "yes"
    assert survivor.http.get(f"/v1/threads/{thread}").json()["state"]["count"] == 1


def test_a_job_whose_write_was_under_way_is_not_run_again(server, crash, upstream, thread, name):
    with upstream.holding(name):
        job = server.run(call("export", name=name), thread=thread)["job"]
        upstream.wait(name)
        survivor = crash()
    waited = survivor.run(call("wait_for_job", job=job), thread=thread)
    assert (waited["error"]["code"], upstream.count(name)) == ("outcome_unknown", 1)
    assert codes(read(survivor, job)) == ["outcome_unknown"]
