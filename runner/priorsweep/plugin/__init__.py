"""All that a plugin may import. It changes incompatibly only with API_VERSION."""

from priorsweep.arrays import Array, Mask, Numbers
from priorsweep.data.layouts import (
    Count,
    Dispersion,
    Inline,
    Kind,
    Mean,
    Remainder,
    Rows,
    Squares,
    Statistic,
    Sum,
)
from priorsweep.data.source import LINE, Reading, Request, Source, folded
from priorsweep.distributions.base import Bulk, Chances, Distribution, Interval
from priorsweep.distributions.counts import Counts
from priorsweep.distributions.density import ClosedForm, Density
from priorsweep.distributions.foreign import DistributionLike
from priorsweep.distributions.named import (
    Beta,
    Gamma,
    InverseGamma,
    Logistic,
    Normal,
    StudentT,
    Uniform,
)
from priorsweep.distributions.named_counts import Binomial, NegativeBinomial, Poisson
from priorsweep.distributions.noncentral import NoncentralT
from priorsweep.distributions.numerical import Improper, OnScale
from priorsweep.errors import (
    SpecError,
    TooLittleData,
    Unavailable,
    dotted,
    listed,
    require,
    suggestion,
)
from priorsweep.model.family import Family, JointPrior
from priorsweep.model.grades import GRADES, grade_of
from priorsweep.model.prior import Prior
from priorsweep.model.summary import Analysis, Gives, Hypothesis, Moments, Summary, Takes
from priorsweep.numerics import beta, counts, gamma, student
from priorsweep.numerics.line import Line
from priorsweep.plugin.hooks import API_VERSION, hookimpl
from priorsweep.results import Results, words
from priorsweep.results.findings import (
    Axis,
    CheckResult,
    Extreme,
    Heading,
    Label,
    Stretch,
    TippingPoint,
)
from priorsweep.results.portrait import (
    Curve,
    Estimate,
    Figures,
    Forecast,
    HypothesisFacts,
    Portrait,
    PriorFacts,
    SampleFacts,
)
from priorsweep.results.report import Files, ReportFormat
from priorsweep.spec.validation import Table

__all__ = [
    "API_VERSION",
    "GRADES",
    "LINE",
    "Analysis",
    "Array",
    "Axis",
    "Beta",
    "Binomial",
    "Bulk",
    "Chances",
    "CheckResult",
    "ClosedForm",
    "Count",
    "Counts",
    "Curve",
    "Density",
    "Dispersion",
    "Distribution",
    "DistributionLike",
    "Estimate",
    "Extreme",
    "Family",
    "Figures",
    "Files",
    "Forecast",
    "Gamma",
    "Gives",
    "Heading",
    "Hypothesis",
    "HypothesisFacts",
    "Improper",
    "Inline",
    "Interval",
    "InverseGamma",
    "JointPrior",
    "Kind",
    "Label",
    "Line",
    "Logistic",
    "Mask",
    "Mean",
    "Moments",
    "NegativeBinomial",
    "NoncentralT",
    "Normal",
    "Numbers",
    "OnScale",
    "Poisson",
    "Portrait",
    "Prior",
    "PriorFacts",
    "Reading",
    "Remainder",
    "ReportFormat",
    "Request",
    "Results",
    "Rows",
    "SampleFacts",
    "Source",
    "SpecError",
    "Squares",
    "Statistic",
    "Stretch",
    "StudentT",
    "Sum",
    "Summary",
    "Table",
    "Takes",
    "TippingPoint",
    "TooLittleData",
    "Unavailable",
    "Uniform",
    "beta",
    "counts",
    "dotted",
    "folded",
    "gamma",
    "grade_of",
    "hookimpl",
    "listed",
    "require",
    "student",
    "suggestion",
    "words",
]
