"""What is believed about the parameters, before or after data, and weighted sets of beliefs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from priorsweep.arrays import Array, Mask, floats, pick, stacked
from priorsweep.caching import cached_property
from priorsweep.distributions.base import Chances, Distribution
from priorsweep.distributions.mixture import mix, mixed_chances, weighted_log_sum, weighted_mean
from priorsweep.errors import Unavailable, require
from priorsweep.formulas.tree import Node
from priorsweep.model.family import Family
from priorsweep.numerics.logs import EPSILON

Likelihoods = Mapping[str | None, Family]
"""By arm; a spec without arms has one, under None."""

Point = Mapping[str, Array]


class Belief(ABC):
    """Formulas and conditions arrive bound: their only names are parameters."""

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def prior_is_proper(self) -> Mask | bool: ...

    @property
    @abstractmethod
    def log_marginal(self) -> Array:
        """Under an improper prior it has an arbitrary constant."""

    @abstractmethod
    def updated(self, likelihoods: Likelihoods) -> "Belief":
        """The posterior of this prior."""

    @abstractmethod
    def within(self, region: Node) -> tuple["Belief", Array]:
        """This prior cut to a region, and the log mass that it had there; 0 for a point."""

    @abstractmethod
    def marginal(self, name: str) -> Distribution: ...

    @abstractmethod
    def stated(self, name: str) -> Distribution:
        """A parameter's prior, even if it is improper."""

    @property
    def may_be_refuted(self) -> bool:
        """Whether data can be impossible under it. A density on a named likelihood allows all."""
        return False

    def predictive(self, future: Family) -> Distribution:
        raise Unavailable("future data are not defined for arms. Analyse one arm alone.")

    def distribution_of(self, formula: Node) -> Distribution:
        raise Unavailable("a formula of several parameters has only mean, sd, var and prob.")

    def expect(self, formula: Node) -> Array:
        """The mean of a formula of several parameters."""
        raise NotImplementedError

    def variance(self, formula: Node) -> Array | None:
        """That of a formula of several parameters, where there is a short cut."""
        return None

    def chances(self, event: Node) -> Chances:
        """The probability of an event in several parameters."""
        raise NotImplementedError

    def approximation(self, name: str, at_mle: bool) -> Distribution | None:
        """The normal approximation, where the marginal's own is not it."""
        return None

    def weighted(self) -> list[tuple[Array, "Belief"]]:
        """The components, with their log weights before the data."""
        return [(floats(0.0), self)]

    def anchor(self) -> Array | None:
        """A value of the one parameter at which the posterior is high."""
        return None

    def evidence_over(self, x: Array) -> tuple[Array, Array] | None:
        """log_marginal - log_likelihood(x), and the size of the terms that cancelled in it."""
        return None

    is_point = False


def average(parts: Sequence[tuple[Array, Belief]]) -> Belief:
    flat = [
        (weighted_log_sum([(w, share)]), leaf)
        for w, part in parts
        for share, leaf in part.weighted()
    ]
    return flat[0][1] if len(flat) == 1 and np.all(flat[0][0] == 0) else Averaged(flat)


