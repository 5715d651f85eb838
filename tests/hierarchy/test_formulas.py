"""Likelihood formulas under hyperpriors, against sums over fine lattices."""

import numpy as np
import pytest
from scipy import stats

from asking import run

COUNTS = [(3, 20), (9, 25), (0, 12), (14, 30)]
SPEC = """
family = "grid"
model.log_likelihood = "{formula}"
data = {{ file = "{path}", columns = {{ k = "k", n = "n" }}, by = ["group"] }}
prior.normal = {{ mean = "mu", sd = {sd} }}
hyperpriors.mu.normal = {{ mean = 0.5, sd = 2 }}
summaries.overall = "mean(mu)"
"""


@pytest.mark.parametrize(
    ("formula", "log_likelihood"),
    [
        # With k = 0 the first two level off as theta falls, and have no peak.
        ("k * theta - n * exp(theta)", lambda k, n, x: k * x - n * np.exp(x)),
        ("k * theta - n * log(1 + exp(theta))", lambda k, n, x: k * x - n * np.logaddexp(0, x)),
        ("-(k - theta**2)**2 / 2", lambda k, n, x: -((k - x**2) ** 2) / 2),
    ],
)
def test_likelihoods_with_no_peak_or_two(formula, log_likelihood, tmp_path):
    path = tmp_path / "counts.csv"
    path.write_text("group,k,n\n" + "".join(f"g{k},{k},{n}\n" for k, n in COUNTS))
    theta, mu = np.linspace(-25, 25, 2501), np.linspace(-12, 12, 241)
    population = stats.norm.pdf(theta, mu[:, None], 1.5)
    weights = stats.norm.pdf(mu, 0.5, 2)
    for k, n in COUNTS:
        weights = weights * (population @ np.exp(log_likelihood(k, n, theta)))

    table = run(SPEC.format(formula=formula, path=path.as_posix(), sd=1.5)).table
    assert table["overall"][0] == pytest.approx(weights @ mu / weights.sum(), abs=1e-6)
