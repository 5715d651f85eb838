"""Sums in a bound formula, read as the coefficient of each term; and formulas of one degree."""

from functools import partial, reduce

import numpy as np

from priorsweep.formulas.algebra import ONE, ZERO, applied, constant
from priorsweep.formulas.tree import COMPARISONS, CONNECTIVES, Call, Known, Name, Node

Terms = dict[Node, float]
"""A sum, as the coefficient of each term. The constant is that of ONE."""

ANY = np.inf
"""The degree of 0."""


def number_in(node: Node) -> float | None:
    is_number = isinstance(node, Known) and node.value.size == 1 and np.isfinite(node.value).all()
    return float(node.value.item()) if isinstance(node, Known) and is_number else None


def plus(one: Terms, other: Terms, times: float = 1.0) -> Terms:
    total = {term: one.get(term, 0.0) + times * other.get(term, 0.0) for term in one | other}
    return {term: coefficient for term, coefficient in total.items() if coefficient}


def terms_of(node: Node) -> Terms:
    if (number := number_in(node)) is not None:
        return plus({}, {ONE: number})
    match node:
        case Call("+" | "-" as operator, (x, y)):
            return plus(terms_of(x), terms_of(y), 1.0 if operator == "+" else -1.0)
        case Call("neg", (x,)):
            return plus({}, terms_of(x), -1.0)
        case Call("*", (x, y)) if number := number_in(x) or number_in(y):
            return plus({}, terms_of(y if number_in(x) else x), number)
        case Call("/", (x, y)) if number := number_in(y):
            return plus({}, terms_of(x), 1 / number)
    return {node: 1.0}


def sum_of(terms: Terms) -> Node:
    each = (
        constant(c) if term is ONE else applied("*", constant(c), term) for term, c in terms.items()
    )
    return reduce(partial(applied, "+"), each) if terms else ZERO


def degree(node: Node) -> float:
    """The d for which f(c x) = c^d f(x) at every c > 0, or NaN. An event's is 0."""
    if not isinstance(node, Call):
        return 1.0 if isinstance(node, Name) else ANY if number_in(node) == 0 else 0.0
    each = [degree(argument) for argument in node.arguments]
    known = {d for d in each if d != ANY} or {ANY}
    common = known.pop() if len(known) == 1 else np.nan
    if node.function in COMPARISONS:
        return np.nan if np.isnan(common) else 0.0
    if node.function in ("+", "-", "neg", "abs", "min", "max", *CONNECTIVES):
        return common
    if node.function in ("*", "/"):
        return each[0] + each[1] * (1 if node.function == "*" else -1)
    power = 0.5 if node.function == "sqrt" else number_in(node.arguments[-1])
    if node.function in ("**", "sqrt") and power is not None:
        return each[0] * power
    return 0.0 if common in (0, ANY) else np.nan


def only_summed(formula: Node, first: str, second: str) -> bool:
    """Whether a formula depends on two names through their sum alone."""
    terms = terms_of(formula)
    inner = (x for term in terms if isinstance(term, Call) for x in term.arguments)
    return terms.get(Name(first)) == terms.get(Name(second)) and all(
        only_summed(part, first, second) for part in inner
    )
