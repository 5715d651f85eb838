"""Write labels on a plot, beside what they name and where they cover nothing."""

from collections.abc import Sequence

import numpy as np

from priorsweep.plugin import Array, Mask
from priorsweep_reports.figures import chart as layers
from priorsweep_reports.figures.chart import Layer
from priorsweep_reports.figures.painting import Plot, colour_of, points_of
from priorsweep_reports.figures.svg import Canvas, width_of, wrapped
from priorsweep_reports.figures.theme import PAPER

STEP = 3  # pixels between the points that stand for a line, and the side of a square of the plot
GAP = 8  # between a label and what it names
CLEAR = 13  # the least distance from a label to any other series
ANCHORS = 48
SIDES = np.array([(0, -1), (1, -1), (-1, -1), (1, 0), (-1, 0), (0, 1), (1, 1), (-1, 1)])
"""The directions from a point in which its label is tried, from the best."""


def _ink_of(layer: Layer, plot: Plot) -> Array:
    """Points on the plot along a layer's lines or at its marks, as rows of x and y."""
    points = np.column_stack(points_of(layer, plot))
    if not isinstance(layer, layers.Marks) and len(points):
        points = np.clip(points, -plot.height, plot.right + plot.bottom)
        start, way = points[:-1], np.diff(points, axis=0)
        counts = np.ceil(np.nan_to_num(np.hypot(*way.T)) / STEP).astype(int)
        line = np.repeat(np.arange(len(counts)), counts)
        along = (np.arange(len(line)) - (counts.cumsum() - counts)[line]) / counts[line]
        points = start[line] + along[:, None] * way[line]
    return np.asarray(points[plot.holds(*points.T)])


