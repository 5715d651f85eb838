"""A family that misbehaves is named, and never gives a number."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

from asking import run
from priorsweep import SpecError
from priorsweep.plugin import Beta, Gamma, hookimpl
from priorsweep_families.beta_binomial import BetaBinomial

SPEC = """
family = "odd"
prior.beta = { a = "a", b = 1 }
data = { successes = 1, trials = 3 }
sweep.a = [1, 2, 3]
"""


@pytest.mark.parametrize(("method", "body", "words"), [
    ("update", lambda self, prior: Beta(prior.a * np.nan, 1.0), "NaN from update"),
    ("update", lambda self, prior: Beta(np.sum(prior.a), 1.0), "wrong shape from update"),
    ("update", lambda self, prior: Gamma(prior.a, 1.0), "must return a Beta"),
    ("log_likelihood", lambda self, theta: np.sum(theta), "wrong shape from log_likelihood"),
    ("log_evidence", lambda self, prior: np.log(2 - prior.a), "NaN from log_evidence.* at a = 3"),
    ("log_evidence", lambda self, prior: np.zeros(7), "wrong shape"),
    ("log_evidence", lambda self, prior: 1 / 0, "ZeroDivisionError"),
])  # fmt: skip
def test_the_plugin_is_named(method, body, words):
    family = dataclass(frozen=True)(
        type("Odd", (BetaBinomial,), {"name": "odd", "likelihood_name": None, method: body})
    )
    plugin = SimpleNamespace(
        __name__="odd_plugin", API_VERSION=1, priorsweep_families=hookimpl(lambda: [family])
    )
    with pytest.raises(SpecError, match=words) as caught:
        run(SPEC, plugins=[plugin])
    assert "odd" in str(caught.value)
