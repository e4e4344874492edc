"""HAProxy with the settings that `deploy/` ships, in front of servers on loopback."""

import contextlib
import os
import re
import shutil
import subprocess

from .databases import free_port
from .server import ROOT, wait_for


def _replace(text, pattern, replacement):
    text, count = re.subn(pattern, replacement, text, flags=re.MULTILINE)
    assert count == 1, f"deploy/haproxy.cfg no longer has {pattern}"
    return text


class HaProxy(contextlib.AbstractContextManager):
    """Only the addresses differ from the shipped ones. The servers are `replica0`, `replica1` and so on."""

    def __init__(self, folder, servers):
        program = shutil.which("haproxy", path=f"{os.environ['PATH']}:/usr/sbin")
        assert program, "haproxy is not installed; scripts/test installs it"
        self.port = free_port()

        def listed(template):
            addresses = [server.url.removeprefix("http://") for server in servers]
            return "\n".join(f"    server replica{n} {at} {template[1]}" for n, at in enumerate(addresses))

        text = (ROOT / "deploy/haproxy.cfg").read_text()
        text = _replace(text, r"^resolvers .*\n(?: +.*\n)+", "")
        text = _replace(text, r"bind :8080", f"bind 127.0.0.1:{self.port}")
        text = _replace(text, r"bind 127.0.0.1:8081$", f"bind 127.0.0.1:{free_port()}")
        text = _replace(text, r"^ +server-template .* (check .*) resolvers .*", listed)
        (folder / "haproxy.cfg").write_text(text)
        self._log = folder / "haproxy.log"
        with self._log.open("wb") as log:
            command = [program, "-W", "-db", "-f", folder / "haproxy.cfg"]
            self._process = subprocess.Popen(command, stdout=log, stderr=log)
        wait_for(lambda: "Loading success" in self.log)

    @property
    def log(self):
        text = self._log.read_text()
        assert self._process.poll() is None, text
        return text

    def is_up(self, number):
        return re.findall(rf"replicas/replica{number} is (UP|DOWN)", self.log)[-1:] != ["DOWN"]

    def __exit__(self, *_):
        self._process.terminate()
        self._process.wait()
