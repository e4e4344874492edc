"""What a model's query cannot do on Postgres, and the row-level security that a source's settings feed."""

import contextlib

import psycopg
import pytest

from harness import Postgres, wait_for
from harness.sandboxes import Caller, new_role

CONFIG = """
    sources:
      db: {kind: sql, url: "${URL}", max_connections: 1}
    toolkits:
      sql: {kind: sql, source: db}
    tools:
      trusted:
        description: The author's own query.
        sql: {source: db, query: select 1 as one}
"""
SCHEMA = """
    create table notes (id serial primary key, body text,
                        lo_price int default 5, set_config text default 'x');
    insert into notes (body) values ('kept');
    create table private (pin text);
    create function wipe() returns int language sql as 'delete from notes returning id';
    create function litter() returns text language sql
        as $$ select pg_advisory_lock(7), pg_notify('news', 'x');
              select set_config('app.left', 'x', false) $$;
"""


@pytest.fixture(scope="module")
def admin(postgres):
    url = postgres.new_database()
    postgres.sql(url, SCHEMA)
    return url


@pytest.fixture(scope="module")
def role(postgres, admin):
    """It may write, so that only Toolyard stands between a query and the data."""
    return new_role(postgres, admin, "all on notes, notes_id_seq", "create on schema public")


@pytest.fixture(scope="module")
def tools(serve_module, role):
    return Caller(serve_module(CONFIG, env={"URL": role}))


@pytest.mark.parametrize(
    "query",
    [
        "with gone as (delete from notes returning *) select * from gone",
        "with x as (select 1) update notes set body = 'changed'",
        "select wipe()",
        "select * into copy from notes",
        "select * from notes for update",
        "select nextval('notes_id_seq')",
        "explain analyze delete from notes",
        "do $$ begin delete from notes; end $$",
        "set transaction read write",
        "select * from private",
    ],
)
def test_a_write_inside_a_query_is_denied(tools, postgres, admin, query):
    tools.error("denied", "sql_query", query=query)
    assert postgres.sql(admin, "select body, last_value from notes, notes_id_seq") == [("kept", 1)]


def test_a_write_that_postgres_lets_through_explain_is_rolled_back(tools, postgres, admin):
    tools.run("sql_query", query="explain analyze create table copy as select * from notes")
    assert postgres.sql(admin, "select to_regclass('copy')") == [(None,)]


@pytest.mark.parametrize(
    "query",
    [
        "select set_config('app.user', 'x', false)",
        "select pg_catalog.\"set_config\" /* */ ('app.user', 'x', false)",
        "select * from SET_CONFIG('app.user', 'x', false)",
        "select U&\"set\\005fconfig\"('app.user', 'x', false)",
        "select pg_advisory_lock(1)",
        "select pg_try_advisory_xact_lock_shared(1)",
        "select pg_notify('news', 'x')",
        "notify news",
        "listen news",
        "select lo_create(0)",
        "select lo_from_bytea(0, 'x')",
        "select query_to_xml('select 1', true, true, '')",
        "select ts_stat('select to_tsvector(body) from notes')",
    ],
)
def test_what_a_read_only_transaction_still_allows_is_denied(tools, query):
    assert "read-only query" in tools.error("denied", "sql_query", query=query)


def test_a_query_cannot_end_another_connection(tools, role):
    with psycopg.connect(role) as other:
        pid = other.info.backend_pid
        for spelling in ["pg_terminate_backend({})", "({}).pg_terminate_backend", "pg_cancel_backend({})"]:
            tools.error("denied", "sql_query", query=f"select {spelling.format(pid)}")
        assert tools.rows(f"select count(*) from pg_stat_activity where pid = {pid}") == [[1]]
        assert other.execute("select 1").fetchone() == (1,)


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("select lo_price, n.lo_price, set_config from notes n", [5, 5, "x"]),
        ("select 'set_config(1)', $q$; pg_notify($q$, E'\\';'", ["set_config(1)", "; pg_notify(", "';"]),
        ("select 1 /* pg_advisory_lock(1) /* nested; */ notify */ as notify", [1]),
        ("select current_setting('transaction_read_only')", ["on"]),
        ("show transaction_read_only;", ["on"]),
        ("select '{\"a\": 1}'::jsonb ? 'a', '{\"a\": 1}'::jsonb ?| array['b'], '7'::int", [True, False, 7]),
        ("select (array[1, 2, 3])[2:id + 2] from notes", [[2, 3]]),
        ("table notes", [1, "kept", 5, "x"]),
        ("(select 1) union (select 1)", [1]),
    ],
)
def test_the_harmless_look_alikes_pass(tools, query, row):
    assert tools.rows(query) == [row]


