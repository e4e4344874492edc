"""The `python` and `node` toolkits: their processes, their sandbox, and edits."""

import concurrent.futures
import http.server
import json
import subprocess
import sys
import threading

import pytest

from harness import ROOT, call, cli, functions, npm, wait_for
from harness.durability import codes
from harness.durability.waiting import decide, waits
from harness.functions import module_config, result, write

PYTHON = """
    import os, subprocess, time, urllib.request, uuid
    from toolyard import tool
    import helper

    BIRTH = uuid.uuid4().hex

    @tool(effect="read")
    def which() -> list[str]:
        "Say which process and which version."
        subprocess.run(["echo", "from a child"])
        return [BIRTH, helper.VERSION]

    def wait(seconds: float) -> str:
        "Wait."
        time.sleep(seconds)
        return BIRTH

    def die() -> None:
        "Die."
        time.sleep(0.5)
        os._exit(9)

    slow_read, slow_write = tool(wait, name="slow_read", effect="read"), tool(wait, name="slow_write")
    hasty = tool(wait, name="hasty", effect="read", timeout="1s")
    die_reading, die_writing = tool(die, name="die_reading", effect="read"), tool(die, name="die_writing")

    @tool(effect="read")
    def read(path: str) -> str:
        "Read."
        return open(path).read()

    @tool
    def save(path: str) -> None:
        "Write."
        open(path, "w").write("saved")

    @tool(effect="read")
    def fetch(url: str) -> int:
        "Fetch."
        return urllib.request.urlopen(url).status
"""
NODE = """
    import {execSync} from "node:child_process";
    import {readFileSync, writeFileSync} from "node:fs";
    import {setTimeout} from "node:timers/promises";
    import {tool} from "toolyard";
    import {VERSION} from "./helper.mjs";

    const BIRTH = crypto.randomUUID();
    const reads = {description: "A tool.", input: {type: "object"}, effect: "read"};
    const make = (run, options) => tool({...reads, run, ...options});
    const wait = ({seconds}) => setTimeout(seconds * 1000, BIRTH);
    const die = () => setTimeout(500).then(() => process.exit(9));
    export default {
      which: make(() => {
        execSync("echo from a child", {stdio: "inherit"});
        Promise.reject("nobody handles this");
        return [BIRTH, VERSION];
      }),
      slow_read: make(wait), slow_write: make(wait, {effect: "write"}), hasty: make(wait, {timeout: "1s"}),
      die_reading: make(die), die_writing: make(die, {effect: "write"}),
      read: make(({path}) => readFileSync(path, "utf8")),
      save: make(({path}) => writeFileSync(path, "saved"), {effect: "write"}),
      fetch: make(async ({url}) => (await fetch(url)).status),
    };
"""


class Project:
    def __init__(self, language, folder, serve):
        self.language, self.folder, self._serve = language, folder, serve
        self.module, self.helper = (
            f"{name}.{'py' if language == 'python' else 'mjs'}" for name in ("tools", "helper")
        )
        write(folder, {self.module: PYTHON if language == "python" else NODE})
        self.set_version('"one"')

    def set_version(self, text):
        write(
            self.folder,
            {self.helper: f"{'' if self.language == 'python' else 'export const '}VERSION = {text}"},
        )

    def config(self, **keys):
        return module_config(self.language, self.module, **keys)

    def serve(self, more=None, **keys):
        return self._serve(self.config(**keys) | (more or {}), folder=self.folder)

    def check(self, **keys):
        return check(self.folder, self.config(**keys))


def check(folder, config):
    (folder / "toolyard.yaml").write_text(json.dumps(config))
    done = cli("check", cwd=folder)
    assert done.returncode == 1, done.stdout
    return done.stdout + done.stderr


@pytest.fixture(params=["python", "node"])
def project(request, node_project, serve):
    return Project(request.param, functions.new_folder(node_project), serve)


def birth(server, **options):
    return result(server.run(call("which"), **options))[0]


