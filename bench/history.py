"""How long the history of calls takes to answer, with a million calls in Postgres.

    python bench/history.py postgres://... [--calls 1000000] [--shapes week day singles]

The role must be able to create databases: each shape gets one, which is dropped afterwards. Real batches go
through a server, and SQL copies their rows under new ids, spread evenly over the shape's time. Half are end
users', unless `--users` says otherwise. It needs psycopg, and exits with 1 if a median is past its bound.
"""

import argparse
import contextlib
import json
import os
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import psycopg
from serving import Served, serving

MOST_MS = 200
TEMPLATES, BATCHES_ON_A_THREAD, RARE_CALLS = 1000, 25, 5
HOUR_MS = 3_600_000
TOOLS = [f"tool_{rank}" for rank in range(1, 21)]
TOOL = {
    "description": "Look an order up.",
    "params": {"order": "integer", "note": "string", "fails": "boolean"},
    "script": """if (args.fails) throw new ToolError('There is no such order.')
        return {order: args.order, status: 'shipped', note: args.note}""",
}
CONFIG = {"storage": {"retention": "30d"}, "tools": dict.fromkeys([*TOOLS, "rare"], TOOL)}
QUERIES = {
    "The first page": "/v1/calls",
    "Errors": "/v1/calls?status=error",
    "A very rare tool": "/v1/calls?tool=rare",
    "A common code": "/v1/calls?code=tool_error",
    "A code that no call has": "/v1/calls?code=timeout",
    "One thread": "/v1/calls?thread=sought",
    "All users": "/v1/calls?users=all",
    "All users' errors": "/v1/calls?users=all&status=error",
    "All users, the rare tool": "/v1/calls?users=all&tool=rare",
    "A day's statistics": "/v1/calls/stats",
    "The same by the hour": "/v1/calls/stats?step=1h",
    "All users' statistics": "/v1/calls/stats?users=all",
    "All users' by the hour": "/v1/calls/stats?users=all&step=1h",
}
COPY = """
insert into toolyard_batches
  (id, space, thread, fence, status, due_at, cancel_requested, answer,
   tenant, user_id, record, marks, long_marks)
select 'b_' || lpad(to_hex(at), 12, '0') || left(md5(n::text), 20), space,
  case when n %% %(sought_every)s = 0 and user_id is null then thread
       else decode(md5('thread' || n / %(on_a_thread)s), 'hex') end,
  fence, status, at, 0, answer, tenant, user_id, record, marks, long_marks
from (select n, %(first)s::bigint + n * %(span)s::bigint / %(batches)s as at,
        case when n %% %(rare_every)s = 1 then 0 else 1 + n %% %(templates)s end as number
      from generate_series(0, %(batches)s::bigint - 1) as n) as copies
join templates using (number) order by n
"""


class Shape(NamedTuple):
    calls_in_a_batch: int
    hours: int


# An hour short of a day, so that no call leaves the day while it is measured.
SHAPES = {"week": Shape(4, 7 * 24), "day": Shape(4, 23), "singles": Shape(1, 23)}


def send(server: Served, path: str, body: object = None, user: str | None = None) -> tuple[Any, float]:
    """The answer, and the milliseconds that it took."""
    method, text = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
    started = time.perf_counter()
    server.connection.request(method, path, text, {"Toolyard-User": user} if user else {})
    response = server.connection.getresponse()
    answer, took = response.read(), time.perf_counter() - started
    if response.status != 200:
        raise SystemExit(f"{path} answered {response.status}: {answer!r}")
    return json.loads(answer), took * 1000


@contextlib.contextmanager
def new_database(url: str) -> Iterator[str]:
    name = f"toolyard_history_{os.getpid()}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"create database {name}")
        try:
            yield urlsplit(url)._replace(path=f"/{name}").geturl()
        finally:
            connection.execute(f"drop database {name} with (force)")


def make_templates(server: Served, shape: Shape, users: float) -> None:
    """Only the first has the rare tool. The others' tools are as skewed as 1/rank."""
    chance, made = random.Random(0), 0
    for number in range(TEMPLATES + 1):
        names = chance.choices(TOOLS, [1 / rank for rank in range(1, 21)], k=shape.calls_in_a_batch)
        calls = []
        for name in names if number else ["rare", *names[1:]]:
            made += 1
            args = {"order": made, "note": "Asked for by the customer.", "fails": made % 50 == 0}
            calls.append({"id": f"call_{made}", "name": name, "args": args})
        user = f"user-{number % 100}" if number and chance.random() < users else None
        send(server, "/v1/threads/sought/execute", {"tool_calls": calls}, user)


def multiply(database: str, shape: Shape, calls: int) -> None:
    batches, span = calls // shape.calls_in_a_batch, shape.hours * HOUR_MS
    with psycopg.connect(database, autocommit=True, cursor_factory=psycopg.ClientCursor) as connection:
        connection.execute(
            """create temporary table templates as
               select row_number() over (order by id) - 1 as number, * from toolyard_batches"""
        )
        connection.execute("truncate toolyard_batches")
        sizes = {"batches": batches, "templates": TEMPLATES, "on_a_thread": BATCHES_ON_A_THREAD}
        rarities = {"rare_every": max(batches // RARE_CALLS, 2), "sought_every": batches // 50 | 1}
        connection.execute(COPY, sizes | rarities | {"first": int(time.time() * 1000) - span, "span": span})
        # As autovacuum leaves it. Until then an index alone cannot answer.
        connection.execute("vacuum analyze toolyard_batches")


def measure(server: Served, runs: int) -> bool:
    print("| Request | Calls listed or counted | Median ms | Worst ms |\n|---|---|---|---|")
    medians: list[float] = []
    for label, path in QUERIES.items():
        answers, times = zip(*(send(server, path) for _ in range(runs)), strict=True)
        last = answers[-1]
        found = len(last["calls"]) if "calls" in last else sum(tool["calls"] for tool in last["tools"])
        medians.append(statistics.median(times))
        print(f"| {label} | {found:,} | {medians[-1]:.1f} | {max(times):.1f} |")
    return max(medians) < MOST_MS


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("database_url")
    parser.add_argument("--binary", type=Path, default=os.environ.get("TOOLYARD_BIN", "target/dist/toolyard"))
    parser.add_argument("--calls", type=int, default=1_000_000)
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=["week", "day"])
    parser.add_argument("--users", type=float, default=0.5, help="the share of batches that are end users'")
    # Postgres may change a statement's plan after its fifth run on a connection.
    parser.add_argument("--runs", type=int, default=21)
    options = parser.parse_args()
    held = []
    for shape in (SHAPES[name] for name in options.shapes):
        print(f"\n{options.calls:,} calls in batches of {shape.calls_in_a_batch}, over {shape.hours} hours\n")
        with new_database(options.database_url) as database, tempfile.TemporaryDirectory() as folder:
            with serving(options.binary, Path(folder), json.dumps(CONFIG), database) as server:
                make_templates(server, shape, options.users)
            multiply(database, shape, options.calls)
            with serving(options.binary, Path(folder), json.dumps(CONFIG), database) as server:
                held.append(measure(server, options.runs))
    raise SystemExit(not all(held))


if __name__ == "__main__":
    main()
