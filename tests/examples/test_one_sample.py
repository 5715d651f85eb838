"""The examples that estimate or test from one sample."""

import mpmath as mp
import numpy as np
import pytest
from scipy import special, stats

from examples.gallery import assert_columns, close, gauss_rule, root, rows_of, tipping_points


def test_bioassay(example):
    def integral(f=lambda alpha, slope: 1, slopes=(-10, 40)):
        """Of f times the likelihood, over the prior's box or the part with these slopes."""
        (alpha, down), (slope, across) = gauss_rule(-5, 10), gauss_rule(*slopes)
        terms = f(alpha[:, None], slope)
        for dose, deaths in [(-0.86, 0), (-0.30, 1), (-0.05, 3), (0.73, 5)]:
            z = alpha[:, None] + slope * dose
            terms = terms * special.expit(z) ** deaths * special.expit(-z) ** (5 - deaths)
        return down @ terms @ across

    total = integral()

    def slope_quantile(p):
        return root(lambda x: integral(slopes=(-10, x)) / total - p, 0, 40)

    assert_columns(
        example,
        mean_alpha=integral(lambda alpha, slope: alpha) / total,
        mean_slope=integral(lambda alpha, slope: slope) / total,
        slope_ci=(slope_quantile(0.025), slope_quantile(0.975)),
        harmful=integral(slopes=(0, 40)) / total,
    )


def test_borrowing(example):
    estimate, se = 0.371, 0.424
    means, sds = np.array([0.48, 0]), np.array([0.121, 2.87])
    marginals = stats.norm.pdf(estimate, means, np.hypot(sds, se))
    precisions = sds**-2 + se**-2
    parts = stats.norm((means / sds**2 + estimate / se**2) / precisions, precisions**-0.5)

    def above(x, weight):
        return np.average(parts.sf(x), weights=marginals * [weight, 1 - weight])

    def median(weight):
        return root(lambda x: above(x, weight) - 0.5, 0, 1)

    weights = np.linspace(0, 1, 21)
    assert_columns(
        example,
        benefit=[above(0, weight) for weight in weights],
        odds_ratio=np.exp([median(weight) for weight in weights]),
    )
    least = root(lambda weight: above(0, weight) - 0.975, 0, 1)
    assert tipping_points(example, "effective") == close([least])


def test_coin_update(example):
    posterior = stats.beta([5 + 7, 5 + 70], [5 + 3, 5 + 30])
    assert_columns(
        example, mean=[0.6, 75 / 110], ci=posterior.interval(0.95), favours_heads=posterior.sf(0.5)
    )


def test_elicitation(example):
    def a_given(b):
        return root(lambda a: stats.beta.cdf(0.5, a, b) - 0.05, 1, 100)

    b_by_interval = root(lambda b: stats.beta.sf(0.86, a_given(b), b) - 0.05, 2, 10)
    # By prediction, a / (a + b) = 0.7 and (a + 1) / (a + b + 1) = 0.75, so a + b = 5.
    a, b = np.array([(a_given(b_by_interval), b_by_interval), (3.5, 1.5), (7, 3)]).T
    predicted = stats.betabinom.pmf(np.arange(21)[:, None], 20, a, b)
    assert_columns(
        example,
        worth=a + b,
        conflict=predicted.sum(axis=0, where=predicted <= predicted[9]),
        mean=(a + 9) / (a + b + 20),
        ci=stats.beta.interval(0.95, a + 9, b + 11),
    )


def test_euro_coin(example):
    def evidence(heads, a):
        return mp.beta(heads + a, 250 - heads + a) / mp.beta(a, a) * 2**250

    def peak(heads):
        """Where the derivative of the log of the evidence is 0."""
        psi = special.digamma

        def slope(a):
            return (
                psi(heads + a) + psi(250 - heads + a) - 2 * (psi(250 + 2 * a) + psi(a) - psi(2 * a))
            )

        return root(slope, 10, 100)

    def break_even(heads):
        return root(lambda a: float(evidence(heads, a)) - 1, 1, 10)

    cells = [(heads, a) for heads in (140, 141) for a in np.geomspace(0.1, 10000, 101)]
    assert_columns(
        example,
        evidence=[evidence(*cell) for cell in cells],
        p=[2 * stats.binom.sf(heads - 1, 250, 0.5) for heads, _ in cells],
    )
    assert tipping_points(example, "favours_fair") == close([break_even(140), break_even(141)])
    for heads, extreme in zip((140, 141), example.extremes["evidence"], strict=True):
        assert extreme.max == close(evidence(heads, peak(heads)))
        assert extreme.argmax["a"] == close(peak(heads), rel=1e-5)  # the top is flat


def test_euro_coin_bounds(example):
    def point(bias):
        return (1 + 2 * bias) ** 140 * (1 - 2 * bias) ** 110

    def uniform(bias):
        mass = special.betainc(141, 111, 0.5 + bias) - special.betainc(141, 111, 0.5 - bias)
        return mass * special.beta(141, 111) * 2.0**250 / (2 * bias)

    bias = example.table["bias"].to_numpy()
    assert example.table["any_prior"].to_numpy() == close(point(bias), 1e-8)
    assert example.table["symmetric"].to_numpy() == close(uniform(bias), 1e-8)
    # An average is greatest where it equals the value at the ends.
    best = root(lambda b: uniform(b) - (point(b) + point(-b)) / 2, 0.05, 0.2)
    assert example.extremes["any_prior"][0].max == close(point(0.06), 1e-8)
    assert example.extremes["symmetric"][0].max == close(uniform(best), 1e-8)


