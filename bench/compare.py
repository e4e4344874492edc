"""Measures Toolyard beside its peers, and prints Markdown. `bench/run soak` is the long run.

Exits with 1 if any request failed. A missed target is reported, and is not a failure.
"""

import argparse
import os
import re
import shlex
import signal
import statistics
import sys
from dataclasses import dataclass, field
from pathlib import Path

import workloads
from contenders import (
    ALL_TOOLS,
    FASTMCP,
    FUNCTIONS,
    LANGGRAPH,
    ONE_TOOL,
    RESTATE,
    TOOLBOX,
    TOOLYARD,
    Field,
    open_field,
)
from measure import Memory, Run, cpu_seconds, memory, pgbench, wrk, wrk_command
from workloads import Workload

ROUNDS = 3
SLEEP_TARGET_MS = 110
MEMORY_TARGET_MB = 60
PEERS = (LANGGRAPH, TOOLBOX, FASTMCP, RESTATE)


@dataclass(frozen=True)
class Row:
    title: str
    # Toolyard comes first.
    entries: dict[str, Workload]
    times_the_peer: float | None = None


ROWS = {
    "scripts": Row(
        "4 script calls a batch, no thread", dict.fromkeys([TOOLYARD, LANGGRAPH], workloads.SCRIPTS), 20
    ),
    "functions": Row(
        "4 Python function calls a batch, no thread",
        dict.fromkeys([FUNCTIONS, LANGGRAPH], workloads.SCRIPTS),
        5,
    ),
    "durable": Row(
        "3 script calls and a state update, on 5,000 threads in Postgres",
        dict.fromkeys([TOOLYARD, LANGGRAPH], workloads.DURABLE),
    ),
    "new_threads": Row(
        "The durable batch on random threads, half of them new",
        dict.fromkeys([TOOLYARD, LANGGRAPH], workloads.NEW_THREADS),
        10,
    ),
    "write": Row(
        "The durable batch with a `write` call and an `Idempotency-Key`",
        {TOOLYARD: workloads.WRITE, RESTATE: workloads.RESTATE_WRITE},
        3,
    ),
    "sql": Row(
        "One `sql` lookup by primary key, through `/v1/execute`",
        {TOOLYARD: workloads.SQL, TOOLBOX: workloads.TOOLBOX_SQL},
        1.2,
    ),
    "mcp": Row("One MCP `tools/call` of a script", dict.fromkeys([TOOLYARD, FASTMCP], workloads.MCP), 12),
    "sleep": Row(
        "64 calls that sleep 100 ms, one connection", dict.fromkeys([TOOLYARD, LANGGRAPH], workloads.SLEEP)
    ),
    "tools": Row(
        "One script call, to each tool in turn",
        {ALL_TOOLS: workloads.numbered_tools(workloads.MANY_TOOLS), ONE_TOOL: workloads.numbered_tools(1)},
    ),
    "floors": Row("Floor: `/healthz`, standing in for a bare handler", {TOOLYARD: workloads.HEALTH}),
}
PGBENCH = {
    "Floor: a lookup by primary key": (
        f"\\set id random(1, {workloads.ITEMS})\nselect id, name, category, price from items where id = :id"
    ),
    "Floor: a durable insert": "insert into events (note) values ('happened')",
}


@dataclass
class Result:
    runs: list[Run] = field(default_factory=list)
    cpu_micros: list[float] = field(default_factory=list)
    memory: list[Memory] = field(default_factory=list)

    def median(self, figure: str) -> float:
        return float(statistics.median(getattr(run, figure) for run in self.runs))

    @property
    def errors(self) -> int:
        return sum(run.errors for run in self.runs)


# By the row's title, then by contender.
Results = dict[str, dict[str, Result]]


