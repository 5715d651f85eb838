"""One analysis in the detail that a report needs, as plain records.

Whatever the model does not define is None, or left out of its list.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from priorsweep.arrays import Array
from priorsweep.results.findings import Label

Owner = Literal["spec", "named", "hypothesis", "arm"]
ProbabilityOrigin = Literal["stated", "prior mass", "assumed equal"]


@dataclass(frozen=True)
class Curve:
    """A density at the points `x`, and point masses. A discrete distribution has only those.

    Of counts too many to draw, `x` holds a sample and `density` their probabilities.
    """

    x: Array
    density: Array
    spikes: Array
    masses: Array

    @property
    def height(self) -> float:
        """The top of the density, short of any pole; without a density, the largest mass."""
        if not len(self.x):
            return float(self.masses.max(initial=0))
        ranked = np.sort(self.density)[::-1]
        return float(min(ranked[0], 3 * ranked[:5][-1]) or ranked[0])


@dataclass(frozen=True)
class SummaryStatistics:
    """A distribution's centre, spread and interval."""

    mean: float | None
    sd: float | None
    median: float | None
    low: float | None
    high: float | None
    """The ends of the equal-tailed 95% interval."""


@dataclass(frozen=True)
class SampleFacts:
    """The data of the spec, or of one arm."""

    arm: str | None
    source: dict[str, Any] | None
    """As in the provenance; None for data in the spec itself."""
    totals: dict[str, float]
    """Empty if nothing has been seen."""


@dataclass(frozen=True)
class PriorFacts:
    """A prior as written, and with its formulas worked out."""

    owner: Owner
    name: str
    written: Any
    resolved: str
    """Such as "Beta(a = 2, b = 3)"."""
    why: str | None
    cut_to: str | None
    """Its hypothesis's region, if the fields below are for the prior as cut to it."""
    proper: bool
    figures: dict[str, SummaryStatistics]
    """By parameter."""
    size: float | None
    """The equivalent sample size."""


@dataclass(frozen=True)
class Estimate:
    """A parameter, an arm, or the difference of two arms."""

    name: str
    given: str | None
    """The hypothesis under which it is taken, if the spec defines no estimate without one."""
    averaged: bool
    figures: SummaryStatistics
    span: tuple[float, float]
    """The stretch that is worth drawing."""
    posterior: Curve
    prior: Curve | None = None
    likelihood: Curve | None = None
    """Scaled to the posterior's height."""
    approximation: Curve | None = None
    given_each: dict[str, SummaryStatistics] = field(default_factory=dict)
    """If it is averaged: under each hypothesis that leaves it open."""
    log_above_zero: float | None = None
    """For a difference, the log of its probability of being positive."""
    log_below_zero: float | None = None


@dataclass(frozen=True)
class HypothesisFacts:
    """A hypothesis, its probability and its evidence, in natural logs."""

    name: str
    where: str | None
    why: str | None
    formula: str | None
    """Its own log-likelihood."""
    is_point: bool
    marks: dict[str, list[float]]
    """Its point or the limits of its region, by parameter."""
    log_prior: float | None
    log_posterior: float | None
    log_marginal: float | None
    log_bf: dict[str, float | None]
    """Over each other hypothesis."""
    log_p_value: float | None
    predicted: Curve | None
    """The outcome that it predicted before the data."""


@dataclass(frozen=True)
class Forecast:
    """The predictive distribution of the outcome, in further data of this size."""

    size: float
    figures: SummaryStatistics
    span: tuple[float, float]
    curve: Curve


@dataclass(frozen=True)
class PrimaryAnalysis:
    """One cell of the table in full: its data, priors, posteriors and predictions."""

    at: Label
    """The baseline of the first group, or without a baseline the table's first cell of it."""
    is_baseline: bool
    family: str
    likelihood: str | None
    """The name of the family that gives it, or its formula; None if each hypothesis has its own."""
    is_formula: bool
    is_exact: bool
    """Whether the posterior has a closed form, and is not found by quadrature."""
    has_data: bool
    values: dict[str, float]
    settings: dict[str, float]
    samples: list[SampleFacts]
    priors: list[PriorFacts]
    estimates: list[Estimate]
    contrasts: list[Estimate]
    ignores_hypotheses: bool
    """Whether there are hypotheses, yet estimates without `given` use the spec's own prior."""
    hypotheses: list[HypothesisFacts]
    probabilities: ProbabilityOrigin | None
    outcome: str | None
    """What the family calls the outcome, such as "successes"."""
    size: str | None
    """What it calls the amount of data, such as "trials"."""
    observed: float | None
    forecast: Forecast | None
    random_count: int
    """How many parameters or arms the spec has. Long lists above are cut, so these say so."""
    prior_count: int
    hypothesis_count: int
