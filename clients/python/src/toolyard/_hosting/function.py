"""Whatever a user hands over as a tool, in the one form that a host runs."""

import dataclasses
import hashlib
import inspect
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from .._json import given
from ..functions import Declaration, DefinitionError
from ..runtime import Runtime
from .signature import Signature, alternatives, innermost, name_of, place_of

Run = Callable[[dict[str, Any], Runtime], Any]


@dataclasses.dataclass
class Body:
    run: Run
    is_async: bool
    version: str = ""
    """Changes with its module, so that a durable call does not go on in other code than it began in."""


@dataclasses.dataclass
class Function:
    name: str
    place: str
    body: Body
    described: dict[str, Any]
    """Its entry in the answer to `describe`, but for the name."""


def _is_async(function: Any) -> bool:
    """A wrong no only costs a thread's turn: a host awaits whatever is awaitable."""
    return inspect.iscoroutinefunction(function)


def _version(thing: Any) -> str:
    """Read now, since the file may change while this program runs on."""
    function = innermost(getattr(thing, "func", None) or getattr(thing, "coroutine", None) or thing)
    code = getattr(function, "__code__", None) or getattr(type(function).__call__, "__code__", None)
    if code is None:
        return ""
    try:
        text = Path(code.co_filename).read_bytes()
    except OSError:
        text = code.co_code
    return hashlib.sha256(text).hexdigest()


def is_langchain_tool(thing: object) -> bool:
    tools = sys.modules.get("langchain_core.tools.base")
    return tools is not None and issubclass(type(thing), tools.BaseTool)


def tool_name(thing: Any) -> str:
    declared = Declaration.of(thing)
    own = thing.name if is_langchain_tool(thing) else name_of(thing)
    return str(declared.options.get("name", own) if declared else own)


def _is_written_for_langchain(signature: Signature) -> bool:
    """`ToolNode` takes plain functions too, with its own types in their annotations."""
    if "langchain_core" not in sys.modules:
        return False
    from .langchain import is_langchains

    hints = [*signature.hints.values(), signature.return_hint]
    return any(is_langchains(part) for hint in hints for part in alternatives(hint))


def adopt(thing: Any, scope: Mapping[str, Any]) -> Function:
    declared, name = Declaration.of(thing) or Declaration({}, scope), tool_name(thing)
    options = {key: value for key, value in declared.options.items() if key != "name"}
    if not is_langchain_tool(thing):
        if not callable(thing) or isinstance(thing, type):
            raise DefinitionError(f"A tool is a function or a LangChain tool, and {thing!r} is neither.")
        if name == "<lambda>":
            raise DefinitionError(f"The function {place_of(thing)} has no name. Write it with `def`.")
        if inspect.isasyncgenfunction(innermost(thing)):
            raise DefinitionError(
                f"The function {place_of(thing)} yields. Return a result, and give progress to `rt.emit`."
            )
        signature = Signature(thing, declared.scope)
        if not _is_written_for_langchain(signature):
            described = given(
                description=options.pop("description", None) or signature.description(),
                input_schema=signature.input_schema(),
                output_schema=None if "output_schema" in options else signature.output_schema(),
                options=options,
                reads_state=signature.takes_runtime,
            )
            return Function(
                name, place_of(thing), Body(signature.call, _is_async(thing), _version(thing)), described
            )

    from .langchain import LangChainTool

    tool = LangChainTool(thing, options)
    return Function(name, tool.place, Body(tool.run, tool.is_async, _version(thing)), tool.describe())


def by_name(functions: Iterable[Function]) -> dict[str, Function]:
    named: dict[str, Function] = {}
    for function in functions:
        if (first := named.setdefault(function.name, function)) is not function:
            raise DefinitionError(
                f"Two functions are named `{function.name}`: {first.place} and {function.place}. "
                "Rename one, or give it `@tool(name=...)`."
            )
    return named


def adopt_all(things: Iterable[Any], scope: Mapping[str, Any]) -> dict[str, Function]:
    if callable(things) or is_langchain_tool(things):
        raise DefinitionError(f"The tools are a list: write [{tool_name(things)}].")
    return by_name(adopt(thing, scope) for thing in things)


def describe(functions: Mapping[str, Function]) -> list[dict[str, Any]]:
    return [{"name": name, **function.described} for name, function in functions.items()]


def stub(replacement: Any, scope: Mapping[str, Any]) -> Body:
    """A function gets the arguments by name, an exception is raised, and anything else is the result."""
    if isinstance(replacement, type) and issubclass(replacement, BaseException):
        replacement = replacement()
    if is_langchain_tool(replacement):
        return adopt(replacement, scope).body
    if callable(replacement):
        return Body(Signature(replacement, scope, is_stub=True).call, _is_async(replacement))

    def answer(_args: object, _runtime: object) -> Any:
        if isinstance(replacement, BaseException):
            raise replacement.with_traceback(None)
        return replacement

    return Body(answer, is_async=False)
