"""MySQL, on a real MariaDB and as its `root`, so that only Toolyard stands between a query and the server."""

import pytest

from harness import wait_for
from harness.sandboxes import Caller

#: A column's type, a literal, and what comes back.
VALUES = [
    ("tinyint", "-128", -128),
    ("boolean", "true", 1),
    ("smallint unsigned", "65535", 65535),
    ("mediumint", "-8388608", -8388608),
    ("int", "null", None),
    ("bigint", "-9223372036854775808", -(2**63)),
    ("bigint unsigned", "18446744073709551615", 2**64 - 1),
    ("decimal(30, 4)", "12345678901234567890.1200", "12345678901234567890.1200"),
    ("decimal(5, 2) unsigned", "1.5", "1.50"),
    ("float", "0.1", 0.1),
    ("double", "0.30000000000000004", 0.1 + 0.2),
    ("double unsigned", "1.5", 1.5),
    ("bit(10)", "b'1000000001'", 513),
    ("year", "2024", 2024),
    ("date", "'2024-02-29'", "2024-02-29"),
    ("date", "'0000-00-00'", "0000-00-00"),
    ("datetime", "'0000-00-00'", "0000-00-00 00:00:00"),
    ("datetime(6)", "'2024-02-29 23:59:50.00012'", "2024-02-29 23:59:50.00012"),
    ("timestamp null", "'2024-02-29 10:00:00'", "2024-02-29 10:00:00"),
    ("time(1)", "'-838:59:58.5'", "-838:59:58.5"),
    ("time", "'00:00:00'", "00:00:00"),
    ("char(3)", "'007'", "007"),
    ("varchar(9) character set latin1", "'café'", "café"),
    ("text collate utf8mb4_bin", "'é 🚚'", "é 🚚"),
    ("blob", "x'00ff'", "\\x00ff"),
    ("enum('a', 'b')", "'b'", "b"),
    ("set('a', 'b')", "'b,a'", "a,b"),
    # MariaDB's JSON is an alias of its text type.
    ("json", "'{\"a\": 1}'", '{"a": 1}'),
    ("uuid", "'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12'", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12"),
    ("inet6", "'2001:db8::1'", "2001:db8::1"),
    ("point", "point(0, 0)", "\\x000000000101000000" + "0" * 32),
]
SCHEMA = f"""
    set time_zone = '+00:00';
    create table kinds ({", ".join(f"c{n} {kind}" for n, (kind, _, _) in enumerate(VALUES))});
    insert into kinds values ({", ".join(literal for _, literal, _ in VALUES)});
    create table notes (body text, `outfile` text, dumpfile text) engine = MyISAM;
    insert into notes values ('kept', 'o', 'd');
    create sequence numbers;
    delimiter //
    create function wipe() returns int begin delete from notes; return 1; end //
    create function take_lock() returns int return get_lock('left', 0) //
"""
CONFIG = """
    sources:
      db: {kind: sql, url: "${URL}", max_connections: 1}
    toolkits:
      sql: {kind: sql, source: db}
    tools:
      kinds: {description: One of each type., sql: {source: db, query: select * from kinds}}
      drop: {description: Undeclared DDL., sql: {source: db, query: drop table notes}}
"""


@pytest.fixture(scope="module")
def database(mariadb):
    name = mariadb.new_database()
    mariadb.sql(name, SCHEMA)
    return name


@pytest.fixture(scope="module")
def tools(serve_module, mariadb, database):
    return Caller(serve_module(CONFIG, env={"URL": mariadb.url(database)}))


def test_every_column_type_comes_back_exact(tools):
    expected = [value for _, _, value in VALUES]
    assert tools.rows("select * from kinds") == [expected]
    assert [list(row.values()) for row in tools.json("kinds")] == [expected]


@pytest.mark.parametrize(
    "query",
    [
        "select wipe()",
        "select nextval(numbers)",
        "select 1; delete from notes",
        "select '\\''; delete from notes -- '",
        "set session transaction read write",
        "select get_lock('mine', 0)",
    ],
)
def test_a_write_is_denied_even_on_a_table_that_cannot_roll_back(tools, mariadb, database, query):
    tools.error("denied", "sql_query", query=query)
    assert mariadb.sql(database, "select body from notes") == [("kept",)]


def test_a_reading_tool_cannot_end_its_transaction_with_ddl(tools, mariadb, database):
    tools.error("denied", "drop")
    assert mariadb.sql(database, "select body from notes") == [("kept",)]


@pytest.mark.parametrize(
    "query",
    [
        "select 1 into outfile '{}/out'",
        "select 1 INTO/**/DUMPFILE '{}/out'",
        "select 1 /*!50000 into outfile '{}/out' */",
        "select 1 /*M! into outfile '{}/out' */",
        "select 1--1 into outfile '{}/out'",
        "select load_file('{}/in')",
    ],
)
def test_files_are_neither_written_nor_read(tools, tmp_path, query):
    (tmp_path / "in").write_text("kept outside")
    tools.error("denied", "sql_query", query=query.format(tmp_path))
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("select `outfile`, dumpfile from notes # into outfile 'x';", ["o", "d"]),
        ("select n.outfile from notes n", ["o"]),
        ("select 'it\\'s into outfile', \"load_file(;\"", ["it's into outfile", "load_file(;"]),
        ("select /*+ a hint */ 1--1", [2]),
        ("select insert('abc', 2, 1, 'x'), truncate(1.29, 1)", ["axc", "1.2"]),
        ("show tables like 'notes'", ["notes"]),
        ("describe notes body", ["body", "text", "YES", "", None, ""]),
    ],
)
def test_the_harmless_look_alikes_pass(tools, query, row):
    assert tools.rows(query) == [row]


def test_no_variable_or_lock_outlives_a_query(tools, mariadb, database):
    assert tools.rows("select @left := 7, take_lock()") == [[7, 1]]
    assert tools.rows("select @left is null") == [[1]]
    wait_for(lambda: mariadb.sql(database, "select is_free_lock('left')") == [("1",)])
