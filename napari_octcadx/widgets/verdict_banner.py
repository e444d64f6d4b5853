"""The banner that shows the verdict or, while there is none, what to do next."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from qtpy.QtWidgets import QFrame

from napari_octcadx.controls import palette
from napari_octcadx.controls.parts import button, column, row, text
from napari_octcadx.core.jobs import ignore
from napari_octcadx.core.loading import DisplayedResult
from napari_octcadx.core.mode import Mode
from napari_octcadx.core.scan_view import ScanViewState
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.workspace import Workspace
from octcadx.clinic import exam_text
from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.vote import Verdict
from octcadx.language import tr, tr_noop

_MODEL_NOTES = {  # by whether the model is synthetic, and whether it is calibrated
    (False, True): tr_noop("Model: {name}."),
    (False, False): tr_noop("Model: {name}, not calibrated."),
    (True, True): tr_noop("Model: {name}, trained on synthetic scans."),
    (True, False): tr_noop("Model: {name}, trained on synthetic scans, not calibrated."),
}


class BannerText(NamedTuple):
    """What the banner says. The verdict gives it its colour."""

    headline: str
    detail: str
    verdict: Verdict | None = None


class VerdictBanner(QFrame):
    """A coloured box with a headline and its explanation."""

    def __init__(self, retry: Callable[[], None] = ignore) -> None:
        super().__init__()
        self.headline, self.detail = text(), text()
        self.headline.setStyleSheet("font-size: 13pt; font-weight: bold")
        self.retry = button(tr("Try again"), tr("Score this scan again"), retry)
        column(self, row(self.headline, self.retry, stretch=self.headline), self.detail, margin=6)

    def draw(self, content: BannerText, can_retry: bool = False) -> None:
        self.headline.setText(content.headline)
        self.detail.setText(content.detail.strip())
        self.retry.setVisible(can_retry)
        style = f"QFrame {{ {palette.style_of(content.verdict)} }}"
        if style != self.styleSheet():
            self.setStyleSheet(style)


def banner_without_study(view: ScanViewState) -> BannerText:
    detail = tr("Press New or Open. A study holds your labels and models.")
    if view.loaded is None:
        detail += " " + tr("To look at a scan without a study, drop it here.")
    return _with_finding(BannerText(tr("No study is open"), detail), view.finding)


def banner_for(workspace: Workspace) -> BannerText:
    view, reading, model = workspace.view, workspace.exams.reading, _model_note(workspace.context)
    if view.result:
        content = BannerText("", f"{_evidence(view.result)} {model}")
    else:
        content = _next_step(workspace)
    if reading and reading.overrule:
        verdict = reading.overrule.verdict
        content = BannerText(
            _headline(verdict), f"{exam_text.overrule_note(reading)}\n{model}", verdict
        )
    elif reading and reading.finding and reading.finding.scored and view.result:
        content = _with_finding(content, reading.finding)  # as on the clock face, and as signed
    elif not view.blind:
        content = _with_finding(content, view.finding)
    if reading and content.verdict:
        return content._replace(
            headline=f"{exam_text.position_label(reading.clock)}  {content.headline}"
        )
    return content


def _with_finding(content: BannerText, finding: VolumeFinding | None) -> BannerText:
    if not (finding and finding.verdict):
        return content
    detail = f"{exam_text.verdict_reason(finding)} {content.detail}"
    return BannerText(_headline(finding.verdict), detail, finding.verdict)


def _headline(verdict: Verdict) -> str:
    name = exam_text.verdict_label(verdict)
    return tr("{inadequate}: scan again", inadequate=name) if verdict == "inadequate" else name


def _evidence(result: DisplayedResult) -> str:
    if np.isnan(result.risk).all():
        evidence = tr("No patch could be read.")
    elif result.risk.size == 1:
        evidence = tr("Risk {risk:.0%}.", risk=result.risk.item())
    elif result.finding.weak_sign:
        evidence = tr("Highest risk {risk:.0%}.", risk=np.nanmax(result.risk))
    else:
        count, total = result.vote.hot.sum(), result.risk.size
        evidence = tr("{count} of {total} patches are suspicious.", count=count, total=total)
    if classes := exam_text.tissue_types(result.finding):
        evidence += " " + tr("Found: {classes}.", classes=classes)
    return evidence


def _model_note(context: StudyContext) -> str:
    if not ((model := context.model) and (card := context.snapshot.card_of(model))):
        return ""
    note = tr(_MODEL_NOTES[card.synthetic, card.temperature is not None], name=model.name)
    return f"{note} {card.limitations}"


def _next_step(workspace: Workspace) -> BannerText:
    view, snapshot, training = workspace.view, workspace.context.snapshot, workspace.training
    if view.loaded is None and view.mode is Mode.EXAM:
        step = tr("No scan is shown"), tr("Choose an exam in the Worklist tab.")
    elif view.loaded is None and snapshot.scans:
        step = tr("No scan is shown"), tr("Choose a scan from the list above.")
    elif view.loaded is None:
        step = tr("No scans yet"), tr("Press Add, or drop scans, a folder or a table here.")
    elif view.blind:
        why = tr("In a queue, the model's results are hidden so that they do not influence you.")
        step = tr("Test patient"), why
    elif view.scoring_error:
        step = tr("Not scored"), view.scoring_error
    elif workspace.context.model:
        step = tr("Scoring…"), tr("You can look and label while you wait.")
    elif training.busy:
        step = tr("No model yet"), tr("A model is being trained.")
    elif any(model.role == "verdict" for model in snapshot.models):
        step = tr("No model is active"), tr("Choose a model in the Models tab.")
    elif training.counts.task != "patches":
        step = tr("No model yet"), tr("To get a verdict, train a model that classifies.")
    else:
        press = tr("Press Fine-tune in the Train tab.")
        step = tr("No model yet"), training.counts.missing or press
    return BannerText(*step)
