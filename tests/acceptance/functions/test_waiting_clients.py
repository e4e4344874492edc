"""The Python client, `ToolyardNode` and the adapters, with every kind of wait."""

import asyncio
import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import agents
import httpx
import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

import toolyard
from harness import call, functions, wait_for
from harness import functions_agents as frameworks
from toolyard import Runtime, tool
from toolyard.langchain import ToolyardMiddleware
from toolyard.langgraph import ToolyardNode

LEADS = ["nap", "locate", "interview", "render", "wire", "pay", "team"]
CONFIG = {
    "tools": {
        "locate": {"description": "Locate.", "client": True, "output_schema": {"type": "string"}},
        "nap": {"description": "Sleep.", "durable": True, "script": "await rt.sleep(3600000)"},
        "interview": {
            "description": "Ask, and then pay.",
            "durable": True,
            "uses": ["pay", "wire"],
            "script": """await rt.call('pay', {what: 'deposit'})
                return rt.call('wire', {what: await rt.ask({message: 'What?', schema: {type: 'string'}})})""",
        },
    },
    "toolkits": {"team": {"kind": "subagents", "agents": ["helper"]}},
    "routing": {
        "start": "lead",
        "agents": {
            "lead": {"prompt": "Lead.", "tools": LEADS},
            "helper": {"prompt": "Help.", "tools": LEADS[:-1]},
        },
    },
}
THREAD = {"configurable": {"thread_id": "t"}}


class Bank:
    def __init__(self):
        self.writes = []

    def pay(self, what: str) -> str:
        """Pay."""
        self.writes.append(what)
        return f"Paid {what}."

    @tool(approval=True)
    def wire(self, what: str) -> str:
        """Wire."""
        return self.pay(what)

    @tool(durable=True)
    def render(self, rt: Runtime) -> str:
        """Have an outside job render."""
        callback = rt.callback()
        threading.Timer(0.5, lambda: httpx.post(callback.url, json="Rendered.", trust_env=False)).start()
        return callback.result()


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def yard(bank, toolyard_local):
    return toolyard_local([bank.pay, bank.wire, bank.render], config=CONFIG)


def person(pending):
    return "rent" if pending["kind"] == "input" else True


def helper(request):
    """A subagent that calls the tool which its task names, and says what came of that."""
    last = request["messages"][-1]
    if last["role"] == "tool":
        return {"role": "assistant", "content": last["content"]}
    function = {"name": last["content"], "arguments": "{}"}
    return {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]}


def task(description):
    return call("task", agent="helper", description=description)


def every_kind():
    return [call("locate"), call("interview"), call("render"), task("locate"), call("pay", what="tip")]


RESULTS = ["Bern", "Paid rent.", "Rendered.", "Bern", "Paid tip."]
MEANS = {"client_tools": {"locate": lambda: "Bern"}, "subagent_model": helper, "subagent_format": "openai"}


def contents(batch):
    return [message["content"] for message in batch["messages"]]


def test_execute_runs_client_tools_and_leaves_the_rest_waiting(yard):
    batch = yard.execute(tool_calls=[call("locate"), call("interview")], client_tools=MEANS["client_tools"])
    assert ([each["kind"] for each in batch["pending"]], batch["calls"][0]["status"]) == (
        ["input"],
        "success",
    )
    gated = yard.batches.answer(batch["id"], [{"id": batch["pending"][0]["id"], "result": "rent"}])
    assert gated["pending"][0]["args"] == {"what": "rent"}


@pytest.mark.parametrize(
    ("function", "words"),
    [(lambda: 1 / 0, "division by zero"), (lambda: 7, "result was refused"), (object, "cannot be sent")],
    ids=["raises", "misfits", "is-no-json"],
)
def test_a_client_tool_that_goes_wrong_is_that_calls_error(yard, function, words):
    batch = yard.execute(tool_calls=[call("locate")], client_tools={"locate": function})
    assert (batch["calls"][0]["error"]["code"], words in contents(batch)[0]) == ("tool_error", True)


