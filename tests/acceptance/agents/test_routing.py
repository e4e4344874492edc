"""Who speaks, and with which tools."""

import pytest

from harness import call, cli
from harness.agents import Thread, body, codes, contents, problem, user
from harness.agents_approvals import decide, decision, wait

TOOLS = """
tools:
  go:
    description: Hand over.
    params: {to: string}
    goto: "{{ args.to }}"
    update: {"tried": true}
  later: {description: Hand over later., params: {to: any}, update: {current_route: "{{ args.to }}"}}
  sell: {description: Sell., content: sold}
  escalate: {description: Hand over if a person agrees., approval: true, goto: support}
  wrapped: {description: Use another agent's tool., uses: [sell], script: return rt.call("sell")}
"""

ROUTING = """
toolsets:
  moving: [go, later, escalate]
routing:
  start: greeting
  agents:
    greeting: {prompt: Greet., tools: [moving, wrapped]}
    sales: {prompt: Sell., tools: [moving, sell]}
    support: {prompt: Help.}
"""


@pytest.fixture(scope="module")
def server(serve_module, module_database):
    return serve_module(TOOLS + ROUTING, database=module_database)


@pytest.fixture
def thread(server):
    thread = Thread(server)
    assert thread.add(user("Hello."))["agent"] == "greeting"
    return thread


def test_goto_changes_the_speaker_at_once_and_the_route_sticks(thread):
    answer = thread.execute(call("go", to="sales"))
    assert (answer["agent"], answer["goto"], answer["next"]) == ("sales", ["sales"], "model")
    assert answer["changed"]["current_route"] == thread.prompt()["agent"] == "sales"
    assert [thread.add(user(text))["agent"] for text in ["One.", "Two."]] == ["sales", "sales"]


def test_updating_the_route_lets_the_present_agent_finish_its_turn(thread):
    thread.execute(call("go", to="sales"))
    assert thread.execute(call("later", to="support"))["agent"] == "sales"
    assert contents(thread.execute(call("sell"))) == ["sold"]
    assert (
        thread.add({"role": "assistant", "content": "Done."})["agent"] == thread.prompt()["agent"] == "sales"
    )
    assert thread.add(user("Thanks."))["agent"] == "support"


def test_tool_results_in_a_user_message_do_not_start_a_turn(thread):
    thread.execute(call("later", to="sales"))
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "u", "name": "own", "input": {}}]}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "u", "content": "ok"}]}
    assert thread.add(use, result)["agent"] == "greeting"


def test_clearing_the_route_goes_back_to_the_start(thread):
    thread.execute(call("go", to="sales"))
    thread.execute(call("later", to=None))
    assert thread.add(user("Again."))["agent"] == "greeting"


def test_the_caller_can_set_the_route_to_an_agent_that_exists(thread):
    assert "sales" in problem(thread.patch({"current_route": "nobody"}), 422, "invalid_request")
    assert body(thread.patch({"current_route": "support"}))["agent"] == "greeting"
    assert thread.add(user("Help."))["agent"] == "support"


def test_the_first_goto_in_a_batch_wins(thread):
    answer = thread.execute(call("later", to="greeting"), call("go", to="support"), call("go", to="sales"))
    assert (answer["agent"], answer["goto"]) == ("support", ["support"])
    assert thread.read()["state"]["current_route"] == "support"


def test_an_unknown_target_is_that_calls_error_and_its_update_is_dropped(thread):
    answer = thread.execute(call("go", to="billing"), call("later", to="billing"))
    assert codes(answer) == ["tool_error", "state_conflict"]
    assert all("billing" in text and "sales" in text for text in contents(answer))
    assert (answer["agent"], answer["goto"], answer["changed"]) == ("greeting", [], {})
    assert thread.execute(call("go", to="billing"), call("go", to="sales"))["agent"] == "sales"


def test_a_batch_may_use_only_the_tools_of_the_agent_that_began_it(thread):
    answer = thread.execute(call("wrapped"), call("go", to="sales"), call("sell"))
    assert codes(answer) == [None, None, "unknown_tool"]
    assert codes(thread.execute(call("wrapped"), call("sell"))) == ["unknown_tool", None]


def test_an_agent_without_a_list_has_every_tool(thread):
    thread.execute(call("go", to="support"))
    assert contents(thread.execute(call("wrapped"), call("sell"))) == ["sold", "sold"]


def test_a_gated_goto_takes_effect_when_it_is_approved(server, thread):
    escalate = call("escalate")
    batch = wait(server, escalate, thread=thread.id)
    assert batch["agent"] == thread.read()["agent"] == "greeting"
    assert body(decide(server, batch, decision(escalate)))["agent"] == "support"


def test_each_message_and_version_records_who_spoke(thread):
    thread.execute(call("go", to="sales"))
    thread.execute(call("sell"))
    agents = [entry["agent"] for entry in thread.read("messages")["details"]]
    assert agents == ["greeting", "greeting", "greeting", "sales", "sales"]
    assert [thread.read(version=version)["agent"] for version in (1, 2)] == ["greeting", "sales"]


def test_without_a_thread_every_tool_is_on_offer_and_the_route_is_the_callers_to_keep(server):
    assert server.execute(call("sell"))["agent"] == "greeting"
    assert server.execute(call("sell"), state={"current_route": "support"})["agent"] == "support"
    answer = server.execute(call("sell"), call("go", to="sales"))
    assert (codes(answer), answer["changed"]["current_route"]) == ([None, None], "sales")


def test_without_routing_every_goto_is_passed_to_the_caller(serve):
    answer = Thread(serve(TOOLS)).execute(call("go", to="anywhere"), call("go", to="elsewhere"))
    assert (answer["goto"], answer["changed"]) == (["anywhere", "elsewhere"], {"tried": True})
    assert "agent" not in answer


def test_a_thread_whose_agent_was_removed_goes_back_to_the_start(serve):
    server = serve(TOOLS + ROUTING)
    thread = Thread(server)
    thread.execute(call("go", to="sales"))
    server.kill()
    server.write_config(TOOLS + ROUTING.replace("sales:", "shop:"))
    server.start()
    assert thread.prompt()["agent"] == thread.execute(call("wrapped"))["agent"] == "greeting"


@pytest.mark.parametrize(
    ("right", "wrong", "nearest"),
    [
        ("start: greeting", "start: greting", "greeting"),
        ("goto: support", "goto: suport", "support"),
        ("[moving, sell]", "[moving, sel]", "sell"),
        ("[go, later, escalate]", "[go, latr, escalate]", "later"),
    ],
)
def test_a_dangling_name_fails_at_load_with_its_line(tmp_path, right, wrong, nearest):
    config = (TOOLS + ROUTING).replace(right, wrong)
    (tmp_path / "toolyard.yaml").write_text(config)
    checked = cli("check", cwd=tmp_path)
    line = config[: config.index(wrong)].count("\n") + 1
    assert checked.returncode == 1
    assert f"toolyard.yaml:{line}:" in checked.stdout + checked.stderr
    assert nearest in checked.stdout + checked.stderr