@dataclass(frozen=True, eq=False)
class Averaged(Belief):
    """A mixture prior and a set of hypotheses are the same thing."""

    parts: Sequence[tuple[Array, Belief]]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(
            name for name in self.parts[0][1].names if all(name in p.names for _, p in self.parts)
        )

    @property
    def prior_is_proper(self) -> Mask:
        return np.asarray(
            reduce(np.logical_and, ((w == -np.inf) | p.prior_is_proper for w, p in self.parts))
        )

    @cached_property
    def log_marginal(self) -> Array:
        return weighted_log_sum((w, part.log_marginal) for w, part in self.parts)

    def weighted(self) -> list[tuple[Array, Belief]]:
        return list(self.parts)

    @cached_property
    def _after(self) -> list[tuple[Array, Belief]]:
        leaves = [part for _, part in self.parts]
        weights = posterior_weights([w for w, _ in self.parts], leaves)
        kept = [
            (w, leaf) for w, leaf in zip(weights, leaves, strict=True) if not np.all(w == -np.inf)
        ]
        return kept or [(floats(np.nan), leaves[0])]

    def updated(self, likelihoods: Likelihoods) -> Belief:
        return average([(w, part.updated(likelihoods)) for w, part in self.parts])

    def within(self, region: Node) -> tuple[Belief, Array]:
        pieces = [(w, *part.within(region)) for w, part in self.parts]
        total = weighted_log_sum((w, mass) for w, _, mass in pieces)
        return average([(w + mass - total, part) for w, part, mass in pieces]), total

    def _mixed(self, of: Callable[[Belief], Distribution]) -> Distribution:
        return mix((w, of(part)) for w, part in self._after)

    def marginal(self, name: str) -> Distribution:
        return self._mixed(lambda part: part.marginal(name))

    def stated(self, name: str) -> Distribution:
        return mix((w, part.stated(name)) for w, part in self.parts)

    @property
    def may_be_refuted(self) -> bool:
        return all(part.may_be_refuted for _, part in self.parts)

    def predictive(self, future: Family) -> Distribution:
        return self._mixed(lambda part: part.predictive(future))

    def distribution_of(self, formula: Node) -> Distribution:
        return self._mixed(lambda part: part.distribution_of(formula))

    def expect(self, formula: Node) -> Array:
        return weighted_mean((w, part.expect(formula)) for w, part in self._after)

    def chances(self, event: Node) -> Chances:
        return mixed_chances((w, part.chances(event)) for w, part in self._after)

    def approximation(self, name: str, at_mle: bool) -> Distribution | None:
        first = self.parts[0][1].approximation(name, at_mle)
        if first is not None and not at_mle:
            raise Unavailable(
                "approx of a mixture of several parameters is not defined. Add given=."
            )
        return first


def posterior_weights(log_priors: Sequence[Array], beliefs: Sequence[Belief]) -> list[Array]:
    terms = [
        weighted_log_sum([pair])
        for pair in zip(log_priors, relative_evidence(beliefs), strict=True)
    ]
    top = reduce(np.maximum, terms)
    total = reduce(np.logaddexp, (term - top for term in terms))
    return [term - top - total for term in terms]


def relative_evidence(beliefs: Sequence[Belief]) -> list[Array]:
    """Log marginal likelihoods, less any constant that keeps the digits of their differences.

    Two hypotheses that the data contradict alike may both lie at -1e10 and differ by 1. Measured
    from the likelihood at a point near both, each is prior / posterior there, and stays small.
    """
    leaves = [part for belief in beliefs for part in belief.weighted()]
    logs = [leaf.log_marginal for _, leaf in leaves]
    if len(leaves) > 1 and np.any(reduce(np.maximum, logs) < -1e4):
        logs = list(_without_cancellation(leaves, logs))
    if len(leaves) == len(beliefs) and not any(np.any(w) for w, _ in leaves):
        return logs
    remaining = iter(logs)
    return [
        weighted_log_sum([(w, next(remaining)) for w, _ in belief.weighted()]) for belief in beliefs
    ]


def _without_cancellation(leaves: Sequence[tuple[Array, Belief]], direct: Sequence[Array]) -> Array:
    logs = stacked(
        [np.where(w == -np.inf, -np.inf, log) for (w, _), log in zip(leaves, direct, strict=True)]
    )
    best = np.argmax(logs, axis=0)

    def error(values: Array, sizes: Array) -> Array:
        relative = (
            EPSILON * (sizes + pick(sizes, best)) / np.maximum(abs(values - pick(values, best)), 1)
        )
        others = np.isfinite(logs) & (np.arange(len(logs)).reshape(-1, *(1,) * best.ndim) != best)
        return floats(np.max(np.where(others, np.nan_to_num(relative, nan=np.inf), 0.0), axis=0))

    chosen, least = logs, error(logs, abs(logs))
    for _, candidate in sorted(leaves, key=lambda leaf: not leaf[1].is_point):
        if np.all(least < 1e-12) or (x := candidate.anchor()) is None:
            break
        pairs = [leaf.evidence_over(x) for _, leaf in leaves]
        if any(pair is None for pair in pairs):
            break
        values, sizes = (stacked([pair[i] for pair in pairs if pair], best.shape) for i in (0, 1))
        values = np.where(np.isfinite(logs), values, logs)
        better = error(values, sizes) < least
        chosen, least = np.where(better, values, chosen), np.minimum(error(values, sizes), least)
    require(
        least < 1e-8,
        "the marginal likelihoods are so small (e^{log}) that rounding would decide their ratio. "
        "The data contradict every hypothesis compared: add one that fits them.",
        log=np.round(pick(logs, best)),
    )
    return chosen