def measure_row(servers: Field, entries: dict[str, Workload], seconds: int) -> dict[str, Result]:
    """Contenders take turns, so that a change in the machine's speed falls on all alike."""
    # Node takes thousands of requests to compile the SDK.
    warm_up = seconds if RESTATE in entries else max(1, seconds // 3)
    for name, work in entries.items():
        work.check(name, servers.get(name).url)
        wrk(servers.get(name).url, work, warm_up)
    results = {name: Result() for name in entries}
    for _ in range(ROUNDS):
        for name, work in entries.items():
            server = servers.get(name)
            before = cpu_seconds(*server.pids)
            run = wrk(server.url, work, seconds)
            results[name].runs.append(run)
            results[name].memory.append(memory(*server.pids))
            results[name].cpu_micros.append((cpu_seconds(*server.pids) - before) * 1e6 / max(run.right, 1))
            print(f"  {name}: {run.rate:,.0f}/s, {run.errors} errors {run.example}", file=sys.stderr)
            # Requests that wrk left behind finish here, and not in the next contender's time.
            work.send(server.url, 1)
    return results


def table(heading: list[str], lines: list[list[str]]) -> None:
    if lines:
        print()
        for cells in [heading, ["---"] * len(heading), *lines]:
            print(f"| {' | '.join(cells)} |")


def verdict(met: bool) -> str:
    return "Met" if met else "**Missed**"


def target_lines(results: Results) -> list[list[str]]:
    lines = []
    for key, row in ROWS.items():
        if row.title not in results or not (row.times_the_peer or key == "sleep"):
            continue
        figure, unit = ("rate", "/s") if row.times_the_peer else ("p50", " ms")
        (_, ours), *peers = results[row.title].items()
        own = ours.median(figure)
        peer, ratio, times = "", "", 0.0
        for name, theirs in peers:
            other = theirs.median(figure)
            peer = f"{name}: {other:,.0f}{unit}"
            if own and other:
                times = own / other if row.times_the_peer else other / own
                ratio = f"{times:.2f}x"
        if row.times_the_peer:
            target = f"{row.times_the_peer}x"
            outcome = verdict(times >= row.times_the_peer) if ratio else ""
        else:
            target, outcome = f"{SLEEP_TARGET_MS} ms", verdict(0 < own <= SLEEP_TARGET_MS)
        if any(result.errors for result in results[row.title].values()):
            outcome = "**Errors**"
        elif not all(result.median("rate") for result in results[row.title].values()):
            outcome = "**No answers in time**"
        lines.append([row.title, f"{own:,.0f}{unit}", peer, ratio, target, outcome])
    return lines


def report(servers: Field, results: Results, seconds: int) -> None:
    # The most after any run, since the kernel may take pages back from a server that then sits idle.
    used = {
        name: max(
            (m for row in results.values() if name in row for m in row[name].memory), key=lambda m: m.rss
        )
        for name in dict.fromkeys(name for row in results.values() for name, got in row.items() if got.memory)
    }
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    ((version,),) = servers.postgres.sql(servers.shop, "show server_version")
    print(
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else os.uname().machine}), shared with wrk"
    )
    print(
        f"and Postgres {version.split()[0]}, fsync on. Medians of {ROUNDS} {seconds} s runs, 32 connections."
    )

    targets = target_lines(results)
    if TOOLYARD in used:
        peers = "; ".join(f"{name}: {used[name].rss:.0f} MB" for name in PEERS if name in used)
        own, title = used[TOOLYARD].rss, "Most memory (RSS) after any run, with no functions"
        targets.append(
            [
                title,
                f"{own:.0f} MB",
                peers,
                "",
                f"Under {MEMORY_TARGET_MB} MB",
                verdict(own < MEMORY_TARGET_MB),
            ]
        )
    table(["Work", "Toolyard", "Peer", "Ratio", "Target", "Result"], targets)

    details = [
        [
            title,
            name,
            f"{result.median('rate'):,.0f}",
            f"{result.median('p50'):.2f}",
            f"{result.median('p99'):.2f}",
            f"{statistics.median(result.cpu_micros):,.0f}" if result.cpu_micros else "",
            f"{result.errors:,}",
        ]
        for title, row in results.items()
        for name, result in row.items()
    ]
    table(
        ["Work", "Served by", "Requests/s", "p50, ms", "p99, ms", "Own CPU a request, µs", "Errors"], details
    )

    start_up = {name: f"{ms:,.0f}" for name, ms in servers.start_up_ms.items()}
    table(
        ["Server", "Processes", "RSS, MB", "PSS, MB", "Start to first answer, ms"],
        [
            [name, str(m.processes), f"{m.rss:.0f}", f"{m.pss:.0f}", start_up.get(name, "")]
            for name, m in used.items()
        ],
    )


def keep(servers: Field, row: Row, seconds: int) -> None:
    name, work = next(iter(row.entries.items()))
    server = servers.get(name)
    work.check(name, server.url)
    print(f"{name} is at {server.url}, with pid {server.pid}. Its log is under {servers.folder}.")
    print(f"Postgres is at {servers.shop}. Ctrl-C or `kill {os.getpid()}` stops both.\n")
    print(shlex.join(wrk_command(server.url, work, seconds)))
    signal.pause()


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--seconds", type=int, default=10, metavar="N", help="for each run (default: 10)")
    parser.add_argument("--only", default=",".join(ROWS), metavar="ROW,...", help=f"of {', '.join(ROWS)}")
    parser.add_argument("--no-peers", action="store_true", help="measure Toolyard alone")
    parser.add_argument(
        "--keep", choices=ROWS, metavar="ROW", help="serve a row, print its wrk command, and wait"
    )
    options = parser.parse_args()
    chosen = options.only.split(",")
    if unknown := [key for key in chosen if key not in ROWS]:
        parser.error(f"there is no row `{unknown[0]}`; the rows are {', '.join(ROWS)}")
    if options.seconds < 1:
        parser.error("a run takes at least 1 second")

    results: Results = {}
    with open_field() as servers:
        if options.keep:
            return keep(servers, ROWS[options.keep], options.seconds)
        for row in (ROWS[key] for key in chosen):
            print(row.title, file=sys.stderr)
            entries = {
                name: work for name, work in row.entries.items() if not (options.no_peers and name in PEERS)
            }
            results[row.title] = measure_row(servers, entries, options.seconds)
            if RESTATE in entries:
                # Its timers and compactions would take processor time from the rows that follow.
                servers.stop_peer(RESTATE)
        for title, script in PGBENCH.items() if "floors" in chosen else ():
            print(title, file=sys.stderr)
            runs = [pgbench(servers.shop, script, options.seconds, servers.folder) for _ in range(ROUNDS)]
            results[title] = {"pgbench": Result(runs)}
        report(servers, results, options.seconds)
    if any(result.errors for row in results.values() for result in row.values()):
        raise SystemExit("Some requests failed, so these figures do not stand.")


if __name__ == "__main__":
    main()
