"""Interval arithmetic: bounds on a formula over a whole box of its names.

They are exact if each name occurs once, and otherwise too wide. Where a function is undefined in
part of the box, they are those of the rest.
"""

from collections.abc import Callable, Mapping
from functools import partial, reduce

import numpy as np
from scipy import special

from priorsweep.arrays import Array, Numbers, floats
from priorsweep.formulas.evaluate import OPERATIONS, Operations, fold
from priorsweep.formulas.tree import Known, Name, Node

Bounds = tuple[Array, Array]
Box = Mapping[str, tuple[Numbers, Numbers]]

LGAMMA_LEAST_AT = 1.4616321449683623


def bounds(formula: Node, box: Box) -> Bounds:
    def given(leaf: Name | Known) -> Bounds:
        low, high = box[leaf.name] if isinstance(leaf, Name) else (leaf.value, leaf.value)
        return floats(low), floats(high)

    low, high = fold(formula, given, RULES)
    return _or_anything(low, high)


def _or_anything(low: Array, high: Array) -> Bounds:
    return np.fmax(low, -np.inf), np.fmin(high, np.inf)


def _rising(function: str, first: float = -np.inf, last: float = np.inf) -> Callable[..., Bounds]:
    """For a function that rises in every argument, on its domain."""

    def rule(*arguments: Bounds) -> Bounds:
        ends = ([np.clip(x[side], first, last) for x in arguments] for side in (0, 1))
        return _or_anything(*(OPERATIONS[function](*end) for end in ends))

    return rule


def _negated(x: Bounds) -> Bounds:
    return -x[1], -x[0]


def _difference(x: Bounds, y: Bounds) -> Bounds:
    return _or_anything(x[0] - y[1], x[1] - y[0])


def _distinct(x: Bounds) -> tuple[Array, ...]:
    return x[:1] if x[0] is x[1] else x


def _product(x: Bounds, y: Bounds) -> Bounds:
    """An infinite end is a limit, so 0 times it is 0."""
    corners = [a * b for a in _distinct(x) for b in _distinct(y)]
    corners = [np.where(np.isnan(corner), 0.0, corner) for corner in corners]
    return reduce(np.minimum, corners), reduce(np.maximum, corners)


def _reciprocal(x: Bounds) -> Bounds:
    one_sign = (x[0] >= 0) | (x[1] <= 0)
    return (
        np.where(one_sign & (x[1] != 0), 1 / x[1], -np.inf),
        np.where(one_sign & (x[0] != 0), 1 / x[0], np.inf),
    )


def _size(x: Bounds) -> Bounds:
    return np.maximum(np.maximum(x[0], -x[1]), 0), np.maximum(-x[0], x[1])


def _power(x: Bounds, y: Bounds) -> Bounds:
    """The hull of its values for a positive base and, at whole powers, for a negative one."""
    is_whole = (y[0] == y[1]) & (y[0] == np.floor(y[0]))
    positive = np.where((x[1] > 0) | (x[0] == 0), 1.0, np.nan)
    negative = np.where((x[0] < 0) & is_whole, (-1.0) ** y[0], np.nan)
    corners = [
        sign * np.maximum(base, 0.0) ** power
        for bases, sign in ((x, positive), (_negated(x), negative))
        for base in bases
        for power in _distinct(y)
    ]
    return _or_anything(reduce(np.fmin, corners), reduce(np.fmax, corners))


def _lgamma(x: Bounds) -> Bounds:
    least = special.gammaln(np.clip(LGAMMA_LEAST_AT, *x))
    greatest = np.maximum(special.gammaln(x[0]), special.gammaln(x[1]))
    return np.where(x[0] < 0, -np.inf, least), np.where(x[0] < 0, np.inf, greatest)


def _digamma(x: Bounds) -> Bounds:
    low, high = special.digamma(x[0]), special.digamma(x[1])
    return np.where(x[0] <= 0, -np.inf, low), np.where(x[0] < 0, np.inf, high)


def _below(relation: np.ufunc, x: Bounds, y: Bounds) -> Bounds:
    return floats(relation(x[1], y[0])), floats(relation(x[0], y[1]))


def _equal(x: Bounds, y: Bounds) -> Bounds:
    return _rising("and")(_below(np.less_equal, x, y), _below(np.less_equal, y, x))


def _not(x: Bounds) -> Bounds:
    return 1 - x[1], 1 - x[0]


RISING = ("+", "exp", "expit", "floor", "round", "min", "max", "and", "or", ":sign")
DOMAINS = {
    "log": (0.0, np.inf),
    "log10": (0.0, np.inf),
    "sqrt": (0.0, np.inf),
    "log1p": (-1.0, np.inf),
    "logit": (0.0, 1.0),
}
RULES: Operations = {
    **{function: _rising(function) for function in RISING},
    **{function: _rising(function, *ends) for function, ends in DOMAINS.items()},
    "neg": _negated,
    "-": _difference,
    "*": _product,
    "/": lambda x, y: _product(x, _reciprocal(y)),
    "**": _power,
    "abs": _size,
    "lgamma": _lgamma,
    "<": partial(_below, np.less),
    "<=": partial(_below, np.less_equal),
    ">": lambda x, y: _below(np.less, y, x),
    ">=": lambda x, y: _below(np.less_equal, y, x),
    "==": _equal,
    "!=": lambda x, y: _not(_equal(x, y)),
    "not": _not,
    ":digamma": _digamma,
    ":undefined": lambda x: (floats(0.0), floats(1.0)),
}
