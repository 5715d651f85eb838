"""What a run's results take from its plan: axes, headings, warnings, provenance and details."""

import json
from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from math import prod
from typing import Any

import numpy as np

from priorsweep.analysis.evaluator import Evaluator
from priorsweep.data.options import LEFT_OUT
from priorsweep.describe import describe
from priorsweep.describe.curves import attempt, single
from priorsweep.describe.design import design_of
from priorsweep.describe.focus import standing_out
from priorsweep.describe.standings import standing_of
from priorsweep.errors import dotted, listed
from priorsweep.formulas.evaluate import evaluate_at
from priorsweep.formulas.text import text_of
from priorsweep.formulas.tree import Call, walk
from priorsweep.model.effect.formula import TRIAL_COORDINATES
from priorsweep.model.summary import Scale, Takes
from priorsweep.plan.columns import FORECASTS, Column, arguments_of, forecast_arguments, outermost
from priorsweep.plan.plan import Plan
from priorsweep.plan.usage import names_reached
from priorsweep.privacy import without_credentials
from priorsweep.results.design import Design
from priorsweep.results.findings import Heading, Label, SweepAxis
from priorsweep.results.labels import Labels, Wording
from priorsweep.results.opening import MOST_SAID
from priorsweep.results.primary import EffectFacts, PrimaryAnalysis, Standing
from priorsweep.results.record import Details, RunRecord
from priorsweep.spec.models import WrittenLabel
from priorsweep.sweep.cells import Cells
from priorsweep.sweep.choosing import ChosenCell
from priorsweep.sweep.evaluation import described, evaluator_at, focus_of
from priorsweep.sweep.preparing import Prepared
from priorsweep.sweep.table import Tally


def details_of(plan: Plan, chosen: ChosenCell | None, has_summaries: bool) -> Details:
    """What only reports and the terminal need, as functions for the results to call on demand."""
    return Details(
        partial(primary_analysis, plan, chosen),
        partial(arm_sizes, plan, chosen),
        list if has_summaries else partial(standings, plan),  # else they say what to compare
    )


def _described(plan: Plan, chosen: ChosenCell | None) -> tuple[Evaluator, Label]:
    """The evaluator and the label of the `chosen` cell, or else of the first group's focus."""
    if chosen is None:
        return focus_of(plan), Cells.focus(plan).labels(plan)[0]
    cells = Cells.of_rows(plan, np.array([chosen.row]))
    evaluator = plan.kept.get(("chosen", chosen.row), lambda: evaluator_at(plan, cells))
    return evaluator, cells.labels(plan)[0]


def described_design(plan: Plan, chosen: ChosenCell | None) -> Design | None:
    return design_of(*_described(plan, chosen)) if plan.looks else None


@np.errstate(all="ignore")
def effect_of(plan: Plan) -> EffectFacts | None:
    if not (effect := plan.model.effect):
        return None
    equal = effect.arm_link.position(TRIAL_COORDINATES)
    nulls = evaluate_at(effect.formula, {effect.other: equal, effect.reference: equal})
    null = single(nulls) if np.ptp(nulls) == 0 else None
    return EffectFacts(effect.parameter, effect.text, effect.other, effect.reference, null)


