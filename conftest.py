"""Fixtures for every Python test: servers that are stopped afterwards, and databases."""

import contextlib

import pytest

from harness import Postgres, Server


@contextlib.contextmanager
def _servers(new_folder):
    with contextlib.ExitStack() as running:

        def start(config=None, *, folder=None, **options):
            server = Server(folder or new_folder(), config, **options)
            running.callback(server.close)
            return server

        yield start


@pytest.fixture
def serve(tmp_path):
    """Starts a server in `tmp_path`, or in `folder`."""
    with _servers(lambda: tmp_path) as start:
        yield start


@pytest.fixture(scope="module")
def serve_module(tmp_path_factory):
    """Starts a server that all of a module's tests share."""
    with _servers(lambda: tmp_path_factory.mktemp("server")) as start:
        yield start


@pytest.fixture(scope="session")
def postgres():
    with contextlib.closing(Postgres("fsync=off")) as cluster:
        yield cluster


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    """The URL of empty storage, once for each kind."""
    if request.param == "sqlite":
        return f"sqlite://{tmp_path}/storage.db"
    return request.getfixturevalue("postgres").new_database()
