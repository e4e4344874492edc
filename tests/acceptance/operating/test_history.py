"""Finding calls: what an entry holds, each filter, and paging."""

import time
from datetime import datetime, timedelta, timezone

import pytest

from harness import call, formats, wait_for
from harness.durability import ASYNC, http_tool, keyed, problem
from harness.durability.waiting import comes_to, decide, durable, waits
from harness.operating import calls, every, get, statistics


def names(entries):
    return [entry["name"] for entry in entries]


def test_an_entry_says_what_was_called_by_whom_where_and_what_came_of_it(server):
    sent = [call("echo", text="é" * 600), call("fail", name="nails")]
    batch = server.execute(*sent, thread="zoë%2F1")
    failed, echoed = calls(server)
    for index, entry in enumerate([echoed, failed]):
        assert batch["calls"][index].items() <= entry.items()
        assert (entry["batch_id"], entry["index"], entry["thread"]) == (batch["id"], index, "zoë/1")
        assert (entry["caller"], entry["args"]) == ("owner", sent[index]["args"])
        assert not {"user", "args_cut"} & entry.keys()
    assert failed["content"] == batch["messages"][1]["content"]
    assert echoed["content"].rstrip("….") == "é" * 500


def test_each_filter_keeps_its_calls_and_filters_combine(server):
    server.execute(call("echo", text="a"), call("fail"), thread="one")
    server.execute(call("echo"), call("ech"), call("ECHO.x"), call("count"), thread="two")
    for filters, expected in [
        ({}, ["count", "ECHO.x", "ech", "echo", "fail", "echo"]),
        ({"tool": "echo"}, ["echo", "echo"]),
        ({"tool": "ech"}, ["ech"]),
        ({"tool": "ECHO.x"}, ["ECHO.x"]),
        ({"tool": "ech_"}, []),
        ({"tool": "%"}, []),
        ({"tool": "\0\\"}, []),
        ({"status": "success"}, ["count", "echo"]),
        ({"status": "error"}, ["ECHO.x", "ech", "echo", "fail"]),
        ({"code": "tool_error"}, ["fail"]),
        ({"code": "timeout"}, []),
        ({"thread": "one"}, ["fail", "echo"]),
        ({"thread": "three"}, []),
        ({"tool": "echo", "status": "error", "thread": "two"}, ["echo"]),
        ({"tool": "echo", "status": "error", "thread": "one"}, []),
        ({"code": "tool_error", "status": "success"}, []),
    ]:
        assert names(calls(server, **filters)) == expected, filters


def test_since_takes_in_its_moment_and_until_leaves_it_out(server):
    for text in "abc":
        server.execute(call("echo", text=text), thread="t")
        time.sleep(0.003)
    middle = calls(server)[1]["created_at"]
    east = datetime.fromisoformat(middle.replace("Z", "+00:00")).astimezone(timezone(timedelta(hours=2)))

    def texts(**times):
        return "".join(entry["content"] for entry in calls(server, **times))

    assert (texts(since=middle), texts(until=middle), texts(since=east.isoformat())) == ("cb", "a", "cb")
    assert (texts(since="1h"), texts(until="1h")) == ("cba", "")
    assert (texts(since="2020-01-01"), texts(since="2999-01-01")) == ("cba", "")
    assert statistics(server, since=middle)["echo"]["calls"] == 2
    assert statistics(server, until=middle)["echo"]["calls"] == 1


def test_unfinished_calls_are_found_by_their_status_until_they_end(start, upstream):
    in_turn = http_tool("POST", concurrent=False, approval={"when": "args.name == 'first'"})
    server = start({"in_turn": in_turn})
    batch = waits(server, call("in_turn", name="first"), call("in_turn", name="next"))
    with upstream.holding("slow"):
        running = server.post_calls(call("charge", name="slow"), headers=ASYNC).json()
        upstream.wait("slow")
        for status, name in [("pending", "first"), ("waiting", "next"), ("running", "slow")]:
            (entry,) = calls(server, status=status)
            assert (entry["args"]["name"], entry.get("content")) == (name, None)
    decide(server, batch)
    comes_to(server, running)
    assert [entry["content"] for entry in calls(server, status="success")] == [
        "slow #1",
        "next #1",
        "first #1",
    ]
    assert calls(server, status="pending") == calls(server, status="running") == []


def test_a_job_is_listed_in_its_batch_and_with_its_result_and_nested_calls_are_not(start):
    server = start({"outer": durable("return rt.call('charge', args)")})
    batch = server.execute(call("job", name="it"), call("outer", name="x"), thread="t")
    job = comes_to(server, batch["calls"][0]["job"])
    listed = calls(server, thread="t")
    assert [(entry["batch_id"], entry["name"]) for entry in listed] == [
        (job["id"], "job"),
        (batch["id"], "outer"),
        (batch["id"], "job"),
    ]
    assert (listed[0]["content"], listed[0]["args"], listed[0]["thread"]) == ("Built it", {"name": "it"}, "t")


