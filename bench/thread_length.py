"""What a batch costs on a long thread against a short one, and how storage grows with the thread.

    python bench/thread_length.py [--database-url postgres://...]

The database must be empty; without one, a temporary SQLite file is used. Timed batches alternate between the
long thread and threads at turn 10, so that whatever else the machine is doing slows both alike.
"""

import argparse
import contextlib
import http.client
import json
import os
import random
import sqlite3
import statistics
import tempfile
import time
from pathlib import Path

import psycopg
from serving import serving

SHORT_TURN = 10
CONFIG = """
state:
  channels:
    count: {reducer: sum, default: 0}
tools:
  read:
    description: Answer and count.
    params: {text: string}
    content: "{{ args.text }}"
    update: {count: 1}
  write:
    description: The same, with a lease and a stored intent.
    params: {text: string}
    content: "{{ args.text }}"
    update: {count: 1}
    effect: write
"""


def take_turn(connection: http.client.HTTPConnection, thread: str, tool: str, turn: int) -> float:
    """Runs one batch, and gives the milliseconds that it took."""
    calls = [{"id": f"c{turn:06}", "name": tool, "args": {"text": random.randbytes(100).hex()}}]
    body = json.dumps({"type": "ai", "id": f"m{turn:06}", "content": "", "tool_calls": calls}).encode()
    started = time.perf_counter()
    connection.request("POST", f"/v1/threads/{thread}/execute", body)
    answer = connection.getresponse().read()
    took = time.perf_counter() - started
    if json.loads(answer).get("changed") != {"count": turn}:
        raise SystemExit(f"turn {turn} of {thread} went wrong: {answer!r}")
    return took * 1000


def stored_bytes(database: str) -> int:
    """Tables and indexes, dead rows included."""
    if database.startswith("sqlite://"):
        with contextlib.closing(sqlite3.connect(database.removeprefix("sqlite://"))) as file:
            return int(
                file.execute(
                    "select page_count * page_size from pragma_page_count, pragma_page_size"
                ).fetchone()[0]
            )
    query = "select pg_total_relation_size(relid) from pg_stat_user_tables where relname like 'toolyard%'"
    with psycopg.connect(database) as postgres:
        return sum(size for (size,) in postgres.execute(query))


def grow(connection: http.client.HTTPConnection, database: str, turns: int) -> None:
    print("| Turns | Storage, KiB | Bytes a turn since the last row |\n|---|---|---|")
    last_turn, last_size = 0, stored_bytes(database)
    for turn in range(1, turns + 1):
        take_turn(connection, "long", "read" if turn % 2 else "write", turn)
        if turn % (turns // 5) == 0:
            size = stored_bytes(database)
            print(f"| {turn:,} | {size // 1024:,} | {(size - last_size) // (turn - last_turn):,} |")
            last_turn, last_size = turn, size


def compare(connection: http.client.HTTPConnection, tool: str, first_turn: int, samples: int) -> None:
    threads = [f"short-{tool}-{number}" for number in range(samples)]
    for thread in threads:
        for turn in range(1, SHORT_TURN):
            take_turn(connection, thread, "read", turn)
    short_times: list[float] = []
    long_times: list[float] = []
    for turn, thread in enumerate(threads, first_turn):
        pair = [(short_times, thread, SHORT_TURN), (long_times, "long", turn)]
        for times, name, number in random.sample(pair, 2):
            times.append(take_turn(connection, name, tool, number))
    short, long = statistics.median(short_times), statistics.median(long_times)
    turns = f"{first_turn:,} to {first_turn + samples - 1:,}"
    print(f"| `{tool}` | {short:.2f} | {turns} | {long:.2f} | {long / short:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--binary", type=Path, default=os.environ.get("TOOLYARD_BIN", "target/dist/toolyard"))
    parser.add_argument("--database-url")
    parser.add_argument("--turns", type=int, default=5000)
    parser.add_argument("--samples", type=int, default=300)
    options = parser.parse_args()
    if options.turns < 5 or options.samples < 1:
        parser.error("this takes at least 5 turns and 1 sample")
    with tempfile.TemporaryDirectory() as folder:
        database = options.database_url or f"sqlite://{folder}/storage.db"
        with serving(options.binary, Path(folder), CONFIG, database) as (connection, _):
            grow(connection, database, options.turns)
            print(f"\n| Effect | Median ms at turn {SHORT_TURN} | Late turns | Median ms there | Ratio |")
            print("|---|---|---|---|---|")
            for number, tool in enumerate(["read", "write"]):
                compare(connection, tool, options.turns + 1 + number * options.samples, options.samples)


if __name__ == "__main__":
    main()
