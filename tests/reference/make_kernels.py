"""Freeze mpmath's values of the kernels on a seeded sample of their whole domain.

    python tests/reference/make_kernels.py [--rows N] [--seed N] [--out DIR] [KERNEL...]

Each sampler returns a row of arguments and exact results, or None to draw again. Inverses are
sampled forwards: a point is drawn, and its exact mass becomes the argument.
"""

import argparse
import math
import random
from pathlib import Path

import exact
from mpmath import mp, mpf

rng = random.Random()


def size(low=-3, high=12):
    """Log-uniform, with extra weight where methods change and on the round values people type."""
    if rng.random() < 0.1:
        return mpf(max(rng.choice([1e-3, 0.5, 1, 2, 10, 1000, 10.0**high]), 10.0**low))
    return mpf(10 ** rng.uniform(low, rng.choice([min(high, 4), high])))


def score():
    """A distance in standard deviations: central, in a tail, or absurdly far out."""
    return rng.choice([-1, 1]) * rng.choice(
        [rng.uniform(0, 3), rng.uniform(0, 8), rng.uniform(0, 40), 10 ** rng.uniform(-3, 6)]
    )


def rounded(value, low=5e-324, high=1e300):
    return mpf(min(max(float(value), low), high))


def beta_point(a, b):
    logit = mp.log(a / b) + score() * mp.sqrt(1 / a + 1 / b)
    return rounded(1 / (1 + mp.exp(-logit)), high=1 - 2**-53)


def gamma_point(shape, rate):
    return rounded(shape / rate * mp.exp(min(score() / mp.sqrt(shape), 40)))


def student_point():
    return mpf(rng.choice([score(), score(), rng.choice([-1, 1]) * 10 ** rng.uniform(-20, 300)]))


def count_near(mean, variance, most=1e13):
    return mp.floor(min(max(mean + score() * mp.sqrt(variance + 0.1), 0), most))


def beta_arguments(high=12):
    a, b = size(high=high), size(high=high)
    return beta_point(a, b), a, b


def gamma_arguments(high=12):
    shape, rate = size(high=high), size(-6)
    return gamma_point(shape, rate), shape, rate


def student_arguments():
    return student_point(), size()


def binomial_arguments():
    n = mp.floor(size(0))
    p = beta_point(size(0), size(0))
    return count_near(n * p, n * p * (1 - p), n), n, p


def poisson_arguments():
    mean = size()
    return count_near(mean, mean), mean


def beta_binomial_arguments():
    n, a = mp.floor(size(0)), size(high=15)
    b = rng.choice([a, size(high=15), size(high=15)])
    p = a / (a + b)
    return count_near(n * p, n * p * (1 - p) * (a + b + n) / (a + b + 1), n), n, a, b


def gamma_poisson_arguments(high=12):
    shape, exposure = size(high=high), size(-6)
    rate = rounded(shape * exposure / size())
    mean = shape * exposure / rate
    return count_near(mean, mean * (1 + exposure / rate)), exposure, shape, rate


def noncentral_arguments():
    t = rng.choice([score(), score(), rng.choice([-1, 1]) * 10 ** rng.uniform(-5, 150)])
    df = rng.choice([size(0), size(0, 1), mp.floor(size(0, 2))])
    near = t + score() * math.hypot(1, t / math.sqrt(df))
    far = rng.choice([-1, 1]) * 10 ** rng.uniform(0, 300)
    return mpf(t), df, mpf(rng.choice([near, near, score(), score(), far]))


def mixture_arguments():
    prior_df = rng.choice([mpf(1), size(-1, 3)])
    return mpf(score()), size(0), mpf(10 ** rng.uniform(-4, 6)), prior_df


def direct(arguments, formula):
    def sample():
        row = arguments()
        results = formula(*row)
        return *row, *(results if isinstance(results, tuple) else [results])

    return sample


def ratio(arguments, point, logpdf):
    def sample():
        x0, *shapes = arguments(15)
        x = rng.choice([point(*shapes), rounded(x0 * (1 - 10 ** rng.uniform(-15, 0)))])
        return x, x0, *shapes, logpdf(x, *shapes) - logpdf(x0, *shapes)

    return sample


def quantile(arguments, log_tails):
    def sample():
        x, *shapes = arguments()
        lower, upper = log_tails(x, *shapes)
        p = mp.exp(min(lower, upper))
        # Rounding p moves a Student quantile near 0 by more than its own size allows.
        usable = p > 1e-300 and abs(x) > 1e-300 and abs(p - 0.5) > 1e-4
        return (p, *shapes, int(upper < lower), x) if usable else None

    return sample


