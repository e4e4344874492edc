"""A script can harm nothing but its own call: not a later one, not a sibling, not the server."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import call, wait_for
from harness.core import codes, contents, tool, value, visit

# Each is an object that a call might leave something on.
SHARED = [
    "globalThis",
    "Object.getPrototypeOf(globalThis)",
    "Object.prototype",
    "Array.prototype",
    "Error.prototype",
    "JSON",
    "Math.random",
    "Date",
    "console",
    "ToolError.prototype",
    "rt.store",
    "rt.call",
    "Object.getPrototypeOf(rt)",
    "Object.getPrototypeOf(rt.result({}))",
    "Object.getPrototypeOf([].values())",
    "Object.getPrototypeOf(async () => {})",
    "Object.getOwnPropertyDescriptor(Object.prototype, 'toString').get",
    "arguments.callee",
]
VANDALS = {
    "replace_json": "JSON = null; Promise = null",
    "replace_method": "Array.prototype.map = () => 'broken'",
    "add_then": "Object.prototype.then = () => {}",
    "pin_global": "Object.defineProperty(globalThis, 'JSON', {value: null})",
    "freeze_global": "Object.freeze(globalThis)",
    "swap_prototype": "Object.setPrototypeOf(globalThis, null)",
    "declare_by_eval": "(0, eval)('var JSON = null; let Promise = null')",
}
STUCK = {
    "loop": "for (;;) {}",
    "join": 'return Array(2**32-1).join("")',
    "parse": "const text = JSON.stringify(Array(1e5).fill([1])); for (;;) JSON.parse(text)",
    "promises": "for (;;) { new Promise(() => { for (;;) {} }) }",
    "microtasks": "for (;;) await null",
    "regex": "return /(a+)+$/.test('a'.repeat(60) + 'b')",
    "never": "await new Promise(() => {})",
}
GREEDY = {
    "arrays": "const all = []; for (;;) all.push(new Array(1e5).fill(1))",
    "objects": "let list; for (;;) list = {list}",
    "buffer": "return new Uint8Array(2 ** 30).length",
    "late": "await rt.sleep(1); return new Uint8Array(2 ** 30).length",
}
# Each fits in the cap alone, but not beside another.
CAREFUL = """
    const held = new Uint8Array(7 << 20)
    await rt.sleep(100)
    try {
        const more = args.by == 'buffer' ? new Uint8Array(7 << 20) : JSON.parse(`[${'[],'.repeat(5e4)}1]`)
        return more.length < 2 * held.length
    } catch { return 'refused' }
"""
STEPS = """
    const [token, time] = [Math.random(), Date.now()]
    const first = await rt.call('post', {key: args.key, token, time})
    await rt.call('get', {key: `${args.key} waits`, after: `${args.key} go`})
    const second = await rt.call('post', {key: args.key, token, time})
    return {numbers: [first.number, second.number], token, time}
"""


@pytest.fixture(scope="module")
def server(serve_module, witness):
    tools = {name: tool(script) for name, script in (VANDALS | GREEDY).items()}
    tools |= {name: tool(script, timeout="400ms") for name, script in STUCK.items()}
    mark = "const o = {}; const was = o.mark; try {{ o.mark = 1 }} catch {{}}; return [was]"
    tools |= {f"mark_{index}": tool(mark.format(place)) for index, place in enumerate(SHARED)}
    tools |= {
        "healthy": tool("await Promise.resolve(); fresh = JSON.parse('[1]'); return fresh.map(n => n + 1)"),
        "own_global": tool("mine = args.n; await rt.sleep(20); return mine"),
        "kinds": tool("return args.names.filter(name => name in globalThis)"),
        "importing": tool("return await import('os')"),
        "recursing": tool("const f = () => f() + 1; f()"),
        "modest": tool("const held = new Uint8Array(10 << 20); await rt.sleep(100); return held.length"),
        "careful": tool(CAREFUL),
        "busy": tool("const end = Date.now() + 200; while (Date.now() < end) {}; return 'finished'"),
        "get": visit(),
        "post": visit(method="POST"),
        "steps": tool(STEPS, uses=["get", "post"]),
    }
    return serve_module({"limits": {"script_memory": "16MiB"}, "sources": witness.source, "tools": tools})


def workers(server):
    """The server's living child processes, all of which are script workers here."""
    found = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent = stat.read_text().rpartition(")")[2].split()[:2]
        except OSError:
            continue
        if int(parent) == server.process.pid and state != "Z":
            found.append((int(stat.parent.name), state))
    return found


