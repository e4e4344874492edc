"""The same batches through LangGraph's ToolNode and reducers, and through Toolyard's engine and reducers.

The second half pins the differences that docs/langgraph.md lists.
"""

import json
import random

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_messages
from langchain_core.utils.function_calling import convert_to_openai_tool
from langgraph.errors import InvalidUpdateError
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.store.memory import InMemoryStore

from harness import call
from harness.clients_twins import CONFIG, TOOLS, Context, State, asks

START_STATE = {
    "notes": ["old"],
    "tags": ["a"],
    "profile": {"x": 1},
    "spent": 5,
    "best": 3,
    "recent": [0],
    "owner": "ann",
}


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(CONFIG)


def conversation(calls):
    return [HumanMessage("Help."), *(calls if isinstance(calls, tuple) else [asks(*calls)])]


def outcome(messages, state, goto):
    results = [message.model_dump(exclude={"id"}) for message in messages]
    return {"results": results, "state": state, "goto": sorted(set(goto))}


def by_langgraph(calls, *, user="u7", store=None, **options):
    """`calls` is a list of calls, or a tuple of whole messages."""
    messages, visited = conversation(calls), []
    graph = (
        StateGraph(State, context_schema=Context)
        .add_node(ToolNode(TOOLS, **options))
        .add_edge(START, "tools")
    )
    for agent in ("sales", "billing"):
        graph.add_node(agent, lambda _, agent=agent: visited.append(agent))
    state = graph.compile(store=store).invoke(START_STATE | {"messages": messages}, context=Context(user))
    return outcome(state.pop("messages")[len(messages) :], state, visited)


def post(server, calls, *, user="u7", **options):
    state = START_STATE | {"messages": [message.model_dump() for message in conversation(calls)]}
    return server.http.post("/v1/execute", json={"state": state, "context": {"user_id": user}, **options})


def by_toolyard(server, calls, **options):
    answer = post(server, calls, **options).raise_for_status().json()
    return outcome(convert_to_messages(answer["messages"]), START_STATE | answer["changed"], answer["goto"])


def field(name, outcome):
    return [result[name] for result in outcome["results"]]


BATCHES = {
    "no calls": [],
    "results in request order": [call("add", a=n, b=1) for n in range(12)],
    "text": [call("give", value=text) for text in ("", "naïve 東京", " a\nb ", '{"a": 1}', "\x00")],
    "scalars": [call("give", value=value) for value in (0, -1.5, True, None, 2**53 + 1, {})],
    "defaults and enums": [call("greet", name="Ann"), call("greet", name="Bo", tone="cool")],
    "numbers sent as text": [call("add", a="2", b=3.0)],
    "artifacts": [call("table", rows=2), call("table", rows=0), call("add", a=1, b=1)],
    "content blocks": [call("picture")],
    "injected state": [call("owner")],
    "a forged injected argument": [call("owner", owner="mallory")],
    "call id, context, messages and state": [call("surroundings")],
    "siblings see the state from before": [
        call("write", update={"owner": "bo", "notes": ["new"]}),
        call("owner"),
        call("surroundings"),
    ],
    "a hand-off beside a plain call": [call("add", a=1, b=2), call("hand_off", to="sales")],
    "every reducer, in parallel": [
        call(
            "write",
            update={
                "notes": ["1"],
                "tags": ["b", "a"],
                "profile": {"x": 2},
                "spent": 2,
                "best": 9,
                "recent": [1],
            },
        ),
        call(
            "write",
            update={
                "notes": ["2"],
                "tags": ["c", "b"],
                "profile": {"y": 3},
                "spent": -1,
                "best": 4,
                "recent": [2],
            },
        ),
    ],
    "null as a value": [call("write", update={"owner": None, "profile": {"x": None}})],
}


@pytest.mark.parametrize("calls", BATCHES.values(), ids=BATCHES)
def test_results_state_and_hand_offs_are_the_same(server, calls):
    expected = by_langgraph(calls)
    assert field("status", expected) == ["success"] * len(calls)
    assert by_toolyard(server, calls) == expected


