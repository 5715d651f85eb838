"""Evaluate a plan at any cells, and name the cell or the plugin that is at fault."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import ceil, prod
from typing import Any

import numpy as np

from priorsweep.analysis.analysis import Analysis
from priorsweep.analysis.evaluator import Evaluator, needs_more_data
from priorsweep.analysis.hierarchy import FEW_GROUPS
from priorsweep.arrays import Index, Mask, Shape, floats, leading
from priorsweep.errors import CellError, SpecError, TooLittleData, Unavailable, show_traceback
from priorsweep.hierarchy.lattice import ImproperPosterior
from priorsweep.numerics.batches import MOST_CELLS, Crowded, block_of
from priorsweep.plan.plan import Plan
from priorsweep.results.findings import Label
from priorsweep.sweep.cells import Cells
from priorsweep.sweep.progress import count_done

Arrays = dict[str, Any]
Question = Callable[[Evaluator], Mapping[str, Any]]
"""Its answers broadcast to the cells. Those named with a leading * have rows in front of them."""

SKIPPED = ":skipped"


def evaluator_at(plan: Plan, cells: Cells) -> Evaluator:
    """The evaluator of cells that share a model.

    That of a small hierarchy is kept, for the table, the baseline and the search all ask for it.
    """
    cells = cells.by_model(plan)[0]
    analysis = Analysis(plan, cells.unit, int(cells.prior), cells.variables)
    if not (plan.hierarchy and plan.hierarchy.variables and prod(cells.shape) <= FEW_GROUPS):
        return Evaluator(analysis)
    key = cells.unit, cells.prior, [floats(analysis.values[name]) for name in plan.variables]
    return plan.hierarchy.evaluators.get(key, lambda: Evaluator(analysis))


def focus_of(plan: Plan, group: int | None = None) -> Evaluator:
    """Of the cell that reports describe. The run, the terminal and the reports share its work."""
    cells = Cells.focus(plan, group)
    found: Evaluator = plan.kept.get(("focus", int(cells.unit)), lambda: evaluator_at(plan, cells))
    return found


def explore(plan: Plan, cells: Cells, question: Question) -> Arrays:
    """For a search. A cell that cannot be computed is null, and has 1 as its answer SKIPPED."""
    return evaluate(plan, cells, lambda e: {**question(e), SKIPPED: 0.0}, forgiving=True)


def evaluate(
    plan: Plan,
    cells: Cells,
    question: Question,
    ready: Evaluator | None = None,
    forgiving: bool = False,
) -> Arrays:
    """`ready` is an evaluator of these very cells, which may know some answers already."""

    def in_parts(parts: Sequence[Mask | Index]) -> Arrays:
        return _merged(
            [(part, evaluate(plan, cells[part], question, None, forgiving)) for part in parts],
            cells.shape,
        )

    if cells.prior.ndim:
        priors = np.broadcast_to(cells.prior, cells.shape)
        return in_parts([priors == index for index in np.unique(priors)])
    if len(models := cells.by_model(plan)[1]) > 1:
        return in_parts(models)
    try:
        with np.errstate(all="ignore"), block_of(prod(cells.shape)):
            evaluator = ready or evaluator_at(plan, cells)
            _check(evaluator)
            answers = {
                name: _spread(name, np.asarray(answer), cells.shape)
                for name, answer in question(evaluator).items()
            }
    except Crowded:
        rows = np.arange(prod(cells.shape))
        return in_parts(np.array_split(rows, ceil(len(rows) / (MOST_CELLS // 4))))
    except ImproperPosterior:
        if np.isin(cells.unit, plan.last_units).any():
            raise
        answers = _nulls(plan, cells, question)  # an early step, or an omission, has too few groups
    except (CellError, Unavailable) as error:
        if isinstance(error, TooLittleData) or needs_more_data(error):
            units = np.broadcast_to(cells.unit, cells.shape).ravel()
            apart = np.where(np.isin(units, plan.incomplete_units), units, -1)
            if np.ptp(apart):
                return in_parts([np.flatnonzero(apart == unit) for unit in np.unique(apart)])
        if not isinstance(error, CellError):
            raise
        faulty = _faulty_cells(error, cells.shape)
        early = isinstance(error, TooLittleData) & ~np.isin(cells.unit, plan.complete_units)
        skips = forgiving and not np.any(faulty & early)
        excused = faulty & (early | skips)
        if not excused.any():
            raise _with_cell(error, plan, cells, faulty) from None
        answers = _nulls(plan, cells, question) if excused.all() else in_parts([~excused])
        return answers | ({SKIPPED: np.where(excused, 1.0, answers[SKIPPED])} if skips else {})
    except SpecError:
        raise
    except RecursionError:
        message = "summaries are defined through too long a chain of others. Shorten it."
        raise SpecError(message, ("summaries",)) from None
    except Exception as error:
        outside = [str(origin) for origin in dict.fromkeys(plan.origins) if not origin.is_built_in]
        if not outside:
            raise
        show_traceback()
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise SpecError(
            f"{' or '.join(outside)} failed, or gave an array of the wrong shape: "
            f"{type(error).__name__}: {error} (in {place.name}). Run priorsweep plugin check on "
            "it, or set PRIORSWEEP_DEBUG=1 to see where.",
            ("family",),
        ) from error
    count_done(prod(cells.shape))
    return answers


def _check(evaluator: Evaluator) -> None:
    try:
        evaluator.analysis.check()
    except SpecError as error:
        if not (needs_more_data(error) and evaluator.lacks_an_arm):
            raise


def _spread(name: str, answer: Any, shape: Shape) -> Any:
    if not name.startswith("*"):
        return np.broadcast_to(answer, shape)
    return np.broadcast_to(leading(answer, shape), (len(answer), *shape))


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


def _nulls(plan: Plan, cells: Cells, question: Question) -> Arrays:
    """Only the names and the rows of the answers are needed, and any sound cell gives those."""
    sound = evaluate(plan, Cells.focus(plan), question)
    empty = {name: answer[..., :0] for name, answer in sound.items()}
    return _merged([(np.zeros(0, dtype=np.intp), empty)], cells.shape)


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


def described(label: Label) -> str:
    return ", ".join(
        f"{name} = {value:.12g}" if isinstance(value, float) else f"{name} = {value}"
        for name, value in label.items()
        if value != ""
    )
