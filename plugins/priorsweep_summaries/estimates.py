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
    Scale,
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
    return np.exp(log_odds(event))


def log_odds(event: Chances) -> Array:
    return event.log_true - event.log_false


FORMULA, QUANTITY, EVENT = {"X": Takes.FORMULA}, {"X": Takes.QUANTITY}, {"event": Takes.EVENT}
AT_LEVEL = QUANTITY | {"level": Takes.NUMBER}
SUMMARIES = [
    Summary("mean", FORMULA, mean, scale=Scale.CENTRE),
    Summary("var", FORMULA, var, scale=Scale.POSITIVE),
    Summary("sd", FORMULA, sd, scale=Scale.SPREAD),
    Summary("median", QUANTITY, median, scale=Scale.CENTRE),
    Summary("mode", QUANTITY, mode, scale=Scale.LOCATION),
    Summary("prob", EVENT, prob, scale=Scale.PROBABILITY, log=log_prob),
    Summary("log_prob", EVENT, log_prob, scale=Scale.LOG),
    Summary("odds", EVENT, odds, scale=Scale.RATIO, log=log_odds),
    Summary("quantile", QUANTITY | {"p": Takes.NUMBER}, quantile, scale=Scale.LOCATION),
    Summary("density", QUANTITY | {"x": Takes.NUMBER}, density, scale=Scale.POSITIVE),
    Summary("interval", AT_LEVEL, interval, Gives.INTERVAL, scale=Scale.LOCATION),
    Summary("hpd", AT_LEVEL, hpd, Gives.SET, scale=Scale.LOCATION),
]
