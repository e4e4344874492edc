"""Finding and reading a config: includes, variables, defaults, encodings, and what wins."""

import json

import jsonschema
import pytest
import yaml

from harness import ROOT, call, cli
from harness.core import codes, contents, run_on, tool, write_files


def saying(name, text="hi"):
    return f"tools:\n  {name}: {{description: Says something., content: {text}}}\n"


def names(done):
    assert done.returncode == 0, done.stderr
    return [listed["name"] for listed in json.loads(done.stdout)["tools"]]


def test_includes_nest_and_each_file_is_read_once_in_order(tmp_path):
    write_files(
        tmp_path,
        {
            "tools/b.yaml": saying("b"),
            "tools/a.yaml": "include: [deep/c.json, ../toolyard.yaml]\n" + saying("a"),
            "tools/deep/c.json": json.dumps({"tools": {"c": tool(content="hi")}}),
            "tools/.draft.yaml": "not: [yaml",
        },
    )
    config = "include: [tools/*.yaml, tools/b.yaml, empty/*.yaml]\n" + saying("main")
    assert names(run_on(tmp_path, config, "tools")) == ["main", "a", "c", "b"]


def test_paths_are_relative_to_the_file_that_holds_them(serve, tmp_path):
    part = """
        sources: {notes: {kind: files, root: notes}}
        toolkits: {files: {kind: files, source: notes}}
        tools: {hello: {description: Greets., script: {file: hello.js}}}
    """
    files = {"part/part.yaml": part, "part/hello.js": "return 'hello'", "part/notes/a.txt": "a note"}
    write_files(tmp_path / "etc", files | {"main.yaml": "include: [part/part.yaml]"})
    server = serve(folder=tmp_path / "elsewhere", args=["--config", "../etc/main.yaml"])
    hello, note = contents(server.execute(call("hello"), call("read_file", file_path="a.txt")))
    assert hello == "hello" and "a note" in note
    assert (tmp_path / "etc/data/toolyard.db").exists()


def test_the_config_is_the_flag_then_the_variable_then_the_usual_files(tmp_path):
    write_files(
        tmp_path, {"config/toolyard.yaml": saying("folder"), "v.yaml": saying("v"), "f.yaml": saying("f")}
    )
    assert names(cli("tools", cwd=tmp_path)) == ["folder"]
    assert names(run_on(tmp_path, saying("here"), "tools")) == ["here"]
    assert names(cli("tools", cwd=tmp_path, env={"TOOLYARD_CONFIG": "v.yaml"})) == ["v"]
    assert names(cli("tools", "--config", "f.yaml", cwd=tmp_path, env={"TOOLYARD_CONFIG": "v.yaml"})) == ["f"]


def test_a_named_config_that_is_missing_is_an_error_and_not_the_starter(tmp_path):
    done = cli("tools", "--config", "gone.yaml", cwd=tmp_path)
    assert done.returncode == 1
    assert "gone.yaml" in done.stderr


@pytest.mark.parametrize(
    ("args", "env", "made"),
    [
        ([], {}, "default.db"),
        ([], {"NAME": "", "DATABASE_URL": ""}, "default.db"),
        ([], {"NAME": "odd: [name"}, "odd: [name.db"),
        ([], {"NAME": "file", "DATABASE_URL": "sqlite://variable.db"}, "variable.db"),
        (["--database-url", "sqlite://flag.db"], {"DATABASE_URL": "sqlite://variable.db"}, "flag.db"),
    ],
)
def test_storage_is_the_flag_then_the_variable_then_the_file(tmp_path, args, env, made):
    done = run_on(tmp_path, 'storage: {url: "sqlite://${NAME:-default}.db"}', "migrate", *args, env=env)
    assert [path.name for path in tmp_path.glob("*.db")] == [made], done.said


def test_a_variable_takes_the_type_that_its_setting_needs(tmp_path):
    config = 'storage: {max_connections: "${N}", lease: "${N}s"}'
    assert run_on(tmp_path, config, "check", env={"N": "4"}).returncode == 0
    assert "max_connections" in run_on(tmp_path, config, "check", env={"N": "many"}).stderr


def test_variables_reach_a_source_and_never_a_tool(serve, witness, key):
    config = {
        "sources": {"witness": {"kind": "http", "base_url": "${WITNESS}"}},
        "tools": {"get": tool(http={"source": "witness", "query": {"key": key, "text": "${WITNESS}"}})},
    }
    serve(config, env={"WITNESS": witness.source["witness"]["base_url"]}).execute(call("get"))
    assert witness.requests[key][0]["text"] == "${WITNESS}"


def test_defaults_apply_to_every_tool_that_does_not_set_its_own(serve):
    tools = {"plain": tool(content="abcdef"), "own": tool(content="abcdef", max_result_chars=6)}
    server = serve({"defaults": {"max_result_chars": 2}, "tools": tools})
    assert contents(server.execute(call("plain"), call("own"))) == [
        "ab\n[truncated: 4 more characters]",
        "abcdef",
    ]


def test_yaml_anchors_work_and_no_is_a_string(serve):
    server = serve("""
        x-shared: &shared
          description: Takes a country.
          content: "{{ args.country }}"
        tools:
          pick:
            <<: *shared
            params: {country: {type: string, enum: [no, on, 007]}}
    """)
    assert codes(server.execute(*(call("pick", country=name) for name in ("no", "on", "007")))) == [None] * 3


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_config_saved_on_windows_is_read(tmp_path, encoding):
    (tmp_path / "toolyard.yaml").write_bytes(saying("hello", "café").replace("\n", "\r\n").encode(encoding))
    assert cli("call", "hello", cwd=tmp_path).stdout == "café\n"


def test_the_schema_for_editors_takes_the_starter_and_refuses_a_slip(tmp_path):
    schema = json.loads(cli("schema", cwd=tmp_path).stdout)
    validator = jsonschema.Draft202012Validator(schema)
    validator.validate(yaml.safe_load((ROOT / "config/toolyard.yaml").read_text()))
    validator.validate({"x-shared": {}, "$schema": "toolyard.schema.json"})
    assert not validator.is_valid({"tools": {"a": tool(content="a", timout="1s")}})
    assert not validator.is_valid({"toolkits": {"a": {"kind": "files", "source": "a", "prefx": "a"}}})
