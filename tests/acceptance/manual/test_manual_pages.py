"""Every fenced block of docs/ is run, checked or exempt for a reason.

A block is named "page: words", by words that no other block of its page has. A new `yaml` block is checked
unasked, and may need an entry in AROUND. Any other needs a row in a table, a test with `@shows`, or an
exemption.
"""

import ast
import asyncio
import base64
import contextlib
import json
import os
import re
import socket
import sqlite3
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import anthropic
import openai
import pytest
import uvicorn
import yaml
from fastapi import FastAPI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

import toolyard
from harness import BINARY, ROOT, call, cli, free_port, npm, wait_for
from harness.console import PRINTED_ADDRESS, blocks, copy_of, shell
from harness.formats_model import MockModel
from harness.functions import write
from harness.functions_agents import ScriptedChat
from harness.logins import Calendar, Provider, Site
from harness.logins.site import config as login_config
from harness.mcp_mock import McpMock, tool

PAGES = {page.stem: blocks(page) for page in sorted(ROOT.glob("docs/*.md"))}

# These name every block that has the words. A reason that has `::` is the test that runs them.
EXEMPT = {
    "is a diagram": ["architecture: stateDiagram", "observability: └─"],
    "is a benchmark": ["performance: bench/", "guarantees: bench/", "sandboxes: bench/", "store: bench/"],
    "runs cargo, or the tests themselves": ["architecture: cargo run", "guarantees: _FAULTS="],
    "needs Docker or a cluster": ["operations: docker ", "operations: frontend public", "kubernetes: helm"],
    "manual/test_manual_tutorial.py::test_the_tutorial_prints": ["tutorial: "],
    "functions/test_packages.py::test_the_wheels_run": ["functions: pip install"],
    "functions/test_packages.py::test_the_npm_packages_run_the_manuals": ["functions: await local("],
    "functions/test_services.py::test_a_host_written_from_the_protocols_page": ["protocols: host: "],
    "operations/test_runbook.py::test_the_documented_roles": ["operations: create role"],
}


def matching(name):
    page, words = name.split(": ", 1)
    return [(page, block) for block in PAGES[page] if words in block.text]


def text(name):
    found = matching(name)
    assert len(found) == 1, f"{len(found)} blocks match {name!r}"
    return found[0][1].text


EXEMPTED = {found for names in EXEMPT.values() for name in names for found in matching(name)}
CONFIGS = {
    f"{page}-{number}": (page, block)
    for page, found in PAGES.items()
    for number, block in enumerate(found)
    if block.language == "yaml" and (page, block) not in EXEMPTED
}
SHOWN = []


def shows(*names):
    """Gives the test these blocks' texts as `shown`, and counts them as run."""
    SHOWN.extend(names)
    return pytest.mark.parametrize("shown", [names], indirect=True, ids=[names[0].split(":")[0]])


@pytest.fixture
def shown(request):
    return [text(name) for name in request.param]


def test_every_block_is_run_checked_or_exempt():
    for page, found in PAGES.items():
        fences = re.findall(r"^[ >]*(?:```|~~~)", (ROOT / f"docs/{page}.md").read_text("utf-8"), re.M)
        assert len(fences) == 2 * len(found), f"{page}.md has a fence that `blocks` cannot read"
    known = EXEMPTED | set(CONFIGS.values()) | {found for name in SHOWN for found in matching(name)}
    assert [(page, block) for page in PAGES for block in PAGES[page] if (page, block) not in known] == []


def test_no_exemption_or_surrounding_is_stale():
    for reason, names in EXEMPT.items():
        assert all(map(matching, names)), names
        if "::" in reason:
            file, test = reason.split("::")
            assert f"def {test}" in (ROOT / "tests/acceptance" / file).read_text("utf-8")
    assert all(map(text, AROUND))


