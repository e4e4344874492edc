"""A server of a benchmark's own, with one connection to it."""

import contextlib
import http.client
import re
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Served(NamedTuple):
    connection: http.client.HTTPConnection
    pid: int


@contextlib.contextmanager
def serving(binary: Path, folder: Path, config: str, database: str) -> Iterator[Served]:
    (folder / "toolyard.yaml").write_text(config)
    log = folder / "server.log"
    command = [str(binary.resolve()), "serve", "--listen", "127.0.0.1:0", "--database-url", database]
    with (
        log.open("w") as output,
        subprocess.Popen(command, cwd=folder, stdout=output, stderr=output) as server,
    ):
        try:
            while not (address := re.search(r"listening on http://(\S+)", log.read_text())):
                if server.poll() is not None:
                    raise SystemExit(log.read_text())
                time.sleep(0.05)
            with contextlib.closing(http.client.HTTPConnection(address[1])) as connection:
                yield Served(connection, server.pid)
        finally:
            server.terminate()
