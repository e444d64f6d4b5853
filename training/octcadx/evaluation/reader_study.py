"""Reader studies: one fixed list of test patients' patches or volumes, and each reader's answers.

The answers are kept apart from labels, and train nothing.
"""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import TypeAdapter

from octcadx.diagnosis.vote import Verdict
from octcadx.errors import UserError
from octcadx.imaging.grid import PatchWindow
from octcadx.language import tr
from octcadx.splits.leakage import lock_splits
from octcadx.study.history import ActionKind
from octcadx.study.study import Study
from octcadx.text import normalise_name

ReaderStudyLevel = Literal["patches", "volumes"]
SETTLED = ""
"""In place of a reader, for an answer that they have agreed on."""
TWO_WAY: tuple[Verdict, Verdict] = ("low-risk", "high-risk")


class ReaderItem(NamedTuple):
    scan: int
    window: PatchWindow | None
    reference: str


_ITEMS = TypeAdapter(list[ReaderItem])


@dataclass(frozen=True)
class ReaderStudy:
    id: int
    name: str
    level: ReaderStudyLevel
    items: list[ReaderItem]
    choices: tuple[str, ...]
    answers: dict[str, dict[int, str]] = field(default_factory=dict)
    """By reader, in the order in which they began, and by item."""
    seconds: dict[str, Counter[int]] = field(default_factory=dict)
    settled: dict[int, str] = field(default_factory=dict)

    def votes(self, item: int) -> Counter[str]:
        return Counter(hers[item] for hers in self.answers.values() if item in hers)

    @property
    def disputed(self) -> list[int]:
        return [item for item in range(len(self.items)) if len(self.votes(item)) > 1]

    @property
    def consensus(self) -> dict[int, str]:
        """Where two or more agree and none differs, or they have settled it."""
        votes = {item: self.votes(item) for item in range(len(self.items))}
        agreed = {item: min(v) for item, v in votes.items() if len(v) == 1 and v.total() > 1}
        return agreed | self.settled


def start_reader_study(
    study: Study,
    name: str,
    level: ReaderStudyLevel = "patches",
    count: int | None = None,
    seed: int = 0,
) -> ReaderStudy:
    """Of `count` at random, or all. The reference is a patch's label, or a volume's pathology."""
    settings, name = study.settings, name.strip()
    if not name or (count is not None and count < 1):
        raise UserError(tr("A reader study needs a name, and at least one item."))
    tested = {scan.id: scan for scan in study.scans.all() if scan.split == "test"}
    if level == "patches":
        labels = (
            x for x in study.labels.all() if x.scan in tested and x.answer in settings.classes
        )
        items = [ReaderItem(label.scan, label.window, label.answer) for label in labels]
    else:
        known = (scan for scan in tested.values() if scan.pathology)
        items = [
            ReaderItem(s.id, None, TWO_WAY[settings.is_high_risk(s.pathology or "")]) for s in known
        ]
    if not items:
        raise UserError(tr("Readers need test patients' labelled patches, or their pathology."))
    random.Random(seed).shuffle(items)
    lock_splits(study, ActionKind.START_READER_STUDY)
    with study.database.transaction() as sql:
        if sql.execute("SELECT 1 FROM reader_studies WHERE name = ?", (name,)).fetchone():
            raise UserError(tr("There is already a reader study named '{name}'.", name=name))
        row = name, level, _ITEMS.dump_json(items[:count]).decode()
        sql.execute("INSERT INTO reader_studies VALUES (NULL, ?, ?, ?)", row)
    return reader_studies(study)[-1]


def reader_studies(study: Study) -> list[ReaderStudy]:
    found = {}
    for number, name, level, items in study.database.rows("SELECT * FROM reader_studies"):
        choices = study.settings.classes if level == "patches" else TWO_WAY
        listed = _ITEMS.validate_json(items)
        found[number] = ReaderStudy(number, name, level, listed, choices, {}, defaultdict(Counter))
    query = "SELECT reader_study, reader, item, answer, seconds FROM reader_answers ORDER BY action"
    for number, reader, item, answer, seconds in study.database.rows(query):
        one = found[number]
        if reader == SETTLED:
            one.settled[item] = answer
        else:
            one.answers.setdefault(reader, {})[item] = answer
            one.seconds[reader][item] += seconds
    return list(found.values())


def reader_key(name: str) -> str:
    """`li` and `Li ` are one reader."""
    if not normalise_name(name):
        raise UserError(tr("Type the reader's name."))
    return normalise_name(name)


def answer_item(
    study: Study, reading: ReaderStudy, reader: str | None, item: int, answer: str, seconds: float
) -> None:
    """With no reader, it settles the item."""
    if answer not in reading.choices or item not in range(len(reading.items)):
        names = ", ".join(reading.choices)
        raise UserError(tr("the label '{text}' is not one of {names}", text=answer, names=names))
    who = SETTLED if reader is None else reader_key(reader)
    with study.database.transaction() as sql:
        row = (
            study.database.record(sql, ActionKind.ANSWER_READER_ITEM),
            reading.id,
            who,
            item,
            answer,
            seconds,
        )
        sql.execute("INSERT INTO reader_answers VALUES (?, ?, ?, ?, ?, ?)", row)
