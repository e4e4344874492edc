"""An adapter's way to the server, from blocking code or async, through either client."""

import asyncio
import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar

from .._attending import EVERY_KIND
from .._http import Request, path
from .._logins import NEED_NOBODY
from .._plan import Plan, handled
from .._recent import Recent
from ..client import AsyncToolyard, Toolyard
from ..threads import attendant_for, checked
from ..tools import context_header
from ..types import Tool, Waiting
from .calls import Answer, Call, Turn
from .gathering import Gathering
from .record import Record

T = TypeVar("T")
Client = Toolyard | AsyncToolyard
Work = Callable[[Client], Plan[T]]


# Shared, because a web service may make an adapter for each request.
_records: Recent[Record] = Recent(1000)


class Bridge:
    """Unless the framework `can_pause` in the middle of a call, the call lasts until its waits are over."""

    def __init__(
        self,
        client: Client,
        toolset: str | None,
        secret_context: Collection[str],
        waiting: Waiting,
        *,
        can_pause: bool = False,
    ) -> None:
        self._waiting, self._waits_for = checked(waiting), NEED_NOBODY if can_pause else EVERY_KIND
        self._client, self._toolset, self._secret_keys = client, toolset, secret_context
        self._gatherings: Recent[Gathering] = Recent(10_000)

    @functools.cached_property
    def _blocking(self) -> Toolyard:
        return self._client if isinstance(self._client, Toolyard) else self._client._blocking()

    def do(self, work: Work[T]) -> T:
        return self._blocking._driver.run(work(self._blocking))

    async def ado(self, work: Work[T]) -> T:
        if isinstance(self._client, Toolyard):
            return await asyncio.to_thread(self.do, work)
        return await self._client._driver.run(work(self._client))

    def list_tools(self, context: object, thread: Any) -> Work[list[Tool]]:
        """Computed definitions see each of these if it is known already, and is no function of a run."""
        headers = context_header(context if isinstance(context, Mapping) else None)

        query = {"toolset": self._toolset, "thread": None if callable(thread) else thread}

        def work(client: Client) -> Plan[list[Tool]]:
            tools: list[Tool] = []
            request = Request("GET", path("tools"), query, headers=headers)
            yield from handled(client._pages(request, "tools"), tools.append)
            return [tool for tool in tools if not tool.get("deferred")]

        return work

    def _key(self, thread: str) -> tuple[object, ...]:
        return (self._client._settings.url, *self._client._settings.headers.values(), thread)

    def _record(self, thread: str) -> Record:
        return _records.setdefault(self._key(thread), Record)

    def needs_approval(self, call: Call) -> Work[bool]:
        """Asked beforehand, so that nothing waits on the server for as long as the framework is paused."""

        def ask(client: Client) -> Plan[bool]:
            thread = client.thread(call.turn.thread)
            if not isinstance(call.args, Mapping):
                return False
            preview = yield from thread._preview(call.name, call.args, call.turn.context or None)
            return preview["needs_approval"] and not (
                yield from self._record(thread.id).has_run(thread, call)
            )

        return ask

    async def must_pause(self, call: Call) -> bool:
        """`needs_approval`, while the turn's batch waits for this call, which may yet join it."""
        gathering = self._gatherings.setdefault(call.turn, Gathering)
        gathering.expect(call.id, is_coming=True)
        if is_gated := await self.ado(self.needs_approval(call)):
            gathering.expect(call.id, is_coming=False)
        return is_gated

    def submit(self, call: Call, siblings: Sequence[str] | None = None) -> "Future[Answer]":
        """Runs it in one batch with the rest of its turn."""
        answer: Future[Answer] = Future()
        while True:
            gathering = self._gatherings.setdefault(call.turn, Gathering)
            if count := gathering.add(call, answer, siblings):
                break
            self._gatherings.forget(call.turn, gathering)
        if count == 1:
            work = functools.partial(self._run, call.turn, gathering, self._own_loop())
            threading.Thread(target=work, name="toolyard-batch", daemon=True).start()
        return answer

    async def run(self, call: Call, siblings: Sequence[str] | None = None) -> Answer:
        record = self._record(call.turn.thread)
        try:
            return await asyncio.wrap_future(self.submit(call, siblings))
        except asyncio.CancelledError:
            # Its batch may wait for a day. The next run is to move on from that, as another process would.
            _records.forget(self._key(call.turn.thread), record)
            raise

    def _own_loop(self) -> asyncio.AbstractEventLoop | None:
        with contextlib.suppress(RuntimeError):
            return None if isinstance(self._client, Toolyard) else asyncio.get_running_loop()
        return None

    def _run(self, turn: Turn, gathering: Gathering, loop: asyncio.AbstractEventLoop | None) -> None:
        arrived = gathering.close_when_whole()
        self._gatherings.forget(turn, gathering)
        wanted = [(call, answer) for call, answer in arrived if answer.set_running_or_notify_cancel()]
        if not wanted:
            return
        record = self._record(turn.thread)

        def work(client: Client) -> Plan[list[Answer]]:
            calls = [call for call, _ in wanted]
            attendant = attendant_for(client, self._waiting, turn.context, self._secret_keys, self._waits_for)
            return record.run(client.thread(turn.thread), calls, self._toolset, attendant)

        try:
            with record.in_use:
                answers = (
                    asyncio.run_coroutine_threadsafe(self.ado(work), loop).result() if loop else self.do(work)
                )
        except BaseException as error:
            for _, future in wanted:
                future.set_exception(error)
        else:
            for (_, future), answer in zip(wanted, answers, strict=True):
                future.set_result(answer)


def resolve(option: Any, run: object) -> Any:
    """An option may be a function of the framework's own account of the run."""
    return option(run) if callable(option) else option