def test_hospital_watch(example):
    totals = {}
    for row in rows_of("synthetic_hospitals.csv"):
        counts = np.array([int(row["infections"]), int(row["bed_days"])])
        totals[row["hospital"]] = totals.get(row["hospital"], 0) + counts
    infections, bed_days = np.array([*totals.values()]).T
    # A mean of 6 and an sd of 3 make Gamma(4, 2 / 3).
    posterior = stats.gamma(4 + infections, scale=1 / (2 / 3 + bed_days / 10000))
    assert example.table["hospital"].to_list() == [*totals]
    assert_columns(
        example, mean=posterior.mean(), ci=posterior.interval(0.95), high=posterior.sf(10)
    )
    assert example.table["quiet"].to_list() == (posterior.sf(10) < 0.9).tolist()


def test_ignorance(example):
    """The three priors are Beta(1, 1), Beta(1/2, 1/2) and the limit Beta(0, 0)."""
    a = np.array([1, 0.5, 0])
    posterior = stats.beta(a + 13, a + 3)
    log_odds = tuple(special.logit(posterior.interval(0.95)))
    assert_columns(example, mean=posterior.mean(), log_odds=log_odds)


def test_iq(example):
    ratio = np.exp((2**2 - 1**2) / 2)  # the score is 2 sds from 100, and 1 from 130
    share = np.linspace(0.01, 0.5, 50)
    assert_columns(
        example, evidence=[ratio] * 50, p_gifted=share * ratio / (share * ratio + 1 - share)
    )
    assert tipping_points(example, "ordinary_is_likelier") == close([1 / (1 + ratio)])


def test_lindley(example):
    def evidence(n):
        """The z score is N(0, 1 + n) under some effect, and N(0, 1) under none."""
        return stats.norm.pdf(2.5, scale=np.sqrt(1 + n)) / stats.norm.pdf(2.5)

    sizes = np.geomspace(1, 1e6, 61)
    assert_columns(example, evidence=evidence(sizes), p=[2 * stats.norm.sf(2.5)] * 61)
    turn = root(lambda n: evidence(n) - 1, 10, 1e6)
    assert tipping_points(example, "favours_an_effect") == close([turn])
    (extreme,) = example.extremes["evidence"]
    assert extreme.max == close(evidence(2.5**2 - 1))  # where the variance is z squared


def test_mrsa(example):
    """Gamma(10 + 20, 1 + 4), whose events in 2 more units are negative binomial."""
    assert_columns(
        example,
        mean=6,
        mle=5,
        ci=stats.gamma.interval(0.95, 30, scale=1 / 5),
        over_15_next=stats.nbinom.sf(15, 30, 5 / (5 + 2)),
    )


def test_normal_approximation(example):
    def wald(successes, trials):
        p = successes / trials
        return stats.norm.interval(0.95, p, np.sqrt(p * (1 - p) / trials))

    successes, trials = np.array([13, 130]), np.array([16, 160])
    assert_columns(
        example,
        exact=stats.beta.interval(0.95, 2 + successes, 2 + trials - successes),
        at_mode=wald(successes + 1, trials + 2),  # Beta(2, 2) adds a success and a failure
        wald=wald(successes, trials),
    )


def test_occam(example):
    """A flat prior gives each of the 251 counts the same probability."""
    assert_columns(example, evidence=251 * stats.binom.pmf(np.arange(95, 156), 250, 0.5))


def test_product_preference(example):
    a = np.array([0.5, 1, 2])
    before, after = (p.sf(0.6) / p.cdf(0.6) for p in (stats.beta(a, a), stats.beta(a + 13, a + 3)))
    assert_columns(example, p_better=after / (1 + after), odds=after, evidence=after / before)
    # Carlin and Louis (2008) give these Bayes factors.
    assert example.table["evidence"].to_list() == pytest.approx([34.432, 30.812, 24.604], abs=1e-3)


def test_sequential(example):
    rows = sorted(rows_of("synthetic_tastings.csv"), key=lambda row: int(row["cup"]))
    right = np.cumsum([row["answer"] == "right" for row in rows])
    cups = np.arange(1, len(rows) + 1)
    a, b = right + 1, cups - right + 1
    able = 2 * special.beta(a, b) * stats.beta.sf(0.5, a, b)
    assert_columns(example, evidence=able / 0.5**cups)


def test_succession(example):
    n = np.arange(31)
    assert_columns(example, next=(n + 1) / (n + 2), all_of_next_20=(n + 1) / (n + 21))


def test_weight(example):
    precision = 1 / 5**2 + 10 / 3**2
    mean = (170 / 5**2 + 176 * 10 / 3**2) / precision
    before, after = stats.norm.sf(175, [170, mean], [5, precision**-0.5])
    assert_columns(
        example,
        mean=mean,
        heavy_before=before,
        heavy_after=after,
        evidence=after / (1 - after) / (before / (1 - before)),
    )


def test_wlan_cards(example):
    share = np.arange(11) / 10
    prior = np.array([0, 0.02, 0.03, 0.05, 0.1, 0.15, 0.2, 0.25, 0.15, 0.05, 0])
    posterior = prior * share * (1 - share) ** 2
    assert_columns(
        example,
        next_before=np.average(share, weights=prior),
        next_after=np.average(share, weights=posterior),
        good=np.average(share > 0.5, weights=posterior),
    )
