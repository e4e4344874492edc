"""One set of functions behaves alike in both languages and all three places."""

import contextlib
import json
import uuid

import pytest

from harness import call, functions, wait_for
from harness.functions import result
from toolyard import Toolyard

KEY = "server-key-0123456789"
CONFIG = {
    "auth": {
        "keys": [{"name": "tests", "key": KEY, "scopes": ["execute", "approve"]}],
        "secret_context": ["token"],
    },
    "limits": {"result": "1MiB"},
    "state": {"channels": {"refunds": {"reducer": "append"}, "pin": {"private": True}}},
    "tools": {
        "double": {"description": "Double.", "params": {"n": "integer"}, "script": "return args.n * 2"},
        "triple": {"description": "Triple.", "params": {"n": "integer"}, "script": "return args.n * 3"},
        "broken": {"description": "Fail.", "script": "throw new ToolError('Broken.')"},
    },
}
PLACES = [
    f"{language}-{place}" for language in ("python", "node") for place in ("local", "module", "service")
]


@pytest.fixture(scope="module", params=PLACES)
def place(request, node_project, serve_module):
    """A client, and a function that gives what has been logged."""
    (language, where), folder = request.param.split("-"), functions.new_folder(node_project)
    with contextlib.ExitStack() as running:
        if where == "local":
            (folder / "toolyard.yaml").write_text(json.dumps(CONFIG))
            said = running.enter_context(functions.program(request.param, folder)).stdout.readline()
            assert said, (folder / "program.log").read_text()
            url, key = said.decode().split()
        else:
            if where == "service":
                own = functions.service_config(
                    running.enter_context(functions.service(request.param, folder))[0]
                )
            else:
                own = functions.module_config(language)
            url, key = serve_module(CONFIG | own, folder=folder).url, KEY
        with Toolyard(url, api_key=key) as yard:
            yield yard, lambda: "".join(log.read_text() for log in folder.glob("*.log"))


@pytest.fixture
def yard(place):
    return place[0]


@pytest.fixture
def key():
    return uuid.uuid4().hex


def test_a_function_is_listed_with_its_schema_and_is_a_write_unless_it_says_otherwise(yard):
    tools = {tool["name"]: tool for tool in yard.tools.list()}
    assert tools["add"]["input_schema"]["required"] == ["a"]
    assert (tools["add"]["effect"], tools["refund"]["effect"], tools["refund"]["approval"]) == (
        "read",
        "write",
        True,
    )
    assert tools["look"]["input_schema"]["properties"] == tools["whoami"]["input_schema"]["properties"] == {}


def test_arguments_are_repaired_completed_and_validated_and_printing_breaks_nothing(yard):
    batch = yard.execute(tool_calls=[call("add", a="2"), call("add", a=1, b=2), call("add", a=1, c=2)])
    assert [message["content"] for message in batch["messages"][:2]] == ["12", "3"]
    assert batch["calls"][2]["error"]["code"] == "invalid_arguments"


@pytest.mark.parametrize(
    "text", ["", 'a\nb\r\u2028\u0000"\\ 田中 🙂', '{"id":1,"result":2}\n', "1" * 30, "é" * 19_000]
)
def test_text_comes_back_as_it_went(yard, text):
    assert yard.tools.call("echo", {"text": text})["content"] == text


def test_an_id_beyond_53_bits_keeps_its_digits(yard):
    assert result(yard.tools.call("echo_id", {"id": 2**63 - 1})) == {"id": 2**63 - 1}


def test_calls_run_at_once(yard):
    batch = yard.execute(tool_calls=[call("meet") for _ in range(40)])
    assert {message["content"] for message in batch["messages"]} == {"met"}


def test_a_gated_function_runs_once_after_its_approval_and_gives_a_whole_answer(yard, key):
    waiting = yard.thread(key).execute(tool_calls=[call("refund", key=key)])
    assert (waiting["status"], result(yard.tools.call("runs_of", {"key": key}))) == ("waiting", 0)
    for _ in range(2):
        batch = yard.batches.decide(waiting["id"], [{"index": 0, "type": "approve"}])
    assert (batch["messages"][0]["content"], batch["calls"][0]["artifact"]) == ("Refunded.", {"run": 1})
    assert (batch["changed"], batch["goto"]) == ({"refunds": [key]}, ["survey"])


