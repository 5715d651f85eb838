"""Which arm is ahead, and by how much."""

import numpy as np

from priorsweep.analysis.evaluator import Evaluator
from priorsweep.describe.curves import MOST_DRAWN, attempt, defined, single, statistics_of
from priorsweep.formulas.tree import Name, call
from priorsweep.results.findings import Label
from priorsweep.results.primary import Lead, Standing


def ranking(evaluator: Evaluator) -> list[str]:
    """The arms, from the highest median down. Empty before any data, or if one has no median."""
    analysis, arms = evaluator.analysis, evaluator.plan.arms
    if not any(np.any(analysis.data[arm].informative) for arm in arms):
        return []
    medians = {arm: attempt(_median, evaluator, arm) for arm in arms}
    known = {arm: median for arm, median in medians.items() if median is not None}
    return sorted(known, key=lambda arm: -known[arm]) if len(known) == len(arms) else []


def standing_of(evaluator: Evaluator, at: Label) -> Standing | None:
    """The arm that is ahead, against the next few."""
    if len(arms := ranking(evaluator)) < 2:
        return None
    leader, *others = arms
    leads = [attempt(_lead, evaluator, leader, other) for other in others[:MOST_DRAWN]]
    if not all(leads):
        return None
    return Standing(at, leader, [lead for lead in leads if lead], len(arms))


def _median(evaluator: Evaluator, arm: str) -> float | None:
    return defined(evaluator.variable(Name(arm), evaluator.analysis).distribution().quantile(0.5))


def _lead(evaluator: Evaluator, leader: str, other: str) -> Lead | None:
    difference, above = (
        evaluator.variable(call(operation, Name(leader), Name(other)), evaluator.analysis)
        for operation in "->"
    )
    figures = statistics_of(difference.distribution())
    if figures.median is None or figures.low is None or figures.high is None:
        return None
    return Lead(other, figures.median, figures.low, figures.high, single(above.chances().log_true))
