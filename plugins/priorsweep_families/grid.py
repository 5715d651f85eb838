"""Any prior on any likelihood. The core does the quadrature, so there is little to say."""

from dataclasses import dataclass

from priorsweep.plugin import Family


@dataclass(frozen=True)
class GridFamily(Family):
    name = "grid"
    borrows_likelihood = True
    example = {
        "model": {"likelihood": "binomial"},
        "data": {"successes": 13, "trials": 16},
        "prior": {"logistic": {"location": 0, "scale": 0.5}, "on": "logit"},
    }
