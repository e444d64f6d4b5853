"""What a table's cells mean, as people and spreadsheets write them."""

import re
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from dateutil import parser

from octcadx.errors import UserError
from octcadx.language import tr
from octcadx.study.database import timestamp
from octcadx.study.patients import Split
from octcadx.study.settings import Settings
from octcadx.tables.synonyms import meant_by
from octcadx.text import normalise_name

# R, pandas and Excel write these for no value. As an id, one would merge many patients.
_NO_VALUE = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training", "训练", "训练集"), "train"),
    **dict.fromkeys(("test", "testing", "测试", "测试集"), "test"),
}


def optional(cell: str) -> str | None:
    return None if normalise_name(cell) in _NO_VALUE else cell


def whole_number(cell: str, allowed: range, what: str, prefix: str = "") -> int:
    """`3`, `03`, `3.0`, `3,0` or `3E+00`, but not `3.000`, which may be three thousand."""
    match = re.fullmatch(rf"(?:{prefix})?(\d{{1,9}})(?:[.,]00?)?(?:e\+0+)?", normalise_name(cell))
    if not match or int(match[1]) not in allowed:
        raise UserError(
            tr(
                "the {what} '{cell}' is not a number from {low} to {high}",
                what=what,
                cell=cell,
                low=allowed[0],
                high=allowed[-1],
            )
        )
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
        # First, since a class may be named 'none'.
        return meant_by(cell, settings.answers) or settings.answer_named(cell)
    except UserError as error:
        if meant_by(cell, ("LSIL", "benign")):
            remedy = tr("leave it empty here, and import it in a table of pathology")
            raise UserError(f"{error}; {remedy}") from error
        if optional(cell):
            raise
        return None


def time(cell: str) -> str | None:
    """With no zone, it is this computer's."""
    return timestamp(_moment(cell)) if optional(cell) else None


def day(cell: str) -> date | None:
    return _moment(cell).date() if optional(cell) else None


def _moment(cell: str) -> datetime:
    """In any spelling that has one meaning."""
    spelt = re.sub("[年月]", "-", cell).replace("日", " ").strip()
    with suppress(ValueError):
        return datetime.fromisoformat(spelt)
    orders: list[dict[str, Any]] = [{}] if re.match(r"\d{4}\D", spelt) else [{}, {"dayfirst": True}]
    if re.match(r"\d\d\W?\d\d?\W?\d\d?\b", spelt):
        orders.append({"yearfirst": True})
    with suppress(ValueError, OverflowError, OSError):
        # Two defaults, which differ wherever the cell leaves out a part of the date.
        days = datetime(2000, 1, 1), datetime(2004, 3, 3)
        readings: set[datetime] = {
            parser.parse(spelt, default=d, **order) for order in orders for d in days
        }
        if len(readings) == 1:
            return readings.pop()
    raise UserError(
        tr("the time '{cell}' is not one clear date. Write it as 2027-01-31 14:30", cell=cell)
    )


def patient(cell: str) -> str | None:
    if re.fullmatch(r"\d([.,]\d+)?e\+\d+", normalise_name(cell)):
        raise UserError(tr("a spreadsheet has rounded the patient's id to {cell}", cell=cell))
    if re.fullmatch(r"#[a-z/0]+[!?]|#{3,}", normalise_name(cell)):
        raise UserError(tr("the patient's id is a spreadsheet's error, {cell}", cell=cell))
    # As pandas writes a whole number, and as people keep Excel from dropping zeros.
    wrapped = re.fullmatch(r'(\d+)\.0|="(.*)"|\'(\d+)', cell)
    return optional(wrapped[wrapped.lastindex or 0] if wrapped else cell)
