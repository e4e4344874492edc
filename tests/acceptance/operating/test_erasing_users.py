"""After a user is erased, nothing of theirs is in any table or folder, and everyone else has all they had."""

import base64
import contextlib
import sys

import pytest

from harness import call, wait_for
from harness.durability import ASYNC, codes, keyed, problem
from harness.durability.waiting import body, comes_to, durable, waits
from harness.logins import KEY, query
from harness.logins.storage import dump
from harness.operating import NAMED, get, send_decisions, user
from harness.operations import Mock, bearer, log_lines

ANN, WORDS = "ann-zoë-4711", "hers-alone"
AS_ANN = user(ANN)
TOOLS = {
    "ticket": {"description": "Open one.", "params": NAMED | {"key": "string"}, "uses": ["charge"]}
    | {"once": {"key": "{{ args.key }}"}, "script": "await rt.call('charge', {name: args.key}); return args"},
    "note": {
        "description": "Note.",
        "params": NAMED,
        "content": "Ok.",
        "update": {"notes": ["{{ args.name }}"]},
    },
    "noting_job": durable("return rt.result({content: 'Ok.', update: {notes: [await rt.ask('What?')]}})")
    | {"background": True},
    "calling_back": durable("return (await rt.callback()).result"),
    "touch": {"description": "Touch.", "params": NAMED}
    | {"command": {"run": ["touch", "{{ args.name }}"], "source": "work"}},
}


class Site:
    def __init__(self, start, upstream, database, issuer, receiver):
        self.upstream, self.database, self.issuer = upstream, database, issuer
        oauth = dict.fromkeys(["authorize_url", "token_url", "return_url"], issuer.url)
        oauth |= {"client_id": "c", "revocation_url": f"{issuer.url}/revoke"}
        self.server = start(
            TOOLS,
            storage={"encryption_keys": [KEY], "record": "all"},
            sources={
                "upstream": {"kind": "http", "base_url": upstream.url},
                "work": {"kind": "files", "root": "work", "per": "thread"},
                "linked": {"kind": "http", "base_url": issuer.url, "oauth": oauth},
            },
            toolkits={"files": {"kind": "files", "source": "work"}},
            webhooks=[{"url": receiver.url, "secret": "whsec_" + base64.b64encode(b"k" * 32).decode()}],
        )
        self.http = self.server.http

    def erase(self, name=ANN, **params):
        response = self.http.delete(f"/v1/users/{name}", params=params)
        assert response.status_code == 204, response.text

    def put_item(self, namespace, text, headers=None):
        item = {"namespace": namespace, "key": text, "value": {"text": text}}
        body(self.http.put("/v1/store/items", json=item, headers=headers), 200)

    def namespaces(self, headers=None):
        return body(self.http.post("/v1/store/namespaces", json={}, headers=headers), 200)["namespaces"]

    def link(self, name, headers):
        login = {"source": "linked", "user": name}
        return body(self.http.post("/v1/connections", json=login, headers=headers), 200)["url"]

    def connect(self, name, headers):
        link = self.link(name, headers).removeprefix("https://toolyard.test")
        state = query(self.http.get(link).headers["location"])["state"]
        landed = self.http.get("/oauth/callback", params={"state": state, "code": "any"})
        confirmation = {"code": query(landed.headers["location"])["code"], "user": name}
        body(self.http.post("/v1/connections/confirm", json=confirmation, headers=headers), 200)

    def furnish(self, name, words, headers):
        """Gives a user one of everything."""
        server, mine = self.server, {"headers": headers, "context": {"user_id": name, "said": words}}

        def succeed(*calls, **options):
            answer = server.execute(*calls, **mine | options)
            assert set(codes(answer)) == {"success"}, answer
            return answer

        write = call("write_file", file_path=f"{words}.txt", content=words)
        succeed(call("note", name=words * 3000), write, call("job", name=words), thread=f"{words}-chat")
        body(self.http.post("/v1/threads/t/messages", json={"messages": [words]}, headers=headers), 200)
        body(self.http.put(f"/v1/threads/t/files/work/deep/{words}", content=words, headers=headers), 200)
        succeed(write, headers=headers | {"Toolyard-Thread": "only-named"})
        succeed(call("touch", name=words), headers=headers | {"Toolyard-Thread": "only-a-command"})
        succeed(call("echo", text=words))
        succeed(call("ticket", name=words * 300, key=f"key-{len(words)}"), headers=headers | keyed(words))
        succeed(call("noting_job", name=words), thread="busy")
        waits(server, call("wire", name=words), call("note", name=words), thread="gated", **mine)
        waits(server, call("locate", name=words), call("calling_back", name=words), **mine)
        for thread in ("lead", None):
            waits(server, call("task", agent="helper", description=words), thread=thread, **mine)
        self.put_item(["memories", name, "deep"], words, headers)
        self.connect(name, headers)
        self.link(name, headers)
        wait_for(lambda: not get(server, "/v1/batches", headers, status="running")["batches"])

    def belongings(self, headers):
        paths = ["threads", "batches", "calls", "threads/t/messages", "threads/t/files/work/deep"]
        named = headers | {"Toolyard-Thread": "only-named"}
        lists = [get(self.server, f"/v1/{path}", headers) for path in paths]
        return lists, self.server.run(call("ls"), headers=named)["content"]

    def traces(self, *texts):
        """The tables and files that hold any of these. Only the server's log is left out."""
        places = dump(self.database)
        for path in self.server.folder.rglob("*"):
            if path.suffix != ".log":
                with contextlib.suppress(FileNotFoundError):
                    content = path.read_bytes() if path.is_file() else b""
                    places[str(path.relative_to(self.server.folder))] = path.name.encode() + content
        return {place for place, held in places.items() if any(text.encode() in held for text in texts)}


