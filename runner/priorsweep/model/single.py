"""A belief about one parameter."""

from dataclasses import dataclass, replace

import numpy as np

from priorsweep.arrays import Array, Mask, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.foreign import adopt, native
from priorsweep.distributions.mixture import components
from priorsweep.distributions.truncated import Truncated, cut
from priorsweep.errors import Unavailable
from priorsweep.formulas.tree import Call, Known, Node
from priorsweep.model.belief import Belief, Likelihoods, average
from priorsweep.model.events import normalised, region_of
from priorsweep.model.family import Family
from priorsweep.model.formula_likelihood import FormulaLikelihood
from priorsweep.model.guide import typical
from priorsweep.model.predictive import compound
from priorsweep.model.update import Update, is_conjugate, update

IMPROPER_PRIOR = (
    "the prior is improper, so it has no distribution before the data. Give a proper prior, or "
    "data."
)


def restrict(prior: Distribution, region: Node) -> tuple[Distribution, Array]:
    """A prior cut to a region of its parameter. A single point needs no mass."""
    region = normalised(region)
    if (
        isinstance(region, Call)
        and region.function == "=="
        and isinstance(value := region.arguments[1], Known)
    ):
        return Atoms.point(value.value), floats(0.0)
    return cut(prior, region_of(region))


@dataclass(frozen=True, eq=False)
class Single(Belief):
    """With several likelihoods, the parameter is shared by several samples."""

    name: str
    prior: Distribution
    conjugate: bool
    likelihoods: tuple[Family, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def prior_is_proper(self) -> Mask | bool:
        return self.prior.proper

    @property
    def is_point(self) -> bool:  # type: ignore[override]
        return isinstance(self.prior, Atoms) and len(self.prior.values) == 1

    @cached_property
    def _updates(self) -> list[Update]:
        updates: list[Update] = []
        for likelihood in self.likelihoods:
            updates.append(
                update(
                    updates[-1].posterior() if updates else self.prior, likelihood, self.conjugate
                )
            )
        return updates

    @cached_property
    def log_marginal(self) -> Array:
        if self.is_point and len(self.likelihoods) > 1:
            return floats(
                sum(update(self.prior, one, False).log_evidence() for one in self.likelihoods)
            )
        first, *rest = [step.log_evidence() for step in self._updates] or [floats(0.0)]
        return floats(sum(rest, first))

    def updated(self, likelihoods: Likelihoods) -> Belief:
        return average(
            [
                (w, replace(self, prior=part, likelihoods=tuple(likelihoods.values())))
                for w, part in components(self.prior)
            ]
        )

    def within(self, region: Node) -> tuple[Belief, Array]:
        prior, log_mass = restrict(self.prior, region)
        return replace(self, prior=prior), log_mass

    def marginal(self, name: str) -> Distribution:
        found = self._updates[-1].posterior() if self.likelihoods else self.prior
        if found is self.prior and not np.all(found.proper):
            raise Unavailable(IMPROPER_PRIOR)
        return found

    def stated(self, name: str) -> Distribution:
        return self.prior

    @property
    def may_be_refuted(self) -> bool:
        return isinstance(self.prior, Atoms) or any(
            isinstance(one, FormulaLikelihood) for one in self.likelihoods
        )

    def predictive(self, future: Family) -> Distribution:
        over = self.marginal(self.name)
        if isinstance(over, Atoms) and len(over.values) == 1:
            return adopt(future.sampling(over.values[0] + over.log_weights[0]))
        exact = self.conjugate and is_conjugate(over)
        if (
            exact
            and not isinstance(over, Truncated)
            and (named := future.predictive(native(over))) is not None
        ):
            return adopt(named)
        centre, width = over.bulk()[0]
        return compound(
            future,
            [(centre if over.discrete else typical(over), width)],
            over.expect,
            lambda f: over.log_chance(lambda line, u: line.chances_along(f, u)[0]),
            lambda outcome: (
                update(over, future.seen(outcome), self.conjugate).log_evidence()
                + np.where(future.informative | (outcome == 0), 0.0, -np.inf)
            ),
            exact or over.discrete,
        )

    def anchor(self) -> Array | None:
        if self.is_point:
            return self.prior.mean()
        return self.marginal(self.name).bulk()[0][0] if self._has_formula else None

    @property
    def _has_formula(self) -> bool:
        return self.conjugate and is_conjugate(self.prior) and bool(self.likelihoods)

    def evidence_over(self, x: Array) -> tuple[Array, Array] | None:
        if self.is_point:
            there, here = (
                floats(sum(one.log_likelihood(at) for one in self.likelihoods))
                for at in (self.prior.mean(), x)
            )
            return floats(there - here), np.where(
                self.prior.mean() == x, 0.0, abs(there) + abs(here)
            )
        if not self._has_formula:
            return None
        before, after = (
            d.extended_logpdf(x) if isinstance(d, Truncated) else d.logpdf(x)
            for d in (self.prior, self.marginal(self.name))
        )
        return before - after, abs(before) + abs(after)
