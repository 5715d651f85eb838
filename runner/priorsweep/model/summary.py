"""A function that summaries and checks may call."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from priorsweep.arrays import Array


class Takes(Enum):
    """What a spec writes for an argument; the function receives what the comment says."""

    NUMBER = "a number"  # Array
    QUANTITY = "a random quantity"  # Distribution
    FORMULA = "a formula of random quantities"  # Moments
    EVENT = "a hypothesis or an event"  # Chances
    HYPOTHESIS = "a hypothesis"  # Hypothesis
    ANALYSIS = "nothing"  # Analysis
    ARM = "an arm"  # str
    WORD = "a word in quotes"  # str, one of the summary's `words`


class Gives(Enum):
    NUMBER = "a number"  # Array, with NaN for null
    INTERVAL = "an interval"  # Interval
    SET = "a set"  # Interval with gaps
    TEXT = "text"  # an array of str, with "" for null
    CONDITION = "a condition"  # Array of 1, 0 and NaN


class Scale(Enum):
    """What kind of number a summary gives. It decides how that is printed, drawn and compared."""

    PLAIN = "plain"
    CENTRE = "centre"  # a location that is drawn inside an interval of the same quantity
    LOCATION = "location"  # in the quantity's own units
    SPREAD = "spread"  # likewise, and positive
    POSITIVE = "positive"
    PROBABILITY = "probability"
    RATIO = "ratio"
    BAYES_FACTOR = "bayes_factor"  # a ratio, of its first hypothesis over its second
    LOG = "log"

    @property
    def is_location(self) -> bool:
        return self in (Scale.CENTRE, Scale.LOCATION)

    @property
    def is_ratio(self) -> bool:
        return self in (Scale.RATIO, Scale.BAYES_FACTOR)

    @property
    def is_positive(self) -> bool:
        """Never a difference of larger numbers, so good to its last digits however small."""
        return self.is_ratio or self in (Scale.SPREAD, Scale.POSITIVE, Scale.PROBABILITY)


OWN_SCALES = {
    "chance": Scale.PROBABILITY,
    **dict.fromkeys(("log", "log10", "log1p", "logit", "lgamma"), Scale.LOG),
}
"""What the formula language declares of its own functions, as a Summary does of itself."""
PARTS = {Gives.INTERVAL: ("low", "high"), Gives.SET: ("low", "high", "gaps")}
"""The suffixes of the columns that a summary fills, if it fills several."""


@dataclass(frozen=True)
class Summary:
    """`compute` is called with the arguments in order; the last `optional` may be left out.

    `log` takes the same arguments and gives the result's natural log, which keeps the size of a
    number that overflows, underflows or rounds to 1. So does `warns`, which gives the cells that
    deserve the `warning`. An argument that is left out before one that is given is None.
    """

    name: str
    takes: Mapping[str, Takes]
    compute: Callable[..., Any]
    gives: Gives = Gives.NUMBER
    optional: int = 0
    scale: Scale = Scale.PLAIN
    log: Callable[..., Array] | None = None
    words: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The choices for each argument that takes a word."""
    warns: Callable[..., Any] | None = None
    warning: str = ""
    is_overall: bool = False
    """Whether it knows nothing of a group but through its arguments' distributions and values."""
    jumps_with_counts: bool = False
    """Whether, if the data are counts, it jumps again and again as the prior changes smoothly."""

    def __post_init__(self) -> None:
        if not isinstance(self.scale, Scale):
            raise TypeError(f"the scale of {self.name} must be a Scale, such as Scale.RATIO.")
        if self.log and not (self.scale.is_positive and self.gives is Gives.NUMBER):
            raise ValueError(
                f"{self.name} has a log, so it must give a number on a positive scale, such as "
                "Scale.RATIO or Scale.PROBABILITY."
            )
        pair = list(self.takes.values()).count(Takes.HYPOTHESIS) == 2 and not self.optional
        if self.scale is Scale.BAYES_FACTOR and not pair:
            raise ValueError(f"{self.name} is a Bayes factor, so it must take two hypotheses.")

    @property
    def written(self) -> dict[str, Takes]:
        return {name: kind for name, kind in self.takes.items() if kind is not Takes.ANALYSIS}

    @property
    def takes_given(self) -> bool:
        return not {Takes.NUMBER, Takes.HYPOTHESIS, Takes.WORD}.issuperset(self.takes.values())


def scale_of(function: str, summaries: Mapping[str, Summary]) -> Scale:
    """The scale of what a function gives, be it one of `summaries` or of the formula language."""
    if function in OWN_SCALES:
        return OWN_SCALES[function]
    return summaries[function].scale if function in summaries else Scale.PLAIN
