"""Calls that wait for a person, as LangGraph interrupts.

On every resume LangGraph runs the node from its start and replays the earlier answers in order, while the
batch has moved on. So a decision must name its call: a bare "yes" would be replayed onto whichever call
is pending by then, which nobody has seen.
"""

from collections.abc import Mapping
from typing import Any

from langgraph.types import interrupt

from .._json import given
from .._plan import Plan
from ..client import AsyncToolyard, Toolyard
from ..errors import APIError
from ..types import Batch, Decision

_USAGE = 'Resume with {"decisions": [{"tool_call_id": ..., "type": "approve"}]}.'


def _complaint(decisions: Any, batch: Batch) -> str | None:
    if not isinstance(decisions, list) or not all(isinstance(decision, Mapping) for decision in decisions):
        return _USAGE
    ids = [call["tool_call_id"] for call in batch["calls"]]
    for id in (decision.get("tool_call_id") for decision in decisions if decision.get("index") is None):
        if id not in ids:
            return f"This batch has no call with the id {id!r}. {_USAGE}"
        if ids.count(id) > 1:
            return f"Several calls have the id {id!r}, so give `index`."
    return None


def _ask(batch: Batch, error: str | None) -> list[Decision]:
    """Interrupts until there are decisions to post.

    A bad answer is asked for again and never raised: the checkpoint would replay it for ever.
    """
    while True:
        answer = interrupt(given(batch_id=batch["id"], pending=batch["pending"], error=error))
        decisions: Any = answer.get("decisions") if isinstance(answer, Mapping) else None
        if (error := _complaint(decisions, batch)) is None and decisions:
            return list(decisions)


def settle(client: Toolyard | AsyncToolyard, batch: Batch, secrets: Mapping[str, Any]) -> Plan[Batch]:
    """The batch, once nothing in it waits."""
    error = None
    while batch["status"] == "waiting":
        try:
            batch = yield from client.batches._decide(batch["id"], _ask(batch, error), secrets or None)
            error = None
        except APIError as refused:
            if refused.code != "invalid_request":
                raise
            error = refused.detail
    return batch
