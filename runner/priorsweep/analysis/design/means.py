"""How a study of a normal mean ends: its boundaries are solved once, for every true value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from priorsweep.analysis.design.study import Boundary, Study
from priorsweep.analysis.design.truth import Truth
from priorsweep.arrays import Array, Index, floats
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.density import Density
from priorsweep.distributions.foreign import adopt
from priorsweep.distributions.mixture import components, weighted_mean
from priorsweep.formulas.tree import Node
from priorsweep.model.normal_looks import NormalLook, normal_looks
from priorsweep.numerics.crossings import Verdicts, solved_changes
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import SignedLog

LIKELY = 8.0  # widths on either side of a peak of the means
REACH = 40.0  # sds on either side of the likely means, within which the scan is even
STEP, MOST_STEPS = 0.25, 2048  # of the scan, in sds
FAR = 10.0 ** np.arange(0.5, 7, 0.5)  # beyond it, in half its length
OTHER_MEANS = np.linspace(-4, 4, 33)  # in widths: where a second arm's boundary is shown


@dataclass(frozen=True)
class MeanStudy:
    """Means are those of the data that are still to come."""

    study: Study
    truth: Truth

    def _means(self, look: int, axis: int = 0) -> Distribution:
        arm = self.study.arms[axis]
        return self.truth.outcomes(arm, self.study.data[arm].future(self.study.added[look, axis]))

    def _sd(self, look: int) -> float:
        future = self.study.data[self.study.arms[0]].future(self.study.added[look, 0])
        return float(adopt(future.sampling(floats(0.0))).bulk()[0][1])

    @property
    def _window(self) -> tuple[float, float]:
        """About the true values or the design prior, with round ends so that it serves again."""
        bulk, sd = self._means(-1).bulk(), self._sd(0)
        low = min(float(np.min(centre - LIKELY * width)) for centre, width in bulk)
        high = max(float(np.max(centre + LIKELY * width)) for centre, width in bulk)
        unit = 2 ** np.ceil(np.log2(max(high - low, 2 * LIKELY * sd)))
        return np.floor(low / unit) * unit, np.ceil(high / unit) * unit

    def _stretches(
        self, look: int, conditions: Sequence[Node], window: tuple[float, float], *others: Array
    ) -> tuple[Array, Index]:
        """The boundaries of some conditions, and between them the first that holds."""
        study, sd = self.study, self._sd(look)
        low, high = window[0] - REACH * sd, window[1] + REACH * sd
        even = np.linspace(low, high, int(min((high - low) / sd / STEP, MOST_STEPS)))
        grid = np.concatenate([low - FAR[::-1] * (high - low), even, high + FAR * (high - low)])

        def classes(x: Array) -> tuple[Index, Array]:
            found, margins = study.classes(study.at(look, [x, *others]), conditions)
            rows = margins.reshape(len(margins), -1) + np.zeros_like(x)
            return np.broadcast_to(found, x.shape).astype(np.intp), rows

        def verdicts(x: Array, _: Index) -> Verdicts:
            found, margins = classes(x)
            return Verdicts(found > 0, margins, margins)

        if not conditions:
            return floats([-np.inf, np.inf]), np.zeros(1, dtype=np.intp)
        places = solved_changes(grid, verdicts)
        inside = floats([(low + high) / 2])
        if len(places):
            middles = (places[1:] + places[:-1]) / 2
            inside = floats([places[0] - sd / 2, *middles, places[-1] + sd / 2])
        found = classes(inside)[0]
        changes = np.flatnonzero(np.diff(found))
        return floats([-np.inf, *places[changes], np.inf]), found[np.append(0, changes + 1)]

    def _looks(self) -> list[NormalLook]:
        study, window = self.study, self._window

        def solve() -> list[NormalLook]:
            each = [
                self._stretches(index, [d.node for d in look.decisions], window)
                for index, look in enumerate(study.looks)
            ]
            return normal_looks(floats([self._sd(index) for index in range(len(each))]), each)

        return study.keep(("means", study.key, window), solve)

    def by_look(self, node: Node, is_condition: bool) -> Array:
        """The share of each look to come in the mean of a formula at the end."""
        study, looks = self.study, self._looks()
        found = np.zeros((len(looks), *self.truth.analysis.shape))
        for index, look in enumerate(looks):
            means, decisions = self._means(index), [None, *study.looks[index].decisions]
            for (low, high), number in zip(pairwise(look.edges), look.decisions, strict=True):
                if number < 0 and np.any(look.chance(low, high, means) > 0):
                    inside = np.clip(0.0, *np.clip([low + look.sd, high - look.sd], low, high))
                    study.require_decided(study.at(index, [inside]), study.looks[index].decisions)
                if number < 0 or (number == 0 and look is not looks[-1]):
                    continue
                own = study.with_decision(node, decisions[number])
                if not study.reads_outcomes(own):
                    value = study.at(index, [floats(0.0)]).value(own)
                    if value := floats(value == 1) if is_condition else value:
                        chance = look.chance(low, high, means)
                        found[index] += np.where(chance == 0, 0.0, value * chance)
                elif is_condition:
                    key = "holds", look, own
                    edges, holds = study.keep(
                        key, partial(self._stretches, index, [own], self._window)
                    )
                    for (a, b), truth in zip(
                        pairwise(np.clip(edges, low, high)), holds, strict=True
                    ):
                        found[index] += look.chance(a, b, means) if truth == 1 and b > a else 0.0
                else:
                    parts = (
                        (w, self._mean(index, look, own, low, high, part))
                        for w, part in components(means)
                    )
                    found[index] += weighted_mean(parts)
        return found

    def _mean(
        self, index: int, look: NormalLook, node: Node, low: float, high: float, means: Distribution
    ) -> Array:
        def f(link: Link, u: Array) -> SignedLog:
            x = link.inside(u)
            reach = np.where((x > low) & (x < high), look.reach(np.nan_to_num(x)), 0.0)
            value = self.study.at(index, [np.where(reach > 0, x, centre)]).value(node)
            return np.where(reach > 0, np.log(reach * abs(value)), -np.inf), np.sign(value)

        assert isinstance(means, Density)
        centre = means.bulk()[0][0]
        cuts = floats([means.link.coordinate(x + np.zeros(means.shape)) for x in (low, high)])
        log_size, sign = means.signed_expect(f, cuts)
        return floats(sign * np.exp(log_size))

    def boundaries(self) -> Iterator[list[Boundary]]:
        """As means of all the data. With a second arm, at some of its likely means."""
        study = self.study
        if len(study.arms) == 1:
            for index, look in enumerate(self._looks()):
                yield self._named(index, look.edges, look.decisions)
            return
        centre, width = (float(np.mean(x)) for x in self._means(0, 1).bulk()[0])
        conditions = [decision.node for decision in study.looks[0].decisions]
        yield [
            boundary
            for other in centre + width * OTHER_MEANS
            for boundary in self._named(
                0, *self._stretches(0, conditions, self._window, other), other
            )
        ]

    def _named(self, look: int, edges: Array, numbers: Index, *others: Array) -> list[Boundary]:
        study = self.study
        data = study.at(look, [np.where(np.isinf(edges), 0.0, edges), *others]).analysis.data
        first, *rest = (getattr(data[arm], data[arm].outcome) for arm in study.arms)
        ends = pairwise(np.where(np.isinf(edges), edges, first).tolist())
        return [
            Boundary(study.looks[look].decisions[number - 1].name, low, high, *map(float, rest))
            for (low, high), number in zip(ends, numbers, strict=True)
            if number > 0
        ]
