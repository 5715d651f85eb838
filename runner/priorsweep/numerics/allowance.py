"""A tail that is read inside an integral need only be accurate beside that integral's result."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Mask


@dataclass
class Allowance:
    """The absolute error that a tail may have, and the most that any has had, as logs."""

    log_limit: float
    log_used: float = -np.inf

    @staticmethod
    def current() -> "Allowance | None":
        return _current.get()

    @contextmanager
    def granted(self) -> Iterator["Allowance"]:
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def covers(self, log_error: Array) -> Mask:
        covered = np.asarray(log_error < self.log_limit)
        self.log_used = max(self.log_used, float(np.max(log_error, where=covered, initial=-np.inf)))
        return covered


_current: ContextVar[Allowance | None] = ContextVar("allowance", default=None)
