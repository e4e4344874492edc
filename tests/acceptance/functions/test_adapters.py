"""Each adapter, in its real framework with a scripted model. Writes are counted where they happen."""

import asyncio
import concurrent.futures
import contextlib
import threading

import agents
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool as langchain_tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import toolyard
from harness import call, functions
from harness import functions_agents as frameworks
from toolyard import Result, Runtime, ToolError, tool
from toolyard.langchain import ToolyardMiddleware
from toolyard.langgraph import ToolyardNode

CONFIG = {
    "auth": {"secret_context": ["token"]},
    "state": {"channels": {"basket": {"reducer": "append", "default": []}}},
}
NAMES = ["LangChain", "AsyncLangChain", "DeepAgents", "OpenAIAgents", "PydanticAI", "AiSdk", "StreamingAiSdk"]


class Shop:
    def __init__(self):
        self.writes, self.meeting = [], threading.Barrier(3)
        self.tools = [
            self.buy,
            self.basket,
            self.refund,
            self.meet,
            self.fail,
            self.pay,
            self.capped,
            self.picture,
        ]

    def buy(self, item: str) -> Result:
        """Buy."""
        self.writes.append(item)
        return Result(f"Bought {item}.", update={"basket": [item]})

    @tool(effect="read")
    def basket(self, rt: Runtime) -> str:
        """List."""
        return ",".join(rt.state["basket"])

    @tool(approval={"when": "args.cents > 100 and 'pardon' not in state.basket"})
    def refund(self, cents: int) -> str:
        """Refund."""
        self.writes.append(cents)
        return f"Refunded {cents}."

    def meet(self, config: str = "") -> str:
        """Wait for two others."""
        self.meeting.wait(20)
        return f"Met {config}."

    def fail(self) -> str:
        """Fail."""
        raise ToolError("Sold out.")

    @tool(approval=True, inject={"token": "{{ context.token }}"})
    def pay(self, token: str, rt: Runtime) -> str:
        """Pay."""
        self.writes.append((token, rt.context))
        return "Paid."

    @tool(max_calls_per_turn=1)
    def capped(self) -> str:
        """Run."""
        return "Ran."

    @tool(max_calls_per_turn=1)
    def picture(self) -> Result:
        """Draw."""
        png = (
            "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
        )
        return Result(blocks=[{"type": "image", "base64": png, "mime_type": "image/png"}])


@pytest.fixture
def shop():
    return Shop()


@pytest.fixture
def yard(shop, toolyard_local):
    return toolyard_local(shop.tools, config=CONFIG)


@pytest.fixture(params=NAMES)
def agent(request, yard, node_project):
    frameworks.AiSdk.project = functions.new_folder(node_project)
    with contextlib.ExitStack() as running:

        def make(script, **options):
            made = getattr(frameworks, request.param)(yard, script, **options)
            running.callback(getattr(made, "close", lambda: None))
            return made

        yield make


def results(agent):
    return [text for _, text in agent.seen]


def test_a_turns_calls_run_at_once_as_one_batch_and_errors_reach_the_model(agent, yard):
    run = agent(
        [[call("meet", config="a"), call("meet"), call("meet"), call("fail"), call("refund", cents="5")]],
        thread="t",
    )
    assert run.start("Go") == []
    assert results(run)[:3] == ["Met a.", "Met .", "Met ."] and results(run)[4] == "Refunded 5."
    assert "ERROR: Sold out." in results(run)[3]
    assert len(list(yard.batches.list(thread="t"))) == 1


def test_state_is_there_for_the_next_turn_and_for_no_other_conversation(agent):
    run = agent([[call("buy", item="tea"), call("buy", item="jam")], [call("basket")]])
    for question in ("Shop", "Shop again"):
        run.start(question)
        assert results(run) == ["Bought tea.", "Bought jam.", "tea,jam"]


