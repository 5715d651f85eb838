"""A belief about several parameters that share a family's conjugate prior."""

from dataclasses import dataclass, replace

import numpy as np

from priorsweep.arrays import Array, Mask, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Chances, Distribution
from priorsweep.distributions.foreign import adopt
from priorsweep.errors import TooLittleData, Unavailable, require
from priorsweep.formulas.tree import Node
from priorsweep.model.belief import Belief, Likelihoods, Point
from priorsweep.model.family import Family, JointPrior
from priorsweep.model.guide import typical
from priorsweep.model.joint import Joint, by_parameter
from priorsweep.model.single import IMPROPER_PRIOR, restrict
from priorsweep.model.update import IMPROPER_POSTERIOR


@dataclass(frozen=True, eq=False)
class Conjugate(Belief):
    """A family's own joint prior. Formulas give its marginals; quadrature does what they cannot."""

    parameters: tuple[str, ...]
    prior: JointPrior
    region: tuple[str, Node] | None = None
    likelihood: Family | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.parameters

    @property
    def prior_is_proper(self) -> Mask | bool:
        return self.prior.proper

    @cached_property
    def _posterior(self) -> JointPrior:
        if self.likelihood is None or not np.any(self.likelihood.informative):
            if not np.all(self.prior.proper):
                raise Unavailable(IMPROPER_PRIOR)
            return self.prior
        posterior = self.likelihood.update(self.prior)
        assert isinstance(posterior, JointPrior)
        require(posterior.proper, IMPROPER_POSTERIOR, TooLittleData)
        return posterior

    def _marginals(self, joint: JointPrior) -> dict[str, Distribution]:
        return dict(zip(self.parameters, joint.marginals(), strict=True))

    def _cut(self, joint: JointPrior) -> tuple[dict[str, Distribution], Array]:
        axes, log_mass = self._marginals(joint), floats(0.0)
        if self.region:
            axes[self.region[0]], log_mass = restrict(axes[self.region[0]], self.region[1])
        return axes, log_mass

    @cached_property
    def _numerical(self) -> Belief:
        posterior, whole = self._posterior, self._marginals(self._posterior)

        def dependence(point: Point) -> Array:
            return posterior.logpdf(*(point[name] for name in whole)) - sum(
                axis.logpdf(point[name]) for name, axis in whole.items()
            )

        return Joint(self._cut(posterior)[0], None, dependence).updated({})

    @cached_property
    def log_marginal(self) -> Array:
        if self.likelihood is None or not np.any(self.likelihood.informative):
            return floats(0.0)
        whole = self.likelihood.log_evidence(self.prior) if np.all(self.prior.proper) else None
        if whole is None:
            point = [typical(axis) for axis in self._posterior.marginals()]
            whole = (
                self.likelihood.log_likelihood(*point)
                + self.prior.logpdf(*point)
                - self._posterior.logpdf(*point)
            )
        return whole + self._cut(self._posterior)[1] - self._cut(self.prior)[1]

    def updated(self, likelihoods: Likelihoods) -> Belief:
        return replace(self, likelihood=likelihoods.get(None))

    def within(self, region: Node) -> tuple[Belief, Array]:
        sides = by_parameter(region)
        product_prior, log_mass = Joint(self._marginals(self.prior)).within(region)
        assert isinstance(product_prior, Joint)
        if any(isinstance(axis, Atoms) for axis in product_prior.axes.values()):
            return product_prior, log_mass  # beside a point, any other parameter keeps its marginal
        if len(sides) > 1:
            raise Unavailable(
                "with this prior, a region limits one parameter, or fixes one at a point."
            )
        return replace(self, region=next(iter(sides.items()))), log_mass

    def marginal(self, name: str) -> Distribution:
        if self.region and self.region[0] != name:
            return self._numerical.marginal(name)
        return self._cut(self._posterior)[0][name]

    def stated(self, name: str) -> Distribution:
        return self._cut(self.prior)[0][name]

    def predictive(self, future: Family) -> Distribution:
        named = None if self.region else future.predictive(self._posterior)
        return self._numerical.predictive(future) if named is None else adopt(named)

    def expect(self, formula: Node) -> Array:
        return self._numerical.expect(formula)

    def chances(self, event: Node) -> Chances:
        return self._numerical.chances(event)

    def approximation(self, name: str, at_mle: bool) -> Distribution | None:
        if not at_mle:
            return self._numerical.approximation(name, False)
        return Joint(self._marginals(self._posterior), self.likelihood).approximation(name, True)