def has(whole, part):
    """The manual leaves some fields out, and its ids and times are those of another run."""
    if isinstance(part, dict):
        varies = re.compile(r"timestamp|request_id|batch|batch_id|.*_(ms|us|at)").fullmatch
        return isinstance(whole, dict) and all(
            key in whole and (varies(key) or str(value).startswith("b_") or has(whole[key], value))
            for key, value in part.items()
        )
    if isinstance(part, list):
        return isinstance(whole, list) and len(whole) == len(part) and all(map(has, whole, part))
    return whole == part


def contents(batch):
    return [message["content"] for message in batch["messages"]]


# Configs

KEY = "a-key-of-the-manual-0123456789"
VARIABLES = (
    {
        "API_KEY": KEY,
        "OFFICE_KEY": f"office-{KEY}",
        "SHOP_URL": "sqlite://shop.db",
        "HOOK_SECRET": "whsec_c2VjcmV0",
        "TOKEN_KEY": base64.b64encode(bytes(range(32))).decode(),
        "BILLING_URL": "https://billing.example.com",
        "HELPDESK_URL": "postgres://reader@db.example.com/helpdesk",
    }
    | dict.fromkeys(
        ["TOOLS_KEY", "TRACKER_TOKEN", "WEATHER_KEY", "SHOP_TOKEN", "BILLING_TOKEN", "OPENAI_API_KEY"], KEY
    )
    | dict.fromkeys(["BILLING_SECRET", "CALENDAR_SECRET"], KEY)
)


def stubs(*names):
    return {"tools": {name: {"description": "A stand-in.", "content": "Done."} for name in names}}


def script(body, params=None, **options):
    return {"description": "A stand-in.", "params": params or {}, "script": body, **options}


def document(path, **operation):
    operation = {"responses": {"200": {"description": "Done."}}, **operation}
    return {
        "openapi": "3.0.3",
        "info": {"title": "API", "version": "1"},
        "paths": {path: {"post": operation}},
    }


SHOP = {"sources": {"shop": {"kind": "sql", "url": "sqlite://shop.db"}}}
WORK = {"sources": {"work": {"kind": "files", "root": "data/work", "per": "thread"}}}
GITHUB = {"sources": {"github_api": {"kind": "http", "base_url": "https://github.example.com"}}}
HELP = {"sources": {"help": {"kind": "http", "base_url": "https://help.example.com"}}}
# What a config takes for granted: another block, or what its reader would have.
AROUND = {
    "access: back-office": [stubs("add", "my_orders")],
    "access: runtime_tools": [SHOP, stubs("add")],
    "catalogue: finder": [GITHUB],
    "catalogue: kind: skills": [WORK],
    "catalogue: computed": [HELP, stubs("list_sections")],
    "code: kind: code": [
        stubs("get_order", "issue"),
        {"toolsets": {"shop": ["get_order"], "github": ["issue"]}},
    ],
    "code: kind: kernel": [WORK],
    "oauth: kind: mcp": ["oauth: authorize_url"],
    "openapi-import: since": ["openapi-import: base_url"],
    "routing: toolsets": [stubs("get_order", "recall", "files", "refund")],
    "sources: find_orders": ["sources: quota"],
    "sources: get_invoice": ["sources: quota"],
    "sources: attach_receipt": ["sources: quota"],
    "tools: get_order": [SHOP],
    "tools: count_orders": [SHOP],
}
FILES = {
    "github.json": json.dumps(document("/issues", operationId="create_issue", summary="Open an issue")),
    "skills/refunds/SKILL.md": "---\nname: refunds\ndescription: How to refund an order.\n---\nAsk why.\n",
    "tools/more.yaml": "tools: {}",
    "shop_tools.py": (ROOT / "examples/functions/shop_tools.py").read_text("utf-8"),
    "weather_server.py": """
        import json, sys
        about = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}},
                 "serverInfo": {"name": "weather", "version": "1"}}
        tools = [{"name": "forecast", "description": "Forecast.", "inputSchema": {"type": "object"}}]
        results = {"initialize": about, "tools/list": {"tools": tools}}
        for asked in map(json.loads, sys.stdin):
            if "id" in asked:
                unknown = {"error": {"code": -32601, "message": "Unknown."}}
                answer = {"result": results[asked["method"]]} if asked["method"] in results else unknown
                print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], **answer}), flush=True)
        """,
}


