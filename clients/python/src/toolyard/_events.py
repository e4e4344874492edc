"""Server-sent events, read from bytes that may be cut anywhere."""

import json
from collections.abc import Iterator
from typing import Any


class EventParser:
    def __init__(self) -> None:
        self._partial: list[bytes] = []
        self._name = "message"
        self._data: list[bytes] = []

    def push(self, chunk: bytes) -> Iterator[tuple[str, Any]]:
        """The name and data of each event that this chunk completes."""
        # Lines are split as bytes: `str.splitlines` would also cut at a U+2028 inside a result.
        *ends, rest = chunk.split(b"\n")
        for end in ends:
            line = b"".join([*self._partial, end]).removesuffix(b"\r")
            self._partial = []
            field, _, value = line.partition(b":")
            if field == b"event":
                self._name = value.strip().decode()
            elif field == b"data":
                self._data.append(value)
            elif not line:
                name, data = self._name, self._data
                self._name, self._data = "message", []
                if data:
                    yield name, json.loads(b"\n".join(data))
        self._partial.append(rest)
