"""What counts as a retry, with a key and without."""

import json
from concurrent.futures import wait

import pytest

from harness import call
from harness.durability import ai, codes, config, contents, keyed, problem, transcript, unique


@pytest.fixture(params=["on a thread", "without a thread"])
def where(request, thread):
    return thread if request.param == "on a thread" else None


def post_message(server, thread, message):
    response = server.http.post(f"/v1/threads/{thread}/execute", json={"message": message})
    assert response.status_code == 200, response.text
    return response


@pytest.mark.parametrize("tool", ["look", "put", "charge"])
def test_a_finished_batch_is_replayed_byte_for_byte_by_any_replica(
    server, other, upstream, where, name, tool
):
    calls, key = [call(tool, name=name), call("echo", text="é \0 \U0001f600"), call("count")], keyed()
    first = server.post_calls(*calls, thread=where, headers=key)
    again = other.post_calls(*calls, thread=where, headers=key)
    assert (first.status_code, again.status_code, again.content) == (200, 200, first.content)
    assert (first.headers.get("Idempotent-Replayed"), again.headers["Idempotent-Replayed"]) == (None, "true")
    assert upstream.count(name) == 1


def test_a_replay_gives_the_old_answer_and_leaves_a_thread_that_has_moved_on_alone(server, thread):
    calls, key = [call("count")], keyed()
    first = server.execute(*calls, thread=thread, headers=key, expected_version=0)
    server.execute(call("count"), thread=thread)
    assert server.execute(*calls, thread=thread, headers=key, expected_version=0) == first
    assert server.http.get(f"/v1/threads/{thread}").json()["state"]["count"] == 2


def test_a_large_changed_value_is_replayed_as_it_was_then(server, other, thread):
    def patch(update, **fields):
        server.http.patch(f"/v1/threads/{thread}/state", json={"update": update, **fields}).raise_for_status()

    patch({"notes": [{"z": 1.0, "a": "é" * 5000}]})
    calls, options = [call("count")], {"headers": keyed(), "state": {"notes": [{"y": 2, "b": [1e300]}]}}
    first = server.post_calls(*calls, thread=thread, **options)
    assert len(first.json()["changed"]["notes"]) == 2
    for _ in "at that version", "at a later one":
        assert other.post_calls(*calls, thread=thread, **options).content == first.content
        assert other.http.get(f"/v1/batches/{first.json()['id']}").content == first.content
        (listed,) = other.http.get("/v1/batches", params={"thread": thread}).json()["batches"]
        assert listed == {field: value for field, value in first.json().items() if field != "changed"}
        patch({"notes": []}, overwrite=True)


def test_a_running_batch_is_joined_from_either_replica(replicas, upstream, where, name, background):
    calls, key = [call("charge", name=name)], keyed()
    with upstream.holding(name):
        posts = [background.submit(one.post_calls, *calls, thread=where, headers=key) for one in replicas * 6]
        upstream.wait(name)
    responses = [post.result() for post in posts]
    assert {(response.status_code, response.content) for response in responses} == {
        (200, responses[0].content)
    }
    assert contents(responses[0].json()) == [f"{name} #1"]
    assert upstream.count(name) == 1


def test_racing_copies_of_a_batch_that_only_reads_are_committed_once(replicas, thread, background):
    calls, key = [call("count")], keyed()
    answers = list(background.map(lambda one: one.execute(*calls, thread=thread, headers=key), replicas * 6))
    assert all(answer == answers[0] for answer in answers)
    assert len(transcript(replicas[0], thread)) == 2


def test_a_key_with_another_body_is_refused_while_running_and_afterwards(
    server, other, upstream, where, name, background
):
    one, key, different = call("charge", name=name), keyed(), unique()
    with upstream.holding(name):
        first = background.submit(server.execute, one, thread=where, headers=key)
        upstream.wait(name)
        changed = one | {"args": {"name": different}}
        problem(other.post_calls(changed, thread=where, headers=key), 422, "idempotency_mismatch")
    first.result()
    problem(other.post_calls(one, thread=where, headers=key, context={"a": 1}), 422, "idempotency_mismatch")
    assert (upstream.count(name), upstream.count(different)) == (1, 0)


def test_white_space_does_not_make_a_body_different(server, name):
    body, key = {"tool_calls": [call("charge", name=name)]}, keyed()
    first = server.http.post("/v1/execute", content=json.dumps(body), headers=key)
    assert (
        server.http.post("/v1/execute", content=json.dumps(body, indent=2), headers=key).json()
        == first.json()
    )


def test_a_key_belongs_to_its_thread(server, upstream, name):
    calls, key = [call("charge", name=name)], keyed()
    for thread in unique(), unique(), None:
        server.execute(*calls, thread=thread, headers=key)
    assert len(set(upstream.keys(name))) == 3


