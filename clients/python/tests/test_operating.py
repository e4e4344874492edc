"""The history of calls, erasing, `once` keys, and ids in any script."""

import datetime
import time

import httpx
import pytest

from harness import call
from toolyard import APIError, Toolyard

HOUR = datetime.timedelta(hours=1)


@pytest.fixture
def own(connect, server, name):
    return connect(server.url, user=name)


def test_the_history_of_calls_is_filtered_and_summed_up(own):
    batch = own.execute(tool_calls=[call("add", a=1, b=2), call("fail")])
    for since in ("1h", HOUR, datetime.datetime.now() - HOUR, datetime.date(2020, 1, 1)):
        [failed] = own.call_history.list(status="error", code="tool_error", since=since)
        assert (failed["name"], failed["batch_id"]) == ("fail", batch["id"])
    assert [each["args"] for each in own.call_history.list(tool="add")] == [{"a": 1, "b": 2}]
    assert list(own.call_history.list(until=HOUR)) == []

    tools = {each["name"]: each for each in own.call_history.stats(since=HOUR, step=HOUR / 6)["tools"]}
    assert (tools["fail"]["codes"], len(tools["add"]["series"])) == ({"tool_error": 1}, 1)


def test_threads_are_found_by_prefix_newest_first(own):
    for id in ("a1", "b1", "a2"):
        own.thread(id).update_state({})
        time.sleep(0.005)
    assert [each["id"] for each in own.threads(order="updated", prefix="a")] == ["a2", "a1"]


def test_an_approver_finds_a_users_call_and_a_bad_edit_leaves_it_waiting(yard, own, name):
    id = own.execute(tool_calls=[call("refund", account=name, amount=1)])["id"]
    assert {each["id"]: each.get("user") for each in yard.batches.list(status="waiting", users="all")}[
        id
    ] == name

    def edit(amount):
        decision = {"index": 0, "type": "edit", "args": {"account": name, "amount": amount}}
        return own.batches.decide(id, [decision], check_edits=True)

    with pytest.raises(APIError, match="422"):
        edit("lots")
    assert edit(2)["calls"][0]["decision"]["args"]["amount"] == 2


def test_a_user_is_erased_with_the_namespaces_that_are_named(yard, connect, server, name):
    user = f"田中/{name}"
    own = connect(server.url, user=user)
    own.thread("t").update_state({})
    for last in ("a", "b", "kept"):
        yard.store.put([user, last], "k", last)
    with pytest.raises(TypeError, match="list of segments"):
        yard.users.erase(user, namespaces=[user, "a"])

    yard.users.erase(user, namespaces=[[user, "a"], [user, "b"]])
    assert list(own.threads()) == []
    assert [item["value"] for item in yard.store.search([user])["items"]] == ["kept"]
    yard.users.erase(user)


def test_a_freed_once_key_lets_its_call_run_again(connect, serve):
    once = {"key": "k", "for": "1h"}
    pay = {"description": "Pay.", "effect": "write", "once": once, "script": "return Math.random()"}
    yard = connect(serve({"tools": {"pay": pay}}).url, api_key="")
    first = yard.tools.call("pay")["content"]
    assert first in yard.tools.call("pay")["content"]

    [key] = yard.once.list(tool="pay")
    yard.once.free(key["id"])
    assert first not in yard.tools.call("pay")["content"]


@pytest.mark.parametrize("user", ["zoë", "田中"])
def test_any_text_is_a_user_a_threads_id_and_an_idempotency_key(yard, connect, server, name, user):
    own = connect(server.url, user=user + name)
    for id in ("-", ".", "..", "...", "ünï 名前"):
        thread, request = (
            own.thread(id),
            {"tool_calls": [call("note", text=id)], "idempotency_key": f"鍵 {id}"},
        )
        assert thread.execute(**request)["id"] == thread.execute(**request)["id"]
        assert thread.get(version=1)["state"] == {"notes": [id]}
        thread.files("work").write("a.txt", f"<{id}>")
        assert f"<{id}>" in own.tools.call("read_file", {"file_path": "a.txt"}, thread_id=id)["content"]
    own.thread("..").delete()
    assert {each["id"] for each in own.threads()} == {"-", ".", "...", "ünï 名前"}
    assert user + name in [each["user"] for each in yard.call_history.list(users="all", thread=".")]


def test_no_dots_are_left_in_the_path_for_a_proxy_to_resolve():
    echo = httpx.MockTransport(
        lambda request: httpx.Response(200, json={"id": request.url.raw_path.decode()})
    )
    yard = Toolyard(http_client=httpx.Client(transport=echo))
    assert yard.thread("..").update_state({})["id"] == "/v1/threads/-/state?id=.."
