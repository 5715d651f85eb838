"""Which hypothesis the data favour, and how that sits with other measures."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from priorsweep.plugin import HypothesisFacts, Portrait, words
from priorsweep_reports import phrases
from priorsweep_reports.grid import Grid

LOG_SIGNIFICANT, LOG_SUGGESTIVE, LOG_LIKELY = math.log(0.05), math.log(0.1), math.log(0.95)


@dataclass(frozen=True)
class Evidence:
    """The hypothesis that predicted best, against the next best."""

    best: HypothesisFacts
    rival: HypothesisFacts
    log_bf: float

    @property
    def is_weak(self) -> bool:
        return phrases.grade(self.log_bf) == "weak"

    @property
    def in_brief(self) -> str:
        return (
            f"The Bayes factor of {self.best.name} over {self.rival.name} is "
            f"{words.from_log(self.log_bf)}: {phrases.grade(self.log_bf)} evidence."
        )


def weighing(grid: Grid) -> Evidence | None:
    portrait = grid.results.portrait
    weighed = [h for h in portrait.hypotheses if h.log_marginal is not None]
    if len(weighed) < 2 or not portrait.has_data:
        return None
    # Marginal likelihoods may agree to every digit where their ratio does not.
    ranked = sorted(weighed, key=lambda h: sum((log or 0) < 0 for log in h.log_bf.values()))
    log_bf = ranked[0].log_bf[ranked[1].name]
    return None if log_bf is None else Evidence(ranked[0], ranked[1], log_bf)


def evidence_sentence(evidence: Evidence, portrait: Portrait) -> str:
    best, rival = evidence.best, evidence.rival
    first, second = (f"{h.name} ({phrases.claim(h, portrait)})" for h in (best, rival))
    count, shown = portrait.hypothesis_count, len(portrait.hypotheses)
    among = f"{'the first ' * (shown < count)}{shown}"
    lead, second = (
        (f"Of {among} hypotheses, the", f"the next best, {second},")
        if count > 2
        else ("The", second)
    )
    if evidence.log_bf < 1e-9:
        text = (
            f"{lead} data favour neither {first} nor {second.rstrip(',')}: the Bayes factor is 1."
        )
    elif evidence.log_bf == math.inf:
        text = (
            f"The data rule out {rival.name} ({phrases.claim(rival, portrait)}), and leave {first}."
        )
    else:
        factor = words.from_log(evidence.log_bf)
        text = f"{lead} data favour {first} over {second} by a Bayes factor of {factor}. "
        text += _strength(evidence)
    return " ".join([text, *_probability(evidence, portrait)])


def _strength(evidence: Evidence) -> str:
    best, rival = evidence.best, evidence.rival
    tests_a_point = best.is_point and not rival.is_point
    if evidence.is_weak:
        caution = f", and it does not show that {best.name} is true" if tests_a_point else ""
        return f"That is weak: too little evidence to decide between them{caution}."
    contrast = f", not a mere lack of evidence for {rival.name}" if tests_a_point else ""
    return f"That is {phrases.grade(evidence.log_bf)} evidence for {best.name}{contrast}."


def _probability(evidence: Evidence, portrait: Portrait) -> Iterator[str]:
    every, complete = portrait.hypotheses, len(portrait.hypotheses) == portrait.hypothesis_count
    index = [h.name for h in every].index(evidence.best.name)
    before = phrases.shares([h.log_prior for h in every], complete)[index]
    after = phrases.shares([h.log_posterior for h in every], complete)[index]
    if before and after:
        assumed = "an assumed " if portrait.probabilities == "assumed equal" else ""
        yield f"The probability of {evidence.best.name} goes from {assumed}{before} to {after}."
    likeliest = max(every, key=lambda h: -math.inf if h.log_posterior is None else h.log_posterior)
    if after and (likeliest.log_posterior or 0) > (evidence.best.log_posterior or 0) + 1e-9:
        yield f"Given the prior probabilities, {likeliest.name} is still likelier."


def disagreements(evidence: Evidence, portrait: Portrait) -> Iterator[str]:
    """Where two numbers of the report seem to tell different stories."""
    if evidence.best.is_point == evidence.rival.is_point:
        return
    point_wins = evidence.best.is_point
    point, other = (
        (evidence.best, evidence.rival) if point_wins else (evidence.rival, evidence.best)
    )
    rejects = not point_wins and not evidence.is_weak
    if (log_p := point.log_p_value) is not None:
        p = f"The p-value for {point.name} is {words.probability(None, log_p)}"
        why = (
            f"They can disagree: a p-value asks only how rare such data are under {point.name}, "
            f"while the Bayes factor asks whether {other.name} predicted them any better."
        )
        if point_wins and log_p < LOG_SUGGESTIVE:
            yield f"{p}, yet the Bayes factor favours {point.name}. {why}"
        elif log_p < LOG_SIGNIFICANT and not rejects:
            yield f"{p}, under 0.05, yet the Bayes factor is weak. {why}"
        elif log_p >= LOG_SIGNIFICANT and rejects:
            yield f"{p}, not under 0.05, yet the Bayes factor favours {other.name}. {why}"
    for contrast in portrait.contrasts[:1]:
        above, below = contrast.log_above_zero, contrast.log_below_zero
        if above is None or below is None or max(above, below) == -math.inf or rejects:
            continue
        log_odds = abs(above - below)
        if -math.log1p(math.exp(-log_odds)) > LOG_LIKELY:
            yield (
                "The direction of the difference is fairly sure, yet the Bayes factor gives "
                "little or no support for a difference. They answer different questions: the "
                "probability of a direction takes a difference for granted and asks for its sign, "
                "while the Bayes factor asks whether there is any difference at all."
            )
