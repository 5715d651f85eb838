"""Exact derivatives of formulas, for the density of a transformed quantity."""

from priorsweep.formulas.parser import parse
from priorsweep.formulas.tree import Call, Name, Node, Number, call, names_in, rewritten

# For each operation of x and y, its partial derivative in each argument.
PARTIALS = {
    "+": ("1", "1"),
    "-": ("1", "-1"),
    "*": ("y", "x"),
    "/": ("1 / y", "-x / y / y"),
    "**": ("y * x ** (y - 1)", "x ** y * log(x)"),
    "neg": ("-1",),
    "exp": ("exp(x)",),
    "log": ("1 / x",),
    "log10": ("1 / x / log(10)",),
    "log1p": ("1 / (1 + x)",),
    "sqrt": ("0.5 / sqrt(x)",),
    "logit": ("1 / x / (1 - x)",),
    "expit": ("expit(x) * expit(-x)",),
    "min": ("x <= y", "y < x"),
    "max": ("x >= y", "y > x"),
}
SPECIAL = {"abs": ":sign", "lgamma": ":digamma"}


def derivative(node: Node, name: str) -> Node:
    if not isinstance(node, Call):
        return Number(float(node == Name(name)))
    function, arguments = node.function, node.arguments
    if len(arguments) > 2:
        arguments = (arguments[0], Call(function, arguments[1:]))
    if function in SPECIAL:
        return call("*", call(SPECIAL[function], *arguments), derivative(arguments[0], name))
    given: dict[Node, Node] = dict(zip((Name("x"), Name("y")), arguments, strict=False))
    total: Node = Number(0.0)  # what is not listed is a step function
    for partial, argument in zip(PARTIALS.get(function, ()), arguments, strict=False):
        if name in names_in(argument):
            total = call(
                "+",
                total,
                call("*", rewritten(parse(partial), given.get), derivative(argument, name)),
            )
    return total
