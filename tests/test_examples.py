"""The gallery, and the examples in the README and the manual.

Each spec in specs/ has a test of its name here. The expected values are worked out from the
model's definition with scipy or mpmath, or are published; none comes from priorsweep.
"""

import csv
import re
import tomllib

import mpmath as mp
import numpy as np
import pytest
from scipy import optimize, special, stats

import priorsweep
from asking import ROOT

GALLERY = {path.stem: path for path in (ROOT / "specs").glob("*.*ml")}
PAGES = [
    "README.md",
    "docs/spec.md",
    "docs/comparisons.md",
    "docs/designs.md",
    "docs/hierarchies.md",
    "docs/results.md",
]
NODES, WEIGHTS = special.roots_legendre(200)


@pytest.fixture
def example(request):
    """The results of the spec that the test is named after."""
    results = priorsweep.run(GALLERY[request.node.name.removeprefix("test_")])
    assert results.holds and results.description and not results.warnings
    return results


def test_every_example_has_a_test_of_its_values():
    assert [name for name in GALLERY if f"test_{name}" not in globals()] == []


def close(wanted, rel=1e-9):
    return pytest.approx(np.asarray(wanted, dtype=float), rel=rel, abs=0)


def assert_columns(results, **wanted):
    """Each has a value for every row. A pair, as a tuple, stands for NAME_low and NAME_high."""
    for name, values in wanted.items():
        if isinstance(values, tuple):
            assert_columns(results, **{f"{name}_low": values[0], f"{name}_high": values[1]})
        else:
            assert results.table[name].to_numpy() == close(np.atleast_1d(values)), name


def tipping_points(results, check):
    return np.array([point.value for point in results.checks[check].tipping_points])


def root(f, low, high):
    return optimize.brentq(f, low, high, xtol=1e-14)


def gauss_rule(low, high):
    """The nodes and weights of a Gauss-Legendre rule."""
    half = (high - low) / 2
    return low + half * (NODES + 1), half * WEIGHTS


def rows_of(name):
    return list(csv.DictReader((ROOT / "specs/data" / name).read_text().splitlines()))


def test_ab_test(example):
    kept, lost = {"variant": 8279, "control": 8502}, {"variant": 37210, "control": 36198}
    variant, control = (stats.beta(kept[arm] + 1, lost[arm] + 1) for arm in kept)
    c, weights = gauss_rule(0.17, 0.21)  # ten sds to each side of the control's mean
    weights = weights * control.pdf(c)

    def gain_quantile(p):
        return root(lambda gain: weights @ variant.cdf(c + gain) - p, -0.1, 0.1)

    # E[max(c - V, 0)] = c P(V < c) - E[V; V < c], and v times a beta density is another one.
    size_biased = stats.beta(kept["variant"] + 2, lost["variant"] + 1)
    apart = mp.fprod(mp.beta(kept[arm] + 1, lost[arm] + 1) for arm in kept)
    together = mp.beta(sum(kept.values()) + 1, sum(lost.values()) + 1)
    assert_columns(
        example,
        better=weights @ variant.sf(c),
        gain=(gain_quantile(0.025), gain_quantile(0.975)),
        lift=root(lambda lift: weights @ variant.cdf(c * (1 + lift)) - 0.5, -0.1, 0.1),
        loss_if_shipped=weights @ (c * variant.cdf(c) - variant.mean() * size_biased.cdf(c)),
        evidence=apart / together,
    )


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


def test_historical_control(example):
    a, b = np.array([19.2, 3.5, 1]), np.array([57.8, 9.4, 1])
    marginals = stats.betabinom.pmf(1, 6, a, b)
    x, weights = gauss_rule(0, 1)
    densities = stats.beta.pdf(x[:, None], a + 1, b + 5)
    beaten = weights * stats.beta.sf(x, 0.5 + 14, 1 + 10) @ densities

    def better(vague):
        shares = [0.62 * (1 - vague), 0.38 * (1 - vague), vague]
        return np.average(beaten, weights=marginals * shares)

    assert_columns(example, better=[better(vague) for vague in np.linspace(0, 1, 11)])
    most = root(lambda vague: better(vague) - 0.975, 0, 1)
    assert tipping_points(example, "strict") == close([most])


