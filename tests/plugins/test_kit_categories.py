"""The kit on a third party's family with categories."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import special

from priorsweep.plugin import Dirichlet, Family
from priorsweep.testing import check_family


@dataclass(frozen=True)
class Draws(Family):
    """Draws in their order, so without the multinomial coefficient."""

    name, conjugate, has_categories = "draws", "dirichlet", True
    parameters = {}
    size = "total"
    example = {
        "data": {"counts": {"red": 7, "green": 2, "blue": 4}},
        "prior": {"dirichlet": {"a": {"blue": 1.5, "red": 2, "green": 3}}},
    }

    counts: Sequence = ()

    @property
    def total(self):
        return np.asarray(sum(self.counts))

    def log_likelihood(self, *shares):
        return sum(map(special.xlogy, self.counts, shares))

    def update(self, prior):
        return Dirichlet([a + count for a, count in zip(prior.a, self.counts, strict=True)])

    def unseen(self):
        return replace(self, counts=[0.0] * len(self.counts))


class Reversed(Draws):
    def update(self, prior):
        return Draws(self.counts[::-1]).update(prior)


class WithCoefficient(Draws):
    def log_evidence(self, prior):
        return prior.log_chance(self.counts)


def with_status(family, status):
    return {outcome.check for outcome in check_family(family) if outcome.status == status}


def test_a_family_with_categories_passes():
    assert with_status(Draws, "failed") == set()
    assert "marginal_likelihood_equals_quadrature" in with_status(Draws, "passed")


@pytest.mark.parametrize(
    ("family", "check"),
    [
        (Reversed, "update_obeys_bayes_rule"),
        (WithCoefficient, "marginal_likelihood_equals_quadrature"),
    ],
)
def test_its_mistakes_are_found(family, check):
    assert check in with_status(family, "failed")
