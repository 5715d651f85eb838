"""The highest or the lowest of independent groups, which lie on a distribution's last axis."""

from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, Shape, floats, pick
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Bulk, Distribution
from priorsweep.distributions.density import ClosedForm
from priorsweep.distributions.mixture import components, mix, weighted_log_sum
from priorsweep.errors import Unavailable
from priorsweep.hierarchy.ranks.counting import of_others
from priorsweep.hierarchy.ranks.independent import LOG_ALLOWED
from priorsweep.numerics.allowance import Allowance
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import log1mexp, log_difference, log_sum


def _widened(link: Link) -> Link:
    """The link, with an axis for the groups."""
    parts = (link.low, link.high, link.origin)
    return Link(*(np.expand_dims(x, -1) if np.ndim(x) else x for x in parts))


@dataclass(frozen=True, eq=False)
class IndependentExtreme(ClosedForm):
    """The highest or the lowest of `count` groups. The highest is below x when all of them are.

    Its density is that of its continuous part. `distribution` adds any point masses.
    """

    groups: Distribution
    count: int
    is_highest: bool
    noise = 1e-10

    def _each(self, values: Numbers) -> Array:
        shape = np.broadcast_shapes(np.shape(values), self.groups.shape, (self.count,))
        return floats(np.broadcast_to(values, shape))

    @cached_property
    def shape(self) -> Shape:
        return self.groups.shape[:-1]

    def support(self) -> tuple[Numbers, Numbers]:
        choose = np.max if self.is_highest else np.min
        low, high = (choose(self._each(end), axis=-1) for end in self.groups.support())
        return low, high

    def ends(self) -> tuple[Numbers, Numbers]:
        low, high = map(self._each, self.groups.ends())
        return low.min(axis=-1), high.max(axis=-1)

    def bulk(self) -> Bulk:
        """The peaks of the groups that are furthest out: by their centres, and by their tails."""
        way, found = 1 if self.is_highest else -1, []
        for peak in self.groups.bulk():
            centre, width = (np.moveaxis(self._each(x), -1, 0) for x in peak)
            for widths in (0, 4):
                best = np.argmax(np.fmax(way * centre + widths * width, -np.inf), axis=0)
                found.append((pick(centre, best), pick(width, best)))
        return found

    @cached_property
    def cuts(self) -> list[Array]:  # type: ignore[override]
        low, high = self.ends()
        every = [x for cut in (*self.groups.cuts, *self.groups.support()) for x in self._rows(cut)]
        return [x for x in every if np.any((low < x) & (x < high))]

    def _rows(self, values: Numbers) -> Array:
        """The groups' values as rows, without repeats."""
        return floats(np.unique(np.moveaxis(self._each(values), -1, 0), axis=0))

    def _behind(self, link: Link, u: Array) -> Array:
        """The log chance that each group is behind the coordinate u."""
        tails = self.groups.link_tails(_widened(link), np.expand_dims(u, -1))
        return self._each(tails[not self.is_highest])

    def link_tails(self, link: Link, u: Array) -> tuple[Array, Array]:
        with Allowance(LOG_ALLOWED).granted() as allowance:
            every = self._behind(link, u).sum(axis=-1)
        if np.any(np.minimum(every, log1mexp(every)) < allowance.log_used - np.log(self.promise)):
            every = self._behind(link, u).sum(axis=-1)  # a far tail needs digits of its own
        return (every, log1mexp(every)) if self.is_highest else (log1mexp(every), every)

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        return self.link_tails(Link(), floats(x))

    def link_logpdf(self, link: Link, u: Array) -> Array:
        own = weighted_log_sum(
            (w, part.link_logpdf(_widened(link), np.expand_dims(u, -1)))
            for w, part in components(self.groups)
            if not part.discrete
        )
        with Allowance(LOG_ALLOWED).granted():
            others = of_others(self._behind(link, u))
        return log_sum(np.moveaxis(own + others, -1, 0))

    def logpdf(self, x: Numbers) -> Array:
        return self.link_logpdf(Link(), floats(x))

    def distribution(self) -> Distribution:
        """The whole distribution, with a point mass wherever some group has one."""
        parts = [part for _, part in components(self.groups)]
        if any(part.discrete and not isinstance(part, Atoms) for part in parts):
            raise Unavailable("the extreme of counts is not covered. Ask for that of a parameter.")
        if not (atoms := [part for part in parts if isinstance(part, Atoms)]):
            return self
        values = np.sort(np.concatenate([self._rows(x) for a in atoms for x in a.values]), axis=0)
        x = values[..., None]
        behind = self._each(self.groups.log_tails(x)[not self.is_highest])
        at = self._each(self.groups.log_atom(x))
        reached = behind if self.is_highest else np.logaddexp(behind, at)
        passed = log_difference(behind, np.minimum(at, behind)) if self.is_highest else behind
        logs = log_difference(reached.sum(axis=-1), passed.sum(axis=-1))
        logs[1:][values[1:] == values[:-1]] = -np.inf
        log_mass = log_sum(logs)
        masses = Atoms(values, logs - log_mass)
        if len(atoms) == len(parts):
            return masses
        log_rest = log1mexp(np.minimum(log_mass, 0))
        return mix(
            [(log_mass, masses), (log_rest, _BesideAtoms(self, Atoms(values, logs), log_rest))]
        )


@dataclass(frozen=True, eq=False)
class _BesideAtoms(ClosedForm):
    """What is left of an extreme without its `atoms`, whose weights are their own probabilities."""

    extreme: IndependentExtreme
    atoms: Atoms
    log_rest: Array
    noise = 1e-10

    @property
    def needless(self) -> Mask:  # type: ignore[override]
        return np.asarray(self.log_rest < np.log(1e-12))

    @property
    def cuts(self) -> list[Array]:  # type: ignore[override]
        return [*self.extreme.cuts, *self.atoms.values]

    def support(self) -> tuple[Numbers, Numbers]:
        return self.extreme.ends()

    def bulk(self) -> Bulk:
        return self.extreme.bulk()

    def link_logpdf(self, link: Link, u: Array) -> Array:
        return self.extreme.link_logpdf(link, u) - self.log_rest

    def logpdf(self, x: Numbers) -> Array:
        return self.extreme.logpdf(x) - self.log_rest

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        log_mass = log_sum(self.atoms.log_weights)
        taken = Atoms(self.atoms.values, self.atoms.log_weights - log_mass).log_tails(x)
        below, above = (
            log_difference(whole, np.fmin(np.fmax(part + log_mass, -np.inf), whole)) - self.log_rest
            for whole, part in zip(self.extreme.log_tails(x), taken, strict=True)
        )
        return np.minimum(below, 0), np.minimum(above, 0)
