"""Each hypothesis: where it lies, its probability, and its evidence against the others."""

import math

from priorsweep.analysis.evaluator import Evaluator
from priorsweep.analysis.scene import Scene
from priorsweep.analysis.weighing import Contender
from priorsweep.describe.curves import attempt, defined, single
from priorsweep.describe.predictions import predictions_of
from priorsweep.formulas.tree import comparisons_in, is_call, names_in
from priorsweep.model.events import normalised, thresholds_of
from priorsweep.plan.hypotheses import HypothesisPlan
from priorsweep.results.primary import HypothesisFacts, ProbabilityOrigin

MOST_HYPOTHESES = 24


def is_point(scene: Scene, hypothesis: HypothesisPlan) -> bool:
    equates = hypothesis.region is not None and is_call(hypothesis.region.node, "==")
    return equates or bool(hypothesis.fixed) or scene.prior(hypothesis.name).is_point


def marks_of(scene: Scene, hypothesis: HypothesisPlan) -> dict[str, list[float]]:
    """Its point or the limits of its region, by parameter."""
    prior, region = scene.prior(hypothesis.name), scene.region(hypothesis)
    if prior.is_point:
        return {name: [single(prior.stated(name).mean())] for name in prior.names}
    marks: dict[str, list[float]] = {}
    if region and not scene.plan.arms:
        for comparison in comparisons_in(normalised(region)):
            limit = single(thresholds_of([comparison]))
            marks.setdefault(names_in(comparison)[0], []).append(limit)
    return marks


def origin_of_probabilities(evaluator: Evaluator) -> ProbabilityOrigin | None:
    plan = evaluator.plan
    if plan.states_probabilities:
        return "stated"
    if plan.hypotheses and evaluator.weighing.splits_prior.all():
        return "prior mass"
    return "assumed equal" if len(plan.hypotheses) == 2 else None


def _described(contenders: list[Contender], most: int) -> list[Contender]:
    """Of too many, those that predicted best, in the spec's order."""

    def shortfall(contender: Contender) -> float:
        log = defined(attempt(contender.log_marginal))
        return math.inf if log is None else -log

    best = set(sorted(contenders, key=shortfall)[:most])
    return [each for each in contenders if each in best]


def hypotheses_of(evaluator: Evaluator) -> list[HypothesisFacts]:
    scene, every = evaluator.scene, list(evaluator.plan.hypotheses.values())
    if not every:
        return []
    unknown = [None] * len(every)
    before = attempt(lambda: evaluator.before.weighing.log_probabilities) or unknown
    after = attempt(lambda: evaluator.weighing.log_probabilities) or unknown
    described = _described([Contender(scene, h.name) for h in every], MOST_HYPOTHESES)
    contenders = {each.name: each for each in described}
    predictions = predictions_of(evaluator, [each.name for each in _described(described, 6)])

    def facts(index: int, h: HypothesisPlan) -> HypothesisFacts:
        own, point = contenders[h.name], is_point(scene, h)
        return HypothesisFacts(
            name=h.name,
            where=h.where,
            why=h.why,
            formula=h.formula.text if h.formula else None,
            is_point=point,
            marks=marks_of(scene, h),
            log_prior=defined(before[index]),
            log_posterior=defined(after[index]),
            log_marginal=defined(attempt(own.log_marginal)),
            log_bf={
                name: defined(attempt(own.log_bf, other))
                for name, other in contenders.items()
                if other is not own
            },
            log_p_value=defined(attempt(own.log_p_value)) if point else None,
            predicted=predictions.get(h.name),
        )

    return [facts(index, h) for index, h in enumerate(every) if h.name in contenders]
