"""Random quantities and the analysis behind them, as summary functions see them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from priorsweep.analysis.scene import Scene
from priorsweep.analysis.weighing import Weighing, proper
from priorsweep.arrays import Array, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.base import Chances, Distribution, SquaredDeviation
from priorsweep.distributions.mixture import has_atoms
from priorsweep.distributions.named import Normal
from priorsweep.errors import SpecError, Unavailable
from priorsweep.formulas.evaluate import FormulaOf
from priorsweep.formulas.tree import Known, Name, Node, call, names_in
from priorsweep.model.belief import Belief
from priorsweep.model.events import chances_of, formula_of
from priorsweep.model.family import Family
from priorsweep.model.update import likelihood_curve
from priorsweep.numerics.peaks import derivatives


@dataclass(frozen=True, eq=False)
class Standpoint:
    """The analysis under one hypothesis, or as a parameter is taken without given=."""

    weighing: Weighing
    given: str | None

    @property
    def scene(self) -> Scene:
        return self.weighing.scene

    @property
    def belief(self) -> Belief:
        return self.scene.posterior(self.given) if self.given else self.weighing.estimate

    @cached_property
    def _before(self) -> "Standpoint":
        return Standpoint(Weighing(self.scene.before()), self.given)

    @property
    def likelihood(self) -> Family:
        if self.scene.plan.arms:
            raise Unavailable("this needs one sample, and the spec has arms.")
        return self.scene.likelihoods(self.given)[None]

    def _one_parameter(self) -> Family:
        if len(self.likelihood.parameters) > 1:
            raise Unavailable("this needs a model with one parameter.")
        return self.likelihood

    def prior(self) -> Distribution:
        self._one_parameter()
        return self._before.belief.marginal(self._before.belief.names[0])

    def prior_predictive(self) -> Distribution:
        return self._before.belief.predictive(self._one_parameter())

    def log_marginal(self) -> Array:
        return proper(self.belief, "the analysis").log_marginal

    def log_likelihood(self, x: Array) -> Array:
        self.scene.space(self.scene.plan.parameters).require_inside(x)
        return self._one_parameter().log_likelihood(x)

    def mle(self) -> Array:
        return self.peak_of(self._one_parameter())[0]

    def peak_of(self, likelihood: Family, arm: str | None = None) -> tuple[Array, Distribution]:
        """The likelihood's peak, and the likelihood as a curve."""
        (ends,) = likelihood.parameters.values()
        hints = [(floats(np.clip(0.5, *ends)), floats(1.0))]
        if not self.scene.plan.model.family:  # a formula has the range that its prior allows
            stated = self._before.belief.stated(arm or self._before.belief.names[0])
            ends, hints = stated.ends(), stated.bulk()  # type: ignore[assignment]
        curve, peak = likelihood_curve(likelihood, ends, hints), likelihood.mle()
        return np.where(
            likelihood.informative, curve.mode() if peak is None else peak, np.nan
        ), curve

    def future(self, size: Array) -> Family:
        if self.scene.plan.model.family is None:
            raise Unavailable(
                "future data need a named likelihood: a formula does not say how data are drawn."
            )
        return self.likelihood.future(
            self.likelihood.size_kind.checked("the size of future data", size)
        )

    def approximation(self, of: "Random", at_mle: bool) -> Distribution:
        name = of.formula.name if isinstance(of.formula, Name) else None
        if name and (joint := self.belief.approximation(name, at_mle)) is not None:
            return joint
        if at_mle:
            arm = name if self.scene.plan.arms else None
            peak, curve = self.peak_of(self.scene.likelihoods(self.given)[arm], arm)
        else:
            curve = of.distribution()
            if curve.discrete or has_atoms(curve):
                raise Unavailable(
                    "approx needs a density, and this has point masses. Take it under one "
                    "hypothesis, with given=."
                )
            peak = curve.mode()
        return _normal_at(peak, curve)


def _normal_at(peak: Array, curve: Distribution) -> Normal:
    """Null where the peak is at an end of the range."""
    low, high = curve.support()
    room = np.minimum(peak - low, high - peak)
    sd = np.min(np.broadcast_arrays(*(width for _, width in curve.bulk())), axis=0)

    def sd_within(reach: Array) -> Array:
        return 1 / np.sqrt(-derivatives(curve.logpdf, peak, np.minimum(reach, room / 2))[1])

    sd = sd_within(2 * sd_within(sd))
    # With much data the log density is smooth far out, and longer steps suffer less rounding.
    steadier = sd_within(np.minimum(500 * sd, room / 20))
    sd = np.where(
        (abs(steadier / sd - 1) < 1e-4)
        & (abs(sd_within(np.minimum(250 * sd, room / 40)) / steadier - 1) < 1e-9),
        steadier,
        sd,
    )
    return Normal(np.where(sd > 0, peak, np.nan), sd)


@dataclass(frozen=True, eq=False)
class Random:
    """A bound formula of parameters, or of one derived quantity such as future(10)."""

    formula: Node
    standpoint: Standpoint
    derived: Mapping[str, Callable[[], Distribution]]

    @cached_property
    def _sole(self) -> Distribution | None:
        names = names_in(self.formula)
        if self.derived:
            if len(names) > 1:
                raise SpecError(
                    "future(...) and approx(...) cannot be combined with another random quantity."
                )
            return self.derived[names[0]]()
        belief = self.standpoint.belief
        if lacking := [name for name in names if name not in belief.names]:
            raise Unavailable(
                f"not every hypothesis here has the parameter {lacking[0]}. Add given= and one "
                "that has it."
            )
        return belief.marginal(names[0]) if len(names) == 1 else None

    def distribution(self) -> Distribution:
        return (
            formula_of(self._sole, self.formula)
            if self._sole
            else self.standpoint.belief.distribution_of(self.formula)
        )

    def chances(self) -> Chances:
        return (
            chances_of(self._sole, self.formula)
            if self._sole
            else self.standpoint.belief.chances(self.formula)
        )

    def _of_sole(self) -> FormulaOf:
        return FormulaOf(self.formula, names_in(self.formula)[0])

    def mean(self) -> Array:
        if self._sole is None:
            return self.standpoint.belief.expect(self.formula)
        if isinstance(self.formula, Name):
            return self._sole.mean()
        return self._sole.expect(self._of_sole())

    def var(self) -> Array:
        if self._sole is None:
            belief = self.standpoint.belief
            if (variance := belief.variance(self.formula)) is not None:
                return variance
            deviation = call("-", self.formula, Known(self.mean()))
            return belief.expect(call("**", deviation, Known(floats(2.0))))
        if isinstance(self.formula, Name):
            return self._sole.var()
        return self._sole.expect(SquaredDeviation(self._of_sole(), self.mean()))
