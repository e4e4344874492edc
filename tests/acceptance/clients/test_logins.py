"""Calls that wait for their user to log in, through both clients and the adapters."""

import asyncio
import contextlib
import json
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command

from harness import call, npm, wait_for
from harness.clients_twins import asks
from harness.functions_agents import AsyncLangChain, LangChain, OpenAIAgents, PydanticAI, ScriptedChat
from harness.logins import Calendar, Provider, Site, link_of
from harness.logins.site import config, tool
from toolyard import APIError, ApprovalRequired, AsyncToolyard, Toolyard
from toolyard.langchain import ToolyardMiddleware
from toolyard.langgraph import ToolyardNode

USER = "zoë"
CONTEXT = {"user_id": USER}
THREAD = {"configurable": {"thread_id": "t"}}


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with contextlib.closing(Provider(tmp_path_factory.mktemp("issuer"))) as running:
        yield running


@pytest.fixture
def site(serve, provider):
    provider.reset()
    with contextlib.closing(Calendar(provider)) as calendar:
        gated = {"cancel": tool("POST", approval=True)}
        site = Site(serve, config(provider.url, calendar.url, f"{calendar.url}/connected", tools=gated))
        provider.register(site.server)
        yield site


@pytest.fixture
def yard(site):
    with Toolyard(site.server.url, api_key="") as yard:
        yield yard


class User(list):
    """Logs in by each link that they are shown, a moment later, so that the client has to wait."""

    def __init__(self, site, pool):
        self._site, self._pool = site, pool

    def log_in(self, link):
        self._site.log_in(USER, link, "zoe")

    def __call__(self, pending):
        self.append(self._pool.submit(self.log_in, pending["url"]))


@pytest.fixture
def user(site):
    with ThreadPoolExecutor(1) as pool:
        yield (user := User(site, pool))
    for login in user:
        login.result()


def both():
    return [call("whoami"), call("book")]


def contents(batch):
    return [message["content"] for message in batch["messages"]]


def test_connections_are_started_confirmed_listed_and_revoked(site, yard):
    code = site.come_back(yard.connections.start("calendar", user=USER)["url"])["code"]
    connection = yard.connections.confirm(code, user=USER)
    assert list(yard.connections.list()) == [connection]
    assert list(yard.connections.list(user="bob")) == []
    with pytest.raises(APIError, match="not_found"):
        yard.connections.confirm(code, user=USER)
    for _ in range(2):
        yard.connections.revoke("calendar", user=USER)
    assert site.connected() == []


def test_by_default_the_batch_is_given_back_with_its_link(yard, user):
    batch = yard.execute(tool_calls=both(), context=CONTEXT, ask=pytest.fail)
    assert link_of(yard.batches.wait(batch["id"], through_approvals=True)) == link_of(batch)
    with pytest.raises(ApprovalRequired, match="to log in") as raised:
        yard.tools.call("whoami", context=CONTEXT)
    assert link_of(raised.value.batch) not in str(raised.value)
    with pytest.raises(TimeoutError):
        yard.batches.wait(batch["id"], on_authorization=lambda _: None, timeout=0.1)

    assert contents(yard.batches.wait(batch["id"], on_authorization=user)) == ["zoe", "zoe"]
    assert len(user) == 1


def test_the_async_client_awaits_the_handler(site, user):
    async def show(pending):
        user(pending)

    async def run():
        async with AsyncToolyard(site.server.url, api_key="") as yard:
            return await yard.execute(tool_calls=both(), context=CONTEXT, on_authorization=show)

    assert (contents(asyncio.run(run())), len(user)) == (["zoe", "zoe"], 1)


def test_a_replaced_link_is_shown_and_a_refusal_ends_the_wait(site, yard):
    def forward(link):
        assert site.confirm(site.come_back(link, "bob")["code"], "bob").status_code == 403

    reactions = [forward, lambda link: site.come_back(link, answer="refuse")]
    batch = yard.execute(
        tool_calls=both(), context=CONTEXT, on_authorization=lambda login: reactions.pop(0)(login["url"])
    )
    assert [each["error"]["code"] for each in batch["calls"]] == ["rejected"] * 2


def test_a_batch_that_also_needs_the_caller_is_given_back(yard):
    shown = []
    batch = yard.execute(
        tool_calls=[call("whoami"), call("cancel")], context=CONTEXT, on_authorization=shown.append
    )
    assert sorted(each["kind"] for each in batch["pending"]) == ["approval", "authorization"]
    assert [each["source"] for each in shown] == ["calendar"]


