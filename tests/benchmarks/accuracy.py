"""Print each kernel's worst error against mpmath and its time per cell, then the speed targets.

    python tests/benchmarks/accuracy.py [FOLDER]

FOLDER holds a sample from tests/reference/make_kernels.py; the default is the frozen one.
"""

import sys
import time
import timeit
from pathlib import Path

import numpy as np
from scipy import special, stats

from priorsweep.numerics import beta, counts, student

sys.path.insert(0, str(Path(__file__).parents[1]))
from reference.kernel_cases import FROZEN, KERNELS

CELLS = 32768


def microseconds(work, cells=CELLS, repeat=3):
    return min(timeit.repeat(work, timer=time.process_time, number=1, repeat=repeat)) / cells * 1e6


def print_errors(folder):
    print(f"{'kernel':32}{'rows':>6}{'worst error':>13}{'us a cell':>11}{'us a call':>11}")
    for kernel in KERNELS:
        arguments, exact = kernel.load(folder)
        worst = kernel.errors(arguments, exact).max()
        many = [np.resize(column, CELLS) for column in arguments]
        calls = 2 if kernel.name.endswith("quantile") else 1  # once for each side
        per_cell = microseconds(lambda k=kernel, many=many: k(*many), CELLS * calls)
        per_call = np.median(
            [microseconds(lambda k=kernel, row=row: k(*row), calls) for row in arguments.T[:21]]
        )
        print(f"{kernel.name:32}{exact.shape[1]:6}{worst:13.0e}{per_cell:11.2f}{per_call:11.0f}")


def print_sweeps():
    strength = np.geomspace(0.1, 1e4, CELLS)
    a, b, scale = 140 + strength, 110 + strength, np.geomspace(0.1, 100, CELLS)
    sweeps = {
        "counts.beta_binomial_logpmf": lambda: counts.beta_binomial_logpmf(
            140, 250, strength, strength
        ),
        "  two scipy betaln": lambda: (
            special.betaln(140 + strength, 110 + strength) - special.betaln(strength, strength)
        ),
        "two beta.quantile": lambda: [beta.quantile(p, a, b) for p in (0.025, 0.975)],
        "  two scipy beta.ppf": lambda: [stats.beta.ppf(p, a, b) for p in (0.025, 0.975)],
        "beta.hpd": lambda: beta.hpd(0.95, a, b),
        "student.scale_mixture_logpdf": lambda: student.scale_mixture_logpdf(2.5, 49, scale, 1),
        "student.noncentral_logpdf": lambda: student.noncentral_logpdf(2.5, 49, scale),
    }
    print(f"\n{f'sweep of {CELLS} priors':32}{'us a cell':>11}")
    for name, work in sweeps.items():
        print(f"{name:32}{microseconds(work, repeat=15):11.3f}")


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        print_errors(Path(sys.argv[1]) if len(sys.argv) > 1 else FROZEN)
        print_sweeps()
