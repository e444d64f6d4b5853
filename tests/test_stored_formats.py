"""A study of the released format opens whole. `stored/` holds the output of octcadx 0.1.0."""

import json
import re
import shutil
import sqlite3
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import octcadx
from octcadx.imaging.grid import PatchWindow
from octcadx.study.recovery.backups import backups_of
from planted import Device, plant
from support import damage, device_name, write_scan

STORED = Path(__file__).with_name("stored")


@pytest.fixture
def released(tmp_path):
    """Two low-risk exams from a watched folder. P1's is signed, and has a label and a biopsy."""
    (folder := tmp_path / "study" / "models" / "1").mkdir(parents=True)
    with closing(sqlite3.connect(tmp_path / "study" / "study.octcadx")) as sql:
        sql.executescript((STORED / "format-4.sql").read_text("utf-8"))
    shutil.copy(STORED / "format-4-card.json", folder / "card.json")
    save_file({"none": np.zeros(1)}, folder / "weights.safetensors")  # its predictions are planted
    for n in range(24):
        write_scan(tmp_path / "export" / device_name(f"P{n // 12 + 1}", n % 12 + 1), n)
    return tmp_path / "study"


def results(study):
    return {line.patient: (line.state, line.result) for line in octcadx.worklist(study).lines}


def scored_again(folder):
    """Open the study, and score the volumes whose predictions the migration has cleared."""
    study = octcadx.Study(folder)
    for file in (folder.parent / "export").iterdir():
        plant(study, file, "low-risk")
    assert octcadx.score_exams(study) == []
    return study


def schema_of(database, script=""):
    """Each table, index, trigger and view as its SQL tokens, without comments."""
    with closing(sqlite3.connect(database)) as sql:
        sql.executescript(script)
        rows = sql.execute("SELECT name, coalesce(sql, '') FROM sqlite_schema").fetchall()
    return {name: re.findall(r"\w+|\S", re.sub("--.*", "", text)) for name, text in rows}


def change_study(folder, script):
    with closing(sqlite3.connect(folder / "study.octcadx")) as sql:
        sql.executescript(script)


def change_card(folder, **changes):
    file = folder / "models" / "1" / "card.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes))


def files_in(folder):
    return {
        path: (path.stat().st_mode, path.is_file() and path.read_bytes())
        for path in folder.rglob("*")
    }


def test_the_base_schema_is_exactly_that_of_a_released_study(released):
    base = files("octcadx.study").joinpath("schema/4.sql").read_text("utf-8")
    assert schema_of(":memory:", base) == schema_of(released / "study.octcadx")


def test_a_migrated_study_has_the_schema_of_a_new_one(released, tmp_path):
    migrated, new = octcadx.Study(released), octcadx.Study.create(tmp_path / "new")
    assert schema_of(migrated.database.file) == schema_of(new.database.file)


def test_a_study_of_format_4_is_backed_up_before_it_is_migrated(released):
    study = octcadx.Study(released)
    with closing(sqlite3.connect(*backups_of(study.database.file))) as sql:
        assert sql.execute("PRAGMA user_version").fetchone() == (4,)


def test_a_study_of_format_4_opens_whole(released):
    study = scored_again(released)
    assert results(study) == {"P1": ("signed", "low-risk"), "P2": ("scored", "low-risk")}
    record = octcadx.read_exam(study, octcadx.find_exam(study, "P1"))
    assert (record.in_hand.conclusion, record.in_hand.signature.signer) == ("Clear.", "Signer")
    assert [(one.clock, one.diagnosis) for one in record.biopsies] == [(4, "MI")]
    assert [label.answer for label in study.labels.all()] == ["MI"]
    assert [(run.name, run.state) for run in study.runs.all()] == [("planted", "finished")]
    assert list(study.models.get().read_weights()) == ["none"]
    assert study.settings.name_patterns == octcadx.Settings().name_patterns


def test_volumes_of_format_4_clear_no_one_until_they_are_read_on_the_new_strips(released):
    study = octcadx.Study(released)
    assert results(study) == {"P1": ("signed", "low-risk"), "P2": ("new", "incomplete")}
    model = study.models.get()
    kept = [s.patient for s in study.scans.all() if study.models.prediction(model, s.digest)]
    assert kept == ["P1"] * 12  # the signed exam's report still has its pictures


