"""Integrals over dependent parameters, one inside the other, each adapted to its own slice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod

import numpy as np

from priorsweep.arrays import Array, Index, Numbers, floats, stacked
from priorsweep.caching import Cache, cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.density import LOOSEST
from priorsweep.errors import Inexact, require
from priorsweep.formulas.algebra import ONE
from priorsweep.formulas.isolation import Span, coordinates, shape_at
from priorsweep.formulas.precise import Point
from priorsweep.formulas.tree import Node
from priorsweep.model.grid.slices import JointBulk, Slices
from priorsweep.model.integrand import Integrand
from priorsweep.numerics.batches import flat, flat_rows, on_batch, signed_on_batch
from priorsweep.numerics.bulk import FlatBulk, find_peaks
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import SignedLog, signed_sum
from priorsweep.numerics.quadrature import (
    COARSE,
    FINE,
    Signed,
    first_panels,
    has_pole,
    plainly_endless,
    refine,
)

SLICES_AT_ONCE = 4096
TOLERANCES = {2: 1e-9, 3: 1e-7}
"""What quadrature aims for, by the number of continuous parameters."""
# A slice's depth is how far its greatest log density lies below that of the whole cell.
DEPTH_OF_DOUBLES = 720.0
"""A deeper slice underflows beside the summit, and so cannot affect any mean."""
DEPTH_CHECKED = 25.0
"""A slice must reach its accuracy if it lies within this depth of the result.

