from collections.abc import Callable, Collection, Mapping
from typing import Any

import httpx
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langgraph.runtime import Runtime, get_runtime
from langgraph.types import StreamWriter
from typing_extensions import Unpack

from .._http import path
from .._logins import NEED_NOBODY
from .._plan import Plan, handled
from .._running import batch_request
from ..client import DEFAULT_RETRIES, DEFAULT_TIMEOUT, AsyncToolyard, Toolyard
from ..errors import APIError
from ..threads import attendant_for, checked
from ..types import Batch, Event, Id, OnError, Waiting
from ._definitions import Definitions
from ._input import NodeInput, as_json, members
from ._interrupts import settle
from ._output import to_output

Context = Mapping[str, Any] | Callable[[RunnableConfig], Mapping[str, Any]]


def _runtime() -> Runtime[Any]:
    try:
        return get_runtime() or Runtime()
    except (RuntimeError, KeyError):
        return Runtime()


def _start(client: Toolyard | AsyncToolyard, options: Mapping[str, Any], write: StreamWriter) -> Plan[Batch]:
    """Runs the batch or, when the node runs again, finds it."""
    batches: list[Batch] = []

    def relay(event: Event) -> None:
        if event["event"] == "progress":
            write(event["progress"])
        elif event["event"] == "done":
            batches.append(event["batch"])

    try:
        yield from handled(client._stream(batch_request(path("execute"), None, options)), relay)
    except APIError as error:
        # The state or the context has changed since this task began its batch.
        if error.code != "idempotency_mismatch" or error.batch_id is None:
            raise
        return (yield from client.batches._wait(error.batch_id))
    return batches[0]


class ToolyardNode(Runnable[Any, Any]):
    """Runs the model's last calls on a Toolyard server. The graph keeps its state, reducers and checkpointer.

    Args:
        url, api_key, user, timeout, retries: As for `Toolyard`.
        toolset: Narrows the tools, both those that run and those in `definitions`.
        on_error: Overrides the server's config. `"raise"` raises `ToolFailed`.
        context: Sent in place of the graph's runtime context. A function is given the run's config.
        secret_context: The server's `auth.secret_context` keys, which are sent again with a decision.
        state_keys: The channels to send. By default, all that have a JSON form.
        parent_nodes: The `goto` targets that are in the parent graph.
        waiting: Ways to end calls' waits. One that has none here, and needs someone, is an interrupt.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        user: Id | None = None,
        name: str = "tools",
        toolset: str | None = None,
        messages_key: str = "messages",
        on_error: OnError | None = None,
        context: Context | None = None,
        secret_context: Collection[str] = (),
        state_keys: Collection[str] | None = None,
        parent_nodes: Collection[str] = (),
        timeout: float | httpx.Timeout = DEFAULT_TIMEOUT,
        retries: int = DEFAULT_RETRIES,
        **waiting: Unpack[Waiting],
    ) -> None:
        self.name, self._waiting = name, checked(waiting)
        self.client = Toolyard(url, api_key=api_key, user=user, timeout=timeout, retries=retries)
        # A graph outlives event loops, and a kept connection belongs to one.
        http = httpx.AsyncClient(limits=httpx.Limits(max_keepalive_connections=0))
        self.async_client = AsyncToolyard(
            url, api_key=api_key, user=user, timeout=timeout, retries=retries, http_client=http
        )
        self._toolset, self._messages_key, self._on_error = toolset, messages_key, on_error
        self._context, self._secret_context = context, secret_context
        self._state_keys, self._parent_nodes = state_keys, parent_nodes

    def definitions(self, *, strict: bool = False) -> list[dict[str, Any]]:
        """The tools, for a chat model's `bind_tools`. For `create_agent`, see `toolyard.langchain`."""
        return Definitions(self.client.tools.export("langchain", strict=strict, **self._selection()))

    async def adefinitions(self, *, strict: bool = False) -> list[dict[str, Any]]:
        return Definitions(
            await self.async_client.tools.export("langchain", strict=strict, **self._selection())
        )

    def _selection(self) -> dict[str, Any]:
        return {"toolset": self._toolset, "context": None if callable(self._context) else self._context}

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return self.client._driver.run(self._run(self.client, input, ensure_config(config)))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self.async_client._driver.run(self._run(self.async_client, input, ensure_config(config)))

    def _run(self, client: Toolyard | AsyncToolyard, raw: Any, config: RunnableConfig) -> Plan[Any]:
        input, runtime = NodeInput.read(raw, config, self._messages_key), _runtime()
        if self._context is None:
            context: Mapping[str, Any] = as_json(members(runtime.context))
        else:
            context = self._context(config) if callable(self._context) else self._context
        thread_id = config.get("configurable", {}).get("thread_id")
        options = {
            "context": context or None,
            "format": "langchain",
            "reduce": False,
            "toolset": self._toolset,
            "messages_key": self._messages_key,
            "on_error": self._on_error,
            "thread_id": None if thread_id is None else str(thread_id),
            "idempotency_key": runtime.execution_info and input.key_within(runtime.execution_info.task_id),
        }
        payload = input.to_payload(self._messages_key, self._state_keys)
        # Only the server, or a proxy before it, knows how much it takes.
        while True:
            try:
                sent = {**payload.options(self._messages_key), **options}
                batch = yield from _start(client, sent, runtime.stream_writer)
                break
            except APIError as refusal:
                if not payload.shrink(refusal):
                    raise
        attendant = attendant_for(client, self._waiting, context, self._secret_context, NEED_NOBODY)
        return to_output((yield from settle(attendant, batch)), input, self._messages_key, self._parent_nodes)
