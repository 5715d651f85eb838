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
from priorsweep.sweep.cells import Block, Cells
from priorsweep.sweep.evaluation import explore
from priorsweep.sweep.search.resolution import Job, range_axes, subdivided
from priorsweep.sweep.table import BlockBest, scenario_of, scenario_shape

MOST_PEAKS = 3  # peaks that are refined in each scenario, where that is affordable
LEVEL = 1e-11  # a rise of this share of a line's largest value is rounding, and makes no peak
TINY = 1e-290  # stands in for the largest value of a line of zeros
MOST_ROUNDS, SETTLED = 40, 1e-13  # across several ranges, until a round gains only this share
RIDGE_STRIDE = 300.0  # how many times its last move a round may go on along a ridge


class RunningBest:
    """The table's best row so far in each scenario, and its score. Of equals, the first stays."""

    def __init__(self, plan: Plan) -> None:
        count = prod(scenario_shape(plan))
        self.score, self.row = np.full(count, np.nan), np.zeros(count, dtype=np.intp)

    def add(self, block: BlockBest) -> None:
        before = self.score[block.scenario]
        np.fmax.at(self.score, block.scenario, block.score)
        wins = np.flatnonzero(
            (block.score == self.score[block.scenario]) & (block.score != before)
        )[::-1]
        self.row[block.scenario[wins]] = block.row[wins]


@dataclass(frozen=True)
class Candidates:
    """Places that may hold a scenario's extreme: with `sign` -1 its least, with 1 its greatest.

    `score` is sign times the objective. `places` has a row for each range, in the table's points.
    """

    scenario: Index
    sign: Array
    score: Array
    places: Array

    def __getitem__(self, index: Index | slice) -> "Candidates":
        return Candidates(
            self.scenario[index], self.sign[index], self.score[index], self.places[:, index]
        )

    @staticmethod
    def joined(parts: "list[Candidates]") -> "Candidates":
        by_field = zip(*(vars(part).values() for part in parts), strict=True)
        return Candidates(*(np.concatenate(arrays, axis=-1) for arrays in by_field))

    def cells(self, plan: Plan) -> Cells:
        coordinates = list(np.unravel_index(self.scenario, scenario_shape(plan)))
        for axis, place in zip(range_axes(plan), self.places, strict=True):
            coordinates[axis] = place
        return Cells.at(plan, coordinates)


def find_extremes(
    job: Job, objectives: Mapping[str, Node], table_best: Mapping[tuple[str, int], RunningBest]
) -> dict[str, tuple[Candidates, Candidates]]:
    """For each number, its least and its greatest, with one entry for each scenario."""
    plan, workers, size = job.plan, job.workers, job.block_size
    axes, count = range_axes(plan), prod(scenario_shape(plan))
    starts: dict[str, list[Candidates]] = {name: [] for name in objectives}
    for (name, sign), best in table_best.items():
        places = floats(np.unravel_index(best.row, plan.shape))[axes]
        starts[name].append(
            Candidates(np.arange(count), np.full(count, float(sign)), best.score, places)
        )
    parts = job.subdivisions(axes[0])
    if job.affords(parts) or not table_best:
        tasks = ((block, parts, objectives) for block in job.finer_blocks(axes[0], parts))
        for _, peaks in workers.map(_local_peaks, tasks):
            for name, candidates in peaks.items():
                starts[name].append(candidates)
    found = {}
    for name, node in objectives.items():
        done = _best(Candidates.joined(starts[name]), MOST_PEAKS)
        # Peaks are compared along the first range; only the winner goes on to the others.
        for task in [
            partial(_refine, node, 1 / parts),
            *[partial(_refine, node, None)] * (len(axes) > 1),
        ]:
            batches = [done[first : first + size] for first in range(0, len(done.sign), size)]
            done = _best(Candidates.joined([result for _, result in workers.map(task, batches)]), 1)
        found[name] = done[np.flatnonzero(done.sign < 0)], done[np.flatnonzero(done.sign > 0)]
    return found


