"""The textbook formulas in mpmath, at enough digits that their cancellation does not matter."""

from mpmath import mp, mpf

DIGITS = 60


def log_beta(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def log_choose(n, k):
    return mp.loggamma(n + 1) - mp.loggamma(k + 1) - mp.loggamma(n - k + 1)


def beta_logpdf(x, a, b):
    return (a - 1) * mp.log(x) + (b - 1) * mp.log1p(-x) - log_beta(a, b)


def gamma_logpdf(x, shape, rate):
    return shape * mp.log(rate * x) - rate * x - mp.log(x) - mp.loggamma(shape)


def student_logpdf(t, df):
    return -(df + 1) / 2 * mp.log1p(t * t / df) - log_beta(df / 2, mpf(0.5)) - mp.log(df) / 2


def beta_log_tails_at_odds(odds, a, b):
    """The incomplete beta's continued fraction, on the side where it converges."""
    if odds > (a + 1) / (b + 1):
        return beta_log_tails_at_odds(1 / odds, b, a)[::-1]
    x = odds / (1 + odds)
    fraction, c, d, m = mpf(1), mpf(1), mpf(0), 0
    while True:
        before = fraction
        for term in (
            -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1)),
            (m + 1) * (b - m - 1) * x / ((a + 2 * m + 1) * (a + 2 * m + 2)),
        ):
            c, d = 1 + term / c, 1 / (1 + term * d)
            fraction *= c * d
        if abs(fraction / before - 1) < 1e-30:
            break
        m += 1
    lower = a * mp.log(odds) - (a + b) * mp.log1p(odds) - log_beta(a, b) - mp.log(a * fraction)
    return lower, mp.log1p(-mp.exp(lower))


def beta_log_tails(x, a, b):
    return beta_log_tails_at_odds(x / (1 - x), a, b)


def gamma_log_tails(x, shape, rate):
    """A gamma is the limit of b times the odds of a Beta(shape, b)."""
    b = 10**30 * max(1, x * rate, shape) ** 2
    with mp.extradps(int(mp.log10(b))):
        return beta_log_tails_at_odds(x * rate / b, shape, mpf(b))


def student_log_tails(t, df):
    smaller = beta_log_tails_at_odds(df / t**2, df / 2, mpf(0.5))[0] - mp.log(2)
    tails = smaller, mp.log1p(-mp.exp(smaller))
    return tails if t < 0 else tails[::-1]


def binomial_logpmf(k, n, p):
    return log_choose(n, k) + k * mp.log(p) + (n - k) * mp.log1p(-p)


def poisson_logpmf(k, mean):
    return k * mp.log(mean) - mean - mp.loggamma(k + 1)


def beta_binomial_logpmf(k, n, a, b):
    return log_choose(n, k) + log_beta(a + k, b + n - k) - log_beta(a, b)


def gamma_poisson_logpmf(k, exposure, shape, rate):
    powers = k * mp.log(exposure) + shape * mp.log(rate) - (shape + k) * mp.log(rate + exposure)
    return powers + log_choose(shape + k - 1, k)


def noncentral_logpdf(t, df, shift):
    """The integral over S, where df S^2 is chi-squared, of S normal(t S - shift)."""
    digits = DIGITS + 2 * int(mp.log10(1 + abs(t) + abs(shift)))

    def log_integrand(log_s):
        s = mp.exp(log_s)
        return (
            2 * log_s
            + mp.log(2)
            + gamma_logpdf(s * s, df / 2, df / 2)
            + log_s
            - ((t * s - shift) ** 2 + mp.log(2 * mp.pi)) / 2
        )

    with mp.workdps(digits):
        square = df + t * t
        s = (t * shift + mp.sqrt((t * shift) ** 2 + 4 * square * (df + 1))) / (2 * square)
        peak, sd = mp.log(s), 1 / mp.sqrt(df + 1 + square * s * s)
        top = log_integrand(peak)

    def relative(z):
        with mp.workdps(digits):
            return mp.exp(log_integrand(peak + sd * z) - top)

    with mp.workdps(18):
        area = mp.quad(relative, [-150, -60, -25, -10, -4, 0, 4, 12], method="gauss-legendre")
    return top + mp.log(sd * area)


def scale_mixture_logpdf(t, df, scale, prior_df):
    """Adaptive Gauss-Legendre in log g, on every short piece where the integrand matters."""
    constant = student_logpdf(mpf(0), df) + gamma_logpdf(1, prior_df / 2, prior_df / 2)

    def log_integrand(log_g):
        variance = 1 + scale**2 * mp.exp(log_g)
        prior = prior_df / 2 * (1 - log_g - mp.exp(-log_g))
        return prior - mp.log(variance) / 2 - (df + 1) / 2 * mp.log1p(t * t / (df * variance))

    step = 3 / mp.sqrt(1 + prior_df)
    end = max(0, mp.log((1 + t * t) / scale**2)) + 10 + 90 / (1 + prior_df)
    heights = {start: log_integrand(start) for start in mp.arange(-15, end, step)}
    top = max(heights.values())
    with mp.workdps(20):
        area = sum(
            mp.quad(
                lambda v: mp.exp(log_integrand(v) - top), [x, x + step], method="gauss-legendre"
            )
            for x, height in heights.items()
            if max(height, log_integrand(x + step)) > top - 45
        )
    return constant + top + mp.log(area)
