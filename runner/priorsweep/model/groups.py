"""Groups that draw their parameters from one prior, and their evidence at any hyperparameters."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from priorsweep.arrays import Array, Index, Mask, Shape, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution, flat_bulk, limits_on, on_link
from priorsweep.distributions.numerical import Numerical, OnScale
from priorsweep.model.family import Family
from priorsweep.model.formula_likelihood import formula_of
from priorsweep.model.joint import Joint, Values
from priorsweep.model.one_parameter import OneParameter
from priorsweep.model.peak_search import searched
from priorsweep.model.support import may_jump
from priorsweep.model.update import is_conjugate
from priorsweep.numerics.batches import flat, spend
from priorsweep.numerics.bulk import FlatBulk, find_peaks
from priorsweep.numerics.link import Link
from priorsweep.numerics.trapezoid import climbed, log_integrals, nodes_for

PAIRS_AT_ONCE = {True: 2**16, False: 2**11}
"""Of a group and a value of the hyperparameters, by whether their evidence has a formula."""
POINT = 1e-11  # a prior narrower than this share of its place is a point, to doubles
POINT_AT_ZERO = 1e-25


@dataclass(frozen=True, eq=False)
class Groups:
    """The hyperparameters' values and the groups' numbers may be any arrays that broadcast."""

    prior: Callable[[Values, Index], Joint]
    likelihood: Callable[[Index], Family]
    hyperparameters: tuple[str, ...]
    """Those that the prior uses."""
    kinds: Index
    """For each group, the first that has the same data and the same prior."""
    has_own_priors: bool = False

    def components(self, point: Values, group: Index) -> list[tuple[Array, OneParameter]]:
        parts = self.prior(point, group).prior_parts()
        return [(w, leaf) for w, leaf in parts if isinstance(leaf, OneParameter)]

    @cached_property
    def _distinct(self) -> tuple[Index, Index]:
        return np.unique(self.kinds, return_counts=True)

    def log_likelihood(self, point: Values, count: int) -> Array:
        """Of all the groups together, at rows of `count` values."""
        groups, repeats = self._distinct
        total = np.zeros(count)
        for rows, columns, logs in self._blocks(point, count, groups):
            total[rows] += reduce(np.logaddexp, logs) @ repeats[columns]
        return total

    def log_evidences(self, point: Values, count: int, groups: Index) -> Array:
        """By component, with its weight; then by value and by group."""
        found = None
        for rows, columns, logs in self._blocks(point, count, groups):
            found = np.empty((len(logs), count, len(groups))) if found is None else found
            found[:, rows, columns] = logs
        assert found is not None
        return found

    def _blocks(
        self, point: Values, count: int, groups: Index
    ) -> Iterator[tuple[slice, slice, list[Array]]]:
        first = {name: x[:1, None] for name, x in point.items()}
        size = PAIRS_AT_ONCE[all(_has_formula(p) for _, p in self.components(first, groups[:1]))]
        width = min(len(groups), size // 8)
        for columns in (slice(i, i + width) for i in range(0, len(groups), width)):
            for rows in (slice(i, i + size // width) for i in range(0, count, size // width)):
                some = {name: x[rows, None] for name, x in point.items()}
                shape = len(range(count)[rows]), len(groups[columns])
                yield rows, columns, self._evidences(some, groups[columns], shape)

    def _evidences(self, point: Values, groups: Index, shape: Shape) -> list[Array]:
        data, logs = self.likelihood(groups), []
        spend(shape[0] * shape[1])
        for index, (log_weight, leaf) in enumerate(self.components(point, groups)):
            centre, width = leaf.prior.bulk()[0]
            is_point = (width < POINT * abs(centre) + POINT_AT_ZERO) & is_point_like(leaf.prior)
            if np.all(is_point) or not np.any(data.informative):
                log = floats(0.0)
            elif _has_formula(leaf) or len(leaf.prior.bulk()) > 1 or not self._is_smooth:
                log = leaf.updated({None: data}).log_evidence
            else:
                log = self._integrated(index, leaf.prior, point, groups, shape, ~is_point)
            if np.any(is_point):
                log = np.where(
                    is_point,
                    data.log_likelihood(leaf.prior.link.inside(leaf.prior.link.coordinate(centre))),
                    log,
                )
            log = np.where(data.informative, np.fmax(log, -np.inf), 0.0)
            logs.append(np.broadcast_to(log_weight + log, shape))
        return logs

    @cached_property
    def link(self) -> Link:
        """That of the likelihood's range. A formula has the whole line."""
        (ends,) = self.likelihood(self.kinds[:1]).parameters.values()
        return Link(*ends)

    @cached_property
    def _is_smooth(self) -> bool:
        """Whether every likelihood has one peak at most, and no jump."""
        data = self.likelihood(self._distinct[0])
        if (formula := formula_of(data)) is None:
            return not may_jump(data)
        whole = (-np.inf, np.inf)
        level = Numerical(lambda _, u: -np.log1p(u * u), whole, whole, [(floats(0.0), floats(1.0))])
        curve = Numerical(lambda _, u: data.log_likelihood(u), whole, whole, level.rough_bulk)
        return len(searched(curve, formula, level, is_integrated=False).cuts) <= 1

    @cached_property
    def peaks(self) -> FlatBulk:
        """Of each group's likelihood, as coordinates under `link`."""
        groups, link = self._distinct[0], self.link

        def log_f(u: Array, index: Index) -> Array:
            return self.likelihood(groups[index]).log_likelihood(link.inside(u)) + 0 * u

        low, high = (
            flat(link.coordinate(link.inside(side * link.reach())), groups.shape)
            for side in (-1, 1)
        )
        near = flat_bulk(link, [(link.position(0.0), floats(1.0))], groups.shape)
        return find_peaks(log_f, low, high, near, nodes=41, most=1)[0].of(
            np.searchsorted(groups, self.kinds)
        )

    def _integrated(
        self,
        index: int,
        prior: Distribution,
        point: Values,
        groups: Index,
        shape: Shape,
        wanted: Mask,
    ) -> Array:
        """The evidence of each pair under one component, in the coordinate of its support."""
        row, column = np.indices(shape).reshape(2, -1)

        def log_f(u: Array, pair: Index) -> Array:
            some, group = {n: x[row[pair], 0] for n, x in point.items()}, groups[column[pair]]
            own = self.components(some, group)[index][1].prior
            link = Link(*own.support())
            spend(u.size)
            return own.link_logpdf(link, u) + self.likelihood(group).log_likelihood(link.inside(u))

        link, peaks = Link(*prior.support()), self.peaks.of(groups)
        width = peaks.scale[0] * np.exp(self.link.log_jacobian(peaks.centre[0]))
        bulk = [bulk_on(link, prior), on_link(link, self.link.inside(peaks.centre[0]), width)]
        centres, widths = (floats([flat(peak[part], shape) for peak in bulk]) for part in (0, 1))
        precision = widths**-2.0
        # A likelihood that only levels off towards an end has no peak to start from.
        precision[1] *= flat(self.link.curved, shape) * abs(centres[1]) < 30
        start = np.sum(centres * precision, axis=0) / precision.sum(axis=0)
        low, high = (flat(end, shape) for end in limits_on(link, *prior.support()))
        found = climbed(log_f, start, precision.sum(axis=0) ** -0.5, low, high)
        nodes = nodes_for(
            log_f, found, FlatBulk(centres, widths), low, high, flat(wanted, shape) > 0
        )
        return log_integrals(nodes, len(row)).reshape(shape)


def bulk_on(link: Link, prior: Distribution) -> tuple[Array, Array]:
    """Its centre and width as coordinates, however wide a prior on that very scale may be."""
    if isinstance(prior, OnScale) and np.all(
        (link.low == prior.scale.low) & (link.high == prior.scale.high)
    ):
        return prior.base.bulk()[0]
    return on_link(link, *prior.bulk()[0])


def is_point_like(prior: Distribution) -> Mask | bool:
    """Whether a narrow bulk means a narrow prior, and not one that is piled against an end."""
    if isinstance(prior, Atoms):
        return False
    return np.asarray(bulk_on(prior.link, prior)[1] < 1e-3)


def _has_formula(leaf: OneParameter) -> bool:
    return isinstance(leaf.prior, Atoms) or (leaf.conjugate and is_conjugate(leaf.prior))


def kinds_of(statistics: Sequence[Array], count: int) -> Index:
    """For each group, the first with the same statistics."""
    if not statistics:
        return np.arange(count)
    _, first, kind = np.unique(floats(statistics), axis=1, return_index=True, return_inverse=True)
    return np.asarray(first[kind.ravel()])
