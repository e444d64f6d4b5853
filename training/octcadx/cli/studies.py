"""Commands that create and open a study, and import, export and check its data."""

import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

import octcadx
from octcadx.cli.models import model_document
from octcadx.cli.output import (
    JsonOption,
    StudyArgument,
    exit_if_failed,
    print_json,
    print_text,
    progress_bars,
)
from octcadx.errors import UserError


def init(
    study: StudyArgument,
    classes: Annotated[
        str | None,
        typer.Option(help="The class names, separated by commas. By default, MI,EP,CY,HSIL,CC."),
    ] = None,
    high_risk: Annotated[
        str | None,
        typer.Option(help="The high-risk classes, separated by commas. By default, HSIL,CC."),
    ] = None,
    ready_cut: Annotated[
        bool, typer.Option("--ready-cut", help="Treat each single image as one ready-cut patch.")
    ] = False,
    window: Annotated[
        int | None, typer.Option(help="The side of a patch, in pixels. By default, 600.")
    ] = None,
    stride: Annotated[
        int | None,
        typer.Option(help="The step from one patch to the next, in pixels. By default, 100."),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(help="The risk from which a patch counts towards a cross. By default, 0.8."),
    ] = None,
    arms: Annotated[
        int | None,
        typer.Option(
            help="How many of its 4 arms (neighbouring patches) a cross needs. By default, 4."
        ),
    ] = None,
    wrap: Annotated[
        bool, typer.Option("--wrap", help="Treat each frame as a circular sweep, whose ends meet.")
    ] = False,
    name_pattern: Annotated[
        list[str] | None,
        typer.Option(
            help="A regular expression for file names, with the groups patient and clock."
        ),
    ] = None,
) -> None:
    """Create an empty study."""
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
    names, risky = ", ".join(settings.classes), ", ".join(settings.high_risk)
    print_text(f"Created the study {study}, with the classes {names} (high-risk: {risky}).")


def import_(
    study: StudyArgument,
    paths: Annotated[
        list[Path] | None, typer.Argument(help="The scans to import, or folders that contain them.")
    ] = None,
    table: Annotated[
        Path | None,
        typer.Option(
            help="Import the scans in this table. It has the columns path and patient, "
            "and may have label, clock, site, split and date."
        ),
    ] = None,
    patch_labels: Annotated[
        Path | None,
        typer.Option(
            help="Import the patch labels in this table. "
            "It has the columns path, frame, patch and label."
        ),
    ] = None,
    masks: Annotated[
        Path | None,
        typer.Option(help="Import the masks in this folder. Each is named after its scan."),
    ] = None,
    blank_is_background: Annotated[
        bool,
        typer.Option(
            "--blank-is-background",
            help="Treat the blank frames of masks as checked, and all background.",
        ),
    ] = False,
    model: Annotated[
        Path | None, typer.Option(help="Import this model file, which another study exported.")
    ] = None,
    pathology: Annotated[
        Path | None,
        typer.Option(
            help="Import the biopsy results in this table. "
            "It has the columns patient, clock and diagnosis, and may have date."
        ),
    ] = None,
    json: JsonOption = False,
) -> None:
    """Add scans, patch labels, masks, pathology or a model to a study."""
    from octcadx.exchange.import_any import import_any

    if sum(map(bool, (paths, table, patch_labels, masks, model, pathology))) != 1:
        raise UserError(
            "Give exactly one thing to import: scans, --table, --patch-labels, --masks, "
            "--pathology or --model."
        )
    opened = octcadx.Study(study)
    if pathology:
        biopsies = octcadx.import_pathology(opened, pathology)
        if json:
            print_json(asdict(biopsies))
        else:
            print_text(f"Biopsies: {biopsies.biopsies}.")
        exit_if_failed(biopsies.unmatched, biopsies.notes)
        return
    if model:
        added = octcadx.import_model(opened, model)
        if json:
            print_json(model_document(added))
        else:
            print_text(f"Added '{added.name}'. To use this model, run `octcadx models --activate`.")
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
        print_json(asdict(result))
    else:
        what = "Frames with a mask" if masks else "Labels"
        print_text(f"Scans: {len(result.scans)} ({result.added} new). {what}: {result.labels}.")
    exit_if_failed(result.failures, result.notes)


def export(
    study: StudyArgument,
    labels: Annotated[
        Path | None, typer.Option(help="Write all the labels to this CSV file.")
    ] = None,
    patches: Annotated[
        Path | None,
        typer.Option(help="Write the labelled patches to this new folder, sorted by class."),
    ] = None,
    model: Annotated[Path | None, typer.Option(help="Write one model to this file.")] = None,
    name: Annotated[
        str | None, typer.Option(help="The model for --model. By default, the active model.")
    ] = None,
    anonymous: Annotated[
        Path | None, typer.Option(help="Write the whole study to this new folder, with pseudonyms.")
    ] = None,
    key: Annotated[
        Path | None,
        typer.Option(help="With --anonymous, write the key to the pseudonyms to this CSV file."),
    ] = None,
) -> None:
    """Export labels, labelled patches, a model, or a copy with pseudonyms."""
    if sum(map(bool, (labels, patches, model, anonymous))) != 1:
        raise UserError("Give exactly one of --labels, --patches, --model and --anonymous.")
    opened = octcadx.Study(study)
    if labels:
        print_text(f"Wrote {octcadx.export_labels(opened, labels):,} labels to {labels}.")
    elif model:
        print_text(f"Wrote '{octcadx.export_model(opened, model, name).name}' to {model}.")
    elif patches:
        with progress_bars() as progress:
            result = octcadx.export_patches(opened, patches, progress)
        print_text(f"Wrote {result.patches:,} patches to {patches}.")
        exit_if_failed(result.failures, result.notes)
    elif anonymous:
        with progress_bars() as progress:
            shared = octcadx.export_anonymous(opened, anonymous, key, progress)
        print_text(f"Wrote {shared.scans:,} scans of {shared.patients:,} patients to {anonymous}.")
        exit_if_failed(shared.failures, shared.notes)


def duplicates(study: StudyArgument, json: JsonOption = False) -> None:
    """List scans or frames that appear under two file names or two patients."""
    with progress_bars() as progress:
        found = octcadx.find_duplicates(octcadx.Study(study), progress)
    if json:
        print_json([vars(one) | {"paths": list(map(str, one.paths))} for one in found])
        return
    for one in found:
        patients = " and ".join(
            name or "an unknown patient" for name in dict.fromkeys(one.patients)
        )
        print_text(f"{'One scan' if one.whole else 'A frame in common'}, of {patients}:")
        print_text("\n".join(f"  {path}" for path in one.paths))
    print_text(f"Duplicates: {len(found)}.")


def view(
    path: Annotated[
        Path | None, typer.Argument(help="The study, scan or folder of frames to open.")
    ] = None,
) -> None:
    """Open the napari window."""
    if path and not path.exists():
        raise UserError(f"{path}: there is no such file or folder.")
    open_window(*[path] if path else [])


def open_window(*paths: Path) -> None:
    # The window gets its own process, since Qt and torch must not be loaded together.
    command = [sys.executable, "-P", "-m", "napari_octcadx", *map(str, paths)]
    raise typer.Exit(subprocess.run(command, check=False).returncode)
