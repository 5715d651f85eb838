"""What a run found, its files, and the difference between two runs."""

from priorsweep.results.results import Results

__all__ = ["Results"]
