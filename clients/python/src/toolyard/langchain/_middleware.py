import functools
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Annotated, Any

from langchain.agents.middleware.types import AgentMiddleware, AgentState, PrivateStateAttr
from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolCall, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool
from langgraph.config import get_config
from langgraph.prebuilt import ToolRuntime
from langgraph.runtime import Runtime
from typing_extensions import NotRequired, Unpack

from .._bridge import Answer, Bridge, Call, Client, Paused, Turn, digest, resolve
from .._json import encode, id_text
from .._plan import Plan
from ..langgraph._input import as_json, members
from ..types import Id, Tool, Waiting
from ._approval import ask
from ._pauses import Pauses

_RUNTIME = "toolyard_runtime"


class _State(AgentState[Any]):
    toolyard_turn: NotRequired[Annotated[dict[str, Any], PrivateStateAttr]]
    """Kept apart from the messages, which summarising and trimming rewrite."""
    toolyard_gated: NotRequired[Annotated[list[str], PrivateStateAttr]]
    """In the checkpoint, since a sibling's update could change the server's answer and skip a rejection."""


class _Tool(StructuredTool):
    def _to_args_and_kwargs(
        self, tool_input: Any, tool_call_id: str | None
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """As one value, because LangChain has its own use for names such as `config`."""
        args = dict(tool_input)
        return (args,), {_RUNTIME: args.pop(_RUNTIME)}


def _unanswered(messages: Sequence[AnyMessage]) -> list[ToolCall]:
    answered = set()
    for message in reversed(messages):
        if isinstance(message, AIMessage):
            return [call for call in message.tool_calls if call["id"] not in answered]
        if isinstance(message, ToolMessage):
            answered.add(message.tool_call_id)
    return []


def _message(call: Call, answer: Answer) -> ToolMessage:
    fields = {**answer.message, "tool_call_id": call.id}
    if call.edited_args is not None:
        note = f"[A person edited this call. Its arguments were {encode(call.edited_args).decode()}]"
        fields["content"] = (
            [*answer.parts, {"type": "text", "text": note}] if answer.has_images else f"{answer.text}\n{note}"
        )
    return ToolMessage(**fields)


def _opening(messages: Sequence[AnyMessage]) -> dict[str, Any]:
    asked = next((message for message in reversed(messages) if isinstance(message, HumanMessage)), None)
    return {
        "thread": f"run-{uuid.uuid4()}",
        "question": str(asked.text) if asked else "",
        "question_id": f"user-{(asked and asked.id) or uuid.uuid4()}",
        "history": digest([str(message.text) for message in messages]),
        "step": 0,
    }


class ToolyardMiddleware(AgentMiddleware[_State, Any, Any]):
    """Adds the server's tools to an agent. Each call that needs approval is an interrupt.

    Args:
        yard: Either client. The tools are listed now, without awaiting.
        thread: Where state is kept: by default the config's `thread_id`, or else a new thread for each run.
        context: Sent in place of the runtime context. This and `thread` may be functions of the config.
        secret_context: The server's `auth.secret_context` keys, which are sent again with a decision.
        waiting: Ways to end calls' waits. One that has none here, and needs someone, is an interrupt.
    """

    state_schema = _State

    def __init__(
        self,
        yard: Client,
        *,
        thread: Id | Callable[[RunnableConfig], Id] | None = None,
        context: Mapping[str, Any] | Callable[[RunnableConfig], Mapping[str, Any]] | None = None,
        secret_context: Collection[str] = (),
        toolset: str | None = None,
        **waiting: Unpack[Waiting],
    ) -> None:
        self._bridge = Bridge(yard, toolset, secret_context, waiting, can_pause=True)
        self._thread, self._context = thread, context
        self._offered = {
            tool["name"]: tool for tool in self._bridge.do(self._bridge.list_tools(context, thread))
        }
        self.tools = [self._adapt(tool) for tool in self._offered.values()]

    def before_agent(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        earlier = state.get("toolyard_turn", {})
        lasting = {key: earlier[key] for key in ("thread", "step") if key in earlier}
        return {"toolyard_turn": _opening(state["messages"]) | lasting}

    def after_model(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        return self._bridge.do(functools.partial(self._look_ahead, state, get_config(), runtime))

    async def aafter_model(self, state: _State, runtime: Runtime[Any]) -> dict[str, Any]:
        return await self._bridge.ado(functools.partial(self._look_ahead, state, get_config(), runtime))

    def _look_ahead(
        self, state: _State, config: RunnableConfig, runtime: Runtime[Any], client: Client
    ) -> Plan[dict[str, Any]]:
        kept = state.get("toolyard_turn") or _opening(state["messages"])
        kept, gated = {**kept, "step": kept["step"] + 1}, []
        turn = self._turn(kept, config, runtime.context)
        for asked in _unanswered(state["messages"]):
            call, tool = (
                Call(turn, asked["id"] or "", asked["name"], asked["args"]),
                self._offered.get(asked["name"]),
            )
            if tool and tool["approval"] and (yield from self._bridge.needs_approval(call)(client)):
                gated.append(call.id)
        return {"toolyard_turn": kept, "toolyard_gated": gated}

    def _turn(self, kept: Mapping[str, Any], config: RunnableConfig, own_context: object) -> Turn:
        named = (
            resolve(self._thread, config),
            config.get("configurable", {}).get("thread_id"),
            kept["thread"],
        )
        thread = next(id_text(name) for name in named if name is not None)
        context = as_json(members(own_context)) if self._context is None else resolve(self._context, config)
        return Turn(
            thread, kept["question"], kept["question_id"], digest(kept["history"], kept["step"]), context
        )

    def _prepare(
        self, name: str, args: Any, runtime: ToolRuntime
    ) -> tuple[Call, list[str] | None] | ToolMessage:
        """The call and those that will join it, unless a person has answered in its place."""
        state: Any = runtime.state
        # A subagent may have been given the tools without the middleware.
        kept = state.get("toolyard_turn") or _opening(state["messages"])
        call = Call(self._turn(kept, runtime.config, runtime.context), runtime.tool_call_id or "", name, args)
        call.peers = [each["id"] or "" for each in _unanswered(state["messages"])]
        if call.id not in (gated := state.get("toolyard_gated", [])):
            ours = (
                each["id"] or "" for each in _unanswered(state["messages"]) if each["name"] in self._offered
            )
            return call, [id for id in ours if id not in gated]
        match ask(call):
            case {"type": "respond", "message": text}:
                return ToolMessage(text, name=name, tool_call_id=call.id)
            case {"type": "reject"} as decision:
                text = f"ERROR: A person rejected this call. {decision.get('message') or ''}".strip()
                return ToolMessage(text, name=name, tool_call_id=call.id, status="error")
            case decision:
                call.is_approved, call.edited_args = (
                    True,
                    decision["args"] if decision["type"] == "edit" else None,
                )
        return call, None

    def _adapt(self, tool: Tool) -> _Tool:
        def run(args: Any, toolyard_runtime: ToolRuntime) -> ToolMessage:
            if isinstance(ready := self._prepare(tool["name"], args, toolyard_runtime), ToolMessage):
                return ready
            pauses = Pauses(ready[0])
            while True:
                try:
                    return _message(ready[0], self._bridge.submit(*ready).result())
                except Paused as paused:
                    pauses.meet(paused)

        async def arun(args: Any, toolyard_runtime: ToolRuntime) -> ToolMessage:
            if isinstance(ready := self._prepare(tool["name"], args, toolyard_runtime), ToolMessage):
                return ready
            pauses = Pauses(ready[0])
            while True:
                try:
                    return _message(ready[0], await self._bridge.run(*ready))
                except Paused as paused:
                    pauses.meet(paused)

        return _Tool(
            name=tool["name"],
            description=tool["description"],
            args_schema=tool["input_schema"],
            return_direct=tool["return_direct"],
            func=run,
            coroutine=arun,
        )
