"""Summaries and checks as compiled, and the shapes of the calls in them."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

from priorsweep.errors import Key, SpecError, listed
from priorsweep.formulas.tree import (
    CONNECTIVES,
    Call,
    Name,
    Node,
    call,
    is_call,
    walk,
)
from priorsweep.model.summary import Gives

SETTINGS = ("prior", "baseline")
"""They take a summary, and give it as it is in another analysis."""
RANDOM = ("future", "approx")
SAME_TEXT = ":same_text"
SPECIAL = (*SETTINGS, *RANDOM, "chance")
PARTS = {Gives.INTERVAL: ("low", "high"), Gives.SET: ("low", "high", "gaps")}


@dataclass(frozen=True)
class Column:
    """A summary or a check. An interval fills several columns of the table."""

    name: str
    key: Key
    text: str
    node: Node
    gives: Gives
    severity: Literal["error", "warn"] | None = None

    @property
    def headings(self) -> list[str]:
        return (
            [f"{self.name}_{part}" for part in PARTS[self.gives]]
            if self.gives in PARTS
            else [self.name]
        )


def arguments_of(
    node: Call, names: Collection[str], optional: int = 0, extra: Collection[str] = ()
) -> dict[str, Node]:
    """A call's arguments by name, however they were written."""
    usage = f"{node.function}({', '.join(names)})"
    given = dict(zip(names, node.arguments, strict=False))
    for name, value in node.keywords:
        if name in given or (name not in names and name not in extra):
            raise SpecError(
                f"{usage} takes no {'second ' if name in given else ''}{name}=."
                + (f" It also takes {listed(f'{e}=' for e in extra)}." if extra else "")
            )
        given[name] = value
    if len(node.arguments) > len(names) or any(
        name not in given for name in list(names)[: len(names) - optional]
    ):
        raise SpecError(f"{node.function} is written {usage}.")
    return given


def outermost(node: Node) -> Node:
    """Inside any prior(...) and baseline(...)."""
    while isinstance(node, Call) and node.function in SETTINGS and len(node.arguments) == 1:
        node = node.arguments[0]
    return node


def log_of(node: Node) -> Node | None:
    """The formula of a ratio's or a probability's log, which keeps its size."""
    if not isinstance(node, Call):
        return None
    if node.function in SETTINGS and node.arguments and (inner := log_of(node.arguments[0])):
        return call(node.function, inner)
    if node.function == "odds" and node.arguments:
        sides = (
            Call("log_prob", (event,), node.keywords)
            for event in (node.arguments[0], call("not", node.arguments[0]))
        )
        return call("-", *sides)
    return (
        replace(node, function=f"log_{node.function}") if node.function in ("bf", "prob") else None
    )


def names_hypotheses(event: Node, hypotheses: Collection[str]) -> bool:
    """Whether an event is a hypothesis, or several joined by and, or and not."""
    parts = walk(event, lambda parent: parent.function in CONNECTIVES)
    return all(
        is_call(p, *CONNECTIVES) or (isinstance(p, Name) and p.name in hypotheses) for p in parts
    )