def test_the_async_client_awaits_its_client_tools_and_its_person(yard, bank):
    async def locate():
        return "Bern"

    async def ask(pending):
        return person(pending)

    async def main():
        async with toolyard.AsyncToolyard(yard.url, api_key=yard.api_key) as client:
            calls = [call("locate"), call("interview")]
            return await client.thread("t").execute(
                tool_calls=calls, client_tools={"locate": locate}, ask=ask
            )

    assert (contents(asyncio.run(main())), bank.writes) == (RESULTS[:2], ["deposit", "rent"])


def test_run_gives_a_childs_waiting_batch_and_goes_on_after_it(yard, bank):
    def model(request):
        if request["messages"][0]["content"] == "Help.":
            return helper(request)
        if results := [each["content"] for each in request["messages"] if each["role"] == "tool"]:
            return {"role": "assistant", "content": " ".join(results)}
        return {"type": "ai", "content": "", "tool_calls": [task("locate"), task("interview")]}

    thread, means = yard.thread("t"), {"format": "openai", "client_tools": MEANS["client_tools"]}
    thread.add_messages(["Go."])
    waiting = thread.run(model, **means)
    assert (waiting["pending"][0]["message"], yard.thread(waiting["thread"]["id"]).get()["parent"]) == (
        "What?",
        "t",
    )
    assert thread.run(model, **means, ask=person)["next"] == "end"
    assert (list(thread.messages())[-1]["content"], bank.writes) == ("Bern Paid rent.", ["deposit", "rent"])


def as_node(yard, calls, saver, **means):
    graph = StateGraph(MessagesState).add_node("tools", ToolyardNode(yard.url, api_key=yard.api_key, **means))
    return graph.add_edge(START, "tools").compile(checkpointer=saver), [AIMessage("", tool_calls=calls)]


def as_middleware(yard, calls, saver, **means):
    model, middleware = frameworks.ScriptedChat(script=[calls]), ToolyardMiddleware(yard, **means)
    return create_agent(model, middleware=[middleware], checkpointer=saver), ["Go."]


@pytest.mark.parametrize("invoke", ["invoke", "ainvoke"])
@pytest.mark.parametrize("make", [as_node, as_middleware])
def test_what_a_graph_has_no_means_for_is_an_interrupt(yard, bank, make, invoke):
    calls, saver, input, asked = every_kind(), InMemorySaver(), None, []
    for _ in range(10):
        # Made again each time, as after a restart.
        graph, messages = make(yard, calls, saver, subagent_model=helper, subagent_format="openai")
        state = getattr(graph, invoke)(input or {"messages": messages}, THREAD)
        state = asyncio.run(state) if invoke == "ainvoke" else state
        if "__interrupt__" not in state:
            break
        replies = {}
        for interrupt in state["__interrupt__"]:
            pending = [p for p in interrupt.value["pending"] if p["kind"] in ("client", "input", "approval")]
            asked += [each["kind"] for each in pending]
            said = {"client": "Bern", "input": "rent"}
            replies[interrupt.id] = {
                "decisions": [{"id": p["id"], "type": "approve"} for p in pending if p["kind"] not in said],
                "answers": [{"id": p["id"], "result": said[p["kind"]]} for p in pending if p["kind"] in said],
            }
        input = Command(resume=replies)
    assert [message.content for message in state["messages"] if message.type == "tool"] == RESULTS
    assert sorted(asked) == ["approval", "client", "client", "input"]
    assert sorted(bank.writes) == ["deposit", "rent", "tip"]


def test_a_node_with_the_means_never_interrupts(yard, bank):
    graph, messages = as_node(yard, every_kind(), InMemorySaver(), **MEANS, ask=person)
    assert [each.content for each in graph.invoke({"messages": messages}, THREAD)["messages"][1:]] == RESULTS


