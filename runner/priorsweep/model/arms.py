"""Beliefs about arms: independent parameters, two of which may be shared or ordered."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import reduce

import numpy as np

from priorsweep.arrays import Array, Mask, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Chances, Distribution
from priorsweep.distributions.contrast import COMBINE, Contrast
from priorsweep.distributions.extreme import Extremum
from priorsweep.distributions.mixture import components, has_atoms, mix
from priorsweep.distributions.named import Normal
from priorsweep.distributions.numerical import Numerical
from priorsweep.distributions.region import Region
from priorsweep.distributions.truncated import cut
from priorsweep.errors import Unavailable
from priorsweep.formulas.evaluate import bind, evaluate_at
from priorsweep.formulas.tree import (
    COMPARISONS,
    Call,
    Known,
    Name,
    Node,
    call,
    is_call,
    names_in,
    rewritten,
)
from priorsweep.model.arm_formulas import (
    ZERO,
    contrast_in,
    extrema_in,
    is_positive_part,
    simplified,
)
from priorsweep.model.belief import Belief, Likelihoods, Point
from priorsweep.model.events import chances_of, formula_of, normalised, region_of, sole_quantity
from priorsweep.model.orderings import chances_among, log_chance_given
from priorsweep.model.update import tilt
from priorsweep.numerics.line import Line
from priorsweep.numerics.logs import LOG_HALF, complementary

NO_CONTRAST = (
    "this formula of arms has only mean, sd and var. Write it as a monotone formula of one "
    "difference or ratio, such as A / B - 1 or logit(A) - logit(B)."
)


@dataclass(frozen=True, eq=False)
class Arms(Belief):
    arms: Mapping[str, Belief]
    shared: Mapping[str, str] = field(default_factory=dict)
    """Arms that have another's parameter."""
    order: Node | None = None
    log_prior_mass: Array = field(default_factory=lambda: floats(0.0))

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.arms, *self.shared)

    @property
    def prior_is_proper(self) -> Mask:
        return np.asarray(
            reduce(np.logical_and, (arm.prior_is_proper for arm in self.arms.values()))
        )

    def _free(self, name: str) -> Distribution:
        """An arm's distribution, whatever the order."""
        return self.arms[name].marginal(self.arms[name].names[0])

    def _frees(self, node: Node) -> dict[str, Distribution]:
        return {name: self._free(name) for name in names_in(node)}

    def _merged(self, node: Node) -> Node:
        return rewritten(
            node,
            lambda n: (
                Name(self.shared[n.name]) if isinstance(n, Name) and n.name in self.shared else None
            ),
        )

    @cached_property
    def _log_mass(self) -> Array:
        return (
            chances_among(self._frees(self.order), self.order).log_true
            if self.order
            else floats(0.0)
        )

    @cached_property
    def log_marginal(self) -> Array:
        return floats(sum(arm.log_marginal for arm in self.arms.values())) + (
            self._log_mass - self.log_prior_mass
        )

    def updated(self, likelihoods: Likelihoods) -> Belief:
        def own(name: str) -> Likelihoods:
            return {
                arm: data
                for arm, data in likelihoods.items()
                if self.shared.get(arm or "", arm) == name
            }

        return replace(self, arms={name: arm.updated(own(name)) for name, arm in self.arms.items()})

    def within(self, region: Node) -> tuple[Belief, Array]:
        first, second = names_in(region)
        if is_call(region, "=="):
            return Arms(
                {k: arm for k, arm in self.arms.items() if k != second}, {second: first}
            ), floats(0.0)
        atomic = [
            has_atoms(self._free(name))
            for name in (first, second)
            if np.all(self.arms[name].prior_is_proper)
        ]
        if is_call(region, "!=") and atomic != [True, True]:
            return self, floats(0.0)
        symmetric = len(atomic) < 2 or (self.arms[first] is self.arms[second] and not any(atomic))
        log_mass = (
            floats(LOG_HALF) if symmetric else chances_among(self._frees(region), region).log_true
        )
        return replace(self, order=region, log_prior_mass=log_mass), log_mass

    def marginal(self, name: str) -> Distribution:
        name, order = self.shared.get(name, name), self.order
        if order is None or name not in names_in(order):
            return self._free(name)
        frees = self._frees(order)
        return tilt(
            frees[name], lambda line, u: log_chance_given(frees, order, name, line, u)[0]
        ).posterior()

    def stated(self, name: str) -> Distribution:
        arm = self.arms[self.shared.get(name, name)]
        return arm.stated(arm.names[0])

    @property
    def may_be_refuted(self) -> bool:
        return any(arm.may_be_refuted for arm in self.arms.values())

    def _reduced(self, formula: Node) -> tuple[Node, dict[str, Distribution]]:
        """The formula, in as few independent quantities as may be."""
        formula = simplified(self._merged(formula))
        quantities = self._frees(formula)
        for index, node in enumerate(extrema_in(formula) if self.order is None else ()):
            parts = [quantities[name] for name in names_in(node)]
            if not any(map(has_atoms, parts)):
                quantities[f":{index}"] = Extremum(parts, node.function == "max")
                formula = rewritten(formula, {node: Name(f":{index}")}.get)  # type: ignore[arg-type]
        return formula, quantities

    def expect(self, formula: Node) -> Array:
        formula, quantities = self._reduced(formula)
        contrast = contrast_in(formula)
        if self.order is None and contrast is formula:
            return _contrast(contrast, quantities).mean()
        if (
            self.order is None
            and contrast
            and is_positive_part(formula, contrast)
            and not any(map(has_atoms, quantities.values()))
        ):
            return _mean_excess(*_sides(contrast, quantities))
        if contrast is formula and np.any(self._log_mass < -600):  # the order's chance underflows
            return self.distribution_of(formula).mean()
        if self.order is not None:
            formula, quantities = (
                call("*", formula, self.order),
                quantities | self._frees(self.order),
            )
        names = names_in(formula)
        if len(names) > 2 and isinstance(formula, Call) and formula.function in "+-":
            left, right = (
                self.expect(side) if names_in(side) else evaluate_at(side, {})
                for side in formula.arguments
            )
            return floats(COMBINE[formula.function](left, right))
        if len(names) > 2:
            raise Unavailable(
                "a mean, sd or var takes two arms, or one against the best of the others: "
                "max(a, b, c) - a."
            )

        def over(names: list[str], point: Point) -> Array:
            if not names:
                return evaluate_at(formula, point)
            return quantities[names[0]].expect(lambda x: over(names[1:], {**point, names[0]: x}))

        return over(names, {}) / np.exp(self._log_mass)

    def variance(self, formula: Node) -> Array | None:
        formula, quantities = self._reduced(formula)
        contrast = contrast_in(formula)
        return (
            _contrast(contrast, quantities).var()
            if self.order is None and contrast is formula
            else None
        )

    def _constant(self, merged: Node) -> Array | None:
        """Shared arms differ by nothing, so a contrast of them is the same wherever they lie."""
        if len(names := names_in(merged)) != 1 or not self.shared:
            return None
        low, middle, high = (
            evaluate_at(merged, {names[0]: self._free(names[0]).quantile(p)})
            for p in (1e-9, 0.4, 1 - 1e-9)
        )
        return middle if np.all((low == middle) & (middle == high)) else None

    def chances(self, event: Node) -> Chances:
        def settled(node: Node) -> Node | None:
            if isinstance(node, Call) and node.function in COMPARISONS and len(names_in(node)) > 1:
                margin = self._constant(self._merged(call("-", *node.arguments)))
                return None if margin is None else call(node.function, Known(margin), ZERO)
            return None

        event = normalised(bind(self._merged(rewritten(event, settled)), self.names, _no_other))
        if isinstance(event, Known):
            return Chances.certain(event.value)
        if len(names := names_in(event)) == 1:
            return chances_of(self.marginal(names[0]), event)
        try:
            if self.order is None:
                return chances_among(self._frees(event), event)
            sides = [call("and", side, self.order) for side in (event, call("not", event))]
            return Chances(
                *complementary(
                    *(
                        chances_among(self._frees(side), side).log_true - self._log_mass
                        for side in sides
                    )
                )
            )
        except Unavailable:
            if (quantity := sole_quantity(event)) is None:
                raise
            return self.distribution_of(quantity).chances(region_of(event))

    def distribution_of(self, formula: Node) -> Distribution:
        formula, quantities = self._reduced(formula)
        if (constant := self._constant(formula)) is not None:
            return Atoms.point(constant)
        if len(names := names_in(formula)) == 1:
            return formula_of(
                self.marginal(names[0]) if names[0] in self.arms else quantities[names[0]], formula
            )
        if (contrast := contrast_in(formula)) is None:
            raise Unavailable(NO_CONTRAST)
        found = _contrast(contrast, quantities)
        if self.order is not None:
            found = cut(found, self._ordered_region(contrast, self.order))[0]
        return formula_of(
            found, rewritten(formula, lambda node: Name("contrast") if node is contrast else None)
        )

    def _ordered_region(self, contrast: Call, order: Node) -> Region:
        """The contrast's values under the order, if equal arms always give it the same value."""
        first, second = names_in(order)
        low, high = (self._free(first).quantile(p) for p in (0.05, 0.95))
        if set(names_in(contrast)) == {first, second}:
            even, again, uneven = (
                evaluate_at(contrast, {first: x, second: y})
                for x, y in ((low, low), (high, high), (high, low))
            )
            if np.all(even == again) and (
                contrast.function == "-"
                or np.all(np.greater_equal(self._free(second).support()[0], 0))
            ):
                rises = np.sign(uneven - even)
                return Region.where(
                    lambda signs: (
                        evaluate_at(order, {first: signs[0] * rises, second: floats(0.0)}) == 1
                    ),
                    [even],
                )
        raise Unavailable(
            "under an ordered hypothesis, quantiles are of the two arms' difference or positive "
            "ratio."
        )


