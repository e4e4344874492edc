"""Named groups of tools, and how they narrow what is on offer."""

import json

import pytest

from harness import call, cli
from harness.agents import body, codes, contents, problem

KEY, NARROW_KEY = "whole-key-0123456789abcdef", "narrow-key-0123456789abcdef"

CONFIG = f"""
auth:
  keys:
    - {{name: whole, key: {KEY}}}
    - {{name: narrow, key: {NARROW_KEY}, tools: [basics, close]}}
toolkits:
  memory: {{kind: memory}}
tools:
  offered: {{description: List the tools., script: "return rt.tools.map((tool) => tool.name)"}}
  close: {{description: Close a ticket., content: closed}}
  inner: {{description: Help another tool., content: helped, hidden: true}}
toolsets:
  basics: [offered, inner]
  support: [basics, memory, recall]
"""

SUPPORT = ["forget", "offered", "recall", "remember"]


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(CONFIG, key=KEY)


def listed(server, toolset, **options):
    tools = body(server.http.get("/v1/tools", params={"toolset": toolset}, **options))["tools"]
    return sorted(tool["name"] for tool in tools)


def test_a_toolset_holds_tools_toolkits_and_toolsets_each_once_and_nothing_hidden(server):
    assert listed(server, "support") == SUPPORT


def test_a_toolkit_or_a_tool_can_stand_for_a_toolset(server):
    assert listed(server, "memory") == ["forget", "recall", "remember"]
    assert listed(server, "close") == ["close"]


def test_a_batch_with_a_toolset_knows_of_no_other_tool(server):
    answer = server.execute(call("offered"), call("close"), call("clos"), call("inner"), toolset="support")
    assert sorted(json.loads(contents(answer)[0])) == SUPPORT
    assert codes(answer) == [None, "unknown_tool", "unknown_tool", "unknown_tool"]
    assert "close" not in contents(answer)[2]


def test_a_toolset_narrows_a_keys_tools_and_never_widens_them(server):
    narrow = {"Authorization": f"Bearer {NARROW_KEY}"}
    assert listed(server, "support", headers=narrow) == ["offered"]
    answer = server.execute(call("recall"), call("close"), call("offered"), toolset="support", headers=narrow)
    assert codes(answer) == ["unknown_tool", "unknown_tool", None]


def test_an_unknown_toolset_is_refused_with_the_nearest(server):
    assert "`support`" in problem(server.post_calls(call("close"), toolset="suport"), 422, "invalid_request")


@pytest.mark.parametrize("toolsets", ["{close: [close]}", "{a: [b], b: [a]}"], ids=["name taken", "cycle"])
def test_a_toolset_that_cannot_work_fails_at_load(tmp_path, toolsets):
    (tmp_path / "toolyard.yaml").write_text(
        f"tools: {{close: {{description: Close., content: closed}}}}\ntoolsets: {toolsets}\n"
    )
    checked = cli("check", cwd=tmp_path)
    assert checked.returncode == 1
    assert "toolyard.yaml:2:" in checked.stdout + checked.stderr