def test_pages_of_any_size_lose_and_repeat_no_call_of_large_batches_and_jobs(server):
    expected = []
    for size in [1, 256, 3, *[1] * 12, 100, 2]:
        sent = [call("fail") if n % 7 == 3 else call("echo", text=str(n)) for n in range(size)]
        sent[1:3] = [call("job") for _ in sent[1:3]]
        batch = server.execute(*sent, thread="t")
        expected += [(batch["id"], index, one["name"]) for index, one in enumerate(sent)]
        expected += [(comes_to(server, e["job"])["id"], 0, "job") for e in batch["calls"] if "job" in e]
    for limit, filters in [
        (1000, {}),
        (100, {}),
        (7, {}),
        (33, {"thread": "t"}),
        (50, {"users": "all"}),
        (1, {"tool": "job"}),
        (4, {"tool": "fail", "status": "error"}),
    ]:
        found = every(server, "/v1/calls", limit=limit, **filters)
        wanted = [place for place in reversed(expected) if place[2] == filters.get("tool", place[2])]
        assert [(e["batch_id"], e["index"], e["name"]) for e in found] == wanted, (limit, filters)
    assert len(calls(server)) == 100


def test_calls_that_come_between_two_pages_do_not_shift_the_second(server):
    server.execute(*[call("echo", text=text) for text in "abcd"], thread="t")
    first = get(server, "/v1/calls", limit=2)
    server.execute(call("echo", text="new"), thread="t")
    second = get(server, "/v1/calls", limit=2, cursor=first["next_cursor"])
    assert [entry["content"] for entry in first["calls"] + second["calls"]] == list("dcba")
    assert "next_cursor" not in second


def test_arguments_and_content_are_there_whatever_the_message_format(start):
    server = start(formats.TOOLS)
    found, expected = {}, {}
    for format in formats.FORMATS:
        asked = [("add", {"a": 2, "b": 3}), ("fail", {}), ("chart", {}), ("add", {"a": 4, "b": 5})]
        made = [formats.Call(f"c{n}", name, formats.carried(format, a)) for n, (name, a) in enumerate(asked)]
        request = {"message": formats.message(format, *made), "format": format}
        server.http.post(f"/v1/threads/{format}/execute", json=request).raise_for_status()
        listed = calls(server, thread=format)[::-1]
        assert [(entry["name"], entry["args"]) for entry in listed] == asked, format
        five, failure, chart, nine = [entry.get("content", "") for entry in listed]
        found[format] = (five, "Out of stock." in failure, "Sales" in chart, formats.PNG in chart, nine)
        expected[format] = ("5", True, True, False, "9")
    assert found == expected


def test_a_call_made_alone_and_a_failed_batch_are_listed_with_their_outcomes(server):
    server.http.post("/v1/tools/charge", json={"name": "lone"}).raise_for_status()
    assert server.post_calls(call("fail"), thread="t", on_error="raise").status_code == 424
    failed, lone = calls(server)
    assert (lone["args"], lone["content"]) == ({"name": "lone"}, "lone #1")
    assert (failed["error"]["code"], failed["thread"]) == ("tool_error", "t")


def test_large_arguments_are_cut_and_marked_and_unreadable_ones_are_left_out(server):
    fits, unreadable = "x" * 8000, {"id": "u", "function": {"name": "echo", "arguments": "]["}}
    server.execute(call("echo", text=fits), call("echo", text="é" * 99_999, rows=[[1] * 9] * 999), thread="t")
    server.execute(unreadable | {"type": "function"}, thread="t")
    garbled, cut, whole = calls(server)
    assert (whole["args"], "args_cut" in whole) == ({"text": fits}, False)
    assert cut["args_cut"] is True
    assert cut["args"]["text"].startswith("é" * 100)
    assert cut["args"]["rows"][0] == [1] * 9
    assert len(str(cut["args"])) < 8192
    assert (garbled["status"], garbled.get("args")) == ("error", None)


@pytest.mark.parametrize(("record", "listed"), [("needed", "keyed write"), ("all", "keyed write read")])
def test_a_read_with_no_thread_or_key_is_listed_only_with_record_all(start, record, listed):
    server = start(storage={"record": record})
    server.execute(call("look", name="read"))
    server.execute(call("charge", name="write"))
    server.execute(call("look", name="keyed"), headers=keyed())
    assert [entry["args"]["name"] for entry in calls(server)] == listed.split()


def test_calls_leave_with_their_thread_and_at_the_end_of_retention(start):
    server = start()
    for thread in ("kept", "deleted"):
        server.execute(call("count"), thread=thread)
    server.http.delete("/v1/threads/deleted").raise_for_status()
    assert [entry["thread"] for entry in calls(server)] == ["kept"]
    server.kill()
    server = start(storage={"retention": "200ms"})
    wait_for(lambda: calls(server) == [])
    assert statistics(server) == {}


def test_a_filter_that_does_not_parse_is_refused(server):
    times = ["since=yesterday", "since=", "until=2026-13-01", "since=1h&until=2h", "since=-1h", "users=ann"]
    times += ["since=99999999999999999999d", "since=1h&since=2h", "sinse=1h"]
    lists = ["status=failed", "code=nope", "limit=0", "limit=1001", "limit=x", "cursor=x", "step=1h"]
    steps = ["step=soon", "step=0s", "step=1m", "since=201h&step=1h", "tool=echo"]
    for path, queries in [("/v1/calls", times + lists), ("/v1/calls/stats", times + steps)]:
        for query in queries:
            response = server.http.get(f"{path}?{query}")
            assert response.status_code == 422, (path, query, response.text)
            problem(response, 422, "invalid_request")


def test_the_earliest_and_latest_times_are_taken(server):
    server.execute(call("count"), thread="t")
    widest = {"since": "0001-01-01", "until": "9999-12-01"}
    assert len(calls(server, **widest)) == statistics(server, **widest)["count"]["calls"] == 1
    assert (calls(server, until="0001-01-01"), statistics(server, until="0001-01-01")) == ([], {})
