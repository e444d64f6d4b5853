"""Where it is unclear which scans make one visit. File times are weak evidence of that:
copying changes them, and a device's clock may be set back or reset.
"""

import json
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from more_itertools import map_reduce

from octcadx.clinic.exam import VisitAmbiguity
from octcadx.diagnosis.patient import CLOCKS, VolumeReading, assess
from octcadx.study.exams.visits import MOST_RESCANS, VISIT_HOURS

_VISIT = timedelta(hours=VISIT_HOURS)
_ALL_OF_HERS = """
    SELECT exams.id, exams.patient, day, one_visit,
        (SELECT json_group_array(json_array(other, last_scan)) FROM separate_visits
            WHERE exam = exams.id),
        scans.id, clock, folder, day_stated, arrived, taken, history.time
    FROM exams LEFT JOIN scans ON exam = exams.id LEFT JOIN history ON added = history.id
    WHERE exams.patient IN (
        SELECT patient FROM exams WHERE id IN (SELECT value FROM json_each(?))
    ) ORDER BY day, taken, exams.id
"""


class _Filed(NamedTuple):
    scan: int
    clock: int | None
    folder: str
    day_stated: bool
    arrived: int
    taken: datetime
    """By the device's clock."""
    imported: datetime
    """By this computer's."""


class VisitStatus:
    """How one exam's scans came."""

    def __init__(self, exam: int, patient: str, day: str, one_visit: int, separate: str) -> None:
        self.exam, self.patient, self.day, self.one_visit = exam, patient, day, one_visit
        self.separate: dict[int, int] = dict(json.loads(separate))
        """By each exam that a person said is another visit, the newest scan at that time."""
        self.scans: list[_Filed] = []
        self.all_of_hers: list[VisitStatus] = []

    @property
    def visit(self) -> int | None:
        that_day = [one for one in self.all_of_hers if one.day == self.day]
        return that_day.index(self) + 1 if len(that_day) > 1 else None

    @cached_property
    def related(self) -> list[VisitStatus]:
        """Her other exams that may be the same visit."""
        others = (one for one in self.all_of_hers if one is not self and one.scans and self.scans)
        return [one for one in others if self._has_news(one) and self._may_be(one)]

    def questions(
        self, readings: Mapping[int, Sequence[VolumeReading]]
    ) -> tuple[VisitAmbiguity, ...]:
        """`readings` has those of this exam and of the related ones."""
        asked = (
            [VisitAmbiguity()]
            if self.second_visit(readings[self.exam], only_if_likely=True)
            else []
        )
        for other in self.related:
            answered = self.separate.get(other.exam, 0)
            strays = tuple(r for r in _not_low_risk(readings[other.exam]) if r.scan > answered)
            if strays or not (answered or self._has_every_position):
                count = len(other.scans)
                asked.append(
                    VisitAmbiguity(other=other.exam, day=other.day, volumes=count, strays=strays)
                )
        return tuple(asked)

    def second_visit(
        self, readings: Sequence[VolumeReading], only_if_likely: bool = False
    ) -> list[int]:
        """The scans that would be a later visit's, if this exam holds two."""
        if only_if_likely and all(scan.scan <= self.one_visit for scan in self.scans):
            return []
        if later_folder := self._later_folder():
            return later_folder
        read, again = set[int | None](), []
        for reading in readings:
            if reading.clock in read:
                again.append(reading)
            elif reading.clock and reading.status != "inadequate":
                read.add(reading.clock)
        positions = {reading.clock for reading in again if reading.scan > self.one_visit}
        unlikely = only_if_likely and len(positions) <= MOST_RESCANS
        return [] if unlikely else [reading.scan for reading in again]

    def _later_folder(self) -> list[int]:
        """The scans of the later of two folders that share a position, or each have several."""
        in_order = sorted(self.scans, key=lambda scan: (scan.arrived, scan.taken, scan.scan))
        folders = list(map_reduce(in_order, lambda scan: scan.folder).values())
        clocks = [{scan.clock for scan in scans if scan.clock} for scans in folders]
        counts = Counter(clock for some in clocks for clock in some)
        # Where each scan has a folder to itself, folders say nothing of visits.
        contested = {n for some in clocks if len(some) > 1 for n in some if counts[n] > 1}
        rivals = [scans for scans, some in zip(folders, clocks, strict=True) if some & contested]
        several = [scans for scans, some in zip(folders, clocks, strict=True) if len(some) > 1]
        if not rivals and len(several) > 1 and not all(scan.day_stated for scan in self.scans):
            rivals = several
        return [scan.scan for scan in rivals[-1]] if rivals else []

    @cached_property
    def _has_every_position(self) -> bool:
        return {scan.clock for scan in self.scans} >= set(CLOCKS)

    def _has_news(self, other: VisitStatus) -> bool:
        return any(scan.scan > self.separate.get(other.exam, 0) for scan in other.scans)

    def _may_be(self, other: VisitStatus) -> bool:
        both_whole = self._has_every_position and other._has_every_position
        if self.day != other.day and all(scan.day_stated for scan in self.scans + other.scans):
            return False
        pairs = [(mine, theirs) for mine in self.scans for theirs in other.scans]
        came_together = any(abs(a.imported - b.imported) < _VISIT for a, b in pairs)
        clock_is_wrong = any(
            (a.arrived - b.arrived) * (a.taken - b.taken).total_seconds() < 0
            or max(a.taken - a.imported, b.taken - b.imported) > timedelta(days=1)
            for a, b in pairs
        )
        if both_whole:
            return came_together and clock_is_wrong
        return self.day == other.day or came_together or clock_is_wrong


def visit_statuses(sql: sqlite3.Connection, exam_ids: Sequence[int]) -> dict[int, VisitStatus]:
    """By exam, for every exam of these exams' patients. One with no patient has none."""
    filings: dict[int, VisitStatus] = {}
    by_patient = defaultdict[str, list[VisitStatus]](list)
    for row in sql.execute(_ALL_OF_HERS, (json.dumps(exam_ids),)):
        exam, patient, scan = row[0], row[1], row[5:]
        if exam not in filings:
            filings[exam] = VisitStatus(*row[:5])
            filings[exam].all_of_hers = by_patient[patient]
            by_patient[patient].append(filings[exam])
        if scan[0]:
            filings[exam].scans.append(_Filed(*scan[:5], *map(datetime.fromisoformat, scan[5:])))
    return filings


def _not_low_risk(readings: Sequence[VolumeReading]) -> tuple[VolumeReading, ...]:
    speakers = {sector.scan for sector in assess(readings).sectors.values()}
    counting = (r for r in readings if r.scan in speakers or r.clock is None)
    return tuple(sorted((r for r in counting if r.status != "low-risk"), key=lambda r: r.concern))
