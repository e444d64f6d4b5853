"""The parts of a report, and their rendering as one self-contained HTML page."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple


class ReportTable(NamedTuple):
    """A table whose cells are ready to print."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass
class ReportSection:
    """A heading, followed by paragraphs, tables and plots."""

    title: str
    remarks: Sequence[str] = ()
    tables: Sequence[ReportTable] = ()
    plots: Sequence[str] = ()
    """Each plot is an SVG element."""


def render_html(title: str, sections: Sequence[ReportSection]) -> bytes:
    from jinja2 import Environment

    template = files("octcadx.evaluation").joinpath("document.html").read_text("utf-8")
    page = Environment(autoescape=True).from_string(template)
    return page.render(title=title, sections=sections).encode()


def new_report_folder(study: Path, kind: str) -> Path:
    return study / "reports" / f"{kind} {datetime.now():%Y-%m-%d %H.%M.%S}"
