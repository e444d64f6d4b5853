"""What people entered survives damage to the study, and whatever does not is listed."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import octcadx
from octcadx import Study, UserError
from octcadx.cli import app
from octcadx.imaging.grid import PatchWindow
from octcadx.study.history import ActionKind
from octcadx.study.recovery import backups, mirroring
from support import command, damage, device_name, no_room, on_linux, write_scan

STORED = Path(__file__).with_name("stored")
A_YEAR = 366 * 86_400
A_YEAR_AHEAD = f"""
import datetime, sys, time
now = time.time
time.time = lambda: now() + {A_YEAR}
class Ahead(datetime.datetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(time.time(), tz)
import numpy, pydantic, octcadx.scans.files
datetime.datetime = Ahead
import octcadx
study = octcadx.Study(sys.argv[1])
for _ in range(4):
    octcadx.watch(study, sys.argv[2])
    octcadx.back_up(study)
"""


def examine(study, patient):
    """Import a new scan, give it a verdict, and return its exam."""
    file = write_scan(study.folder.parent / device_name(patient), len(study.scans.all()))
    scan = study.scans.get(octcadx.import_scans(study, file).scans[0])
    octcadx.overrule(study, scan.exam, "high-risk", "by eye", scan.id)
    return scan.exam


def sign(study, patient):
    octcadx.sign(study, examine(study, patient), "Dr Li", "Biopsy.")


def signed(study):
    return sorted(line.patient for line in octcadx.worklist(study, state="signed").lines)


def label(study, left, answer="CC"):
    study.labels.assign(1, [PatchWindow(0, 0, left, 9, 9)], answer)


def labelled(study):
    return [one.window.left for one in study.labels.all()]


def contents(study):
    """Every row, read with plain SQLite, except for the rows that a restore itself changes."""
    octcadx.worklist(study)
    with closing(sqlite3.connect(study.database.file)) as sql:
        own = re.compile(r"INSERT INTO \"(journal_position\"|history\".*'restore')")
        return [line for line in sql.iterdump() if not own.match(line)]


def damage_and_restore(study, how="deleted"):
    damage(study.database.file, how)
    return octcadx.restore_study(study.folder)


def journal_of(study):
    (file,) = study.folder.glob("backups/journal*")
    return file


@pytest.fixture
def scanned(study):
    examine(study, "P0")
    return study


@pytest.fixture
def disk(scanned, tmp_path):
    """The second disk of `scanned`."""
    (folder := tmp_path / "disk").mkdir()
    assert octcadx.set_second_disk(scanned, folder).failures == []
    return folder


@pytest.mark.slow
def test_a_clock_that_was_once_a_year_ahead_costs_no_signature(study, tmp_path):
    (tmp_path / "device").mkdir()
    script = [sys.executable, "-c", A_YEAR_AHEAD, study.folder, tmp_path / "device"]
    subprocess.run(script, check=True)
    assert study.database.rows("SELECT min(time) FROM history")[0][0][:4] > str(date.today().year)
    for file in study.folder.glob("backups/*"):
        os.utime(file, (time.time() + A_YEAR,) * 2)
    for n in range(5):
        sign(study, f"P{n}")
        backups.back_up_changed()
    journal_of(study).unlink()  # so that the backups' order alone decides
    damage_and_restore(study)
    assert signed(study) == ["P0", "P1", "P2", "P3", "P4"]


@pytest.mark.slow
def test_a_signature_in_a_study_of_100_mb_survives_its_total_loss(scanned):
    with closing(sqlite3.connect(scanned.database.file)) as sql, sql:
        sql.execute("CREATE TABLE ballast AS SELECT zeroblob(100000000)")
    octcadx.back_up(scanned)
    made = backups.backups_of(scanned.database.file)
    sign(scanned, "P1")
    backups.back_up_changed()
    assert backups.backups_of(scanned.database.file) == made
    scanned.database.file.unlink()
    restored = octcadx.restore_study(scanned.folder)
    assert (signed(scanned), restored.lost, restored.notes) == (["P1"], [], [])
    shutil.rmtree(scanned.folder)


def test_a_model_and_its_results_come_back_but_predictions_are_not_in_the_journal(trained):
    octcadx.back_up(trained)
    scan = trained.scans.get(1)
    (before,) = octcadx.score(trained, scan.path)
    lines = octcadx.worklist(trained).lines
    assert damage_and_restore(trained).lost == []
    assert trained.database.rows("SELECT count(*) FROM predictions") == [(0,)]
    assert trained.database.rows("SELECT min(stale) FROM exams") == [(1,)]
    assert octcadx.worklist(trained).lines == lines
    assert str(octcadx.score(trained, scan.path)[0].risk) == str(before.risk)


def test_older_backups_thin_out_by_the_number_of_changes(tmp_path):
    for number in (*range(0, 23_400, 130), 23_410, 23_420, 23_430):
        (tmp_path / f"study {number:010}.sqlite").touch()
        (tmp_path / f"journal {number + 1:010}.log").touch()
        backups.prune(tmp_path)
    kept = [backups.number_of(one) for one in backups.backups_in(tmp_path)]
    assert kept == [23_430, 23_420, 23_410, 23_270, 22_880, 19_890]
    assert min(tmp_path.glob("journal*")).name == "journal 0000019761.log"


@pytest.mark.slow
def test_writers_at_once_fill_one_journal_and_make_a_backup_due(scanned):
    def work(first):
        for left in range(first, 210, 3):
            label(Study(scanned.folder), left)

    with ThreadPoolExecutor(3) as writers:
        list(writers.map(work, range(3)))
    *newer, oldest = backups.backups_of(scanned.database.file)
    assert newer and backups.number_of(oldest) == 0
    for backup in newer:
        damage(backup, "one page")
    assert damage_and_restore(scanned).lost == []
    assert labelled(scanned) == list(range(210))


def test_a_released_study_restores_by_its_history_and_says_what_it_lacks(tmp_path):
    file = tmp_path / "study.octcadx"
    (tmp_path / "backups").mkdir()
    with closing(sqlite3.connect(file)) as sql:
        sql.executescript((STORED / "format-4.sql").read_text("utf-8"))
        for year, author in ((2099, "Ann"), (2027, "Bea")):
            shutil.copy(file, tmp_path / f"backups/study {year}-01-05 10.00.00.000000 UTC.sqlite")
            row = "2027-01-05T10:00:00.000+00:00", author, "sign", '{"exam": 2}'
            sql.execute("INSERT INTO history VALUES (NULL, ?, ?, ?, ?)", row)
            sql.commit()
    damage(file, "one page")
    restored = octcadx.restore_study(tmp_path)
    # The study was made without its scans' and model's files.
    (action,) = (line for line in restored.lost if not re.search("the scan|the model", line))
    assert re.fullmatch(r"Not restored: signature in the exam of P1 .* by Bea .*", action)
    assert "journal is missing" in restored.notes[0]
    assert Study(tmp_path).database.rows("SELECT 1 FROM history WHERE author = 'Ann'")


def test_the_journal_leads_through_a_migration(tmp_path):
    with closing(sqlite3.connect(tmp_path / "study.octcadx")) as sql:
        sql.executescript((STORED / "format-4.sql").read_text("utf-8"))
    label(study := Study(tmp_path), 77)
    before = contents(study)
    assert damage_and_restore(study).notes == []
    assert contents(study) == before


@pytest.fixture
def broken_journal(scanned):
    """Damages `scanned` and one entry of its journal, which two labels and a signature follow."""
    exam = examine(scanned, "P1")
    label(scanned, 1, "HSIL")
    label(scanned, 2)
    label(scanned, 3)
    octcadx.sign(scanned, exam, "Dr Li", "Biopsy.")
    journal = journal_of(scanned)
    journal.write_bytes(journal.read_bytes().replace(b'"HSIL"', b'"HSIM"', 1))
    damage(scanned.database.file, "overwritten")


def test_the_work_after_a_damaged_entry_is_listed_as_lost(scanned, broken_journal):
    done = CliRunner().invoke(app, ["restore", str(scanned.folder)])
    assert (done.exit_code, "some work is lost" in done.stdout) == (1, True)
    for words in ("labelling (2 times)", "signature in the exam of P1", "cannot be read"):
        assert words in done.stderr
    assert (labelled(scanned), signed(scanned)) == ([], [])


def test_a_second_restore_after_a_damaged_entry_loses_nothing(scanned, broken_journal):
    octcadx.restore_study(scanned.folder)
    label(scanned, 4)
    damage(backups.backups_of(scanned.database.file)[0], "cut")
    again = damage_and_restore(scanned)
    assert (labelled(scanned), signed(scanned), again.lost, again.notes) == ([4], [], [], [])


def test_a_torn_last_entry_is_reported_and_corrupts_no_later_one(scanned):
    label(scanned, 1)
    with journal_of(scanned).open("ab") as journal:
        journal.write(b'{"actions":[[9,')
    copy = Study(shutil.copytree(scanned.folder, scanned.folder.with_name("copy")))
    assert ("cannot be read" in damage_and_restore(copy).notes[0], labelled(copy)) == (True, [1])
    label(scanned, 2)
    assert (damage_and_restore(scanned).notes, labelled(scanned)) == ([], [1, 2])


@pytest.mark.parametrize(("steps_back", "backed_up"), [(1, False), (1, True), (3, True)])
def test_entries_that_the_study_went_on_without_are_not_brought_back(
    scanned, steps_back, backed_up
):
    """As after a kill between the journal and the commit, or with a copy put back by hand."""
    earlier = scanned.database.file.read_bytes()
    for left in range(steps_back):
        label(scanned, left)
    if backed_up:
        backups.back_up_changed()
    scanned.database.file.write_bytes(earlier)
    label(scanned, 50)
    assert (damage_and_restore(scanned).lost, labelled(scanned)) == ([], [50])


def test_a_commit_that_fails_is_not_brought_back(scanned):
    with pytest.raises(sqlite3.IntegrityError), scanned.database.transaction() as sql:
        sql.execute("PRAGMA defer_foreign_keys = ON")
        scanned.database.record(sql, ActionKind.LABEL)
        sql.execute("INSERT INTO locations (scan, path) VALUES (99, 'nowhere')")
    restored = damage_and_restore(scanned)
    assert (restored.lost, restored.notes) == ([], [])


@on_linux
def test_an_action_that_the_journal_has_no_room_for_is_refused(scanned):
    with scanned.database.transaction() as sql:  # which makes the journal the larger file
        sql.execute("UPDATE settings SET json = json WHERE ? != ''", ("x" * 600_000,))
    with no_room(journal_of(scanned).stat().st_size + 50), pytest.raises(OSError, match="journal"):
        label(scanned, 1)
    label(scanned, 2)
    assert labelled(scanned) == [2]
    assert (damage_and_restore(scanned).notes, labelled(scanned)) == ([], [2])


def test_an_anonymous_export_has_no_journal(scanned, tmp_path):
    octcadx.export_anonymous(scanned, tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"scans", "study.octcadx"}


def test_a_second_disk_gives_the_whole_study_back(trained, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    octcadx.import_scans(trained, first := write_scan(trained.folder / "kept/a/1.tif", 1))
    assert "own disk" in command("backup", trained.folder, "--to", disk).stderr
    later = write_scan(trained.folder / "kept/b/2.tif", 2)
    command("import", trained.folder, later, fork=False)  # it updates the second disk as it exits
    digests = [octcadx.read_volume(file).digest for file in (first, later)]
    weights, labels = trained.models.get().weights.read_bytes(), trained.labels.all()
    shutil.rmtree(trained.folder)
    done = CliRunner().invoke(app, ["restore", str(tmp_path / "new"), "--from", str(disk)])
    assert done.exit_code == 0
    back = Study(tmp_path / "new")
    assert (back.models.get().weights.read_bytes(), back.labels.all()) == (weights, labels)
    assert [back.scans.read(back.scans.with_digest(one)).digest for one in digests] == digests
    assert octcadx.back_up(back).second_disk.parent == disk


def test_a_model_and_a_scan_that_neither_disk_has_are_listed_as_lost(trained, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    octcadx.import_scans(trained, write_scan(trained.folder / "kept/b/2.tif", 2))
    octcadx.set_second_disk(trained, disk)
    mirroring.finish()
    for folder in (trained.folder, *disk.iterdir()):
        shutil.rmtree(folder / "models")
        shutil.rmtree(folder / "kept/b")
    model, scan = damage_and_restore(trained).lost
    assert ("model 'first'" in model, "2.tif" in scan) == (True, True)


@pytest.mark.slow
def test_an_absent_second_disk_is_reported_blocks_nothing_and_catches_up(scanned, disk, tmp_path):
    away = disk.rename(tmp_path / "unplugged")
    disk.mkdir()  # like an empty mount point
    kept = write_scan(scanned.folder / "kept/a/1.tif", 9)
    assert "not connected" in command("import", scanned.folder, kept).stderr
    assert CliRunner().invoke(app, ["backup", str(scanned.folder)]).exit_code == 1
    disk.rmdir()
    away.rename(disk)
    sign(scanned, "P1")
    mirroring.finish()
    for name in ("backups", "kept"):
        shutil.rmtree(scanned.folder / name)
    assert damage_and_restore(scanned).lost == []
    assert (signed(scanned), kept.exists()) == (["P1"], True)


def test_a_restore_that_needs_the_second_disk_asks_for_it(scanned, disk, tmp_path):
    sign(scanned, "P1")
    mirroring.finish()
    shutil.rmtree(scanned.folder / "backups")
    away = disk.rename(tmp_path / "unplugged")
    with pytest.raises(UserError, match="Connect its second disk"):
        damage_and_restore(scanned)
    away.rename(disk)
    with pytest.raises(UserError, match="Restore"):
        Study(scanned.folder)
    assert octcadx.restore_study(scanned.folder).lost == []
    assert signed(scanned) == ["P1"]


@pytest.fixture
def copy(scanned, disk, tmp_path):
    """A copy of `scanned`. Each of the two has since been given a label of its own."""
    copy = Study(shutil.copytree(scanned.folder, tmp_path / "copy"))
    label(copy, 1)
    assert "another copy" in octcadx.back_up(copy).failures[0]
    label(scanned, 3)
    assert octcadx.back_up(scanned).failures == []
    mirroring.finish()
    return copy


def test_a_trial_restore_leaves_the_second_disk_to_the_original(scanned, disk, tmp_path):
    octcadx.restore_study(tmp_path / "trial", disk)
    label(Study(tmp_path / "trial"), 2)
    label(scanned, 3)
    assert octcadx.back_up(scanned).failures == []
    mirroring.finish()
    shutil.rmtree(scanned.folder / "backups")
    assert (damage_and_restore(scanned).lost, labelled(scanned)) == ([], [3])


def test_a_moved_study_keeps_its_second_disk_from_a_copy(scanned, copy, tmp_path):
    moved = Study(scanned.folder.rename(tmp_path / "moved"))
    assert "another copy" in octcadx.back_up(copy).failures[0]
    assert octcadx.back_up(moved).failures == []
    shutil.rmtree(moved.folder / "backups")
    assert (damage_and_restore(moved).lost, labelled(moved)) == ([], [3])


def test_a_copy_is_never_restored_from_the_originals_second_disk(copy, disk):
    assert (damage_and_restore(copy).lost, labelled(copy)) == ([], [1])
    copy.database.file.unlink()
    with pytest.raises(UserError, match="another study"):
        octcadx.restore_study(copy.folder, disk)


@pytest.mark.parametrize(("where", "words"), [("study/kept", "inside"), ("nowhere", "no such")])
def test_a_folder_that_is_no_second_disk_is_refused(study, tmp_path, where, words):
    (study.folder / "kept").mkdir()
    with pytest.raises(UserError, match=words):
        octcadx.set_second_disk(study, tmp_path / where)


def fail_midway(study, _):
    with suppress(KeyError), study.database.transaction() as sql:
        study.database.record(sql, ActionKind.LABEL)
        raise KeyError


ACTIONS = {
    "label": label,
    "undo": lambda study, _: study.labels.undo(),
    "paint": lambda study, n: study.masks.assign(1, {0: np.full((24, 32), n % 2, np.uint8)}),
    "sign": lambda study, n: sign(study, f"P{n}"),
    "correct": lambda study, n: study.scans.correct(1, f"Q{n % 2}", n % 12 + 1),
    "biopsy": lambda study, n: octcadx.enter_pathology(study, study.scans.get(1).exam, 1, "HSIL"),
    "fail": fail_midway,
    "back up": lambda study, _: octcadx.back_up(study),
    "damage_and_restore the backups": lambda study, n: (
        shutil.rmtree(study.folder / "backups"),
        label(study, n),
    ),
}


@pytest.mark.slow
@settings(max_examples=12)
@given(st.lists(st.lists(st.sampled_from(sorted(ACTIONS)), max_size=5), min_size=2, max_size=2))
def test_after_any_work_and_any_damage_every_row_is_back(rounds):
    with TemporaryDirectory() as folder:
        examine(study := Study.create(Path(folder) / "study"), "P0")
        for turn, (names, how) in enumerate(zip(rounds, ("one page", "deleted"), strict=True)):
            for n, name in enumerate(names, 1 + 10 * turn):
                ACTIONS[name](study, n)
            before, restored = contents(study), damage_and_restore(study, how)
            assert (restored.lost, restored.notes) == ([], [])
            assert contents(study) == before
