"""The chance that one of two independent quantities exceeds a linear formula of the other.

It is the mean, over the narrower one, of the other's tail: one smooth peak, for which the trapezoid
rule needs a few dozen nodes. It is asked very often, as in every outcome of a design.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, is_dataclass, replace
from itertools import product
from typing import Any, cast

import numpy as np

from priorsweep.arrays import Array, Index, Mask, Shape, floats, shape_of, stacked
from priorsweep.distributions.base import Chances, Distribution, limits_on, on_link
from priorsweep.distributions.density import ClosedForm
from priorsweep.distributions.mixture import components, mixed_chances
from priorsweep.formulas.algebra import STEPS, derivative
from priorsweep.formulas.evaluate import evaluate_at
from priorsweep.formulas.tree import Call, Known, Name, Node, call, is_call, names_in, walk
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


def chances_of_order(event: Node, factors: Mapping[str, Distribution]) -> Chances | None:
    """None unless the event is one such comparison, of named distributions or mixtures of them."""
    if not isinstance(event, Call) or event.function not in ("<", "<=", ">", ">="):
        return None
    excess = call("-", *event.arguments[:: 1 if ">" in event.function else -1])
    if (normal := normal_sum(excess, factors)) is not None:
        return Chances(*normal.log_tails(0.0)[::-1])
    names = names_in(excess)
    slopes = [derivative(excess, name) for name in names]
    if (
        len(names) != 2
        or any(map(names_in, slopes))
        or any(is_call(p, *STEPS) for p in walk(excess))
    ):
        return None
    each = [components(factors[name]) for name in names]
    if not all(_is_named(part) for parts in each for _, part in parts):
        return None
    weights = [evaluate_at(slope, {}) for slope in slopes]
    constant = evaluate_at(excess, dict.fromkeys(names, floats(0.0)))
    return mixed_chances(
        (v + w, _Excess(weights[0], x, weights[1], y, constant).chances())
        for (v, x), (w, y) in product(*each)
    )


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
class _Excess:
    """a X + b Y + c, in some cells."""

    a: Array
    x: Any
    b: Array
    y: Any
    c: Array

    def taken(self, shape: Shape, cells: Index | Mask) -> "_Excess":
        def take(value: Any) -> Any:
            if is_dataclass(value) and not isinstance(value, type):
                return replace(
                    value, **{f.name: take(getattr(value, f.name)) for f in fields(value)}
                )
            return flat(value, shape)[cells] if np.ndim(value) else value

        return cast(_Excess, take(self))

    def chances(self) -> tuple[Array, Array]:
        """The logs of the chance that it is above 0, and of the complement."""
        shape = np.broadcast_shapes(self.x.shape, self.y.shape, shape_of(self.a, self.b, self.c))
        admit(shape)
        (x, x_width), (y, y_width) = self.x.bulk()[0], self.y.bulk()[0]
        is_likely = flat(self.a * x + self.b * y + self.c, shape) > 0
        is_narrower = flat(abs(self.a * x_width) <= abs(self.b * y_width), shape) == 1
        lesser = np.full(len(is_likely), np.nan)
        for cells, way in (
            (is_narrower, self),
            (~is_narrower, _Excess(self.b, self.y, self.a, self.x, self.c)),
        ):
            for some in np.array_split(np.flatnonzero(cells), cells.sum() // CELLS_AT_ONCE + 1):
                if len(some):
                    lesser[some] = way.taken(shape, some)._log_mean_tail(is_likely[some])
        found = np.where(is_likely, [log1mexp(lesser), lesser], [lesser, log1mexp(lesser)])
        if np.any(unsure := ~(lesser < LOG_LOPSIDED)):
            found[:, unsure] = stacked(
                self.taken(shape, unsure)._integrated(), (int(unsure.sum()),)
            )
        return found[0].reshape(shape), found[1].reshape(shape)

    def _integrated(self) -> Chances:
        terms = (call("*", Known(w), Name(name)) for w, name in ((self.a, "x"), (self.b, "y")))
        event = call(">", call("+", *terms), Known(-self.c))
        return Independent.of({"x": self.x, "y": self.y}).chances(event)

    def _log_term(self, u: Array, is_below: Mask) -> Array:
        link, is_plain = self.x.link, np.all((self.a == -self.b) & (self.c == 0))
        limit = -(self.a * link.position(u) + self.c) / self.b
        tails = self.y.link_tails(link, u) if is_plain else self.y.log_tails(limit)
        spend(u.size)
        return floats(self.x.link_logpdf(link, u) + np.where(is_below == (self.b > 0), *tails))

    def _log_mean_tail(self, is_below: Mask) -> Array:
        """Over X, of the chance that it is below 0, or above. NaN where the rule cannot vouch."""
        shape, link = is_below.shape, self.x.link

        def f(u: Array, cells: Index) -> Array:
            return self.taken(shape, cells)._log_term(u, is_below[cells])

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
