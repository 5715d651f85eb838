"""Student's t: central, noncentral, and averaged over a Student prior on the noncentrality."""

from functools import partial

import numpy as np
from scipy.special import gammaln, log_ndtr, loggamma, ndtri

from priorsweep.arrays import Array, Numbers, floats, shape_of
from priorsweep.numerics import beta
from priorsweep.numerics._cells import either, in_blocks, node_sum, patched
from priorsweep.numerics.logs import LOG_HALF, log1mexp
from priorsweep.numerics.saddle import (
    LOG_ROOT_TWO_PI,
    log1p_shortfall,
    stirling_error,
)

_HALF = floats(0.5)

# A trapezoid rule in standard deviations from the peak, from right to left, stretched to reach a
# long left tail. The four constants minimise its worst error, 1e-12, over every df and shift.
_STEPS = np.arange(40.0)[:, None]
_STRETCH = np.exp(0.2187 * (_STEPS - 22.6185))
_NODES = 6.4994 - 0.28358 * _STEPS - _STRETCH
_WEIGHTS = 0.28358 + 0.2187 * _STRETCH

_DEPTH = 30.0  # a mixture is integrated until its log integrand has fallen by this much
_MOST_NODES = 4096


def logpdf(t: Numbers, df: Numbers) -> Array:
    """The log density at t of Student's distribution, whose `df` may be infinite."""
    t, df = floats(t), floats(df)
    return either(df == np.inf, _normal_logpdf, _logpdf, t, df)


def _normal_logpdf(t: Array, _: Array) -> Array:
    return -t / 2 * t - LOG_ROOT_TWO_PI


def _logpdf(t: Array, df: Array) -> Array:
    logs = np.log1p(t * t / df)
    logs = patched(logs, logs == np.inf, lambda t, df: 2 * np.log(np.abs(t)) - np.log(df), t, df)
    return _log_peak(df) - (df + 1) / 2 * logs


def _log_peak(df: Array) -> Array:
    """The log density at t = 0."""
    errors = stirling_error((df + 1) / 2) - stirling_error(df / 2)
    return floats(errors + (df * np.log1p(1 / df) - 1) / 2 - LOG_ROOT_TWO_PI)


def log_tails(t: Numbers, df: Numbers) -> tuple[Array, Array]:
    """The logs of P(T <= t) and P(T > t)."""
    t, df = floats(t), floats(df)
    smaller = either(df == np.inf, _normal_log_tail, _log_tail, np.abs(t), df)
    larger = log1mexp(smaller) + 0.0  # never -0
    return np.where(t < 0, smaller, larger), np.where(t < 0, larger, smaller)


def _normal_log_tail(size: Array, _: Array) -> Array:
    return floats(log_ndtr(-size))


def _log_tail(size: Array, df: Array) -> Array:
    """log P(T > size). It uses that df / T^2 is the odds of a Beta(df / 2, 1 / 2) variable."""
    point = beta.at_logit(np.log(df) - 2 * np.log(size), df / 2, _HALF)
    return point.log_tail(upper=False) + LOG_HALF


def quantile(p: Numbers, df: Numbers, upper: bool = False) -> Array:
    """The t with mass p below it, or above it if `upper`."""
    p, df = floats(p), floats(df)
    tail = np.minimum(p, 1 - p)
    size = np.exp((np.log(df) - beta.logit_quantile(2 * tail, df / 2, _HALF)) / 2)
    size = patched(size, df == np.inf, lambda tail, _: np.abs(ndtri(tail)), tail, df)
    return np.where((p < 0.5) != upper, 0.0 - size, size)


def noncentral_logpdf(t: Numbers, df: Numbers, shift: Numbers) -> Array:
    """The log density of T = (Z + shift) / S, where df S^2 is chi-squared; for df >= 1.

    It is the integral over log S of S normal(t S - shift) times the density of log S. That
    integrand's peak is the root of a quadratic. The integral is the peak's height, written so that
    nothing cancels, times the area under the integrand scaled to a height of 1.
    """
    t, df, shift = floats(t), floats(df), floats(shift)
    norm, power = np.hypot(t, np.sqrt(df)), df + 1
    cosine = t / norm
    # At the peak, root = norm S solves root^2 - pull root = power; the other solution is -other.
    pull = cosine * shift
    greater = np.abs(pull) / 2 + np.hypot(pull / 2, np.sqrt(power))
    lesser = power / greater
    root, other = np.where(pull > 0, greater, lesser), np.where(pull > 0, lesser, greater)

    log_s = np.log(root) - np.log(norm)
    rise = (1 / norm + cosine * (shift - t)) / (norm + other)  # S - 1
    residual = (t - shift) * ((df / norm + other) / (norm + other)) + cosine / (norm + other)
    shortfall = np.where(rise < -0.5, rise - log_s, log1p_shortfall(rise))
    log_height = log_s - df * (rise / 2 * rise + shortfall) - residual / 2 * residual
    constant = 0.5 * np.log(2 * df) - stirling_error(df / 2) - 2 * LOG_ROOT_TWO_PI

    sd = 1 / np.hypot(root, np.sqrt(power))
    area = either(sd < 1e-3, _area_by_laplace, _area_by_trapezoid, sd, (root * sd) ** 2, power)
    values = constant + log_height + np.log(sd * area)
    is_infinite = np.abs(t) + np.abs(shift) == np.inf
    return np.where(is_infinite & ~np.isnan(df), -np.inf, values)


def _area_by_trapezoid(sd: Array, normal_share: Array, power: Array) -> Array:
    """The integral of exp(-power (e^v - 1 - v) - root^2 (e^v - 1)^2 / 2) over v / sd."""

    def area(sd: Array, half_square: Array, power: Array) -> Array:
        v = _NODES * sd
        growth = np.expm1(v)
        return node_sum(_WEIGHTS * np.exp(power * (v - growth) - half_square * growth * growth))

    return in_blocks(area, len(_NODES), sd, normal_share / (2 * sd * sd), power)


