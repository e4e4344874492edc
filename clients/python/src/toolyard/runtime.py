"""What a running function knows of its call, and may ask of the server."""

import asyncio
import dataclasses
import itertools
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from datetime import timedelta
from typing import Any

from ._json import encode, given, id_text
from .functions import Duration, ToolError
from .store import segments
from .types import Id

Send = Callable[[Mapping[str, Any]], None]


class RequestFailed(ToolError):
    """The server's error. The function may have acted before it asked, so this is no proof of anything."""

    @classmethod
    def described_by(cls, error: Mapping[str, Any]) -> "RequestFailed":
        failed = cls(error["message"], type=error["type"], retryable=error["retryable"])
        failed.code = error["code"]
        return failed


class Stopped(BaseException):
    """Ends a durable function that has stopped to wait. It will start again from its top."""


def _is_on_a_loop() -> bool:
    try:
        return asyncio.get_running_loop() is not None
    except RuntimeError:
        return False


def _settled(future: "Future[Any]") -> Any:
    """Something to await in async code, and elsewhere the value itself."""
    return asyncio.wrap_future(future) if _is_on_a_loop() else future.result()


class Requests:
    """One call's questions to the server, until they are answered."""

    def __init__(self, send: Send, replies_need_loop: bool, is_durable: bool = False) -> None:
        self.is_durable = is_durable
        self._made: list[tuple[bytes, Future[Any]]] = []
        self._to_repeat: list[tuple[bytes, Future[Any]]] = []
        self.send, self._replies_need_loop = send, replies_need_loop
        self._numbers = itertools.count(1)
        self._open: dict[int, tuple[Future[Any], Callable[[Any], Any]]] = {}
        self._has_ended = False

    def start(
        self, request: Mapping[str, Any], pick: Callable[[Any], Any] = lambda value: value
    ) -> "Future[Any]":
        if not self.is_durable:
            return self._send(request, pick)
        try:
            text = encode(request)
        except TypeError:
            return self._send(request, pick)
        earlier = next((at for at, made in enumerate(self._to_repeat) if made[0] == text), None)
        self._made.append(
            (text, self._send(request, pick)) if earlier is None else self._to_repeat.pop(earlier)
        )
        return self._made[-1][1]

    def rewind(self) -> None:
        """For code that starts again within one run: what it has asked before gets the same reply."""
        self._to_repeat, self._made = self._made, []

    def _send(self, request: Mapping[str, Any], pick: Callable[[Any], Any]) -> "Future[Any]":
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()
        number = next(self._numbers)
        self._open[number] = (future, pick)
        if self._has_ended:
            self.end()
        else:
            self.send({"request": {"number": number, **request}})
        return future

    def ask(self, request: Mapping[str, Any]) -> Any:
        """Waits for the reply, even in async code."""
        if self._replies_need_loop and _is_on_a_loop():
            raise RuntimeError("This would block the service's event loop for ever. Await the async method.")
        return self.start(request).result()

    def answer(self, reply: Mapping[str, Any]) -> None:
        if (waiting := self._open.pop(reply["number"], None)) is None:
            return
        future, pick = waiting
        if "error" in reply:
            future.set_exception(RequestFailed.described_by(reply["error"]))
        else:
            future.set_result(pick(reply["value"]))

    def end(self) -> None:
        self._has_ended = True
        error = {
            "code": "cancelled",
            "type": "Cancelled",
            "message": "The call has ended.",
            "retryable": False,
        }
        for number in list(self._open):
            if not self.is_durable:
                self.answer({"number": number, "error": error})
            elif waiting := self._open.pop(number, None):
                # No `except ToolError` must take this for a refusal, and go on.
                waiting[0].set_exception(Stopped())


