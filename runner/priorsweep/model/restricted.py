"""A joint distribution given an event that ties several of its quantities together."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from priorsweep.arrays import Array, Mask, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.base import Distribution
from priorsweep.errors import ImproperPrior
from priorsweep.formulas.algebra import ONE
from priorsweep.formulas.tree import Name, Node, names_in
from priorsweep.model.integrand import Extent, Integrand
from priorsweep.model.joint import Data, Joint, Values
from priorsweep.model.quantities.derived import derived
from priorsweep.numerics.allowance import before_dividing, no_allowance
from priorsweep.numerics.logs import SignedLog


def restricted(prior: Joint, event: Node) -> tuple[Joint, Array]:
    """The prior conditional on an event, and the event's log prior probability.

    An event that depends on a quantity with an improper prior has none, so there it counts as 1.
    """
    if np.all(prior.prior_is_proper):
        log_mass = _log_chance(prior, event)
        return Restricted(prior, event, log_mass), log_mass
    improper = prior.improper_priors
    if improper and not improper.keys() & set(names_in(event)):
        with suppress(ImproperPrior):  # a group's parameter depends on its hyperparameters
            log_mass = prior.chances(event).log_true
            return Restricted(prior, event, log_mass), log_mass
    return Restricted(prior, event, floats(0.0), is_normalised=False), floats(0.0)


def _log_chance(joint: Joint, event: Node) -> Array:
    """The log probability of an event: as a `LinearPair`'s if it can be, which is far quicker."""
    # A pair falls back on the integral of `Independent`, which in turn is restricted here.
    from priorsweep.model.quantities.linear_pair import LinearPair, excess_of

    excess = excess_of(joint.merged(event))
    factors = joint.factors(names_in(excess)) if excess and len(names_in(excess)) == 2 else None
    pair = LinearPair.of(excess, factors) if excess and factors else None
    with no_allowance():
        return (pair.above(0.0) if pair else joint.chances(event)).log_true


@dataclass(frozen=True, eq=False)
class Restricted(Joint):
    """The distribution `whole`, given `event`: E[f | event] = E[f 1(event)] / P(event)."""

    whole: Joint
    event: Node
    log_prior_mass: Array
    is_normalised: bool = True
    """Whether the event has a prior probability."""

    @property
    def names(self) -> tuple[str, ...]:
        return self.whole.names

    @property
    def prior_is_proper(self) -> Mask | bool:
        return self.whole.prior_is_proper

    @property
    def improper_priors(self) -> Mapping[str, Distribution] | None:
        return self.whole.improper_priors if self.is_normalised else None

    @cached_property
    def _log_mass(self) -> Array:
        """The event's log probability, given any data."""
        return _log_chance(self.whole, self.event)

    @cached_property
    def log_evidence(self) -> Array:
        return self.whole.log_evidence + (self._log_mass - self.log_prior_mass)

    def updated(self, data: Data) -> Joint:
        return replace(self, whole=self.whole.updated(data))

    def given(self, event: Node) -> tuple[Joint, Array]:
        return restricted(self, event)

    def fixed(self, point: Values) -> Joint:
        return self.whole.fixed(point).given(self.event)[0]

    def factors(self, names: Sequence[str]) -> Mapping[str, Distribution] | None:
        """Quantities that are independent of all those in the event keep their marginals."""
        tied = names_in(self.event)
        is_apart = not set(names) & set(tied) and self.whole.factors([*names, *tied]) is not None
        return self.whole.factors(names) if is_apart else None

    def marginal(self, name: str) -> Distribution:
        (name,) = names_in(self.merged(Name(name)))
        return factors[name] if (factors := self.factors([name])) else derived(self, Name(name))

    def extent(self, name: str) -> Extent:
        return self.whole.extent(name)

    def stated(self, name: str) -> Distribution:
        return self.whole.stated(name)

    def tabulated(
        self, formula: Node, otherwise: Callable[[], Distribution], event: Node = ONE
    ) -> Distribution | None:
        return self.whole.tabulated(formula, otherwise, Integrand(event).within(self.event).event)

    def merged(self, formula: Node) -> Node:
        return self.whole.merged(formula)

    def integral(self, integrand: Integrand) -> SignedLog:
        with before_dividing(self._log_mass):
            log_size, sign = self.whole.integral(integrand.within(self.event))
        return log_size - self._log_mass, sign

    @property
    def may_be_refuted(self) -> bool:
        return self.whole.may_be_refuted

    @property
    def is_point(self) -> bool:
        return self.whole.is_point
