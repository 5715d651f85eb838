"""Words for the size of a Bayes factor, after Kass and Raftery (1995)."""

import numpy as np

from priorsweep.arrays import Index, Numbers

GRADES = {"weak": 1.0, "positive": 3.0, "strong": 20.0, "very strong": 150.0}
"""Each word, and the factor from which it applies."""


def grade_of(log_bf: Numbers) -> Index:
    """The place in GRADES, whichever side is favoured. Rounding does not cost a grade."""
    return np.asarray(np.searchsorted(np.log(list(GRADES.values())), np.abs(log_bf) + 1e-13) - 1)
