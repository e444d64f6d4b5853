"""A full disk, a read-only folder, a damaged study, too little memory, and what the logs hold."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
import pytest

import octcadx
from octcadx import Study, UserError
from octcadx.errors import EXPECTED_ERRORS, StudyDamagedError, describe_error
from octcadx.imaging.grid import PatchWindow
from octcadx.jobs.client import ScoringWorker
from octcadx.jobs.protocol import WorkerFailure, decode_reply, encode
from octcadx.operations.run_queue import queue_run
from octcadx.operations.training_worker import TrainingWorker
from octcadx.study.recovery import backups
from octcadx.study.runs import RunCancelled
from support import command, damage, no_room, on_linux, write_scan

FIRST, SECOND = (PatchWindow(frame, 0, 0, 24, 32) for frame in range(2))
TINY = {"epochs": 1, "size": 64, "start": "random"}


def labelled_study(folder):
    study = Study.create(folder / "study")
    octcadx.import_scans(study, write_scan(folder / "scan.tif"))
    study.labels.assign(1, [FIRST], "CC")
    return study


def answers(study):
    return [label.answer for label in Study(study.folder).labels.all()]


def message_of(work):
    with pytest.raises(EXPECTED_ERRORS) as raised:
        work()
    return describe_error(raised.value)


@pytest.mark.slow
@on_linux
def test_a_full_disk_leaves_nothing_half_written_and_the_run_can_resume(stripes, tmp_path):
    octcadx.finetune(stripes, **TINY)
    before, table = answers(stripes), tmp_path / "labels.csv"
    with no_room(100):
        assert "full" in message_of(lambda: stripes.labels.assign(1, [FIRST], "EP"))
        assert "labels.csv" in message_of(lambda: octcadx.export_labels(stripes, table))
    with no_room(1_000_000):
        assert "disk is full" in message_of(lambda: octcadx.finetune(stripes, name="m", **TINY))
    assert (answers(stripes), len(stripes.models.all())) == (before, 1)
    assert [*tmp_path.rglob("*.draft"), *tmp_path.glob("labels*")] == []
    assert octcadx.resume(stripes, "m").read_weights()


@on_linux
def test_a_read_only_study_opens_and_says_why_it_takes_no_label():
    with TemporaryDirectory() as folder:  # pytest's own is closed to other users
        study = labelled_study(Path(folder))
        me, paths = os.geteuid(), [Path(folder), *Path(folder).rglob("*")]
        for path in paths:
            path.chmod(0o555)
        os.seteuid(me or 65534)  # root may write anywhere
        try:
            assert answers(study) == ["CC"]
            assert study.scans.read(study.scans.get(1))
            assert "read-only" in message_of(lambda: study.labels.assign(1, [SECOND], "MI"))
            assert "read-only" in message_of(lambda: Study.create(Path(folder) / "other"))
        finally:
            os.seteuid(me)
        for path in paths:
            path.chmod(0o755)
        study.labels.assign(1, [SECOND], "MI")
        assert answers(study) == ["CC", "MI"]


@pytest.mark.parametrize("how", ["overwritten", "cut", "emptied", "deleted", "one page"])
def test_a_damaged_study_is_restored_completely(tmp_path, how):
    study = labelled_study(tmp_path)
    with pytest.raises(UserError, match="not damaged"):
        octcadx.restore_study(study.folder)
    damage(study.database.file, how)
    with pytest.raises(UserError, match=r"damaged.*Restore"):
        answers(study)
    assert "Nothing was lost" in octcadx.restore_study(study.folder).summary
    assert answers(study) == ["CC"]
    assert len([*study.folder.glob("backups/damaged*/study.octcadx")]) == (how != "deleted")


@pytest.mark.slow
def test_a_commands_work_is_in_a_backup_when_it_ends(study, tmp_path):
    command("import", study.folder, write_scan(tmp_path / "scan.tif"))
    damage(study.database.file, "overwritten")
    assert "octcadx restore" in command("labels", study.folder, status=1).stderr
    command("restore", study.folder)
    assert len(study.scans.all()) == 1


def test_unnoticed_damage_replaces_no_good_backup(tmp_path):
    study = labelled_study(tmp_path)
    for answer in ("MI", "EP", "CY", "HSIL"):
        study.labels.assign(1, [SECOND], answer)
        backups.back_up_changed()
    kept = backups.backups_of(file := study.database.file)
    damage(file, "one page")
    octcadx.watch(study, tmp_path)  # which touches no damaged page
    with pytest.raises(UserError, match="damaged"):
        octcadx.back_up(study)
    assert backups.backups_of(file) == kept
    damage(kept[0], "cut")
    octcadx.restore_study(study.folder)
    assert answers(study) == ["CC", "HSIL"]
    assert study.database.rows("SELECT count(*) FROM watched") == [(1,)]


@pytest.mark.slow
def test_a_run_after_a_restore_inherits_nothing_from_a_forgotten_one(stripes):
    backups.back_up_changed()
    forgotten = octcadx.finetune(stripes, **TINY).weights.read_bytes()
    damage(stripes.database.file, "overwritten")
    for journal in stripes.folder.glob("backups/journal*"):
        journal.unlink()
    octcadx.restore_study(stripes.folder)
    stripes.labels.assign(1, [stripes.labels.of(1)[0].window], "EP")
    assert "EP" in octcadx.finetune(stripes, **TINY).card.classes
    (kept,) = stripes.folder.glob("backups/damaged*/models 1/weights.safetensors")
    assert kept.read_bytes() == forgotten


@pytest.mark.slow
def test_the_study_keeps_no_write_ahead_log_and_a_second_writer_waits_its_turn(tmp_path):
    study = labelled_study(tmp_path)
    script = (
        "import sys, octcadx; s = octcadx.Study(sys.argv[1]); print(flush=True); s.labels.undo()"
    )
    with closing(sqlite3.connect(study.database.file)) as sql:
        assert sql.execute("PRAGMA journal_mode").fetchone() == ("delete",)
        sql.execute("BEGIN IMMEDIATE")
        other = subprocess.Popen(
            [sys.executable, "-c", script, study.folder], stdout=subprocess.PIPE
        )
        other.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            other.wait(0.5)
    other.communicate()
    assert answers(study) == []


def test_a_model_from_a_later_version_is_refused_untouched(trained):
    card = trained.models.get().folder / "card.json"
    card.write_text(later := card.read_text("utf-8").replace('"format": ', '"format": 9'), "utf-8")
    with pytest.raises(UserError, match="later version"):
        octcadx.score(trained)
    assert card.read_text("utf-8") == later


def test_a_damaged_prediction_is_made_again(trained):
    path = trained.scans.get(1).path
    (first,) = octcadx.score(trained, path)
    trained.database.rows("UPDATE predictions SET arrays = x'00'")
    assert str(octcadx.score(trained, path)[0].risk) == str(first.risk)


@on_linux
def test_a_worker_that_runs_out_of_memory_says_so_and_the_next_try_works(trained):
    model, (one, other, *_) = trained.models.get(), trained.scans.all()
    with closing(ScoringWorker(trained)) as worker:
        worker.predict(model, one.path, one.digest)
        psutil.Process(worker.process.pid).rlimit(psutil.RLIMIT_AS, (1, psutil.RLIM_INFINITY))
        large = write_scan(trained.folder / "large.tif", shape=(60, 1000, 1200))
        with pytest.raises(UserError, match="memory"):
            worker.predict(model, large, "")
        assert worker.predict(model, other.path, other.digest)


@pytest.mark.slow
@pytest.mark.parametrize("when", ["before the worker starts", "while it runs"])
def test_a_damaged_study_raises_the_same_error_through_a_worker(tmp_path, when):
    study = labelled_study(tmp_path)
    with closing(ScoringWorker(study)) as worker:
        if when == "while it runs":
            worker.stint(None, False)
        damage(study.database.file, "overwritten")
        with pytest.raises(StudyDamagedError, match="Restore") as raised:
            worker.stint(None, False)
        assert raised.value.file == study.database.file
        octcadx.restore_study(study.folder)
        assert worker.stint(None, False).errors == []


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (UserError("病人 \udcff"), UserError),
        (RunCancelled(), RunCancelled),
        (FileNotFoundError(2, "No such file", "scan.tif"), UserError),
        (KeyError(1), UserError),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_workers_error_keeps_its_message_and_a_user_error_its_class(error, expected):
    received = decode_reply(encode(WorkerFailure.from_error(error)).encode()).to_error()
    assert (type(received), str(received)) == (expected, describe_error(error))


@pytest.mark.slow
def test_logs_hold_no_patients_name(patch_study, tmp_path, caplog):
    for n, label in enumerate(["MI", "CC"]):
        write_scan(tmp_path / "cut" / label / f"Zhang-{n}.tif", n, (1, 64, 64))
    octcadx.import_scans(patch_study, tmp_path / "cut")
    for scan in patch_study.scans.all():
        scan.path.write_bytes(scan.path.read_bytes()[:4] + b"\xff" * 99)
        assert "Zhang" in message_of(lambda scan=scan: octcadx.read_volume(scan.path))
    worker = TrainingWorker(patch_study, queue_run(patch_study, octcadx.FinetuneConfig(**TINY)))
    worker.process.wait()
    run = worker.poll()
    assert "Zhang" in run.message
    logs = [caplog.text, *(one.read_text("utf-8") for one in (run.log, run.folder / "worker.log"))]
    assert "UserError" in logs[-1]
    assert not any("Zhang" in log for log in logs)


@pytest.mark.parametrize("place", [b"Zhang", b'"high_risk"'])
def test_damage_to_an_index_or_the_settings_is_restored_too(study, tmp_path, place):
    octcadx.import_scans(study, write_scan(tmp_path / "scan.tif"))
    study.scans.correct(1, "Zhang", 3)
    backups.back_up_changed()
    whole = study.database.file.read_bytes()
    study.database.file.write_bytes(whole.replace(place.lower(), place.upper(), 1))
    octcadx.restore_study(study.folder)
    assert Study(study.folder).scans.get(1).patient == "Zhang"