def test_all_of_a_modules_tools_share_one_process_and_what_it_prints_is_logged(project):
    server = project.serve()
    batch = server.execute(*(call(name, seconds=0.1) for name in ["slow_read", "slow_write"] * 10))
    assert {message["content"] for message in batch["messages"]} == {birth(server)}
    wait_for(lambda: "from a child" in server.log)


def test_workers_adds_processes_only_under_load(project):
    server = project.serve(workers=2)
    assert birth(server) == birth(server)
    batch = server.execute(*(call("slow_read", seconds=0.5) for _ in range(6)))
    assert len({message["content"] for message in batch["messages"]}) == 2


def test_tenants_and_folders_never_share_a_process(project):
    keys = [{"name": name, "key": name * 20, "tenant": name} for name in "ab"]
    folders = {"work": {"kind": "files", "root": "work", "per": "thread"}}
    server = project.serve({"auth": {"keys": keys}, "sources": folders}, source="work")
    places = [
        {"headers": {"Authorization": f"Bearer {key * 20}"}, "thread": thread}
        for key, thread in ("a1", "a2", "b1")
    ]
    assert len({birth(server, **place) for place in places * 2}) == 3
    assert server.run(call("save", path="note.txt"), **places[0])["files"][0]["path"] == "/note.txt"
    assert [server.run(call("read", path="note.txt"), **place)["status"] for place in places] == [
        "success",
        "error",
        "error",
    ]


def test_a_death_leaves_writes_unknown_runs_reads_again_and_costs_no_later_call(project):
    server = project.serve()
    first = birth(server)
    batch = server.execute(call("slow_read", seconds=2), call("slow_write", seconds=2), call("die_writing"))
    assert [each.get("error", {}).get("code") for each in batch["calls"]] == [None, *["outcome_unknown"] * 2]
    assert batch["messages"][0]["content"] != first != birth(server)


def test_a_read_that_kills_its_process_fails_alone(project):
    batch = project.serve().execute(call("die_reading"), call("slow_read", seconds=2))
    assert [each["status"] for each in batch["calls"]] == ["error", "success"]
    assert "exited with code 9" in batch["messages"][0]["content"]


def test_a_timeout_retires_the_process_once_its_other_calls_have_ended(project):
    server = project.serve()
    first = birth(server)
    with concurrent.futures.ThreadPoolExecutor() as threads:
        other = threads.submit(server.run, call("slow_write", seconds=4))
        assert server.run(call("hasty", seconds=600))["error"]["code"] == "timeout"
        assert birth(server) != first
        assert other.result()["content"] == first


def test_an_edit_is_reloaded_and_after_a_bad_one_even_a_new_process_runs_the_last_good_text(project):
    server = project.serve()
    project.set_version('"two"')
    wait_for(lambda: result(server.run(call("which")))[1] == "two")
    project.set_version("(oops")
    wait_for(lambda: "SyntaxError" in server.log)
    assert project.helper in server.log
    server.run(call("die_writing"))
    assert result(server.run(call("which")))[1] == "two"
    project.set_version('"three"')
    wait_for(lambda: result(server.run(call("which")))[1] == "three")


def test_the_sandbox_keeps_secrets_beside_the_module_and_names_the_key_that_would_allow_a_file(project):
    write(project.folder, {".env": "SECRET=1", "credentials.json": "{}", "prices/list.csv": "tea,4"})
    server = project.serve(read=["prices"])
    server.run(call("which"), thread="t")
    [storage] = (project.folder / "data").glob("*.db")
    for name in (".env", "toolyard.yaml", "credentials.json", storage):
        refused = server.run(call("read", path=str(project.folder / name)))
        assert refused["status"] == "error" and "`read`" in refused["content"], refused
    assert server.run(call("read", path=str(project.folder / "prices/list.csv")))["content"] == "tea,4"
    assert server.run(call("save", path=str(project.folder / project.helper)))["status"] == "error"