def _area_by_laplace(sd: Array, normal_share: Array, _: Array) -> Array:
    """The same area by Laplace's series to order sd^2, which for a tiny sd is the more accurate."""
    correction = 5 / 24 * (1 + 2 * normal_share) ** 2 - (1 + 6 * normal_share) / 8
    return floats(np.sqrt(2 * np.pi) * (1 + sd * sd * correction))


def scale_mixture_logpdf(t: Numbers, df: Numbers, scale: Numbers, prior_df: Numbers) -> Array:
    """The log density of t when the noncentrality is `scale` times a Student(prior_df) variable.

    Given g ~ InverseGamma(prior_df / 2, prior_df / 2), t / sqrt(1 + scale^2 g) is a central t. A
    cell is NaN unless its integral over g is known to be good to 1e-10.
    """
    t, df, scale, prior_df = floats(t), floats(df), floats(scale), floats(prior_df)
    is_normal = (prior_df == np.inf) | ((scale == 0) & (prior_df > 0))
    values = either(is_normal, _normal_mixture, _student_mixture, t, df, scale, prior_df)
    return np.where(np.isinf(t) & ~np.isnan(df + scale + prior_df), -np.inf, values)


def _normal_mixture(t: Array, df: Array, scale: Array, _: Array) -> Array:
    spread = np.hypot(1.0, scale)
    return floats(logpdf(t / spread, df) - np.log(spread))


def _student_mixture(t: Array, df: Array, scale: Array, prior_df: Array) -> Array:
    """The mixture's log density, by a trapezoid rule over log g that is fitted to each cell."""
    half, ratio, variance, power = prior_df / 2, t * t / df, scale * scale, (df + 1) / 2
    # No peak in log g is sharper than the log of a gamma variable of this shape, whose Fourier
    # transform gives the trapezoid's error: 1e-12 at this frequency, and `coarse` with every
    # other node. Both allow for the stretch, which widens the steps under a peak by up to 8%.
    shape = half + 0.5
    frequency = 12 + 8.3 * np.sqrt(shape)
    coarse = np.exp(loggamma(shape + 0.46j * frequency).real - gammaln(shape))

    # To the left the prior ends the integrand. To the right, either the prior outweighs all that
    # the likelihood can gain, or both decay exponentially, and from the knee on the nodes spread.
    depth = (_DEPTH + 3) / half
    first = -np.log1p(depth + np.sqrt(2 * depth))
    depth = (_DEPTH + power * np.log1p(ratio / (1 + variance))) / half
    knee = np.maximum(np.log((1 + t * t) / variance), 0.0) + 2.5
    last = np.minimum(depth + np.sqrt(2 * depth), knee + np.log(2 + _DEPTH / shape))

    counts = 4 * np.ceil(((last - first) * frequency / (2 * np.pi) + 1) / 4)
    values = np.full(shape_of(counts), np.nan)
    for count in np.unique(counts[counts <= _MOST_NODES]).astype(int):
        method = partial(in_blocks, partial(_log_mixture_integral, count), count)
        arguments = first, last, knee, coarse, half, ratio, variance, power
        values = patched(values, counts == count, method, *arguments)
    constant = 0.5 * np.log(half) - stirling_error(half) - LOG_ROOT_TWO_PI
    return floats(values + (constant + _log_peak(df)))


def _log_mixture_integral(
    count: int,
    first: Array,
    last: Array,
    knee: Array,
    coarse: Array,
    half: Array,
    ratio: Array,
    variance: Array,
    power: Array,
) -> Array:
    """The log of the trapezoid sum over log g, on `count` nodes from `first` to `last`.

    The nodes spread out beyond `knee`. The result is NaN if the sums over the odd and the even
    nodes differ by much more than `coarse` predicts, or if the terms at the ends still matter.
    """
    step = (last - first) / (count - 1)
    log_g = first + step * np.arange(float(count))[:, None]
    # The stretch exp(log_g - knee), and then its Jacobian. `count` is a multiple of 4, and so
    # the exponentials at every fourth node give the others by a product.
    fourths = np.exp(log_g[3::4] - knee)[:, None]
    terms = (fourths * np.exp(step * np.arange(-3.0, 1.0)[:, None])).reshape(log_g.shape)
    log_g += terms - np.exp(-knee)
    terms += 1

    inverse_g = np.exp(-log_g)
    logs = inverse_g - 1 + log_g
    if half.max() > 1e3:
        logs = patched(logs, (half > 1e3) & (np.abs(log_g) < 0.1), _exp_remainder, -log_g)
    logs *= -half
    # log_g and inverse_g are done with. Reusing their memory keeps the block in cache.
    shrinkage = np.divide(inverse_g, inverse_g + variance, out=inverse_g)  # 1 / (1 + scale^2 g)
    logs -= power * np.log1p(ratio * shrinkage, out=log_g)
    top = logs.max(axis=0)
    terms *= np.exp(logs - top, out=logs)
    terms *= np.sqrt(shrinkage)

    even, odd = node_sum(terms[::2]), node_sum(terms[1::2])
    total = even + odd
    resolved = np.abs(even - odd) <= 10 * coarse * total
    contained = np.maximum(terms[0], terms[-1]) <= 1e-11 * total
    in_range = shrinkage[-1] * np.minimum(variance, 1.0) > 1e-300
    return np.where(resolved & contained & in_range, top + np.log(total * step), np.nan)


def _exp_remainder(x: Array) -> Array:
    """e^x - 1 - x, to full relative accuracy."""
    return log1p_shortfall(np.expm1(x))