def _best(found: Candidates, most: int) -> Candidates:
    """The highest few different starts for each scenario and sign; of equals, the earliest."""
    found = found[np.lexsort((*found.places[::-1], -found.score, found.sign, found.scenario))]
    same = (np.diff(found.scenario, prepend=-1) == 0) & (np.diff(found.sign, prepend=0) == 0)
    repeated = same & np.all(np.diff(found.places, prepend=-1) == 0, axis=0)
    found, same = found[np.flatnonzero(~repeated)], same[~repeated]
    order = np.arange(len(same))
    return found[np.flatnonzero(order - np.maximum.accumulate(np.where(same, 0, order)) < most)]


def _local_peaks(plan: Plan, task: tuple[Block, int, Mapping[str, Node]]) -> dict[str, Candidates]:
    block, parts, objectives = task
    finer = subdivided(plan, block.axis, parts)
    coordinates = block.coordinates(finer)
    answers = explore(
        finer,
        Cells.at(finer, coordinates),
        lambda evaluator: {name: evaluator.value(node) for name, node in objectives.items()},
    )
    grid, found = np.broadcast_arrays(*coordinates), {}
    for name, values in answers.items():
        some = []
        for sign in (-1.0, 1.0):
            with np.errstate(all="ignore"):
                scale = np.max(abs(values), axis=1, where=np.isfinite(values), initial=TINY)
                peaks = turning_points(sign * values.T / scale, LEVEL)[0].T
            peaks[:, 0] |= ~peaks.any(axis=1)
            at = [index[peaks] for index in grid]
            places = floats(
                [at[axis] / (parts if axis == block.axis else 1) for axis in range_axes(plan)]
            )
            some.append(
                Candidates(
                    scenario_of(plan, at), np.full(len(at[0]), sign), sign * values[peaks], places
                )
            )
        found[name] = _best(Candidates.joined(some), MOST_PEAKS)
    return found


def _refine(node: Node, radius: float | None, plan: Plan, candidates: Candidates) -> Candidates:
    """Within `radius` along the first range.

    Or else along each range in turn and then along the net move, which follows a slanted ridge.
    """
    last = floats([plan.shape[axis] - 1 for axis in range_axes(plan)])[:, None]
    places, score = candidates.places.copy(), candidates.score.copy()
    active = np.flatnonzero(np.isfinite(score))

    def line_search(direction: Array, back: float, forth: float) -> None:
        part, start = candidates[active], places[:, active]
        ends = np.where(direction != 0, [-start / direction, (last - start) / direction], np.nan)
        low = np.fmax(-back, np.fmax.reduce(np.fmin(*ends), axis=0)) * np.any(direction, axis=0)
        high = np.fmin(forth, np.fmin.reduce(np.fmax(*ends), axis=0)) * np.any(direction, axis=0)

        def moved(step: Array) -> Array:
            return floats(np.clip(start + step * direction, 0, last))

        def score_at(step: Array) -> Array:
            cells = Candidates(part.scenario, part.sign, part.score, moved(step)).cells(plan)
            found = explore(plan, cells, lambda evaluator: {"objective": evaluator.value(node)})
            return floats(part.sign * found["objective"])

        step, score[active] = refine_peaks(score_at, low, np.zeros_like(low), high, score[active])
        places[:, active] = moved(step)

    directions = np.eye(len(last))[:, :, None]
    with np.errstate(all="ignore"):
        if radius is not None and active.size:
            line_search(directions[0], radius, radius)
        for _ in range(MOST_ROUNDS if radius is None else 0):
            if not active.size:
                break
            before, score_before = places[:, active], score[active]
            for direction in directions[::-1]:
                line_search(direction, 1.0, 1.0)
            line_search(places[:, active] - before, 1.0, RIDGE_STRIDE)
            gain = score[active] - score_before
            active = active[(gain > SETTLED * abs(score_before)) & np.isfinite(gain)]
    return Candidates(candidates.scenario, candidates.sign, score, places)
