"""Beliefs about several parameters of one likelihood."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import product
from math import prod

import numpy as np

from priorsweep.arrays import Array, Mask, Shape, floats
from priorsweep.caching import cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Chances, Distribution
from priorsweep.distributions.foreign import adopt
from priorsweep.distributions.mixture import components
from priorsweep.distributions.named import Normal
from priorsweep.distributions.numerical import Numerical
from priorsweep.errors import TooLittleData, Unavailable, require
from priorsweep.formulas.evaluate import evaluate_at
from priorsweep.formulas.tree import Node, call, names_in, operands
from priorsweep.model.belief import Belief, Likelihoods, Point, average
from priorsweep.model.family import Family
from priorsweep.model.guide import typical
from priorsweep.model.nested import PROMISE, Factor, Nested, Slices
from priorsweep.model.predictive import compound
from priorsweep.model.single import IMPROPER_PRIOR, restrict
from priorsweep.model.update import IMPROPER_POSTERIOR, tilt
from priorsweep.numerics.laplace import laplace
from priorsweep.numerics.line import Line
from priorsweep.numerics.logs import complementary


def by_parameter(region: Node) -> dict[str, Node]:
    """A box, as the region of each parameter that it limits."""
    sides: dict[str, Node] = {}
    for term in operands(region, "and"):
        (name,) = names_in(term)
        sides[name] = call("and", sides[name], term) if name in sides else term
    return sides


@dataclass(frozen=True, eq=False)
class Joint(Belief):
    """A prior for each axis. `dependence` is a further factor of the density, as a log."""

    axes: Mapping[str, Distribution]
    likelihood: Family | None = None
    dependence: Callable[[Point], Array] | None = None
    _marginals: dict[str, Distribution] = field(default_factory=dict, init=False)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.axes)

    @property
    def prior_is_proper(self) -> Mask:
        return np.asarray(reduce(np.logical_and, (axis.proper for axis in self.axes.values())))

    @property
    def _independent(self) -> bool:
        return self.dependence is None and (
            self.likelihood is None or not np.any(self.likelihood.informative)
        )

    def _log_likelihood(self, point: Point) -> Array:
        return (
            self.likelihood.log_likelihood(*(point[name] for name in self.axes))
            if self.likelihood
            else floats(0.0)
        )

    def _log_rest(self, point: Point) -> Array:
        return self._log_likelihood(point) + (self.dependence(point) if self.dependence else 0.0)

    @cached_property
    def _probe(self) -> Point:
        return {name: typical(axis) for name, axis in self.axes.items()}

    @cached_property
    def _nested(self) -> Nested:
        shapes = [axis.shape for axis in self.axes.values()]
        return Nested(
            self.axes,
            self._log_rest,
            np.broadcast_shapes(np.shape(self._log_rest(self._probe)), *shapes),
        )

    @cached_property
    def log_marginal(self) -> Array:
        if self._independent:
            return floats(0.0)
        dense = [name for name, axis in self.axes.items() if not isinstance(axis, Atoms)]
        for name in sorted(dense, key=lambda name: name not in self._marginals)[:1]:
            found = self.marginal(name)
            assert isinstance(found, Numerical)
            return found.log_total
        return self._nested.total(self.names, self._nested.everywhere())[0].reshape(
            self._nested.shape
        )

    def updated(self, likelihoods: Likelihoods) -> Belief:
        choices = [components(axis) for axis in self.axes.values()]
        return average(
            [
                (
                    floats(sum(w for w, _ in chosen)),
                    Joint(
                        dict(zip(self.axes, (part for _, part in chosen), strict=True)),
                        likelihoods.get(None),
                        self.dependence,
                    ),
                )
                for chosen in product(*choices)
            ]
        )

    def within(self, region: Node) -> tuple[Belief, Array]:
        cuts = {
            name: restrict(self.axes[name], side) for name, side in by_parameter(region).items()
        }
        axes = {**self.axes, **{name: axis for name, (axis, _) in cuts.items()}}
        return replace(self, axes=axes), floats(sum(mass for _, mass in cuts.values()))

    def marginal(self, name: str) -> Distribution:
        if name not in self._marginals:
            self._marginals[name] = self._marginalised(name)
        return self._marginals[name]

    def stated(self, name: str) -> Distribution:
        return self.axes[name]

    def _marginalised(self, name: str) -> Distribution:
        axis = self.axes[name]
        if self._independent:
            if not np.all(axis.proper):
                raise Unavailable(IMPROPER_PRIOR)
            return axis
        nested, others = self._nested, [other for other in self.axes if other != name]

        def over_others(x: Array, log_prior: Array, integrated: bool) -> Array:
            cells = np.arange(prod(nested.shape)).reshape(nested.shape)
            x, cell, log_prior = np.broadcast_arrays(x, cells, log_prior)
            wanted, result = ~np.isnan(x) & (log_prior > -np.inf), np.full(x.shape, -np.inf)
            slices = Slices({name: x[wanted]}, cell[wanted], log_prior[wanted])
            result[wanted] = (
                nested.total(others, slices)[0] if integrated else nested.profile(others, slices)
            )
            return np.where(np.isnan(x), np.nan, result)

        if isinstance(axis, Atoms):
            return tilt(axis, lambda _, x: over_others(x, floats(0.0), True)).posterior()

        def log_f(line: Line, u: Array, integrated: bool = True) -> Array:
            last = line.coordinate(line.inside(u))
            log_prior, rests = axis.line_logpdf(line, last), []

            def rest(x: Array) -> Array:
                rests.append(over_others(x, log_prior, integrated))
                return rests[-1]

            values = axis.line_logpdf(line, u) + line.log_along(rest, u)
            # What is negligible at the last double is too rough to be extended past it.
            spent = (
                line.curved
                & (abs(u - last) > 1)
                & (log_prior + rests[0] < nested.summit.reshape(nested.shape) - 500)
            )
            return np.where(spent, -np.inf, values)

        promise = PROMISE if nested.dimensions > 1 else Numerical.promise
        found = Numerical(
            log_f,
            axis.support(),
            axis.ends(),
            [nested.lump(name), *axis.bulk()],
            lambda line, u: log_f(line, u, False),
            nested.tolerance,
            promise,
        )
        if not np.all(self.prior_is_proper):
            require(found.proper, IMPROPER_POSTERIOR, TooLittleData)
        return found

    def _log_mean(self, factor: Factor, last: str) -> tuple[Array, Array]:
        """Integrating over `last` first leaves the outer integrands smooth across a jump in it."""
        if self._independent and not np.all(self.prior_is_proper):
            raise Unavailable(IMPROPER_PRIOR)
        shape: Shape = np.broadcast_shapes(self._nested.shape, np.shape(factor(self._probe)[0]))
        nested = self._nested if shape == self._nested.shape else replace(self._nested, shape=shape)
        log_size, sign = nested.total(
            sorted(self.axes, key=lambda name: name == last), nested.everywhere(), factor
        )
        return log_size.reshape(shape) - self.log_marginal, sign.reshape(shape)

    def _mean(self, f: Callable[[Point], Array], last: str) -> Array:
        log_size, sign = self._log_mean(lambda point: (np.log(abs(value := f(point))), value), last)
        return sign * np.exp(log_size)

    def expect(self, formula: Node) -> Array:
        return self._mean(lambda point: evaluate_at(formula, point), names_in(formula)[-1])

    def chances(self, event: Node) -> Chances:
        def log_chance(side: Node) -> Array:
            return self._log_mean(
                lambda point: (np.log(evaluate_at(side, point)), 1.0), names_in(event)[-1]
            )[0]

        return Chances(*complementary(log_chance(event), log_chance(call("not", event))))

    def predictive(self, future: Family) -> Distribution:
        def ordered(f: Callable[..., Array]) -> Callable[[Point], Array]:
            return lambda point: f(*(point[name] for name in self.axes))

        def log_mean_of(f: Callable[..., Array]) -> Array:
            return self._log_mean(lambda point: (ordered(f)(point), 1.0), self.names[0])[0]

        return compound(
            future,
            [self.marginal(name).bulk()[0] for name in self.axes],
            lambda f: self._mean(ordered(f), self.names[0]),
            lambda f: log_mean_of(lambda *point: f(*point)[0]),
            lambda x: log_mean_of(lambda *point: adopt(future.sampling(*point)).logpdf(x)),
        )

    def approximation(self, name: str, at_mle: bool) -> Distribution:
        """At the joint peak, with the variance from the whole Hessian."""
        if any(isinstance(axis, Atoms) and len(axis.values) > 1 for axis in self.axes.values()):
            raise Unavailable("approx needs a density, not a table prior.")
        free = {key: axis for key, axis in self.axes.items() if not isinstance(axis, Atoms)}
        if name not in free:
            raise Unavailable(f"approx needs a density, and {name} is fixed here.")

        def log_f(values: Sequence[Array]) -> Array:
            point = {**self._probe, **dict(zip(free, values, strict=True))}
            return (
                self._log_likelihood(point)
                if at_mle
                else self._log_rest(point)
                + sum(axis.logpdf(point[key]) for key, axis in free.items())
            )

        lumps = [self.marginal(key).bulk()[0] for key in free]
        limits = [axis.ends() if at_mle else axis.support() for axis in free.values()]
        peak = laplace(
            log_f, [centre for centre, _ in lumps], [width / 4 for _, width in lumps], limits
        )
        index = list(free).index(name)
        missing = np.where(peak.is_found, 0.0, np.nan)
        return Normal(
            peak.place[index] + missing, np.sqrt(peak.covariance[..., index, index]) + missing
        )
