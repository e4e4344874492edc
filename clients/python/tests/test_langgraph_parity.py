"""A real graph ends in the same state with ToolyardNode as with ToolNode."""

import asyncio
import dataclasses
import json
import operator
import threading
from typing import Annotated, Any

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import InvalidUpdateError
from langgraph.graph import START, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.types import Command, Send
from pydantic import BaseModel

from harness import call
from harness.clients import KEY
from harness.clients_twins import CONFIG, TOOLS, Context, State, asks, comparable
from toolyard import ToolFailed
from toolyard.langgraph import ToolyardNode

INPUT = {"messages": [("user", "Help.")], "notes": ["old"], "owner": "ann"}


@pytest.fixture(scope="module")
def url(serve_module):
    return serve_module(CONFIG).url


@pytest.fixture(params=["invoke", "ainvoke"])
def run(request):
    def run(graph, input=INPUT):
        options = {"config": {"configurable": {"thread_id": "t"}}, "context": Context("u7")}
        if request.param == "invoke":
            return graph.invoke(input, **options)
        return asyncio.run(graph.ainvoke(input, **options))

    return run


def agent(node, *turns, route=tools_condition, schema=State):
    """The usual loop, around a model that makes these calls turn by turn and then stops."""
    replies = iter([*(asks(*calls) for calls in turns), AIMessage("Done.")])
    graph = StateGraph(schema, context_schema=Context)
    graph.add_node("model", lambda _: {"messages": [next(replies)]}).add_node(node)
    graph.add_node("sales", lambda state: {"notes": [f"sales saw {state['owner']}"]})
    graph.add_edge(START, "model").add_conditional_edges("model", route).add_edge("tools", "model")
    return graph.compile(checkpointer=InMemorySaver())


@pytest.fixture
def same_end(url, run):
    def same_end(*turns, theirs=None, ours=None, **options):
        expected = run(agent(ToolNode(TOOLS, **theirs or {}), *turns, **options))
        assert comparable(run(agent(ToolyardNode(url, **ours or {}), *turns, **options))) == comparable(
            expected
        )
        return expected

    return same_end


def results(state):
    return [message.content for message in state["messages"] if isinstance(message, ToolMessage)]


def test_parallel_updates_go_through_the_graphs_own_reducers(same_end):
    first = call("write", update={"notes": ["a"], "spent": 2, "recent": [1, 2]})
    second = call("write", update={"notes": ["b"], "spent": 3, "recent": [3]})
    state = same_end(
        [first, call("table", rows=2), second, call("picture")], [call("surroundings"), call("owner")]
    )

    assert (state["notes"], state["spent"], state["recent"]) == (["old", "a", "b"], 5, [2, 3])
    assert results(state)[-2].endswith("u7 | Help. | old | a | b")


def test_the_graphs_reducer_counts_and_not_the_servers(same_end):
    class Prepending(State):
        notes: Annotated[list, lambda current, update: update + current]

    calls = [call("write", update={"notes": [note]}) for note in "ab"]
    assert same_end(calls, schema=Prepending)["notes"] == ["b", "a", "old"]


def test_a_hand_off_runs_its_node(same_end):
    assert same_end([call("add", a=1, b=2), call("hand_off", to="sales")])["notes"] == [
        "old",
        "sales saw sales",
    ]


def test_an_error_is_a_result_and_its_siblings_update_stands(same_end):
    calls = [call("fail", kind="ValueError"), call("write", update={"spent": 4})]
    # The config of each says how an error is worded.
    state = same_end(calls, theirs={"handle_tool_errors": lambda error: f"ERROR: {error}"})
    assert (results(state), state["messages"][2].status, state["spent"]) == (
        ["ERROR: It broke.", "Written."],
        "error",
        4,
    )


def test_a_raised_error_stops_both_graphs_at_the_same_checkpoint(url, run):
    calls, stopped = [call("write", update={"spent": 4}), call("fail", kind="ValueError")], []
    for node, error in (ToolNode(TOOLS), ValueError), (ToolyardNode(url, on_error="raise"), ToolFailed):
        graph = agent(node, calls)
        with pytest.raises(error, match="It broke"):
            run(graph)
        snapshot = graph.get_state({"configurable": {"thread_id": "t"}})
        stopped.append((comparable(snapshot.values), snapshot.next))
    assert stopped[0] == stopped[1]


def test_two_writes_to_a_plain_channel_are_the_graphs_to_refuse(url, run):
    calls = [call("write", update={"owner": name}) for name in ("bo", "cy")]
    for node in ToolNode(TOOLS), ToolyardNode(url):
        with pytest.raises(InvalidUpdateError):
            run(agent(node, calls))


@pytest.mark.parametrize("with_state", [False, True])
def test_calls_may_come_by_send(same_end, with_state):
    def route(state):
        def packet(one):
            return (
                {"__type": "tool_call_with_context", "tool_call": one, "state": state}
                if with_state
                else [one]
            )

        return [Send("tools", packet(one)) for one in state["messages"][-1].tool_calls]

    state = same_end([call("owner"), call("write", update={"spent": 1}), call("surroundings")], route=route)
    assert results(state)[0] == "ann"


class ModelState(BaseModel):
    messages: Annotated[list, add_messages]
    notes: Annotated[list, operator.add]
    owner: str


