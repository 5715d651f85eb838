"""The chance that one of two independent quantities exceeds a linear formula of the other.

It is the mean, over the narrower one, of the other's tail: one smooth peak, for which the trapezoid
rule needs a few dozen nodes. It is asked very often, as in every outcome of a design.
"""

from collections.abc import Mapping
from itertools import product

import numpy as np

from priorsweep.arrays import Array, Index, Mask, Shape, floats, shape_of
from priorsweep.distributions.base import Chances, Distribution, limits_on, on_link
from priorsweep.distributions.density import ClosedForm
from priorsweep.distributions.mixture import components, mixed_chances
from priorsweep.distributions.named import Normal
from priorsweep.formulas.algebra import STEPS, derivative
from priorsweep.formulas.evaluate import evaluate_at
from priorsweep.formulas.tree import Call, Node, call, is_call, names_in, walk
from priorsweep.model.shortcuts import normal_sum
from priorsweep.numerics.batches import admit, batched, flat
from priorsweep.numerics.logs import log1mexp, log_sum
from priorsweep.numerics.trapezoid import climbed, relative_error, spread

RULES = ((0.35, 19), (0.2, 50))
"""Steps, each with the number of nodes on either side."""
TOLERANCE = 1e-10
LOG_LOPSIDED = float(np.log(0.9))


def chances_of_order(event: Node, factors: Mapping[str, Distribution]) -> Chances | None:
    """NaN in the cells that this route cannot vouch for."""
    if not isinstance(event, Call) or event.function not in ("<", "<=", ">", ">="):
        return None
    excess = call("-", *event.arguments[:: 1 if ">" in event.function else -1])
    if (normal := normal_sum(excess, factors)) is not None:
        return Chances(*normal.log_tails(0.0)[::-1])
    names = names_in(excess)
    slopes = [derivative(excess, name) for name in names]
    if len(names) != 2 or any(map(names_in, slopes)) or any(is_call(p, *STEPS) for p in walk(excess)):
        return None
    each = [components(factors[name]) for name in names]
    if not all(isinstance(part, ClosedForm) for parts in each for _, part in parts):
        return None
    weights = [evaluate_at(slope, {}) for slope in slopes]
    constant = evaluate_at(excess, dict.fromkeys(names, floats(0.0)))
    return mixed_chances(
        (v + w, _of_pair((weights[0], x), (weights[1], y), constant)) for (v, x), (w, y) in product(*each)
    )


Term = tuple[Array, Distribution]


def _of_pair(first: Term, second: Term, constant: Array) -> tuple[Array, Array]:
    """The logs of P(a X + b Y + c > 0), and of its complement."""
    shape = np.broadcast_shapes(first[1].shape, second[1].shape, shape_of(first[0], second[0], constant))
    admit(shape)
    (centres, widths) = ([w * d.bulk()[0][part] for w, d in (first, second)] for part in (0, 1))
    is_likely = np.asarray(centres[0] + centres[1] + constant > 0)
    is_narrower = np.broadcast_to(abs(widths[0]) <= abs(widths[1]), shape)
    lesser = np.full(shape, np.nan)
    for cells, outer, inner in ((is_narrower, first, second), (~is_narrower, second, first)):
        if cells.any():
            found = _log_mean_tail(outer, inner, constant, is_likely, np.flatnonzero(cells), shape)
            lesser[cells] = np.where(found < LOG_LOPSIDED, found, np.nan)
    greater = log1mexp(lesser)
    return np.where(is_likely, greater, lesser), np.where(is_likely, lesser, greater)


def _log_mean_tail(
    outer: Term, inner: Term, constant: Array, is_likely: Mask, cells: Index, shape: Shape
) -> Array:
    (a, x), (b, y), link = outer, inner, outer[1].link
    is_plain = np.all((a == -b) & (constant == 0)) and not isinstance(x, Normal)

    def log_f(u: Array) -> Array:
        tails = y.link_tails(link, u) if is_plain else y.log_tails(-(a * link.position(u) + constant) / b)
        return floats(x.link_logpdf(link, u) + np.where(is_likely == (b > 0), *tails))

    def f(u: Array, index: Index) -> Array:
        return batched(log_f, shape)(u, cells[index])

    centre, width = (flat(each, shape)[cells] for each in on_link(link, *x.bulk()[0]))
    low, high = (flat(end, shape)[cells] for end in limits_on(link, *x.support()))
    peaks = climbed(f, centre, width, low, high)
    # At an end of either support the integrand has a corner, which must carry no weight.
    corners = [*(link.coordinate(-(b * end + constant) / a) for end in y.support()), *limits_on(link, *x.support())]
    places = floats([flat(corner, shape)[cells] for corner in corners])
    found, todo = np.full(len(cells), np.nan), np.flatnonzero(peaks.is_found)
    for step, count in RULES:
        if len(todo):
            distance, log_slope = spread(floats(step * np.arange(-count, count + 1)[:, None]))
            u = peaks.centre[todo] + peaks.width[todo] * distance
            logs = f(u, todo) + log_slope + np.log(step * peaks.width[todo])
            heavy = np.where(logs > logs.max(axis=0) + 3 * np.log(TOLERANCE) / 2, u, np.nan)
            first, last = np.fmin.reduce(heavy, 0) - peaks.width[todo], np.fmax.reduce(heavy, 0) + peaks.width[todo]
            is_smooth = ~np.any((places[:, todo] > first) & (places[:, todo] < last), axis=0)
            is_good = is_smooth & (relative_error(logs) < TOLERANCE)
            found[todo[is_good]] = log_sum(logs)[is_good]
            todo = todo[is_smooth & ~is_good]
    return found
