"""How finely the ranges are searched between the table's points."""

from dataclasses import replace
from math import ceil

from priorsweep.plan.plan import Plan

FINEST = 1024  # intervals along a range
AFFORDABLE = 4_000_000  # in nodes of quadrature: a few seconds


def range_axes(plan: Plan) -> list[int]:
    return [
        2 + index for index, variable in enumerate(plan.variables.values()) if variable.is_range
    ]


def is_affordable(cells: int, effort: int) -> bool:
    return cells * (effort + 20) <= AFFORDABLE


def subdivisions(plan: Plan, axis: int, effort: int) -> int:
    """A coarse range is subdivided, so that a peak need not show in the table to be found."""
    parts = ceil(FINEST / (plan.shape[axis] - 1))
    while parts > 1 and not is_affordable(plan.cells * parts, effort):
        parts //= 2
    return parts


def subdivided(plan: Plan, axis: int, parts: int) -> Plan:
    name, variable = list(plan.variables.items())[axis - 2]
    return replace(
        plan,
        variables={
            **plan.variables,
            name: replace(variable, count=(variable.count - 1) * parts + 1),
        },
    )
