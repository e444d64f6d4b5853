"""Reader studies, in which several readers classify the same patches or volumes of test patients.

The answers are kept apart from the labels, and are never trained on.
"""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import get_args

from octcadx.diagnosis.vote import Verdict
from octcadx.errors import UserError
from octcadx.language import tr, tr_noop
from octcadx.splits.leakage import lock_splits
from octcadx.study.history import ActionKind
from octcadx.study.reader_studies import ReaderAnswer, ReaderItem, ReaderStudyLevel
from octcadx.study.study import Study
from octcadx.text import normalise_name

BINARY_VERDICTS: tuple[Verdict, Verdict] = ("low-risk", "high-risk")


@dataclass(frozen=True)
class ReaderStudy:
    """A reader study's fixed list of items, and the answers so far.

    An item is identified by its index in `items`. `choices` are the answers that a reader may give.
    """

    id: int
    name: str
    level: ReaderStudyLevel
    items: list[ReaderItem]
    choices: tuple[str, ...]
    answers: dict[str, dict[int, str]] = field(default_factory=dict)
    """The latest answers, by reader and then by item. Readers are in the order that they began."""
    seconds: dict[str, dict[int, float]] = field(default_factory=dict)
    """The total reading time, by reader and then by item."""
    adjudicated: dict[int, str] = field(default_factory=dict)
    """The adjudicated answers, which the readers agreed on after disagreeing, by item."""

    def votes(self, item: int) -> Counter[str]:
        """The number of readers who gave each answer to an item."""
        return Counter(answers[item] for answers in self.answers.values() if item in answers)

    @property
    def disputed(self) -> list[int]:
        """The items on which the readers disagree."""
        return [item for item in range(len(self.items)) if len(self.votes(item)) > 1]

    @property
    def consensus(self) -> dict[int, str]:
        """Each item's adjudicated answer, or else the unanimous answer of two or more readers."""
        votes = {item: self.votes(item) for item in range(len(self.items))}
        agreed = {item: min(v) for item, v in votes.items() if len(v) == 1 and v.total() > 1}
        return agreed | self.adjudicated


def start_reader_study(
    study: Study,
    name: str,
    level: ReaderStudyLevel = "patches",
    count: int | None = None,
    seed: int = 0,
) -> ReaderStudy:
    """Create a reader study from the test patients' data, and return it.

    The items are labelled patches, or volumes with pathology if `level` is "volumes". The label or
    the pathology is the reference. `count` items, by default all, are drawn in a random order that
    `seed` decides. The study's splits are locked.
    """
    settings, name = study.settings, name.strip()
    if not name or (count is not None and count < 1):
        raise UserError(tr("A reader study needs a name, and at least one item."))
    if level not in get_args(ReaderStudyLevel):
        raise UserError(tr("The level of a reader study must be 'patches' or 'volumes'."))
    test_scans = {scan.id: scan for scan in study.scans.all() if scan.split == "test"}
    if level == "patches":
        labels = (
            x for x in study.labels.all() if x.scan in test_scans and x.answer in settings.classes
        )
        items = [ReaderItem(label.scan, label.window, label.answer) for label in labels]
    else:
        with_pathology = (scan for scan in test_scans.values() if scan.pathology)
        items = [
            ReaderItem(s.id, None, BINARY_VERDICTS[settings.is_high_risk(s.pathology or "")])
            for s in with_pathology
        ]
    if not items:
        message = tr_noop(
            "A reader study needs test patients with labelled patches, or with pathology. "
            "Add labels or pathology first."
        )
        raise UserError(tr(message))
    random.Random(seed).shuffle(items)
    lock_splits(study, ActionKind.START_READER_STUDY)
    study.reader_studies.add(name, level, items[:count])
    return reader_studies(study)[-1]


def reader_studies(study: Study) -> list[ReaderStudy]:
    """All reader studies of the study with their answers, oldest first."""
    by_id = {}
    for row in study.reader_studies.all():
        choices = study.settings.classes if row.level == "patches" else BINARY_VERDICTS
        by_id[row.id] = ReaderStudy(*row, choices)
    for study_id, reader, item, answer, seconds in study.reader_studies.answers():
        reader_study = by_id[study_id]
        if reader is None:
            reader_study.adjudicated[item] = answer
        else:
            reader_study.answers.setdefault(reader, {})[item] = answer
            reader_study.seconds.setdefault(reader, defaultdict(float))[item] += seconds
    return list(by_id.values())


def reader_key(name: str) -> str:
    """A reader's name in normal form, so that `li` and `Li ` are one reader."""
    if not normalise_name(name):
        raise UserError(tr("Enter the reader's name."))
    return normalise_name(name)


def answer_item(
    study: Study, reading: ReaderStudy, reader: str | None, item: int, answer: str, seconds: float
) -> None:
    """Record an answer to the item with index `item` of the reader study `reading`.

    `answer` is one of `reading.choices`, and `seconds` is the time that it took. A later answer by
    the same reader replaces it. With `reader=None`, it is the adjudicated answer for the item.
    """
    if answer not in reading.choices or item not in range(len(reading.items)):
        names = ", ".join(reading.choices)
        raise UserError(tr("the label '{text}' is not one of {names}", text=answer, names=names))
    key = None if reader is None else reader_key(reader)
    study.reader_studies.add_answer(ReaderAnswer(reading.id, key, item, answer, seconds))
