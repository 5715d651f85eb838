"""Ask small specs for one number, or for their error."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

import priorsweep

ROOT = Path(__file__).parents[1]
COMMAND = str(Path(sys.executable).with_name("priorsweep"))
COIN = """
family = "beta-binomial"
data = { successes = 140, trials = 250 }
hypotheses = { fair = "theta == 0.5", biased.prior.beta = { a = "a", b = "a" } }
summaries.evidence = "bf(biased, fair)"
"""


def run(text, **options):
    return priorsweep.run(tomllib.loads(text) if isinstance(text, str) else text, **options)


def ask(spec, formula):
    """The value in the first row; for an interval, a list of its columns."""
    spec = tomllib.loads(spec) if isinstance(spec, str) else spec
    row = run({**spec, "summaries": {"answer": formula}}).table.row(0, named=True)
    values = [value for name, value in row.items() if name.startswith("answer")]
    return values if len(values) > 1 else values[0]


def expect(spec, formula, wanted, tolerance=1e-10):
    """`wanted` is a number, a list for an interval, None for null, or words of the error."""
    if isinstance(wanted, str):
        with pytest.raises(priorsweep.SpecError, match=wanted):
            ask(spec, formula)
    else:
        assert_close(ask(spec, formula), wanted, tolerance, formula.startswith("log_"))


def assert_close(got, wanted, tolerance, is_log=False):
    if wanted is None:
        assert got is None
    elif isinstance(wanted, list | tuple):
        assert len(got) == len(wanted)
        for one, other in zip(got, wanted, strict=True):
            assert_close(one, other, tolerance)
    else:
        floor = tolerance if is_log or wanted == 0 else 0
        assert got == pytest.approx(float(wanted), rel=tolerance, abs=floor)


def table_of(*groups):
    """Parametrise a test by (spec, {formula: wanted}) pairs."""
    cases = [(spec, *pair) for spec, answers in groups for pair in answers.items()]
    return pytest.mark.parametrize(("spec", "formula", "wanted"), cases, ids=[c[1] for c in cases])


def command(*arguments, **options):
    return subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
