"""Each operation is written once, as a plan: a generator that yields the I/O it wants done.

A driver does that I/O, blocking or async. The two decorators turn a plan into a method whose type
follows the driver, so `Toolyard.execute` gives a batch and `AsyncToolyard.execute` a coroutine.
"""

from __future__ import annotations

import asyncio
import contextvars
import functools
import inspect
import sys
import threading
import time
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Coroutine,
    Generator,
    Iterator,
    Sequence,
)
from concurrent.futures import Future, wait
from dataclasses import dataclass
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

import anyio
import httpx

P = ParamSpec("P")
T = TypeVar("T")


@dataclass
class Send:
    """Gives the response. With `stream`, the body of a success is left to `Read`."""

    request: httpx.Request
    stream: bool


class Read:
    """Gives the next bytes of the streamed response, or `None` at its end."""


@dataclass
class Sleep:
    seconds: float


@dataclass
class Invoke:
    """Gives what the caller's own function returns. The async driver awaits that if it can be awaited."""

    function: Callable[[], Any]
    catches: bool = False
    """An exception is then given as a `Raised`."""


@dataclass
class Raised:
    error: Exception


@dataclass
class Together:
    """Runs plans at the same time, and gives their results once all have ended."""

    plans: Sequence[Plan[Any]]


@dataclass
class Emit(Generic[T]):
    """Hands an item to the caller's loop."""

    item: T


@dataclass
class _Done:
    value: Any


Step = Send | Read | Sleep | Invoke | Together
Plan = Generator[Step, Any, T]
Feed = Generator[Step | Emit[T], Any, None]
_AnyPlan = Generator[Step | Emit[Any], Any, Any]


def _advance(plan: _AnyPlan, outcome: object) -> Step | Emit[Any] | _Done:
    try:
        return plan.throw(outcome) if isinstance(outcome, httpx.RequestError) else plan.send(outcome)
    except StopIteration as stop:
        return _Done(stop.value)


def _returning(plan: Plan[T]) -> Feed[T]:
    yield Emit((yield from plan))


def handled(plan: Feed[T], handle: Callable[[T], object]) -> Plan[None]:
    """Runs a feed inside another plan, which takes its items."""
    outcome: object = None
    while not isinstance(step := _advance(plan, outcome), _Done):
        try:
            outcome = handle(step.item) if isinstance(step, Emit) else (yield step)
        except httpx.RequestError as error:
            outcome = error


def _invoked(step: Invoke) -> object:
    try:
        return step.function()
    except Exception as error:
        if not step.catches:
            raise
        return Raised(error)


async def _awaited(step: Invoke) -> object:
    value = _invoked(step)
    return await _caught(value, step.catches) if inspect.isawaitable(value) else value


async def _caught(work: Awaitable[Any], catches: bool = True) -> object:
    try:
        return await work
    except Exception as error:
        if not catches:
            raise
        return Raised(error)


def _unless_awaitable(value: object) -> object:
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError(
            "An async function needs the async client: use `AsyncToolyard`, or `async with local()`."
        )
    return value


class Blocking:
    def __init__(self, http: httpx.Client) -> None:
        self.http = http

    def run(self, plan: Plan[T]) -> T:
        [value] = self.iterate(_returning(plan))
        return value

    def _run_together(self, plans: Sequence[Plan[Any]]) -> list[Any]:
        results: list[Future[Any]] = [Future() for _ in plans]

        def run(plan: Plan[Any], result: Future[Any]) -> None:
            try:
                result.set_result(self.run(plan))
            except BaseException as error:
                result.set_exception(error)

        # Daemons, so that Ctrl-C ends the program even while one of them waits for a person.
        for work in zip(plans, results, strict=True):
            threading.Thread(target=contextvars.copy_context().run, args=(run, *work), daemon=True).start()
        wait(results)
        return [result.result() for result in results]

    def iterate(self, plan: Feed[T]) -> Generator[T, None, None]:
        response: httpx.Response | None = None
        chunks: Iterator[bytes] = iter(())
        outcome: object = None
        try:
            while not isinstance(step := _advance(plan, outcome), _Done):
                outcome = None
                # Outside the `try`, since its errors are not those of our own requests.
                if isinstance(step, Invoke):
                    outcome = _unless_awaitable(_invoked(step))
                    continue
                if isinstance(step, Together):
                    outcome = self._run_together(step.plans)
                    continue
                try:
                    match step:
                        case Emit():
                            yield step.item
                        case Sleep():
                            time.sleep(step.seconds)
                        case Read():
                            outcome = next(chunks, None)
                        case Send():
                            if response is not None:
                                response.close()
                            outcome = response = self.http.send(step.request, stream=True)
                            if step.stream and response.is_success:
                                chunks = response.iter_bytes()
                            else:
                                response.read()
                except httpx.RequestError as error:
                    outcome = error
        finally:
            if response is not None:
                response.close()


