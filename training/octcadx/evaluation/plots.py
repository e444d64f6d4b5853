"""The reports' plots, as SVG."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

PlotPoint = Sequence[float]
# Okabe and Ito's colours. A marker goes with each.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv<>P"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "octcadx",
    "text.parse_math": False,  # a class's name is no formula
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def roc(
    title: str, curves: Mapping[str, Sequence[PlotPoint]], points: Mapping[str, PlotPoint]
) -> str:
    with _plot(title, "1 – specificity", "sensitivity") as (axes, svg):
        axes.plot((0, 1), (0, 1), ":", color="grey")
        looks, drawn = zip(cycle(_COLOURS), cycle(_MARKERS)), []
        for curve, (colour, _) in zip(curves.values(), looks, strict=False):
            drawn += axes.plot(*zip(*curve, strict=True), color=colour)
        for point, (colour, marker) in zip(points.values(), looks, strict=False):
            drawn += axes.plot(*point, marker, color=colour, clip_on=False)
        axes.legend(drawn, [*curves, *points], loc="lower right", frameon=False)
    return svg[0]


def calibration(bins: Sequence[PlotPoint]) -> str:
    with _plot("Calibration (area: patches)", "risk given", "share truly high-risk") as (axes, svg):
        said, found, counts = np.transpose(bins)
        axes.plot((0, 1), (0, 1), ":", color="grey")
        axes.plot(said, found, color=_COLOURS[0], linewidth=1)
        axes.scatter(said, found, 8 + 200 * counts / counts.max(), _COLOURS[0])
    return svg[0]


def violins(values: Mapping[str, Sequence[float]]) -> str:
    width = max(3.4, 1 + 0.9 * len(values))
    with _plot("Texture similarity", "", "cosine of LBP vectors", width) as (axes, svg):
        axes.violinplot([np.array(some) for some in values.values()], showmedians=True)
        axes.set_xticks(range(1, len(values) + 1), list(values))
        axes.set_ylim(0, 1.02)
    return svg[0]


def curves(title: str, across: str, up: str, lines: Mapping[str, Sequence[PlotPoint]]) -> str:
    """Each line's points are (x, mean, SD)."""
    with _plot(title, across, up, 4.6) as (axes, svg):
        looks = zip(lines.values(), cycle(_COLOURS), cycle(_MARKERS))
        drawn = [
            axes.errorbar(*np.transpose(points), color=colour, marker=marker, capsize=3)
            for points, colour, marker in looks
        ]
        axes.legend(drawn, list(lines), frameon=False)
    return svg[0]


@contextmanager
def _plot(title: str, across: str, up: str, width: float = 3.4) -> Iterator[tuple[Axes, list[str]]]:
    """The list has the SVG once the block has ended."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser has the fonts
        figure, svg, text = Figure((width, 3.2), layout="constrained"), list[str](), io.StringIO()
        yield figure.add_subplot(title=title, xlabel=across, ylabel=up), svg
        nothing = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=nothing)
        svg.append(text.getvalue()[text.getvalue().index("<svg") :])
