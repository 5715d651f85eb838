"""The value of a formula in every cell. A condition is 1 or 0, and anything undefined is NaN."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import special

from priorsweep.arrays import Array, floats
from priorsweep.caching import cached_property
from priorsweep.formulas.slopes import derivative
from priorsweep.formulas.tree import Call, Known, Name, Node, Number

Operations = Mapping[str, Callable[..., Any]]
Resolver = Callable[[Node], Array]
"""The value of a name, or of a call that is not plain arithmetic."""

CONSTANTS = {"pi": np.pi, "inf": np.inf}
RELATIONS = {
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal,
    "==": np.equal, "!=": np.not_equal,
}  # fmt: skip
TIE = 2e-14


def _compare(relation: np.ufunc, left: Array, right: Array) -> Array:
    """Numbers that differ by rounding alone are equal: a Bayes factor of 3 is not under 3."""
    whole = (left == np.floor(left)) & (right == np.floor(right))
    tied = (abs(left - right) < TIE * abs(right)) & ~whole
    return np.where(
        np.isnan(left) | np.isnan(right), np.nan, relation(np.where(tied, right, left), right)
    )


FUNCTIONS: Operations = {
    "exp": np.exp, "log": np.log, "log10": np.log10, "log1p": np.log1p, "sqrt": np.sqrt,
    "abs": np.abs, "floor": np.floor, "round": np.round,
    "logit": special.logit, "expit": special.expit, "lgamma": special.gammaln,
    "min": lambda *values: reduce(np.minimum, values),
    "max": lambda *values: reduce(np.maximum, values),
}  # fmt: skip
OPERATIONS: Operations = {
    **FUNCTIONS,
    **{symbol: partial(_compare, relation) for symbol, relation in RELATIONS.items()},
    "+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "neg": np.negative,
    "**": lambda base, power: base**power,
    "and": np.minimum, "or": np.maximum, "not": lambda truth: 1 - truth,
    # Only the core writes these, for their names are not identifiers.
    ":sign": np.sign, ":digamma": special.digamma, ":log_expit": special.log_expit,
    ":logaddexp": np.logaddexp,
}  # fmt: skip


def evaluate(node: Node, resolve: Resolver, operations: Operations = OPERATIONS) -> Array:
    if isinstance(node, Number | Known):
        return floats(node.value)
    if isinstance(node, Name) and node.name in CONSTANTS:
        return floats(CONSTANTS[node.name])
    if isinstance(node, Call) and node.function in operations:
        return floats(
            operations[node.function](*(evaluate(a, resolve, operations) for a in node.arguments))
        )
    return resolve(node)


def evaluate_at(
    node: Node, values: Mapping[str, Array], operations: Operations = OPERATIONS
) -> Array:
    return evaluate(node, lambda name: values[name.name], operations)  # type: ignore[union-attr]


def bind(node: Node, free: Collection[str], resolve: Resolver) -> Node:
    """The formula of the free names alone, with every other part worked out."""
    if isinstance(node, Name) and node.name in free:
        return node
    if isinstance(node, Call) and node.function in OPERATIONS:
        node = Call(node.function, tuple(bind(a, free, resolve) for a in node.arguments))
        if not all(isinstance(argument, Known) for argument in node.arguments):
            return node
    return Known(evaluate(node, resolve))


@dataclass(frozen=True, eq=False)
class FormulaOf:
    """A bound formula as a function of its one free name."""

    node: Node
    name: str

    @cached_property
    def _slope(self) -> Node:
        return derivative(self.node, self.name)

    def __call__(self, x: Array) -> Array:
        return evaluate_at(self.node, {self.name: floats(x)}) + np.zeros_like(x)

    def slope(self, x: Array) -> Array:
        return evaluate_at(self._slope, {self.name: floats(x)}) + np.zeros_like(x)
