"""Integrals over several parameters, one inside the other, each adapted to its own slice."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from priorsweep.arrays import Array, Index, Numbers, Shape, leading
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution, flat_landmarks, limits_on
from priorsweep.errors import require
from priorsweep.model.belief import Point
from priorsweep.model.guide import Guide
from priorsweep.numerics.batches import flat, on_batch, signed_on_batch
from priorsweep.numerics.landmarks import Landmarks, find_peaks
from priorsweep.numerics.line import HUGE
from priorsweep.numerics.quadrature import COARSE, FINE, integrate

Factor = Callable[[Point], tuple[Array, Numbers]]
"""A function of the parameters, as the log of its size and its sign."""

SLICES_AT_ONCE = 4096
PROMISE = 1e-6


@dataclass(frozen=True)
class Slices:
    """Values of the outer parameters: for each slice, its cell and their log prior density."""

    fixed: Mapping[str, Array]
    cell: Index
    log_prior: Array

    def __getitem__(self, index: Index | slice) -> "Slices":
        return Slices(
            {name: x[index] for name, x in self.fixed.items()},
            self.cell[index],
            self.log_prior[index],
        )


@dataclass(frozen=True, eq=False)
class Nested:
    """The integrand is the product of each axis's density and exp(log_rest)."""

    axes: Mapping[str, Distribution]
    log_rest: Callable[[Point], Array]
    shape: Shape

    @cached_property
    def dimensions(self) -> int:
        return sum(not isinstance(axis, Atoms) for axis in self.axes.values())

    @property
    def tolerance(self) -> float:
        return {2: 1e-9, 3: 1e-7}.get(self.dimensions, 2e-11)

    def everywhere(self) -> Slices:
        return Slices({}, np.arange(prod(self.shape)), np.zeros(prod(self.shape)))

    @cached_property
    def summit(self) -> Array:
        return self.profile(list(self.axes), self.everywhere())

    @cached_property
    def _layouts(self) -> dict[str, tuple[Array, Array, Landmarks]]:
        layouts = {}
        for name, axis in self.axes.items():
            if not isinstance(axis, Atoms):
                line = axis.line
                low, high = limits_on(line, *axis.support())
                # The likelihood is not followed past the largest double that can be squared.
                low = np.where(
                    line.curved & np.isinf(line.low), np.maximum(low, -np.log(HUGE)), low
                )
                high = np.where(
                    line.curved & np.isinf(line.high), np.minimum(high, np.log(HUGE)), high
                )
                layouts[name] = (
                    flat(low, self.shape),
                    flat(high, self.shape),
                    flat_landmarks(line, axis.bulk(), self.shape),
                )
        return layouts

    @cached_property
    def _guide(self) -> Guide:
        return Guide(self.axes, self.log_rest, self.shape)

    def _hints(self, name: str, slices: Slices) -> Landmarks:
        given = {
            other: on_batch(self.axes[other].line.coordinate, self.shape, slices.cell, x[None])[0]
            for other, x in slices.fixed.items()
            if other in self._layouts
        }
        prior = self._layouts[name][2].of(slices.cell)
        return self._guide.expects(name, given, slices.cell, prior) + prior

    def lump(self, name: str) -> tuple[Array, Array]:
        """Roughly where a parameter's marginal lies."""
        hints, line = self._hints(name, self.everywhere()), self.axes[name].line
        u, scale = hints.centre[0].reshape(self.shape), hints.scale[0].reshape(self.shape)
        return line.inside(u), scale * np.exp(line.log_jacobian(u))

    def profile(self, names: Sequence[str], slices: Slices) -> Array:
        """The integrand's greatest log over these parameters."""
        return self._reduced(names, slices, None, integrated=False)[0]

    def total(
        self, names: Sequence[str], slices: Slices, factor: Factor | None = None
    ) -> tuple[Array, Array]:
        """The integral over these parameters: the log of its size, and its sign."""
        return self._reduced(names, slices, factor, integrated=True)

    def _reduced(
        self, names: Sequence[str], slices: Slices, factor: Factor | None, integrated: bool
    ) -> tuple[Array, Array]:
        if (count := len(slices.cell)) > SLICES_AT_ONCE:
            starts = range(0, count, SLICES_AT_ONCE)
            each_log, each_sign = zip(
                *(
                    self._reduced(names, slices[i : i + SLICES_AT_ONCE], factor, integrated)
                    for i in starts
                ),
                strict=True,
            )
            return np.concatenate(each_log), np.concatenate(each_sign)
        if not count:
            return np.zeros(0), np.zeros(0)
        axis = self.axes[names[0]]
        if isinstance(axis, Atoms):
            x, log_prior = (
                np.broadcast_to(leading(rows, self.shape), (len(rows), *self.shape)).reshape(
                    len(rows), -1
                )[:, slices.cell]
                for rows in (axis.values, axis.log_weights)
            )
            logs, signs = self._inner(names, slices, x, log_prior, factor, integrated)
            top = logs.max(axis=0)
            total = np.sum(signs * np.exp(logs - np.where(top == -np.inf, 0.0, top)), axis=0)
            return (
                (top + np.log(abs(total)), np.sign(total)) if integrated else (top, np.ones(count))
            )
        low, high, _ = self._layouts[names[0]]
        low, high, small = low[slices.cell], high[slices.cell], self.dimensions < 3

        def integrand(
            u: Array, index: Index, factor: Factor | None = factor, integrated: bool = True
        ) -> tuple[Array, Numbers]:
            part = slices[index]
            x = on_batch(axis.line.inside, self.shape, part.cell, u)
            log_prior = on_batch(lambda u: axis.line_logpdf(axis.line, u), self.shape, part.cell, u)
            return self._inner(names, part, x, log_prior, factor, integrated)

        peaks, height = find_peaks(
            lambda u, index: integrand(u, index, None, False)[0],
            low,
            high,
            self._hints(names[0], slices),
            25 if small else 7,
            4 if small else 2,
        )
        if not integrated:
            return height, np.ones(count)
        depth = self.summit[slices.cell] - (height + slices.log_prior)
        tolerance = np.where(depth < 750, self.tolerance, np.inf)
        found = integrate(
            integrand,
            low,
            np.where(height > -np.inf, high, low),
            peaks,
            tolerance,
            FINE if small else COARSE,
        )
        failed = (depth < 25) & (found.endless | (found.error > 5 * PROMISE))
        if factor is None:
            require(
                np.bincount(slices.cell, failed, prod(self.shape)).reshape(self.shape) == 0,
                f"quadrature over {names[0]} cannot reach a relative error of {PROMISE:g}. "
                "The posterior may be improper, or too rough: narrow the prior, or smooth the "
                "model.",
            )
        return np.where(failed & (factor is not None), np.nan, found.log), found.sign

    def _inner(
        self,
        names: Sequence[str],
        slices: Slices,
        x: Array,
        log_prior: Array,
        factor: Factor | None,
        integrated: bool,
    ) -> tuple[Array, Numbers]:
        """The integrand at values x of the first parameter, a column for each slice."""
        signs: Numbers = 1.0
        if len(names) > 1:
            row, column = np.nonzero(log_prior > -np.inf)
            outer = slices[column]
            deeper = Slices(
                {**outer.fixed, names[0]: x[row, column]},
                outer.cell,
                outer.log_prior + log_prior[row, column],
            )
            logs, signs = np.full(x.shape, -np.inf), np.ones(x.shape)
            logs[row, column], signs[row, column] = self._reduced(
                names[1:], deeper, factor, integrated
            )
            return log_prior + logs, signs
        keys, nodes = (
            (*slices.fixed, names[0]),
            (*(value[None] for value in slices.fixed.values()), x),
        )
        logs = log_prior + on_batch(
            lambda *values: self.log_rest(dict(zip(keys, values, strict=True))),
            self.shape,
            slices.cell,
            *nodes,
        )
        logs = np.where(logs < np.inf, logs, -np.inf)  # overflow far from the mass
        if factor is not None:
            size, signs = signed_on_batch(
                lambda *values: factor(dict(zip(keys, values, strict=True))),
                self.shape,
                slices.cell,
                *nodes,
            )
            idle = (logs + slices.log_prior < self.summit[slices.cell] - 720) & ~(size < np.inf)
            logs = np.where(idle | (logs == -np.inf), -np.inf, logs + size)
        return logs, signs