class RuntimeStore:
    """The long-term store. Writing it needs `uses=["store"]`."""

    def __init__(self, requests: Requests) -> None:
        self._requests = requests

    def _ask(self, action: str, namespace: Sequence[Id], **body: Any) -> Any:
        request = {"store": {action: {"namespace": segments(namespace), **body}}}
        return _settled(
            self._requests.start(request, lambda value: value["items"] if action == "search" else value)
        )

    def get(self, namespace: Sequence[Id], key: Id) -> Any:
        """The item, or `None`."""
        return self._ask("get", namespace, key=id_text(key))

    def put(self, namespace: Sequence[Id], key: Id, value: Any, *, ttl: float | str | None = None) -> Any:
        return self._ask("put", namespace, key=id_text(key), value=value, **given(ttl=ttl))

    def delete(self, namespace: Sequence[Id], key: Id) -> Any:
        """Whether there was such an item."""
        return self._ask("delete", namespace, key=id_text(key))

    def search(
        self,
        namespace: Sequence[Id] = (),
        *,
        query: str | None = None,
        filter: Mapping[str, Any] | None = None,
        limit: int | None = None,
    ) -> Any:
        """A list of items."""
        return self._ask("search", namespace, **given(query=query, filter=filter, limit=limit))


@dataclasses.dataclass
class Callback:
    url: str
    """A secret. Give it to the outside job, which posts JSON to it."""
    _id: str
    _requests: Requests

    def result(self) -> Any:
        """What was posted."""
        return _settled(self._requests.start({"wait": {"posted": self._id}}))


def _period(duration: Duration | timedelta | None) -> Duration | None:
    if isinstance(duration, timedelta):
        return duration.total_seconds() * 1000
    return duration * 1000 if isinstance(duration, int | float) else duration


class Runtime:
    """A parameter of this type is in no schema. In an `async` function, await its methods."""

    def __init__(self, call: Mapping[str, Any], requests: Requests) -> None:
        self.state: dict[str, Any] = call.get("state") or {}
        """The public channels, as they were before the batch. To change one, return a `Result`."""
        self.context: dict[str, Any] = call.get("context") or {}
        self.call_id: str = call["call_id"]
        self.thread_id: str | None = call.get("thread_id")
        self._requests = requests

    @property
    def store(self) -> RuntimeStore:
        return RuntimeStore(self._requests)

    def messages(self, last: int | None = None) -> Any:
        """The conversation, or its `last` messages, ending with the one that made this call."""
        return _settled(self._requests.start({"messages": {"last": last}}))

    def call(self, name: str, args: Mapping[str, Any] | None = None, /, **more: Any) -> Any:
        """The raw result of a tool that this one `uses`. A failure raises `ToolError`."""
        return _settled(self._requests.start({"call": {"name": name, "args": {**(args or {}), **more}}}))

    def ask(
        self,
        message: str | Mapping[str, Any],
        schema: Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        expires: Duration | timedelta | None = None,
    ) -> Any:
        """A person's answer, which fits `schema`. The tool must be `durable`."""
        if not isinstance(schema, Mapping | None):
            raise TypeError(
                "`schema` is a JSON Schema. For a Pydantic model, give `Model.model_json_schema()`."
            )
        asked = message if isinstance(message, Mapping) else {"message": message}
        question = {**asked, **given(schema=schema, key=key, expires=_period(expires))}
        return _settled(self._requests.start({"wait": {"ask": question}}))

    def callback(self, *, expires: Duration | timedelta | None = None) -> Any:
        """A `Callback`, for an outside job. The tool must be `durable`."""
        request = {"wait": {"callback": given(expires=_period(expires))}}
        return _settled(
            self._requests.start(request, lambda made: Callback(made["url"], made["id"], self._requests))
        )

    def sleep(self, seconds: float) -> Any:
        """In a `durable` tool, a long one holds nothing and outlasts a restart."""
        return _settled(self._requests.start({"wait": {"sleep": seconds * 1000}}))

    def emit(self, progress: Any) -> Any:
        """Reports progress to a caller that streams. It need not be awaited."""
        self._requests.send({"progress": progress})
        done: Future[None] = Future()
        done.set_result(None)
        return _settled(done)
