"""What waiting calls cost their server and other batches, and what a script's journal costs to resume.

    python bench/waiting.py [--database-urls postgres://... postgres://...]

The databases must be empty; without them, temporary SQLite files are used. One server gets the waiting calls,
of every kind, and its twin as many batches that finish. Timed batches alternate between the two, so that
whatever else the machine is doing slows both alike. It exits with 1 if a figure is past its bound.
"""

import argparse
import contextlib
import itertools
import json
import os
import random
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from measure import memory
from serving import Served, serving

MOST_MB, MOST_SLOWDOWN = 10, 1.1
CONFIG = """
server: {public_url: "https://toolyard.test"}
limits: {nested_calls: 20000}
routing:
  start: lead
  agents:
    lead: {prompt: Lead., tools: [read, write, approval, client, input, callback, timer, team]}
    helper: {prompt: Help., tools: [read]}
toolkits:
  team: {kind: subagents, agents: [helper]}
tools:
  read: {description: Read., params: {n: {type: integer, default: 0}}, script: return args.n}
  write: {description: Write., effect: write, script: return 1}
  approval: {description: Wait., approval: true, content: Done.}
  client: {description: Wait., client: true}
  input: {description: Wait., durable: true, script: "return rt.ask('Why?')"}
  callback: {description: Wait., durable: true, script: return (await rt.callback()).result}
  timer: {description: Wait., durable: true, script: await rt.sleep(3600000)}
  journal:
    description: Make calls, and then ask again and again.
    params: {entries: integer}
    durable: true
    timeout: 5m
    uses: [read]
    script: |
      for (let n = 0; n < args.entries; n++) await rt.call("read", {n})
      for (;;) await rt.ask("Again?")
"""
WAITING: list[tuple[str, object]] = [
    (kind, {}) for kind in ("approval", "client", "input", "callback", "timer")
]
WAITING += [("task", {"agent": "helper", "description": "Help."})]
numbers = itertools.count()


def post(server: Served, path: str, body: object, status: int) -> tuple[Any, float]:
    """The answer, and the milliseconds that it took."""
    text, started = json.dumps(body).encode(), time.perf_counter()
    server.connection.request("POST", path, text)
    response = server.connection.getresponse()
    answer, took = response.read(), time.perf_counter() - started
    if response.status != status or b'"error"' in answer:
        raise SystemExit(f"{path} answered {response.status}: {answer!r}")
    return json.loads(answer), took * 1000


def execute(
    server: Served, tool: str, args: object, status: int, on_thread: bool = True
) -> tuple[Any, float]:
    path = f"/v1/threads/t{next(numbers)}/execute" if on_thread else "/v1/execute"
    return post(server, path, {"tool_calls": [{"id": "c", "name": tool, "args": args}]}, status)


def fill(full: Served, twin: Served, calls: int) -> bool:
    for server, _ in itertools.product([full, twin], range(200)):
        execute(server, "write", {}, 200)
    before = memory(full.pid).rss
    for tool, args in itertools.islice(itertools.cycle(WAITING), calls):
        execute(full, tool, args, 202)
        execute(twin, "write", {}, 200)
    # Long enough for a sweep.
    time.sleep(12)
    after = memory(full.pid).rss
    print(f"RSS with its workers: {before:.1f} MB, and {after:.1f} MB with {calls:,} waiting calls")
    print(f"Its twin, after as many batches that finished: {memory(twin.pid).rss:.1f} MB\n")
    return after - before < MOST_MB


def compare(full: Served, twin: Served, samples: int) -> bool:
    print("| Batch | Mean ms with none waiting | With them | Ratio |\n|---|---|---|---|")
    ratios = []
    for label, tool, on_thread in [("A read", "read", False), ("A write on a new thread", "write", True)]:
        times: dict[int, list[float]] = {full.pid: [], twin.pid: []}
        for _ in range(samples):
            for server in random.sample([full, twin], 2):
                times[server.pid].append(execute(server, tool, {}, 200, on_thread)[1])
        alone, beside = statistics.mean(times[twin.pid]), statistics.mean(times[full.pid])
        ratios.append(beside / alone)
        print(f"| {label} | {alone:.3f} | {beside:.3f} | {beside / alone:.2f} |")
    return max(ratios) < MOST_SLOWDOWN


def resume(server: Served) -> bool:
    print("\n| Journal entries | Median ms to resume | Microseconds an entry |\n|---|---|---|")
    costs = []
    for entries in (100, 1_000, 10_000):
        (batch, _), times = execute(server, "journal", {"entries": entries}, 202, on_thread=False), []
        for _ in range(9):
            answers = [{"id": batch["pending"][0]["id"], "result": True}]
            batch, took = post(server, f"/v1/batches/{batch['id']}/answers", {"answers": answers}, 202)
            times.append(took)
        costs.append(statistics.median(times) / entries * 1000)
        print(f"| {entries:,} | {statistics.median(times):.1f} | {costs[-1]:.0f} |")
    return max(costs) < 1.5 * costs[0]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--binary", type=Path, default=os.environ.get("TOOLYARD_BIN", "target/dist/toolyard"))
    parser.add_argument("--database-urls", nargs=2, default=[None, None])
    parser.add_argument("--calls", type=int, default=10_000)
    parser.add_argument("--samples", type=int, default=10_000)
    options = parser.parse_args()
    with contextlib.ExitStack() as running:

        def start(database: str | None) -> Served:
            folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
            url = database or f"sqlite://{folder}/storage.db"
            return running.enter_context(serving(options.binary, folder, CONFIG, url))

        full, twin = map(start, options.database_urls)
        held = [fill(full, twin, options.calls), compare(full, twin, options.samples), resume(full)]
    raise SystemExit(not all(held))


if __name__ == "__main__":
    main()
