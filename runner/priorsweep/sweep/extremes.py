"""The least and the greatest value of a number in each scenario, refined between grid points."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from priorsweep.arrays import Array, Index, floats
from priorsweep.formulas.tree import Node
from priorsweep.numerics.peaks import refine_peaks, turning_points
from priorsweep.plan.plan import Plan
from priorsweep.sweep.cells import Block, Cells, blocks
from priorsweep.sweep.evaluation import explore
from priorsweep.sweep.executors import Workers
from priorsweep.sweep.search import is_affordable, range_axes, subdivided, subdivisions
from priorsweep.sweep.table import Records, scenario_of, scenario_shape

RIVALS = 3  # peaks that are refined in each scenario, where that is affordable


class Leaders:
    """The best record so far in each scenario. Of equals, the first stays."""

    def __init__(self, plan: Plan) -> None:
        count = prod(scenario_shape(plan))
        self.height, self.row = np.full(count, np.nan), np.zeros(count, dtype=np.intp)

    def add(self, records: Records) -> None:
        before = self.height[records.scenario]
        np.fmax.at(self.height, records.scenario, records.height)
        wins = np.flatnonzero(
            (records.height == self.height[records.scenario]) & (records.height != before)
        )[::-1]
        self.row[records.scenario[wins]] = records.row[wins]


@dataclass(frozen=True)
class Climbs:
    """Starting points. `places` has a row for each range, in units of the table's points."""

    scenario: Index
    sign: Array
    height: Array
    places: Array

    def __getitem__(self, index: Index | slice) -> "Climbs":
        return Climbs(
            self.scenario[index], self.sign[index], self.height[index], self.places[:, index]
        )

    @staticmethod
    def joined(parts: "list[Climbs]") -> "Climbs":
        return Climbs(
            *(
                np.concatenate([getattr(part, name) for part in parts], axis=-1)
                for name in ("scenario", "sign", "height", "places")
            )
        )

    def cells(self, plan: Plan) -> Cells:
        coordinates = list(np.unravel_index(self.scenario, scenario_shape(plan)))
        for axis, place in zip(range_axes(plan), self.places, strict=True):
            coordinates[axis] = place
        return Cells.at(plan, coordinates)


def find_extremes(
    plan: Plan,
    heights: Mapping[str, Node],
    leaders: Mapping[tuple[str, int], Leaders],
    workers: Workers,
    size: int,
    effort: int,
) -> dict[str, tuple[Climbs, Climbs]]:
    """For each number, its least and its greatest, with one entry for each scenario."""
    axes, count = range_axes(plan), prod(scenario_shape(plan))
    starts: dict[str, list[Climbs]] = {name: [] for name in heights}
    for (name, sign), best in leaders.items():
        places = floats(np.unravel_index(best.row, plan.shape))[axes]
        starts[name].append(
            Climbs(np.arange(count), np.full(count, float(sign)), best.height, places)
        )
    parts = subdivisions(plan, axes[0], effort)
    if is_affordable(plan.cells * parts, effort) or not leaders:
        finer = subdivided(plan, axes[0], parts)
        tasks = ((block, parts, heights) for block in blocks(finer, axes[0], size, overlap=1))
        for _, rivals in workers.map(_rivals, tasks):
            for name, climbs in rivals.items():
                starts[name].append(climbs)
    found = {}
    for name, node in heights.items():
        done = _best(Climbs.joined(starts[name]), RIVALS)
        # Rivals are compared along the first range; only the winner goes on to the others.
        for task in [
            partial(_climb, node, 1 / parts),
            *[partial(_climb, node, None)] * (len(axes) > 1),
        ]:
            batches = [done[first : first + size] for first in range(0, len(done.sign), size)]
            done = _best(Climbs.joined([result for _, result in workers.map(task, batches)]), 1)
        found[name] = done[np.flatnonzero(done.sign < 0)], done[np.flatnonzero(done.sign > 0)]
    return found


