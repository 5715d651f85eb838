"""Log-likelihoods that are costly to compute, tabulated once on panels of each cell's own."""

from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Index, Mask, floats
from priorsweep.caching import cached_property
from priorsweep.numerics.batches import NODES_AT_ONCE, Batched
from priorsweep.numerics.quadrature import chebyshev_rule, chebyshev_sum

NODES = 17
EDGES = floats([-12, -9, -6.5, -4.5, -3, -1.5, 0, 1.5, 3, 4.5, 6.5, 9, 12])
"""The first panels, in t = asinh((u - centre) / scale). They reach 80,000 scales each way."""
SPAN = 4 * EDGES[-1]  # cells are set this far apart in t, so that one search finds any panel
MOST_HALVINGS = 12
TOLERANCE = 3e-9
"""The error allowed in the log at the peak. It grows in proportion to the drop from the peak."""
LEAST_LOG = -1e12  # a panel that is all below this counts as a likelihood of 0
FAR_DROP = 1e3  # beyond it no probability is a double, so the log needs only its own seven digits


@dataclass(frozen=True, eq=False)
class LogTable:
    """A function of u in each cell, as Chebyshev polynomials in t = asinh((u - centre) / scale).

    The panels are in the order of their cells, and then of t.
    """

    log_f: Batched
    centre: Array
    scale: Array
    cell: Index
    starts: Array
    stops: Array
    coefficients: Array
    is_rough: Mask
    """The panels that no polynomial fits, as at a corner. There `log_f` itself is called."""

    @cached_property
    def _end_panels(self) -> Index:
        """Two rows: each cell's first panel, and its last."""
        last = np.cumsum(counts := np.bincount(self.cell)) - 1
        return np.array([last + 1 - counts, last])

    @cached_property
    def _keys(self) -> Array:
        return floats(self.cell * SPAN + self.starts)

    def at(self, u: Array, cell: Index) -> Array:
        """The function at u. Beyond a cell's outermost panels it is continued as a power of u."""
        u, cell = np.broadcast_arrays(u, cell)
        shape, u, cell = u.shape, u.ravel(), cell.ravel()
        found = np.empty(len(u))
        for start in range(0, len(u), NODES_AT_ONCE):
            part = slice(start, start + NODES_AT_ONCE)
            found[part] = self._at(u[part], cell[part])
        return found.reshape(shape)

    def _at(self, u: Array, cell: Index) -> Array:
        t = np.arcsinh((u - self.centre[cell]) / self.scale[cell])
        panel = np.searchsorted(self._keys, cell * SPAN + t) - 1
        panel = np.clip(panel, *(end[cell] for end in self._end_panels))
        start = self.starts[panel]
        x = 2 * (t - start) / (self.stops[panel] - start) - 1
        found = chebyshev_sum(self.coefficients, panel, np.clip(x, -1, 1))
        if np.any(beyond := abs(x) > 1 + 1e-6):
            level, order, edge, slope = self._tails[:, 1 * (x[beyond] > 0), cell[beyond]]
            rise = np.choose(order.astype(np.intp), _powers(t[beyond])) - edge
            found[beyond] = level + np.where(slope == 0, 0.0, slope * rise)
        if np.any(rough := self.is_rough[panel] & (abs(x) <= 1 + 1e-6)):
            found[rough] = self.log_f(u[None, rough], cell[rough])[0]
        return found

    @cached_property
    def _tails(self) -> Array:
        """How the function goes on past each end: as linear in whichever of `_powers` fits best.

        By side and cell: its last value, the power's number, its last value, and the slope in it.
        """
        panel = self._end_panels
        x = floats([0.5, 0.75, 1.0])[:, None, None] * floats([[-1], [1]])
        logs = chebyshev_sum(self.coefficients, panel, x)
        powers = _powers(self.starts[panel] + (self.stops - self.starts)[panel] * (1 + x) / 2)
        steps, (before, last) = np.diff(powers, axis=1), np.diff(logs, axis=0)
        order = np.argmin(np.nan_to_num(abs(steps[:, 1] / steps[:, 0] - last / before)), axis=0)
        # No power's steps shrink, so small steps that do are the approach to a limit.
        is_level = (abs(last) <= 10 * TOLERANCE) | (abs(last) < np.minimum(0.9 * abs(before), 1e-4))
        slope = np.where(is_level, 0.0, last / np.choose(order, steps[:, 1]))
        return floats([logs[2], order, np.choose(order, powers[:, 2]), slope])


def _powers(t: Array) -> Array:
    """t, which grows as log u, then u and u^2, for a u that is standardised."""
    u = np.sinh(t)
    return floats([t, u, u * u])


def log_table(log_f: Batched, centre: Array, scale: Array, low: Array, high: Array) -> LogTable:
    """Tabulate each cell's `log_f` between `low` and `high`, halving panels until they fit."""
    nodes, _, to_coefficients = chebyshev_rule(NODES)[:3]
    edges = np.clip(EDGES[:, None], *(np.arcsinh((end - centre) / scale) for end in (low, high)))
    is_used = np.diff(edges, axis=0) > 0.3  # a sliver at an end would be continued badly
    starts, stops, cell = edges[:-1][is_used], edges[1:][is_used], np.nonzero(is_used)[1]
    peak, done = np.full(len(centre), -np.inf), []
    for halvings in range(MOST_HALVINGS + 1):
        t = starts + (stops - starts) * (1 + nodes[:, None]) / 2
        logs = log_f(centre[cell] + scale[cell] * np.sinh(t), cell)
        top = logs.max(axis=0)
        np.maximum.at(peak, cell, top)
        coefficients = to_coefficients @ np.maximum(logs, 10 * LEAST_LOG)
        coefficients[:, top < LEAST_LOG] = floats([-np.inf, *[0] * (NODES - 1)])[:, None]
        drop = peak[cell] - top
        allowed = TOLERANCE * (1 + drop * np.where(drop > FAR_DROP, 30, 0.3)) + 1e-13 * abs(top)
        is_rough = abs(coefficients[-2:]).sum(axis=0) > allowed
        # Noise would double the rough panels at every halving, where a corner keeps one or two.
        is_noisy = np.bincount(cell, is_rough)[cell] > 2 * len(EDGES)
        halve = is_rough & ~is_noisy & (halvings < MOST_HALVINGS)
        done.append([x[..., ~halve] for x in (cell, starts, stops, coefficients, is_rough)])
        if not halve.any():
            break
        middles, cell = (starts + stops)[halve] / 2, np.tile(cell[halve], 2)
        starts, stops = np.append(starts[halve], middles), np.append(middles, stops[halve])
    columns = [np.concatenate(parts, axis=-1) for parts in zip(*done, strict=True)]
    order = np.lexsort((columns[1], columns[0]))
    return LogTable(log_f, centre, scale, *(x.take(order, axis=-1) for x in columns))
