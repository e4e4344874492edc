"""The same tools as shop.mjs."""

import asyncio
import base64
import threading

from toolyard import Result, Runtime, ToolError, tool

runs: dict[str, int] = {}
meeting = threading.Barrier(40)


def count(key: str) -> int:
    runs[key] = runs.get(key, 0) + 1
    return runs[key]


@tool(effect="read")
def add(a: int, b: int = 10) -> int:
    """Add two integers."""
    print("adding", a, b, end="")
    return a + b


@tool(effect="read")
async def echo(text: str) -> str:
    """Say it back."""
    return text


@tool(effect="read")
def echo_id(id: int) -> dict[str, int]:
    """Give an id back."""
    return {"id": id}


@tool(effect="read")
def runs_of(key: str) -> int:
    """How often something ran."""
    return runs.get(key, 0)


@tool(approval=True)
def refund(key: str) -> Result:
    """Refund an order."""
    return Result(content="Refunded.", artifact={"run": count(key)}, update={"refunds": [key]}, goto="survey")


@tool(once={"key": "{{ args.key }}"}, retry={"attempts": 3, "backoff": "1ms"})
def fail(key: str, how: str) -> str:
    """Fail."""
    count(key)
    if how == "knowingly":
        raise ToolError("Not today.", type="Closed", retryable=True)
    raise TypeError("no such till")


@tool(effect="read")
def look(rt: Runtime) -> dict[str, object]:
    """Show the runtime."""
    rt.emit({"step": 1})
    return {
        "state": rt.state,
        "context": rt.context,
        "ids": [rt.call_id, rt.thread_id],
        "messages": [len(rt.messages()), len(rt.messages(last=1))],
    }


@tool(uses=["double", "store"])
async def relay(name: str, rt: Runtime) -> object:
    """Call another tool, and keep its results."""
    try:
        results = await asyncio.gather(*(rt.call(name, {"n": n}) for n in (1, 2, 3)))
    except ToolError as error:
        return error.code
    await rt.store.put(["relayed"], "last", results)
    found = await rt.store.search(["relayed"])
    return [
        (await rt.store.get(["relayed"], "last"))["value"],
        len(found),
        await rt.store.delete(["relayed"], "last"),
    ]


@tool(uses=["broken"], once={"key": "{{ args.key }}"})
def pass_on(key: str, rt: Runtime) -> object:
    """Act, and then let another tool's error through."""
    count(key)
    return rt.call("broken")


@tool(effect="read")
def meet() -> str:
    """Wait for 39 others."""
    meeting.wait(30)
    return "met"


@tool(effect="read", inject={"user": "{{ context.user }}"})
def whoami(user: str) -> str:
    """Say who is asking."""
    return user


@tool(effect="read", timeout="300ms")
async def dawdle(key: str) -> str:
    """Outlast the timeout."""
    await asyncio.sleep(60)
    return key


@tool(effect="read")
def picture() -> Result:
    """Draw."""
    png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
    return Result(blocks=[{"type": "image", "base64": base64.b64decode(png), "mime_type": "image/png"}])


@tool
def unsendable() -> object:
    """Return what has no JSON form."""
    return threading.Lock()


@tool(effect="read")
def repeat(times: int) -> str:
    """Make a long text."""
    return "x" * times


@tool
def tally(key: str) -> int:
    """Count a write."""
    return count(key)


@tool(durable=True, uses=["tally", "refund"])
def interview(key: str, rt: Runtime) -> list[object]:
    """Write, ask, and make a gated call."""
    first = rt.call("tally", key=key)
    said = rt.ask("Why?", {"type": "string"})
    try:
        rt.call("refund", key=key)
    except ToolError as error:
        said += f" {error.code}"
    return [first, said, sorted(rt.context)]


@tool(durable=True, uses=["refund"])
async def refund_both(key: str, rt: Runtime) -> int:
    """Make two gated calls at once."""
    return len(await asyncio.gather(*(rt.call("refund", key=key + part) for part in "ab")))