def level_interval(ends, logpdf, log_tails, width, shapes):
    """The mass between two points of equal density, and the points moved to suit its rounding."""

    def mass(width):
        low, high = ends(width)
        assert abs(logpdf(low, *shapes) - logpdf(high, *shapes)) < 1e-20
        return 1 - mp.exp(log_tails(low, *shapes)[0]) - mp.exp(log_tails(high, *shapes)[1])

    inside = mass(width)
    if not 1e-3 < inside < 1 - 1e-9:
        return None
    slope = (mass(width * (1 + mpf(1e-8))) - inside) / (width * 1e-8)
    level = mp.nint(inside * 2**53) / 2**53
    return level, *ends(width + (level - inside) / slope)


def beta_hpd():
    is_trough = rng.random() < 0.25
    a, b = (rng.uniform(0, 1) ** 2 + 1e-3 if is_trough else rounded(1 + size()) for _ in "ab")
    if (a - 1) * (b - 1) <= 0:
        return None
    a, b = mpf(a), mpf(b)
    mode = (a - 1) / (a + b - 2)
    width = rng.uniform(0, 3) ** 2 * mp.sqrt(abs(1 / (a - 1) + 1 / (b - 1)))

    def ends(width):
        odds = -mp.expm1(-mode * width) / mp.expm1((1 - mode) * width)
        return 1 / (1 + 1 / odds), 1 / (1 + mp.exp(-width) / odds)

    if ends(width)[0] < 1e-300 or 1 - ends(width)[1] < 1e-25:
        return None
    found = level_interval(ends, exact.beta_logpdf, exact.beta_log_tails, width, (a, b))
    return found and (1 - found[0] if is_trough else found[0], a, b, *found[1:])


def gamma_hpd():
    shape, rate = rounded(1 + size()), size(-6)
    width = rng.uniform(0, 3) ** 2 / mp.sqrt(shape - 1)

    def ends(width):
        low = (shape - 1) / rate * width / mp.expm1(width)
        return low, low * mp.exp(width)

    found = level_interval(ends, exact.gamma_logpdf, exact.gamma_log_tails, width, (shape, rate))
    return found and (found[0], shape, rate, *found[1:])


def binomial_log_tails(k, n, p):
    return exact.beta_log_tails(p, k + 1, n - k)[::-1] if k < n else (0, -mp.inf)


SAMPLERS = {
    "beta.logpdf": direct(lambda: beta_arguments(15), exact.beta_logpdf),
    "beta.log_ratio": ratio(beta_arguments, beta_point, exact.beta_logpdf),
    "beta.log_tails": direct(beta_arguments, exact.beta_log_tails),
    "beta.quantile": quantile(beta_arguments, exact.beta_log_tails),
    "beta.hpd": beta_hpd,
    "gamma.logpdf": direct(lambda: gamma_arguments(15), exact.gamma_logpdf),
    "gamma.log_ratio": ratio(gamma_arguments, gamma_point, exact.gamma_logpdf),
    "gamma.log_tails": direct(gamma_arguments, exact.gamma_log_tails),
    "gamma.quantile": quantile(gamma_arguments, exact.gamma_log_tails),
    "gamma.hpd": gamma_hpd,
    "counts.binomial_logpmf": direct(binomial_arguments, exact.binomial_logpmf),
    "counts.binomial_log_tails": direct(binomial_arguments, binomial_log_tails),
    "counts.poisson_logpmf": direct(poisson_arguments, exact.poisson_logpmf),
    "counts.poisson_log_tails": direct(
        poisson_arguments, lambda k, mean: exact.gamma_log_tails(mean, k + 1, 1)[::-1]
    ),
    "counts.beta_binomial_logpmf": direct(beta_binomial_arguments, exact.beta_binomial_logpmf),
    "counts.gamma_poisson_logpmf": direct(
        lambda: gamma_poisson_arguments(15), exact.gamma_poisson_logpmf
    ),
    "counts.gamma_poisson_log_tails": direct(
        gamma_poisson_arguments,
        lambda k, exposure, shape, rate: exact.beta_log_tails_at_odds(
            rate / exposure, shape, k + 1
        ),
    ),
    "student.logpdf": direct(student_arguments, exact.student_logpdf),
    "student.log_tails": direct(student_arguments, exact.student_log_tails),
    "student.quantile": quantile(student_arguments, exact.student_log_tails),
    "student.noncentral_logpdf": direct(noncentral_arguments, exact.noncentral_logpdf),
    "student.scale_mixture_logpdf": direct(mixture_arguments, exact.scale_mixture_logpdf),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kernels", nargs="*", default=list(SAMPLERS))
    parser.add_argument("--rows", type=int, default=120)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path(__file__).with_name("kernels"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    mp.dps = exact.DIGITS
    for name in options.kernels:
        rng.seed(f"{name} {options.seed}")
        lines = []
        while len(lines) < options.rows:
            if row := SAMPLERS[name]():
                lines.append(",".join(repr(float(value)) for value in row) + "\n")
        (options.out / f"{name}.csv").write_text("".join(lines))
        print(name, flush=True)


if __name__ == "__main__":
    main()
