"""A private channel can be written by anything, and read only by `inject`."""

import json

import pytest

from harness import call
from harness.agents import Thread, body, codes, contents, user

PIN = "pin-73915"

CONFIG = """
state:
  channels:
    pin: {private: true, schema: {type: string, maxLength: 12}}
routing:
  start: teller
  agents:
    teller: {prompt: "You know {{ state }}."}
tools:
  issue:
    description: Issue a PIN.
    params: {suffix: {type: string, default: ""}}
    content: Issued.
    update: {pin: "pin-73915{{ args.suffix }}", issued: true}
  verify:
    description: Check a guess.
    params: {guess: string}
    inject: {pin: "{{ state.pin }}"}
    script: return args.guess === args.pin
  by_script: {description: Read the state., script: return rt.state}
  by_template: {description: Read the state., content: "{{ state }}"}
  by_command: {description: Read the input., command: {run: [cat]}}
"""


@pytest.fixture(scope="module")
def server(serve_module, module_database):
    return serve_module(CONFIG, database=module_database)


@pytest.fixture
def thread(server):
    thread = Thread(server)
    thread.add(user("A new PIN, please."))
    thread.execute(call("issue"))
    return thread


def test_inject_reads_what_an_earlier_batch_wrote_and_the_model_cannot_override_it(thread):
    answer = thread.execute(call("verify", guess=PIN), call("verify", guess="0", pin="0"))
    assert contents(answer) == ["true", "false"]


def test_inject_reads_a_private_channel_that_the_caller_sent(server):
    answer = server.execute(call("verify", guess="4321"), state={"pin": "4321"})
    assert contents(answer) == ["true"]


def test_scripts_templates_and_commands_see_only_the_public_channels(thread):
    answer = thread.execute(call("by_script"), call("by_template"), call("by_command"))
    script, template, command = map(json.loads, contents(answer))
    assert script == template == command["state"] == {"issued": True}


@pytest.mark.parametrize("fields", [{}, {"reduce": False}, {"thread": "answered"}])
def test_the_answer_holds_only_the_public_part_of_an_update(server, fields):
    response = server.post_calls(call("issue"), **fields)
    assert body(response)["calls"][0]["update"] == {"issued": True}
    assert PIN not in response.text


def test_no_view_of_the_thread_holds_it(server, thread):
    streamed = server.post_calls(call("issue"), thread=thread.id, headers={"Accept": "text/event-stream"})
    views = [
        streamed.text,
        thread.read(),
        thread.read(version=2),
        thread.read("history"),
        thread.prompt(),
        body(thread.patch({"pin": PIN})),
        body(server.http.get("/v1/batches")),
    ]
    for view in map(str, views):
        assert "issued" in view
        assert PIN not in view


@pytest.mark.parametrize("suffix", ["-2", "-far-too-long"])
def test_a_conflict_or_a_refused_value_does_not_quote_it(server, suffix):
    answer = server.execute(call("issue"), call("issue", suffix=suffix))
    assert codes(answer) == [None, "state_conflict"]
    assert PIN not in str(answer)
