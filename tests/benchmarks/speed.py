"""Time whole processes beside their peers, and compare the answers. Name rows to run only those."""

import math
import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

HERE = Path(__file__).resolve().parent
PRIORSWEEP = str(Path(sys.executable).with_name("priorsweep"))
PEER = [sys.executable, str(HERE / "peers.py")]
REPEATS = 5
# Users have cached bytecode.
ENVIRONMENT = {
    name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"
}

COIN = """
family = "beta-binomial"
data = {{ successes = "heads", trials = 250 }}
prior.beta = {{ a = "a", b = "a" }}
{hypotheses}
sweep.heads = {{ from = 100, to = 199, step = 1 }}
sweep.a = {{ from = 0.1, to = 10000, points = {points}, scale = "log" }}
summaries = {{ {summaries} }}
"""
T_TEST = """
family = "t-test"
data = { t = 2.3, n = 24 }
hypotheses = { none = "theta == 0", some.prior.cauchy = { location = 0, scale = "r" } }
sweep.r = { from = 0.1, to = 2, points = 1000000, scale = "log" }
summaries.log_bf = "log_bf(some, none)"
"""
ARMS = """
family = "beta-binomial"
prior.beta = {{ a = "k", b = "k" }}
arms.a.data = {{ successes = 70, trials = 1000 }}
arms.b.data = {{ successes = 52, trials = 1000 }}
sweep.k = {strengths}
summaries.answer = "{formula}"
"""
REGIONS = """
family = "beta-binomial"
prior = "flat"
data = { successes = 14, trials = 25 }
[hypotheses]
"""
WARDS = """
family = "gamma-poisson"
prior.gamma = {{ shape = 1, rate = 1 }}
data = {{ file = "{file}", columns = {{ events = "events", exposure = "days" }}, by = ["ward"] }}
summaries.mean = "mean(theta)"
"""


def once(command):
    """Seconds, and the peak memory in MB."""
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=ENVIRONMENT)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def race(*commands, repeats=REPEATS):
    """Each command's best time and its memory. They take turns, so that all meet the same load."""
    rounds = [[once(command) for command in commands] for _ in range(repeats)]
    return [min(runs) for runs in zip(*rounds, strict=True)]


def spec(name, text):
    Path(f"{name}.toml").write_text(text)
    return [PRIORSWEEP, "run", f"{name}.toml", "--report", "none"]


def coin(name, points, summaries=None):
    hypotheses = "" if summaries else 'hypotheses = { fair = "theta == 0.5", biased = {} }'
    summaries = summaries or 'log_bf = "log_bf(biased, fair)"'
    return spec(name, COIN.format(points=points, summaries=summaries, hypotheses=hypotheses))


def query(expression, *paths):
    """In a process of its own, which keeps this one's memory out of the measurements."""
    code = f"import polars as pl; t = [pl.read_parquet(p) for p in {paths}]; print({expression})"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def gap(column, ours, theirs):
    return query(
        f"(t[0]['{column}'] - t[1]['{column}']).abs().max()",
        f"results/{ours}/table.parquet",
        theirs,
    )


def pingouin(kind, ours):
    seconds, factor = map(float, subprocess.check_output([*PEER, "pingouin", kind]).split())
    return seconds, abs(
        math.log(factor) - query("t[0]['log_bf'][-1]", f"results/{ours}/table.parquet")
    )


def row(work, ours, theirs, target, note="", faster=False):
    ratio = theirs / ours if faster else ours / theirs
    met = ratio >= target if faster else ratio <= target
    unit, scale = ("us", 1e6) if faster else ("s", 1)
    bound = f"{target}x faster" if faster else f"at most {target}x"
    print(
        f"| {work} | {ours * scale:.3g} {unit} | {theirs * scale:.3g} {unit} | {ratio:.3g}x | "
        f"{bound}{'' if met else ': MISSED'} | {note} |",
        flush=True,
    )
    return met


def bayes_factors():
    (ours, _), (script, _) = race(coin("coin", 100_000), [*PEER, "coin", "peer.parquet"])
    yield row(
        "log_bf, 1e7 cells / numpy script",
        ours,
        script,
        0.7,
        f"differ by {gap('log_bf', 'coin', 'peer.parquet'):.0e}",
    )
    theirs, difference = pingouin("binom", "coin")
    yield row(
        "the same, a cell / pingouin",
        ours / 1e7,
        theirs,
        250,
        f"differ by {difference:.0e}",
        faster=True,
    )


