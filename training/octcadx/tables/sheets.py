"""Reads a table's file into lines of text cells, from delimited text or an Excel workbook."""

import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from datetime import date, time
from itertools import takewhile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from octcadx.errors import UserError, describe_error
from octcadx.language import tr, tr_noop

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm")
MAX_TABLE_BYTES = 200_000_000
MAX_ROWS = 1_048_576
"""Excel has the same limit."""
MAX_COLUMNS = 16_384
_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 30
_EXCEL_DIGITS = 15
# The parts of a format such as 0000 or "P"00-000, which shows what a number alone does not.
_FORMAT_PART = re.compile(r'"(?P<text>[^"]*)"|\\(?P<letter>.)|[_*].|\[.*?\]|(?P<plain>.)')

Lines = Iterator[tuple[int, list[str]]]
"""The line number and the cells of each row, from the header on."""
IsHeader = Callable[[Sequence[str]], bool]


def lines_of(file: Path, is_header: IsHeader) -> Lines:
    """The lines from the header on. There are none if no row near the top is the header."""
    try:
        _check_limit(file, file.stat().st_size, MAX_TABLE_BYTES, tr_noop("{limit:,} bytes"))
        if file.suffix.lower() in (".xls", ".ods", ".numbers", ".et"):
            message = tr_noop(
                "{file}: this file type cannot be read. "
                "Please save it as an Excel workbook (.xlsx) or CSV."
            )
            raise UserError(tr(message, file=file))
        is_workbook = file.suffix.lower() in (".xlsx", ".xlsm")
        yield from (_workbook_lines if is_workbook else _text_lines)(file, is_header)
    except OSError as error:
        raise UserError(describe_error(error)) from error


def _check_limit(file: Path, count: int, limit: int, message: str) -> None:
    if count > limit:
        maximum = tr(message, limit=limit)
        raise UserError(tr("{file}: a table may have at most {most}.", file=file, most=maximum))


def _text_lines(file: Path, is_header: IsHeader) -> Lines:
    content = file.read_bytes()
    breaks = max(map(content.count, (b"\n", b"\r")))
    _check_limit(file, breaks, MAX_ROWS, tr_noop("{limit:,} rows"))
    try:
        lines = list(io.StringIO(content.decode(json.detect_encoding(content)), newline=None))
    except UnicodeDecodeError as error:
        message = tr_noop(
            "{file}, line {line}: this file is not UTF-8 text. "
            "Save it as 'CSV UTF-8' or as an Excel workbook."
        )
        line = content.count(b"\n", 0, error.start) + 1
        raise UserError(tr(message, file=file, line=line)) from error
    if not (found := _text_header(lines, is_header)):
        return
    separator, title_lines, columns = found
    reader = csv.reader(lines[title_lines:], delimiter=separator, skipinitialspace=True)
    line = title_lines + 1
    try:
        for cells in reader:
            # A stray quotation mark swallows the rows below it into one cell.
            inner = (part for cell in cells if "\n" in cell for part in cell.split("\n")[1:])
            if any(part.count(separator) >= columns - 1 for part in inner):
                raise csv.Error(tr("a quotation mark is not closed"))
            yield line, cells
            line = title_lines + reader.line_num + 1
    except csv.Error as error:
        message = tr("{file}, line {line}: {error}.", file=file, line=line, error=error)
        raise UserError(message) from error


def _text_header(lines: list[str], is_header: IsHeader) -> tuple[str, int, int] | None:
    """Find the header. Returns its separator, the number of lines above it, and its width."""
    filled = ((n, line) for n, line in enumerate(lines) if line.strip(f"{_SEPARATORS} \n"))
    for _, (number, line) in zip(range(_MAX_TITLE_ROWS), filled, strict=False):
        for separator in (one for one in _SEPARATORS if line.count(one) < MAX_COLUMNS):
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                if is_header(cells):
                    return separator, number, len(cells)
    return None