def test_ready_cut_patches_of_format_4_keep_their_findings(released):
    change_study(
        released,
        """UPDATE settings SET json = json_set(json, '$.ready_cut', json('true'));
        UPDATE scans SET frames = 1 WHERE id <= 3""",
    )
    study = octcadx.Study(released)
    assert {s.id for s in study.scans.all() if study.findings.get(1, s.digest)} == {
        1,
        2,
        3,
        *range(13, 25),
    }


def test_a_label_of_format_4_keeps_its_rows_beside_a_new_one(released):
    change_study(released, "UPDATE answers SET y = 40")
    study, old = octcadx.Study(released), PatchWindow(0, 40, 0, 24, 32)
    study.labels.assign(13, [new := old._replace(top=0)], "EP")
    study.labels.assign(13, [new], "CC")
    assert {x.window: x.answer for x in study.labels.all()} == {old: "MI", new: "CC"}


def test_a_label_that_was_undone_in_format_4_can_be_redone(released):
    change_study(
        released,
        """UPDATE answers SET y = 40; UPDATE labels SET answer = NULL;
        UPDATE undo_stack SET undone = 1, author = 'Reader'""",
    )
    study = octcadx.Study(released, "Reader")
    study.labels.redo()
    assert [(x.window.top, x.answer) for x in study.labels.all()] == [(40, "MI")]


@pytest.mark.slow
def test_the_watched_scans_of_format_4_are_copied_into_the_study(released, no_waiting):
    study = scored_again(released)
    assert len(Device(study, released.parent / "export").deliver()) == 2
    shutil.rmtree(released.parent / "export")
    assert len([study.scans.read(scan) for scan in study.scans.all()]) == 24


@pytest.mark.slow
def test_work_after_a_migration_survives_damage(released, no_waiting):
    study = scored_again(released)
    Device(study, released.parent / "export").deliver()
    octcadx.sign(study, octcadx.find_exam(study, "P2"), "Signer", "Clear too.")
    damage(study.database.file, "deleted")
    assert octcadx.restore_study(released).lost == []
    assert set(results(octcadx.Study(released)).values()) == {("signed", "low-risk")}


def test_an_unchecked_model_of_format_4_clears_no_one_whose_exam_is_unsigned(released):
    change_card(released, validation_labels={}, validation_accuracy=None)
    study = scored_again(released)
    assert results(study) == {"P1": ("signed", "low-risk"), "P2": ("scored", "review")}


def test_scans_that_0_1_0_migrated_without_frame_hashes_get_them(released):
    hashes = [scan.frame_hashes for scan in octcadx.Study(released).scans.all()]
    change_study(released, "DELETE FROM prints; UPDATE scans SET frame_prints = NULL")
    study = octcadx.Study(released)
    assert octcadx.find_duplicates(study) == []
    assert [scan.frame_hashes for scan in study.scans.all()] == hashes


@pytest.mark.parametrize("old_format", [1, 2, 3])
def test_a_study_of_an_unreleased_format_is_refused_and_left_untouched(released, old_format):
    change_study(released, f"PRAGMA user_version = {old_format}")
    released.chmod(0o700)  # opening a study would restrict its files to match
    before = files_in(released)
    for attempt in (octcadx.Study, octcadx.restore_study):
        with pytest.raises(octcadx.UserError, match=r"made before octcadx 0\.1\.0"):
            attempt(released)
    assert files_in(released) == before


def test_a_backup_of_an_unreleased_format_is_not_restored(released):
    (released / "backups").mkdir()
    change_study(released, "PRAGMA user_version = 3")
    (released / "study.octcadx").rename(
        released / "backups" / "study 2027-01-05 10.00.00.000000 UTC.sqlite"
    )
    before = files_in(released)
    with pytest.raises(octcadx.UserError, match=r"made before octcadx 0\.1\.0"):
        octcadx.restore_study(released)
    assert files_in(released) == before


def test_a_card_of_an_unreleased_format_clears_no_one_and_keeps_signed_exams(released):
    change_card(released, format=3)
    study = octcadx.Study(released)
    with pytest.raises(octcadx.UserError, match=r"from before 0\.1\.0"):
        study.models.get().read_weights()
    found = results(study)
    assert found["P1"] == ("signed", "low-risk")
    assert found["P2"][1] != "low-risk"
