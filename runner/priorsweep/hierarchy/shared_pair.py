"""A formula such as a - b or a / b, of two parameters that share hyperparameters.

Given the hyperparameters it is a `LinearPair`, whose tails and density change smoothly with them.
So a few of a lattice's nodes are enough, and all of those are worked out as one batch.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from priorsweep.arrays import Array, Numbers, Shape, floats, leading
from priorsweep.caching import Cache
from priorsweep.distributions.base import Chances
from priorsweep.errors import Inexact
from priorsweep.hierarchy.lattice import TAIL, TOLERANCE
from priorsweep.hierarchy.ranks.rules import Rule, converged
from priorsweep.model.joint import Values
from priorsweep.model.quantities.derived import Derived
from priorsweep.model.quantities.linear_pair import LinearPair
from priorsweep.numerics.allowance import Allowance
from priorsweep.numerics.logs import complementary

MOST_RULES = 4
"""If these do not settle a result, the general integral is asked."""
ROUGH = 1e-7  # the absolute error of the chances at the nodes of the first rule
LOG_LIGHT = float(np.log(1e-13))  # a lighter node is left out
LOG_ERROR = float(np.log(TAIL * TOLERANCE))
"""The absolute error of a chance below `TAIL`."""


@dataclass(frozen=True, eq=False)
class SharedPair:
    """The mean of a `LinearPair` over the hyperparameters."""

    rules: Callable[[], Iterable[Rule]]
    given: Callable[[Values], LinearPair | None]
    """The pair at some values of the hyperparameters, whose axis is in front of the cells'."""
    shape: Shape
    """The shape of the cells."""
    in_general: Derived
    """The formula's distribution by the general integral, which keeps the digits of a far tail."""
    keeps_far_densities: bool = True
    """Whether a density far from the mass has its own digits, and not only a small error."""
    _pairs: Cache = field(default_factory=Cache, init=False)

    is_log_concave = False

    @property
    def rough(self) -> LinearPair | None:
        """The pair on the heavier nodes of the first rule."""
        pair = self.on(next(iter(self.rules())), np.log(ROUGH))
        return pair and replace(pair, tolerance=ROUGH, least=1.0)

    @property
    def for_scanning(self) -> "SharedPair":
        return replace(self, keeps_far_densities=False)

    def on(self, rule: Rule, log_light: float = LOG_LIGHT) -> LinearPair | None:
        """The pair, averaged over the nodes of a rule."""

        def made() -> LinearPair | None:
            is_heavy = rule.log_weights > log_light
            pair = self.given({n: leading(x[is_heavy], self.shape) for n, x in rule.nodes.items()})
            log_weights = leading(rule.log_weights[is_heavy], self.shape)
            return pair and replace(pair, tolerance=TOLERANCE / 5, log_weights=log_weights)

        return self._pairs.get((rule.step, log_light), made)

    def _mean(self, of: Callable[[LinearPair], Array], least: Numbers) -> Array | None:
        """The mean of a positive function, or None if no rule suffices. `least` floors its size."""
        latest = []

        def rules() -> Iterator[Rule]:
            return (rule for rule in islice(self.rules(), MOST_RULES) if self.on(rule))

        def mean(rule: Rule) -> Array:
            pair = self.on(rule)
            assert pair
            latest.append(of(replace(pair, least=least)))
            return np.nan_to_num(latest[-1])

        try:
            converged(rules(), mean, lambda _: np.nan_to_num(least, nan=1.0), witnesses=2)
        except Inexact:
            return None
        return latest[-1]

    def above(self, value: Numbers) -> Chances:
        found = self._mean(lambda pair: np.exp(pair.above(value)), TAIL)
        if found is None:
            return Chances(*self.in_general.log_tails(value)[::-1])
        is_far, logs = found.min(axis=0) < TAIL, np.log(found)
        if (allowance := Allowance.current()) is not None:
            is_far &= ~allowance.covers(np.where(is_far, LOG_ERROR, -np.inf))
        if np.any(is_far):
            exact = self.in_general.log_tails(np.where(is_far, value, np.nan))[::-1]
            logs = np.where(is_far, exact, logs)
        return Chances(*complementary(*logs))

    def logpdf(self, value: Numbers, drawn_beside: Numbers = 0.0) -> Array:
        if np.any(drawn_beside) and (rough := self.rough):
            return rough.logpdf(value, drawn_beside)
        least = TAIL / self.in_general.bulk()[0][1]
        found = self._mean(lambda pair: np.exp(pair.logpdf(value)), least)
        if found is None:
            return self.in_general.unchecked_logpdf(value)
        if not (self.keeps_far_densities and np.any(is_far := found < least)):
            return floats(np.log(found))
        exact = self.in_general.unchecked_logpdf(np.where(is_far, value, np.nan))
        return np.where(is_far, exact, np.log(found))
