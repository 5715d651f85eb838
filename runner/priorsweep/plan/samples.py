"""The data of a spec or of one arm, and the likelihood that they give in a block of cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from priorsweep.arrays import Array, Index, floats, leading, stacked
from priorsweep.data import Observed, RowOptions, observe, reduce_lists
from priorsweep.data.layouts import Inline, Kind, Rows
from priorsweep.errors import Key, Problems, SpecError, dotted, listed, located, require, suggestion
from priorsweep.model.family import Family
from priorsweep.plan.expressions import Expression, Scope, Values
from priorsweep.plan.forms import choose_form
from priorsweep.plan.model import Model
from priorsweep.registry import Origin, Registry
from priorsweep.spec.models import is_plain_number

Listed = Sequence[Expression] | Array


@dataclass(frozen=True)
class Sample:
    key: Key
    numbers: Mapping[str, Expression] = field(default_factory=dict)
    lists: Mapping[str, Listed] = field(default_factory=dict)
    list_layout: Rows | None = None
    observed: Observed | None = None
    own_unit: Index | None = None
    """For an arm, its own number for each of the spec's groups."""
    origin: Origin | None = None
    settings: Mapping[str, Expression] = field(default_factory=dict)
    """An arm's own, in place of the model's."""

    @property
    def columns(self) -> list[str]:
        """The names that a likelihood's formula may read."""
        return list(self.observed.layout.fields if self.observed else [*self.numbers, *self.lists])

    @property
    def pools_groups(self) -> bool:
        """Whether it adds up several rows that are themselves totals or estimates."""
        observed = self.observed
        if observed is None or observed.by or observed.layout.statistics is None:
            return False
        return len(observed.layout.fields) > 1 and observed.provenance["rows_kept"] > 1

    def _lists_at(self, values: Values) -> dict[str, Array]:
        return {
            name: items
            if isinstance(items, np.ndarray)
            else stacked([item.at(values) for item in items])
            for name, items in self.lists.items()
        }

    def given(self, values: Values, unit: Index) -> dict[str, Array]:
        """The numbers from which a family makes its likelihood."""
        if self.observed:
            unit = unit if self.own_unit is None else self.own_unit[unit]
            return {
                name: floats(statistic[unit])
                for name, statistic in self.observed.statistics.items()
            }
        if self.list_layout:
            return reduce_lists(self.list_layout, self._lists_at(values))
        return {name: number.at(values) for name, number in self.numbers.items()}

    def likelihood(
        self, family: type[Family], model: Values, values: Values, unit: Index
    ) -> Family:
        with located(self.key):
            data = family.of(model, **self.given(values, unit))
            if family.pooled is Family.pooled and hasattr(family, "outcome"):
                # Its statistics are sums, so an outcome without a size would go unseen.
                outcome = getattr(data, family.outcome)
                message = f"{family.outcome} is {{outcome}}, which needs {family.size} above 0."
                require(data.informative | (outcome == 0), message, outcome=outcome)
            return data

    def rows(self, values: Values, unit: Index) -> tuple[dict[str, Array], Array]:
        """Whole rows, padded to the longest unit, and how often each counts."""
        if self.observed:
            unit = unit if self.own_unit is None else self.own_unit[unit]
            start, stop = self.observed.start[unit], self.observed.stop[unit]
            index = start + leading(np.arange(np.max(stop - start)), np.shape(unit)).astype(np.intp)
            rows = {
                name: column[np.minimum(index, stop - 1)]
                for name, column in self.observed.rows.items()
            }
            repeats = floats(index < stop)
        else:
            rows = self._lists_at(values)
            repeats = np.ones(len(next(iter(rows.values()))) if rows else int(bool(self.numbers)))
            rows |= {
                name: stacked([number.at(values)] * len(repeats))
                for name, number in self.numbers.items()
            }
        if len(repeats) > 32 and all(column.ndim == 1 for column in rows.values()):
            distinct, counts = np.unique(floats(list(rows.values())), axis=1, return_counts=True)
            return dict(zip(rows, distinct, strict=True)), floats(counts)
        return rows, repeats


