"""Colours, dashes and markers. No series is told from another by colour alone."""

from typing import Any

from priorsweep_reports.figures import chart

FONT, SMALL_FONT = 12.0, 11.25
"""In points, which are pixels on a phone 390 wide."""
PAPER, INK, MUTED, GRID = "#ffffff", "#1f2328", "#59636e", "#dde2e7"
BAND_SHADES = ("#fefefe", "#f3f5f7", "#e9edf1", "#dfe4ea")
# Okabe and Ito's colours, for colour-blind readers.
SERIES: list[tuple[str, Any]] = [
    ("#0072b2", "solid"),
    ("#d55e00", (0, (4, 1.5))),
    ("#009e73", (0, (5, 1.5, 1, 1.5))),
    ("#cc79a7", (0, (1, 1.2))),
    ("#e69f00", (0, (8, 2))),
    ("#56b4e9", (0, (3, 1, 1, 1, 1, 1))),
]
MARKERS = {
    "dot": ("o", 4.5, False),
    "ring": ("o", 8, True),
    "diamond": ("D", 5.5, True),
    "square": ("s", 6, False),
    "up": ("^", 6, False),
    "down": ("v", 6, False),
    "cross": ("X", 7, False),
}
"""matplotlib's name, the size, and whether it is hollow."""

IN_THE_DARK = {
    PAPER: "#0d1117",
    INK: "#e6edf3",
    MUTED: "#a3adb8",
    GRID: "#30363d",
    "#0072b2": "#4aa8ec",
    "#d55e00": "#f58a3c",
    **dict(zip(BAND_SHADES, ("#0d1117", "#151b23", "#1d242e", "#252d39"), strict=True)),
}
_DARK_RULES = "".join(
    f'[style*="{paint}: {light}"]{{{paint}:{dark}!important}}'
    for light, dark in IN_THE_DARK.items()
    for paint in ("fill", "stroke")
)
STYLE_SHEET = (
    "text{font-family:system-ui,Helvetica,Arial,sans-serif!important}"
    f"@media (prefers-color-scheme:dark){{{_DARK_RULES}}}"
)

SETTINGS: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "priorsweep",
    "text.parse_math": False,
    "text.color": INK,
    "font.family": "DejaVu Sans",
    "font.size": FONT,
    "lines.linewidth": 1.8,
    "lines.markeredgewidth": 1.2,
    "legend.frameon": False,
    "legend.borderaxespad": 0.0,
    "legend.borderpad": 0.3,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.9,
    "legend.handletextpad": 0.5,
    "legend.labelspacing": 0.4,
}


def look_of(style: int) -> tuple[str, Any]:
    """A colour and a dash."""
    if style in (chart.INK, chart.MUTED):
        return (INK, "solid") if style == chart.INK else (MUTED, "solid")
    return SERIES[style % len(SERIES)]
