"""The density of the first of some coordinates, tabulated with the others integrated out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from priorsweep.arrays import Array, Index, floats
from priorsweep.caching import cached_property
from priorsweep.model.grid.coordinates import Axis, Coordinates
from priorsweep.numerics.batches import flat
from priorsweep.numerics.one_peak import LogDensity, Peaks, climbed, held, integrals, ridge_starts
from priorsweep.numerics.quadrature import chebyshev_rule, chebyshev_sum

NODES = 17
TOLERANCE = 1e-7
"""The most by which two rules may differ. The later one is kept, and its error is far less."""
EDGES = floats([-3.3, -2.55, -0.9, 0.9, 2.55, 3.3])
"""The first panels, in t = asinh(distance from the peak in sds)."""
# A depth is how far the log density of t lies below its greatest value.
EXACT_DEPTH = 11.0
"""Down to this depth the table has its full accuracy. Below it, the error may grow in step."""
LAST_DEPTH = 30.0
FARTHEST = 50.0  # in t
LAST_LOG = 330.0  # a link holds values within exp(345) of an end
MOST_PANELS = 80
LEAST_LOG = -1e6  # beside the peak, it stands for a density of 0

LogWeight = Callable[[Array, Index], Array]
"""The log of a factor by which the density will be multiplied, at a batch of coordinates."""


@dataclass(frozen=True, eq=False)
class Margin:
    """The first of the `coordinates`. `peaks` has their joint peak in each cell."""

    coordinates: Coordinates
    peaks: Peaks

    @property
    def axis(self) -> Axis:
        return next(iter(self.coordinates.axes.values()))

    def _climbed(self, u: Array, cell: Index) -> tuple[LogDensity, list[Peaks]]:
        """The density of the other coordinates at each u, and its peak in each of their pieces."""
        starts, width = ridge_starts(self.peaks[cell], u)
        log_f = held(self.coordinates.log_density, u, cell)
        found, (least, most) = [], self.coordinates.inner_limits(u, cell)
        for low, high in (box[:, 1:, cell] for box in self.coordinates.pieces()):
            low, high = np.maximum(low, least), np.minimum(high, most)
            inside = starts
            if self.coordinates.splits:  # the density is 0 where the pieces meet
                margin = np.minimum(width / 4, (high - low) / 4)
                inside = np.clip(starts, (low + margin)[:, None], (high - margin)[:, None])
            found.append(climbed(log_f, inside, width, low, high))
        return log_f, found

    def profile(self, u: Array, cell: Index) -> Array:
        """The greatest log density at each u."""
        return floats(np.max([piece.height for piece in self._climbed(u, cell)[1]], axis=0))

    def slices(self, u: Array, cell: Index, tolerance: Array) -> tuple[Array, Array]:
        """The log density at each u, by an integral over the other coordinates, and its error."""
        log_f, found = self._climbed(u, cell)
        top = np.max([piece.height for piece in found], axis=0)
        slack = [np.fmax(np.exp(np.minimum(top - piece.height - 3, 30)), 1) for piece in found]
        found = [replace(x, height=np.where(x.height < top - 45, -np.inf, x.height)) for x in found]
        each = [
            integrals(log_f, piece, np.minimum(tolerance * loose, 1.0))
            for piece, loose in zip(found, slack, strict=True)
        ]
        logs, _, errors = floats(each).swapaxes(0, 1)
        logs = np.fmax(logs, -np.inf)
        total = np.logaddexp.reduce(logs, axis=0)
        return total, np.nan_to_num(np.minimum(errors, 1) * np.exp(logs - total)).sum(axis=0)

    def log_density(self, x: Array) -> Array:
        """The unnormalised log density of the first axis's formula; NaN where it is unsure."""
        axis, shape = self.axis, self.coordinates.shape
        x, cell = np.broadcast_arrays(x, np.arange(len(self.peaks.height)).reshape(shape))
        u = axis.link.coordinate(axis.link.inside(axis.link.coordinate(x)))
        found, stretch = np.where(np.isnan(x), np.nan, -np.inf), axis.link.log_jacobian(u)
        if np.any(wanted := (x >= axis.low) & (x <= axis.high) & np.isfinite(x)):
            u, cell = np.asarray(u)[wanted], cell[wanted]
            # Where no double can show the density, its log need only be rough.
            is_shown = self.profile(u, cell) > self.peaks.height[cell] - 800
            logs, errors = self.slices(u, cell, np.where(is_shown, TOLERANCE, 10.0))
            found[wanted] = np.where(is_shown & (errors > TOLERANCE), np.nan, logs)
        return floats(found - stretch)

    def table(self, log_weight: LogWeight | None = None) -> "Table | None":
        """The log density on panels that cover its mass, and its mass times any weight.

        It is None if, in some cell, an integral does not settle or the tails do not die away.
        """
        centre, scale, cells = self.peaks.centre[0], self.peaks.sd[0], len(self.peaks.height)
        limits = np.arcsinh((floats([self.peaks.low[0], self.peaks.high[0]]) - centre) / scale)
        last = np.where(flat(self.axis.link.curved, self.coordinates.shape), LAST_LOG, np.inf)
        reach = np.clip(np.arcsinh((floats([-last, last]) - centre) / scale), -FARTHEST, FARTHEST)
        reach = np.clip(reach, *limits)
        edges = np.clip(EDGES[:, None], *reach)
        row, cell = np.nonzero(np.diff(edges, axis=0) > 0)
        starts, stops = edges[row, cell], edges[row + 1, cell]
        allowed = np.where((row == 0) | (row == len(EDGES) - 2), 1e3, 1.0) * TOLERANCE
        table, kept = None, np.zeros(0, dtype=bool)
        while len(cell):
            u = centre[cell] + scale[cell] * np.sinh(_nodes(starts, stops))
            u = np.clip(u, self.peaks.low[0, cell], self.peaks.high[0, cell])
            found = self.slices(u.ravel(), np.tile(cell, NODES), np.tile(allowed, NODES))
            logs, noise = (x.reshape(u.shape) for x in found)
            logs = np.maximum(logs, self.peaks.height[cell] + LEAST_LOG)
            columns: list[Any] = [cell, starts, stops, allowed, logs, noise.max(axis=0)]
            if table:
                old = (x[..., kept] for x in table.columns)
                columns = [np.concatenate(pair, -1) for pair in zip(old, columns, strict=True)]
            order = np.lexsort((columns[1], columns[0]))
            table = Table(centre, scale, [x[..., order] for x in columns])
            cell, (starts, stops, asked, _, noise) = table.cell, table.columns[1:]
            depths = table.depths(log_weight)
            excess = np.exp(np.clip(depths.min(axis=0) - EXACT_DEPTH, 0, 40))
            allowed = np.minimum(TOLERANCE * excess, 1e-2)
            is_noisy = noise > TOLERANCE * excess
            if np.any(is_noisy & (noise > asked)) or np.bincount(cell).max() > MOST_PANELS:
                return None
            halve = table.roughness > TOLERANCE * excess
            again, kept = is_noisy & ~halve, ~(halve | is_noisy)
            middles = (starts + stops) / 2
            new = [
                (again, starts, stops, allowed),
                (halve, starts, middles, allowed),
                (halve, middles, stops, allowed),
            ]
            for side, edge, limit in ((0, starts, limits[0, cell]), (-1, stops, limits[1, cell])):
                is_end = np.isin(np.arange(len(cell)), table.ends[side])
                grows = is_end & (depths[side] < LAST_DEPTH) & (edge != limit)
                if np.any(grows & (edge == reach[side, cell])):
                    return None
                # A tail falls no less steeply further out, so it is deep enough by here.
                slope = (depths[side] - depths[-1 - side]) / (stops - starts)
                needed = np.where(slope > 0, (LAST_DEPTH + 0.5 - depths[side]) / slope, np.inf)
                step = np.minimum(0.4 * abs(edge), np.maximum(needed, 0.2))
                further = np.clip(edge + np.sign(edge) * step, *reach[:, cell])
                loose = np.exp(np.clip(depths[side] - EXACT_DEPTH - 1, 0, 12)) * TOLERANCE
                new.append((grows, *np.sort([edge, further], axis=0), loose))
            starts, stops, allowed = (np.concatenate([x[i][x[0]] for x in new]) for i in (1, 2, 3))
            cell = np.concatenate([cell[x[0]] for x in new])
        return table if table and len(np.unique(table.columns[0])) == cells else None


