"""The keys of [data] that every source shares, and the rules among them."""

import datetime
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field, PlainValidator

from priorsweep.data.cells import text_of
from priorsweep.data.dates import DateOrder
from priorsweep.data.layouts import Kind, Rows
from priorsweep.data.source import Source, folded
from priorsweep.errors import Key, Problems, SpecError, dotted, listed, suggestion
from priorsweep.spec.validation import Table, shown, validated

Value: TypeAlias = str | bool | int | float | datetime.date | None


def _values(raw: Any) -> list[Value]:
    values = raw if isinstance(raw, list) else [raw]
    for value in values:
        if not isinstance(value, Value):
            raise ValueError(f"takes text, numbers, true, false or dates, not {shown(value)}.")
    return values


def _words(raw: Any) -> list[Value]:
    """Values with YAML's null as the word, so that an empty cell never counts as an outcome."""
    return ["null" if value is None else value for value in _values(raw)]


def _names(raw: Any) -> list[str]:
    return [_name(name) for name in (raw if isinstance(raw, list) else [raw])]


def _name(raw: Any) -> str:
    if type(raw) not in (str, int) or not str(raw).strip():
        raise ValueError(f"must name a column, in quotes, not {shown(raw)}.")
    return str(raw)


_Json: TypeAlias = str | bool | float
Values = Annotated[list[Value], PlainValidator(_values, _Json | list[_Json])]
Words = Annotated[list[Value], PlainValidator(_words, _Json | list[_Json])]
Names = Annotated[list[str], PlainValidator(_names, str | list[str])]
Name = Annotated[str, PlainValidator(_name, str)]


class RowOptions(Table):
    """Which rows and columns of a source to use, and how to read them."""

    columns: dict[str, Name] = Field(description="The family's fields, each with its column.")
    success: Words = Field([], description="The outcome, or outcomes, that count as a success.")
    failure: Words = Field([], description="The outcome, or outcomes, that count as a failure.")
    order: Words = Field([], description="The labels of two samples: first minus second.")
    where: dict[str, Values] = Field({}, description="Keep the rows that match in every column.")
    exclude: dict[str, Values] = Field({}, description="Leave out rows that match in any column.")
    by: Names = Field([], description="Columns whose labels make one analysis per group.")
    cumulative: bool = Field(False, description="Make one analysis after each row.")
    order_by: Name | None = Field(None, description="A column of numbers or dates to sort on.")
    missing: Literal["error", "drop"] = Field(
        "error", description="What to do with a row that lacks a value."
    )
    na: Words = Field([], description="Missing values, beside empty, NA, N/A, NaN and null.")
    decimal: Literal[".", ","] = Field(".", description="The decimal mark.")
    thousands: Literal[",", ".", " ", "'"] | None = Field(
        None, description="The separator of thousands, where the numbers leave it in doubt."
    )
    dates: DateOrder | None = Field(None, description="How to read a date like 01/02/2024.")
    totals: Literal["error", "drop", "keep"] = Field(
        "error", description="What to do with a row that seems to be a total of others."
    )
    sha256: str | list[str] | None = Field(
        None, description="Refuse the data unless they have this hash; a list for several files."
    )

    @property
    def used_columns(self) -> list[str]:
        """The columns in which a kept row needs a value."""
        return [*self.columns.values(), *self.by, *filter(None, [self.order_by])]

    @property
    def named_columns(self) -> list[str]:
        return list(dict.fromkeys([*self.used_columns, *self.where, *self.exclude]))


def parse(
    raw: Mapping[str, Any], key: Key, source: Source, layouts: Sequence[Rows]
) -> tuple[RowOptions, Table, Rows]:
    """The common options, the source's own, and the layout that `columns` selects."""
    problems = Problems()
    own_keys = [field.alias or name for name, field in source.options.model_fields.items()]
    known = [*own_keys, *RowOptions.model_fields]
    fields = {field for layout in layouts for field in layout.fields} - {*known}
    if misplaced := [name for name in raw if name in fields]:
        example = ", ".join(f'{name} = "its column"' for name in misplaced)
        message = (
            f"{dotted(key)} has {listed(misplaced, 'and')} beside {source.name}. To read rows, "
            f"write {dotted(key)}.columns = {{ {example} }}. To give numbers, remove {source.name}."
        )
        raise SpecError(message, (*key, misplaced[0]))
    for name in raw:
        if name not in known:
            message = f'{dotted(key)} has no "{name}" when it reads rows.'
            problems.add(f"{message} {suggestion(name, known)}", (*key, name))
    with problems.gathering():
        own = validated(source.options, {k: raw[k] for k in raw if k in own_keys}, key)
    with problems.gathering():
        common = {k: raw[k] for k in raw if k in RowOptions.model_fields and raw[k] is not None}
        implied = {"decimal": ","} if common.get("thousands") == "." else {}
        options = validated(RowOptions, {"columns": {}} | implied | common, key)
        layout = next((x for x in layouts if x.fields.keys() == options.columns.keys()), None)
        if layout is None:
            problems.add(_no_layout(options, key, layouts), (*key, "columns"))
        else:
            for name, message in _conflicts(options, layout, source):
                problems.add(f"{dotted((*key, name))} {message}", (*key, name))
    problems.raise_any()
    assert layout is not None
    return options, own, layout


def _no_layout(options: RowOptions, key: Key, layouts: Sequence[Rows]) -> str:
    name = dotted((*key, "columns"))
    if not layouts:
        return f"{name}: this model takes no rows. Give its data as numbers in {dotted(key)}."
    choices = "; or ".join(listed(layout.fields, "and") for layout in layouts)
    given = f"has {listed(options.columns, 'and')}" if options.columns else "is needed"
    fields = [field for layout in layouts for field in layout.fields]
    near = [suggestion(field, fields) for field in options.columns if field not in fields]
    hint = next((f" {text}" for text in near if text.endswith("?")), "")
    return f"{name} {given}. Name the column for each of: {choices}.{hint}"


def _conflicts(options: RowOptions, layout: Rows, source: Source) -> Iterator[tuple[str, str]]:
    kinds = layout.fields.values()
    for name in ("success", "failure"):
        if getattr(options, name) and Kind.OUTCOME not in kinds:
            yield name, "has no effect without an outcome in columns. Remove it."
    successes = {folded(text_of(value)) for value in options.success}
    for value in options.failure:
        if folded(text_of(value)) in successes:
            yield "failure", f"has {shown(value)}, which is also a success. Keep it in one."
    if Kind.SAMPLE not in kinds and options.order:
        yield "order", "has no effect without a group in columns. To sort rows, use order_by."
    if Kind.SAMPLE in kinds and not len(options.order) == len({*map(text_of, options.order)}) == 2:
        yield "order", 'must name the two samples, like ["treated", "control"]: first minus second.'
    if options.thousands == options.decimal:
        yield "thousands", "is the same mark as decimal. Change one."
    if options.order_by and not options.cumulative:
        yield "order_by", "has no effect without cumulative = true. Add that, or remove it."
    if options.cumulative and not options.order_by and not source.ordered:
        yield "cumulative", "needs order_by, because a database's rows have no order of their own."
    if len({*map(folded, options.by)}) < len(options.by):
        yield "by", "names a column twice. Name each once."
    if options.cumulative and "step" in options.by:
        yield "by", 'has "step", which cumulative needs for its own column. Rename the column.'
    for name in ("where", "exclude"):
        for column, values in getattr(options, name).items():
            if not values:
                yield name, f'lists no value for "{column}". Give one, or remove the column.'
