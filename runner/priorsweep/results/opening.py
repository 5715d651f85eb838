"""A run's answer in words. Reports, the index, the terminal and the step summary all say this."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import polars as pl

from priorsweep.errors import listed
from priorsweep.model.summary import Gives, Scale
from priorsweep.results import words
from priorsweep.results.answer import stated, titles_of
from priorsweep.results.choices import ChosenRows, later_failure_sentence
from priorsweep.results.decision import decision_now
from priorsweep.results.findings import CheckResult, Heading
from priorsweep.results.primary import Standing
from priorsweep.results.record import RunRecord

MOST_SAID = 4  # summaries, groups, scenarios or arms in one sentence
URGENCY = ("fails", "warns", "holds")


def status(results: RunRecord) -> tuple[str, Literal["", "holds", "warns", "fails"]]:
    """The verdict of all the checks: a few words, and the worst status among them."""
    statuses = [check.status for check in results.checks.values()]
    if not statuses:
        return "No checks", ""
    checks = f"{len(statuses):,} check{'s' * (len(statuses) > 1)}"
    if failed := statuses.count("fails"):
        return f"{failed} of {checks} failed", "fails"
    if warned := statuses.count("warns"):
        return f"{warned} of {checks} warned", "warns"
    return "Checks hold", "holds"


def by_urgency(results: RunRecord) -> list[CheckResult]:
    """The checks: failures, then warnings, then those that hold."""
    return sorted(results.checks.values(), key=lambda check: URGENCY.index(check.status))


def headline(results: RunRecord) -> str:
    """The run's answer in a few sentences, and the gravest check that does not hold."""
    said = [results.answer] if results.answer else []
    choices = list(results.choices.values())[:MOST_SAID]
    for choice in choices:
        said.append(f"{choice.title}: {picked(results, choice)}.")
        said += (later_failure_sentence(choice, x, results.labels) for x in choice.fails_again[:1])
    said += [f"{now[0]}."] if (now := decision_now(results.design, results.labels)) else []
    has_evidence = any(heading.scale is Scale.BAYES_FACTOR for heading in results.headings)
    if not said and len(results.standings) == 1 and not has_evidence:
        said = [standing_sentence(results, results.standings[0])]
    if not said:
        titles, rows = titles_of(results), results.baseline_with_logs
        each = (
            f"{titles[name]}: {across(results, name, rows)}" for name in asked_names(results)[:2]
        )
        said = [*(f"{text}." for text in each), *filter(None, [meaning_sentence(results)])]
    failing = [check for check in by_urgency(results) if not check.holds]
    return " ".join([*said, *(words.check_sentence(check) for check in failing[:1])])


def picked(results: RunRecord, choice: ChosenRows) -> str:
    """The first few analyses that a choice picked, such as: n = 47 for prior = open."""
    variables, place, each = [axis.name for axis in results.axes], results.labels.place, []
    for row in choice.foremost(MOST_SAID).to_dicts():
        at = place({key: row[key] for key in results.keys if key not in variables})
        chosen = place({name: row[name] for name in variables}, 12) or "the only analysis"
        each.append(chosen + f" for {at}" * bool(at))
    each += [f"and {choice.rows.height - len(each):,} more"] * (choice.rows.height > len(each))
    return "; ".join(each) or "nothing that was tried qualifies"


def is_asked(results: RunRecord) -> bool:
    """Whether the spec has its own [summaries]. Results from a folder are taken to have them."""
    return not results.document.content or bool(results.document.content.get("summaries"))


def asked(results: RunRecord) -> list[Heading]:
    """The columns that answer the spec's question: its own summaries, if it has any.

    Of the default ones, they are the Bayes factors, or else the comparisons of arms, or else those
    that all groups share, or else all.
    """
    every = [heading for heading in results.headings if not heading.is_check]
    if is_asked(results):
        return every
    evidence = [heading for heading in every if heading.scale is Scale.BAYES_FACTOR]
    compared = [heading for heading in every if {"-", ">"} & {*(heading.subject or "").split()}]
    return evidence or compared or [heading for heading in every if heading.is_overall] or every


def asked_names(results: RunRecord) -> list[str]:
    return list(dict.fromkeys(heading.owner for heading in asked(results)))


def side_by_side(results: RunRecord) -> pl.DataFrame:
    """The rows that open a run: a few listed scenarios if it has no more, or else the baseline."""
    is_listed = not (results.by or results.cumulative or any(a.is_range for a in results.axes))
    if is_listed and 1 < results.rows <= MOST_SAID:
        table, main = results.stored.scan(logs=True).collect(), results.baseline[results.keys]
        if not main.height or main.row(0) in table[results.keys].rows():
            return table
    return results.baseline_with_logs


def value_in(results: RunRecord, name: str, row: Mapping[str, Any]) -> str:
    """A summary's value in a row. A Bayes factor has its strength and its side."""
    text, first = stated(results, name, row), _columns(results, name)[0]
    if first.scale is not Scale.BAYES_FACTOR or first.within or (value := row[name]) is None:
        return text
    if (log := row.get(first.log_name)) is None or math.isnan(log):
        log = math.log(value) if value else -math.inf
    return f"{text} ({words.verdict(log, *map(results.labels.title, first.hypotheses))})"


