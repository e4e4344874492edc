import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.durability import Upstream
from harness.operating import settings
from harness.operations import Issuer


@pytest.fixture
def upstream():
    with contextlib.closing(Upstream()) as running:
        yield running


@pytest.fixture
def issuer():
    with Issuer() as running:
        yield running


@pytest.fixture
def background():
    with ThreadPoolExecutor(16) as pool:
        yield pool


@pytest.fixture
def start(serve, upstream, database):
    """Starts a server on empty storage. Its requests have the tenant's key with every scope."""

    def start(tools=None, **sections):
        return serve(settings(upstream, tools, **sections), database=database, key="owner")

    return start


@pytest.fixture
def server(start):
    return start()