def random_batch(rng):
    def words():
        return rng.choices("abcde", k=rng.randrange(4))

    def update():
        values = {"notes": words(), "tags": words(), "recent": words(), "spent": rng.randint(-9, 9)}
        values |= {"best": rng.randrange(9), "profile": {word: {rng.choice("xy"): 1} for word in words()}}
        return dict(rng.sample(sorted(values.items()), rng.randrange(7)))

    kinds = [
        lambda: call("write", update=update()),
        lambda: call("write", update=update()),
        lambda: call("add", a=rng.randrange(10**9), b=-rng.randrange(10**9)),
        lambda: call("table", rows=rng.randrange(3)),
        lambda: call("fail", kind="ValueError"),
        lambda: call("add", a="many", b=1),
        lambda: call("surroundings"),
    ]
    calls = [rng.choice(kinds)() for _ in range(rng.randrange(1, 9))]
    if rng.random() < 0.3:
        calls.insert(rng.randrange(len(calls)), call("hand_off", to=rng.choice(["sales", "billing"])))
    return calls


def test_two_hundred_random_batches_end_the_same(server):
    rng = random.Random(5)
    for _ in range(200):
        calls = random_batch(rng)
        expected = by_langgraph(calls, handle_tool_errors="Sorry.")
        assert by_toolyard(server, calls, on_error={"message": "Sorry."}) == expected, calls


def test_the_store_keeps_facts_between_batches_for_each_user(server):
    store, recalled = InMemoryStore(), []
    steps = [
        ("ann", call("remember", key="k", text="tea")),
        ("ann", call("recall", key="k")),
        ("bo", call("recall", key="k")),
    ]
    for user, one in steps:
        expected = by_langgraph([one], user=user, store=store)
        assert by_toolyard(server, [one], user=user) == expected
        recalled += field("content", expected)
    assert recalled == ["Stored.", "tea", "Nothing."]


@pytest.mark.parametrize(
    ("bad", "named"),
    [
        (call("ad", a=1, b=2), "add"),
        (call("add", a=1), "b"),
        (call("add", a=1.5, b=2), "integer"),
        (call("greet", name="Ann", tone="icy"), "cool"),
        (call("fail", kind="ValueError"), "It broke."),
    ],
    ids=["unknown tool", "missing argument", "wrong type", "not in the enum", "exception"],
)
def test_a_bad_call_is_an_error_result_that_spares_its_siblings(server, bad, named):
    calls = [call("write", update={"spent": 1}), bad, call("add", a=1, b=1)]
    theirs, ours = by_langgraph(calls, handle_tool_errors=True), by_toolyard(server, calls)

    assert field("status", theirs) == ["success", "error", "success"]
    assert ours["results"][1]["content"].startswith("ERROR: ")
    for each in (theirs, ours):
        assert named in each["results"][1].pop("content")
    assert ours == theirs


def test_errors_are_caught_by_type_and_the_rest_are_raised(server):
    theirs, ours = {"handle_tool_errors": (ValueError,)}, {"on_error": {"catch": ["ValueError"]}}
    caught, other = [call("fail", kind="ValueError")], [call("fail", kind="TypeError")]

    assert (
        field("status", by_langgraph(caught, **theirs))
        == field("status", by_toolyard(server, caught, **ours))
        == ["error"]
    )
    with pytest.raises(TypeError):
        by_langgraph(other, **theirs)
    refused = post(server, other, **ours)
    assert (refused.status_code, refused.json()["calls"][0]["error"]["type"]) == (424, "TypeError")


def test_an_unknown_tool_is_reported_even_where_errors_are_raised(server):
    calls = [call("nothing")]
    assert field("status", by_langgraph(calls, handle_tool_errors=False)) == ["error"]
    assert field("status", by_toolyard(server, calls, on_error="raise")) == ["error"]


def test_an_interceptor_does_what_wrap_tool_call_does(serve):
    def wrap(request, execute):
        asked = request.tool_call
        if asked["args"]["a"] == 0:
            return ToolMessage("Cached.", name=asked["name"], tool_call_id=asked["id"])
        result = execute(request.override(tool_call=asked | {"args": asked["args"] | {"b": 100}}))
        return result.model_copy(update={"content": result.content + "!"})

    script = """
      if (request.args.a === 0) return "Cached."
      const outcome = await next({...request, args: {...request.args, b: 100}})
      return {...outcome, content: outcome.content + "!"}
    """
    server = serve(CONFIG + f"interceptors: {json.dumps({'wrap': {'script': script}})}")
    calls = [call("add", a=0, b=1), call("add", a=1, b=1)]

    expected = by_langgraph(calls, wrap_tool_call=wrap)
    assert field("content", expected) == ["Cached.", "101!"]
    assert by_toolyard(server, calls) == expected


