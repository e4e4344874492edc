"""Each tool's calls, errors and latency, checked against the calls themselves."""

import math
import time
from collections import Counter
from datetime import datetime, timedelta

import pytest

from harness import call
from harness.durability import ASYNC
from harness.durability.waiting import body, comes_to, decide, waits
from harness.operating import calls, every, get, statistics

NAP = {"description": "Nap.", "params": {"ms": "integer"}, "script": "await rt.sleep(args.ms); return 1"}


def counts(server, **params):
    tools = statistics(server, **params)
    return {name: (tool["calls"], tool["errors"], tool["codes"]) for name, tool in tools.items()}


def moment(text):
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def test_calls_errors_and_codes_are_exact_and_the_most_called_tool_is_first(server):
    assert statistics(server) == {}
    for _ in range(3):
        server.execute(call("fail"), call("echo", text="a"), call("echo", text="b"), thread="t")
    server.execute(call("echo"), call("fail", name=[]), call("made_up"), thread="t")
    assert list(counts(server).items()) == [
        ("echo", (7, 1, {"invalid_arguments": 1})),
        ("fail", (4, 4, {"tool_error": 3, "invalid_arguments": 1})),
        ("made_up", (1, 1, {"unknown_tool": 1})),
    ]


def test_percentiles_are_those_of_the_calls_durations_to_three_digits(start):
    server = start({"nap": NAP})
    batches = [server.execute(*[call("nap", ms=n * k) for n in range(10)], thread="t") for k in (1, 3, 9, 20)]
    durations = sorted(entry["duration_ms"] for batch in batches for entry in batch["calls"])
    nap = statistics(server)["nap"]
    for percent in (50, 95):
        exact = durations[math.ceil(len(durations) * percent / 100) - 1]
        assert exact * 0.99 <= nap[f"p{percent}_ms"] <= exact + 1e-9


def test_a_waiting_call_is_counted_when_it_ends_and_a_job_only_once(server):
    batch = waits(server, call("wire", name="w"), call("count"))
    assert counts(server) == {"count": (1, 0, {})}
    decide(server, batch)
    comes_to(server, server.run(call("job"), thread="t")["job"])
    assert counts(server) == dict.fromkeys(["count", "job", "wire"], (1, 0, {}))


def test_every_error_in_the_list_is_counted_however_its_call_ended(start, upstream):
    brief = {"description": "Expire.", "approval": {"expires": "100ms"}, "content": "Ran."}
    server = start({"brief": brief})
    decide(server, waits(server, call("wire", name="rejected")), "reject")
    comes_to(server, waits(server, call("brief")))
    body(server.http.post(f"/v1/batches/{waits(server, call('wire', name='w'))['id']}/cancel"), 200)
    with upstream.holding("slow"):
        running = server.post_calls(call("charge", name="slow"), headers=ASYNC).json()
        upstream.wait("slow")
        body(server.http.post(f"/v1/batches/{running['id']}/cancel"), 200)
    listed = Counter((entry["name"], entry["error"]["code"]) for entry in calls(server, status="error"))
    assert sum(listed.values()) == 4
    tools = statistics(server).values()
    assert {(tool["name"], code): n for tool in tools for code, n in tool["codes"].items()} == listed


@pytest.mark.parametrize("kinds", [1, 20, 256])
def test_batches_of_256_calls_are_counted_and_found_however_many_tools_they_name(start, kinds):
    names = [f"a_tool_with_a_rather_long_name_{number}" for number in range(kinds)]
    tool = {"description": "Answer.", "params": {"n": "integer"}, "content": "Done."}
    server = start(dict.fromkeys(names, tool))
    sent = [call(names[n % kinds], n=n if n % 3 else "none") for n in range(256)]
    for batch in (sent, sent[:2], sent):
        server.execute(*[call(one["name"], **one["args"]) for one in batch], thread="t")
    sent = sent * 2 + sent[:2]
    made = Counter(one["name"] for one in sent)
    failed = Counter(one["name"] for one in sent if one["args"]["n"] == "none")
    for whose in ({}, {"users": "all"}):
        found = {name: figures[:2] for name, figures in counts(server, **whose).items()}
        assert found == {name: (made[name], failed[name]) for name in names}
    assert len(every(server, "/v1/calls", tool=names[-1])) == made[names[-1]]
    assert len(every(server, "/v1/calls", code="invalid_arguments")) == sum(failed.values())


def test_a_series_has_each_call_in_the_step_in_which_its_batch_began(server):
    for number in range(6):
        server.execute(*[call("echo", text="a") for _ in range(number)], call("echo"), thread="t")
        time.sleep(0.04)
    listed = calls(server)
    since, last = moment(listed[-1]["created_at"]), moment(listed[0]["created_at"])
    millis = (last - since) // timedelta(milliseconds=3)
    step = timedelta(milliseconds=millis)
    expected = {}
    for entry in reversed(listed):
        at = since + (moment(entry["created_at"]) - since) // step * step
        made, failed = expected.get(at, (0, 0))
        expected[at] = (made + 1, failed + (entry["status"] == "error"))
    times = {"since": since.isoformat(), "until": (last + step * 9).isoformat()}
    echo = statistics(server, step=f"{millis}ms", **times)["echo"]
    assert [(moment(s["at"]), (s["calls"], s["errors"])) for s in echo["series"]] == list(expected.items())
    assert all(0 <= s["p50_ms"] <= s["p95_ms"] for s in echo.pop("series"))
    assert echo == statistics(server, **times)["echo"]


def test_they_cover_a_day_unless_told_otherwise(server):
    covered = get(server, "/v1/calls/stats", until="2026-03-02")
    assert (covered["since"], covered["until"]) == ("2026-03-01T00:00:00.000Z", "2026-03-02T00:00:00.000Z")
