"""Bounds over a box hold every value in it."""

import numpy as np
import pytest

from priorsweep.formulas.bounds import bounds
from priorsweep.formulas.evaluate import FUNCTIONS, RELATIONS, bind, evaluate_at
from priorsweep.formulas.parser import parse

FORMULAS = [
    *(f"{function}(x)" for function in FUNCTIONS if function not in ("min", "max")),
    *(f"x {operator} y" for operator in ("+", "-", "*", "/", "**", *RELATIONS)),
    *(f"x ** {power}" for power in (2, 3, -1, -2, 0, 0.5)),
    "min(x, y, 1) - max(-x, y)",
    "x > 0 and not y > x or y < -1",
    "floor(x) == round(y)",
    "x * (1 - y) / (y * (1 - x))",
    "log(abs(x - y)) * exp(-x**2)",
    "1 / -abs(x)",
]


def formula_of(text):
    return bind(parse(text), ["x", "y"], None)


@pytest.mark.parametrize("text", FORMULAS)
def test_bounds_enclose_sampled_values(text):
    random, formula = np.random.default_rng(1), formula_of(text)
    box, points = {}, {}
    for name in "xy":
        # Ends in steps of 1/4 often fall on a pole, a jump or the end of a domain.
        low = random.integers(-12, 12, 500) / 4
        high = low + random.integers(1, 12, 500) / 4
        box[name], points[name] = (low, high), random.uniform(low, high, (100, 500))
    low, high = bounds(formula, box)
    values = evaluate_at(formula, points)
    assert np.isfinite(values).any()
    assert np.all(np.isnan(values) | ((low <= values) & (values <= high)))


@pytest.mark.parametrize(("text", "x", "wanted"), [
    ("x**2", (-1, 3), (0, 9)),
    ("x**3", (-2, 1), (-8, 1)),
    ("1 / x", (0, 4), (0.25, np.inf)),
    ("1 / x", (-4, 0), (-np.inf, -0.25)),
    ("1 / x", (-1, 1), (-np.inf, np.inf)),
    ("x * y", (0, np.inf), (-np.inf, np.inf)),
    ("abs(x) - y", (-3, 1), (-2, 4)),
    ("sqrt(x)", (-1, 4), (0, 2)),
    ("lgamma(x)", (1, 3), (np.log(0.8856031944108887), np.log(2))),
    ("x > y", (3, 4), (1, 1)),
    ("x > y", (1, 4), (0, 1)),
])  # fmt: skip
def test_bounds_are_exact_if_each_name_occurs_once(text, x, wanted):
    assert bounds(formula_of(text), {"x": x, "y": (-1, 2)}) == pytest.approx(wanted)
