"""The results of a run: all that reports, files and programs read."""

import html
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import polars as pl

from priorsweep.caching import cached_property
from priorsweep.errors import SpecError, located
from priorsweep.plan.plan import Plan
from priorsweep.registry import Catalogue
from priorsweep.results.brief import lines_of
from priorsweep.results.design import Design
from priorsweep.results.files import HEADLINE, write_files
from priorsweep.results.findings import CheckResult, Extreme, Heading, Label, SweepAxis
from priorsweep.results.folder import replacing
from priorsweep.results.primary import PrimaryAnalysis, Standing
from priorsweep.results.report import Files, ReportFormat
from priorsweep.results.storage import StoredTable
from priorsweep.spec.document import Document


@dataclass(frozen=True, repr=False)
class Results:
    """What a run found, as plain data: it pickles, and `read` opens a stored one."""

    title: str
    description: str | None
    document: Document
    """The spec: its `text`, and its `path` unless it came as a dict. A folder keeps neither."""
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
    baseline_logs: pl.DataFrame
    """Row for row, the logs of its values that have run out of digits; often no columns."""
    extremes: Mapping[str, list[Extreme]]
    checks: Mapping[str, CheckResult]
    long_lists: Mapping[str, pl.DataFrame]
    """Lists that were cut at 1,000 entries, whole."""
    warnings: list[str]
    provenance: Mapping[str, Any]
    step_column: str | None = None
    """The column of the data whose values are the steps."""
    design: Design | None = None
    """With looks: the boundaries and the decision now, in the cell that reports describe."""
    template: Path | None = None
    formats: Sequence[str] = ()
    plan: Plan | None = None
    """The compiled spec, from which `portrait` is worked out."""
    plugins: Sequence[object] = ()
    """Those given to the run, for their report formats."""
    folder: Path | None = None
    """The result folder, if they were read from one."""
    indexes: Sequence[str] = ()
    """The formats that have an index beside the result folder, for a report to link to."""

    @staticmethod
    def read(folder: str | Path) -> "Results":
        """Open a folder that a run wrote. One that is missing or damaged raises SpecError."""
        from priorsweep.results.reading import read_results

        return read_results(Path(folder))

    def __repr__(self) -> str:
        statuses = [check.status for check in self.checks.values()]
        verdict = ", a check fails" if not self.holds else ", checks hold" * bool(self.checks)
        verdict = ", a check warns" if self.holds and "warns" in statuses else verdict
        return f"<Results {self.title!r}: {self.rows:,} row{'s' * (self.rows != 1)}{verdict}>"

    def _repr_html_(self) -> str:
        """For a notebook: what the terminal shows."""
        each = ((html.escape(line.text), line.bold) for line in lines_of(self))
        text = "\n".join(f"<b>{text}</b>" if bold else text for text, bold in each)
        return f"<pre>{text}</pre>"

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds no code of any plugin, so it takes the portrait in place of the plan."""
        state = {name: value for name, value in vars(self).items() if name != "table"}
        if self.plan is None:
            return state
        derived = {name: getattr(self, name) for name in ("portrait", "arm_sizes", "standings")}
        return state | derived | {"plan": None, "plugins": ()}

    @property
    def rows(self) -> int:
        return prod(self.shape)

    @property
    def keys(self) -> list[str]:
        """The table's first columns."""
        return [
            *self.by,
            *["step"] * self.cumulative,
            *filter(None, [self.step_column]),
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
        from priorsweep.sweep.describing import primary_analysis

        if self.plan is None:
            raise SpecError(
                "results that were read from a folder have no portrait, which the html and md "
                "reports need. Run the spec again."
            )
        return primary_analysis(self.plan, self)

    @cached_property
    def arm_sizes(self) -> tuple[Label, dict[str, float]]:
        """The portrait's cell, and each arm's size there. A folder keeps neither."""
        from priorsweep.sweep.describing import arm_sizes

        return arm_sizes(self.plan) if self.plan else ({}, {})

    @cached_property
    def standings(self) -> list[Standing]:
        """Which arm is ahead, in each of a few groups or metrics. A folder does not keep it."""
        from priorsweep.sweep.describing import standings

        return standings(self.plan) if self.plan else []

    @property
    def holds(self) -> bool:
        """Whether every check of severity "error" holds."""
        return all(check.status != "fails" for check in self.checks.values())

    def write(
        self,
        folder: str | Path,
        formats: Sequence[str] | None = None,
        plugins: Iterable[object] = (),
    ) -> list[Path]:
        """Replace the folder with these results, and give the paths of the reports.

        `formats` are by default the spec's. `plugins` add to those that the run was given.
        """
        from priorsweep.plugin.loading import load_registry

        reports: dict[str, str | bytes] = {}
        if names := self.formats if formats is None else formats:
            known = load_registry({id(p): p for p in (*self.plugins, *plugins)}.values()).reports
            with self.document.locating():
                for name in names:
                    reports |= self._rendered(name, known)
        with replacing(Path(folder)) as new:
            write_files(self, reports, new)
        return [Path(folder) / name for name in reports if "/" not in name and name != HEADLINE]

    def _rendered(self, name: str, known: Catalogue[ReportFormat]) -> Files:
        report, (origin,) = known.get(name), known.origins[name]
        try:
            with located(("report",), named=False):
                return dict(report.render(self))
        except Exception as error:
            if origin.is_built_in or isinstance(error, SpecError):
                raise
            raise SpecError(
                f"{origin} failed to render {name}: {type(error).__name__}: {error}", ("report",)
            ) from error
