"""The probability of a group's count, as a sum over the hyperparameters of conjugate closed forms.

A two-sided tail asks for hundreds of counts, each of which would otherwise be an integral.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import partial
from math import prod

import numpy as np

from priorsweep.arrays import Array, floats, leading, shape_of, stacked
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.counts import FEW
from priorsweep.errors import Inexact
from priorsweep.hierarchy.lattice import TAIL, TOLERANCE, Lattice
from priorsweep.hierarchy.tail_means import Averaged, NodeByNode
from priorsweep.model.family import Family
from priorsweep.model.joint import Values
from priorsweep.model.one_parameter import OneParameter
from priorsweep.model.predictive import CompoundCounts
from priorsweep.model.update import is_conjugate, update
from priorsweep.numerics.batches import spend
from priorsweep.numerics.logs import SignedLog, complementary, log_sum

WIDTHS = (-2.0, -1.0, 0.0, 0.5, 1.0, 2.0, 3.5)
"""The counts at which the sum is checked, in widths from their centre."""
STRIDES = (3, 2, 1)  # the first of these that is accurate picks the nodes
LOG_LIGHT = float(np.log(1e-12))  # a node that adds less to each checked count is left out
VALUES_AT_ONCE = 2**17
MOST_TERMS = 20_000  # outcomes times nodes, in a cell whose outcomes are all listed


class ConjugateParameter(OneParameter):
    """One component of a group's parameter, which is conjugate given the hyperparameters."""

    def predictive(self, future: Family) -> Distribution:
        found, over = super().predictive(future), self.marginal(self.name)
        if not (isinstance(found, CompoundCounts) and isinstance(over, Averaged)):
            return found
        (centre, width), own = found.bulk()[0], floats(getattr(future, future.outcome))
        counts = stacked([*(centre + z * width for z in WIDTHS), own], found.shape)
        counts = np.clip(np.round(np.where(np.isnan(counts), centre, counts)), *found.support())
        if not (nodes := _nodes_for(over.nodes, future, counts)):
            return found
        others = {each.name: getattr(found, each.name) for each in fields(found)}
        return _SummedCounts(**others, nodes=nodes)


@dataclass(frozen=True, eq=False)
class _Nodes:
    """Some values of the hyperparameters."""

    given: Callable[[Values], Distribution]
    """The parameter's distribution at them."""
    point: Values
    log_weights: Array
    """Their log weights, by node and cell."""

    def terms(self, log_f: Callable[[Distribution], Array], counts: Array) -> Iterator[Array]:
        """In blocks of nodes, their log weights plus a function of the parameter's distribution."""
        shape = shape_of(counts, self.log_weights[0])
        size = VALUES_AT_ONCE // prod(shape) + 1
        for some in (slice(i, i + size) for i in range(0, len(self.log_weights), size)):
            spend(len(self.log_weights[some]) * prod(shape))
            given = self.given({name: leading(x[some], shape) for name, x in self.point.items()})
            yield log_f(given) + leading(self.log_weights[some], shape)


@dataclass(frozen=True, eq=False)
class _SummedCounts(CompoundCounts):
    """A count's distribution. All counts share the nodes, so that equal probabilities tie."""

    nodes: _Nodes

    @property
    def _most_listed(self) -> float:
        return min(FEW, MOST_TERMS / len(self.nodes.log_weights))

    def logpmf(self, k: Array) -> Array:
        blocks = self.nodes.terms(partial(_log_evidence, self.future, k), k)
        return log_sum(floats([log_sum(block) for block in blocks]))

    def count_tails(self, k: Array) -> tuple[Array, Array]:
        """Tails of a bounded count have no closed form, and are quicker by one integral."""
        if np.any(np.isfinite(self.support()[1])):
            return super().count_tails(k)

        def log_tails(given: Distribution) -> Array:
            return floats(OneParameter("", given, True).predictive(self.future).log_tails(k))

        blocks = [log_sum(block.swapaxes(0, 1)) for block in self.nodes.terms(log_tails, k)]
        return complementary(*log_sum(floats(blocks)))


def _log_evidence(future: Family, counts: Array, given: Distribution) -> Array:
    return update(given, future.seen(counts), True).log_evidence()


def _nodes_for(nodes: NodeByNode, future: Family, counts: Array) -> _Nodes | None:
    """Nodes that suffice for the probabilities of these counts; None if a lattice's do not."""
    lattice, latest = nodes.new.lattice, []
    heaviest = lattice.log_weights.argmax()
    middle = {name: floats(x.flat[heaviest]) for name, x in lattice.nodes.items()}
    if not (np.all(future.informative) and is_conjugate(nodes.given(middle))):
        return None

    def at(lattice: Lattice) -> SignedLog:
        shares = nodes.log_shares(lattice)
        point = {name: x.ravel() for name, x in lattice.nodes.items()}
        every = _Nodes(nodes.given, point, shares.reshape(-1, *shares.shape[2:]))
        logs = np.concatenate(list(every.terms(partial(_log_evidence, future, counts), counts)))
        latest.append(logs.reshape(*shares.shape[:2], *logs.shape[1:]))
        return latest[-1], 1.0

    try:
        lattice, (wanted, _) = lattice.mean(at, exists=True, least=TAIL * TOLERANCE)
    except Inexact:
        return None
    parts = (latest[-1] - wanted).reshape(*lattice.log_weights.shape, -1)
    is_heavy = parts.max(axis=-1) + lattice.log_weights > LOG_LIGHT
    for stride in STRIDES:
        inner, outer = (1 if axis.is_table else stride for axis in (lattice.inner, lattice.outer))
        some = np.zeros_like(is_heavy)
        some[::inner, ::outer] = is_heavy[::inner, ::outer]
        logs = lattice.log_weights[some] + np.log(inner * outer)
        if np.all(abs(log_sum(parts[some] + logs[:, None])) < TOLERANCE / 10):
            shares = nodes.log_shares(lattice)[some]
            point = {name: x[some] for name, x in lattice.nodes.items()}
            return _Nodes(nodes.given, point, shares + leading(logs, shares.shape[1:]))
    return None
