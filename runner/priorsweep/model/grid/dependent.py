"""Several parameters of one likelihood, solved about their one peak or by nested quadrature."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from itertools import product
from math import prod

import numpy as np

from priorsweep.arrays import Array, Mask, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution, interior, typical
from priorsweep.distributions.density import LOOSEST
from priorsweep.distributions.named import Normal
from priorsweep.distributions.numerical import Numerical
from priorsweep.errors import ImproperPrior, TooLittleData, Unavailable, require
from priorsweep.formulas.algebra import ONE
from priorsweep.formulas.tree import Name, Node
from priorsweep.model import product as independent
from priorsweep.model.events import all_of, by_quantity
from priorsweep.model.family import Family
from priorsweep.model.formula_likelihood import formula_of
from priorsweep.model.grid.margin_distribution import Source
from priorsweep.model.grid.nested import Nested
from priorsweep.model.grid.peak_proof import peak_with_total, single_peak
from priorsweep.model.grid.single_peak import SinglePeak
from priorsweep.model.grid.slices import Slices
from priorsweep.model.integrand import Extent, Integrand
from priorsweep.model.joint import Data, Joint, Values
from priorsweep.model.mixture import mixture
from priorsweep.model.one_parameter import OneParameter
from priorsweep.model.restricted import Restricted, restricted
from priorsweep.model.update import IMPROPER_POSTERIOR, tilt
from priorsweep.numerics.laplace import laplace
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import SignedLog

Dependence = Callable[[Values], Array]
"""The log of a joint density over the product of its axes' densities, up to a constant."""


def dependent(
    priors: Mapping[str, Joint],
    dependence: Dependence | None = None,
    known_total: Array | None = None,
) -> Joint:
    """The joint prior that is the product of the parameters' `priors`, times any `dependence`.

    If some priors are mixtures, it has a component for every combination of their components.
    """
    parts = []
    for chosen in product(*(prior.prior_parts() for prior in priors.values())):
        axes = {name: leaf.stated(name) for name, (_, leaf) in zip(priors, chosen, strict=True)}
        parts.append(
            (floats(sum(w for w, _ in chosen)), Dependent(axes, dependence, None, known_total))
        )
    return mixture(parts)


