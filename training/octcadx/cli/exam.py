"""`octcadx exam`: commands that show one exam, and record the doctor's decisions on it."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import octcadx
from octcadx.cli.clinic import DateOption, VisitOption, parse_date
from octcadx.cli.output import (
    JsonOption,
    StudyArgument,
    exit_if_failed,
    print_json,
    print_table,
    print_text,
)
from octcadx.errors import UserError

app = typer.Typer(help="Show, correct, overrule, sign or amend one exam.", no_args_is_help=True)

PatientArgument = Annotated[str, typer.Argument(help="The patient ID.")]
ReasonOption = Annotated[str, typer.Option(help="Your reason, which is printed in the report.")]


@app.command()
def show(
    study: StudyArgument,
    patient: PatientArgument,
    day: DateOption = None,
    visit: VisitOption = None,
    json: JsonOption = False,
) -> None:
    """Show the result of an exam. Scans that are not yet scored are scored first."""
    from octcadx.clinic import exam_text

    opened, exam_id = _open_exam(study, patient, day, visit)
    failures = octcadx.score_exams(opened, [exam_id])
    record = octcadx.read_exam(opened, exam_id)
    exam = record.in_hand
    if json:
        status = {"state": record.state, "changed_since_signing": record.changed_since_signing}
        print_json(exam.model_dump(mode="json") | status | {"result": exam.result})
    else:
        when = exam_text.visit_label(exam.day, record.draft.visit)
        print_text(f"{exam.patient}, {when}: {exam.result} ({record.state})")
        rows = (
            (
                r.scan,
                r.clock or "",
                r.status,
                exam_text.tissue_types(r.finding),
                exam_text.volume_remarks(r),
            )
            for r in sorted(exam.readings, key=lambda reading: reading.clock or 0)
        )
        print_table(("scan", "clock", "verdict", "classes", ""), rows)
        sites = ", ".join(map(exam_text.biopsy_site_label, exam.assessment.sites)) or "none"
        model = opened.models.with_id(exam.model)
        lines = (
            f"Biopsy sites: {sites}",
            exam_text.incomplete_reason(exam),
            exam_text.overrule_note(exam),
        )
        if questions := record.draft.questions[:1]:
            print_text(
                f"{exam_text.visit_question(questions[0])} Answer with `octcadx exam visits`."
            )
        about = f"Model '{model.name}'. {model.card.summary}" if model else ""
        print_text(
            "\n".join(
                filter(
                    None,
                    [*lines, exam_text.signature_status(record), about, exam_text.RESEARCH_NOTICE],
                )
            )
        )
    exit_if_failed(failures)


@app.command()
def overrule(
    study: StudyArgument,
    patient: PatientArgument,
    verdict: Annotated[
        Literal["high-risk", "review", "inadequate", "low-risk", "withdraw"],
        typer.Argument(help="Your verdict, or 'withdraw' to take it back."),
    ],
    reason: ReasonOption = "",
    scan: Annotated[
        int | None, typer.Option(help="The number of the scan, as `exam show` prints it.")
    ] = None,
    day: DateOption = None,
    visit: VisitOption = None,
) -> None:
    """Give your own verdict on the patient, or with --scan on one scan."""
    own_verdict = None if verdict == "withdraw" else verdict
    octcadx.overrule(*_open_exam(study, patient, day, visit), own_verdict, reason, scan)


@app.command()
def sign(
    study: StudyArgument,
    patient: PatientArgument,
    signer: Annotated[str, typer.Option(help="Your name, as the doctor who signs.")],
    conclusion: Annotated[
        str | None, typer.Option(help="Your conclusion. By default, the draft conclusion is used.")
    ] = None,
    day: DateOption = None,
    visit: VisitOption = None,
) -> None:
    """Sign an exam, so that its result can no longer change."""
    signed = octcadx.sign(*_open_exam(study, patient, day, visit), signer, conclusion)
    print_text(f"Signed as {signed.result}.")


@app.command()
def amend(
    study: StudyArgument,
    patient: PatientArgument,
    reason: ReasonOption,
    day: DateOption = None,
    visit: VisitOption = None,
) -> None:
    """Reopen a signed exam, to make a new version of it."""
    octcadx.amend(*_open_exam(study, patient, day, visit), reason)


@app.command()
def visits(
    study: StudyArgument,
    patient: PatientArgument,
    answer: Annotated[
        Literal["same", "separate"],
        typer.Argument(help="Whether the scans are from the same visit or separate visits."),
    ],
    day: DateOption = None,
    visit: VisitOption = None,
) -> None:
    """Say whether scans are from the same visit, when `exam show` asks."""
    opened, exam_id = _open_exam(study, patient, day, visit)
    if not (questions := octcadx.read_exam(opened, exam_id).draft.questions):
        raise UserError("This exam has no open question about visits.")
    decide = octcadx.join_visits if answer == "same" else octcadx.separate_visits
    decide(opened, exam_id, questions[0].other)


@app.command()
def pathology(
    study: StudyArgument,
    patient: PatientArgument,
    diagnosis: Annotated[
        str,
        typer.Argument(
            help="The diagnosis, such as HSIL or benign, or 'withdraw' to take it back."
        ),
    ],
    clock: Annotated[
        int | None, typer.Option(min=1, max=12, help="The clock position of the biopsy.")
    ] = None,
    day: DateOption = None,
    visit: VisitOption = None,
) -> None:
    """Enter a biopsy's result."""
    given = None if diagnosis == "withdraw" else diagnosis
    octcadx.enter_pathology(*_open_exam(study, patient, day, visit), clock, given)


@app.command()
def correct(
    study: StudyArgument,
    file: Annotated[Path, typer.Argument(help="The file of a scan in the study.")],
    patient: Annotated[str | None, typer.Option(help="The correct patient ID.")] = None,
    clock: Annotated[
        int | None, typer.Option(min=1, max=12, help="The correct clock position.")
    ] = None,
    day: Annotated[str | None, typer.Option("--date", help="The correct date.")] = None,
) -> None:
    """Correct a scan's patient, clock position or date."""
    scans = octcadx.Study(study).scans
    if (scan := scans.with_digest(octcadx.read_volume(file).digest)) is None:
        raise UserError(f"{file}: this scan is not in the study.")
    scans.correct(scan.id, patient or scan.patient or "", clock or scan.clock, parse_date(day))


def _open_exam(
    study: Path, patient: str, day: str | None, visit: int | None
) -> tuple[octcadx.Study, int]:
    opened = octcadx.Study(study)
    return opened, octcadx.find_exam(opened, patient, parse_date(day), visit)
