"""The mean of any formula under a linear-normal model.

Each linear part of the formula is one normal quantity. Given the scale, those are written in
independent standard normals, and integrated as any independent quantities are.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from priorsweep.arrays import Array, floats, stacked
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.named import Normal
from priorsweep.formulas.algebra import ONE, ZERO, is_linear, substituted
from priorsweep.formulas.linear import number_in
from priorsweep.formulas.precise import Point, evaluate_precisely
from priorsweep.formulas.tree import (
    Call,
    Known,
    Name,
    Node,
    call,
    is_call,
    names_in,
    operands,
    rewritten,
)
from priorsweep.model import product
from priorsweep.model.events import all_of
from priorsweep.model.integrand import Integrand
from priorsweep.model.linear.form import LinearNormal
from priorsweep.model.linear.least_squares import triangle
from priorsweep.model.linear.quantity import Combination, Combinations, NormalQuantity
from priorsweep.numerics.logs import SignedLog, signed_sum

STANDARD = Normal(0.0, 1.0)
MOST_DEGREE = 12


@dataclass(frozen=True, eq=False)
class LinearIntegral:
    """The mean of one integrand: an integral over the scale, of one over the other quantities."""

    model: LinearNormal
    quantities: Mapping[str, NormalQuantity]
    """Those of the integrand's quantities that are normal given the scale."""
    others: Mapping[str, Distribution]
    """The integrand's other quantities, which are independent of the model and of each other."""
    integrand: Integrand

    @cached_property
    def _collapsed(self) -> tuple[Integrand, Combinations, dict[str, Name]]:
        """The integrand with a name in place of each linear part, and those parts.

        The third item maps each normal quantity that the integrand's function reads to its new
        name.
        """
        parts, whole = Combinations(self.quantities), self.integrand
        read = {n: parts.name(Combination({n: 1.0})) for n in whole.reads if n in self.quantities}
        surface = whole.surface and (parts.collapsed(whole.surface[0]), *whole.surface[1:])
        event, factor = parts.collapsed(whole.event), self._by_gaps(whole.factor)
        factor = parts.collapsed(factor)
        return replace(whole, event=event, factor=factor, surface=surface), parts, read

    def _by_gaps(self, formula: Node) -> Node:
        """The formula with max(x, y) of linear sides as y + max(x - y, 0), and min likewise.

        Only the one quantity x - y then has a corner.
        """

        def rule(part: Node) -> Node | None:
            if not (isinstance(part, Call) and is_call(part, "max", "min")):
                return None
            names = names_in(gap := call("-", part.arguments[0], last := part.arguments[-1]))
            is_pair = len(part.arguments) == 2 and all(map(names_in, part.arguments))
            if not (is_pair and set(names) <= set(self.quantities) and is_linear(gap, names)):
                return None
            return call("+", last, call(part.function, gap, ZERO))

        changed, parts = rewritten(formula, rule), Combinations(self.quantities)
        collapsed = parts.collapsed(changed)
        return changed if sum(_degree(collapsed, [n]) == np.inf for n in parts) < 2 else formula

    @property
    def depth(self) -> int:
        """How many integrals lie inside the one over the scale."""
        return len(self._collapsed[1]) + len(self.others)

    @cached_property
    def _summed(self) -> dict[str, Atoms]:
        """The parts that only a polynomial factor reads, with a rule that is exact for them."""
        integrand, parts, read = self._collapsed
        tied = {*names_in(integrand.event), *(part.name for part in read.values())}
        found: list[str] = []
        for name in () if integrand.surface else parts:
            if name not in tied and _degree(integrand.factor, [*found, name]) <= MOST_DEGREE:
                found.append(name)
        # A Gauss-Hermite rule of n nodes is exact up to the degree 2n - 1.
        nodes, weights = special.roots_hermitenorm(int(_degree(integrand.factor, found)) // 2 + 1)
        return dict.fromkeys(found, Atoms(nodes, np.log(weights / weights.sum())))

    @property
    def quadratures(self) -> int:
        """How many of the integrals inside the one over the scale have no closed form."""
        return max((term.quadratures for _, term in self._terms), default=self._own_quadratures)

    @property
    def _own_quadratures(self) -> int:
        is_closed = self.integrand.is_event or bool(self.integrand.surface)
        return self.depth - len(self._summed) - is_closed

    @cached_property
    def _terms(self) -> "list[tuple[float, LinearIntegral]]":
        """The two terms of a sum, with their signs, if the sum would need nested quadrature."""
        whole = self.integrand.factor
        if not (isinstance(whole, Call) and is_call(whole, "+", "-") and self._own_quadratures > 1):
            return []
        signs = 1.0, 1.0 if whole.function == "+" else -1.0
        terms = (replace(self.integrand, factor=term) for term in whole.arguments)
        return [(s, replace(self, integrand=x)) for s, x in zip(signs, terms, strict=True)]

    def value(self) -> SignedLog:
        """The integrand's mean. Conditions on the scale alone limit the outer integral."""
        if self._terms:
            logs, signs = zip(*(term.value() for _, term in self._terms), strict=True)
            both = stacked([*logs, signs[0], self._terms[1][0] * signs[1]])
            return signed_sum(both[:2], both[2:])
        integrand, name = self._collapsed[0], self.model.scale_name
        terms = [] if integrand.event is ONE else operands(integrand.event, "and")
        limits = [term for term in terms if names_in(term) == [name]]
        rest = [term for term in terms if term not in limits]
        inner = replace(integrand, event=all_of(rest) if rest else ONE)
        outer = Integrand(
            all_of(limits) if limits else ONE,
            function=lambda point: self._given(inner, point),
            reads=[name],
        )
        return product.integral({name: self.model.scale}, outer)

    def _given(self, integrand: Integrand, point: Point) -> SignedLog:
        """The integral over all but the scale."""
        (_, parts, read), name = self._collapsed, self.model.scale_name
        scale = point[name].rounded
        # The summed parts come last, so that no other part depends on their standard normals.
        order, surface = sorted(parts, key=self._summed.__contains__), integrand.surface
        if surface and surface[2] not in self.others:
            # A density is found by solving its formula for one variable. That is the last standard
            # normal, because only the last part depends on it.
            pivot = surface[2]
            order.sort(key=lambda part: pivot in parts[part].weights)
            surface = (*surface[:2], order[-1])
        standard = self._in_standard_normals([parts[part] for part in order], order, scale)
        known = {Name(name): Known(scale), **standard}

        def function(at: Point) -> SignedLog:
            assert integrand.function
            own = {n: evaluate_precisely(standard[part], at) for n, part in read.items()}
            return integrand.function({**point, **at, **own})

        inner = Integrand(
            substituted(integrand.event, known),
            substituted(integrand.factor, known),
            function if integrand.function else None,
            [n for n in integrand.reads if n in self.others] + order * bool(read),
            surface and (substituted(surface[0], known), *surface[1:]),
        )
        factors = {**dict.fromkeys(order, STANDARD), **self._summed, **self.others}
        log_size, sign = product.integral(factors, inner)
        return log_size + 0 * scale, sign

    def _in_standard_normals(
        self, parts: list[Combination], names: list[str], scale: Array
    ) -> dict[Node, Node]:
        """Each part as its mean plus multiples of the first few standard normals: a Cholesky root.

        The standard normals take over the parts' names.
        """
        if not parts:
            return {}
        means, slopes = zip(
            *(self.model.given(part, self.quantities, scale) for part in parts), strict=True
        )
        root, found = triangle(floats(np.broadcast_arrays(*slopes))), dict[Node, Node]()
        for j, part in enumerate(parts):
            formula: Node = Known(self.model.origin(part, self.quantities) + means[j])
            for i in range(j + 1):
                formula = call("+", formula, call("*", Known(root[..., i, j]), Name(names[i])))
            found[Name(names[j])] = formula
        return found


def _degree(formula: Node, names: Collection[str]) -> float:
    """The formula's degree as a polynomial in these names; infinite if it is none."""
    if not set(names_in(formula)) & set(names):
        return 0
    if not isinstance(formula, Call):
        return 1
    each = [_degree(argument, names) for argument in formula.arguments]
    if formula.function in ("+", "-", "neg"):
        return max(each)
    if formula.function == "*" or (formula.function == "/" and each[1] == 0):
        return sum(each)
    power = number_in(formula.arguments[-1]) if formula.function == "**" else None
    return each[0] * power if power and power > 0 and power.is_integer() else np.inf
