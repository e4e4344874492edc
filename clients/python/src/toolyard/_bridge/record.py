"""Runs calls on a thread at most once, however a retry groups them.

Each batch's message carries the marks of its calls. A batch is sent only to the version of the thread whose
marks were checked, so of two processes that race, one reads the other's results.
"""

import contextlib
import itertools
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from .._attending import Attendant
from .._http import Request
from .._json import given
from .._plan import Plan, handled
from .._running import batch_request, unless_failed
from ..errors import APIError, ToolFailed
from ..threads import Thread
from ..types import Batch, Decision, PendingCall
from .calls import Answer, Call, Paused, digest

_MARKS = "toolyard_marks"
_MOST_RACES = 50
_UNASKED = "This call needs a person's approval, and nobody was asked. Make it again if it is still wanted."


def _own_approvals(batch: Batch) -> list[PendingCall]:
    """Those of the model's calls themselves, which a framework asks about before it runs them."""
    return [each for each in batch.get("pending", []) if "args" in batch["calls"][each["index"]]]


def _as_made(entry: Mapping[str, Any]) -> tuple[str, str]:
    """Its id, and the name that the model called, which may be `call_tool`."""
    return entry["tool_call_id"], entry.get("via", entry["name"])


def _decision(batch: Batch, pending: PendingCall, calls: Iterable[Call]) -> Decision:
    """The framework has already asked the person."""
    for call in calls:
        if call.is_approved and (call.id, call.name) == _as_made(batch["calls"][pending["index"]]):
            return {"index": pending["index"], "type": "approve"}
    return {"index": pending["index"], "type": "reject", "message": _UNASKED}


def _is_in(batch: Batch, call: Call) -> bool:
    """Ids may repeat, so a call in an earlier batch must also have the arguments that were approved."""
    for each in batch.get("pending", []):
        if each["tool_call_id"] == call.id and isinstance(call.args, Mapping):
            args: Any = call.args_to_run
            if "via" in batch["calls"][each["index"]]:
                args = args.get("args", {}) if args.get("name") == each["name"] else None
            if isinstance(args, Mapping) and args.items() <= each["args"].items():
                return True
    return False


def _is_of_turn(batch: Batch, calls: Sequence[Call]) -> bool:
    """Whether an earlier attempt at this same turn sent it."""
    ids, named = {id for call in calls for id in call.peers}, {(call.id, call.name) for call in calls}
    return any(_as_made(each) in named or each["tool_call_id"] in ids for each in batch["calls"])


def _settle(batch: Batch, calls: Sequence[Call], attendant: Attendant) -> Plan[Batch]:
    id = batch["id"]
    while batch["status"] in ("waiting", "running"):
        if batch["status"] == "running":
            batch = yield from attendant.batches._wait(id)
        elif gated := _own_approvals(batch):
            decisions = [_decision(batch, pending, calls) for pending in gated]
            batch = yield from attendant.batches._decide(id, decisions, attendant.secrets or None)
        else:
            ended = yield from attendant.attend(
                batch, until=lambda now: now["id"] == id and bool(_own_approvals(now))
            )
            batch = ended if ended["id"] == id else (yield from attendant.batches._wait(id))
            if ended["status"] == batch["status"] == "waiting" and not _own_approvals(batch):
                raise Paused(batch, ended)
    return batch


def _answers_in(messages: Sequence[Mapping[str, Any]]) -> dict[str, Answer]:
    answers = {}
    for at, message in enumerate(messages):
        marks = (message.get("response_metadata") or {}).get(_MARKS, [])
        results = messages[at + 1 : at + 1 + len(marks)]
        answers.update({mark: Answer(dict(result)) for mark, result in zip(marks, results, strict=False)})
    return answers


class Record:
    """What this process knows of one thread. It reads the transcript only when that is not enough."""

    def __init__(self) -> None:
        self.in_use = threading.Lock()
        self._version: int | None = None
        self._seen: set[str] = set()
        """The marks of calls, and the ids of messages."""

    def _read(self, thread: Thread[Any]) -> Plan[dict[str, Answer]]:
        # The version first: if the thread changes in between, the batch is refused.
        state = yield from thread._json_if_found(Request("GET", thread._path))
        messages: list[Any] = []
        if state:
            yield from handled(
                thread._pages(Request("GET", f"{thread._path}/messages"), "messages"), messages.append
            )
        messages = [message for message in messages if isinstance(message, dict)]
        answers = _answers_in(messages)
        self._seen = {
            *answers,
            *(message["id"] for message in messages if message.get("type") == "human" and "id" in message),
        }
        self._version = state["version"] if state else 0
        return answers

    def has_run(self, thread: Thread[Any], call: Call) -> Plan[bool]:
        if self._version is not None and call.mark not in self._seen:
            return False
        return call.mark in (yield from Record()._read(thread))

    def run(
        self, thread: Thread[Any], calls: Sequence[Call], toolset: str | None, attendant: Attendant
    ) -> Plan[list[Answer]]:
        for call in calls:
            if reply := call.reply:
                call.reply = None
                yield from reply(attendant)
        moves_on = False
        for races in itertools.count():
            is_enough = self._version is not None and self._seen.isdisjoint(call.mark for call in calls)
            answers = {} if is_enough else (yield from self._read(thread))
            if new := [call for call in calls if call.mark not in answers]:
                request, self._version = self._request(thread, new, toolset, moves_on), None
                try:
                    batch = unless_failed(
                        (yield from _settle((yield from thread._execute(request)), new, attendant))
                    )
                except APIError as error:
                    moves_on = False
                    if error.code in ("approval_pending", "idempotency_mismatch") and error.batch_id:
                        # An earlier attempt's batch, which may hold some of these calls.
                        earlier = yield from attendant.batches._wait(error.batch_id)
                        moves_on = not _is_of_turn(earlier, calls)
                        if not moves_on:
                            with contextlib.suppress(ToolFailed):
                                held = [call for call in calls if _is_in(earlier, call)]
                                yield from _settle(earlier, held, attendant)
                    elif error.code != "version_mismatch":
                        raise
                    if races == _MOST_RACES:
                        raise
                    continue
                answers |= {
                    call.mark: Answer(each) for call, each in zip(new, batch["messages"], strict=True)
                }
                self._seen |= {new[0].turn.question_id, *answers}
                self._version = batch["thread"]["version"]
            break
        return [answers[call.mark] for call in calls]

    def _request(
        self, thread: Thread[Any], calls: Sequence[Call], toolset: str | None, moves_on: bool
    ) -> Request:
        turn, marks = calls[0].turn, [call.mark for call in calls]
        # The server counts turns, and routes, by the user's messages.
        question = {"type": "human", "id": turn.question_id, "content": turn.question or "(no text)"}
        message = {
            "type": "ai",
            "content": "",
            "tool_calls": [{"id": call.id, "name": call.name, "args": call.args_to_run} for call in calls],
            "response_metadata": {_MARKS: marks},
        }
        options = given(
            messages=[message] if turn.question_id in self._seen else [question, message],
            format="langchain",
            context=turn.context or None,
            toolset=toolset,
            expected_version=self._version,
            on_pending="reject" if moves_on else None,
            idempotency_key=digest(sorted(marks), self._version),
        )
        return batch_request(f"{thread._path}/execute", None, options)
