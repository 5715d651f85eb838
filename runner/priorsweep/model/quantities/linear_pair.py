"""The tails and the density of a - b, a / b and the like, for two named distributions or mixtures.

The speed matters because a design asks at every outcome, a quantile at every step towards it, and a
hierarchy at every value of its hyperparameters.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import reduce
from itertools import product
from math import prod
from typing import Protocol

import numpy as np
from scipy import special

from priorsweep.arrays import Array, Mask, Numbers, Shape, floats, shape_of, stacked
from priorsweep.distributions.base import Chances, Distribution, Interval, on_link
from priorsweep.distributions.density import ClosedForm
from priorsweep.distributions.mixture import Component, components
from priorsweep.distributions.named import Beta, Gamma
from priorsweep.formulas.evaluate import evaluate_at
from priorsweep.formulas.tree import Call, Node, call, names_in
from priorsweep.model.quantities import pair_grid
from priorsweep.model.quantities.derived import Derived
from priorsweep.model.quantities.pair_sum import PairSum
from priorsweep.model.quantities.shortcuts import linear_in_ratio, slopes_of
from priorsweep.numerics.logs import complementary

TOLERANCE = 1e-11
LEAST_LEVEL = 1e-3  # a rough pair cannot place a quantile farther out
NEAR_SCORE = 1e-4  # a step from so near a quantile's normal score leaves an error of about 1e-7
DRAWN = 1e-4  # the tolerance of a density in a figure


class Pair(Protocol):
    """A formula of two quantities, whose tails and density need no general integral."""

    @property
    def is_log_concave(self) -> Mask | bool:
        """Where the formula's density is known to be."""

    @property
    def rough(self) -> "Pair | None":
        """A much quicker pair that is good to a few digits, if there is one."""

    @property
    def for_scanning(self) -> "Pair":
        """The same pair, whose density need be accurate only where it is high."""

    def above(self, value: Numbers) -> Chances:
        """The log probabilities that the formula exceeds `value`, and that it does not."""

    def logpdf(self, value: Numbers, drawn_beside: Numbers = 0.0) -> Array:
        """The log density. It may be rough if it will be drawn beside a density so high."""


@dataclass(frozen=True)
class LinearPair:
    """a X + b Y + c, or a X / Y + b, for independent X and Y that may be mixtures."""

    a: Array
    x: Sequence[Component]
    b: Array
    y: Sequence[Component]
    c: Array | None
    """It is None for a ratio, which exceeds r when a X + (b - r) Y exceeds 0."""
    tolerance: float = TOLERANCE
    least: Numbers = 0.0
    """The tolerance is relative to the result, or to this if it is greater."""
    log_weights: Array | None = None
    """Weights by which to average over the first axis of X and Y, if that is not one of cells."""

    rough = None

    @property
    def for_scanning(self) -> "LinearPair":
        return self

    @classmethod
    def of(
        cls,
        formula: Node,
        factors: Mapping[str, Distribution],
    ) -> "LinearPair | None":
        """The formula as such a pair, or None if it is not one. `factors` has the marginals."""
        if len(names := names_in(formula)) != 2:
            return None
        each = {name: components(factors[name]) for name in names}
        if not all(_is_named(part) for parts in each.values() for _, part in parts):
            return None
        if slopes := slopes_of(formula):
            constant = evaluate_at(formula, dict.fromkeys(names, floats(0.0)))
            (x, a), (y, b) = slopes.items()
            return cls(a, each[x], b, each[y], constant)
        if ratio := linear_in_ratio(formula):
            x, y, a, b = ratio
            if all(isinstance(part, Beta | Gamma) for _, part in each[y]):
                return cls(a, each[x], b, each[y], None)
        return None

    @property
    def is_log_concave(self) -> Mask | bool:
        (_, x), (_, y), *others = *self.x, *self.y
        return self.c is not None and not others and x.is_log_concave & y.is_log_concave

    def above(self, value: Numbers) -> Chances:
        return Chances(*complementary(*self._log_mean(pair_grid.log_chances, value)))

    def logpdf(self, value: Numbers, drawn_beside: Numbers = 0.0) -> Array:
        pair = replace(self, tolerance=DRAWN, least=drawn_beside) if np.any(drawn_beside) else self
        if self.c is None:  # a ratio's density is the mean of Y times the sum's density given Y
            pair = replace(pair, y=[(w + np.log(y.mean()), _size_biased(y)) for w, y in self.y])
        return pair._log_mean(pair_grid.log_density, value)

    def _log_mean(self, of: Callable[[PairSum, Array, Array], Array], value: Numbers) -> Array:
        """The mean over all pairs of components. Those of the same two families are one batch."""
        b, c = (self.b - value, floats(0.0)) if self.c is None else (self.b, self.c - value)
        c = np.where(np.isnan(b), np.nan, c)
        has_nodes = self.log_weights is not None
        shapes = (s for w, part in (*self.x, *self.y) for s in (np.shape(w), part.shape))
        own = np.broadcast_shapes(*shapes, shape_of(self.log_weights))[has_nodes:]
        cells = np.broadcast_shapes(own, shape_of(self.a, b, c))

        def laid_out(values: Sequence[Numbers], axis: int = 0) -> Array:
            """One value for each component, on the axes of `pair_grid`."""
            each = stacked(values, (1,) * (len(own) + has_nodes))
            return np.expand_dims(_flat(each if has_nodes else each[:, None], 2, cells), 1 - axis)

        def batches(parts: Sequence[Component], axis: int) -> list[Component]:
            found = []
            for family in dict.fromkeys(type(part) for _, part in parts):
                logs, alike = zip(*(x for x in parts if type(x[1]) is family), strict=True)
                names = [f.name for f in fields(alike[0])]
                numbers = {n: laid_out([getattr(part, n) for part in alike], axis) for n in names}
                found.append((laid_out(logs, axis), replace(alike[0], **numbers)))
            return found

        a, b, c, least = (_flat(floats(x), 0, cells) for x in (self.a, b, c, self.least))
        c = np.broadcast_to(c, (1, 1, 1, prod(cells)))
        nodes = 0.0 if self.log_weights is None else laid_out([self.log_weights])
        each = (
            of(PairSum(a, x, b, y, c, self.tolerance), v + w + nodes, least)
            for (v, x), (w, y) in product(batches(self.x, 0), batches(self.y, 1))
        )
        found = reduce(np.logaddexp, each)
        return floats(found.reshape((*found.shape[:-1], *cells)))


