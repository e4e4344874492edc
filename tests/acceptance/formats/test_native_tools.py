"""The providers' own shell, editor, patch and memory tools."""

import uuid

import anthropic.types.beta
import openai.types.responses
import pytest
from agents import apply_diff

from harness import call, cli
from harness.formats import codes, post
from harness.formats_types import conforms

CONFIG = {
    "sources": {"work": {"kind": "files", "root": "work", "per": "thread"}},
    "toolkits": {
        "shell": {
            "kind": "shell",
            "source": "work",
            "native": True,
            "approval": {"when": "'rm ' in args.command"},
        },
        "files": {"kind": "files", "source": "work", "native": True},
        "memory": {"kind": "memory", "native": True, "namespace": ["{{ thread.id }}"]},
    },
    "toolsets": {"reading": ["read_file"]},
    "tools": {"say": {"description": "Say it.", "params": {"text": "string"}, "content": "{{ args.text }}!"}},
}
EDITOR = "str_replace_based_edit_tool"


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(CONFIG)


class Thread:
    def __init__(self, server):
        self.server, self.id = server, uuid.uuid4().hex
        self.path = f"/v1/threads/{self.id}"

    def claude(self, name, toolset=None, **input):
        block = {"type": "tool_use", "id": uuid.uuid4().hex, "name": name, "input": input}
        body = {"message": {"role": "assistant", "content": [block]}} | (
            {"toolset": toolset} if toolset else {}
        )
        (message,) = post(self.server, body, f"{self.path}/execute")["messages"]
        assert conforms(message, anthropic.types.beta.BetaMessageParam)
        return message["content"][0]["content"]

    def gpt(self, type, **fields):
        item = {"type": type, "id": "item", "call_id": uuid.uuid4().hex, "status": "completed"} | fields
        answer = post(self.server, {"output": [item]}, f"{self.path}/execute")
        (result,) = answer["messages"]
        assert answer["next"] == "model" and conforms(
            result, openai.types.responses.ResponseInputItemParam
        ), result
        return result

    def file(self, path):
        return self.server.http.get(f"{self.path}/files/work/{path}").text


@pytest.fixture
def thread(server):
    return Thread(server)


def test_exports_use_the_providers_tools_where_the_format_has_them(server):
    claude, gpt, chat = (
        server.http.get(f"/v1/tools?format={format}").json()["tools"]
        for format in ("anthropic", "openai-responses", "openai")
    )
    assert all(conforms(tool, anthropic.types.beta.BetaToolUnionParam) for tool in claude)
    assert all(conforms(tool, openai.types.responses.ToolParam) for tool in gpt)
    assert sorted(tool["name"] for tool in claude if "type" in tool) == ["bash", "memory", EDITOR]
    assert sorted(tool["type"] for tool in gpt if tool["type"] != "function") == ["apply_patch", "shell"]
    plain = {tool["function"]["name"]: tool["function"]["parameters"] for tool in chat}
    assert list(plain["execute"]["properties"]) == ["command"]


def test_claudes_editor_and_shell_work_in_one_folder(thread):
    thread.claude(EDITOR, command="create", path="/src/a.txt", file_text="one\nthree")
    thread.claude(EDITOR, command="insert", path="/src/a.txt", insert_line=1, insert_text="two")
    thread.claude(EDITOR, command="str_replace", path="src/a.txt", old_str="three", new_str="3")
    assert thread.claude("bash", command="cat src/a.txt") == "one\ntwo\n3\n[exit code 0]"
    assert thread.claude(EDITOR, command="view", path="src/a.txt", view_range=[2, -1]).split() == [
        "2",
        "two",
        "3",
        "3",
    ]
    assert "./src/a.txt" in thread.claude(EDITOR, command="view", path="/src")
    assert "has 3 lines" in thread.claude(
        EDITOR, command="insert", path="src/a.txt", insert_line=9, insert_text="x"
    )
    assert "undo_edit" in thread.claude(EDITOR, command="undo_edit", path="src/a.txt")
    assert "exit code 0" in thread.claude("bash", restart=True)


def test_a_native_call_reaches_only_the_tools_on_offer(thread):
    assert "not on offer" in thread.claude(EDITOR, "reading", command="create", path="a", file_text="x")
    assert "ERROR" in thread.claude("bash", "reading", command="touch a")
    assert thread.claude("bash", command="ls") == "[exit code 0]"


def test_a_native_call_meets_its_tools_approval(server, thread):
    item = {
        "type": "shell_call",
        "call_id": "c",
        "status": "in_progress",
        "action": {"commands": ["ls", "rm a"]},
    }
    batch = post(server, {"output": [item]}, f"{thread.path}/execute")
    (pending,) = batch["pending"]
    edit = {"id": pending["id"], "type": "edit", "args": pending["args"] | {"command": "echo kept"}}
    (result,) = post(server, {"decisions": [edit]}, f"/v1/batches/{batch['id']}/decisions")["messages"]
    assert [output["stdout"] for output in result["output"]] == ["kept\n"]


def test_memories_are_files_to_claude_and_keys_to_the_other_tools(server, thread):
    def memory(command, **input):
        return thread.claude("memory", command=command, **input)

    assert memory("view", path="/memories") == "/memories is empty."
    memory("create", path="/memories/pets/dog.md", file_text="Rex\n")
    memory("insert", path="/memories/pets/dog.md", insert_line=1, insert_text="a beagle\n")
    memory("str_replace", path="/memories/pets/dog.md", old_str="Rex", new_str="Max")
    memory("rename", old_path="/memories/pets", new_path="/memories/home")
    assert memory("view", path="/memories") == "/memories/home/dog.md (13 bytes)"
    assert memory("view", path="/memories/home/dog.md") == "     1\tMax\n     2\ta beagle"
    assert (
        "home/dog.md"
        in server.execute(call("recall", query="beagle"), thread=thread.id)["messages"][0]["content"]
    )
    assert "not under /memories" in memory("view", path="/memories/../etc")
    memory("delete", path="/memories/home")
    assert "no such file" in memory("view", path="/memories/home/dog.md")


