"""Adaptive methods spend unequal work on cells, so they hand a function ragged batches.

A batch is an array of nodes, a column for each panel, and the number of each column's cell.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from priorsweep.arrays import Array, Index, Mask, Numbers, Shape, floats, leading, shape_of

Batched = Callable[[Array, Index], Array]

NODES_AT_ONCE = 16_384  # stays in cache, and bounds the memory of nested integrals
MOST_CELLS = 8192
_block: ContextVar[int] = ContextVar("block", default=1)
_effort: ContextVar["Effort | None"] = ContextVar("effort", default=None)


@dataclass
class Effort:
    """The nodes that have been evaluated: a measure of cost that is the same on every run."""

    most: float
    nodes: int = 0


class TooCostly(Exception):
    """More nodes are needed than were allowed."""


@contextmanager
def measured_effort(most: float = np.inf) -> Iterator[Effort]:
    token = _effort.set(effort := Effort(most))
    try:
        yield effort
    finally:
        _effort.reset(token)


@contextmanager
def unmeasured(is_so: bool) -> Iterator[None]:
    """For work that later cells will find done."""
    token = _effort.set(None if is_so else _effort.get())
    try:
        yield
    finally:
        _effort.reset(token)


def spend(nodes: int) -> None:
    if (effort := _effort.get()) is not None:
        effort.nodes += nodes
        if effort.nodes > effort.most:
            raise TooCostly


class Crowded(Exception):
    """Quadrature is needed in a block that was sized for closed forms."""


@contextmanager
def block_of(cells: int) -> Iterator[None]:
    token = _block.set(cells)
    try:
        yield
    finally:
        _block.reset(token)


def admit(shape: Shape) -> None:
    if min(_block.get(), prod(shape)) > MOST_CELLS:
        raise Crowded


def flat(values: Numbers | Mask, shape: Shape) -> Array:
    return floats(np.broadcast_to(values, shape)).ravel()


def flat_rows(rows: Array, shape: Shape) -> Array:
    """Rows in front of cells of this shape, with a column for each cell."""
    return np.broadcast_to(leading(rows, shape), (len(rows), *shape)).reshape(-1, prod(shape))


def ranks(cell: Index, cells: int) -> Index:
    """Number each cell's columns from 0, in their order."""
    order = np.argsort(cell, kind="stable")
    counts = np.bincount(cell, minlength=cells)
    rank = np.empty_like(cell)
    rank[order] = np.arange(len(cell)) - np.repeat(np.cumsum(counts) - counts, counts)
    return rank


def on_batch(
    f: Callable[..., Any], shape: Shape, cell: Index, *nodes: Array, dtype: type = float
) -> Any:
    """Evaluate a function that broadcasts over cells of this shape. NaN fills idle places."""
    cells, height = prod(shape), max(map(len, nodes))
    result: Any = np.empty((height, len(cell)), dtype=dtype)
    width = max(1, NODES_AT_ONCE // (height * cells))
    spend(result.size)
    if cells == 1:
        for start in range(0, len(cell), width):
            part = [x[:, start : start + width] for x in nodes]
            values = f(*(x.reshape(*x.shape, *shape) for x in part))
            size = (height, part[0].shape[1])
            result[:, start : start + width] = np.broadcast_to(values, size + shape).reshape(size)
        return result
    rank = ranks(cell, cells)
    depth = int(rank.max(initial=-1)) + 1
    for start in range(0, depth, width):
        columns = np.flatnonzero((rank >= start) & (rank < start + width))
        size = (height, min(width, depth - start))
        place = (slice(None), rank[columns] - start, cell[columns])
        grids = [np.full((len(x), size[1], cells), np.nan) for x in nodes]
        for grid, x in zip(grids, nodes, strict=True):
            grid[place] = x[:, columns]
        values = f(*(grid.reshape(*grid.shape[:2], *shape) for grid in grids))
        result[:, columns] = np.broadcast_to(values, size + shape).reshape(*size, cells)[place]
    return result


def rows_on_batch(f: Callable[..., Array], shape: Shape, cell: Index, *values: Array) -> Array:
    """The same for a function that gives any number of rows, of one value for each column."""
    rank = ranks(cell, prod(shape))
    depth = int(rank.max()) + 1
    grids = np.full((len(values), depth, prod(shape)), np.nan)
    grids[:, rank, cell] = np.reshape(values, (len(values), len(cell)))
    rows = flat_rows(f(*grids.reshape(-1, depth, *shape)), (depth, *shape))
    return rows[:, rank * prod(shape) + cell]


def batched(f: Callable[[Array], Array], shape: Shape) -> Batched:
    return lambda u, cell: on_batch(f, shape, cell, u)


def signed_on_batch(
    f: Callable[..., tuple[Numbers, Numbers]], shape: Shape, cell: Index, *nodes: Array
) -> tuple[Array, Array]:
    """The same for a function that gives a log size and a sign."""

    def paired(*nodes: Array) -> Any:
        log_size, sign = f(*nodes)
        both = np.empty(shape_of(log_size, sign), dtype=complex)
        both.real, both.imag = log_size, np.where(np.signbit(sign), -1.0, 1.0)
        return both

    both = on_batch(paired, shape, cell, *nodes, dtype=complex)
    return both.real, both.imag
