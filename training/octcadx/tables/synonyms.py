"""The names that pathologists and gynaecologists write for each class."""

import re
from collections.abc import Iterable

from octcadx.text import normalise_name

_CIN = r"(cin)?(1|i|2|ii)/(cin)?(2|ii|3|iii)|cin(2|3|23|ii|iii)"
_HIGH, _LOW = rf"(?=cin)({_CIN})[+级]?", r"cin(1|i)级?"
# Whole cells only: "no HSIL" must not be read as HSIL. Spaces, dots and dashes are dropped first.
_SPELLINGS = {
    "CC": r"(cervical|invasive)?(squamouscell|adeno)?(cancer|carcinoma)|scc"
    r"|(宫颈)?(浸润性?)?(鳞|鳞状细胞|腺)?癌",
    "HSIL": rf"hsil|(hsil[(/,]?)?{_HIGH}([(/,]?hsil)?\)?|cis|高级别(鳞状上皮内)?病变",
    "LSIL": rf"lsil|(lsil[(/,]?)?{_LOW}([(/,]?lsil)?\)?|低级别(鳞状上皮内)?病变",
    "MI": r"(mild|chronic)?(inflammation|cervicitis)|(慢性)?(宫颈炎|炎症)",
    "EP": r"ectropion|ectopy|(宫颈)?(外翻|柱状上皮异位)",
    "CY": r"(nabothian)?cyst|(宫颈|纳氏)?囊肿",
    "benign": r"benign|normal|negative|良性|正常|阴性",
}
_RANGE = re.compile(r"(?:(?<=\d)|(?<=[ ni-]i)) ?[-–~] ?(?=\d|i+\b|i+级|cin)")


def match_class_name(text: str, names: Iterable[str]) -> str | None:
    """The one of `names` that `text` stands for, by that name or by a synonym. None if none."""
    known, typed = {normalise_name(name): name for name in names}, normalise_name(text)
    if typed in known:
        return known[typed]
    bare = re.sub(r"[ ._\-–]", "", _RANGE.sub("/", typed))
    synonyms = (
        normalise_name(name) for name, pattern in _SPELLINGS.items() if re.fullmatch(pattern, bare)
    )
    return next((known[name] for name in synonyms if name in known), None)
