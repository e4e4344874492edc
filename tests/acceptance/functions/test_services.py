"""Functions in the user's own service."""

import asyncio
import concurrent.futures
import contextlib
import itertools
import json
import re
import threading
from typing import Annotated

import httpx
import pytest
import uvicorn
from fastapi import FastAPI, Request
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.responses import PlainTextResponse, StreamingResponse
from langchain_core.tools import tool as langchain_tool
from langgraph.prebuilt import InjectedStore
from langgraph.store.base import BaseStore

import toolyard
from harness import ROOT, call, free_port, functions, wait_for
from harness.durability import contents, waiting
from harness.durability.waiting import decide, kinds, read, waits
from harness.functions import KEY, result, service_config
from toolyard import Runtime, tool

OTHERS = {
    "tools": {
        "double": {"description": "Double.", "params": {"n": "integer"}, "script": "return args.n * 2"},
        "broken": {"description": "Fail.", "content": "no"},
    }
}


@pytest.fixture(params=["python-service", "node-service"])
def start(request, node_project):
    folder = functions.new_folder(node_project)
    with contextlib.ExitStack() as running:
        yield lambda port=None: running.enter_context(functions.service(request.param, folder, port))


@contextlib.contextmanager
def hosting(app):
    server = uvicorn.Server(uvicorn.Config(app, port=free_port(), log_level="warning"))
    thread = threading.Thread(target=server.run, daemon=True)
    thread.start()
    wait_for(lambda: server.started)
    yield f"http://127.0.0.1:{server.config.port}"
    server.should_exit = server.force_exit = True
    thread.join()