@pytest.mark.parametrize("network", [False, True])
def test_the_network_needs_its_key_and_the_refusal_says_so(project, network):
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as upstream:
        threading.Thread(target=upstream.serve_forever, daemon=True).start()
        answer = project.serve(network=network).run(
            call("fetch", url=f"http://127.0.0.1:{upstream.server_port}/")
        )
        upstream.shutdown()
    assert answer["content"] == "200" if network else "`network: true`" in answer["content"], answer


def test_toolkit_keys_apply_over_the_functions_own_options(project):
    server = project.serve(
        prefix="my_", only=["which"], approval=True, overrides={"which": {"effect": "write"}}
    )
    [tool] = server.http.get("/v1/tools").json()["tools"]
    assert (tool["name"], tool["approval"], tool["effect"]) == ("my_which", True, "write")


def test_a_module_that_does_not_import_is_a_config_error_with_its_traceback(project):
    project.set_version("undefined_name")
    said = project.check()
    assert f"cannot load `{project.module}`" in said and "undefined_name" in said and project.helper in said


def test_a_missing_module_or_one_without_tools_is_named(project):
    project.module = project.helper
    assert "no tools" in project.check()
    project.module = project.module.replace("helper", "absent")
    assert project.module in project.check()


@pytest.mark.parametrize("interpreter", ["no-such-program", "/bin/true"])
def test_a_wrong_interpreter_is_named(project, interpreter):
    said = project.check(interpreter=interpreter)
    assert interpreter in said and "interpreter" in said


def test_an_interpreter_without_the_package_is_told_to_install_it(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    write(tmp_path, {"shop.py": "", "shop.mjs": ""})
    for config in (module_config("python", interpreter="venv/bin/python"), module_config("node")):
        assert "needs the `toolyard` package" in check(tmp_path, config)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "@tool\ndef a(x): 'A.'",
            "`a` (",
        ),
        ("@tool\ndef a(): 'A.'\n@tool\ndef a(): 'B.'", "Two functions are named `a`"),
        ("import os; os.environ['TOKEN']", "`env`"),
        ("open(__file__.replace('shop.py', 'toolyard.yaml'))", "`read`"),
        ("import os; os._exit(4)", "exited with code 4"),
    ],
)
def test_what_is_wrong_with_a_python_module_is_said(tmp_path, text, words):
    write(tmp_path, {"shop.py": f"from toolyard import tool\n{text}"})
    assert words in check(tmp_path, module_config("python"))


@pytest.mark.parametrize("module", ["app/tools/shop.py", "app.tools.shop"])
def test_a_module_in_a_package_has_its_imports_its_langchain_tools_and_the_plain_functions_under_only(
    module, serve, tmp_path
):
    shop = """
        from langchain_core.tools import tool
        from ..prices import PRICE

        @tool
        def price() -> int:
            "Price."
            from app import late
            return PRICE + late.TAX

        def plain(n: int) -> int:
            "Plain."
            return n

        def helper(anything): pass
    """
    others = {
        "app/__init__.py": "",
        "app/tools/__init__.py": "",
        "app/prices.py": "PRICE = 4",
        "app/late.py": "TAX = 1",
    }
    write(tmp_path, {"app/tools/shop.py": shop, "calendar.py": "raise SystemExit", **others})
    batch = serve(module_config("python", module, only=["price", "plain"])).execute(
        call("price"), call("plain", n=2)
    )
    assert [message["content"] for message in batch["messages"]] == ["5", "2"]


def test_an_environment_made_by_uv_with_an_editable_project_needs_no_read_list(serve, tmp_path):
    project = '[project]\nname = "prices"\nversion = "1"\n[build-system]\nrequires = ["setuptools"]'
    write(tmp_path / "elsewhere", {"pyproject.toml": project, "prices/__init__.py": "PRICE = 4"})
    shop = (
        "import prices, toolyard\n@toolyard.tool\ndef price() -> int:\n    'Price.'\n    return prices.PRICE"
    )
    folder = write(tmp_path / "service", {"shop.py": shop})
    npm.run(sys.executable, "-m", "uv", "venv", "--python", sys.executable, "--no-config", cwd=folder)
    install = [
        sys.executable,
        "-m",
        "pip",
        "--python",
        folder / ".venv/bin/python",
        "install",
        "--no-compile",
    ]
    npm.run(*install, ROOT / "clients/python", "--editable", tmp_path / "elsewhere", cwd=folder)
    server = serve(module_config("python", interpreter=".venv/bin/python"), folder=folder)
    assert server.run(call("price"))["content"] == "4"


