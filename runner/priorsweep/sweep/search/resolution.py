"""How finely the ranges are searched between the table's points."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import ceil

from priorsweep.plan.plan import Plan
from priorsweep.sweep.cells import Block, blocks
from priorsweep.sweep.workers import Workers

FINEST = 1024  # intervals along a range
AFFORDABLE = 4_000_000  # in nodes of quadrature: a few seconds
CELL_OVERHEAD = 20  # the cost of a cell without quadrature, in the same nodes


@dataclass(frozen=True)
class Job:
    """A plan at work. `effort` is the nodes of quadrature that one cell takes."""

    plan: Plan
    workers: Workers
    block_size: int
    effort: int

    def affords(self, parts: int) -> bool:
        """Whether the whole table could be computed this many times more."""
        return self.plan.cells * parts * (self.effort + CELL_OVERHEAD) <= AFFORDABLE

    def subdivisions(self, axis: int) -> int:
        """A coarse range is subdivided, so that a peak need not show in the table to be found."""
        parts = ceil(FINEST / (self.plan.shape[axis] - 1))
        while parts > 1 and not self.affords(parts):
            parts //= 2
        return parts

    def finer_blocks(self, axis: int, parts: int) -> Iterator[Block]:
        """They share their end points, so that no interval is missed."""
        return blocks(subdivided(self.plan, axis, parts), axis, self.block_size, overlap=1)


def range_axes(plan: Plan) -> list[int]:
    """The variables' axes come after those of the units and the priors."""
    return [axis for axis, each in enumerate(plan.variables.values(), 2) if each.is_range]


def subdivided(plan: Plan, axis: int, parts: int) -> Plan:
    name, variable = list(plan.variables.items())[axis - 2]
    finer = replace(variable, count=(variable.count - 1) * parts + 1)
    return replace(plan, variables={**plan.variables, name: finer})
