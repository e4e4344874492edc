"""A LangChain tool as a function. It gets what `ToolNode` would give, and its answer is read as there."""

import asyncio
import dataclasses
import inspect
import json
import re
import sys
import traceback
import typing
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, get_args, get_origin

import pydantic
import pydantic_core
from langchain_core.messages import BaseMessage, ToolMessage, convert_to_messages
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, InjectedToolCallId, ToolException
from langchain_core.tools import tool as as_tool
from langchain_core.tools.base import get_all_basemodel_annotations
from langchain_core.utils.function_calling import convert_to_openai_tool

from .._json import encode, wire_message
from ..functions import DefinitionError, Result
from ..runtime import Runtime
from .frames import Reported
from .interrupts import Interrupts
from .signature import InvalidArguments, alternatives, place_of

_MESSAGES = "messages"
_DATA_URL = re.compile(r"data:(?P<mime_type>image/[^;]+);base64,(?P<base64>.*)", re.DOTALL)


def _is_a(part: Any, kind: type | None) -> bool:
    part = get_origin(part) or part
    return kind is not None and issubclass(part if isinstance(part, type) else type(part), kind)


def _of_langgraph(module: str, name: str) -> Any:
    """A tool can only be using what has been imported, and LangGraph may not be installed."""
    return getattr(sys.modules.get(f"langgraph.{module}"), name, None)


def _find(hint: Any, name: str) -> Any:
    kind = _of_langgraph("prebuilt.tool_node", name)
    return next((part for part in alternatives(hint) if _is_a(part, kind)), None)


def is_langchains(part: Any) -> bool:
    kinds = (InjectedToolArg, ToolMessage, _of_langgraph("types", "Command"))
    return (
        part is RunnableConfig or any(_is_a(part, kind) for kind in kinds) or bool(_find(part, "ToolRuntime"))
    )


