"""The prompt route: everything that the next call to the model needs."""

import json

import pytest

from harness import call
from harness.agents import Thread, body, problem, user

CONFIG = """
auth: {anonymous: true, secret_context: [token]}
tools:
  look_up: {description: Look up., params: {id: integer}, content: Shipped., artifact: for the caller}
  go: {description: Hand over., params: {to: string}, goto: "{{ args.to }}"}
routing:
  start: desk
  agents:
    desk: {prompt: "Help {{ state.name | default('the customer') }}.", tools: [look_up, go]}
    personal: {prompt: "Thread {{ thread.id }}, {{ context.plan }} plan, {{ context | list }}.", tools: []}
"""

# For each format: the request's keys, and how to reach its system prompt, its conversation and its tools.
REQUESTS = {
    "openai": ("messages.0.content", "messages", "tools"),
    "ollama": ("messages.0.content", "messages", "tools"),
    "langchain": ("messages.0.content", "messages", "tools"),
    "openai-responses": ("instructions", "input", "tools"),
    "anthropic": ("system", "messages", "tools"),
    "vercel": ("system", "messages", "tools"),
    "bedrock": ("system.0.text", "messages", "toolConfig"),
    "gemini": ("config.systemInstruction", "contents", "config.tools"),
}


@pytest.fixture(scope="module")
def server(serve_module, module_database):
    return serve_module(CONFIG, database=module_database)


@pytest.fixture
def thread(server):
    thread = Thread(server)
    thread.add(user("Where is order 7?"))
    return thread


def at(value, path):
    for step in path.split("."):
        value = value[int(step) if step.isdigit() else step]
    return value


@pytest.mark.parametrize("format", REQUESTS)
def test_each_provider_gets_the_prompt_the_tools_and_the_conversation_under_its_own_names(
    server, thread, format
):
    thread.execute(call("look_up", id=7))
    prompt = thread.prompt(format)
    system, conversation, tools = (at(prompt["request"], path) for path in REQUESTS[format])
    assert prompt["request"].keys() == {path.split(".")[0] for path in REQUESTS[format]}
    assert (prompt["agent"], system) == ("desk", "Help the customer.")
    assert tools == body(server.http.get("/v1/tools", params={"format": format}))["tools"]
    asked, called, answered = map(json.dumps, conversation[-3:])
    assert "Where is order 7?" in asked and "look_up" in called and "Shipped." in answered
    assert ("for the caller" in answered) == (format == "langchain")


def test_a_message_is_replayed_as_received_to_its_provider_and_converted_for_another(thread):
    thinking = {"type": "thinking", "thinking": "Look it up.", "signature": "c2ln"}
    use = {"type": "tool_use", "id": "toolu_1", "name": "look_up", "input": {"id": 7}}
    message = {"role": "assistant", "content": [thinking, {"type": "text", "text": "One moment."}, use]}
    results = body(thread.post("execute", message=message))["messages"]
    assert thread.prompt("anthropic")["request"]["messages"][1:] == [message, *results]

    converted = {
        "id": "toolu_1",
        "type": "function",
        "function": {"name": "look_up", "arguments": '{"id":7}'},
    }
    assert thread.prompt("openai")["request"]["messages"][2:] == [
        {"role": "assistant", "content": "One moment.", "tool_calls": [converted]},
        {"role": "tool", "tool_call_id": "toolu_1", "content": "Shipped."},
    ]


def test_the_prompt_follows_the_state_which_is_never_read_as_a_template(thread):
    body(thread.patch({"name": "{{ 6 * 7 }}"}))
    assert thread.prompt("anthropic")["request"]["system"] == "Help {{ 6 * 7 }}."


def test_the_threads_own_system_messages_follow_the_agents_prompt(thread):
    thread.add({"role": "system", "content": "Be brief."})
    request = thread.prompt("anthropic")["request"]
    assert (request["system"], len(request["messages"])) == ("Help the customer.\n\nBe brief.", 1)


def test_a_prompt_sees_the_thread_and_the_context_but_no_secret(thread):
    thread.execute(call("go", to="personal"))
    assert "plan" in problem(thread.post("prompt", format="openai"), 422, "invalid_request")
    request = thread.prompt("anthropic", context={"plan": "pro", "token": "hunter2"})["request"]
    assert request["system"] == f'Thread {thread.id}, pro plan, ["plan"].'
    assert "tools" not in request, "providers refuse an empty list"


def test_a_toolset_narrows_the_agents_tools(thread):
    assert [tool["name"] for tool in thread.prompt("anthropic", toolset="go")["request"]["tools"]] == ["go"]


def test_asking_for_a_prompt_changes_nothing_and_makes_no_thread(server, thread):
    before = thread.read()
    assert thread.prompt() == thread.prompt()
    assert thread.read() == before
    problem(Thread(server).post("prompt", format="openai"), 404, "not_found")


def test_an_unknown_format_is_refused_with_those_that_exist(thread):
    assert "anthropic" in problem(thread.post("prompt", format="antropic"), 422, "invalid_request")


def test_without_routing_there_is_no_agent_and_every_tool(serve):
    thread = Thread(serve(CONFIG[: CONFIG.index("routing:")]))
    thread.add(user("Hello."))
    prompt = thread.prompt()
    assert (prompt["agent"], prompt["request"]["messages"]) == (None, [user("Hello.")])
    assert len(prompt["request"]["tools"]) == 2
