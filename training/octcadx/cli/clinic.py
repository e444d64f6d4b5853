"""Commands for a clinic's day: the export folder, the worklist and reports."""

import time
from datetime import date
from pathlib import Path
from typing import Annotated, Literal

import typer

import octcadx
from octcadx.cli.output import (
    JsonOption,
    StudyArgument,
    exit_if_failed,
    print_json,
    print_table,
    print_text,
    print_warning,
    progress_bars,
)
from octcadx.errors import UserError

DateOption = Annotated[
    str | None,
    typer.Option("--date", help="The date of the exam, if the patient has had several exams."),
]
VisitOption = Annotated[
    int | None,
    typer.Option(min=1, help="The number of the visit, if there were several on that date."),
]


def parse_date(text: str | None) -> date | None:
    from octcadx.tables import cells

    return cells.day(text or "")


def watch(
    study: StudyArgument,
    folder: Annotated[
        Path | None,
        typer.Argument(
            help="The device's export folder. By default, use the folder given last time."
        ),
    ] = None,
    once: Annotated[
        bool, typer.Option("--once", help="Exit when all the scans are imported and scored.")
    ] = False,
    stop: Annotated[
        bool, typer.Option("--stop", help="Stop watching the export folder for this study.")
    ] = False,
) -> None:
    """Import and score the scans that arrive in the device's export folder."""
    from octcadx.clinic import exam_text
    from octcadx.clinic.folder_watcher import watched_folder
    from octcadx.clinic.poll_result import POLL_SECONDS
    from octcadx.clinic.worklist import alerts

    opened = octcadx.Study(study)
    if folder or stop:
        octcadx.watch(opened, None if stop else folder)
    if stop:
        return
    if not (watched := watched_folder(opened)):
        raise UserError("No folder is being watched. Give the folder that the device exports to.")
    print_text(f"Watching {watched}.")
    intake, errors, shown = octcadx.Intake(opened), set[str](), set[object]()
    while True:
        done = intake.stint()
        for scan in done.arrived:
            print_text(f"Imported {opened.scans.get(scan).path}")
        for row, reading in alerts(opened):
            if (row.exam, reading.scan) not in shown:
                shown.add((row.exam, reading.scan))
                print_text(exam_text.alert_message(row, reading))
        if done.low_space and done.low_space not in shown:
            shown.add(done.low_space)
            print_warning(done.low_space)
        for error in {*done.refused, *done.errors, done.folder_error or ""} - errors - {""}:
            errors.add(error)
            print_warning(error)
        if once and not (done.busy or done.writing):
            raise typer.Exit(int(bool(errors)))
        time.sleep(0 if done.busy else POLL_SECONDS)


def exams(
    study: StudyArgument,
    search: Annotated[
        str, typer.Argument(help="List only exams whose patient ID or date contains this text.")
    ] = "",
    state: Annotated[
        Literal["new", "scored", "reviewed", "signed"] | None,
        typer.Option(help="List only exams in this state."),
    ] = None,
    disagreements: Annotated[
        bool,
        typer.Option(
            "--disagreements",
            help="List the positions where the pathology disagreed with the verdict.",
        ),
    ] = False,
    json: JsonOption = False,
) -> None:
    """List the exams, with the worst result first.

    This command does not score scans. Use `score`, `watch` or `report` for that.
    """
    from octcadx.clinic import exam_text

    lines = octcadx.worklist(octcadx.Study(study), search, state, disagreements).lines
    if json:
        print_json([line.model_dump(mode="json") for line in lines])
    elif disagreements:
        rows = (
            (
                exam_text.patient_label(x.patient),
                x.day,
                d.clock or "",
                d.pathology,
                d.model,
                d.doctor or "",
            )
            for x in lines
            for d in x.disagreements
        )
        print_table(("patient", "date", "clock", "pathology", "model", "doctor"), rows)
    else:
        header = "patient", "date", "state", "result", "volumes", "complete"
        table = (
            (
                exam_text.patient_label(x.patient),
                exam_text.visit_label(x.day, x.visit),
                x.state
                + (", changed since signing" if x.changed_since_signing else "")
                + (", has a question" if x.has_question else ""),
                x.result,
                x.volumes,
                "yes" if x.complete else "no",
            )
            for x in lines
        )
        print_table(header, table)


def report(
    study: StudyArgument,
    patient: Annotated[
        str | None, typer.Argument(help="The patient ID. By default, report on every exam.")
    ] = None,
    day: DateOption = None,
    visit: VisitOption = None,
    out: Annotated[
        Path | None,
        typer.Option(
            help="The .pdf file or folder to write to. By default, the study's reports folder."
        ),
    ] = None,
    csv: Annotated[
        Path | None, typer.Option(help="Write all results to this CSV file instead of PDFs.")
    ] = None,
    version: Annotated[
        int | None, typer.Option(min=1, help="The signed version to write. By default, the latest.")
    ] = None,
    language: Annotated[
        Literal["en", "zh", "zh_CN"] | None,
        typer.Option(help="The report's language. By default, the window's language."),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Write a PDF report for one exam, or for every exam.

    Scans that are not yet scored are scored first. The report of an unsigned exam is a draft.
    """
    from octcadx.clinic.report.export import new_report_path
    from octcadx.language import nearest_language, preferred_language

    opened, when = octcadx.Study(study), parse_date(day)
    if csv and (patient or day or out or version):
        raise UserError(
            "--csv writes every exam. Leave out the patient, --date, --out and --version."
        )
    if visit and not patient:
        raise UserError("--visit needs a patient ID.")
    if patient:
        chosen = [octcadx.find_exam(opened, patient, when, visit)]
    else:
        chosen = [line.exam for line in octcadx.worklist(opened, day=when).lines]
    one_file = out if out and out.suffix.lower() == ".pdf" else None
    if not chosen:
        raise UserError(f"{study}: there is no exam to report on.")
    if len(chosen) > 1 and (one_file or version):
        raise UserError(
            f"There are {len(chosen)} exams. To write one file or version, give a patient ID."
        )
    with progress_bars() as progress:
        failures = octcadx.score_exams(opened, chosen, progress)
    files = [csv] if csv else []
    report_language = nearest_language(language) if language else preferred_language()
    if csv:
        octcadx.export_results(opened, csv)
    for exam in [] if csv else chosen:
        file = one_file or new_report_path(opened, exam, out, version)
        octcadx.write_report(opened, exam, file, report_language, version)
        files.append(file)
    if json:
        print_json(list(map(str, files)))
    else:
        print_text("\n".join(f"Wrote {file}" for file in files))
    exit_if_failed(failures)
