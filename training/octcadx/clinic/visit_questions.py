"""Finding the cases where it is unclear which scans make one visit, so that a person is asked.

File times are weak evidence: copying changes them, and a device's clock may be set back or reset.
"""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import cached_property

from more_itertools import map_reduce

from octcadx.clinic.exam import VisitAmbiguity
from octcadx.diagnosis.patient import CLOCKS, ExamVolume, assess
from octcadx.study.exams.visit_evidence import VisitRow, visit_rows
from octcadx.study.exams.visits import MAX_RESCANS, VISIT_HOURS

_VISIT_LENGTH = timedelta(hours=VISIT_HOURS)


class VisitComparison:
    """One exam, compared with all the exams of its patient."""

    def __init__(self, row: VisitRow, patient_exams: list[VisitComparison]) -> None:
        self.row, self._scans, self._patient_exams = row, row.scans, patient_exams

    @property
    def number(self) -> int | None:
        """The visit's number on its day, from 1. None if it is the only visit that day."""
        same_day = [exam for exam in self._patient_exams if exam.row.day == self.row.day]
        return same_day.index(self) + 1 if len(same_day) > 1 else None

    @cached_property
    def related(self) -> list[VisitComparison]:
        """The patient's other exams that may be the same visit."""
        others = (x for x in self._patient_exams if x is not self and x._scans and self._scans)
        return [x for x in others if self._has_new_scans(x) and self._may_be_same_visit(x)]

    def questions(self, readings: Mapping[int, Sequence[ExamVolume]]) -> tuple[VisitAmbiguity, ...]:
        """The open questions. `readings` must cover this exam and the related ones."""
        questions = []
        if self.second_visit(readings[self.row.exam], only_if_likely=True):
            questions.append(VisitAmbiguity())
        for other in (status.row for status in self.related):
            answered = self.row.separated_up_to.get(other.exam, 0)
            strays = tuple(r for r in _not_low_risk(readings[other.exam]) if r.scan > answered)
            if strays or not (answered or self._has_every_position):
                count = len(other.scans)
                questions.append(
                    VisitAmbiguity(other=other.exam, day=other.day, volumes=count, strays=strays)
                )
        return tuple(questions)

    def second_visit(
        self, readings: Sequence[ExamVolume], only_if_likely: bool = False
    ) -> list[int]:
        """The scans that would be a later visit's, if this exam holds two visits."""
        confirmed = self.row.confirmed_up_to
        if only_if_likely and all(scan.id <= confirmed for scan in self._scans):
            return []
        if later_folder := self._later_folder():
            return later_folder
        readable, repeats = set[int | None](), []
        for reading in readings:
            if reading.clock in readable:
                repeats.append(reading)
            elif reading.clock and reading.status != "inadequate":
                readable.add(reading.clock)
        positions = {reading.clock for reading in repeats if reading.scan > confirmed}
        unlikely = only_if_likely and len(positions) <= MAX_RESCANS
        return [] if unlikely else [reading.scan for reading in repeats]

    def _later_folder(self) -> list[int]:
        """The scans of the later of two folders that share a position, or each have several."""
        in_order = sorted(self._scans, key=lambda scan: (scan.arrived, scan.taken, scan.id))
        folders = list(map_reduce(in_order, lambda scan: scan.folder).values())
        clocks = [{scan.clock for scan in scans if scan.clock} for scans in folders]
        counts = Counter(clock for some in clocks for clock in some)
        # Where each scan has a folder to itself, folders say nothing about visits.
        shared = {n for some in clocks if len(some) > 1 for n in some if counts[n] > 1}
        visits = [scans for scans, some in zip(folders, clocks, strict=True) if some & shared]
        several = [scans for scans, some in zip(folders, clocks, strict=True) if len(some) > 1]
        if not visits and len(several) > 1 and not all(scan.day_stated for scan in self._scans):
            visits = several
        return [scan.id for scan in visits[-1]] if visits else []

    @cached_property
    def _has_every_position(self) -> bool:
        return {scan.clock for scan in self._scans} >= set(CLOCKS)

    def _has_new_scans(self, other: VisitComparison) -> bool:
        """Whether the other exam has a scan that no answer covers."""
        answered = self.row.separated_up_to.get(other.row.exam, 0)
        return any(scan.id > answered for scan in other._scans)

    def _may_be_same_visit(self, other: VisitComparison) -> bool:
        same_day = self.row.day == other.row.day
        if not same_day and all(scan.day_stated for scan in self._scans + other._scans):
            return False
        pairs = [(a, b) for a in self._scans for b in other._scans]
        came_together = any(abs(a.imported - b.imported) < _VISIT_LENGTH for a, b in pairs)
        clock_is_wrong = any(
            (a.arrived - b.arrived) * (a.taken - b.taken).total_seconds() < 0
            or max(a.taken - a.imported, b.taken - b.imported) > timedelta(days=1)
            for a, b in pairs
        )
        if self._has_every_position and other._has_every_position:
            return came_together and clock_is_wrong
        return same_day or came_together or clock_is_wrong


def compare_visits(sql: sqlite3.Connection, exam_ids: Sequence[int]) -> dict[int, VisitComparison]:
    """The status of every exam of these exams' patients. An exam with no patient has none."""
    statuses, by_patient = {}, defaultdict[str, list[VisitComparison]](list)
    for row in visit_rows(sql, exam_ids):
        statuses[row.exam] = VisitComparison(row, by_patient[row.patient])
        by_patient[row.patient].append(statuses[row.exam])
    return statuses


def _not_low_risk(readings: Sequence[ExamVolume]) -> list[ExamVolume]:
    """Those that count towards their exam's result and are not low-risk, the worst first."""
    representatives = {sector.scan for sector in assess(readings).sectors.values()}
    counted = (r for r in readings if r.scan in representatives or r.clock is None)
    return sorted((r for r in counted if r.status != "low-risk"), key=lambda r: r.severity_rank)
