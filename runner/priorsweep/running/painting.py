"""Work out the portrait of one cell."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from priorsweep.analysis.evaluator import Evaluator
from priorsweep.analysis.weighing import Contender
from priorsweep.arrays import floats
from priorsweep.distributions.base import Distribution
from priorsweep.formulas.tree import Call, Name, Node, call, comparisons_in, is_call, names_in, walk
from priorsweep.inference.events import normalised, thresholds_of
from priorsweep.inference.joint import Conjugate
from priorsweep.interfaces.family import Family
from priorsweep.interfaces.layouts import Kind
from priorsweep.plan.hypotheses import HypothesisPlan
from priorsweep.plan.priors import PriorPlan
from priorsweep.results.findings import Label
from priorsweep.results.portrait import (
    Curve,
    Estimate,
    HypothesisFacts,
    Portrait,
    PriorFacts,
    SampleFacts,
)
from priorsweep.running.curves import (
    NOTHING,
    attempt,
    curve_of,
    figures_of,
    resolved,
    scalar,
    window,
)

MOST_DRAWN = 8


@np.errstate(all="ignore")
def paint(evaluator: Evaluator, at: Label) -> Portrait:
    return _Painter(evaluator).portrait(at)


class _Painter:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.scene, self.plan = evaluator, evaluator.scene, evaluator.plan
        self.data: Family | None = self.scene.families.get(None)

    def portrait(self, at: Label) -> Portrait:
        plan, values = (
            self.plan,
            {name: float(np.ravel(value)[0]) for name, value in self.scene.values.items()},
        )
        samples = [self._sample(arm) for arm in plan.samples]
        outcome = getattr(self.data, "outcome", None)
        written = plan.formula.text if plan.formula else "a formula for each hypothesis"
        portrait = Portrait(
            at=at | {name: values[name] for name in plan.variables if name not in at},
            is_baseline=plan.has_baseline,
            family=plan.model.name,
            likelihood=(plan.model.family.likelihood_name or plan.model.family.name)
            if plan.model.family
            else written,
            is_exact=plan.model.conjugate is not None
            or all(
                self.scene.prior(h).stated(n).discrete
                for h in self._standpoints
                for n in self.scene.prior(h).names
            ),
            has_data=any(sample.totals for sample in samples),
            values=values,
            settings={
                name: float(setting.at(self.scene.values))
                for name, setting in plan.model.settings.items()
            },
            samples=samples,
            priors=self._priors(),
            estimates=self._estimates(),
            contrasts=[
                e
                for arm in plan.arms[1:MOST_DRAWN]
                if (e := attempt(lambda arm=arm: self._contrast(plan.arms[0], arm)))
            ],  # type: ignore[misc]
            hypotheses=[
                self._hypothesis(index, h) for index, h in enumerate(plan.hypotheses.values())
            ],
            probabilities=self._probabilities(),
            outcome=outcome,
            observed=scalar(lambda: getattr(self.data, outcome))
            if outcome and samples[0].totals
            else None,
        )
        return attempt(lambda: self._with_next(portrait)) or portrait

    @property
    def _standpoints(self) -> list[str | None]:
        return [*([None] if self.plan.has_own_prior else []), *self.plan.hypotheses]

    def _sample(self, arm: str | None) -> SampleFacts:
        sample, scene = self.plan.samples[arm], self.scene
        if self.plan.model.family:
            given = (
                sample.given(scene.values, scene.unit)
                if np.any(scene.families[arm].informative)
                else {}
            )
            given |= (
                {"t": scene.families[arm].t} if given and hasattr(scene.families[arm], "t") else {}
            )  # type: ignore[attr-defined]
        else:
            given = (
                {"rows": count} if (count := sample.rows(scene.values, scene.unit)[1].sum()) else {}
            )
        totals = {
            name: float(np.ravel(value)[0])
            for name, value in given.items()
            if not name.startswith("remainder")
        }
        return SampleFacts(arm, sample.observed.provenance if sample.observed else None, totals)

    def _priors(self) -> list[PriorFacts]:
        plan = self.plan
        owned: list[tuple[Any, str, PriorPlan]] = [
            ("named" if name else "spec", name, prior) for name, prior in plan.priors.items()
        ]
        owned += [("arm", name, prior) for name, prior in plan.arm_priors.items()]
        owned += [("hypothesis", name, h.prior) for name, h in plan.hypotheses.items() if h.prior]
        return [
            facts
            for entry in owned[:40]
            if (facts := attempt(lambda entry=entry: self._prior(*entry)))
        ]  # type: ignore[misc]

    def _prior(self, owner: Any, name: str, prior: PriorPlan) -> PriorFacts:
        names = (
            self.plan.hypotheses[name].parameters
            if owner == "hypothesis" and not self.plan.arms
            else self.plan.parameters
        )
        space = self.scene.space(names)
        belief = prior.belief(self.scene.values, space)
        proper = bool(np.all(belief.prior_is_proper))
        figures = {each: figures_of(belief.stated(each)) for each in names} if proper else {}
        text = "; ".join(
            f"{each + ' ~ ' if len(names) > 1 else ''}{resolved(belief.stated(each))}"
            for each in names
        )
        size = None
        if proper and space.likelihood and len(names) == 1:
            stated, family = belief.stated(names[0]), space.likelihood
            size = scalar(lambda: family.prior_size(stated.mean(), stated.var()))
        return PriorFacts(
            owner,
            name,
            prior.written,
            resolved(belief.prior) if isinstance(belief, Conjugate) and proper else text,
            prior.why,
            proper,
            figures,
            size,
        )

    def _estimates(self) -> list[Estimate]:
        found = []
        for name in self.plan.random_names[:MOST_DRAWN]:
            if overall := attempt(lambda name=name: self._estimate(name, None)):  # type: ignore[misc]
                found.append(overall)
                continue
            open_ = [
                key
                for key, h in self.plan.hypotheses.items()
                if name in h.parameters and name not in h.fixed
            ]
            found += [
                e
                for given in open_[:4]
                if (e := attempt(lambda name=name, given=given: self._estimate(name, given)))
            ]  # type: ignore[misc]
        return found

    def _distribution(self, node: Node, given: str | None, before: bool = False) -> Distribution:
        evaluator = self.evaluator.before if before else self.evaluator
        return evaluator.distribution(node, evaluator.standpoint(Name(given) if given else None))

    def _estimate(self, name: str, given: str | None) -> Estimate | None:
        posterior = self._distribution(Name(name), given)
        figures, prior = (
            figures_of(posterior),
            attempt(lambda: self._distribution(Name(name), given, before=True)),
        )
        if (
            figures.low is None
            or figures.high is None
            or not np.isfinite(figures.high - figures.low)
        ):
            return None
        marks = [x for h in self.plan.hypotheses.values() for x in self._marks(h).get(name, ())]
        marks += [
            x
            for p in (0.1, 0.9)
            if prior and (x := scalar(lambda p=p: prior.quantile(p))) is not None
        ]  # type: ignore[misc]
        likelihood = attempt(
            lambda: self.scene.likelihoods(given)[name if self.plan.arms else None]
        )
        if (
            likelihood is None
            or len(likelihood.parameters) > 1
            or not np.any(likelihood.informative)
        ):
            likelihood = None
        elif (peak := scalar(likelihood.mle)) is not None:
            marks.append(peak)
        bounds = (
            self.scene.space(self.plan.parameters).range
            if likelihood and self.plan.model.family
            else posterior.ends()
        )
        low, high = posterior.support() if posterior.discrete else (figures.low, figures.high)
        span = window(
            float(np.min(low)),
            float(np.max(high)),
            (-np.inf, np.inf) if posterior.discrete and not self.plan.model.family else bounds,
            marks,
        )
        curve = curve_of(posterior, *span)
        asked = next(
            (
                n
                for c in self.plan.columns.values()
                for n in walk(c.node)
                if isinstance(n, Call) and n.function == "approx" and n.arguments == (Name(name),)
            ),
            None,
        )
        return Estimate(
            name, given, given is None and self.plan.averages and len(self.plan.hypotheses) > 1, figures, curve,
            prior and attempt(lambda: curve_of(prior, *span)),
            likelihood and _scaled_likelihood(likelihood, curve, span),
            asked and attempt(lambda: curve_of(self._distribution(asked, given), *span)),
        )  # fmt: skip

    def _contrast(self, first: str, second: str) -> Estimate | None:
        difference = call("-", Name(first), Name(second))
        posterior = self._distribution(difference, None)
        figures = figures_of(posterior)
        if figures.low is None or figures.high is None:
            return None
        standpoint = self.evaluator.standpoint(None)
        above, below = (
            scalar(
                lambda r=r: (
                    self.evaluator.random(call(r, Name(first), Name(second)), standpoint)
                    .chances()
                    .log_true
                )
            )
            for r in "><"
        )  # type: ignore[misc]
        curve = attempt(
            lambda: curve_of(
                posterior, *window(figures.low, figures.high, posterior.support(), [0.0])
            )
        )  # type: ignore[arg-type]
        return Estimate(
            f"{first} - {second}",
            None,
            self.plan.averages,
            figures,
            curve or Curve(NOTHING, NOTHING, NOTHING, NOTHING),
            above_zero=above,
            below_zero=below,
        )

    def _marks(self, hypothesis: HypothesisPlan) -> dict[str, list[float]]:
        marks: dict[str, list[float]] = {}
        prior, region = self.scene.prior(hypothesis.name), self.scene.region(hypothesis)
        if prior.is_point:
            return {prior.names[0]: [float(np.ravel(prior.stated(prior.names[0]).mean())[0])]}
        for comparison in (
            comparisons_in(normalised(region)) if region and not self.plan.arms else ()
        ):
            marks.setdefault(names_in(comparison)[0], []).append(
                float(np.ravel(thresholds_of([comparison]))[0])
            )
        return marks

    def _probabilities(self) -> Literal["stated", "prior mass", "assumed equal"] | None:
        if self.plan.states_probabilities:
            return "stated"
        if self.plan.hypotheses and self.evaluator.weighing.splits_prior.all():
            return "prior mass"
        return "assumed equal" if len(self.plan.hypotheses) == 2 else None

    def _hypothesis(self, index: int, h: HypothesisPlan) -> HypothesisFacts:
        contender, is_point = (
            Contender(self.scene, h.name),
            bool(h.fixed) or self.scene.prior(h.name).is_point,
        )
        others = [name for name in list(self.plan.hypotheses)[:24] if name != h.name]
        return HypothesisFacts(
            h.name, h.where, h.why, h.formula.text if h.formula else None,
            is_point or (h.region is not None and is_call(h.region.node, "==")),
            self._marks(h),
            scalar(lambda: self.evaluator.before.weighing.log_probabilities[index]),
            scalar(lambda: self.evaluator.weighing.log_probabilities[index]),
            scalar(contender.log_marginal),
            {name: scalar(lambda name=name: contender.log_bf(Contender(self.scene, name))) for name in others},  # type: ignore[misc]
            scalar(lambda: np.exp(contender.log_p_value())) if is_point else None,
            self._predictions.get(h.name),
        )  # fmt: skip

    @cached_property
    def _predictions(self) -> dict[str, Curve]:
        """On one common stretch, so that they can be compared."""
        data = self.data
        if (
            data is None
            or len(data.parameters) > 1
            or not np.any(data.informative)
            or not hasattr(data, "outcome")
        ):
            return {}
        found = {
            name: d
            for name in list(self.plan.hypotheses)[:MOST_DRAWN]
            if (
                d := attempt(
                    lambda name=name: self.evaluator.standpoint(Name(name)).prior_predictive()
                )
            )
        }  # type: ignore[misc]
        span = (
            _span(list(found.values()), float(np.ravel(getattr(data, data.outcome))[0]))
            if found
            else (0.0, 0.0)
        )
        return {
            name: curve
            for name, d in found.items()
            if (curve := attempt(lambda d=d: curve_of(d, *span)))
        }  # type: ignore[misc]

    def _with_next(self, portrait: Portrait) -> Portrait:
        """Of the size that a summary asks about, or else of the data's own."""
        data, standpoint = self.data, self.evaluator.standpoint(None)
        if data is None or not hasattr(data, "outcome") or self.plan.model.family.conjugate is None:  # type: ignore[union-attr]
            return portrait
        asked = [
            n.arguments[0]
            for c in self.plan.columns.values()
            for n in walk(c.node)
            if isinstance(n, Call) and n.function == "future" and n.arguments
        ]
        totals = portrait.samples[0].totals
        size = (
            scalar(lambda: self.evaluator.value(asked[0]))
            if asked
            else totals.get(
                "n",
                getattr(data, data.size)
                if data.size_kind is not Kind.COUNT or data.size != "precision"
                else None,
            )
        )
        if not size or (len(data.parameters) > 1 and self.plan.averages):
            return portrait
        predictive = standpoint.belief.predictive(standpoint.future(floats(size)))
        figures = figures_of(predictive)
        if (
            figures.low is None
            or figures.high is None
            or not np.isfinite(figures.high - figures.low)
        ):
            return portrait
        return replace(
            portrait,
            next_size=float(size),
            next_outcome=curve_of(
                predictive, *window(figures.low, figures.high, predictive.support())
            ),
            next_figures=figures,
        )