def merged(*configs):
    if not all(isinstance(each, dict) for each in configs):
        return configs[-1]
    keys = dict.fromkeys(key for each in configs for key in each)
    return {key: merged(*(each[key] for each in configs if key in each)) for key in keys}


def whole(*parts):
    """One config from blocks' names and dicts."""
    return merged(*(yaml.safe_load(text(part)) if isinstance(part, str) else part for part in parts))


@contextlib.contextmanager
def hosting(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def at_home(postgres):
    """Points every address in a text at a stand-in on loopback."""
    app = FastAPI()

    @app.get("/items", operation_id="search")
    @app.put("/items", operation_id="put_item")
    @app.delete("/items", operation_id="delete_item")
    def items(shelf: str, since: int = 0):
        """Work on a shelf's items."""

    app.mount("/tools", toolyard.asgi([items], key=KEY))
    with hosting(app) as url, McpMock(tool("search"), tool("close_issue")) as tracker:

        def rewrite(config):
            config = re.sub(r"https?://[\w.:-]+", url, config).replace(f"{url}/mcp", tracker.url)
            return re.sub(r"postgres://[\w@./:-]+", postgres.url(), config)

        yield rewrite


@pytest.fixture
def settle(at_home, tmp_path):
    """Writes a config among the files that the manual names, and gives the variables that it needs."""

    def settle(config):
        config = config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False)
        write(tmp_path, FILES | {"toolyard.yaml": at_home(config)})
        (tmp_path / ".venv").symlink_to(sys.prefix)
        with contextlib.closing(sqlite3.connect(tmp_path / "shop.db")) as shop:
            shop.executescript("""
                create table orders (id, customer, status, cents);
                insert into orders values (1, 'u7', 'open', 400), (2, 'u8', 'shipped', 250);
            """)
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
        return {name: at_home(value) for name, value in VARIABLES.items()} | {"PATH": path}

    return settle


@pytest.mark.parametrize("name", CONFIGS)
def test_a_config_passes_check_and_its_own_examples(name, settle, tmp_path):
    config = CONFIGS[name][1].text
    # In braces, a comma ends a plain value, and the rest of it becomes a key with no value.
    assert not re.search(r'"[^"]* [^"]*": null', json.dumps(yaml.safe_load(config))), "quote this value"
    around = [whole(*parts, key) for key, parts in AROUND.items() if CONFIGS[name] in matching(key)]
    env = settle(around[0] if around else config)
    checked = cli("check", cwd=tmp_path, env=env)
    assert checked.returncode == 0 and " 0 warnings" in checked.stdout, checked.stdout + checked.stderr
    if "examples:" in config:
        tested = cli("test", cwd=tmp_path, env=env)
        assert re.search(r"^[1-9]\d* passed, 0 failed", tested.stdout, re.M), tested.stdout + tested.stderr


# Commands

# Left alone, curl exits with 0 on a refusal, and does not end its line.
CURL = 'curl() { command curl --fail-with-body "$@" && echo; }\n'
FAILED = f"""curl localhost:8080/v1/threads/t/execute -d '{{"tool_calls": [{json.dumps(call("add"))}]}}'"""


def saying(*said):
    return {"messages": [{"content": each} for each in said]}


