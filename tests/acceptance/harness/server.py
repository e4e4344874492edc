"""The built binary, run as a user would run it."""

import itertools
import os
import re
import signal
import subprocess
import textwrap
import time
from pathlib import Path

import httpx
import yaml

ROOT = Path(__file__).resolve().parents[3]
BINARY = Path(os.environ.get("TOOLYARD_BIN", ROOT / "target/debug/toolyard"))

_numbers = itertools.count(1)


def _environment(extra):
    own = ("TOOLYARD_", "DATABASE_URL", "OTEL_", "RUST_LOG")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)} | (extra or {})


def call(name, /, **args):
    """A tool call in LangChain's shape, with an id of its own."""
    return {"id": f"c{next(_numbers)}", "name": name, "args": args}


def cli(*args, cwd, env=None, **options):
    command = [BINARY, *args]
    return subprocess.run(
        command, cwd=cwd, env=_environment(env), capture_output=True, text=True, timeout=120, **options
    )


def wait_for(condition, seconds=30):
    """The first truthy value that `condition` gives."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


class Server:
    """`toolyard serve` in a folder. `config` is YAML text or a dict; `None` uses what the folder has."""

    def __init__(self, folder, config=None, *, database=None, env=None, args=(), key=None, **popen):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        if config is not None:
            self.write_config(config)
        self._args = [*(["--database-url", database] if database else []), *args]
        self._env, self._popen = env, popen
        self._log = self.folder / f"server-{next(_numbers)}.log"
        self.url = "http://127.0.0.1:0"
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        limits = httpx.Limits(max_connections=None)
        self.http = httpx.Client(headers=headers, timeout=60, limits=limits, trust_env=False)
        self.start()

    def write_config(self, config):
        text = textwrap.dedent(config) if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False)
        (self.folder / "toolyard.yaml").write_text(text, encoding="utf-8")

    def start(self):
        """Starts the process, on the port that it had before if this is a restart."""
        command = [BINARY, "serve", "--listen", self.url.removeprefix("http://"), *self._args]
        with self._log.open("ab") as log:
            seen = log.tell()
            env = _environment(self._env)
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=env, stdout=log, stderr=log, **self._popen
            )

        def address():
            assert self.process.poll() is None, self.log
            return re.search(rb"listening on (http://\S+)", self._log.read_bytes()[seen:])

        try:
            self.url = wait_for(address, 60)[1].decode()
        except AssertionError:
            self.kill()
            raise
        self.http.base_url = self.url

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        """Asks it to drain, and gives its exit code."""
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def post_calls(self, *calls, thread=None, headers=None, **fields):
        path = f"/v1/threads/{thread}/execute" if thread else "/v1/execute"
        return self.http.post(path, json={"tool_calls": list(calls), **fields}, headers=headers)

    def execute(self, *calls, **options):
        """The answer to a batch that must succeed as a request."""
        response = self.post_calls(*calls, **options)
        assert response.status_code == 200, response.text
        return response.json()

    def run(self, one_call, **options):
        """One call's entry in `calls`, with its `content`."""
        answer = self.execute(one_call, **options)
        return answer["calls"][0] | {"content": answer["messages"][0]["content"]}

    def close(self):
        self.kill()
        self.http.close()
        assert "panicked" not in self.log, self.log
