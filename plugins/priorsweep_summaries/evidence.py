"""Summaries of how well hypotheses and priors predicted the data."""

from typing import Any

import numpy as np

from priorsweep.plugin import Analysis, Array, Gives, Hypothesis, Scale, Summary, Takes
from priorsweep.plugin.internal import GRADES, METHODS, grade_of, prior_size, stays_at_an_end

TIE = 1e-13  # the rounding of a log Bayes factor, within which the first side is named


def log_bf(first: Hypothesis, second: Hypothesis) -> Array:
    return first.log_bf(second)


def bf(first: Hypothesis, second: Hypothesis) -> Array:
    return np.exp(first.log_bf(second))


def verdict(first: Hypothesis, second: Hypothesis) -> Any:
    log_factor = first.log_bf(second)
    words = np.array([[f"{grade} for {side.name}" for grade in GRADES] for side in (first, second)])
    favoured = np.asarray(log_factor < -TIE, dtype=int)
    return np.where(np.isnan(log_factor), "", words[favoured, grade_of(log_factor)])


def log_marginal(analysis: Analysis, hypothesis: Hypothesis | None = None) -> Array:
    return (hypothesis or analysis).log_marginal()


def log_likelihood(analysis: Analysis, x: Array) -> Array:
    return analysis.log_likelihood(x)


def mle(analysis: Analysis) -> Array:
    return analysis.mle()


def p_value(hypothesis: Hypothesis) -> Array:
    return np.exp(hypothesis.log_p_value())


def size(analysis: Any, arm: str | None = None, method: str = "moments") -> Array:
    prior, family = analysis.prior_and_family(arm)
    return prior_size(prior, family, method)


def size_misleads(analysis: Any, arm: str | None = None, method: str = "moments") -> Any:
    return method == "elir" and stays_at_an_end(analysis.prior_and_family(arm)[0])


def conflict(analysis: Analysis) -> Array:
    data = analysis.likelihood
    if not np.any(data.informative):
        return np.asarray(1.0)
    log_rarer = analysis.prior_predictive().log_rarer(getattr(data, data.outcome))
    return np.where(data.informative, np.exp(log_rarer), 1.0)


PAIR = {"A": Takes.HYPOTHESIS, "B": Takes.HYPOTHESIS}
ANALYSIS = {"analysis": Takes.ANALYSIS}
HYPOTHESIS = {"H": Takes.HYPOTHESIS}
SUMMARIES = [
    Summary("bf", PAIR, bf, scale=Scale.BAYES_FACTOR, log=log_bf, is_overall=True),
    Summary("log_bf", PAIR, log_bf, scale=Scale.LOG, is_overall=True),
    Summary("verdict", PAIR, verdict, Gives.TEXT, is_overall=True),
    Summary(
        "log_marginal",
        ANALYSIS | HYPOTHESIS,
        log_marginal,
        optional=1,
        scale=Scale.LOG,
        is_overall=True,
    ),
    Summary("log_likelihood", ANALYSIS | {"x": Takes.NUMBER}, log_likelihood, scale=Scale.LOG),
    Summary("p_value", HYPOTHESIS, p_value, scale=Scale.PROBABILITY),
    Summary("mle", ANALYSIS, mle, scale=Scale.LOCATION),
    Summary(
        "prior_size",
        ANALYSIS | {"arm": Takes.ARM, "method": Takes.WORD},
        size,
        optional=2,
        words={"method": METHODS},
        warns=size_misleads,
        warning="the prior's density does not vanish at an end, and ELIR counts "
        'nothing there: a flat prior is worth 0. Compare method="moments"',
        is_overall=True,
    ),
    Summary("conflict", ANALYSIS, conflict, scale=Scale.PROBABILITY, jumps_with_counts=True),
]
