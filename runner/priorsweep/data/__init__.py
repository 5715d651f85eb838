"""From a source's rows to a family's statistics. Knows no file format."""

from priorsweep.data.observed import Observed
from priorsweep.data.options import RowOptions
from priorsweep.data.reading import observe, observe_arms
from priorsweep.data.statistics import reduce_lists
from priorsweep.data.tables import DataTable, selections_of

__all__ = [
    "DataTable",
    "Observed",
    "RowOptions",
    "observe",
    "observe_arms",
    "reduce_lists",
    "selections_of",
]
