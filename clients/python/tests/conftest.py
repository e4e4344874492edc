import contextlib
import inspect
import uuid

import pytest
from anyio.from_thread import start_blocking_portal

from harness.clients import CONFIG, KEY, FlakyLink
from toolyard import AsyncToolyard, Toolyard
from toolyard._plan import Driven


class Awaited:
    """The async client behind the blocking one's interface, so that each test runs on both."""

    def __init__(self, inner, portal):
        self._inner, self._portal = inner, portal

    def __getattr__(self, name):
        member = getattr(self._inner, name)
        if callable(member):
            return lambda *args, **kwargs: self._settle(member(*args, **kwargs))
        return self._settle(member)

    def _settle(self, value):
        if inspect.iscoroutine(value):
            return self._portal.call(lambda: value)
        if inspect.isasyncgen(value):
            return self._loop(value)
        return Awaited(value, self._portal) if isinstance(value, Driven) else value

    def _loop(self, items):
        try:
            while (item := self._portal.call(anext, items, None)) is not None:
                yield item
        finally:
            self._portal.call(items.aclose)


@pytest.fixture(scope="module")
def server(serve_module):
    return serve_module(CONFIG, key=KEY)


@pytest.fixture(params=["blocking", "async"])
def connect(request):
    with contextlib.ExitStack() as stack:

        def connect(url, api_key=KEY, **options):
            if request.param == "blocking":
                return stack.enter_context(Toolyard(url, api_key=api_key, **options))
            portal = stack.enter_context(start_blocking_portal())
            client = AsyncToolyard(url, api_key=api_key, **options)
            return Awaited(stack.enter_context(portal.wrap_async_context_manager(client)), portal)

        yield connect


@pytest.fixture
def yard(connect, server):
    return connect(server.url)


@pytest.fixture
def link(server):
    with FlakyLink(server) as link:
        yield link


@pytest.fixture
def name():
    """One that no other test uses, for a thread, an account or a gate."""
    return uuid.uuid4().hex
