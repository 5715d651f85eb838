"""A prior averaged over its hyperparameters: c(theta), the integral of f(h) p(theta | h) over h.

If f is the hyperparameters' posterior, c is the distribution of a new group. If one group's own
evidence is divided out of f, c is that group's distribution given the other groups alone. That c
times the group's likelihood is the group's posterior.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from priorsweep.arrays import Array, Index, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.named import Normal
from priorsweep.errors import Inexact, Unavailable, require
from priorsweep.hierarchy.lattice import (
    INEXACT,
    TAIL,
    TOLERANCE,
    Lattice,
)
from priorsweep.hierarchy.population import Population, bulk_on
from priorsweep.hierarchy.slice_integrals import (
    NODES_IN_A_BLOCK,
    VALUES_AT_ONCE,
    Component,
    SliceIntegrals,
)
from priorsweep.model.joint import Values
from priorsweep.numerics.batches import spend
from priorsweep.numerics.chebyshev_table import WIDEST_PANELS, ChebyshevTable, tabulated
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import log_sum
from priorsweep.numerics.trapezoid import error_of

NARROWEST = 1e-7
"""A prior p that is narrower than this share of c's width, or is a point, is widened to it."""
LEAST_IMPORTANCE = 1e-6  # even the farthest values must be good enough to extrapolate from
LOG_REMOTE = -200.0  # so small a c matters only if it is multiplied by a likelihood
MOST_NOISE = 1e-5
"""The limit on the outer rule's estimated error. The estimate is about 100 times the true error."""


