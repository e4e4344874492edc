"""Past each limit comes a refusal that names it, and the server goes on."""

import json

import pytest

from harness import call, wait_for
from harness.durability import ASYNC, ai, codes, config, http_tool, keyed, problem, unique

LIMITS = {
    "body": "64KiB",
    "calls_per_batch": 40,
    "result": "16KiB",
    "state": "8KiB",
    "script_memory": "16MiB",
    "process_memory": "128MiB",
    "call_depth": 2,
    "nested_calls": 5,
    "thread_wait": "200ms",
}


def script(body, *uses, **params):
    return {"description": "A script.", "script": body, "uses": list(uses), "params": params}


@pytest.fixture(scope="module")
def settings(upstream):
    allocate = "import json, sys; bytearray(json.load(sys.stdin)['args']['mib'] << 20); print('ok')"
    tools = {
        "long": script("return 'x'.repeat(args.size)", size="integer"),
        "fill": script("return rt.result({content: 'ok', update: {notes: ['x'.repeat(5000)]}})"),
        "hog": script("const all = []; for (;;) all.push(new Array(100000).fill(1))"),
        "allocate": {
            "description": "Take memory.",
            "params": {"mib": "integer"},
            "command": {"run": ["/usr/bin/python3", "-c", allocate]},
        },
        "depth_1": script("return rt.call('echo', {text: 'bottom'})", "echo"),
        "depth_2": script("return rt.call('depth_1', {})", "depth_1"),
        "depth_3": script("return rt.call('depth_2', {})", "depth_2"),
        "fan": script(
            "for (let i = 0; i < args.n; i++) await rt.call('echo', {text: 'a'})", "echo", n="integer"
        ),
        "waits": script("return rt.call('look', args)", "look", name="string"),
    }
    return config(upstream, tools, limits=LIMITS)


@pytest.fixture(scope="module")
def alone(serve_module, settings):
    return serve_module(settings)


def names_limit(response, status, code, limit):
    assert f"limits.{limit}" in problem(response, status, code)["detail"]


@pytest.mark.parametrize("send", [bytes, lambda body: iter([body])], ids=["with a length", "chunked"])
def test_a_body_may_be_as_large_as_its_limit_and_no_larger(alone, send):
    body = json.dumps({"tool_calls": [call("count")]}).encode()
    assert alone.http.post("/v1/execute", content=send(body.ljust(65536))).status_code == 200
    names_limit(alone.http.post("/v1/execute", content=send(body.ljust(65537))), 413, "too_large", "body")


def test_json_may_nest_128_deep_and_be_stored_and_no_deeper(alone, thread):
    def patch(depth):
        body = '{"update": {"deep": ' + "[" * (depth - 2) + "]" * (depth - 2) + "}}"
        return alone.http.patch(f"/v1/threads/{thread}/state", content=body)

    assert patch(128).status_code == 200
    assert alone.http.get(f"/v1/threads/{thread}/history").status_code == 200
    for depth in 129, 30_000:
        assert "128" in problem(patch(depth), 400, "malformed_json")["detail"]


def test_a_batch_with_too_many_calls_runs_none(alone, upstream, name):
    assert len(alone.execute(*[call("count")] * 40)["calls"]) == 40
    names_limit(alone.post_calls(*[call("look", name=name)] * 41), 413, "too_large", "calls_per_batch")
    assert upstream.count(name) == 0


