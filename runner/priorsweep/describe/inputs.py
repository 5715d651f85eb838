"""What went in: the source of the data, and their totals."""

import numpy as np

from priorsweep.analysis.analysis import Analysis
from priorsweep.arrays import Array, floats
from priorsweep.describe.curves import single
from priorsweep.results.primary import SampleFacts


def sample_of(analysis: Analysis, arm: str | None) -> SampleFacts:
    observed = analysis.plan.samples[arm].observed
    totals = {
        name: single(value)
        for name, value in _totals(analysis, arm).items()
        if not name.startswith("remainder")  # the rounding error of a mean
    }
    rows = observed.provenance["rows_kept"] if observed else 0
    is_pooled = observed is not None and (observed.cumulative or rows > observed.count)
    is_pooled = is_pooled and rows > 1 and analysis.model.family is not None
    return SampleFacts(
        arm,
        observed.provenance if observed else None,
        totals,
        is_pooled,
        observed.dispersion if observed else None,
    )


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
