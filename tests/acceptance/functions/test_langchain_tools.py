"""One suite of LangChain tools gives the same messages and state under `ToolNode` and under `local`."""

import asyncio
import dataclasses
import datetime
import operator
from typing import Annotated

import pydantic
import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    StructuredTool,
    Tool,
    ToolException,
    tool,
)
from langgraph.config import get_stream_writer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, InjectedStore, ToolNode, ToolRuntime
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, interrupt

import toolyard
from harness import call


class State(MessagesState):
    basket: Annotated[list[str], operator.add]
    city: str


@dataclasses.dataclass
class Context:
    user: str


class Trip(pydantic.BaseModel):
    to: str = pydantic.Field(description="Where to.")
    on: datetime.date
    seats: int = 1


@tool(args_schema=Trip)
def book(to: str, on: datetime.date, seats: int) -> dict:
    """Book."""
    return {"to": to, "weekday": on.weekday(), "seats": seats}


@tool
async def shout(text: str) -> str:
    """Shout."""
    await asyncio.sleep(0)
    return text.upper()


@tool
def whole_state(state: Annotated[dict, InjectedState]) -> str:
    """Read."""
    said = [(message.type, message.text) for message in state["messages"]]
    return f"{state['city']} {state['basket']} {said} {state['messages'][-1].tool_calls[0]['name']}"


@tool
def one_field(
    city: Annotated[str, InjectedState("city")], pet: Annotated[str, InjectedState("pet")] = "none"
) -> str:
    """Read."""
    return f"{city}, {pet}"


@tool
def buy(item: str, call_id: Annotated[str, InjectedToolCallId]) -> Command:
    """Buy."""
    return Command(
        update={"basket": [item], "messages": [ToolMessage(f"Bought {item}.", tool_call_id=call_id)]}
    )


def move(city: str, runtime: ToolRuntime) -> Command:
    """A plain function."""
    told = ToolMessage(f"From {runtime.state['city']}.", tool_call_id=runtime.tool_call_id)
    return Command(update={"city": city, "messages": [*runtime.state["messages"], told]})


@tool
def remember(key: str, store: Annotated[BaseStore, InjectedStore()]) -> list:
    """Remember."""
    store.put(("users", "ada"), key, {"likes": key})
    store.put(("users", "bob"), "gone", {"likes": "nothing"})
    store.delete(("users", "bob"), "gone")
    found = store.search(("users",), filter={"likes": key})
    item = store.get(("users", "ada"), key)
    return [
        item.value,
        item.namespace,
        store.get(("x",), "y"),
        len(found),
        store.list_namespaces(suffix=("ada",)),
    ]


@tool
async def with_runtime(runtime: ToolRuntime[Context], config: RunnableConfig) -> list:
    """Read."""
    runtime.stream_writer("one")
    get_stream_writer()("two")
    await runtime.store.aput(("notes",), "n", {"by": runtime.context.user})
    note = await runtime.store.aget(("notes",), "n")
    return [
        repr(runtime.context),
        note.value,
        config["configurable"]["thread_id"],
        len(runtime.state["messages"]),
    ]


@tool(response_format="content_and_artifact", return_direct=True)
def report() -> tuple[str, dict]:
    """Report."""
    return "Two rows.", {"rows": [1, 2]}


@tool
def blocks() -> list:
    """Show."""
    return [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]


def refuse() -> str:
    """Refuse."""
    raise ToolException("Sold out.")


class Subclass(BaseTool):
    name: str = "subclass"
    description: str = "Double."

    def _run(self, n: int) -> int:
        raise NotImplementedError

    async def _arun(self, n: int) -> int:
        return n * 2


TOOLS = [
    *(book, shout, whole_state, one_field, buy, move, remember, with_runtime, report, blocks, Subclass()),
    StructuredTool.from_function(refuse, handle_tool_error=True),
    Tool(name="legacy", description="Reverse.", func=lambda text: text[::-1]),
    StructuredTool(
        name="raw", description="Raw.", args_schema={"type": "object"}, func=lambda **args: sorted(args)
    ),
]
TURNS = {
    "args_schema": [call("book", to="Tromsø", on="2026-03-01")],
    "async": [call("shout", text="hi"), call("subclass", n=2)],
    "state": [call("whole_state"), call("one_field", city="forged", pet="forged")],
    "commands": [call("buy", item="tea"), call("buy", item="jam"), call("move", city="Bergen")],
    "store": [call("remember", key="tea")],
    "runtime": [call("with_runtime")],
    "artifact and blocks": [call("report"), call("blocks")],
    "a handled exception": [call("refuse")],
    "older kinds": [call("legacy", __arg1="abc"), call("raw", b=1, a=2)],
}
STARTING = {"basket": ["cup"], "city": "Oslo"}


@pytest.fixture(scope="module")
def yard():
    with toolyard.local(TOOLS, config={"state": {"channels": {"basket": {"reducer": "append"}}}}) as yard:
        yield yard