@dataclass(frozen=True, eq=False)
class Dependent(Joint):
    """Parameters whose density is the product of `axes`, exp(`dependence`) and the likelihood."""

    axes: Mapping[str, Distribution]
    """A distribution for each parameter. One whose name starts with ":" is only integrated out."""
    dependence: Dependence | None = None
    likelihood: Family | None = None
    known_total: Array | None = None
    """Without a likelihood, `log_total` if it is known by other means."""
    _marginals: dict[str, Distribution] = field(default_factory=dict, init=False)
    _tables: dict[tuple[Node, Node], Distribution | None] = field(default_factory=dict, init=False)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name in self.axes if not name.startswith(":"))

    @property
    def prior_is_proper(self) -> Mask:
        return np.asarray(reduce(np.logical_and, (axis.proper for axis in self.axes.values())))

    @property
    def improper_priors(self) -> Mapping[str, Distribution] | None:
        improper = {name: axis for name, axis in self.axes.items() if not np.all(axis.proper)}
        return None if self.dependence else improper

    @property
    def is_point(self) -> bool:
        return all(OneParameter(name, self.axes[name]).is_point for name in self.names)

    @property
    def may_be_refuted(self) -> bool:
        return all(isinstance(axis, Atoms) for axis in self.axes.values())

    @property
    def _has_data(self) -> bool:
        return self.likelihood is not None and bool(np.any(self.likelihood.informative))

    @property
    def _is_product(self) -> bool:
        """Whether the parameters are still independent, so that each axis is its marginal."""
        return self.dependence is None and not self._has_data

    def _log_likelihood(self, point: Values) -> Array:
        if self.likelihood is None:
            return floats(0.0)
        return self.likelihood.log_likelihood(*(point[name] for name in self.names))

    def _log_rest(self, point: Values) -> Array:
        """The log of the density's factors besides the axes: the likelihood and the dependence."""
        point = {
            name: x if isinstance(axis := self.axes[name], Atoms) else interior(axis, x)
            for name, x in point.items()
        }
        return self._log_likelihood(point) + (self.dependence(point) if self.dependence else 0.0)

    @cached_property
    def _typical(self) -> Values:
        return {name: typical(axis) for name, axis in self.axes.items()}

    @cached_property
    def _nested(self) -> Nested:
        shapes = [np.shape(self._log_rest(self._typical)), *(a.shape for a in self.axes.values())]
        return Nested(
            self.axes,
            self._log_rest,
            formula_of(self.likelihood) if self._has_data else None,
            np.broadcast_shapes(*shapes),
        )

    @cached_property
    def _single_peak(self) -> SinglePeak | None:
        """The quick route, for a density that is smooth and has one peak."""
        if self.known_total is not None and self.dependence and not self._has_data:
            return peak_with_total(self.axes, self.dependence, self._nested.shape, self.known_total)
        if self.dependence or not self._has_data or not (formula := self._nested.formula):
            return None
        return single_peak(self.axes, formula, self._nested.shape, self._nested.sole_peak)

    @property
    def has_one_peak(self) -> bool:
        """Whether that is known, so that integrals are quick."""
        return self._single_peak is not None

    @cached_property
    def log_total(self) -> Array:
        """The log of the integral of the unnormalised density."""
        if self._is_product:
            return floats(0.0)
        if self._single_peak:
            return floats(self._single_peak.log_total)
        dense = [name for name, axis in self.axes.items() if not isinstance(axis, Atoms)]
        for name in sorted(dense, key=lambda name: name not in self._marginals)[:1]:
            found = self.marginal(name)
            assert isinstance(found, Numerical)
            return found.log_total
        return self._nested.integral(Integrand(reads=list(self.axes)))[0]

    @cached_property
    def log_evidence(self) -> Array:
        if not self._has_data:
            return floats(0.0)
        is_normalised = self.dependence is None or not np.all(self.prior_is_proper)
        return self.log_total - (0.0 if is_normalised else replace(self, likelihood=None).log_total)

    def updated(self, data: Data) -> Joint:
        return replace(self, likelihood=data[None])

    def given(self, event: Node) -> tuple[Joint, Array]:
        limits, ties = by_quantity(event)
        if self.dependence or not limits:
            return restricted(self, event)
        priors: dict[str, Joint] = {n: OneParameter(n, axis) for n, axis in self.axes.items()}
        log_mass = floats(0.0)
        for name, limit in limits.items():
            priors[name], mass = priors[name].given(limit)
            log_mass = log_mass + mass
        if not ties:
            return dependent(priors), log_mass
        joint, mass = dependent(priors).given(all_of(ties))
        return joint, log_mass + mass

    def fixed(self, point: Values) -> Joint:
        return replace(self, axes={**self.axes, **{n: Atoms.point(x) for n, x in point.items()}})

    def stated(self, name: str) -> Distribution:
        return self.axes[name]

    def factors(self, names: Sequence[str]) -> Mapping[str, Distribution] | None:
        if self._is_product or len(names) < 2:
            return {name: self.marginal(name) for name in names}
        return None

    def extent(self, name: str) -> Extent:
        if self._is_product or isinstance(self.axes[name], Atoms):
            return Extent.of(self.axes[name])
        return self._single_peak.extent(name) if self._single_peak else self._nested.extents[name]

    def integral(self, integrand: Integrand) -> SignedLog:
        if self._is_product:
            return independent.integral({n: self.marginal(n) for n in integrand.names}, integrand)
        log_total = self.log_total
        quick = self._single_peak.integral(integrand) if self._single_peak else None
        log_size, sign = quick or self._nested.integral(integrand)
        return log_size - log_total, sign

    def tabulated(
        self, formula: Node, otherwise: Callable[[], Distribution], event: Node = ONE
    ) -> Distribution | None:
        if (formula, event) not in self._tables:
            each = (source.distribution() for source in self._sources(formula, otherwise, event))
            self._tables[formula, event] = next(filter(None, each), None)
        return self._tables[formula, event]

    def _sources(
        self, formula: Node, otherwise: Callable[[], Distribution], event: Node
    ) -> Iterator[Source]:
        if not (route := self._single_peak):
            return
        is_concave = route.concavity is not None and route.concavity.is_plain
        joint = self if event is ONE else Restricted(self, event, floats(0.0))
        for margin in route.margins(formula, event):
            log_mass = 0.0 if event is ONE else self.chances(event).log_true
            yield Source(joint, margin, self.log_total + log_mass, is_concave, otherwise)

    def marginal(self, name: str) -> Distribution:
        if name not in self._marginals:
            nested = partial(self._marginalised, name)
            self._marginals[name] = self.tabulated(Name(name), nested) or nested()
        return self._marginals[name]

    def _marginalised(self, name: str) -> Distribution:
        """The marginal of `name`: its axis, times the rest integrated over the other axes."""
        axis = self.axes[name]
        if self._is_product:
            if not np.all(axis.proper):
                raise ImproperPrior()
            return axis
        nested, others = self._nested, [other for other in self.axes if other != name]

        def over_others(x: Array, log_prior: Array, integrated: bool) -> Array:
            """The log integral over the other parameters at x; if not `integrated`, the peak."""
            cells = np.arange(prod(nested.shape)).reshape(nested.shape)
            u = nested.links[name].coordinate(x)
            u, cell, log_prior = np.broadcast_arrays(u, cells, log_prior)
            wanted, result = ~np.isnan(u) & (log_prior > -np.inf), np.full(u.shape, -np.inf)
            slices = Slices({name: u[wanted]}, cell[wanted], log_prior[wanted])
            result[wanted] = (nested.total if integrated else nested.profile)(others, slices)
            return np.where(np.isnan(u), np.nan, result)

        if isinstance(axis, Atoms):
            return tilt(axis, lambda _, x: over_others(x, floats(0.0), True)).posterior()

        def log_f(link: Link, u: Array, integrated: bool = True) -> Array:
            last = link.coordinate(link.inside(u))
            log_prior, rests = axis.link_logpdf(link, last), []

            def rest(x: Array) -> Array:
                rests.append(over_others(x, log_prior, integrated))
                return rests[-1]

            values = axis.link_logpdf(link, u) + link.log_along(rest, u)
            # A density that is negligible at the last double is too inexact to extrapolate.
            spent = (
                link.curved
                & (abs(u - last) > 1)
                & (log_prior + rests[0] < nested.summit.reshape(nested.shape) - 500)
            )
            return np.where(spent, -np.inf, values)

        probes, cuts = (
            list(nested.links[name].position(u.reshape(-1, *nested.shape)))
            for u in nested.marks(name, Slices.whole(nested.shape), False)
        )
        promise = LOOSEST if nested.dimensions > 1 else Numerical.promise
        found = Numerical(
            log_f,
            axis.support(),
            axis.ends(),
            [*nested.extents[name].bulk, *axis.bulk()],
            lambda link, u: log_f(link, u, False),
            nested.tolerance,
            promise,
            probes,
            cuts,
        )
        if self.known_total is None and not np.all(self.prior_is_proper):
            require(found.proper, IMPROPER_POSTERIOR, TooLittleData)
        return found

    def approximation(self, name: str, at_mle: bool) -> Distribution:
        """The normal approximation to `name` at the joint peak, from the inverse Hessian.

        The peak is the posterior's or, with `at_mle`, the likelihood's.
        """
        if any(isinstance(axis, Atoms) and len(axis.values) > 1 for axis in self.axes.values()):
            raise Unavailable("approx needs a density, not a table prior.")
        if len(self.names) < len(self.axes):
            raise Unavailable("approx is not defined where this prior has a point hypothesis.")
        free = {key: axis for key, axis in self.axes.items() if not isinstance(axis, Atoms)}
        if name not in free:
            raise Unavailable(f"approx needs a density, and {name} is fixed here.")

        def log_f(values: Sequence[Array]) -> Array:
            point = {**self._typical, **dict(zip(free, values, strict=True))}
            return (
                self._log_likelihood(point)
                if at_mle
                else self._log_rest(point)
                + sum(axis.logpdf(point[key]) for key, axis in free.items())
            )

        bulk = [self.marginal(key).bulk()[0] for key in free]
        limits = [axis.ends() if at_mle else axis.support() for axis in free.values()]
        peak = laplace(
            log_f, [centre for centre, _ in bulk], [width / 4 for _, width in bulk], limits
        )
        index = list(free).index(name)
        missing = np.where(peak.is_found, 0.0, np.nan)
        return Normal(
            peak.place[index] + missing, np.sqrt(peak.covariance[..., index, index]) + missing
        )