def test_euro_coin_averaged(example):
    z, weights = gauss_rule(-9, 9)
    a = np.exp(2 + 1.5 * z)
    log_ratio = special.betaln(140 + a, 110 + a) - special.betaln(a, a) + 250 * np.log(2)
    terms = weights * stats.norm.pdf(z) * np.exp(log_ratio)
    row = example.table.row(0, named=True)
    assert row["evidence"] == close(terms.sum(), 1e-6)
    assert row["bias"] == close(np.average((140 + a) / (250 + 2 * a), weights=terms), 1e-6)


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


def numbers_of(name, *columns):
    return np.array([[float(row[column]) for row in rows_of(name)] for column in columns])


def test_meta_analysis(example):
    """Given tau, mu and a new study are normal."""
    y, se = numbers_of("rejections.csv", "log_or", "se")

    def summaries(scale):
        tau, weights = gauss_rule(0, 8 * scale)
        variances = se**2 + tau[:, None] ** 2
        precision = 1 / 4**2 + (1 / variances).sum(axis=1)
        mean = (y / variances).sum(axis=1) / precision
        deviance = (np.log(variances) + y**2 / variances).sum(axis=1) - mean**2 * precision
        weights = weights * np.exp(-(deviance + (tau / scale) ** 2) / 2) / np.sqrt(precision)
        harm = special.ndtr(mean / np.sqrt(1 / precision + tau**2))
        benefit = special.ndtr(-mean * np.sqrt(precision))
        return np.average([harm, mean, benefit], axis=1, weights=weights)

    wanted = [summaries(scale) for scale in example.table["scale"]]
    assert example.table["harm", "overall", "benefit"].to_numpy() == close(wanted, 1e-6)
    tip = root(lambda scale: summaries(scale)[0] - 0.025, 0.5, 2)
    assert tipping_points(example, "works_next_time") == close([tip], 1e-5)


def binomial_on_log_odds(successes, trials, log_odds):
    return np.exp(successes * log_odds - trials * np.logaddexp(0, log_odds))


def test_trial_from_history(example):
    """Each trial's log odds by the trapezoid rule in z, over a Gauss rule of mu and tau."""
    (x, w), z = special.roots_legendre(64), np.linspace(-7, 7, 281)
    mu, tau = -1.1 + 2.5 * x[:, None], 1.5 * (1 + x)
    log_odds, dz = mu[..., None] + tau[:, None] * z, stats.norm.pdf(z) * (z[1] - z[0])
    weights = np.outer(w, w) * stats.norm.pdf(mu, 0, 2) * stats.norm.pdf(tau)
    for successes, trials in numbers_of("earlier_placebo.csv", "responders", "patients").T:
        weights = weights * (binomial_on_log_odds(successes, trials, log_odds) @ dz)
    learned = (weights / weights.sum())[..., None] * dz * binomial_on_log_odds(1, 6, log_odds)
    p, dp = gauss_rule(0, 1)
    flat, vague = dp * p * (1 - p) ** 5, example.table["vague"].to_numpy()
    wins = (1 - vague) * np.sum(learned * special.betainc(11, 15, special.expit(-log_odds)))
    wins += vague * np.sum(flat * special.betainc(11, 15, 1 - p))
    wanted = wins / ((1 - vague) * learned.sum() + vague * flat.sum())
    assert example.table["better"].to_numpy() == close(wanted, 1e-6)


