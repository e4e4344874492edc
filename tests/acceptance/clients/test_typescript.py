"""The TypeScript client: its own checks and tests, and its package as a user gets it."""

import re
import shutil

import pytest

from harness import BINARY, ROOT, npm
from harness.clients import CONFIG, KEY

CLIENT = npm.CLIENT


def run(*command, cwd=CLIENT, env=None):
    return npm.run(*command, cwd=cwd, env=env)


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    """Packing compiles the client, so this also leaves `dist` for the linter and the tests."""
    folder = tmp_path_factory.mktemp("packed")
    npm.installed(CLIENT)
    for built in ("dist", "test/dist"):
        shutil.rmtree(CLIENT / built, ignore_errors=True)
    run("npm", "pack", "--pack-destination", folder)
    [packed] = folder.glob("toolyard-*.tgz")
    return packed


@pytest.fixture(scope="module")
def env(serve_module):
    return {"TOOLYARD_URL": serve_module(CONFIG).url, "TOOLYARD_API_KEY": KEY, "TOOLYARD_BIN": str(BINARY)}


def test_the_generated_types_are_those_of_the_openapi_document(tarball, tmp_path):
    run("npm", "run", "types", "--", "--output", tmp_path / "schema.ts")
    is_current = (tmp_path / "schema.ts").read_text() == (CLIENT / "src/schema.ts").read_text()
    assert is_current, "run `npm run generate` in clients/typescript"


def test_the_linter_finds_nothing(tarball):
    assert run("npm", "run", "--silent", "lint") == ""


def test_the_linter_finds_nothing_in_the_javascript_of_tests_examples_and_benchmarks():
    eslint = npm.installed(CLIENT) / "node_modules/.bin/eslint"
    assert run(eslint, "--config", "tests/eslint.config.mjs", "tests", "examples", "bench", cwd=ROOT) == ""


def test_its_own_tests_compile_and_pass_against_the_server(tarball, env):
    written = sum(
        len(re.findall(r"^test\(", file.read_text(), re.M)) for file in CLIENT.glob("test/*.test.ts")
    )
    assert f"# pass {written}\n" in run("npm", "test", env=env)


def test_the_package_installs_elsewhere_and_its_readme_example_compiles_and_runs(tarball, env, tmp_path):
    (tmp_path / "package.json").write_text('{"type": "module"}')
    run("npm", "install", "--offline", "--no-audit", "--no-fund", tarball, cwd=tmp_path)
    example = (CLIENT / "README.md").read_text().split("```ts\n")[1].split("```")[0]
    declared = "declare const process: { env: Record<string, string | undefined> };\n"
    mistake = '// @ts-expect-error\nvoid (() => yard.execute({ format: "open-ai" }));\n'
    (tmp_path / "example.ts").write_text(declared + example + mistake)

    tsc = CLIENT / "node_modules/.bin/tsc"
    run(tsc, "--strict", "--module", "nodenext", "--target", "es2022", "example.ts", cwd=tmp_path)
    assert run("node", "example.js", cwd=tmp_path, env=env) == "completed 1\n"
