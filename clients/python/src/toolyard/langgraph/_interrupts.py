"""Calls that wait for the graph's caller, as LangGraph interrupts.

On every resume LangGraph runs the node from its start and replays the earlier answers in order, while the
batch has moved on. So a reply must name what it is for: a bare "yes" would be replayed onto whatever is
pending by then, which nobody has seen.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

from langgraph.types import interrupt

from .._attending import Attendant
from .._json import encode, given
from .._plan import Plan
from ..errors import APIError
from ..types import Batch

_USAGE = (
    'Resume with {"decisions": [{"id": ..., "type": "approve"}]} '
    'or {"answers": [{"id": ..., "result": ...}]}.'
)


@dataclasses.dataclass
class Replies:
    batch_id: str
    decisions: list[Any]
    answers: list[Any]

    def post(self, attendant: Attendant) -> Plan[str | None]:
        """Gives the reason, if the server refuses them."""
        try:
            if self.decisions:
                yield from attendant.batches._decide(self.batch_id, self.decisions, attendant.secrets or None)
            if self.answers:
                yield from attendant.batches._answer(self.batch_id, self.answers, attendant.secrets or None)
        except APIError as refused:
            if refused.code not in ("invalid_request", "too_large"):
                raise
            return refused.detail
        return None


def _complaint(reply: Any, batch: Batch, must_have_id: bool) -> str | None:
    if not isinstance(reply, Mapping):
        return _USAGE
    try:
        encode(reply)
    except (TypeError, ValueError) as error:
        return f"That reply cannot be sent: {error}"
    if reply.get("id") is not None:
        return None
    ids: list[object] = [call["tool_call_id"] for call in batch["calls"]]
    id = reply.get("tool_call_id")
    if must_have_id:
        return _USAGE
    if reply.get("index") is None and id not in ids:
        return f"This batch has no call with the id {id!r}. {_USAGE}"
    if reply.get("index") is None and ids.count(id) > 1:
        return f"Several calls have the id {id!r}, so give `index`."
    return None


def ask(batch: Batch, error: str | None, must_have_ids: bool) -> Replies:
    """Interrupts until there are replies to post.

    A bad answer is asked for again and never raised: the checkpoint would replay it for ever.
    """
    while True:
        said = interrupt(given(batch_id=batch["id"], pending=batch["pending"], error=error))
        match [said.get("decisions"), said.get("answers")] if isinstance(said, Mapping) else None:
            case [list() as decisions, list() | None as answers] | [None as decisions, list() as answers]:
                lists = [decisions or [], answers or []]
            case _:
                error = _USAGE
                continue
        error = next(
            filter(None, (_complaint(reply, batch, must_have_ids) for reply in lists[0] + lists[1])), None
        )
        # A reply to a wait that has ended was posted in an earlier run.
        is_open = [None, *(each["id"] for each in batch["pending"])]
        fresh = [[reply for reply in each if reply.get("id") in is_open] for each in lists if error is None]
        if any(fresh):
            return Replies(batch["id"], *fresh)


def settle(attendant: Attendant, own: Batch) -> Plan[Batch]:
    """The batch, once nothing in it waits."""
    error = None
    while (batch := (yield from attendant.attend(own)))["status"] == "waiting":
        error = yield from ask(batch, error, must_have_ids=batch["id"] != own["id"]).post(attendant)
        own = yield from attendant.batches._wait(own["id"])
    return batch
