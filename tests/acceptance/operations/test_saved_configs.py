"""The config as editors and shells really save it."""

import codecs
import json

import pytest
import yaml

from harness import call, cli, wait_for

FILES = {
    "toolyard.yaml": """\
# Café Zoë
include: [outils à part/*.yaml]
sources:
  shop: {kind: sql, url: "sqlite://données/shop.db", setup: shop.sql}
tools:
  menu:
    description: |
      Crème brûlée, 5 €.
      Second line.
    sql:
      source: shop
      query: >
        select name
        from dishes
""",
    "outils à part/greet.yaml": """\
tools:
  greet:
    description: Grüße
    uses: [menu]
    script: {file: greet.js}
""",
    "outils à part/greet.js": "// Grüße\nreturn `¡Hola!\n${(await rt.call('menu', {}))[0].name}`\n",
    "shop.sql": "create table dishes (name text);\ninsert into dishes values ('crème');\n",
}
DESCRIPTIONS = {"menu": "Crème brûlée, 5 €.\nSecond line.", "greet": "Grüße"}
GREETING = "¡Hola!\ncrème"


def crlf(text):
    return text.replace("\n", "\r\n")


SAVERS = {
    "utf-8": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: crlf(text).encode(),
    "bom and crlf": lambda text: crlf(text).encode("utf-8-sig"),
    "utf-16 from powershell": lambda text: codecs.BOM_UTF16_LE + crlf(text).encode("utf-16-le"),
    "utf-16 big-endian": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "windows-1252": lambda text: crlf(text).encode("cp1252"),
    "no last line end": lambda text: text.rstrip().encode(),
}


def save(folder, saver):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(saver(text))


def assert_loaded(server):
    tools = server.http.get("/v1/tools").json()["tools"]
    assert {tool["name"]: tool["description"].strip() for tool in tools} == DESCRIPTIONS
    assert server.run(call("greet"))["content"] == GREETING


def errors(folder, content):
    (folder / "toolyard.yaml").write_bytes(content)
    checked = cli("check", cwd=folder)
    assert checked.returncode == 1, checked.stdout
    return checked.stdout + checked.stderr


@pytest.mark.parametrize("saver", SAVERS)
def test_every_file_loads_the_same_however_it_was_saved(serve, tmp_path, saver):
    save(tmp_path, SAVERS[saver])
    assert_loaded(serve())


@pytest.mark.parametrize("name", ["My Projects/café été", "tools [v2] (copy)", "50% #1 what?", "設定"])
def test_it_loads_and_reloads_from_a_folder_with_any_name(serve, tmp_path, name):
    save(tmp_path / name, str.encode)
    server = serve(args=["--config", str(tmp_path / name / "toolyard.yaml")])
    assert_loaded(server)
    assert (tmp_path / name / "données/shop.db").exists()
    (tmp_path / name / "outils à part/more.yaml").write_text(
        "tools: {more: {description: More., content: x}}"
    )
    wait_for(lambda: server.http.get("/v1/tools/more").is_success)


def test_json_indented_with_tabs_loads_the_same(serve, tmp_path):
    save(tmp_path, str.encode)
    as_json = json.dumps(yaml.safe_load(FILES["toolyard.yaml"]), indent="\t")
    (tmp_path / "toolyard.json").write_bytes(SAVERS["bom and crlf"](as_json))
    assert_loaded(serve(args=["--config", "toolyard.json"]))


def test_tabs_inside_a_script_and_after_a_colon_are_harmless(serve):
    server = serve(
        "tools:\n  one:\n    description:\tOne.\n    script: |\n      if (true)\n      \treturn 1\n"
    )
    assert server.run(call("one"))["content"] == "1"


@pytest.mark.parametrize(
    ("indent", "cause"), [("\t", "tabs"), ("  \t", "tabs"), ("\N{NO-BREAK SPACE}" * 4, "no-break space")]
)
def test_indentation_that_only_looks_right_is_named_with_its_line(tmp_path, indent, cause):
    printed = errors(tmp_path, f"tools:\n  one:\n{indent}description: One.\n{indent}content: x\n".encode())
    assert "toolyard.yaml:3" in printed and cause in printed


@pytest.mark.parametrize("saver", SAVERS)
def test_a_mistake_is_at_the_same_line_and_column_in_every_encoding(tmp_path, saver):
    printed = errors(tmp_path, SAVERS[saver]("# é\ntools:\n  one: {description: Crème, contnet: x}\n"))
    assert "toolyard.yaml:3:29" in printed


def test_a_file_that_is_not_text_is_named_as_such(tmp_path):
    printed = errors(tmp_path, b"PK\x03\x04\x14\x00\x00\x00\x08\x00" + bytes(range(256)))
    assert "toolyard.yaml" in printed and "text" in printed
