"""The distribution of future data: their sampling distribution, averaged over the parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Numbers, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Bulk, Distribution
from priorsweep.distributions.counts import Counts
from priorsweep.distributions.density import ClosedForm
from priorsweep.distributions.foreign import adopt
from priorsweep.model.family import Family
from priorsweep.numerics.logs import complementary

Averager = Callable[[Callable[..., Array]], Array]
"""Takes a function of the parameters."""


@dataclass(frozen=True, eq=False)
class _Compound:
    future: Family
    peaks: Sequence[tuple[Array, Array]]
    """Where each parameter lies."""
    mean_of: Averager
    average_chance: Callable[[Callable[..., tuple[Array, Array]]], Array]
    """The log mean of the first of two chances that sum to 1."""
    log_evidence: Callable[[Array], Array]
    exact: bool

    def _sampling(self, *parameters: Array) -> Distribution:
        return adopt(self.future.sampling(*parameters))

    @cached_property
    def _typical(self) -> Distribution:
        return self._sampling(*(centre for centre, _ in self.peaks))

    def support(self) -> tuple[Numbers, Numbers]:
        return self._typical.support()

    def bulk(self) -> Bulk:
        (centre, width), (place, spread) = self._typical.bulk()[0], self.peaks[0]
        low, high = next(iter(self.future.parameters.values()))
        step = np.minimum(spread, np.maximum(high - place, place - low) / 2)
        moved = place + np.where(high - place >= place - low, step, -step)
        shifted = self._sampling(moved, *(centre for centre, _ in self.peaks[1:])).bulk()[0][0]
        return [(centre, np.hypot(width, shifted - centre))]

    def mean(self) -> Array:
        return self.mean_of(lambda *point: self._sampling(*point).mean())

    def var(self) -> Array:
        mean = self.mean()
        return self.mean_of(
            lambda *point: (
                self._sampling(*point).var() + (self._sampling(*point).mean() - mean) ** 2
            )
        )

    def _averaged_tails(self, x: Numbers) -> tuple[Array, Array]:
        return complementary(
            self.average_chance(lambda *point: self._sampling(*point).log_tails(x)),
            self.average_chance(lambda *point: self._sampling(*point).log_tails(x)[::-1]),
        )


class _CompoundCounts(_Compound, Counts):
    @property
    def noise(self) -> float:  # type: ignore[override]
        return 1e-12 if self.exact else 1e-10

    def logpmf(self, k: Array) -> Array:
        return self.log_evidence(k)

    @cached_property
    def _table(self) -> Atoms | None:
        return self.enumerated() if self.exact and np.all(np.less(self.support()[1], 400)) else None

    def count_tails(self, k: Array) -> tuple[Array, Array]:
        return self._table.log_tails(k) if self._table else self._averaged_tails(k)


class _CompoundDensity(_Compound, ClosedForm):
    noise = 1e-10

    def logpdf(self, x: Numbers) -> Array:
        low, high = self.support()
        return np.where(
            (x < low) | (x > high), -np.inf, self.log_evidence(floats(np.clip(x, low, high)))
        )

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        return self._averaged_tails(x)


def compound(
    future: Family,
    peaks: Sequence[tuple[Array, Array]],
    mean_of: Averager,
    average_chance: Callable[[Callable[..., tuple[Array, Array]]], Array],
    log_evidence: Callable[[Array], Array],
    exact: bool = False,
) -> Distribution:
    discrete = adopt(future.sampling(*(centre for centre, _ in peaks))).discrete
    return (_CompoundCounts if discrete else _CompoundDensity)(
        future, peaks, mean_of, average_chance, log_evidence, exact
    )
