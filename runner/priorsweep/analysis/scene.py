"""One analysis over a block of cells: its numbers, data, priors and hypotheses, made on demand."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from priorsweep.analysis.vetting import vet
from priorsweep.arrays import Array, Index, floats, leading, shape_of
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.errors import SpecError, Unavailable, located, require
from priorsweep.formulas.tree import Known, Node, is_call, names_in, walk
from priorsweep.model.arms import Arms
from priorsweep.model.belief import Belief, Likelihoods
from priorsweep.model.family import Family
from priorsweep.model.formula_likelihood import FormulaLikelihood
from priorsweep.model.joint import Joint
from priorsweep.model.single import Single
from priorsweep.plan.expressions import Expression
from priorsweep.plan.hypotheses import HypothesisPlan
from priorsweep.plan.plan import Plan
from priorsweep.plan.priors import PriorPlan, Space

PROBES = (1e-9, 1e-3, 0.1, 0.3, 0.5, 0.7, 0.9, 1 - 1e-3, 1 - 1e-9)


@dataclass(frozen=True, eq=False)
class Scene:
    """`unit` and the variables broadcast together. Any left out take their `[values]` entry."""

    plan: Plan
    unit: Index
    prior_index: int
    variables: Mapping[str, Array]
    sees_data: bool = True
    more: Family | None = None
    """Imagined future data, pooled with the real."""
    _priors: dict[str | None, Belief] = field(default_factory=dict)
    _posteriors: dict[str | None, Belief] = field(default_factory=dict, init=False)

    @cached_property
    def values(self) -> dict[str, Array]:
        values = dict(self.variables)
        if self.plan.steps is not None:
            values["step"] = floats(self.plan.steps[self.unit])
        for name, expression in self.plan.values.items():
            if name not in values:
                values[name] = expression.at(values)
        return values

    def before(self) -> "Scene":
        return replace(self, sees_data=False, more=None)

    def after(self, more: Family) -> "Scene":
        return replace(self, more=more)

    def baseline(self) -> "Scene":
        last = self.plan.last_units
        return Scene(self.plan, last[np.searchsorted(last, self.unit)], 0, {}, self.sees_data)

    @cached_property
    def families(self) -> dict[str | None, Family]:
        """The likelihood of each sample; none if the likelihood is a formula."""
        family = self.plan.model.family
        if family is None:
            return {}
        model = {
            name: setting.at(self.values) for name, setting in self.plan.model.settings.items()
        }
        found = {
            arm: sample.likelihood(family, model, self.values, self.unit)
            for arm, sample in self.plan.samples.items()
        }
        if not self.sees_data:
            found = {arm: data.unseen() for arm, data in found.items()}
        return {None: found[None].pooled(self.more)} if self.more else found

    def likelihoods(self, hypothesis: str | None) -> Likelihoods:
        if self.plan.model.family:
            return self.families
        own = self.plan.hypotheses[hypothesis] if hypothesis else None
        formula = (own.formula if own else None) or self.plan.formula
        if formula is None:
            raise Unavailable(
                "each hypothesis has a likelihood of its own, so this needs given=NAME."
            )
        names = own.parameters if own and not self.plan.arms else self.plan.parameters
        return {arm: self._formula_likelihood(arm, formula, names) for arm in self.plan.samples}

    def _formula_likelihood(
        self, arm: str | None, formula: Expression, names: tuple[str, ...]
    ) -> Family:
        rows, repeats = self.plan.samples[arm].rows(self.values, self.unit)
        bound = formula.bound(self.values, [*names, *rows])
        return FormulaLikelihood(
            formula=bound,
            names=names,
            rows=rows,
            repeats=repeats if self.sees_data else repeats[:0],
        )

    def space(self, names: tuple[str, ...], arm: str | None = None) -> Space:
        likelihood = self.families.get(arm) or next(iter(self.families.values()), None)
        return Space(names, likelihood, self.plan.model.conjugate is not None)

    @property
    def prior_plan(self) -> PriorPlan | None:
        return list(self.plan.priors.values())[self.prior_index] if self.plan.priors else None

    def prior(self, hypothesis: str | None) -> Belief:
        """Of a hypothesis, or under None the spec's own."""
        if hypothesis not in self._priors:
            if hypothesis is None:
                self._priors[None] = self._uncut(self.prior_plan, self.plan.parameters)
            else:
                with located(self.plan.hypotheses[hypothesis].key):
                    self._priors[hypothesis] = self._cut(self.plan.hypotheses[hypothesis])
        return self._priors[hypothesis]

    def _uncut(
        self, prior: PriorPlan | None, names: tuple[str, ...], shared: tuple[str, ...] = ()
    ) -> Belief:
        plan = self.plan
        common = prior.belief(self.values, self.space(names)) if prior else None
        if not plan.arms:
            assert common is not None
            return common
        own = {
            arm: p.belief(self.values, self.space(names, arm))
            for arm, p in plan.arm_priors.items()
            if arm not in shared
        }
        if common is None and len(own) < len(plan.arms):
            raise SpecError("every arm needs a prior: its own, or the spec's.")
        return Arms({arm: own.get(arm) or common for arm in plan.arms})  # type: ignore[misc]

    def region(self, hypothesis: HypothesisPlan) -> Node | None:
        return (
            hypothesis.region.bound(self.values, hypothesis.parameters)
            if hypothesis.region
            else None
        )

    def _cut(self, hypothesis: HypothesisPlan) -> Belief:
        plan, region = self.plan, self.region(hypothesis)
        names = plan.parameters if plan.arms else hypothesis.parameters
        shared = tuple(names_in(region)) if plan.arms and region and is_call(region, "==") else ()
        if hypothesis.prior or shared:
            whole = self._uncut(hypothesis.prior or self.prior_plan, names, shared)
        elif hypothesis.needs_prior and (plan.priors or plan.arms):
            whole = self.prior(None)
        else:  # a point replaces whatever stands here
            point = Atoms.point(0.0)
            whole = (
                Joint(dict.fromkeys(names, point))
                if len(names) > 1
                else Single(names[0], point, plan.model.conjugate is not None)
            )
        if region is None:
            return whole
        _require_limits(region)
        belief, log_mass = whole.within(region)
        remedy = "Check the limits against the range of the prior."
        if "==" in (hypothesis.where or ""):
            remedy = "For several points, give it a prior that is a mixture of points."
        require(
            log_mass > -np.inf, f'its region, "{hypothesis.where}", has no prior mass. {remedy}'
        )
        for name in hypothesis.fixed if plan.model.family else ():
            assert plan.model.family is not None
            low, high = list(plan.model.family.parameters.values())[names.index(name)]
            x = belief.marginal(name).mean()
            require(
                (x >= low) & (x <= high) & np.isfinite(x),
                f"{name} lies between {low:g} and {high:g}, so it cannot be {{x}}.",
                x=x,
            )
        return belief

    def posterior(self, hypothesis: str | None) -> Belief:
        if hypothesis not in self._posteriors:
            prior, likelihoods = self.prior(hypothesis), self.likelihoods(hypothesis)
            own = self.plan.hypotheses[hypothesis].formula if hypothesis else None
            if formula := own or self.plan.formula:
                with located(formula.key):
                    _probe_formula(prior, likelihoods)
            self._posteriors[hypothesis] = posterior = prior.updated(likelihoods)
            if not (origin := self.plan.model.origins[-1]).is_built_in and self.more is None:
                with located(("family",), named=False):
                    vet(posterior, origin)
        return self._posteriors[hypothesis]

    def check(self) -> None:
        """Refuse impossible data, priors and regions, whether or not a summary asks for them."""
        if self.plan.has_own_prior:
            self.posterior(None)
        beliefs = [self.posterior(name) for name in self.plan.hypotheses]
        for group, what in (
            (beliefs, "every hypothesis"),
            ([self.posterior(None)] if self.plan.has_own_prior else [], "the prior"),
        ):
            if group and all(belief.may_be_refuted for belief in group):
                possible = sum(
                    np.asarray(belief.log_marginal != -np.inf, dtype=int) for belief in group
                )
                with located(("hypotheses",) if group is beliefs else ("prior",), named=False):
                    require(
                        possible > 0,
                        f"the data are impossible under {what}: their probability is zero. Check "
                        "the data, or allow for them.",
                    )


def _require_limits(region: Node) -> None:
    for part in walk(region):
        if isinstance(part, Known):
            require(~np.isnan(part.value), "a limit of its region is undefined.")


def _probe_formula(prior: Belief, likelihoods: Likelihoods) -> None:
    """Try the likelihood's formula across the prior, one parameter at a time."""
    for arm, likelihood in likelihoods.items():
        assert isinstance(likelihood, FormulaLikelihood)
        if not np.all(prior.prior_is_proper) or not np.any(likelihood.informative):
            continue
        marginals = [prior.marginal(name) for name in ([arm] if arm else likelihood.names)]
        medians = [marginal.quantile(0.5) for marginal in marginals]
        shape = shape_of(likelihood.log_likelihood(*medians), *medians)
        for index, marginal in enumerate(marginals):
            probes = marginal.quantile(leading(PROBES, shape))
            likelihood.require_defined(*medians[:index], probes, *medians[index + 1 :])
