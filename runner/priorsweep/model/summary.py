"""A function that summaries and checks may call."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, Protocol

from priorsweep.arrays import Array
from priorsweep.distributions.base import Distribution
from priorsweep.model.family import Family


class Takes(Enum):
    """What a spec writes for an argument; the function receives what the comment says."""

    NUMBER = "a number"  # Array
    QUANTITY = "a random quantity"  # Distribution
    FORMULA = "a formula of random quantities"  # Moments
    EVENT = "a hypothesis or an event"  # Chances
    HYPOTHESIS = "a hypothesis"  # Hypothesis
    ANALYSIS = "nothing"  # Analysis


class Gives(Enum):
    NUMBER = "a number"  # Array, with NaN for null
    INTERVAL = "an interval"  # Interval
    SET = "a set"  # Interval with gaps
    TEXT = "text"  # an array of str, with "" for null
    CONDITION = "a condition"  # Array of 1, 0 and NaN


@dataclass(frozen=True)
class Summary:
    """`compute` is called with the arguments in order; the last `optional` may be left out."""

    name: str
    takes: Mapping[str, Takes]
    compute: Callable[..., Any]
    gives: Gives = Gives.NUMBER
    optional: int = 0

    @property
    def written(self) -> dict[str, Takes]:
        return {name: kind for name, kind in self.takes.items() if kind is not Takes.ANALYSIS}

    @property
    def takes_given(self) -> bool:
        return not {Takes.NUMBER, Takes.HYPOTHESIS}.issuperset(self.takes.values())


class Moments(Protocol):
    def mean(self) -> Array: ...
    def var(self) -> Array: ...


class Hypothesis(Protocol):
    @property
    def name(self) -> str: ...
    def log_marginal(self) -> Array: ...
    def log_bf(self, other: "Hypothesis") -> Array: ...
    def log_p_value(self) -> Array: ...


class Analysis(Protocol):
    """One sample and its prior: the spec's own, or that of the hypothesis in `given=`."""

    @property
    def likelihood(self) -> Family: ...
    def prior(self) -> Distribution: ...
    def prior_predictive(self) -> Distribution: ...
    def log_marginal(self) -> Array: ...
    def log_likelihood(self, x: Array) -> Array: ...
    def mle(self) -> Array: ...
