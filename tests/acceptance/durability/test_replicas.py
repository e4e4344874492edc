"""Two replicas on one database behave as one server."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import call, wait_for
from harness.durability import codes, config, http_tool, problem, transcript, unique


@pytest.fixture(scope="module")
def settings(upstream):
    tools = {
        "next": {
            "description": "Add one by reading and then replacing, which loses updates in a race.",
            "content": "{{ state.n | default(0) + 1 }}",
            "update": {"n": "{{ state.n | default(0) + 1 }}"},
        },
        "metered": http_tool("GET", rate_limit={"calls": 10, "per": "1m"}),
        "per_name": http_tool("GET", rate_limit={"calls": 2, "per": "1h", "by": "{{ args.name }}"}),
        "per_thread": http_tool("GET", rate_limit={"calls": 1, "per": "1h", "by": "thread"}),
        "brief": http_tool("GET", rate_limit={"calls": 1, "per": "500ms"}),
        "thrice": http_tool("GET", max_calls_per_thread=3),
        "twice_a_turn": http_tool("GET", max_calls_per_turn=2),
        "wrapper": {
            "description": "Call the capped tool.",
            "params": {"name": "string"},
            "uses": ["thrice"],
            "script": "return rt.call('thrice', args)",
        },
    }
    return config(upstream, tools, limits={"thread_wait": "2m"})


def spread(background, replicas, times, work):
    """Does `work(replica)` this many times at once, on each replica in turn."""
    return list(background.map(lambda number: work(replicas[number % 2]), range(times)))


def outcomes(answers):
    return Counter(code for answer in answers for code in codes(answer))


def test_200_concurrent_increments_through_two_replicas_give_exactly_200(replicas, thread):
    with ThreadPoolExecutor(200) as pool:
        answers = spread(pool, replicas, 200, lambda replica: replica.execute(call("next"), thread=thread))
    assert sorted(answer["changed"]["n"] for answer in answers) == list(range(1, 201))
    stored = replicas[0].http.get(f"/v1/threads/{thread}").json()
    assert (stored["state"]["n"], stored["version"], len(transcript(replicas[1], thread))) == (200, 200, 400)


def test_batches_that_write_and_batches_that_read_and_patches_all_take_turns(
    replicas, upstream, thread, background
):
    names = [unique() for _ in range(12)]

    def work(number):
        replica = replicas[number % 2]
        replica.execute(call("next"), call("charge", name=names[number]), thread=thread)
        replica.execute(call("next"), thread=thread)
        replica.http.patch(f"/v1/threads/{thread}/state", json={"update": {"count": 1}}).raise_for_status()

    list(background.map(work, range(12)))
    stored = replicas[0].http.get(f"/v1/threads/{thread}").json()
    assert (stored["state"]["n"], stored["state"]["count"], stored["version"]) == (24, 12, 36)
    assert [upstream.count(name) for name in names] == [1] * 12


def test_a_batch_waits_for_the_one_that_another_replica_runs(
    server, other, upstream, thread, name, background
):
    later = unique()
    with upstream.holding(name):
        first = background.submit(server.execute, call("charge", name=name), call("next"), thread=thread)
        upstream.wait(name)
        second = background.submit(other.execute, call("charge", name=later), call("next"), thread=thread)
        time.sleep(0.2)
        assert upstream.count(later) == 0
    assert (first.result()["changed"], second.result()["changed"]) == ({"n": 1}, {"n": 2})


def test_a_stale_expected_version_is_refused_before_anything_runs(server, other, upstream, thread, name):
    server.execute(call("count"), thread=thread, expected_version=0)
    stale = other.post_calls(call("charge", name=name), thread=thread, expected_version=0)
    problem(stale, 409, "version_mismatch")
    assert upstream.count(name) == 0
    assert other.execute(call("count"), thread=thread, expected_version=1)["thread"]["version"] == 2


@pytest.mark.parametrize("tool", ["look", "charge"])
def test_of_many_batches_that_expect_one_version_exactly_one_commits(
    replicas, thread, name, background, tool
):
    def post(replica):
        return replica.post_calls(call(tool, name=name), thread=thread, expected_version=0).status_code

    assert Counter(spread(background, replicas, 12, post)) == {200: 1, 409: 11}


def test_a_limit_of_10_a_minute_admits_exactly_10_over_two_replicas(replicas, upstream, name, background):
    answers = spread(background, replicas, 50, lambda replica: replica.execute(call("metered", name=name)))
    assert outcomes(answers) == {"success": 10, "rate_limited": 40}
    assert upstream.count(name) == 10
    refused = replicas[0].run(call("metered", name=name))
    assert refused["error"]["retryable"] and 0 < refused["error"]["retry_after_ms"] <= 60_001
    assert refused["content"].startswith("RETRY: ")


def test_a_window_refuses_the_later_siblings_and_each_key_has_its_own(server, name):
    answer = server.execute(*(call("per_name", name=one) for one in [name, name, name, unique()]))
    assert codes(answer) == ["success", "success", "rate_limited", "success"]


def test_a_window_by_thread_follows_the_thread_to_another_replica(server, other, thread, name):
    tries = [(server, thread), (other, thread), (other, unique())]
    answers = [replica.execute(call("per_thread", name=name), thread=one) for replica, one in tries]
    assert [codes(answer) for answer in answers] == [["success"], ["rate_limited"], ["success"]]


def test_a_window_opens_again_and_refused_calls_do_not_keep_it_shut(server, other, name):
    started = time.monotonic()
    assert server.run(call("brief", name=name))["status"] == "success"
    wait_for(lambda: other.run(call("brief", name=name))["status"] == "success")
    assert time.monotonic() - started >= 0.5


def test_a_cap_per_thread_holds_over_concurrent_batches(replicas, upstream, thread, name, background):
    answers = spread(
        background, replicas, 10, lambda one: one.execute(call("thrice", name=name), thread=thread)
    )
    assert outcomes(answers) == {"success": 3, "call_limit": 7}
    assert upstream.count(name) == 3


def test_a_cap_counts_siblings_and_nested_calls(server, other, upstream, thread, name):
    server.execute(call("wrapper", name=name), thread=thread)
    answer = other.execute(*(call("thrice", name=name) for _ in range(3)), thread=thread)
    assert codes(answer) == ["success", "success", "call_limit"]
    assert server.run(call("wrapper", name=name), thread=thread)["status"] == "error"
    assert upstream.count(name) == 3


def test_a_cap_holds_for_a_thread_that_is_only_named_in_a_header(replicas, thread, name, background):
    named = {"Toolyard-Thread": thread}
    answers = spread(
        background, replicas, 8, lambda one: one.execute(call("thrice", name=name), headers=named)
    )
    assert outcomes(answers) == {"success": 3, "call_limit": 5}


def test_a_user_message_starts_a_new_turn_with_a_fresh_cap(server, other, thread, name):
    def attempt(replica):
        return codes(replica.execute(call("twice_a_turn", name=name), thread=thread))[0]

    assert [attempt(server), attempt(other), attempt(server)] == ["success", "success", "call_limit"]
    question = {"messages": [{"role": "user", "content": "And now?"}]}
    server.http.post(f"/v1/threads/{thread}/messages", json=question).raise_for_status()
    assert attempt(other) == "success"


def test_replicas_that_start_together_on_empty_storage_all_come_up(
    serve, upstream, database, tmp_path, background
):
    def start(number):
        return serve(config(upstream), folder=tmp_path / str(number), database=database)

    for replica in background.map(start, range(5)):
        answer = replica.execute(call("count"), thread="shared")
    assert answer["changed"] == {"count": 5}


def test_running_tools_hold_no_database_connection(serve, upstream, database, background):
    server = serve(config(upstream, storage={"max_connections": 1}), database=database)
    names = [unique() for _ in range(10)]
    with upstream.holding(*names):
        answers = [background.submit(server.execute, call("charge", name=one), thread=one) for one in names]
        for name in names:
            upstream.wait(name)
        assert server.execute(call("count"), thread="bystander")["changed"] == {"count": 1}
    assert outcomes(answer.result() for answer in answers) == {"success": 10}
