"""Draw a chart as SVG. Margins are reckoned from the text, since layout engines are slow."""

import io
import re
import unicodedata
import warnings
from functools import cache
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from priorsweep.plugin.internal import GRADES
from priorsweep_reports.figures import chart as layers
from priorsweep_reports.figures.chart import Chart, Layer
from priorsweep_reports.figures.scales import ChartAxis, bands
from priorsweep_reports.figures.theme import (
    BAND_SHADES,
    FONT,
    GRID,
    INK,
    MARKERS,
    MUTED,
    PAPER,
    SETTINGS,
    STYLE_SHEET,
    look_of,
)
from priorsweep_reports.text import printable

WIDTH, PLOT_HEIGHT, ROW_HEIGHT = 400, 180, 15  # in points
SIDES = {"right": 0.99, "left": 0.01, "center": 0.5}
LEGEND_ROW, LEGEND_KEY = 15, 33
LETTER_WIDTH = 0.57  # on average, as a share of the font's size


def width_of(text: str) -> float:
    """A generous guess, for the reader's browser chooses the font."""
    wide = sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    return FONT * (LETTER_WIDTH * (len(text) - wide) + wide)


def fitted(text: str, width: float) -> str:
    """On one line, with its middle left out if need be: labels often differ at their ends."""
    text = " ".join(printable(text).split())
    keep = min(len(text), 120) // 2
    short = text
    while keep and width_of(short) > width:
        keep -= 1
        short = f"{text[: keep + 1]}…{text[len(text) - keep :]}"
    return short


@cache
def _settings() -> dict[Any, Any]:
    """Whatever a user's matplotlibrc says."""
    defaults, current = dict.items(mpl.rcParamsDefault), dict(dict.items(mpl.rcParams))
    changed = {key: value for key, value in defaults if key != "backend" and value != current[key]}
    return changed | SETTINGS


def svg_of(chart: Chart) -> str:
    with mpl.rc_context(_settings()), warnings.catch_warnings():
        # Text stays text, so it needs no glyph of the font with which matplotlib measures it.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        file = io.StringIO()
        nothing = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        _figure(chart).savefig(file, format="svg", metadata=nothing)
    svg = file.getvalue()
    svg = svg[svg.index("<svg") :].replace("</style>", f"{STYLE_SHEET}</style>", 1)
    return re.sub(r' (?:d|transform|x|y)="[^"<>]*"(?=[^<>]*>)', _shortened, svg)


def _shortened(attribute: re.Match[str]) -> str:
    """A hundredth of a point is fine enough."""
    rounded = re.sub(r"(\.\d\d)\d+", r"\1", attribute[0])
    return re.sub(r"\s+", " ", rounded)


def _labels(layer: Layer) -> list[str]:
    if isinstance(layer, layers.Field):
        return list(layer.labels)
    return [layer.label] if not isinstance(layer, layers.Note) and layer.label else []


def _legend_columns(labels: list[str]) -> int:
    """As many as fit."""
    widths = np.array([width_of(label) + LEGEND_KEY for label in labels])
    counts = range(min(len(labels), 4), 1, -1)
    fitting = (n for n in counts if sum(map(max, np.array_split(widths, n))) < WIDTH - 10)
    return next(fitting, 1)