@dataclass(frozen=True, eq=False)
class Averaging:
    """The average of one component of a population, with a column for each of some groups."""

    lattice: Lattice
    population: Population
    component: int
    log_factors: Array
    """The log of f divided by the lattice's own density, by inner node, outer node and column."""
    members: Index
    """The group of each column."""
    own_data: bool
    """Whether c will be multiplied by the group's likelihood, which cancels any large factor."""
    log_masses: Array
    """The log of the component's probability in each column. A light one needs fewer digits."""

    def _prior(self, point: Values) -> tuple[Array, Distribution]:
        """The component's log weight and its distribution p, at these hyperparameters."""
        log_weight, leaf = self.population.components(point, self.members[0])[self.component]
        if isinstance(leaf.prior, Atoms) and len(leaf.prior.values) > 1:
            raise Unavailable(
                "a table cannot use a hyperparameter. Write it as a mixture of points."
            )
        return log_weight, leaf.prior

    @cached_property
    def _at_nodes(self) -> tuple[Array, Distribution]:
        return self._prior(self.lattice.nodes)

    @cached_property
    def link(self) -> Link:
        """The link of c's support. Where an end of p moves, the parameter's own limit is used."""
        if isinstance(prior := self._at_nodes[1], Atoms):
            return self.population.link
        low, high = prior.support()
        return Link(
            *(
                float(np.min(end)) if np.ptp(np.nan_to_num(end)) == 0 else limit
                for end, limit in (
                    (low, self.population.link.low),
                    (high, self.population.link.high),
                )
            )
        )

    @cached_property
    def _bulk(self) -> tuple[float, float]:
        """A centre and a width for c: the median of p's centres, and a median distance from it."""
        weights = np.exp(self.lattice.log_weights)

        def median(x: Array) -> float:
            x = np.nan_to_num(x + 0 * weights)
            return float(np.quantile(x, 0.5, weights=weights, method="inverted_cdf"))

        centres, widths = bulk_on(self.link, self._at_nodes[1])
        centre = median(centres)
        return centre, max(median(np.hypot(centres - centre, widths)), 1e-9 * abs(centre))

    @cached_property
    def _least_width(self) -> float:
        return max(NARROWEST * self._bulk[1], 1e-10 * abs(self._bulk[0]))

    @cached_property
    def _may_be_point(self) -> bool:
        """Whether p is anywhere nearly so narrow that it must be widened."""
        return not np.all(bulk_on(self.link, self._at_nodes[1])[1] > 10 * self._least_width)

    def log_prior(self, point: Values, u: Array) -> Array:
        """The log of p's weight times its density at u, given these hyperparameters."""
        return self._log_prior(self._prior(point), u)

    def _log_prior(self, weighted: tuple[Array, Distribution], u: Array) -> Array:
        """`log_prior`, from p's log weight and p itself. A point mass becomes a narrow normal."""
        log_weight, prior = weighted
        centre, width = bulk_on(self.link, prior) if self._may_be_point else (0.0, np.inf)
        is_point = width < (least := self._least_width)
        widened = Normal(centre, least).logpdf(u) if np.any(is_point) else np.nan
        if np.all(is_point):
            return log_weight + widened
        found = prior.link_logpdf(self.link, u)
        low, high = (self.link.coordinate(end) for end in prior.support())
        if np.any(low > -np.inf) or np.any(high < np.inf):
            found = np.where((u < low) | (u > high), -np.inf, found)
        if np.any(is_point):
            found = np.where(is_point, widened, found)
        spend(found.size)
        found = np.asarray(log_weight + found)
        return np.fmax(found, -np.inf, out=found)

    @cached_property
    def _slices(self) -> SliceIntegrals:
        def given(point: Values) -> Component:
            log_weight, prior = self._prior(point)
            return Component(
                floats(log_weight),
                partial(bulk_on, self.link, prior),
                lambda more, u: self._log_prior((log_weight + more, prior), u),
            )

        return SliceIntegrals(
            self.lattice, given, self.log_factors, -np.inf if self.own_data else LOG_REMOTE
        )

    def at(self, u: Array) -> tuple[Array, Array]:
        """log c for each coordinate and column, and the relative error of the outer rule."""
        lattice = self.lattice
        size = max(1, VALUES_AT_ONCE // max(NODES_IN_A_BLOCK, self.log_factors[0].size))
        found = np.empty((2, len(u), len(self.members)))
        for some in np.array_split(np.argsort(u), -(-len(u) // size)):
            importance = partial(self._importance_at, u[some], np.delete(u, some))
            if self.population.equals == lattice.inner.name:
                by_slice = lattice.log_densities(u[some])[..., None]
            else:
                by_slice = self._slices.at(u[some], importance)
            terms = np.exp(by_slice - (total := log_sum(by_slice)))
            error = 0 * total if lattice.outer.is_table else error_of(terms)
            # More slices cannot mend a sum that the lattice's ends cut short. The mass that they
            # leave out is known to be small, from the lattice's sum for the whole component.
            error = np.where(error < 2 * (terms[0] + terms[-1]), 0.0, error)
            found[:, some] = total, np.nan_to_num(error)
        return found[0], found[1]

    def _importance_at(self, u: Array, others: Array, logs: Array) -> Array:
        """How much an error counts at each coordinate, given log c: little, far out in a tail.

        It spreads over a panel of the table, so it counts as much as a bound on that panel's mass.
        There is no bound for a panel that also has some of the `others`, at which c is not known.
        """
        edges = self._bulk[0] + self._bulk[1] * np.sinh(WIDEST_PANELS)
        margin = 1e-9 * np.diff(edges)
        found = np.full(len(u), LEAST_IMPORTANCE)
        for low, high in zip(edges[:-1] - margin, edges[1:] + margin, strict=True):
            if np.any(some := (low <= u) & (u <= high)):
                places = np.vstack([u[some, None] + 0 * self._peak, np.clip(self._peak, low, high)])
                log_likelihood = np.max(self._log_likelihood(places) + 0 * places, axis=0)
                mass = np.exp(np.max(logs[some] + log_likelihood)) * (high - low)
                is_known = mass >= 0 and not np.any((low <= others) & (others <= high))
                found[some] = np.maximum(found[some], min(mass / TAIL, 1) if is_known else 1)
        return found

    @cached_property
    def _peak(self) -> Array:
        """The coordinate at which each column's likelihood is highest; 0 if it has none."""
        if not (self.own_data and (own := self.population.data)):
            return np.zeros(len(self.members))
        return own.link.convert(own.peaks.centre[0, self.members], self.link)

    def _log_likelihood(self, u: Array) -> Array:
        """The log-likelihood that each column will be multiplied by, on the last axis."""
        if not (self.own_data and (own := self.population.data)):
            return floats(0.0)
        return own.likelihood(self.members).log_likelihood(self.link.inside(u))

    def _importance(self, table: ChebyshevTable) -> Array:
        """How much each panel's error counts, from a bound on its share of each column's mass."""
        nodes, logs = table.nodes[..., None], table.logs
        if self.own_data and self.population.data:
            at_peak = np.clip(self._peak, nodes[0], nodes[-1])
            there = table.at(at_peak, np.arange(len(self.members)))
            logs = np.concatenate([logs, there[None]])
            places = np.concatenate([nodes + 0 * at_peak, at_peak[None]])
            logs = np.fmax(logs + self._log_likelihood(places), -np.inf)
        masses = logs.max(axis=0) + np.log(nodes[-1] - nodes[0])
        return floats(np.minimum(np.exp(masses - masses.max(axis=0) + self.log_masses) / TAIL, 1))

    def table(self, log_c: Callable[[Array], tuple[Array, Array]]) -> tuple[ChebyshevTable, Array]:
        """The table of log c, and each panel's error from the outer rule, as far as it matters.

        `log_c` is like `at`.
        """
        table = tabulated(log_c, *self._bulk, self._importance, self._log_likelihood, TOLERANCE / 4)
        return table, np.max(table.noise * self._importance(table), axis=1)


@dataclass(frozen=True)
class AveragedPriors:
    """A table of log c in a link's coordinate, with a column for each of some groups."""

    table: ChebyshevTable
    averaging: Averaging

    @classmethod
    def of(cls, averaging_on: Callable[[Lattice], Averaging], lattice: Lattice) -> "AveragedPriors":
        """The table, with each panel from the first refinement of the lattice that suffices."""
        first = averaging = averaging_on(lattice)
        known: dict[float, Array] = {}

        def log_c(u: Array) -> tuple[Array, Array]:
            if new := [x for x in dict.fromkeys(u.tolist()) if x not in known]:
                known.update(zip(new, np.stack(averaging.at(floats(new)), axis=1), strict=True))
            logs, errors = np.stack([known[x] for x in u.tolist()], axis=1)
            return logs, errors

        while True:
            table, noise = first.table(log_c)
            is_rough = ~(noise < MOST_NOISE)
            if not is_rough.any():
                return cls(table, averaging)
            require(not averaging.lattice.is_finest, INEXACT, Inexact)
            averaging = averaging_on(averaging.lattice.finer)
            for low, high in np.sort(table.nodes, axis=0)[[0, -1]].T[is_rough]:
                known = {x: values for x, values in known.items() if not low <= x <= high}
