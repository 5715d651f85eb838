"""The means of functions of the totals at a look, over the studies that get so far."""

from collections.abc import Sequence
from math import prod

import numpy as np

from priorsweep.analysis.design.study import Study
from priorsweep.analysis.design.truth import Truth
from priorsweep.arrays import Array, Mask, floats, leading
from priorsweep.model.count_looks import CountLook, reference
from priorsweep.numerics.batches import spend

POINTS_AT_ONCE = 4096  # totals that are analysed together
TOTALS_AT_ONCE = 2**22  # totals that are weighed together

Functions = Sequence[Array | Mask]
"""Each has a value for every total of the look."""


def means_at_look(
    study: Study,
    truth: Truth,
    leads: Sequence[Array],
    index: int,
    look: CountLook,
    functions: Functions,
) -> list[Array]:
    """`leads` says, for each arm, how far each cell's count is ahead of the study's own."""
    used = np.any([values != 0 for values in functions], axis=0)
    if look.reach is not None:
        used &= look.reach > 0
    if truth.is_independent(study.arms):
        return _arm_by_arm(study, truth, leads, index, look, functions, used)
    return _jointly(study, truth, index, look, functions, used)


def _arm_by_arm(
    study: Study,
    truth: Truth,
    leads: Sequence[Array],
    index: int,
    look: CountLook,
    functions: Functions,
    used: Mask,
) -> list[Array]:
    """The chance of two totals is a product, so the sum over them is one of matrices."""
    cells, places, chances = truth.analysis.shape, [], []
    for axis, (arm, size) in enumerate(zip(study.arms, study.added[index], strict=True)):
        other_axes = tuple(other for other in range(used.ndim) if other != axis)
        places.append(np.flatnonzero(used.any(axis=other_axes)))
        counts = leading(look.counts(axis)[places[-1]], cells) - leads[axis]
        own = floats(counts == 0)
        if size:
            outcomes = truth.outcomes(arm, truth.analysis.data[arm].future(size))
            own = np.exp(outcomes.logpdf(counts))
        chances.append(np.broadcast_to(own, (len(own), *cells)).reshape(len(own), prod(cells)))
        spend(chances[-1].size)
    means = np.zeros((len(functions), prod(cells)))
    rows_at_once = TOTALS_AT_ONCE * len(used) // used.size + 1
    for start in range(0, len(places[0]), rows_at_once):
        part = slice(start, start + rows_at_once)
        rows = places[0][part]
        for mean, values in zip(means, functions, strict=True):
            weights = look.weights(values[rows], rows)
            inner = weights[:, places[1]] @ chances[1] if used.ndim > 1 else weights[:, None]
            mean += np.sum(chances[0][part] * inner, axis=0)
    return list(means.reshape(len(functions), *cells))


def _jointly(
    study: Study, truth: Truth, index: int, look: CountLook, functions: Functions, used: Mask
) -> list[Array]:
    """For arms that depend on each other, in cells that are alike."""
    points = np.nonzero(used)
    counts = np.array([look.counts(axis)[own] for axis, own in enumerate(points)])
    anywhere = [
        reference(study.data[arm], size, look.counts(axis).mean())
        for axis, (arm, size) in enumerate(zip(study.arms, study.added[index], strict=True))
    ]
    chances = look.weights(used)[points]
    for start in range(0, len(chances), POINTS_AT_ONCE):
        part = slice(start, start + POINTS_AT_ONCE)
        more = study.more(index, counts[:, part])
        chances[part] *= np.exp(np.ravel(truth.log_chance(more, anywhere)))
    means = (np.sum(chances * values[points], where=chances > 0) for values in functions)
    return [np.full(truth.analysis.shape, mean) for mean in means]
