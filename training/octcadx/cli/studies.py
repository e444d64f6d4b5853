"""Commands that make, fill, export from and open a study."""

import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import octcadx
from octcadx.cli.models import summary
from octcadx.cli.output import (
    JsonOption,
    StudyArgument,
    exit_on,
    progress_bars,
    say,
    say_json,
)
from octcadx.errors import UserError


def init(
    study: StudyArgument,
    classes: Annotated[
        str | None, typer.Option(help="As A,B,C. Default: MI,EP,CY,HSIL,CC.")
    ] = None,
    high_risk: Annotated[str | None, typer.Option(help="As B,C. Default: HSIL,CC.")] = None,
    ready_cut: Annotated[bool, typer.Option("--ready-cut", help="Each image is a patch.")] = False,
    window: Annotated[int | None, typer.Option(help="A patch's side. Default: 600.")] = None,
    stride: Annotated[int | None, typer.Option(help="Between patches. Default: 100.")] = None,
    threshold: Annotated[
        float | None, typer.Option(help="A hot cell's risk. Default: 0.8.")
    ] = None,
    arms: Annotated[int | None, typer.Option(help="Arms that a cross needs. Default: 4.")] = None,
    wrap: Annotated[bool, typer.Option("--wrap", help="Frames are circular sweeps.")] = False,
    name_pattern: Annotated[
        list[str] | None,
        typer.Option(help="A regular expression for file names, with groups patient and clock."),
    ] = None,
) -> None:
    """Make an empty study."""
    if classes is not None and high_risk is None:
        raise UserError("Say which of the classes are high-risk, with --high-risk.")
    given = {
        "classes": classes,
        "high_risk": high_risk,
        "ready_cut": ready_cut,
        "window": window,
        "stride": stride,
        "threshold": threshold,
        "arms": arms,
        "wrap": wrap,
        "name_patterns": name_pattern or None,
    }
    settings = octcadx.Settings.model_validate({k: v for k, v in given.items() if v is not None})
    octcadx.Study.create(study, settings)
    say(f"Made {study}: {', '.join(settings.classes)} ({', '.join(settings.high_risk)} high-risk).")


def import_(
    study: StudyArgument,
    paths: Annotated[list[Path] | None, typer.Argument(help="Scans, or folders of them.")] = None,
    table: Annotated[
        Path | None,
        typer.Option(help="Columns: path, patient, and any of label, clock, site, split, date."),
    ] = None,
    patch_labels: Annotated[
        Path | None, typer.Option(help="Columns: path, frame, patch, label.")
    ] = None,
    masks: Annotated[
        Path | None, typer.Option(help="A folder of masks, each named as its scan is.")
    ] = None,
    blank_is_background: Annotated[
        bool, typer.Option("--blank-is-background", help="A mask's blank frames were checked.")
    ] = False,
    model: Annotated[Path | None, typer.Option(help="A model that a study exported.")] = None,
    pathology: Annotated[
        Path | None, typer.Option(help="Columns: patient, clock, diagnosis, and perhaps date.")
    ] = None,
    json: JsonOption = False,
) -> None:
    """Add scans, a table of scans, patch labels, masks, pathology or a model to a study."""
    from octcadx.exchange.import_any import import_any

    if sum(map(bool, (paths, table, patch_labels, masks, model, pathology))) != 1:
        raise UserError(
            "Name one thing to import: scans, a --table, --patch-labels, --masks, --pathology "
            "or a --model."
        )
    opened = octcadx.Study(study)
    if pathology:
        biopsies = octcadx.import_pathology(opened, pathology)
        if json:
            say_json(asdict(biopsies))
        else:
            say(f"Biopsies: {biopsies.biopsies}.")
        exit_on(biopsies.unmatched, biopsies.notes)
        return
    if model:
        added = octcadx.import_model(opened, model)
        if json:
            say_json(summary(added))
        else:
            say(f"Added '{added.name}'. It is not active: see `octcadx models --help`.")
        return
    with progress_bars() as progress:
        if table:
            result = octcadx.import_table(opened, table, progress)
        elif patch_labels:
            result = octcadx.import_patch_labels(opened, patch_labels, progress)
        elif masks:
            result = octcadx.import_masks(opened, masks, progress, blank_is_background)
        else:
            result = import_any(opened, paths or (), progress)
    if json:
        say_json(asdict(result))
    else:
        what = "Frames with a mask" if masks else "Labels"
        say(f"Scans: {len(result.scans)} ({result.added} new). {what}: {result.labels}.")
    exit_on(result.failures, result.notes)


def export(
    study: StudyArgument,
    labels: Annotated[Path | None, typer.Option(help="A CSV file for all the labels.")] = None,
    patches: Annotated[
        Path | None, typer.Option(help="A new folder for labelled patches, in class folders.")
    ] = None,
    model: Annotated[Path | None, typer.Option(help="A file for one model.")] = None,
    name: Annotated[str | None, typer.Option(help="That model. Default: the active one.")] = None,
    anonymous: Annotated[
        Path | None, typer.Option(help="A new folder for the whole study, under pseudonyms.")
    ] = None,
    key: Annotated[Path | None, typer.Option(help="A CSV file for those, to keep.")] = None,
) -> None:
    """Write a study's labels, labelled patches or a model, or all its data with no names."""
    if sum(map(bool, (labels, patches, model, anonymous))) != 1:
        raise UserError("Name one thing to export: --labels, --patches, a --model or --anonymous.")
    opened = octcadx.Study(study)
    if labels:
        say(f"Wrote {octcadx.export_labels(opened, labels):,} labels to {labels}.")
    elif model:
        say(f"Wrote '{octcadx.export_model(opened, model, name).name}' to {model}.")
    elif patches:
        with progress_bars() as progress:
            result = octcadx.export_patches(opened, patches, progress)
        say(f"Wrote {result.patches:,} patches to {patches}.")
        exit_on(result.failures, result.notes)
    elif anonymous:
        with progress_bars() as progress:
            shared = octcadx.export_anonymous(opened, anonymous, key, progress)
        say(f"Wrote {shared.scans:,} scans of {shared.patients:,} patients to {anonymous}.")
        exit_on(shared.failures, shared.notes)


def view(
    path: Annotated[
        Path | None, typer.Argument(help="A study, a scan or a folder of frames.")
    ] = None,
) -> None:
    """Open the window."""
    if path and not path.exists():
        raise UserError(f"{path}: there is no such file or folder.")
    open_window(*[path] if path else [])


def open_window(*paths: Path) -> None:
    # A process of its own: the engine never imports Qt, and the window never shares one with torch.
    command = [sys.executable, "-P", "-m", "napari_octcadx", *map(str, paths)]
    raise typer.Exit(subprocess.run(command, check=False).returncode)