@pytest.mark.parametrize("options", [{}, {"thread": "t"}])
def test_a_gated_call_pauses_the_framework_once_and_its_sibling_runs_once(agent, shop, yard, options):
    refund = call("refund", cents=500)
    run = agent([[call("buy", item="cup")], [refund, call("buy", item="tea")], [call("basket")]], **options)
    assert run.start("Go") == [refund["id"]]
    assert 500 not in shop.writes and list(yard.batches.list(status="waiting")) == []
    assert run.resume({refund["id"]: True}) == []
    assert shop.writes == ["cup", "tea", 500]
    assert sorted(results(run)) == ["Bought cup.", "Bought tea.", "Refunded 500.", "cup,tea"]


def test_a_rejection_stands_even_if_a_sibling_has_made_the_call_need_no_approval(agent, shop):
    wanted, unwanted = call("refund", cents=200), call("refund", cents=300)
    run = agent([[wanted, unwanted, call("buy", item="pardon")]])
    paused = run.start("Go")
    assert paused == sorted([wanted["id"], unwanted["id"]])
    assert run.resume({wanted["id"]: True, unwanted["id"]: False}) == []
    assert shop.writes == ["pardon", 200] and len(run.seen) == 3


def test_a_retried_run_repeats_no_write_and_asks_nobody_again(agent, shop):
    refund = call("refund", cents=500)
    script = [[call("buy", item="tea"), refund], [call("basket")]]
    first = agent(script, thread="t")
    first.start("Go")
    first.resume({refund["id"]: True})
    again = agent(script, thread="t")
    assert again.start("Go") == []
    assert shop.writes == ["tea", 500] and sorted(again.seen) == sorted(first.seen)


def test_a_retry_that_groups_the_calls_otherwise_repeats_none(agent, shop):
    tea, jam = call("buy", item="tea"), call("buy", item="jam")
    agent([[tea]], thread="t").start("Go")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        runs = [agent([[tea, jam]], thread="t") for _ in range(3)]
        assert list(threads.map(lambda run: run.start("Go"), runs)) == [[]] * 3
    assert shop.writes == ["tea", "jam"]
    assert [results(run) for run in runs] == [["Bought tea.", "Bought jam."]] * 3


def test_a_new_question_is_a_new_turn_even_with_the_same_call_ids(agent):
    run = agent([[call("capped")], [call("capped")]], thread="t")
    for question in ("Go", "Go on"):
        run.start(question)
        assert results(run)[0] == "Ran." and "ERROR" in results(run)[1]


def test_the_same_question_again_is_a_new_turn(agent):
    for _ in range(2):
        run = agent([[call("capped")]], thread="t")
        run.start("Go")
        assert results(run) == ["Ran."]


def test_conversations_that_look_alike_never_share_a_thread(agent, yard):
    buy, refund = call("buy", item="tea"), call("refund", cents=500)
    runs = [agent([[buy, refund], [call("basket")]]) for _ in range(2)]
    for run in runs:
        run.start("Go")
    for run in runs:
        run.resume({refund["id"]: True})
        assert results(run)[-1] in ("tea", "")
    assert len({each["id"] for each in yard.threads()}) >= 2


def test_an_approval_is_not_spent_on_another_call_with_the_same_id(agent, shop, yard):
    refund = call("refund", cents=500)
    run = agent([[refund]], thread="t")
    run.start("Go")
    yard.thread("t").execute(tool_calls=[refund | {"args": {"cents": 9000}}])
    run.resume({refund["id"]: True})
    assert shop.writes == [500]


def test_context_reaches_the_tools_and_a_secret_survives_the_approval(agent, shop):
    pay = call("pay")
    run = agent([[pay]], context={"user": "ada", "token": "hunter2"}, secret_context=["token"])
    run.start("Go")
    run.resume({pay["id"]: True})
    assert shop.writes == [("hunter2", {"user": "ada"})]


