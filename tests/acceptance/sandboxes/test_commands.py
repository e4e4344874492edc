"""The `command` body and the `shell` toolkit: what goes in, and what comes back."""

import json

import pytest

from harness import cli
from harness.sandboxes import Caller

CONFIG = r"""
    auth:
      keys: [{name: test, key: key-for-the-tests-0123456789, tenant: acme}]
      secret_context: [token]
    state:
      channels:
        plan: {default: pro}
        pin: {default: "1234", private: true}
    sources:
      work: {kind: files, root: work, per: thread}
    toolkits:
      shell: {kind: shell, source: work}
    tools:
      mirror:
        description: Give back the input.
        params: {text: string}
        command: {run: [cat]}
      python:
        description: Multiply by a rate from a file.
        params: {n: integer}
        command: {run: [python3, tools/my rate.py], read: [rates], env: {RATES: "${RATES}"}}
      perl:
        description: Print text.
        command: {run: [perl, -e, 'print "café\n"']}
      failing:
        description: Fail after much noise.
        command: {run: [python3, tools/failing.py]}
      nosy:
        description: Read a file beside the program.
        command: {run: [sh, tools/nosy.sh]}
      deaf:
        description: Never read the input.
        params: {text: string}
        command: {run: [echo, done]}
"""
FILES = {
    "rates/rate.txt": "3",
    "tools/my rate.py": """
import json, os, sys
rate = int(open(os.path.join(os.path.dirname(__file__), "..", os.environ["RATES"], "rate.txt")).read())
print(json.dumps({"product": json.loads(input())["args"]["n"] * rate}, indent=2))
print("a warning", file=sys.stderr)
""",
    "tools/failing.py": """
import sys
print("noise " * 50_000, file=sys.stderr)
raise ValueError("no such rate")
""",
    "tools/nosy.sh": 'cat "$(dirname "$0")/../toolyard.yaml"',
}


@pytest.fixture(scope="module")
def tools(serve_confined):
    server = serve_confined(CONFIG, FILES, {"RATES": "rates"})
    server.http.headers["Authorization"] = "Bearer key-for-the-tests-0123456789"
    return Caller(server, "commands", context={"user": "ann", "token": "a-secret-token"})


def test_a_command_reads_one_line_without_secrets_or_private_channels(tools):
    entry = tools.run("mirror", text="é\n$(id) \0")
    assert json.loads(entry["content"]) == {
        "args": {"text": "é\n$(id) \0"},
        "state": {"plan": "pro"},
        "context": {"user": "ann"},
        "call": {"id": entry["tool_call_id"], "name": "mirror"},
    }


def test_a_program_in_any_language_prints_json_or_text(tools):
    assert tools.text("python", n=2**60 + 1) == f'{{"product":{3 * (2**60 + 1)}}}'
    assert tools.text("perl") == "café"


def test_a_large_input_blocks_neither_a_program_that_echoes_it_nor_one_that_ignores_it(tools):
    assert tools.text("mirror", text="x" * 300_000).startswith('{"args":{"text":"xxx')
    assert tools.text("deaf", text="x" * 300_000) == "done"


def test_a_failure_gives_the_end_of_standard_error_and_no_server_path(tools):
    said = tools.error("tool_error", "failing")
    assert "exit code 1" in said and "ValueError: no such rate" in said
    assert len(said) < 3000 and str(tools.server.folder) not in said


def test_naming_a_file_in_run_does_not_open_its_neighbours(tools):
    assert "Permission denied" in tools.error("tool_error", "nosy")


def test_the_shell_gives_both_streams_in_order_and_the_exit_code(tools):
    assert tools.text("execute", command="echo a; echo b >&2; echo c; exit 7") == "a\nb\nc\n[exit code 7]"
    assert tools.shell("no-such-program")[1] == 127
    assert "unexpected" in tools.shell("echo 'unclosed")[0]
    assert tools.shell("cat; printf 'caf\\351'") == ("caf\ufffd", 0)
    tools.error("invalid_arguments", "execute", command="echo \0")


def test_where_no_sandbox_can_be_set_up_only_sandbox_none_runs(serve):
    config = """
        tools:
          confined: {description: Confined., command: {run: [echo, ran]}}
          unconfined: {description: Unconfined., command: {run: [echo, ran]}, sandbox: none}
    """
    tools = Caller(serve(config, env={"TOOLYARD_LANDLOCK_ABI": "0"}))
    said = tools.error("unavailable", "confined")
    assert said.startswith("ERROR: ") and "sandbox: none" in said
    assert "no Landlock" in tools.server.log
    assert tools.text("unconfined") == "ran"


def test_a_program_that_does_not_exist_is_a_config_error(tmp_path):
    (tmp_path / "toolyard.yaml").write_text(
        "tools: {t: {description: T., command: {run: [no-such-program]}}}"
    )
    checked = cli("check", cwd=tmp_path)
    assert checked.returncode == 1 and "no-such-program" in checked.stdout + checked.stderr
