"""The ledger of batches, and replies to the calls that wait."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ._http import Request, Resource, path
from ._json import given
from ._plan import Driver, Feed, Plan, Sleep, feed, operation
from .types import Answer, Batch, BatchStatus, Decision, Id

# Less than most proxies let a request stay silent.
_LONGEST_POLL = 25.0
_SHORTEST_POLL = 0.05


def _waits_of(batch: Batch) -> str:
    return ",".join(pending["id"] for pending in batch.get("pending", []))


class Batches(Resource[Driver]):
    @feed
    def list(self, *, status: BatchStatus | None = None, thread: Id | None = None) -> Feed[Batch]:
        """Newest first."""
        return self._pages(Request("GET", path("batches"), {"status": status, "thread": thread}), "batches")

    @operation
    def get(self, id: str) -> Plan[Batch]:
        return self._json(Request("GET", path("batches", id)))

    @operation
    def wait(self, id: str, *, timeout: float = math.inf, through_approvals: bool = False) -> Plan[Batch]:
        """Until the batch has ended or, unless `through_approvals`, waits for something."""
        return self._wait(id, timeout, through_approvals)

    def _wait(self, id: str, timeout: float = math.inf, through_approvals: bool = False) -> Plan[Batch]:
        deadline = time.monotonic() + timeout
        unfinished = ("running", "waiting") if through_approvals else ("running",)
        batch: Batch = yield from self._json(Request("GET", path("batches", id)))
        while batch["status"] in unfinished:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError(f"The batch {id} is still {batch['status']} after {timeout} s.")
            batch = yield from self._news(batch, left)
        return batch

    def _news(self, seen: Batch, patience: float | None = None) -> Plan[Batch]:
        """The batch, once it has ended or waits for something else than it did, or `patience` has run out."""
        deadline = time.monotonic() + (math.inf if patience is None else patience)
        longest = min(_LONGEST_POLL, (self._settings.timeout.read or math.inf) / 2)
        while True:
            wait = max(0.0, min(longest, deadline - time.monotonic()))
            query = {"wait": f"{int(wait * 1000)}ms", "pending": _waits_of(seen)}
            # A running batch may come to wait for just what it still has pending.
            if seen["status"] == "running":
                query["pending"] = ""
            batch: Batch = yield from self._json(Request("GET", path("batches", seen["id"]), query))
            is_same = (batch["status"], _waits_of(batch)) == (seen["status"], _waits_of(seen))
            if not is_same or time.monotonic() >= deadline:
                return batch
            yield Sleep(_SHORTEST_POLL)

    @operation
    def decide(
        self, id: str, decisions: Sequence[Decision], *, context: Mapping[str, Any] | None = None
    ) -> Plan[Batch]:
        """The last decision gives the finished batch. `context` is for `secret_context` values."""
        return self._decide(id, decisions, context)

    def _decide(
        self, id: str, decisions: Sequence[Decision], context: Mapping[str, Any] | None
    ) -> Plan[Batch]:
        # The first decision on a call stands, so a repeat changes nothing.
        body = given(decisions=decisions, context=context)
        return self._json(Request("POST", path("batches", id, "decisions"), json=body))

    @operation
    def answer(
        self, id: str, answers: Sequence[Answer], *, context: Mapping[str, Any] | None = None
    ) -> Plan[Batch]:
        """Gives the results of client tools, and the answers to questions. The first for each stands."""
        return self._answer(id, answers, context)

    def _answer(self, id: str, answers: Sequence[Answer], context: Mapping[str, Any] | None) -> Plan[Batch]:
        body = given(answers=answers, context=context)
        return self._json(Request("POST", path("batches", id, "answers"), json=body))

    @operation
    def cancel(self, id: str) -> Plan[Batch]:
        return self._json(Request("POST", path("batches", id, "cancel")))