def test_models_are_shown_the_same_tools_and_parameters_and_none_that_is_injected(server):
    def shown(definition):
        function = definition["function"]
        parameters = function["parameters"]
        types = {name: schema.get("type") for name, schema in parameters["properties"].items()}
        return function["name"], function["description"], types, parameters.get("required", [])

    ours = server.http.get("/v1/tools", params={"format": "langchain"}).json()["tools"]
    assert sorted(map(shown, ours)) == sorted(shown(convert_to_openai_tool(tool)) for tool in TOOLS)


# Deliberate differences.


def test_an_exception_is_reported_by_default_where_langgraph_raises(server):
    calls = [call("fail", kind="ValueError")]
    with pytest.raises(ValueError, match="It broke"):
        by_langgraph(calls)
    assert field("content", by_toolyard(server, calls)) == ["ERROR: It broke."]


@pytest.mark.parametrize(
    ("value", "theirs", "ours"),
    [
        ({"b": [1, "é"], "a": None}, '{"b": [1, "é"], "a": null}', '{"b":[1,"é"],"a":null}'),
        ([], [], "[]"),
        ([{"type": "file", "size": 1}], [{"type": "file", "size": 1}], '[{"type":"file","size":1}]'),
    ],
    ids=["no spaces", "an empty list", "data with a type"],
)
def test_data_is_always_compact_json(server, value, theirs, ours):
    calls = [call("give", value=value)]
    assert field("content", by_langgraph(calls)) == [theirs]
    assert field("content", by_toolyard(server, calls)) == [ours]


def test_a_long_result_is_cut(server):
    calls = [call("give", value="x" * 30_000)]
    assert field("content", by_langgraph(calls)) == ["x" * 30_000]
    assert 19_000 < len(field("content", by_toolyard(server, calls))[0]) < 21_000


@pytest.mark.parametrize(
    ("one", "theirs", "ours"),
    [
        (call("greet", name="Ann", tome="cool"), "success", "error"),
        (call("add", a=True, b=1), "success", "error"),
        (call("greet", name="Ann", tone="COOL"), "error", "success"),
        (call("greet", name="Ann", tone=None), "error", "success"),
        (call("greet", name=5), "error", "success"),
        (call("functions.add", a=1, b=1), "error", "success"),
    ],
    ids=["unknown argument", "true for 1", "letter case", "null for absent", "5 for text", "prefixed name"],
)
def test_only_what_has_one_reading_is_repaired(server, one, theirs, ours):
    assert field("status", by_langgraph([one])) == [theirs]
    assert field("status", by_toolyard(server, [one])) == [ours]


def test_a_call_with_broken_json_is_answered_where_langgraph_leaves_it_open(server):
    message = AIMessage(
        "", invalid_tool_calls=[{"id": "c", "name": "add", "args": '{"a": 1,', "error": None}]
    )
    assert by_langgraph((message,))["results"] == []
    assert field("status", by_toolyard(server, (message,))) == ["error"]


def test_the_last_call_of_a_cut_off_response_does_not_run(server):
    message = AIMessage("", tool_calls=[call("add", a=1, b=1)], response_metadata={"finish_reason": "length"})
    assert field("status", by_langgraph((message,))) == ["success"]
    assert field("status", by_toolyard(server, (message,))) == ["error"]


def test_a_call_that_has_its_result_does_not_run_again(server):
    done, open_ = call("add", a=1, b=1), call("add", a=2, b=2)
    messages = (asks(done, open_), ToolMessage("2", tool_call_id=done["id"]))
    assert field("content", by_langgraph(messages)) == ["2", "4"]
    assert field("content", by_toolyard(server, messages)) == ["4"]


def test_two_writes_to_a_plain_channel_fail_one_call_and_not_the_run(server):
    calls = [call("write", update={"owner": "bo"}), call("write", update={"owner": "cy"})]
    with pytest.raises(InvalidUpdateError):
        by_langgraph(calls)
    ours = by_toolyard(server, calls)
    assert (field("status", ours), ours["state"]["owner"]) == (["success", "error"], "bo")


def test_an_undeclared_channel_is_kept_where_langgraph_drops_it(server):
    calls = [call("write", update={"mood": "good"})]
    assert "mood" not in by_langgraph(calls)["state"]
    assert by_toolyard(server, calls)["state"]["mood"] == "good"


def test_a_tool_cannot_rewrite_the_conversation(server):
    calls = [call("write", update={"messages": [{"type": "remove", "id": "__remove_all__"}]})]
    assert post(server, calls).json()["calls"][0]["error"]["code"] == "state_conflict"
