"""Runaway processes are stopped and leave nothing running. Every load here is small and has an end."""

import os
from pathlib import Path

import pytest

from harness import call, wait_for
from harness.sandboxes import Caller

CONFIG = """
    limits: {processes: 8, process_memory: 64MiB, result: 256KiB}
    sources:
      work: {kind: files, root: work, per: thread, quota: 1MiB}
    toolkits:
      shell: {kind: shell, source: work}
      hasty: {kind: shell, source: work, prefix: hasty_, timeout: 1s}
"""
#: Three descendants: a plain one, one that ignores SIGTERM, and an orphan in a session of its own.
FAMILY = "sleep 60 & (trap '' TERM; exec sleep 60) & (setsid sleep 60 &); touch started"


@pytest.fixture(scope="module")
def server(serve_confined):
    return serve_confined(CONFIG)


@pytest.fixture
def tools(server, request):
    return Caller(server, request.node.name)


def survivors(server):
    """The processes that work in one of this server's folders."""

    def works_there(process):
        try:
            return os.readlink(process / "cwd").startswith(f"{server.folder}/work/")
        except OSError:
            return False

    return [process.name for process in Path("/proc").glob("[0-9]*") if works_there(process)]


def start_family(tools):
    started = call("execute", command=f"{FAMILY}; wait")
    batch = tools.server.post_calls(started, thread=tools.thread, headers={"Prefer": "respond-async"}).json()
    wait_for(lambda: len(survivors(tools.server)) >= 5)
    return batch["id"]


def test_a_timeout_kills_every_descendant_and_returns_the_output_so_far(server, tools):
    said = tools.error("timeout", "hasty_execute", command=f"echo so far; {FAMILY}; wait")
    assert said.startswith("ERROR: ") and "so far" in said.splitlines()[1]
    assert survivors(server) == []


def test_nothing_outlives_a_command_that_ends(server, tools):
    assert tools.shell(f"{FAMILY}; echo done") == ("done", 0)
    assert survivors(server) == []


def test_cancelling_a_batch_kills_every_descendant(server, tools):
    assert server.http.post(f"/v1/batches/{start_family(tools)}/cancel").is_success
    wait_for(lambda: survivors(server) == [], 20)


def test_the_process_count_is_capped(server, tools):
    command = "for n in $(seq 12); do sleep 60 & done; wait"
    assert "limits.processes" in tools.error("denied", "execute", command=command)
    assert survivors(server) == []
    assert tools.shell("for n in $(seq 30); do /bin/true; done; sleep 0.1 & sleep 0.1 & wait") == ("", 0)


def hold(mebibytes, seconds):
    return f"python3 -Sc 'import time; held = b\"x\" * ({mebibytes} << 20); time.sleep({seconds})'"


def test_memory_is_capped_for_one_process_and_for_all_together(server, tools):
    output, code = tools.shell(hold(100, 0))
    assert code == 1 and "MemoryError" in output
    together = f"{hold(30, 60)} & " * 3 + "wait"
    assert "limits.process_memory" in tools.error("denied", "execute", command=together)
    assert survivors(server) == []
    assert tools.shell(hold(30, 0.1)) == ("", 0)


def test_the_size_of_a_file_is_capped_in_the_temporary_folder_too(tools):
    command = 'head -c {} /dev/zero > "$TMPDIR/big"; stat -c %s "$TMPDIR/big"'
    assert tools.shell(command.format(3_000_000))[0].endswith(f"\n{2**20}")
    assert tools.shell(command.format(1_000_000)) == ("1000000", 0)


def test_a_flood_of_output_stops_the_command(server, tools):
    said = tools.error("too_large", "execute", command="seq 1000000; sleep 60")
    assert "limits.result" in said and "1\n2\n3\n" in said
    assert survivors(server) == []


def test_long_output_keeps_its_start_its_end_and_the_exit_code(tools):
    output, code = tools.shell("seq 20000; exit 3")
    assert output.startswith("1\n2\n") and output.endswith("\n20000") and "truncated" in output
    assert code == 3 and len(output) < 20_000


def test_nothing_outlives_a_server_that_is_killed(serve_confined):
    server = serve_confined(CONFIG)
    start_family(Caller(server, "doomed"))
    server.kill()
    wait_for(lambda: survivors(server) == [], 20)
