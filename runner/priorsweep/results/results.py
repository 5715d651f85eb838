"""The results of a run: all that reports, files and programs read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from priorsweep.arrays import Array, Index
from priorsweep.caching import cached_property
from priorsweep.errors import SpecError, located
from priorsweep.registry import Catalogue
from priorsweep.results.files import write_files
from priorsweep.results.findings import CheckResult, Extreme, Heading, SweepAxis
from priorsweep.results.folder import replacing
from priorsweep.results.primary import PrimaryAnalysis
from priorsweep.results.report import ReportFormat
from priorsweep.results.storage import StoredTable
from priorsweep.spec.document import Document


@dataclass(frozen=True)
class Results:
    title: str
    description: str | None
    document: Document
    """The spec: its `text`, and its `path` unless it came as a dict."""
    shape: tuple[int, ...]
    """Rows are the product of: groups and steps, named priors, then each of `axes`."""
    by: list[str]
    cumulative: bool
    prior_names: list[str]
    axes: list[SweepAxis]
    headings: list[Heading]
    stored: StoredTable
    baseline: pl.DataFrame
    """The primary analysis, a row for each group; no rows if there is none."""
    baseline_logs: Mapping[str, Array]
    """For Bayes factors, odds and probabilities."""
    extremes: Mapping[str, list[Extreme]]
    checks: Mapping[str, CheckResult]
    long_lists: Mapping[str, pl.DataFrame]
    """Lists that were cut at 1,000 entries, whole."""
    warnings: list[str]
    provenance: Mapping[str, Any]
    template: Path | None
    formats: Sequence[str]
    report_formats: Catalogue[ReportFormat] = field(repr=False)
    paint: Callable[[], PrimaryAnalysis] = field(repr=False)
    logs_at: Callable[[Index], Mapping[str, Array]] = field(repr=False)
    """Works out, for a few rows, the logs that `baseline_logs` has for the baseline."""
    scratch: object = field(default=None, repr=False)
    """Keeps a large table's temporary file alive."""

    @property
    def rows(self) -> int:
        return int(np.prod(self.shape))

    @property
    def keys(self) -> list[str]:
        """The table's first columns."""
        return [
            *self.by,
            *["step"] * self.cumulative,
            *["prior"] * bool(self.prior_names),
            *(axis.name for axis in self.axes),
        ]

    @cached_property
    def table(self) -> pl.DataFrame:
        return self.scan().collect()

    def scan(self) -> pl.LazyFrame:
        """The table, without loading it."""
        return self.stored.scan()

    @cached_property
    def portrait(self) -> PrimaryAnalysis:
        """The primary analysis in detail. It is worked out when first asked for."""
        return self.paint()

    @property
    def holds(self) -> bool:
        """Whether every check of severity "error" holds."""
        return all(check.holds or check.severity == "warn" for check in self.checks.values())

    def write(self, folder: str | Path, formats: Sequence[str] | None = None) -> list[Path]:
        """Replace the folder with these results, and give the paths of the reports."""
        reports: dict[str, str | bytes] = {}
        with self.document.locating():
            for name in self.formats if formats is None else formats:
                reports |= self._rendered(name)
        with replacing(Path(folder)) as new:
            write_files(self, reports, new)
        return [Path(folder) / name for name in reports if "/" not in name]

    def _rendered(self, name: str) -> Mapping[str, str | bytes]:
        report, (origin,) = self.report_formats.get(name), self.report_formats.origins[name]
        try:
            with located(("report",), named=False):
                return dict(report.render(self))
        except Exception as error:
            if origin.is_built_in or isinstance(error, SpecError):
                raise
            raise SpecError(
                f"{origin} failed to render {name}: {type(error).__name__}: {error}", ("report",)
            ) from error
