"""A normal approximation that tells nested quadrature where to look. It need not be good."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from priorsweep.arrays import Array, Index, Shape
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution, limits_on, on_link, typical
from priorsweep.model.joint import Values
from priorsweep.numerics.bulk import FlatBulk
from priorsweep.numerics.laplace import laplace


class LaplaceBulk:
    """In the coordinates of each axis's link, for flattened cells."""

    def __init__(
        self, axes: Mapping[str, Distribution], log_rest: Callable[[Values], Array], shape: Shape
    ) -> None:
        dense = {name: axis for name, axis in axes.items() if not isinstance(axis, Atoms)}
        fixed = {name: typical(axis) for name, axis in axes.items() if name not in dense}

        def log_f(coordinates: Sequence[Array]) -> Array:
            pairs = list(zip(dense.items(), coordinates, strict=True))
            point = fixed | {name: axis.link.inside(u) for (name, axis), u in pairs}
            return (
                log_rest(point)
                + sum(axis.link_logpdf(axis.link, u) for (_, axis), u in pairs)
                + np.zeros(shape)
            )

        limits = [limits_on(axis.link, *axis.support()) for axis in dense.values()]
        starts, widths = [], []
        for axis, (low, high) in zip(dense.values(), limits, strict=True):
            centre, scale = on_link(axis.link, *axis.bulk()[0])
            margin = np.minimum(scale, (high - low) / 4)
            starts.append(np.clip(centre, low + margin, high - margin))
            widths.append(margin)
        peak = laplace(log_f, starts, widths, limits, precision=0.01)
        self.names = list(dense)
        self.centre = peak.place.reshape(len(dense), -1)
        self.covariance = peak.covariance.reshape(-1, len(dense), len(dense))

    def expects(
        self, name: str, given: Mapping[str, Array], cell: Index, otherwise: FlatBulk
    ) -> FlatBulk:
        """The conditional mean and sd, given other coordinates."""
        i, known = self.names.index(name), [self.names.index(other) for other in given]
        covariance = np.nan_to_num(self.covariance, posinf=0.0, neginf=0.0)
        centre, variance = self.centre[i, cell], covariance[:, i, i]
        if known:
            sd = np.sqrt(np.einsum("cii->ci", covariance)[:, known])
            correlation = np.nan_to_num(
                covariance[:, known][:, :, known] / sd[:, :, None] / sd[:, None],
                posinf=0.0,
                neginf=0.0,
            )
            slopes = (
                np.einsum("cj,cjk->ck", covariance[:, i, known] / sd, np.linalg.pinv(correlation))
                / sd
            )
            variance = variance - np.sum(slopes * covariance[:, i, known], axis=1)
            centre = centre + sum(
                slopes[cell, k] * (u - self.centre[known[k], cell])
                for k, u in enumerate(given.values())
            )
        scale = np.sqrt(variance)[cell]
        usable = np.isfinite(centre) & (scale > 0)
        return FlatBulk(
            np.where(usable, centre, otherwise.centre[:1]),
            np.where(usable, scale, otherwise.scale[:1]),
        )
