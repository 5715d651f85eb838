"""Distributions of one cell, as numbers and curves for a report."""

from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import numpy as np

from priorsweep.arrays import Array, floats
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.counts import Counts
from priorsweep.distributions.foreign import native
from priorsweep.distributions.mixture import Mixture
from priorsweep.distributions.numerical import Improper, Numerical, OnScale
from priorsweep.distributions.truncated import Truncated
from priorsweep.errors import SpecError
from priorsweep.results.portrait import Curve, Figures
from priorsweep.results.words import number

Value = TypeVar("Value")
POINTS = 161
NOTHING = np.zeros(0)
SPOKEN = {"alpha": "shape"}


def attempt(compute: Callable[[], Value]) -> Value | None:
    """What the model does not define, a report leaves out."""
    try:
        return compute()
    except SpecError:
        return None


def scalar(compute: Callable[[], Any]) -> float | None:
    value = attempt(compute)
    return None if value is None or np.isnan(value).all() else float(np.ravel(value)[0])


def figures_of(distribution: Distribution) -> Figures:
    ends = attempt(lambda: distribution.interval(0.95))
    return Figures(
        scalar(distribution.mean),
        scalar(lambda: np.sqrt(distribution.var())),
        scalar(lambda: distribution.quantile(0.5)),
        scalar(lambda: ends and ends.low),
        scalar(lambda: ends and ends.high),
    )


def window(
    low: float, high: float, support: Sequence[Any], marks: Sequence[float] = ()
) -> tuple[float, float]:
    """A little more than [low, high], and any marks that do not crush it."""
    width = (high - low) or abs(low) or 1.0
    near = [
        low - 0.6 * width,
        high + 0.6 * width,
        *(
            x + side * 0.1 * width
            for x in marks
            if low - 6 * width < x < high + 6 * width
            for side in (-1, 1)
        ),
    ]
    return max(min(near), float(np.min(support[0]))), min(max(near), float(np.max(support[1])))


def points_for(distribution: Distribution, low: float, high: float) -> Array:
    """Evenly spaced, with more about each narrow peak and on both sides of each cut."""
    x = [np.linspace(low, high, POINTS)]
    for centre, width in distribution.bulk()[:6]:
        if np.all(width < (high - low) / 40):
            x.append(np.ravel(centre) + np.ravel(width) * np.sinh(np.linspace(-3, 3, 41)))
    for _, part in distribution.parts if isinstance(distribution, Mixture) else [(0, distribution)]:
        x += [
            np.ravel(end) + np.array([-1e-9, 1e-9]) * (high - low)
            for end in part.support()
            if not part.discrete
        ]
    every = np.unique(np.concatenate(x))
    return floats(every[(every >= low) & (every <= high)])


def curve_of(distribution: Distribution, low: float, high: float) -> Curve:
    if isinstance(distribution, Counts):
        k = np.unique(
            np.round(np.linspace(max(low, 0), high, int(min(high - low + 3, 2 * POINTS))))
        )
        masses = np.exp(distribution.logpdf(k)).ravel()
        return (
            Curve(NOTHING, NOTHING, k, masses)
            if high - low < POINTS
            else Curve(k, masses, NOTHING, NOTHING)
        )
    spikes = (
        distribution
        if isinstance(distribution, Atoms)
        else distribution.spikes()
        if isinstance(distribution, Mixture)
        else None
    )
    places, masses = (np.ravel(part) for part in spikes.merged()) if spikes else (NOTHING, NOTHING)
    heaviest = np.sort(np.argsort(-masses, kind="stable")[: 4 * POINTS])
    x = NOTHING if distribution.discrete else points_for(distribution, low, high)
    density = np.exp(distribution.logpdf(x)).ravel() if len(x) else NOTHING
    return Curve(
        x[np.isfinite(density)], density[np.isfinite(density)], places[heaviest], masses[heaviest]
    )


def resolved(prior: Any) -> str:
    """A prior with its parameters as numbers."""

    def shown(value: Any) -> str:
        return number(float(np.ravel(value)[0]))

    if isinstance(prior, Mixture):
        return " + ".join(
            f"{shown(np.exp(weight))} {resolved(part)}" for weight, part in prior.parts
        )
    if isinstance(prior, Atoms):
        low, high = map(shown, prior.support())
        return (
            f"the point {low}"
            if len(prior.values) == 1
            else f"{len(prior.values)} values from {low} to {high}"
        )
    if isinstance(prior, Truncated):
        return f"{resolved(prior.base)}, cut to [{', '.join(map(shown, prior.support()))}]"
    if isinstance(prior, OnScale):
        return f"{resolved(prior.base)} on the {'log' if np.isinf(prior.scale.high) else 'logit'} scale"
    if isinstance(prior, Improper):
        return (
            f"improper, proportional to x^{prior.power:g}" if prior.power else "improper and flat"
        )
    if isinstance(prior, Numerical):
        return f"the formula's density on [{', '.join(map(shown, prior.support()))}], normalised"
    prior = native(prior) if isinstance(prior, Distribution) else prior
    if is_dataclass(prior):
        name = type(prior).__name__.removesuffix("Prior")
        spoken = SPOKEN | ({"location": "mean"} if name == "Normal" else {})
        parameters = {
            spoken.get(f.name, f.name): getattr(prior, f.name)
            for f in fields(prior)
            if f.name != "remainder"
        }
    else:
        name = getattr(getattr(prior, "dist", None), "name", type(prior).__name__)
        parameters = dict(enumerate(getattr(prior, "args", ()))) | getattr(prior, "kwds", {})  # type: ignore[assignment]
    return f"{name}({', '.join(f'{key} = {shown(value)}' if isinstance(key, str) else shown(value) for key, value in parameters.items())})"
