"""What the results say of their plan: its axes, columns, nulls and provenance."""

from importlib.metadata import version
from typing import Any

import numpy as np

from priorsweep.formulas.tree import Call, Name
from priorsweep.plan.columns import outermost
from priorsweep.plan.plan import Plan
from priorsweep.results.findings import Heading, SweepAxis
from priorsweep.sweep.cells import Cells
from priorsweep.sweep.evaluation import described
from priorsweep.sweep.preparing import Prepared
from priorsweep.sweep.table import Tally


def null_warning(plan: Plan, name: str, tally: Tally) -> str:
    label = Cells.of_rows(plan, np.array(tally.rows[:1])).labels(plan)[0]
    where = (
        f" in {tally.count:,} of {plan.cells:,} cells, first at {described(label)}" if label else ""
    )
    early = " Early steps may have too few rows." if plan.steps is not None else ""
    return f"{name} = {plan.columns[name].text} is undefined{where}, and is left null.{early}"


def axes_of(plan: Plan) -> list[SweepAxis]:
    ends = {
        name: v.at(np.array([0, v.count - 1])) if v.listed is None else v.listed
        for name, v in plan.variables.items()
    }
    return [
        SweepAxis(
            name, v.count, float(ends[name].min()), float(ends[name].max()), v.is_range, v.is_log
        )
        for name, v in plan.variables.items()
    ]


def headings_of(plan: Plan) -> list[Heading]:
    found = []
    for heading, column in plan.headings.items():
        node = outermost(column.node)
        function, arguments = (
            (node.function, node.arguments) if isinstance(node, Call) else (None, ())
        )
        sides = tuple(
            side.name
            for side in arguments
            if isinstance(side, Name) and side.name in plan.hypotheses
        )
        found.append(
            Heading(
                heading,
                column.name,
                column.text,
                column.gives,
                function,
                sides,
                column.severity is not None,
            )
        )
    return found


def provenance_of(prepared: Prepared) -> dict[str, Any]:
    plan, document = prepared.plan, prepared.document
    return {
        "spec": {"name": document.path.name if document.path else None, "sha256": document.sha256},
        "sources": [
            ({"arm": arm} if arm else {}) | sample.observed.provenance
            for arm, sample in plan.samples.items()
            if sample.observed
        ],
        "set": dict(prepared.settings),
        "versions": {name: version(name) for name in ("priorsweep", "numpy", "scipy", "polars")},
        "plugins": {
            o.plugin: {"package": o.package, "version": o.version}
            for o in sorted(set(plan.origins), key=str)
        },
    }
