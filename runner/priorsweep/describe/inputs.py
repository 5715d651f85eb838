"""What went in: the totals of the data, and the priors with their formulas worked out."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from priorsweep.analysis.analysis import Analysis
from priorsweep.arrays import Array, floats
from priorsweep.describe.curves import attempt, defined, single, statistics_of
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.foreign import native
from priorsweep.distributions.mixture import MixedDistribution
from priorsweep.distributions.named import Normal
from priorsweep.distributions.numerical import Improper, Numerical, OnScale
from priorsweep.distributions.truncated import Truncated
from priorsweep.model.conjugate import Conjugate
from priorsweep.plan.priors import PriorPlan
from priorsweep.results.primary import Owner, PriorFacts, SampleFacts
from priorsweep.results.words import number

MOST_PRIORS = 40


def sample_of(analysis: Analysis, arm: str | None) -> SampleFacts:
    observed = analysis.plan.samples[arm].observed
    totals = {
        name: single(value)
        for name, value in _totals(analysis, arm).items()
        if not name.startswith("remainder")  # the rounding error of a mean
    }
    return SampleFacts(arm, observed.provenance if observed else None, totals)


def _totals(analysis: Analysis, arm: str | None) -> dict[str, Array]:
    sample = analysis.plan.samples[arm]
    if analysis.model.family is None:
        rows = floats(sample.rows(analysis.values, analysis.unit)[1].sum())
        return {"rows": rows} if rows.any() else {}
    data = analysis.data[arm]
    if not np.any(data.informative):
        return {}
    given = sample.given(analysis.values, analysis.unit)
    if (sample.observed or sample.list_layout) and hasattr(data, "outcome"):
        given.setdefault(data.outcome, getattr(data, data.outcome))
    return given


def priors_of(analysis: Analysis) -> list[PriorFacts]:
    plan = analysis.plan
    owned: list[tuple[Owner, str, PriorPlan]] = [
        ("named" if name else "spec", name, prior) for name, prior in plan.priors.items()
    ]
    owned += [("arm", name, prior) for name, prior in plan.arm_priors.items()]
    owned += [("hypothesis", name, h.prior) for name, h in plan.hypotheses.items() if h.prior]
    return [facts for entry in owned[:MOST_PRIORS] if (facts := attempt(_prior, analysis, *entry))]


def _prior(analysis: Analysis, owner: Owner, name: str, prior: PriorPlan) -> PriorFacts:
    plan = analysis.plan
    # A spec with no likelihood of its own lends its prior to the hypotheses.
    user = (
        name
        if owner == "hypothesis"
        else None
        if plan.model.family or plan.model.formula
        else next(iter(plan.hypotheses))
    )
    space = analysis.given(user).space(name if owner == "arm" else None)
    names, has_own_names = space.names, owner == "hypothesis" and not plan.arms
    joint = prior.joint(analysis.values, space)
    proper = bool(np.all(joint.prior_is_proper))
    stated = {each: joint.stated(each) for each in names}
    if isinstance(joint, Conjugate) and proper:
        text = resolved(joint.prior)
    else:
        lead = "{} ~ " if len(names) > 1 else ""
        text = "; ".join(lead.format(each) + resolved(stated[each]) for each in names)
    cut_to = plan.hypotheses[name].where if has_own_names else None
    if cut_to:
        joint = analysis.given(name).joint_prior
        proper = bool(np.all(joint.prior_is_proper))
    figures = {each: statistics_of(joint.marginal(each)) for each in names} if proper else {}
    size = None
    if proper and len(names) == 1 and not cut_to:
        family, only = space.likelihood, stated[names[0]]
        size = defined(attempt(lambda: family.prior_size(only.mean(), only.var())))
    return PriorFacts(owner, name, prior.written, text, prior.why, cut_to, proper, figures, size)


def resolved(prior: Any) -> str:
    """A prior with its parameters as numbers."""
    if isinstance(prior, MixedDistribution):
        return " + ".join(f"{_shown(np.exp(w))} {resolved(part)}" for w, part in prior.parts)
    if isinstance(prior, Atoms):
        low, high = _shown(prior.values.min()), _shown(prior.values.max())
        count, weighted = len(prior.values), np.count_nonzero(prior.log_weights > -np.inf)
        text = f"the point {low}" if count == 1 else f"{count:,} values from {low} to {high}"
        return text + f" ({weighted:,} with weight)" * bool(weighted < count)
    if isinstance(prior, Truncated):
        return f"{resolved(prior.base)}, cut to {_support(prior)}"
    if isinstance(prior, OnScale):
        scale = "log" if np.isinf(prior.scale.high) else "logit"
        return f"{resolved(prior.base)} on the {scale} scale"
    if isinstance(prior, Improper):
        return f"improper, as x^{prior.power:g}" if prior.power else "improper and flat"
    if isinstance(prior, Numerical):
        return f"the formula's density on {_support(prior)}, normalised"
    return _as_a_call(native(prior) if isinstance(prior, Distribution) else prior)


def _as_a_call(prior: Any) -> str:
    """A dataclass, or a frozen distribution of scipy's."""
    if is_dataclass(prior):
        name, arguments = type(prior).__name__.removesuffix("Prior"), []
        spoken = {"alpha": "shape"} | ({"location": "mean"} if isinstance(prior, Normal) else {})
        keywords = {spoken.get(f.name, f.name): getattr(prior, f.name) for f in fields(prior)}
        keywords.pop("remainder", None)
    else:
        name = getattr(getattr(prior, "dist", None), "name", type(prior).__name__)
        arguments = [_shown(value) for value in getattr(prior, "args", ())]
        keywords = getattr(prior, "kwds", {})
    arguments += [
        f"{key} = {_shown(value)}"
        for key, value in keywords.items()
        if np.asarray(value).dtype.kind in "fiu"
    ]
    return f"{name}({', '.join(arguments)})"


def _shown(value: Any) -> str:
    return number(single(value), 6 if single(value) == float(f"{single(value):.6g}") else 4)


def _support(prior: Distribution) -> str:
    return f"[{', '.join(map(_shown, prior.support()))}]"
