"""A model's predictions for the patches, volumes and exams that have ground truth."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.patient import ExamVolume, assess
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.rule import Risk, VotingRule
from octcadx.diagnosis.verdict import VerdictPolicy, check_frame_count
from octcadx.diagnosis.vote import Verdict
from octcadx.errors import StudyDamagedError, UserError
from octcadx.evaluation.windows import PredictStrip, WindowScorer
from octcadx.imaging.grid import PatchWindow
from octcadx.language import tr
from octcadx.progress import ProgressCallback, track_progress
from octcadx.splits.leakage import PatientGroups, patient_groups
from octcadx.study.exams.biopsies import biopsies_of
from octcadx.study.exams.verdict_inputs import frames_expected, verdict_policy_for
from octcadx.study.models import Model
from octcadx.study.scans import Scan
from octcadx.study.settings import Settings
from octcadx.study.study import Study

Predict = Callable[[Scan], Prediction]


class PatchCase(NamedTuple):
    """A labelled patch and the model's class probabilities, which are NaN if it is unreadable."""

    scan: Scan
    window: PatchWindow
    label: int
    """An index into the study's classes."""
    probabilities: NDArray[np.float32]

    @property
    def readable(self) -> bool:
        return not np.isnan(self.probabilities).any()

    @property
    def predicted(self) -> int:
        return int(self.probabilities.argmax())


class BinaryCase(NamedTuple):
    """A volume or an exam, with its ground truth and the model's verdict."""

    scan: Scan
    """For an exam, one of its scans."""
    high_risk: bool
    verdict: str
    score: float

    @property
    def predicted(self) -> bool:
        return self.verdict == "high-risk"


@dataclass
class ScoredCases:
    """The predictions and ground truth for a set of scans, from which any rule's verdicts follow.

    Activation maps are dropped, so that a large study fits in memory.
    """

    settings: Settings
    policy: VerdictPolicy
    predictions: dict[Scan, Prediction] = field(default_factory=dict)
    patches: list[PatchCase] = field(default_factory=list)
    truth: dict[Scan, str] = field(default_factory=dict)
    """Each scan's pathology. A ready-cut patch's label is used instead."""
    exams: list[tuple[list[Scan], bool]] = field(default_factory=list)
    """Each exam's scans, and whether any of its pathology is high-risk."""
    failures: dict[int, str] = field(default_factory=dict)
    """Why each scan could not be scored, by scan id."""
    frames_expected: dict[int | None, int] = field(default_factory=dict)
    """How many frames a complete volume has, by exam id."""
    groups: PatientGroups = field(default_factory=dict)
    windows: WindowScorer | None = None
    """None if patches are not scored."""

    def only(self, scans: Container[Scan]) -> ScoredCases:
        """The volumes that are among these scans, and the exams that have any of them."""
        truth = {scan: truth for scan, truth in self.truth.items() if scan in scans}
        exams = [exam for exam in self.exams if any(scan in scans for scan in exam[0])]
        return replace(self, truth=truth, exams=exams)

    def probabilities(self, scan: Scan, window: PatchWindow) -> NDArray[np.float32]:
        """The probabilities for a window's own pixels, or NaN if they cannot be read."""
        if self.windows and scan in self.predictions and scan.id not in self.failures:
            try:
                return self.windows.probabilities(scan, window, self.predictions[scan])
            except StudyDamagedError:
                raise
            except UserError as error:
                self.failures[scan.id] = str(error)
        return np.full(len(self.settings.classes), np.nan, np.float32)

    def risk(self, scan: Scan) -> Risk:
        if scan not in self.predictions:
            return np.full((1, 1), np.nan)
        return self.predictions[scan].probability_of(self.settings.risk_indices)

    def verdict(self, scan: Scan, rule: VotingRule) -> Verdict:
        """A scan that could not be read counts as inadequate, and is never dropped."""
        return self.finding(scan, rule).verdict or "inadequate"

    def finding(self, scan: Scan, rule: VotingRule) -> VolumeFinding:
        if scan not in self.predictions:
            return VolumeFinding(verdict="inadequate")
        finding = self.policy.with_rule(rule).finding(self.predictions[scan])
        return check_frame_count(finding, scan.frames, self.frames_expected.get(scan.exam, 1))

    def volumes(self, rule: VotingRule) -> list[BinaryCase]:
        return [
            BinaryCase(
                scan,
                self.settings.is_high_risk(truth),
                self.verdict(scan, rule),
                rule.score(self.risk(scan)),
            )
            for scan, truth in self.truth.items()
        ]

    def patients(self, rule: VotingRule) -> list[BinaryCase]:
        """Assess each exam as the clinic does. Its score is that of its deciding clock position."""
        cases = []
        for scans, high in self.exams:
            readings = [self._reading(scan, rule) for scan in scans]
            highest: dict[object, float] = {}
            for scan in scans:
                position = scan.clock or scan.digest
                highest[position] = max(highest.get(position, 0), rule.score(self.risk(scan)))
            scores = [*sorted(highest.values(), reverse=True), *[0.0] * rule.volumes_needed]
            result = assess(readings).result
            cases.append(BinaryCase(scans[0], high, result, scores[rule.volumes_needed - 1]))
        return cases

    def _reading(self, scan: Scan, rule: VotingRule) -> ExamVolume:
        finding = self.finding(scan, rule)
        return ExamVolume(scan=scan.id, clock=scan.clock, taken=scan.taken, finding=finding)


def score_cases(
    study: Study,
    model: Model,
    scans: Sequence[Scan],
    predict: Predict,
    progress: ProgressCallback,
    extra_scans: Container[int] = (),
    predict_strip: PredictStrip | None = None,
) -> ScoredCases:
    """Score the scans that have ground truth, the rest of their exams, and `extra_scans`.

    Labelled patches are scored only if there is a `predict_strip`.
    """
    settings, labels = study.settings, defaultdict(list)
    scored = ScoredCases(
        settings, verdict_policy_for(settings, model.card), groups=patient_groups(study)
    )
    scored.windows = WindowScorer(study, predict_strip) if predict_strip else None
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
        visit = scan.patient_or_digest if is_patch else scan.exam
        truth = next((x.answer for x in labels[scan.id]), None) if is_patch else scan.pathology
        if truth:
            scored.truth[scan] = truth
        if truth and is_patch:
            diagnoses[visit].append(truth)
        if visit:
            visits[visit].append(scan)
    scored.exams = [
        (members, any(map(settings.is_high_risk, diagnoses[visit])))
        for visit, members in visits.items()
        if diagnoses[visit]
    ]

    needed = {scan for members, _ in scored.exams for scan in members} | scored.truth.keys()
    wanted = [scan for scan in scans if scan in needed or labels[scan.id] or scan.id in extra_scans]
    for scan in track_progress(wanted, tr("Scoring"), progress):
        try:
            scored.predictions[scan] = predict(scan).without_cam()
        except StudyDamagedError:
            raise
        except UserError as error:
            scored.failures[scan.id] = str(error)
        for _, window, answer, *_ in labels[scan.id] if scored.windows else ():
            index, probabilities = (
                settings.classes.index(answer),
                scored.probabilities(scan, window),
            )
            scored.patches.append(PatchCase(scan, window, index, probabilities))
    if scored.failures and not scored.predictions:
        raise UserError(next(iter(scored.failures.values())))
    return scored
