"""200 real processes, each killed at a random moment of its work."""

import itertools
import random
import shutil
import time

import pytest

import octcadx
from octcadx.imaging.grid import PatchWindow
from octcadx.study.recovery.backups import backups_of
from processes import CONTEXT
from support import write_scan, write_table

TINY = {"epochs": 1, "size": 64, "start": "random"}


def label(folder, number, sender):
    labels = octcadx.Study(folder).labels
    sender.send("begun")
    for left in itertools.count(number * 10_000):
        labels.assign(1, [PatchWindow(frame, 0, left, 9, 9) for frame in range(2)], "CC")
        sender.send(left)


def import_tables(folder, number, sender):
    study = octcadx.Study(folder)
    for table in [None, *sorted(folder.parent.glob("*/table.csv"))]:
        sender.send(table and octcadx.import_table(study, table).added)


def train(folder, number, sender):
    def at(step):
        # Half of the kills are aimed at the end, when the model is written.
        if step.loss is not None and number % 2 and step.done == step.total:
            sender.send("storing")

    if not number % 2:
        sender.send("begun")
    octcadx.finetune(octcadx.Study(folder), at, **TINY)


@pytest.fixture(scope="module")
def kill():
    """A function that starts some work, kills it, and returns what the work had confirmed."""
    rng = random.Random(0)

    def run(work, folder, number, seconds):
        receiver, sender = CONTEXT.Pipe(duplex=False)
        process = CONTEXT.Process(target=work, args=(folder, number, sender))
        process.start()
        sender.close()
        receiver.recv()
        time.sleep(rng.uniform(0, seconds))
        process.kill()
        process.join()
        assert process.exitcode != 1
        confirmed = []
        with pytest.raises(EOFError):
            while True:
                confirmed.append(receiver.recv())
        assert octcadx.Study(folder).database.rows("PRAGMA integrity_check") == [("ok",)]
        return confirmed

    return run


@pytest.mark.slow
def test_every_confirmed_label_survives_and_a_gesture_is_whole(kill, study, tmp_path):
    octcadx.import_scans(study, write_scan(tmp_path / "scan.tif"))
    confirmed = set()
    for number in range(90):
        confirmed.update(kill(label, study.folder, number, 0.03))
        stored = [
            {x.window.left for x in study.labels.all() if x.window.frame == f} for f in (0, 1)
        ]
        assert confirmed <= stored[0] == stored[1]
    assert len(confirmed) > 20
    # A further label rules out a journal entry whose commit was cut short.
    study.labels.assign(1, [PatchWindow(0, 0, 0, 5, 5)], "MI")
    committed = study.labels.all()
    for backup in backups_of(study.database.file)[:-1]:  # so that all the journal is needed
        backup.unlink()
    study.database.file.unlink()
    assert octcadx.restore_study(study.folder).lost == []
    assert study.labels.all() == committed


@pytest.mark.slow
def test_an_import_is_there_whole_or_not_at_all(kill, study, tmp_path):
    for batch in range(12):
        names = [
            write_scan(tmp_path / f"{batch}" / f"{n}.tif", 9 * batch + n).name for n in range(5)
        ]
        rows = (f"{name},P{batch}-{name},MI" for name in names)
        write_table(tmp_path / f"{batch}", "path,patient,label", *rows)
    counts = set()
    for number in range(80):
        copy = shutil.copytree(study.folder, tmp_path / f"study {number}")
        confirmed = sum(kill(import_tables, copy, number, 0.08))
        scans = octcadx.Study(copy).scans.all()
        assert len(scans) in (confirmed, confirmed + 5)
        assert all(scan.patient and scan.pathology and scan.exam for scan in scans)
        counts.add(len(scans))
    assert len(counts) > 1


@pytest.mark.slow
def test_no_half_written_model_is_listed_and_training_goes_on(kill, stripes):
    labels = stripes.labels.all()
    for number in range(30):
        kill(train, stripes.folder, number, 0.06 if number % 2 else 0.4)
        for run in stripes.runs.all():
            run.start_marker.unlink(missing_ok=True)  # as if its minute to start had passed
        assert all(run.ended for run in stripes.runs.all())
        assert all(model.read_weights() for model in stripes.models.all())
    assert stripes.labels.all() == labels
    model = octcadx.finetune(stripes, **TINY)
    assert octcadx.score(stripes, model=model.name)[0].verdict
    assert not list((stripes.folder / "models").rglob("*.draft"))
