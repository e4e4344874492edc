"""Starts Postgres, Toolyard and the peers when they are first needed, and stops them all at the end."""

import contextlib
import importlib
import os
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
from workloads import ITEMS, MANY_TOOLS, RESTATE_WRITE, functions_module, numbered_config

# The acceptance tests' harness has no types. bench/run puts it on the path.
harness: Any = importlib.import_module("harness")

BENCH = Path(__file__).resolve().parent
PEERS = BENCH / "peers"
NODE_MODULES = BENCH.parent / "target/bench/node/node_modules"

TOOLYARD = "Toolyard"
ONE_TOOL = "Toolyard, 1 tool"
ALL_TOOLS = f"Toolyard, {MANY_TOOLS:,} tools"
FUNCTIONS = "Toolyard, Python functions"
LANGGRAPH = "LangGraph"
TOOLBOX = "MCP Toolbox"
FASTMCP = "FastMCP"
RESTATE = "Restate"


@dataclass(frozen=True)
class Contender:
    url: str
    pid: int
    # Processes that it needs, and that are not its children.
    others: tuple[int, ...] = ()

    @property
    def pids(self) -> tuple[int, ...]:
        return (self.pid, *self.others)


class Field:
    def __init__(self, stack: contextlib.ExitStack) -> None:
        self._stack = stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolyard-bench-")))
        self.running: dict[str, Contender] = {}
        self.start_up_ms: dict[str, float] = {}
        self._peers: dict[int, subprocess.Popen[bytes]] = {}
        self.postgres = harness.Postgres("fsync=on", "synchronous_commit=on")
        stack.callback(self.postgres.close)
        self.shop: str = self.postgres.url()
        for statement in (
            "create table items (id integer primary key, name text not null, category text not null,"
            " price numeric(10, 2) not null)",
            "insert into items select n, 'item-' || n, 'category-' || mod(n, 100), n + 0.99"
            f" from generate_series(1, {ITEMS}) n",
            "create table events (id bigserial primary key, note text not null)",
            "analyze items",
        ):
            self.postgres.sql(self.shop, statement)
        # The cluster was created without syncing, and the first commits should not pay for that.
        os.sync()

    def get(self, name: str) -> Contender:
        starters: dict[str, Callable[[], Contender]] = {
            TOOLYARD: self._toolyard,
            ONE_TOOL: lambda: self._numbered(ONE_TOOL, 1),
            ALL_TOOLS: lambda: self._numbered(ALL_TOOLS, MANY_TOOLS),
            FUNCTIONS: self._functions,
            LANGGRAPH: self._langgraph,
            TOOLBOX: self._toolbox,
            RESTATE: self._restate,
            FASTMCP: lambda: self._uvicorn("fastmcp_app", {"FASTMCP_CHECK_FOR_UPDATES": "off"}),
        }
        if name not in self.running:
            self.running[name] = starters[name]()
        return self.running[name]

    def stop_peer(self, name: str) -> None:
        for pid in self.running.pop(name).pids:
            _end_group(self._peers.pop(pid))

    def _serve(self, folder: str, config: object) -> Any:
        database = self.postgres.new_database()
        server = harness.Server(self.folder / folder, config, database=database, env={"SHOP_URL": self.shop})
        self._stack.callback(server.close)
        return server

    def _toolyard(self) -> Contender:
        server = self._serve("toolyard", (BENCH / "toolyard.yaml").read_text())
        return Contender(server.url, server.process.pid)

    def _functions(self) -> Contender:
        (self.folder / "functions").mkdir()
        (self.folder / "functions/tools.py").write_text(functions_module())
        template = {
            "description": "Add.",
            "params": {"a": "integer", "b": "integer"},
            "content": "{{ args.a + args.b }}",
        }
        toolkit = {"kind": "python", "module": "tools.py", "interpreter": sys.executable}
        server = self._serve("functions", {"toolkits": {"own": toolkit}, "tools": {"add_template": template}})
        return Contender(server.url, server.process.pid)

    def _numbered(self, name: str, tools: int) -> Contender:
        """Start-up is timed on restarts, up to the first answered call, so migrations are not in it."""
        server = self._serve(f"tools-{tools}", numbered_config(tools))
        times = []
        for _ in range(3):
            server.stop()
            started = time.perf_counter()
            server.start()
            server.http.post(f"/v1/tools/tool_{tools}", json={"a": 2, "b": 3}).raise_for_status()
            times.append((time.perf_counter() - started) * 1000)
        self.start_up_ms[name] = statistics.median(times)
        return Contender(server.url, server.process.pid)

    def _langgraph(self) -> Contender:
        env = {"DATABASE_URL": self.postgres.new_database(), "LANGSMITH_TRACING": "false"}
        subprocess.run([sys.executable, PEERS / "langgraph_app.py"], env=os.environ | env, check=True)
        return self._uvicorn("langgraph_app", env)

    def _uvicorn(self, module: str, env: dict[str, str]) -> Contender:
        options = ["--workers", "2", "--loop", "uvloop", "--http", "httptools", "--no-access-log"]
        command = [sys.executable, "-m", "uvicorn", f"{module}:app", "--host", "127.0.0.1", *options]
        # A worker that is busy importing, or under load, must not be taken for dead.
        command += ["--timeout-worker-healthcheck", "120"]
        return self._peer(module, command, env, "Application startup complete", 2)

    def _toolbox(self) -> Contender:
        # The package's own binary, so that its Node launcher is not counted as its memory.
        (binary,) = NODE_MODULES.glob("@toolbox-sdk/server-*/bin/toolbox")
        command = [str(binary), "--config", "toolbox.yaml", "--enable-api", "--disable-version-check"]
        return self._peer("toolbox", command, {"SHOP_PORT": str(self.postgres.port)}, "ready to serve", 1)

    def _restate(self) -> Contender:
        if _interfaces_up() != ["lo"]:
            raise SystemExit("Restate starts only where loopback is the whole network. Use bench/run.")
        # Node looks for packages beside the script.
        script = shutil.copy(PEERS / "restate_app.mjs", NODE_MODULES.parent)
        # By default the SDK logs every invocation, which no other contender does.
        env = {"NODE_ENV": "production", "RESTATE_LOGGING": "WARN"}
        port = harness.free_port()
        command = ["node", str(script), "--port", str(port)]
        service = self._start("restate-service", command, env, lambda log: "ready to serve" in log)

        (binary,) = NODE_MODULES.glob("@restatedev/restate-server-*/bin/restate-server")
        command = [str(binary), "--production", "--config-file", "restate.toml"]
        command += ["--base-dir", str(self.folder / "restate")]
        # Its default ports are free, since the namespace is new.
        ingress, admin = "http://127.0.0.1:8080", "http://127.0.0.1:9070"

        def is_ready(_: str) -> bool:
            if not (_answers(admin) and _answers(ingress)):
                return False
            deployment = {"uri": f"http://127.0.0.1:{port}"}
            httpx.post(f"{admin}/deployments", json=deployment, timeout=60, trust_env=False)
            try:
                return RESTATE_WRITE.send(ingress, 1).is_success
            except httpx.TimeoutException:
                # Restate retries a failing handler without answering, so only the service's log says why.
                log = (self.folder / "restate-service.log").read_text()
                raise SystemExit(f"Restate did not answer. Its service logged:\n{log}") from None

        server = self._start("restate", command, {"DO_NOT_TRACK": "1"}, is_ready)
        return Contender(ingress, server, (service,))

    def _peer(
        self, name: str, command: list[str], env: dict[str, str], ready: str, workers: int
    ) -> Contender:
        """Waits until each worker has logged `ready`, so that connections are shared among them."""
        port = harness.free_port()
        url, command = f"http://127.0.0.1:{port}", [*command, "--port", str(port)]
        pid = self._start(name, command, env, lambda log: log.count(ready) >= workers and _answers(url))
        return Contender(url, pid)

    def _start(
        self, name: str, command: list[str], env: dict[str, str], is_ready: Callable[[str], bool]
    ) -> int:
        """Gives the pid once `is_ready`, which is shown the log so far."""
        log = self.folder / f"{name}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                cwd=PEERS,
                env=os.environ | env,
                stdout=output,
                stderr=output,
                # A group, not a session: Linux would give a session its own share of the processor.
                preexec_fn=os.setpgrp,
            )
        self._stack.callback(_end_group, process)
        self._peers[process.pid] = process
        deadline = time.monotonic() + 120
        while not is_ready(log.read_text()):
            if process.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{name} did not start:\n{log.read_text()}")
            time.sleep(0.1)
        return process.pid


def _interfaces_up() -> list[str]:
    """Some kernels put tunnel devices, which are down, in every namespace."""
    env = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
    links = subprocess.check_output(["ip", "-brief", "link", "show", "up"], env=env, text=True)
    return [line.split()[0] for line in links.splitlines() if line.strip()]


def _answers(url: str) -> bool:
    try:
        httpx.get(url, trust_env=False)
    except httpx.TransportError:
        return False
    return True


def _end_group(process: subprocess.Popen[bytes]) -> None:
    # Once it has been waited for, its pid may be another's.
    if process.returncode == -signal.SIGKILL:
        return
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@contextlib.contextmanager
def open_field() -> Iterator[Field]:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _: sys.exit(128 + number))
    with contextlib.ExitStack() as stack:
        yield Field(stack)
