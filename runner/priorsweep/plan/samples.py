"""The data of a spec or of one arm, and the likelihood that they give in a block of cells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorsweep.arrays import Array, Index, floats, leading, stacked
from priorsweep.data import (
    DataTable,
    Observed,
    RowOptions,
    observe_arms,
    reduce_lists,
    selections_of,
)
from priorsweep.data.layouts import CATEGORY, FREQUENCY, Inline, Kind, Rows, Sum
from priorsweep.data.source import Source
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
    """For a history, its own number for each of the spec's groups."""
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
            repeats = floats(index < stop) * rows.pop(FREQUENCY, 1)
        else:
            rows = self._lists_at(values)
            repeats = np.ones(len(next(iter(rows.values()))) if rows else int(bool(self.numbers)))
            rows |= {
                name: stacked([number.at(values)] * len(repeats))
                for name, number in self.numbers.items()
            }
        if len(repeats) > 32 and all(column.ndim == 1 for column in rows.values()):
            distinct, which = np.unique(floats(list(rows.values())), axis=1, return_inverse=True)
            counts = np.bincount(which.ravel(), repeats)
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
        return compile_arms({"": (self, DataTable(raw or {}, key))})[""]

    def arm_table(self, own: Mapping[str, Any], key: Key, shared: Mapping[str, Any]) -> DataTable:
        """An arm with another kind of source inherits none of the keys of the shared one."""
        sources = self.registry.sources.items
        replaced = [sources[name] for name in shared if name in sources and name not in own]
        if any(name in sources for name in own):
            fields = (f for source in replaced for f in source.options.model_fields.items())
            dropped = {field.alias or name for name, field in fields}
            shared = {name: value for name, value in shared.items() if name not in dropped}
        return DataTable(own, key, shared)

    def source_of(self, table: DataTable) -> Source | None:
        sources = [name for name in table.merged if name in self.registry.sources.items]
        if len(sources) > 1:
            key = table.key_of(sources[0])[:-1]
            raise SpecError(f"{dotted(key)} has {listed(sources, 'and')}. Give one source.", key)
        return self.registry.sources.get(sources[0], table.key) if sources else None

    def without_source(self, raw: Mapping[str, Any], key: Key) -> Sample:
        if not raw:
            return Sample(key)
        complete = any(set(keys) <= set(raw) for keys, _ in self._inline_layouts())
        for_rows = [name for name in raw if name in RowOptions.model_fields]
        if "columns" in raw or isinstance(raw.get("categories"), dict) or (for_rows and complete):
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

    def row_layouts(self, raw: Mapping[str, Any], key: Key) -> list[Rows]:
        if self.model.has_categories:
            names, written = self.model.parameters, raw.get("categories")
            if not isinstance(written, dict):
                raise SpecError(
                    f"{dotted(key)} reads rows, so it needs a filter for each category, such as "
                    'categories = { yes = { answer = "Y" }, no = "rest" }, and no counts.',
                    key,
                )
            choose_form(written, [names], (*key, "categories"))
            number = {name: index for index, name in enumerate(written)}
            return [Rows({}, {name: Sum(pl.col(CATEGORY) == number[name]) for name in names})]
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


def compile_arms(arms: Mapping[str, tuple[SampleCompiler, DataTable]]) -> dict[str, Sample]:
    """Samples with the same units. Each source is read once."""
    samples, selections, problems = {}, {}, Problems()
    for name, (compiler, table) in arms.items():
        with problems.gathering(), table.placing_errors():
            if source := compiler.source_of(table):
                layouts = compiler.row_layouts(table.merged, table.key)
                selections[name] = selections_of(table, source, layouts)
                origin = compiler.registry.sources.origins[source.name][0]
                samples[name] = Sample(table.key, origin=origin)
            else:
                samples[name] = compiler.without_source(table.merged, table.key)
    problems.raise_any()
    for name, observed in observe_arms(selections, compiler.folder).items():
        samples[name] = replace(samples[name], observed=observed)
        if observed.units is not None and (inline := [n for n in arms if n not in selections]):
            raise SpecError(
                f"the arm {inline[0]} has no by, metrics or steps, and {name} has. Give every "
                "arm rows, with the same by, metrics and cumulative.",
                samples[inline[0]].key,
            )
    return samples