@pytest.mark.parametrize(
    ("within", "past", "code", "limit"),
    [
        (call("long", size=16_000), call("long", size=17_000), "too_large", "result"),
        (call("fill"), call("fill"), "too_large", "state"),
        (call("long", size=1), call("hog"), "too_large", "script_memory"),
        (call("depth_2"), call("depth_3"), "call_limit", "call_depth"),
        (call("fan", n=5), call("fan", n=6), "call_limit", "nested_calls"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_call_past_a_limit_fails_alone_and_names_it(alone, within, past, code, limit):
    answer = alone.execute(within, past)
    assert codes(answer) == ["success", code]
    assert f"limits.{limit}" in answer["messages"][1]["content"]


def test_a_process_cannot_take_more_memory_than_its_limit(alone):
    assert codes(alone.execute(call("allocate", mib=16), call("allocate", mib=200))) == [
        "success",
        "tool_error",
    ]


def test_a_patch_cannot_take_the_state_past_its_limit_and_messages_do_not_count(alone, thread):
    path = f"/v1/threads/{thread}"
    alone.http.post(f"{path}/messages", json={"messages": ["x" * 20_000]}).raise_for_status()
    alone.http.patch(f"{path}/state", json={"update": {"a": "x" * 5000}}).raise_for_status()
    names_limit(
        alone.http.patch(f"{path}/state", json={"update": {"b": "x" * 5000}}), 413, "too_large", "state"
    )


def test_scripts_that_wait_block_no_worker(alone, upstream, name, background):
    with upstream.holding(name):
        waiting = background.submit(alone.execute, *[call("waits", name=name)] * 40)
        upstream.wait(name, 40)
        assert alone.run(call("long", size=2))["content"] == "xx"
    assert codes(waiting.result()) == ["success"] * 40


def test_ids_and_keys_take_256_bytes_and_no_more(alone):
    alone.execute(call("count"), thread="t" * 256, headers=keyed("k" * 256))
    for options in {"thread": "é" * 129}, {"headers": keyed("k" * 257)}:
        assert "256" in problem(alone.post_calls(call("count"), **options), 422, "invalid_request")["detail"]


def test_a_wait_for_a_thread_ends_in_409_but_a_retry_still_joins(replicas, upstream, thread, name):
    message, path = ai(call("charge", name=name), id="m1"), f"/v1/threads/{thread}"
    with upstream.holding(name):
        batch = replicas[0].http.post(f"{path}/execute", json=message, headers=ASYNC).json()["id"]
        for replica in replicas:
            names_limit(replica.post_calls(call("count"), thread=thread), 409, "thread_busy", "thread_wait")
            problem(replica.http.patch(f"{path}/state", json={"update": {"count": 1}}), 409, "thread_busy")
            assert replica.http.post(f"{path}/execute", json=message, headers=ASYNC).json().get("id") == batch


def test_a_batch_past_its_time_is_committed_with_a_result_for_every_call(serve, upstream, name):
    tools = {"queued": http_tool("POST", concurrent=False)}
    server = serve(config(upstream, tools, limits={"batch_timeout": "1500ms"}))
    with upstream.holding(name):
        calls = [call("count"), call("look", name=name), call("queued", name=name), call("queued", name=name)]
        answer = server.execute(*calls, thread="t")
    assert (codes(answer), answer["changed"]) == (
        ["success", "timeout", "outcome_unknown", "timeout"],
        {"count": 1},
    )
    assert "limits.batch_timeout" in answer["messages"][1]["content"]


def test_a_full_server_refuses_batches_answers_probes_and_recovers(serve, upstream, name):
    server = serve(config(upstream, limits={"batches_in_flight": 4}))
    with upstream.holding(name):
        for _ in range(4):
            server.post_calls(call("look", name=name), headers=ASYNC).raise_for_status()
        names_limit(server.post_calls(call("count")), 503, "overloaded", "batches_in_flight")
        assert server.http.get("/healthz").is_success and server.http.get("/v1/batches").is_success
    wait_for(lambda: server.post_calls(call("count")).is_success)


def test_one_thread_cannot_take_every_place(serve, upstream, name, background):
    server = serve(config(upstream, limits={"batches_in_flight": 4}))
    with upstream.holding(name):
        posts = [
            background.submit(server.post_calls, call("charge", name=name), thread="hot") for _ in range(6)
        ]
        wait_for(lambda: sum(post.done() for post in posts) == 4)
        server.execute(call("count"), thread="quiet")
    assert sorted(post.result().status_code for post in posts) == [200] * 2 + [503] * 4


@pytest.mark.parametrize(("limit", "value"), [("batches_in_flight", 4), ("bytes_in_flight", "40KiB")])
def test_one_tenant_cannot_take_all_the_room(serve, upstream, name, limit, value):
    keys = [{"name": tenant, "key": unique(tenant) * 2, "tenant": tenant} for tenant in ["loud", "quiet"]]
    server = serve(config(upstream, limits={"body": "10KiB", limit: value}, auth={"keys": keys}))
    loud, quiet = (ASYNC | {"Authorization": f"Bearer {one['key']}"} for one in keys)

    def post(headers):
        return server.post_calls(call("look", name=name), context={"padding": "x" * 10_000}, headers=headers)

    with upstream.holding(name):
        assert [post(loud).status_code for _ in range(3)] == [202] * 3
        names_limit(post(loud), 503, "overloaded", limit)
        assert post(quiet).status_code == 202
        names_limit(post(quiet), 503, "overloaded", limit)
    wait_for(lambda: post(loud).is_success)