def primary_analysis(plan: Plan, chosen: ChosenCell | None, results: RunRecord) -> PrimaryAnalysis:
    """The portrait: the primary analysis of one group, in the detail that a report shows."""
    if chosen:
        group = int(np.searchsorted(plan.last_units, chosen.row // prod(plan.shape[1:])))
        portrait = describe(*_described(plan, chosen), results.design, group)
        return replace(portrait, is_baseline=False, choice=chosen.choice, row=chosen.row)
    cells = Cells.focus(plan, group := _group_to_describe(plan, results))
    return describe(focus_of(plan, group), cells.labels(plan)[0], results.design, group)


def _group_to_describe(plan: Plan, results: RunRecord) -> int:
    """The index of the group that a report describes in detail.

    It is the one that stands out; but the first for a design, and for metrics without a check.
    """
    groups = plan.complete_groups
    if not results.by or results.design or (results.by == ["metric"] and not results.checks):
        return int(groups[0])
    if results.baseline.height:
        rows = results.baseline[groups]
    else:
        rows = results.stored.rows_at(plan.complete_units * prod(plan.shape[1:]))
    return int(groups[standing_out(rows, results.headings, results.checks.values())])


@np.errstate(all="ignore")
def arm_sizes(plan: Plan, chosen: ChosenCell | None) -> tuple[Label, dict[str, float]]:
    """The cell that reports describe, and the size of each arm's data there."""
    if not (arms := plan.arms or plan.effect_arms) or plan.model.family is None:
        return {}, {}
    evaluator, at = _described(plan, chosen)
    data = evaluator.analysis.arm_data
    # An estimate with its standard error has no size.
    sizes = attempt(lambda: {arm: single(data[arm].amount) for arm in arms})
    return at, sizes or {}


@np.errstate(all="ignore")
def standings(plan: Plan) -> list[Standing]:
    """Which arm is ahead at the baseline of each group or metric. Empty if those are many."""
    groups = plan.complete_groups.tolist()
    if (
        not (plan.arms and (plan.model.family or plan.model.compare) and plan.has_baseline)
        or len(groups) > MOST_SAID
    ):
        return []
    found = (
        attempt(standing_of, focus_of(plan, group), Cells.focus(plan, group).labels(plan)[0])
        for group in groups
    )
    return [standing for standing in found if standing]


def _where(plan: Plan, name: str, tally: Tally) -> str:
    label = Cells.of_rows(plan, np.array(tally.rows[:1])).labels(plan, name)[0]
    count = f"{tally.count:,} of {plan.cells_of(name):,}"
    return f" in {count} analyses, first at {described(label)}" if label else ""


def caution(plan: Plan, name: str, text: str, tally: Tally) -> str:
    """The warning `text` that a summary function declares, with the cells that deserve it."""
    return f"{name} = {plan.columns[name].text}{_where(plan, name, tally)}: {text}."


def null_warning(plan: Plan, name: str, tally: Tally) -> str:
    """The warning that the column `name` is undefined in some cells."""
    where = _where(plan, name, tally)
    if arms := list(plan.empty_arms.get(name, ())):
        remedy = 'If that is expected, give the check severity = "warn".'
        if plan.steps is not None or plan.rests_on_no_rows(name, plan.last_units).any():
            remedy = f"Leave those out with a filter, such as {_filter_for(plan, name)}."
        return (
            f"{name} = {plan.columns[name].text} is null{where}, and so fails: the arm "
            f"{listed(arms)} has no rows there, so only its prior would speak. {remedy}"
        )
    early = " Early steps may have too few rows." if plan.steps is not None else ""
    early += " An omission may leave too few rows." * bool(
        plan.observed and plan.observed.leave_out
    )
    return f"{name} = {plan.columns[name].text} is undefined{where}, and is left null.{early}"


def _filter_for(plan: Plan, check: str) -> str:
    """A filter against the first unit in which a check needs an arm that has no rows.

    It starts at the first step that has rows of the arm, or if none has, it excludes the group.
    """
    observed = next(sample.observed for sample in plan.samples.values() if sample.observed)
    units = observed.units
    assert units is not None
    is_empty = plan.rests_on_no_rows(check, np.arange(units.height))
    is_empty &= units[LEFT_OUT].eq("").to_numpy() if observed.leave_out else True
    first = np.argmax(is_empty)
    later = [
        unit
        for unit in range(first, plan.last_unit_of(np.asarray(first)) + 1)
        if not is_empty[unit]
    ]

    def entry(column: str, unit: int) -> tuple[str, str]:
        """The column's name and its value in a unit, as a spec writes them."""
        key, value = (json.dumps(x, ensure_ascii=False) for x in (column, units[column][unit]))
        return column if column.isascii() and column.isidentifier() else key, value

    if later and observed.step_column:
        return "a later start: data.where.{} = {{ from = {} }}".format(
            *entry(observed.step_column, later[0])
        )
    return "data.exclude.{} = {}".format(*entry(observed.by[-1], int(first)))


def axes_of(plan: Plan) -> list[SweepAxis]:
    axes = []
    for name, v in plan.variables.items():
        ends = v.at(np.array([0, v.count - 1])) if v.listed is None else v.listed
        low, high = float(ends.min()), float(ends.max())
        axes.append(SweepAxis(name, v.count, low, high, v.is_range, v.is_log))
    return axes


def wording_of(plan: Plan, written: Mapping[str, WrittenLabel]) -> tuple[list[Heading], Labels]:
    """The table's headings and the spec's labels, in which a quantity has one unit throughout.

    An estimate without a unit takes that of its quantity, and a quantity that of its first estimate
    that has one.
    """
    entries = {name: Wording(x.label, x.unit, x.show) for name, x in written.items()}
    headings = [_heading(plan, name, column) for name, column in plan.headings.items()]
    subjects = {
        h.name: h.subject.partition(" given ")[0]
        for h in headings
        if h.subject and (h.is_interval or h.scale.is_location or h.scale is Scale.SPREAD)
    }
    for heading in (h for h in headings if h.unit and h.name in subjects):
        own = entries.get(subject := subjects[heading.name], Wording())
        if not (own.unit or own.show):
            entries[subject] = replace(own, unit=heading.unit)
    if plan.observed and (column := plan.observed.leave_out):
        entries[LEFT_OUT] = Wording(Labels(entries).title(column))
    labels = Labels(entries)
    for index, heading in enumerate(headings):
        own = labels.of(subjects.get(heading.name, ""))
        if not (heading.unit or own.show):
            headings[index] = replace(heading, unit=own.unit)
    return headings, labels


def _heading(plan: Plan, name: str, column: Column) -> Heading:
    node, subjects, hypotheses = outermost(column.node), list[str](), list[str]()
    if isinstance(node, Call) and (summary := plan.functions.get(node.function)):
        arguments = arguments_of(node, summary.written, summary.optional, ["given"])
        for key, takes in summary.written.items():
            if key in arguments and takes not in (Takes.NUMBER, Takes.WORD):
                (hypotheses if takes is Takes.HYPOTHESIS else subjects).append(
                    text_of(arguments[key])
                )
        subjects += [f"given {text_of(arguments['given'])}"] if "given" in arguments else []
    around = walk(column.node, lambda parent: parent is not node)
    chances = [
        part for part in walk(column.node) if isinstance(part, Call) and part.function in FORECASTS
    ]
    chances = [part for part in chances if part.function not in plan.functions]
    planned = [size.node for look in plan.looks for sizes in look.sizes for size in sizes]
    afters = (forecast_arguments(part)[1].get("after") for part in chances)
    sizes = names_reached(plan, (n for after in afters for n in ([after] if after else planned)))
    return Heading(
        name=name,
        owner=column.name,
        formula=column.text,
        gives=column.gives,
        is_check=column.severity is not None,
        function=node.function if isinstance(node, Call) else None,
        scale=plan.scale_of(column.name),
        within=tuple(
            part.function for part in around if isinstance(part, Call) and part is not node
        ),
        subject=" ".join(subjects) or None,
        hypotheses=tuple(hypotheses),
        planned_size=tuple(each for each in plan.variables if each in sizes) if chances else None,
        is_overall=column.name in plan.overall,
        label=column.label,
        unit=column.unit,
    )


def _recorded(source: Mapping[str, Any]) -> dict[str, Any]:
    """A source's provenance, without any password in its name or its query."""
    return {
        key: without_credentials(value) if isinstance(value, str) else value
        for key, value in source.items()
    }


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("priorsweep", "numpy", "scipy", "polars")}


def provenance_of(prepared: Prepared) -> dict[str, Any]:
    """What the run was made from: the hashes of the spec and data, settings and versions."""
    plan, document = prepared.plan, prepared.document
    extends = [{"name": name, "sha256": x.sha256} for name, x in document.extended_names.items()]
    return {
        "spec": {"name": document.path.name if document.path else None, "sha256": document.sha256}
        | ({"extends": extends} if extends else {}),
        "sources": [
            ({"arm": arm} if arm else {}) | _recorded(sample.observed.provenance)
            for arm, sample in plan.sources.items()
            if sample.observed
        ]
        + [
            {"prior": dotted(sample.key)} | _recorded(sample.observed.provenance)
            for sample in plan.earlier_samples
            if sample.observed
        ],
        "set": dict(prepared.settings),
        "versions": dict(_versions()),
        "plugins": {
            o.plugin: {"package": o.package, "version": o.version}
            for o in sorted(set(plan.origins), key=str)
        },
    }