def test_nothing_is_left_on_the_pooled_connection(tools, postgres, admin):
    with psycopg.connect(admin, autocommit=True) as listener:
        listener.execute("listen news")
        [[pid, _]] = tools.rows("select pg_backend_pid(), litter()")
        assert postgres.sql(admin, f"select locktype from pg_locks where pid = {pid}") == []
        assert postgres.sql(admin, f"select state from pg_stat_activity where pid = {pid}") == [("idle",)]
        assert tools.rows("select pg_backend_pid(), current_setting('app.left', true)") == [[pid, ""]]
        postgres.sql(admin, "notify news, 'from the test'")
        assert next(listener.notifies(timeout=30)).payload == "from the test"


def test_only_the_cap_plus_one_rows_are_computed(tools):
    query = "select 1 / (n - {}) from generate_series(1, 5000) n"
    assert tools.json("sql_query", query=query.format(1002))["truncated"]
    assert "division by zero" in tools.error("tool_error", "sql_query", query=query.format(1001))


def test_an_error_carries_the_message_position_and_hint(tools):
    said = tools.error("tool_error", "sql_query", query="select bodyy from notes")
    assert 'column "bodyy" does not exist (at position 8)' in said
    assert 'Hint: Perhaps you meant to reference the column "notes.body"' in said


def test_only_tables_that_the_role_may_read_are_listed(tools):
    assert [table["name"] for table in tools.json("sql_tables")] == ["notes"]


@pytest.mark.parametrize("strength", ["superuser", "pg_read_server_files", "pg_execute_server_program"])
def test_a_role_that_is_too_strong_is_refused_with_the_grants_that_fix_it(serve, postgres, admin, strength):
    url = admin if strength == "superuser" else new_role(postgres, admin, strength)
    tools = Caller(serve(CONFIG, env={"URL": url}))
    assert "GRANT SELECT" in tools.error("denied", "sql_query", query="select 1")
    assert tools.json("trusted") == [{"one": 1}]


def test_a_role_is_refused_for_as_long_as_it_can_read_toolyards_own_tables(serve, postgres):
    storage = postgres.new_database()
    url = new_role(postgres, storage)
    role = psycopg.conninfo.conninfo_to_dict(url)["user"]
    tools = Caller(serve(CONFIG, env={"URL": url}, database=storage))
    assert tools.rows("select 1") == [[1]]
    postgres.sql(storage, f"grant select on all tables in schema public to {role}")
    assert "Toolyard's own tables" in tools.error("denied", "sql_query", query="select 1")
    postgres.sql(storage, f"revoke all on all tables in schema public from {role}")
    assert tools.rows("select 1") == [[1]]


def test_settings_give_each_caller_their_own_rows_on_a_shared_connection(serve, postgres):
    admin = postgres.new_database()
    schema = """
        create table tickets (owner text, title text);
        insert into tickets values ('ann', 'of ann'), ('o''neil', 'of o''neil');
        alter table tickets enable row level security;
        create policy own on tickets using (owner = current_setting('app.user'));
    """
    postgres.sql(admin, schema)
    config = """
        sources:
          db: {kind: sql, url: "${URL}", max_connections: 1, settings: {app.user: "{{ context.user }}"}}
        toolkits:
          sql: {kind: sql, source: db}
        tools:
          mine: {description: My tickets., sql: {source: db, query: select title from tickets}}
          file:
            description: File a ticket.
            effect: write
            params: {owner: string}
            sql: {source: db, query: "insert into tickets values (:owner, 'new')"}
    """
    server = serve(config, env={"URL": new_role(postgres, admin, "all on tickets")})
    for user in ["ann", "o'neil"]:
        tools = Caller(server, context={"user": user})
        assert tools.rows("select title from tickets") == [[f"of {user}"]]
        assert tools.json("mine") == [{"title": f"of {user}"}]
    tools.error("denied", "sql_query", query="select title from set_config('app.user', 'ann', true), tickets")
    tools.error("denied", "file", owner="ann")
    assert tools.json("file", owner="o'neil") == {"rows_affected": 1}
    Caller(server).error("denied", "mine")


def test_a_database_that_goes_down_is_unavailable_until_it_is_back(serve):
    with contextlib.closing(Postgres("fsync=off")) as postgres:
        tools = Caller(serve(CONFIG, env={"URL": new_role(postgres, postgres.url())}))
        assert tools.rows("select 1") == [[1]]
        postgres.stop()
        tools.error("unavailable", "sql_query", query="select 1")
        tools.error("unavailable", "trusted")
        postgres.start()
        wait_for(lambda: tools.run("trusted")["status"] == "success")
        assert tools.rows("select 1") == [[1]]
