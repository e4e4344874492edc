"""The batch engine: concurrency, order, time limits, pacing, and what the answer carries."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import call
from harness.core import codes, contents, tool, visit


@pytest.fixture(scope="module")
def server(serve_module, witness):
    tools = {
        "nap": tool("const from = Date.now(); await rt.sleep(args.ms); return [from, Date.now()]"),
        "say": tool(content="{{ args.text }}"),
        "fail": tool("throw new Error('no')"),
        "get": visit(),
        "meeting": tool("await rt.call('get', args); return 'met'", uses=["get"]),
        "hasty": visit(timeout="200ms"),
        "hasty_write": visit(method="POST", timeout="200ms"),
        "paced": visit(throttle={"calls": 10, "per": "1s", "burst": 1}),
        "pairs": visit(max_concurrency=2),
        "queued": tool("await rt.sleep(100); return 'ok'", max_concurrency=1, timeout="1s"),
        "serial": visit(concurrent=False),
        "limited": tool(content="ok", rate_limit={"calls": 2, "per": "1h"}),
        "brief": tool(content="{{ args.text }}", artifact="{{ args.text }}", max_result_chars=5),
        "final": tool("if (args.fail) throw new Error('no'); return 'bye'", return_direct=True),
        "set": tool(content="saw {{ state.colour }}", update={"colour": "{{ args.to }}"}),
    }
    return serve_module({"sources": witness.source, "tools": tools})


def test_64_sleeps_of_100_ms_overlap(server):
    server.run(call("nap", ms=0))
    answer = server.execute(*(call("nap", ms=100) for _ in range(64)))
    assert codes(answer) == [None] * 64
    spans = [[int(time) for time in content.strip("[]").split(",")] for content in contents(answer)]
    assert all(end - start >= 99 for start, end in spans)
    # One after another, they would take 6,400 ms.
    assert max(end for _, end in spans) - min(start for start, _ in spans) < 2000


def test_64_scripts_are_all_under_way_at_one_moment(server, key):
    assert contents(server.execute(*(call("meeting", key=key, meet=64) for _ in range(64)))) == ["met"] * 64


def test_results_are_in_request_order_whatever_order_they_finish_in(server, key):
    calls = [call("get", key=key, after=f"{key} last", hold=0.1), call("get", key=f"{key} last")]
    answer = server.execute(*calls)
    assert [message["tool_call_id"] for message in answer["messages"]] == [one["id"] for one in calls]
    assert ["last" in content for content in contents(answer)] == [False, True]


def test_bad_calls_get_errors_and_their_siblings_run(server):
    broken = {"id": "x", "name": "say", "args": "{"}
    answer = server.execute(call("fail"), call("missing"), broken, call("say", text="hi"))
    assert codes(answer) == ["tool_error", "unknown_tool", "malformed_arguments", None]
    assert [message["status"] for message in answer["messages"]] == ["error"] * 3 + ["success"]
    assert (answer["status"], answer["next"]) == ("completed", "model")


def test_calls_with_the_same_id_each_run(server):
    answer = server.execute(*({"id": "same", "name": "say", "args": {"text": text}} for text in "ab"))
    assert contents(answer) == ["a", "b"]


def test_a_timeout_invites_a_retry_unless_the_call_writes(server, key):
    answer = server.execute(call("hasty", key=key, hold=5), call("hasty_write", key=key, hold=5))
    assert codes(answer) == ["timeout", "timeout"]
    read, write = contents(answer)
    assert read.startswith("RETRY: ") and "200ms" in read
    assert write.startswith("ERROR: ") and "may have taken effect" in write


def test_a_throttle_delays_calls_and_refuses_none(server):
    answer = server.execute(*(call("paced") for _ in range(5)))
    assert codes(answer) == [None] * 5
    assert answer["calls"][-1]["duration_ms"] >= 300


def test_max_concurrency_holds_over_requests(server, witness, key):
    def batch(_):
        return codes(server.execute(*(call("pairs", key=key, meet=2, hold=0.05) for _ in range(3))))

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(batch, range(3))) == [[None] * 3] * 3
    assert witness.peak[key] == 2


def test_waiting_for_a_slot_does_not_count_against_the_timeout(server):
    assert contents(server.execute(*(call("queued") for _ in range(12)))) == ["ok"] * 12


def test_a_tool_that_is_not_concurrent_runs_in_order_beside_other_tools(server, witness, key):
    calls = [call("serial", key=key, n=n, hold=0.02, after=f"{key} other") for n in range(6)]
    assert codes(server.execute(*calls, call("get", key=f"{key} other"))) == [None] * 7
    assert [request["n"] for request in witness.requests[key]] == list("012345")
    assert witness.peak[key] == 1


def test_a_rate_limit_refuses_the_later_siblings_and_says_how_long_to_wait(server):
    answer = server.execute(*(call("limited") for _ in range(3)))
    assert codes(answer) == [None, None, "rate_limited"]
    assert contents(answer)[2].startswith("RETRY: ") and "seconds" in contents(answer)[2]
    assert 3_500_000 < answer["calls"][2]["error"]["retry_after_ms"] <= 3_601_000


def test_content_is_cut_by_characters_and_the_artifact_is_not(server):
    entry = server.run(call("brief", text="é😀" * 4))
    assert entry["content"] == "é😀é😀é\n[truncated: 3 more characters]"
    assert entry["artifact"] == "é😀" * 4
    assert server.run(call("brief", text="😀" * 5))["content"] == "😀" * 5


def test_content_is_cut_at_20000_characters_by_default(server):
    assert (
        server.run(call("say", text="x" * 20_007))["content"]
        == "x" * 20_000 + "\n[truncated: 7 more characters]"
    )


def test_a_format_with_no_place_for_an_artifact_has_it_only_in_calls(server):
    one = call("brief", text="hi")
    answer = server.execute(one, format="openai")
    assert answer["messages"] == [{"role": "tool", "tool_call_id": one["id"], "content": "hi"}]
    assert answer["calls"][0]["artifact"] == "hi"


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        ([call("final"), call("final")], "end"),
        ([call("final"), call("say", text="hi")], "model"),
        ([call("final"), call("final", fail=True)], "model"),
        ([], "end"),
    ],
)
def test_the_turn_ends_only_if_every_call_returns_directly_and_succeeds(server, calls, expected):
    assert server.execute(*calls)["next"] == expected


def test_siblings_see_the_earlier_state_and_the_first_write_stands(server):
    answer = server.execute(*(call("set", to=to) for to in ("red", "red", "blue")), state={"colour": "white"})
    assert codes(answer) == [None, None, "state_conflict"]
    assert contents(answer)[:2] == ["saw white"] * 2
    assert answer["changed"] == {"colour": "red"}


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (b'{"tool_calls": [', 400, "line 1"),
        (b'{"tool_calls": 5}', 422, "tool_calls"),
        (b'{"tool_calls": [], "context": 5}', 422, "context"),
        (b'{"tool_calls": [], "format": "opnai"}', 422, "opnai"),
        (b'{"tool_calls": [], "contxt": {}}', 422, "contxt"),
    ],
)
def test_a_bad_request_gets_problem_json_that_names_the_field(server, body, status, named):
    response = server.http.post("/v1/execute", content=body)
    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert named in response.json()["detail"]
