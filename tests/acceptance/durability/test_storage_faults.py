"""Storage goes away, fills up, or does not say what became of a commit."""

import contextlib
import resource
import signal

import psycopg
import pytest

from harness import call, wait_for
from harness.durability import (
    ASYNC,
    Proxy,
    codes,
    config,
    contents,
    http_tool,
    keyed,
    problem,
    transcript,
    unique,
)


@pytest.fixture(scope="module")
def settings(upstream):
    tools = {
        "metered": http_tool("GET", rate_limit={"calls": 1000, "per": "1m"}),
        "queued": http_tool("POST", concurrent=False),
    }
    return config(upstream, tools, storage={"lease": "2m"})


@pytest.fixture(scope="module")
def proxy(postgres):
    with contextlib.closing(Proxy(postgres.new_database())) as running:
        yield running


@pytest.fixture(scope="module")
def proxied(serve_module, settings, proxy):
    return serve_module(settings, database=proxy.url)


@pytest.fixture
def server(proxied, proxy):
    yield proxied
    proxy.mend()
    wait_for(lambda: proxied.http.get("/readyz").is_success)


def test_while_storage_is_down_only_what_needs_it_is_refused(server, proxy, upstream, thread, name):
    proxy.cut()
    for options in {"thread": thread}, {"headers": keyed()}:
        refusal = problem(server.post_calls(call("charge", name=name), **options), 503, "storage_unavailable")
        assert not refusal.get("may_have_run")
    problem(server.post_calls(call("refund", name=name)), 503, "storage_unavailable")
    for path in "/v1/threads", f"/v1/threads/{thread}", "/v1/batches":
        problem(server.http.get(path), 503, "storage_unavailable")
    assert codes(server.execute(call("metered", name=name), call("echo", text="hi"))) == [
        "unavailable",
        "success",
    ]
    assert upstream.count(name) == 0
    assert [server.http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]

    proxy.mend()
    assert (
        codes(server.execute(call("charge", name=name), call("metered", name=name), thread=thread))
        == ["success"] * 2
    )


def test_an_outage_after_a_write_says_so_starts_no_other_and_a_retry_resumes(
    server, proxy, upstream, thread, background
):
    started, unstarted, key = unique(), unique(), keyed()
    calls = [call("queued", name=started), call("queued", name=unstarted)]
    with upstream.holding(started):
        posted = background.submit(server.post_calls, *calls, thread=thread, headers=key)
        upstream.wait(started)
        proxy.cut()
    refusal = problem(posted.result(), 503, "storage_unavailable")
    assert (refusal["may_have_run"], upstream.count(unstarted)) == (True, 0)

    proxy.mend()
    answer = server.execute(*calls, thread=thread, headers=key)
    assert (answer["id"], codes(answer)) == (refusal["batch_id"], ["success", "success"])
    assert (upstream.count(started), upstream.count(unstarted)) == (1, 1)


def test_a_batch_that_only_read_is_not_acknowledged_unless_it_was_stored(
    server, proxy, upstream, thread, name, background
):
    with upstream.holding(name):
        posted = background.submit(server.post_calls, call("look", name=name), thread=thread)
        upstream.wait(name)
        proxy.cut()
    assert not problem(posted.result(), 503, "storage_unavailable").get("may_have_run")


def test_a_blip_while_a_tool_runs_goes_unnoticed(server, proxy, upstream, thread, name, background):
    with upstream.holding(name):
        answer = background.submit(server.execute, call("charge", name=name), thread=thread)
        upstream.wait(name)
        proxy.cut()
        proxy.mend()
    assert codes(answer.result()) == ["success"]


