"""A finished batch, as the writes that `ToolNode` would have made."""

from collections.abc import Collection
from typing import Any

from langchain_core.messages import ToolMessage, convert_to_messages
from langgraph.types import Command

from ..types import Batch, CallResult
from ._input import NodeInput


def _update(message: ToolMessage, call: CallResult, messages_key: str) -> dict[str, Any]:
    update = call.get("update", {})
    added = update.get(messages_key) or []
    added = convert_to_messages(added if isinstance(added, list) else [added])
    return {**update, messages_key: [message, *added]}


def to_output(batch: Batch, input: NodeInput, messages_key: str, parent_nodes: Collection[str]) -> Any:
    messages = [ToolMessage(**message) for message in batch["messages"]]
    calls = batch["calls"]
    if not any(call.get("update") or call.get("goto") for call in calls):
        return messages if input.is_list else {messages_key: messages}

    updates = [_update(message, call, messages_key) for message, call in zip(messages, calls, strict=True)]
    if input.is_list and any(len(update) > 1 for update in updates):
        raise ValueError("A tool updated the state, and this graph's state is only a list of messages.")

    if leaving := [target for target in batch["goto"] if target in parent_nodes]:
        # LangGraph drops all else at the first command for the parent, so that one carries everything.
        if input.is_list:
            return Command(graph=Command.PARENT, goto=leaving, update=input.conversation + messages)
        writes = [
            (messages_key, input.conversation),
            *(write for update in updates for write in update.items()),
        ]
        return Command(graph=Command.PARENT, goto=leaving, update=writes)

    return [
        Command(
            update=update[messages_key] if input.is_list else update,
            # With `routing`, only the batch's first hand-off counts.
            goto=[target for target in call.get("goto", []) if target in batch["goto"]],
        )
        for update, call in zip(updates, calls, strict=True)
    ]
