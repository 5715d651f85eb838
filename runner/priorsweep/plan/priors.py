"""Priors as compiled from a spec, each able to build itself for a block of cells."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from priorsweep.arrays import Array, floats, stacked
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.density import Density
from priorsweep.distributions.foreign import adopt
from priorsweep.distributions.mixture import mix
from priorsweep.distributions.numerical import Improper, OnScale
from priorsweep.distributions.region import Region
from priorsweep.distributions.truncated import cut
from priorsweep.errors import Key, SpecError, located, require
from priorsweep.model.belief import Belief, average
from priorsweep.model.family import Family, JointPrior
from priorsweep.model.formula_likelihood import density_of
from priorsweep.model.joint import Joint
from priorsweep.model.joint_conjugate import Conjugate
from priorsweep.model.prior import Form
from priorsweep.model.single import Single
from priorsweep.numerics.line import Line
from priorsweep.plan.expressions import Expression, Values

SCALES = {"logit": Line(0.0, 1.0), "log": Line(0.0)}


@dataclass(frozen=True)
class Space:
    """What a prior is a prior for."""

    names: tuple[str, ...]
    likelihood: Family | None
    """None for a likelihood that is a formula, whose parameters have no range of their own."""
    conjugate: bool

    @property
    def range(self) -> tuple[float, float]:
        return (
            next(iter(self.likelihood.parameters.values()))
            if self.likelihood
            else (-np.inf, np.inf)
        )

    def require_inside(self, x: Array) -> None:
        low, high = self.range
        require(
            (x >= low) & (x <= high),
            f"{self.names[0]} lies between {low:g} and {high:g}, so it cannot be {{x}}.",
            x=x,
        )


@dataclass(frozen=True, kw_only=True)
class PriorPlan(ABC):
    key: Key
    kind: str
    written: Any
    why: str | None = None
    on: str | None = None

    @abstractmethod
    def _stated(self, values: Values, space: Space) -> Distribution | JointPrior: ...

    @property
    def names(self) -> tuple[str, ...] | None:
        """The parameters that it declares."""
        return None

    def distribution(self, values: Values, space: Space) -> Distribution | JointPrior:
        with located((*self.key, self.kind)):
            stated = self._stated(values, space)
            return (
                _placed(stated, SCALES.get(self.on or ""), space)
                if isinstance(stated, Distribution)
                else stated
            )

    def belief(self, values: Values, space: Space) -> Belief:
        found = self.distribution(values, space)
        if isinstance(found, Distribution):
            return Single(space.names[0], found, space.conjugate)
        return Conjugate(space.names, found)


def _placed(stated: Distribution, scale: Line | None, space: Space) -> Distribution:
    """Taken off its scale, and cut to the likelihood's range."""
    if isinstance(stated, Atoms):
        stated = Atoms(scale.position(stated.values), stated.log_weights) if scale else stated
        values, log_weights = stated.rows()
        space.require_inside(np.where(log_weights > -np.inf, values, stated.support()[0]))
        return Atoms(np.clip(stated.values, *space.range), stated.log_weights)
    if scale and isinstance(stated, Density):
        stated = OnScale(stated, scale)
    (low, high), (first, last) = space.range, stated.support()
    if np.all((first >= low) & (last <= high)):
        return stated
    inside, log_mass = cut(
        stated, Region.where(lambda signs: (signs[0] >= 0) & (signs[1] <= 0), [low, high])
    )
    require(
        log_mass > -np.inf,
        f"it has no mass between {low:g} and {high:g}, where {space.names[0]} lies.",
    )
    return inside


@dataclass(frozen=True, kw_only=True)
class NamedPrior(PriorPlan):
    form: Form
    arguments: Mapping[str, Expression]

    def _stated(self, values: Values, space: Space) -> Distribution | JointPrior:
        return _adopted(
            self.form(**{name: argument.at(values) for name, argument in self.arguments.items()})
        )


def _adopted(prior: Any) -> Distribution | JointPrior:
    return prior if hasattr(prior, "marginals") else adopt(prior)


