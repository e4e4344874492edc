"""LangGraph's ToolNode behind FastAPI. Run as a script, it creates the saver's tables."""

# The Postgres saver and its pool are installed only in the peers' own environment.
# mypy: disable-error-code="import-not-found"

import asyncio
import contextlib
import operator
import os
from collections.abc import AsyncIterator
from typing import Annotated, Any

from fastapi import FastAPI
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool
from pydantic import BaseModel


class State(MessagesState):
    count: Annotated[int, operator.add]


class Batch(BaseModel):
    tool_calls: list[dict[str, Any]]


@tool
async def add(a: int, b: int) -> int:
    """Add two integers."""
    return a + b


@tool
async def nap(ms: int) -> str:
    """Wait."""
    await asyncio.sleep(ms / 1000)
    return "Rested."


@tool
async def count(by: int, call_id: Annotated[str, InjectedToolCallId]) -> Command[Any]:
    """Add to the count."""
    return Command(update={"count": by, "messages": [ToolMessage("Counted.", tool_call_id=call_id)]})


builder = StateGraph(State).add_node("tools", ToolNode([add, nap, count])).add_edge(START, "tools")
graphs: dict[str, Any] = {"stateless": builder.compile()}


@contextlib.asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(os.environ["DATABASE_URL"], min_size=8, kwargs=options) as pool:
        graphs["durable"] = builder.compile(checkpointer=AsyncPostgresSaver(pool))
        yield


app = FastAPI(lifespan=lifespan)


async def run(graph: str, batch: Batch, **options: Any) -> dict[str, Any]:
    state = await graphs[graph].ainvoke({"messages": [AIMessage("", tool_calls=batch.tool_calls)]}, **options)
    messages = [
        {"tool_call_id": message.tool_call_id, "content": message.content, "status": message.status}
        for message in state["messages"][-len(batch.tool_calls) :]
    ]
    return {"messages": messages, "changed": {"count": state["count"]}}


@app.post("/v1/execute")
async def execute(batch: Batch) -> dict[str, Any]:
    return await run("stateless", batch)


@app.post("/v1/threads/{thread}/execute")
async def execute_on_thread(thread: str, batch: Batch) -> dict[str, Any]:
    return await run("durable", batch, config={"configurable": {"thread_id": thread}}, durability="exit")


if __name__ == "__main__":
    with PostgresSaver.from_conn_string(os.environ["DATABASE_URL"]) as saver:
        saver.setup()