def _figure(chart: Chart) -> Figure:
    """Bare numbers here and below are margins and offsets, in points."""
    labels = [fitted(text, WIDTH - 60) for layer in chart.layers for text in _labels(layer)]
    columns = _legend_columns(labels)
    y_ticks = {y: fitted(text, 160) for y, text in chart.y.ticks.items()}
    left = max(map(width_of, y_ticks.values()), default=0) + (26 if chart.y.title else 12)
    right = max(12, max(map(width_of, chart.x.ticks.values()), default=0) / 2)
    captioned = any(isinstance(it, layers.ReferenceLine) and it.caption for it in chart.layers)
    top = 30 if chart.x.sides else 20 if captioned else 8  # room for two lines of text, one or none
    bottom = 42 + LEGEND_ROW * -(-len(labels) // columns)
    plot = ROW_HEIGHT * (chart.rows + 1) if chart.rows else PLOT_HEIGHT
    height, across = top + plot + bottom, WIDTH - left - right

    figure = Figure(figsize=(WIDTH / 72, height / 72), dpi=72)
    axes = figure.add_axes((left / WIDTH, bottom / height, across / WIDTH, plot / height))
    axes.set(xlim=(0, 1), ylim=(0, 1), autoscale_on=False)
    axes.set_axis_off()
    _draw_frame(axes, chart, y_ticks, (across, plot))
    centre = (left + across / 2) / WIDTH
    title = fitted(chart.x.title, 2 * WIDTH * min(centre, 1 - centre))
    figure.text(centre, (bottom - 31) / height, title, ha="center")
    middle = (bottom + plot / 2) / height
    upright = {"rotation": 90, "rotation_mode": "anchor", "ha": "center"}
    figure.text(13 / WIDTH, middle, fitted(chart.y.title, plot + 14), upright)
    keys = [key for layer in chart.layers for key in _draw(axes, layer, chart.x, chart.y)]
    if keys:
        figure.legend(keys, labels, loc="lower center", ncols=columns)
    return figure


def _draw_frame(
    axes: Axes, chart: Chart, y_ticks: dict[float, str], size: tuple[float, float]
) -> None:
    """Ticks as text and two lines: matplotlib's own cost more than the rest of the figure."""
    across, up = size
    for scale, is_upright in ((chart.x, False), (chart.y, True)):
        for low, high, grade, text in bands(scale):
            start, end = float(scale.share(low)), float(scale.share(high))
            box = ((0, start), 1, end - start) if is_upright else ((start, 0), end - start, 1)
            axes.add_artist(Rectangle(*box, facecolor=BAND_SHADES[grade], zorder=0))
            if is_upright and (end - start) * up > FONT:
                text = fitted(text, across / 2)
                side = _freer_side(chart, (start + end) / 2, width_of(text) / across)
                words = {"ha": side, "va": "center", "color": MUTED, "size": FONT - 1.5}
                axes.text(SIDES[side], (start + end) / 2, text, words)
    _name_bands(axes, chart.x, size)
    xs, ys = (scale.share(np.array(list(scale.ticks))) for scale in (chart.x, chart.y))
    for x, text in zip(xs, chart.x.ticks.values(), strict=True):
        axes.text(x, -15 / up, text, ha="center", color=MUTED)
    for y, text in zip(ys, y_ticks.values(), strict=True):
        axes.text(-5 / across, y - 3.5 / up, text, ha="right", color=INK if chart.rows else MUTED)
    axes.plot(*_separate((0, ys), (1, ys)), color=GRID, linewidth=0.6, zorder=0.5)
    base = {"color": MUTED, "linewidth": 0.8, "clip_on": False}
    axes.plot(*_separate((xs, 0), (xs, -4 / up)), **base)  # type: ignore[arg-type]
    axes.plot([0, 1], [0, 0], **base)  # type: ignore[arg-type]


def _name_bands(axes: Axes, x: ChartAxis, size: tuple[float, float]) -> None:
    """Above the figure: each grade that has room, and over them the side that they favour."""
    (across, up), small = size, FONT - 1.5
    for low, high, grade, _ in bands(x):
        start, end, text = float(x.share(low)), float(x.share(high)), list(GRADES)[grade]
        if (end - start) * across > 0.8 * width_of(text):
            axes.text((start + end) / 2, 1 + 4 / up, text, ha="center", color=MUTED, size=small)
    ends = (("right", "for {} →", x.high > 0), ("left", "← for {}", x.low < 0))
    for name, (side, form, is_in_view) in zip(x.sides, ends, strict=False):
        if is_in_view:
            text = fitted(form.format(name), across / 2)
            axes.text(SIDES[side], 1 + 17 / up, text, ha=side, color=MUTED, size=small)


def _freer_side(chart: Chart, height: float, width: float) -> str:
    """Where lines cross least of a label at this height."""
    across, crossed = np.linspace(0, 1, 200), np.zeros(200)
    for line in chart.layers:
        if isinstance(line, layers.Polyline):
            up = np.interp(across, chart.x.share(line.x), chart.y.share(line.y))
            crossed += abs(up - height) < 0.04
    starts = {side: at * (1 - width) for side, at in SIDES.items()}
    return min(SIDES, key=lambda s: crossed[abs(across - starts[s] - width / 2) < width / 2].sum())


def _separate(start: tuple[Any, Any], end: tuple[Any, Any]) -> tuple[Any, Any]:
    """Many strokes as one path, with gaps between them."""
    x0, y0, x1, y1, gap = np.broadcast_arrays(*map(np.atleast_1d, (*start, *end, np.nan)))
    return np.ravel([x0, x1, gap], order="F"), np.ravel([y0, y1, gap], order="F")


def _draw(axes: Axes, layer: Layer, x: ChartAxis, y: ChartAxis) -> list[Artist]:
    """Gives its keys for the legend."""
    key: Artist
    match layer:
        case layers.Polyline():
            colour, dash = look_of(layer.style)
            (key,) = axes.plot(x.share(layer.x), y.share(layer.y), color=colour, linestyle=dash)
            if layer.is_backdrop:
                key.set(linewidth=5, alpha=0.3, zorder=1.2)
        case layers.Area():
            ends = y.share(layer.low), y.share(layer.high)
            colour, _ = look_of(layer.style)
            key = axes.fill_between(x.share(layer.x), *ends, color=colour, alpha=0.22, linewidth=0)
        case layers.Strokes():
            start, end = ((x.share(a), y.share(b)) for a, b in (layer.start, layer.end))
            (key,) = axes.plot(
                *_separate(start, end),
                color=look_of(layer.style)[0],
                linewidth=layer.width,
                alpha=0.4 if layer.is_faint else None,
                solid_capstyle="butt",
            )
        case layers.Marks():
            colour, (marker, size, is_hollow) = look_of(layer.style)[0], MARKERS[layer.shape]
            across, up = np.broadcast_arrays(*np.atleast_1d(x.share(layer.x), y.share(layer.y)))
            inside = np.maximum(abs(across - 0.5), abs(up - 0.5)) < 0.5001
            (key,) = axes.plot(
                across[inside],
                up[inside],
                linestyle="none",
                marker=marker,
                markersize=size,
                color=colour,
                markerfacecolor=PAPER if is_hollow else colour,
                clip_on=False,
                zorder=3,
            )
        case layers.ReferenceLine():
            at = float((x if layer.axis == "x" else y).share(layer.at))
            path = ([at, at], [0, 1]) if layer.axis == "x" else ([0, 1], [at, at])
            (key,) = axes.plot(*path, color=INK, linewidth=0.9, linestyle=(0, (2, 2)), zorder=1.5)
            if layer.caption:
                side = "left" if at < 0.2 else "right" if at > 0.8 else "center"
                axes.text(at, 1.03, fitted(layer.caption, 150), ha=side)
        case layers.Note():
            place = float(x.share(layer.x)), float(y.share(layer.y))
            is_right = place[0] < 0.15 or (layer.side == "right" and place[0] < 0.85)
            clear = {"facecolor": PAPER, "linewidth": 0, "pad": 1}
            shift, side = (0.02, "left") if is_right else (-0.02, "right")
            axes.text(place[0] + shift, place[1], layer.text, ha=side, va="center", bbox=clear)
            return []
        case layers.Field():
            colours = mpl.colormaps["PuOr" if layer.diverges else "viridis"](layer.shades)
            z = np.ma.masked_invalid(layer.z)
            axes.contourf(x.share(layer.x), y.share(layer.y), z, layer.levels, colors=colours)
            return [Rectangle((0, 0), 1, 1, facecolor=colour) for colour in colours]
    return [key] if layer.label else []
