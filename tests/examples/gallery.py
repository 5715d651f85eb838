"""What the tests of the specs in specs/ share.

Each spec has a test of its name in this folder. The expected values are worked out from the
model's definition with scipy or mpmath, or are published; none comes from priorsweep.
"""

import csv

import numpy as np
import pytest
from scipy import optimize, special

from asking import ROOT

GALLERY = {path.stem: path for path in (ROOT / "specs").glob("*.*ml")}
NODES, WEIGHTS = special.roots_legendre(200)


def close(wanted, rel=1e-9):
    return pytest.approx(np.asarray(wanted, dtype=float), rel=rel, abs=0)


def assert_columns(results, **wanted):
    """Each has a value for every row. A pair, as a tuple, stands for NAME_low and NAME_high."""
    for name, values in wanted.items():
        if isinstance(values, tuple):
            assert_columns(results, **{f"{name}_low": values[0], f"{name}_high": values[1]})
        else:
            assert results.table[name].to_numpy() == close(np.atleast_1d(values)), name


def tipping_points(results, check):
    return np.array([point.value for point in results.checks[check].tipping_points])


def root(f, low, high):
    return optimize.brentq(f, low, high, xtol=1e-14)


def gauss_rule(low, high):
    """The nodes and weights of a Gauss-Legendre rule."""
    half = (high - low) / 2
    return low + half * (NODES + 1), half * WEIGHTS


def rows_of(name):
    return list(csv.DictReader((ROOT / "specs/data" / name).read_text().splitlines()))


def numbers_of(name, *columns):
    return np.array([[float(row[column]) for row in rows_of(name)] for column in columns])
