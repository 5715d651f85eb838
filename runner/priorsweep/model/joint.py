"""The joint distribution of a model's random quantities, before or after data.

Each form supplies one integral. Probabilities, moments, the distributions of formulas and
predictions are derived from it, once.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from priorsweep.arrays import Array, Mask, floats
from priorsweep.distributions.base import Chances, Distribution
from priorsweep.distributions.foreign import adopt
from priorsweep.errors import Unavailable
from priorsweep.formulas.evaluate import evaluate_at
from priorsweep.formulas.tree import Node, names_in
from priorsweep.model.events import negated
from priorsweep.model.family import Family
from priorsweep.model.integrand import Extent, Integrand, of_doubles
from priorsweep.model.predictive import compound
from priorsweep.numerics.logs import SignedLog, complementary, log1mexp

Data = Mapping[str | None, Family]
"""The likelihood of each arm; a spec without arms has one, under None."""

Values = Mapping[str, Array]

IMPROPER_PRIOR = (
    "the prior is improper, so it has no distribution before the data. Give a proper prior, or "
    "data."
)
LOG_LOPSIDED = float(np.log(0.8))  # past it, 1 - p would lose a digit


class Joint(ABC):
    """A prior or a posterior. Formulas and events arrive bound: their only names are its own."""

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def prior_is_proper(self) -> Mask | bool: ...

    @property
    @abstractmethod
    def log_evidence(self) -> Array:
        """The log marginal likelihood. Under an improper prior it has an arbitrary constant."""

    @abstractmethod
    def updated(self, data: Data) -> "Joint":
        """The posterior of this prior."""

    @abstractmethod
    def given(self, event: Node) -> tuple["Joint", Array]:
        """This prior given an event, and the event's log mass."""

    @abstractmethod
    def fixed(self, point: Values) -> "Joint":
        """This prior with some quantities set to points, which need have no mass."""

    @abstractmethod
    def marginal(self, name: str) -> Distribution: ...

    @abstractmethod
    def stated(self, name: str) -> Distribution:
        """A quantity's prior, even if it is improper."""

    @abstractmethod
    def integral(self, integrand: Integrand) -> SignedLog:
        """The integrand's mean, or NaN if it has none."""

    def factors(self, names: Sequence[str]) -> Mapping[str, Distribution] | None:
        """The marginals of these quantities, if they are independent."""
        return {name: self.marginal(name) for name in names} if len(names) < 2 else None

    def extent(self, name: str) -> Extent:
        return Extent.of(self.marginal(name))

    def sharing(self, first: str, second: str) -> "Joint":
        """With one parameter for two arms, under the first one's prior."""
        raise Unavailable("only arms can share a parameter.")

    def without_hyperparameters(self) -> "Joint":
        """The parameters alone, given all the data but the cell's own."""
        return self

    @property
    def log_own_evidence(self) -> Array:
        """Of the cell's own data, given all the others."""
        return self.log_evidence

    def separated(self, formula: Node) -> tuple[Node, Mapping[str, Distribution] | None]:
        """The formula in independent quantities, and their distributions; or None for those."""
        return formula, self.factors(names_in(formula))

    def merged(self, formula: Node) -> Node:
        """The formula with one name for quantities that are the same."""
        return formula

    def chances(self, event: Node) -> Chances:
        """The side that seems the less likely is integrated, and the other only if need be."""
        centre = {name: self.extent(name).bulk[0][0] for name in names_in(event)}
        way = -1 if np.all(evaluate_at(event, centre) == 1) else 1
        lesser, greater = (Integrand(side) for side in (event, negated(event))[::way])
        log_p = np.minimum(self.integral(lesser)[0], 0)
        log_q = self.integral(greater)[0] if np.any(log_p > LOG_LOPSIDED) else log1mexp(log_p)
        return Chances(*complementary(log_p, log_q)[::way])

    def predictive(self, future: Family) -> Distribution:
        """The distribution of the outcome of further data."""

        def mean_of(f: Callable[..., Array]) -> Array:
            signed = of_doubles(lambda *x: (np.log(abs(y := f(*x))), np.sign(y)), self.names)
            log_size, sign = self.integral(signed)
            return floats(sign * np.exp(log_size))

        def log_mean_of(log_f: Callable[..., Array]) -> Array:
            return self.integral(of_doubles(lambda *x: (log_f(*x), 1.0), self.names))[0]

        return compound(
            future,
            [self.extent(name).bulk[0] for name in self.names],
            mean_of,
            lambda f: log_mean_of(lambda *x: f(*x)[0]),
            lambda outcome: log_mean_of(lambda *x: adopt(future.sampling(*x)).logpdf(outcome)),
        )

    def approximation(self, name: str, at_mle: bool) -> Distribution | None:
        """The normal approximation from the joint peak, where the marginal's own is not it."""
        return None

    def needless_in(self, cells: Mask) -> "Joint":
        """As a component that has no weight left in these cells, and need not be accurate there."""
        return self

    def prior_parts(self) -> Sequence[tuple[Array, "Joint"]]:
        """The components, with their log weights before the data."""
        return [(floats(0.0), self)]

    def parts(self) -> Sequence[tuple[Array, "Joint"]]:
        """The components, with their log weights now."""
        return self.prior_parts()

    @property
    def is_point(self) -> bool:
        return False

    @property
    def may_be_refuted(self) -> bool:
        """Whether data can be impossible under it. A density on a named likelihood allows all."""
        return False

    def evidence_anchor(self) -> Array | None:
        """A value of the one parameter at which `evidence_over` is accurate."""
        return None

    def evidence_over(self, x: Array) -> tuple[Array, Array] | None:
        """log_evidence - log_likelihood(x), and the size of the terms that cancelled in it."""
        return None