@dataclass(frozen=True, kw_only=True)
class ReferencePrior(PriorPlan):
    def _stated(self, values: Values, space: Space) -> Distribution | JointPrior:
        if self.kind == "jeffreys":
            if space.likelihood is None or self.on:
                raise SpecError(
                    "Jeffreys' prior comes from a named likelihood, on its own scale. Write "
                    "this one as a density."
                )
            return _adopted(space.likelihood.jeffreys())
        own = None if self.on or space.likelihood is None else space.likelihood.flat()
        if own is None and len(space.names) > 1:
            raise SpecError("this family has no flat prior.")
        return (
            Improper(signed=bool(self.on) or space.range[0] < 0) if own is None else _adopted(own)
        )


@dataclass(frozen=True, kw_only=True)
class TablePrior(PriorPlan):
    """A point is a table of one value."""

    points: Sequence[Expression] | Array
    weights: Sequence[Expression] = ()

    def _stated(self, values: Values, space: Space) -> Atoms:
        points = (
            self.points
            if isinstance(self.points, np.ndarray)
            else stacked([p.at(values) for p in self.points])
        )
        weights = (
            stacked([w.at(values) for w in self.weights]) if self.weights else np.ones(len(points))
        )
        total = weights.sum(axis=0)
        require(total > 0, "its weights are all 0.")
        return Atoms(points, np.log(weights / total))


@dataclass(frozen=True, kw_only=True)
class DensityPrior(PriorPlan):
    formula: Expression
    low: Expression
    high: Expression

    def _stated(self, values: Values, space: Space) -> Distribution:
        low, high = self.low.at(values), self.high.at(values)
        if not self.on:
            low, high = np.maximum(low, space.range[0]), np.minimum(high, space.range[1])
        require(low < high, "low must be below high, within the parameter's range.")
        return density_of(self.formula.bound(values, space.names), space.names[0], low, high)


def log_shares(weights: Sequence[Array], what: str) -> list[Array]:
    total = floats(sum(weights))
    require(
        abs(total - 1) <= 1.0000001e-6,
        f"the {what} sum to {{total}}, not 1.",
        total=np.round(total, 9),
    )
    return [np.log(weight / total) for weight in weights]


@dataclass(frozen=True, kw_only=True)
class MixturePrior(PriorPlan):
    parts: Sequence[tuple[Expression, PriorPlan]]

    @property
    def names(self) -> tuple[str, ...] | None:
        return self.parts[0][1].names

    def _weighted(self, values: Values, space: Space) -> list[tuple[Array, Belief]]:
        with located((*self.key, self.kind)):
            shares = log_shares([weight.at(values) for weight, _ in self.parts], "weights")
            beliefs = [part.belief(values, space) for _, part in self.parts]
            if not all(np.all(belief.prior_is_proper) for belief in beliefs):
                raise SpecError(
                    "an improper prior has no share of probability, so it cannot be mixed. Use "
                    "a wide proper one."
                )
        return list(zip(shares, beliefs, strict=True))

    def _stated(self, values: Values, space: Space) -> Distribution:
        return mix(
            (share, belief.marginal(space.names[0]))
            for share, belief in self._weighted(values, space)
        )

    def belief(self, values: Values, space: Space) -> Belief:
        if len(space.names) > 1:
            return average(self._weighted(values, space))
        return Single(space.names[0], self._stated(values, space), space.conjugate)


@dataclass(frozen=True, kw_only=True)
class IndependentPrior(PriorPlan):
    parts: Mapping[str, PriorPlan]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.parts)

    def _axis(self, name: str, values: Values, space: Space) -> Distribution:
        found = self.parts[name].belief(values, replace(space, names=(name,)))
        assert isinstance(found, Single)
        return found.prior

    def _stated(self, values: Values, space: Space) -> Distribution:
        return self._axis(space.names[0], values, space)

    def belief(self, values: Values, space: Space) -> Belief:
        if len(space.names) == 1:
            return super().belief(values, space)
        return Joint({name: self._axis(name, values, space) for name in space.names})
