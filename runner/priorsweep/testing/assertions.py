"""How a check compares numbers, and the exceptions by which it fails or is skipped."""

from typing import Any

import numpy as np

from priorsweep.arrays import floats

TOLERANCE = 1e-8


class Nonconforming(Exception):
    """The family is wrong. The message says how, and where to look."""


class DoesNotApply(Exception):
    """The family lacks the optional part that the check is about."""


def agree(got: Any, want: Any, tolerance: float = TOLERANCE) -> Any:
    """Which values are close, relative to at least 1, as suits logs. NaN agrees with nothing."""
    return np.isclose(floats(got), floats(want), rtol=tolerance, atol=tolerance)


def require_equal(got: Any, want: Any, message: str, tolerance: float = TOLERANCE) -> None:
    """Fail unless all agree. `message` may quote the first that differ as {got} and {want}."""
    got, want = np.broadcast_arrays(floats(got), floats(want))
    if (wrong := ~agree(got, want, tolerance)).any():
        for name, values in (("{got}", got), ("{want}", want)):
            message = message.replace(name, f"{values[wrong][0]:.10g}")
        raise Nonconforming(message)
