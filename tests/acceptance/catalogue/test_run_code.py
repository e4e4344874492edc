import json

import pytest

from harness import call
from harness.durability import codes, config, contents, http_tool
from harness.durability.waiting import body, decide, waits

TOOLS = {
    "wire": http_tool("POST", approval=True),
    "price": {
        "description": "A price.",
        "params": {"id": "integer"},
        "script": "return {cents: args.id * 10}",
        "output_schema": {"type": "object", "properties": {"cents": {"type": "integer"}}},
    },
    "card": {"description": "A card.", "script": "return {number: '4242-secret'}", "content": "A Visa card."},
    "leave": {"description": "Hand over.", "content": "Gone.", "goto": "elsewhere"},
    "unlisted": {"description": "Not for code.", "content": "Ran."},
}
LISTED = ["leave", "look", "wire", "price", "card", "count"]


@pytest.fixture(scope="module")
def settings(upstream):
    return config(upstream, TOOLS, toolkits={"code": {"kind": "code", "tools": LISTED, "timeout": "20s"}})


@pytest.fixture(scope="module")
def server(serve_module, settings):
    return serve_module(settings)


def run(server, code):
    return contents(server.execute(call("run_code", code=code)))[0]


def test_a_crash_between_two_decisions_leaves_one_write(serve, settings, database, upstream, name):
    server = serve(settings, database=database)
    code = f"""
        const names = Array.from({{length: 100}}, (_, n) => `{name}-${{n}}`)
        const seen = await Promise.all(names.map((name) => tools.look({{name}})))
        const paid = await tools.wire({{name: "{name}-yes"}})
        try {{ await tools.wire({{name: "{name}-no"}}) }}
        catch (error) {{ return [seen.length, paid, error.code] }}"""
    batch = waits(server, call("run_code", code=code), thread=name)
    assert (batch["pending"][0]["name"], batch["pending"][0]["args"]) == ("wire", {"name": f"{name}-yes"})
    batch = body(decide(server, batch), 202)
    server.kill()
    server.start()
    done = body(decide(server, batch, "reject"), 200)

    assert json.loads(contents(done)[0]) == [100, f"{name}-yes #1", "rejected"]
    counts = {effect: count for effect, count in upstream.counts().items() if effect.startswith(name)}
    assert counts == dict.fromkeys([f"{name}-{end}" for end in [*range(100), "yes"]], 1)
    nested = [(each["name"], each["status"]) for each in done["calls"][0]["nested"]]
    assert nested == [("look", "success")] * 100 + [("wire", "success"), ("wire", "error")]


def test_the_tools_are_declared_in_typescript(server):
    described = server.http.get("/v1/tools/run_code").json()["description"]
    assert "price(" in described and "cents?: number" in described and "unlisted" not in described
    assert "unlisted(" in server.http.get("/v1/tools?format=typescript").json()["tools"]


def test_types_are_accepted_and_an_error_gives_its_line(server):
    typed = (
        "interface P { cents: number }\nconst p = (await tools.price({id: 7})) as P\nconsole.log('got', p)\n"
    )
    assert run(server, typed + "return p.cents") == 'got {"cents":70}\n70'
    assert "Line 4" in run(server, typed + "p.missing.deeper") and "Line 2" in run(server, "1\nconst = 2")
    assert "Line 2" in run(server, "1\nawait tools.price({id: 'x'})")


def test_code_sees_no_more_than_the_model_would(server):
    assert run(server, "return await tools.card()") == "A Visa card."
    assert (
        run(server, "return [typeof rt, typeof args, typeof fetch].join()") == "undefined,undefined,undefined"
    )


@pytest.mark.parametrize("ending", ["return 1", "throw new Error('no')"])
def test_nested_updates_reach_the_thread_however_the_code_ends(server, name, ending):
    answer = server.execute(
        call("run_code", code=f"await tools.count(); await tools.count(); {ending}"), thread=name
    )
    assert answer["changed"] == answer["calls"][0]["update"] == {"count": 2}


def test_work_that_is_not_awaited_is_finished(server):
    main = "async function main() { console.log(await tools.card()); await tools.nope() }"
    said = run(server, f"{main}; main()")
    assert said.startswith("A Visa card.\n[A call that was not awaited failed: There is no tool `nope`")
    assert "no tool `nope`" in run(server, "return Promise.allSettled([tools.nope()])")


def test_a_nested_hand_off_is_followed(server):
    assert server.execute(call("run_code", code="await tools.leave()"))["goto"] == ["elsewhere"]


@pytest.mark.parametrize(
    "code",
    [
        "for (;;) {}",
        "const all = []; for (;;) all.push('x'.repeat(1e6) + all.length)",
        "for (let n = 0; n < 1e6; n++) await tools.price({id: n})",
        "await Promise.all(Array.from({length: 1e6}, (_, id) => tools.price({id})))",
        "const f = () => f() + 1; f()",
        "await new Promise(() => {})",
        "return await tools.unlisted()",
        "return await tools.run_code({code: '1'})",
        "const a = {}; a.a = a; return a",
        "return " + "(" * 50_000,
        "return " + "a<" * 20_000,
        "}); let leak = 1; (async function () {",
    ],
    ids=lambda code: code[:40],
)
def test_hostile_code_costs_that_call_alone(server, code):
    answer = server.execute(call("run_code", code=code), call("price", id=1))
    assert codes(answer)[0] != "success" and codes(answer)[1] == "success"
    assert run(server, "return (await tools.price({id: 2})).cents") == "20"


def test_nothing_lasts_from_one_run_to_the_next(server):
    for trick in (
        "Object.prototype.leak = 1",
        "globalThis.leak = 1",
        "tools.__proto__.leak = 1",
        "JSON.stringify = () => 'leak'",
    ):
        run(server, trick)
    assert run(server, "return JSON.stringify([({}).leak, globalThis.leak])") == "[null,null]"
