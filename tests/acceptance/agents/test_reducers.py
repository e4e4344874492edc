"""How updates become state: reducers, conflicts, schemas and `reduce: false`."""

import pytest

from harness import call
from harness.agents import Thread, body, codes, contents, problem

CONFIG = """
state:
  channels:
    replace: {reducer: replace}
    append: {reducer: append}
    union: {reducer: union}
    merge: {reducer: merge}
    sum: {reducer: sum}
    min: {reducer: min}
    max: {reducer: max}
    last_two: {reducer: {expr: "(current + update)[-2:]"}, default: []}
    stock: {reducer: sum, default: 10, schema: {type: integer, minimum: 0}}
tools:
  write:
    description: Write to the state, after a pause.
    params: {update: object, pause: {type: integer, default: 0}}
    script: |
      await rt.sleep(args.pause);
      return rt.result({content: "written", update: args.update});
  read:
    description: Read the state, after a pause.
    script: await rt.sleep(50); return rt.state
  take:
    description: Take from the stock.
    params: {count: integer}
    content: There were {{ state.stock }}.
    update: {stock: "{{ -args.count }}"}
"""


@pytest.fixture(scope="module")
def server(serve_module, module_database):
    return serve_module(CONFIG, database=module_database)


def write(pause=0, **update):
    return call("write", update=update, pause=pause)


@pytest.mark.parametrize(
    ("channel", "start", "updates", "end"),
    [
        ("replace", "old", ["new"], "new"),
        ("replace", "old", [None], None),
        ("undeclared", [1], [[2]], [2]),
        ("append", [1], [[2, 3], 1, [[4]]], [1, 2, 3, 1, [4]]),
        ("union", ["a", {"x": 1, "y": 2}], [["b", "a"], {"y": 2, "x": 1}], ["a", {"x": 1, "y": 2}, "b"]),
        ("merge", {"a": {"x": 1}, "b": 1}, [{"a": {"y": 2}}, {"c": 3}], {"a": {"y": 2}, "b": 1, "c": 3}),
        ("sum", 1, [2, -0.5], 2.5),
        ("sum", 2**53, [1], 2**53 + 1),
        ("min", 10, [9, 100], 9),
        ("max", 9, [10, 2], 10),
        ("max", "2030-01-02", ["2030-02-01", "2029-12-31"], "2030-02-01"),
        ("last_two", [1], [[2], [3]], [2, 3]),
    ],
)
def test_a_reducer_gives_the_same_value_with_and_without_a_thread(server, channel, start, updates, end):
    calls = [write(**{channel: update}) for update in updates]
    answer = server.execute(*calls, state={channel: start})
    assert answer["changed"] == {channel: end}
    assert [entry["update"] for entry in answer["calls"]] == [{channel: update} for update in updates]

    thread = Thread(server)
    body(thread.patch({channel: start}))
    assert thread.execute(*calls)["changed"] == {channel: end}
    assert thread.read()["state"][channel] == end


def test_updates_apply_in_call_order_whichever_call_finishes_first(server):
    answer = server.execute(write(pause=150, append="slow"), write(append="quick"))
    assert answer["changed"] == {"append": ["slow", "quick"]}


def test_every_call_sees_the_state_from_before_the_batch(server):
    answer = Thread(server).execute(call("take", count=3), call("take", count=4), call("read"))
    assert contents(answer) == ["There were 10.", "There were 10.", '{"last_two":[],"stock":10}']
    assert answer["changed"] == {"stock": 3}


def test_changed_leaves_out_a_channel_that_ends_as_it_began(server):
    answer = server.execute(write(replace=1, max=2, sum=1), state={"replace": 1, "max": 5, "other": 0})
    assert answer["changed"] == {"sum": 1}


def test_the_first_of_two_different_replacements_stands_and_the_second_is_told(server):
    thread = Thread(server)
    answer = thread.execute(write(pause=100, colour="red"), write(colour="blue", sum=1), write(sum=5))
    assert codes(answer) == [None, "state_conflict", None]
    assert answer["changed"] == {"colour": "red", "sum": 5}, "none of the loser's update applies"
    told = contents(answer)[1]
    assert told.startswith("ERROR: ") and "ran" in told and "not applied" in told and "colour" in told
    assert thread.messages()[2]["content"] == told


def test_equal_replacements_and_those_of_separate_batches_do_not_conflict(server):
    thread = Thread(server)
    assert codes(thread.execute(write(colour="red"), write(colour="red"))) == [None, None]
    assert thread.execute(write(colour="blue"), state={"colour": "green"})["changed"] == {"colour": "blue"}


def test_an_update_that_a_reducer_or_schema_refuses_fails_only_its_own_call(server):
    answer = server.execute(write(sum="two"), call("take", count=8), call("take", count=8), write(merge=[1]))
    assert codes(answer) == ["state_conflict", None, "state_conflict", "state_conflict"]
    assert answer["changed"] == {"stock": 2}
    assert "`sum`" in contents(answer)[0] and "`stock`" in contents(answer)[2]


def test_a_patch_goes_through_the_reducers_unless_it_overwrites(server):
    thread = Thread(server)
    body(thread.patch({"append": [1], "stock": 1}))
    assert body(thread.patch({"append": [2]}))["state"]["append"] == [1, 2]
    after = body(thread.patch({"append": [3]}, overwrite=True))
    assert (after["version"], after["state"]["append"], after["state"]["stock"]) == (3, [3], 11)
    assert thread.read(version=2)["state"]["append"] == [1, 2]


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_patch_that_breaks_a_schema_changes_nothing(server, overwrite):
    thread = Thread(server)
    body(thread.patch({"sum": 1}))
    before = thread.read()
    assert "stock" in problem(
        thread.patch({"sum": 1, "stock": -11}, overwrite=overwrite), 422, "invalid_request"
    )
    assert thread.read() == before


def test_a_starting_state_that_breaks_a_schema_is_refused(server):
    for thread in [Thread(server).id, None]:
        response = server.post_calls(call("read"), state={"stock": -11}, thread=thread)
        assert "stock" in problem(response, 422, "invalid_request")


def test_history_names_the_calls_that_wrote_each_channel(server):
    thread, writer = Thread(server), write(append="a")
    batch = thread.execute(call("read"), writer)
    [entry] = thread.read("history")["history"]
    assert (entry["version"], entry["batch_id"]) == (1, batch["id"])
    assert entry["writers"] == [{"tool_call_id": writer["id"], "name": "write", "channels": ["append"]}]


def test_without_reducing_each_update_comes_back_as_written_and_nothing_conflicts(server):
    updates = [{"colour": "red", "append": 1}, {"colour": "blue", "sum": "not a number"}]
    answer = server.execute(*(write(**update) for update in updates), state={"append": [0]}, reduce=False)
    assert "changed" not in answer
    assert codes(answer) == [None, None]
    assert [entry["update"] for entry in answer["calls"]] == updates


def test_a_thread_cannot_do_without_reducing(server):
    response = server.post_calls(write(sum=1), thread=Thread(server).id, reduce=False)
    assert "reduce" in problem(response, 422, "invalid_request")
