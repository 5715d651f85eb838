"""A proof, from its formula, that a log-likelihood has only one peak.

A sum of concave functions of linear terms is concave, as in a logistic or Poisson regression. Many
other models are concave after a change of coordinates: a normal regression in 1 / s and b / s, a
Weibull in k and k log(scale). So the formula is expanded into products of the parameters, and
those products are taken as the coordinates.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from priorsweep.arrays import Array, floats, leading
from priorsweep.formulas.algebra import ONE, has, substituted
from priorsweep.formulas.linear import number_in, terms_of
from priorsweep.formulas.row_sum import RowSum
from priorsweep.formulas.stable import without_complement
from priorsweep.formulas.tree import Call, Known, Name, Node, call, is_call, names_in, walk

Product = frozenset[tuple[str, bool, float]]
"""A product of factors. Each is a parameter, whether it is under a log, and a power."""
Linear = dict[Product, Array]
"""The coefficient of each product, by row and cell."""
CONSTANT: Product = frozenset()


class _Unproved(Exception):
    """No rule covers a part of the formula."""


@dataclass(frozen=True)
class _Convex:
    """A multiple of a convex function of some linear terms."""

    multiple: Array
    arguments: list[Linear]
    is_square: bool = False


@dataclass(frozen=True)
class _Sum:
    linear: Linear = field(default_factory=dict)
    curved: list[_Convex] = field(default_factory=list)

    def __add__(self, other: "_Sum") -> "_Sum":
        linear = {
            p: floats(self.linear.get(p, 0.0) + other.linear.get(p, 0.0))
            for p in self.linear | other.linear
        }
        kept = {p: c for p, c in linear.items() if np.any(abs(c) > 0)}
        return _Sum(kept, self.curved + other.curved)

    def scaled(self, multiple: Array | float, product: Product = CONSTANT) -> "_Sum":
        """Times one term. A square takes in the root of a product, and no other curve can."""
        if product and not all(part.is_square for part in self.curved):
            raise _Unproved
        root = _power(product, 0.5)
        curved = [
            replace(
                part,
                multiple=part.multiple * multiple,
                arguments=[_Sum(x).scaled(1.0, root).linear for x in part.arguments],
            )
            for part in self.curved
        ]
        return _Sum({_times(p, product): c * multiple for p, c in self.linear.items()}, curved)

    def __mul__(self, other: "_Sum") -> "_Sum":
        first, second = (other, self) if other.curved else (self, other)
        return sum((first.scaled(c, p) for p, c in second.straight().items()), _Sum())

    def straight(self) -> Linear:
        if self.curved:
            raise _Unproved
        return self.linear


def _times(one: Product, other: Product) -> Product:
    powers: dict[tuple[str, bool], float] = {}
    for name, is_log, power in (*one, *other):
        powers[name, is_log] = powers.get((name, is_log), 0.0) + power
    return frozenset((*factor, power) for factor, power in powers.items() if power)


def _power(product: Product, power: float) -> Product:
    return frozenset((name, is_log, own * power) for name, is_log, own in product if power)


def _factor(name: str, is_log: bool = False) -> Product:
    return frozenset({(name, is_log, 1.0)})


def _curve(sign: float, *arguments: _Sum, is_square: bool = False) -> _Sum:
    """A convex function of the arguments if `sign` is 1, and a concave one if it is -1."""
    return _Sum({}, [_Convex(floats(sign), [x.straight() for x in arguments], is_square)])


@dataclass(frozen=True)
class _Expander:
    total: RowSum

    def value(self, node: Node) -> _Sum:
        if not self.total.varies(node):
            return _Sum({CONSTANT: self.total.column(node)})
        match node:
            case Name(name):
                return _Sum({_factor(name): floats(1.0)})
            case Call("+" | "-" as operator, (x, y)):
                return self.value(x) + self.value(y).scaled(1.0 if operator == "+" else -1.0)
            case Call("neg", (x,)):
                return self.value(x).scaled(-1.0)
            case Call("log1p", (Call("neg", (x,)),)):
                return self.value(call("log", call("-", ONE, x)))
            case Call("log1p", (x,)):
                return self.value(call("log", call("+", ONE, x)))
            case Call("log", (x,)):
                if (inner := self._polynomial(x)) and len(inner.linear) > 1 and not inner.curved:
                    return _curve(-1.0, inner)
                return self._log(x)
        if found := self._polynomial(node, is_term=True):
            return found
        multiple, size = self._sized(node)
        return _curve(1.0, size).scaled(multiple)  # it is the exp of its log

    def _polynomial(self, node: Node, is_term: bool = False) -> _Sum | None:
        """A product, quotient or power multiplied out, or None if it cannot be."""
        try:
            match node:
                case Call("*", (x, y)):
                    return self.value(x) * self.value(y)
                case Call("/", (x, y)):
                    return self.value(x) * self._raised(y, -1.0)
                case Call("sqrt", (x,)):
                    return self._raised(x, 0.5)
                case Call("**", (x, y)) if (power := number_in(y)) is not None:
                    return self._raised(x, power)
            return None if is_term else self.value(node)
        except _Unproved:
            return None

    def _raised(self, node: Node, power: float) -> _Sum:
        base = self.value(node)
        if len(base.straight()) == 1:
            ((product, multiple),) = base.linear.items()
            if power % 1 == 0 or all(own == 1 for _, _, own in product):  # sqrt(x**2) is not x
                return _Sum({_power(product, power): multiple**power})
        elif power == 2:
            return _curve(1.0, base, is_square=True)
        raise _Unproved

    def _sized(self, node: Node) -> tuple[Array, _Sum]:
        """A formula as a multiple, of any sign, of the exp of a sum."""
        if not self.total.varies(node):
            return self.total.column(node), _Sum()
        match node:
            case Call("neg", (x,)):
                multiple, size = self._sized(x)
                return -multiple, size
            case Call("*" | "/" as operator, (x, y)):
                (first, size), (second, other) = self._sized(x), self._sized(y)
                power = 1.0 if operator == "*" else -1.0
                return first * second**power, size + other.scaled(power)
        return floats(1.0), self._log(node)

    def _log(self, node: Node) -> _Sum:
        """The log of a formula, every factor of which must be positive."""
        if not self.total.varies(node):
            if np.any((column := self.total.column(node)) < 0):
                raise _Unproved
            return _Sum({CONSTANT: np.log(column)})
        match without_complement(node):
            case Name(name):
                return _Sum({_factor(name, True): floats(1.0)})
            case Call("exp", (x,)):
                return self.value(x)
            case Call("*" | "/" as operator, (x, y)):
                return self._log(x) + self._log(y).scaled(1.0 if operator == "*" else -1.0)
            case Call("sqrt", (x,)):
                return self._log(x).scaled(0.5)
            case Call("**", (x, y)):
                return self._log(x) * self.value(y)
            case Call("+", (x, y)):
                return _curve(1.0, self._log(x), self._log(y))
            # A log-concave density gives a log-concave probability to a tail or an interval.
            case Call("expit" | "normal_cdf", (x,)):
                return _curve(-1.0, self.value(x))
            case Call("-", (Call("expit" | "normal_cdf" as f, (x,)), Call(g, (y,)))) if f == g:
                return _curve(-1.0, self.value(x), self.value(y))
            case Call("-", (one, Call("exp", (x,)))) if number_in(one) == 1:
                inner = self.value(x)
                if not inner.curved:
                    return _curve(-1.0, inner)
                multiple, size = self._sized(x)
                if not np.any(multiple > 0):
                    return _curve(-1.0, size)
        raise _Unproved


@dataclass(frozen=True)
class Concavity:
    """The coordinates in which a formula is concave."""

    coordinates: Collection[Product]
    is_whole: bool = True
    """False if it is concave only at each value of a shape or scale."""

    @property
    def is_plain(self) -> bool:
        """Whether it is concave in the parameters themselves."""
        return self.is_whole and all(x == _factor(min(x)[0]) for x in self.coordinates)

    @property
    def may_level_off(self) -> set[str]:
        """The parameters that can run far while the coordinates hardly move, as scale can in
        k log(scale). Along those a likelihood may have an infinite integral, however far down."""
        products = (product for product in self.coordinates if len(product) > 1)
        return {name for product in products for name, is_log, _ in product if is_log}


def concavity(
    total: RowSum, fixed: Mapping[str, Array], positive: Collection[str]
) -> Concavity | None:
    """How `total` is concave in every cell, or None if that cannot be shown.

    Some parameters are `fixed`, and some are known to be `positive`.
    """
    formula = substituted(total.formula, {Name(name): Known(x) for name, x in fixed.items()})
    total = replace(total, formula=formula, names=tuple(n for n in total.names if n not in fixed))
    try:
        whole = _Expander(total).value(formula)
    except _Unproved:
        return None
    repeats = leading(total.repeats, total.shape)
    if any(np.any(~(part.multiple <= 0) & (repeats > 0)) for part in whole.curved):
        return None
    coordinates = {p for part in whole.curved for x in part.arguments for p in x if p}
    sums = {p: np.where(repeats > 0, c * repeats, 0).sum(0) for p, c in whole.linear.items() if p}
    for product in sorted(sums, key=lambda p: (any(is_log for _, is_log, _ in p), sorted(p))):
        if not _is_concave_in(coordinates, product, sums[product]):
            coordinates.add(product)
    factors = {factor for product in (*coordinates, *sums) for factor in product}
    if any(name not in positive for name, is_log, power in factors if is_log or power != 1):
        return None
    return Concavity(coordinates) if _is_one_to_one(coordinates, positive) else None


def only_scales(total: RowSum, name: str) -> bool:
    """Whether a positive parameter is never taken from the data, nor the data from it.

    A location can put a narrow peak beside any row. A shape, a rate or a scale cannot.
    """
    for part in walk(total.formula):
        if is_call(part, "+", "-") and set(names_in(part)) & set(total.names) == {name}:
            terms = terms_of(part)
            has_data = any(
                set(names_in(term)) & set(total.rows) and not has(term, name) for term in terms
            )
            columns = (total.column(x) for x in walk(part) if not total.varies(x))
            is_signed = min(terms.values()) < 0 or any(np.any(x < 0) for x in columns)
            if has_data and is_signed and not _is_added(part, total.formula):
                return False
    return True


def _is_added(part: Node, formula: Node) -> bool:
    """Whether a part is only ever one of the formula's outermost sums."""
    outer = sum(x == part for x in walk(formula, lambda parent: is_call(parent, "+", "-")))
    return outer == sum(x == part for x in walk(formula))


def _is_concave_in(coordinates: Collection[Product], product: Product, multiple: Array) -> bool:
    """Whether a multiple of a product is the log of a coordinate, or minus the exp of some."""
    name = min(product)[0]
    if product == _factor(name, True):
        powers = [min(p)[2] for p in coordinates if len(p) == 1 and min(p)[:2] == (name, False)]
        return any(np.all(multiple * power >= 0) for power in powers)
    is_exp = all(not is_log and _factor(n, True) in coordinates for n, is_log, _ in product)
    return is_exp and bool(np.all(multiple <= 0))


def _is_one_to_one(coordinates: Collection[Product], positive: Collection[str]) -> bool:
    """Whether each coordinate in turn gives one more parameter, from positive ones before it."""
    left, known = set(coordinates), set[str]()
    while left:
        for product in sorted(left, key=sorted):
            new = [factor for factor in product if factor[0] not in known]
            old = product.difference(new)
            is_monotone = len(new) == 1 and (new[0][2] == 1 or not new[0][1])
            if is_monotone and all(name in positive and not is_log for name, is_log, _ in old):
                known.add(new[0][0])
                left.remove(product)
                break
        else:
            return False
    return True
