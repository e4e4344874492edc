"""Tool definitions, and single calls."""

import json
from collections.abc import Mapping
from typing import Any, Literal, cast
from uuid import UUID

from ._http import Request, Resource, path
from ._json import encode, given, id_text
from ._plan import Driver, Feed, Plan, feed, operation
from ._running import key_header
from .errors import ApprovalRequired
from .types import CallAnswer, Format, Id, Tool


def context_header(context: Mapping[str, Any] | None) -> dict[str, str]:
    """A header is ASCII, so the JSON escapes all else."""
    return {"Toolyard-Context": json.dumps(json.loads(encode(context)))} if context else {}


class Tools(Resource[Driver]):
    @feed
    def list(
        self,
        *,
        toolset: str | None = None,
        tag: str | None = None,
        context: Mapping[str, Any] | None = None,
        thread: Id | None = None,
    ) -> Feed[Tool]:
        """`context` and `thread` are what computed definitions see."""
        query = {"toolset": toolset, "tag": tag, "thread": thread}
        return self._pages(Request("GET", path("tools"), query, headers=context_header(context)), "tools")

    @operation
    def search(
        self,
        query: str,
        *,
        limit: int = 5,
        format: Format | Literal["typescript"] | None = None,
        toolset: str | None = None,
        strict: bool = False,
        context: Mapping[str, Any] | None = None,
        thread: Id | None = None,
    ) -> Plan[Any]:
        """The best matches first: as `list` gives them, or with a `format` as `export` does."""
        body = given(query=query, limit=limit, format=format, toolset=toolset, strict=strict, context=context)
        body |= given(thread=None if thread is None else id_text(thread))
        return (yield from self._json(Request("POST", path("tool-search"), json=body)))["tools"]

    @operation
    def export(
        self,
        format: Format | Literal["typescript"],
        *,
        toolset: str | None = None,
        tag: str | None = None,
        strict: bool = False,
        context: Mapping[str, Any] | None = None,
        thread: Id | None = None,
    ) -> Plan[Any]:
        """The value that this provider's SDK takes as its tools."""
        query = {"format": format, "toolset": toolset, "tag": tag, "strict": strict, "thread": thread}
        page = yield from self._json(Request("GET", path("tools"), query, headers=context_header(context)))
        if "next_cursor" in page:
            raise ValueError("There are more tools than a model's request holds. Give a toolset or a tag.")
        return page["tools"]

    @operation
    def get(self, name: str) -> Plan[Tool]:
        return self._json(Request("GET", path("tools", name)))

    @operation
    def call(
        self,
        name: str,
        args: Mapping[str, Any] | None = None,
        *,
        context: Mapping[str, Any] | None = None,
        thread_id: Id | None = None,
        idempotency_key: str | UUID | Literal[False] | None = None,
    ) -> Plan[CallAnswer]:
        key = key_header(idempotency_key)
        headers = key | context_header(context) | given(**{"Toolyard-Thread": thread_id})
        request = Request("POST", path("tools", name), json=args or {}, headers=headers, repeatable=bool(key))
        answer = yield from self._json(request)
        if "content" not in answer:
            raise ApprovalRequired(answer)
        return cast(CallAnswer, answer)

    @operation
    def put(self, name: str, definition: Mapping[str, Any]) -> Plan[Tool]:
        """Defines a tool of the tenant's own. It needs the `admin` scope."""
        return self._json(Request("PUT", path("tools", name), json=definition))

    @operation
    def delete(self, name: str) -> Plan[None]:
        return self._delete(Request("DELETE", path("tools", name)))
