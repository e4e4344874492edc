"""Ending a batch's waits with what this program has: its client tools, a way to ask a person, and a model."""

import dataclasses
import functools
import json
import logging
import threading
from collections.abc import Callable, Collection, Mapping
from typing import Any, cast

from ._http import Resource
from ._json import encode
from ._logins import NEED_NOBODY, Logins
from ._plan import Invoke, Plan, Raised, Sleep, Together
from ._recent import Recent
from ._running import Runner, batch_request, unless_failed
from .batches import Batches
from .errors import APIError
from .types import Answer, Answering, Batch, Decision, PendingCall

EVERY_KIND = (*NEED_NOBODY, "approval", "client", "input", "subagent", "authorization")

_TURN_POLL = 0.05
_log = logging.getLogger("toolyard")
_UNSEEN = "The client's function was interrupted, and may have taken effect. Check before you repeat it."

# By the id of its wait, what came of each client tool that ran here, until the server has that.
_unsent: Recent[Answer] = Recent(10_000)


def secrets_in(context: Mapping[str, Any] | None, keys: Collection[str]) -> dict[str, Any]:
    return {key: value for key, value in (context or {}).items() if key in keys}


def _run_client_tool(function: Callable[..., Any], pending: PendingCall) -> Plan[Answer]:
    id, running = pending["id"], Answer(id=pending["id"])
    while (earlier := _unsent.setdefault(id, lambda: running)) is not running:
        if earlier != running:
            return earlier
        yield Sleep(_TURN_POLL)
    answer = Answer(id=id, error=_UNSEEN)
    try:
        answer = yield from _answer_of(function, pending)
    finally:
        _unsent.set(id, answer)
    return answer


def _answer_of(function: Callable[..., Any], pending: PendingCall) -> Plan[Answer]:
    id = pending["id"]

    result = yield Invoke(functools.partial(function, **pending["args"]), catches=True)
    if isinstance(result, Raised):
        _log.warning("The client tool `%s` raised an exception.", pending["name"], exc_info=result.error)
        return Answer(id=id, error=str(result.error) or type(result.error).__name__)
    try:
        return Answer(id=id, result=json.loads(encode(result)))
    except (TypeError, ValueError) as error:
        return Answer(id=id, error=f"The function ran, but its result cannot be sent: {error}")


def _needs_caller(batch: Batch) -> bool:
    return any(each["kind"] not in (*NEED_NOBODY, "subagent") for each in batch["pending"])


def _decision(pending: PendingCall, said: Any) -> Decision:
    if isinstance(said, bool):
        return {"id": pending["id"], "type": "approve" if said else "reject"}
    if not isinstance(said, Mapping):
        raise TypeError(f"For an approval, `ask` must give True, False or a decision, and not {said!r}.")
    return cast(Decision, {**said, "id": pending["id"]})


