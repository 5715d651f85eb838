"""From a source's rows to a family's statistics. Knows no file format."""

from priorsweep.data.observed import Observed, observe
from priorsweep.data.options import RowOptions
from priorsweep.data.statistics import reduce_lists

__all__ = ["Observed", "RowOptions", "observe", "reduce_lists"]
