import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Server
from harness.durability import Upstream, config, unique
from harness.durability.released import restore


@pytest.fixture(scope="module")
def upstream():
    with contextlib.closing(Upstream()) as running:
        yield running


@pytest.fixture(scope="module")
def settings(upstream):
    """The config of `replicas`. A module overrides this to add tools or limits."""
    return config(upstream)


@pytest.fixture(scope="module", params=["sqlite", "postgres"])
def shared_database(request, tmp_path_factory):
    if request.param == "sqlite":
        return f"sqlite://{tmp_path_factory.mktemp('storage')}/storage.db"
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture(scope="module")
def replicas(serve_module, settings, shared_database):
    """Two servers on one database, for a whole module. Tests keep apart by using `unique` names."""
    return [serve_module(settings, database=shared_database) for _ in range(2)]


@pytest.fixture
def server(replicas):
    return replicas[0]


@pytest.fixture
def other(replicas):
    return replicas[1]


@pytest.fixture
def thread():
    return unique("thread")


@pytest.fixture
def name():
    """The name of an effect at the upstream."""
    return unique("effect")


@pytest.fixture
def restored(dump, postgres, tmp_path):
    """For a test that is marked with `each_dump`."""
    return restore(dump, postgres, tmp_path)


@pytest.fixture
def background():
    with ThreadPoolExecutor(32) as pool:
        yield pool


@pytest.fixture(scope="session", autouse=True)
def stalled(tmp_path_factory):
    """Connections that go silent. Opened first, their 30 seconds pass while the other tests run."""
    head = "POST /v1/execute HTTP/1.1\r\nHost: localhost\r\n"
    sent = {"nothing": "", "half a head": head, "half a body": head + "Content-Length: 9\r\n\r\n{"}
    with contextlib.ExitStack() as opened:
        server = opened.enter_context(
            contextlib.closing(Server(tmp_path_factory.mktemp("stalled"), {"tools": {}}))
        )
        address = ("127.0.0.1", server.http.base_url.port)
        clients = {name: opened.enter_context(socket.create_connection(address, 90)) for name in sent}
        for name, client in clients.items():
            client.sendall(sent[name].encode())
        yield clients
