"""Runs calls as their frames arrive, whatever carries them."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol

from ..runtime import Requests, Runtime
from . import frames
from .function import Body, Function
from .threads import Threads

Explain = Callable[[str, BaseException], Mapping[str, Any]]

_log = logging.getLogger("toolyard")


class Write(Protocol):
    def __call__(self, line: bytes, is_urgent: bool = ...) -> None: ...


def log_traceback(name: str, error: BaseException) -> Mapping[str, Any]:
    _log.error("The tool `%s` raised an exception.", name, exc_info=error)
    return {}


class _Call:
    def __init__(
        self, id: object, asked: Mapping[str, Any], write: Write, ended: Callable[[], None] | None
    ) -> None:
        self.id, self.asked, self.write, self.ended = id, asked, write, ended
        # A call that ends a response of its own is in a service, whose loop also takes the replies.
        self.requests = Requests(
            lambda frame: write(frames.to_line(id, frame)), ended is not None, bool(asked.get("durable"))
        )
        self.task: asyncio.Task[None] | None = None
        self.is_cancelled = False


class Host:
    """`explain` is told of each exception that a function did not mean, and may add to its error."""

    def __init__(
        self,
        functions: Mapping[str, Function],
        stubs: Mapping[str, Body] | None = None,
        explain: Explain = log_traceback,
    ) -> None:
        self._bodies = {name: function.body for name, function in functions.items()}
        self._reads = {
            name for name, each in functions.items() if each.described["options"].get("effect") == "read"
        }
        self._flushes_due: set[object] = set()
        self._stubs, self._explain = stubs or {}, explain
        self._calls: dict[object, _Call] = {}
        self._threads, self._guard = Threads(), threading.Lock()
        self._own_loop: asyncio.AbstractEventLoop | None = None
        self.loop: asyncio.AbstractEventLoop | None = None
        """Where async functions run. Without one, the host has a loop of its own."""

    def start(
        self,
        id: object,
        asked: Mapping[str, Any],
        write: Write,
        context: contextvars.Context,
        ended: Callable[[], None] | None = None,
    ) -> None:
        """`write` and `ended` are called from any thread."""
        call = self._calls[id] = _Call(id, asked, write, ended)
        body = (self._stubs if asked.get("stub") else self._bodies).get(asked["tool"])
        if body and call.requests.is_durable:
            call.requests.start({"version": body.version})
        if body is None:
            message = f"The function `{asked['tool']}` is not served here any more."
            self._end(call, {"error": {"code": "unavailable", "message": message, "applied": False}})
        elif body.is_async:
            context.copy().run(self._run, call, body)
        else:
            self._threads.submit(functools.partial(context.copy().run, self._run, call, body))

    def reply(self, id: object, reply: Mapping[str, Any]) -> bool:
        """Whether that call runs here."""
        if call := self._calls.get(id):
            call.requests.answer(reply)
        return call is not None

    def cancel(self, id: object) -> None:
        """A plain function cannot be stopped once it has begun, but it gets no more answers."""
        if call := self._calls.get(id):
            call.is_cancelled = True
            if call.task:
                with contextlib.suppress(RuntimeError):
                    call.task.get_loop().call_soon_threadsafe(call.task.cancel)
            else:
                call.requests.end()

    def close(self) -> None:
        for id in list(self._calls):
            self.cancel(id)
        if self._own_loop:
            self._own_loop.call_soon_threadsafe(self._own_loop.stop)

    def _run(self, call: _Call, body: Body) -> None:
        if call.is_cancelled:
            return self._end(call, None)
        begin = functools.partial(body.run, call.asked["args"], Runtime(call.asked, call.requests))
        if body.is_async:
            return self._run_on_loop(call, begin)
        try:
            value = begin()
        except BaseException as error:
            return self._end(call, self._failure(call, error))
        if inspect.isawaitable(value):
            return self._run_on_loop(call, lambda: value)
        return self._end(call, frames.success(value))

    def _run_on_loop(self, call: _Call, begin: Callable[[], Awaitable[Any]]) -> None:
        async def run() -> None:
            call.task = asyncio.current_task()
            if call.is_cancelled:
                return self._end(call, None)
            try:
                last = frames.success(await begin())
            except BaseException as error:
                # Even `SystemExit`, which would end the loop.
                last = self._failure(call, error)
            self._end(call, last)

        # The loop keeps the task until its first step, and the call from then on.
        loop = self._usable_loop()
        loop.call_soon_threadsafe(loop.create_task, run())

    def _usable_loop(self) -> asyncio.AbstractEventLoop:
        if self.loop and not self.loop.is_closed():
            return self.loop
        with self._guard:
            if self._own_loop is None:
                self._own_loop = asyncio.new_event_loop()
                threading.Thread(
                    target=_serve, args=[self._own_loop], name="toolyard-loop", daemon=True
                ).start()
            return self._own_loop

    def _failure(self, call: _Call, error: BaseException) -> dict[str, Any]:
        is_news = not (frames.is_expected(error) or call.is_cancelled)
        described = {"type": type(error).__name__, "message": type(error).__name__}
        # Not every exception can be printed.
        with contextlib.suppress(Exception):
            described = frames.failure(error)
            described |= self._explain(call.asked["tool"], error) if is_news else {}
        return {"error": described}

    def _end(self, call: _Call, last: Mapping[str, Any] | None) -> None:
        self._calls.pop(call.id, None)
        if last is not None:
            try:
                line = frames.to_line(call.id, last)
            except Exception as error:
                line = frames.to_line(call.id, frames.unsendable(error))
            self._send_last(call, line)
        call.requests.end()
        if call.ended:
            call.ended()

    def _send_last(self, call: _Call, line: bytes) -> None:
        """Under load, reads' results share a system call. If the process dies first, they run again."""
        later = asyncio.get_running_loop().call_soon if call.task else self._threads.submit
        is_busy = self._threads.has_jobs_waiting if call.task is None else len(self._calls) > 1
        if call.ended or not is_busy or call.asked["tool"] not in self._reads:
            return call.write(line)
        call.write(line, is_urgent=False)
        if later not in self._flushes_due:
            self._flushes_due.add(later)
            later(functools.partial(self._flush, call.write, later))

    def _flush(self, write: Write, scheduled_by: object) -> None:
        self._flushes_due.discard(scheduled_by)
        write(b"")


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    with contextlib.closing(loop):
        loop.run_forever()
        loop.run_until_complete(asyncio.sleep(0))
