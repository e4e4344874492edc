"""Finding a thread by when it changed and how its id begins, and reaching one whose id is dots."""

import time

import pytest

from harness import call
from harness.durability import problem
from harness.operating import every, get, user


def ids(server, **params):
    return [thread["id"] for thread in every(server, "/v1/threads", **params)]


def touch(server, *threads):
    for thread in threads:
        server.execute(call("count"), thread=thread.replace("%", "%25"))
        time.sleep(0.003)


def test_order_updated_is_newest_first_after_any_kind_of_write(server):
    touch(server, *"cadbe")
    server.execute(call("count"), thread="anns", headers=user("ann"))
    assert (ids(server, order="updated"), ids(server)) == (list("ebdac"), list("abcde"))
    server.http.patch("/v1/threads/a/state", json={"update": {"count": 1}}).raise_for_status()
    time.sleep(0.003)
    server.http.post("/v1/threads/c/messages", json={"messages": ["Hello."]}).raise_for_status()
    for limit in (1, 2, 100):
        assert ids(server, order="updated", limit=limit) == list("caebd")


def test_threads_written_at_once_are_each_on_one_page(server, background):
    threads = [f"t{number:02}" for number in range(60)]
    list(background.map(lambda thread: touch(server, thread), threads))
    listed = every(server, "/v1/threads", order="updated", limit=3)
    assert sorted(thread["id"] for thread in listed) == threads
    times = [thread["updated_at"] for thread in listed]
    assert times == sorted(times, reverse=True)


def test_a_prefix_is_plain_text_in_either_order(server):
    touch(server, "a_1", "ab", "a", "A", "a%", "a田", "b")
    assert ids(server, prefix="a", limit=2) == ["a", "a%", "a_1", "ab", "a田"]
    assert ids(server, prefix="a", limit=2, order="updated") == ["a田", "a%", "a", "ab", "a_1"]
    for prefix, expected in [("a_", ["a_1"]), ("a%", ["a%"]), ("a田", ["a田"]), ("c", []), ("\0", [])]:
        assert ids(server, prefix=prefix) == expected
    assert len(ids(server, prefix="")) == 7


def test_an_unknown_order_and_the_cursor_of_another_order_are_refused(server):
    touch(server, "a", "b")
    cursor = get(server, "/v1/threads", limit=1)["next_cursor"]
    for params in ({"order": "newest"}, {"order": "updated", "cursor": cursor}):
        problem(server.http.get("/v1/threads", params=params), 422, "invalid_request")


@pytest.mark.parametrize("dots", [".", ".."])
def test_a_dash_and_an_id_in_the_query_stand_for_a_thread_of_dots(server, dots):
    touch(server, "-")
    request = {"tool_calls": [call("echo", text="dotted")]}
    assert server.http.post(f"/v1/threads/-/execute?id={dots}", json=request).json()["thread"]["id"] == dots
    page = server.http.get("/v1/threads/-/messages", params={"limit": 1, "id": dots})
    assert page.json()["messages"][0]["tool_calls"][0]["name"] == "echo"
    assert ("next_cursor" in page.json(), page.headers.get("Toolyard-Warning")) == (True, None)
    assert get(server, "/v1/threads/" + "%2E" * len(dots)) == get(server, "/v1/threads/-", id=dots)
    assert server.http.delete(f"/v1/threads/-?id={dots}").status_code == 204
    assert ids(server) == ["-"]
