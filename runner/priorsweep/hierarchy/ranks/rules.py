"""Ever finer rules for a mean over the hyperparameters, and the mean by the first that suffices.

A rule is the trapezoid rule along each hyperparameter. Its error falls at least exponentially with
1 / step, so the difference between two rules bounds the error of the finer one.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import special

from priorsweep.arrays import Array, floats
from priorsweep.distributions.atoms import Atoms
from priorsweep.errors import Inexact, require
from priorsweep.hierarchy.axis import coordinates, t_of
from priorsweep.hierarchy.lattice import INEXACT, TOLERANCE, Lattice
from priorsweep.model.joint import Values
from priorsweep.model.linear.form import LinearNormal
from priorsweep.model.linear.quantity import NormalQuantity
from priorsweep.numerics.bulk import FlatBulk
from priorsweep.numerics.logs import log_sum
from priorsweep.numerics.trapezoid import gathered, spread

LATTICE_STEPS = (1.0, 0.75, 0.5, 0.25, 1 / 8, 1 / 16)
LINEAR_STEPS = (0.95, 0.65, 0.45, 0.3)
ERROR_SCALE = 0.01
"""A rule's error is taken to be this times exp(-constant / step)."""
REACH = 6.5  # normal scores, beyond which a mass of 1e-10 is left
LEAST_SCALE = 5e-3
"""Nodes below this share of the scale's median are pooled at their mean."""
MOST_VALUES = 1_000_000
"""The most nodes times groups in a rule for a meta-regression."""
TOO_MANY = (
    "in this meta-regression, exact ranks and extremes need too many nodes over the coefficients. "
    "mean(rank(...)) is still exact. For the rest, keep one covariate, or keep the sd away from 0."
)


@dataclass(frozen=True, eq=False)
class Rule:
    """Values of the hyperparameters, with weights that sum to 1.

    Each column is a slice: nodes that are evenly spaced in a smooth map of one hyperparameter.
    """

    step: float
    """The spacing, in widths of the posterior. It is 0 if the sum is exact."""
    nodes: Values
    log_weights: Array
    has_slices: bool = False
    """False if the rows are those of a table, between which there is nothing."""

    @classmethod
    def at(cls, point: Values) -> "Rule":
        return cls(0.0, {name: x + np.zeros((1, 1)) for name, x in point.items()}, np.zeros((1, 1)))


def converged(
    rules: Iterable[Rule],
    mean: Callable[[Rule], Array],
    least: Callable[[Array], Array],
    witnesses: int = 1,
) -> tuple[Rule, Array]:
    """The first rule that is fine enough for a mean, and that mean.

    An entry's error is relative to itself, or to `least` of the mean if that is greater. Two rules
    may agree by chance, so a rule is judged by each of the `witnesses` before it.
    """
    earlier: list[tuple[float, Array]] = []
    for rule in rules:
        found = mean(rule)
        if not rule.step:
            return rule, found
        size = np.maximum(abs(found), least(found))
        errors = [
            ERROR_SCALE * (np.max(abs(found - other) / size) / ERROR_SCALE) ** (step / rule.step)
            for step, other in earlier[-witnesses:]
        ]
        if len(errors) == witnesses and all(error < TOLERANCE for error in errors):
            return rule, found
        earlier.append((rule.step, found))
    require(False, INEXACT, Inexact)
    raise AssertionError


def lattice_rules(lattice: Lattice) -> Iterator[Rule]:
    """Every few nodes of a lattice, then all of them, then those of finer lattices."""
    for step in LATTICE_STEPS:
        inner = outer = 1
        if not lattice.outer.is_table:
            while step % lattice.step:
                lattice = lattice.finer
            outer = round(step / lattice.step)
        if not lattice.inner.is_table:
            while step % lattice.slices.step:
                lattice = lattice.denser
            inner = round(step / lattice.slices.step)
        logs = lattice.log_weights[::inner, ::outer]
        yield Rule(
            0.0 if lattice.outer.is_table and lattice.inner.is_table else step,
            {name: x[::inner, ::outer] for name, x in lattice.nodes.items()},
            logs - log_sum(logs.ravel()),
            not lattice.inner.is_table,
        )


