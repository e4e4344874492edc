"""A stored conversation, with its state and files."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar, cast

from typing_extensions import Unpack

from ._attending import Attendant, execute
from ._http import Request, Resource, Settings, path
from ._json import given, id_text, wire_message
from ._plan import Driver, Feed, Invoke, Plan, feed, operation
from ._running import Runner, batch_request
from .errors import APIError, ToolyardError
from .files import Files
from .types import (
    Answering,
    Batch,
    Event,
    Format,
    HistoryEntry,
    Id,
    Message,
    Model,
    Preconditions,
    Preview,
    Prompt,
    ThreadExecuteOptions,
    ThreadOptions,
    ThreadState,
    Waiting,
)

Options = TypeVar("Options", bound=Mapping[str, Any])


class Thread(Runner[Driver]):
    """A handle: making one sends nothing, and the first write creates the thread."""

    def __init__(self, driver: Driver, settings: Settings, id: Id) -> None:
        super().__init__(driver, settings)
        self.id = id_text(id)
        self._path = path("threads", self.id)

    @operation
    def execute(self, message: object = None, **options: Unpack[ThreadExecuteOptions]) -> Plan[Batch]:
        """Runs a message's calls, or with none the thread's own, and stores message, results and state."""
        return execute(self, f"{self._path}/execute", message, options)

    @feed
    def stream(self, message: object = None, **options: Unpack[ThreadOptions]) -> Feed[Event]:
        return self._stream(batch_request(f"{self._path}/execute", message, options))

    @operation
    def submit(self, message: object = None, **options: Unpack[ThreadOptions]) -> Plan[Batch]:
        return self._execute(batch_request(f"{self._path}/execute", message, options), Prefer="respond-async")

    @operation
    def get(self, *, version: int | None = None) -> Plan[ThreadState]:
        return self._json(Request("GET", self._path, {"version": version}))

    @operation
    def update_state(
        self, update: Mapping[str, Any], *, overwrite: bool = False, **preconditions: Unpack[Preconditions]
    ) -> Plan[ThreadState]:
        body = given(update=update, overwrite=overwrite, **preconditions)
        return self._json(Request("PATCH", f"{self._path}/state", json=body, repeatable=False))

    @feed
    def messages(self, format: Format | None = None) -> Feed[Message]:
        """Oldest first: as they were received, or converted to `format`."""
        return self._pages(Request("GET", f"{self._path}/messages", {"format": format}), "messages")

    @operation
    def add_messages(
        self,
        messages: Sequence[object],
        *,
        format: Format | None = None,
        **preconditions: Unpack[Preconditions],
    ) -> Plan[ThreadState]:
        """Appends, replaces by id, or removes. A string is a message from the user."""
        body = given(messages=wire_message(messages), format=format, **preconditions)
        return self._json(Request("POST", f"{self._path}/messages", json=body, repeatable=False))

    @feed
    def history(self) -> Feed[HistoryEntry]:
        return self._pages(Request("GET", f"{self._path}/history"), "history")

    @operation
    def prompt(
        self,
        format: Format | None = None,
        *,
        context: Mapping[str, Any] | None = None,
        toolset: str | None = None,
        strict: bool = False,
        max_chars: int | None = None,
    ) -> Plan[Prompt]:
        """The speaking agent's prompt, tools and conversation, as keyword arguments for a provider's SDK."""
        body = given(format=format, context=context, toolset=toolset, strict=strict, max_chars=max_chars)
        return self._json(Request("POST", f"{self._path}/prompt", json=body))

    @operation
    def preview(
        self, name: str, args: Mapping[str, Any], *, context: Mapping[str, Any] | None = None
    ) -> Plan[Preview]:
        """Whether a call would wait for a person. Nothing runs."""
        return self._preview(name, args, context)

    def _preview(
        self, name: str, args: Mapping[str, Any], context: Mapping[str, Any] | None
    ) -> Plan[Preview]:
        return self._json(
            Request("POST", f"{self._path}/preview", json=given(name=name, args=args, context=context))
        )

    @operation
    def run(
        self,
        model: Model,
        *,
        format: Format | None = None,
        context: Mapping[str, Any] | None = None,
        toolset: str | None = None,
        strict: bool = False,
        max_steps: int = 100,
        max_chars: int | None = None,
        **answering: Unpack[Answering],
    ) -> Plan[Batch]:
        """Takes turns between `model` and the tools, until the model has answered or a call waits.

        `model` takes the `request` of `prompt`, and gives the provider's response. It is also the subagents'
        model, all of which run at once. The result is the last batch, or the one that waits, which may be a
        subagent's. After ending its waits, run again.
        """
        loop = Loop(
            model, given(format=format, context=context, toolset=toolset), strict, max_steps, max_chars
        )
        attendant = Attendant.of(
            self, {**checked(answering, Answering), "context": context}, run_subagent=loop.run_subagent
        )
        return loop.run(self, attendant)

    def _last_batch(self, state: Mapping[str, Any]) -> Plan[str | None]:
        """The id of the batch that is open, or that nothing has come after."""
        if "open_batch" in state:
            return str(state["open_batch"])
        if "last_batch" in state:
            return str(state["last_batch"])
        # A thread that an earlier release wrote does not say.
        page = yield from self._json(Request("GET", path("batches"), {"thread": self.id, "limit": 1}))
        latest = (
            each for each in page["batches"] if each.get("thread", {}).get("version") == state["version"]
        )
        return next((each["id"] for each in latest), None)

    @operation
    def delete(self) -> Plan[None]:
        """Erases its messages, batches, jobs, subagents and files."""
        return self._delete(Request("DELETE", self._path))

    def files(self, source: str) -> Files[Driver]:
        return Files(self._driver, self._settings, self.id, source)


@dataclasses.dataclass
class Loop:
    """An agent's loop, on a thread and on those of its subagents."""

    model: Model
    asked: Mapping[str, Any]
    strict: bool = False
    max_steps: int = 100
    max_chars: int | None = None

    def run(self, thread: Thread[Any], attendant: Attendant) -> Plan[Batch]:
        state = (yield from thread._json_if_found(Request("GET", thread._path))) or {}
        if last := state and (yield from thread._last_batch(state)):
            batch = yield from thread._json_if_found(Request("GET", path("batches", last)))
            if batch and "open_batch" in state:
                batch = yield from attendant.attend(batch)
            if batch and batch.get("next") != "model":
                return cast(Batch, batch)
        for _ in range(self.max_steps):
            asked = {**self.asked, **given(strict=self.strict, max_chars=self.max_chars)}
            prompt = yield from thread._json(Request("POST", f"{thread._path}/prompt", json=asked))
            if (response := (yield Invoke(functools.partial(self.model, prompt["request"])))) is None:
                raise TypeError("The model's function returned None. It must return the response.")
            executed = yield from thread._execute(
                batch_request(f"{thread._path}/execute", response, self.asked)
            )
            if (ended := (yield from attendant.attend(executed))).get("next") != "model":
                return ended
        raise ToolyardError(
            f"The model still calls tools after {self.max_steps} steps. Run again, or raise `max_steps`."
        )

    def run_subagent(self, id: str, attendant: Attendant) -> Plan[Batch | None]:
        """`None` if its thread has been deleted, which ends its task."""
        try:
            return (
                yield from self.run(
                    Thread(attendant.batches._driver, attendant.batches._settings, id), attendant
                )
            )
        except APIError as error:
            if error.code != "not_found":
                raise
            return None


def attendant_for(
    client: Resource[Any],
    waiting: Waiting,
    context: Mapping[str, Any],
    secret_keys: Collection[str],
    waits_for: Collection[str],
) -> Attendant:
    """For an adapter, whose framework has the loop of the lead agent."""
    model, asked = (
        waiting.get("subagent_model"),
        given(format=waiting.get("subagent_format"), context=context or None),
    )
    options = {**waiting, "context": context, "secret_context": secret_keys}
    return Attendant.of(
        client, options, run_subagent=model and Loop(model, asked).run_subagent, waits_for=waits_for
    )


def checked(options: Options, kind: type = Waiting) -> Options:
    if stranger := next((name for name in options if name not in kind.__annotations__), None):
        raise TypeError(f"There is no option `{stranger}`.")
    return options
