"""Labels, patches and models leave a study and enter another; and labels are counted."""

import csv
import json
import pickle
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import octcadx
from octcadx import Settings, Study, UserError
from octcadx.study.card import ModelCard
from octcadx.study.labels import LabelChange
from octcadx.study.models import checksum_of
from octcadx.tables import cells
from octcadx.tables.reading import read_table, table_bytes
from support import Touching, command, document, with_a_bit_flipped, write_scan, write_table

ODD = Settings(
    classes=("=1+1", "none", "a/b", "a_b", "癌"), high_risk=("癌",), window=32, stride=10
)


def odd_study(folder, name):
    """Two patients' scans of 2 × 5 patches, the last of which is off the stride."""
    study = Study.create(folder / name, ODD)
    for n in range(2):
        write_scan(folder / f"{n}.tif", n, (2, 40, 65))
    lines = "path,patient,split", "0.tif,007,train", "1.tif,-x,test"
    octcadx.import_table(study, write_table(folder, *lines))
    return study


def window_at(study, scan, *cell):
    return study.settings.grid(study.scans.read(study.scans.get(scan))).window(*cell)


def label_records(study):
    return [label[:-1] for label in sorted(study.labels.all(), key=lambda label: label.action)]


@pytest.fixture
def labelled(tmp_path):
    study = odd_study(tmp_path, "first")
    sources = ("given", "accepted", "confirmed")
    for n, answer in enumerate(ODD.answers):
        author, scan = Study(study.folder, f'@李, "{n % 2}"'), 1 + n % 2
        answers = [LabelChange(scan, window_at(study, scan, n // 4, 4 - n % 4), answer)]
        author.labels.assign_many(answers, sources[n % 3])
    return study


@pytest.mark.slow
def test_an_exported_label_table_runs_no_formula_and_overwrites_nothing(labelled, tmp_path):
    command("export", labelled.folder, "--labels", file := tmp_path / "out" / "labels.csv")
    with file.open(encoding="utf-8-sig", newline="") as table:
        assert not [cell for row in csv.reader(table) for cell in row if cell[:1] in tuple("=+-@")]
    with pytest.raises(UserError, match="exists already"):
        octcadx.export_labels(labelled, file)


def test_labels_come_back_whole_even_if_the_table_has_moved(labelled, tmp_path):
    octcadx.export_labels(labelled, tmp_path / "out" / "labels.csv")
    other = odd_study(tmp_path, "second")
    moved = shutil.move(tmp_path / "out" / "labels.csv", other.folder.parent)
    assert octcadx.import_patch_labels(other, moved).labels == 7
    assert label_records(other) == label_records(labelled)


def test_a_label_import_is_undone_and_redone_in_one_step(labelled, tmp_path):
    octcadx.export_labels(labelled, tmp_path / "labels.csv")
    octcadx.import_patch_labels(other := odd_study(tmp_path, "second"), tmp_path / "labels.csv")
    since = other.database.last_action()
    assert (len(other.labels.undo()), other.labels.all()) == (7, [])
    assert sorted(other.labels.scans_changed_since(since)) == [1, 2]
    other.labels.redo()
    assert label_records(other) == label_records(labelled)


def test_an_old_export_undoes_no_correction_but_an_edited_one_is_taken(labelled, tmp_path):
    table = tmp_path / "labels.csv"
    octcadx.export_labels(labelled, table)
    first, second, third = label_records(labelled)[:3]
    labelled.labels.assign(first[0], [first[1]], "癌")
    labelled.labels.assign(second[0], [second[1]], None)
    table.write_text(table.read_text("utf-8").replace("a/b", "A_B"), "utf-8")
    result = octcadx.import_patch_labels(Study(labelled.folder, "editor"), table)
    now = {label[:2]: label for label in labelled.labels.all()}
    assert (now[first[:2]].answer, second[:2] in now) == ("癌", False)
    assert (now[third[:2]].answer, now[third[:2]].author) == ("a_b", "editor")
    assert "1 labels were replaced" in result.notes[0]
    assert "2 rows are older" in result.notes[1]


def test_labels_do_not_land_on_another_grid_or_on_other_pixels(labelled, tmp_path):
    octcadx.export_labels(labelled, tmp_path / "labels.csv")
    other = Study.create(tmp_path / "other", ODD.model_copy(update={"stride": 8}))
    octcadx.import_scans(other, [tmp_path / "0.tif", tmp_path / "1.tif"])
    with pytest.raises(UserError, match=r"line 2: .* window or stride may differ"):
        octcadx.import_patch_labels(other, tmp_path / "labels.csv")
    changed = Study.create(tmp_path / "changed", ODD)
    octcadx.import_scans(changed, write_scan(tmp_path / "0.tif", 9, (2, 40, 65)))
    assert (
        "its pixels differ"
        in octcadx.import_patch_labels(changed, tmp_path / "labels.csv").failures[0]
    )
    assert other.labels.all() == changed.labels.all() == []


@given(st.text("'=+-@ a,\"", min_size=1).map(str.strip))
def test_any_text_survives_a_table(tmp_path_factory, text):
    file = tmp_path_factory.getbasetemp() / "text.csv"
    file.write_bytes(table_bytes(("path", "label"), [("x", text)]))
    assert read_table(file, ("path",))[0]["label"] == text


@pytest.mark.parametrize("typed", ["2027/1/31 14:30", "31.01.2027 14:30", "Jan 31, 2027 2:30 PM"])
def test_a_time_may_be_spelt_in_any_clear_way(typed):
    assert datetime.fromisoformat(cells.time(typed)) == datetime(2027, 1, 31, 14, 30).astimezone(
        UTC
    )


@pytest.mark.parametrize("typed", ["01/02/2027 14:30", "14:30", "46418.6", "soon"])
def test_an_unclear_time_is_refused(typed):
    with pytest.raises(UserError, match="not one clear date"):
        cells.time(typed)


def test_patches_export_to_class_folders_with_their_pixels_patients_and_splits(labelled, tmp_path):
    out = tmp_path / "patches"
    assert octcadx.export_patches(labelled, out).patches == 5
    assert len({file.parent.name for file in out.glob("*/*/*.tif")}) == 5
    assert len(list(out.glob("train/癌/*.tif"))) == 1
    other = Study.create(tmp_path / "cut", ODD.model_copy(update={"ready_cut": True}))
    octcadx.import_table(other, out / "table.csv")

    def contents(study):
        found = set()
        for number, (frame, top, left, rows, columns), answer, *_ in study.labels.all():
            scan = study.scans.get(number)
            pixels = study.scans.read(scan).frames[frame, top : top + rows, left : left + columns]
            found.add((answer, scan.patient, scan.split, pixels.tobytes()))
        return found

    assert contents(other) == {one for one in contents(labelled) if one[0] in ODD.classes}
    with pytest.raises(UserError, match="not empty"):
        octcadx.export_patches(labelled, out)


@pytest.mark.slow
def test_counts_are_by_class_and_patient_and_say_what_is_missing(labelled):
    counts = document("labels", labelled.folder)
    assert counts["labels"]["test"] == {"none": 1, "a_b": 1, "unsure": 1}
    assert [(one["patient"], sum(one["labels"].values())) for one in counts["patients"]] == [
        ("-x", 3),
        ("007", 4),
    ]
    assert counts["missing"][0] == "No training labels of none, a_b."


def test_an_accepted_suggestion_replaces_no_label_and_one_undo_takes_back_all_scans(labelled):
    before = label_records(labelled)
    places = [before[0][:2], (1, window_at(labelled, 1, 0, 0)), (2, window_at(labelled, 2, 0, 0))]
    assert (
        labelled.labels.assign_many([LabelChange(*place, "none") for place in places], "accepted")
        == 2
    )
    assert label_records(labelled)[:7] == before
    Study(labelled.folder).labels.undo()
    assert label_records(labelled) == before


@pytest.fixture
def model_file(trained, tmp_path):
    octcadx.export_model(trained, tmp_path / "first.octmodel")
    return tmp_path / "first.octmodel"


@pytest.fixture
def other(tmp_path):
    """A study that spells and orders its classes differently, and has one more."""
    scheme = Settings(classes="cc,LSIL,hsil,cy,ep,mi", high_risk="cc,hsil")
    return Study.create(tmp_path / "other", scheme)


@pytest.fixture
def seen(trained):
    """A scan that the exported model has seen."""
    return next(scan for scan in trained.scans.all() if scan.split == "train")


def test_an_imported_model_is_not_active_and_gets_a_unique_name(model_file, other, seen):
    assert not document("import", other.folder, "--model", model_file)["active"]
    with pytest.raises(UserError, match="Make 'first' active"):
        octcadx.score(other, seen.path)
    assert octcadx.import_model(other, model_file).name == "first-2"


def test_a_model_scores_the_same_in_another_study(trained, model_file, other, seen):
    other.models.activate(octcadx.import_model(other, model_file).name)
    assert "LSIL" in other.models.get().card.unlearnt
    (there,), (here,) = octcadx.score(other, seen.path), octcadx.score(trained, seen.path)
    assert np.allclose(there.risk, here.risk, atol=1e-5, equal_nan=True)


def test_a_model_file_remembers_its_scans_without_naming_them(model_file, other, seen, tmp_path):
    assert seen.patient.encode() not in model_file.read_bytes()
    other.models.activate(octcadx.import_model(other, model_file).name)
    table = write_table(tmp_path, "path,patient,label,split", f"{seen.path},renamed,mi,test")
    octcadx.import_table(other, table)
    with pytest.raises(UserError, match="has seen this scan"):
        octcadx.evaluate(other)


@pytest.mark.parametrize(
    ("scheme", "message"),
    [
        (Settings(classes="MI,CC", high_risk="CC"), "is not one of this study's classes: MI, CC"),
        (Settings(high_risk="CC"), "whether 'HSIL' is high-risk"),
        (Settings(window=300), "600 pixels wide, but this study's are 300"),
    ],
)
def test_a_model_is_refused_by_a_study_that_it_would_mislead(model_file, tmp_path, scheme, message):
    other = Study.create(tmp_path / "other", scheme)
    with pytest.raises(UserError, match=message):
        octcadx.import_model(other, model_file)
    assert other.models.all() == other.runs.all() == []


def test_a_damaged_model_file_or_one_that_would_download_is_refused(study, model_file, tmp_path):
    with safe_open(model_file, "numpy") as opened:
        header = json.loads(opened.metadata()["octcadx"])
    header["card"]["backbone"] = "hf-hub:someone/something"
    save_file(load_file(model_file), tmp_path / "fetches", {"octcadx": json.dumps(header)})
    header["card"] |= {"backbone": "resnet18", "input_size": 10**6}
    save_file(load_file(model_file), tmp_path / "huge", {"octcadx": json.dumps(header)})
    (tmp_path / "flipped").write_bytes(with_a_bit_flipped(model_file))
    (tmp_path / "pickled").write_bytes(pickle.dumps(Touching(tmp_path / "ran")))
    (tmp_path / "short").write_bytes(model_file.read_bytes()[:-9])
    damaged = dict.fromkeys(["huge", "flipped", "pickled", "short"], "not an exported model")
    for name, message in ({"fetches": "not a backbone's name"} | damaged).items():
        with pytest.raises(UserError, match=message):
            octcadx.import_model(study, tmp_path / name)
    assert study.models.all() == []
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("change", [{"format": 3}, {"checksum": None}], ids=str)
def test_a_model_file_of_an_unreleased_format_is_refused(study, model_file, change):
    with safe_open(model_file, "numpy") as opened:
        header = json.loads(opened.metadata()["octcadx"])
    header["card"] |= change
    save_file(load_file(model_file), model_file, {"octcadx": json.dumps(header)})
    with pytest.raises(UserError, match=r"from before 0\.1\.0"):
        octcadx.import_model(study, model_file)


def test_no_name_in_a_model_file_is_taken_for_a_path(study, model_file, tmp_path):
    with safe_open(model_file, "numpy") as opened:
        header = json.loads(opened.metadata()["octcadx"]) | {"name": "../../out"}
    tensors = load_file(model_file) | {"../../out": np.zeros(1)}
    layout = ModelCard.model_validate_json(json.dumps(header["card"])).layout_with(tensors)
    header["card"] |= {"checksum": checksum_of(tensors), "parent": "../../out", "layout": layout}
    save_file(tensors, model_file, {"octcadx": json.dumps(header)})
    before = set(tmp_path.rglob("*"))
    model = octcadx.import_model(study, model_file)
    made = {file for file in set(tmp_path.rglob("*")) - before if file.is_file()}
    assert {file.parent for file in made} <= {model.folder, study.folder / "backups"}
    assert model.folder == study.folder / "models" / "1"
