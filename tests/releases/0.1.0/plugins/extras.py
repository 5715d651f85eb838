from scipy import stats

from priorsweep.plugin import Kind, Prior, Summary, Takes, hookimpl

API_VERSION = 1


def laplace(location, scale):
    Kind.POSITIVE.require(scale=scale)
    return stats.laplace(location, scale)


def iqr(x):
    return x.quantile(0.75) - x.quantile(0.25)


@hookimpl
def priorsweep_priors():
    return [Prior("laplace", [laplace])]


@hookimpl
def priorsweep_summaries():
    return [Summary("iqr", {"X": Takes.QUANTITY}, iqr)]
