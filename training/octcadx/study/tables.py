"""Delimited tables as people save them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from octcadx.errors import UserError, describe
from octcadx.language import tr
from octcadx.text import plain

MAX_TABLE_BYTES = 200_000_000
_SEPARATORS = ",;\t|"
_MOST_TITLE_ROWS = 30
# A spreadsheet would run text that begins like this, unless an apostrophe comes first.
_LIKE_A_FORMULA = re.compile(r"^(?='*\s*[-+=@])")
_GUARDED = re.compile(r"^'(?='*\s*[-+=@])")


@dataclass(frozen=True)
class Row:
    table: Path
    line: int
    cells: dict[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    @property
    def origin(self) -> str:
        return tr("{table}, line {line}", table=self.table, line=self.line)

    @property
    def path(self) -> Path:
        if not self["path"]:
            raise UserError(tr("the path is empty"))
        return (self.table.parent / self["path"].replace("\\", "/")).resolve()


@contextmanager
def refusing(origin: str) -> Iterator[None]:
    """Say where in a table a fault lies. One fault refuses the whole table."""
    try:
        yield
    except UserError as error:
        raise UserError(
            tr("{origin}: {error}. Nothing was imported.", origin=origin, error=error)
        ) from error


def read_table(file: Path, required: tuple[str, ...]) -> list[Row]:
    """The rows under the first line that has the required columns, named in lower case."""
    try:
        if file.stat().st_size > MAX_TABLE_BYTES:
            raise UserError(
                tr(
                    "{file}: a table may have at most {limit:,} bytes.",
                    file=file,
                    limit=MAX_TABLE_BYTES,
                )
            )
        text = file.read_text("utf-8-sig")
    except OSError as error:
        raise UserError(describe(error)) from error
    except UnicodeDecodeError as error:
        raise UserError(tr("{file}: not UTF-8 text. Save it as 'CSV UTF-8'.", file=file)) from error
    separator, title_lines, header = _find_header(file, text, required)
    if twice := [name for name in header if name and header.count(name) > 1]:
        raise UserError(tr("{file}: two columns are named '{name}'.", file=file, name=twice[0]))

    lines = list(io.StringIO(text))[title_lines:]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line = [], title_lines + 1
    try:
        for raw in reader:
            cells = [_GUARDED.sub("", cell.strip()) for cell in raw]
            row = Row(file, line, dict(zip(header, cells, strict=False)))
            line = title_lines + reader.line_num + 1
            if any(cells[len(header) :]):
                raise UserError(
                    tr("{origin}: more cells than the header has columns.", origin=row.origin)
                )
            if any(_holds_rows(cell, separator, len(header)) for cell in raw):
                raise UserError(tr("{origin}: a quotation mark is not closed.", origin=row.origin))
            if any(cells) and list(map(plain, cells)) != header:
                rows.append(row)
    except csv.Error as error:
        raise UserError(
            tr("{file}, line {line}: {error}.", file=file, line=line, error=error)
        ) from error
    if not rows:
        raise UserError(tr("{file}: there are no rows under the header.", file=file))
    return rows


def table_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """CSV that Excel reads as UTF-8, and in which text stays text."""
    text = io.StringIO()
    guarded = ([_LIKE_A_FORMULA.sub("'", str(cell)) for cell in row] for row in rows)
    csv.writer(text).writerows([header, *guarded])
    return text.getvalue().encode("utf-8-sig")


def _holds_rows(cell: str, separator: str, columns: int) -> bool:
    """A stray quotation mark swallows the rows below it into one cell."""
    return any(line.count(separator) >= columns - 1 for line in cell.split("\n")[1:])


def _find_header(file: Path, text: str, required: tuple[str, ...]) -> tuple[str, int, list[str]]:
    filled = ((n, line) for n, line in enumerate(io.StringIO(text)) if line.strip())
    for _, (number, line) in zip(range(_MOST_TITLE_ROWS), filled, strict=False):
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
                header = list(map(plain, cells))
                if set(required) <= set(header):
                    return separator, number, header
    raise UserError(
        tr("{file}: no header row has the columns {names}.", file=file, names=", ".join(required))
    )
