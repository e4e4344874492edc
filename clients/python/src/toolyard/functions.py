"""Declaring a function as a tool. Nothing here reads its signature: that waits until it is served."""

import dataclasses
import functools
import inspect
import sys
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Literal, TypeVar, cast, overload

from typing_extensions import TypedDict, Unpack

F = TypeVar("F")
Duration = str | float


class ToolOptions(TypedDict, total=False):
    """A tool's options, as in the config."""

    name: str
    description: str
    effect: Literal["read", "idempotent", "write"]
    approval: bool | Mapping[str, Any]
    durable: bool
    expires: Duration
    background: bool | Mapping[str, Any]
    once: Mapping[str, Any]
    require: Sequence[Mapping[str, str]]
    inject: Mapping[str, Any]
    uses: Sequence[str]
    timeout: Duration
    retry: Mapping[str, Any]
    fallback: Sequence[str]
    on_error: str | Mapping[str, Any]
    rate_limit: Mapping[str, Any]
    throttle: Mapping[str, Any]
    max_concurrency: int
    max_calls_per_thread: int
    max_calls_per_turn: int
    concurrent: bool
    content: Any
    artifact: Any
    update: Mapping[str, Any]
    goto: str | Sequence[str]
    output_schema: Mapping[str, Any]
    max_result_chars: int
    return_direct: bool
    hidden: bool
    examples: Sequence[Mapping[str, Any]]
    tags: Sequence[str]
    metadata: Mapping[str, Any]
    provider_opts: Mapping[str, Any]


@dataclasses.dataclass
class Result:
    """An answer with more than content: data for the caller, state writes, a hand-off, or images."""

    content: Any = None
    artifact: Any = None
    update: Mapping[str, Any] | None = None
    goto: str | Sequence[str] | None = None
    blocks: Sequence[Mapping[str, Any]] | None = None


class ToolError(Exception):
    """Tells the model why the call failed, and tells Toolyard that nothing happened.

    A failed `rt.call` raises one too, with that call's `code`. It vouches for nothing.
    """

    def __init__(self, message: str, *, type: str = "ToolError", retryable: bool = False) -> None:
        super().__init__(message)
        self.message, self.type, self.retryable = message, type, retryable
        self.code = "tool_error"


class DefinitionError(TypeError):
    """A function cannot be a tool as it is written."""


@dataclasses.dataclass(eq=False)
class Declaration:
    options: Mapping[str, Any]
    scope: Mapping[str, Any]
    """The local names around it, which its annotations may use."""

    ATTRIBUTE: ClassVar = "__toolyard__"
    seen: ClassVar[list[Any] | None] = None
    """While a module loads, each tool that it declares."""

    @classmethod
    def of(cls, function: object) -> "Declaration | None":
        # Not every object in a module can bear being asked for an attribute.
        holder = function.__func__ if type(function) is types.MethodType else function
        try:
            found = object.__getattribute__(holder, "__dict__").get(cls.ATTRIBUTE)
        except AttributeError:
            return None
        return found if isinstance(found, cls) else None


def callers_scope() -> dict[str, Any]:
    """The local names of the code that called into this package."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("toolyard."):
        frame = frame.f_back
    scope: dict[str, Any] = {}
    while frame.f_locals is not frame.f_globals:
        scope = {**frame.f_locals, **scope}
        is_class_body = "__qualname__" in frame.f_locals
        if not (is_class_body and frame.f_back):
            break
        frame = frame.f_back
    return scope


class _Wrapped(functools.partial[Any]):
    """Stands for a callable that is no plain function, such as one that `lru_cache` made."""

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        binds = hasattr(type(self.func), "__get__") and not isinstance(self.func, types.MethodType)
        return types.MethodType(self, instance) if binds and instance is not None else self

    @property
    def __signature__(self) -> inspect.Signature:
        return inspect.signature(functools.partial(self.func, *self.args, **self.keywords))

    def __getattr__(self, name: str) -> Any:
        if name == "__wrapped__":
            raise AttributeError(name)
        return getattr(self.func, name)


def _copy(function: Any) -> Any:
    """One function may be declared twice, with different options."""
    if hasattr(type(function), "model_copy"):
        return function.model_copy()
    if not isinstance(function, types.FunctionType):
        return _Wrapped(function)
    copy = types.FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return functools.update_wrapper(copy, function)


@overload
def tool(function: F, /, **options: Unpack[ToolOptions]) -> F: ...
@overload
def tool(**options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
def tool(function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
    """Declares a tool, bare or with options. The function stays callable as it was."""
    scope = callers_scope()

    def declare(function: F) -> F:
        if not (callable(function) or hasattr(function, "invoke")):
            raise DefinitionError(f"@tool takes a function, not {function!r}. To name it, give `name=`.")
        declared, earlier = _copy(function), Declaration.of(function)
        vars(declared)[Declaration.ATTRIBUTE] = Declaration(
            {**(earlier.options if earlier else {}), **options}, scope
        )
        if Declaration.seen is not None:
            Declaration.seen.append(declared)
        return cast(F, declared)

    return declare if function is None else declare(function)
