"""Checks of the distributions of the data and of the parameter."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from priorsweep.arrays import Array, floats
from priorsweep.data.layouts import Kind
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.foreign import adopt
from priorsweep.errors import Unavailable
from priorsweep.model.support import crossings, moves
from priorsweep.testing.assertions import DoesNotApply, Nonconforming, require_equal
from priorsweep.testing.example import LEVELS, FamilyExample, marginals
from priorsweep.testing.quadrature import TOLERANCE, IntegrationRange, log_integral

FUTURE_SIZE = 3  # any size but 1, at which a total and a mean are the same
MOST_COUNTED = 200_000
"""The most outcomes of a discrete distribution that a check adds up."""


def likelihood_is_normalised(example: FamilyExample) -> None:
    """The likelihood is the outcome's probability with all its constants, as in `sampling`."""
    example.require_one_parameter()
    (points,), data = example.points, example.data
    try:
        sampled = example.sampling(data, points).logpdf(getattr(data, data.outcome))
    except DoesNotApply:
        require_equal(
            np.exp(_log_total_over_outcomes(example)),
            1,
            f"over every value of {data.outcome}, the likelihood adds up to {{got}}, not 1: "
            "it drops a constant, such as a factorial. If chance decides more than one field, as "
            "with censored data, name no outcome.",
            TOLERANCE,
        )
        return
    own = data.log_likelihood(points)
    constant = np.ptp(own - sampled) < 1e-8
    require_equal(
        own,
        sampled,
        f"log_likelihood gives {{got}}, and sampling gives {{want}} for the same {data.outcome}. "
        + ("One drops a constant." if constant else "Does one take a rate for a scale?"),
    )


def _log_total_over_outcomes(example: FamilyExample) -> float:
    data = example.data
    kinds = {name: kind for layout in data.layouts for name, kind in layout.fields.items()}
    if not hasattr(data, "outcome"):
        raise DoesNotApply("the family has no single outcome.")
    if set(data.statistics()) != {data.outcome, data.size} or data.outcome not in kinds:
        raise DoesNotApply("the family has no sampling distribution.")

    def log_f(outcome: Array) -> Array:
        return data.seen(outcome).log_likelihood(*example.centre)

    if kinds[data.outcome] is Kind.COUNT:
        terms = log_f(np.arange(float(MOST_COUNTED)))
        return float(logsumexp(terms[np.isfinite(terms)]))
    seen, signed = float(getattr(data, data.outcome)), kinds[data.outcome] is Kind.NUMBER
    near = sorted([0.9 * seen, 1.1 * seen or 1])
    return log_integral(log_f, [IntegrationRange(-np.inf if signed else 0.0, np.inf, near)])


def predictive_equals_quadrature(example: FamilyExample) -> None:
    """A named predictive is the sampling distribution, averaged over the prior."""
    example.require_conjugate()
    prior, data = example.prior(), example.data
    if (predictive := data.predictive(prior)) is None:
        raise DoesNotApply("the family names no predictive, so the core derives it.")
    seen = getattr(data, data.outcome)

    def log_f(*point: Array) -> Array:
        return floats(prior.logpdf(*point) + example.sampling(data, *point).logpdf(seen))

    require_equal(
        adopt(predictive).logpdf(seen),
        log_integral(log_f, example.posterior_ranges),
        f"predictive gives the example's {data.outcome} a log density of {{got}}, but the "
        "sampling distribution averaged over the prior gives {want}.",
        TOLERANCE,
    )


def predictions_of_a_run_equal_quadrature(example: FamilyExample) -> None:
    """A run's `future` is the sampling distribution averaged over the posterior, far and near."""
    example.require_one_parameter()
    try:
        future = example.data.future(floats(FUTURE_SIZE))
    except Unavailable as reason:
        raise DoesNotApply(str(reason)) from None
    (points,), (axis,) = example.points, example.posterior_ranges
    # A low outcome and a high one, which a typical value of the parameter may not allow.
    drawn = example.sampling(future, points[[0, -1], None])
    outcomes = drawn.quantile(LEVELS[[0, -1]])

    def log_mean(of: Callable[[Distribution, float], Array], x: float) -> float:
        def log_f(theta: Array) -> Array:
            return example.log_joint(theta) + of(example.sampling(future, theta), x)

        parts = axis.split(crossings(future, x) if moves(future) else floats([]))
        total = logsumexp([log_integral(log_f, [part]) for part in parts])
        return float(total - log_integral(example.log_joint, [axis]))

    name, wanted = f"future({FUTURE_SIZE})", {}
    for x in (float(outcomes.min()), float(outcomes.max())):
        at = f"prob({name} == {x!r})" if drawn.discrete else f"density({name}, {x!r})"
        wanted[at] = log_mean(lambda sampling, x: sampling.logpdf(x), x)
        wanted[f"prob({name} > {x!r})"] = log_mean(lambda sampling, x: sampling.log_tails(x)[1], x)
    found = example.run({f"column{index}": formula for index, formula in enumerate(wanted)})
    for (formula, want), got in zip(wanted.items(), found.values(), strict=True):
        message = (
            f"the log of {formula} is {{got}} in a run, but the sampling distribution averaged "
            "over the posterior gives {want}. Look at sampling, predictive and future."
        )
        require_equal(np.log(got), want, message, TOLERANCE)


def quantiles_invert_the_cdf(example: FamilyExample) -> None:
    """Quantiles invert the CDF, and the CDF is the sum or the integral of the density."""
    found: dict[str, Sequence[Distribution]] = {
        "the prior": [part for part in marginals(example.prior()) if not part.discrete]
    }
    with contextlib.suppress(DoesNotApply):
        found["sampling"] = [example.sampling(example.data, *example.centre)]
    if example.family.conjugate:
        found["the posterior"] = marginals(example.posterior)
        if (predictive := example.data.predictive(example.prior())) is not None:
            found["predictive"] = [adopt(predictive)]
    for name, distributions in found.items():
        for distribution in distributions:
            _require_inverse(name, distribution)
    if example.family.conjugate:
        return
    (axis, *others), points = example.posterior_ranges, example.points[0]
    if isinstance(axis, IntegrationRange):  # the core's posterior
        below = replace(axis, high=points[2], near=points[:2])
        part, whole = (log_integral(example.log_joint, [x, *others]) for x in (below, axis))
        share = np.exp(part - whole)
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
        log_mass = log_integral(distribution.logpdf, [IntegrationRange(low, x[2], (x[0], x[1]))])
    message = (
        f"up to its median, the density of {name} adds up to {{got}}, but its CDF is {{want}}."
    )
    require_equal(np.exp(log_mass), cdf[2], message, TOLERANCE)


def mle_is_the_peak(example: FamilyExample) -> None:
    example.require_one_parameter()
    peak: Any = example.data.mle()
    if peak is None:
        raise DoesNotApply("the family has no formula for it, so the core searches.")
    (points,), (ends,) = example.points, example.likelihood.parameters.values()
    # Just beside the peak, yet far enough that the likelihood falls by more than rounding.
    nearby = np.clip(peak + np.ptp(points) * floats([-1e-4, 1e-4]), *ends)
    others = example.data.log_likelihood(np.concatenate([nearby, points]))
    if not example.data.log_likelihood(peak) >= np.nanmax(others) - 1e-12:
        raise Nonconforming(f"mle gives {float(peak):.10g}, but the likelihood is higher nearby.")
