"""How a study of counts ends: each outcome is decided once, and weighed for every true value."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from priorsweep.analysis.design.study import Boundary, Study
from priorsweep.analysis.design.truth import Truth
from priorsweep.arrays import Array, Index, Mask, floats, leading
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.counts import Counts
from priorsweep.distributions.foreign import adopt
from priorsweep.errors import Inexact, require
from priorsweep.formulas.tree import Node
from priorsweep.model.count_looks import CountLook, Window, count_looks, reference
from priorsweep.numerics.batches import block_of, spend
from priorsweep.numerics.link import Link
from priorsweep.numerics.subdivision import FEW, Classes, classified

LEFT_OUT = (1e-17, 1e-60, 1e-300)
"""The tails of the outcomes that are tried in turn, until they are small beside the result."""
WHOLE = {1: 20_000, 2: 300}
"""By the number of arms: the greatest count up to which every outcome is taken."""
POINTS_AT_ONCE, TOTALS_AT_ONCE = 4096, 2**22
KEY = 2**31  # a pair of counts is known by the first times this, plus the second


@dataclass(frozen=True)
class CountStudy:
    """The cells' own data may differ if there is one look: decisions go by the totals in all."""

    study: Study
    truth: Truth

    def _start(self, truth: bool) -> list[Array]:
        """Each arm's count now: in every cell, or in the one by which decisions are made."""
        data = self.truth.analysis.data if truth else self.study.data
        return [floats(getattr(data[arm], data[arm].outcome)) for arm in self.study.arms]

    @property
    def _leads(self) -> list[Array]:
        """Of each cell's counts over those of that one."""
        return [
            own - first for own, first in zip(self._start(True), self._start(False), strict=True)
        ]

    def _outcomes(self, look: int, axis: int) -> Counts | None:
        arm, size = self.study.arms[axis], self.study.added[look, axis]
        found = (
            self.truth.outcomes(arm, self.truth.analysis.data[arm].future(size)) if size else None
        )
        assert found is None or isinstance(found, Counts)
        return found

    def _window(self, look: int, left_out: float) -> Window:
        ends = []
        for axis, lead in enumerate(self._leads):
            low, high = 0.0, self._most(look, axis)
            if high > WHOLE[len(self.study.arms)]:
                each = self._likely_outcomes(look, axis)
                low = min(float(np.min(d.quantile(left_out))) for d in each)
                top = min(KEY, max(float(np.max(d.quantile(left_out, upper=True))) for d in each))
                unit = 2 ** int(np.log2((top - low) / 8 + 1))  # round ends serve again
                low, high = low // unit * unit, min((top // unit + 1) * unit, high)
            ends.append((np.min(low + lead), np.max(high + lead)))
        lows, highs = np.array(ends).astype(np.intp).T
        return lows, highs

    def _most(self, look: int, axis: int) -> float:
        """The greatest count that an arm can add."""
        data, size = self.study.data[self.study.arms[axis]], self.study.added[look, axis]
        (ends,) = data.parameters.values()
        anywhere = Link(*ends).position(0.0)
        return float(adopt(data.future(size).sampling(anywhere)).support()[1]) if size else 0.0

    def _likely_outcomes(self, look: int, axis: int) -> list[Distribution]:
        """For arms that depend on each other: at the far ends of where this one's value lies."""
        arm, size = self.study.arms[axis], self.study.added[look, axis]
        if self.truth.is_independent(self.study.arms):
            return list(filter(None, [self._outcomes(look, axis)]))
        extents = (part.extent(arm or "") for _, part in self.truth.analysis.joint.parts())
        future = self.study.data[arm].future(size)
        return [adopt(future.sampling(x)) for extent in extents for x in extent.likely]

    def _classified(
        self, look: int, conditions: Sequence[Node], low: Index, high: Index, wanted: Mask | None
    ) -> Classes:
        if not conditions:
            return np.zeros(tuple(high - low + 1), dtype=np.int8)
        study, start = self.study, np.array(self._start(False), dtype=np.intp).reshape(-1, 1)
        place = ("classes", tuple(conditions), tuple(study.looks[look].sizes))
        known: dict[int, list[float]] = study.keep(place, dict)

        def classify(points: Index) -> tuple[Classes, Array]:
            keys = (KEY ** np.arange(len(points)) @ (points + start)).tolist()
            new = list({key: i for i, key in enumerate(keys) if key not in known}.values())
            for some in (new[i : i + POINTS_AT_ONCE] for i in range(0, len(new), POINTS_AT_ONCE)):
                with block_of(1):
                    found, margins = study.classes(
                        study.at(look, floats(points[:, some])), conditions
                    )
                rows = np.vstack([x + np.zeros(len(some)) for x in (found, *margins)])
                known.update(zip((keys[i] for i in some), rows.T.tolist(), strict=True))
            rows = floats([known[key] for key in keys]).T
            return rows[0].astype(np.int8), rows[1:]

        spacing = np.inf
        for arm, size, middle in zip(study.arms, study.added[look], (low + high) / 2, strict=True):
            if size and (wanted is None or wanted.sum() > FEW):
                usual = (
                    study.data[arm].future(size).sampling(reference(study.data[arm], size, middle))
                )
                spacing = min(spacing, float(adopt(usual).bulk()[0][1]))
        return classified(classify, low, high, 2 * spacing, wanted)

    def _looks(self, left_out: float) -> list[CountLook]:
        study = self.study
        windows = [self._window(look, left_out) for look in range(len(study.looks))]

        def decide(look: int, low: Index, high: Index, wanted: Mask | None) -> Classes:
            conditions = [decision.node for decision in study.looks[look].decisions]
            return self._classified(look, conditions, low, high, wanted)

        key = "pass", study.key, np.array(windows).tobytes()
        arms = [study.data[arm] for arm in study.arms]
        return study.keep(key, partial(count_looks, arms, study.added, windows, decide))

    def _weighed(self, index: int, look: CountLook, masks: Sequence[Array | Mask]) -> list[Array]:
        """For each function of the totals: its mean, where the study gets so far."""
        study, cells, shape = self.study, self.truth.analysis.shape, look.decisions.shape
        used = np.any([mask != 0 for mask in masks], axis=0)
        used = used if look.reach is None else used & (look.reach > 0)
        if not self.truth.is_independent(study.arms):
            points = np.nonzero(used)
            counts = [look.counts(axis)[own] for axis, own in enumerate(points)]
            anywhere = [
                reference(study.data[arm], size, look.counts(axis).mean())
                for axis, (arm, size) in enumerate(zip(study.arms, study.added[index], strict=True))
            ]
            logs = [
                self.truth.log_chance(
                    study.more(index, [x[i : i + POINTS_AT_ONCE] for x in counts]), anywhere
                )
                for i in range(0, len(counts[0]), POINTS_AT_ONCE)
            ]
            chances = look.weights(used)[points] * np.exp(
                np.concatenate([[], *map(np.ravel, logs)])
            )
            return [floats(np.sum(chances * mask[points], where=chances > 0)) for mask in masks]
        rows = [
            np.flatnonzero(used.any(axis=tuple(set(range(used.ndim)) - {axis})))
            for axis in range(used.ndim)
        ]
        chances_by_arm = []
        for axis, lead in enumerate(self._leads):
            counts_ = leading(look.counts(axis)[rows[axis]], cells) - lead
            outcomes = self._outcomes(index, axis)
            own = np.exp(outcomes.logpdf(counts_)) if outcomes else floats(counts_ == 0)
            chances_by_arm.append(np.broadcast_to(own, (len(own), *cells)).reshape(len(own), -1))
            spend(chances_by_arm[-1].size)
        first, totals = chances_by_arm[0], np.zeros((len(masks), chances_by_arm[0].shape[1]))
        size = TOTALS_AT_ONCE * shape[0] // look.decisions.size + 1
        for part in (slice(i, i + size) for i in range(0, len(first), size)):
            for total, mask in zip(totals, masks, strict=True):
                weights = look.weights(mask[rows[0][part]], rows[0][part])  # type: ignore[arg-type]
                inner = (
                    weights[:, rows[1]] @ chances_by_arm[1] if len(rows) > 1 else weights[:, None]
                )
                total += np.sum(first[part] * inner, axis=0)
        return list(totals.reshape(len(masks), *cells))

    def _values(
        self, index: int, look: CountLook, node: Node, is_condition: bool
    ) -> tuple[Mask, Array | Mask]:
        """Where the study ends at a look, and there the formula's value."""
        study, is_last = self.study, index == len(self.study.looks) - 1
        ends = (look.decisions > 0) | (is_last & (look.decisions == 0))
        ends = ends if look.reach is None else ends & (look.reach > 0)
        values = np.zeros(ends.shape, dtype=bool if is_condition else float)
        for number, decision in enumerate([None, *study.looks[index].decisions]):
            if not (chosen := ends & (look.decisions == number)).any():
                continue
            own = study.with_decision(node, decision)
            if not study.reads_outcomes(own):
                value = study.at(index, floats(look.low)).value(own)
                values[chosen] = value == 1 if is_condition else value
            elif is_condition:
                high = look.low + look.decisions.shape - 1
                values |= chosen & (self._classified(index, [own], look.low, high, chosen) == 1)
            else:
                points = np.array(np.nonzero(chosen))
                for some in np.array_split(points, points.shape[1] // POINTS_AT_ONCE + 1, axis=1):
                    values[tuple(some)] = study.at(index, floats(some + look.low[:, None])).value(
                        own
                    )
        return ends, values

    def by_look(self, node: Node, is_condition: bool) -> Array:
        """The share of each look to come in the mean of a formula at the end."""
        study, cells = self.study, self.truth.analysis.shape
        for left_out in LEFT_OUT:
            looks, found = self._looks(left_out), np.zeros((4, len(study.looks), *cells))
            for index, look in enumerate(looks):
                key = "values", id(look), node, is_condition
                ends, values = study.keep(
                    key, partial(self._values, index, look, node, is_condition)
                )
                is_null = look.decisions < 0
                if ends.any() or is_null.any():
                    is_lost = ~np.isfinite(values)
                    masks = [
                        np.where(is_lost, 0, values) if is_lost.any() else values,
                        ends,
                        is_lost,
                        is_null,
                    ]
                    used = [i for i, mask in enumerate(masks) if i < 2 or mask.any()]
                    for i, total in zip(
                        used, self._weighed(index, look, [masks[i] for i in used]), strict=True
                    ):
                        found[i, index] = total
                if np.any(found[3, index] > 0):
                    points = np.array(np.nonzero(is_null))[:, :POINTS_AT_ONCE] + look.low[:, None]
                    study.require_decided(
                        study.at(index, floats(points)), study.looks[index].decisions
                    )
            require(
                ~(abs(found[1].sum(axis=0) - 1) > 1e-8),
                "the chances of this design's endings do not add up to 1. Its family's outcome may "
                "not be a sufficient total, or its design prior too wide: fix the true values.",
                Inexact,
            )
            is_whole = all(
                self._most(-1, axis) <= WHOLE[len(study.arms)] for axis in range(len(study.arms))
            )
            if is_whole or not is_condition or not np.any(found[0].sum(axis=0) < 1e9 * left_out):
                break
        return np.where(found[2].sum(axis=0) > LEFT_OUT[0], np.nan, found[0])

    def boundaries(self) -> Iterator[list[Boundary]]:
        """For each look that can be reached: among the totals that can be, and are not remote."""
        start = [float(x) for x in self._start(False)]
        for look, planned in zip(self._looks(LEFT_OUT[0]), self.study.looks, strict=False):
            decisions = look.decisions if look.reach is None else look.decisions * (look.reach > 0)
            lines = decisions.reshape(len(decisions), -1).T
            line, place = np.nonzero(np.diff(lines, axis=1, prepend=0, append=0))
            first = look.low + start
            yield [
                Boundary(
                    planned.decisions[lines[row, low] - 1].name,
                    first[0] + low,
                    first[0] + high - 1,
                    first[1] + row if len(first) > 1 else None,
                )
                for row, low, high, following in zip(line, place, place[1:], line[1:], strict=False)
                if row == following and lines[row, low] > 0
            ]