class _Members(dict[str, Any]):
    """A graph's context may have been a dict or an object."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"The context has no {name!r}.") from None


def _typed(values: Mapping[str, Any], kind: Any) -> Any:
    if (
        get_origin(kind) is None
        and isinstance(kind, type)
        and kind is not Any
        and not issubclass(kind, Mapping)
    ):
        return None if kind is type(None) else pydantic.TypeAdapter(kind).validate_python(values)
    return _Members(values)


class LangChainTool:
    def __init__(self, tool: Any, options: Mapping[str, Any]) -> None:
        self._options = dict(options)
        function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
        self.place = place_of(function or tool)
        try:
            if not isinstance(tool, BaseTool):
                function, tool = tool, as_tool(tool, description=options.get("description"))
            self._schema = convert_to_openai_tool(tool)["function"]["parameters"]
            hints = typing.get_type_hints(inspect.unwrap(function or tool._run), include_extras=True)
        except (ValueError, TypeError, NameError, pydantic.PydanticUserError) as error:
            raise DefinitionError(f"LangChain cannot describe the tool {self.place}: {error}") from error
        self._tool: BaseTool = tool
        self.is_async = function is not None and getattr(tool, "func", None) is None
        hints |= get_all_basemodel_annotations(tool.get_input_schema())
        hints.pop("return", None)

        def having(name: str) -> dict[str, Any]:
            return {key: found for key, hint in hints.items() if (found := _find(hint, name)) is not None}

        self._states = {key: getattr(found, "field", None) for key, found in having("InjectedState").items()}
        self._state_types = {key: alternatives(hints[key])[0] for key in self._states}
        self._stores, self._runtimes = having("InjectedStore"), having("ToolRuntime")
        if "runtime" in hints and "runtime" not in self._schema.get("properties", {}):
            self._runtimes.setdefault("runtime", None)
        self._has_own_injections = any(
            _is_a(part, InjectedToolArg) and not _is_a(part, InjectedToolCallId)
            for key, hint in hints.items()
            for part in alternatives(hint)
            if key not in {**self._states, **self._stores, **self._runtimes}
        )
        self._reads_messages = bool(self._runtimes or {None, _MESSAGES} & set(self._states.values()))

    def describe(self) -> dict[str, Any]:
        options = {"return_direct": True} if self._tool.return_direct else {}
        uses = (
            {"uses": ["store"]} if (self._stores or self._runtimes) and "effect" not in self._options else {}
        )
        # Such an argument is for `inject` to fill, never for the model.
        closed = {"additionalProperties": False} if self._has_own_injections else {}
        return {
            "description": self._options.get("description") or self._tool.description,
            "input_schema": {**self._schema, **closed},
            "options": {**options, **uses, **self._options},
            "reads_state": bool(self._states or self._runtimes),
        }

    def run(self, args: dict[str, Any], rt: Runtime) -> Any:
        if self.is_async:
            return self._run_async(args, rt)
        conversation = (
            convert_to_messages(self._ask_for_messages(rt).result()) if self._reads_messages else []
        )
        interrupts = Interrupts(rt)
        while True:
            try:
                answer = self._tool.invoke(*self._input(args, rt, conversation, interrupts))
                return _read(answer, rt.call_id, conversation)
            except NotImplementedError as error:
                frames = traceback.extract_tb(error.__traceback__)
                if frames[-1].name == "_run" and type(self._tool)._arun is not BaseTool._arun:
                    return self._run_async(args, rt)
                raise
            except Exception as error:
                if not _is_interrupt(error):
                    raise _translated(error)  # noqa: B904
                interrupts.answers.append(interrupts.ask(error).result())

    async def _run_async(self, args: dict[str, Any], rt: Runtime) -> Result:
        messages = await asyncio.wrap_future(self._ask_for_messages(rt)) if self._reads_messages else []
        conversation = convert_to_messages(messages)
        interrupts = Interrupts(rt)
        while True:
            try:
                answer = await self._tool.ainvoke(*self._input(args, rt, conversation, interrupts))
            except Exception as error:
                if not _is_interrupt(error):
                    raise _translated(error)  # noqa: B904
                interrupts.answers.append(await asyncio.wrap_future(interrupts.ask(error)))
            else:
                return _read(answer, rt.call_id, conversation)

    @staticmethod
    def _ask_for_messages(rt: Runtime) -> "Future[Any]":
        return rt._requests.start({"messages": {"format": "langchain"}})

    def _state_as(self, key: str, state: dict[str, Any]) -> Any:
        kind = self._state_types[key]
        return (
            _typed(state, kind)
            if dataclasses.is_dataclass(kind) or _is_a(kind, pydantic.BaseModel)
            else state
        )

    def _input(
        self, args: dict[str, Any], rt: Runtime, conversation: list[BaseMessage], interrupts: Interrupts
    ) -> tuple[Any, RunnableConfig]:
        config: RunnableConfig = {"configurable": {**rt.context, "thread_id": rt.thread_id}}
        state = {**rt.state, _MESSAGES: conversation}
        args = {key: value for key, value in args.items() if key not in self._states}
        for key, field in self._states.items():
            if field is None or field in state:
                args[key] = self._state_as(key, state) if field is None else state[field]
        if "langgraph" in sys.modules:
            from langgraph.runtime import Runtime as GraphRuntime

            from .langgraph_store import GraphStore

            shared: dict[str, Any] = {"store": GraphStore(rt._requests), "stream_writer": rt.emit}
            # Where `get_store` and `get_stream_writer` look. LangGraph has no public name for it.
            config["configurable"]["__pregel_runtime"] = GraphRuntime(context=_Members(rt.context), **shared)
            config["configurable"] |= interrupts.for_config()
            args |= dict.fromkeys(self._stores, shared["store"])
            for key, hint in self._runtimes.items():
                context_type, state_type, *_ = (*(hint_args := get_args(hint)), Any, Any)
                args[key] = _of_langgraph("prebuilt.tool_node", "ToolRuntime")(
                    state=_typed(state, state_type),
                    context=_typed(rt.context, context_type) if rt.context or hint_args else None,
                    config=config,
                    tool_call_id=rt.call_id,
                    **shared,
                )
        return {"type": "tool_call", "id": rt.call_id, "name": self._tool.name, "args": args}, config


def _is_interrupt(error: Exception) -> bool:
    return _is_a(error, _of_langgraph("errors", "GraphInterrupt"))


def _translated(error: Exception) -> Exception:
    if isinstance(error, ToolException):
        return Reported(type=type(error).__name__, message=str(error))
    was_parsing = any(frame.name == "_parse_input" for frame in traceback.extract_tb(error.__traceback__))
    return InvalidArguments.among(error.errors()) if was_parsing and hasattr(error, "errors") else error


def _block(part: Any) -> dict[str, Any]:
    match part:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case (
            {"type": "image", "base64": data, "mime_type": kind}
            | {"type": "image", "data": data, "mime_type": kind}
            | {"type": "image", "source": {"data": data, "media_type": kind}}
        ):
            return {"type": "image", "base64": data, "mime_type": kind}
        case {"image_url": {"url": str(url)} | str(url)} if inline := _DATA_URL.fullmatch(url):
            return {"type": "image", **inline.groupdict()}
    return {"type": "text", "text": encode(part).decode()}


def _read(answer: Any, call_id: str, conversation: list[BaseMessage]) -> Result:
    """A message, a `Command`, or a list of those."""
    messages, update, goto = [], dict[str, Any](), list[Any]()
    for part in answer if isinstance(answer, list) else [answer]:
        if isinstance(part, BaseMessage):
            messages.append(part)
            continue
        writes = {_MESSAGES: part.update} if isinstance(part.update, list) else dict(part.update or {})
        added = writes.pop(_MESSAGES, [])
        messages += convert_to_messages(added if isinstance(added, list) else [added])
        for channel, value in writes.items():
            are_lists = isinstance(value, list) and isinstance(update.get(channel), list)
            update[channel] = update[channel] + value if are_lists else value
        targets = part.goto if isinstance(part.goto, list | tuple) else [part.goto]
        goto += [getattr(target, "node", target) for target in targets]

    # A hand-off commonly writes the whole conversation back.
    known = set(map(id, conversation))
    messages = [message for message in messages if id(message) not in known]
    own = next(
        (each for each in messages if isinstance(each, ToolMessage) and each.tool_call_id == call_id), None
    )
    if others := [wire_message(message) for message in messages if message is not own]:
        update[_MESSAGES] = others
    result = Result(content="", update=update or None, goto=goto or None)
    if own is None:
        return result
    if own.status == "error":
        raise Reported(type="ToolException", message=own.text, verbatim=True)
    if isinstance(own.content, str) or not own.content:
        result.content = own.content
    elif any(isinstance(part, str) for part in own.content):
        result.content = json.dumps(own.content, ensure_ascii=False)
    else:
        result.content, result.blocks = None, [_block(part) for part in own.content]
    # LangChain lets an artifact be any object, and the call has succeeded whatever it is.
    result.artifact = pydantic_core.to_jsonable_python(
        own.artifact, by_alias=False, bytes_mode="base64", inf_nan_mode="null", fallback=repr
    )
    return result
