"""Which summaries and checks are the same for every group that shares the hyperparameters."""

from typing import TYPE_CHECKING

from priorsweep.formulas.tree import Call, Name, Node, children
from priorsweep.model.summary import Takes
from priorsweep.plan.columns import NEW

if TYPE_CHECKING:
    from priorsweep.plan.plan import Plan


def overall_columns(plan: "Plan") -> frozenset[str]:
    if not plan.hierarchy or plan.units is None or plan.steps is not None:
        return frozenset()
    has_own_priors, found = plan.hierarchy.has_own_priors, set[str]()

    def is_own(node: Node, sees_data: bool) -> bool:
        if isinstance(node, Name):
            if column := plan.columns.get(node.name) or plan.headings.get(node.name):
                return column.name not in found
            return node.name in plan.parameters and (sees_data or has_own_priors)
        if not isinstance(node, Call):
            return False
        if summary := plan.functions.get(node.function):
            reads_analysis = {Takes.ANALYSIS, Takes.HYPOTHESIS} & set(summary.takes.values())
            if reads_analysis and not summary.is_overall:
                return True
            if Takes.ARM in summary.takes.values():
                return has_own_priors
        elif node.function in ("future", "chance"):
            return True
        sees_data &= summary is not None or node.function not in ("prior", NEW)
        return any(is_own(part, sees_data) for part in children(node))

    for name in plan.order:
        if not is_own(plan.columns[name].node, True):
            found.add(name)
    return frozenset(found)
