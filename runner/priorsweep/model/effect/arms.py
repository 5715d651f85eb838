"""The two arms behind an effect, and the integral over the reference that gives its likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from math import prod
from typing import cast

import numpy as np

from priorsweep.arrays import Array, Index, Mask, Shape, floats, shape_of, stacked
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution, flat_bulk, limits_on, on_link, typical
from priorsweep.distributions.density import Density
from priorsweep.distributions.numerical import Improper
from priorsweep.formulas.algebra import ZERO, derivative
from priorsweep.formulas.evaluate import evaluate_at
from priorsweep.formulas.precise import evaluate_precisely
from priorsweep.formulas.tree import Node, call
from priorsweep.model.effect.formula import EffectFormula
from priorsweep.model.events import all_of
from priorsweep.model.family import Family
from priorsweep.model.grid.dependent import Dependent, dependent
from priorsweep.model.grid.margin_distribution import FromTable
from priorsweep.model.joint import Joint, Values
from priorsweep.model.mixture import mixture, renormalised
from priorsweep.model.support import is_whole, may_jump, possible_range
from priorsweep.numerics.batches import batched, flat, on_batch, rows_on_batch
from priorsweep.numerics.bulk import FlatBulk, find_peaks
from priorsweep.numerics.extended import Extended
from priorsweep.numerics.link import Link
from priorsweep.numerics.log_table import LogTable, log_table
from priorsweep.numerics.trapezoid import Peaks, climbed, log_integrals, nodes_for

NEAR_END = 17.0
"""How far the table follows the log of an effect's distance from an end of its range."""
ROUNDING = 1e-12  # of an arm's coordinate, when it is found from the effect and the reference
SHARES = np.linspace(0, 1, 5)[:, None]
"""Where the integrand is first tried, between the references that each arm's data favour."""


@dataclass(frozen=True, eq=False, kw_only=True)
class EffectAndReference(Dependent):
    """The joint distribution of those two, under one component of each one's prior."""

    effect: EffectFormula

    def merged(self, formula: Node) -> Node:
        return self.effect.simplified(formula, self.axes[self.effect.parameter])