def _best(climbs: Climbs, most: int) -> Climbs:
    """The highest few different starts for each scenario and sign; of equals, the earliest."""
    climbs = climbs[
        np.lexsort((*climbs.places[::-1], -climbs.height, climbs.sign, climbs.scenario))
    ]
    same = (np.diff(climbs.scenario, prepend=-1) == 0) & (np.diff(climbs.sign, prepend=0) == 0)
    repeated = same & np.all(np.diff(climbs.places, prepend=-1) == 0, axis=0)
    climbs, same = climbs[np.flatnonzero(~repeated)], same[~repeated]
    order = np.arange(len(same))
    return climbs[np.flatnonzero(order - np.maximum.accumulate(np.where(same, 0, order)) < most)]


def _rivals(plan: Plan, task: tuple[Block, int, Mapping[str, Node]]) -> dict[str, Climbs]:
    block, parts, heights = task
    finer = subdivided(plan, block.axis, parts)
    coordinates = block.coordinates(finer)
    answers = explore(
        finer,
        Cells.at(finer, coordinates),
        lambda evaluator: {name: evaluator.value(node) for name, node in heights.items()},
    )
    grid, found = np.broadcast_arrays(*coordinates), {}
    for name, values in answers.items():
        some = []
        for sign in (-1.0, 1.0):
            with np.errstate(all="ignore"):
                scale = np.max(abs(values), axis=1, where=np.isfinite(values), initial=1e-290)
                peaks = turning_points(sign * values.T / scale, 1e-11)[0].T
            peaks[:, 0] |= ~peaks.any(axis=1)
            at = [index[peaks] for index in grid]
            places = floats(
                [at[axis] / (parts if axis == block.axis else 1) for axis in range_axes(plan)]
            )
            some.append(
                Climbs(
                    scenario_of(plan, at), np.full(len(at[0]), sign), sign * values[peaks], places
                )
            )
        found[name] = _best(Climbs.joined(some), RIVALS)
    return found


def _climb(node: Node, reach: float | None, plan: Plan, climbs: Climbs) -> Climbs:
    """Within `reach` along the first range.

    Or else along each range in turn and then along the net move, which follows a slanted ridge.
    """
    last = floats([plan.shape[axis] - 1 for axis in range_axes(plan)])[:, None]
    places, height = climbs.places.copy(), climbs.height.copy()
    active = np.flatnonzero(np.isfinite(height))

    def line_search(direction: Array, back: float, forth: float) -> None:
        part, start = climbs[active], places[:, active]
        ends = np.where(direction != 0, [-start / direction, (last - start) / direction], np.nan)
        low = np.fmax(-back, np.fmax.reduce(np.fmin(*ends), axis=0)) * np.any(direction, axis=0)
        high = np.fmin(forth, np.fmin.reduce(np.fmax(*ends), axis=0)) * np.any(direction, axis=0)

        def moved(step: Array) -> Array:
            return floats(np.clip(start + step * direction, 0, last))

        def height_at(step: Array) -> Array:
            cells = Climbs(part.scenario, part.sign, part.height, moved(step)).cells(plan)
            return floats(
                part.sign
                * explore(plan, cells, lambda evaluator: {"height": evaluator.value(node)})[
                    "height"
                ]
            )

        step, height[active] = refine_peaks(
            height_at, low, np.zeros_like(low), high, height[active]
        )
        places[:, active] = moved(step)

    directions = np.eye(len(last))[:, :, None]
    with np.errstate(all="ignore"):
        if reach is not None and active.size:
            line_search(directions[0], reach, reach)
        for _ in range(40 if reach is None else 0):
            if not active.size:
                break
            before, height_before = places[:, active], height[active]
            for direction in directions[::-1]:
                line_search(direction, 1.0, 1.0)
            line_search(places[:, active] - before, 1.0, 300.0)
            gain = height[active] - height_before
            active = active[(gain > 1e-13 * abs(height_before)) & np.isfinite(gain)]
    return Climbs(climbs.scenario, climbs.sign, height, places)
