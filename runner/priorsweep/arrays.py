"""The array types. Cells lie on the last axes, so nodes and draws broadcast from the front."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.float64]
Mask: TypeAlias = NDArray[np.bool_]
Index: TypeAlias = NDArray[np.intp]
Numbers: TypeAlias = Array | float
Shape: TypeAlias = tuple[int, ...]


def floats(value: Any) -> Array:
    return np.asarray(value, dtype=np.float64)


def shape_of(*values: Any) -> Shape:
    return np.broadcast_shapes(*map(np.shape, values))


def stacked(values: Any, shape: Shape = ()) -> Array:
    """Values of any compatible shapes, along a new first axis."""
    common = np.broadcast_shapes(shape, shape_of(*values))
    return floats([np.broadcast_to(value, common) for value in values]).reshape(
        len(values), *common
    )


def leading(values: Any, shape: Shape) -> Array:
    """An array whose first axis is kept in front of cells of this shape."""
    values = floats(values)
    return floats(
        values.reshape(len(values), *(1,) * (len(shape) + 1 - values.ndim), *values.shape[1:])
    )


def pick(values: Any, index: Any) -> Array:
    """One entry of the first axis for each cell."""
    index = np.asarray(index)
    shape = np.broadcast_shapes(np.shape(values)[1:], index.shape)
    return floats(
        np.take_along_axis(leading(values, shape), np.broadcast_to(index, shape)[None], 0)[0]
    )


def trimmed(rows: Array) -> Array:
    """Sorted in each cell, less the rows that are then NaN in every cell."""
    rows = np.sort(rows, axis=0)
    return floats(rows[~np.isnan(rows).all(axis=tuple(range(1, rows.ndim)))])
