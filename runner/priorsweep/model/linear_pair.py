"""A linear formula of two independent named distributions, as a - b is: its tails and its density.

Each is the mean, over the narrower quantity, of the other's tail or density: one smooth peak, for
which the trapezoid rule needs a few dozen nodes. They are asked very often, as in every outcome of
a design. What the rule cannot vouch for goes to the general integral.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from itertools import product
from typing import Any, cast

import numpy as np

from priorsweep.arrays import Array, Index, Mask, Numbers, Shape, floats, shape_of, stacked
from priorsweep.distributions.base import Chances, Distribution, limits_on, on_link
from priorsweep.distributions.density import ClosedForm
from priorsweep.distributions.mixture import components, mixed_chances, weighted_log_sum
from priorsweep.formulas.algebra import STEPS, derivative
from priorsweep.formulas.evaluate import evaluate_at
from priorsweep.formulas.tree import Call, Known, Name, Node, call, is_call, names_in, walk
from priorsweep.model.change_of_variables import log_density, pivots_of
from priorsweep.model.derived import Derived
from priorsweep.model.independent import Independent
from priorsweep.model.integrand import LOG_NEGLIGIBLE
from priorsweep.model.shortcuts import normal_sum
from priorsweep.numerics.batches import admit, flat, spend
from priorsweep.numerics.logs import log1mexp, log_sum
from priorsweep.numerics.trapezoid import climbed, relative_error, spread

RULES = ((0.35, 19), (0.2, 50))
"""Steps, each with the number of nodes on either side."""
TOLERANCE = 1e-10
CELLS_AT_ONCE = 512
LOG_LOPSIDED = float(np.log(0.9))  # past this, a chance leaves too few digits for its complement
CLEARANCE = 1 / 8  # of the width of the peak: how far off a corner must lie
MOST_WIDTHS = 1e5  # from 0 to a quantity's centre, if its rounding is to cost no more than 1e-11


@dataclass(frozen=True)
class LinearPair:
    """The quantities may be mixtures: there is a part for each choice of their components."""

    parts: Sequence[tuple[Array, "_Sum"]]

    @classmethod
    def of(cls, formula: Node, factors: Mapping[str, Distribution]) -> "LinearPair | None":
        if len(names := names_in(formula)) != 2 or any(is_call(p, *STEPS) for p in walk(formula)):
            return None
        slopes = [derivative(formula, name) for name in names]
        each = [components(factors[name]) for name in names]
        if any(map(names_in, slopes)) or not all(_is_named(d) for parts in each for _, d in parts):
            return None
        a, b = (evaluate_at(slope, {}) for slope in slopes)
        constant = evaluate_at(formula, dict.fromkeys(names, floats(0.0)))
        return cls([(v + w, _Sum(a, x, b, y, constant)) for (v, x), (w, y) in product(*each)])

    def above(self, value: Numbers) -> Chances:
        return mixed_chances((w, part.less(value).chances()) for w, part in self.parts)

    def logpdf(self, value: Numbers) -> Array:
        return weighted_log_sum((w, part.less(value).log_density()) for w, part in self.parts)


@dataclass(frozen=True, eq=False)
class DerivedFromPair(Derived):
    pair: LinearPair = field(kw_only=True)

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        return self.pair.above(x + self.null)[::-1]

    def _log_density(self, x: Numbers) -> Array:
        return self.pair.logpdf(x + self.null)

    @property
    def is_log_concave(self) -> Mask:
        """A sum of log-concave quantities is one too (Prekopa, 1973)."""
        (_, part), *others = self.pair.parts
        return np.asarray(part.x.is_log_concave & part.y.is_log_concave & (not others))


def chances_of_order(event: Node, factors: Mapping[str, Distribution]) -> Chances | None:
    """None unless the event compares linear formulas of normals, or of such a pair."""
    if not isinstance(event, Call) or event.function not in ("<", "<=", ">", ">="):
        return None
    excess = call("-", *event.arguments[:: 1 if ">" in event.function else -1])
    if (normal := normal_sum(excess, factors)) is not None:
        return Chances(*normal.log_tails(0.0)[::-1])
    return pair.above(0.0) if (pair := LinearPair.of(excess, factors)) else None


def _is_named(distribution: Distribution) -> bool:
    """Whether it is a closed form with nothing but numbers for fields, so that it can be cut up."""
    return (
        isinstance(distribution, ClosedForm)
        and is_dataclass(distribution)
        and all(
            isinstance(getattr(distribution, f.name), np.ndarray | float)
            for f in fields(distribution)
        )
    )


@dataclass(frozen=True)
class _Sum:
    """a X + b Y + c, in some cells."""

    a: Array
    x: Any
    b: Array
    y: Any
    c: Array

    def less(self, value: Numbers) -> "_Sum":
        return replace(self, c=self.c - value)

    @property
    def shape(self) -> Shape:
        return np.broadcast_shapes(self.x.shape, self.y.shape, shape_of(self.a, self.b, self.c))

    def taken(self, shape: Shape, cells: Index | Mask) -> "_Sum":
        def take(value: Any) -> Any:
            if is_dataclass(value) and not isinstance(value, type):
                return replace(
                    value, **{f.name: take(getattr(value, f.name)) for f in fields(value)}
                )
            return flat(value, shape)[cells] if np.ndim(value) else value

        return cast(_Sum, take(self))

    @property
    def _is_likely(self) -> Mask:
        """To be above 0."""
        return np.asarray(self.a * self.x.bulk()[0][0] + self.b * self.y.bulk()[0][0] + self.c > 0)

    def chances(self) -> tuple[Array, Array]:
        """The logs of the chance that it is above 0, and of the complement."""
        shape = self.shape
        lesser, is_likely = self._log_mean(_Sum._log_tail), flat(self._is_likely, shape) == 1
        found = np.where(is_likely, [log1mexp(lesser), lesser], [lesser, log1mexp(lesser)])
        if np.any(unsure := ~(lesser < LOG_LOPSIDED) & ~np.isnan(flat(self.c, shape))):
            joint, formula, limit = self.taken(shape, unsure)._in_general()
            chances = joint.chances(call(">", formula, Known(limit)))
            found[:, unsure] = stacked(chances, (int(unsure.sum()),))
        return found[0].reshape(shape), found[1].reshape(shape)

    def log_density(self) -> Array:
        """At 0."""
        shape, found = self.shape, self._log_mean(_Sum._log_density)
        if np.any(unsure := np.isnan(found) & ~np.isnan(flat(self.c, shape))):
            joint, formula, value = self.taken(shape, unsure)._in_general()
            found[unsure] = log_density(joint, formula, value, pivots_of(joint, formula))
        return found.reshape(shape)

    def _in_general(self) -> tuple[Independent, Node, Array]:
        """The joint distribution, a X + b Y, and -c."""
        terms = (call("*", Known(w), Name(name)) for w, name in ((self.a, "x"), (self.b, "y")))
        return Independent.of({"x": self.x, "y": self.y}), call("+", *terms), -self.c

    def _y_at(self, u: Array) -> Array:
        """Where the sum is 0, for coordinates of X."""
        return floats(-(self.a * self.x.link.position(u) + self.c) / self.b)

    def _log_tail(self, u: Array) -> Array:
        """Given X, the chance of the side of 0 that is the less likely overall."""
        is_plain = np.all((self.a == -self.b) & (self.c == 0))
        tails = self.y.link_tails(self.x.link, u) if is_plain else self.y.log_tails(self._y_at(u))
        return floats(np.where(self._is_likely == (self.b > 0), *tails))

    def _log_density(self, u: Array) -> Array:
        return floats(self.y.logpdf(self._y_at(u)) - np.log(abs(self.b)))

    def _log_mean(self, given_x: Callable[["_Sum", Array], Array]) -> Array:
        """For flattened cells, over the narrower quantity. NaN where the rule cannot vouch."""
        admit(shape := self.shape)
        (x, x_width), (y, y_width) = self.x.bulk()[0], self.y.bulk()[0]
        widths = abs(self.a * x_width), abs(self.b * y_width)
        size = np.maximum(abs(self.a * x), abs(self.b * y))
        is_sound = flat(size + 0 * self.c < MOST_WIDTHS * np.maximum(*widths), shape) == 1
        is_narrower = flat(widths[0] <= widths[1], shape) == 1
        found = np.full(len(is_sound), np.nan)
        for cells, way in (
            (is_sound & is_narrower, self),
            (is_sound & ~is_narrower, _Sum(self.b, self.y, self.a, self.x, self.c)),
        ):
            for some in np.array_split(np.flatnonzero(cells), cells.sum() // CELLS_AT_ONCE + 1):
                if len(some):
                    found[some] = way.taken(shape, some)._over_x(given_x, some.shape)
        return found

    def _over_x(self, given_x: Callable[["_Sum", Array], Array], shape: Shape) -> Array:
        link = self.x.link

        def f(u: Array, cells: Index) -> Array:
            some = self if len(cells) == shape[0] else self.taken(shape, cells)
            spend(u.size)
            return floats(some.x.link_logpdf(some.x.link, u) + given_x(some, u))

        centre, width = (flat(each, shape) for each in on_link(link, *self.x.bulk()[0]))
        low, high = (flat(end, shape) for end in limits_on(link, *self.x.support()))
        peaks = climbed(f, centre, width, low, high)
        # At an end of either support the integrand has a corner, which must carry no weight.
        ends = (link.coordinate(-(self.b * end + self.c) / self.a) for end in self.y.support())
        corners = stacked([low, high, *ends])
        found, todo = np.full(shape, np.nan), np.flatnonzero(peaks.is_found)
        for step, count in RULES:
            if len(todo):
                distance, log_slope = spread(floats(step * np.arange(-count, count + 1)[:, None]))
                u = peaks.centre[todo] + peaks.width[todo] * distance
                logs = f(u, todo) + log_slope + np.log(step * peaks.width[todo])
                heavy = np.where(logs > logs.max(axis=0) + LOG_NEGLIGIBLE, u, np.nan)
                first, last = np.fmin.reduce(heavy, axis=0), np.fmax.reduce(heavy, axis=0)
                gaps = np.maximum(first - corners[:, todo], corners[:, todo] - last)
                is_smooth = np.all(gaps > CLEARANCE * (last - first), axis=0)
                is_good = is_smooth & (relative_error(logs) < TOLERANCE)
                found[todo[is_good]] = log_sum(logs)[is_good]
                todo = todo[is_smooth & ~is_good]
        return found
