"""Print the worst error of each kind of model that quadrature solves."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))
from asking import ask
from priorsweep import SpecError
from reference.sampled import MODELS

COUNTS = {"two_parameters": 20, "three_parameters": 5}


def errors(got, wanted, is_log):
    if isinstance(wanted, list | tuple):
        for pair in zip(got, wanted, strict=True):
            yield from errors(*pair, is_log)
    elif got != wanted:
        yield abs(got - float(wanted)) / (max(abs(float(wanted)), is_log) or 1)


for model in MODELS:
    count, worst, refused = COUNTS.get(model.__name__, 60), 0.0, set()
    for seed in range(count):
        spec, answers = model(np.random.default_rng([2, seed]))
        for formula, wanted in answers.items():
            try:
                got = ask(spec, formula)
            except SpecError:
                refused.add(seed)
                continue
            worst = max([worst, *errors(got, wanted, formula.startswith("log_"))])
    print(
        f"{model.__name__}: {count} models, {len(refused)} refused, worst error {worst:.0e}",
        flush=True,
    )