def test_hospital_ranking(example):
    deaths, operations = numbers_of("infant_surgery.csv", "deaths", "operations")
    (log_odds, across), (z, up) = gauss_rule(-6, 2), gauss_rule(-7, 7)
    typical, size = special.expit(log_odds)[:, None, None], np.exp(4 + 1.5 * z)[:, None]
    a, b = typical * size, (1 - typical) * size
    logs = special.betaln(a + deaths, b + operations - deaths) - special.betaln(a, b)
    weights = np.exp(logs.sum(axis=2) - logs.sum(axis=2).max()) * stats.norm.pdf(z) * up
    weights = (weights * across[:, None])[..., None] * typical * (1 - typical) ** 9
    weights /= weights.sum()
    shrunken = np.sum(weights * (a + deaths) / (size + operations), axis=(0, 1))
    high = np.sum(weights * special.betainc(b + operations - deaths, a + deaths, 0.9), axis=(0, 1))
    assert example.table["shrunken"].to_numpy() == close(shrunken, 1e-6)
    assert example.table["high"].to_numpy() == close(high, 1e-6)
    assert example.table["overall"][0] == close(np.sum(weights * typical), 1e-6)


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
    assert_columns(example, odds=after, evidence=after / before)
    # Carlin and Louis (2008) give these Bayes factors.
    assert example.table["evidence"].to_list() == pytest.approx([34.432, 30.812, 24.604], abs=1e-3)


def test_replication(example):
    t, df, size = -0.6, 50 + 52 - 2, 50 * 52 / (50 + 52)
    effect, weights = gauss_rule(0, 2)  # at 2 the likelihood is under 1e-24 of that at 0
    likelihood = stats.nct.pdf(t, df, effect * np.sqrt(size))

    def evidence(scale):
        prior = stats.halfcauchy.pdf(effect, scale=scale)
        return stats.t.pdf(t, df) / (weights @ (prior * likelihood))

    assert_columns(example, evidence=[evidence(scale) for scale in np.linspace(0.1, 1.5, 15)])
    narrowest = root(lambda scale: evidence(scale) - 3, 0.1, 1.5)
    assert tipping_points(example, "supports_none") == close([narrowest])


def test_sample_size(example):
    def chances(n):
        """Under a flat prior each count has the chance 1 / (n + 1), and the prior odds are 4."""
        counts = np.arange(n + 1)
        posterior = stats.beta(counts + 1, n - counts + 1)
        active, inactive = posterior.sf(0.2), posterior.cdf(0.2)
        convincing = active >= 10 * 4 * inactive
        return active @ convincing / (n + 1) / 0.8, inactive @ convincing / (n + 1) / 0.2

    power, misled = np.array([chances(n) for n in range(60, 141)]).T
    assert_columns(example, power=power, misled=misled)
    sizes, enough = example.table["n"], example.table["enough"]
    assert enough.to_list() == (power >= 0.9).tolist()
    assert (sizes.filter(enough).min(), sizes.filter(~enough).max() + 1) == (96, 110)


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


def endings(looks, step):
    """By look, the chances of its two decisions, and the expected size: a sum over all paths.

    A look is a size and two masks of the counts. `step` gives P(new count | old count).
    """
    going, before, found, size = np.ones(1), 0, [], 0.0
    for n, first, second in looks:
        old, new = np.arange(before + 1), np.arange(n + 1)[:, None]
        size += (n - before) * going.sum()
        going, before = step(new - old, n - before, old, before) @ going, n
        found.append([going @ first, going @ (second & ~first)])
        going = going * ~(first | second)
    return np.array(found), size


def at_rate(p):
    return lambda more, trials, *_: stats.binom.pmf(more, trials, p)


