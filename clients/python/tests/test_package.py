"""The wheel as a user gets it, and its types."""

import json
import os
import subprocess
import sys
import textwrap
import typing

import pytest
from typing_extensions import NotRequired, get_type_hints

from harness import ROOT
from harness.clients import KEY
from toolyard import types


def run(*command, cwd, env=None):
    clean = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "MYPYPATH")}
    done = subprocess.run(
        command, cwd=cwd, env=clean | (env or {}), capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """An interpreter outside the checkout that has the wheel, its dependencies and nothing else."""
    folder = tmp_path_factory.mktemp("installed")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT / "clients/python")
    [wheel] = folder.glob("toolyard-*-py3-none-any.whl")
    run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    python = folder / "venv/bin/python"
    run(
        sys.executable,
        "-m",
        "pip",
        "--python",
        python,
        "install",
        "--quiet",
        "--no-compile",
        wheel,
        cwd=folder,
    )
    return python


def test_the_installed_wheel_runs_the_example_in_its_readme(python, server, tmp_path):
    example = (ROOT / "clients/python/README.md").read_text().split("```python\n")[1].split("```")[0]
    env = {"TOOLYARD_URL": server.url, "TOOLYARD_API_KEY": KEY}
    assert run(python, "-c", example, cwd=tmp_path, env=env) == "5\n"


def test_without_the_extra_the_langgraph_module_says_what_to_install(python, tmp_path):
    done = subprocess.run(
        [python, "-c", "import toolyard.langgraph"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "pip install 'toolyard[langgraph]'" in done.stderr


def test_a_type_checker_tells_the_two_installed_clients_apart_and_catches_mistakes(python, tmp_path):
    # Under --strict an ignore that is not needed is an error, so each one below asserts a complaint.
    program = """
        from typing_extensions import assert_type
        from toolyard import AsyncToolyard, Toolyard
        from toolyard.types import Batch, Item

        def blocking(yard: Toolyard) -> None:
            assert_type(yard.execute({}, toolset="maths"), Batch)
            assert_type(yard.thread("t").files("work").read("a"), bytes)
            for event in yard.stream({}):
                if event["event"] == "done":
                    assert_type(event["batch"], Batch)
            yard.execute({}, expected_version=1)  # type: ignore[call-arg]
            yard.tools.export("open-ai")  # type: ignore[arg-type]

        async def awaited(yard: AsyncToolyard) -> None:
            assert_type(await yard.thread("t").execute({}, expected_version=1), Batch)
            assert_type(await yard.store.get(["a"], "b"), Item | None)
            async for batch in yard.batches.list():
                assert_type(batch, Batch)
            yard.execute({})  # type: ignore[unused-coroutine]
    """
    (tmp_path / "program.py").write_text(textwrap.dedent(program))
    checked = run(
        sys.executable, "-m", "mypy", "--strict", "--python-executable", python, "program.py", cwd=tmp_path
    )
    assert checked.startswith("Success")


def fields_in_spec(schemas, schema):
    """Each field's name, and whether it is required."""
    if "$ref" in schema:
        return fields_in_spec(schemas, schemas[schema["$ref"].rpartition("/")[2]])
    own = {name: name in schema.get("required", []) for name in schema.get("properties", {})}
    return own | {k: v for part in schema.get("allOf", []) for k, v in fields_in_spec(schemas, part).items()}


RENAMED = {
    "CallResult": "CallReport",
    "FileEntry": "ListedFile",
    "ThreadState": "Thread",
    "Tool": "ToolSpec",
    "PendingCall": "Pending",
}
SAME = ["Batch", "CallAnswer", "CallError", "Decision", "FileRef", "Found", "HistoryEntry", "Item", "Prompt"]
SAME += ["Connection", "Decided", "Ignored", "Link", "NestedDecision", "OnceKey", "RecordedCall"]
SAME += ["Statistics", "StepStatistics", "ToolStatistics"]
SCHEMAS = json.loads((ROOT / "openapi/openapi.json").read_text())["components"]["schemas"]


@pytest.mark.parametrize("name", ["BatchStatus", "CallStatus", "DecisionType", "PendingKind"])
def test_a_literal_has_the_values_of_its_schema_in_the_openapi_document(name):
    assert set(typing.get_args(getattr(types, name))) == set(SCHEMAS[name]["enum"])


@pytest.mark.parametrize("name", [*SAME, *RENAMED])
def test_a_type_has_the_fields_of_its_schema_in_the_openapi_document(name):
    expected = fields_in_spec(SCHEMAS, SCHEMAS[RENAMED.get(name, name)])
    if name.startswith("Call"):
        expected = {
            key: value for key, value in expected.items() if key not in ("index", "args", "expires_at")
        }

    hints = get_type_hints(getattr(types, name), include_extras=True)
    assert {key: typing.get_origin(hint) is not NotRequired for key, hint in hints.items()} == expected