def test_a_key_belongs_to_its_tenant(serve, settings, upstream, name):
    keys = [{"name": tenant, "key": f"{tenant}-0123456789abcdef", "tenant": tenant} for tenant in ["a", "b"]]
    server, calls = serve(settings | {"auth": {"keys": keys}}), [call("charge", name=name)]
    callers = [keyed("same") | {"Authorization": f"Bearer {one['key']}"} for one in keys]
    first, second = (server.execute(*calls, thread="same", headers=caller) for caller in callers)
    assert contents(first) + contents(second) == [f"{name} #1", f"{name} #2"]
    for method, path in ("GET", ""), ("POST", "/cancel"):
        foreign = server.http.request(method, f"/v1/batches/{first['id']}{path}", headers=callers[1])
        problem(foreign, 404, "not_found")


def test_a_refused_request_does_not_use_up_its_key(server, thread):
    key = keyed()
    problem(
        server.post_calls(call("count"), thread=thread, headers=key, expected_version=3),
        409,
        "version_mismatch",
    )
    assert codes(server.execute(call("count"), thread=thread, headers=key)) == ["success"]


def test_a_single_call_is_replayed_too(server, other, upstream, name):
    key = keyed()
    first, again = (
        one.http.post("/v1/tools/charge", json={"name": name}, headers=key) for one in (server, other)
    )
    assert (again.content, again.headers["Idempotent-Replayed"], upstream.count(name)) == (
        first.content,
        "true",
        1,
    )


def test_a_raised_error_is_replayed_and_joins_the_thread_only_after_a_write(server, upstream, thread, name):
    server.execute(call("count"), thread=thread)
    problem(
        server.post_calls(call("count"), call("echo"), thread=thread, on_error="raise"), 424, "tool_failed"
    )
    assert len(transcript(server, thread)) == 2

    calls, options = [call("charge", name=name), call("echo")], {"headers": keyed(), "on_error": "raise"}
    first, again = (server.post_calls(*calls, thread=thread, **options) for _ in range(2))
    assert codes(problem(again, 424, "tool_failed")) == ["success", "invalid_arguments"]
    assert (again.content, upstream.count(name), len(transcript(server, thread))) == (first.content, 1, 5)


def test_without_a_key_the_latest_message_sent_again_is_a_retry(server, other, upstream, thread, name):
    message = ai(call("charge", name=name), id="m1")
    first, again = post_message(server, thread, message), post_message(other, thread, message)
    assert (again.content, again.headers["Idempotent-Replayed"]) == (first.content, "true")
    assert (upstream.count(name), len(transcript(server, thread))) == (1, 2)


def test_without_a_key_copies_of_a_running_message_join_it(replicas, upstream, thread, name, background):
    message = ai(call("charge", name=name), id="m1")
    with upstream.holding(name):
        posts = [background.submit(post_message, one, thread, message) for one in replicas * 3]
        upstream.wait(name)
    assert len({post.result().content for post in posts}) == upstream.count(name) == 1


@pytest.mark.parametrize("ids", [(None, None), ("", ""), ("m1", "m2")])
def test_without_a_key_the_same_calls_run_again_unless_the_message_id_is_the_same(
    server, upstream, thread, name, ids
):
    calls = [call("charge", name=name)]
    for one in ids:
        post_message(server, thread, ai(*calls, id=one))
    assert (upstream.count(name), len(transcript(server, thread))) == (2, 4)


def test_without_a_key_the_same_message_id_with_other_calls_runs(server, upstream, thread):
    names = [unique(), unique()]
    for name in names:
        post_message(server, thread, ai(call("charge", name=name) | {"id": "c"}, id="m1"))
    assert [upstream.count(name) for name in names] == [1, 1]
    assert len(transcript(server, thread)) == 4


def test_without_a_key_a_message_runs_again_once_the_thread_has_changed(server, upstream, thread, name):
    message = ai(call("charge", name=name), id="m1")
    post_message(server, thread, message)
    server.http.patch(f"/v1/threads/{thread}/state", json={"update": {"count": 1}}).raise_for_status()
    assert contents(post_message(server, thread, message).json()) == [f"{name} #2"]


def test_without_a_key_or_a_thread_nothing_is_a_retry(server, upstream, name):
    body = {"message": ai(call("charge", name=name), id="m1")}
    for _ in range(2):
        server.http.post("/v1/execute", json=body).raise_for_status()
    assert upstream.count(name) == 2


def test_a_retry_of_a_batch_that_was_still_in_line_joins_it_and_is_not_refused(
    serve, upstream, thread, background
):
    server = serve(config(upstream, limits={"thread_wait": "3s"}))
    ahead, slow, key = unique(), unique(), keyed()
    calls = [call("charge", name=slow)]
    with upstream.holding(slow):
        with upstream.holding(ahead):
            background.submit(server.execute, call("charge", name=ahead), thread=thread)
            upstream.wait(ahead)
            copies = [background.submit(server.execute, *calls, thread=thread, headers=key) for _ in range(2)]
            assert not wait(copies, 0.5).done
        upstream.wait(slow)
        assert not wait(copies, 3.5).done
    assert copies[0].result() == copies[1].result()
    assert upstream.count(slow) == 1
