"""Reads a table into rows with standard column names, and writes tables as CSV."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from more_itertools import map_reduce

from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.tables.sheets import lines_of
from octcadx.text import normalise_name

# A spreadsheet would run text that begins like this, unless an apostrophe comes first.
_LIKE_A_FORMULA = re.compile(r"^(?='*\s*[-+=@])")
_ESCAPED = re.compile(r"^'(?='*\s*[-+=@])")
_COLUMN_SYNONYMS = {  # without spaces, dashes and underscores
    "path": "file filename filepath 路径 文件 文件名 文件路径",
    "patient": "patientid 患者 病人 患者编号 病人编号 患者id",
    "label": "class 标签 类别",
    "diagnosis": "诊断",
    "pathology": "histology 病理 病理诊断 病理结果",
    "clock": "clockposition oclock 钟点 点位",
    "site": "hospital 医院",
    "date": "examdate 日期 检查日期",
    "frame": "帧",
    "patch": "图块",
}
_COLUMN_FOR = {other: name for name, others in _COLUMN_SYNONYMS.items() for other in others.split()}


class _FileFinder:
    """Finds the files that a table names, ignoring letter case as Windows and macOS do."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._listings = folder, dict[Path, dict[str, list[Path]]]()

    def find(self, typed: str) -> Path:
        return self._existing(self._folder / typed.replace("\\", "/")).resolve()

    def _existing(self, path: Path) -> Path:
        with suppress(OSError):
            if path.parent != path and not path.exists():
                folder = self._existing(path.parent)
                if folder not in self._listings:
                    self._listings[folder] = map_reduce(
                        folder.iterdir(), lambda e: normalise_name(e.name)
                    )
                if len(matches := self._listings[folder].get(normalise_name(path.name), [])) == 1:
                    return matches[0]
        return path


@dataclass(frozen=True, slots=True)
class TableRow:
    """One row of a table. Indexing gives a column's cell, or "" if there is no such column."""

    table: Path
    line: int
    cells: dict[str, str]
    _files: _FileFinder

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    @property
    def origin(self) -> str:
        """The table and the line, for messages."""
        return tr("{table}, line {line}", table=self.table, line=self.line)

    @property
    def path(self) -> Path:
        """The file that the `path` column names, resolved from the table's folder."""
        if not self["path"] or "\0" in self["path"]:
            raise UserError(tr("the path is empty"))
        return self._files.find(self["path"])


@contextmanager
def table_errors_at(origin: str) -> Iterator[None]:
    """Add `origin` to a `UserError` from the block. One invalid row refuses the whole table."""
    try:
        yield
    except UserError as error:
        raise UserError(
            tr("{origin}: {error}. Nothing was imported.", origin=origin, error=error)
        ) from error


def columns_of(file: Path, required: tuple[str, ...]) -> list[str]:
    """The table's column names. Empty if no header has the required columns."""
    lines = lines_of(file, lambda cells: set(required) <= set(_columns(cells)))
    return next((_columns(cells) for _, cells in lines), [])


def read_table(file: Path, required: tuple[str, ...]) -> list[TableRow]:
    """The rows under the first line that has the required columns. Column names are normalised."""
    lines = lines_of(file, lambda cells: set(required) <= set(_columns(cells)))
    if not (titles := next(lines, (0, []))[1]):
        names = ", ".join(required)
        raise UserError(
            tr("{file}: no header row has the columns {names}.", file=file, names=names)
        )
    header, rows, files = _columns(titles), [], _FileFinder(file.parent)
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise UserError(tr("{file}: two columns are named '{name}'.", file=file, name=repeated[0]))
    for line, raw in lines:
        cells = [_ESCAPED.sub("", cell.strip()) for cell in raw]
        row = TableRow(file, line, dict(zip(header, cells, strict=False)), files)
        if any(cells[len(header) :]):
            message = tr_noop("{origin}: this row has more cells than the header has columns.")
            raise UserError(tr(message, origin=row.origin))
        if not any(cells):
            continue
        is_header = (
            normalise_name(cells[0]) == normalise_name(titles[0]) and _columns(cells) == header
        )
        if not is_header:  # a long table may repeat its header
            rows.append(row)
    if not rows:
        raise UserError(tr("{file}: there are no rows under the header.", file=file))
    return rows


def unread_column_notes(rows: Sequence[TableRow], read: set[str]) -> list[str]:
    """A list with one note about the columns that are not in `read`. Empty if there are none."""
    names = ", ".join(sorted({column for row in rows for column in row.cells} - read - {""}))
    message = tr("{table}: these columns were not read: {names}.", table=rows[0].table, names=names)
    return [message] if names else []


def table_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """Encode a table as CSV that Excel reads as UTF-8, and in which no text runs as a formula."""
    text = io.StringIO()
    escaped = ([_LIKE_A_FORMULA.sub("'", str(cell)) for cell in row] for row in (header, *rows))
    csv.writer(text).writerows(escaped)
    return text.getvalue().encode("utf-8-sig")


def _columns(titles: Sequence[str]) -> list[str]:
    """Standard names for these titles. A synonym counts only if the standard name is absent."""
    own = list(map(normalise_name, titles))
    standard = (_COLUMN_FOR.get(re.sub(r"[ _'-]", "", name), name) for name in own)
    present = set(own)
    return [name if other in present else other for name, other in zip(own, standard, strict=True)]
