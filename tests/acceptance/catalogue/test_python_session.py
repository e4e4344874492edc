import base64
import re
import sys
import time

import pytest

from harness import call, wait_for
from harness.durability import codes, contents


def settings(root="work", **keys):
    python = {"kind": "kernel", "source": "work", "interpreter": sys.executable, "timeout": "1m"} | keys
    return {
        "sources": {"work": {"kind": "files", "root": str(root), "per": "thread"}},
        "toolkits": {
            "python": python,
            "quick": python | {"prefix": "quick_", "timeout": "2s"},
            "files": {"kind": "files", "source": "work"},
            "shell": {"kind": "shell", "source": "work"},
        },
    }


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(settings())


def python(server, thread, *cells, tool="run_python"):
    return contents(server.execute(*(call(tool, code=code) for code in cells), thread=thread))


def test_variables_last_on_their_own_thread_alone(server, name):
    assert (
        python(server, name, "x = 20", "import os; print('a'); os.system('echo b >&2'); x + 1")[1]
        == "a\nb\n21"
    )
    assert python(server, name, "x") == ["20"]
    assert "NameError" in python(server, f"{name}-other", "x")[0]


def test_an_error_shows_its_line_and_keeps_the_session(server, name):
    failed, syntax, exited, asked, kept = python(
        server, name, "x = 1\nprint('hi')\n[][x]", "def (", "exit(3)", "input()", "x"
    )
    assert (
        all(part in failed for part in ("hi", "line 3", "[][x]", "IndexError")) and "<string>" not in failed
    )
    assert ("SyntaxError" in syntax, "SystemExit" in exited, "ERROR" in asked, kept) == (
        True,
        True,
        True,
        "1",
    )


def test_each_figure_is_an_image(server, name):
    code = "import matplotlib.pyplot as plt\nplt.plot([1, 2]); plt.show(); plt.close()\n"
    code += "plt.bar('a', 2)\nprint('drawn')"
    (text, *images), after = python(server, name, code, "1")
    assert text["text"].endswith("drawn") and after == "1"
    assert [base64.b64decode(image["base64"])[:4] for image in images] == [b"\x89PNG"] * 2
    assert images[0] != images[1]


def test_a_timeout_keeps_the_variables_where_it_can(server, name):
    flood = "x = 5\nwhile True: print('y' * 1000)"
    stubborn = "import signal, time; signal.signal(signal.SIGALRM, signal.SIG_IGN); time.sleep(60)"
    stopped, kept, ended, lost = python(server, name, flood, "x", stubborn, "x", tool="quick_run_python")
    assert "variables are kept" in stopped and kept == "5"
    assert "variables are lost" in ended and "new Python session" in lost


def test_a_session_that_dies_says_so(server, name):
    died, after = python(
        server, name, "import os; open('a', 'w').write('kept'); os._exit(1)", "open('a').read()"
    )
    assert "variables are lost" in died
    assert after.startswith("[This is a new Python session") and after.endswith("'kept'")


def test_the_code_is_sandboxed_and_a_file_cannot_pass_for_the_drivers_modules(server, name):
    server.execute(call("write_file", file_path="json.py", content="raise SystemExit"), thread=name)
    config, network = python(
        server,
        name,
        f"open({str(server.folder / 'toolyard.yaml')!r}).read()",
        f"import socket; socket.create_connection(('127.0.0.1', {server.http.base_url.port}))",
    )
    assert "PermissionError" in config and "Error" in network


def test_a_path_that_one_tool_shows_works_in_the_others(server, name):
    def run(tool, **args):
        answer = server.execute(call(tool, **args), thread=name)
        assert codes(answer) == ["success"], answer
        return contents(answer)[0]

    shown = [
        run("write_file", file_path="/in/a.csv", content="MARK"),
        run("ls", path="in"),
        run("glob", pattern="**/*.csv"),
        run("grep", pattern="MARK"),
        run("execute", command="realpath in/a.csv"),
        run("run_python", code="import os; print(os.path.abspath('in/a.csv'))"),
    ]
    for path in {re.search(r"\S*a\.csv", text)[0] for text in shown}:
        reads = (
            run("read_file", file_path=path),
            run("execute", command=f"cat {path}"),
            run("run_python", code=f"open({path!r}).read()"),
        )
        assert all("MARK" in text for text in reads), path


def test_sessions_are_bounded_and_end_when_idle(serve):
    server = serve(settings(sessions=1, idle="2s"))
    python(server, "a", "x = 1")
    python(server, "b", "x = 2")
    assert "new Python session" in python(server, "a", "x = 3")[0]
    time.sleep(2.6)
    assert "new Python session" in python(server, "a", "1")[0]


def test_a_session_is_not_used_after_another_replica_has_served_its_thread(serve, postgres, tmp_path):
    database = postgres.new_database()
    one, two = (serve(settings(tmp_path / "work"), database=database) for _ in range(2))
    python(one, "t", "x = 'old'")
    assert "new Python session" in python(two, "t", "x = 'new'")[0]
    (stale,) = python(one, "t", "x")
    assert "new Python session" in stale and "NameError" in stale


def test_a_notebooks_habits_work(server, name):
    rewrap = "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer); display('a')"
    cells = "%matplotlib inline\nimport asyncio\nawait asyncio.sleep(0, 7)", rewrap, "1;"
    assert python(server, name, *cells) == ["7", "'a'", "[It ran, and printed nothing.]"]


def test_a_reload_keeps_the_sessions(serve):
    server = serve(settings())
    python(server, "t", "x = 1")
    server.write_config(settings() | {"tools": {"new": {"description": "New.", "content": "new"}}})
    wait_for(lambda: server.http.get("/v1/tools/new").is_success)
    assert python(server, "t", "x") == ["1"]
