"""What a process can reach. Each guard is aimed at a file, socket or process that the test made."""

import contextlib
import os
import select
import shlex
import socket
import subprocess

import pytest

from harness import wait_for
from harness.sandboxes import Caller

CONFIG = """
    storage: {url: "sqlite://storage.db"}
    sources:
      work: {kind: files, root: work, per: thread}
      library: {kind: files, root: common, read_only: true}
    toolkits:
      shell: {kind: shell, source: work, read: [common], env: {GREETING: hello}}
      online: {kind: shell, source: work, network: true, prefix: online_}
      library: {kind: shell, source: library, prefix: library_}
      wide: {kind: shell, source: work, read: [.], prefix: wide_}
      open: {kind: shell, source: work, sandbox: none, prefix: open_}
"""
FILES = {"outside/secret.txt": "kept outside", "common/prices.txt": "tea 3"}
SECRET = "../../outside/secret.txt"


@pytest.fixture(scope="module")
def server(serve_confined):
    return serve_confined(CONFIG, FILES, {"SERVER_SECRET": "in-the-servers-environment"})


@pytest.fixture
def tools(server, request):
    return Caller(server, request.node.name[-200:])


def python(program):
    return f"python3 -Sc {shlex.quote(program)}"


def assert_refused(tools, command, tool="execute"):
    output, code = tools.shell(command, tool)
    assert code != 0, output
    assert any(words in output for words in ["Permission denied", "not permitted", "cross-device"]), output


def test_start_up_reports_what_the_kernel_enforces(server, serve_confined):
    assert f"Landlock ABI {serve_confined.abi_cap or ''}" in server.log


def test_a_process_reads_system_folders_and_its_read_list_and_nothing_else(tools):
    assert tools.shell("cat ../../common/prices.txt; ls /usr/bin > /dev/null") == ("tea 3", 0)
    assert_refused(tools, f"cat {SECRET}")
    assert_refused(tools, "ls ../../outside")
    assert_refused(tools, f"ln -s {SECRET} soft && cat soft")
    assert_refused(tools, f"ln {SECRET} hard")


def test_sandbox_none_lifts_the_confinement(tools):
    assert tools.shell(f"cat {SECRET}", "open_execute") == ("kept outside", 0)


def test_a_process_cannot_see_the_config_the_storage_or_another_threads_folder(server, tools):
    Caller(server, "neighbour").shell("echo private > neighbours.txt")
    [theirs] = server.folder.rglob("neighbours.txt")
    for path in [server.folder / "toolyard.yaml", server.folder / "storage.db", theirs]:
        assert_refused(tools, f"cat {path}")
    assert_refused(tools, "ls ..")


def test_a_read_list_that_holds_them_opens_only_what_lies_beside_them(server, tools):
    Caller(server, "colleague").shell("echo private > colleagues.txt")
    [theirs] = server.folder.rglob("colleagues.txt")
    for path in [server.folder / "toolyard.yaml", server.folder / "storage.db", theirs]:
        assert_refused(tools, f"cat {path}", "wide_execute")
    assert tools.shell(f"cat {SECRET}", "wide_execute") == ("kept outside", 0)


def test_a_process_has_only_its_own_environment(server, tools):
    output, _ = tools.shell("env")
    variables = dict(line.split("=", 1) for line in output.splitlines())
    set_by_the_shell = {"PWD", "SHLVL", "_"}
    assert variables.keys() - set_by_the_shell == {"PATH", "HOME", "TMPDIR", "LANG", "GREETING"}
    assert variables["GREETING"] == "hello"
    assert_refused(tools, f"cat /proc/{server.process.pid}/environ")


@pytest.mark.parametrize("target", ["outside/secret.txt", "common/prices.txt"])
def test_a_process_changes_nothing_outside_its_folder(server, tools, target):
    def snapshot():
        file = server.folder / target
        return file.read_text(), file.stat().st_ctime_ns, os.listdir(file.parent)

    before, path = snapshot(), f"../../{target}"
    for command in [
        f"echo x >> {path}",
        f"echo x > {path}.new",
        f"rm -f {path}",
        f"mv {path} {path}.moved",
        f"chmod 777 {path}",
        f"ln -s {path} link && chmod 777 link",
        f"touch -c -d 2001-01-01 {path}",
        f"chown $(id -u) {path}",
        python(f"import os; os.truncate('{path}', 0)"),
        python(f"import os; os.open('{path}', os.O_RDONLY | os.O_TRUNC)"),
        python(f"import os; os.fchmod(os.open('{path}', os.O_RDONLY), 0o777)"),
    ]:
        assert_refused(tools, command)
    assert snapshot() == before