@pytest.fixture
def site(start, upstream, database):
    with Mock(lambda _: (200, {"access_token": "a-token"})) as issuer, Mock(lambda _: (500, {})) as receiver:
        yield Site(start, upstream, database, issuer, receiver)


def test_their_id_and_words_are_in_no_table_and_no_folder(site):
    site.furnish(ANN, WORDS, AS_ANN)
    tables = "threads messages versions batches steps once items errands connections"
    assert site.traces(ANN, WORDS) >= {f"toolyard_{table}" for table in tables.split()}
    site.erase(namespace=["memories", ANN])
    assert site.traces(ANN, WORDS) == set()
    assert list((site.server.folder / "work").iterdir()) == []
    left = {table for table, values in dump(site.database).items() if values}
    assert left == {"toolyard_migrations", "toolyard_once"}
    assert [request.path for request in site.issuer.requests].count("/revoke") == 1
    assert site.upstream.count(WORDS) == 0
    (line,) = wait_for(lambda: log_lines(site.server, message="user erased"))
    assert (line["caller"], line["tenant"]) == ("owner", "acme")


def test_other_users_the_tenant_and_a_namesake_keep_everything(site):
    others = [(f"{ANN}2", "b", user(f"{ANN}2")), (ANN, "cc", user(ANN, "neighbour"))]
    others += [("backend", "ddd", bearer("owner"))]
    for name, words, headers in [(ANN, WORDS, AS_ANN), *others]:
        site.furnish(name, words, headers)
    before = [site.belongings(headers) for *_, headers in others]
    site.erase(namespace=["memories", ANN])
    assert site.traces(WORDS) == set()
    for (name, words, headers), (lists, files) in zip(others, before, strict=True):
        lists_now, files_now = site.belongings(headers)
        # Looking at the files was itself a batch.
        del lists_now[1]["batches"][0], lists_now[2]["calls"][0]
        assert (lists_now, files_now) == (lists, files)
        assert ["memories", name, "deep"] in site.namespaces(headers)
        assert len(get(site.server, "/v1/connections", headers, user=name)["connections"]) == 1
        assert (
            words * 300
            in site.server.run(call("ticket", key=f"key-{len(words)}"), headers=headers)["content"]
        )
        (gated,) = get(site.server, "/v1/batches", headers, thread="gated")["batches"]
        assert gated["id"].encode() in dump(site.database)["toolyard_errands"]
        body(send_decisions(site.server, gated, {"index": 0, "type": "approve"}, headers=headers), 200)


def test_a_once_key_stays_so_nothing_runs_again(site):
    site.server.execute(call("ticket", name=WORDS, key="k"), thread="t", headers=AS_ANN)
    site.erase()
    for headers in (AS_ANN, None):
        repeat = site.server.run(call("ticket", key="k"), headers=headers)
        assert (repeat["status"], "erased" in repeat["content"]) == ("success", True)
    assert site.upstream.count("k") == 1


def test_running_and_queued_batches_are_stopped_and_leave_nothing(site):
    detached = {"thread": "t", "headers": AS_ANN | ASYNC}
    with site.upstream.holding(WORDS):
        site.server.post_calls(call("refund", name=WORDS), **detached)
        site.upstream.wait(WORDS)
        body(site.server.post_calls(call("charge", name=f"{WORDS}-queued"), **detached), 202)
        site.erase()
    assert site.server.stop() == 0
    assert site.traces(ANN, WORDS) == set()
    assert site.upstream.count(WORDS) == 1


