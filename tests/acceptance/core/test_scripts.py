"""What a script can return, throw and read, and the ordinary JavaScript that must work."""

import json

import pytest

from harness import call, wait_for
from harness.core import tool, value

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="

RETURNS = {
    "text": ("return 'a \"b\"'", 'a "b"'),
    "object": ("return {b: 'é😀', a: [1.5, null]}", '{"b":"é😀","a":[1.5,null]}'),
    "empty_list": ("return []", "[]"),
    "nothing": ("let x = 1", "null"),
    "block_lookalike": ("return [{type: 'text', text: 'x'}]", '[{"type":"text","text":"x"}]'),
    "result_lookalike": ("return {content: 'x', update: {a: 1}}", '{"content":"x","update":{"a":1}}'),
    "nul": ("return 'a\\0b'", "a\0b"),
    "half_a_pair": ("return '😀'.slice(0, 1)", "\ufffd"),
    "trailing_comment": ("return 1 // done", "1"),
    "template_literal": ("const HOME = 2; return `${HOME}`", "2"),
}
ORDINARY = {
    "error_subclass": (
        "class E extends Error { constructor() { super('m'); this.name = 'E' } }; return [String(new E())]",
        ["E: m"],
    ),
    "old_style_class": (
        """function P() {}; P.prototype = Object.create(Array.prototype); P.prototype.constructor = P
        P.prototype.toString = () => 'p'; return [`${new P()}`, new P().constructor === P]""",
        ["p", True],
    ),
    "counting_words": (
        "const n = {}; for (const w of ['constructor', 'valueOf']) n[w] = 1; return n",
        {"constructor": 1, "valueOf": 1},
    ),
    "changing_an_error": (
        "const e = new Error(); e.message = 'm'; e.code = 1; return [e.message, e.code]",
        ["m", 1],
    ),
    "changing_args": ("args.list = [2, 1]; args.list.sort(); return args", {"list": [1, 2]}),
    "undeclared_variable": ("total = 1; await rt.sleep(1); total += 1; return total", 2),
    "private_fields": ("class C { #n = 1; static of() { return new C().#n } }; return C.of()", 1),
    "generators": ("function* g() { yield 1; yield 2 }; return g().map(n => n * 2).toArray()", [2, 4]),
    "async_iteration": ("async function* g() { yield 1 }; for await (const n of g()) return n", 1),
    "grouping": (
        "return Object.groupBy([1, 2, 3], n => n % 2 ? 'odd' : 'even')",
        {"odd": [1, 3], "even": [2]},
    ),
    "regex": ("return 'é-12'.match(/(?<l>\\p{L})-(?<n>\\d+)/u).groups", {"l": "é", "n": "12"}),
    "dates": (
        "class D extends Date {}; return [new D(2024, 1, 29), Date.now() > 1e12, new D() instanceof Date]",
        ["2024-02-29T00:00:00.000Z", True, True],
    ),
    "base64": ("return [btoa('hi'), atob('aGk=')]", ["aGk=", "hi"]),
    "cloning": (
        "const c = structuredClone({d: new Date(0), s: new Set([1])}); return [c.d.getTime(), c.s.has(1)]",
        [0, True],
    ),
    "deep_recursion": ("const f = n => n && 1 + f(n - 1); return f(500)", 500),
}
SCRIPTS = {
    "identity": "return args",
    "next_id": "return {kind: typeof args.id, next: args.id + 1n}",
    "mixing": "return args.id + 1",
    "throw_tool_error": "throw new ToolError('Try later.', {type: 'Busy', retryable: true})",
    "throw_range_error": "function inner() { throw new RangeError('too far') }; inner()",
    "throw_text": "throw 'plain'",
    "throw_bare": "throw new RangeError()",
    "circular": "const a = {}; a.a = a; return a",
    "rich": "return rt.result(args)",
    "runtime": "return [rt.state, rt.context, rt.callId, rt.threadId, rt.tools[0].name]",
    "tamper": "'use strict'; rt.state.cart.push(2)",
    "history": "return await rt.messages(args)",
    "progress": "rt.emit({step: 1}); await rt.sleep(5); rt.emit('two'); return 'done'",
    "logging": "console.log('seen by the operator', {n: 1}); return 'ok'",
}


@pytest.fixture(scope="module")
def server(serve_module):
    scripts = SCRIPTS | {name: script for name, (script, _) in (RETURNS | ORDINARY).items()}
    return serve_module({"tools": {name: tool(script) for name, script in scripts.items()}})


@pytest.mark.parametrize("name", RETURNS)
def test_a_string_is_the_content_and_anything_else_is_json(server, name):
    assert server.run(call(name))["content"] == RETURNS[name][1]


