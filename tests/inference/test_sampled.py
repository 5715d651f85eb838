import numpy as np
import pytest

from asking import expect
from reference.sampled import MODELS

COUNTS = {"two_parameters": 2, "three_parameters": 1, "t_test": 3}


@pytest.mark.parametrize(
    ("model", "seed"),
    [(model, seed) for model in MODELS for seed in range(COUNTS.get(model.__name__, 5))],
)
def test_quadrature_keeps_its_promise(model, seed):
    spec, answers = model(np.random.default_rng([1, seed]))
    for formula, wanted in answers.items():
        expect(spec, formula, wanted, MODELS[model])
