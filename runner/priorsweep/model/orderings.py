"""The probability of an event in several independent arms.

Given one arm, the pivot, every comparison sets a threshold for one other arm, and the others
are independent. So P(b > a and b > c) is the mean over b of P(a < b) P(c < b).
"""

from collections.abc import Mapping
from functools import reduce

import numpy as np

from priorsweep.arrays import Array
from priorsweep.distributions.base import Chances, Distribution
from priorsweep.distributions.density import Density
from priorsweep.distributions.extreme import both_hold
from priorsweep.distributions.mixture import Mixture, components, mixed_chances
from priorsweep.errors import Unavailable
from priorsweep.formulas.evaluate import bind
from priorsweep.formulas.tree import (
    COMPARISONS,
    Call,
    Known,
    Name,
    Node,
    call,
    comparisons_in,
    is_call,
    names_in,
    operands,
    rewritten,
)
from priorsweep.model.events import chances_of, normalised
from priorsweep.numerics.line import Line
from priorsweep.numerics.logs import complementary

TANGLED = "this event is too tangled. Compare one arm with the others, as in a > b and a > c."


def chances_among(arms: Mapping[str, Distribution], event: Node) -> Chances:
    event = rewritten(normalised(event), _difference_moved)
    comparisons = comparisons_in(event)
    if any(len(names_in(side)) > 1 for c in comparisons for side in c.arguments):
        raise Unavailable(TANGLED)
    crossing = [names for c in comparisons if len(names := names_in(c)) > 1]
    pivots = [name for name in names_in(event) if all(name in names for names in crossing)]
    if not pivots:
        return _unrelated(arms, event)
    others = [name for name in names_in(event) if isinstance(arms[name], Mixture)]
    if others and len(comparisons) > 1 and len(names_in(event)) == 2:
        # Between two limits, a narrow component could hide beside a wide one.
        return mixed_chances(
            (w, chances_among({**arms, others[0]: part}, event))
            for w, part in components(arms[others[0]])
        )
    # Sums are exact; and an arm that is inside a formula need not be solved for if it is the pivot.
    wrapped = {
        name
        for c in comparisons
        for side in c.arguments
        if not isinstance(side, Name)
        for name in names_in(side)
    }
    pivot = min(
        pivots,
        key=lambda name: (
            not arms[name].discrete,
            name not in wrapped,
            isinstance(arms[name], Density),
        ),
    )

    def log_chance(side: int) -> Array:
        return arms[pivot].log_chance(
            lambda line, u: log_chance_given(arms, event, pivot, line, u)[side]
        )

    return Chances(*complementary(log_chance(0), log_chance(1)))


def _unrelated(arms: Mapping[str, Distribution], event: Node) -> Chances:
    """Such as a > b and c > d, whose sides share no arm."""
    sides = event.arguments if isinstance(event, Call) and event.function in ("and", "or") else ()
    if not sides or set(names_in(sides[0])) & set(names_in(sides[1])):
        raise Unavailable(TANGLED)
    way = 1 if is_call(event, "and") else -1
    first, second = (chances_among(arms, side)[::way] for side in sides)
    return Chances(*both_hold((first[0], first[1]), (second[0], second[1]))[::way])


def _difference_moved(node: Node) -> Node | None:
    """A - B > c is A > B + c."""
    match node:
        case Call(relation, (Call("-", (left, right)), Known() as margin)) if (
            relation in COMPARISONS and names_in(left) and names_in(right)
        ):
            return call(relation, left, call("+", right, margin) if np.any(margin.value) else right)
    return None


def log_chance_given(
    arms: Mapping[str, Distribution], event: Node, pivot: str, line: Line, u: Array
) -> Chances:
    """The event's chances when the pivot lies at coordinates u."""
    others = [name for name in names_in(event) if name != pivot]
    if len(others) <= 1:
        return _one_other(arms, event, pivot, line, u)
    assert isinstance(event, Call)
    if event.function == "not":
        return Chances(*log_chance_given(arms, event.arguments[0], pivot, line, u)[::-1])
    groups: dict[frozenset[str], Node] = {}
    for term in operands(event, event.function):
        key = frozenset(names_in(term)) - {pivot}
        groups[key] = call(event.function, groups[key], term) if key in groups else term
    if sum(map(len, groups)) > len(others) or len(groups) == 1:
        raise Unavailable(TANGLED)
    way = 1 if event.function == "and" else -1  # by De Morgan, "or" is "and" with the sides swapped
    parts = [log_chance_given(arms, term, pivot, line, u)[::way] for term in groups.values()]
    every, not_every = reduce(both_hold, ((part[0], part[1]) for part in parts))
    return Chances(*(every, not_every)[::way])


def _one_other(
    arms: Mapping[str, Distribution], event: Node, pivot: str, line: Line, u: Array
) -> Chances:
    other = next((name for name in names_in(event) if name != pivot), None)
    match event:
        case Call(relation, (Name(left), Name())) if (
            other and relation[0] in "<>" and isinstance(arms[other], Density)
        ):
            below, above = arms[other].line_tails(line, u)
            return (
                Chances(below, above)
                if (relation[0] == "<") == (left == other)
                else Chances(above, below)
            )

    def chances_at(x: Array) -> Chances:
        given = bind(event, [other] if other else [], lambda _: x)
        if isinstance(given, Known):
            return Chances.certain(given.value)
        return chances_of(arms[other or ""], given)

    return Chances(*line.chances_along(chances_at, u))