def _workbook_lines(file: Path, is_header: IsHeader) -> Lines:
    import openpyxl

    try:
        with zipfile.ZipFile(file) as archive:
            unpacked = sum(part.file_size for part in archive.infolist())
        _check_limit(file, unpacked, MAX_TABLE_BYTES, tr_noop("{limit:,} bytes"))
        with warnings.catch_warnings(action="ignore"):  # warnings about styles and drop-down lists
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(book):
            visible = (sheet for sheet in book.worksheets if sheet.sheet_state == "visible")
            starts = {s: n for s in visible if (n := _header_row(_cells(file, s), is_header))}
            if len(starts) > 1:
                names = ", ".join(sheet.title for sheet in starts)
                message = tr_noop(
                    "{file}: several sheets have the required columns: {names}. "
                    "Keep only one of these sheets."
                )
                raise UserError(tr(message, file=file, names=names))
            for sheet, start in starts.items():
                yield from _unmerged(file, sheet, start)
    except UserError, OSError:
        raise
    except Exception as error:  # zipfile, the XML parser and openpyxl raise many types
        message = tr_noop(
            "{file}: this file is damaged, locked with a password, or not an Excel workbook."
        )
        raise UserError(tr(message, file=file)) from error


def _cells(file: Path, sheet: Any) -> Lines:
    sheet.reset_dimensions()  # some programs write wrong dimensions
    for line, row in enumerate(sheet.iter_rows(), 1):
        _check_limit(file, line, MAX_ROWS, tr_noop("{limit:,} rows"))
        if row:
            yield line, [_cell_text(cell) for cell in row]


def _header_row(lines: Lines, is_header: IsHeader) -> int | None:
    filled = zip(range(_MAX_TITLE_ROWS), (one for one in lines if any(one[1])), strict=False)
    return next((line for _, (line, cells) in filled if is_header(cells)), None)


def _unmerged(file: Path, sheet: Any, start: int) -> Lines:
    """The lines from `start` on, with a cell that is merged over several rows repeated in each."""
    ends, carried = _merged_cells(file, sheet), dict[int, tuple[int, str]]()
    for line, cells in _cells(file, sheet):
        if line > start:
            for column, text in enumerate(cells):
                if end := ends.get((line, column)):
                    carried[column] = end, text
            for column, (end, text) in carried.items():
                if line <= end and any(cells):
                    cells += [""] * (column + 1 - len(cells))
                    cells[column] = text
        if line >= start:
            yield line, cells


def _merged_cells(file: Path, sheet: Any) -> dict[tuple[int, int], int]:
    """The last row of each merged cell, by its first row and column.

    This parses the sheet's XML, because openpyxl's read-only mode drops merged cells.
    """
    from openpyxl.utils import range_boundaries

    ends = {}
    with sheet._get_source() as source:
        for _, element in ElementTree.iterparse(source):
            kind = element.tag.rpartition("}")[2]
            if kind == "mergeCell":
                left, top, _, bottom = range_boundaries(element.attrib["ref"])
                ends[top, left - 1] = bottom
            elif kind == "c" and _lacks_result(element):
                message = tr_noop(
                    "{file}: the formula in {cell} has no stored result. "
                    "Open the file in Excel, and save it again."
                )
                raise UserError(tr(message, file=file, cell=element.get("r")))
            elif kind == "row":
                element.clear()
    return ends


def _lacks_result(cell: ElementTree.Element) -> bool:
    is_formula = len(cell) > 0 and cell[0].tag.endswith("}f")
    return is_formula and cell.get("t") != "str" and not cell.findtext("{*}v")


def _cell_text(cell: Any) -> str:
    """A cell's text as Excel displays it."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bool) or not isinstance(value, int | float) or value % 1:
        return str(value)
    if abs(value) >= 10**_EXCEL_DIGITS:  # its last digits are lost
        return f"{value:E}"
    return _formatted(int(value), cell.number_format)


def _formatted(number: int, number_format: str) -> str:
    """Apply a number format that pads with zeros or adds text. Other formats are ignored."""
    parts = list(takewhile(lambda part: part["plain"] != ";", _FORMAT_PART.finditer(number_format)))
    places = sum(part["plain"] == "0" for part in parts)
    if number < 0 or not places or any(part["plain"] not in (None, *"0- ") for part in parts):
        return str(number)
    digits = str(number).zfill(places)
    first = len(digits) - places + 1
    filling = iter([digits[:first], *digits[first:]])
    return "".join(
        next(filling) if part["plain"] == "0" else "".join(filter(None, part.groups()))
        for part in parts
    )
