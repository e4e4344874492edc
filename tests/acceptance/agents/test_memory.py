"""The store as tools reach it, by `rt.store` and the `memory` toolkit; and the `todos` toolkit."""

import json

import pytest

from harness import call
from harness.agents import Store, Thread, body, codes, contents, new_id

CONFIG = """
toolkits:
  memory: {kind: memory, namespace: [memories, "{{ context.user_id }}"]}
  shared: {kind: memory, namespace: [shared], prefix: team_, only: [recall]}
  todos: {kind: todos}
tools:
  writer:
    description: Use the store.
    params: &params {method: string, with: array}
    uses: [store]
    script: &script "return {got: await rt.store[args.method](...args.with)}"
  reader: {description: Read the store., params: *params, script: *script}
"""


@pytest.fixture(scope="module")
def server(serve_module, module_database):
    return serve_module(CONFIG, database=module_database)


def attempt(server, tool, method, *args):
    return server.run(call(tool, method=method, **{"with": args}))


def use(server, tool, method, *args):
    entry = attempt(server, tool, method, *args)
    assert entry["status"] == "success", entry
    return json.loads(entry["content"])["got"]


def test_scripts_and_the_routes_share_one_store(server):
    store, namespace = Store(server), [new_id(), "prefs"]
    use(server, "writer", "put", namespace, "tea", {"text": "green tea", "cups": 2})
    store.put(namespace, "more", {"text": "black tea", "cups": 10})
    assert use(server, "reader", "get", namespace, "tea") == body(store.get(namespace, "tea"))

    search = {"query": "tea", "filter": {"cups": {"$gt": 9}}, "limit": 1}
    assert [item["key"] for item in use(server, "reader", "search", namespace[:1], search)] == ["more"]

    assert [use(server, "writer", "delete", namespace, "tea") for _ in range(2)] == [True, False]
    assert use(server, "reader", "get", namespace, "tea") is None


def test_a_script_can_give_an_item_a_ttl(server):
    namespace = [new_id()]
    use(server, "writer", "put", namespace, "k", {}, {"ttl": "1h"})
    assert "expires_at" in body(Store(server).get(namespace, "k"))


def test_writing_needs_uses_store(server):
    store, namespace = Store(server), [new_id()]
    item = store.put(namespace, "k", {"n": 1})
    for method, *more in [("put", {"n": 2}), ("delete",)]:
        refused = attempt(server, "reader", method, namespace, "k", *more)
        assert refused["error"]["code"] == "denied" and "uses" in refused["content"]
    assert body(store.get(namespace, "k")) == item


def test_a_bad_store_request_is_the_calls_own_error(server):
    entry = attempt(server, "writer", "put", [], "k", {})
    assert entry["error"]["code"] == "tool_error" and "namespace" in entry["content"]


def test_a_memory_outlives_its_thread_and_is_its_users_own(server):
    thread, ana, ben = Thread(server), {"user_id": new_id()}, {"user_id": new_id()}
    facts = {"food": "Is allergic to peanuts", "home": "Lives in Lisbon"}
    thread.execute(*(call("remember", key=key, text=text) for key, text in facts.items()), context=ana)
    assert server.http.delete(thread.path).is_success

    def recall(context, **args):
        return json.loads(contents(Thread(server).execute(call("recall", **args), context=context))[0])

    assert recall(ana, query="peanut") == [{"key": "food", "text": facts["food"]}]
    assert (len(recall(ana)), len(recall(ana, limit=1))) == (2, 1)
    assert recall(ben, query="peanut") == recall(ben) == []
    assert sorted(Store(server).keys(["memories", ana["user_id"]])) == ["food", "home"]


def test_remembering_again_replaces_and_forgetting_removes(server):
    context = {"user_id": new_id()}

    def run(name, **args):
        return server.run(call(name, **args), context=context)["content"]

    run("remember", key="home", text="Lives in Lisbon")
    run("remember", key="home", text="Lives in Porto")
    assert json.loads(run("recall", query="lives")) == [{"key": "home", "text": "Lives in Porto"}]
    assert run("forget", key="home").startswith("Forgot")
    assert run("forget", key="home").startswith("Nothing")
    assert run("recall") == "[]"


@pytest.mark.parametrize("context", [{}, {"user_id": None}, {"user_id": ""}])
def test_a_caller_with_no_user_reaches_nobodys_memories(server, context):
    answer = server.execute(call("remember", key="k", text="t"), call("recall"), context=context)
    assert [entry["status"] for entry in answer["calls"]] == ["error", "error"]
    assert context or codes(answer) == ["denied", "denied"]


def test_a_toolkit_can_offer_recall_alone_under_a_prefix(server):
    Store(server).put(["shared"], "hours", {"text": "Open until six"})
    answer = server.execute(call("team_recall", query="open"), call("team_forget", key="hours"))
    assert "Open until six" in contents(answer)[0]
    assert codes(answer) == [None, "unknown_tool"]


def test_each_todo_list_replaces_the_last(server):
    thread, done = Thread(server), {"content": "Pack", "status": "completed"}
    first = thread.execute(call("write_todos", todos=[{"content": "Pack"}, {"content": "Go"}]))
    assert [todo["status"] for todo in first["changed"]["todos"]] == ["pending", "pending"]
    thread.execute(call("write_todos", todos=[done]))
    assert thread.read()["state"] == {"todos": [done]}


def test_a_bad_todo_list_and_a_second_one_in_the_batch_are_refused(server):
    lists = [[{"content": "A", "status": "maybe"}], [{"content": "B"}], [{"content": "C"}]]
    answer = server.execute(*(call("write_todos", todos=todos) for todos in lists))
    assert codes(answer) == ["invalid_arguments", None, "state_conflict"]
    assert answer["changed"] == {"todos": [{"content": "B", "status": "pending"}]}