@pytest.mark.parametrize("name", ORDINARY)
def test_ordinary_code_works(server, name):
    assert value(server.run(call(name))) == ORDINARY[name][1]


def test_64_bit_integers_pass_through_exactly(server):
    args = {"ids": [2**53 + 1, 2**64 - 1, -(2**63)], "float": 0.1234567890123456, "text": "9007199254740993"}
    assert value(server.run(call("identity", **args))) == args


def test_a_big_integer_is_a_bigint_and_never_silently_rounded(server):
    assert value(server.run(call("next_id", id=2**53 + 1))) == {"kind": "bigint", "next": 2**53 + 2}
    assert server.run(call("mixing", id=2**53 + 1))["error"]["type"] == "TypeError"


def test_a_tool_error_carries_its_type_and_may_invite_a_retry(server):
    entry = server.run(call("throw_tool_error"))
    assert entry["content"] == "RETRY: Try later."
    assert entry["error"] == {
        "code": "tool_error",
        "type": "Busy",
        "message": "Try later.",
        "retryable": True,
    }


def test_any_other_exception_is_typed_by_its_name_and_has_no_stack(server):
    entry = server.run(call("throw_range_error"))
    assert (entry["content"], entry["error"]["type"]) == ("ERROR: too far", "RangeError")
    assert server.run(call("throw_text"))["content"] == "ERROR: plain"


def test_an_exception_with_no_message_still_tells_the_model_something(server):
    assert "RangeError" in server.run(call("throw_bare"))["content"]


def test_a_value_that_json_cannot_hold_is_an_error(server):
    assert "circular" in server.run(call("circular"))["error"]["message"]


def test_a_rich_result_splits_into_content_artifact_update_and_goto(server):
    answer = server.execute(call("rich", content={"n": 1}, artifact=[1], update={"seen": True}, goto="sales"))
    assert (answer["messages"][0]["content"], answer["messages"][0]["artifact"]) == ('{"n":1}', [1])
    assert (answer["changed"], answer["goto"]) == ({"seen": True}, ["sales"])


def test_media_blocks_reach_the_model_as_blocks(server):
    blocks = [
        {"type": "text", "text": "A dot."},
        {"type": "image", "base64": PIXEL, "mime_type": "image/png"},
    ]
    assert server.run(call("rich", blocks=blocks))["content"] == blocks
    as_text = server.run(call("rich", blocks=blocks), format="openai")["content"]
    assert "A dot." in as_text and "image/png" in as_text and PIXEL not in as_text


@pytest.mark.parametrize(
    "fields",
    [
        {"contnet": "x"},
        {"update": [1]},
        {"goto": 1},
        {"blocks": [{"type": "video"}]},
        {"blocks": [{"type": "image", "base64": "not base64!", "mime_type": "image/png"}]},
    ],
)
def test_a_malformed_rich_result_is_invalid_output(server, fields):
    assert server.run(call("rich", **fields))["error"]["code"] == "invalid_output"


def test_rt_gives_state_context_ids_and_tools(server):
    one = call("runtime")
    entry = server.run(one, thread="data", state={"n": 2**60}, context={"plan": "pro"})
    assert value(entry) == [{"n": 2**60}, {"plan": "pro"}, one["id"], "data", "identity"]


def test_rt_state_is_read_only(server):
    assert server.run(call("tamper"), state={"cart": [1]})["error"]["type"] == "TypeError"


def test_rt_messages_gives_the_thread_up_to_the_message_that_made_the_call(server):
    said = [{"type": "human", "content": text} for text in ("one", "two")]
    server.http.post("/v1/threads/talk/messages", json={"messages": said}).raise_for_status()
    one = call("history", last=2)
    earlier, own = value(server.run(one, thread="talk"))
    assert (earlier["content"], own["tool_calls"][0]["id"]) == ("two", one["id"])


def test_rt_messages_gives_the_posted_conversation_where_there_is_no_thread(server):
    posted = [
        {"type": "human", "content": "hi"},
        {"type": "ai", "content": "", "tool_calls": [call("history")]},
    ]
    answer = server.http.post("/v1/execute", json={"messages": posted}).json()
    assert json.loads(answer["messages"][0]["content"]) == posted


def test_rt_emit_streams_progress_before_the_result(server):
    text = server.post_calls(call("progress"), headers={"Accept": "text/event-stream"}).text
    events = [line.removeprefix("event:").strip() for line in text.splitlines() if line.startswith("event:")]
    assert events == ["started", "progress", "progress", "result", "done"]
    assert text.index('{"step":1}') < text.index('"two"')


def test_console_log_goes_to_the_server_log_and_not_to_the_model(server):
    assert server.run(call("logging"))["content"] == "ok"
    assert wait_for(lambda: "seen by the operator" in server.log)
