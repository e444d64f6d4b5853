"""The report's drawings: the clock face, heat matrices and their scale."""

from itertools import chain
from typing import Any

import numpy as np
from reportlab.graphics.shapes import Drawing, Line, Polygon, Rect, String
from reportlab.lib.colors import Color, black, toColor, white

from octcadx.clinic.exam import Exam
from octcadx.clinic.report.assets import ReportMatrix
from octcadx.clinic.report.typesetting import font
from octcadx.clinic.verdict_styles import (
    CROSS_COLOUR,
    NUMERAL_RADIUS,
    OVERRULED_MARK,
    SYMBOL_RADIUS,
    VERDICT_STYLES,
    Point,
    clock_point,
    sector_outline,
)
from octcadx.language import tr

# Five stops of viridis, which the window uses.
_VIRIDIS = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])
_MATRIX_HEIGHT = 90


def clock_face(exam: Exam, size: float) -> Any:
    drawing = Drawing(size, size)

    def at(point: Point) -> Point:
        return (1 + point[0]) * size / 2, (1 + point[1]) * size / 2

    for clock, sector in exam.assessment.sectors.items():
        style, reading = VERDICT_STYLES[sector.status], exam.reading(sector.scan)
        outline = list(chain.from_iterable(map(at, sector_outline(clock))))
        fill, edge = style.fill and toColor(style.fill), toColor("#808080")
        drawing.add(Polygon(outline, fillColor=fill, strokeColor=edge, strokeWidth=0.5))
        symbol = style.symbol + (OVERRULED_MARK if reading and reading.overrule else "")
        drawing.add(_text(at(clock_point(clock, SYMBOL_RADIUS)), symbol, 21, style.ink))
        drawing.add(_text(at(clock_point(clock, NUMERAL_RADIUS)), str(clock), 9))
    return drawing


def heat_matrix(matrix: ReportMatrix, width: float) -> Any:
    drawing, cross = Drawing(width, _MATRIX_HEIGHT), set(matrix.cross)
    across, down = width / len(matrix.risk[0]), _MATRIX_HEIGHT / len(matrix.risk)

    def corner(frame: int, patch: int) -> Point:
        return patch * across, _MATRIX_HEIGHT - frame * down

    for frame, row in enumerate(matrix.risk):
        for patch, risk in enumerate(row):
            fill = toColor("#dddddd") if risk is None else _risk_colour(risk)
            options = {
                "fillColor": fill,
                "strokeColor": white,
                "strokeWidth": min(down, across) / 30,
            }
            drawing.add(Rect(*corner(frame + 1, patch), across, down, **options))
            if risk is None:
                ends = *corner(frame + 1, patch), *corner(frame, patch + 1)
                drawing.add(Line(*ends, strokeColor=black, strokeWidth=0.3))
    for f, p in cross:
        sides = {
            (f - 1, p): (*corner(f, p), *corner(f, p + 1)),
            (f + 1, p): (*corner(f + 1, p), *corner(f + 1, p + 1)),
            (f, p - 1): (*corner(f, p), *corner(f + 1, p)),
            (f, p + 1): (*corner(f, p + 1), *corner(f + 1, p + 1)),
        }
        for neighbour in sides.keys() - cross:
            drawing.add(Line(*sides[neighbour], strokeColor=toColor(CROSS_COLOUR), strokeWidth=1.5))
    return drawing


def risk_scale(width: float) -> Any:
    drawing, steps = Drawing(width, 16), 20
    for step in range(steps):
        options = {"fillColor": _risk_colour((step + 0.5) / steps), "strokeColor": None}
        drawing.add(Rect(step * width / steps, 9, width / steps + 0.2, 6, **options))
    for position, text in ((0, "0"), (0.5, tr("risk")), (1, "1")):
        drawing.add(_text((position * width, 3), text, 7))
    return drawing


def _risk_colour(risk: float) -> Any:
    stops = np.linspace(0, 1, len(_VIRIDIS))
    return Color(*(np.interp(risk, stops, channel) / 255 for channel in _VIRIDIS.T))


def _text(centre: Point, text: str, size: float, ink: str = "#000000") -> Any:
    options = {
        "fontName": font(),
        "fontSize": size,
        "fillColor": toColor(ink),
        "textAnchor": "middle",
    }
    return String(centre[0], centre[1] - 0.3 * size, text, **options)
