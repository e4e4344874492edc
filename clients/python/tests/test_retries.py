"""A network that fails never makes a write happen twice."""

import pytest

from harness import call
from harness.clients import CONFIG, KEY, open_gate, runs
from toolyard import APIError, ConnectionFailed


def test_a_batch_whose_answer_is_lost_is_asked_for_again_and_runs_once(connect, link, server, name):
    link.lose_answers(1)
    link.replace_answer("502 Bad Gateway", "<html>Bad gateway</html>")

    batch = connect(link.url).execute(tool_calls=[call("charge", account=name)])

    assert batch["messages"][0]["content"] == "Charged."
    assert (link.answers, runs(server, name)) == (3, ["charge"])


def test_the_same_calls_sent_twice_on_purpose_run_twice(yard, server, name):
    calls = [call("charge", account=name)]
    yard.execute(tool_calls=calls)
    yard.execute(tool_calls=calls)
    assert runs(server, name) == ["charge", "charge"]


def test_when_retries_run_out_the_error_has_the_key_to_try_later(connect, link, server, name):
    yard, calls = connect(link.url, retries=1), [call("charge", account=name)]
    link.lose_answers(2)
    with pytest.raises(ConnectionFailed) as raised:
        yard.execute(tool_calls=calls)

    assert (
        yard.execute(tool_calls=calls, idempotency_key=raised.value.idempotency_key)["status"] == "completed"
    )
    assert (link.answers, runs(server, name)) == (3, ["charge"])


def test_a_write_without_a_key_is_never_sent_again(connect, link, server, name):
    yard = connect(link.url)
    writes = [
        lambda: yard.execute(tool_calls=[call("charge", account=name)], idempotency_key=False),
        lambda: yard.thread(name).update_state({"notes": ["once"]}),
        lambda: yard.thread(name).add_messages(["Hello"]),
    ]
    for write in writes:
        link.lose_answers(1)
        with pytest.raises(ConnectionFailed):
            write()

    assert runs(server, name) == ["charge"]
    assert yard.thread(name).get()["state"] == {"notes": ["once"]}
    assert len(list(yard.thread(name).messages())) == 1


def test_a_decision_whose_answer_is_lost_gives_the_finished_batch(connect, link, server, name):
    yard = connect(link.url)
    batch = yard.execute(tool_calls=[call("refund", account=name, amount=5)])
    link.lose_answers(1)

    assert yard.batches.decide(batch["id"], [{"index": 0, "type": "approve"}])["status"] == "completed"
    assert runs(server, name) == ["refund 5"]


def test_an_upload_is_sent_again_from_its_start_and_a_repeated_delete_succeeds(connect, link, name, tmp_path):
    files, data = connect(link.url).thread(name).files("work"), bytes(range(256)) * 4096
    (tmp_path / "big").write_bytes(data)
    link.lose_answers(1)
    files.write("big", tmp_path / "big")
    assert files.read("big") == data

    link.lose_answers(1)
    files.delete("big")
    assert list(files.list()) == []


def test_a_stream_that_breaks_joins_its_batch_again(connect, link, server, name):
    link.hang_up_after(b"waiting_for")
    events = connect(link.url).stream(tool_calls=[call("charge", account=name), call("hold", gate=name)])
    next(event for event in events if event["event"] == "progress")
    open_gate(server, name)

    *_, done = events
    assert [message["content"] for message in done["batch"]["messages"]] == ["Charged.", "Released."]
    assert (link.answers, runs(server, name)) == (2, ["charge"])


def test_a_refusal_that_would_only_be_repeated_is_not_retried(connect, link):
    with pytest.raises(APIError, match="422 invalid_request"):
        connect(link.url).execute({"no": "message"})
    assert link.answers == 1


def test_an_answer_that_is_not_toolyards_says_so(connect, link):
    link.replace_answer("200 OK", "<html>Welcome</html>")
    with pytest.raises(APIError, match="did not answer with JSON"):
        connect(link.url).tools.get("add")


def test_a_rate_limit_is_waited_out_even_for_a_write_without_a_key(connect, serve):
    server = serve(CONFIG + "server: {rate_limit: {calls: 1, per: 1s, burst: 1}}", key=KEY)
    impatient, patient = connect(server.url, retries=0), connect(server.url, retries=1)
    with pytest.raises(APIError, match="429") as raised:
        for _ in range(100):
            impatient.tools.get("add")

    assert raised.value.retry_after >= 1
    assert patient.thread("t").update_state({"notes": ["x"]})["state"] == {"notes": ["x"]}


def test_a_stream_outlives_a_crash_of_the_server_without_repeating_a_write(connect, serve, name):
    server = serve(CONFIG + "storage: {lease: 2s}", key=KEY)
    events = (
        connect(server.url, retries=10)
        .thread(name)
        .stream(tool_calls=[call("charge", account=name), call("hold", gate=name)])
    )
    next(event for event in events if event["event"] == "result")
    server.kill()
    server.start()
    open_gate(server, name)

    *_, done = events
    assert done["batch"]["messages"][1]["content"] == "Released."
    assert runs(server, name) == ["charge"]
