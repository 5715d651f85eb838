"""Running a method on only the cells that need it, with no cell affecting another."""

from collections.abc import Callable
from typing import Any

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, floats, shape_of

BLOCK = 16384  # cells times nodes: the temporaries of a block stay in cache
MOST_STEPS = 60


def patched(values: Numbers, where: Any, method: Callable[..., Any], *arguments: Numbers) -> Array:
    """The values, overwritten by method(*arguments) where asked. The method sees flat arrays.

    Cells lie on the last axes of `values`; a first axis beyond those holds several results.
    """
    values = floats(values)
    if not np.count_nonzero(where):
        return values
    shape = shape_of(where, *arguments)
    where = _spread(where, shape)
    chosen = (_spread(argument, shape)[where] for argument in arguments)
    if values.shape == shape:
        values[where] = method(*chosen)
    else:
        for row, result in zip(values[:, None], method(*chosen), strict=True):
            row[where[None]] = result
    return values


def either(
    where: Any, method: Callable[..., Array], otherwise: Callable[..., Array], *arguments: Numbers
) -> Array:
    """One method where asked and another elsewhere. Both must broadcast their arguments."""
    count = np.count_nonzero(where)
    if count in (0, np.size(where)):
        return floats((method if count else otherwise)(*arguments))
    values = patched(np.empty(shape_of(where, *arguments)), where, method, *arguments)
    return patched(values, ~where, otherwise, *arguments)


def in_blocks(method: Callable[..., Array], nodes: int, *arguments: Numbers) -> Array:
    """A method that spends this many nodes on a cell, run in bounded memory on flat arrays."""
    shape = shape_of(*arguments)
    flat = [_spread(argument, shape).reshape(-1) for argument in arguments]
    values, size = np.empty(flat[0].size), max(BLOCK // nodes, 1)
    for start in range(0, values.size, size):
        values[start : start + size] = method(*(array[start : start + size] for array in flat))
    return values.reshape(shape)


def node_sum(terms: Array) -> Array:
    """The sum of (nodes, cells) terms in node order, which numpy abandons for a lone cell."""
    return floats(terms.sum(axis=0) if terms.shape[1] > 1 else terms.cumsum(axis=0)[-1])


def iterate(step: Callable[..., tuple[Array, Mask]], start: Array, *arguments: Numbers) -> Array:
    """Repeat step(value, *arguments) -> (value, unsettled) on each cell until it settles.

    `start` has the cells' whole shape. A cell that never settles is NaN.
    """
    value, unsettled = step(start, *arguments)
    if not np.count_nonzero(unsettled):
        return value
    values, cells = value.flatten(), np.flatnonzero(unsettled)
    flat = [_spread(argument, value.shape).reshape(-1) for argument in arguments]
    for _ in range(MOST_STEPS):
        values[cells], unsettled = step(values[cells], *(array[cells] for array in flat))
        cells = cells[unsettled]
        if not cells.size:
            break
    values[cells] = np.nan
    return values.reshape(value.shape)


def _spread(values: Any, shape: tuple[int, ...]) -> Any:
    return np.asarray(values) if np.shape(values) == shape else np.broadcast_to(values, shape)
