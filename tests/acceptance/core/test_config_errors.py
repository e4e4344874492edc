"""A config that cannot work fails at load, with its file, line and column."""

import re
import textwrap

import pytest

from harness.core import run_on, write_files

TOOL = "tools:\n  greet:\n    description: Greet the customer by name.\n"
SAYING = TOOL + "    content: Hello.\n"
SQL = "sources:\n  shop: {kind: sql, url: 'sqlite://shop.db'}\n" + TOOL

# The line to be reported is marked with `#!`. Beside each config is what the message must hold.
MISTAKES = {
    "top-level key": ("server: {}\ntols: {} #!", "Did you mean `tools`?"),
    "server key": ("server:\n  lisen: 127.0.0.1:1 #!", "Did you mean `listen`?"),
    "tool key": (SAYING + "    timout: 1s #!", "Did you mean `timeout`?"),
    "nested key": (SAYING + "    retry:\n      atempts: 2 #!", "Did you mean `attempts`?"),
    "on_error key": (SAYING + "    on_error: {mesage: x} #!", "Did you mean `message`?"),
    "source key": ("sources:\n  a:\n    kind: files\n    rot: . #!", "Did you mean `root`?"),
    "source kind": ("sources:\n  a:\n    kind: file #!", "Did you mean `files`?"),
    "parameter type": (SAYING + "    params:\n      n: intger #!", "Did you mean `integer`?"),
    "schema keyword": (SAYING + "    params:\n      n: {type: integer, minimun: 1} #!", "`minimum`"),
    "bad default": (SAYING + "    params:\n      n: {type: integer, default: x} #!", "default"),
    "bad schema": (SAYING + "    output_schema: {type: thing} #!", "JSON Schema"),
    "two schemas": (SAYING + "    params: {}\n    input_schema: {} #!", "either"),
    "reducer": ("state:\n  channels:\n    n: {reducer: apend} #!", "`append`"),
    "duration": (SAYING + "    timeout: 30 #!", "with a unit"),
    "size": ("limits:\n  body: lots #!", "not a size"),
    "no description": ("tools:\n  greet: #!\n    content: Hello.", "`description`"),
    "no body": ("tools:\n  greet: #!\n    description: Greet.", "needs a body"),
    "tool name": ("tools:\n  say hello: {description: Greet., content: Hi.} #!", "name"),
    "repeated key": (SAYING + "  greet: {description: Again., content: Hi.} #!", "greet"),
    "shared namespace": (SAYING + "toolsets:\n  greet: [] #!", "already taken"),
    "unknown use": (SAYING + "    uses:\n      - store\n      - gret #!", "Did you mean `greet`?"),
    "unknown fallback": (SAYING + "    fallback: [nobody] #!", "`nobody`"),
    "unknown source": (SQL + "    sql:\n      source: shp #!\n      query: select 1", "Did you mean `shop`?"),
    "unknown sql parameter": (SQL + "    sql:\n      source: shop\n      query: select :id #!", "`id`"),
    "unknown intercepted": (
        SAYING + "interceptors:\n  a:\n    tools: [gret] #!\n    script: return 1",
        "`greet`",
    ),
    "unknown goto": (
        SAYING + "    goto: sails #!\nrouting: {start: sales, agents: {sales: {prompt: Sell.}}}",
        "Did you mean `sales`?",
    ),
    "fallback cycle": (
        SAYING + "    fallback: [b] #!\n  b: {description: B., content: b, fallback: [greet]}",
        "greet -> b -> greet",
    ),
    "script syntax": (TOOL + "    script: | #!\n      let a = 1\n      return a +* 2", "line 2"),
    "script file": (TOOL + "    script: {file: missing.js} #!", "missing.js"),
    "handler syntax": (SAYING + "    on_error:\n      script: return ( #!", "does not parse"),
    "interceptor syntax": ("interceptors:\n  a:\n    script: return ( #!", "does not parse"),
    "template syntax": (TOOL + "    content: 'Hello {{ args.name' #!", "syntax"),
    "template for an expression": (SAYING + "    require:\n      - that: '{{ true }}' #!", "bare expression"),
    "unquoted template": (TOOL + "    content: {{ args.name }} #!", "quotes"),
    "tab": ("tools:\n\tgreet: {} #!", "tabs"),
    "missing variable": ("storage:\n  url: ${NOT_SET_ANYWHERE} #!", "NOT_SET_ANYWHERE"),
    "missing include": ("include:\n  - gone.yaml #!", "gone.yaml"),
    "body in defaults": ("defaults:\n  script: return 1 #!", "single tool"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_check_points_at_the_mistake(tmp_path, mistake):
    config, expected = MISTAKES[mistake]
    line = config[: config.index("#!")].count("\n") + 1
    done = run_on(tmp_path, config, "check")
    assert done.returncode == 1, done.said
    assert re.search(rf"toolyard\.yaml:{line}:\d+: .*{re.escape(expected)}", done.said), done.said


def test_one_run_reports_every_mistake(tmp_path):
    config = """
        tools:
          a: {description: A., content: a, timout: 1s}
          b: {description: B., script: "return ("}
          c: {description: C., content: c, retry: 3}
    """
    said = run_on(tmp_path, config, "check").said
    assert sorted(re.findall(r"toolyard\.yaml:(\d+):\d+", said)) == ["2", "3", "4"], said


def test_a_mistake_in_an_included_file_names_that_file_and_column(tmp_path):
    write_files(tmp_path, {"tools/greet.yaml": SAYING + "    timout: 1s"})
    assert "tools/greet.yaml:5:5: " in run_on(tmp_path, "include: [tools/*.yaml]", "check").said


def test_a_name_defined_in_two_files_names_both(tmp_path):
    write_files(tmp_path, {"more.yaml": SAYING})
    done = run_on(tmp_path, "include: [more.yaml]\n" + SAYING, "check")
    assert done.returncode == 1
    assert "more.yaml:2:3" in done.said and "toolyard.yaml:3:3" in done.said


def test_serve_refuses_to_start_on_a_bad_config(tmp_path):
    done = run_on(tmp_path, SAYING + "    timout: 1s", "serve", "--listen", "127.0.0.1:0")
    assert done.returncode == 1
    assert "toolyard.yaml:5:5: " in done.stderr


@pytest.mark.parametrize(
    "config", ["- a list", "just text", "tools: [1]", "a: " + "[" * 5000, "tools: *nowhere"]
)
def test_a_file_of_the_wrong_shape_is_an_error_and_no_crash(tmp_path, config):
    done = run_on(tmp_path, textwrap.dedent(config), "check")
    assert done.returncode == 1
    assert "toolyard.yaml" in done.said
