"""One request, with the retries that are safe for it."""

import itertools
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote, unquote

import httpx

from ._json import encode, given, id_text
from ._plan import Driven, Driver, Emit, Feed, Plan, Send, Sleep
from ._upload import Upload
from .errors import APIError, ConnectionFailed, ToolFailed, ToolyardError
from .types import Id

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_PASSING = (httpx.NetworkError, httpx.TimeoutException, httpx.RemoteProtocolError, httpx.ProxyError)
_LONGEST_PAUSE = 60.0
_DOTTED_THREAD = re.compile(r"/v1/threads/((?:%2E){1,2})(/.*)?")


@dataclass(frozen=True)
class Settings:
    url: str
    headers: Mapping[str, Id] = field(repr=False)
    timeout: httpx.Timeout
    retries: int


@dataclass(frozen=True)
class Request:
    method: str
    path: str
    query: Mapping[str, Any] = field(default_factory=dict)
    json: object = None
    upload: Upload | None = None
    headers: Mapping[str, Any] = field(default_factory=dict)
    repeatable: bool = True
    """Whether arriving twice has the same effect as arriving once."""
    stream: bool = False


def path(*segments: str) -> str:
    # A segment of dots would be resolved against its neighbours, and so address something else.
    escaped = (quote(part, safe="") if part.strip(".") else "%2E" * len(part) for part in segments)
    if "" in segments:
        raise ValueError("An id or a name cannot be empty.")
    return "/v1/" + "/".join(escaped)


def _address(request: Request) -> tuple[str, dict[str, Any]]:
    """A proxy may resolve even escaped dots, so the thread ids `.` and `..` go in the query."""
    if dotted := _DOTTED_THREAD.fullmatch(request.path):
        return f"/v1/threads/-{dotted[2] or ''}", given(**request.query, id=unquote(dotted[1]))
    return request.path, given(**request.query)


def refusal(status: int, problem: dict[str, Any], retry_after: float | None = None) -> APIError:
    return (ToolFailed if problem.get("code") == "tool_failed" else APIError)(status, problem, retry_after)


def _refusal_in(response: httpx.Response) -> APIError:
    try:
        problem = response.json()
    except ValueError:
        problem = None
    if not isinstance(problem, dict):
        problem = {"detail": response.text[:500] or response.reason_phrase}
    wait = response.headers.get("retry-after", "")
    return refusal(response.status_code, problem, float(wait) if wait.isdecimal() else None)


def _may_repeat(request: Request, error: ToolyardError) -> bool:
    if isinstance(error, APIError):
        turned_away = error.code in ("rate_limited", "overloaded")
        return turned_away or (request.repeatable and error.status in (408, 429, 502, 503, 504))
    cause = error.__cause__
    return isinstance(cause, _NEVER_SENT) or (request.repeatable and isinstance(cause, _PASSING))


class Resource(Driven[Driver]):
    def __init__(self, driver: Driver, settings: Settings) -> None:
        self._driver = driver
        self._settings = settings

    def _connection_failed(self, cause: httpx.RequestError) -> ConnectionFailed:
        url = httpx.URL(self._settings.url).copy_with(userinfo=b"")
        error = ConnectionFailed(f"No answer from Toolyard at {url} ({type(cause).__name__}: {cause})")
        error.__cause__ = cause
        return error

    def _build(self, request: Request) -> httpx.Request:
        headers = {**self._settings.headers, **request.headers}
        if request.json is not None:
            headers["Content-Type"] = "application/json"
        route, query = _address(request)
        built = self._driver.http.build_request(
            request.method,
            self._settings.url + route,
            params=query,
            content=None if request.json is None else encode(request.json),
            # As bytes, because ids are any text and httpx would insist on ASCII.
            headers={name.encode(): id_text(value).encode() for name, value in headers.items()},
            timeout=self._settings.timeout,
        )
        if request.upload is not None:
            built.headers["Content-Length"] = str(request.upload.size)
            built = httpx.Request(
                built.method,
                built.url,
                headers=built.headers,
                stream=request.upload,
                extensions=built.extensions,
            )
        return built

    def _attempt(self, built: httpx.Request, stream: bool) -> Plan[httpx.Response]:
        try:
            response: httpx.Response = yield Send(built, stream)
        except httpx.RequestError as cause:
            raise self._connection_failed(cause) from cause
        if not response.is_success:
            raise _refusal_in(response)
        return response

    def _pause_or_raise(self, request: Request, error: ToolyardError, attempt: int) -> Plan[None]:
        asked = (error.retry_after if isinstance(error, APIError) else None) or 0.0
        if attempt >= self._settings.retries or asked > _LONGEST_PAUSE or not _may_repeat(request, error):
            error.idempotency_key = request.headers.get("Idempotency-Key")
            raise error
        yield Sleep(asked + min(0.25 * 2 ** min(attempt, 5), 8.0) * random.uniform(0.5, 1.0))

    def _send(self, request: Request) -> Plan[httpx.Response]:
        # Built once, so that a caller who changes a message meanwhile cannot change a retry's body.
        built, attempts = self._build(request), itertools.count()
        while True:
            try:
                return (yield from self._attempt(built, request.stream))
            except ToolyardError as error:
                yield from self._pause_or_raise(request, error, next(attempts))

    def _json(self, request: Request) -> Plan[Any]:
        response = yield from self._send(request)
        try:
            return response.json()
        except ValueError:
            url = response.url.copy_with(userinfo=b"")
            detail = f"{url} did not answer with JSON. Is this Toolyard's address?"
            raise APIError(response.status_code, {"detail": detail}) from None

    def _json_if_found(self, request: Request) -> Plan[Any]:
        try:
            return (yield from self._json(request))
        except APIError as error:
            if error.code != "not_found":
                raise
            return None

    def _delete(self, request: Request) -> Plan[None]:
        """What is not there counts as deleted, since a retry may follow an attempt that worked."""
        try:
            yield from self._send(request)
        except APIError as error:
            if error.code != "not_found":
                raise

    def _pages(self, request: Request, key: str) -> Feed[Any]:
        while True:
            page = yield from self._json(request)
            for item in page[key]:
                yield Emit(item)
            if not (cursor := page.get("next_cursor")):
                return
            if isinstance(request.json, dict):
                request = replace(request, json={**request.json, "cursor": cursor})
            else:
                request = replace(request, query={**request.query, "cursor": cursor})
