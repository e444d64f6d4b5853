"""The text that describes an exam. The window, the report and the terminal all use it."""

from collections.abc import Iterable
from datetime import datetime

from more_itertools import consecutive_groups

from octcadx.clinic.exam import Exam, ExamRecord, ExamState, Signature, VisitAmbiguity
from octcadx.clinic.verdict_styles import VERDICT_STYLES
from octcadx.clinic.worklist import WorklistRow
from octcadx.diagnosis.finding import UnreadPatches, VolumeFinding
from octcadx.diagnosis.patient import BiopsySite, ExamVolume, PatientResult, SectorStatus
from octcadx.diagnosis.qualification import ModelLimitation
from octcadx.imaging.quality import QualityDefect
from octcadx.language import tr, tr_noop
from octcadx.study.exams.biopsies import Biopsy

RESEARCH_NOTICE = tr_noop("For research use only. Not validated for clinical decisions.")
_STATUS_NAMES: dict[SectorStatus | PatientResult | ExamState, str] = {
    "high-risk": tr_noop("High-risk"),
    "review": tr_noop("Review"),
    "inadequate": tr_noop("Inadequate"),
    "unscored": tr_noop("Not yet scored"),
    "unscanned": tr_noop("Not scanned"),
    "low-risk": tr_noop("Low-risk"),
    "incomplete": tr_noop("Incomplete"),
    "new": tr_noop("New"),
    "scored": tr_noop("Scored"),
    "reviewed": tr_noop("Reviewed"),
    "signed": tr_noop("Signed"),
}
_DEFECTS = {
    QualityDefect.NO_CONTACT: tr_noop("No tissue under the probe: contact was lost."),
    QualityDefect.NOISE: tr_noop("No signal above the noise."),
    QualityDefect.GLARE: tr_noop("Glare has saturated the image."),
    QualityDefect.OUT_OF_RANGE: tr_noop("The tissue's surface is out of range."),
    QualityDefect.NO_TEXTURE: tr_noop("The signal lacks the texture of tissue."),
    QualityDefect.OUTSIDE_STRIP: tr_noop(
        "The tissue's surface is too steep or curved to fit in the patches."
    ),
}
_LIMITATIONS = {
    "unlearnt": tr_noop(
        "The model cannot rule out a lesion, because it has not learnt to recognise {names}."
    ),
    "unchecked": tr_noop(
        "The model cannot rule out a lesion, "
        "because it was checked on too few patients with {names}."
    ),
    "missed": tr_noop(
        "The model cannot rule out a lesion, because it found only {found} of {total} "
        "cases of {names} when it was checked."
    ),
}
_NEW_DEVICE = tr_noop(
    "This scan is unlike the training scans: it seems to come from a new device, on which the "
    "model has not been checked. To check it, add pathology results and tune the model."
)
_MISSING_SECTORS: dict[SectorStatus, str] = {
    "inadequate": tr_noop("Scan again: {clocks}."),
    "unscanned": tr_noop("Not scanned: {clocks}."),
}


def status_name(status: SectorStatus | PatientResult | ExamState) -> str:
    return tr(_STATUS_NAMES[status])


def verdict_label(status: SectorStatus | PatientResult) -> str:
    """A verdict with its symbol, such as "▲ High-risk"."""
    return f"{VERDICT_STYLES[status].symbol} {status_name(status)}"


def patient_label(patient_id: str | None) -> str:
    return patient_id or tr("Patient unknown")


def position_label(clock: int | None) -> str:
    return tr("{n} o'clock", n=clock) if clock else tr("position unknown")


def _positions(clocks: Iterable[int]) -> str:
    return tr("{n} o'clock", n=_ranges(clocks))


def _ranges(numbers: Iterable[int]) -> str:
    runs = [list(run) for run in consecutive_groups(numbers)]
    return ", ".join(
        f"{run[0]}–{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs
    )


def visit_label(day: str, visit: int | None) -> str:
    return tr("{day}, visit {n}", day=day, n=visit) if visit else day


def verdict_reason(finding: VolumeFinding | None) -> str:
    """What was not read, and why a verdict is not what the heat matrix alone would give."""
    if finding is None:
        return ""
    parts = [tr(_DEFECTS[finding.flaw]) if finding.flaw else "", _unread_patches(finding.unread)]
    if finding.too_few_frames:
        count, needed = finding.too_few_frames
        message = tr_noop(
            "Too few frames: the scan has {count}, but this device or model needs {needed}."
        )
        parts.append(tr(message, count=count, needed=needed))
    if finding.weak_sign:
        parts.append(tr("The outlined tissue has a weak sign of a lesion."))
    if finding.new_device:
        parts.append(tr(_NEW_DEVICE))
    elif finding.unfamiliar:
        parts.append(tr("This scan is unlike the scans that the model was trained on."))
    return " ".join(filter(None, [*parts, _limitation(finding.shortfall)]))


def _unread_patches(unread: UnreadPatches | None) -> str:
    if unread is None or unread.patches == unread.of:
        return ""
    message = tr_noop("{count} of {total} patches could not be read, in frames {frames}.")
    if len(unread.frames) == 1:
        message = tr_noop("{count} of {total} patches could not be read, in frame {frames}.")
    return tr(message, count=unread.patches, total=unread.of, frames=_ranges(unread.frames))


def _limitation(limitation: ModelLimitation | None) -> str:
    if limitation is None:
        return ""
    names, lesions = ", ".join(limitation.classes), limitation.lesions
    return tr(_LIMITATIONS[limitation.cause], names=names, found=lesions.found, total=lesions.total)


