"""Hypotheses: a region, a prior and a likelihood, each with a default."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from priorsweep.errors import Key, SpecError, dotted, listed
from priorsweep.formulas.tree import (
    COMPARISONS,
    CONNECTIVES,
    Call,
    Name,
    Node,
    is_call,
    names_in,
    operands,
    walk,
)
from priorsweep.plan.expressions import Expression, Scope
from priorsweep.plan.priors import PriorPlan


@dataclass(frozen=True)
class HypothesisPlan:
    name: str
    parameters: tuple[str, ...]
    """The names that its region may limit: parameters, or arms."""
    where: str | None
    region: Expression | None
    prior: PriorPlan | None
    probability: Expression | None
    formula: Expression | None
    why: str | None

    @property
    def key(self) -> Key:
        return ("hypotheses", self.name)

    @property
    def fixed(self) -> list[str]:
        """The parameters that it sets to a point."""
        terms = operands(self.region.node, "and") if self.region else []
        named = [
            [name for name in names_in(term) if name in self.parameters]
            for term in terms
            if is_call(term, "==")
        ]
        return [names[0] for names in named if len(names) == 1]

    @property
    def needs_prior(self) -> bool:
        return set(self.fixed) != set(self.parameters)


def compile_region(
    text: str, key: Key, scope: Scope, parameters: Sequence[str], of_arms: bool
) -> Expression:
    region = scope.compile(text, key, None, free=parameters)
    if of_arms:
        node = region.node
        sides = (
            {side.name for side in node.arguments if isinstance(side, Name)}
            if isinstance(node, Call)
            else set()
        )
        if not is_call(node, *COMPARISONS) or len(sides & set(parameters)) != 2:
            first, second = parameters[0], parameters[-1]
            raise SpecError(
                f"{dotted(key)}: a region compares two arms: {first} == {second}, or !=, > or <.",
                key,
            )
        return region
    leaves = [
        p
        for p in walk(region.node, lambda c: c.function in CONNECTIVES)
        if not is_call(p, *CONNECTIVES)
    ]
    if not all(_limits_one(leaf, parameters) for leaf in leaves):
        name = parameters[0]
        raise SpecError(
            f'{dotted(key)}: "{text}" is not a region. Compare {listed(parameters)} itself with '
            f"numbers, as in {name} == 0.5 or 0.4 < {name} < 0.6.",
            key,
        )
    if any(len(set(names_in(term)) & set(parameters)) > 1 for term in operands(region.node, "and")):
        raise SpecError(
            f"{dotted(key)}: join the limits of different parameters by and, not or.", key
        )
    return region


def _limits_one(node: Node, parameters: Collection[str]) -> bool:
    if not isinstance(node, Call) or node.function not in COMPARISONS:
        return False
    random = [side for side in node.arguments if set(names_in(side)) & set(parameters)]
    return len(random) == 1 and isinstance(random[0], Name)