def test_a_typescript_module_runs_on_a_node_that_strips_types_with_ai_sdk_tools_unchanged(
    node_project, serve
):
    shop = """
        import {jsonSchema, tool} from "ai";
        import {z} from "zod";
        import {z as z3} from "zod/v3";

        export const weather = tool({
          description: "Weather.",
          inputSchema: z.object({city: z.string().transform((city: string) => city.toUpperCase())}),
          execute: ({city}, {toolCallId, messages}) => ({city, toolCallId, last: messages.at(-1).role}),
        });
        export const tools = {
          old: tool({description: "Old.", inputSchema: z3.object({n: z3.number()}), execute: ({n}) => n}),
          gated: tool({description: "Ask.", inputSchema: jsonSchema({}), needsApproval: true, execute() {}}),
          steps: tool({
            description: "Steps.",
            inputSchema: z.object({}),
            async *execute() { yield 1; yield 2 },
            toModelOutput: ({output}) => ({type: "text", value: `Step ${output}.`}),
          }),
        };
    """
    folder = write(functions.new_folder(node_project), {"shop.ts": shop})
    server, asked = (
        serve(module_config("node", "shop.ts", interpreter=str(npm.node_22())), folder=folder),
        call("weather", city="oslo"),
    )
    server.http.post("/v1/threads/t/messages", json={"messages": ["Hello"]})
    assert result(server.run(asked, thread="t")) == {
        "city": "OSLO",
        "toolCallId": asked["id"],
        "last": "user",
    }
    assert result(server.run(call("old", n="3"))) == 3
    assert server.post_calls(call("gated")).status_code == 202
    steps = server.run(call("steps"))
    assert (steps["content"], steps["artifact"]) == ("Step 2.", 2)


def test_a_commonjs_module_is_served_and_reloaded(node_project, serve):
    def save(text):
        tool = f"{{description: 'A.', inputSchema: {{type: 'object'}}, execute: () => '{text}'}}"
        return write(folder, {"shop.cjs": f"module.exports = {{say: {tool}}}"})

    folder = functions.new_folder(node_project)
    server = serve(module_config("node", "shop.cjs"), folder=save("one"))
    assert server.run(call("say"))["content"] == "one"
    save("second")
    wait_for(lambda: server.run(call("say"))["content"] == "second")


@pytest.mark.parametrize("language", ["python", "node"])
@pytest.mark.parametrize(
    ("edit", "code"), [("", "success"), ("\n\n", "outcome_unknown")], ids=["same", "edited"]
)
def test_a_durable_function_outlasts_a_crash_but_not_an_edit(node_project, serve, language, edit, code):
    folder = functions.new_folder(node_project)
    others = {name: {"description": "Other.", "content": "1"} for name in ("double", "triple", "broken")}
    settings = module_config(language) | {
        "tools": others,
        "state": {"channels": {"refunds": {"reducer": "append"}}},
    }
    server = serve(settings, folder=folder)
    batch = waits(server, call("refund_both", key="k"))
    server.kill()
    with (folder / settings["toolkits"]["shop"]["module"]).open("a") as module:
        module.write(edit)
    server.start()
    decide(server, batch, entry=0)
    assert codes(decide(server, batch, entry=1).json()) == [code]


def test_a_callback_does_not_stop_its_function_before_it_is_awaited(node_project, serve):
    others = {name: {"description": "Other.", "content": "1"} for name in ("double", "triple", "broken")}
    settings = module_config("node") | {"tools": others, "server": {"public_url": "https://toolyard.test"}}
    server = serve(settings, folder=functions.new_folder(node_project))
    waits(server, call("render", key="k"))
    assert result(server.run(call("runs_of", key="k"))) == 1
