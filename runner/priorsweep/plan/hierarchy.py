"""Hyperparameters and earlier data: the rules that concern several parts of a spec."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from priorsweep.caching import Cache
from priorsweep.data.cells import spelling_of
from priorsweep.data.tables import METRIC
from priorsweep.errors import Problems, SpecError, dotted, listed
from priorsweep.formulas.tree import names_in, operands
from priorsweep.plan.covariates import coefficients_of, covariates_in
from priorsweep.plan.hypotheses import HypothesisPlan, equated
from priorsweep.plan.model import Model
from priorsweep.plan.priors import PriorPlan
from priorsweep.plan.samples import Sample

MOST_HYPERPARAMETERS = 2
MODELS_KEPT = 64


@dataclass(frozen=True)
class Hierarchy:
    """What a spec with hyperpriors declares of its hierarchical model."""

    hyperpriors: Mapping[str, PriorPlan]
    similar: Sequence[PriorPlan]
    """The priors that have a table of similar groups, each once and without any history."""
    has_own_priors: bool
    """Whether each group has a prior of its own, other than by a meta-regression's covariates."""
    coefficients: tuple[str, ...] | None = None
    """If the model is a meta-regression, the hyperparameters in its means."""
    variables: tuple[str, ...] = ()
    """The swept variables that the model reads. A block has one value of each."""
    kept: Cache = field(default_factory=lambda: Cache(MODELS_KEPT))
    """What has been worked out for the last few models."""
    evaluators: Cache = field(default_factory=lambda: Cache(MODELS_KEPT))
    """The evaluators of the last few blocks of cells, with the summaries that they know."""


def hierarchy_of(
    hyperpriors: Mapping[str, PriorPlan],
    priors: Sequence[PriorPlan],
    hypotheses: Collection[HypothesisPlan],
    model: Model,
    has_groups: bool,
    covariates: Collection[str],
) -> Hierarchy:
    """The hierarchy of a spec, once its priors and hypotheses are checked against it."""
    coefficients = coefficients_of(priors, hyperpriors, covariates, model)
    if coefficients is None and len(hyperpriors) > MOST_HYPERPARAMETERS:
        raise SpecError(
            f"there are {len(hyperpriors)} hyperparameters, and the limit is "
            f"{MOST_HYPERPARAMETERS}, except in a meta-regression on covariates. Sweep the others.",
            ("hyperpriors",),
        )
    problems, parts = Problems(), [part for prior in priors for part in prior.walk()]
    for name, hyperprior in hyperpriors.items():
        if not any(name in prior.hyperparameters for prior in priors):
            problems.add(
                f'no prior uses the hyperparameter "{name}". Use it, as in sd = "{name}", or '
                "remove it.",
                hyperprior.key,
            )
    if len(model.parameters) > 1:
        problems.add("hyperpriors need a family with one parameter.", ("hyperpriors",))
    similar: list[PriorPlan] = []
    for part in (part.without_history() for part in parts if part.similar):
        rivals = [
            other for other in similar if set(other.hyperparameters) & set(part.hyperparameters)
        ]
        twins = [other for other in similar if other.written["similar"] == part.written["similar"]]
        if any(_statement(other) != _statement(part) for other in rivals + twins):
            problems.add(
                f"{dotted(part.key)} and {dotted((rivals + twins)[0].key)} share a hyperparameter "
                "or a table of similar groups, but differ. A hyperparameter learns from one table, "
                "once: make the two identical, or name the table in one of them only.",
                (*part.key, "similar"),
            )
        similar += [] if rivals else [part]
    for hypothesis in hypotheses if has_groups else ():
        with problems.gathering():
            _require_of_all_groups(hypothesis, hyperpriors)
    problems.raise_any()
    has_own_priors = any(
        prior.differs_by_group or (covariates_in(prior, covariates) and not prior.hyperparameters)
        for prior in priors
    )
    return Hierarchy(hyperpriors, similar, has_own_priors, coefficients)


def _statement(prior: PriorPlan) -> Any:
    """What a prior says of its distribution, for testing whether two priors are the same."""
    return prior.on, {
        k: v
        for k, v in prior.written.items()
        if k not in ("weight", "why", "on", "history", "power")
    }


