"""Storage of either kind, as someone with the database's password sees it."""

import contextlib
import sqlite3

from ..databases import Postgres


def sql(database, statement):
    if database.startswith("postgres"):
        return Postgres.sql(database, statement)
    with (
        contextlib.closing(sqlite3.connect(database.removeprefix("sqlite://"), 30)) as connection,
        connection,
    ):
        return connection.execute(statement).fetchall()


def dump(database):
    """Each table's values, as bytes."""
    listing = (
        "select tablename from pg_tables where schemaname = 'public'"
        if database.startswith("postgres")
        else "select name from sqlite_master where type = 'table'"
    )
    return {
        table: b"\n".join(
            value if isinstance(value, bytes) else str(value).encode()
            for row in sql(database, f'select * from "{table}"')
            for value in row
        )
        for (table,) in sql(database, listing)
    }
