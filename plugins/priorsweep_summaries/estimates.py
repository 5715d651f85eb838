"""Summaries of a random quantity."""

import numpy as np

from priorsweep.plugin import (
    Array,
    Chances,
    Distribution,
    Gives,
    Interval,
    Kind,
    Moments,
    Summary,
    Takes,
)


def mean(x: Moments) -> Array:
    return x.mean()


def var(x: Moments) -> Array:
    return np.maximum(x.var(), 0)


def sd(x: Moments) -> Array:
    return np.sqrt(var(x))


def median(x: Distribution) -> Array:
    return x.quantile(0.5)


def mode(x: Distribution) -> Array:
    return x.mode()


def quantile(x: Distribution, p: Array) -> Array:
    Kind.PROBABILITY.require(p=p)
    return x.quantile(p)


def density(x: Distribution, at: Array) -> Array:
    return np.exp(x.logpdf(at))


def interval(x: Distribution, level: Array) -> Interval:
    Kind.PROPORTION.require(level=level)
    return x.interval(level)


def hpd(x: Distribution, level: Array) -> Interval:
    Kind.PROPORTION.require(level=level)
    return x.hpd(level)


def prob(event: Chances) -> Array:
    return np.exp(log_prob(event))


def log_prob(event: Chances) -> Array:
    return np.minimum(event.log_true, 0) + 0.0


def odds(event: Chances) -> Array:
    return np.exp(event.log_true - event.log_false)


SUMMARIES = [
    *(Summary(f.__name__, {"X": Takes.FORMULA}, f) for f in (mean, var, sd)),
    *(Summary(f.__name__, {"X": Takes.QUANTITY}, f) for f in (median, mode)),
    *(Summary(f.__name__, {"event": Takes.EVENT}, f) for f in (prob, log_prob, odds)),
    Summary("quantile", {"X": Takes.QUANTITY, "p": Takes.NUMBER}, quantile),
    Summary("density", {"X": Takes.QUANTITY, "x": Takes.NUMBER}, density),
    Summary("interval", {"X": Takes.QUANTITY, "level": Takes.NUMBER}, interval, Gives.INTERVAL),
    Summary("hpd", {"X": Takes.QUANTITY, "level": Takes.NUMBER}, hpd, Gives.SET),
]
