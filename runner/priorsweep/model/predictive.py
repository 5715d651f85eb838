"""The distribution of future data: their sampling distribution, averaged over the parameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from priorsweep.arrays import Array, Numbers, floats, leading, stacked
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Bulk, Distribution, typical
from priorsweep.distributions.counts import FEW, Counts
from priorsweep.distributions.density import ClosedForm, Density
from priorsweep.distributions.foreign import adopt
from priorsweep.distributions.truncated import Truncated
from priorsweep.errors import Unavailable
from priorsweep.model.family import Family
from priorsweep.model.support import crossings, hull, moves, support_moves, update_where_possible
from priorsweep.model.update import update
from priorsweep.numerics.link import HUGE, Link
from priorsweep.numerics.logs import complementary, log_sum

LOG_LEAST = float(np.log(1e-300))
"""The log of about the least density that a double holds in full."""

Averager = Callable[[Callable[..., Array]], Array]
"""Gives the mean, over the parameters' distribution, of a function of the parameters."""


@dataclass(frozen=True, eq=False)
class _Compound:
    """The distribution of the outcome of `future`, averaged over the parameters."""

    future: Family
    points: tuple[Sequence[Array], Sequence[Array]]
    """Typical values of the parameters, and others about a width away."""
    limits: tuple[Numbers, Numbers]
    """The least and the greatest outcome."""
    mean_of: Averager
    average_chance: Callable[[Callable[..., tuple[Array, Array]], Numbers], Array]
    """Given a function of the parameters that returns log p and log(1 - p), the log mean of p.

    The second argument is the outcome at which p is a tail.
    """
    log_evidence: Callable[[Array], Array]
    """The log predictive probability or density of an outcome: its marginal likelihood."""
    exact: bool
    """Whether `log_evidence` is a closed form or a finite sum, and so is cheap and precise."""

    def _sampling(self, *parameters: Array) -> Distribution:
        return adopt(self.future.sampling(*parameters))

    def support(self) -> tuple[Numbers, Numbers]:
        return self.limits

    def bulk(self) -> Bulk:
        return self._bulk

    @cached_property
    def _bulk(self) -> Bulk:
        (centre, width), (shifted, _) = (self._sampling(*point).bulk()[0] for point in self.points)
        return [(centre, np.hypot(width, shifted - centre))]

    def mean(self) -> Array:
        return self.mean_of(lambda *point: self._sampling(*point).mean())

    def var(self) -> Array:
        """By the law of total variance."""
        mean = self.mean()
        return self.mean_of(
            lambda *point: (
                self._sampling(*point).var() + (self._sampling(*point).mean() - mean) ** 2
            )
        )

    def _averaged_tails(self, x: Numbers) -> tuple[Array, Array]:
        """The logs of P(outcome <= x) and P(outcome > x), each averaged over the parameters."""
        return complementary(
            self.average_chance(lambda *point: self._sampling(*point).log_tails(x), x),
            self.average_chance(lambda *point: self._sampling(*point).log_tails(x)[::-1], x),
        )


class CompoundCounts(_Compound, Counts):
    """The predictive distribution of a count."""

    @property
    def noise(self) -> float:  # type: ignore[override]
        return 1e-12 if self.exact else 1e-10

    def logpmf(self, k: Array) -> Array:
        return self.log_evidence(k)

    @cached_property
    def _table(self) -> Atoms | None:
        """The probability of every count, if there are few and each is cheap."""
        return self.enumerated() if self.exact and np.all(np.less(self.support()[1], FEW)) else None

    def mean(self) -> Array:
        return self._table.mean() if self._table else super().mean()

    def var(self) -> Array:
        return self._table.var() if self._table else super().var()

    def count_tails(self, k: Array) -> tuple[Array, Array]:
        return self._table.log_tails(k) if self._table else self._averaged_tails(k)

    def log_rarer(self, x: Numbers) -> Array:
        if not self._table:
            return super().log_rarer(x)
        bar = self._log_tie(x)
        logs = leading(self._table.log_weights, bar.shape)
        return floats(
            np.minimum(log_sum(np.where(logs > bar, -np.inf, logs)), 0) + 0 * np.sign(bar)
        )


