"""Which way a formula of a random quantity runs."""

import numpy as np

from priorsweep.arrays import Array, Mask
from priorsweep.errors import require

NOT_MONOTONE = (
    "the formula is not monotone, so its quantiles are not the parameter's. "
    "mean, sd and var take any formula; for a probability, give the parameter's own limits."
)


def rises(values: Array) -> Mask:
    """Whether a formula, sampled in order, goes up. It must not go both ways."""
    require(
        np.isnan(values).any(axis=0) == np.isnan(values).all(axis=0),
        "the formula is undefined for some possible values, as the log of a negative number is.",
    )
    steps = np.nan_to_num(np.diff(values, axis=0))
    # Far out, rounding alone can make a formula such as x / (x + 1) wobble.
    noise = np.nan_to_num(1e-9 * np.minimum(abs(values[1:]), abs(values[:-1])), posinf=0.0)
    up, down = np.any(steps > noise, axis=0), np.any(steps < -noise, axis=0)
    require(~(up & down), NOT_MONOTONE)
    return np.asarray(~down & (up | (values[-1] >= values[0])))
