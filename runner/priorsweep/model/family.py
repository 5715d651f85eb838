"""A family says what only it knows: its likelihood, and any conjugate prior."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np

from priorsweep.arrays import Array, Mask, Numbers
from priorsweep.data.layouts import Kind, Layout, Max, Min, Rows
from priorsweep.distributions.base import Distribution, interior
from priorsweep.distributions.foreign import DistributionLike, adopt
from priorsweep.errors import Unavailable
from priorsweep.numerics.link import Link


@runtime_checkable
class JointPrior(Protocol):
    """A conjugate distribution of several parameters, which it takes in the family's order."""

    @property
    def proper(self) -> Mask | bool: ...
    def logpdf(self, *values: Array) -> Array: ...
    def marginals(self) -> Sequence[Distribution]: ...


@dataclass(frozen=True)
class Family:
    """An instance is the likelihood of some data, in every cell of a sweep at once.

    Subclass it as a frozen dataclass whose fields are the sufficient statistics, with defaults
    that mean "no data". Give `sampling`, or else `log_likelihood`. The rest is optional.
    """

    name: ClassVar[str]
    likelihood_name: ClassVar[str | None] = None
    """A second name for it in a grid's `model.likelihood`."""
    parameters: ClassVar[Mapping[str, tuple[float, float]]]
    """The range of each parameter."""
    layouts: ClassVar[Sequence[Layout]] = ()
    settings: ClassVar[Mapping[str, Kind]] = {}
    """The keys of `[model]`."""
    conjugate: ClassVar[str | None] = None
    """The key of the prior that `update` takes. Without one, any prior goes to quadrature."""
    outcome: ClassVar[str]
    """The field that chance decides, if there is just one."""
    size: ClassVar[str]
    """The field that says how much was seen. At 0 the data say nothing."""
    unit: ClassVar[str | None] = None
    """What the parameter is measured in, if that is not the unit of the data."""
    size_kind: ClassVar[Kind] = Kind.COUNT
    example: ClassVar[Mapping[str, Any]] = {}
    """The `data`, `prior` and `model` of a small spec, for `init` and the conformance kit."""
    borrows_likelihood: ClassVar[bool] = False
    """Whether the spec names the likelihood, as for `grid`."""

    has_categories: ClassVar[bool] = False
    """Whether its parameters are the shares of categories that the spec names. Then `of` is given
    `counts`, a list in their order, and the conjugate prior is a Dirichlet."""

    may_vanish: ClassVar[bool] = False
    """Whether the likelihood can be 0 over a whole stretch of its parameter's range."""

    model: Mapping[str, Array] = field(default_factory=dict, kw_only=True)

    @classmethod
    def of(cls, model: Mapping[str, Array], **given: Array) -> Self:
        """From the fields of an `Inline` layout, or the statistics of a `Rows` layout."""
        return cls(**given, model=model)

    @classmethod
    def why_not_an_arm(cls, given: Collection[str]) -> str | None:
        """If data with these fields must not be compared as arms: the reason, and what to do."""
        return None

    @property
    def informative(self) -> Mask:
        return np.asarray(getattr(self, self.size) > 0)

    @property
    def amount(self) -> Numbers:
        """The size, in the unit that `future` takes."""
        size: Numbers = getattr(self, self.size)
        return size

    def sampling(self, *parameters: Any, **named: Any) -> DistributionLike:
        """The distribution of the outcome, for data of this size."""
        raise self.lacks("distribution of future data")

    def log_likelihood(self, *parameters: Array) -> Array:
        log_density = adopt(self.sampling(*parameters)).logpdf(getattr(self, self.outcome))
        return (
            log_density if self.informative.all() else np.where(self.informative, log_density, 0.0)
        )

    def link_log_likelihood(self, link: Link, u: Array, prior: Distribution | None = None) -> Array:
        """At coordinates under a link, and off the ends of a prior. It is not for plugins."""
        return link.log_along(lambda x: self.log_likelihood(interior(prior, x) if prior else x), u)

    def update(self, prior: Any) -> DistributionLike | JointPrior:
        """The posterior of a conjugate prior."""
        raise self.lacks("conjugate update")

    def log_evidence(self, prior: Any) -> Array | None:
        """A stabler or faster marginal likelihood than the core derives; NaN where it has none."""
        return None

    def predictive(self, prior: Any) -> DistributionLike | None:
        """The distribution of the outcome under a conjugate prior, if it has a name."""
        return None

    def jeffreys(self) -> DistributionLike | JointPrior:
        raise self.lacks("Jeffreys prior")

    def flat(self) -> DistributionLike | JointPrior | None:
        """The flat prior, if it is conjugate or a limit of conjugate priors."""
        return None

    def mle(self) -> Array | None:
        """The likelihood's peak, if a formula gives it."""
        return None

    def log_p_value(self, **point: Array) -> Array:
        if len(self.parameters) > 1:
            raise self.lacks("p-value")
        return adopt(self.sampling(*point.values())).log_rarer(getattr(self, self.outcome))

    def prior_size(self, mean: Array, variance: Array) -> Array:
        """The data that the conjugate prior of this mean and variance is worth."""
        raise self.lacks("equivalent sample size")

    def future(self, size: Numbers) -> Self:
        """Data of this size that are yet to be seen."""
        return self.unseen()._with({self.size: size})

    def unseen(self) -> Self:
        """The same design before any data."""
        return type(self)(model=self.model)

    def seen(self, outcome: Array) -> Self:
        return self._with({self.outcome: outcome})

    def statistics(self) -> dict[str, Array]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "model"}

    def pooled(self, other: Self) -> Self:
        """These data and more. By default a statistic is a sum, unless it is a `Max` or `Min`."""
        own, more = self.statistics(), other.statistics()
        both = {name: own[name] + more[name] for name in own}
        for layout in self.layouts:
            for name, statistic in (
                (layout.statistics or {}).items() if isinstance(layout, Rows) else ()
            ):
                if name in own and isinstance(statistic, Max | Min):
                    extreme = np.maximum if isinstance(statistic, Max) else np.minimum
                    both[name] = extreme(
                        np.where(self.informative, own[name], more[name]),
                        np.where(other.informative, more[name], own[name]),
                    )
        return self._with(both)

    def tempered(self, power: Array) -> Self | None:
        """Data whose likelihood is this one to a power, if there are such. Sums just scale."""
        if type(self).pooled is not Family.pooled or not self.conjugate:
            return None
        return self._with({name: value * power for name, value in self.statistics().items()})

    def _with(self, changes: Mapping[str, Any]) -> Self:
        return replace(self, **changes)

    @classmethod
    def lacks(cls, what: str) -> Unavailable:
        return Unavailable(f"the {cls.name} family has no {what}.")