class _CompoundDensity(_Compound, ClosedForm):
    """The predictive distribution of a continuous outcome."""

    noise = 1e-10

    def logpdf(self, x: Numbers) -> Array:
        low, high = self.support()
        # On the whole line HUGE stands for infinity, both for the outcome and for the parameter.
        # No integral can cover a likelihood that peaks there, and the density's limit is 0.
        is_infinite = (np.abs(x) >= HUGE) & (low == -np.inf) & (high == np.inf)
        inside = np.where(is_infinite, self.bulk()[0][0], np.clip(x, low, high))
        return np.where((x < low) | (x > high) | is_infinite, -np.inf, self.log_evidence(inside))

    def log_tails(self, x: Numbers) -> tuple[Array, Array]:
        return self._averaged_tails(x)


def _stepped(future: Family, peaks: Sequence[tuple[Array, Array]], index: int = 0) -> list[Array]:
    """The parameters' centres, with the one at `index` moved a width away from its nearer end."""
    (place, spread), (low, high) = peaks[index], list(future.parameters.values())[index]
    step = np.minimum(spread, np.maximum(high - place, place - low) / 2)
    moved = place + np.where(high - place >= place - low, step, -step)
    return [moved if i == index else centre for i, (centre, _) in enumerate(peaks)]


def compound(
    future: Family,
    peaks: Sequence[tuple[Array, Array]],
    mean_of: Averager,
    average_chance: Callable[[Callable[..., tuple[Array, Array]]], Array],
    log_evidence: Callable[[Array], Array],
) -> Distribution:
    """The predictive distribution of `future`, for a model with any number of parameters.

    `peaks` has the centre and width of each parameter. The three functions average over the
    parameters, as the fields of `_Compound` describe.
    """
    centres = [centre for centre, _ in peaks]
    usual = adopt(future.sampling(*centres))
    points = [centres, *(_stepped(future, peaks, index) for index in range(len(peaks)))]
    if support_moves(future, *(stacked(x, usual.shape) for x in zip(*points, strict=True))):
        raise Unavailable(
            f"the range of the {future.name} family's data moves with its parameters, so under "
            "this prior their predictive distribution cannot be derived."
        )
    return (CompoundCounts if usual.discrete else _CompoundDensity)(
        future,
        (centres, points[1]),
        usual.support(),
        mean_of,
        lambda f, _: average_chance(f),
        log_evidence,
        False,
    )


def compound_over(future: Family, over: Distribution, conjugate: bool) -> Distribution:
    """The predictive distribution of `future`, when its one parameter has the distribution `over`.

    `conjugate` says whether the family's own `update` takes that distribution.
    """
    centre, width = over.bulk()[0]
    centre = centre if over.discrete else typical(over)
    (moved,) = _stepped(future, [(centre, width)])
    if over.discrete:  # a parameter such as a count means nothing between its values
        low, high = over.support()
        between = sum(adopt(future.sampling(x)).bulk()[0][0] for x in (centre, moved))
        if np.any(undefined := np.isnan(between)):
            centre = np.where(undefined, typical(over), centre)
            moved = np.where(undefined, np.where(high - centre > centre - low, high, low), moved)
    usual, is_moving = adopt(future.sampling(centre)), moves(future)

    def log_evidence(outcome: Array) -> Array:
        possible = future.informative | (outcome == 0)
        if is_moving and conjugate:
            # A remote outcome forces the parameter out to where its density loses its digits.
            whole = over.base if isinstance(over, Truncated) else over
            forced = typical(update(whole, future.seen(outcome), True).posterior())
            possible = possible & ~(whole.logpdf(forced) < LOG_LEAST)
            outcome = np.where(possible, outcome, typical(usual))
        step = update_where_possible(over, future.seen(outcome), conjugate)
        return step.log_evidence() + np.where(possible, 0.0, -np.inf)

    def average_chance(f: Callable[..., tuple[Array, Array]], outcome: Numbers) -> Array:
        def log_p(link: Link, u: Array) -> Array:
            return link.chances_along(f, u)[0]

        if is_moving and isinstance(over, Density):
            corners = crossings(future, outcome)
            corners = leading(corners, np.broadcast_shapes(over.shape, corners.shape[1:]))
            return over.log_chance(log_p, over.link.coordinate(corners))
        return over.log_chance(log_p)

    return (CompoundCounts if usual.discrete else _CompoundDensity)(
        future,
        ([centre], [moved]),
        hull(future, over) if is_moving else usual.support(),
        over.expect,
        average_chance,
        log_evidence,
        conjugate or over.discrete,
    )
