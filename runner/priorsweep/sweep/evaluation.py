"""Evaluate a plan at any cells, and name the cell or the plugin that is at fault."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import ceil, prod
from typing import Any

import numpy as np

from priorsweep.analysis.evaluator import Evaluator
from priorsweep.analysis.scene import Scene
from priorsweep.arrays import Index, Mask, Shape
from priorsweep.errors import CellError, SpecError, TooLittleData
from priorsweep.numerics.batches import MOST_CELLS, Crowded, block_of
from priorsweep.plan.plan import Plan
from priorsweep.sweep.cells import Cells, Label

Arrays = dict[str, Any]
Question = Callable[[Evaluator], Mapping[str, Any]]
"""Its answers broadcast to the cells. Those named with a leading * have rows in front of them."""


def evaluator_at(plan: Plan, cells: Cells) -> Evaluator:
    return Evaluator(Scene(plan, cells.unit, int(cells.prior), cells.variables))


def evaluate(
    plan: Plan, cells: Cells, question: Question, ready: Evaluator | None = None
) -> Arrays:
    """`ready` is an evaluator of these very cells, which may know some answers already."""
    if cells.prior.ndim:
        priors = np.broadcast_to(cells.prior, cells.shape)
        parts = [
            (priors == index, replace(cells[priors == index], prior=np.asarray(index)))
            for index in np.unique(cells.prior)
        ]
        return _merged(
            [(chosen, evaluate(plan, part, question)) for chosen, part in parts], cells.shape
        )
    try:
        with np.errstate(all="ignore"), block_of(prod(cells.shape)):
            evaluator = ready or evaluator_at(plan, cells)
            evaluator.check()
            return {
                name: _spread(name, np.asarray(answer), cells.shape)
                for name, answer in question(evaluator).items()
            }
    except Crowded:
        rows = np.arange(prod(cells.shape))
        pieces = np.array_split(rows, ceil(len(rows) / (MOST_CELLS // 4)))
        return _merged(
            [(piece, evaluate(plan, cells[piece], question)) for piece in pieces], cells.shape
        )
    except CellError as error:
        faulty = _faulty_cells(error, cells.shape)
        early = faulty & ~np.isin(cells.unit, plan.last_units)
        if isinstance(error, TooLittleData) and early.any():
            return _without_early_steps(plan, cells, question, early)
        raise _with_cell(error, plan, cells, faulty) from None
    except SpecError:
        raise
    except RecursionError:
        raise SpecError(
            "summaries are defined through too long a chain of others. Shorten it.", ("summaries",)
        ) from None
    except Exception as error:
        if not (
            outside := [
                str(origin) for origin in dict.fromkeys(plan.origins) if not origin.is_built_in
            ]
        ):
            raise
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise SpecError(
            f"{' or '.join(outside)} failed, or gave an array of the wrong shape: "
            f"{type(error).__name__}: {error} (in {place.name}). Run priorsweep plugin check on "
            "it.",
            ("family",),
        ) from error


def _spread(name: str, answer: Any, shape: Shape) -> Any:
    if not name.startswith("*"):
        return np.broadcast_to(answer, shape)
    rows = answer.reshape(len(answer), *(1,) * (len(shape) + 1 - answer.ndim), *answer.shape[1:])
    return np.broadcast_to(rows, (len(answer), *shape))


def _merged(parts: Sequence[tuple[Mask | Index, Arrays]], shape: Shape) -> Arrays:
    """Cells that no part has are null."""
    merged = {}
    for name, first in parts[0][1].items():
        rows = (max(len(answers[name]) for _, answers in parts),) if name.startswith("*") else ()
        is_text = first.dtype.kind in "UO"
        whole = np.full(
            (*rows, prod(shape)), "" if is_text else np.nan, dtype=object if is_text else float
        )
        for chosen, answers in parts:
            (whole[: len(answers[name])] if rows else whole)[..., chosen.ravel()] = answers[name]
        merged[name] = whole.reshape(rows + shape)
    return merged


def _without_early_steps(plan: Plan, cells: Cells, question: Question, early: Mask) -> Arrays:
    if not early.all():
        return _merged([(~early, evaluate(plan, cells[~early], question))], cells.shape)
    # Only the names and the rows of the answers are needed: any last step will give them.
    last = replace(cells[np.zeros(1, dtype=np.intp)], unit=plan.last_units[:1])
    return _merged(
        [
            (
                ~early,
                {name: answer[..., :0] for name, answer in evaluate(plan, last, question).items()},
            )
        ],
        cells.shape,
    )


def _faulty_cells(error: CellError, shape: Shape) -> Mask:
    """Its mask may have nodes or outcomes in front of the cells."""
    mask = np.asarray(error.cells)
    while mask.ndim > len(shape) or any(
        own not in (1, length) for own, length in zip(mask.shape[::-1], shape[::-1], strict=False)
    ):
        mask = np.asarray(mask.any(axis=0))
    return np.broadcast_to(mask, shape)


def _with_cell(error: CellError, plan: Plan, cells: Cells, faulty: Mask) -> SpecError:
    label = cells[np.asarray([np.argmax(faulty)])].labels(plan)[0]
    everywhere = faulty.all() and prod(cells.shape) == plan.cells > 1
    where = "" if everywhere or not label else f" This is at {described(label)}."
    where += " This is in the baseline." if plan.variables and not cells.variables else ""
    return SpecError.of(
        replace(problem, message=problem.message + where) for problem in error.problems
    )


def described(label: Label, digits: int = 12) -> str:
    return ", ".join(
        f"{name} = {value:.{digits}g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in label.items()
    )