def outline(message):
    return [getattr(message, name) for name in ("content", "name", "tool_call_id", "status", "artifact")]


@pytest.mark.parametrize("turn", TURNS)
def test_messages_state_and_progress_are_those_of_tool_node(turn, yard):
    messages = [HumanMessage("Hello"), AIMessage("Looking.", tool_calls=TURNS[turn])]
    builder = (
        StateGraph(State, context_schema=Context).add_node("tools", ToolNode(TOOLS)).add_edge(START, "tools")
    )
    graph, config = builder.compile(store=InMemoryStore()), {"configurable": {"thread_id": turn}}

    async def theirs():
        start = {"messages": messages, **STARTING}
        return [
            event
            async for event in graph.astream(
                start, config, context=Context("ada"), stream_mode=["custom", "values"]
            )
        ]

    *progress, (_, state) = asyncio.run(theirs())
    *events, done = yard.thread(turn).stream(messages=messages, state=STARTING, context={"user": "ada"})
    assert [outline(ToolMessage(**each)) for each in done["batch"]["messages"]] == list(
        map(outline, state.pop("messages")[2:])
    )
    assert yard.thread(turn).get()["state"] == state
    assert [each["progress"] for each in events if "progress" in each] == [
        value for kind, value in progress if kind == "custom"
    ]


def test_what_is_injected_is_in_no_schema_and_return_direct_ends_the_turn(yard):
    schemas = {each["name"]: each["input_schema"].get("properties", {}) for each in yard.tools.list()}
    assert [list(schemas[name]) for name in ("one_field", "buy", "move", "remember", "with_runtime")] == [
        [],
        ["item"],
        ["city"],
        ["key"],
        [],
    ]
    assert schemas["book"]["to"]["description"] == "Where to."
    assert yard.execute(tool_calls=[call("report")])["next"] == "end"


def test_a_tool_reads_langchains_messages_whatever_the_threads_format(yard):
    asked = {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "t1", "name": "whole_state", "input": {}}],
    }
    batch = yard.execute(messages=[{"role": "user", "content": "Hello"}, asked], state=STARTING)
    assert (
        batch["messages"][0]["content"][0]["content"]
        == "Oslo ['cup'] [('human', 'Hello'), ('ai', '')] whole_state"
    )


def test_options_go_on_top_and_a_tools_own_injected_argument_is_for_inject_alone(toolyard_local):
    @toolyard.tool(inject={"user": "{{ context.user }}"}, effect="read")
    @tool
    def filled(user: Annotated[str, InjectedToolArg]) -> str:
        """Say who."""
        return user

    @tool
    def unfilled(user: Annotated[str, InjectedToolArg]) -> str:
        """Say who."""
        return user

    @tool
    def hand_off() -> Command:
        """Hand off."""
        return Command(goto="sales", graph=Command.PARENT)

    yard = toolyard_local([filled, unfilled, hand_off, StructuredTool.from_function(refuse)])
    asked = [call("filled", user="root"), call("unfilled", user="root"), call("hand_off"), call("refuse")]
    batch = yard.execute(tool_calls=asked, context={"user": "ada"})
    assert (batch["messages"][0]["content"], batch["calls"][1]["error"]["code"]) == (
        "ada",
        "invalid_arguments",
    )
    assert batch["goto"] == ["sales"] and batch["messages"][3]["content"].startswith("ERROR: Sold out.")
    assert filled.invoke({"user": "still a tool"}) == "still a tool"


def test_a_typed_state_an_odd_artifact_and_an_interrupt(toolyard_local):
    class Typed(pydantic.BaseModel):
        messages: list
        city: str

    @tool(response_format="content_and_artifact")
    def where(state: Annotated[Typed, InjectedState]) -> tuple[str, object]:
        """Say where."""
        return state.city, [Ellipsis]

    @tool
    def pause() -> str:
        """Pause."""
        return interrupt("Sure?")

    batch = toolyard_local([where, pause]).execute(tool_calls=[call("where"), call("pause")], state=STARTING)
    assert (batch["messages"][0]["content"], batch["calls"][0]["artifact"]) == ("Oslo", ["Ellipsis"])
    assert "must be `durable`" in batch["messages"][1]["content"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_durable_tools_interrupts_are_questions(toolyard_local, is_async):
    def interview() -> list:
        """Ask twice."""
        return [interrupt("Sure?"), interrupt({"really": True})]

    async def later() -> list:
        """Ask twice."""
        return interview()

    yard, asked = (
        toolyard_local([toolyard.tool(durable=True)(tool("interview")(later if is_async else interview))]),
        [],
    )
    batch = yard.execute(
        tool_calls=[call("interview")], ask=lambda each: asked.append(each["message"]) or len(asked)
    )
    assert (asked, batch["messages"][0]["content"].replace(" ", "")) == (
        ["Sure?", '{"really":true}'],
        "[1,2]",
    )
