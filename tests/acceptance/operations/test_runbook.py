"""The roles, backups and upgrade rule that docs/operations.md describes."""

import glob
import re
import shutil
import sqlite3
import subprocess
from contextlib import closing

from harness import ROOT, call, cli

CONFIG = {"tools": {"note": {"description": "Note.", "content": "ok", "update": {"noted": True}}}}


def documented_sql(heading):
    page = (ROOT / "docs/operations.md").read_text()
    return re.search(r"```sql\n(.*?)```", page[page.index(heading) :], re.DOTALL)[1]


def assert_restored(server, asked, first):
    assert server.http.get("/v1/threads/t").json()["state"] == {"noted": True}
    assert server.execute(asked, thread="t", headers={"Idempotency-Key": "k"}) == first
    assert server.execute(call("note"), thread="t")["thread"]["version"] == 2


def test_the_documented_roles_are_enough_for_storage_and_for_a_models_queries(serve, postgres):
    def run(database, heading):
        for statement in documented_sql(heading).split(";")[:-1]:
            postgres.sql(postgres.url(database), statement)

    run("postgres", "### Storage")
    postgres.sql(postgres.url(), "create database shop")
    postgres.sql(postgres.url("shop"), "create table orders as select 1 id; create table customers (); ")
    postgres.sql(postgres.url("shop"), "create table salaries ()")
    run("shop", "### Sources")

    sources = {"shop": {"kind": "sql", "url": postgres.url("shop", "shop_reader")}}
    config = CONFIG | {"sources": sources, "toolkits": {"sql": {"kind": "sql", "source": "shop"}}}
    server = serve(config, database=postgres.url("toolyard", "toolyard"))
    queries = [call("sql_query", query=f"select * from {table}") for table in ("orders", "salaries")]
    allowed, refused = server.execute(*queries, thread="t")["messages"]
    assert allowed["status"] == "success"
    assert "permission denied" in refused["content"]


def test_a_postgres_dump_of_a_running_server_restores_threads_and_replays(serve, postgres):
    def program(name):
        return shutil.which(name) or max(glob.glob(f"/usr/lib/postgresql/*/bin/{name}"))

    live, restored, asked = postgres.new_database(), postgres.new_database(), call("note")
    first = serve(CONFIG, database=live).execute(asked, thread="t", headers={"Idempotency-Key": "k"})
    dump = subprocess.check_output([program("pg_dump"), "--format=custom", live])
    subprocess.run([program("pg_restore"), "--dbname", restored], input=dump, check=True)
    assert_restored(serve(database=restored), asked, first)


def test_a_sqlite_backup_of_a_running_server_restores_threads_and_replays(serve, tmp_path):
    asked = call("note")
    first = serve(CONFIG).execute(asked, thread="t", headers={"Idempotency-Key": "k"})
    with closing(sqlite3.connect(tmp_path / "data/toolyard.db")) as live:
        live.execute("vacuum into ?", [str(tmp_path / "backup.db")])
    assert_restored(serve(database="sqlite://backup.db"), asked, first)


def test_a_release_refuses_storage_that_a_later_one_has_migrated(tmp_path):
    (tmp_path / "toolyard.yaml").write_text("tools: {}")
    assert cli("migrate", cwd=tmp_path).returncode == 0
    with closing(sqlite3.connect(tmp_path / "data/toolyard.db")) as storage, storage:
        columns = "version, description, success, checksum, execution_time"
        storage.execute(f"insert into toolyard_migrations ({columns}) values (9999, 'later', 1, x'00', 0)")
    refused = cli("serve", "--listen", "127.0.0.1:0", cwd=tmp_path)
    assert refused.returncode == 1 and "9999" in refused.stderr