def test_the_same_changes_work_inside_its_folder(tools):
    script = f"""
        set -e
        mkdir -p a/b; echo 'echo ran' > a/run.sh; chmod 750 a/run.sh; a/run.sh
        touch -d 2001-01-01 a/run.sh; cp -p a/run.sh copy; mv copy a/b/moved; ln -s b/moved a/link
        tar czf a.tgz a; rm -r a; tar xzf a.tgz; stat -L -c '%a %y' a/link | cut -c 1-14
        sed -i s/ran/edited/ a/run.sh; a/run.sh
        {python("import os; os.truncate('a/run.sh', 4)")}; cat a/run.sh
    """
    assert tools.shell(script) == ("ran\n750 2001-01-01\nedited\necho", 0)


def test_a_read_only_source_is_a_working_folder_that_cannot_be_written(tools):
    assert tools.shell("cat prices.txt", "library_execute") == ("tea 3", 0)
    assert_refused(tools, "echo x > prices.txt", "library_execute")


def test_the_temporary_folder_is_private_and_goes_with_the_call(server, tools):
    assert tools.shell('echo x > "$(mktemp)"; echo x > ~/.rc; ls -A "$TMPDIR" | wc -l') == ("2", 0)
    assert tools.shell('ls -A "$TMPDIR"') == ("", 0)
    assert_refused(tools, 'touch "$TMPDIR/../beside"')
    wait_for(lambda: os.listdir(server.folder / "tmp") == [])


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("diff <(echo a) <(echo a) && cat <<< here && echo there > /dev/stderr", "here\nthere"),
        ("printf 'b\\na\\n' | sort | awk '{print toupper($0)}' | xargs", "A B"),
        ("perl -e 'print 6 * 7'", "42"),
        ("whoami > /dev/null && head -c 4 /dev/urandom | wc -c", "4"),
        (python("import asyncio; print(asyncio.run(asyncio.to_thread(len, 'é')))"), "1"),
        (
            python("import sqlite3; print(*sqlite3.connect('a.db').execute('pragma journal_mode=wal'))"),
            "('wal',)",
        ),
    ],
    ids=["redirections", "pipeline", "perl", "devices", "asyncio", "sqlite"],
)
def test_ordinary_programs_work(tools, command, output):
    assert tools.shell(command) == (output, 0)


@contextlib.contextmanager
def listening(family, kind, address):
    with socket.socket(family, kind) as listener:
        listener.bind(address)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        yield listener


def send_to(listener):
    opened = f"socket.socket({listener.family:d}, {listener.type:d})"
    return python(f"import socket; s = {opened}; s.connect({listener.getsockname()!r}); s.send(b'hello')")


def has_heard(listener, seconds=0):
    return bool(select.select([listener], [], [], seconds)[0])


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM], ids=["tcp", "udp"])
def test_there_is_no_network_unless_the_tool_has_it(tools, kind):
    with listening(socket.AF_INET, kind, ("127.0.0.1", 0)) as listener:
        assert_refused(tools, send_to(listener))
        assert not has_heard(listener)
        assert tools.shell(send_to(listener), "online_execute") == ("", 0)
        assert has_heard(listener, 30)


@pytest.mark.parametrize("is_abstract", [False, True], ids=["path", "abstract"])
def test_a_unix_socket_is_out_of_reach_even_with_the_network(server, tools, is_abstract):
    path = server.folder / "test.socket"
    with listening(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{path}" if is_abstract else str(path)) as listener:
        if not is_abstract:
            path.chmod(0o777)
        assert_refused(tools, send_to(listener))
        assert_refused(tools, send_to(listener), "online_execute")
        assert not has_heard(listener)
        assert tools.shell(send_to(listener), "open_execute") == ("", 0)


def test_a_process_signals_its_own_children_and_no_other_process(server, tools):
    owner = os.stat(server.folder)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=owner.st_uid, group=owner.st_gid) as bystander:
        assert_refused(tools, f"kill {bystander.pid}")
        assert_refused(tools, f"prlimit --pid {bystander.pid} --nofile=8")
        assert bystander.poll() is None
        assert tools.shell(f"kill -0 {bystander.pid}", "open_execute") == ("", 0)
    assert tools.shell("sleep 60 & sleep 0.1; kill $!; wait $!")[1] == 143
    assert tools.shell("timeout 0.1 sleep 60")[1] == 124