def test_vaccine_trial(example):
    # The protocol's splits of the cases, vaccine to placebo: 6:26, 15:47, 25:67, 35:85 and 53:111.
    rules = [(32, 6, 15), (62, 15, 26), (92, 25, 35), (120, 35, 121), (164, 53, 165)]
    looks = [(n, np.arange(n + 1) <= most, np.arange(n + 1) >= least) for n, most, least in rules]
    found = [endings(looks, at_rate((1 - e) / (2 - e))) for e in (0.3, 0.5, 0.6, 0.7)]
    power = [chances[:, 0].sum() for chances, _ in found]
    assert_columns(example, power=power, type_one_error=[power[0]] * 4, cases=[n for _, n in found])
    assert [
        [(r.decision, r.low, r.high) for r in look.boundaries] for look in example.design.looks
    ] == [
        [("success", 0, most), *[("futility", least, n)] * (least <= n)] for n, most, least in rules
    ]


def test_two_stage_trial(example):
    first, second = np.ogrid[:18, :21]
    poor, good = (
        stats.binom.pmf(first, 17, p) * stats.binom.pmf(second, 20, p) for p in (0.2, 0.4)
    )
    wins = (first > 3) & (first + second > 10)
    assert_columns(
        example,
        type_one_error=poor[wins].sum(),
        power=good[wins].sum(),
        patients_if_poor=17 + 20 * stats.binom.sf(3, 17, 0.2),
        bias_if_poor=np.sum(poor * np.where(first > 3, (first + second) / 37, first / 17)) - 0.2,
    )


def test_two_arm_design(example):
    x, treated, placebo = (NODES + 1) / 2, np.arange(25), np.arange(7)
    above = stats.beta.sf(x, 0.5 + treated[:, None], 25 - treated[:, None])
    density = stats.beta.pdf(x, 11 + placebo[:, None], 38 - placebo[:, None])
    wins = above * WEIGHTS / 2 @ density.T > 0.95

    def success(p, q):
        return stats.binom.pmf(treated, 24, p) @ wins @ stats.binom.pmf(placebo, 6, q)

    errors = [success(rate, rate) for rate in np.linspace(0.1, 0.5, 9)]
    assert_columns(example, power=[success(0.6, 0.25)] * 9, type_one_error=errors)
    limit = root(lambda rate: success(rate, rate) - 0.1, 0.1, 0.5)
    assert tipping_points(example, "controlled") == close([limit], rel=1e-7)
    regions = example.design.looks[0].boundaries
    assert [(r.other, r.low, r.high) for r in regions] == [
        (y, wins[:, y].argmax(), 24) for y in placebo
    ]


