"""Takes a data set's own split from folders named `train` and `test`."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from octcadx.exchange.import_entries import ImportEntry
from octcadx.language import tr, tr_noop
from octcadx.study.patients import Split, patient_key
from octcadx.study.study import Study
from octcadx.tables.cells import SPLITS
from octcadx.tables.synonyms import match_class_name
from octcadx.text import normalise_name

# A run chooses its own validation patients, from the training ones.
_SPLIT_OF_FOLDER: dict[str, Split] = SPLITS | dict.fromkeys(
    ("val", "valid", "validation", "验证集"), "train"
)
_LEVELS_ABOVE = 2
"""With this, `test/CLASS/image.png` gets its split even when it is imported by itself."""


def with_folder_splits(
    study: Study, entries: list[ImportEntry], roots: list[Path]
) -> tuple[list[ImportEntry], list[str]]:
    """The entries with their folders' splits, and notes for the user. `roots` were imported."""
    imported = set(roots)
    in_reach = {folder for root in roots for folder in (root, *root.parents[:_LEVELS_ABOVE])}

    @cache
    def split_folder(folder: Path) -> Path | None:
        """The nearest split folder. A folder far above the import that has such a name is none."""
        for ancestor in (folder, *folder.parents):
            below_root = not imported.isdisjoint(ancestor.parents)
            if not (below_root or ancestor in in_reach):
                break
            if normalise_name(ancestor.name) in _SPLIT_OF_FOLDER and _is_split_folder(
                study, ancestor, below_root
            ):
                return ancestor
        return None

    placed = [(entry, split_folder(entry.metadata.path.parent)) for entry in entries]
    if not any(folder for _, folder in placed):
        return entries, []
    patient_of = {
        entry.metadata: entry.guess_identity(study).patient for entry, folder in placed if folder
    }
    # A patient in both folders becomes a test patient, as the reverse would inflate the metrics.
    test_entries = [
        entry
        for entry, folder in placed
        if folder and _SPLIT_OF_FOLDER[normalise_name(folder.name)] == "test"
    ]
    test_identifiers = {entry.digest for entry in test_entries}
    test_identifiers |= {
        patient_key(name) for entry in test_entries if (name := patient_of[entry.metadata])
    }
    test_identifiers |= study.patients.locked_test_identifiers()
    split_entries, moved = [], 0
    for entry, folder in placed:
        if folder is None:
            split_entries.append(entry)
            continue
        in_test = not test_identifiers.isdisjoint(
            (entry.digest, patient_key(patient_of[entry.metadata] or ""))
        )
        moved += in_test and _SPLIT_OF_FOLDER[normalise_name(folder.name)] == "train"
        metadata = replace(entry.metadata, split="test" if in_test else "train")
        split_entries.append(
            replace(entry, metadata=metadata, fallback_patient=f"image {entry.digest[:12]}")
        )
    notes = [tr("The scans were put in the training or test split according to their folders.")]
    if moved:
        message = tr_noop(
            "Training scans that were moved to the test split, because the same patient "
            "or the same image is also in a test folder: {count:,}."
        )
        notes.append(tr(message, count=moved))
    if not all(patient_of.values()):
        notes.append(
            tr("Each scan whose file name has no patient ID is counted as a separate patient.")
        )
    return split_entries, notes


def _is_split_folder(study: Study, folder: Path, below_root: bool) -> bool:
    """Whether the other split's folder is next to this one, or this one holds class folders."""
    splits = {
        _SPLIT_OF_FOLDER.get(normalise_name(path.name))
        for path in folder.parent.iterdir()
        if path.is_dir()
    }
    classes = (match_class_name(path.name, study.settings.answers) for path in folder.iterdir())
    return {"train", "test"} <= splits or (below_root and any(classes))
