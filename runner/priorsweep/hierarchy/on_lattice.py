"""Any hierarchy of one or two hyperparameters, solved on a lattice of their values."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np
from scipy import special

from priorsweep.arrays import Array, Index, Mask, Numbers, floats, leading, shape_of
from priorsweep.caching import Cache, cached_property
from priorsweep.distributions.atoms import Atoms
from priorsweep.distributions.base import Bulk, Distribution, typical
from priorsweep.distributions.density import Density
from priorsweep.distributions.mixture import components, mix
from priorsweep.distributions.named import Beta, Gamma, Normal
from priorsweep.errors import ImproperPrior, Inexact, require
from priorsweep.formulas.algebra import ONE
from priorsweep.formulas.isolation import shape_at
from priorsweep.formulas.precise import Point
from priorsweep.formulas.tree import Name, Node, names_in, operands
from priorsweep.hierarchy.axis import Axis
from priorsweep.hierarchy.conditional import conditional_integral, integrand_at
from priorsweep.hierarchy.evidence import Evidence, GroupEvidence
from priorsweep.hierarchy.group_marginal import GroupMarginal
from priorsweep.hierarchy.hyperparameter_marginal import hyperparameter_marginal
from priorsweep.hierarchy.lattice import INEXACT, PROMISE, TAIL, Lattice
from priorsweep.hierarchy.node_integrals import at_nodes
from priorsweep.hierarchy.omission import WholeLattice
from priorsweep.hierarchy.population import Population, bulk_on, is_point
from priorsweep.hierarchy.ranks.given import GivenGroups
from priorsweep.hierarchy.ranks.leader import leader_in
from priorsweep.hierarchy.ranks.rules import Rule, lattice_rules
from priorsweep.hierarchy.ranks.shared import SharedRanking
from priorsweep.hierarchy.shared_pair import SharedPair
from priorsweep.model.events import all_of
from priorsweep.model.grid.dependent import Dependent
from priorsweep.model.integrand import Extent, Integrand
from priorsweep.model.joint import Joint, Values
from priorsweep.model.one_parameter import OneParameter
from priorsweep.model.quantities.derived import Derived
from priorsweep.model.quantities.linear_pair import LinearPair
from priorsweep.numerics.link import Link
from priorsweep.numerics.logs import SignedLog

FEW_ARMS = 4


@dataclass(frozen=True, eq=False)
class LatticeSolution:
    """The distributions and integrals of a hierarchical model, for the groups of some cells."""

    hyperpriors: Mapping[str, Distribution]
    light_tailed: Collection[str]
    """The hyperparameters whose priors have light tails."""
    populations: Mapping[str, Population]
    """The population of each parameter, by its name. That of a new group has no data."""
    observed: Sequence[Population]
    """The populations from whose data the hyperparameters learn, each once."""
    group: Index
    """The group of each cell."""
    groups_at_once: int
    """With at most this many distinct groups, all are solved together, for every block to share."""
    kept: Cache
    """What has been worked out for this model and these data, by any block of cells."""
    kept_of_whole: Cache | None = None
    """If the data are an omission's, the `kept` of the same model with all the rows."""

    @cached_property
    def typical(self) -> Values:
        """A value of each hyperparameter that its prior makes likely."""
        return {name: floats(typical(prior)) for name, prior in self.hyperpriors.items()}

    def linked(self, names: Collection[str]) -> set[str]:
        """These hyperparameters, and those that the data tie to them."""
        found = set(names)
        for _, population in product(self.observed, self.observed):  # ties may form a chain
            if found.intersection(population.hyperparameters):
                found.update(population.hyperparameters)
        return found

    @cached_property
    def used(self) -> list[str]:
        """The hyperparameters that matter to the parameters."""
        used = self.linked([n for each in self.populations.values() for n in each.hyperparameters])
        return [name for name in self.hyperpriors if name in used]

    @cached_property
    def _order(self) -> list[str]:
        """The lattice's axes, outer first. The inner one shifts the populations' centres most."""
        return sorted(self.used, key=self._shift)

    def _shift(self, name: str) -> float:
        """How many of their widths the populations move by, across this hyperprior's bulk."""
        if isinstance(prior := self.hyperpriors[name], Atoms):
            return -1.0
        point, shift = {**self.typical, name: floats(Extent.of(prior).steps[0])}, 0.0
        every = (*self.populations.values(), *self.observed)
        for population in {each.key: each for each in every if each.hyperparameters}.values():
            for _, part in population.components(point, np.asarray(0)):
                centre, width = (
                    bulk_on(part.prior.link, part.prior)
                    if not part.prior.discrete
                    else (part.prior.support()[0], 1e-9)
                )
                shift += float(np.ptp(centre) / np.min(width))
        return shift

    def _informing(self, names: Collection[str]) -> list[Population]:
        """The populations with data that depend on these hyperparameters alone."""
        found = [each for each in self.observed if set(each.hyperparameters) <= set(names)]
        if not self.observed and not all(np.all(self.hyperpriors[n].proper) for n in names):
            raise ImproperPrior()
        return found

    def _evidence(self, names: Collection[str]) -> Evidence:
        return Evidence([GroupEvidence(each) for each in self._informing(names)])

    def _lattice_over(self, names: Sequence[str]) -> Lattice:
        axes = [Axis(name, self.hyperpriors[name], name in self.light_tailed) for name in names]
        key, evidence = ("lattice", names), self._evidence(names)

        def solved() -> Lattice:
            if (kept := self.kept_of_whole) is None:
                return Lattice.over(axes, evidence)
            whole = kept.get(key, lambda: Lattice.over(axes, evidence.with_all_rows()))
            found = kept.get(("whole", names), lambda: WholeLattice(whole)).without(evidence)
            return found or Lattice.over(axes, evidence)

        return self.kept.get(key, solved)

    @property
    def _lattice(self) -> Lattice:
        return self._lattice_over(self._order)

    @property
    def log_total(self) -> Array:
        """The log of the integral of the hyperpriors times the evidence of the observed groups."""
        return self._lattice.log_total

    def hyperparameter(self, name: str) -> Distribution:
        """The posterior of a hyperparameter that is not fixed, and that some data inform."""
        linked = self.linked([name]) | set(self.used if name in self.used else ())
        others = [other for other in self.hyperpriors if other != name and other in linked]
        if all(is_point(self.hyperpriors[other]) for other in others):
            return hyperparameter_marginal(self._lattice_over([*others, name]))
        if [*others, name] != self._order:
            return hyperparameter_marginal(self._lattice_over([name, *others]))
        lattice = self._lattice
        if lattice.inner.is_table or lattice.is_on_a_ridge or lattice.reaches_a_limit:
            return hyperparameter_marginal(lattice.transposed())
        # The inner hyperparameter is distributed as a new group of a population with no spread.
        population = Population(
            name,
            lambda point, _: OneParameter(name, Atoms.point(point[name])),
            lattice.inner.link,
            1,
            (name,),
            equals=name,
        )
        first = np.zeros(1, np.intp)
        prior = self.hyperpriors[name]
        bound = prior if isinstance(prior, Density) and np.all(prior.proper) else None
        marginal = GroupMarginal(
            lattice, population, first[0], False, self.typical, first, Cache(), bound
        )
        return marginal.components([True])[0][1]

    def varies(self, hyperparameters: Collection[str]) -> bool:
        """Whether any of these is not fixed at a point."""
        return not all(is_point(self.hyperpriors[name]) for name in hyperparameters)

    def components(self, name: str, own_data: bool) -> list[tuple[Array, Distribution]]:
        """The components of a parameter's distribution, with their log weights.

        If `own_data` is false, each group's distribution is given the other groups' data alone.
        """
        population, group = self.populations[name], self.group
        is_alike = not population.data and not population.has_own_priors
        members = every = np.unique(population.kinds)
        if population.has_own_priors or len(members) > self.groups_at_once:
            members = np.unique(population.kinds[group])
        # What is worked out for all the groups serves the other blocks too.
        key = population.key, population.data and (population.data.key, own_data)
        kept = self.kept.get(key, Cache) if len(members) == len(every) else Cache()
        parts = population.components(self.typical, group)
        marginal = GroupMarginal(
            self._lattice,
            population,
            np.asarray(0) if is_alike else group,
            own_data and bool(population.data),
            self.typical,
            members,
            kept,
        )
        found = partial(marginal.components, [self.varies(p.hyperparameters) for _, p in parts])
        return kept.get("components", found) if is_alike else found()

    def ranking(self, name: str) -> SharedRanking:
        """The ranks and the extremes of a parameter, among all the groups."""
        population = self.populations[name]
        found = self._compared([population], np.arange(population.count))
        return replace(found, unseen=self._without_data(name))

    def _compared(self, populations: Sequence[Population], groups: Index) -> SharedRanking:
        """The ranking of these groups in all these populations together."""

        def rules(needs_slices: bool = False) -> Iterator[Rule]:
            if any(self.varies(each.hyperparameters) for each in populations):
                return self._rules(populations, needs_slices)
            return iter([Rule.at(self.typical)])

        given = (
            GivenGroups(x, groups, self.typical, lambda: next(rules()).nodes) for x in populations
        )
        return SharedRanking(list(given), rules)

    def _log_leading(self, event: Node) -> Array | None:
        """The log chance of an event that one of several arms leads, or None for any other.

        A small chance among a few arms is left to the general integral, which keeps its digits.
        """
        leader = leader_in(event)
        if not leader or len(leader.names) < 3 or not set(leader.names) <= set(self.populations):
            return None
        names, found = sorted(leader.names), np.empty(np.shape(self.group))
        arms = [self.populations[name] for name in names]
        if any(arm.has_own_priors and arm.normal for arm in arms):
            return None
        for group in np.unique(self.group):
            key = "arms", names, [(arm.key, arm.data and arm.data.key) for arm in arms], group
            ranking = self.kept.get(key, partial(self._compared, arms, np.array([group])))
            if ranking.has_point_masses or any(x.link != ranking.link for x in ranking.members):
                return None
            chances = ranking.outline[leader.is_highest]
            is_asked = np.equal(names, leader.names[0]) == leader.holds
            found[self.group == group] = chances[is_asked].sum() / chances.sum()
        return floats(np.log(found)) if len(names) > FEW_ARMS or np.all(found > TAIL) else None

    def _without_data(self, name: str) -> Callable[[], Distribution] | None:
        """The distribution of a group that has no data, if there is one. Its tails are heaviest."""
        population, every = self.populations[name], np.arange(self.populations[name].count)
        is_seen = population.data.likelihood(every).informative if population.data else False
        if np.all(is_seen):
            return None
        return lambda: mix(
            replace(self, group=np.asarray(np.argmin(is_seen))).components(name, True)
        )

    def _rules(self, populations: Sequence[Population], needs_slices: bool) -> Iterator[Rule]:
        """Ever finer rules for the hyperparameters, on which to compare these populations."""
        return lattice_rules(self._lattice)

    def separated(
        self, formula: Node, apart: Callable[[str], Distribution]
    ) -> tuple[Node, Mapping[str, Distribution]] | None:
        """A formula of dependent quantities, rewritten in independent ones, or None.

        `apart` gives the distribution of a parameter whose prior has no hyperparameter. A lattice
        has no such rewriting, but `NormalSolution` does.
        """
        return None

    def pair(self, in_general: Derived) -> SharedPair | None:
        """A formula of two parameters as a `SharedPair`, if it is one."""
        formula = in_general.formula
        names = names_in(formula)
        if len(names) != 2 or not all(name in self.populations for name in names):
            return None
        if not all(self.populations[n].is_conjugate or not self.populations[n].data for n in names):
            return None

        def given(point: Values) -> LinearPair | None:
            return LinearPair.of(formula, self._at(Integrand(factor=formula), point)[0])

        shape = np.broadcast_shapes(shape_at([formula], {}), np.shape(self.group))
        found = SharedPair(partial(lattice_rules, self._lattice), given, shape, in_general)
        return found if found.on(next(lattice_rules(self._lattice))) else None

    def extent(self, name: str) -> Extent | None:
        """Where a conjugate parameter lies, from its moments at a few nodes; None for any other."""
        population = self.populations.get(name)
        if not (population and population.hyperparameters and population.is_conjugate):
            return None
        rule, shape = next(lattice_rules(self._lattice)), np.shape(self.group)
        is_heavy = rule.log_weights > np.log(TAIL) + rule.log_weights.max()
        point = {n: leading(x[is_heavy], shape) for n, x in rule.nodes.items()}
        given = self._at(Integrand(factor=Name(name)), point)[0][name]
        if not all(isinstance(part, Beta | Gamma | Normal) for _, part in components(given)):
            return None
        weights = leading(special.softmax(rule.log_weights[is_heavy]), shape)
        centre = np.sum(weights * (means := given.mean()), axis=0)
        width = np.sqrt(np.sum(weights * (given.var() + (means - centre) ** 2), axis=0))
        low, high = components(given)[0][1].support()
        return Extent(low, high, [(centre, width)])

    def integral(self, integrand: Integrand, apart: Callable[[str], Distribution]) -> SignedLog:
        """The mean of an integrand whose quantities are not independent.

        It is a sum over the lattice, unless the event limits the hyperparameters themselves or a
        density of them alone is wanted. Those need nested quadrature.
        """
        if integrand.is_event and (log_p := self._log_leading(integrand.event)) is not None:
            return log_p, floats(1.0)
        own = [name for name in integrand.names if name not in self.hyperpriors]
        terms = [] if integrand.event is ONE else operands(integrand.event, "and")
        limits = [term for term in terms if not set(names_in(term)) & set(own)]
        if not own and (limits or integrand.surface):
            return self._nested.integral(integrand)
        others = [term for term in terms if term not in limits]
        rest = replace(integrand, event=all_of(others) if others else ONE)
        level = [integrand.surface[1]] if integrand.surface else []
        shape = np.broadcast_shapes(
            shape_at(integrand.formulas, {}), shape_of(*level, *[self.group] * bool(own))
        )
        if not limits:
            populations = [self.populations[name] for name in own]
            return self._lattice.mean(partial(at_nodes, rest, self._at, populations, shape))[1]

        def function(at: Point) -> SignedLog:
            point = {name: x.rounded for name, x in at.items()}
            is_idle = np.isnan(sum(point.values()))
            point = {name: np.where(is_idle, self.typical[name], x) for name, x in point.items()}
            return conditional_integral(*self._at(rest, point))

        return self._nested.integral(Integrand(all_of(limits), function=function, reads=self.used))

    def _at(self, integrand: Integrand, point: Values) -> tuple[dict[str, Distribution], Integrand]:
        """The parameters' distributions at `point`, and the integrand with that point put in.

        In their arrays, the axis of the hyperparameters' values comes before the axes of the cells.
        """
        point = {**self.typical, **point}
        rest, factors = integrand_at(integrand, point), {}
        for name in rest.names:
            population = self.populations[name]
            own = (self.hyperpriors[each] for each in population.hyperparameters)
            has_table = any(prior.discrete and not is_point(prior) for prior in own)
            factors[name] = population.posterior(point, self.group, has_table)
        return factors, rest

    @property
    def _nested(self) -> Joint:
        """The hyperparameters' posterior by nested quadrature, which follows an event's edge."""
        return self.kept.get("nested", self._new_nested)

    def _new_nested(self) -> Joint:
        names = list(self.hyperpriors)
        evidence, axes = Evidence([*map(GroupEvidence, self.observed)]), dict(self.hyperpriors)

        def dependence(point: Values) -> Array:
            rows = np.broadcast_arrays(*(point[name] for name in names))
            is_real, logs = ~np.isnan(sum(rows)), np.full(rows[0].shape, np.nan)
            some = {name: x[is_real] for name, x in zip(names, rows, strict=True)}
            if is_real.any():
                logs[is_real] = evidence.log_total(some, int(is_real.sum()))
            return logs

        if evidence.has_light_tails and set(names) <= set(self.light_tailed):
            return Dependent(axes, dependence)
        # Nested quadrature finds only the peaks that it is shown, so its total is checked.
        for name, prior in self.hyperpriors.items():
            if isinstance(prior, Density):
                axes[name] = _WithPeaks(prior, self.hyperparameter(name).bulk())
        found = Dependent(axes, dependence)
        whole = self._lattice_over(self._order if len(self._order) == len(names) else names)
        require(abs(found.log_total - whole.log_total) < 2 * PROMISE, INEXACT, Inexact)
        return found


@dataclass(frozen=True, eq=False)
class _WithPeaks(Density):
    """A hyperprior that also tells quadrature where the posterior has its peaks."""

    prior: Density
    peaks: Bulk

    @property
    def proper(self) -> Mask | bool:
        return self.prior.proper

    def support(self) -> tuple[Numbers, Numbers]:
        return self.prior.support()

    def bulk(self) -> Bulk:
        return [*self.peaks, *self.prior.bulk()]

    def logpdf(self, x: Numbers) -> Array:
        return self.prior.logpdf(x)

    def link_logpdf(self, link: Link, u: Array) -> Array:
        return self.prior.link_logpdf(link, u)
