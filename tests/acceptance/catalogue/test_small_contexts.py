"""`overflow`, and `max_chars` for a prompt."""

import json
import re

import pytest

from harness import call
from harness.agents import Thread, contents, user
from harness.formats import FORMATS

LONG = {
    "description": "Say a lot.",
    "params": {"n": "integer"},
    "script": "return 'é'.repeat(args.n) + 'END'",
}


@pytest.fixture(scope="module")
def server(serve_module):
    overflow = {"overflow": "work", "max_result_chars": 500}
    return serve_module(
        {
            "sources": {"work": {"kind": "files", "root": "work", "per": "thread"}},
            "tools": {"long": LONG, "saved": LONG | overflow},
            "toolkits": {
                "files": {"kind": "files", "source": "work"},
                "shell": {"kind": "shell", "source": "work"} | overflow,
            },
        }
    )


def test_a_long_result_is_saved_whole_where_the_other_tools_reach_it(server, name):
    answer = server.execute(call("saved", n=5000), call("saved", n=5), thread=name)
    (start, short), (file,) = contents(answer), answer["calls"][0]["files"]
    assert len(start) <= 500 and "5003" in start and short == "éééééEND" and "files" not in answer["calls"][1]
    assert server.http.get(f"/v1/threads/{name}/files/work{file['path']}").text == "é" * 5000 + "END"
    path = re.search(r"\./[^\]]+", start)[0]
    found = server.execute(
        call("execute", command=f"tail -c 3 {path}"), call("read_file", file_path=path), thread=name
    )
    assert all("END" in text for text in contents(found))


def test_a_commands_long_output_is_saved_with_its_middle(server, name):
    answer = server.execute(call("execute", command="seq 50000; exit 2"), thread=name)
    assert contents(answer)[0].startswith("[exit code 2]\n1\n")
    assert (
        "\n25000\n"
        in server.http.get(f"/v1/threads/{name}/files/work{answer['calls'][0]['files'][0]['path']}").text
    )


def test_with_no_folder_to_save_in_a_result_is_cut(server):
    (text,) = contents(server.execute(call("saved", n=5000)))
    assert len(text) < 700 and "overflow/" not in text


@pytest.fixture(scope="module")
def long_thread(server):
    thread = Thread(server)
    thread.add({"role": "system", "content": "Be brief."})
    for turn in range(30):
        thread.add(user(f"Question {turn}."))
        thread.execute(call("long", n=1000), call("long", n=1000))
    return thread


@pytest.mark.parametrize("format", FORMATS)
def test_a_prompt_loses_old_results_and_then_old_turns(long_thread, format):
    def sent(**bound):
        request = long_thread.prompt(format, **bound)["request"]
        conversation = next(request[key] for key in ("messages", "input", "contents") if key in request)
        assert "Be brief." in str(request)
        return json.dumps(conversation, ensure_ascii=False, separators=(",", ":"))

    whole = sent()
    assert sent(max_chars=len(whole)) == whole
    abridged, short, least = sent(max_chars=len(whole) - 5000), sent(max_chars=6000), sent(max_chars=1)
    assert (
        len(abridged) <= len(whole) - 5000 and "Question 0." in abridged and 50 <= abridged.count("END") < 60
    )
    assert len(short) <= 6000 and "Question 0." not in short and "Question 28." in short
    assert short.count("END") + short.count("left out") == 2 * short.count("Question")
    assert (least.count("Question"), least.count("END")) == (1, 2)
    assert sent() == whole


def test_the_users_last_words_stay_though_they_came_beside_a_result(server):
    thread = Thread(server)
    made = {"type": "tool_use", "id": "first", "name": "long", "input": {"n": 1}}
    said = [{"type": "tool_result", "tool_use_id": "first", "content": "x"}, {"type": "text", "text": "STOP"}]
    thread.add(user("Go."), {"role": "assistant", "content": [made]}, {"role": "user", "content": said})
    for _ in range(3):
        thread.execute(call("long", n=200))
    sent = str(thread.prompt("anthropic", max_chars=1)["request"]["messages"])
    assert "STOP" in sent and "first" not in sent


def test_the_room_of_a_dropped_turn_goes_to_the_newest_results(server):
    thread = Thread(server)
    thread.add(user("x" * 50_000), {"role": "assistant", "content": "Read."}, user("Go on."))
    for _ in range(3):
        thread.execute(call("long", n=200))
    assert str(thread.prompt(max_chars=20_000)["request"]["messages"]).count("END") == 3