def test_a_shell_call_gets_an_output_for_each_command(thread):
    action = {
        "commands": ["echo a", "echo b >&2; exit 3", "sleep 30"],
        "timeout_ms": 1500,
        "max_output_length": 99,
    }
    result = thread.gpt("shell_call", action=action)
    assert [output["outcome"].get("exit_code") for output in result["output"]] == [0, 3, None]
    assert (result["output"][0]["stdout"], result["output"][1]["stderr"]) == ("a\n", "b\n")
    assert result["max_output_length"] == 99


def test_patches_create_change_and_delete_files(server, thread):
    def patch(type, **fields):
        return thread.gpt("apply_patch_call", operation={"type": f"{type}_file", "path": "a.py", **fields})[
            "status"
        ]

    assert patch("create", diff="+def f():\n+    return 1\n+def g():\n+    return 1\n") == "completed"
    assert patch("update", diff="@@ def g():\n-    return 1\n+    return 2\n") == "completed"
    assert patch("update", diff="@@\n-missing\n+x\n") == "failed"
    assert thread.file("a.py") == "def f():\n    return 1\ndef g():\n    return 2\n"
    assert patch("delete") == "completed"

    items = post(server, {"format": "openai-responses"}, f"{thread.path}/prompt")["request"]["input"]
    assert [item["type"] for item in items] == ["apply_patch_call", "apply_patch_call_output"] * 4
    messages = post(server, {"format": "anthropic"}, f"{thread.path}/prompt")["request"]["messages"]
    assert "Applied the patch" in str(messages)


@pytest.mark.parametrize(
    "diff",
    [
        "@@ class B:\n@@     def f(self):\n-        return 1\n+        return 2",
        "@@ class A:\n-        return 1\n+        return 2\n@@ class B:\n+    pass",
        "@@ -1,2 +1,2 @@\n class A:\n-    def f(self):\n+    def g(self):",
        "@@\n         return 1\n+# end\n*** End of File",
        "@@\n-class B:  \n+class C:\n*** End Patch",
    ],
)
def test_a_patch_does_what_it_does_in_openais_own_sdk(server, thread, diff):
    text = "".join(f"class {name}:\n    def f(self):\n        return 1\n" for name in "AB")
    server.execute(call("write_file", file_path="a.py", content=text), thread=thread.id)
    thread.gpt("apply_patch_call", operation={"type": "update_file", "path": "a.py", "diff": diff})
    assert thread.file("a.py") == apply_diff(text, diff) != text


def test_a_shell_calls_long_output_alone_gives_way(thread):
    outputs = thread.gpt("shell_call", action={"commands": ["seq 1000", "seq 100000; exit 3", "true"]})[
        "output"
    ]
    assert outputs[0]["stdout"].split() == [str(number + 1) for number in range(1000)]
    assert "truncated" in outputs[1]["stdout"] and outputs[1]["outcome"]["exit_code"] == 3


def test_free_text_reaches_a_tool_with_one_string(server, thread):
    result = thread.gpt("custom_tool_call", name="say", input='{"not": "arguments"')
    assert (result["type"], result["output"]) == ("custom_tool_call_output", '{"not": "arguments"!')
    chat = {
        "role": "assistant",
        "tool_calls": [{"id": "1", "type": "custom", "custom": {"name": "say", "input": "hi"}}],
    }
    assert codes(post(server, chat)) == [None]


@pytest.mark.parametrize(
    ("type", "fields", "result"),
    [
        ("computer_call", {"action": {"type": "screenshot"}}, "computer_call_output"),
        ("local_shell_call", {"action": {"type": "exec", "command": ["ls"]}}, "local_shell_call_output"),
        ("tool_search_call", {"execution": "client", "arguments": {}}, "tool_search_output"),
        ("mcp_approval_request", {"name": "x", "arguments": "{}"}, "mcp_approval_response"),
        ("video_read_call", {"execution": "client"}, "video_read_call_output"),
        ("video_metadata_call", {"execution": "client"}, "video_metadata_call_output"),
        ("custom_tool_call", {"name": "unknown", "input": "x"}, "custom_tool_call_output"),
        ("shell_call", {"action": {}}, "shell_call_output"),
    ],
)
def test_a_call_that_cannot_run_gets_a_result_of_its_type(server, thread, type, fields, result):
    assert thread.gpt(type, **fields)["type"] == result
    items = post(server, {"format": "openai-responses"}, f"{thread.path}/prompt")["request"]["input"]
    assert [item["type"] for item in items] == [type, result]


def test_the_providers_hosted_shell_is_not_run_again(server):
    made = {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}}
    answer = post(server, {"output": [made, {"type": "shell_call_output", "call_id": "c", "output": []}]})
    assert (answer["next"], answer["calls"]) == ("end", [])


def test_two_native_shells_are_refused(tmp_path):
    shells = "toolkits: {a: {kind: shell, native: true}, b: {kind: shell, native: true, prefix: b_}}"
    (tmp_path / "toolyard.yaml").write_text(shells)
    checked = cli("check", cwd=tmp_path)
    assert checked.returncode != 0 and "`native` already" in checked.stdout + checked.stderr
