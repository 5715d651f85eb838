"""The content of a report, said once for every format."""

from collections.abc import Callable, Iterator

from priorsweep_reports.grid import Grid
from priorsweep_reports.parts import Part, Section
from priorsweep_reports.sections.answer import answer
from priorsweep_reports.sections.design import boundaries, operating
from priorsweep_reports.sections.hierarchy import groups, hyperparameters, learned
from priorsweep_reports.sections.inference import hypotheses, posterior, predictions
from priorsweep_reports.sections.inputs import data, model
from priorsweep_reports.sections.methods import methods
from priorsweep_reports.sections.movements import title_of
from priorsweep_reports.sections.sensitivity import sensitivity

SECTIONS: dict[str, tuple[str, Callable[[Grid], Iterator[Part]]]] = {
    "answer": ("The answer", answer),
    "boundaries": ("Rules and boundaries", boundaries),
    "operating": ("Operating characteristics", operating),
    "data": ("Data", data),
    "model": ("Model and priors", model),
    "learned": ("Priors from earlier data", learned),
    "groups": ("The groups together", groups),
    "hyperparameters": ("Hyperparameters", hyperparameters),
    "posterior": ("Estimates", posterior),
    "hypotheses": ("Hypotheses", hypotheses),
    "sensitivity": ("", sensitivity),
    "predictions": ("Predictions", predictions),
    "methods": ("Methods and provenance", methods),
}


def sections_of(grid: Grid) -> dict[str, Section]:
    """One that does not apply has no parts."""
    return {
        name: Section(title or title_of(grid), list(parts(grid)))
        for name, (title, parts) in SECTIONS.items()
    }
