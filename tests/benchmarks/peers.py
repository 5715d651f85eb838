"""The hand-written scripts that priorsweep is timed against. Run one as: peers.py NAME [PATH]."""

import sys


def grid(heads, strengths):
    import numpy as np

    a = np.geomspace(0.1, 10000, strengths)
    return np.repeat(np.arange(100, 100 + heads), strengths), np.tile(a, heads)


def coin(path):
    import numpy as np
    import polars as pl
    from scipy.special import betaln

    heads, a = grid(100, 100_000)
    log_bf = betaln(a + heads, a + 250 - heads) - betaln(a, a) + 250 * np.log(2)
    table = pl.DataFrame({"heads": heads, "a": a, "log_bf": log_bf})
    table.write_parquet(path, compression="lz4", statistics=False)


def interval(path, strengths="10000"):
    import polars as pl
    from scipy.stats import beta

    heads, a = grid(100, int(strengths))
    first, second = a + heads, a + 250 - heads
    ends = {"ci_low": beta.ppf(0.025, first, second), "ci_high": beta.ppf(0.975, first, second)}
    table = pl.DataFrame({"heads": heads, "a": a, "mean": first / (first + second), **ends})
    table.write_parquet(path, compression="lz4", statistics=False)


def group_by(source, path):
    import polars as pl

    rows = pl.scan_csv(source) if source.endswith(".csv") else pl.scan_parquet(source)
    totals = rows.group_by("ward", maintain_order=True).agg(pl.col("events", "days").sum())
    totals.collect().write_parquet(path)


def make_rows(path, count):
    import numpy as np
    import polars as pl

    random, size = np.random.default_rng(1), 10_000_000
    days = random.uniform(1, 100, size).round(1)
    labels = pl.Series("ward", [f"ward {number}" for number in range(10_000)])
    ward = labels.gather(random.integers(0, 10_000, size))
    rows = pl.DataFrame({"ward": ward, "events": random.poisson(days / 20), "days": days})
    rows = pl.concat([rows.lazy()] * (int(float(count)) // size))
    rows.sink_csv(path) if path.endswith(".csv") else rows.sink_parquet(path)


def pingouin(kind):
    """Prints the seconds for one call, and the Bayes factor at the last prior tried."""
    import time

    import numpy as np
    import pingouin as pg

    calls = {
        "binom": lambda a: pg.bayesfactor_binom(199, 250, a=a, b=a),
        "ttest": lambda r: pg.bayesfactor_ttest(2.3, 24, paired=True, r=r),
    }
    priors = np.geomspace(0.1, 10000 if kind == "binom" else 2, 5000).tolist()
    start = time.perf_counter()
    factors = [calls[kind](prior) for prior in priors]
    print((time.perf_counter() - start) / len(priors), factors[-1])


def draws():
    """Prints the seconds for one estimate of P(a > b) from 100,000 draws an arm, and its value."""
    import time

    import numpy as np

    random, start = np.random.default_rng(1), time.perf_counter()
    for _ in range(100):
        chance = np.mean(random.beta(71, 931, 100_000) > random.beta(53, 949, 100_000))
    print((time.perf_counter() - start) / 100, chance)


def imports():
    import importlib

    for name in ("numpy", "scipy.special", "polars", "pydantic", "jinja2", "matplotlib.figure"):
        importlib.import_module(name)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
