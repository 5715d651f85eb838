"""When two numbers differ by more than rounding.

The tolerance is relative, which alone would take 1e-17 against -2e-17 for a change. So what counts
depends on the function that gave the number.
"""

from dataclasses import dataclass

import polars as pl

NEVER_CANCEL = {"prob", "odds", "bf", "p_value", "conflict", "chance", "density", "sd", "var"}
"""Positive, and good to their last digits however small."""
SPREADS = {"sd", "interval", "hpd"}
LOCATIONS = {"mean", "median", "mode", "quantile", "interval", "hpd", "mle"}

MOST_RESIDUE, LEAST_RESIDUE = 1e-12, 1e-19
"""What is left when numbers of about 1 cancel is 0, or lies between these."""
SUBNORMAL = 1e-307


def is_log(function: str | None) -> bool:
    return (function or "").startswith("log") or function == "lgamma"


@dataclass(frozen=True)
class Tolerance:
    """Measures the moves of one column."""

    tolerance: float
    function: str | None = None
    unit: float | None = None
    """The size of the numbers that may have cancelled, if the rows do not show it."""

    def moved(self, old: pl.Expr, new: pl.Expr, spread: pl.Expr) -> pl.Expr:
        """`spread` is each row's largest sd or interval end, or null."""
        gap, size = (new - old).abs(), pl.max_horizontal(old.abs(), new.abs())
        # A log's absolute error is its number's relative error.
        close = gap <= self.tolerance * size.clip(1.0 if is_log(self.function) else 0.0)
        if self.tolerance:
            close |= size < SUBNORMAL
        if self.function not in NEVER_CANCEL:
            unit = spread.fill_null(1.0) if self.function in LOCATIONS else pl.lit(1.0)
            unit = unit if self.unit is None else pl.lit(self.unit)
            too_fine = (old.sign() == new.sign()) & (
                pl.min_horizontal(old.abs(), new.abs()) < LEAST_RESIDUE * unit
            )
            close |= (gap <= min(self.tolerance, MOST_RESIDUE) * unit) & ~too_fine
        return old.ne_missing(new) & ~(close & gap.is_finite()).fill_null(False)

    def distance(self, old: pl.Expr, new: pl.Expr) -> pl.Expr:
        """By which moves are ranked. One to or from null or infinity comes first."""
        gap = (new - old).abs()
        if self.function in NEVER_CANCEL:
            gap = (new.log() - old.log()).abs()
        elif not is_log(self.function):
            gap /= pl.max_horizontal(old.abs(), new.abs())
        return gap.fill_nan(None).fill_null(float("inf"))
