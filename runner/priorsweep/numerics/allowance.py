"""An allowance of absolute error, for probabilities that do not need their own relative precision.

A far tail is costly to find to many digits. Inside an integral, it need only be accurate beside the
integral's result.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Mask


@dataclass
class Allowance:
    """`log_limit` is the log error that a tail may have. `log_used` is the most that any had."""

    log_limit: float
    log_used: float = -np.inf

    @staticmethod
    def current() -> "Allowance | None":
        """The allowance of the innermost `granted` block that is running, if there is one."""
        return _current.get()

    @contextmanager
    def granted(self) -> Iterator["Allowance"]:
        """A context in which this is the current allowance."""
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)

    def covers(self, log_error: Array) -> Mask:
        """Whether each of these log errors is allowed. `log_used` records the largest allowed."""
        covered = np.asarray(log_error < self.log_limit)
        self.log_used = max(self.log_used, float(np.max(log_error, where=covered, initial=-np.inf)))
        return covered


def no_allowance() -> AbstractContextManager[Allowance]:
    """A context for a mass that others will be divided by, and so must keep its own digits."""
    return Allowance(-np.inf).granted()


@contextmanager
def before_dividing(log_mass: Array) -> Iterator[None]:
    """A context for tails that will be divided by a mass. Any allowance shrinks by as much."""
    if (outer := Allowance.current()) is None:
        yield
        return
    shift = float(np.min(log_mass, where=np.isfinite(log_mass), initial=0.0))
    with Allowance(outer.log_limit + shift).granted() as inner:
        yield
    outer.log_used = max(outer.log_used, inner.log_used - shift)


_current: ContextVar[Allowance | None] = ContextVar("allowance", default=None)
