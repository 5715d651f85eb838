"""Log densities that are costly to compute, tabulated once and then interpolated."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Index, floats
from priorsweep.caching import cached_property
from priorsweep.numerics.quadrature import chebyshev_rule, chebyshev_sum
from priorsweep.numerics.trapezoid import extended

NODES = 17
FIRST_EDGES = np.array([-4.5, -3.0, -1.5, 0.0, 1.5, 3.0, 4.5])
MOST_PANELS = 400
FARTHEST = 60.0
_FURTHER = FIRST_EDGES[-1] * (4 / 3) ** np.arange(1, 11)
WIDEST_PANELS = np.concatenate([-_FURTHER[::-1], FIRST_EDGES, _FURTHER])
"""The edges of the panels of any table, before they are halved."""
LEAST_LOG = -1e12
RESOLVED = 1e-2  # with a greater error a panel is interpolated linearly: a polynomial would ring


@dataclass(frozen=True)
class ChebyshevTable:
    """Several log densities of a coordinate u, one in each column, as polynomials on shared panels.

    The panels run from `starts` to `stops` in t = asinh((u - centre) / scale). `logs` holds the
    values by node, panel and column.
    """

    centre: float
    scale: float
    starts: Array
    stops: Array
    logs: Array
    noise: Array
    """The error of the tabulated values themselves, by panel and column."""

    def coordinate(self, t: Array) -> Array:
        return floats(self.centre + self.scale * np.sinh(t))

    @cached_property
    def nodes(self) -> Array:
        return self.coordinate(_nodes(self.starts, self.stops))

    @cached_property
    def _coefficients(self) -> Array:
        return floats(np.einsum("kn,npc->kpc", chebyshev_rule(NODES)[2], self.logs, order="C"))

    @cached_property
    def errors(self) -> Array:
        """The estimated error of interpolation, by panel and column: the last two coefficients."""
        return floats(abs(self._coefficients[-2:]).sum(axis=0))

    def at(self, u: Array, column: Index) -> Array:
        """The log density of `column` at u. Beyond the outermost panels it is extrapolated."""
        t, column = np.broadcast_arrays(np.arcsinh((u - self.centre) / self.scale), column)
        panel = np.clip(np.searchsorted(self.starts, t) - 1, 0, len(self.starts) - 1)
        x = np.clip(2 * (t - self.starts[panel]) / (self.stops - self.starts)[panel] - 1, -1, 1)
        series = panel * self.logs.shape[2] + column
        found = chebyshev_sum(self._coefficients.reshape(NODES, -1), series, x)
        if np.any(rough := self.errors.take(series) > RESOLVED):
            nodes = chebyshev_rule(NODES)[0]
            left = np.clip(np.searchsorted(nodes, x) - 1, 0, NODES - 2)
            first, second = (self.logs[left + k, panel, column] for k in (0, 1))
            share = (x - nodes[left]) / np.diff(nodes)[left]
            found = np.where(rough, first + share * (second - first), found)
        for side, end in ((-1, 0), (1, -1)):
            ends = np.sort(side * floats([self.starts[end], self.stops[end]]))
            if np.any(beyond := side * t > ends[1]):
                logs = self.logs[:: side * (NODES // 2), end][:, column[beyond]]
                found = np.array(found)
                found[beyond] = extended(np.linspace(ends[0], ends[1], 3), logs, side * t[beyond])
        return found


def _nodes(starts: Array, stops: Array) -> Array:
    return floats(starts + (stops - starts) * (1 + chebyshev_rule(NODES)[0][:, None]) / 2)


def tabulated(
    log_f: Callable[[Array], tuple[Array, Array]],
    centre: float,
    scale: float,
    importance: Callable[[ChebyshevTable], Array],
    log_weight: Callable[[Array], Array],
    tolerance: float,
) -> ChebyshevTable:
    """Tabulate `log_f` about `centre`, on panels that start at about the width `scale`.

    `log_f` gives values and their errors, with a column for each density. `importance` gives a
    weight of at most 1 by panel and column. Panels are halved, and added at the ends, until error x
    importance is everywhere within `tolerance`. The values' own errors count in proportion to the
    densities times exp(log_weight), which also has a column for each.
    """
    table, kept = None, np.zeros(0, dtype=bool)
    starts, stops = FIRST_EDGES[:-1], FIRST_EDGES[1:]
    while True:
        u = centre + scale * np.sinh(_nodes(starts, stops))
        logs, noise = (x.reshape(*u.shape, -1) for x in log_f(u.ravel()))
        parts = [starts[None, :, None], stops[None, :, None], np.fmax(logs, LEAST_LOG), noise]
        shares = logs + log_weight(u[..., None])
        parts[3] = np.nan_to_num(noise * np.exp(shares - shares.max(axis=0))).max(axis=0)[None]
        if table:
            old = (
                table.starts[None, :, None],
                table.stops[None, :, None],
                table.logs,
                table.noise[None],
            )
            parts = [
                np.concatenate([x[:, kept], y], axis=1) for x, y in zip(old, parts, strict=True)
            ]
        starts, stops, logs, noise = (x[:, np.argsort(parts[0].ravel())] for x in parts)
        table = ChebyshevTable(centre, scale, starts.ravel(), stops.ravel(), logs, noise[0])
        weight, starts, stops = importance(table), table.starts, table.stops
        excess = np.minimum(table.errors - 3 * table.noise, 1) * weight > tolerance
        kept = ~(excess.any(axis=1) & (stops - starts > 1e-12))
        first, last, middles = starts[0], stops[-1], (starts + stops)[~kept] / 2
        starts, stops = np.append(starts[~kept], middles), np.append(middles, stops[~kept])
        if np.any(weight[0] > tolerance) and first > -FARTHEST:
            starts, stops = np.append(starts, first * 4 / 3), np.append(stops, first)
        if np.any(weight[-1] > tolerance) and last < FARTHEST:
            starts, stops = np.append(starts, last), np.append(stops, last * 4 / 3)
        if not len(starts) or len(table.starts) > MOST_PANELS:
            return table
