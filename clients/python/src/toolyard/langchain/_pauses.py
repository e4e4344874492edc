"""A batch that stops halfway, as interrupts. Each of its calls is a graph task with no result yet."""

from langgraph.types import interrupt

from .._attending import Attendant
from .._bridge import Call, Paused
from .._plan import Plan
from ..langgraph._interrupts import ask


class Pauses:
    """What one call does each time that its batch comes back paused, before it is run again."""

    def __init__(self, call: Call) -> None:
        self._call = call
        self._error: str | None = None
        self._seen: object = None

    def meet(self, paused: Paused) -> None:
        if paused.spokesman == self._call.id:
            replies = ask(paused.waiting, self._error, must_have_ids=True)

            def post(attendant: Attendant) -> Plan[None]:
                self._error = yield from replies.post(attendant)

            self._call.reply = post
        elif self._seen != paused.waiting["pending"]:
            # The spokesman may have replies to post, and then the batch goes on.
            self._seen = paused.waiting["pending"]
        else:
            interrupt({"batch_id": paused.waiting["id"], "pending": []})
