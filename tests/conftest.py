import signal

import numpy as np
import pytest

# A shell's background job starts with Ctrl-C ignored, and the tests of Ctrl-C would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def quiet_arithmetic():
    """Infinities are ordinary values in log arithmetic; the runner silences numpy likewise."""
    with np.errstate(all="ignore"):
        yield