@contextlib.contextmanager
def balancer(urls):
    """Gives each new connection to the next replica."""
    ports, loop = itertools.cycle(httpx.URL(url).port for url in urls), asyncio.new_event_loop()

    async def pipe(reader, writer):
        with contextlib.suppress(OSError), contextlib.closing(writer):
            while data := await reader.read(1 << 16):
                writer.write(data)

    async def join(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", next(ports))
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    server = loop.run_until_complete(asyncio.start_server(join, "127.0.0.1", 0))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    loop.call_soon_threadsafe(server.close)


def names(server):
    return {each["name"] for each in server.http.get("/v1/tools").json()["tools"]}


def test_without_the_key_nothing_runs_and_the_servers_log_says_what_to_check(start, serve):
    url, _ = start()
    frame = {"id": "1", "call": {"tool": "add", "args": {"a": 1}, "call_id": "c", "context": {}}}
    for header in ("", "Bearer", f"Bearer {KEY}x", KEY):
        assert (
            httpx.post(url, json=frame, headers={"Authorization": header}, trust_env=False).status_code == 401
        )
    for body in (b"", b"[]", b"{}", b"\xff"):
        sent = httpx.post(url, content=body, headers={"Authorization": f"Bearer {KEY}"}, trust_env=False)
        assert sent.status_code == 400
    server = serve(OTHERS | service_config(url, key="wrong"))
    assert names(server) == {"double", "broken"} and "Authorization: Bearer" in server.log


def test_a_service_that_starts_after_the_server_is_picked_up(start, serve):
    port = free_port()
    server = serve(OTHERS | service_config(f"http://127.0.0.1:{port}"))
    assert "add" not in names(server)
    start(port)
    wait_for(lambda: "add" in names(server))
    assert result(server.run(call("add", a=1))) == 11


def test_requests_are_answered_with_several_replicas_on_both_sides(start, serve, postgres, tmp_path):
    with balancer([start()[0] for _ in range(3)]) as url:
        config, database = OTHERS | service_config(url), postgres.new_database()
        servers = [serve(config, folder=tmp_path / name, database=database) for name in "ab"]
        for server in servers * 2:
            batch = server.execute(*(call("look") for _ in range(10)), thread="t")
            assert {each["status"] for each in batch["calls"]} == {"success"}
            assert result(server.run(call("relay", name="double")))[0] == [2, 4, 6]


def test_a_service_that_dies_during_a_write_leaves_it_unknown_and_one_that_is_down_leaves_it_undone(
    start, serve
):
    url, process = start()
    config = OTHERS | service_config(url)
    config["toolkits"]["shop"]["overrides"] = {"dawdle": {"effect": "write", "timeout": "60s"}}
    server = serve(config)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        running = threads.submit(server.run, call("dawdle", key="k"))
        assert not concurrent.futures.wait([running], timeout=2).done
        process.kill()
        assert running.result()["error"]["code"] == "outcome_unknown"
    assert server.run(call("dawdle", key="k"))["error"]["retryable"]


def test_it_mounts_in_an_application_behind_its_middleware_and_runs_on_its_loop(serve):
    loops = []

    @tool(uses=["double"])
    async def relay(rt: Runtime) -> int:
        """Relay."""
        loops.append(asyncio.get_running_loop())
        return await rt.call("double", {"n": 4})

    app = FastAPI()
    app.add_middleware(GZipMiddleware)
    app.mount("/tools", toolyard.asgi([relay], key=KEY))

    @app.get("/")
    async def note_loop():
        loops.append(asyncio.get_running_loop())

    with hosting(app) as url:
        httpx.get(url, trust_env=False)
        assert result(serve(OTHERS | service_config(f"{url}/tools")).run(call("relay"))) == 8
    assert loops[0] is loops[1]


def test_what_a_framework_or_a_proxy_refuses_shows_no_page_and_hangs_nothing(serve):
    @tool(uses=["long"])
    def relay(text: str, rt: Runtime) -> str:
        """Relay."""
        return rt.call("long")

    @langchain_tool
    async def blocks(store: Annotated[BaseStore, InjectedStore()]) -> None:
        """Use the blocking store on the loop."""
        store.get(("a",), "b")

    service = toolyard.asgi([relay, blocks], key=KEY)

    async def strict(scope, receive, send):
        is_long = int(dict(scope.get("headers", [])).get(b"content-length", 0)) > 1000
        await (PlainTextResponse("at readStream (raw-body.js)", 413) if is_long else service)(
            scope, receive, send
        )

    with hosting(strict) as url:
        server = serve(
            {"tools": {"long": {"description": "Long.", "content": "x" * 2000}}} | service_config(url)
        )
        assert server.run(call("relay", text="x" * 2000))["content"] == "ERROR: HTTP 413 Payload Too Large"
        assert server.run(call("relay", text=""))["error"]["code"] == "too_large"
        assert "Await the async method" in server.run(call("blocks"))["content"]


def test_a_key_is_required():
    with pytest.raises(ValueError, match="needs a key"):
        toolyard.asgi([], key=" ")


def test_a_host_written_from_the_protocols_page_alone_is_served(serve):
    page = (ROOT / "docs/protocols.md").read_text()
    said = [json.loads(line) for line in re.findall(r"^(?:host|server): +(.*)", page, re.M)]
    _, tools, called, request, reply, ending = said
    app, replies, received = FastAPI(), asyncio.Queue(), []

    @app.post("/")
    async def host(posted: Request):
        frame = await posted.json()
        received.append(frame | {"id": "b"})

        async def lines():
            if "reply" in frame:
                replies.put_nowait(None)
            for answer in [tools] if "describe" in frame else [request, ending] if "call" in frame else []:
                if answer is ending:
                    await replies.get()
                yield json.dumps(answer | {"id": frame["id"]}) + "\n"

        return StreamingResponse(lines())

    price = {"description": "Price.", "params": {"sku": "string"}, "script": "return 4"}
    with hosting(app) as url:
        server = serve({"tools": {"price": price}} | service_config(url))
        assert result(server.run({"id": "c1", "name": "total", "args": {}})) == 4
    assert received[-2:] == [called, reply]


@pytest.mark.parametrize("language", ["python", "node"])
@pytest.mark.parametrize("restarts", [False, True], ids=["service", "both"])
def test_a_durable_function_waits_for_its_service_to_come_back(node_project, serve, language, restarts):
    folder, port = functions.new_folder(node_project), free_port()
    others = {name: {"description": "Other.", "content": "1"} for name in ("double", "triple", "broken")}
    with functions.service(f"{language}-service", folder, port) as (url, _):
        server = serve(functions.service_config(url) | {"tools": others})
        batch = waits(server, call("interview", key="k"))
    if restarts:
        server.kill()
        server.start()
    assert kinds(waiting.answer(server, batch, {"result": "Late"}).json()) == ["timer"]
    with functions.service(f"{language}-service", folder, port):
        gated = wait_for(lambda: kinds(now := read(server, batch)) == ["approval"] and now, 60)
        assert contents(decide(server, gated).json())[0].startswith('[1,"Late",[]]')