@pytest.mark.parametrize("index", range(len(SHARED)), ids=SHARED)
def test_nothing_left_on_a_shared_object_reaches_a_later_call(server, index):
    assert [value(server.run(call(f"mark_{index}"))) for _ in range(2)] == [[None], [None]]


@pytest.mark.parametrize("name", VANDALS)
def test_damage_to_the_built_ins_reaches_no_other_call(server, name):
    assert contents(server.execute(call(name), call("healthy")))[1] == "[2]"
    assert value(server.run(call("healthy"))) == [2]


def test_interleaved_calls_each_keep_their_own_globals(server):
    assert contents(server.execute(*(call("own_global", n=n) for n in range(20)))) == [
        str(n) for n in range(20)
    ]


def test_there_is_no_way_to_files_network_or_environment(server):
    names = ["require", "process", "fetch", "std", "os", "Deno", "XMLHttpRequest", "WebAssembly", "JSON"]
    assert value(server.run(call("kinds", names=names))) == ["JSON"]
    assert server.run(call("importing"))["status"] == "error"


@pytest.mark.parametrize("name", STUCK)
def test_a_stuck_script_is_stopped_on_time_and_its_siblings_finish(server, name):
    answer = server.execute(call("own_global", n=1), call(name), call("healthy"))
    assert codes(answer) == [None, "timeout", None]
    assert contents(answer)[::2] == ["1", "[2]"]
    assert 400 <= answer["calls"][1]["duration_ms"] < 3000
    wait_for(lambda: all(state != "R" for _, state in workers(server)), 10)


@pytest.mark.parametrize("name", GREEDY)
def test_a_script_past_its_memory_fails_alone_and_is_told_the_limit(server, name):
    answer = server.execute(call("own_global", n=1), call(name), call("healthy"))
    assert codes(answer) == [None, "too_large", None]
    assert "limits.script_memory" in contents(answer)[1]


def test_the_memory_cap_is_for_each_call_and_not_for_their_sum(server):
    assert contents(server.execute(*(call("modest") for _ in range(4)))) == [str(10 << 20)] * 4


@pytest.mark.parametrize("by", ["buffer", "parse"])
def test_a_neighbours_memory_never_changes_what_a_script_does(server, by):
    assert contents(server.execute(call("careful", by=by), call("careful", by=by))) == ["true"] * 2


def test_endless_recursion_is_an_ordinary_error(server):
    assert server.run(call("recursing"))["error"]["type"] == "RangeError"


def test_long_computations_within_their_time_all_finish(server):
    assert contents(server.execute(*(call("busy") for _ in range(4)))) == ["finished"] * 4


@pytest.mark.parametrize("blow", ["join", "arrays", "freeze_global", "SIGKILL"])
def test_a_script_whose_worker_is_lost_midway_makes_each_nested_call_once(server, witness, key, blow):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(server.run, call("steps", key=key))
        wait_for(lambda: witness.count(f"{key} waits"))
        before = {pid for pid, _ in workers(server)}
        if blow == "SIGKILL":
            for pid in before:
                os.kill(pid, signal.SIGKILL)
        else:
            server.run(call(blow))
        wait_for(lambda: before - {pid for pid, _ in workers(server)})
        server.run(call("get", key=f"{key} go"))
        result = value(running.result())

    assert result["numbers"] == [1, 2]
    assert witness.count(f"{key} waits") == 1
    # Chance and the clock were read before the move, and must read the same after it.
    seen = [(float(request["token"]), int(request["time"])) for request in witness.requests[key]]
    assert seen == [(result["token"], result["time"])] * 2
