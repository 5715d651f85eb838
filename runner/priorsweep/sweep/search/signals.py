"""What a search follows: the summaries, and the numbers on whose signs each check turns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from math import prod

import numpy as np

from priorsweep.analysis.evaluator import Evaluator
from priorsweep.arrays import Array, Mask, floats
from priorsweep.data.layouts import Kind
from priorsweep.formulas.evaluate import OPERATIONS, RELATIONS
from priorsweep.formulas.tree import (
    COMPARISONS,
    CONNECTIVES,
    Call,
    Name,
    Node,
    Number,
    children,
    is_call,
    walk,
)
from priorsweep.plan.plan import Plan
from priorsweep.plan.usage import names_reached
from priorsweep.sweep.cells import Cells
from priorsweep.sweep.evaluation import SKIPPED, explore

HIDING_ZERO = ("abs", "*", "/", "**")  # the result may keep its sign where an argument passes 0


@dataclass(frozen=True)
class Signal:
    """The value of a formula, or the margin of a comparison."""

    node: Node
    is_margin: bool = False


@dataclass(frozen=True)
class Signals:
    """The signals of some of a plan's columns, each once. The other fields are rows of `all`."""

    all: tuple[Signal, ...]
    objectives: Mapping[str, int]
    checks: Mapping[str, int]
    signs: Mapping[str, list[int]]
    """For each check, its margins and the terms whose zeros a margin may only touch."""
    sides: list[int]
    """Of the comparisons."""
    follows: Mapping[int, int]
    """For the margin of a summary over a number, the row of that summary's objective."""

    @classmethod
    def of(cls, plan: Plan, columns: Collection[str]) -> "Signals":
        rows: dict[Signal, int] = {}

        def row(signal: Signal) -> int:
            return rows.setdefault(signal, len(rows))

        objectives = {
            name: row(Signal(node))
            for name, node in plan.objectives.items()
            if plan.headings[name].name in columns
        }
        checks = {name: row(Signal(Name(name))) for name in plan.checks if name in columns}
        signs = {name: [row(each) for each in _signs(plan, Name(name))] for name in checks}
        sides = [
            row(Signal(side))
            for signal in list(rows)
            if isinstance(signal.node, Call) and signal.node.function in COMPARISONS
            for side in signal.node.arguments
            if not isinstance(side, Number)
        ]
        follows: dict[int, int] = {}
        for signal, own in rows.items():
            is_compared = signal.is_margin and is_call(signal.node, *COMPARISONS)
            varying = [side for side in children(signal.node) if not isinstance(side, Number)]
            if is_compared and len(varying) == 1 and isinstance(side := varying[0], Name):
                follows |= {own: objectives[side.name]} if side.name in objectives else {}
        return cls(tuple(rows), objectives, checks, signs, sides, follows)

    @property
    def signed(self) -> list[int]:
        """The rows on whose signs any check turns."""
        return list(dict.fromkeys(row for rows in self.signs.values() for row in rows))

    @property
    def margins(self) -> list[int]:
        return [row for row, signal in enumerate(self.all) if signal.is_margin]


def jumping(plan: Plan, nodes: Sequence[Node], name: str) -> list[int]:
    """Which formulas jump at many places of a range, each of which needs a model of its own.

    To close in on every jump would take thousands of models.
    """
    family = plan.model.family
    if not (family and plan.hierarchy and name in plan.hierarchy.variables):
        return []
    kinds = (layout.fields.get(getattr(family, "outcome", "")) for layout in family.layouts)
    functions = [each.name for each in plan.functions.values() if each.jumps_with_counts]

    def jumps(node: Node) -> bool:
        read = [plan.headings[x].node for x in names_reached(plan, [node]) if x in plan.headings]
        return any(is_call(part, *functions) for each in (node, *read) for part in walk(each))

    return [i for i, node in enumerate(nodes) if jumps(node)] if Kind.COUNT in kinds else []


def _definition(plan: Plan, node: Node) -> Node | None:
    if isinstance(node, Name) and node.name in plan.columns:
        return plan.columns[node.name].node
    if isinstance(node, Name) and node.name in plan.values.keys() - plan.variables.keys():
        return plan.values[node.name].node
    return None


def _signs(plan: Plan, condition: Node) -> list[Signal]:
    margins, terms, seen = [], [], set()
    pending = [(condition, True)]
    while pending:
        node, is_condition = item = pending.pop()
        if item in seen:
            continue
        seen.add(item)
        if (definition := _definition(plan, node)) is not None:
            pending.append((definition, is_condition))
            continue
        joins = is_call(node, *CONNECTIVES)
        if is_call(node, *COMPARISONS) or (is_condition and not joins):
            margins.append(Signal(node, is_margin=True))
        if isinstance(node, Call) and node.function in OPERATIONS:
            pending += [(argument, joins) for argument in node.arguments]
            if node.function in HIDING_ZERO:
                terms += [Signal(each) for each in node.arguments if not isinstance(each, Number)]
    return list(dict.fromkeys(margins + terms))


def signals_at(plan: Plan, cells: Cells, signals: Sequence[Signal]) -> tuple[Array, Mask]:
    """A row for each signal and a column for each cell: its value, and whether it was skipped."""
    answers = explore(
        plan,
        cells,
        lambda evaluator: {
            str(row): (evaluator.margin if signal.is_margin else evaluator.value)(signal.node)
            for row, signal in enumerate(signals)
        },
    )
    failed = (answers.pop(SKIPPED) == 1).ravel()
    values = floats(list(answers.values())).reshape(len(signals), prod(cells.shape))
    skipped = np.tile(failed, (len(signals), 1))
    if len(signals) > 1 and failed.any():  # one that cannot be computed must not hide the others
        for row, signal in enumerate(signals):
            alone, lost = signals_at(plan, cells[failed], [signal])
            values[row, failed], skipped[row, failed] = alone[0], lost[0]
    return values, skipped


def holds_at_zeros(plan: Plan, cells: Cells, check: str, zeros: Mapping[Node, Mask]) -> Mask:
    """A check where some terms are exactly 0 and some sides equal, though no double may be so."""
    # Each cell's masks go with it as variables, for cells may be evaluated in parts.
    marks = {node: f":zero {number}" for number, node in enumerate(zeros)}

    def ask(evaluator: Evaluator) -> dict[str, Array]:
        @cache
        def value(node: Node) -> Array:
            definition = _definition(plan, node)
            if definition is not None:
                found = value(definition)
            elif isinstance(node, Call) and node.function in OPERATIONS:
                found = floats(OPERATIONS[node.function](*map(value, node.arguments)))
            else:
                found = evaluator.value(node)
            if node not in marks:
                return found
            relation = RELATIONS.get(node.function) if isinstance(node, Call) else None
            at_zero = relation(0, 0) if relation else 0
            return np.where(evaluator.analysis.variables[marks[node]], at_zero, found)

        return {check: value(Name(check))}

    marked = cells.moved(**{marks[node]: floats(mask) for node, mask in zeros.items()})
    answers = explore(plan, marked, ask)
    return np.asarray((answers[check] == 1) | (answers[SKIPPED] == 1))