# A config, then commands with what each of their requests answers. Any may be a block's name.
SESSIONS = {
    "access-user": (
        ["access: back-office", stubs("add", "my_orders")],
        [("access: Toolyard-User", {"batches": []})],
    ),
    "access-tool": (
        [
            "access: runtime_tools",
            SHOP,
            stubs("add"),
            {"auth": {"keys": [{"name": "admin", "key": KEY, "scopes": ["admin", "execute"]}]}},
        ],
        [
            ("access: -X PUT", {"name": "count_orders"}),
            (
                f"curl -H 'Authorization: Bearer {KEY}' localhost:8080/v1/tools/count_orders -d {{}}",
                {"content": '{"orders":2}'},
            ),
        ],
    ),
    "api": (
        ["api: description: Add"],
        [
            ("api: Idempotency-Key", 'api: "format": "langchain"'),
            ("curl localhost:8080/v1/threads/t1/history | jq -c .history[0]", "api: messages_added"),
            ("""curl localhost:8080/v1/tools/set_priority -d '{"priority": "high"}'""", "errors: retryable"),
            (
                """command curl -X PATCH localhost:8080/v1/threads/t1/state \
                -d '{"update": {"priority": "normal"}, "expected_version": 0}'""",
                "errors: version_mismatch",
            ),
        ],
    ),
    "approvals": (
        ["approvals: approval:"],
        [
            ("approvals: /execute", {"next": "approval", "pending": [{"args": {"amount": 250}}]}),
            (
                "approvals: /decisions",
                saying('Refunded 200.\n[A person edited this call. Its arguments were {"amount":200}]'),
            ),
        ],
    ),
    "catalogue": (
        ["catalogue: finder", GITHUB],
        [("catalogue: tool-search", {"tools": [{"name": "create_issue"}]})],
    ),
    "history": (
        ["api: description: Add"],
        [
            (FAILED, {"calls": [{"status": "error"}]}),
            ("history: curl", {"calls": [{"name": "add"}]}, {"tools": [{"name": "add", "errors": 1}]}),
        ],
    ),
    "operations": (
        ["api: description: Add"],
        [
            (
                """curl -X PUT localhost:8080/v1/store/items \
                -d '{"namespace": ["memories", "ann"], "key": "k", "value": {}}'""",
                {"key": "k"},
            ),
            ("operations: -X DELETE",),
            ("""curl localhost:8080/v1/store/search -d '{"namespace": ["memories"]}'""", {"items": []}),
        ],
    ),
    "routing": (
        ["routing: start:"],
        [
            (
                "routing: curl",
                {"version": 1},
                {"agent": "greeting", "request": {"tools": [{"type": "function"}]}},
            )
        ],
    ),
    "state": (
        ["state: reducer: sum"],
        [("state: curl", {"changed": {"basket": ["tea", "jam"], "total": 7}})],
    ),
    "store": (
        [{"tools": {}}],
        [("store: curl", {"key": "drink"}, {"value": {"cups": 3}}, {"items": [{"key": "drink"}]})],
    ),
    "toolkits": (["toolkits: export_to"], [("toolkits: curl", {"calls": [{"status": "success"}] * 3}, 650)]),
    "waiting": (
        ["waiting: client: true"],
        [("waiting: /execute", 'waiting: "next": "pending"'), ("waiting: /answers", 'waiting: "completed"')],
    ),
}


def is_name(value):
    return isinstance(value, str) and value.split(": ")[0] in PAGES


SHOWN += [each for _, steps in SESSIONS.values() for step in steps for each in step if is_name(each)]


@pytest.mark.parametrize("name", SESSIONS)
def test_commands_get_the_answers_that_their_page_gives(name, settle, serve, tmp_path):
    parts, steps = SESSIONS[name]
    server = serve(env=settle(whole(*parts)))
    variables = f"OFFICE_KEY={VARIABLES['OFFICE_KEY']} TOOLYARD_API_KEY={KEY}\n"
    for command, *expected in steps:
        command = text(command) if is_name(command) else command
        printed = shell(CURL + variables + command, cwd=tmp_path, server=server)
        answers = [json.loads(line) for line in printed.splitlines() if line]
        assert has(answers, [json.loads(text(each)) if is_name(each) else each for each in expected]), printed
        variables += "".join(f"BATCH={each['id']}\n" for each in answers[:1] if "id" in each)