def _span(distributions: list[Distribution], observed: float) -> tuple[float, float]:
    reaches = [
        float(np.ravel(centre + side * 3.5 * width)[0])
        for d in distributions
        for centre, width in d.bulk()
        for side in (-1, 1)
    ]
    low, high = min(*reaches, observed), max(*reaches, observed)
    supports = [d.support() for d in distributions]
    margin = (high - low) / 25
    return max(low - margin, min(float(np.min(s[0])) for s in supports)), min(
        high + margin, max(float(np.max(s[1])) for s in supports)
    )


def _scaled_likelihood(
    likelihood: Family, posterior: Curve, span: tuple[float, float]
) -> Curve | None:
    dense = len(posterior.x) > 0
    x = posterior.x if dense else np.unique([*np.linspace(*span, 161), *posterior.spikes])
    logs = np.nan_to_num(
        np.ravel(likelihood.log_likelihood(x)), nan=-np.inf, posinf=-np.inf, neginf=-np.inf
    )
    height = (
        np.quantile(
            posterior.density,
            1 if posterior.density.max() < 3 * np.sort(posterior.density)[-4] else 0.97,
        )
        if dense
        else posterior.masses.max()
    )
    return (
        Curve(x, height * np.exp(logs - logs.max()), NOTHING, NOTHING)
        if np.isfinite(logs.max())
        else None
    )
