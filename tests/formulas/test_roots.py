"""The roots that algebra gives include every change of sign."""

import numpy as np
import pytest

from priorsweep.formulas.algebra import NUMERICAL, roots
from priorsweep.formulas.evaluate import bind, evaluate_at
from priorsweep.formulas.parser import parse
from priorsweep.formulas.tree import is_call


def roots_in_x(text):
    return roots(bind(parse(text), ["x", "y"], None), "x")


@pytest.mark.parametrize(("text", "wanted"), [
    ("3 * x - y", [2 / 3]),
    ("1 / (x - 1) > y", [1, 1.5]),
    ("abs(x - y) < 0.5", [1.5, 2.5]),
    ("(x - 1)**2 - y", [1 - 2**0.5, 1 + 2**0.5]),
    ("y**x - 8", [3]),
    ("logit(x) > log(y)", [0, 2 / 3, 1]),
    ("x / (1 - x) - y", [2 / 3, 1]),
    ("x * (3 - x) - y", [1, 2]),
    ("exp(x)**2 - 3 * exp(x) + y", [0, np.log(2)]),
    ("max(x, -2 * x) - y", [-1, 2]),
    ("abs(x) + x / 2 - 3", [-6, 2]),
    ("floor(x) == y", [2, 3]),
    ("x > 1 and x < y", [1, 2]),
    # The school formula loses the small root, and divides by 0 in the second.
    ("x * x - 1e12 * x + y", [2e-12, 1e12]),
    ("(y - 2) * x * x + x - 5", [5]),
])  # fmt: skip
def test_every_change_is_among_the_roots(text, wanted):
    found = [evaluate_at(root, {"y": np.array(2.0)}) for root in roots_in_x(text)]
    for root in wanted:
        assert np.isclose(found, root, rtol=1e-13, atol=1e-15 * (root == 0)).any()


@pytest.mark.parametrize("text", ["x * exp(x) - y", "x**5 + x - y"])
def test_what_algebra_cannot_solve_is_left_to_numbers(text):
    assert any(is_call(root, NUMERICAL) for root in roots_in_x(text))


def test_a_formula_without_the_name_has_no_roots():
    assert roots_in_x("y - 2") == []
