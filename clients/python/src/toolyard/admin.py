"""Erasing users and freeing `once` keys, which need the `admin` scope."""

from collections.abc import Sequence

from ._http import Request, Resource, path
from ._json import encode, id_text
from ._plan import Driver, Feed, Plan, feed, operation
from .store import segments
from .types import Id, OnceKey


class Users(Resource[Driver]):
    @operation
    def erase(self, user: Id, *, namespaces: Sequence[Sequence[Id]] = ()) -> Plan[None]:
        """Their threads, batches, files and connections, and these namespaces of the store."""
        query = {"namespace": [encode(segments(each)).decode() for each in namespaces]}
        # Not `_delete`: an unknown user is no error, so a 404 means that nothing was erased.
        yield from self._send(Request("DELETE", path("users", id_text(user)), query))


class OnceKeys(Resource[Driver]):
    @feed
    def list(self, *, tool: str | None = None) -> Feed[OnceKey]:
        return self._pages(Request("GET", path("once"), {"tool": tool}), "keys")

    @operation
    def free(self, id: str) -> Plan[None]:
        """Lets its call run again."""
        # A repeat could free the key once more, after another call has taken it.
        return self._delete(Request("DELETE", path("once", id), repeatable=False))