def test_ab_test_size(example):
    def shipped(n, p):
        # Under flat priors, variant > control has a hypergeometric probability (Altham, 1969).
        a, b = np.ogrid[: n // 4, : n // 4]
        ships = np.zeros((n // 4, n // 4), dtype=bool)
        edge = 0
        for y in range(n // 4):
            while stats.hypergeom.cdf(edge, 2 * n + 2, n + 1, edge + y + 1) <= 0.95:
                edge += 1
            ships[edge:, y] = True
        return np.sum(ships * stats.binom.pmf(a, n, p) * stats.binom.pmf(b, n, 0.1))

    rows = example.table.filter(users=1500).row(0, named=True)
    assert [rows["power"], rows["type_one_error"]] == close([shipped(1500, p) for p in (0.13, 0.1)])


def test_flip_until_sure(example):
    looks = []
    for n in range(1, 301):
        heads = np.arange(n + 1)
        bf = np.exp(special.betaln(10 + heads, 10 + n - heads) - special.betaln(10, 10)) * 2.0**n
        looks.append((n, bf > 10, 1 / bf > 3))

    def biased(more, _, heads, flips):
        p = (10 + heads) / (20 + flips)
        return (more == 1) * p + (more == 0) * (1 - p)

    fair, _ = endings(looks, lambda more, *_: np.isin(more, (0, 1)) / 2)
    chances, flips = endings(looks, biased)
    assert_columns(example, misled=fair[:, 0].sum(), power=chances[:, 0].sum(), flips=flips)


def test_poll(example):
    decided = stats.beta(479, 413)
    assert_columns(
        example,
        ahead=decided.sf(0.5),
        lead=66 / 1003,
        majority=stats.beta(479, 524).sf(0.5),
        decided=decided.interval(0.95),
    )


def test_release_gate(example):
    pairs = [row["current"] + row["candidate"] for row in rows_of("synthetic_benchmark.csv")]
    fixed, broken, total = pairs.count("01") + 1, pairs.count("10") + 1, len(pairs) + 3
    assert_columns(
        example,
        better=stats.beta(fixed, broken).sf(0.5),
        gain=(fixed - broken) / total,
        breaks=stats.beta(broken, total - broken).ppf(0.95),
    )
    scores = [pairs.count("11") + pairs.count(own) for own in ("10", "01")]
    current, candidate = (stats.beta(k + 1, len(pairs) - k + 1) for k in scores)
    assert current.expect(candidate.sf) < 0.975  # as independent arms


def exceeds(first, second, line):
    """P(second > line(first))."""
    x, weights = gauss_rule(*first.ppf([1e-15, 1 - 1e-15]))
    return weights @ (first.pdf(x) * second.sf(line(x)))


def test_revenue_per_user(example):
    def mean_under(offer):
        rows = [row for row in rows_of("synthetic_revenue.csv") if row["offer"] == offer]
        x = np.repeat([float(r["revenue"]) for r in rows], [int(r["users"]) for r in rows])
        return stats.t(len(x) - 1, x.mean(), stats.sem(x))

    monthly, annual = mean_under("monthly"), mean_under("annual")

    def gain_exceeded_with(p):
        return root(lambda gain: exceeds(monthly, annual, lambda x: x + gain) - p, -5, 5)

    assert_columns(
        example,
        better=exceeds(monthly, annual, lambda x: x),
        gain=annual.mean() - monthly.mean(),
        gain_range=(gain_exceeded_with(0.975), gain_exceeded_with(0.025)),
    )


def test_checkout_test(example):
    rows = rows_of("synthetic_checkout.csv")

    def rate(version, metric, day):
        seen = [r for r in rows if r["version"] == version and r["date"] <= day]
        counts = (sum(int(r["visitors"]) for r in seen if r[metric] == x) for x in "10")
        return stats.beta(*(count + 1 for count in counts))

    def lift_exceeded_with(p, old, new):
        return root(lambda lift: exceeds(old, new, lambda x: x * (1 + lift)) - p, -0.9, 3)

    days = sorted({row["date"] for row in rows})
    arms = [
        (rate("old", metric, day), rate("new", metric, day))
        for metric in ("added_to_cart", "bought")
        for day in days
    ]
    high, median, low = ([lift_exceeded_with(p, *a) for a in arms] for p in (0.025, 0.5, 0.975))
    better = [exceeds(*pair, lambda x: x) for pair in arms]
    assert_columns(example, better=better, lift=median, lift_range=(low, high))


def blocks(language, page):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "text", [pytest.param(text, id=page) for page in PAGES for text in blocks("toml", page)]
)
def test_a_spec_in_the_manual_runs(text, monkeypatch):
    monkeypatch.chdir(ROOT / "specs")
    results = priorsweep.run(tomllib.loads(text))
    assert results.holds and not results.warnings
    for name, shown in re.findall(r"^(\w+) = .*  # ([-\d.]+)$", text, re.MULTILINE):
        row = (results.baseline if results.baseline.height else results.table).row(0, named=True)
        assert row[name] == pytest.approx(float(shown), rel=1e-3)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks("python", page)])
def test_a_program_in_the_manual_runs(page, tmp_path, monkeypatch):
    """A page's blocks are one program: a later one may use what an earlier one made."""
    (tmp_path / "specs").symlink_to(ROOT / "specs")
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks("python", page)), {})
    assert list(tmp_path.glob("results/*/report.html"))
