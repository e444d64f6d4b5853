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
    complain,
    exit_on,
    progress_bars,
    say,
    say_json,
    say_table,
)
from octcadx.errors import UserError

DateOption = Annotated[
    str | None, typer.Option("--date", help="The exam's day, if the patient has had several.")
]
VisitOption = Annotated[
    int | None, typer.Option(min=1, help="Which visit, if the patient had several that day.")
]


def typed_day(text: str | None) -> date | None:
    from octcadx.tables import cells

    return cells.day(text or "")


def watch(
    study: StudyArgument,
    folder: Annotated[Path | None, typer.Argument(help="Default: the last one named.")] = None,
    once: Annotated[bool, typer.Option("--once", help="End when nothing is left to do.")] = False,
    stop: Annotated[bool, typer.Option("--stop", help="Watch no folder from now on.")] = False,
) -> None:
    """Import and score the scans that arrive in the device's export folder."""
    from octcadx.clinic import words
    from octcadx.clinic.folder_watcher import watched_folder
    from octcadx.clinic.poll_result import REST_SECONDS
    from octcadx.clinic.worklist import alerts

    opened = octcadx.Study(study)
    if folder or stop:
        octcadx.watch(opened, None if stop else folder)
    if stop:
        return
    if not (watched := watched_folder(opened)):
        raise UserError("Name the folder that the device exports to.")
    say(f"Watching {watched}.")
    intake, faults, asked = octcadx.Intake(opened), set[str](), set[object]()
    while True:
        done = intake.stint()
        for scan in done.arrived:
            say(f"Imported {opened.scans.get(scan).path}")
        for line, reading in alerts(opened):
            if (line.exam, reading.scan) not in asked:
                asked.add((line.exam, reading.scan))
                say(words.alert(line, reading))
        if done.low_space and done.low_space not in asked:
            asked.add(done.low_space)
            complain(done.low_space)
        for fault in {*done.refused, *done.faults, done.folder_fault or ""} - faults - {""}:
            faults.add(fault)
            complain(fault)
        if once and not (done.busy or done.writing):
            raise typer.Exit(int(bool(faults)))
        time.sleep(0 if done.busy else REST_SECONDS)


def exams(
    study: StudyArgument,
    search: Annotated[str, typer.Argument(help="Part of a patient's id, or of a date.")] = "",
    state: Annotated[Literal["new", "scored", "reviewed", "signed"] | None, typer.Option()] = None,
    disagreements: Annotated[
        bool, typer.Option("--disagreements", help="Where pathology disagreed.")
    ] = False,
    json: JsonOption = False,
) -> None:
    """List the exams, worst first. It scores nothing: `score`, `watch` and `report` do."""
    from octcadx.clinic import words

    lines = octcadx.worklist(octcadx.Study(study), search, state, disagreements).lines
    if json:
        say_json([line.model_dump(mode="json") for line in lines])
    elif disagreements:
        rows = (
            (words.patient(x.patient), x.day, d.clock or "", d.pathology, d.model, d.doctor or "")
            for x in lines
            for d in x.disagreements
        )
        say_table(("patient", "date", "clock", "pathology", "model", "doctor"), rows)
    else:
        header = "patient", "date", "state", "result", "volumes", "complete"
        table = (
            (
                words.patient(x.patient),
                words.when(x.day, x.visit),
                x.state
                + ", changed since" * x.changed_since_signing
                + ", has a question" * x.has_question,
                x.result,
                x.volumes,
                "yes" if x.complete else "no",
            )
            for x in lines
        )
        say_table(header, table)


def report(
    study: StudyArgument,
    patient: Annotated[str | None, typer.Argument(help="Default: every exam.")] = None,
    day: DateOption = None,
    visit: VisitOption = None,
    out: Annotated[
        Path | None, typer.Option(help="A .pdf file, or a folder. Default: the study's reports/.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(help="Write all results as a table instead.")] = None,
    version: Annotated[int | None, typer.Option(min=1, help="Default: the last signed.")] = None,
    language: Annotated[
        Literal["en", "zh", "zh_CN"] | None, typer.Option(help="Default: as in the window.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Write exams' reports as PDF, scoring what is not yet scored. An unsigned one is a draft."""
    from octcadx.clinic.report.export import new_report_path
    from octcadx.language import nearest_language, preferred_language

    opened, when = octcadx.Study(study), typed_day(day)
    if csv and (patient or day or out or version):
        raise UserError("--csv writes every exam. Give it no patient, date, folder or version.")
    if visit and not patient:
        raise UserError("--visit needs a patient.")
    if patient:
        chosen = [octcadx.find_exam(opened, patient, when, visit)]
    else:
        chosen = [line.exam for line in octcadx.worklist(opened, day=when).lines]
    one_file = out if out and out.suffix.lower() == ".pdf" else None
    if not chosen:
        raise UserError(f"{study}: there is no exam to report on.")
    if len(chosen) > 1 and (one_file or version):
        raise UserError(f"There are {len(chosen)} exams. For one file or version, name a patient.")
    with progress_bars() as progress:
        failures = octcadx.score_exams(opened, chosen, progress)
    files, spoken = (
        [csv] if csv else [],
        nearest_language(language) if language else preferred_language(),
    )
    if csv:
        octcadx.export_results(opened, csv)
    for exam in [] if csv else chosen:
        file = one_file or new_report_path(opened, exam, out, version)
        octcadx.write_report(opened, exam, file, spoken, version)
        files.append(file)
    if json:
        say_json(list(map(str, files)))
    else:
        say("\n".join(f"Wrote {file}" for file in files))
    exit_on(failures)
