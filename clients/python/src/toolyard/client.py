"""The two clients. They differ only in how they do I/O."""

import os
from typing import TYPE_CHECKING, Literal

import httpx
from typing_extensions import Self, Unpack

from ._attending import execute
from ._http import Request, Settings, path
from ._json import given
from ._plan import Async, Blocking, Driver, Feed, Plan, awaited, feed, operation
from ._running import Runner, batch_request
from .admin import OnceKeys, Users
from .batches import Batches
from .call_history import CallHistory
from .connections import Connections
from .store import Store
from .threads import Thread
from .tools import Tools
from .types import Batch, Event, ExecuteOptions, Id, StatelessOptions, ThreadState

DEFAULT_URL = "http://127.0.0.1:8080"
# A little longer than the server's own `limits.batch_timeout`, so that its answer comes first.
DEFAULT_TIMEOUT = httpx.Timeout(16 * 60, connect=10)
DEFAULT_RETRIES = 4


def _settings(
    url: str | None, api_key: str | None, user: Id | None, timeout: float | httpx.Timeout, retries: int
) -> Settings:
    url = (url or os.environ.get("TOOLYARD_URL") or DEFAULT_URL).rstrip("/")
    if not url.startswith(("http://", "https://")):
        raise ValueError(f"Toolyard's address must start with http:// or https://, and {url!r} does not.")
    key = (os.environ.get("TOOLYARD_API_KEY", "") if api_key is None else api_key).strip()
    headers = given(**{"Authorization": f"Bearer {key}" if key else None, "Toolyard-User": user})
    return Settings(url, headers, httpx.Timeout(timeout), retries)


class _Client(Runner[Driver]):
    if not TYPE_CHECKING:
        # A mock is made from the class, and would lack what only `__init__` sets.
        tools, batches, store = Tools, Batches, Store
        call_history, connections, once, users = CallHistory, Connections, OnceKeys, Users

    def __init__(self, driver: Driver, settings: Settings) -> None:
        super().__init__(driver, settings)
        self.tools: Tools[Driver] = Tools(driver, settings)
        self.batches: Batches[Driver] = Batches(driver, settings)
        self.store: Store[Driver] = Store(driver, settings)
        self.call_history: CallHistory[Driver] = CallHistory(driver, settings)
        self.connections: Connections[Driver] = Connections(driver, settings)
        self.once: OnceKeys[Driver] = OnceKeys(driver, settings)
        self.users: Users[Driver] = Users(driver, settings)

    @property
    def url(self) -> str:
        return self._settings.url

    @operation
    def execute(self, message: object = None, **options: Unpack[ExecuteOptions]) -> Plan[Batch]:
        """Runs the calls of a model's message or whole response, given as an SDK's object or a dict."""
        return execute(self, path("execute"), message, options)

    @feed
    def stream(self, message: object = None, **options: Unpack[StatelessOptions]) -> Feed[Event]:
        """Like `execute`, with each call's events as they happen. The last event is `done`."""
        return self._stream(batch_request(path("execute"), message, options))

    @operation
    def submit(self, message: object = None, **options: Unpack[StatelessOptions]) -> Plan[Batch]:
        """Like `execute`, but answers as soon as the batch is stored. `batches.wait` gives its end."""
        return self._execute(batch_request(path("execute"), message, options), Prefer="respond-async")

    def thread(self, id: Id) -> Thread[Driver]:
        return Thread(self._driver, self._settings, id)

    @feed
    def threads(
        self, *, order: Literal["id", "updated"] | None = None, prefix: str | None = None
    ) -> Feed[ThreadState]:
        """In the order of their ids, or with `order="updated"` newest first."""
        return self._pages(Request("GET", path("threads"), {"order": order, "prefix": prefix}), "threads")


class Toolyard(_Client[Blocking]):
    """The blocking client, which threads may share.

    `url` and `api_key` default to `TOOLYARD_URL` and `TOOLYARD_API_KEY`. With `user`, a key acts in that
    end user's space. An `http_client` of your own brings proxies or certificates, and stays yours to close.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        user: Id | None = None,
        timeout: float | httpx.Timeout = DEFAULT_TIMEOUT,
        retries: int = DEFAULT_RETRIES,
        http_client: httpx.Client | None = None,
    ) -> None:
        settings = _settings(url, api_key, user, timeout, retries)
        super().__init__(Blocking(http_client or httpx.Client()), settings)
        self._owns_http = http_client is None

    def close(self) -> None:
        if self._owns_http:
            self._driver.http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@awaited
class AsyncToolyard(_Client[Async]):
    """`Toolyard` for async code: await its methods, and loop over lists and streams with `async for`."""

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        user: Id | None = None,
        timeout: float | httpx.Timeout = DEFAULT_TIMEOUT,
        retries: int = DEFAULT_RETRIES,
        http_client: httpx.AsyncClient | None = None,
    ) -> None:
        settings = _settings(url, api_key, user, timeout, retries)
        super().__init__(Async(http_client or httpx.AsyncClient()), settings)
        self._owns_http = http_client is None

    def _blocking(self) -> Toolyard:
        """The same caller, for a framework that asks without awaiting."""
        http = httpx.Client(
            headers=self._driver.http.headers, limits=httpx.Limits(max_keepalive_connections=0)
        )
        twin = Toolyard(self.url, http_client=http)
        _Client.__init__(twin, twin._driver, self._settings)
        return twin

    async def aclose(self) -> None:
        if self._owns_http:
            await self._driver.http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
