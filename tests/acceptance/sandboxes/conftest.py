import contextlib
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BINARY, Server
from harness.sandboxes import MariaDb, open_shop


@pytest.fixture(scope="session")
def mariadb():
    with contextlib.closing(MariaDb()) as server:
        yield server


@pytest.fixture(scope="module", params=["postgres", "sqlite", "mysql"])
def shop(request, tmp_path_factory):
    """The same tables, once on each kind of database."""
    return open_shop(request.param, request, tmp_path_factory.mktemp("shop"))


@pytest.fixture(scope="session")
def unprivileged():
    """Options that start a server as a user other than root, who may be unable to enter the checkout."""
    if os.geteuid() != 0:
        yield {}
        return
    with tempfile.TemporaryDirectory(prefix="toolyard-binary-") as folder:
        os.chmod(folder, 0o755)
        yield {"executable": shutil.copy(BINARY, folder), "user": 65534, "group": 65534, "extra_groups": []}


@pytest.fixture(scope="module", params=["this-kernel", "abi-1", "abi-4", "not-root"])
def serve_confined(request):
    """Starts a module's server beside some files, once for each way in which processes get confined.

    The server's user owns all of these files, so whatever refuses a process is the sandbox.
    """
    options = request.getfixturevalue("unprivileged") if request.param == "not-root" else {}
    cap = {"TOOLYARD_LANDLOCK_ABI": request.param[4:]} if request.param.startswith("abi") else {}

    with contextlib.ExitStack() as stack:

        def start(config, files=None, env=None):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolyard-test-")))
            for name, text in (files or {}).items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text, encoding="utf-8")
            (folder / "tmp").mkdir()
            for path in [folder, *folder.rglob("*")] if options else []:
                os.chown(path, options["user"], options["group"])
            env = {"TMPDIR": str(folder / "tmp")} | cap | (env or {})
            server = Server(folder, config, env=env, **options)
            stack.callback(server.close)
            stack.callback(server.stop)
            return server

        start.abi_cap = cap.get("TOOLYARD_LANDLOCK_ABI")
        yield start