def test_a_threads_loop_goes_on_after_an_approval_and_a_login(yard, user):
    thread, turns, requests = yard.thread("t"), [[call("cancel")], []], []

    def model(request):
        requests.append(request)
        return {"type": "ai", "content": "Fine.", "tool_calls": turns.pop(0)}

    thread.add_messages(["Cancel it."])
    assert thread.run(model, context=CONTEXT, ask=lambda _: True, on_authorization=user)["next"] == "end"
    assert "zoe" in str(requests) and "/oauth/" not in str(requests)


@pytest.mark.parametrize("framework", [LangChain, AsyncLangChain, OpenAIAgents, PydanticAI])
def test_an_adapter_shows_the_link_and_waits(yard, user, framework, caplog):
    agent = framework(yard, [both()], context=CONTEXT, on_authorization=user)
    assert agent.start("Who am I?") == []
    assert ([text for _, text in agent.seen], len(user)) == (["zoe", "zoe"], 1)
    assert "waits" not in caplog.text


def test_an_approved_call_may_then_need_a_login(yard, user):
    cancel = call("cancel")
    agent = PydanticAI(yard, [[cancel]], context=CONTEXT, on_authorization=user)
    assert agent.start("Cancel it.") == [cancel["id"]]
    assert (agent.resume({cancel["id"]: True}), agent.seen) == ([], [(cancel["id"], "zoe")])


def test_an_adapter_that_can_neither_show_nor_pause_says_so(yard, user, caplog):
    agent = OpenAIAgents(yard, [both()], context=CONTEXT)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(agent.start, "Who am I?")
        try:
            wait_for(lambda: "Give `on_authorization`" in caplog.text)
        finally:
            user.log_in(None)
        assert running.result() == []
    assert [text for _, text in agent.seen] == ["zoe", "zoe"]
    assert "/oauth/" not in caplog.text


def node_graph(yard):
    node = ToolyardNode(yard.url, api_key="", context=CONTEXT)
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools")
    return graph.compile(checkpointer=InMemorySaver()), asks(*both())


def middleware_graph(yard):
    middleware = [ToolyardMiddleware(yard, context=CONTEXT)]
    return create_agent(
        ScriptedChat(script=[both()]), middleware=middleware, checkpointer=InMemorySaver()
    ), "Hi."


@pytest.mark.parametrize("build", [node_graph, middleware_graph])
def test_a_graph_has_the_link_in_its_interrupt(yard, user, build):
    graph, first = build(yard)

    def resume(state):
        return graph.invoke(
            Command(resume={each.id: {"answers": []} for each in state["__interrupt__"]}), THREAD
        )

    too_early = resume(graph.invoke({"messages": [first]}, THREAD))
    links = [pending["url"] for each in too_early["__interrupt__"] for pending in each.value["pending"]]
    user.log_in(links[0])
    done = resume(too_early)
    assert "__interrupt__" not in done
    assert [each.content for each in done["messages"] if each.type == "tool"] == ["zoe", "zoe"]
    assert "/oauth/" not in str(done["messages"])


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = npm.project(tmp_path_factory.mktemp("project"))
    return shutil.copy(Path(__file__).with_name("logins.mjs"), folder)


@pytest.fixture
def typescript(project, site, user):
    """What a step printed, last of all its result. The user logs in at each link or warning."""

    def run(*step):
        command, lines = ["timeout", "60", npm.node_22(), project, site.server.url, *step], []
        with subprocess.Popen(command, stdout=subprocess.PIPE, encoding="utf-8") as process:
            for line in map(json.loads, process.stdout):
                lines.append(line)
                if "result" not in line:
                    user.log_in(line.get("link"))
        assert process.returncode == 0
        return lines

    return run


@pytest.mark.parametrize("step", ["execute", "wait", "run", "adapter"])
def test_typescript_shows_the_link_once_and_waits(typescript, step):
    shown, ended = typescript(step)
    assert "/oauth/" in shown["link"]
    assert ended["result"] == ["zoe", "zoe"]


def test_the_typescript_adapter_says_so_when_it_cannot_show_the_link(typescript):
    warned, ended = typescript("unaided")
    assert "Give `onAuthorization`" in warned["warning"] and "/oauth/" not in warned["warning"]
    assert ended["result"] == ["zoe", "zoe"]


def test_typescript_starts_confirms_lists_and_revokes_a_connection(typescript, site):
    [started] = typescript("start")
    [listed] = typescript("confirm", site.come_back(started["result"]["url"])["code"])
    assert (listed["result"]["user"], site.connected()) == (USER, [])