@dataclasses.dataclass(frozen=True)
class Attendant:
    batches: Batches[Any]
    client_tools: Mapping[str, Callable[..., Any]] | None = None
    ask: Callable[[PendingCall], Any] | None = None
    run_subagent: "RunSubagent | None" = None
    secrets: Mapping[str, Any] | None = None
    waits_for: Collection[str] = ()
    """The kinds that it has no means to end, and waits for someone else to."""
    logins: Logins = dataclasses.field(default_factory=Logins)
    _asking: threading.Lock = dataclasses.field(default_factory=threading.Lock)

    @classmethod
    def of(cls, resource: Resource[Any], options: Mapping[str, Any], **more: Any) -> "Attendant":
        secrets = secrets_in(options.get("context"), options.get("secret_context", ()))
        batches = Batches(resource._driver, resource._settings)
        tools, logins = options.get("client_tools"), Logins(options.get("on_authorization"))
        return cls(batches, tools, options.get("ask"), secrets=secrets, logins=logins, **more)

    def attend(self, batch: Batch, until: Callable[[Batch], bool] = lambda _: False) -> Plan[Batch]:
        """The batch once it has ended, or else the one that waits for the caller: maybe a subagent's."""
        while batch["status"] in ("waiting", "running"):
            pending = batch.get("pending", [])
            yield from self.logins.show_new(batch)
            if batch["status"] == "running":
                batch = yield from self.batches._wait(batch["id"])
            elif until(batch):
                return batch
            elif runnable := [
                p for p in pending if p["kind"] == "client" and p["name"] in (self.client_tools or {})
            ]:
                batch = yield from self._run_client_tools(batch["id"], runnable)
            elif self.ask and (
                asked := next((p for p in pending if p["kind"] in ("approval", "input")), None)
            ):
                batch = yield from self.reply(batch["id"], asked, (yield from self._in_turn(self.ask, asked)))
            elif self.run_subagent and (
                children := [p["thread"] for p in pending if p["kind"] == "subagent"]
            ):
                stopped = yield from self._run_subagents(self.run_subagent, children)
                now = yield from self.batches._news(batch, 0 if stopped else None)
                if stopped and now["status"] == "waiting" and all(p in pending for p in now["pending"]):
                    return now if _needs_caller(now) else stopped
                batch = now
            elif self.logins.are_awaited(batch) or all(p["kind"] in self.waits_for for p in pending):
                batch = yield from self._leave_to_others(batch)
            else:
                return batch
        return unless_failed(batch)

    def _in_turn(self, ask: Callable[[PendingCall], Any], pending: PendingCall) -> Plan[Any]:
        """Subagents run at once, and a person takes one question at a time."""
        while not self._asking.acquire(blocking=False):
            yield Sleep(_TURN_POLL)
        try:
            return (yield Invoke(functools.partial(ask, pending)))
        finally:
            self._asking.release()

    def _run_subagents(self, run: "RunSubagent", children: list[str]) -> Plan[Batch | None]:
        """The batch of one that has stopped. One that needs the caller is not kept behind another's timer."""
        hasty = dataclasses.replace(self, waits_for=()) if self.waits_for == NEED_NOBODY else self
        stopped = []
        for attendant in [hasty] if hasty is self else [hasty, self]:
            ends = yield Together([run(thread, attendant) for thread in children])
            stopped = [end for end in ends if end and end["status"] == "waiting"]
            if not stopped or any(map(_needs_caller, stopped)):
                break
        return max(stopped, key=_needs_caller, default=None)

    def reply(self, batch: str, pending: PendingCall, said: Any) -> Plan[Batch]:
        if pending["kind"] == "approval":
            return self.batches._decide(batch, [_decision(pending, said)], self.secrets or None)
        return self.batches._answer(batch, [{"id": pending["id"], "result": said}], self.secrets or None)

    def _run_client_tools(self, id: str, calls: list[PendingCall]) -> Plan[Batch]:
        answers = []
        for pending in calls:
            answers.append((yield from _run_client_tool((self.client_tools or {})[pending["name"]], pending)))
        batch = yield from self._send(id, answers)
        for answer in answers:
            # What is kept from here on only stops a second run, by someone who saw the same `pending`.
            _unsent.set(answer["id"], {"id": answer["id"], "error": _UNSEEN})
        return batch

    def _send(self, id: str, answers: list[Answer]) -> Plan[Batch]:
        """A result that the server refuses becomes that call's error, or the batch would wait for ever."""
        try:
            return (yield from self.batches._answer(id, answers, self.secrets or None))
        except APIError as refused:
            if refused.code not in ("invalid_request", "too_large") or all(
                "error" in each for each in answers
            ):
                raise
            error = f"The client's function ran, and its result was refused: {refused.detail}"
        if len(answers) == 1:
            return (yield from self._send(id, [{"id": answers[0]["id"], "error": error}]))
        yield from self._send(id, answers[:1])
        return (yield from self._send(id, answers[1:]))

    def _leave_to_others(self, batch: Batch) -> Plan[Batch]:
        if self.logins.are_unseen(batch):
            # Without the link, which whoever reads the log could use.
            told = "The batch %s waits for its user to log in. Give `on_authorization` to show them the link."
            _log.warning(told, batch["id"])
        for pending in (p for p in batch["pending"] if p["kind"] not in (*NEED_NOBODY, "authorization")):
            told = "`%s` waits in the batch %s, as a `%s` that this program was given no way to end."
            _log.warning(told, pending["name"], batch["id"], pending["kind"])
        return self.batches._news(batch)


RunSubagent = Callable[[str, Attendant], Plan[Batch | None]]


def execute(runner: Runner[Any], path: str, message: object, options: Mapping[str, Any]) -> Plan[Batch]:
    # The request is made at once, so that it has the arguments as they are now.
    sent = {key: value for key, value in options.items() if key not in Answering.__annotations__}
    request, attendant = batch_request(path, message, sent), Attendant.of(runner, options)

    def plan() -> Plan[Batch]:
        return (yield from attendant.attend((yield from runner._execute(request))))

    return plan()