def linear_rules(model: LinearNormal, groups: NormalQuantity, needs_slices: bool) -> Iterator[Rule]:
    """Rules over the scale and the coefficients of a linear-normal model.

    The coefficients are turned so that the last direction moves all the `groups` alike, if any
    does. That barely changes their order, and a few nodes do unless one `needs_slices`. Along
    another direction the order turns about at 0, and the smaller the groups' sd the more suddenly.
    So that direction has nodes about 0 as well as about its peak.
    """
    slopes = groups.slopes
    sizes = np.where(slopes.any(axis=0), np.linalg.norm(slopes, axis=0), 1.0)
    turn = np.linalg.svd((slopes - slopes.mean(axis=0)) / sizes)[2]
    shifts = slopes / sizes @ turn.T
    for step in LINEAR_STEPS:
        scale, logs = _scale_nodes(model, step)
        mean, root = model.coefficients_given(scale)
        mean = mean * sizes @ turn.T
        root = np.linalg.qr((turn * sizes @ root).swapaxes(1, 2)).R.swapaxes(1, 2)
        sd = groups.sd(scale[:, None]) + np.zeros(len(slopes))
        of_line = 1 / (1 + (sd / groups.se) ** 2)  # the weight of the line in each group's mean
        narrowest, row = np.min(sd * np.sqrt(of_line), axis=-1), np.arange(len(scale))
        for k, shift in enumerate(shifts.T):
            logs = logs.ravel() - log_sum(logs.ravel())
            is_heavy = logs > -(REACH**2) / 2 - 3
            row, mean, logs = row[is_heavy], mean[is_heavy], logs[is_heavy]
            width = root[row, k, k]
            if np.ptp(shift) > 1e-9:
                sudden = sd.min(axis=-1)[row] / np.ptp(shift) / abs(width)
                z, log_weights = _scores(-mean[:, k] / width, sudden, step)
            elif needs_slices:
                z, log_weights = _even_scores(step, len(row))
            else:
                pull = (np.ptp(of_line * shift, axis=-1) / narrowest)[row] * abs(width)
                z, log_weights = _gauss_scores(pull, -14 - 6 / step - logs)
            require(np.sum(log_weights > -np.inf) * len(slopes) < MOST_VALUES, TOO_MANY, Inexact)
            logs = logs + log_weights - log_sum(log_weights)
            mean = (mean + z[..., None] * root[row, :, k]).reshape(-1, len(sizes))
            row = np.tile(row, len(z))
        shape = np.atleast_2d(logs).shape
        values: Mapping[str, Array] = {
            **dict(zip(model.coefficients, (mean @ turn / sizes).T, strict=True)),
            model.scale_name: scale[row],
        }
        nodes = {name: x.reshape(shape) for name, x in values.items() if name}
        logs = logs.reshape(shape) - log_sum(logs.ravel())
        yield Rule(step, nodes, logs, needs_slices and len(sizes) > 0)
    require(False, TOO_MANY, Inexact)


def _scale_nodes(model: LinearNormal, step: float) -> tuple[Array, Array]:
    """Values of the scale about its median, ever further apart under its link, and log weights."""
    if isinstance(scale := model.scale, Atoms):
        return scale.rows()
    tail, step = special.ndtr(floats([-REACH, -1.0, 0.0])), 0.75 * step
    first, below, median = scale.link_quantile(tail)
    last, above = scale.link_quantile(tail[:2], upper=True)
    width = min(median - below, above - median, 1.0)
    start, stop = gathered(floats([first - median, last - median]) / width) / step
    distance, logs = spread(step * np.arange(np.floor(start), stop + 1))
    values = scale.link.inside(u := median + width * distance)
    logs = logs + scale.link_logpdf(scale.link, u)
    if not np.any(is_small := values < LEAST_SCALE * scale.link.inside(median)):
        return values, logs
    pooled = np.average(values[is_small], weights=np.exp(logs[is_small]))
    return np.append(pooled, values[~is_small]), np.append(log_sum(logs[is_small]), logs[~is_small])


def _even_scores(step: float, count: int) -> tuple[Array, Array]:
    """The trapezoid rule's nodes and log weights for a standard normal, in `count` columns."""
    most = int(REACH / step) + 1
    z = step * np.arange(-most, most + 1)[:, None] + np.zeros(count)
    return z, -(z**2) / 2


def _gauss_scores(pull: Array, log_error: Array) -> tuple[Array, Array]:
    """Gauss-Hermite rules, in columns, for functions that change as fast as Phi(pull z).

    With m nodes their error is about (pull^2 / (1 + pull^2))^m. Nodes without weight pad a column.
    """
    counts = np.clip(np.ceil(-log_error / np.log1p(pull**-2.0)), 1, 100).astype(np.intp)
    z, logs = np.zeros((counts.max(), len(pull))), np.full((counts.max(), len(pull)), -np.inf)
    for count in np.unique(counts):
        nodes, weights = np.polynomial.hermite_e.hermegauss(count)
        z[:count, counts == count] = nodes[:, None]
        logs[:count, counts == count] = np.log(weights)[:, None]
    return z, logs


def _scores(turning: Array, width: Array, step: float) -> tuple[Array, Array]:
    """Nodes and log weights for standard normals, with more within `width` of `turning`."""
    width = np.where(abs(turning) < REACH, np.clip(width, 1e-7, 1), 1.0)
    place = np.where(width < 1, turning, 0.0)
    peaks = FlatBulk(floats([0 * place, place]), floats([np.ones_like(width), width]))
    first, last = t_of(floats([[-REACH], [REACH]]), peaks)
    z, log_slope = coordinates(
        step * np.arange(np.floor(first.min() / step), last.max() / step + 1), peaks
    )
    return z, np.where(abs(z) < REACH + 2, log_slope - z**2 / 2, -np.inf)
