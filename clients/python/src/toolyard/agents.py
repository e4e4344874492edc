"""The server's tools in the OpenAI Agents SDK: `Agent(tools=toolyard.agents.tools(yard))`."""

import dataclasses
import json
import uuid
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from typing_extensions import Unpack

try:
    from agents import FunctionTool, RunContextWrapper, ToolOutputImage, ToolOutputText
    from agents import Tool as AgentTool
    from agents.tool_context import ToolContext
except ImportError as missing:
    raise ImportError(
        "toolyard.agents needs the OpenAI Agents SDK: pip install 'toolyard[agents]'"
    ) from missing

from ._bridge import Answer, Bridge, Call, Client, Recent, Turn, digest, resolve
from ._json import id_text
from .types import Id, Tool, Waiting

__all__ = ["tools"]

Run = RunContextWrapper[Any]


def _parsed(arguments: str) -> Any:
    """The server repairs what is no JSON, or tells the model why it cannot."""
    try:
        return json.loads(arguments or "{}")
    except ValueError:
        return arguments


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return str(content)
    return "\n".join(part.get("text", "") for part in content if isinstance(part, dict))


def _output(answer: Answer) -> Any:
    if not answer.has_images:
        return answer.text
    return [
        ToolOutputImage(image_url=f"data:{part['mime_type']};base64,{part['base64']}")
        if part["type"] == "image"
        else ToolOutputText(text=part["text"])
        for part in answer.parts
    ]


_Key = tuple[object, ...]
_AMBIGUOUS = ""
_SHORTEST_RANDOM_ID = 16


@dataclasses.dataclass
class _Names:
    thread: str
    question: str = dataclasses.field(default_factory=lambda: f"user-{uuid.uuid4()}")


class _Runs:
    """The SDK names neither runs nor conversations. A conversation is known again by a call that it made.

    Where two have made the same call, neither is taken for the other: the run gets a new thread.
    """

    def __init__(self) -> None:
        self._live: dict[int, _Names] = {}
        self._made: Recent[str] = Recent(100_000)
        self._paused: Recent[str] = Recent(100_000)
        self._resumed: Recent[str] = Recent(100_000)

    def names(self, run: Run, earlier: Iterable[_Key], resumed: _Key | None) -> _Names:
        # The contexts of one run share their `usage`, and nothing else.
        if (identity := id(run.usage)) not in self._live:
            known = [self._made.get(key) for key in earlier]
            if resumed and (paused := self._paused.get(resumed)) is not None:
                self._paused.forget(resumed, paused)
                self._resumed.set(resumed, paused)
            known.append(self._resumed.get(resumed))
            self._live[identity] = _Names(next(filter(None, reversed(known)), f"run-{uuid.uuid4()}"))
            weakref.finalize(run.usage, self._live.pop, identity)
        return self._live[identity]

    def note(self, key: _Key, thread: str, *, is_paused: bool = False) -> None:
        calls = self._paused if is_paused else self._made
        calls.set(key, thread if calls.get(key) in (None, thread) else _AMBIGUOUS)


_runs = _Runs()


def tools(
    yard: Client,
    *,
    thread: Id | Callable[[Run], Id] | None = None,
    context: Mapping[str, Any] | Callable[[Run], Mapping[str, Any]] | None = None,
    secret_context: Collection[str] = (),
    toolset: str | None = None,
    **waiting: Unpack[Waiting],
) -> list[AgentTool]:
    """A call that needs approval is one of the result's `interruptions`.

    Args:
        yard: Either client. The tools are listed now, without awaiting.
        thread: Where state is kept. Give one to go on with a run in another process.
        context: Trusted data for the tools. This and `thread` may be functions of the run's context.
        secret_context: The server's `auth.secret_context` keys, which are sent again with a decision.
        waiting: Ways to end the waits that arise while a call runs. Any other is left to someone else.
    """
    bridge = Bridge(yard, toolset, secret_context, waiting)

    def key_of(question: str, id: str, args: Any, trusted: object) -> _Key:
        # Some providers number their calls, and then it takes more to tell two apart.
        more = None if len(id) >= _SHORTEST_RANDOM_ID else digest(question, args, trusted)
        return (yard.url, *yard._settings.headers.values(), id, more)

    def earlier_calls(items: list[Any], trusted: object) -> Iterator[_Key]:
        question = ""
        for item in items:
            question = _text(item["content"]) if item.get("role") == "user" else question
            if item.get("type") == "function_call":
                yield key_of(question, item["call_id"], _parsed(item["arguments"]), trusted)

    def call_of(run: Run, id: str, name: str, args: Any) -> tuple[Call, _Key]:
        items: list[Any] = list(run.turn_input)
        question = next((_text(item["content"]) for item in items[::-1] if item.get("role") == "user"), "")
        trusted, is_approved = resolve(context, run) or {}, run.is_tool_approved(name, id) is True
        key = key_of(question, id, args, trusted)
        names = _runs.names(run, earlier_calls(items, trusted), key if is_approved else None)
        own = names.thread if thread is None else id_text(resolve(thread, run))
        _runs.note(key, names.thread)
        said = [_text(item.get("content") or item.get("output") or "") for item in items]
        # Where the provider keeps the conversation, its length in tokens is all that shows of it.
        position = digest(said, run.usage.requests, run.usage.input_tokens)
        return Call(Turn(own, question, names.question, position, trusted), id, name, args, is_approved), key

    def adapt(tool: Tool) -> FunctionTool:
        async def needs_approval(run: Run, args: dict[str, Any], id: str) -> bool:
            call, key = call_of(run, id, tool["name"], args)
            if is_paused := await bridge.must_pause(call):
                _runs.note(key, call.turn.thread, is_paused=True)
            return is_paused

        async def invoke(run: ToolContext[Any], arguments: str) -> Any:
            call, _ = call_of(run, run.tool_call_id, tool["name"], _parsed(arguments))
            return _output(await bridge.run(call))

        return FunctionTool(
            name=tool["name"],
            description=tool["description"],
            params_json_schema=tool["input_schema"],
            on_invoke_tool=invoke,
            strict_json_schema=False,
            needs_approval=needs_approval if tool["approval"] else False,
        )

    return [adapt(tool) for tool in bridge.do(bridge.list_tools(context, thread))]
