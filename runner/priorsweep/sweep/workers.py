"""Where blocks are computed. Results come back in order, with few in flight at once."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from priorsweep.plan.plan import Plan
from priorsweep.sweep.progress import Count, counted_by

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Workers:
    """Threads or a cluster, with at most `in_flight` tasks started and not yet taken."""

    submit: Callable[[Callable[[Plan, Any], Any], Any], Any]
    """Starts a task on an item, and gives a future."""
    in_flight: int
    wait: Callable[[Any], Any] = lambda future: future.result()

    def map(
        self, task: Callable[[Plan, Item], Result], items: Iterable[Item]
    ) -> Iterator[tuple[Item, Result]]:
        pending: deque[tuple[Item, Any]] = deque()
        try:
            for item in items:
                pending.append((item, self.submit(task, item)))
                if len(pending) >= self.in_flight:
                    done, future = pending.popleft()
                    yield done, self.wait(future)
            while pending:
                done, future = pending.popleft()
                yield done, self.wait(future)
        finally:
            for _, future in pending:
                future.cancel()


@contextmanager
def threads(plan: Plan, jobs: int | None, done: Count) -> Iterator[Workers]:
    """numpy and polars release the interpreter's lock, so threads use every core."""
    count = jobs or (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    pool = ThreadPoolExecutor(count)

    def work(task: Callable[[Plan, Any], Any], item: Any) -> Any:
        with counted_by(done):
            return task(plan, item)

    try:
        yield Workers(lambda task, item: pool.submit(work, task, item), 2 * count + 2)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
