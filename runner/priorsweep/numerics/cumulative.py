"""Both tails of an integral at any point, read from the panels that it has already used."""

import numpy as np
from numpy.polynomial import chebyshev

from priorsweep.arrays import Array, Index
from priorsweep.numerics.batches import ranks
from priorsweep.numerics.logs import EPSILON
from priorsweep.numerics.quadrature import Panels, chebyshev_rule, chebyshev_sum


class Cumulative:
    """The running integral of a positive integrand, from its evaluated `panels` in each cell.

    Whole panels are summed from each end. Within a panel, its Chebyshev series is integrated.
    """

    def __init__(self, panels: Panels, cells: int) -> None:
        middle = panels.centre + panels.scale * np.sinh((panels.start + panels.stop) / 2)
        self.panels = panels = panels[np.lexsort((middle, panels.cell))]
        self.top, total, _, error = panels.sums()
        self.rank = rank = ranks(panels.cell, cells)
        self.first = np.searchsorted(panels.cell, np.arange(cells))
        self.starts = np.full((rank.max(initial=0) + 1, cells), np.inf)
        self.starts[rank, panels.cell] = panels.centre + panels.scale * np.sinh(panels.start)
        terms = np.exp(panels.log_terms - np.where(self.top == -np.inf, 0.0, self.top))
        coefficients = np.einsum("kn,np->kp", chebyshev_rule(len(terms))[2], terms)
        self.antiderivative = chebyshev.chebint(coefficients, lbnd=-1)
        self.total = total
        # For the masses and for their errors: the sums over all earlier and all later panels.
        logs = np.full((2, len(self.starts) + 2, cells), -np.inf)
        logs[:, rank + 1, panels.cell] = self.top + np.log([total, error + 8 * EPSILON * total])
        self.below = np.logaddexp.accumulate(logs, axis=1)
        self.above = np.logaddexp.accumulate(logs[:, ::-1], axis=1)[:, ::-1]

    def tails(self, u: Array, cell: Index) -> tuple[Array, Array, Array]:
        """The logs of the masses below and above u in each `cell`, and of the lesser's error."""
        if not len(self.rank):
            return np.full(u.shape, np.nan), np.full(u.shape, np.nan), np.full(u.shape, -np.inf)
        rank = np.zeros(u.shape, dtype=np.intp)
        for power in range(len(self.starts).bit_length(), -1, -1):
            further = np.minimum(rank + 2**power, len(self.starts) - 1)
            rank = np.where(self.starts[further, cell] < u, further, rank)
        at, panels = np.minimum(self.first[cell] + rank, len(self.rank) - 1), self.panels
        t = np.arcsinh((u - panels.centre[at]) / panels.scale[at])
        x = np.clip(2 * (t - panels.start[at]) / (panels.stop - panels.start)[at] - 1, -1, 1)
        part = np.clip(chebyshev_sum(self.antiderivative, at, x), 0, self.total[at])
        below = np.logaddexp(self.below[0, rank, cell], self.top[at] + np.log(part))
        above = np.logaddexp(
            self.above[0, rank + 2, cell], self.top[at] + np.log(self.total[at] - part)
        )
        errors = self.below[1, rank + 1, cell], self.above[1, rank + 1, cell]
        return below, above, np.where(below < above, *errors)
