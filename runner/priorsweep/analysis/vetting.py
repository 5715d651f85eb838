"""A plugin's family must not pass off NaN, or one number for many cells, as a result."""

from typing import Any

import numpy as np

from priorsweep.arrays import Shape, shape_of, stacked
from priorsweep.distributions.atoms import Atoms
from priorsweep.errors import SpecError, require
from priorsweep.model.arms import Arms
from priorsweep.model.belief import Belief
from priorsweep.model.guide import typical
from priorsweep.model.single import Single
from priorsweep.model.update import is_conjugate
from priorsweep.registry import Origin


def vet(belief: Belief, origin: Origin) -> None:
    for _, leaf in belief.weighted():
        if isinstance(leaf, Arms):
            for arm in leaf.arms.values():
                vet(arm, origin)
        elif isinstance(leaf, Single) and any(np.any(d.informative) for d in leaf.likelihoods):
            _vet_single(leaf, origin)


def _vet_single(belief: Single, origin: Origin) -> None:
    data = belief.likelihoods[0]
    remedy = f"Run: priorsweep plugin check {data.name}"
    seen = shape_of(
        *(getattr(data, getattr(data, role, data.size)) for role in ("outcome", "size"))
    )
    cells = np.broadcast_shapes(seen, belief.prior.shape)
    inputs = (
        value
        for one in belief.likelihoods
        for value in (*one.statistics().values(), *one.model.values())
    )
    widest = shape_of(*inputs)

    def inspect(method: str, result: Any, shape: Shape) -> None:
        if np.size(result) < np.prod(shape) or np.ndim(result) > max(len(shape), len(widest)):
            raise SpecError(
                f"{origin} gave the wrong shape from {method}: {np.shape(result)}, not {shape}. "
                f"{remedy}",
                ("family",),
            )
        require(~np.isnan(result), f"{origin} gave NaN from {method}. {remedy}.")

    x = typical(belief.prior)
    if not isinstance(belief.prior, Atoms):
        x = stacked([x, x], cells)
    inspect("log_likelihood", data.log_likelihood(x), np.broadcast_shapes(x.shape, seen))
    if belief.conjugate and is_conjugate(belief.prior):
        inspect("update", sum(belief.marginal(belief.name).bulk()[0]), cells)
        inspect("log_evidence", belief.log_marginal, cells)
