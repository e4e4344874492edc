"""Calls that wait for their user to log in, at a link that only the application can show."""

import functools

from ._plan import Invoke, Plan
from .types import Batch, OnAuthorization, PendingCall

NEED_NOBODY = ("callback", "timer")


def logins_in(batch: Batch) -> list[PendingCall]:
    return [each for each in batch.get("pending", []) if each["kind"] == "authorization"]


class Logins:
    def __init__(self, show: OnAuthorization | None = None) -> None:
        self._show = show
        self._shown: set[str] = set()

    def show_new(self, batch: Batch) -> Plan[None]:
        """Each call has a link of its own, but one login serves all those that wait for a source."""
        logins = logins_in(batch)
        for pending in logins:
            siblings = (each["id"] for each in logins if each["source"] == pending["source"])
            if self._show is not None and self._shown.isdisjoint(siblings):
                self._shown.add(pending["id"])
                yield Invoke(functools.partial(self._show, pending))

    def are_unseen(self, batch: Batch) -> bool:
        return self._show is None and bool(logins_in(batch))

    def are_awaited(self, batch: Batch) -> bool:
        """Whether the user has a link, and nothing else in the batch needs the caller."""
        kinds = {each["kind"] for each in batch.get("pending", [])}
        return self._show is not None and kinds.difference(NEED_NOBODY) == {"authorization"}