def _no_other(node: Node) -> Array:
    raise AssertionError(node)


def _mean_excess(left: Distribution, right: Distribution) -> Array:
    """The mean of max(left - right, 0) is the integral over x of P(right <= x < left)."""

    def log_f(line: Line, u: Array) -> Array:
        return right.line_tails(line, u)[0] + left.line_tails(line, u)[1] + line.log_jacobian(u)

    low, high = right.support()[0], left.support()[1]
    ends = np.minimum(left.ends()[0], right.ends()[0]), np.maximum(left.ends()[1], right.ends()[1])
    between = Numerical(log_f, (low, np.maximum(low, high)), ends, left.bulk() + right.bulk())
    return np.exp(between.log_total)


def _sides(contrast: Call, quantities: Mapping[str, Distribution]) -> list[Distribution]:
    return [formula_of(quantities[names_in(side)[0]], side) for side in contrast.arguments]


def _contrast(contrast: Call, quantities: Mapping[str, Distribution]) -> Distribution:
    left, right = _sides(contrast, quantities)
    if isinstance(left, Normal) and isinstance(right, Normal) and contrast.function in "+-":
        combine = COMBINE[contrast.function]
        location = combine(left.location, right.location) + combine(left.remainder, right.remainder)
        return Normal(location, np.hypot(left.sd, right.sd))
    if not has_atoms(left):
        return Contrast(left, contrast.function, right)
    parts: list[tuple[Array, Distribution]] = []
    for log_weight, part in components(left):
        if not isinstance(part, Atoms):
            parts.append((log_weight, Contrast(part, contrast.function, right)))
            continue
        for value, share in zip(*np.broadcast_arrays(*part.rows()), strict=True):
            formula = call(contrast.function, Known(value), Name("right"))
            parts.append((log_weight + share, formula_of(right, formula)))
    return mix(parts)