@pytest.mark.parametrize(
    "name", ["LangChain", "AsyncLangChain", "DeepAgents", "OpenAIAgents", "PydanticAI", "AiSdk"]
)
def test_each_adapter_ends_every_kind(yard, bank, node_project, name):
    frameworks.AiSdk.project = functions.new_folder(node_project)
    # deepagents has a `task` of its own.
    calls = [one for one in every_kind() if name != "DeepAgents" or one["name"] != "task"]
    means = {"attends": True} if name == "AiSdk" else MEANS | {"ask": person}
    agent = getattr(frameworks, name)(yard, [calls], **means)
    with contextlib.closing(agent) if name == "AiSdk" else contextlib.nullcontext():
        assert agent.start("Go.") == []
    expected = [result for at, result in enumerate(RESULTS) if name != "DeepAgents" or at != 3]
    assert [dict(agent.seen)[one["id"]] for one in calls] == expected
    assert sorted(bank.writes) == ["deposit", "rent", "tip"]


def test_an_adapter_with_no_means_waits_for_someone_else(yard, caplog):
    agent = frameworks.OpenAIAgents(yard, [[call("locate")]])
    running = threading.Thread(target=agent.start, args=["Go."])
    running.start()
    (batch,) = wait_for(lambda: list(yard.batches.list(status="waiting")))
    wait_for(lambda: "no way to end" in caplog.text)
    yard.batches.answer(batch["id"], [{"id": batch["pending"][0]["id"], "result": "Bern"}])
    running.join(30)
    assert [result for _, result in agent.seen] == ["Bern"]


def lead(*tasks):
    def model(request):
        if request["messages"][0]["content"] == "Help.":
            return helper(request)
        return {
            "type": "ai",
            "content": "Done.",
            "tool_calls": [] if len(request["messages"]) > 2 else list(tasks),
        }

    return model


def test_a_childs_timer_does_not_hide_its_siblings_question(yard):
    thread = yard.thread("t")
    thread.add_messages(["Go."])
    assert thread.run(lead(task("nap"), task("interview")), format="openai")["pending"][0]["kind"] == "input"
    calls = [task("nap"), task("interview")]
    graph, messages = as_node(yard, calls, InMemorySaver(), subagent_model=helper, subagent_format="openai")
    (interrupt,) = graph.invoke({"messages": messages}, THREAD)["__interrupt__"]
    assert interrupt.value["pending"][0]["kind"] == "input"


def test_a_person_is_asked_one_thing_at_a_time(yard):
    thread, talking = yard.thread("t"), threading.Lock()

    def ask(pending):
        assert talking.acquire(blocking=False)
        time.sleep(0.2)
        talking.release()
        return person(pending)

    thread.add_messages(["Go."])
    assert thread.run(lead(task("interview"), task("interview")), format="openai", ask=ask)["next"] == "end"
    with pytest.raises(TypeError, match="tool_set"):
        thread.run(lead(), tool_set="narrow")


def test_two_callers_of_one_batch_share_a_client_tools_result(yard):
    calls, runs = [call("locate")], []

    def locate():
        runs.append(time.sleep(0.5))
        return "Bern"

    def execute(_):
        return contents(yard.execute(tool_calls=calls, idempotency_key="k", client_tools={"locate": locate}))

    with ThreadPoolExecutor() as threads:
        assert (list(threads.map(execute, range(2))), len(runs)) == ([["Bern"]] * 2, 1)


def test_an_answer_that_does_not_fit_names_its_batch(yard):
    with pytest.raises(toolyard.APIError) as refused:
        yard.execute(tool_calls=[call("interview")], ask=lambda _: 7)
    assert yard.batches.get(refused.value.batch_id)["status"] == "waiting"


def test_a_cancelled_run_does_not_hold_up_the_next(yard):
    async def run(*calls):
        model, tools = frameworks.AgentsModel([list(calls)], []), toolyard.agents.tools(yard, thread="t")
        return await agents.Runner.run(agents.Agent(name="shop", model=model, tools=tools), str(calls))

    async def main():
        napping = asyncio.create_task(run(call("nap")))
        await asyncio.to_thread(wait_for, lambda: list(yard.batches.list(status="waiting")))
        napping.cancel()
        await asyncio.wait([napping])
        return await asyncio.wait_for(run(call("pay", what="tip")), 30)

    assert asyncio.run(main()).final_output == "Done."
