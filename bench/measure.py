"""Load from wrk and pgbench, and what a process tree uses meanwhile."""

import contextlib
import glob
import json
import os
import re
import shutil
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path

from workloads import Workload

SCRIPT = Path(__file__).resolve().with_name("load.lua")


@dataclass(frozen=True)
class Run:
    seconds: float
    right: int
    p50: float
    p99: float
    # A 2xx with an error or a wrong result; a 503; any other status; a socket error or timeout.
    wrong: int = 0
    shed: int = 0
    refused: int = 0
    broken: int = 0
    example: str = ""

    @property
    def rate(self) -> float:
        """Only right answers count."""
        return self.right / self.seconds

    @property
    def errors(self) -> int:
        return self.wrong + self.shed + self.refused + self.broken


def wrk_command(url: str, work: Workload, seconds: int, most_requests: int = 0) -> list[str]:
    options = ["-t1", f"-c{work.connections}", f"-d{seconds}s", "--timeout", "30s", "--latency"]
    request = [work.method, work.path, work.body, work.marker, str(work.keys), str(most_requests)]
    headers = [f"{name}: {value}" for name, value in work.all_headers.items()]
    return ["wrk", *options, "-s", str(SCRIPT), url, "--", *request, *headers]


def read_wrk(output: str) -> Run:
    found = re.search(r"^result (.*)\nexample (.*)", output, re.MULTILINE)
    if not found:
        raise SystemExit(f"wrk failed: {output}")
    return Run(**json.loads(found[1]), example=found[2])


def wrk(url: str, work: Workload, seconds: int) -> Run:
    command = wrk_command(url, work, seconds)
    return read_wrk(subprocess.run(command, stdout=subprocess.PIPE, text=True, errors="replace").stdout)


def pgbench(database: str, script: str, seconds: int, folder: Path) -> Run:
    # Debian's wrapper on the PATH is passed over, since it looks for a system cluster.
    program = max(
        glob.glob("/usr/lib/postgresql/*/bin/pgbench"), default=shutil.which("pgbench") or "pgbench"
    )
    (folder / "floor.sql").write_text(f"{script};\n")
    options = [
        "-n",
        "-M",
        "prepared",
        "-c32",
        f"-T{seconds}",
        "-f",
        "floor.sql",
        "--log",
        "--log-prefix=floor-log",
    ]
    output = subprocess.check_output([program, *options, database], cwd=folder, text=True)
    (log,) = folder.glob("floor-log*")
    times = [int(line.split()[2]) / 1000 for line in log.read_text().splitlines()]
    log.unlink()
    # Its own rate leaves out the time spent connecting.
    rate = re.search(r"tps = ([\d.]+)", output)
    if not rate or len(times) < 2:
        return Run(seconds, 0, 0, 0)
    percentiles = statistics.quantiles(times, n=100)
    return Run(len(times) / float(rate[1]), len(times), percentiles[49], percentiles[98])


def processes_under(root: int) -> dict[int, list[str]]:
    """A process and its descendants, each with the fields of its `stat` that follow the name."""
    stats = {}
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            stats[int(path.name)] = (path / "stat").read_text(errors="replace").rpartition(")")[2].split()
    if root not in stats or stats[root][0] == "Z":
        raise SystemExit(f"the server with pid {root} has ended")
    family = [root]
    for parent in family:
        family += [pid for pid, fields in stats.items() if int(fields[1]) == parent]
    return {pid: stats[pid] for pid in family}


def cpu_seconds(*roots: int) -> float:
    stats = [fields for root in roots for fields in processes_under(root).values()]
    ticks = sum(int(spent) for fields in stats for spent in fields[11:15])
    return ticks / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Memory:
    """In MB. RSS counts a shared page once for each process; PSS divides it among them."""

    rss: float
    pss: float
    processes: int

    def __str__(self) -> str:
        return f"{self.rss:.0f} MB RSS, {self.pss:.0f} MB PSS, {self.processes} processes"


def memory(*roots: int) -> Memory:
    rollups = []
    for pid in (pid for root in roots for pid in processes_under(root)):
        with contextlib.suppress(OSError):
            rollups.append(Path(f"/proc/{pid}/smaps_rollup").read_text())

    def total(name: str) -> float:
        return sum(map(int, re.findall(rf"^{name}: +(\d+)", "".join(rollups), re.MULTILINE))) * 1024 / 1e6

    return Memory(total("Rss"), total("Pss"), len(rollups))
