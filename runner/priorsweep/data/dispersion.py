"""Pearson's test of whether the rows that a group pools share one parameter."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy import special

from priorsweep.arrays import Index
from priorsweep.data.groups import named
from priorsweep.data.layouts import Dispersion
from priorsweep.data.statistics import Moments, Total, weighted
from priorsweep.errors import listed

LEVEL = 0.001


class DispersionTest:
    def __init__(self, dispersion: Dispersion) -> None:
        self.dispersion = dispersion
        self.moments, self.rows = Moments(), Total()

    def add(self, rows: pl.DataFrame, groups: Index, count: int) -> None:
        estimates, weights = weighted(rows, self.dispersion.estimate, self.dispersion.weight)
        self.moments.add(estimates, weights, groups, count)
        self.rows.add(np.sign(weights), groups, count)

    def warnings(self, origin: str, labels: pl.DataFrame, data: str) -> Iterator[str]:
        freedom = self.rows.sums - 1
        statistic = self.moments.squares() / self.dispersion.variance(self.moments.mean())
        p = special.chdtrc(freedom, statistic)
        failing = np.flatnonzero((freedom > 0) & (p < LEVEL))
        if not len(failing):
            return
        if labels.width:
            worst = failing[np.argsort(p[failing], kind="stable")].tolist()
            names = listed((named(labels.columns, labels.row(g)) for g in worst), "and", most=5)
            evidence = f"p < {LEVEL} in {len(failing)} of {labels.height} groups: {names}"
        else:
            evidence = f"chi-squared {statistic[0]:.1f} on {freedom[0]:.0f} df, p < {LEVEL}"
        yield (
            f"{origin}: the pooled rows differ far more than the model allows (dispersion test, "
            f"{evidence}), so the results may be too certain. Analyse them apart with {data}.by."
        )
