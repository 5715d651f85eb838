"""The distribution of any formula, from the joint distribution's integral alone.

Its CDF at x is the probability of the event formula <= x, and a quantile is a root of that. Its
density is the integral over the surface formula = x.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice, product

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, Shape, floats, leading, shape_of
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Bulk, Chances, Distribution, Interval, OnLink
from priorsweep.distributions.counts import Counts
from priorsweep.distributions.density import Continuous, with_limits
from priorsweep.errors import Inexact, require
from priorsweep.formulas.algebra import PIECEWISE, constant
from priorsweep.formulas.bounds import bounds
from priorsweep.formulas.evaluate import OPERATIONS, evaluate_at
from priorsweep.formulas.isolation import shape_at
from priorsweep.formulas.precise import Point, evaluate_precisely
from priorsweep.formulas.tree import Call, Known, Name, Node, call, is_call, names_in, walk
from priorsweep.model.events import all_of
from priorsweep.model.integrand import Extent, Integrand, box_of
from priorsweep.model.joint import Joint
from priorsweep.model.quantities.change_of_variables import is_monotone, log_density, pivots_of
from priorsweep.model.quantities.shortcuts import ratio_has_one_peak
from priorsweep.numerics.allowance import Allowance
from priorsweep.numerics.extended import SMALL, Extended, chosen
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import SignedLog
from priorsweep.numerics.roots import Function, solve_increasing

MOST_PEAKS = 9
BESIDE = 1e-10  # a relative step that is well above rounding, and well below the tolerance
SCANNED_FROM_AN_END, SCANNED = 1e25, 1e6
"""How many widths out a scan may ask for the density: if the range has a finite end, and if not."""
MOST_TABULATED = 1_000_000
"""The most values that are listed for a formula of tables; for dependent ones, its square root."""


def derived(joint: Joint, formula: Node, null: Numbers = 0.0) -> Distribution:
    """The distribution of `formula` under `joint`.

    `null` is added to results: it is NaN in the cells where the formula is undefined, and else 0.
    """
    names = names_in(formula)
    factors = joint.factors(names)
    priors = factors or {name: joint.stated(name) for name in names}
    tables = {name: table for name, table in priors.items() if isinstance(table, Atoms)}
    rows = np.prod([float(len(table.values)) for table in tables.values()])
    if len(tables) == len(names) and rows ** (2 if factors is None else 1) <= MOST_TABULATED:
        return _tabulated(joint, formula, tables, factors is not None, null)
    is_count = factors is not None and isinstance(factors[names[0]], Counts)
    found = (DerivedCounts if is_count else Derived)(joint, formula, null)
    return (None if np.any(null) else joint.tabulated(formula, lambda: found)) or found


def _tabulated(
    joint: Joint, formula: Node, tables: Mapping[str, Atoms], independent: bool, null: Numbers
) -> Atoms:
    """A formula of discrete quantities as a table, with a row for each combination of values."""
    shapes = [shape_at([formula], {}), np.shape(null), *(table.shape for table in tables.values())]
    shape = np.broadcast_shapes(*shapes, () if independent else np.shape(joint.log_evidence))
    choices = np.indices([len(table.values) for table in tables.values()]).reshape(len(tables), -1)
    point, log_weights = {}, leading([0.0], shape) + null
    for (name, table), choice in zip(tables.items(), choices, strict=True):
        point[name] = leading(table.values[choice], shape)
        own = leading(table.log_weights[choice], shape)
        # Rows with one value share out its probability as their priors do.
        share = (
            own if independent else np.where(own > -np.inf, own - table.log_atom(point[name]), own)
        )
        log_weights = log_weights + share
    if not independent:
        at_point = all_of([call("==", Name(name), Known(x)) for name, x in point.items()])
        log_weights = log_weights + joint.integral(Integrand(at_point))[0]
    return Atoms(*np.broadcast_arrays(evaluate_at(formula, point) + np.zeros(1), log_weights))


def spread_of(formula: Node, extents: Mapping[str, Extent]) -> Bulk:
    """Rough centres and widths of a formula, one for each combination of its quantities' peaks.

    The centre is the formula at theirs. The width adds in squares how far the formula moves when
    each quantity moves by its own width.
    """
    bulk = []
    for choice in islice(product(*(extent.steps for extent in extents.values())), MOST_PEAKS):
        steps = dict(zip(extents, choice, strict=True))
        middle = {name: Extended(x) for name, (_, x, _) in steps.items()}
        centre, variance = evaluate_precisely(formula, middle).rounded, floats(0.0)
        for name, (left, _, right) in steps.items():
            ends = (
                evaluate_precisely(formula, middle | {name: Extended(x)}) for x in (left, right)
            )
            moves = [abs(end.rounded - centre) for end in ends]
            move = np.fmin(*(np.where((m > 0) & (m < np.inf), m, np.nan) for m in moves))
            variance = variance + np.nan_to_num(move) ** 2
        width = np.where(variance > 0, np.sqrt(variance), 1.0)
        bulk.append((np.where(np.isfinite(centre), centre, 0.0), width))
    return bulk


def mean_of(joint: Joint, formula: Node) -> Array:
    log_size, sign = joint.integral(Integrand(factor=formula))
    return floats(sign * np.exp(log_size))


def variance_of(joint: Joint, formula: Node, mean: Array) -> Array:
    """The variance of `formula` under `joint`, given its `mean`."""
    deviation = call("-", formula, Known(mean))
    variance = mean_of(joint, call("**", deviation, constant(2.0)))
    # The error of a mean that is large beside the spread would count as spread.
    if np.any(mean**2 > 1e8 * variance):
        variance = variance - mean_of(joint, deviation) ** 2
    return np.where(np.isfinite(mean), variance, np.nan)


@dataclass(frozen=True, eq=False)
class Derived(Continuous):
    """The distribution of a formula, in which each probability or density is an integral."""

    joint: Joint
    formula: Node
    null: Numbers = 0.0

    @cached_property
    def _extents(self) -> dict[str, Extent]:
        return {name: self.joint.extent(name) for name in names_in(self.formula)}

    @cached_property
    def _sole(self) -> Distribution | None:
        """The distribution of the formula's quantity, if it has only one and needs no integral."""
        factors = self.joint.factors(list(self._extents)) if len(self._extents) == 1 else None
        return next(iter(factors.values())) if factors else None

    @property
    def has_one_peak(self) -> Mask | bool:
        factors = self.joint.factors(list(self._extents)) if len(self._extents) == 2 else None
        return ratio_has_one_peak(self.formula, factors) if factors else False

    @cached_property
    def _may_have_atoms(self) -> bool:
        return self.discrete or any(is_call(part, *PIECEWISE) for part in walk(self.formula))

    @property
    def noise(self) -> float:  # type: ignore[override]
        if self._sole:
            return max(self._sole.noise, 1e-11)
        return 1e-10 if len(self._extents) < 3 and self.joint.factors(list(self._extents)) else 1e-8

    @property
    def score_tolerance(self) -> float:  # type: ignore[override]
        return 0.0 if self._sole else self.noise

    @cached_property
    def shape(self) -> Shape:
        others = () if self.joint.factors(list(self._extents)) else self.joint.log_evidence
        return shape_of(
            self.null,
            others if np.size(others) else 0,
            *self.support(),
            *(x for peak in self.bulk() for x in peak),
        )

    @cached_property
    def _bounds(self) -> tuple[Array, Array]:
        return bounds(self.formula, box_of(self._extents))

    def support(self) -> tuple[Array, Array]:
        """Bounds on the formula by interval arithmetic. They may be wider than its true range."""
        return self._bounds

    def ends(self) -> tuple[Numbers, Numbers]:
        """Where the density may be infinite: at its bounds, for a formula of one quantity.

        Averaging over a second quantity smooths away any pole, except that of a ratio at 0.
        """
        return (
            self._bounds if self._sole else (np.where(self._bounds[0] == 0, 0.0, -np.inf), np.inf)
        )

    def reliable_range(self) -> tuple[Numbers, Numbers]:
        """Outside this range, rounding leaves too few digits of formula - x to find a density."""
        if self._sole:
            return self._bounds
        (low, high), (centre, width) = self._bounds, self.bulk()[0]
        has_an_end = np.isfinite(low) | np.isfinite(high)
        far = abs(centre) + np.where(has_an_end, SCANNED_FROM_AN_END, SCANNED) * width
        first = np.where(
            low == 0, width / SCANNED_FROM_AN_END, np.maximum(low + SMALL * width, -far)
        )
        return first, np.minimum(high - SMALL * width, far)

    @cached_property
    def _bulk(self) -> Bulk:
        return spread_of(self.formula, self._extents)

    def bulk(self) -> Bulk:
        return self._bulk

    def _chances(self, *limits: tuple[str, Numbers]) -> Chances:
        """The probability that the formula meets all of these (relation, number) limits."""
        event = all_of([call(relation, self.formula, Known(floats(x))) for relation, x in limits])
        null = self.null + sum(np.where(np.isnan(x), np.nan, 0.0) for _, x in limits)
        return Chances(*(side + null for side in self.joint.chances(event)))

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        return self._chances(("<=", x))

    def link_tails(self, link: Link, u: Array) -> tuple[Array, Array]:
        return self.log_tails(link.position(u))

    def log_between(self, low: Numbers, high: Numbers) -> Array:
        return self._chances((">", low), ("<", high)).log_true

    def log_atom(self, x: Numbers) -> Array:
        return self._chances(("==", x)).log_true if self._may_have_atoms else floats(-np.inf)

    def logpdf(self, x: Numbers) -> Array:
        """The log density. It is refused at an x where the formula turns, jumps or is level."""
        if np.all(self._is_monotone):
            logpdf = self.unchecked_logpdf
            return with_limits(logpdf, x, self) if self._sole and not self.discrete else logpdf(x)
        is_end = ~self._is_monotone & ((x == self._bounds[0]) | (x == self._bounds[1]))
        step, inner = BESIDE * (np.abs(x) + self.bulk()[0][1]), np.where(is_end, np.nan, x)
        left, found, right = (self.unchecked_logpdf(inner + side * step) for side in (-1, 0, 1))
        jumps = np.fmax(abs(left - found), abs(right - found)) > np.sqrt(BESIDE)
        require(
            self._is_monotone | ~(is_end | jumps | (self.log_atom(x) > -np.inf)),
            "density needs a formula that is strictly monotone in one of its quantities, and "
            "this one turns, jumps or is level where it is {x}. Use prob of a range.",
            x=x,
        )
        return found

    def drawn_density(self, x: Array) -> Array:
        with Allowance(np.log(1e-10)).granted():
            return np.exp(self.unchecked_logpdf(x))

    def unchecked_logpdf(self, x: Numbers) -> Array:
        """The log density, without the check that the formula does not turn or jump at x."""
        return log_density(self.joint, self.formula, floats(x), self._pivots) + self.null

    @cached_property
    def _pivots(self) -> list[str]:
        """The quantities for which formula = x is solved, to find the density."""
        return pivots_of(self.joint, self.formula)

    @cached_property
    def _inside(self) -> tuple[str, Distribution] | None:
        """The outer function and the distribution of x, if the formula is exp(x) or expit(x).

        Both functions rise, and so carry quantiles over. Those of x are far easier to integrate.
        It is None for a formula of one quantity, which has a quicker route.
        """
        match self.formula:
            case Call("exp" | "expit" as function, (x,)) if len(self._extents) > 1:
                return function, derived(self.joint, x, self.null)
        return None

    def quantile(self, p: Numbers, upper: bool = False) -> Array:
        if self._inside:
            return floats(OPERATIONS[self._inside[0]](self._inside[1].quantile(p, upper)))
        x = self._guessed_quantile(p, upper) if self._sole or self._may_have_atoms else np.nan
        unsolved = np.isnan(x) & np.greater(p, 0) & np.less(p, 1) & ~np.isnan(self.null)
        if np.any(unsolved):
            solved = super().quantile(np.where(unsolved, p, np.nan), upper)
            if self._may_have_atoms:  # the search ends within rounding of a jump
                is_whole = abs(solved - np.round(solved)) < 1e-13 * (
                    abs(solved) + self.bulk()[0][1]
                )
                solved = np.where(is_whole, np.round(solved) + 0.0, solved)
            x = np.where(unsolved, solved, x)
        for level, side in ((0, int(upper)), (1, int(not upper))):
            x = np.where(p == level, self._end(side), x) if np.any(p == level) else x
        return floats(np.where(np.equal(*self._bounds), self._bounds[0], x) + self.null)

    def interval(self, level: Numbers) -> Interval:
        """The equal-tailed interval.

        Both ends are sought together, for each step costs an integral.
        """
        if self._inside:
            function, inner = OPERATIONS[self._inside[0]], self._inside[1].interval(level)
            return Interval(floats(function(inner.low)), floats(function(inner.high)))
        if self._sole or self._may_have_atoms or not np.all((level > 0) & (level < 1)):
            return super().interval(level)
        upper = leading([0, 1], np.broadcast_shapes(self.shape, np.shape(level))) == 1
        u = self._solve_tails(partial(self.link_tails, self.link), (1 - level) / 2, upper)
        low, high = np.clip(self.link.position(u), *self._bounds)
        return Interval(low, high)

    def _guessed_quantile(self, p: Numbers, upper: bool) -> Array:
        """A cheap guess at the quantile where the CDF confirms it, and NaN elsewhere.

        For one quantity the guess is the formula at that quantity's own quantile, which is right if
        the formula is monotone. For several it is the centre, where a point mass may lie.
        """
        centre, width = self.bulk()[0]
        guess = centre
        if self._sole:
            ((name, extent),) = self._extents.items()
            left, _, right = (self._at({name: Extended(x)}) for x in extent.steps[0])
            guesses = [
                self._at({name: _precise_quantile(self._sole, p, side)}) if np.any(way) else np.nan
                for side, way in ((upper, ~(right < left)), (not upper, right < left))
            ]
            guess = np.where(right < left, guesses[1], guesses[0])
        from_above, target = np.not_equal(upper, np.greater(p, 0.5)), np.log(np.minimum(p, 1 - p))

        def is_reached(x: Array) -> Mask:
            below, above = self.log_tails(x)
            return np.asarray(np.where(from_above, target - above, below - target) >= -1e-12)

        step = BESIDE * (abs(guess) + width)
        return np.where(is_reached(guess + step) & ~is_reached(guess - step), guess, np.nan)

    def _end(self, side: int) -> Array:
        """The formula's least value (side 0) or its greatest (side 1).

        Interval arithmetic is exact if the quantities are independent and each occurs once.
        Otherwise the end is solved for, as the place where the tail becomes 0.
        """
        bound, (centre, width) = self._bounds[side], self.bulk()[0]
        mentions = sum(isinstance(part, Name) for part in walk(self.formula))
        if (
            mentions == len(self._extents)
            and not self.discrete
            and self.joint.factors(list(self._extents))
        ):
            return bound

        def excess(x: Array) -> Array:
            return floats(np.where((self.log_tails(x)[side] > -np.inf) != side, 1.0, -1.0))

        found = solve_increasing(excess, centre, width, 1e-13)
        is_far = np.isinf(bound) & (abs(found - centre) > 1e9 * width)
        return np.where(is_far | (abs(found - bound) < 1e-12 * width), bound, found)

    def _at(self, point: Point) -> Array:
        return evaluate_precisely(self.formula, point).rounded

    def _mean(self, f: Callable[[Array], SignedLog]) -> SignedLog:
        """The mean of f(formula), for an f that gives a log size and a sign."""
        integrand = Integrand(function=lambda point: f(self._at(point)), reads=list(self._extents))
        log_size, sign = self.joint.integral(integrand)
        return log_size + self.null, sign

    def expect(self, g: Function) -> Array:
        log_size, sign = self._mean(lambda x: (np.log(abs(y := g(x))), np.sign(y)))
        return floats(sign * np.exp(log_size))

    def log_expect(self, log_g: OnLink) -> Array:
        return self._mean(lambda x: (log_g(Link(), x), 1.0))[0]

    def mean(self) -> Array:
        return mean_of(self.joint, self.formula) + self.null

    def var(self) -> Array:
        return variance_of(self.joint, self.formula, self.mean())

    @cached_property
    def _is_monotone(self) -> Mask:
        return np.asarray(is_monotone(self.joint, self.formula) | np.isnan(self.null))

    def _require_monotone(self) -> None:
        require(
            self._is_monotone,
            "mode and hpd need a formula that is strictly monotone in one of its quantities, and "
            "this one turns, jumps back or is level in places. Use median and interval.",
        )

    def mode(self) -> Array:
        self._require_monotone()
        return super().mode() + self.null

    def hpd(self, level: Numbers) -> Interval:
        self._require_monotone()
        found = super().hpd(level)
        if not self._sole:
            require(
                ~(np.isinf(found.low) | np.isinf(found.high)) | np.equal(level, 1),
                "the HPD set reaches too far into a tail to be found. Use median and interval.",
                Inexact,
            )
        return Interval(found.low + self.null, found.high + self.null, found.gaps)


def _precise_quantile(distribution: Distribution, p: Numbers, upper: bool) -> Extended:
    """A quantile that keeps its distance from an end of the range, even if a double cannot."""
    x, link = Extended(distribution.quantile(p, upper)), distribution.link
    if distribution.discrete or not np.any(coarse := link.is_coarse(x.head)):
        return x
    return chosen(coarse, link.value(distribution.link_quantile(p, upper)), x)


class DerivedCounts(Derived):
    """The distribution of a formula of one count."""

    discrete = True

    def _table(self) -> Atoms:
        assert isinstance(self._sole, Counts)
        (name,) = self._extents
        return _tabulated(
            self.joint, self.formula, {name: self._sole.enumerated()}, True, self.null
        )

    def logpdf(self, x: Numbers) -> Array:
        return self.log_atom(x)

    unchecked_logpdf = logpdf

    def mode(self) -> Array:
        return self._table().mode()

    def hpd(self, level: Numbers) -> Interval:
        return self._table().hpd(level)

    def log_rarer(self, x: Numbers) -> Array:
        return self._table().log_rarer(x)
