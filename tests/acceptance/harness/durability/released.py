"""The dumps of what releases stored."""

import contextlib
import sqlite3

import pytest

from ..databases import Postgres
from ..server import ROOT

DUMPS = sorted((ROOT / "tests/acceptance/durability/released").glob("*.sql"))
FOR_EVER = "18250d"


def each_dump(named=""):
    """A dump is `release-storage.sql` or `release-named-storage.sql`."""
    dumps = [dump for dump in DUMPS if "".join(dump.stem.split("-")[1:-1]) == named]
    assert dumps
    return pytest.mark.parametrize("dump", dumps, ids=lambda dump: dump.stem)


def restore(dump, postgres, folder):
    """The URL of new storage that holds it."""
    if dump.stem.endswith("postgres"):
        database = postgres.new_database()
        Postgres.sql(database, dump.read_text())
        return database
    with contextlib.closing(sqlite3.connect(folder / "released.db")) as file:
        file.executescript(dump.read_text())
    return f"sqlite://{folder}/released.db"
