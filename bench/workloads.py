"""The requests that are measured, and the check of their answers. A peer gets the same request if it can."""

import json
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import httpx

THREADS = 5000
ITEMS = 10_000
MANY_TOOLS = 1000
MANY_FUNCTIONS = 50
MCP_REVISION = "2026-07-28"


@dataclass(frozen=True)
class Workload:
    """`@KEY@`, `@THREAD@` and `@ID@` are filled in for each request: see load.lua."""

    path: str
    body: str
    # Text that every answer under load must have.
    marker: str
    # Given a parsed answer and the request's key, whether all of it is right.
    is_right: Callable[[Any, int], bool]
    keys: int = 1
    headers: Mapping[str, str] = field(default_factory=dict)
    method: str = "POST"
    connections: int = 32

    @property
    def all_headers(self) -> dict[str, str]:
        return {"Content-Type": "application/json", **self.headers}

    def send(self, url: str, key: int) -> httpx.Response:
        unique = uuid.uuid4().hex

        def fill(text: str) -> str:
            return text.replace("@KEY@", str(key)).replace("@THREAD@", str(key)).replace("@ID@", unique)

        headers = {name: fill(value) for name, value in self.all_headers.items()}
        address, body = url + fill(self.path), fill(self.body)
        return httpx.request(self.method, address, content=body, headers=headers, timeout=60, trust_env=False)

    def check(self, name: str, url: str) -> None:
        """Ends the program unless the answers are right. On a thread, the state must also carry over."""
        counts = []
        for key in (self.keys, 1, 1):
            response = self.send(url, key)
            try:
                answer: Any = response.json() if self.method == "POST" else response.text
                right = response.status_code == 200 and self.is_right(answer, key)
                if "/threads/" in self.path:
                    counts.append(answer["changed"]["count"])
            except (ValueError, LookupError, TypeError):
                right = False
            if not right or self.marker not in response.text:
                raise SystemExit(
                    f"{name} answered {self.path} wrongly: {response.status_code} {response.text}"
                )
        if counts and counts[2] != counts[1] + 1:
            raise SystemExit(f"{name} did not keep the thread's state: {counts[1]}, then {counts[2]}")


Call = tuple[str, dict[str, int], str]


def batch(path: str, calls: list[Call], **options: Any) -> Workload:
    """Each call is a name, its arguments and the content that it must give."""
    prefix = "@ID@-" if "/threads/" in path else "c"
    sent = [{"id": f"{prefix}{n}", "name": name, "args": args} for n, (name, args, _) in enumerate(calls)]
    wanted = [(content, "success") for _, _, content in calls]

    def is_right(answer: Any, _: int) -> bool:
        return [(message["content"], message["status"]) for message in answer["messages"]] == wanted

    return Workload(path, json.dumps({"tool_calls": sent}), f'"{calls[-1][2]}"', is_right, **options)


def naps(count: int, ms: int, **options: Any) -> Workload:
    return batch("/v1/execute", [("nap", {"ms": ms}, "Rested.")] * count, **options)


def lookup(path: str, body: str, rows_in: Callable[[Any], str]) -> Workload:
    def is_right(answer: Any, key: int) -> bool:
        (row,) = json.loads(rows_in(answer))
        wanted = {"id": key, "name": f"item-{key}", "category": f"category-{key % 100}", "price": f"{key}.99"}
        # One server gives a `numeric` as text, and the other as a number.
        return bool(row | {"price": str(row["price"])} == wanted)

    return Workload(path, body, "item-", is_right, keys=ITEMS)


def numbered_tools(count: int) -> Workload:
    def is_right(answer: Any, key: int) -> bool:
        return bool(answer["content"] == str(5 + key))

    return Workload("/v1/tools/tool_@KEY@", '{"a": 2, "b": 3}', '"success"', is_right, keys=count)


def numbered_config(count: int) -> dict[str, Any]:
    """No two tools share a script or a schema."""
    tools = {
        f"tool_{n}": {
            "description": f"Add two integers and {n}.",
            "params": {"a": {"type": "integer", "maximum": 100 + n}, "b": "integer"},
            "script": f"return args.a + args.b + {n}",
        }
        for n in range(1, count + 1)
    }
    return {"tools": tools}


def functions_module() -> str:
    """`add`, `add_async`, and numbered ones that each have a model of their own."""
    body = '    """Add two integers."""\n    return a + b\n'
    heads = ["def add(a: int, b: int)", "async def add_async(a: int, b: int)"]
    heads += [f"def add_{n}(a: int, b: int, note: Note{n} | None = None)" for n in range(MANY_FUNCTIONS - 2)]
    models = [f"class Note{n}(BaseModel):\n    text: str\n" for n in range(MANY_FUNCTIONS - 2)]
    functions = [f'@tool(effect="read")\n{head} -> int:\n{body}' for head in heads]
    return "\n".join(["from pydantic import BaseModel", "from toolyard import tool", *models, *functions])


_ADDS: list[Call] = [("add", {"a": n, "b": 40}, str(n + 40)) for n in range(4)]
_COUNT: Call = ("count", {"by": 1}, "Counted.")
_WRITE: Call = ("add_as_write", {"a": 2, "b": 3}, "5")
_META = {
    "io.modelcontextprotocol/protocolVersion": MCP_REVISION,
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": {"name": "bench", "version": "1"},
}
_MCP_CALL = {"name": "add", "arguments": {"a": 2, "b": 40}, "_meta": _META}

SCRIPTS = batch("/v1/execute", _ADDS)
DURABLE = batch("/v1/threads/t@KEY@/execute", [*_ADDS[:3], _COUNT], keys=THREADS)
NEW_THREADS = replace(DURABLE, path="/v1/threads/n@THREAD@/execute")
WRITE = batch(
    "/v1/threads/w@KEY@/execute",
    [*_ADDS[:2], _WRITE, _COUNT],
    keys=THREADS,
    headers={"Idempotency-Key": "@ID@"},
)
RESTATE_WRITE = replace(WRITE, path="/threads/w@KEY@/execute")
SQL = lookup(
    "/v1/execute",
    '{"tool_calls": [{"id": "c0", "name": "lookup", "args": {"id": @KEY@}}]}',
    lambda answer: answer["messages"][0]["content"],
)
TOOLBOX_SQL = lookup("/api/tool/lookup/invoke", '{"id": @KEY@}', lambda answer: answer["result"])
MCP = Workload(
    "/mcp",
    json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": _MCP_CALL}),
    '"42"',
    lambda answer, _: answer["result"]["content"][0]["text"] == "42" and not answer["result"].get("isError"),
    headers={
        "Accept": "application/json, text/event-stream",
        "MCP-Protocol-Version": MCP_REVISION,
        "Mcp-Method": "tools/call",
        "Mcp-Name": "add",
    },
)
# One batch at a time: this row is about how well a batch's calls overlap.
SLEEP = naps(64, 100, connections=1)
HEALTH = Workload("/healthz", "", "ok", lambda answer, _: "ok" in answer, method="GET")