def test_a_tool_error_says_that_nothing_happened_so_it_is_retried_and_frees_its_key(yard, key):
    for _ in range(2):
        answer = yard.tools.call("fail", {"key": key, "how": "knowingly"})
        assert (answer["content"], answer["error"]["type"]) == ("RETRY: Not today.", "Closed")
    assert result(yard.tools.call("runs_of", {"key": key})) == 6


def test_another_exception_may_have_taken_effect_and_its_traceback_goes_only_to_the_log(place, yard, key):
    first, second = (yard.tools.call("fail", {"key": key, "how": "by accident"}) for _ in range(2))
    assert first["content"].startswith("ERROR: TypeError: no such till") and "shop." not in json.dumps(first)
    assert (first["error"]["type"], second["error"]["code"]) == ("TypeError", "outcome_unknown")
    assert result(yard.tools.call("runs_of", {"key": key})) == 1
    wait_for(lambda: "no such till" in place[1]() and "shop." in place[1]())


def test_a_nested_calls_error_does_not_vouch_for_the_function_that_let_it_through(yard, key):
    first, second = (yard.tools.call("pass_on", {"key": key}) for _ in range(2))
    assert "Broken." in first["content"] and second["error"]["code"] == "outcome_unknown"


def test_the_runtime_has_the_call_and_its_thread_but_no_secret_or_private_value(yard, key):
    thread, asked = yard.thread(key), call("look")
    thread.add_messages(["Hello"])
    options = {"state": {"city": "Oslo", "pin": 1234}, "context": {"user": "zoë", "token": "hunter2"}}
    events = list(thread.stream(tool_calls=[asked], **options))
    assert [event["progress"] for event in events if event["event"] == "progress"] == [{"step": 1}]
    assert json.loads(events[-1]["batch"]["messages"][0]["content"]) == {
        "state": {"city": "Oslo"},
        "context": {"user": "zoë"},
        "ids": [asked["id"], key],
        "messages": [2, 1],
    }


def test_a_function_reaches_the_store_and_the_tools_that_it_uses_and_no_others(yard):
    assert result(yard.tools.call("relay", {"name": "double"})) == [[2, 4, 6], 1, True]
    assert yard.tools.call("relay", {"name": "triple"})["content"] == "denied"


def test_an_injected_argument_is_not_the_models_to_give(yard):
    assert yard.tools.call("whoami", {"user": "root"}, context={"user": "ada"})["content"] == "ada"


def test_an_image_is_a_block(yard):
    [block] = yard.tools.call("picture")["content"]
    assert (block["type"], block["mime_type"]) == ("image", "image/png")


def test_a_result_that_cannot_be_sent_or_is_too_large_costs_only_its_call(yard):
    batch = yard.execute(tool_calls=[call("unsendable"), call("repeat", times=80 << 20), call("add", a=1)])
    assert [each.get("error", {}).get("code") for each in batch["calls"]] == [
        "invalid_output",
        "too_large",
        None,
    ]
    assert "The function ran" in batch["messages"][0]["content"]


def test_a_timeout_costs_only_its_call(yard, key):
    assert yard.tools.call("dawdle", {"key": key})["error"]["code"] == "timeout"
    assert result(yard.tools.call("add", {"a": 1})) == 11


@pytest.mark.parametrize(("approves", "said", "runs"), [(True, "Late", 2), (False, "Late rejected", 1)])
def test_a_durable_function_starts_again_and_repeats_no_write(yard, key, approves, said, runs):
    def ask(pending):
        return "Late" if pending["kind"] == "input" else approves

    batch = yard.execute(
        tool_calls=[call("interview", key=key)], context={"plan": 1, "token": "hush-hush"}, ask=ask
    )
    assert json.loads(batch["messages"][0]["content"]) == [1, said, ["plan"]]
    assert result(yard.tools.call("runs_of", {"key": key})) == runs


def test_a_durable_functions_gated_calls_wait_at_once(yard, key):
    batch = yard.execute(tool_calls=[call("refund_both", key=key)])
    decisions = [{"id": pending["id"], "type": "approve"} for pending in batch["pending"]]
    assert yard.batches.decide(batch["id"], decisions)["messages"][0]["content"] == "2"
    assert [result(yard.tools.call("runs_of", {"key": key + part})) for part in "ab"] == [1, 1]
