"""The plots in the reports. Each function returns an SVG element."""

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
# The Okabe-Ito colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = "os^Dv<>P"
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "octcadx",
    "text.parse_math": False,  # a $ in a class name does not start a formula
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def roc(
    title: str, curves: Mapping[str, Sequence[PlotPoint]], points: Mapping[str, PlotPoint]
) -> str:
    with _plot(title, "1 – specificity", "sensitivity") as (axes, svg):
        axes.plot((0, 1), (0, 1), ":", color="grey")
        styles, handles = zip(cycle(_COLOURS), cycle(_MARKERS)), []
        for curve, (colour, _) in zip(curves.values(), styles, strict=False):
            handles += axes.plot(*zip(*curve, strict=True), color=colour)
        for point, (colour, marker) in zip(points.values(), styles, strict=False):
            handles += axes.plot(*point, marker, color=colour, clip_on=False)
        axes.legend(handles, [*curves, *points], loc="lower right", frameon=False)
    return svg[0]


def calibration(bins: Sequence[PlotPoint]) -> str:
    title = "Calibration (dot area: patch count)"
    with _plot(title, "predicted risk", "observed share of high-risk") as (axes, svg):
        predicted, observed, counts = np.transpose(bins)
        axes.plot((0, 1), (0, 1), ":", color="grey")
        axes.plot(predicted, observed, color=_COLOURS[0], linewidth=1)
        axes.scatter(predicted, observed, 8 + 200 * counts / counts.max(), _COLOURS[0])
    return svg[0]


def violins(values: Mapping[str, Sequence[float]]) -> str:
    width = max(3.4, 1 + 0.9 * len(values))
    with _plot("Texture similarity", "", "cosine of LBP vectors", width) as (axes, svg):
        axes.violinplot([np.array(group) for group in values.values()], showmedians=True)
        axes.set_xticks(range(1, len(values) + 1), list(values))
        axes.set_ylim(0, 1.02)
    return svg[0]


def curves(title: str, x_label: str, y_label: str, lines: Mapping[str, Sequence[PlotPoint]]) -> str:
    """Each line's points are (x, mean, SD)."""
    with _plot(title, x_label, y_label, 4.6) as (axes, svg):
        styles = zip(lines.values(), cycle(_COLOURS), cycle(_MARKERS))
        handles = [
            axes.errorbar(*np.transpose(points), color=colour, marker=marker, capsize=3)
            for points, colour, marker in styles
        ]
        axes.legend(handles, list(lines), frameon=False)
    return svg[0]


@contextmanager
def _plot(
    title: str, x_label: str, y_label: str, width: float = 3.4
) -> Iterator[tuple[Axes, list[str]]]:
    """Yield the axes to draw on, and a list that receives the SVG when the block ends."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser has the fonts
        figure, svg, text = Figure((width, 3.2), layout="constrained"), list[str](), io.StringIO()
        yield figure.add_subplot(title=title, xlabel=x_label, ylabel=y_label), svg
        no_metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=no_metadata)
        svg.append(text.getvalue()[text.getvalue().index("<svg") :])
