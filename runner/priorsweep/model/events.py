"""Conditions on one quantity, as regions and probabilities."""

from collections.abc import Sequence

import numpy as np

from priorsweep.arrays import Array, Mask, floats
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Chances, Distribution
from priorsweep.distributions.counts import Counts
from priorsweep.distributions.mixture import Mixture, weighted_log_sum
from priorsweep.distributions.region import Region, Signs
from priorsweep.distributions.transformed import Transformed, transform
from priorsweep.formulas.evaluate import RELATIONS, FormulaOf, evaluate, evaluate_at
from priorsweep.formulas.tree import (
    COMPARISONS,
    MIRRORED,
    Call,
    Known,
    Name,
    Node,
    call,
    comparisons_in,
    is_call,
    names_in,
    rewritten,
    walk,
)
from priorsweep.numerics.logs import complementary


def normalised(event: Node) -> Node:
    """Every comparison with its random side on the left, and abs, min and max spelt out."""

    def rule(node: Node) -> Node | None:
        if not isinstance(node, Call) or node.function not in COMPARISONS:
            return None
        relation, (left, right) = node.function, node.arguments
        if isinstance(left, Known) or (
            is_call(right, "min", "max", "abs") and not is_call(left, "min", "max", "abs")
        ):
            relation, left, right = MIRRORED[relation], right, left
        if isinstance(left, Call) and relation[0] in "<>":
            if left.function == "abs":
                low, high = (
                    normalised(call(r, left.arguments[0], side))
                    for r, side in ((MIRRORED[relation], _negated(right)), (relation, right))
                )
                return call("and" if relation[0] == "<" else "or", low, high)
            if left.function in ("min", "max") and len(names_in(left)) > 1:
                joint = "and" if (left.function == "max") == (relation[0] == "<") else "or"
                return call(
                    joint,
                    *(
                        normalised(call(relation, term, right))
                        for term in (left.arguments[0], _rest(left))
                    ),
                )
        return call(relation, left, right)

    return rewritten(event, rule)


def _negated(node: Node) -> Node:
    return Known(-node.value) if isinstance(node, Known) else call("neg", node)


def _rest(extreme: Call) -> Node:
    return (
        extreme.arguments[1]
        if len(extreme.arguments) == 2
        else Call(extreme.function, extreme.arguments[1:])
    )


def holds_where(event: Node, comparisons: Sequence[Call], signs: Signs) -> Mask:
    """The truth of an event, given which side of its threshold each comparison falls on."""
    truths: dict[Node, Node] = {
        c: Known(floats(RELATIONS[c.function](sign, 0)))
        for c, sign in zip(comparisons, signs, strict=True)
    }
    return np.asarray(evaluate_at(rewritten(event, truths.get), {}) == 1)


def thresholds_of(comparisons: Sequence[Call]) -> list[Array]:
    return [evaluate_at(comparison.arguments[1], {}) for comparison in comparisons]


def region_of(event: Node) -> Region:
    """Of a normalised event whose comparisons all have one left side, and a known right."""
    comparisons = comparisons_in(event)
    return Region.where(
        lambda signs: holds_where(event, comparisons, signs), thresholds_of(comparisons)
    )


def sole_quantity(event: Node) -> Node | None:
    """The one formula that a normalised event compares with known numbers, if there is one."""
    sides = [comparison.arguments for comparison in comparisons_in(event)]
    alike = all(_same(left, sides[0][0]) and not names_in(right) for left, right in sides)
    return sides[0][0] if sides and alike else None


def _same(one: Node, other: Node) -> bool:
    def alike(a: Node, b: Node) -> bool:
        if isinstance(a, Known) and isinstance(b, Known):
            return np.array_equal(a.value, b.value, equal_nan=True)
        return is_call(b, a.function) if isinstance(a, Call) else a == b

    return one is other or all(alike(a, b) for a, b in zip(walk(one), walk(other), strict=False))


def formula_of(distribution: Distribution, formula: Node) -> Distribution:
    """The distribution of a formula whose one name stands for this quantity."""
    return (
        distribution
        if isinstance(formula, Name)
        else transform(distribution, FormulaOf(formula, names_in(formula)[0]))
    )


def chances_of(distribution: Distribution, event: Node) -> Chances:
    """The probability of an event whose one name stands for this quantity."""
    event = normalised(event)
    undefined = sum(
        np.where(np.isnan(n.value), np.nan, 0.0) for n in walk(event) if isinstance(n, Known)
    )
    if (quantity := sole_quantity(event)) is not None:
        found = formula_of(distribution, quantity).chances(region_of(event))
    else:
        found = Chances(
            *complementary(*(_log_mass(distribution, e) for e in (event, call("not", event))))
        )
    return Chances(found.log_true + undefined, found.log_false + undefined)


def _log_mass(distribution: Distribution, event: Node) -> Array:
    """Comparisons of different formulas are each solved for the quantity itself."""
    if isinstance(distribution, Mixture):
        return weighted_log_sum((w, _log_mass(part, event)) for w, part in distribution.parts)
    if isinstance(distribution, Atoms | Counts):
        return distribution.log_expect(lambda _, x: np.log(evaluate(event, lambda _: x)))
    comparisons = comparisons_in(event)
    margins = [
        Transformed(distribution, FormulaOf(call("-", *c.arguments), names_in(c)[0]))
        for c in comparisons
    ]

    def holds(signs: Signs) -> Mask:
        oriented = [np.where(m.rises, sign, -sign) for m, sign in zip(margins, signs, strict=True)]
        return holds_where(event, comparisons, oriented)

    return distribution.log_mass(Region.where(holds, [margin.preimage(0.0) for margin in margins]))
