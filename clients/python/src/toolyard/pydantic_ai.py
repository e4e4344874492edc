"""The server's tools in Pydantic AI: `Agent(model, toolsets=[ToolyardToolset(yard)])`."""

import base64
import dataclasses
from collections.abc import Callable, Collection, Mapping
from typing import Any

from pydantic_core import SchemaValidator, core_schema
from typing_extensions import Unpack

try:
    from pydantic_ai import ApprovalRequired, BinaryContent, RunContext, ToolDefinition, ToolReturn
    from pydantic_ai.exceptions import ToolFailed
    from pydantic_ai.messages import (
        ModelResponse,
        SystemPromptPart,
        ToolCallPart,
        ToolReturnPart,
        UserPromptPart,
    )
    from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
except ImportError as missing:
    raise ImportError(
        "toolyard.pydantic_ai needs Pydantic AI: pip install 'toolyard[pydantic-ai]'"
    ) from missing

from ._bridge import Answer, Bridge, Call, Client, Turn, digest, resolve
from ._json import id_text
from .types import Id, Waiting

__all__ = ["ToolyardToolset"]

Run = RunContext[Any]

# The server validates, and repairs what it can.
_ANYTHING = SchemaValidator(core_schema.any_schema())


@dataclasses.dataclass(kw_only=True)
class _Tool(ToolsetTool[Any]):
    may_need_approval: bool
    siblings: Collection[str]


def _text(prompt: UserPromptPart) -> str:
    content = prompt.content
    return (
        content if isinstance(content, str) else "\n".join(part for part in content if isinstance(part, str))
    )


def _open_calls(run: Run, names: Collection[str]) -> list[str] | None:
    """The ids of the model's last calls to these tools that have no result yet."""
    answered: set[str] = set()
    for message in reversed(run.messages):
        if isinstance(message, ModelResponse):
            calls = (part for part in message.parts if isinstance(part, ToolCallPart))
            return [
                call.tool_call_id
                for call in calls
                if call.tool_name in names and call.tool_call_id not in answered
            ]
        answered |= {part.tool_call_id for part in message.parts if isinstance(part, ToolReturnPart)}
    return None


def _output(answer: Answer) -> Any:
    if answer.is_error:
        raise ToolFailed(answer.text)
    images = [
        BinaryContent(base64.b64decode(part["base64"]), media_type=part["mime_type"])
        for part in answer.parts
        if part["type"] == "image"
    ]
    artifact = answer.message.get("artifact")
    if not images and artifact is None:
        return answer.text
    return ToolReturn([answer.text, *images] if images else answer.text, metadata=artifact)


class ToolyardToolset(AbstractToolset[Any]):
    """A call that needs approval ends the run with `DeferredToolRequests`, so make that an output type.

    Args:
        yard: Either client.
        thread: Where state is kept: by default, the run's `conversation_id`.
        context: Trusted data for the tools. This and `thread` may be functions of the `RunContext`.
        secret_context: The server's `auth.secret_context` keys, which are sent again with a decision.
        waiting: Ways to end the waits that arise while a call runs. Any other is left to someone else.
    """

    def __init__(
        self,
        yard: Client,
        *,
        thread: Id | Callable[[Run], Id] | None = None,
        context: Mapping[str, Any] | Callable[[Run], Mapping[str, Any]] | None = None,
        secret_context: Collection[str] = (),
        toolset: str | None = None,
        id: str | None = None,
        **waiting: Unpack[Waiting],
    ) -> None:
        self._bridge = Bridge(yard, toolset, secret_context, waiting)
        self._thread, self._context, self._id = thread, context, id

    @property
    def id(self) -> str | None:
        return self._id

    async def get_tools(self, ctx: Run) -> dict[str, ToolsetTool[Any]]:
        listed = await self._bridge.ado(
            self._bridge.list_tools(resolve(self._context, ctx), self._thread_of(ctx))
        )
        tools = {tool["name"]: tool for tool in listed}
        return {
            name: _Tool(
                toolset=self,
                tool_def=ToolDefinition(
                    name=name, description=tool["description"], parameters_json_schema=tool["input_schema"]
                ),
                max_retries=ctx.max_retries,
                args_validator=_ANYTHING,
                may_need_approval=tool["approval"],
                siblings=tools,
            )
            for name, tool in tools.items()
        }

    def _thread_of(self, run: Run) -> str:
        thread = resolve(self._thread, run)
        return id_text((run.conversation_id or run.run_id) if thread is None else thread)

    def _turn(self, run: Run) -> Turn:
        prompt, trail = None, list[object]()
        spoken = [at for at, message in enumerate(run.messages) if isinstance(message, ModelResponse)]
        for message in run.messages[: spoken[-1] if spoken else None]:
            # What a tool adds for the model travels as a prompt too, beside its result.
            if not any(isinstance(part, ToolReturnPart) for part in message.parts):
                prompt = next(
                    (part for part in message.parts[::-1] if isinstance(part, UserPromptPart)), prompt
                )
            said = (part for part in message.parts if not isinstance(part, SystemPromptPart))
            trail.append(
                [text if isinstance(text := getattr(part, "content", ""), str) else "" for part in said]
            )
        question, asked_at = (_text(prompt), prompt.timestamp) if prompt else ("", run.run_id)
        context = resolve(self._context, run) or {}
        return Turn(self._thread_of(run), question, f"user-{digest(asked_at)}", digest(trail), context)

    async def call_tool(self, name: str, tool_args: dict[str, Any], ctx: Run, tool: ToolsetTool[Any]) -> Any:
        call = Call(self._turn(ctx), ctx.tool_call_id or "call", name, tool_args, ctx.tool_call_approved)
        # A wrapping toolset may hand over a tool of its own making.
        own = tool if isinstance(tool, _Tool) else None
        may_need_approval = own.may_need_approval if own else True
        if may_need_approval and not call.is_approved and await self._bridge.must_pause(call):
            raise ApprovalRequired
        siblings = _open_calls(ctx, own.siblings) if own and not call.is_approved else None
        return _output(await self._bridge.run(call, siblings if call.id in (siblings or ()) else None))
