"""A body that can be sent again from its start, by either driver."""

import os
from collections.abc import AsyncIterator, Iterator

import anyio
import httpx

_CHUNK = 256 * 1024


class Upload(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, data: bytes | os.PathLike[str]) -> None:
        self._data = data
        self.size = len(data) if isinstance(data, bytes) else os.path.getsize(data)

    def __iter__(self) -> Iterator[bytes]:
        if isinstance(self._data, bytes):
            yield self._data
            return
        with open(self._data, "rb") as file:
            while chunk := file.read(_CHUNK):
                yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        if isinstance(self._data, bytes):
            yield self._data
            return
        async with await anyio.open_file(self._data, "rb") as file:
            while chunk := await file.read(_CHUNK):
                yield chunk