@pytest.mark.parametrize("thread", ["old", "new"])
def test_a_read_that_is_under_way_stores_nothing_afterwards(site, background, thread):
    site.server.execute(call("count"), thread="old", headers=AS_ANN)
    with site.upstream.holding(WORDS):
        read = background.submit(
            site.server.post_calls, call("look", name=WORDS), thread=thread, headers=AS_ANN
        )
        site.upstream.wait(WORDS)
        wait_for(lambda: get(site.server, "/v1/batches", AS_ANN, status="running")["batches"])
        site.erase()
    read.result()
    assert site.traces(ANN, WORDS) == set()


def test_their_python_session_is_ended(serve):
    server = serve(
        {"toolkits": {"python": {"kind": "kernel", "interpreter": sys.executable, "timeout": "1m"}}}
    )

    def run(code):
        return server.run(call("run_python", code=code), thread="t", headers=AS_ANN)["content"]

    run(f"kept = '{WORDS}'")
    assert WORDS in run("kept")
    assert server.http.delete(f"/v1/users/{ANN}").status_code == 204
    assert "NameError" in run("kept")


def test_a_thread_whose_only_batch_failed_leaves_no_id(site):
    calls = [call("charge", name="c"), call("fail")]
    assert site.server.post_calls(*calls, thread=WORDS, headers=AS_ANN, on_error="raise").status_code == 424
    site.erase()
    assert site.traces(ANN, WORDS) == set()


def test_more_threads_and_batches_than_a_page_are_all_erased(site, background):
    def run(number):
        thread = f"t{number}" if number < 120 else None
        site.server.execute(call("echo", text=WORDS), thread=thread, headers=AS_ANN)

    list(background.map(run, range(650)))
    site.erase()
    assert site.traces(ANN, WORDS) == set()


def test_a_jobs_update_that_only_mentions_the_user_is_still_applied(site):
    server, mention = site.server, {"tenant": "acme", "user": ANN}
    job = comes_to(server, server.run(call("noting_job"), thread="t")["job"], "waiting")
    gated = waits(server, call("wire", name="w"), thread="t")
    answers = [{"id": job["pending"][0]["id"], "result": mention}]
    body(site.http.post(f"/v1/batches/{job['id']}/answers", json={"answers": answers}), 200)
    site.erase()
    body(send_decisions(server, gated, {"index": 0, "type": "approve"}), 200)
    wait_for(lambda: get(server, "/v1/threads/t")["state"]["notes"] == [mention], 15)


def test_namespaces_are_named_by_segments_or_as_lists_and_only_those_go(site):
    for namespace in (["a", "ann"], ["a", "ann", "x"], ["a", "anna"], ["b", "ann"], ["c"], ["d"]):
        site.put_item(namespace, "text")
    site.erase("ann")
    assert len(site.namespaces()) == 6
    site.erase("ann", namespace=["a", "ann"])
    site.erase("ann", namespace=['["b", "ann"]', '["c"]'])
    assert site.namespaces() == [["a", "anna"], ["d"]]


def test_a_bad_request_erases_nothing(site):
    site.put_item(["a"], "text")
    site.server.execute(call("count"), thread="t", headers=user("ann"))
    for params in [{"namespace": n} for n in ("", "[]", '["a"', ['["a"]', "b"], ['["a"]', '[""]'])]:
        problem(site.http.delete("/v1/users/ann", params=params), 422, "invalid_request")
    problem(site.http.delete("/v1/users/ann", params={"namespaces": "a"}), 422, "invalid_request")
    problem(site.http.delete(f"/v1/users/{'x' * 300}", params={"namespace": "a"}), 422, "invalid_request")
    assert (site.namespaces(), get(site.server, "/v1/threads/t", user("ann"))["version"]) == ([["a"]], 1)


def test_a_thread_whose_only_batch_failed_is_erased_too(site):
    failing = {"tool_calls": [call("no_such_tool"), call("look")], "on_error": "raise"}
    keyed = AS_ANN | {"Idempotency-Key": "k"}
    assert site.http.post(f"/v1/threads/{WORDS}/execute", json=failing, headers=keyed).status_code == 424
    assert "toolyard_threads" in site.traces(WORDS)
    site.erase()
    assert site.traces(ANN, WORDS) == set()
