"""Exponential waiting times, with a gamma prior on their rate."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from priorsweep import plugin
from priorsweep.plugin import Array, Count, Family, Gamma, Improper, Inline, Kind, Rows, Sum

API_VERSION = 1


@dataclass(frozen=True)
class GammaExponential(Family):
    name = "gamma-exponential"
    parameters = {"theta": (0.0, np.inf)}
    conjugate = "gamma"

    events: Array | float = 0.0
    total: Array | float = 0.0
    outcome, size = "total", "events"

    layouts = (
        Inline({"events": Kind.COUNT, "total": Kind.NON_NEGATIVE}),
        Rows(
            {"time": Kind.POSITIVE},
            {"events": Count(), "total": Sum(pl.col("time"))},
            list_key="times",
        ),
    )
    example = {"data": {"events": 8, "total": 20}, "prior": {"gamma": {"shape": 2, "rate": 3}}}

    @classmethod
    def of(cls, model: Mapping[str, Array], **given: Array) -> "GammaExponential":
        data = cls(**given, model=model)
        plugin.require(
            data.informative == (data.total > 0), "events and total must both be 0, or neither."
        )
        return data

    def sampling(self, theta: Array) -> Gamma:
        """A sum of exponential times is gamma."""
        return Gamma(self.events, theta)

    def update(self, prior: Gamma) -> Gamma:
        return Gamma(prior.alpha + self.events, prior.rate + self.total)

    def jeffreys(self) -> Improper:
        """1 / theta, the limit of Gamma(0, 0)."""
        return Improper(-1.0, limit=Gamma(0.0, 0.0))

    def flat(self) -> Improper:
        return Improper(limit=Gamma(1.0, 0.0))

    def prior_size(self, mean: Array, variance: Array) -> Array:
        """The prior's shape counts events."""
        return mean**2 / variance


@plugin.hookimpl
def priorsweep_families() -> list[type[Family]]:
    return [GammaExponential]
