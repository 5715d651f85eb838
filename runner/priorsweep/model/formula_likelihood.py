"""A likelihood, or a prior's density, that the spec gives as a formula."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from typing import NoReturn, Self

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers, floats, leading, shape_of
from priorsweep.caching import cached_property
from priorsweep.distributions.numerical import Numerical
from priorsweep.errors import SpecError, Unavailable, require
from priorsweep.formulas.evaluate import OPERATIONS, Operations, evaluate_at
from priorsweep.formulas.tree import Call, Known, Name, Node, call, names_in, rewritten, walk
from priorsweep.model.family import Family
from priorsweep.numerics.batches import spend
from priorsweep.numerics.link import Link
from priorsweep.numerics.roots import Function

TERMS_AT_ONCE = 2**16
MOST_PROBES = 500
NO_JEFFREYS = (
    "Jeffreys' prior comes from a named likelihood, on its own scale. Write this one as a density."
)


def _product(left: Array, right: Array) -> Array:
    """0 * log(0) is 0: an outcome that did not happen may be impossible."""
    return np.where((left == 0) | (right == 0), 0.0, left * right)


FORGIVING: Operations = {**OPERATIONS, "*": _product}


def _stable_logs(node: Node) -> Node | None:
    """log(expit(x)) and log(1 - expit(x)) without the rounding of expit to 0 or 1."""
    match node:
        case Call("log", (Call("expit", (x,)),)):
            return call(":log_expit", x)
        case Call("log1p", (Call("neg", (Call("expit", (x,)),)),)):
            return call(":log_expit", call("neg", x))
        case Call("log", (Call("-", (Known(one), Call("expit", (x,)))),)) if np.all(one == 1):
            return call(":log_expit", call("neg", x))
    return None


@dataclass(frozen=True)
class FormulaLikelihood(Family):
    """Each column in `rows` has the shape (rows, *cells); `repeats` says how often each counts."""

    name, may_vanish = "grid", True
    formula: Node = field(kw_only=True)
    names: tuple[str, ...] = field(kw_only=True)
    rows: Mapping[str, Array] = field(kw_only=True)
    repeats: Array = field(kw_only=True)

    @property
    def parameters(self) -> Mapping[str, tuple[float, float]]:  # type: ignore[override]
        return dict.fromkeys(self.names, (-np.inf, np.inf))

    @property
    def informative(self) -> Mask:
        return np.asarray(self.repeats.sum(axis=0) > 0)

    def unseen(self) -> Self:
        return replace(self, repeats=self.repeats[:0])

    @classmethod
    def lacks(cls, what: str) -> Unavailable:
        return Unavailable(
            f"a likelihood that is a formula has no {what}: it does not say how data are drawn. "
            "Name one in model.likelihood."
        )

    def future(self, size: Numbers) -> NoReturn:
        raise self.lacks("future data")

    def log_p_value(self, **point: Array) -> NoReturn:
        raise self.lacks("p-value")

    def jeffreys(self) -> NoReturn:
        raise SpecError(NO_JEFFREYS)

    @cached_property
    def _stable(self) -> Node:
        return rewritten(self.formula, _stable_logs)

    @cached_property
    def _cells(self) -> tuple[int, ...]:
        known = [node.value for node in walk(self.formula) if isinstance(node, Known)]
        return np.broadcast_shapes(
            shape_of(*known), *(rows.shape[1:] for rows in (self.repeats, *self.rows.values()))
        )

    def log_likelihood(self, *parameters: Array, operations: Operations = OPERATIONS) -> Array:
        shape = np.broadcast_shapes(self._cells, shape_of(*parameters))
        point, total = dict(zip(self.names, parameters, strict=True)), np.zeros(shape)
        block = max(1, TERMS_AT_ONCE // max(prod(shape), 1))
        spend(total.size * len(self.repeats) // 16)
        for start in range(0, len(self.repeats), block):
            rows = {
                name: leading(values[start : start + block], shape)
                for name, values in self.rows.items()
            }
            repeats = leading(self.repeats[start : start + block], shape)
            terms = evaluate_at(self._stable, point | rows, operations)
            if not np.all(repeats == 1) or np.ndim(terms) <= len(shape):
                terms = np.where(repeats > 0, terms * repeats, 0.0)
            total += terms[0] if len(terms) == 1 else terms.sum(axis=0)
        if operations is OPERATIONS and np.any(np.isnan(total) & ~np.isnan(sum(parameters))):
            return self.log_likelihood(*parameters, operations=FORGIVING)
        return total

    @property
    def probes(self) -> list[Array]:
        """Where a term of a one-parameter formula may spike: at each y of (y - theta)."""
        found: list[Array] = []
        for centre in _centres(self.formula, self.names[0]):
            if set(names_in(centre)) <= set(self.rows):
                values = evaluate_at(
                    centre, {n: leading(v, self._cells) for n, v in self.rows.items()}
                )
                found += list(values[:MOST_PROBES]) if names_in(centre) else [values]
        return found

    def require_defined(self, *parameters: Array) -> None:
        """Refuse a formula that leaves its domain at these values, which the prior allows."""

        def guarded(function: str, low: float, high: float = np.inf) -> Function:
            def apply(x: Array) -> Array:
                outside.append((x < low) | (x > high))
                return floats(OPERATIONS[function](x))

            return apply

        outside: list[Mask] = []
        limits = {"log": (0,), "log10": (0,), "sqrt": (0,), "log1p": (-1,), "logit": (0, 1)}
        total = self.log_likelihood(
            *parameters,
            operations={
                **FORGIVING,
                **{name: guarded(name, *ends) for name, ends in limits.items()},
            },
        )
        left_domain = any(np.any(mask) for mask in outside)
        at = ", ".join(f"{name} = {{p{i}}}" for i, name in enumerate(self.names))
        require(
            ~(np.isnan(total) & (left_domain | np.isnan(total).all())),
            f"the log-likelihood is undefined at {at}, which the prior allows. Give a prior that "
            "keeps to the formula's range.",
            **{f"p{i}": value for i, value in enumerate(parameters)},
        )


def _centres(formula: Node, name: str) -> Iterator[Node]:
    """The c of each (name - c) in a formula."""
    for node in walk(formula):
        if isinstance(node, Call) and node.function in ("+", "-") and Name(name) in node.arguments:
            other = node.arguments[1 - node.arguments.index(Name(name))]
            yield other if node.function == "-" else call("neg", other)


def density_of(formula: Node, name: str, low: Array, high: Array) -> Numerical:
    """The prior whose unnormalised density this formula is."""
    link, log_formula = Link(low, high), _log_of(formula)

    def log_density(x: Array) -> Array:
        return evaluate_at(log_formula, {name: x}) + np.zeros_like(x)

    centre = link.position(floats(0.0))
    shape = shape_of(log_density(centre), low, high)
    probes = link.inside(leading(np.sinh(np.linspace(-3, 3, 121)), shape))
    require(
        evaluate_at(formula, {name: probes}) >= 0,
        f"the density is negative or undefined at {name} = {{x}}. Narrow low and high, or mend "
        "the formula.",
        x=probes,
    )
    hint = centre, np.exp(link.log_jacobian(floats(0.0)))
    found = Numerical(
        lambda link, u: link.log_along(log_density, u) + link.log_jacobian(u),
        (low, high),
        (low, high),
        [hint],
        probes=[
            *(evaluate_at(c, {}) for c in _centres(formula, name) if not names_in(c)),
            *link.inside(leading(np.sinh(np.linspace(-3, 3, 501)), shape)),
        ],
    )
    require(found.proper, "the density is improper: its mass is infinite. Narrow low and high.")
    require(found.log_total > -np.inf, "the density is 0 everywhere between low and high.")
    return found


def _log_of(node: Node) -> Node:
    """The log of a formula's size, taken inside it, so that exp(-x**2) does not underflow."""
    match node:
        case Call("exp", (x,)):
            return x
        case Call("*" | "/" as operator, (left, right)):
            return call("+" if operator == "*" else "-", _log_of(left), _log_of(right))
        case Call("**", (base, Known(power))) if np.all(power != 0):
            return call("*", Known(power), _log_of(base))
        case Call("+", (left, right)) if _never_negative(node):
            return call(":logaddexp", _log_of(left), _log_of(right))
    return call("log", call("abs", node))


def _never_negative(node: Node) -> bool:
    if isinstance(node, Call) and node.function in ("+", "*", "/"):
        return all(map(_never_negative, node.arguments))
    return (
        bool(np.all(node.value >= 0))
        if isinstance(node, Known)
        else isinstance(node, Call) and node.function == "exp"
    )