@dataclass(frozen=True, eq=False)
class Arms:
    """The likelihood of each arm, and the reference's prior, in every cell."""

    effect: EffectFormula
    reference: Family
    other: Family
    prior: Joint

    @cached_property
    def _components(self) -> list[tuple[Array, Distribution]]:
        return [(w, leaf.stated(self.effect.reference)) for w, leaf in self.prior.prior_parts()]

    @cached_property
    def shape(self) -> Shape:
        x = typical(self._components[0][1])
        priors = (w + typical(prior) for w, prior in self._components)
        return shape_of(self.reference.log_likelihood(x), self.other.log_likelihood(x), *priors)

    @cached_property
    def informative(self) -> Mask:
        return np.broadcast_to(self.reference.informative | self.other.informative, self.shape)

    def _log_other(self, effect: Array, reference: Extended, jumps: Sequence[Array] = ()) -> Array:
        """The other arm's log-likelihood, or -inf where it would leave its range.

        A value that rounding may have put past one of the likelihood's `jumps` is moved inside.
        """
        formula, link = self.effect, self.effect.arm_link
        point = {formula.parameter: Extended(effect), formula.reference: reference}
        u = link.locate(evaluate_precisely(formula.solved, point, link.is_coarse))
        for end, inward in zip(map(link.coordinate, jumps), (1, -1), strict=False):
            margin = ROUNDING * (abs(end) + link.curved)
            u = np.where(abs(u - end) < margin, end + inward * margin, u)
        logs = self.other.link_log_likelihood(link, np.clip(u, -link.reach(), link.reach()))
        is_possible = formula.allows(effect, reference.rounded) & ~np.isnan(u + logs)
        return np.where(is_possible, logs, -np.inf)

    def _peak(self, log_f: Callable[[Array], Array]) -> tuple[Array, Array]:
        """The place and the width of the peak of a function of an arm's coordinate."""
        link, shape = self.effect.arm_link, self.shape
        low, high = (flat(link.coordinate(link.inside(s * link.reach())), shape) for s in (-1, 1))
        near = flat_bulk(link, self._components[0][1].bulk(), shape)
        found = find_peaks(batched(log_f, shape), low, high, near, nodes=41, most=1)[0]
        u, scale = found.centre[0].reshape(shape), found.scale[0].reshape(shape)
        is_found = (scale > 0) & (abs(u) < np.where(link.curved, 100, 1e100))
        scale = np.minimum(scale, 1) if link.curved else scale
        return np.where(is_found, u, 0.0), np.where(is_found, scale, 1.0)

    @cached_property
    def _own_peaks(self) -> list[tuple[Array, Array]]:
        """Where the reference lies given only its own data, and likewise the other arm."""
        link = self.effect.arm_link

        def log_reference(u: Array) -> Array:
            parts = [w + d.link_logpdf(link, u) for w, d in self._components if not d.discrete]
            log_prior = reduce(np.logaddexp, parts or [link.log_jacobian(u)])
            return floats(log_prior + self.reference.link_log_likelihood(link, u))

        def log_other(u: Array) -> Array:
            return self.other.link_log_likelihood(link, u) + link.log_jacobian(u) + 0 * u

        return [self._peak(log_reference), self._peak(log_other)]

    @cached_property
    def _jumps(self) -> list[tuple[Array, ...]]:
        """For each arm whose likelihood may jump to 0, the two ends of its possible values."""
        for data in (self.reference, self.other):
            if is_whole(data):
                raise data.lacks("likelihood between whole numbers, which an effect needs")
        return [possible_range(x) if may_jump(x) else () for x in (self.reference, self.other)]

    def _link(self, prior: Distribution, effect: Array) -> Link:
        (low, high), (own, other) = map(floats, prior.support()), self._jumps
        if own:
            low, high = np.maximum(low, own[0]), np.minimum(high, own[1])
        return self.effect.reference_link(effect, low, high, other)

    def _log_integrand(self, prior: Distribution, effect: Array, u: Array) -> Array:
        """The integrand, in a coordinate that stretches the allowed references over the line."""
        link = self._link(prior, effect)
        own = prior.link_logpdf(link, u) + self.reference.link_log_likelihood(link, u, prior)
        return floats(
            np.fmax(own + self._log_other(effect, link.value(u), self._jumps[1]), -np.inf)
        )

    def _guesses(self, prior: Distribution, effect: Array) -> Array:
        """Rows of the coordinates and widths of the references that each arm's data favour."""
        formula, arm, link = self.effect, self.effect.arm_link, self._link(prior, effect)
        (u, scale), (other, other_scale) = self._own_peaks
        first, width = on_link(link, arm.position(u), scale * np.exp(arm.log_jacobian(u)))
        second, second_width = first, width
        for reference in formula.references:
            here, beside = (
                link.locate(evaluate_precisely(reference, point, link.is_coarse))
                for point in (
                    {formula.parameter: Extended(effect), formula.other: arm.value(x)}
                    for x in (other, other + other_scale / 100)
                )
            )
            is_found = np.isfinite(here + beside) & (here != beside)
            second = np.where(is_found, here, second)
            second_width = np.where(is_found, 100 * abs(beside - here), second_width)
        ends = limits_on(link, link.low, link.high)
        return stacked([first, width, second, second_width, *ends], effect.shape)

    def _log_integral(self, prior: Distribution, effect: Array, cell: Index) -> Array:
        """The log of both likelihoods' mean under a density, for an effect in each column."""
        count, integrand = len(cell), partial(self._log_integrand, prior)

        def log_f(u: Array, index: Index) -> Array:
            return floats(on_batch(integrand, self.shape, cell[index], effect[None, index], u))

        guesses = rows_on_batch(partial(self._guesses, prior), self.shape, cell, effect)
        first, width, second, second_width, low, high = guesses
        # If both arms' likelihoods were normal, the peak would be at their weighted mean.
        share = 1 / (1 + (second_width / width) ** 2)
        tried = first + (second - first) * np.vstack([share, SHARES + 0 * share])
        heights = log_f(tried, np.arange(count))
        start = np.choose(np.argmax(heights, axis=0), tried)
        peaks = climbed(log_f, start, second_width * np.sqrt(share), low, high)
        is_apart = abs(tried - peaks.centre) > 10 * peaks.width
        has_rival = np.any(is_apart & (heights > peaks.height - 25), axis=0)
        peaks = Peaks(peaks.centre, peaks.width, peaks.height, peaks.is_found & ~has_rival)
        others = FlatBulk(guesses[[0, 2]], guesses[[1, 3]])
        wanted, never = np.fmax(heights.max(axis=0), peaks.height) > -np.inf, np.zeros(count, bool)
        return log_integrals(nodes_for(log_f, peaks, others, low, high, wanted, never), count)

    def _log_sum(self, prior: Atoms, effect: Array) -> Array:
        """The same as `_log_integral`, under point masses."""
        terms = (
            w + self.reference.log_likelihood(x) + self._log_other(effect, Extended(x))
            for x, w in zip(*prior.rows(), strict=True)
        )
        return floats(reduce(np.logaddexp, terms))

    def _log_likelihood(self, u: Array, cell: Index) -> Array:
        """The effect's log-likelihood, on a batch of its coordinates."""
        effect, total = self.effect.link.inside(u), floats(-np.inf)
        for log_weight, prior in self._components:
            if isinstance(prior, Atoms):
                logs = on_batch(partial(self._log_sum, prior), self.shape, cell, effect)
            else:
                logs = self._log_integral(prior, effect.ravel(), np.tile(cell, len(u)))
            logs = logs.reshape(u.shape) + flat(log_weight, self.shape)[cell]
            total = np.logaddexp(total, logs)
        return total

    @cached_property
    def table(self) -> LogTable:
        """The effect's log-likelihood in each cell, as a function of its link's coordinate."""
        formula, link = self.effect, self.effect.link
        (reference, reference_scale), (other, other_scale) = self._own_peaks

        def effect_at(reference: Array, other: Array) -> Array:
            position = formula.arm_link.position
            point = {formula.reference: position(reference), formula.other: position(other)}
            return link.coordinate(evaluate_at(formula.formula, point)).ravel()

        centre = effect_at(reference, other)
        scale = 100 * np.hypot(
            effect_at(reference + reference_scale / 100, other) - centre,
            effect_at(reference, other + other_scale / 100) - centre,
        )
        is_found = np.isfinite(centre + scale) & (scale > 0)
        centre, scale = np.where(is_found, centre, 0.0), np.where(is_found, scale, 1.0)
        low, high = (-NEAR_END, NEAR_END) if link.curved else formula.reach
        ends = np.minimum(centre, 0) + low, np.maximum(centre, 0) + high
        has_rows = self.informative.ravel()

        def log_f(u: Array, cell: Index) -> Array:
            logs, needed = np.zeros(u.shape), has_rows[cell]
            if needed.any():
                logs[:, needed] = self._log_likelihood(u[:, needed], cell[needed])
            return logs

        return log_table(log_f, centre, scale, *ends)

    @property
    def cells(self) -> Index:
        """The number of each cell in `table`."""
        return np.arange(prod(self.shape)).reshape(self.shape)

    def both_arms(self, effect: Joint) -> Joint | None:
        """The posterior of the two arms themselves, if it has one peak; else see `joint_with`.

        There an end of an arm's range is a plain limit. The table gives the total as a check.
        """
        formula, link, parts = self.effect, self.effect.arm_link, effect.prior_parts()
        if len(parts) > 1 or len(self._components) > 1 or not self.informative.all():
            return None
        prior = parts[0][1].stated(formula.parameter)
        low, high = prior.support()
        is_whole_range = np.all(low <= formula.link.low) and np.all(high >= formula.link.high)
        if not (isinstance(prior, Density) and np.all(prior.proper) and is_whole_range):
            return None
        slope = derivative(formula.formula, formula.other)

        def log_rest(point: Values) -> Array:
            own = self.reference.log_likelihood(point[formula.reference])
            stretch = np.log(abs(evaluate_at(slope, point)))
            log_prior = prior.logpdf(evaluate_at(formula.formula, point)) + stretch
            return floats(own + self.other.log_likelihood(point[formula.other]) + log_prior)

        def log_likelihood(own: Link, u: Array) -> Array:
            return self.table.at(own.convert(u, formula.link), self.cells)

        level = Improper(0.0, 0.0 if link.is_logit else None, signed=not link.curved)
        axes = {formula.reference: self._components[0][1], formula.other: level}
        found = Dependent(axes, log_rest, None, prior.log_expect(log_likelihood))
        # With no events in either arm the peak is in a corner, where no margin can be tabulated.
        is_quick = found.has_one_peak and all(
            isinstance(found.marginal(n), FromTable) for n in axes
        )
        return found if is_quick else None

    def joint_with(self, effect: Joint) -> Joint:
        """The distribution of the effect and the reference, given the prior in `effect`.

        It is taken given these data, and given that the other arm is in range.
        """
        name, reference = self.effect.parameter, self.effect.reference

        # Past the last double, quadrature continues a likelihood as a power of the reference. The
        # other arm's is no such power, so it is held level from a little before there.
        link = self.effect.arm_link
        last = (link.coordinate(link.inside(s * link.reach())) - 3 * s for s in (-1, 1))
        low, high = map(link.position, last)

        def log_likelihood(point: Values) -> Array:
            held = Extended(np.clip(point[reference], low, high))
            own = self.reference.log_likelihood(point[reference])
            return own + self._log_other(point[name], held)

        # The effect goes innermost: at a fixed effect near 0, a difference of arms is all rounding.
        apart = dependent({reference: self.prior, name: effect}).prior_parts()
        dependence = log_likelihood if self.informative.any() else None
        parts = [
            (w, EffectAndReference(cast(Dependent, part).axes, dependence, effect=self.effect))
            for w, part in apart
        ]
        joint = mixture(parts)
        if dependence is None:
            in_range = [call(">", margin, ZERO) for margin in self.effect.margins]
            return joint.given(all_of(in_range))[0] if in_range else joint
        if len(parts) == 1:
            return joint
        return renormalised([(w + part.log_total, part) for w, part in parts])[0]