def test_a_batch_that_a_crash_left_waiting_does_not_block_the_thread(agent, shop, yard):
    yard.thread("t").execute(tool_calls=[call("refund", cents=900)])
    run = agent([[call("buy", item="tea")]], thread="t")
    run.start("Go")
    assert (shop.writes, results(run)) == (["tea"], ["Bought tea."])


@pytest.mark.parametrize("name", ["LangChain", "AsyncLangChain", "OpenAIAgents", "PydanticAI"])
def test_the_async_client_serves_too(name, yard):
    run = getattr(frameworks, name)(
        toolyard.AsyncToolyard(yard.url, api_key=yard.api_key), [[call("buy", item="tea")]]
    )
    run.start("Go")
    assert results(run) == ["Bought tea."]


def test_langchain_without_a_checkpointer_beside_its_own_tools_under_async_with(shop):
    @langchain_tool
    def own() -> str:
        """Its own."""
        return "Mine."

    async def main():
        model = frameworks.ScriptedChat(script=[[call("own"), call("buy", item="tea")], [call("basket")]])
        async with toolyard.local(shop.tools, config=CONFIG) as yard:
            state = await create_agent(model, [own], middleware=[ToolyardMiddleware(yard)]).ainvoke(
                {"messages": ["Go"]}
            )
        return list(state), [text for _, text in model.seen]

    assert asyncio.run(main()) == (["messages"], ["Mine.", "Bought tea.", "tea"])


@pytest.mark.parametrize(
    ("decision", "written", "told"),
    [
        (
            {"type": "edit", "edited_action": {"name": "refund", "args": {"cents": 150}}},
            [150],
            "Refunded 150.",
        ),
        ({"type": "respond", "message": "Done by hand."}, [], "Done by hand."),
        ({"type": "reject", "message": "Too much."}, [], "Too much."),
    ],
)
def test_langchains_interrupt_takes_its_usual_decisions_and_asks_again_after_a_bad_one(
    decision, written, told, shop, yard
):
    model, config = (
        frameworks.ScriptedChat(script=[[call("refund", cents=500)]]),
        {"configurable": {"thread_id": "t"}},
    )
    agent = create_agent(model, middleware=[ToolyardMiddleware(yard)], checkpointer=InMemorySaver())
    [asked] = agent.invoke({"messages": ["Go"]}, config)["__interrupt__"]
    assert asked.value["action_requests"][0]["args"] == {"cents": 500}
    assert "error" in agent.invoke(Command(resume="yes"), config)["__interrupt__"][0].value
    agent.invoke(Command(resume={"decisions": [decision]}), config)
    assert shop.writes == written and told in model.seen[0][1]


def test_an_edit_stands_even_if_the_call_no_longer_needs_approval(shop, yard):
    model = frameworks.ScriptedChat(script=[[call("refund", cents=5000), call("buy", item="pardon")]])
    agent = create_agent(model, middleware=[ToolyardMiddleware(yard)], checkpointer=InMemorySaver())
    agent.invoke({"messages": ["Go"]}, config := {"configurable": {"thread_id": "t"}})
    agent.invoke(Command(resume={"decisions": [{"type": "edit", "args": {"cents": 50}}]}), config)
    assert shop.writes == ["pardon", 50]


def test_summarising_neither_makes_a_new_call_a_retry_nor_starts_a_turn(shop, yard):
    class Repeats(frameworks.ScriptedChat):
        def _generate(self, messages, **options):
            calls = [call("buy", item="tea") | {"id": "call_0"}, call("capped") | {"id": "call_1"}]
            self.seen.append(None)
            message = AIMessage("", tool_calls=calls if len(self.seen) <= 6 else [])
            return ChatResult(generations=[ChatGeneration(message=message)])

    summaries = SummarizationMiddleware(
        frameworks.ScriptedChat(script=[]), trigger=("messages", 4), keep=("messages", 3)
    )
    create_agent(Repeats(script=[]), middleware=[ToolyardMiddleware(yard), summaries]).invoke(
        {"messages": ["Go"]}
    )
    assert sorted(each["name"] for each in yard.calls) == ["buy"] * 6 + ["capped"]