For a probability, slices are refined down to twice this depth.
"""


@dataclass(frozen=True)
class _Task:
    """The integrand that multiplies the density, if any, and its cuts along each parameter."""

    integrand: Integrand | None = None
    cuts: Mapping[str, Sequence[Node]] = field(default_factory=dict)
    depth: Numbers = 0.0
    """How far the log of the result lies below the summit, in each cell: much, for a far tail."""


@dataclass(frozen=True, eq=False)
class Nested(JointBulk):
    """Integrates or maximises a joint density, one parameter inside another."""

    narrow: "Nested | None" = None
    """The same density in fewer cells, if only an integrand gave it this shape. Where the
    outermost parameter has its mass does not depend on the integrand, so it is sought there."""
    _surveys: Cache = field(default_factory=Cache, init=False)

    @cached_property
    def _narrow_cells(self) -> Index:
        """For each cell, the cell of `narrow` that has the same density."""
        assert self.narrow
        cells = np.arange(prod(self.narrow.shape)).reshape(self.narrow.shape)
        return np.broadcast_to(cells, self.shape).ravel()

    @property
    def dimensions(self) -> int:
        return len(self.dense)

    @property
    def tolerance(self) -> float:
        return TOLERANCES.get(self.dimensions, 2e-11)

    @cached_property
    def summit(self) -> Array:
        """The log density's greatest value in each cell."""
        if self.narrow:
            return self.narrow.summit[self._narrow_cells]
        return self.profile(list(self.axes), Slices.whole(self.shape))

    def _tables_first(self, names: Sequence[str]) -> list[str]:
        return sorted(names, key=self.dense.__contains__)

    def profile(self, names: Sequence[str], slices: Slices) -> Array:
        """In each slice, the log density's greatest value over the parameters `names`."""
        return self._reduced(self._tables_first(names), slices, None)[0]

    def total(self, names: Sequence[str], slices: Slices) -> Array:
        """In each slice, the log of the density's integral over the parameters `names`."""
        return self._reduced(self._tables_first(names), slices, _Task())[0]

    def integral(self, integrand: Integrand) -> SignedLog:
        """The integral, over all the parameters, of `integrand` times the unnormalised density."""
        idle = {name: self.links[name].value(floats(np.nan)) for name in self.axes}
        level = [integrand.surface[1]] if integrand.surface else []
        shapes = map(np.shape, [integrand.at(idle)[0], *level])
        if (
            shape := np.broadcast_shapes(self.shape, *shapes, shape_at(integrand.formulas, {}))
        ) != self.shape:
            return replace(self, shape=shape, narrow=self).integral(integrand)
        names = sorted(
            self.axes,
            key=lambda n: (n in self.dense, n in integrand.names, -integrand.difficulty(n)),
        )
        cuts = {
            name: integrand.cuts(name, names[index + 1 :], (self.narrow or self).extents)
            for index, name in enumerate(names)
            if name in self.dense
        }
        log, sign = self._reduced(names, Slices.whole(self.shape), _Task(integrand, cuts))
        depth = np.nan_to_num(self.summit - log, posinf=0.0)
        if integrand.event is not ONE and np.any(depth > DEPTH_CHECKED):  # it lies in a far tail
            log, sign = self._reduced(
                names, Slices.whole(self.shape), _Task(integrand, cuts, depth)
            )
        return log.reshape(shape), np.reshape(sign, shape)

    def _reduced(self, names: Sequence[str], slices: Slices, task: _Task | None) -> SignedLog:
        """The integral over `names` in each slice; without a task, the greatest value.

        It sums or integrates over the first name, and calls itself through `_at` for the others.
        """
        name, count = names[0], len(slices.cell)
        if not 0 < count <= SLICES_AT_ONCE:
            parts = (slices[i : i + SLICES_AT_ONCE] for i in range(0, count, SLICES_AT_ONCE))
            each = [stacked(self._reduced(names, part, task)) for part in parts]
            log, sign = np.hstack([np.zeros((2, 0)), *each])
            return log, sign
        if isinstance(axis := self.axes[name], Atoms):
            x, log_prior = (
                flat_rows(rows, self.shape)[:, slices.cell]
                for rows in (axis.values, axis.log_weights)
            )
            logs, signs = self._at(names, slices, x, log_prior, task)
            return signed_sum(logs, signs) if task else (logs.max(axis=0), np.ones(count))

        density = partial(self._density, names, slices)
        if task and task.integrand and task.integrand.surface and len(names) == 1:
            return self._on_surface(task.integrand, slices, partial(density, task))
        (low, high), is_few = self._limits(name, slices), self.dimensions < 3
        peaks, height, own_cuts = self._survey(names, slices)
        if task is None:
            return height, np.ones(count)
        cuts = self.rows(slices, partial(self._cuts, name, task))
        edges, holds = floats([low, high]), np.ones((1, count))
        if task.integrand and len(names) == 1:
            rows = self.rows(slices, partial(self._stretches, name, task.integrand))
            edges, holds = rows[::2], rows[1::2]
        row, index = np.nonzero((holds == 1) & (height > -np.inf))
        cell, limits, near = slices.cell[index], edges[[row, row + 1], index], peaks.of(index)
        level = (self.summit - task.depth)[cell] - slices.log_prior[index]
        depth = level - height[index]
        is_mean = task.integrand is not None and not task.integrand.is_event
        deepest = 2 * DEPTH_CHECKED if task.integrand and not is_mean else DEPTH_OF_DOUBLES

        def f(u: Array, stretch: Index) -> SignedLog:
            return density(task, u, index[stretch])

        rule, every_cut = FINE if is_few else COARSE, np.vstack([cuts, own_cuts])[:, index]
        panels = first_panels(limits[0], limits[1], near, rule, every_cut).evaluated(f)
        if not is_mean:  # far from the summit, a slice may be higher than the survey found it
            np.fmin.at(depth, panels.cell, level[panels.cell] - panels.log_terms.max(axis=0))
        tolerance = np.where(depth < deepest, self.tolerance, np.inf)
        poles = np.zeros(len(index), dtype=bool)
        if is_mean:
            where = cuts[:, index], limits[0], limits[1], near.scale[0]
            if (poles := has_pole(f, *where)).any():
                # A peak that is too narrow for doubles looks like a pole of the density itself.
                poles &= ~has_pole(lambda u, stretch: density(None, u, index[stretch]), *where)
            tolerance[poles | plainly_endless(panels, len(index))] = np.inf
        found = refine(panels, f, len(index), tolerance)
        matters = (depth < DEPTH_CHECKED) & (level - found.log < 4 * DEPTH_CHECKED)
        is_null = poles | (found.endless & (depth < DEPTH_CHECKED) & is_mean)
        failed = matters & ~is_null & (found.endless | (found.error > 5 * LOOSEST))
        require(
            np.bincount(cell, failed, prod(self.shape)).reshape(self.shape) == 0,
            f"quadrature over {name.removeprefix(':')} cannot reach a relative error of "
            f"{LOOSEST:g}. The posterior may be improper, or too rough: narrow the prior, or "
            "smooth the model.",
            Inexact,
        )
        logs, signs = np.full(holds.shape, -np.inf), np.ones(holds.shape)
        logs[row, index], signs[row, index] = np.where(is_null, np.nan, found.log), found.sign
        return signed_sum(logs, signs)

    def _density(
        self, names: Sequence[str], slices: Slices, task: _Task | None, u: Array, index: Index
    ) -> SignedLog:
        """`_at` in the slices `index`, with the prior of the first of `names` worked out."""
        axis, part = self.axes[names[0]], slices[index]
        log_prior = on_batch(partial(axis.link_logpdf, axis.link), self.shape, part.cell, u)
        return self._at(names, part, u, log_prior, task)

    def _span(self, name: str) -> Span:
        return (self.narrow or self).spans[name]

    def _limits(self, name: str, slices: Slices) -> tuple[Array, Array]:
        span = self._span(name)
        return flat(span.low, self.shape)[slices.cell], flat(span.high, self.shape)[slices.cell]

    def _survey(self, names: Sequence[str], slices: Slices) -> tuple[FlatBulk, Array, Array]:
        """In each slice: the density's peaks along the first of `names`, its height, and cuts."""
        if (narrow := self.narrow) and not slices.fixed:
            peaks, height, cuts = narrow._surveys.get(
                tuple(names), lambda: narrow._survey(names, Slices.whole(narrow.shape))
            )
            cell = self._narrow_cells[slices.cell]
            return peaks.of(cell), height[cell], cuts[:, cell]
        (low, high), is_few = self._limits(names[0], slices), self.dimensions < 3
        probes, cuts = self.marks(names[0], slices, len(names) == 1)
        peaks, height = find_peaks(
            lambda u, index: self._density(names, slices, None, u, index)[0],
            low,
            high,
            self.near(names[0], slices),
            nodes=25 if is_few else 7,
            most=4 if is_few else 2,
            probes=list(np.fmax(probes, low)),
        )
        return peaks, height, cuts

    def _cuts(self, name: str, task: _Task, point: Point) -> Array:
        """The coordinates of `name` at which panels must meet, given the outer `point`."""
        roots, shape = task.cuts.get(name, ()), np.broadcast_shapes(self.shape, shape_at([], point))
        return coordinates(roots, name, point, self._span(name), shape, are_cuts=True)

    def _stretches(self, name: str, integrand: Integrand, point: Point) -> Array:
        """Rows that alternate: an edge, whether the event holds from there to the next, an edge."""
        edges, holds = integrand.stretches(name, point, self._span(name))
        rows = np.repeat(edges, 2, axis=0)[:-1]
        rows[1::2] = holds
        return rows

    def _on_surface(self, integrand: Integrand, slices: Slices, density: Signed) -> SignedLog:
        """A formula's density at x: the sum of density / |slope| over the roots of formula = x."""
        assert integrand.surface
        span = self._span(integrand.surface[2])

        def crossings(point: Point) -> Array:
            u, log_stretch = integrand.crossings(point, span)
            log_stretch = log_stretch - span.link.log_jacobian(u)
            return np.concatenate([np.where(log_stretch > -np.inf, u, np.nan), log_stretch])

        u, log_stretch = np.split(self.rows(slices, crossings), 2)
        logs = density(u, np.arange(len(slices.cell)))[0] if len(u) else u
        return signed_sum(np.where(np.isnan(u), -np.inf, logs + log_stretch), 1.0)

    def _at(
        self, names: Sequence[str], slices: Slices, u: Array, log_prior: Array, task: _Task | None
    ) -> SignedLog:
        """The integrand at coordinates u of the first of `names`, with the rest integrated out.

        u has a column for each slice, and `log_prior` is that parameter's log prior density there.
        """
        if len(names) > 1:
            deeper, row, column = slices.deeper(names[0], u, log_prior)
            logs, signs = np.full(u.shape, -np.inf), np.ones(u.shape)
            logs[row, column], signs[row, column] = self._reduced(names[1:], deeper, task)
            return log_prior + logs, signs
        links = {name: self.links[name] for name in (*slices.fixed, names[0])}
        nodes = (*(outer[None] for outer in slices.fixed.values()), u)

        def log_rest(*at: Array) -> Array:
            return self.log_rest({n: links[n].inside(x) for n, x in zip(links, at, strict=True)})

        integrand = task.integrand if task else None
        rest = on_batch(log_rest, self.shape, slices.cell, *nodes)
        if integrand and not integrand.is_event:  # a pole of its factor can make far tails matter
            rest = rest + self._past_doubles(links, nodes, slices.cell, rest)
        logs = log_prior + rest
        logs = np.where(logs < np.inf, logs, -np.inf)  # overflow far from the mass
        is_solved = names[0] in self.dense and not (integrand and integrand.surface)
        if integrand is None or (integrand.is_event and is_solved):
            return logs, 1.0

        def factor(*at: Array) -> SignedLog:
            point = {n: links[n].value(x) for n, x in zip(links, at, strict=True)}
            return integrand.at(point, with_event=not is_solved)

        size, sign = signed_on_batch(factor, self.shape, slices.cell, *nodes)
        depth = self.summit[slices.cell] - (logs + slices.log_prior)
        idle = (logs == -np.inf) | ((depth > DEPTH_OF_DOUBLES) & ~(size < np.inf))
        return np.where(idle, -np.inf, logs + size), sign

    def _past_doubles(
        self, links: Mapping[str, Link], nodes: Sequence[Array], cell: Index, frozen: Array
    ) -> Array:
        """The correction to log_rest at nodes nearer to an end of a range than a double can be.

        `frozen` is its value at the last double. Beyond that it is continued as a power of the
        distance from the end, which is a straight line in the link's coordinate.
        """

        def one_step_back(name: str, *at: Array) -> Array:
            point = {n: links[n].inside(u) for n, u in zip(links, at, strict=True)}
            u, link = at[list(links).index(name)], links[name]
            last = link.coordinate(point[name])
            back = link.inside(last - np.sign(u - last))
            return self.log_rest(point | {name: back}) + 0 * u

        def excess(link: Link, u: Array) -> Array:
            """In units of the step back from the last double."""
            last = link.coordinate(link.inside(u))
            step = link.coordinate(link.inside(last - np.sign(u - last))) - last
            return np.where(link.curved & (abs(u - last) > 1), (u - last) / step, 0.0)

        gain = np.zeros(frozen.shape)
        for (name, link), u in zip(links.items(), nodes, strict=True):
            if name in self.dense and link.curved.any():
                steps = on_batch(partial(excess, link), self.shape, cell, u)
                far = np.flatnonzero(np.any(steps < 0, axis=0))
                at = (x[:, far] for x in nodes)
                rise = (
                    on_batch(partial(one_step_back, name), self.shape, cell[far], *at)
                    - frozen[:, far]
                )
                gain[:, far] += np.where(np.isfinite(rise), rise * steps[:, far], 0.0)
        return gain
