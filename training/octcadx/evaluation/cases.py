"""What a model said of each patch, volume and exam whose truth is known."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octcadx.diagnosis.finding import Finding
from octcadx.diagnosis.patient import Reading, assess
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.rule import Risk, Rule
from octcadx.diagnosis.verdict import Judge, if_whole
from octcadx.diagnosis.vote import Verdict
from octcadx.errors import UserError
from octcadx.imaging.grid import Window
from octcadx.language import tr
from octcadx.progress import Progress, tracked
from octcadx.study.biopsies import biopsies_of
from octcadx.study.judging import frames_expected, judge_of
from octcadx.study.leaks import Groups, groups_of
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study

Predict = Callable[[Scan], Prediction]


class PatchCase(NamedTuple):
    scan: Scan
    window: Window
    label: int
    probabilities: NDArray[np.float32]

    @property
    def readable(self) -> bool:
        return not np.isnan(self.probabilities).any()

    @property
    def called(self) -> int:
        return int(self.probabilities.argmax())


class Case(NamedTuple):
    """A volume or an exam."""

    scan: Scan
    """For an exam, one of its scans."""
    high_risk: bool
    verdict: str
    score: float

    @property
    def called(self) -> bool:
        return self.verdict == "high-risk"


@dataclass
class Scored:
    """It keeps no activation maps, so that a large study fits in memory."""

    settings: Settings
    judge: Judge
    predictions: dict[Scan, Prediction] = field(default_factory=dict)
    patches: list[PatchCase] = field(default_factory=list)
    truth: dict[Scan, bool] = field(default_factory=dict)
    """Whether its pathology is high-risk; for a ready-cut patch, its label."""
    exams: list[tuple[list[Scan], bool]] = field(default_factory=list)
    failures: dict[int, str] = field(default_factory=dict)
    frames_expected: dict[int | None, int] = field(default_factory=dict)
    """By exam."""
    groups: Groups = field(default_factory=dict)

    def risk(self, scan: Scan) -> Risk:
        if scan not in self.predictions:
            return np.full((1, 1), np.nan)
        return self.predictions[scan].share(self.settings.risk_indices)

    def verdict(self, scan: Scan, rule: Rule) -> Verdict:
        """A scan that could not be read counts as inadequate, and never drops out."""
        return self.finding(scan, rule).verdict or "inadequate"

    def finding(self, scan: Scan, rule: Rule) -> Finding:
        if scan not in self.predictions:
            return Finding(verdict="inadequate")
        found = self.judge.under(rule).finding(self.predictions[scan])
        return if_whole(found, scan.frames, self.frames_expected.get(scan.exam, 1))

    def volumes(self, rule: Rule) -> list[Case]:
        return [
            Case(scan, high, self.verdict(scan, rule), rule.score(self.risk(scan)))
            for scan, high in self.truth.items()
        ]

    def patients(self, rule: Rule) -> list[Case]:
        """By the rules that the clock face has."""
        cases = []
        for scans, high in self.exams:
            readings = [self._reading(scan, rule) for scan in scans]
            places: dict[object, float] = {}
            for scan in scans:
                place = scan.clock or scan.digest
                places[place] = max(places.get(place, 0), rule.score(self.risk(scan)))
            scores = [*sorted(places.values(), reverse=True), *[0.0] * rule.volumes_needed]
            result = assess(readings).result
            cases.append(Case(scans[0], high, result, scores[rule.volumes_needed - 1]))
        return cases

    def _reading(self, scan: Scan, rule: Rule) -> Reading:
        finding = self.finding(scan, rule)
        return Reading(scan=scan.id, clock=scan.clock, taken=scan.taken, finding=finding)


def score_cases(
    study: Study,
    model: Model,
    scans: Sequence[Scan],
    predict: Predict,
    progress: Progress,
    also: Container[int] = (),
) -> Scored:
    """An exam is high-risk if any of its pathology is. Then all its volumes are scored."""
    settings, labels = study.settings, defaultdict(list)
    scored = Scored(settings, judge_of(settings, model.card), groups=groups_of(study))
    for label in study.labels.all():
        if label.answer in settings.classes:
            labels[label.scan].append(label)
    visits, diagnoses = defaultdict(list), defaultdict[object, list[str]](list)
    exams = list({scan.exam for scan in scans if scan.exam})
    with study.database.snapshot() as sql:
        scored.frames_expected = {exam: frames_expected(sql, exam) for exam in exams}
        for exam, biopsies in biopsies_of(sql, exams).items():
            diagnoses[exam] = [biopsy.diagnosis for biopsy in biopsies]
    for scan in sorted(scans, key=lambda scan: scan.order):
        is_patch = settings.is_patch(scan.frames)
        visit = scan.owner if is_patch else scan.exam
        own = next((x.answer for x in labels[scan.id]), None) if is_patch else scan.pathology
        if own:
            scored.truth[scan] = settings.is_high_risk(own)
        if own and is_patch:
            diagnoses[visit].append(own)
        if visit:
            visits[visit].append(scan)
    scored.exams = [
        (hers, any(map(settings.is_high_risk, diagnoses[visit])))
        for visit, hers in visits.items()
        if diagnoses[visit]
    ]

    needed = {scan for hers, _ in scored.exams for scan in hers} | scored.truth.keys()
    wanted = [scan for scan in scans if scan in needed or labels[scan.id] or scan.id in also]
    unread = np.full(len(settings.classes), np.nan, np.float32)
    for scan in tracked(wanted, tr("Scoring"), progress):
        try:
            full = predict(scan)
            scored.predictions[scan] = Prediction(
                full.probabilities, full.cam[:0].copy(), full.strange
            )
        except UserError as error:
            scored.failures[scan.id] = str(error)
        known = scored.predictions.get(scan)
        for _, window, answer, *_ in labels[scan.id]:
            shares = known.probabilities[settings.cell_of(window)] if known else unread
            scored.patches.append(PatchCase(scan, window, settings.classes.index(answer), shares))
    if scored.failures and not scored.predictions:
        raise UserError(next(iter(scored.failures.values())))
    return scored
