"""SQLite: the authorizer, its values and the `setup` script."""

import pytest

from harness.sandboxes import Caller

CONFIG = """
    storage: {url: "sqlite://storage.db"}
    sources:
      db: {kind: sql, url: "sqlite://data/notes.db", setup: notes.sql}
      own: {kind: sql, url: "sqlite://storage.db"}
      absent: {kind: sql, url: "sqlite://absent.db"}
    toolkits:
      sql: {kind: sql, source: db}
      own: {kind: sql, source: own, prefix: own_}
      absent: {kind: sql, source: absent, prefix: absent_}
    tools:
      add:
        description: Add a note.
        effect: write
        sql: {source: db, query: "insert into notes (body) values ('new') returning id", returns: one}
      attach: {description: Attach., sql: {source: db, query: "attach 'storage.db' as other"}}
      vacuum: {description: Copy., sql: {source: db, query: "vacuum into 'copy.db'"}}
"""
SETUP = """
    create table notes (id integer primary key, body text, attach text, "vacuum" text);
    insert into notes values (1, 'café', 'a', 'v');
    create virtual table pages using fts5(body);
    insert into pages values ('late delivery');
"""


def start(serve, folder):
    # As Notepad saves it.
    (folder / "notes.sql").write_text(SETUP, encoding="utf-16", newline="\r\n")
    return Caller(serve(CONFIG, folder=folder))


@pytest.fixture(scope="module")
def tools(serve_module, tmp_path_factory):
    return start(serve_module, tmp_path_factory.mktemp("sqlite"))


@pytest.mark.parametrize(
    "query",
    [
        "attach 'storage.db' as other",
        "vacuum into 'copy.db'",
        "with x as (select 1) delete from notes",
        "with x as (select 1) insert into notes (body) select * from x returning id",
        "pragma user_version = 5",
        "pragma writable_schema = on",
        "pragma database_list",
        "select load_extension('absent')",
    ],
)
def test_a_query_that_writes_or_reaches_another_file_is_denied(tools, query):
    tools.error("denied", "sql_query", query=query)
    assert tools.rows("select count(*) from notes") == [[1]]
    assert not (tools.server.folder / "copy.db").exists()


def test_the_authorizer_stops_attach_and_vacuum_where_no_text_is_inspected(tools):
    tools.error("denied", "attach")
    tools.error("denied", "vacuum")
    assert not (tools.server.folder / "copy.db").exists()


@pytest.mark.parametrize(
    ("query", "rows"),
    [
        ("select attach, [vacuum], 'vacuum into x' from notes", [["a", "v", "vacuum into x"]]),
        ("select name from pragma_table_info('notes') where pk", [["id"]]),
        ("pragma index_list(notes)", []),
        ("select value from json_each('[1, \"a\"]')", [[1], ["a"]]),
        ("select body from pages where pages match 'delivery'", [["late delivery"]]),
        ("select date('2024-02-28', '+1 day'), '{\"a\": 2}' ->> 'a'", [["2024-02-29", 2]]),
    ],
)
def test_the_harmless_look_alikes_pass(tools, query, rows):
    assert tools.rows(query) == rows


def test_every_kind_of_value_comes_back_exact(tools):
    query = "select 9223372036854775807, 0.1 + 0.2, 9e999, x'00ff', null, 'a' || char(0) || 'é', '007'"
    assert tools.rows(query) == [[2**63 - 1, 0.1 + 0.2, "Infinity", "\\x00ff", None, "a\0é", "007"]]
    assert tools.rows("values (1), ('one'), (1.5), (null)") == [[1], ["one"], [1.5], [None]]


def test_a_value_too_large_to_hold_is_an_error(tools):
    assert "too big" in tools.error("tool_error", "sql_query", query="select zeroblob(100000000)")


def test_toolyards_own_tables_cannot_be_read(tools):
    tools.error("denied", "own_sql_query", query="select * from toolyard_threads")
    assert "toolyard_threads" not in tools.text("own_sql_tables")


def test_a_missing_file_is_unavailable_and_is_not_created(tools):
    tools.error("unavailable", "absent_sql_tables")
    assert not (tools.server.folder / "absent.db").exists()


def test_setup_runs_once_when_the_file_is_first_made(serve, tmp_path):
    tools = start(serve, tmp_path)
    assert tools.json("add") == {"id": 2}
    tools.server.kill()
    tools.server.start()
    assert tools.rows("select body from notes") == [["café"], ["new"]]
