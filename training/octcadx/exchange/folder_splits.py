"""A data set's own split, given by folders named `train` and `test`."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from octcadx.exchange.import_entries import ImportEntry
from octcadx.language import tr, tr_noop
from octcadx.study.patients import Split, patient_key
from octcadx.study.study import Study
from octcadx.tables.cells import SPLITS
from octcadx.tables.synonyms import meant_by
from octcadx.text import normalise_name

# A run chooses its own validation patients, from the training ones.
_NAMES: dict[str, Split] = SPLITS | dict.fromkeys(("val", "valid", "validation", "验证集"), "train")
_ALREADY_TESTED = """SELECT key, digest FROM patients LEFT JOIN scans ON patient = key
    WHERE split = 'test' AND settled"""
_LEVELS_ABOVE = 2
"""So that `test/CLASS/image.png` has its split also when it is imported by itself."""


def with_folder_splits(
    study: Study, entries: list[ImportEntry], roots: list[Path]
) -> tuple[list[ImportEntry], list[str]]:
    """Returns notes too. `roots` are the paths that were imported."""
    imported = set(roots)
    in_reach = {folder for root in roots for folder in (root, *root.parents[:_LEVELS_ABOVE])}

    @cache
    def split_folder(folder: Path) -> Path | None:
        """The nearest one. A folder that merely has such a name, far above, is none."""
        for one in (folder, *folder.parents):
            below_root = not imported.isdisjoint(one.parents)
            if not (below_root or one in in_reach):
                break
            if normalise_name(one.name) in _NAMES and _is_half_of_a_split(study, one, below_root):
                return one
        return None

    placed = [(entry, split_folder(entry.claim.path.parent)) for entry in entries]
    if not any(folder for _, folder in placed):
        return entries, []
    named = {entry.claim: entry.guess(study).patient for entry, folder in placed if folder}
    # Whoever is in both is tested on, since the other way would flatter the model.
    tested = [
        entry
        for entry, folder in placed
        if folder and _NAMES[normalise_name(folder.name)] == "test"
    ]
    test_marks = {entry.digest for entry in tested}
    test_marks |= {patient_key(name) for entry in tested if (name := named[entry.claim])}
    test_marks.update(mark for row in study.database.rows(_ALREADY_TESTED) for mark in row if mark)
    split_entries, moved = [], 0
    for entry, folder in placed:
        if folder is None:
            split_entries.append(entry)
            continue
        in_test = not test_marks.isdisjoint((entry.digest, patient_key(named[entry.claim] or "")))
        moved += in_test and _NAMES[normalise_name(folder.name)] == "train"
        claim = replace(entry.claim, split="test" if in_test else "train")
        split_entries.append(replace(entry, claim=claim, stand_in=f"image {entry.digest[:12]}"))
    notes = [tr("The folders' split into training and test scans is kept.")]
    if moved:
        words = tr_noop(
            "Training scans that became test scans, since their patient or their pixels are "
            "also in a test folder: {count:,}."
        )
        notes.append(tr(words, count=moved))
    if not all(named.values()):
        notes.append(tr("A scan whose name gives no patient counts as a patient of its own."))
    return split_entries, notes


def _is_half_of_a_split(study: Study, folder: Path, below_root: bool) -> bool:
    """The other half lies beside it, or it holds folders of classes."""
    sides = {
        _NAMES.get(normalise_name(one.name)) for one in folder.parent.iterdir() if one.is_dir()
    }
    classes = (meant_by(one.name, study.settings.answers) for one in folder.iterdir())
    return {"train", "test"} <= sides or (below_root and any(classes))
