"""How many cells of a run are done, in the table and in the searches."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock

Progress = Callable[[int, int], None]
"""Told the cells done, and the cells in all. A search's share of those is an estimate."""

Count = Callable[[int], None]
AHEAD = 20  # an estimate that proves short is kept ahead by one part in so many

_count: ContextVar[Count | None] = ContextVar("count", default=None)


@contextmanager
def counted_by(count: Count) -> Iterator[None]:
    token = _count.set(count)
    try:
        yield
    finally:
        _count.reset(token)


def count_done(cells: int) -> None:
    if count := _count.get():
        count(cells)


class ProgressCount:
    """Any thread may add to it."""

    def __init__(self, progress: Progress | None) -> None:
        self._progress, self._lock = progress or (lambda *_: None), Lock()
        self._done = self._total = 0

    def start(self, total: int) -> None:
        self._total = total
        self._progress(0, total)

    def add(self, cells: int) -> None:
        with self._lock:
            self._done += cells
            if self._done > self._total:
                self._total = self._done + self._done // AHEAD + 1
            self._progress(self._done, self._total)

    def finish(self) -> None:
        self._progress(self._total, self._total)