@shows("cli: toolyard call", "cli: toolyard test", "api: $ curl")
def test_transcripts_are_what_the_starter_prints(shown, serve, tmp_path):
    server = serve(folder=copy_of("config", tmp_path))
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(shown), re.M)
    assert len(steps) >= len(shown)
    for command, said in steps:
        printed = shell(CURL + command, cwd=tmp_path, server=server)
        assert has(json.loads(printed), json.loads(said)) if command.startswith("curl") else printed == said


@shows("access: toolyard serve &")
def test_one_variable_turns_auth_on(shown, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    before = f"export TOOLYARD_LISTEN={address}; trap 'kill $!; wait' EXIT\n"
    before += 'toolyard() { exec toolyard "$@" >&2; }\n'
    after = "command curl localhost:8080/v1/tools"
    server = SimpleNamespace(url=f"http://{address}")
    printed = shell(CURL + before + shown[0] + after, cwd=tmp_path, server=server)
    with_key, without = map(json.loads, printed.splitlines())
    assert "add" in [each["name"] for each in with_key["tools"]] and without["status"] == 401


# What the server says


@shows("configuration: timout", "openapi-import: was not imported")
def test_check_reports_mistakes_in_the_words_shown(shown, settle, tmp_path):
    settle(
        merged(
            GITHUB, {"toolkits": {"shop": {"kind": "openapi", "source": "github_api", "spec": "api.json"}}}
        )
    )
    form = {
        "type": "object",
        "required": ["photo"],
        "properties": {"photo": {"type": "string", "format": "binary"}},
    }
    body = {"required": True, "content": {"multipart/form-data": {"schema": form}}}
    api = document("/photos", operationId="upload_photo", requestBody=body)
    api["paths"] |= document("/items", operationId="put_item")["paths"]
    typo = "tools:\n  greet:\n    description: Greet.\n    content: Hello.\n    timout: 1s\n"
    for files, said in [({"api.json": json.dumps(api)}, shown[1]), ({"toolyard.yaml": typo}, shown[0])]:
        checked = cli("check", cwd=write(tmp_path, files))
        assert said in checked.stdout + checked.stderr


@shows("tools: ERROR:", "state: ERROR:", "formats: repairs", "protocols: miles")
def test_models_and_commands_read_the_words_shown(shown, serve):
    invalid, conflict, repairs, line = shown
    params = {
        "count": {"type": "integer", "maximum": 10},
        "speed": {"type": "string", "enum": ["normal", "urgent"]},
        "wrap": {"type": "boolean", "default": False},
    }
    tools = {
        "order": script("return 1", params),
        "paint": script("return 'Done.'", {"colour": "string"}, update={"colour": "{{ args.colour }}"}),
        "convert": {"description": "Echo.", "params": {"miles": "integer"}, "command": {"run": ["cat"]}},
    }
    server = serve(whole("api: description: Add", {"tools": tools}))
    assert server.run(call("order", count=11, speed="warp", wrapp=True))["content"] == invalid.strip()
    assert (
        contents(server.execute(call("paint", colour="red"), call("paint", colour="blue")))[1]
        == conflict.strip()
    )
    sloppy = {"name": "functions.add", "arguments": '```json\n{"a": "2", "b": 3.0}\n```'}
    entry = server.run({"id": "c1", "type": "function", "function": sloppy})
    assert has(entry, json.loads(f"{{{repairs}}}")), entry
    assert json.loads(server.run(call("convert", miles=3) | {"id": "c1"})["content"]) == json.loads(line)


@shows("observability: toolyard::audit", "history: p50_ms")
def test_the_log_and_the_statistics_have_the_fields_shown(shown, serve):
    server = serve(stubs("get_order"))
    server.execute(call("get_order") | {"id": "c"}, thread="t")
    line = wait_for(lambda: re.search(r'.*"message":"call".*\n', server.log))[0]
    assert has(json.loads(line), json.loads(shown[0])), line
    [said] = json.loads(shown[1].replace(", ...", ""))["tools"]
    assert said.keys() <= server.http.get("/v1/calls/stats").json()["tools"][0].keys()


@shows("sources: CREATE ROLE", "sources: CREATE POLICY", "sources: HELPDESK_URL")
def test_the_role_and_the_policy_show_a_user_only_their_own_rows(shown, serve, postgres):
    role, policy, config = shown
    database = postgres.new_database()
    tables = (
        "create table customers (); create table orders (); create table tickets as select 'ann' as owner;"
    )
    # Roles belong to the cluster, which other tests share.
    setup = f"{tables}{role}{policy} grant select on tickets to reader".replace("reader", "manual_reader")
    postgres.sql(database, setup)
    env = {"HELPDESK_URL": database.replace("postgres@", "manual_reader@")}
    server = serve(config + "toolkits: {sql: {kind: sql, source: helpdesk}}", env=env)
    for user in ("ann", "bob"):
        entry = server.run(call("sql_query", query="select owner from tickets"), context={"user": user})
        assert entry["status"] == "success" and ("ann" in entry["content"]) == (user == "ann"), entry


# Programs


def run(code, server=None, /, **names):
    """The names that a Python block leaves, when it is given these."""
    code = PRINTED_ADDRESS.sub(server.url, code) if server else code
    assert not PRINTED_ADDRESS.search(code)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    if waiting := eval(compile(code, "<manual>", "exec", flags, dont_inherit=True), names):
        asyncio.run(waiting)
    return SimpleNamespace(**names)


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("TOOLYARD_URL", "TOOLYARD_API_KEY", "DATABASE_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("TOOLYARD_BIN", str(BINARY))
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


@pytest.fixture(scope="module")
def server(serve_module):
    tools = {
        "count": script("rt.emit('halfway'); return 2"),
        "picture": {
            "description": "Draw.",
            "script": f"return rt.result({{blocks: [{json.dumps(IMAGE)}]}})",
        },
    }
    pages = ["api: description: Add", "approvals: approval:", "waiting: client: true"]
    return serve_module(whole(*pages, WORK, {"tools": tools}))


@pytest.fixture
def yard(server):
    with toolyard.Toolyard(server.url) as yard:
        yield yard


@pytest.fixture
def model():
    with contextlib.closing(MockModel()) as model:
        yield model


def asks(*calls):
    return {"type": "ai", "content": "", "tool_calls": list(calls)}


def completion(**message):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", **message}}
    return {"id": "r", "object": "chat.completion", "created": 0, "model": "m", "choices": [choice]}


PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
IMAGE = {"type": "image", "mime_type": "image/png", "base64": PIXEL}
SUM = {"a": 2, "b": 3}
ADDING = completion(
    tool_calls=[{"id": "c1", "type": "function", "function": {"name": "add", "arguments": json.dumps(SUM)}}]
)


@shows("clients: while True", "frameworks: thread.run")
def test_the_openai_loops_give_the_model_its_result_and_end(shown, server, yard, model):
    with openai.OpenAI(base_url=model.url, api_key="dummy") as sdk:
        for code in shown:
            model.script = [ADDING, completion(content="Five.")]
            left = run(code, server, openai=sdk, model="m", messages=[], yard=yard)
            assert (left.batch["next"], model.requests[-1]["messages"][-1]["content"]) == ("end", "5")


@shows("formats: client.messages.create")
def test_the_anthropic_loop_gives_the_model_its_result_and_ends(shown, server, model):
    parts = [{"type": "tool_use", "id": "c1", "name": "add", "input": SUM}, {"type": "text", "text": "Five."}]
    model.script = [{"id": "m", "type": "message", "role": "assistant", "content": [each]} for each in parts]
    with anthropic.Anthropic(base_url=model.url, api_key="dummy") as sdk:
        left = run(shown[0], yard=server.http, client=sdk, model="m", messages=[])
    assert left.answer["next"] == "end"
    assert has(model.requests[-1]["messages"][-1], {"content": [{"tool_use_id": "c1", "content": "5"}]})


@shows("formats: with_bytes")
def test_bedrocks_images_are_decoded(shown, server):
    use = {"toolUse": {"toolUseId": "c1", "name": "picture", "input": {}}}
    response = {"output": {"message": {"role": "assistant", "content": [use]}}, "stopReason": "tool_use"}
    answer = run(shown[0], yard=server.http, response=response, base64=base64).answer
    result = {"toolResult": {"content": [{"image": {"source": {"bytes": base64.b64decode(PIXEL)}}}]}}
    assert has(answer, {"messages": [{"content": [result]}]}), answer


@shows("clients: yard.stream", "clients: def ask", "clients: files.write", "clients: create_autospec")
def test_the_python_client_streams_asks_copies_and_is_mocked(shown, yard, capsys):
    streaming, waiting, files, mocking = shown
    assert contents(run(streaming, yard=yard, message=asks(call("count"))).batch) == ["2"]
    assert capsys.readouterr().out == "count halfway\n"
    message = asks(call("refund", amount=250), call("get_location"))
    batch = run(waiting, yard=yard, message=message, input=lambda _: "y").batch
    assert contents(batch) == ["Refunded 250.", "The user is in Bern."]
    Path("sales.csv").write_text("tea,4\n")
    run(files, yard=yard, Path=Path)
    assert Path("copy.csv").read_text() == "tea,4\n"
    mock = run(mocking, Toolyard=toolyard.Toolyard).yard
    assert (mock.execute(message)["next"], mock.tools.export("openai")) == ("end", [])


@shows("clients: on_authorization")
def test_the_python_client_shows_a_login_and_confirms_it(shown, serve, tmp_path):
    executing, confirming = shown[0].split("\n\n")
    with contextlib.closing(Provider(tmp_path)) as issuer, contextlib.closing(Calendar(issuer)) as calendar:
        site = Site(serve, login_config(issuer.url, calendar.url, f"{calendar.url}/connected"))
        issuer.register(site.server)
        with toolyard.Toolyard(site.server.url) as yard:

            def follow(link):
                run(confirming, yard=yard, code=site.come_back(link, "ann")["code"], signed_in_user="u7")

            assert contents(run(executing, yard=yard, message=asks(call("whoami")), print=follow).batch) == [
                "ann"
            ]


@shows("mcp: from mcp import")
def test_the_mcp_client_calls_a_tool(shown, server):
    assert run(shown[0], server).result.content[0].text == "5"


@shows("langgraph: StateGraph", "langgraph: __interrupt__")
def test_the_graph_pauses_for_an_approval_and_goes_on(shown, server):
    refund = call("refund", amount=250)
    model = ScriptedChat(script=[[refund]])
    graph = run(shown[0], server, model=model).builder.compile(checkpointer=InMemorySaver())
    run(shown[1], graph=graph, config={"configurable": {"thread_id": "graph"}}, Command=Command)
    assert model.seen == [(refund["id"], "Refunded 250.")]


@shows("functions: async def refund", "functions: with toolyard.local", "functions: app.mount")
def test_the_function_runs_in_the_program_and_in_a_service(shown, serve, monkeypatch):
    async def belongs_to(order, user):
        return (order, user) == (1, "u7")

    refund = run(shown[0], orders=SimpleNamespace(belongs_to=belongs_to)).refund
    Path("toolyard.yaml").write_text("tools: {}")
    message = asks(call("refund", order=1, reason="late"))
    batch = run(shown[1], toolyard=toolyard, refund=refund, completion=message).batch
    assert has(batch, {"pending": [{"kind": "approval", "name": "refund"}]}), batch

    monkeypatch.setenv("TOOLS_KEY", KEY)
    with hosting(run(shown[2], app=FastAPI(), toolyard=toolyard, refund=refund, os=os).app) as url:
        config = text("functions: kind: functions").replace("https://shop.example.com", url)
        with toolyard.Toolyard(serve(config, env={"TOOLS_KEY": KEY}).url) as yard:
            message["tool_calls"].append(call("refund", order=2, reason="late"))
            own, other = contents(yard.execute(message, context={"user_id": "u7"}, ask=lambda _: True))
    assert own == "Refunded." and "That is not your order." in other


@shows("functions: toolyard_local")
def test_the_agents_test_passes(shown, toolyard_local):
    def run_my_agent(yard, _):
        assert contents(yard.execute(asks(call("charge", cents=-2400)))) == ['{"id":"ch_1"}']

    Path("toolyard.yaml").write_text(
        yaml.safe_dump({"tools": {"charge": script("throw 1", {"cents": "integer"})}})
    )
    run(shown[0], run_my_agent=run_my_agent).test_a_late_order_is_refunded(toolyard_local)


@shows("durable: @tool", "durable: durable: true")
def test_the_durable_script_and_function_ask_and_then_refund(shown):
    function = run(shown[0], tool=toolyard.tool, Runtime=toolyard.Runtime).refund_all
    config = yaml.safe_load(shown[1])
    for functions, tools in [([], config["tools"]), ([function], {"refund": config["tools"]["refund"]})]:
        Path("toolyard.yaml").write_text(yaml.safe_dump({"tools": tools}))
        with toolyard.local(functions, config="toolyard.yaml") as yard:
            message = asks(call("refund_all", ids=[1, 2]))
            batch = yard.execute(message, ask=lambda pending: pending["kind"] == "approval" or "Late.")
        assert contents(batch) == ['["Refunded 1.","Refunded 2."]']


@shows("durable: rt.callback")
def test_the_callback_gives_what_the_job_posts(shown, serve, model):
    model.script = [{}]
    post = {"source": "farm", "method": "POST", "path": "/", "json": {"notify": "{{ args.notify }}"}}
    tools = {
        "render": script(shown[0], {"scene": "string"}, durable=True, uses=["start_render"]),
        "start_render": {
            "description": "Start.",
            "params": {"scene": "string", "notify": "string"},
            "http": post,
        },
    }
    public = "https://tools.example.com"
    farm = {"kind": "http", "base_url": model.url}
    server = serve({"server": {"public_url": public}, "sources": {"farm": farm}, "tools": tools})
    path = f"/v1/batches/{server.post_calls(call('render', scene='sea')).json()['id']}"
    server.http.post(model.requests[0]["notify"].replace(public, server.url), json={"frames": 24})
    assert wait_for(lambda: contents(server.http.get(path).json())) == ['{"frames":24}']


@shows("code: tools.get_order")
def test_the_models_code_refunds_the_late_orders(shown, serve):
    tools = {
        "get_order": script("return {id: args.id, days_late: args.id - 4}", {"id": "integer"}),
        "refund": script("return 1", {"id": "integer"}, update={"refunds": ["{{ args.id }}"]}),
    }
    around = {"tools": tools, "toolsets": {"shop": ["get_order"], "github": ["refund"]}}
    server = serve(
        whole("code: kind: code", around, {"state": {"channels": {"refunds": {"reducer": "append"}}}})
    )
    batch = server.execute(call("run_code", code=shown[0]))
    assert (contents(batch), batch["changed"]) == (["2"], {"refunds": [8, 9]})


@shows("clients: new Toolyard", "formats: jsonSchema")
def test_the_typescript_client_runs_a_turn_and_the_ai_sdk_reads_its_tools(shown, server, tmp_path):
    program = f"""
        import {{ asSchema, jsonSchema }} from "ai";
        const completion = {json.dumps(ADDING)}, messages = [];
        {PRINTED_ADDRESS.sub(server.url, shown[0])}
        const exported = await yard.tools.export("vercel");
        {shown[1]}
        console.log(JSON.stringify([messages[1], await asSchema(tools.add.inputSchema).jsonSchema]));
    """
    printed = npm.run(npm.node_22(), "--input-type=module", "--eval", program, cwd=npm.project(tmp_path))
    assert has(json.loads(printed), [{"content": "5"}, {"required": ["a", "b"]}]), printed