@pytest.mark.parametrize("lands", [True, False], ids=["its reply is lost", "it is lost"])
class TestALostCommit:
    @pytest.mark.parametrize("tool", ["look", "charge"])
    @pytest.mark.parametrize("commit", ["first", "last"])
    def test_of_a_batch_is_settled_by_the_server(
        self, server, proxy, upstream, thread, name, lands, tool, commit
    ):
        before = proxy.lost
        proxy.lose_commit(thread.encode() if commit == "first" else b"Counted.", lands=lands)
        answer = server.execute(call(tool, name=name), call("count"), thread=thread)
        assert (proxy.lost - before, contents(answer)) == (1, [f"{name} #1", "Counted."])
        assert (answer["changed"], len(transcript(server, thread))) == ({"count": 1}, 3)

    def test_of_a_patch_is_applied_once(self, server, proxy, thread, lands):
        before = proxy.lost
        proxy.lose_commit(thread.encode(), lands=lands)
        patched = server.http.patch(f"/v1/threads/{thread}/state", json={"update": {"count": 1}})
        assert (proxy.lost - before, patched.json()["state"]["count"]) == (1, 1)
        assert server.http.get(f"/v1/threads/{thread}").json()["version"] == 1

    def test_of_a_once_keys_result_does_not_lose_it(self, server, proxy, name, lands):
        before = proxy.lost
        proxy.lose_commit(f"{name} #1".encode(), lands=lands)
        results = [server.run(call("refund", name=name))["content"] for _ in range(2)]
        assert (proxy.lost - before, results) == (1, [f"{name} #1"] * 2)

    def test_that_cannot_be_settled_is_a_503_whose_retry_is_safe(
        self, server, proxy, upstream, thread, name, lands
    ):
        calls, key = [call("charge", name=name), call("count")], keyed()
        proxy.lose_commit(f"{name} #1".encode(), lands=lands, then_cut=True)
        refusal = problem(server.post_calls(*calls, thread=thread, headers=key), 503, "storage_unavailable")
        assert refusal["may_have_run"]
        proxy.mend()
        answer = server.execute(*calls, thread=thread, headers=key)
        assert codes(answer) == ["success", "success"]
        assert (answer["changed"], upstream.count(name), len(transcript(server, thread))) == (
            {"count": 1},
            1,
            3,
        )


def test_a_database_that_refuses_writes_gets_503_and_no_write_starts(
    serve, settings, postgres, upstream, name
):
    database = postgres.new_database()
    server = serve(settings, database=database)
    refuse = "create function refuse() returns trigger language plpgsql as $$begin raise disk_full; end$$"
    postgres.sql(database, refuse)
    postgres.sql(
        database, "create trigger no_room before insert on toolyard_batches execute function refuse()"
    )
    calls, key = [call("charge", name=name)], keyed()
    problem(server.post_calls(*calls, thread="t", headers=key), 503, "storage_unavailable")
    assert upstream.count(name) == 0

    postgres.sql(database, "drop trigger no_room on toolyard_batches")
    assert contents(server.execute(*calls, thread="t", headers=key)) == [f"{name} #1"]


def test_a_sqlite_file_that_cannot_grow_gets_503_and_recovers_when_it_can(serve, settings):
    # Ignored, the signal leaves a failed write, as on a full disk.
    server = serve(settings, preexec_fn=lambda: signal.signal(signal.SIGXFSZ, signal.SIG_IGN))
    before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1 << 20, before[1]))
    calls, stored = [call("echo", text="x" * 15_000), call("count")], 0
    while (response := server.post_calls(*calls, thread="t")).is_success and stored < 100:
        stored += 1
    problem(response, 503, "storage_unavailable")
    assert stored > 0

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
    assert server.execute(call("count"), thread="t")["changed"] == {"count": stored + 1}


def test_a_lease_that_lapsed_in_an_outage_is_not_taken_from_its_own_replica(
    serve, postgres, upstream, thread, name, background
):
    database = postgres.new_database()
    server, calls, key = (
        serve(config(upstream, storage={"lease": "2m"}), database=database),
        [call("charge", name=name)],
        keyed(),
    )
    with upstream.holding(name):
        first = background.submit(server.execute, *calls, thread=thread, headers=key)
        upstream.wait(name)
        postgres.sql(database, "update toolyard_batches set due_at = 0")
        retry = background.submit(server.execute, *calls, thread=thread, headers=key)
        with pytest.raises(TimeoutError):
            retry.result(0.5)
    assert codes(first.result()) == codes(retry.result()) == ["success"]


def test_a_retry_that_loses_storage_while_it_waits_names_the_batch(
    server, proxy, upstream, thread, name, background
):
    calls, key = [call("charge", name=name)], keyed()
    with upstream.holding(name):
        batch = server.post_calls(*calls, thread=thread, headers=key | ASYNC).json()["id"]
        upstream.wait(name)
        retry = background.submit(server.post_calls, *calls, thread=thread, headers=key)
        with pytest.raises(TimeoutError):
            retry.result(1)
        proxy.cut()
        refusal = problem(retry.result(), 503, "storage_unavailable")
    assert (refusal["batch_id"], refusal["may_have_run"]) == (batch, True)


def test_a_slow_read_that_holds_the_only_connection_does_not_block_its_own_lease(
    serve, postgres, upstream, thread, background
):
    database = postgres.new_database()
    search = {"description": "Search.", "script": "return rt.store.search([], {query: 'word'})"}
    server = serve(config(upstream, {"search": search}, storage={"max_connections": 1}), database=database)
    with psycopg.connect(database) as other:
        other.execute("lock table toolyard_words")
        answer = background.submit(server.execute, call("search"), thread=thread)
        with pytest.raises(TimeoutError):
            answer.result(0.5)
    assert contents(answer.result(8)) == ["[]"]
