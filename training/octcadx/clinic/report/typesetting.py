"""Text and tables for a PDF. All text is plain, and its one font is embedded."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any
from xml.sax.saxutils import escape

from reportlab.lib.styles import ParagraphStyle
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import Paragraph, Table

from octcadx.language import FONT_FILE

GREY = "#555555"
_SMALL_SYMBOLS = "[▲◆●]"  # this font draws them too small
_FIRST_CHINESE_CHARACTER = "\u2e80"


@cache
def font() -> str:
    pdfmetrics.registerFont(TTFont("Report", str(FONT_FILE)))
    return "Report"


def paragraph(text: str, size: float = 9.5, colour: str | None = None, above: float = 0) -> Any:
    glyphs = pdfmetrics.getFont(font()).face.charToGlyph
    lines = (" ".join(line.split()) for line in text.splitlines())
    # A character that the font lacks is shown by its code point, not dropped.
    printable = [
        "".join(c if ord(c) in glyphs else f"[U+{ord(c):04X}]" for c in x) for x in lines if x
    ]
    style = ParagraphStyle(
        "plain",
        fontName=font(),
        fontSize=size,
        leading=1.35 * size,
        autoLeading="max",  # or an enlarged symbol pushes its line out of its box
        textColor=colour or "#000000",
        spaceBefore=above,
        wordWrap="CJK" if max(text, default="") >= _FIRST_CHINESE_CHARACTER else None,
    )
    markup = "<br/>".join(map(escape, printable))
    return Paragraph(
        re.sub(_SMALL_SYMBOLS, rf'<font size="{1.5 * size}">\g<0></font>', markup), style
    )


def grid(
    rows: Sequence[Sequence[Any]], widths: Sequence[float], ruled: bool = False, padding: float = 1
) -> Any:
    style: list[tuple[Any, ...]] = [("VALIGN", "TOP"), ("LEFTPADDING", 0), ("RIGHTPADDING", 0)]
    style += [("TOPPADDING", padding), ("BOTTOMPADDING", padding)]
    style += [("LINEBELOW", 0.25, "#bbbbbb")] if ruled else []
    return _table(rows, widths, style)


def box(content: Any, width: float, fill: str | None = None) -> Any:
    decoration = ("BACKGROUND", fill) if fill else ("BOX", 1, "#000000")
    return _table([[content]], [width], [decoration, ("BOTTOMPADDING", 5)])


def _table(
    rows: Sequence[Sequence[Any]], widths: Sequence[float], style: Sequence[tuple[Any, ...]]
) -> Any:
    everywhere = [(name, (0, 0), (-1, -1), *how) for name, *how in [*style, ("FONTNAME", font())]]
    return Table([list(row) for row in rows], widths, style=everywhere, hAlign="LEFT")