class Spread(NamedTuple):
    """A summary over some rows, in words."""

    text: str
    is_range: bool = False


def across(results: RunRecord, name: str, rows: pl.DataFrame | None = None) -> str:
    """A summary's value in some rows, or its range if they differ. Without rows, in all the run."""
    return spread(results, name, rows).text


def spread(
    results: RunRecord, name: str, rows: pl.DataFrame | None = None, is_placed: bool = True
) -> Spread:
    """The text of `across`, and whether it is a range. If `is_placed`, its ends say where."""
    if rows is not None and rows.height == 1:
        return Spread(value_in(results, name, rows.row(0, named=True)))
    every = rows.lazy() if rows is not None and rows.height else _swept(results, name)
    if (heading := _columns(results, name)[0]).gives in (Gives.TEXT, Gives.CONDITION):
        values = every.select(pl.col(name).unique(maintain_order=True)).collect().to_series()
        return Spread(listed((words.shown(heading, value) for value in values), "or", MOST_SAID))
    ends = _ends(results, name, every)
    if not ends:
        return Spread(words.number(None))
    first, last = (stated(results, name, row) for row in ends)
    if first == last:
        return Spread(first)
    if heading.is_interval:
        widest = ends[1] | {f"{name}_low": ends[0][f"{name}_low"]}
        return Spread(f"within {stated(results, name, widest)}", True)
    if not is_placed:
        return Spread(f"from {first} to {last}", True)
    idle = [*results.group_keys * heading.is_overall, *["step"] * bool(results.step_column)]
    main = results.baseline.row(0, named=True) if results.baseline.height else ends[0]
    keys = [k for k in results.keys if k not in idle and any(e.get(k) != main.get(k) for e in ends)]
    places = ({key: end[key] for key in keys if end.get(key) is not None} for end in ends)
    low, high = (results.labels.place(at, 3) for at in places)
    first, last = f"{first}{f' ({low})' * bool(low)}", f"{last}{f' ({high})' * bool(high)}"
    return Spread(f"from {first} to {last}", True)


def _columns(results: RunRecord, name: str) -> Sequence[Heading]:
    return [heading for heading in results.headings if heading.owner == name]


def _swept(results: RunRecord, name: str) -> pl.LazyFrame:
    """Rows that hold a summary's extremes: those that the search found, or else the whole table."""
    extremes = results.extremes.get(name)
    if not extremes or "extremes" in results.long_lists:
        return results.stored.scan(logs=True)
    log_name = _columns(results, name)[0].log_name
    rows = [
        e.at
        | (at if e.min != e.max else {})
        | {name: value}
        | ({} if log is None else {log_name: log})
        for e in extremes
        for at, value, log in ((e.argmin, e.min, e.log_min), (e.argmax, e.max, e.log_max))
    ]
    return pl.LazyFrame(rows, infer_schema_length=None)


def _ends(results: RunRecord, name: str, rows: pl.LazyFrame) -> list[dict[str, Any]]:
    """The rows with a summary's least and greatest value: of an interval, its outermost ends."""
    first, schema = _columns(results, name)[0], rows.collect_schema()
    rank = pl.col(first.name)
    if first.log_name in schema:
        rank = pl.coalesce(first.log_name, rank.log())
    known, top = rows.filter(rank.is_not_null()), f"{name}_high" if first.is_interval else rank
    ends = known.bottom_k(1, by=rank), known.top_k(1, by=top)
    return [row for end in ends for row in end.collect(engine="streaming").to_dicts()]


def meaning_sentence(results: RunRecord) -> str:
    """A sentence that says what the effect is, or what arms of several parameters stand for."""
    if effect := results.effect:
        return f"The effect, {effect.parameter}, is {effect.formula}."
    if results.parameter_unit:
        return f"The effect is in {results.parameter_unit}."
    return f"Each arm stands for its {results.compare}." if results.compare else ""


def standing_sentence(results: RunRecord, standing: Standing) -> str:
    """A sentence on which arm is highest, for a spec that has no summaries of its own."""
    labels, each = results.labels, []
    for lead in standing.leads[:MOST_SAID]:
        by = labels.value(name := f"{standing.leader} - {lead.over}", lead.median)
        chance = words.probability(None, lead.log_chance, 3)
        each.append(
            f"above “{labels.title(lead.over)}” with probability {chance}, by {by} (95% interval "
            f"{labels.span(name, lead.low, lead.high)})"
        )
    leader = f"“{labels.title(standing.leader)}” is"
    if standing.is_level:
        return f"No arm is ahead: {leader} {'; '.join(each)}."
    highest = f"the highest of {standing.count:,} arms: " * (standing.count > 2)
    return f"{leader} {highest}{'; '.join(each)}."