@dataclass(frozen=True)
class SampleCompiler:
    registry: Registry
    scope: Scope
    model: Model
    folder: Path
    primary: Values
    """The values of one cell, for a variance against which to test the rows."""

    def compile(self, raw: Mapping[str, Any] | None, key: Key) -> Sample:
        if not raw:
            return Sample(key)
        sources = [name for name in raw if name in self.registry.sources.items]
        if len(sources) > 1:
            raise SpecError(f"{dotted(key)} has {listed(sources, 'and')}. Give one source.", key)
        if sources:
            source = self.registry.sources.get(sources[0], key)
            observed = observe(raw, key, source, self._row_layouts(raw, key), self.folder)
            return Sample(
                key, observed=observed, origin=self.registry.sources.origins[source.name][0]
            )
        complete = any(set(keys) <= set(raw) for keys, _ in self._inline_layouts())
        for_rows = [name for name in raw if name in RowOptions.model_fields]
        if "columns" in raw or (for_rows and complete):
            unknown = [name for name in raw if name not in RowOptions.model_fields]
            sources = list(self.registry.sources.items)
            near = [
                f'"{name}" is not one. {hint}'
                for name in unknown
                if (hint := suggestion(name, sources)).endswith("?")
            ]
            remedy = " ".join([f"Give {listed(sources)}.", *near, *self.registry.broken])
            raise SpecError(
                f"{dotted(key)}.{for_rows[0]} needs a source of rows. {remedy}", (*key, for_rows[0])
            )
        if self.model.has_categories:
            choose_form(raw, [["counts"]], key)
            choose_form(raw["counts"], [self.model.parameters], key := (*key, "counts"))
            counts = raw["counts"].items()
            return Sample(
                key[:-1], {n: self.scope.compile(x, (*key, n), Kind.COUNT) for n, x in counts}
            )
        return self._inline(raw, key) if self.model.family else self._free_lists(raw, key)

    def _inline_layouts(self) -> list[tuple[tuple[str, ...], Inline | Rows]]:
        layouts = self.model.family.layouts if self.model.family else ()
        return [
            (
                tuple(layout.fields) if isinstance(layout, Inline) else (layout.list_key or "",),
                layout,
            )
            for layout in layouts
            if isinstance(layout, Inline) or layout.list_key
        ]

    def _row_layouts(self, raw: Mapping[str, Any], key: Key) -> list[Rows]:
        if self.model.family is None:
            columns = raw.get("columns")
            return [
                Rows(
                    dict.fromkeys(
                        columns if isinstance(columns, dict) and columns else ["name"], Kind.NUMBER
                    )
                )
            ]
        layouts = [
            self._with_variance(layout, raw, key)
            for layout in self.model.family.layouts
            if isinstance(layout, Rows)
        ]
        if not layouts:
            raise SpecError(
                f"the {self.model.family.name} family reads no rows. Give its data as numbers.", key
            )
        return layouts

    def _with_variance(self, layout: Rows, raw: Mapping[str, Any], key: Key) -> Rows:
        test, columns = layout.dispersion, raw.get("columns")
        if not (
            test
            and test.model_variance
            and isinstance(columns, dict)
            and set(columns) == set(layout.fields)
        ):
            return layout
        with located(key):
            variance = test.model_variance(
                {name: setting.at(self.primary) for name, setting in self.model.settings.items()}
            )
        return replace(layout, dispersion=replace(test, variance=lambda _: variance))

    def _inline(self, raw: Mapping[str, Any], key: Key) -> Sample:
        options = self._inline_layouts()
        layout = options[choose_form(raw, [keys for keys, _ in options], key)][1]
        if isinstance(layout, Rows):
            ((field_name, kind),), (name,) = layout.fields.items(), raw
            return Sample(
                key,
                lists={field_name: self._list(raw[name], (*key, name), kind)},
                list_layout=replace(layout, dispersion=None),
            )
        problems, numbers = Problems(), {}
        for name, kind in layout.fields.items():
            with problems.gathering():
                numbers[name] = self.scope.compile(raw[name], (*key, name), kind)
        problems.raise_any()
        return Sample(key, numbers)

    def _free_lists(self, raw: Mapping[str, Any], key: Key) -> Sample:
        lists = {
            name: self._list(items, (*key, name), Kind.NUMBER)
            for name, items in raw.items()
            if isinstance(items, list)
        }
        if len({len(items) for items in lists.values()}) > 1:
            lengths = listed((f"{name} has {len(items)}" for name, items in lists.items()), "and")
            raise SpecError(f"the lists in {dotted(key)} must be of one length: {lengths}.", key)
        return Sample(
            key,
            {
                name: self.scope.compile(value, (*key, name))
                for name, value in raw.items()
                if name not in lists
            },
            lists,
        )

    def _list(self, items: Any, key: Key, kind: Kind) -> Listed:
        if not isinstance(items, list):
            raise SpecError(f"{dotted(key)} must be a list, such as [1, 0, 1].", key)
        if kind is Kind.OUTCOME:
            items = [int(item) if isinstance(item, bool) else item for item in items]
        if all(map(is_plain_number, items)):
            with located(key, named=False):
                return kind.checked(f"each of {dotted(key)}", floats(items))
        return [self.scope.compile(item, (*key, index), kind) for index, item in enumerate(items)]


def joined(arms: Mapping[str, Sample]) -> dict[str, Sample]:
    """Arms with their groups matched by label, in the order of the first arm."""
    labels: dict[str, list[tuple[Any, ...]]] = {}
    for name, sample in arms.items():
        if sample.observed and sample.observed.cumulative:
            raise SpecError(
                "cumulative is refused with arms: their rows have no common order.",
                (*sample.key, "cumulative"),
            )
        labels[name] = (
            sample.observed.units.rows()
            if sample.observed and sample.observed.units is not None
            else []
        )
    every = list(dict.fromkeys(label for own in labels.values() for label in own))
    result = {}
    for name, sample in arms.items():
        place = {label: index for index, label in enumerate(labels[name])}
        if every and not labels[name]:
            raise SpecError(
                f"the arm {name} has no by, and another arm has. Give every arm the same groups.",
                sample.key,
            )
        if lacking := [", ".join(label) for label in every if label not in place]:
            raise SpecError(
                f"the arm {name} lacks the group {listed(lacking, 'and', 8)}. Every arm needs "
                "the same by and the same groups: add rows, or use exclude.",
                sample.key,
            )
        result[name] = replace(
            sample, own_unit=np.array([place[label] for label in every]) if every else None
        )
    return result
