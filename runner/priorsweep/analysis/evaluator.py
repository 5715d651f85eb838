"""The values of summaries and checks in a scene. Each part of a formula is worked out once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from priorsweep.analysis.chance import chance
from priorsweep.analysis.quantities import Random, Standpoint
from priorsweep.analysis.scene import Scene
from priorsweep.analysis.weighing import Contender, Weighing
from priorsweep.arrays import Array, floats, stacked
from priorsweep.caching import cached_property
from priorsweep.distributions.base import Distribution
from priorsweep.distributions.foreign import adopt
from priorsweep.errors import located
from priorsweep.formulas.evaluate import CONSTANTS, OPERATIONS, bind, evaluate
from priorsweep.formulas.tree import (
    COMPARISONS,
    CONNECTIVES,
    Call,
    Name,
    Node,
    Text,
    is_call,
    rewritten,
)
from priorsweep.model.summary import Gives, Takes
from priorsweep.numerics.crossings import Verdicts, margin
from priorsweep.plan.columns import RANDOM, SAME_TEXT, arguments_of, names_hypotheses


class Evaluator:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.plan, self.weighing = scene, scene.plan, Weighing(scene)
        self._known: dict[Node, Any] = {}
        self._distributions: dict[tuple[Node, str | None], Distribution] = {}

    @cached_property
    def before(self) -> "Evaluator":
        return Evaluator(self.scene.before())

    @cached_property
    def baseline(self) -> "Evaluator":
        return Evaluator(self.scene.baseline())

    def check(self) -> None:
        self.scene.check()
        self.weighing.check()

    def value(self, node: Node) -> Any:
        """An array, or for an interval an Interval."""
        if isinstance(node, Name) and node.name in CONSTANTS:
            return floats(CONSTANTS[node.name])
        if not isinstance(node, Name | Call) or is_call(node, *OPERATIONS):
            return evaluate(node, self.value)
        if node not in self._known:
            self._known[node] = (
                self._named(node.name) if isinstance(node, Name) else self._called(node)
            )
        return self._known[node]

    def verdicts(self, condition: Node) -> Verdicts:
        """A condition's truth, with that of each comparison in it and how narrowly it is so."""
        atoms = self.atoms(condition)
        margins = [
            margin(*map(self.value, atom.arguments))
            if isinstance(atom, Call) and atom.function in COMPARISONS
            else self.value(atom) - 0.5
            for atom in atoms
        ]
        holds = np.asarray(self.value(condition) == 1)
        return Verdicts(
            holds,
            stacked([self.value(atom) for atom in atoms], holds.shape),
            stacked(margins, holds.shape),
        )

    def atoms(self, condition: Node) -> list[Node]:
        """The comparisons of a condition, through any conditions that it names."""
        found: dict[Node, None] = {}
        pending, seen = [condition], set()
        while pending:
            node = pending.pop()
            if isinstance(node, Call) and node.function in CONNECTIVES:
                pending += reversed(node.arguments)
            elif isinstance(node, Name) and node.name in self.plan.columns:
                pending += [] if node in seen else [self.plan.columns[node.name].node]
                seen.add(node)
            else:
                found[node] = None
        return list(found)

    def _named(self, name: str) -> Any:
        if name in self.plan.columns:
            with located(self.plan.columns[name].key):
                return self.value(self.plan.columns[name].node)
        if name in self.plan.headings:
            owner = self.plan.headings[name].name
            return getattr(self.value(Name(owner)), name.removeprefix(f"{owner}_"))
        return self.scene.values[name]

    def _called(self, node: Call) -> Any:
        if node.function in ("prior", "baseline"):
            other = self.before if node.function == "prior" else self.baseline
            return other.value(arguments_of(node, ["summary"])["summary"])
        if node.function == SAME_TEXT:
            left, right = (
                np.asarray(side.text if isinstance(side, Text) else self.value(side))
                for side in node.arguments
            )
            return np.where((left == "") | (right == ""), np.nan, left == right)
        if node.function == "chance":
            return self._chance(arguments_of(node, ["condition", "after"], extra=["given", "at"]))
        function = self.plan.functions[node.function]
        written = arguments_of(node, function.written, function.optional, ["given"])
        standpoint = self.standpoint(written.get("given"))
        arguments = [
            standpoint
            if takes is Takes.ANALYSIS
            else self._argument(written[name], takes, standpoint)
            for name, takes in function.takes.items()
            if takes is Takes.ANALYSIS or name in written
        ]
        result = function.compute(*arguments)
        return floats(result) if function.gives in (Gives.NUMBER, Gives.CONDITION) else result

    def standpoint(self, given: Node | None) -> Standpoint:
        return Standpoint(self.weighing, given.name if isinstance(given, Name) else None)

    def _argument(self, node: Node, takes: Takes, standpoint: Standpoint) -> Any:
        if takes is Takes.NUMBER:
            return self.value(node)
        if takes is Takes.HYPOTHESIS and isinstance(node, Name):
            return Contender(self.scene, node.name)
        if takes is Takes.EVENT and names_hypotheses(node, self.plan.hypotheses):
            return self.weighing.chances(node)
        if takes is Takes.QUANTITY:
            return self.distribution(node, standpoint)
        random = self.random(node, standpoint)
        return random.chances() if takes is Takes.EVENT else random

    def distribution(self, node: Node, standpoint: Standpoint) -> Distribution:
        if (key := (node, standpoint.given)) not in self._distributions:
            if isinstance(node, Call) and node.function in RANDOM:
                self._distributions[key] = self._derived(node, standpoint)
            else:
                self._distributions[key] = self.random(node, standpoint).distribution()
        return self._distributions[key]

    def _derived(self, node: Call, standpoint: Standpoint) -> Distribution:
        if node.function == "future":
            return standpoint.belief.predictive(
                standpoint.future(self.value(arguments_of(node, ["size"])["size"]))
            )
        arguments = arguments_of(node, ["parameter"], extra=["at"])
        return standpoint.approximation(
            self.random(arguments["parameter"], standpoint), arguments.get("at") == Text("mle")
        )

    def random(self, node: Node, standpoint: Standpoint) -> Random:
        placeholders: dict[Node, str] = {}

        def placeholder(part: Node) -> Node | None:
            if is_call(part, *RANDOM):
                return Name(placeholders.setdefault(part, f":{len(placeholders)}"))
            return part if isinstance(part, Call) and part.function not in OPERATIONS else None

        formula = rewritten(node, placeholder)
        derived: dict[str, Callable[[], Distribution]] = {
            name: partial(self.distribution, part, standpoint)
            for part, name in placeholders.items()
        }
        return Random(
            bind(formula, [*self.plan.random_names, *derived], self.value), standpoint, derived
        )

    def _chance(self, arguments: dict[str, Node]) -> Array:
        standpoint = self.standpoint(arguments.get("given"))
        future = standpoint.future(size := self.value(arguments["after"]))
        standpoint.likelihood.pooled(future)  # a family that cannot pool says so first
        condition = arguments["condition"]
        if not np.any(future.informative):
            return floats(self.value(condition) == 1)
        # Where no more data will come, the outcome is of no consequence: draw it as for some size.
        drawn = standpoint.future(np.where(future.informative, size, np.max(size)))
        if "at" in arguments:
            x = self.value(arguments["at"])
            self.scene.space(self.plan.parameters).require_inside(x)
            outcomes = adopt(drawn.sampling(x))
        else:
            outcomes = standpoint.belief.predictive(drawn)

        def judge(outcome: Array) -> Verdicts:
            more = future.seen(np.where(future.informative, outcome, 0.0))
            return Evaluator(self.scene.after(more)).verdicts(condition)

        return chance(outcomes, judge)
