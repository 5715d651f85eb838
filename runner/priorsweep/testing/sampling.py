"""Checks of the distributions of the data and of the parameter."""

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from priorsweep.arrays import Array, floats
from priorsweep.data.layouts import Kind
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.foreign import adopt
from priorsweep.testing.quadrature import TOLERANCE, Axis, log_integral
from priorsweep.testing.specimen import LEVELS, Specimen, marginals
from priorsweep.testing.verdicts import DoesNotApply, Nonconforming, require_equal

MOST_COUNTED = 200_000


def likelihood_is_normalised(it: Specimen) -> None:
    """It is the probability of the outcome with all its constants, as `sampling` has it."""
    it.require_one_parameter()
    (points,), data = it.points, it.data
    try:
        sampled = it.sampling(data, points).logpdf(getattr(data, data.outcome))
    except DoesNotApply:
        require_equal(
            np.exp(_log_total_over_outcomes(it)),
            1,
            f"over every value of {data.outcome}, the likelihood adds up to {{got}}, not 1: "
            "it drops a constant, such as a factorial.",
            TOLERANCE,
        )
        return
    gap = data.log_likelihood(points) - sampled
    constant = np.ptp(gap) < 1e-8
    require_equal(
        sampled + gap,
        sampled,
        f"log_likelihood gives {{got}}, and sampling gives {{want}} for the same {data.outcome}. "
        + ("One drops a constant." if constant else "Does one take a rate for a scale?"),
    )


def _log_total_over_outcomes(it: Specimen) -> float:
    data = it.data
    kinds = {name: kind for layout in data.layouts for name, kind in layout.fields.items()}
    if set(data.statistics()) != {data.outcome, data.size} or data.outcome not in kinds:
        raise DoesNotApply("the family has no sampling distribution.")

    def log_f(outcome: Array) -> Array:
        return data.seen(outcome).log_likelihood(*it.centre)

    if kinds[data.outcome] is Kind.COUNT:
        terms = log_f(np.arange(float(MOST_COUNTED)))
        return float(logsumexp(terms[np.isfinite(terms)]))
    seen, signed = float(getattr(data, data.outcome)), kinds[data.outcome] is Kind.NUMBER
    near = sorted([0.9 * seen, 1.1 * seen or 1])
    return log_integral(log_f, [Axis(-np.inf if signed else 0.0, np.inf, near)])


def predictive_equals_quadrature(it: Specimen) -> None:
    """A named predictive is the sampling distribution, averaged over the prior."""
    it.require_conjugate()
    prior, data = it.prior(), it.data
    if (predictive := data.predictive(prior)) is None:
        raise DoesNotApply("the family names no predictive, so the core derives it.")
    seen = getattr(data, data.outcome)

    def log_f(*point: Array) -> Array:
        return floats(prior.logpdf(*point) + it.sampling(data, *point).logpdf(seen))

    require_equal(
        adopt(predictive).logpdf(seen),
        log_integral(log_f, it.posterior_axes),
        f"predictive gives the example's {data.outcome} a log density of {{got}}, but the "
        "sampling distribution averaged over the prior gives {want}.",
        TOLERANCE,
    )


def quantiles_invert_the_cdf(it: Specimen) -> None:
    """And the CDF is the sum or the integral of the density."""
    found = {"the prior": marginals(it.prior())}
    with contextlib.suppress(DoesNotApply):
        found["sampling"] = [it.sampling(it.data, *it.centre)]
    if it.family.conjugate:
        found["the posterior"] = marginals(it.posterior)
        if (predictive := it.data.predictive(it.prior())) is not None:
            found["predictive"] = [adopt(predictive)]
    for name, distributions in found.items():
        for distribution in distributions:
            _require_inverse(name, distribution)
    if not it.family.conjugate:  # the core's numerical posterior
        (points,), (axis,) = it.points, it.posterior_axes
        below = replace(axis, high=points[2], near=points[:2])
        share = np.exp(log_integral(it.log_joint, [below]) - log_integral(it.log_joint, [axis]))
        require_equal(share, 0.5, "the posterior has {got} below its median.", TOLERANCE)


def _require_inverse(name: str, distribution: Distribution) -> None:
    x = distribution.quantile(LEVELS)
    cdf, low = np.exp(distribution.log_tails(x)[0]), float(distribution.support()[0])
    message = f"the CDF of {name} is {{got}} at its quantile of {{want}}."
    if distribution.discrete:
        before = np.exp(distribution.log_tails(x - 1)[0])
        require_equal(np.clip(LEVELS, before, cdf), LEVELS, message)
        if x[2] - low > MOST_COUNTED:
            return
        log_mass = float(logsumexp(distribution.logpdf(np.arange(low, x[2] + 1))))
    else:
        require_equal(cdf, LEVELS, message)
        log_mass = log_integral(distribution.logpdf, [Axis(low, x[2], (x[0], x[1]))])
    message = (
        f"up to its median, the density of {name} adds up to {{got}}, but its CDF is {{want}}."
    )
    require_equal(np.exp(log_mass), cdf[2], message, TOLERANCE)


def mle_is_the_peak(it: Specimen) -> None:
    it.require_one_parameter()
    peak: Any = it.data.mle()
    if peak is None:
        raise DoesNotApply("the family has no formula for it, so the core searches.")
    (points,), (ends,) = it.points, it.likelihood.parameters.values()
    nearby = np.clip(peak + np.ptp(points) * floats([-1e-4, 1e-4]), *ends)
    others = it.data.log_likelihood(np.concatenate([nearby, points]))
    if not it.data.log_likelihood(peak) >= np.nanmax(others) - 1e-12:
        raise Nonconforming(f"mle gives {float(peak):.10g}, but the likelihood is higher nearby.")