class Async:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self.http = http

    async def run(self, plan: Plan[T]) -> T:
        [value] = [value async for value in self.iterate(_returning(plan))]
        return value

    async def _run_together(self, plans: Sequence[Plan[Any]]) -> list[Any]:
        results: list[Any] = [None] * len(plans)

        async def run(at: int) -> None:
            results[at] = await _caught(self.run(plans[at]))

        async with anyio.create_task_group() as tasks:
            for at in range(len(plans)):
                tasks.start_soon(run, at)
        for result in results:
            if isinstance(result, Raised):
                raise result.error
        return results

    async def iterate(self, plan: Feed[T]) -> AsyncGenerator[T, None]:
        response: httpx.Response | None = None
        chunks: AsyncIterator[bytes] | None = None
        outcome: object = None
        try:
            while not isinstance(step := _advance(plan, outcome), _Done):
                outcome = None
                if isinstance(step, Invoke):
                    outcome = await _awaited(step)
                    continue
                if isinstance(step, Together):
                    outcome = await self._run_together(step.plans)
                    continue
                try:
                    match step:
                        case Emit():
                            yield step.item
                        case Sleep():
                            await anyio.sleep(step.seconds)
                        case Read():
                            outcome = await anext(chunks, None) if chunks else None
                        case Send():
                            if response is not None:
                                await response.aclose()
                            outcome = response = await self.http.send(step.request, stream=True)
                            if step.stream and response.is_success:
                                chunks = response.aiter_bytes()
                            else:
                                await response.aread()
                except httpx.RequestError as error:
                    outcome = error
        finally:
            if response is not None:
                await response.aclose()


Driver = TypeVar("Driver", bound=Blocking | Async)


class Driven(Generic[Driver]):
    """Anything that has operations."""

    _driver: Driver


def _method(plan: Callable[..., _AnyPlan], how: str) -> Callable[..., Any]:
    @functools.wraps(plan)
    def method(self: Driven[Any], /, *args: Any, **kwargs: Any) -> Any:
        return getattr(self._driver, how)(plan(self, *args, **kwargs))

    vars(method)["_how"] = how
    return method


class _Method:
    """Only type checkers see it. The class gets an ordinary function, which `inspect` and mocks know."""

    _how: str

    def __init__(self, plan: Callable[..., _AnyPlan]) -> None:
        self._function = _method(plan, self._how)

    def __set_name__(self, owner: type, name: str) -> None:
        setattr(owner, name, self._function)


class operation(_Method, Generic[P, T]):
    """A method with one result."""

    _how = "run"

    def __init__(self, plan: Callable[Concatenate[Any, P], Plan[T]]) -> None:
        super().__init__(plan)

    @overload
    def __get__(self, on: Driven[Blocking], owner: object) -> Callable[P, T]: ...
    @overload
    def __get__(self, on: Driven[Async], owner: object) -> Callable[P, Coroutine[Any, Any, T]]: ...
    def __get__(self, on: Driven[Any] | None, owner: object) -> Any:
        return self._function.__get__(on)


class feed(_Method, Generic[P, T]):
    """A method whose results are looped over. Nothing is sent until the loop starts."""

    _how = "iterate"

    def __init__(self, plan: Callable[Concatenate[Any, P], Feed[T]]) -> None:
        super().__init__(plan)

    @overload
    def __get__(self, on: Driven[Blocking], owner: object) -> Callable[P, Generator[T, None, None]]: ...
    @overload
    def __get__(self, on: Driven[Async], owner: object) -> Callable[P, AsyncGenerator[T, None]]: ...
    def __get__(self, on: Driven[Any] | None, owner: object) -> Any:
        return self._function.__get__(on)


def _mark_as_coroutine(function: Callable[..., Any]) -> Callable[..., Any]:
    # An `async def` would read its arguments only once it is awaited, when they may have changed.
    if sys.version_info >= (3, 12):
        return inspect.markcoroutinefunction(function)
    vars(function)["_is_coroutine"] = vars(asyncio.coroutines)["_is_coroutine"]
    return function


def awaited(cls: type[T]) -> type[T]:
    """Declares that the operations of a class and of its parts give coroutines, so that mocks of it do."""
    for name, member in inspect.getmembers(cls):
        if getattr(member, "_how", None) == "run":
            setattr(cls, name, _mark_as_coroutine(_method(member.__wrapped__, "run")))
        elif isinstance(member, type) and issubclass(member, Driven):
            setattr(cls, name, awaited(type(member.__name__, (member,), {})))
    return cls
