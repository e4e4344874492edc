"""Users' OAuth logins to sources."""

from ._http import Request, Resource, path
from ._json import id_text
from ._plan import Driver, Feed, Plan, feed, operation
from .types import Connection, Id, Link


def _naming(user: Id | None) -> dict[str, str]:
    return {} if user is None else {"user": id_text(user)}


class Connections(Resource[Driver]):
    """A client that acts as an end user may leave out `user`, except to revoke."""

    @feed
    def list(self, *, user: Id | None = None) -> Feed[Connection]:
        return self._pages(Request("GET", path("connections"), _naming(user)), "connections")

    @operation
    def start(self, source: str, *, user: Id | None = None) -> Plan[Link]:
        """A link by which the user logs in, ahead of need."""
        return self._json(Request("POST", path("connections"), json={"source": source, **_naming(user)}))

    @operation
    def confirm(self, code: str, *, user: Id | None = None) -> Plan[Connection]:
        """`code` came to the source's `return_url`, and `user` is whoever is signed in in that browser."""
        # A code is good once, so a repeat would report a login that worked as unknown.
        body = {"code": code, **_naming(user)}
        return self._json(Request("POST", path("connections", "confirm"), json=body, repeatable=False))

    @operation
    def revoke(self, source: str, *, user: Id) -> Plan[None]:
        return self._delete(Request("DELETE", path("connections", source, id_text(user))))
