"""`octcadx exam`: one exam, and the doctor's decisions on it."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import octcadx
from octcadx.cli.clinic import DateOption, VisitOption, typed_day
from octcadx.cli.output import JsonOption, StudyArgument, exit_on, say, say_json, say_table
from octcadx.errors import UserError

app = typer.Typer(help="Show, correct, overrule, sign or amend one exam.", no_args_is_help=True)

PatientArgument = Annotated[str, typer.Argument(help="The patient's id.")]
ReasonOption = Annotated[str, typer.Option(help="It is printed in the report.")]


@app.command()
def show(
    study: StudyArgument,
    patient: PatientArgument,
    day: DateOption = None,
    visit: VisitOption = None,
    json: JsonOption = False,
) -> None:
    """Score an exam if need be, and give its result."""
    from octcadx.clinic import words

    opened, number = _open(study, patient, day, visit)
    failures = octcadx.score_exams(opened, [number])
    record = octcadx.read_exam(opened, number)
    exam = record.in_hand
    if json:
        status = {"state": record.state, "changed_since_signing": record.changed_since_signing}
        say_json(exam.model_dump(mode="json") | status | {"result": exam.result})
    else:
        when = words.when(exam.day, record.draft.visit)
        say(f"{exam.patient}, {when}: {exam.result} ({record.state})")
        rows = (
            (r.scan, r.clock or "", r.status, words.holds(r.finding), words.remarks(r))
            for r in sorted(exam.readings, key=lambda reading: reading.clock or 0)
        )
        say_table(("scan", "clock", "verdict", "classes", ""), rows)
        sites = ", ".join(map(words.site, exam.assessment.sites)) or "none"
        model = opened.models.numbered(exam.model)
        lines = f"Biopsy sites: {sites}", words.gaps(exam), words.overruling(exam)
        if asked := record.draft.questions[:1]:
            say(f"{words.question(asked[0])} Answer with `octcadx exam visits`.")
        about = f"Model '{model.name}'. {model.card.summary}" if model else ""
        say("\n".join(filter(None, [*lines, words.standing(record), about, words.NOTICE])))
    exit_on(failures)


@app.command()
def overrule(
    study: StudyArgument,
    patient: PatientArgument,
    verdict: Annotated[
        Literal["high-risk", "review", "inadequate", "low-risk", "withdraw"], typer.Argument()
    ],
    reason: ReasonOption = "",
    scan: Annotated[int | None, typer.Option(help="As `show` numbers it.")] = None,
    day: DateOption = None,
    visit: VisitOption = None,
) -> None:
    """Give your own verdict on one scan, or else on the patient."""
    hers = None if verdict == "withdraw" else verdict
    octcadx.overrule(*_open(study, patient, day, visit), hers, reason, scan)


@app.command()
def sign(
    study: StudyArgument,
    patient: PatientArgument,
    signer: Annotated[str, typer.Option(help="Your name.")],
    conclusion: Annotated[str | None, typer.Option(help="Default: the draft's.")] = None,
    day: DateOption = None,
    visit: VisitOption = None,
) -> None:
    """Freeze an exam's result."""
    signed = octcadx.sign(*_open(study, patient, day, visit), signer, conclusion)
    say(f"Signed as {signed.result}.")


@app.command()
def amend(
    study: StudyArgument,
    patient: PatientArgument,
    reason: ReasonOption,
    day: DateOption = None,
    visit: VisitOption = None,
) -> None:
    """Open a signed exam for its next version."""
    octcadx.amend(*_open(study, patient, day, visit), reason)


@app.command()
def visits(
    study: StudyArgument,
    patient: PatientArgument,
    answer: Annotated[Literal["same", "separate"], typer.Argument()],
    day: DateOption = None,
    visit: VisitOption = None,
) -> None:
    """Answer the question that `show` asks: are these scans of the same visit, or separate?"""
    opened, number = _open(study, patient, day, visit)
    if not (asked := octcadx.read_exam(opened, number).draft.questions):
        raise UserError("This exam has no open question.")
    give = octcadx.join_visits if answer == "same" else octcadx.separate_visits
    give(opened, number, asked[0].other)


@app.command()
def pathology(
    study: StudyArgument,
    patient: PatientArgument,
    diagnosis: Annotated[str, typer.Argument(help="Such as HSIL or benign; or 'withdraw'.")],
    clock: Annotated[int | None, typer.Option(min=1, max=12, help="Where it was taken.")] = None,
    day: DateOption = None,
    visit: VisitOption = None,
) -> None:
    """Enter a biopsy's result."""
    given = None if diagnosis == "withdraw" else diagnosis
    octcadx.enter_pathology(*_open(study, patient, day, visit), clock, given)


@app.command()
def correct(
    study: StudyArgument,
    file: Annotated[Path, typer.Argument(help="A scan of the study.")],
    patient: Annotated[str | None, typer.Option()] = None,
    clock: Annotated[int | None, typer.Option(min=1, max=12)] = None,
    day: Annotated[str | None, typer.Option("--date")] = None,
) -> None:
    """Correct a scan's patient, clock position or day."""
    scans = octcadx.Study(study).scans
    if (scan := scans.with_digest(octcadx.read_volume(file).digest)) is None:
        raise UserError(f"{file}: not a scan of this study.")
    scans.correct(scan.id, patient or scan.patient or "", clock or scan.clock, typed_day(day))


def _open(
    study: Path, patient: str, day: str | None, visit: int | None
) -> tuple[octcadx.Study, int]:
    opened = octcadx.Study(study)
    return opened, octcadx.find_exam(opened, patient, typed_day(day), visit)
