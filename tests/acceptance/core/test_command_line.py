"""The commands, and the starter that is built into the binary."""

import json
import re
import shlex

import pytest

from harness import call, cli
from harness.core import codes, contents, run_on

SHOP = """
    toolsets: {small: [add]}
    tools:
      add:
        description: Add two integers and give the sum.
        params: {a: integer, b: integer}
        script: return args.a + args.b
        examples:
          - {args: {a: 2, b: 3}, result: 5}
          - {args: {a: two, b: 3}, error: invalid_arguments}
      whoami:
        description: Name the customer.
        content: "{{ context.user }} {{ state.visits }}"
        artifact: {known: true}
        examples:
          - {context: {user: ada}, state: {visits: 2}, result: ada 2}
      gated:
        description: Needs a person.
        approval: true
        content: ran
        examples: [{result: ran}]
"""


def test_with_no_config_the_starter_is_served_and_its_printed_curl_works(serve):
    server = serve()
    _, url, _, body = shlex.split(re.search(r"curl .*", server.log)[0])
    assert contents(server.http.post(url, content=body).json()) == ["5"]
    answer = server.execute(
        call("get_order", id=1),
        call("read_file", file_path="returns.md"),
        call("sql_query", query="select count(*) from orders"),
        call("set_priority", priority="urgent"),
        thread="t1",
    )
    assert (codes(answer), answer["changed"]) == ([None] * 4, {"priority": "urgent"})
    assert server.stop() == 0
    server.start()
    assert server.http.get("/v1/threads/t1").json()["state"]["priority"] == "urgent"


def test_init_writes_a_starter_that_passes_check_and_test(tmp_path):
    assert cli("init", "new/shop", cwd=tmp_path).returncode == 0
    checked, tested = (cli(command, cwd=tmp_path / "new/shop") for command in ("check", "test"))
    assert (checked.returncode, tested.returncode) == (0, 0), checked.stderr + tested.stdout
    assert "advice:" not in checked.stdout
    assert re.search(r"[1-9]\d* passed, 0 failed", tested.stdout)


def test_init_overwrites_nothing(tmp_path):
    assert run_on(tmp_path, "# mine", "init").returncode == 0
    assert (tmp_path / "toolyard.yaml").read_text() == "# mine"
    assert (tmp_path / "shop.sql").exists()


def test_call_prints_what_a_model_would_read(tmp_path):
    done = run_on(tmp_path, SHOP, "call", "add", '{"a": 2, "b": 3}')
    assert (done.returncode, done.stdout, done.stderr) == (0, "5\n", "")


@pytest.mark.parametrize(
    ("args", "expected"),
    [(["add", '{"a": 2}'], "`b`"), (["add", "{"], "cut off"), (["ad"], "`add`"), (["gated"], "approval")],
)
def test_a_failed_call_exits_with_1_and_says_why(tmp_path, args, expected):
    done = run_on(tmp_path, SHOP, "call", *args)
    assert done.returncode == 1
    assert done.stdout.startswith("ERROR: ") and expected in done.stdout


def test_call_takes_context_and_state_and_can_print_the_whole_entry(tmp_path):
    flags = ["--context", '{"user": "ada"}', "--state", '{"visits": 2}', "--full"]
    entry = json.loads(run_on(tmp_path, SHOP, "call", "whoami", *flags).stdout)
    assert (entry["content"], entry["artifact"]) == ("ada 2", {"known": True})
    assert not entry.get("repairs")


def test_tools_prints_what_the_server_lists(serve, tmp_path):
    server = serve(SHOP)
    assert json.loads(cli("tools", cwd=tmp_path).stdout) == server.http.get("/v1/tools").json()
    printed = cli("tools", "--format", "anthropic", "--toolset", "small", "--strict", cwd=tmp_path).stdout
    assert (
        json.loads(printed) == server.http.get("/v1/tools?format=anthropic&toolset=small&strict=true").json()
    )


def test_models_see_examples_but_not_their_context(tmp_path):
    add, whoami, _ = (
        listed["description"] for listed in json.loads(run_on(tmp_path, SHOP, "tools").stdout)["tools"]
    )
    assert '{"a":2,"b":3} gives 5' in add and "fails with invalid_arguments" in add
    assert "ada" not in whoami


def test_test_runs_every_example_and_leaves_no_storage(tmp_path):
    done = run_on(tmp_path, SHOP, "test")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "4 passed, 0 failed")
    assert not list(tmp_path.rglob("*.db"))
    assert "2 passed" in cli("test", "add", cwd=tmp_path).stdout
    assert "Did you mean `add`?" in cli("test", "ad", cwd=tmp_path).stderr


@pytest.mark.parametrize(
    ("right", "wrong", "report"),
    [
        ("result: 5", "result: 6", "expected 6, got 5"),
        ("result: 5", "error: denied", "expected denied, got the result 5"),
        ("error: invalid_arguments", "error: denied", "expected denied, got invalid_arguments"),
        ("error: invalid_arguments", "result: 1", "expected success, got invalid_arguments"),
    ],
)
def test_test_fails_on_a_wrong_example_and_runs_the_rest(tmp_path, right, wrong, report):
    done = run_on(tmp_path, SHOP.replace(right, wrong), "test")
    assert done.returncode == 1
    assert report in done.stdout and "3 passed, 1 failed" in done.stdout


def test_an_example_may_expect_an_error_that_the_tool_raises(tmp_path):
    done = run_on(tmp_path, SHOP + "    defaults: {on_error: raise}", "test")
    assert done.returncode == 0, done.said


def test_check_gives_advice_with_its_line_and_still_passes(tmp_path):
    config = """
        tools:
          save:
            description: Saves.
            params: {text: string, extra: object}
            effect: write
            content: "{{ args.txet }} {{ contxt.user }} {% for n in range(2) %}{{ loop.index }}{% endfor %}"
            on_error: {catch: [timeot, timeout, OutOfStock]}
    """
    done = run_on(tmp_path, config, "check")
    advice = [line for line in done.stdout.splitlines() if line.startswith("advice: toolyard.yaml:2:3: ")]
    assert done.returncode == 0
    for topic in [
        "thin",
        "`text` has no description",
        "`text` is unbounded",
        "failing example",
        "no limit",
        "strict",
        "`args.txet`, which is no parameter. Did you mean `text`?",
        "`contxt`, which is never defined",
        "`timeot`, which is no error code",
    ]:
        assert any(topic in line for line in advice), done.stdout
    assert not re.search("`(range|loop|n|timeout|OutOfStock)`", done.stdout)


def test_migrate_makes_the_tables_and_can_be_repeated(tmp_path, postgres):
    url = postgres.new_database()
    assert [run_on(tmp_path, SHOP, "migrate", "--database-url", url).returncode for _ in range(2)] == [0, 0]
    assert postgres.sql(url, "select 1 from information_schema.tables where table_name like '%threads'")


def test_a_port_in_use_is_a_plain_error_and_health_sees_its_owner(serve, tmp_path):
    address = serve(SHOP).url.removeprefix("http://")
    done = cli("--listen", address, cwd=tmp_path)
    assert done.returncode == 1
    assert f"cannot listen on {address}" in done.stderr
    assert cli("health", cwd=tmp_path, env={"TOOLYARD_LISTEN": address}).returncode == 0


def test_a_wrong_command_exits_with_2_and_suggests_the_right_one(tmp_path):
    done = cli("chek", cwd=tmp_path)
    assert done.returncode == 2
    assert "check" in done.stderr