def _nodes(starts: Array, stops: Array) -> Array:
    return floats(starts + (stops - starts) * (1 + chebyshev_rule(NODES)[0][:, None]) / 2)


@dataclass(frozen=True, eq=False)
class Table:
    """A log density of u, on panels in t = asinh((u - centre) / scale), by cell and then by t."""

    centre: Array
    scale: Array
    columns: list[Array]
    """By panel: its cell, start and stop, the error asked for, the logs, and their error."""

    @property
    def cell(self) -> Index:
        return self.columns[0].astype(np.intp)

    @cached_property
    def ends(self) -> Index:
        """Two rows: each cell's first panel, and its last."""
        last = np.cumsum(counts := np.bincount(self.cell)) - 1
        return np.array([last + 1 - counts, last])

    @cached_property
    def t(self) -> Array:
        return _nodes(*self.columns[1:3])

    @cached_property
    def u(self) -> Array:
        return self.centre[self.cell] + self.scale[self.cell] * np.sinh(self.t)

    @property
    def logs(self) -> Array:
        return self.columns[4]

    @cached_property
    def _coefficients(self) -> Array:
        return floats(chebyshev_rule(NODES)[2] @ self.logs)

    @property
    def roughness(self) -> Array:
        """Each panel's error of interpolation."""
        return floats(abs(self._coefficients[-2:]).sum(axis=0))

    @property
    def errors(self) -> Array:
        return np.maximum(self.roughness, self.columns[5])

    def depths(self, log_weight: LogWeight | None = None) -> Array:
        """The depth of each node; with a weight, the lesser of those with it and without."""
        logs = self.logs + np.log(np.cosh(self.t))
        each = [logs, logs + log_weight(self.u, self.cell)] if log_weight else [logs]
        tops = (np.fmax.reduceat(np.fmax.reduce(x, axis=0), self.ends[0]) for x in each)
        return floats(
            np.fmin.reduce([top[self.cell] - x for top, x in zip(tops, each, strict=True)])
        )

    def _located(self, u: Array, cell: Index) -> tuple[Index, Array]:
        """The panel that is nearest to each u, and the place in it, which is within -1 and 1."""
        starts, stops = self.columns[1:3]
        t = np.arcsinh((u - self.centre[cell]) / self.scale[cell])
        span = 4 * FARTHEST  # cells are set this far apart, so that one search finds any panel
        panel = np.searchsorted(self.cell * span + starts, cell * span + t) - 1
        panel = np.clip(panel, *self.ends[:, cell])
        return panel, 2 * (t - starts[panel]) / (stops - starts)[panel] - 1

    def continued(self, u: Array, cell: Index) -> Array:
        """The log density. Past the ends of the table it is taken as -inf.

        A panel that no polynomial fits has no mass to speak of, and is interpolated linearly.
        """
        panel, x = self._located(*np.broadcast_arrays(u, cell))
        inside = np.clip(x, -1, 1)
        found = chebyshev_sum(self._coefficients, panel, inside)
        if np.any(is_rough := self.roughness[panel] > 0.1):
            nodes = chebyshev_rule(NODES)[0]
            left = np.clip(np.searchsorted(nodes, inside) - 1, 0, NODES - 2)
            first, second = self.logs[left, panel], self.logs[left + 1, panel]
            share = (inside - nodes[left]) / np.diff(nodes)[left]
            found = np.where(is_rough, first + share * (second - first), found)
        return np.where(abs(x) > 1 + 1e-9, -np.inf, found)

    def error_at(self, u: Array, cell: Index) -> Array:
        panel, x = self._located(u, cell)
        return np.where(abs(x) > 1 + 1e-9, 1.0, self.errors[panel])

    def by_cell(self) -> Array:
        """The nodes, their log masses and their relative errors, with a column for each cell."""
        starts, stops = self.columns[1:3]
        lengths = chebyshev_rule(NODES)[1][:, None] * (stops - starts) / 2 * self.scale[self.cell]
        masses = self.logs + np.log(lengths * np.cosh(self.t))
        rank = np.arange(len(starts)) - self.ends[0, self.cell]
        found = np.full((3, NODES, rank.max() + 1, len(self.centre)), np.nan)
        found[:, :, rank, self.cell] = self.u, masses, np.minimum(self.errors, 1) + 0 * masses
        return found.reshape(3, -1, len(self.centre))

    @cached_property
    def log_total(self) -> Array:
        """The log of the density's integral in each cell."""
        x, weights = np.polynomial.legendre.leggauss(48)
        starts, stops = self.columns[1:3]
        t = starts + (stops - starts) * (1 + x[:, None]) / 2
        top = np.maximum.reduceat(self.logs.max(axis=0), self.ends[0])
        logs = self.continued(
            self.centre[self.cell] + self.scale[self.cell] * np.sinh(t), self.cell
        )
        masses = weights @ (np.exp(logs - top[self.cell]) * np.cosh(t)) * (stops - starts) / 2
        return floats(top + np.log(np.bincount(self.cell, masses) * self.scale))
