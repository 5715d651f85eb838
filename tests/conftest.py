import numpy as np
import pytest


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    """Infinities are ordinary values in log arithmetic; the runner silences numpy likewise."""
    with np.errstate(all="ignore"):
        yield
