"""An exam in words, the same in the window, the report and the terminal."""

from collections.abc import Iterable
from datetime import datetime

from more_itertools import consecutive_groups

from octcadx.clinic.exam import Exam, ExamRecord, ExamState, Signature, VisitAmbiguity
from octcadx.clinic.verdict_styles import MARKS
from octcadx.clinic.worklist import WorklistRow
from octcadx.diagnosis.finding import UnreadPatches, VolumeFinding
from octcadx.diagnosis.patient import BiopsySite, PatientResult, SectorStatus, VolumeReading
from octcadx.diagnosis.qualification import ModelLimitation
from octcadx.imaging.quality import QualityDefect
from octcadx.language import tr, tr_noop
from octcadx.study.exams.biopsies import Biopsy

NOTICE = tr_noop("For research use only. Not validated for clinical decisions.")
_NAMES: dict[SectorStatus | PatientResult | ExamState, str] = {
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
_FLAWS = {
    QualityDefect.NO_CONTACT: tr_noop("No tissue under the probe: contact was lost."),
    QualityDefect.NOISE: tr_noop("No signal above the noise."),
    QualityDefect.GLARE: tr_noop("Glare has saturated the image."),
    QualityDefect.OUT_OF_RANGE: tr_noop("The tissue's surface is out of range."),
    QualityDefect.NO_TEXTURE: tr_noop("The signal lacks the texture of tissue."),
}
_SHORTFALLS = {
    "unlearnt": tr_noop("The model cannot rule out a lesion, since it has not learnt {names}."),
    "unchecked": tr_noop(
        "The model cannot rule out a lesion, since too few validation patients had {names}."
    ),
    "missed": tr_noop(
        "The model cannot rule out a lesion, since it found only {found} of {total} "
        "cases of {names} in validation."
    ),
}
_GAPS: dict[SectorStatus, str] = {
    "inadequate": tr_noop("Scan again: {clocks}."),
    "unscanned": tr_noop("Not scanned: {clocks}."),
}


def name(key: SectorStatus | PatientResult | ExamState) -> str:
    return tr(_NAMES[key])


def marked(key: SectorStatus | PatientResult) -> str:
    return f"{MARKS[key].symbol} {name(key)}"


def patient(known: str | None) -> str:
    return known or tr("Patient unknown")


def place(clock: int | None) -> str:
    return tr("{n} o'clock", n=clock) if clock else tr("position unknown")


def places(clocks: Iterable[int]) -> str:
    return tr("{n} o'clock", n=_ranges(clocks))


def _ranges(numbers: Iterable[int]) -> str:
    runs = [list(run) for run in consecutive_groups(numbers)]
    return ", ".join(
        f"{run[0]}–{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs
    )


def when(day: str, visit: int | None) -> str:
    return tr("{day}, visit {n}", day=day, n=visit) if visit else day


def caveat(finding: VolumeFinding | None) -> str:
    """What was not read, and why a verdict is not what the heat matrix alone would give."""
    if finding is None:
        return ""
    parts = [tr(_FLAWS[finding.flaw]) if finding.flaw else "", _unread(finding.unread)]
    if finding.too_few_frames:
        words = tr_noop(
            "Too few frames for this device or model: {count}, where {needed} are needed."
        )
        parts.append(tr(words, count=finding.too_few_frames[0], needed=finding.too_few_frames[1]))
    parts.append(tr("Unlike the scans that the model was trained on.") * finding.unfamiliar)
    return " ".join(filter(None, [*parts, shortfall(finding.shortfall)]))


def _unread(part: UnreadPatches | None) -> str:
    if part is None or part.patches == part.of:
        return ""
    words = tr_noop("Not read: {count} of {total} patches, in frames {frames}.")
    if len(part.frames) == 1:
        words = tr_noop("Not read: {count} of {total} patches, in frame {frames}.")
    return tr(words, count=part.patches, total=part.of, frames=_ranges(part.frames))


def shortfall(lack: ModelLimitation | None) -> str:
    if lack is None:
        return ""
    return tr(_SHORTFALLS[lack.cause], names=", ".join(lack.classes), **lack.lesions.model_dump())


def holds(finding: VolumeFinding | None) -> str:
    """Nothing of an unfamiliar volume, whose classes mean nothing."""
    return ", ".join(finding.classes) if finding and not finding.unfamiliar else ""


def site(one: BiopsySite) -> str:
    words = f"{MARKS[one.verdict].symbol} {place(one.clock)}"
    if len(one.span) > 1:
        return tr(
            "{site} (lesion {first}–{last})", site=words, first=one.span[0], last=one.span[-1]
        )
    return words


def sites_heading(exam: Exam) -> str:
    cleared = exam.overrule and exam.result == "low-risk"
    return tr("Overruled biopsy sites") if cleared else tr("Biopsy sites, in rank order")


def gaps(exam: Exam) -> str:
    """Why an exam is incomplete; nothing if it is complete."""
    if exam.assessment.complete:
        return ""
    lacking = ((words, exam.assessment.clocks_with(status)) for status, words in _GAPS.items())
    parts = [tr(words, clocks=places(clocks)) for words, clocks in lacking if clocks]
    if waiting := sum(reading.status == "unscored" for reading in exam.readings):
        parts.append(tr("Volumes not yet scored: {count}.", count=waiting))
    if unplaced := sum(reading.clock is None for reading in exam.readings):
        parts.append(tr("Volumes with no clock position: {count}.", count=unplaced))
    return " ".join([tr("The exam is incomplete."), *parts])


def question(asked: VisitAmbiguity) -> str:
    if asked.other is None:
        return tr("Positions were scanned twice, or came from two folders. One visit, or two?")
    words = tr_noop("This patient has another exam, dated {day}. Is it the same visit?")
    parts = [tr(words, day=asked.day)]
    if asked.strays:
        worst = asked.strays[0]
        words = tr_noop("Its worst volume: {place}, {verdict}.")
        parts.append(tr(words, place=place(worst.clock), verdict=marked(worst.status)))
    return " ".join(parts)


def questions(exam: Exam) -> str:
    return " ".join(map(question, exam.questions))


def overruling(subject: VolumeReading | Exam) -> str:
    if isinstance(subject, Exam) and (lapsed := subject.lapsed):
        words = tr(
            "A worse volume has set aside the verdict {verdict}", verdict=name(lapsed.verdict)
        )
        return f"{words}: {lapsed.reason}"
    if subject.overrule is None:
        return ""
    was = subject.by_model if isinstance(subject, VolumeReading) else subject.by_model.result
    reason = " ".join(subject.overrule.reason.split())
    return tr("Overruled (the model: {was}): {reason}", was=name(was), reason=reason)


def volume(reading: VolumeReading) -> str:
    return f"{place(reading.clock)} · {marked(reading.status)} · {moment(reading.taken, '%H:%M')}"


def remarks(reading: VolumeReading) -> str:
    return f"{overruling(reading)} {caveat(reading.finding)}".strip()


def alert(line: WorklistRow, reading: VolumeReading) -> str:
    where = {"patient": patient(line.patient), "place": place(reading.clock)}
    if reading.scan in line.strays:
        words = tr_noop(
            "A scan with another date or time may belong to the exam of {day}: "
            "{patient}, {place}, {verdict}. Check the device's clock."
        )
        return tr(words, day=line.day, verdict=marked(reading.status), **where)
    if reading.status != "inadequate":
        return tr("A high-risk scan has come after signing: {patient}, {place}.", **where)
    unplaced = "" if reading.clock else tr("Then give both scans their position, with Edit.")
    again = tr("Scan again: {patient}, {place}.", **where)
    return " ".join(filter(None, [again, caveat(reading.finding), unplaced]))


def standing(record: ExamRecord) -> str:
    """Of a signed exam: its version, and what has happened since."""
    if not (record.signed and record.signed.signature):
        return ""
    if record.amending:
        return tr("Being amended: {reason}", reason=record.amending)
    if record.changed_since_signing:
        return change(record)
    return signing(record.signed.signature)


def change(record: ExamRecord) -> str:
    now = marked(record.draft.result)
    if record.draft.strays:
        return tr(
            "A volume in another exam may belong to this one. The result is now {now}.", now=now
        )
    return tr("Its scans have changed since signing, and now give {now}. Amend it.", now=now)


def signing(signature: Signature) -> str:
    return tr(
        "Version {version}, signed by {signer} on {time}.",
        version=signature.version,
        signer=signature.signer,
        time=moment(signature.time),
    )


def pathology(biopsies: Iterable[Biopsy]) -> str:
    return "; ".join(f"{place(one.clock)}: {diagnosis(one.diagnosis)}" for one in biopsies)


def diagnosis(stored: str) -> str:
    return tr("benign") if stored == "benign" else stored


def moment(time: str, form: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromisoformat(time).astimezone().strftime(form)