class Labeller:
    """Keeps track of which squares of a plot have ink on them."""

    def __init__(self, canvas: Canvas, plot: Plot, every: Sequence[Layer]) -> None:
        self.canvas, self.plot = canvas, plot
        self.corner = np.array([plot.left, plot.top])
        self.inks = [(layer, _ink_of(layer, plot)) for layer in every]
        self.is_shaded = any(isinstance(layer, layers.Field) for layer in every)
        self.taken = self._squares([self._spread(*each) for each in self.inks])

    def _spread(self, layer: Layer, ink: Array) -> Array:
        """Marks and broad strokes cover more than their middles."""
        if isinstance(layer, layers.Marks) or getattr(layer, "width", 0) > 4:
            return np.vstack([ink + 4 * side for side in SIDES[[1, 2, 6, 7]]])
        return ink

    def _squares(self, inks: Sequence[Array]) -> Mask:
        shape = np.array([self.plot.width, self.plot.height]).astype(int) // STEP + 1
        found, points = np.zeros(shape, bool), np.vstack([np.zeros((0, 2)), *inks])
        found[tuple(np.clip((points - self.corner) // STEP, 0, shape - 1).astype(int).T)] = 1
        return found

    def _are_free(self, squares: Mask, centres: Array, half: Array) -> Mask:
        """Whether the box about each of these centres covers none of the squares."""
        sums = np.pad(squares, (1, 0)).cumsum(0, np.int32).cumsum(1, np.int32)
        (x0, y0), (x1, y1) = (
            np.clip((ends - self.corner) // STEP + past, 0, squares.shape).astype(int).T
            for ends, past in ((centres - half, 0), (centres + half, 1))
        )
        return np.asarray(sums[x1, y1] - sums[x0, y1] - sums[x1, y0] + sums[x0, y0] == 0)

    def _measured(self, text: str, room: float) -> tuple[list[str], Array]:
        """The lines of a label, and half its width and height."""
        size = self.canvas.size
        lines = wrapped(text, max(room, 60), size.font) or [""]
        width = max(width_of(line, size.font) for line in lines)
        return lines, np.array([width, len(lines) * size.line - 4]) / 2

    def _write(
        self, lines: list[str], half: Array, centres: Array, merits: Array, colour: str
    ) -> bool:
        """Write a label at the place of most merit, and say whether any place would do."""
        fits = self.plot.holds(*(centres - half).T) & self.plot.holds(*(centres + half).T)
        merits = np.where(fits & self._are_free(self.taken, centres, half), merits, -np.inf)
        if len(lines) > 2 or not len(merits) or merits.max() == -np.inf:
            return False
        centre = centres[np.argmax(merits)]
        ends = (np.maximum((centre + k * (half + 4) - self.corner) // STEP, 0) for k in (-1, 1))
        (x0, y0), (x1, y1) = (end.astype(int) for end in ends)
        self.taken[x0 : x1 + 1, y0 : y1 + 1] = 1
        if self.is_shaded:
            self.canvas.box(*(centre - half - 2), *(2 * half + 4), PAPER, 0.85)  # type: ignore[call-arg]
        self.canvas.lines(centre[0], centre[1] - half[1] - 2, lines, colour, "middle")
        return True

    def beside(self, layer: Layer, text: str) -> bool:
        """Label a layer where it lies farthest from the others. Gives whether there was room."""
        own = next(ink for each, ink in self.inks if each is layer)
        anchors = own[:: len(own) // ANCHORS + 1]
        lines, half = self._measured(text, 0.62 * self.plot.width + 30)
        reach = (half + GAP - 3 * (abs(SIDES).sum(axis=1, keepdims=True) - 1)) * SIDES
        centres = (anchors[:, None] + reach).reshape(-1, 2)
        merits = np.tile(-0.8 * np.arange(len(SIDES)), len(anchors))
        is_series = getattr(layer, "style", -1) >= 0 or isinstance(layer, layers.Polyline)
        rivals = [ink for each, ink in self.inks if len(ink) and _is_rival(layer, each)]
        if rivals and len(anchors):
            others = np.vstack(rivals)
            x, y = map(np.subtract.outer, anchors.T, others[:: len(others) // 600 + 1].T)
            apart = np.repeat(np.sqrt((x * x + y * y).min(axis=1)), len(SIDES))
            is_clear = self._are_free(self._squares(rivals), centres, half + CLEAR) & (apart > 6)
            merits = np.where(is_clear, merits + np.minimum(apart, 45), -np.inf)
        shares = (np.repeat(anchors, len(SIDES), axis=0) - self.corner) / self.plot.width
        merits += 6 * shares[:, 0] - 60 * shares[:, 1] * is_series  # to the right, and high up
        return self._write(lines, half, centres, merits, colour_of(layer))

    def within(self, text: str, box: tuple[float, float, float, float], colour: str) -> bool:
        """Label the part of the plot with this left, top, right and bottom, near its top right."""
        left, top, right, bottom = box
        lines, half = self._measured(text, right - left - 10)
        if 2 * half[0] > right - left - 6 or 2 * half[1] > bottom - top - 2:
            return False
        margin = half + np.minimum([5, 5], (np.array([right - left, bottom - top]) / 2 - half))
        x = np.linspace(right - margin[0], left + margin[0], 9)
        y = np.linspace(top + margin[1], bottom - margin[1], 12)
        centres = np.column_stack([np.tile(x, len(y)), np.repeat(y, len(x))])
        return self._write(lines, half, centres, -np.arange(len(centres), dtype=float), colour)


def _is_rival(layer: Layer, other: Layer) -> bool:
    """Whether a label near both could be taken for the other's."""
    if isinstance(layer, layers.ReferenceLine | layers.Boundary):
        return other is not layer and type(other) is type(layer)
    style, its_style = (getattr(each, "style", layers.INK) for each in (layer, other))
    is_series = its_style >= 0 or (isinstance(other, layers.Polyline) and bool(other.label))
    return is_series and its_style != style and (style >= 0 or isinstance(layer, layers.Polyline))
