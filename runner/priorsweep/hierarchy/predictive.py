"""The two-sided tail of a group's count, which asks for the probabilities of hundreds of counts.

Each is an integral. A sum of conjugate closed forms over some nodes of the hyperparameters is far
quicker, but accurate only near the counts that the nodes were chosen for. So sums search for the
counts that are no likelier than the one seen, and integrals confirm them and give their mass.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from math import prod
from typing import Any

import numpy as np

from priorsweep.arrays import Array, Numbers, floats, leading, shape_of, stacked
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.counts import Counts
from priorsweep.errors import Inexact
from priorsweep.hierarchy.lattice import TAIL, TOLERANCE, Lattice
from priorsweep.hierarchy.tail_means import Averaged, NodeByNode
from priorsweep.model.family import Family
from priorsweep.model.joint import Values
from priorsweep.model.one_parameter import OneParameter
from priorsweep.model.predictive import CompoundCounts
from priorsweep.model.update import is_conjugate, update
from priorsweep.numerics.batches import spend
from priorsweep.numerics.logs import SignedLog, log_sum

WIDTHS = (-2.0, -1.0, 0.0, 0.5, 1.0, 2.0, 3.5)
"""The counts at which the sum is checked, in widths from their centre."""
STRIDES = (3, 2, 1)  # the first of these that is accurate picks the nodes
LOG_LIGHT, LOG_RIVAL = float(np.log(1e-10)), float(np.log(1e-4))
"""A node is left out if its shares of the checked counts' probabilities are all below the first,
and its whole weight, over the probability of the count seen, is below the second."""
VALUES_AT_ONCE = 2**17


class ConjugateParameter(OneParameter):
    """One component of a group's parameter, which is conjugate given the hyperparameters."""

    def predictive(self, future: Family) -> Distribution:
        found, over = super().predictive(future), self.marginal(self.name)
        if not (isinstance(found, CompoundCounts) and isinstance(over, Averaged)):
            return found
        return _GroupCounts(**_fields_of(found), by_node=over.nodes)


@dataclass(frozen=True, eq=False)
class _Nodes:
    """Some values of the hyperparameters."""

    given: Callable[[Values], Distribution]
    """The parameter's distribution at them."""
    point: Values
    log_weights: Array
    """Their log weights, by node and cell."""

    def terms(self, future: Family, counts: Array) -> Iterator[Array]:
        """The log terms of a sum over the nodes, in blocks: weight times a count's probability."""
        shape = shape_of(counts, self.log_weights[0])
        size = VALUES_AT_ONCE // prod(shape) + 1
        for some in (slice(i, i + size) for i in range(0, len(self.log_weights), size)):
            spend(len(self.log_weights[some]) * prod(shape))
            given = self.given({name: leading(x[some], shape) for name, x in self.point.items()})
            logs = update(given, future.seen(counts), True).log_evidence()
            yield logs + leading(self.log_weights[some], shape)


@dataclass(frozen=True, eq=False)
class _SummedCounts(CompoundCounts):
    """A count's probabilities as sums. All counts share the nodes, so that equal ones tie."""

    nodes: _Nodes

    def logpmf(self, k: Array) -> Array:
        return log_sum(floats([log_sum(block) for block in self.nodes.terms(self.future, k)]))


@dataclass(frozen=True, eq=False)
class _GroupCounts(CompoundCounts):
    """The distribution of a group's count, whose sketch is a sum over the hyperparameters."""

    by_node: NodeByNode

    def sketch(self, x: Numbers) -> Counts:
        centre, width = self.bulk()[0]
        counts = [np.where(np.isnan(x), centre, x), *(centre + z * width for z in WIDTHS)]
        checked = np.clip(np.round(stacked(counts, self.shape)), *self.support())
        nodes = checked.shape[1:] == self.shape and _nodes_for(self.by_node, self.future, checked)
        return _SummedCounts(**_fields_of(self), nodes=nodes) if nodes else self


def _fields_of(counts: CompoundCounts) -> dict[str, Any]:
    return {each.name: getattr(counts, each.name) for each in fields(CompoundCounts)}


def _nodes_for(nodes: NodeByNode, future: Family, counts: Array) -> _Nodes | None:
    """Nodes that suffice for the probabilities of these counts; None if a lattice's do not.

    They include all that could make any other count nearly as likely as the first of these.
    """
    lattice, latest = nodes.new.lattice, []
    heaviest = lattice.log_weights.argmax()
    middle = {name: floats(x.flat[heaviest]) for name, x in lattice.nodes.items()}
    if not (np.all(future.informative) and is_conjugate(nodes.given(middle))):
        return None

    def at(lattice: Lattice) -> SignedLog:
        shares = nodes.log_shares(lattice)
        point = {name: x.ravel() for name, x in lattice.nodes.items()}
        every = _Nodes(nodes.given, point, shares.reshape(-1, *shares.shape[2:]))
        logs = np.concatenate(list(every.terms(future, counts)))
        latest.append(logs.reshape(*shares.shape[:2], *logs.shape[1:]))
        return latest[-1], 1.0

    try:
        lattice, (wanted, _) = lattice.mean(at, exists=True, least=TAIL * TOLERANCE)
    except Inexact:
        return None
    parts = (latest[-1] - wanted).reshape(*lattice.log_weights.shape, -1)
    is_heavy = parts.max(axis=-1) + lattice.log_weights > LOG_LIGHT
    shares = nodes.log_shares(lattice)
    most = (shares[:, :, None] - wanted[:1]).reshape(*is_heavy.shape, -1).max(axis=-1)
    is_heavy |= most + lattice.log_weights > LOG_RIVAL
    for stride in STRIDES:
        inner, outer = (1 if axis.is_table else stride for axis in (lattice.inner, lattice.outer))
        some = np.zeros_like(is_heavy)
        some[::inner, ::outer] = is_heavy[::inner, ::outer]
        logs = lattice.log_weights[some] + np.log(inner * outer)
        if np.all(abs(log_sum(parts[some] + logs[:, None])) < TOLERANCE / 10):
            point = {name: x[some] for name, x in lattice.nodes.items()}
            return _Nodes(nodes.given, point, shares[some] + leading(logs, shares.shape[2:]))
    return None