def test_runs_that_share_a_thread_keep_their_own_contexts(toolyard_local):
    def whoami(rt: Runtime) -> str:
        """Say who."""
        return rt.context["user"]

    tools = toolyard.agents.tools(toolyard_local([whoami]), thread="team", context=lambda run: run.context)

    async def ask(user):
        model = frameworks.AgentsModel([[call("whoami")]], seen := [])
        await agents.Runner.run(
            agents.Agent(name="a", model=model, tools=tools), "Go", context={"user": user}
        )
        return seen[0][1]

    async def main():
        return await asyncio.gather(ask("ada"), ask("bob"))

    assert asyncio.run(main()) == ["ada", "bob"]


def test_an_image_reaches_the_model_and_starts_no_turn(agent):
    run = agent([[call("picture")], [call("picture")]])
    run.start("Go")
    assert "ERROR" not in str(results(run)[0]) and "ERROR" in str(results(run)[1])


def test_a_call_that_other_middleware_stops_does_not_run(shop, yard):
    model = frameworks.ScriptedChat(script=[[call("buy", item="tea"), call("capped")]])
    middleware, config = (
        [ToolyardMiddleware(yard), HumanInTheLoopMiddleware({"buy": True})],
        {"configurable": {"thread_id": "t"}},
    )
    agent = create_agent(model, middleware=middleware, checkpointer=InMemorySaver())
    agent.invoke({"messages": ["Go"]}, config)
    agent.invoke(Command(resume={"decisions": [{"type": "reject"}]}), config)
    assert [each["name"] for each in yard.calls] == ["capped"]


@pytest.mark.parametrize("make", [create_agent, frameworks.create_deep_agent])
def test_an_agent_made_from_the_nodes_definitions_is_refused_with_the_way_out(make, yard):
    definitions = ToolyardNode(yard.url, api_key=yard.api_key).definitions()
    for tools in (definitions, definitions + [], [] + definitions):  # noqa: RUF005
        with pytest.raises(TypeError, match="ToolyardMiddleware"):
            make(frameworks.ScriptedChat(script=[]), tools)
    assert len(list(definitions)) == 8


class TestWithDeferredTools:
    @pytest.fixture
    def yard(self, shop, toolyard_local):
        toolkits = {
            "finder": {"kind": "search", "tools": ["refund"]},
            "code": {"kind": "code", "tools": ["buy"]},
        }
        pro = {
            "description": "For some.",
            "content": "Pro.",
            "computed": {"available": "context.plan == '上'"},
        }
        return toolyard_local(shop.tools, config=CONFIG | {"toolkits": toolkits, "tools": {"pro": pro}})

    def test_a_gated_tool_behind_call_tool_pauses_the_framework(self, agent, shop):
        refund = call("call_tool", name="refund", args={"cents": 500})
        code = call("run_code", code="return tools.buy({item: 'tea'})")
        run = agent(
            [[call("search_tools", query="refund"), call("pro")], [code], [refund]], context={"plan": "上"}
        )
        assert run.start("Go") == [refund["id"]] and shop.writes == ["tea"]
        assert run.resume({refund["id"]: True}) == []
        assert results(run)[1:] == ["Pro.", "Bought tea.", "Refunded 500."]

    def test_the_client_searches_and_bounds_a_prompt(self, yard):
        assert [each["name"] for each in yard.tools.search("refunds", limit=1)] == ["refund"]
        assert "pro(" in yard.tools.export("typescript", context={"plan": "上"})
        yard.thread("t").add_messages(["First.", {"role": "assistant", "content": "Yes."}, "Second."])
        assert len(yard.thread("t").prompt("openai", max_chars=1)["request"]["messages"]) == 1
