"""The probability that a condition will hold after more data: power, and the chance of success."""

from collections.abc import Callable
from math import prod

import numpy as np

from priorsweep.arrays import Array, Index, Shape, floats, leading, pick
from priorsweep.distributions.base import Distribution, on_line
from priorsweep.distributions.counts import Counts
from priorsweep.numerics.batches import NODES_AT_ONCE, ranks, spend
from priorsweep.numerics.crossings import Verdicts, find_flips

Judge = Callable[[Array], Verdicts]
"""The verdicts after each of some outcomes, which lie on a first axis before the cells."""

SCAN = np.linspace(-1, 1, 97)
REMOTE = 1e-13  # beyond a tail this light, the last verdict stands


def chance(outcomes: Distribution, judge: Judge) -> Array:
    if isinstance(outcomes, Counts):
        return _by_enumeration(outcomes, judge)
    middle = outcomes.line.inside(on_line(outcomes.line, *outcomes.bulk()[0])[0])
    return _by_boundaries(
        outcomes, judge, np.broadcast_shapes(outcomes.shape, judge(middle).holds.shape)
    )


def _by_enumeration(outcomes: Counts, judge: Judge) -> Array:
    table = outcomes.enumerated()
    values, log_weights = np.broadcast_arrays(*table.rows())
    likeliest = pick(values, np.argmax(log_weights, axis=0))
    shape = np.broadcast_shapes(table.shape, judge(likeliest).holds.shape)
    # An outcome that cannot happen is not analysed, for it may be impossible under every hypothesis.
    values, weights = (
        leading(np.where(log_weights > -np.inf, values, likeliest), shape),
        leading(np.exp(log_weights), shape),
    )
    total, block = np.zeros(shape), max(1, 2 * NODES_AT_ONCE // prod(shape) // 16)
    for start in range(0, len(values), block):
        part = slice(start, start + block)
        total += np.sum(weights[part] * judge(values[part]).holds, axis=0)
    return np.minimum(total, 1) + 0 * weights[0]


def _by_boundaries(outcomes: Distribution, judge: Judge, shape: Shape) -> Array:
    """Solve for the outcomes at which the condition flips, and add up the stretches between."""
    line, cells = outcomes.line, prod(shape)
    lumps = [on_line(line, *lump) for lump in outcomes.bulk()]
    stretch = leading(np.sinh(3 * SCAN + 1.5 * SCAN**3), shape)
    scans = [centre + scale * stretch for centre, scale in lumps]
    # Heavy tails reach far, but only a few points go there.
    centre, scale = lumps[0]
    for side, direction in ((0, -1), (1, 1)):
        far = centre + direction * scale * leading(10.0 ** np.arange(2, 14), shape)
        far = np.where(line.curved, np.clip(far, centre - 30, centre + 30), far)
        weighty = outcomes.log_tails(line.inside(centre + (far - centre) / 10))[side] > np.log(
            REMOTE
        )
        scans.append(
            np.where(weighty, far, centre + direction * scale)[
                np.any(weighty, axis=tuple(range(1, weighty.ndim)))
            ]
        )
    grid = np.sort(
        np.concatenate([np.broadcast_to(line.inside(scan), (len(scan), *shape)) for scan in scans]),
        axis=0,
    )
    spend(grid.size)

    def flattened(x: Array) -> Verdicts:
        found = judge(x)
        return Verdicts(
            np.broadcast_to(found.holds, x.shape).reshape(-1, cells),
            *(
                np.broadcast_to(leading(rows, x.shape), (len(rows), *x.shape)).reshape(
                    len(rows), -1, cells
                )
                for rows in (found.truths, found.margins)
            ),
        )

    def judge_points(x: Array, cell: Index) -> Verdicts:
        rank = ranks(cell, cells)
        padded = np.repeat(grid[len(grid) // 2].reshape(1, cells), rank.max() + 1, axis=0)
        padded[rank, cell] = x
        found = flattened(padded.reshape(-1, *shape))
        return Verdicts(
            found.holds[rank, cell], found.truths[:, rank, cell], found.margins[:, rank, cell]
        )

    on_grid = flattened(grid)
    flips = find_flips(grid.reshape(-1, cells), on_grid, judge_points)
    rank = ranks(flips.line, cells)
    edges = np.full((rank.max(initial=-1) + 3, cells), np.inf)
    edges[0], edges[rank + 1, flips.line] = -np.inf, flips.place
    holds = on_grid.holds[0] != (np.arange(len(edges) - 1) % 2 == 1)[:, None]
    low, high = edges[:-1].reshape(-1, *shape), edges[1:].reshape(-1, *shape)
    masses = np.where(
        holds.reshape(low.shape) & (high > low), np.exp(outcomes.log_between(low, high)), 0.0
    )
    return floats(np.minimum(masses.sum(axis=0), 1))
