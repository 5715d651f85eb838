"""The trapezoid rule's estimate of its own error."""

import numpy as np
from scipy import special

from priorsweep.numerics.trapezoid import TOLERANCE, relative_error


def test_no_place_of_an_unresolved_edge_passes_for_accurate():
    """A normal density times a normal CDF, as with a count of 0 under a wide prior."""
    step, edges, sharpness = 0.3, np.linspace(-2, 2, 40_001), 0.05
    z = step * np.arange(-30, 31)[:, None]
    logs = special.log_ndtr((edges - z) / sharpness) - z * z / 2
    found = step * np.exp(logs).sum(axis=0) / np.sqrt(2 * np.pi)
    errors = abs(found / special.ndtr(edges / np.hypot(1, sharpness)) - 1)
    assert np.median(errors) > 1e-3
    assert not np.any((relative_error(logs) < TOLERANCE) & (errors > 1e-6))