def _require_of_all_groups(hypothesis: HypothesisPlan, hyperparameters: Collection[str]) -> None:
    """Refuse a region that limits a group's parameter, unless it fixes it at a point."""
    own = hypothesis.parameters
    for term in operands(hypothesis.region.node, "and") if hypothesis.region else ():
        named = [name for name in names_in(term) if name in own]
        if named and equated(term, (*own, *hyperparameters)) != named[:1]:
            raise SpecError(
                f"with groups and hyperpriors a hypothesis is about all the groups at once, so "
                f"{hypothesis.name} may limit {listed(hyperparameters, 'and')}, or fix "
                f"{named[0]} at a point. For one group, ask for prob({named[0]} > c).",
                hypothesis.key,
            )


def require_history_once(users: Iterable[tuple[PriorPlan, Sequence[str]]]) -> None:
    """Refuse a history that several arms would count. Each prior comes with the arms under it."""
    for prior, arms in users:
        for part in prior.walk():
            if part.history and len(arms) > 1:
                raise SpecError(
                    f"{dotted(part.key)}.history would count for each of the arms "
                    f"{listed(arms, 'and')}. Move it to the prior of the arm that it concerns.",
                    (*part.key, "history"),
                )


def matched_by_metric(similar: Sample, present: Sample) -> Sample:
    """A table of similar groups, with each of the spec's units matched to one of its metric's."""
    own, theirs = similar.observed, present.observed
    if not own or not own.group_columns or own.cumulative:
        raise SpecError(
            f"{dotted(similar.key)} needs a source of rows and by, which says what a group is, and "
            "it cannot be cumulative. For data with the same parameter, write history.",
            similar.key,
        )
    if not (own.has_metrics or (theirs and theirs.has_metrics)):
        return similar
    mine, wanted = (
        each.units[METRIC].to_list() if each and each.has_metrics and each.units is not None else []
        for each in (own, theirs)
    )
    if set(mine) != set(wanted):
        raise SpecError(
            f"{dotted(similar.key)} and the data must have the same metrics, so that each metric "
            "learns from its own. Give both the same list in columns.",
            similar.key,
        )
    first = {metric: mine.index(metric) for metric in set(mine)}
    return replace(similar, first_of_metric=np.array([first[metric] for metric in wanted]))


def matched(history: Sample, groups: Sample) -> Sample:
    """The history, with each of the spec's units matched to the history's group of that label."""
    units = groups.observed.units if groups.observed else None
    by, own = (sample.observed.by if sample.observed else () for sample in (groups, history))
    if history.observed and history.observed.cumulative:
        raise SpecError(
            f"{dotted(history.key)} cannot be cumulative.", (*history.key, "cumulative")
        )
    if units is None or not by or (not own and units.n_unique(list(by)) == 1):
        if own:
            raise SpecError(
                f"{dotted(history.key)} has by, and the spec's data have no groups. Remove by to "
                "pool the rows, or write similar in place of history if each has a parameter of "
                "its own.",
                (*history.key, "by"),
            )
        return replace(history, own_unit=np.zeros(1 if units is None else units.height, np.intp))
    if groups.observed and groups.observed.has_metrics and by[0] not in own:
        raise SpecError(
            f"{dotted(history.key)} would count for every metric. Give it the data's own list in "
            "columns, so that each metric has its own history.",
            history.key,
        )
    if set(own) != set(by):
        raise SpecError(
            f"{dotted(history.key)} would count for every group. Give it the data's own by, "
            f"{listed(by, 'and')}, so that each group has its own history.",
            history.key,
        )
    assert history.observed and history.observed.units is not None
    place = {label: i for i, label in enumerate(history.observed.units.select(by).rows())}
    labels = units.select(pl.col(by)).rows()
    if history.observed.ignores_case or (groups.observed and groups.observed.ignores_case):
        alike = {tuple(map(spelling_of, label)): i for label, i in place.items()}
        spelt = ((label, tuple(map(spelling_of, label))) for label in labels)
        place = {label: alike[plain] for label, plain in spelt if plain in alike} | place
    if lacking := [", ".join(map(str, label)) for label in labels if label not in place]:
        raise SpecError(
            f"{dotted(history.key)} lacks the group {listed(dict.fromkeys(lacking), 'and', 8)}. "
            "Give it a row of size 0, or exclude the group.",
            history.key,
        )
    return replace(history, own_unit=np.array([place[label] for label in labels]))
