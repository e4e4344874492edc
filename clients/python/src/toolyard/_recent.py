import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Recent(Generic[T]):
    """Keeps the values that were asked for last."""

    def __init__(self, most: int) -> None:
        self._most, self._guard = most, threading.Lock()
        self._values: OrderedDict[Hashable, T] = OrderedDict()

    def get(self, key: Hashable) -> T | None:
        return self._values.get(key)

    def setdefault(self, key: Hashable, make: Callable[[], T]) -> T:
        with self._guard:
            value = self._values[key] = self._values.pop(key) if key in self._values else make()
            while len(self._values) > self._most:
                self._values.popitem(last=False)
            return value

    def set(self, key: Hashable, value: T) -> None:
        self._values.pop(key, None)
        self.setdefault(key, lambda: value)

    def forget(self, key: Hashable, value: T) -> None:
        with self._guard:
            if self._values.get(key) is value:
                del self._values[key]
