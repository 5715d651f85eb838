"""Hypotheses against each other: Bayes factors, probabilities and the averaged belief."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from priorsweep.analysis.scene import Scene
from priorsweep.arrays import Array, Mask, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.base import Chances
from priorsweep.distributions.mixture import has_atoms, weighted_log_sum
from priorsweep.distributions.region import Region, Signs
from priorsweep.errors import Unavailable, listed, located
from priorsweep.formulas.evaluate import evaluate_at
from priorsweep.formulas.tree import Call, Name, Node, call, comparisons_in, names_in
from priorsweep.model.belief import Belief, average, posterior_weights, relative_evidence
from priorsweep.model.events import holds_where, normalised, region_of, thresholds_of
from priorsweep.model.summary import Hypothesis
from priorsweep.numerics.logs import LOG_HALF
from priorsweep.plan.priors import log_shares


def proper(belief: Belief, whose: str) -> Belief:
    if not np.all(belief.prior_is_proper):
        raise Unavailable(
            f"{whose} has an improper prior, so it has no marginal likelihood and no Bayes "
            "factor. Give it a proper prior."
        )
    return belief


@dataclass(frozen=True, eq=False)
class Contender:
    """A hypothesis, as summary functions see it."""

    scene: Scene
    name: str

    @property
    def belief(self) -> Belief:
        return proper(self.scene.posterior(self.name), f"the hypothesis {self.name}")

    def log_marginal(self) -> Array:
        return self.belief.log_marginal

    def log_bf(self, other: Hypothesis) -> Array:
        mine, theirs = relative_evidence([self.belief, Contender(self.scene, other.name).belief])
        return mine - theirs

    def log_p_value(self) -> Array:
        plan, prior = self.scene.plan, self.scene.prior(self.name)
        fixed = prior.names if prior.is_point else plan.hypotheses[self.name].fixed
        if plan.arms or not fixed or plan.model.family is None:
            raise Unavailable(
                f"a p-value needs a point hypothesis (such as {plan.parameters[0]} == 0.5), one "
                "sample and a named likelihood."
            )
        data, own_names = (
            self.scene.families[None],
            dict(zip(plan.parameters, plan.model.family.parameters, strict=True)),
        )
        if not np.any(data.informative):
            return floats(0.0)
        log_p = data.log_p_value(**{own_names[name]: prior.marginal(name).mean() for name in fixed})
        return np.where(data.informative, log_p, 0.0)


@dataclass(frozen=True, eq=False)
class Weighing:
    scene: Scene

    @cached_property
    def _regions(self) -> list[Node]:
        """The regions, if all the hypotheses cut the spec's own prior, in one parameter."""
        plan = self.scene.plan
        if not plan.has_own_prior or any(
            h.prior or h.formula or not h.region for h in plan.hypotheses.values()
        ):
            return []
        regions = [
            normalised(region) for h in plan.hypotheses.values() if (region := self.scene.region(h))
        ]
        return (
            regions
            if len({name for region in regions for name in names_in(region)})
            == (2 if plan.arms else 1)
            else []
        )

    @cached_property
    def splits_prior(self) -> Mask:
        """Whether the regions share out the spec's prior, each with some of it."""
        if not self._regions or self.scene.plan.states_probabilities:
            return np.asarray(False)
        prior = self.scene.prior(None)
        if self.scene.plan.arms:
            return self._splits_arms(prior)
        (name,) = names_in(self._regions[0])
        comparisons = list(
            dict.fromkeys(c for region in self._regions for c in comparisons_in(region))
        )

        def not_once(signs: Signs) -> Mask:
            return np.asarray(
                sum(1 * holds_where(region, comparisons, signs) for region in self._regions) != 1
            )

        whole = prior.stated(name)
        splits = whole.log_mass(Region.where(not_once, thresholds_of(comparisons))) == -np.inf
        return np.asarray(
            reduce(
                np.logical_and,
                (whole.log_mass(region_of(r)) > -np.inf for r in self._regions),
                splits,
            )
        )

    def _splits_arms(self, prior: Belief) -> Mask:
        first, second = names_in(self._regions[0])
        below, equal, above = (
            sum(evaluate_at(r, {first: floats(side), second: floats(0)}) for r in self._regions)
            for side in (-1, 0, 1)
        )
        shares = any(
            isinstance(region, Call) and region.function == "==" for region in self._regions
        )
        if below != 1 or above != 1 or shares:
            return np.asarray(False)
        if equal == 1 or not all(has_atoms(prior.stated(arm)) for arm in (first, second)):
            return np.asarray(True)
        # A tie is in no region or in two, and point masses can give it some of the prior.
        tie = prior.chances(call("==", Name(first), Name(second)))
        return np.asarray(tie.log_true == -np.inf)

    @cached_property
    def _log_priors(self) -> list[Array]:
        """Where the regions do not split the prior."""
        hypotheses = self.scene.plan.hypotheses
        if self.scene.plan.states_probabilities:
            with located(("hypotheses",)):
                return log_shares(
                    [
                        h.probability.at(self.scene.values)
                        for h in hypotheses.values()
                        if h.probability
                    ],
                    "probabilities",
                )
        if len(hypotheses) != 2:
            raise Unavailable(
                f"this needs the prior probabilities of {listed(hypotheses, 'and')}. Give each "
                "hypothesis a probability, or use a Bayes factor or given=, which need none."
            )
        return [floats(LOG_HALF)] * 2

    def check(self) -> None:
        if self.scene.plan.states_probabilities:
            _ = self._log_priors

    def _beliefs(self) -> list[Belief]:
        return [Contender(self.scene, name).belief for name in self.scene.plan.hypotheses]

    @cached_property
    def log_probabilities(self) -> list[Array]:
        splits = self.splits_prior
        if not splits.all():
            weighed = posterior_weights(self._log_priors, self._beliefs())
            if not splits.any():
                return weighed
        whole = self.scene.posterior(None)
        masses = [
            whole.chances(region).log_true
            if self.scene.plan.arms
            else whole.marginal(names_in(region)[0]).chances(region_of(region)).log_true
            for region in self._regions
        ]
        return (
            masses
            if splits.all()
            else [np.where(splits, *pair) for pair in zip(masses, weighed, strict=True)]
        )

    def chances(self, event: Node) -> Chances:
        """Of a hypothesis, or of several joined by or."""
        names = list(self.scene.plan.hypotheses)
        truths = [
            evaluate_at(event, {other: floats(other == name) for other in names}) for name in names
        ]
        return Chances(
            *(
                weighted_log_sum(
                    (np.log(floats(truth == side)), p)
                    for truth, p in zip(truths, self.log_probabilities, strict=True)
                )
                for side in (1, 0)
            )
        )

    @cached_property
    def estimate(self) -> Belief:
        """What a parameter means without given=."""
        plan = self.scene.plan
        if not plan.averages:
            return self.scene.posterior(None)
        if len(plan.hypotheses) == 1:
            return self.scene.posterior(next(iter(plan.hypotheses)))
        return average(list(zip(self._log_priors, self._beliefs(), strict=True)))
