"""Formulas of several arms, put in the forms that one integral can answer."""

from collections import Counter

from priorsweep.arrays import floats
from priorsweep.distributions.contrast import COMBINE
from priorsweep.formulas.tree import Call, Known, Name, Node, call, names_in, rewritten, walk

ZERO, ONE = Known(floats(0.0)), Known(floats(1.0))


def simplified(formula: Node) -> Node:
    """The same quantity with each arm named once, for the formulas that people write."""
    return rewritten(formula, _named_once)


def _named_once(node: Node) -> Node | None:
    match node:
        case Call("/", (Call("-", (first, second)), Name() as base)) if base == second:
            return call("-", call("/", first, base), ONE)
        case Call("/", (Call("-", (first, second)), Name() as base)) if base == first:
            return call("-", ONE, call("/", second, base))
        case Call("/", (Call("*", (Known() as factor, Call("-") as difference)), base)):
            change = _named_once(call("/", difference, base))
            return change and call("*", factor, change)
        case Call("-", (Call("max", rivals), Name() as chosen)) if rivals.count(chosen) == 1:
            others = [rival for rival in rivals if rival != chosen]
            best = call("max", *others) if len(others) > 1 else others[0]
            return call("max", call("-", best, chosen), ZERO)
        case Call("max", (*losses, Known() as floor)) if len(losses) > 1:
            pairs = [
                loss.arguments for loss in losses if isinstance(loss, Call) and loss.function == "-"
            ]
            if len(pairs) == len(losses) and len({chosen for _, chosen in pairs}) == 1:
                best = call("max", *(rival for rival, _ in pairs))
                return call("max", call("-", best, pairs[0][1]), floor)
    return None


def _mentions(node: Node) -> Counter[str]:
    return Counter(part.name for part in walk(node) if isinstance(part, Name))


def extrema_in(formula: Node) -> list[Call]:
    """Each max or min of arms that appear nowhere else. It can stand as one arm."""
    everywhere = _mentions(formula)
    return [
        node
        for node in walk(formula)
        if isinstance(node, Call)
        and node.function in ("min", "max")
        and all(isinstance(arm, Name) and everywhere[arm.name] == 1 for arm in node.arguments)
    ]


def contrast_in(formula: Node) -> Call | None:
    """The part that combines a formula of one arm with a formula of another, if it has them all."""
    for node in walk(formula):
        if isinstance(node, Call) and node.function in COMBINE:
            left, right = map(names_in, node.arguments)
            if (
                len(left) == len(right) == 1
                and left != right
                and _mentions(node) == _mentions(formula)
            ):
                return node
    return None


def is_positive_part(formula: Node, contrast: Call) -> bool:
    """Whether it is max(A - B, 0), an expected loss."""
    if not isinstance(formula, Call) or formula.function != "max" or contrast.function != "-":
        return False
    others = [argument for argument in formula.arguments if argument is not contrast]
    return len(others) == 1 and isinstance(others[0], Known) and not others[0].value.any()