def _flat(values: Array, count: int, cells: Shape) -> Array:
    """The values with their first `count` axes, and then one for all the cells."""
    front, own = values.shape[:count], values.shape[count:]
    if prod(own) == 1:
        return values.reshape((*front, 1) if count else ())
    values = values.reshape(*front, *(1,) * (len(cells) - len(own)), *own)
    return np.broadcast_to(values, (*front, *cells)).reshape(*front, -1)


def _size_biased(part: Distribution) -> Distribution:
    """The distribution whose density is proportional to x times this one's."""
    if isinstance(part, Beta):
        return Beta(part.a + 1, part.b)
    assert isinstance(part, Gamma)
    return Gamma(part.alpha + 1, part.rate)


@dataclass(frozen=True, eq=False)
class DerivedFromPair(Derived):
    """A `Derived` distribution whose tails and density come from a `Pair`."""

    pair: Pair = field(kw_only=True)

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        return self.pair.above(x + self.null)[::-1]

    def _solve_tails(
        self, tails: Callable[[Array], tuple[Array, Array]], p: Numbers, upper: Mask | bool
    ) -> Array:
        """If there is a rough pair, its quantile is corrected by Newton's method with its slope."""
        if (pair := self.pair.rough) is None or not np.all(np.minimum(p, 1 - p) > LEAST_LEVEL):
            return super()._solve_tails(tails, p, upper)

        def rough_tails(u: Array) -> tuple[Array, Array]:
            return pair.above(self.link.position(u) + self.null)[::-1]

        def miss(below: Array, above: Array) -> Array:
            return floats(special.ndtri_exp(np.where(upper, above, below)) - special.ndtri(p))

        u = super()._solve_tails(rough_tails, p, upper)
        step = 1e-3 * on_link(self.link, *self.bulk()[0])[1]
        slope = miss(*rough_tails(u + step)) / step
        for _ in range(3):
            u = u - (missed := miss(*tails(u))) / slope
            if np.all((abs(missed) < NEAR_SCORE) & np.isfinite(u) | np.isnan(self.null)):
                return u
        return super()._solve_tails(tails, p, upper)

    def unchecked_logpdf(self, x: Numbers) -> Array:
        return self.pair.logpdf(x + self.null)

    def mode(self) -> Array:
        return Derived.mode(replace(self, pair=self.pair.for_scanning))

    def hpd(self, level: Numbers) -> Interval:
        is_far = np.any(1 - level < LEAST_LEVEL)
        return Derived.hpd(self if is_far else replace(self, pair=self.pair.for_scanning), level)

    def drawn_density(self, x: Array) -> Array:
        widest = reduce(np.maximum, (width for _, width in self.bulk()))
        return np.exp(self.pair.logpdf(x + self.null, 0.1 / widest))

    @property
    def has_one_peak(self) -> Mask | bool:
        return self.pair.is_log_concave | super().has_one_peak


def excess_of(event: Node) -> Node | None:
    """The formula that is above 0 when an inequality holds; None for any other event."""
    if not isinstance(event, Call) or event.function not in ("<", "<=", ">", ">="):
        return None
    return call("-", *event.arguments[:: 1 if ">" in event.function else -1])


def _is_named(distribution: Distribution) -> bool:
    """Whether it is a closed form with only numbers for fields, so that cells can be picked out."""
    return (
        isinstance(distribution, ClosedForm)
        and is_dataclass(distribution)
        and all(
            isinstance(getattr(distribution, f.name), np.ndarray | float)
            for f in fields(distribution)
        )
    )
