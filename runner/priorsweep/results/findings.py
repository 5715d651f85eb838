"""What a sweep found, as plain records."""

from dataclasses import dataclass, field
from typing import Any, Literal

from priorsweep.model.summary import Gives

Label = dict[str, Any]
"""Values of the table's first columns."""

MOST_LISTED = 1000


@dataclass(frozen=True)
class SweepAxis:
    """A sweep variable."""

    name: str
    count: int
    low: float
    high: float
    is_range: bool
    is_log: bool


@dataclass(frozen=True)
class Heading:
    """A column of the table that a summary or a check fills."""

    name: str
    owner: str
    """The summary or check. An interval owns NAME_low and NAME_high."""
    formula: str
    gives: Gives
    function: str | None
    """Its outermost function, inside any prior(...) or baseline(...), such as "bf"."""
    hypotheses: tuple[str, ...]
    """Those that the function takes, in order: the two sides of a Bayes factor."""
    is_check: bool


@dataclass(frozen=True)
class Extreme:
    """In one scenario. The logs are there for ratios and probabilities, which may overflow."""

    at: Label
    min: float | None
    argmin: Label
    max: float | None
    argmax: Label
    log_min: float | None = None
    log_max: float | None = None


@dataclass(frozen=True)
class TippingPoint:
    at: Label
    variable: str
    value: float
    holds_above: bool


@dataclass(frozen=True)
class Stretch:
    """A part of the first range on which a check holds."""

    at: Label
    variable: str
    low: float
    high: float


@dataclass(frozen=True)
class CheckResult:
    name: str
    that: str
    severity: Literal["error", "warn"]
    line: int | None
    failed_rows: int
    first_failures: list[Label]
    baseline_failures: list[Label]
    fails_between: Label | None
    """A place off the table at which it fails, if no row does."""
    searched: bool
    """Whether there were ranges to search."""
    tipping_points: list[TippingPoint] = field(default_factory=list)
    tipping_count: int = 0
    stretches: list[Stretch] = field(default_factory=list)

    @property
    def holds(self) -> bool:
        return not (self.failed_rows or self.baseline_failures) and self.fails_between is None
