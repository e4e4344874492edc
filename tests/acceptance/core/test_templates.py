"""Templates: what they see, the types that they keep, and how they fail."""

import pytest

from harness import call
from harness.core import tool, value

TEMPLATES = {
    "in_text": "{{ args.yes }} {{ args.none }} {{ args.list }} {{ args.map }} {{ args.text }}",
    "joined": "{{ args.list | join(', ') }}",
    "quoted": "<{{ args.text }}>",
    "scope": "{{ [state.n, context.plan, call.id, call.name, thread.id] }}",
    "undefined": "Hello {{ args.name }}",
    "defaulted": "Hello {{ args.name | default('you') }}",
    "loop": "{% for item in args.items %}{{ loop.index }}. {{ item | upper }}\n{% endfor %}",
    "next_id": "{{ args.id + 1 }}",
    "runaway": "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
    "dollar": "${HOME} {{ args.n }}",
}


@pytest.fixture(scope="module")
def server(serve_module):
    tools = {name: tool(content=template) for name, template in TEMPLATES.items()}
    tools["shaped"] = tool(
        "return {rows: [1, 2, 3]}",
        content="{{ result.rows | length }} rows",
        artifact={"rows": "{{ result.rows }}", "label": "n={{ args.n }}", "fixed": 1},
        update={"last": "{{ result.rows[-1] }}"},
        goto="{{ args.to }}",
    )
    return serve_module({"tools": tools})


def test_inside_text_values_print_as_json(server):
    entry = server.run(call("in_text", yes=True, none=None, list=[1, "é"], map={"b": 1, "a": 2}, text="<&>"))
    assert entry["content"] == 'true null [1,"é"] {"b":1,"a":2} <&>'


def test_joined_values_print_as_json_too(server):
    assert server.run(call("joined", list=[True, None, "a"]))["content"] == "true, null, a"


def test_data_is_never_evaluated(server):
    entry = server.run(call("quoted", text="{{ context.plan }}"), context={"plan": "pro"})
    assert entry["content"] == "<{{ context.plan }}>"


def test_a_template_sees_state_context_call_and_thread(server):
    one = call("scope")
    entry = server.run(one, thread="t1", state={"n": 3}, context={"plan": "pro"})
    assert value(entry) == [3, "pro", one["id"], "scope", "t1"]


def test_a_template_that_needs_a_thread_is_denied_without_one(server):
    assert server.run(call("scope"), state={"n": 3}, context={"plan": "pro"})["error"]["code"] == "denied"


def test_an_undefined_name_is_an_error_unless_default_covers_it(server):
    assert "`args.name` is undefined" in server.run(call("undefined"))["error"]["message"]
    assert server.run(call("defaulted"))["content"] == "Hello you"


def test_loops_and_filters_work_on_a_key_called_items(server):
    assert server.run(call("loop", items=["a", "b"]))["content"] == "1. A\n2. B\n"


def test_a_64_bit_integer_is_exact_or_an_error(server):
    assert value(server.run(call("next_id", id=2**63))) == 2**63 + 1
    assert server.run(call("next_id", id=2**64 - 1))["error"]["code"] == "tool_error"


def test_a_runaway_loop_is_stopped(server):
    assert server.run(call("runaway"))["error"]["type"] == "TemplateError"


def test_a_template_keeps_its_own_dollar_braces(server):
    assert server.run(call("dollar", n=1))["content"] == "${HOME} 1"


def test_content_artifact_update_and_goto_all_see_the_result(server):
    answer = server.execute(call("shaped", n=7, to="billing"))
    assert answer["messages"][0]["content"] == "3 rows"
    assert answer["calls"][0]["artifact"] == {"rows": [1, 2, 3], "label": "n=7", "fixed": 1}
    assert (answer["changed"], answer["goto"]) == ({"last": 3}, ["billing"])