def tissue_types(finding: VolumeFinding | None) -> str:
    """The tissue types in a volume. They mean nothing if it is unlike the training scans."""
    return ", ".join(finding.classes) if finding and not finding.unfamiliar else ""


def biopsy_site_label(lesion: BiopsySite) -> str:
    symbol, span = VERDICT_STYLES[lesion.verdict].symbol, lesion.span
    text = f"{symbol} {position_label(lesion.clock)}"
    if len(span) > 1:
        return tr("{site} (lesion {first}–{last})", site=text, first=span[0], last=span[-1])
    return text


def biopsy_sites_heading(exam: Exam) -> str:
    if exam.overrule and exam.result == "low-risk":
        return tr("Biopsy sites (overruled by the doctor)")
    return tr("Biopsy sites, most suspicious first")


def incomplete_reason(exam: Exam) -> str:
    """Why an exam is incomplete. Empty if it is complete."""
    if exam.assessment.complete:
        return ""
    parts = [
        tr(message, clocks=_positions(clocks))
        for status, message in _MISSING_SECTORS.items()
        if (clocks := exam.assessment.clocks_with(status))
    ]
    if waiting := sum(reading.status == "unscored" for reading in exam.readings):
        parts.append(tr("Volumes not yet scored: {count}.", count=waiting))
    if unplaced := sum(reading.clock is None for reading in exam.readings):
        parts.append(tr("Volumes with no clock position: {count}.", count=unplaced))
    return " ".join([tr("The exam is incomplete."), *parts])


def visit_question(ambiguity: VisitAmbiguity) -> str:
    if ambiguity.other is None:
        return tr(
            "Some positions were scanned twice, or the scans came from two folders. "
            "Is this one visit or two?"
        )
    message = tr_noop("This patient has another exam, dated {day}. Is it the same visit?")
    parts = [tr(message, day=ambiguity.day)]
    if ambiguity.strays:
        worst = ambiguity.strays[0]
        message = tr_noop("Worst volume in that exam: {place}, {verdict}.")
        parts.append(
            tr(message, place=position_label(worst.clock), verdict=verdict_label(worst.status))
        )
    return " ".join(parts)


def overrule_note(subject: ExamVolume | Exam) -> str:
    """What the doctor overruled, and why. Empty if nothing was overruled."""
    if isinstance(subject, Exam) and (lapsed := subject.lapsed):
        return tr(
            "The doctor's result ({verdict}) no longer applies, because a worse volume was found. "
            "The doctor's reason was: {reason}",
            verdict=status_name(lapsed.verdict),
            reason=lapsed.reason,
        )
    if subject.overrule is None:
        return ""
    was = subject.by_model if isinstance(subject, ExamVolume) else subject.by_model.result
    reason = " ".join(subject.overrule.reason.split())
    return tr("Overruled (the model: {was}): {reason}", was=status_name(was), reason=reason)


def volume_label(reading: ExamVolume) -> str:
    time = local_time(reading.taken, "%H:%M")
    return " · ".join([position_label(reading.clock), verdict_label(reading.status), time])


def volume_remarks(reading: ExamVolume) -> str:
    return f"{overrule_note(reading)} {verdict_reason(reading.finding)}".strip()


def alert_message(row: WorklistRow, reading: ExamVolume) -> str:
    where = {"patient": patient_label(row.patient), "place": position_label(reading.clock)}
    if reading.scan in row.strays:
        message = tr_noop(
            "A scan with another date or time may belong to the exam of {day}: "
            "{patient}, {place}, {verdict}. Check the device's clock."
        )
        return tr(message, day=row.day, verdict=verdict_label(reading.status), **where)
    if reading.status != "inadequate":
        return tr(
            "A high-risk scan arrived after the exam was signed: {patient}, {place}.", **where
        )
    parts = [tr("Scan again: {patient}, {place}.", **where), verdict_reason(reading.finding)]
    if not reading.clock:
        parts.append(tr("Then use Edit to enter the clock position of both scans."))
    return " ".join(filter(None, parts))


def signature_status(record: ExamRecord) -> str:
    """A signed exam's version, or what has happened to it since signing. Empty if unsigned."""
    if not (record.signed and record.signed.signature):
        return ""
    if record.amending:
        return tr("Being amended: {reason}", reason=record.amending)
    if record.changed_since_signing:
        return change_notice(record)
    return signature_line(record.signed.signature)


def change_notice(record: ExamRecord) -> str:
    now = verdict_label(record.draft.result)
    if record.draft.readings_elsewhere:
        return tr(
            "A volume in another exam may belong to this exam. The result is now {now}.", now=now
        )
    return tr(
        "The scans have changed since signing, and the result is now {now}. Amend the exam.",
        now=now,
    )


def signature_line(signature: Signature) -> str:
    return tr(
        "Version {version}, signed by {signer} on {time}.",
        version=signature.version,
        signer=signature.signer,
        time=local_time(signature.time),
    )


def pathology_summary(biopsies: Iterable[Biopsy]) -> str:
    return "; ".join(f"{position_label(b.clock)}: {diagnosis_name(b.diagnosis)}" for b in biopsies)


def diagnosis_name(stored: str) -> str:
    return tr("benign") if stored == "benign" else stored


def local_time(time: str, pattern: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromisoformat(time).astimezone().strftime(pattern)