def intervals():
    summaries = 'mean = "mean(theta)", ci = "interval(theta, 0.95)"'
    (ours, _), (our_start, _), (script, _), (script_start, _), (hpd, _) = race(
        coin("ci", 10_000, summaries),
        [*coin("idle", 2, summaries), "--set", "a=1", "--set", "heads=140"],
        [*PEER, "interval", "peer.parquet"],
        [*PEER, "interval", "idle.parquet", "2"],
        coin("hpd", 10_000, 'set = "hpd(theta, 0.95)"'),
    )
    yield row(
        "mean and interval, 1e6 cells / beta.ppf, less start-up",
        ours - our_start,
        script - script_start,
        1.0,
        f"differ by {gap('ci_low', 'ci', 'peer.parquet'):.0e}",
    )
    yield row("HPD, 1e6 cells / our interval", hpd, ours, 2)


def t_test():
    ((ours, _),) = race(spec("t", T_TEST))
    theirs, difference = pingouin("ttest", "t")
    yield row(
        "t-test, 1e6 scales, a cell / pingouin",
        ours / 1e6,
        theirs,
        150,
        f"differ by {difference:.0e}",
        faster=True,
    )


def scaling():
    (large, memory), (small, _) = race(coin("large", 1_000_000), coin("coin", 100_000), repeats=2)
    yield row("1e8 cells / our 1e7", large, small, 11, f"{memory:.0f} MB") and memory < 1024


def files():
    for name, count in (("rows.csv", "1e7"), ("rows.parquet", "1e8")):
        subprocess.run([*PEER, "make_rows", name, count], check=True)
        (ours, memory), (bare, _) = race(
            spec("wards", WARDS.format(file=name)),
            [*PEER, "group_by", name, "peer.parquet"],
            repeats=3,
        )
        means = "(t[0]['mean'] - (t[1]['events'] + 1) / (t[1]['days'] + 1)).abs().max()"
        difference = query(means, "results/wards/table.parquet", "peer.parquet")
        yield row(
            f"{count} rows of {name[5:]} / polars group-by",
            ours,
            bare,
            2,
            f"{memory:.0f} MB; differ by {difference:.0e}",
        )


def start_up():
    example = str(HERE.parents[1] / "specs" / "euro_coin.toml")
    (run, _), (help_, _), (imports, _) = race(
        [PRIORSWEEP, "run", example], [PRIORSWEEP, "--help"], [*PEER, "imports"]
    )
    yield row("202 cells, both reports / imports", run, imports, 2)
    yield row("--help / imports", help_, imports, 0.25)


def arms():
    def cell(name, formula, points):
        """Seconds for one more cell."""
        large, small = (
            spec(
                f"{name}{n}", ARMS.format(formula=formula, strengths=[1 + i / n for i in range(n)])
            )
            for n in (points, 2)
        )
        (whole, _), (start, _) = race(large, small, repeats=3)
        return (whole - start) / (points - 2)

    ours = cell("lead", "prob(a > b)", 20_000)
    theirs, chance = map(float, subprocess.check_output([*PEER, "draws"]).split())
    difference = abs(chance - query("t[0]['answer'][0]", "results/lead2/table.parquet"))
    note = f"differ by {difference:.0e}"
    yield row("prob(a > b), a cell / numpy draws", ours, theirs, 150, note, faster=True)
    hpd, interval = (cell(name, f"{name}(a - b, 0.95)", 40) for name in ("hpd", "interval"))
    yield row("hpd(a - b), a cell / our interval", hpd, interval, 3)


def hypotheses():
    def regions(count):
        edges = pairwise(i / count for i in range(count + 1))
        lines = (f'h{i} = "theta >= {a} and theta < {b}"' for i, (a, b) in enumerate(edges))
        return spec(f"regions{count}", REGIONS + "\n".join(lines))

    (many, _), (few, _), (start, _) = race(regions(200), regions(20), regions(2), repeats=3)
    yield row("200 regions / our 20, less start-up", many - start, few - start, 12)


def main():
    benchmarks = [bayes_factors, intervals, t_test, arms, hypotheses, scaling, files, start_up]
    chosen = [b for b in benchmarks if b.__name__ in sys.argv[1:] or len(sys.argv) == 1]
    print("| work / beside | ours | theirs | ratio | target | note |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        results = [met for benchmark in chosen for met in benchmark()]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
