"""The history of calls."""

import datetime
from typing import Literal

from ._http import Request, Resource, path
from ._plan import Driver, Feed, Plan, feed, operation
from .types import CallStatus, Id, Moment, RecordedCall, Statistics


def _text(when: Moment | None) -> str | None:
    match when:
        case datetime.datetime():
            return when.astimezone(datetime.timezone.utc).isoformat()
        case datetime.date():
            return when.isoformat()
        case datetime.timedelta():
            return f"{when // datetime.timedelta(milliseconds=1)}ms"
    return when


class CallHistory(Resource[Driver]):
    @feed
    def list(
        self,
        *,
        tool: str | None = None,
        status: CallStatus | None = None,
        code: str | None = None,
        thread: Id | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        users: Literal["all"] | None = None,
    ) -> Feed[RecordedCall]:
        """Newest first."""
        query = {"tool": tool, "status": status, "code": code, "thread": thread, "users": users}
        period = {"since": _text(since), "until": _text(until)}
        return self._pages(Request("GET", path("calls"), query | period), "calls")

    @operation
    def stats(
        self,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        step: str | datetime.timedelta | None = None,
        users: Literal["all"] | None = None,
    ) -> Plan[Statistics]:
        """Each tool's calls, errors and durations: of the last day, unless `since` is given."""
        query = {"since": _text(since), "until": _text(until), "step": _text(step), "users": users}
        return self._json(Request("GET", path("calls", "stats"), query))
