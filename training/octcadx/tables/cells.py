"""Parses a table's cells, as people and spreadsheets write them. An empty cell gives None."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from dateutil import parser

from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.study.database import timestamp
from octcadx.study.patients import Split
from octcadx.study.settings import Settings
from octcadx.tables.synonyms import match_class_name
from octcadx.text import normalise_name

# R, pandas and Excel write these for a missing value. As an ID, one would merge many patients.
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "训练", "训练集"), "train"),
    **dict.fromkeys(("test", "testing", "测试", "测试集"), "test"),
}


def optional(cell: str) -> str | None:
    """The cell, or None if it is empty or a marker for a missing value."""
    return None if normalise_name(cell) in _NO_VALUE else cell


def whole_number(cell: str, allowed: range, what: str, prefix: str = "") -> int:
    """Parse `3`, `03`, `3.0`, `3,0` or `3E+00`, but not `3.000`, which may mean three thousand."""
    match = re.fullmatch(rf"(?:{prefix})?(\d{{1,9}})(?:[.,]00?)?(?:e\+0+)?", normalise_name(cell))
    if not match or int(match[1]) not in allowed:
        message = tr_noop("the {what} '{cell}' is not a number from {low} to {high}")
        raise UserError(tr(message, what=what, cell=cell, low=allowed[0], high=allowed[-1]))
    return int(match[1])


def clock(cell: str) -> int | None:
    if not optional(cell):
        return None
    hour = re.sub(r"(?<=\d) ?(o.?clock|点钟?|h|°|(:00){1,2})$", "", normalise_name(cell))
    return whole_number(hour, range(1, 13), tr("clock position"), "c")


def split(cell: str) -> Split | None:
    if optional(cell) and normalise_name(cell) not in SPLITS:
        raise UserError(tr("the split '{cell}' is neither train nor test", cell=cell))
    return SPLITS.get(normalise_name(cell))


def label(cell: str, settings: Settings) -> str | None:
    try:
        # Classes are matched first, because one may be named 'none'.
        return match_class_name(cell, settings.answers) or settings.answer_named(cell)
    except UserError as error:
        if match_class_name(cell, ("LSIL", "benign")):
            remedy = tr("leave this cell empty, and import the diagnosis in a pathology table")
            raise UserError(f"{error}; {remedy}") from error
        if optional(cell):
            raise
        return None


def time(cell: str) -> str | None:
    """Parse a time into the history's form. A time without a zone is local time."""
    return timestamp(_parse_datetime(cell)) if optional(cell) else None


def day(cell: str) -> date | None:
    return _parse_datetime(cell).date() if optional(cell) else None


def _parse_datetime(cell: str) -> datetime:
    """Parse a date or time in any form that has only one meaning."""
    text = re.sub("[年月]", "-", cell).replace("日", " ").strip()
    with suppress(ValueError):
        return datetime.fromisoformat(text)
    orders: list[dict[str, Any]] = [{}] if re.match(r"\d{4}\D", text) else [{}, {"dayfirst": True}]
    if re.match(r"\d\d\W?\d\d?\W?\d\d?\b", text):
        orders.append({"yearfirst": True})
    with suppress(ValueError, OverflowError, OSError):
        # Two defaults, which differ wherever the cell leaves out a part of the date.
        defaults = datetime(2000, 1, 1), datetime(2004, 3, 3)
        candidates: set[datetime] = {
            parser.parse(text, default=d, **order) for order in orders for d in defaults
        }
        if len(candidates) == 1:
            return candidates.pop()
    raise UserError(
        tr("'{cell}' is not one clear date. Write it in the form 2027-01-31 14:30", cell=cell)
    )


def patient(cell: str) -> str | None:
    """Parse a patient ID. An ID that a spreadsheet has corrupted is refused."""
    if re.fullmatch(r"\d([.,]\d+)?e\+\d+", normalise_name(cell)):
        message = tr_noop(
            "a spreadsheet has rounded the patient ID to {cell}; format the column as "
            "text, and enter the ID again"
        )
        raise UserError(tr(message, cell=cell))
    if re.fullmatch(r"#[a-z/0]+[!?]|#{3,}", normalise_name(cell)):
        raise UserError(tr("the patient ID is the spreadsheet error {cell}", cell=cell))
    # pandas writes 7 as 7.0, and people write ="007" or '007 so that Excel keeps the zeros.
    wrapped = re.fullmatch(r'(\d+)\.0|="(.*)"|\'(\d+)', cell)
    return optional(wrapped[wrapped.lastindex or 0] if wrapped else cell)
