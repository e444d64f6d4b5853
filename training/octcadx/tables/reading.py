"""Tables as people save them: their columns and rows, in and out."""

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
from octcadx.language import tr
from octcadx.tables.sheets import lines_of
from octcadx.text import normalise_name

# A spreadsheet would run text that begins like this, unless an apostrophe comes first.
_LIKE_A_FORMULA = re.compile(r"^(?='*\s*[-+=@])")
_GUARDED = re.compile(r"^'(?='*\s*[-+=@])")
_OTHER_NAMES = {  # without spaces, dashes and underscores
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
_COLUMN_FOR = {other: name for name, others in _OTHER_NAMES.items() for other in others.split()}


class _Files:
    """Finds a table's files as Windows and macOS would, whatever the letter case."""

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
    table: Path
    line: int
    cells: dict[str, str]
    _files: _Files

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    @property
    def origin(self) -> str:
        return tr("{table}, line {line}", table=self.table, line=self.line)

    @property
    def path(self) -> Path:
        if not self["path"] or "\0" in self["path"]:
            raise UserError(tr("the path is empty"))
        return self._files.find(self["path"])


@contextmanager
def refusing(origin: str) -> Iterator[None]:
    """Say where in a table a fault lies. One fault refuses the whole table."""
    try:
        yield
    except UserError as error:
        raise UserError(
            tr("{origin}: {error}. Nothing was imported.", origin=origin, error=error)
        ) from error


def columns_of(file: Path, required: tuple[str, ...]) -> list[str]:
    """Empty if no header has the required ones."""
    lines = lines_of(file, lambda cells: set(required) <= set(_columns(cells)))
    return next((_columns(cells) for _, cells in lines), [])


def read_table(file: Path, required: tuple[str, ...]) -> list[TableRow]:
    """The rows under the first line that has the required columns, named in lower case."""
    lines = lines_of(file, lambda cells: set(required) <= set(_columns(cells)))
    if not (titles := next(lines, (0, []))[1]):
        names = ", ".join(required)
        raise UserError(
            tr("{file}: no header row has the columns {names}.", file=file, names=names)
        )
    header, rows, files = _columns(titles), [], _Files(file.parent)
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise UserError(tr("{file}: two columns are named '{name}'.", file=file, name=twice[0]))
    for line, raw in lines:
        cells = [_GUARDED.sub("", cell.strip()) for cell in raw]
        row = TableRow(file, line, dict(zip(header, cells, strict=False)), files)
        if any(cells[len(header) :]):
            raise UserError(
                tr("{origin}: more cells than the header has columns.", origin=row.origin)
            )
        if any(cells) and not (
            normalise_name(cells[0]) == normalise_name(titles[0]) and _columns(cells) == header
        ):
            rows.append(row)
    if not rows:
        raise UserError(tr("{file}: there are no rows under the header.", file=file))
    return rows


def unread_columns(rows: Sequence[TableRow], read: set[str]) -> list[str]:
    """A note on them, if there are any."""
    names = ", ".join(sorted({column for row in rows for column in row.cells} - read - {""}))
    words = tr("{table}: these columns were not read: {names}.", table=rows[0].table, names=names)
    return [words] if names else []


def table_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    """CSV that Excel reads as UTF-8, and in which text stays text."""
    text = io.StringIO()
    guarded = ([_LIKE_A_FORMULA.sub("'", str(cell)) for cell in row] for row in (header, *rows))
    csv.writer(text).writerows(guarded)
    return text.getvalue().encode("utf-8-sig")


def _columns(titles: Sequence[str]) -> list[str]:
    """Another name stands for a column only where the column's own is absent."""
    own = list(map(normalise_name, titles))
    meant = (_COLUMN_FOR.get(re.sub(r"[ _'-]", "", name), name) for name in own)
    present = set(own)
    return [name if other in present else other for name, other in zip(own, meant, strict=True)]