@dataclasses.dataclass
class DataState:
    messages: Annotated[list, add_messages]
    notes: Annotated[list, operator.add]
    owner: str


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # ToolNode's own, about its ToolRuntime.
@pytest.mark.parametrize("schema", [ModelState, DataState])
def test_the_state_may_be_a_model_or_a_dataclass(same_end, schema):
    state = same_end([call("owner"), call("write", update={"notes": ["new"]})], schema=schema)
    assert (results(state), state["notes"]) == (["ann", "Written."], ["old", "new"])


def alone(node, schema=State):
    return StateGraph(schema).add_node(node).add_edge(START, "tools").compile()


def test_the_state_may_be_only_a_list_or_keep_its_messages_under_another_key(url, run):
    @dataclasses.dataclass
    class Chat:
        chat: Annotated[list, add_messages]

    messages = [HumanMessage("Help."), asks(call("add", a=1, b=2))]
    ends = [
        run(alone(node, Annotated[list, add_messages]), messages)
        for node in (ToolNode(TOOLS), ToolyardNode(url))
    ]
    for node in ToolNode(TOOLS, messages_key="chat"), ToolyardNode(url, messages_key="chat"):
        ends.append(run(alone(node, Chat), {"chat": messages})["chat"])

    assert ends[0][-1].content == "3"
    assert [comparable({"messages": end}) for end in ends] == [comparable({"messages": ends[0]})] * 4


def test_a_hand_off_may_leave_a_subgraph(url, run):
    @tool
    def hand_off(to: str, runtime: ToolRuntime[Context]):
        """Pass the conversation on."""
        said = ToolMessage("Passed on.", name="hand_off", tool_call_id=runtime.tool_call_id)
        return Command(
            graph=Command.PARENT,
            goto=to,
            update={"messages": [*runtime.state["messages"], said], "owner": to},
        )

    def team(node, calls):
        graph = StateGraph(State, context_schema=Context).add_node(
            "triage", agent(node, calls).builder.compile()
        )
        graph.add_node("billing", lambda _: {"messages": [AIMessage("Billing here.")]})
        return run(graph.add_edge(START, "triage").compile())

    ours, calls = ToolyardNode(url, parent_nodes=["billing"]), [call("hand_off", to="billing")]
    expected = team(ToolNode([hand_off]), calls)
    assert expected["messages"][-1].content == "Billing here."
    assert comparable(team(ours, calls)) == comparable(expected)

    # ToolNode would lose the siblings' results here, and leave their calls unanswered.
    state = team(ours, [call("write", update={"spent": 1}), *calls, call("write", update={"spent": 2})])
    assert (results(state), state["spent"]) == (["Written.", "Passed on.", "Written."], 3)


def test_progress_and_results_reach_the_graphs_streams(url):
    def streamed(node):
        chunks = agent(node, [call("count", to=2)]).stream(
            INPUT,
            {"configurable": {"thread_id": "t"}},
            context=Context("u7"),
            stream_mode=["custom", "messages"],
        )
        return [chunk if mode == "custom" else chunk[0].content for mode, chunk in chunks]

    assert (
        streamed(ToolyardNode(url))
        == streamed(ToolNode(TOOLS))
        == ["", {"n": 1}, {"n": 2}, "Counted.", "Done."]
    )


def test_one_node_serves_one_event_loop_after_another_and_works_outside_a_graph(url):
    node = ToolyardNode(url)
    for number in range(2):
        assert results(asyncio.run(node.ainvoke([call("add", a=number, b=1) | {"type": "tool_call"}]))) == [
            str(number + 1)
        ]
    with pytest.raises(ValueError, match="no AIMessage"):
        node.invoke({"messages": [HumanMessage("Help.")]})


def test_what_has_no_json_form_stays_behind_and_state_keys_narrows_the_rest(server):
    def seen(**options):
        class Mixed(State):
            lock: Any

        node = ToolyardNode(server.url, api_key=KEY, **options)
        messages = [HumanMessage("Help."), asks(call("look"))]
        state = alone(node, Mixed).invoke(
            {"messages": messages, "owner": "ann", "lock": threading.Lock()},
            {"configurable": {"thread_id": 7, "plan": "pro"}},
            context={"user_id": "u7", "lock": threading.Lock()},
        )
        return json.loads(results(state)[0])

    everything = seen()
    assert everything["state"]["owner"] == "ann" and "lock" not in everything["state"]
    assert (everything["context"], everything["thread"], everything["messages"]) == (
        {"user_id": "u7"},
        "7",
        ["Help.", ""],
    )

    narrow = seen(state_keys=["spent"], context=lambda config: {"plan": config["configurable"]["plan"]})
    assert (narrow["state"], narrow["context"], narrow["messages"]) == (
        {"spent": 0, "notes": []},
        {"plan": "pro"},
        [""],
    )


def test_a_chat_model_binds_the_definitions_of_the_nodes_toolset(server):
    node = ToolyardNode(server.url, api_key=KEY, toolset="maths")
    bound = ChatOpenAI(model="none", api_key="unused", base_url=server.url).bind_tools(node.definitions())

    [definition] = bound.kwargs["tools"]
    assert list(definition["function"]["parameters"]["properties"]) == ["a", "b"]
    assert asyncio.run(node.adefinitions()) == [definition]
    assert node.invoke([asks(call("echo", text="hi"))])[0].status == "error"
