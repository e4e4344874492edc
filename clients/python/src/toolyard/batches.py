"""The ledger of batches, and replies to the calls that wait."""

import math
import time
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from ._http import Request, Resource, path
from ._json import given
from ._logins import Logins
from ._plan import Driver, Feed, Plan, Sleep, feed, operation
from .types import Answer, Batch, BatchStatus, Decision, Id, OnAuthorization

# Less than most proxies let a request stay silent.
_LONGEST_POLL = 25.0
_SHORTEST_POLL = 0.05


def _waits_of(batch: Batch) -> str:
    return ",".join(pending["id"] for pending in batch.get("pending", []))


class Batches(Resource[Driver]):
    @feed
    def list(
        self,
        *,
        status: BatchStatus | None = None,
        thread: Id | None = None,
        users: Literal["all"] | None = None,
    ) -> Feed[Batch]:
        """Newest first. `users="all"` adds those of the tenant's end users, and needs `approve`."""
        query = {"status": status, "thread": thread, "users": users}
        return self._pages(Request("GET", path("batches"), query), "batches")

    @operation
    def get(self, id: str) -> Plan[Batch]:
        return self._json(Request("GET", path("batches", id)))

    @operation
    def wait(
        self,
        id: str,
        *,
        timeout: float = math.inf,
        through_approvals: bool = False,
        on_authorization: OnAuthorization | None = None,
    ) -> Plan[Batch]:
        """Until the batch has ended or, unless `through_approvals`, waits for something.

        It waits through a login only with `on_authorization`, since nobody else would show the link.
        """
        return self._wait(id, timeout, through_approvals, on_authorization)

    def _wait(
        self,
        id: str,
        timeout: float = math.inf,
        through_approvals: bool = False,
        on_authorization: OnAuthorization | None = None,
    ) -> Plan[Batch]:
        deadline, logins = time.monotonic() + timeout, Logins(on_authorization)
        batch: Batch = yield from self._json(Request("GET", path("batches", id)))
        while batch["status"] in ("running", "waiting"):
            yield from logins.show_new(batch)
            is_patient = not logins.are_unseen(batch) if through_approvals else logins.are_awaited(batch)
            if batch["status"] == "waiting" and not is_patient:
                break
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
        self,
        id: str,
        decisions: Sequence[Decision],
        *,
        context: Mapping[str, Any] | None = None,
        check_edits: bool = False,
    ) -> Plan[Batch]:
        """The last decision gives the finished batch. `context` is for `secret_context` values.

        With `check_edits`, an edit that the tool would refuse raises, and its call goes on waiting.
        """
        return self._decide(id, decisions, context, check_edits)

    def _decide(
        self,
        id: str,
        decisions: Sequence[Decision],
        context: Mapping[str, Any] | None,
        check_edits: bool = False,
    ) -> Plan[Batch]:
        # The first decision on a call stands, so a repeat changes nothing.
        body = given(decisions=decisions, context=context, check_edits=check_edits or None)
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
