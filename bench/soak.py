"""Mixed load with memory sampled, then ten times what Toolyard admits, then recovery. Prints Markdown.

Exits with 1 on an error under mixed load, on any failure but a 503 under overload, or if it does not recover.
"""

import argparse
import contextlib
import resource
import statistics
import subprocess
import sys
import time
from dataclasses import replace

import workloads
from compare import table
from contenders import TOOLYARD, Contender, open_field
from measure import Memory, Run, memory, read_wrk, wrk, wrk_command
from workloads import Workload

# The default of `limits.batches_in_flight`.
PLACES = 1024
MOST_OVERLOAD_REQUESTS = 1_000_000
MIX = {
    "scripts": replace(workloads.SCRIPTS, connections=8),
    "durable": replace(workloads.DURABLE, connections=6),
    "write": replace(workloads.WRITE, connections=4),
    "sql": replace(workloads.SQL, connections=6),
    "mcp": replace(workloads.MCP, connections=6),
    "sleep": replace(workloads.SLEEP, connections=2),
}
# The first is bound by the processor and storage, and the second by places alone.
OVERLOADS = {
    "Durable batches": replace(workloads.DURABLE, connections=10 * PLACES),
    "Calls that sleep 500 ms": workloads.naps(1, 500, connections=10 * PLACES),
}


def load(
    server: Contender, works: list[Workload], seconds: int, most: int = 0
) -> tuple[list[Run], list[Memory]]:
    """Runs them all at once, sampling memory."""
    samples: list[Memory] = []
    with contextlib.ExitStack() as stack:
        loaders = []
        for work in works:
            command = wrk_command(server.url, work, seconds, most)
            loader = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, errors="replace")
            loaders.append(stack.enter_context(loader))
            stack.callback(loader.kill)
        while not samples or any(loader.poll() is None for loader in loaders):
            time.sleep(min(1, seconds / 40))
            samples.append(memory(server.pid))
        return [read_wrk(loader.communicate()[0]) for loader in loaders], samples


def mixed(server: Contender, seconds: int) -> list[str]:
    """Gives what went wrong, as `overload` does."""
    runs, samples = load(server, list(MIX.values()), seconds)
    named = dict(zip(MIX, runs, strict=True))
    table(
        ["Mixed load", "Right answers", "A second", "p50, ms", "p99, ms", "Errors"],
        [
            [
                name,
                f"{run.right:,}",
                f"{run.rate:,.0f}",
                f"{run.p50:.1f}",
                f"{run.p99:.1f}",
                f"{run.errors:,}",
            ]
            for name, run in named.items()
        ],
    )
    parts, lines = min(10, len(samples)), []
    for number in range(parts):
        part = samples[number * len(samples) // parts : (number + 1) * len(samples) // parts]
        rss, pss = [sample.rss for sample in part], [sample.pss for sample in part]
        figures = (statistics.median(rss), max(rss), statistics.median(pss))
        lines.append([f"{seconds * (number + 1) / parts:g}", *(f"{figure:.1f}" for figure in figures)])
    table(["Up to second", "Median RSS, MB", "Peak RSS, MB", "Median PSS, MB"], lines)
    return [
        f"{name}: {run.right} right answers, {run.errors} errors. {run.example}"
        for name, run in named.items()
        if run.errors or not run.right
    ]


def seconds_to_recover(server: Contender, work: Workload) -> float:
    started = time.monotonic()
    while work.send(server.url, 1).status_code != 200:
        if time.monotonic() - started > 60:
            raise SystemExit("Toolyard was still refusing requests a minute after the overload.")
        time.sleep(0.05)
    return time.monotonic() - started


def overload(server: Contender, title: str, work: Workload, seconds: int) -> list[str]:
    usual, probe = replace(work, connections=32), min(seconds, 5)
    before, at_rest = wrk(server.url, usual, probe), memory(server.pid)
    (run,), samples = load(server, [work], seconds, MOST_OVERLOAD_REQUESTS)
    recovery = seconds_to_recover(server, work)
    after = wrk(server.url, usual, probe)
    work.check(TOOLYARD, server.url)
    others = run.errors - run.shed
    table(
        [f"{title}: {work.connections:,} connections for {PLACES:,} places, {seconds} s", "Measured"],
        [
            ["Right answers", f"{run.right:,}"],
            ["Shed with 503", f"{run.shed:,}"],
            [
                "Other statuses; error results; socket errors",
                f"{run.refused:,}; {run.wrong:,}; {run.broken:,}",
            ],
            ["p50 and p99 of all answers", f"{run.p50:,.0f} and {run.p99:,.0f} ms"],
            ["Memory before", str(at_rest)],
            ["Peak memory", str(max(samples, key=lambda sample: sample.rss))],
            ["Memory after", str(memory(server.pid))],
            ["First right answer after the load", f"{recovery:.2f} s"],
            ["At 32 connections, before and after", f"{before.rate:,.0f}/s and {after.rate:,.0f}/s"],
            ["Errors after", f"{after.errors:,}"],
        ],
    )
    faults = {
        f"{others} failures other than 503": others,
        "nothing was served": not run.right,
        f"errors after the overload. {after.example}": after.errors,
    }
    return [f"{title}: {fault}" for fault, happened in faults.items() if happened]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=10, help="of mixed load (default: 10)")
    parser.add_argument("--overload-seconds", type=int, default=20, help="for each overload (default: 20)")
    options = parser.parse_args()
    if options.minutes <= 0 or not 1 <= options.overload_seconds <= 120:
        parser.error("this takes more than 0 minutes, and 1 to 120 seconds of overload")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most_files < 11 * PLACES:
        raise SystemExit(f"The overload needs {11 * PLACES} open files, and `ulimit -Hn` is {most_files}.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    with open_field() as servers:
        server = servers.get(TOOLYARD)
        for work in MIX.values():
            work.check(TOOLYARD, server.url)
        print(f"Mixed load for {options.minutes:g} minutes", file=sys.stderr)
        faults = mixed(server, max(1, round(options.minutes * 60)))
        for title, work in OVERLOADS.items():
            faults += overload(server, title, work, options.overload_seconds)
    if faults:
        raise SystemExit("\n".join(faults))


if __name__ == "__main__":
    main()
