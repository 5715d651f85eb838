"""`cached_property` without a lock.

Python 3.11's holds one lock for all instances of a class, so threads would take turns.
"""

import sys
from collections.abc import Callable, Hashable
from threading import Lock
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or sys.version_info >= (3, 12):
    from functools import cached_property
else:

    class cached_property:
        def __init__(self, method: Any) -> None:
            self.method, self.__doc__ = method, method.__doc__

        def __set_name__(self, owner: type, name: str) -> None:
            self.name = name

        def __get__(self, instance: Any, owner: type | None = None) -> Any:
            if instance is None:
                return self
            value = instance.__dict__[self.name] = self.method(instance)
            return value


__all__ = ["cached_property"]


class Memo:
    """The values that were last asked for. A copy for another process starts empty."""

    SIZE = 64

    def __init__(self) -> None:
        self._values: dict[Hashable, Any] = {}
        self._lock = Lock()

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        with self._lock:
            self._values[key] = value = self._values.pop(key) if key in self._values else make()
            if len(self._values) > self.SIZE:
                del self._values[next(iter(self._values))]
            return value

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memo, ()
