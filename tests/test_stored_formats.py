"""What an earlier format stored opens whole. `stored/` holds that format's own output."""

import json
import lzma
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import octcadx
from octcadx.study.recovery.backups import backups_of
from planted import Device
from support import damage, device_name, write_scan

STORED = Path(__file__).with_name("stored")


def test_a_study_and_a_model_of_format_1_open_and_go_on(tmp_path):
    with closing(sqlite3.connect(tmp_path / "study.octcadx")) as sql:
        sql.executescript((STORED / "format-1.sql").read_text("utf-8"))
    for n in range(4):
        write_scan(tmp_path / f"{n}.png", n)
    folder = tmp_path / "models" / "1"
    folder.mkdir(parents=True)
    shutil.copy(STORED / "format-1-card.json", folder / "card.json")
    # That format's own, with all but four channels of each layer zeroed to make it small.
    packed = (STORED / "format-1-weights.safetensors.xz").read_bytes()
    (folder / "weights.safetensors").write_bytes(lzma.decompress(packed))

    study = octcadx.Study(tmp_path)
    assert [label.answer for label in study.labels.all()] == ["MI", "CC", "MI", "CC"]
    assert [(run.name, run.state) for run in study.runs.all()] == [("first", "finished")]
    rows, columns = np.mgrid[:64, :64]
    for period, risk_then in ((5, 0.918782), (17, 0.907164)):
        waves = (128 + 100 * np.sin(rows / period + columns / 40)).astype(np.uint8)
        (result,) = octcadx.score(study, write_scan(tmp_path / "waves.tif", pixels=waves))
        assert np.allclose(result.risk, risk_then, atol=1e-4)
    assert "Unlike" in result.reason  # it kept nothing of what its scans looked like
    assert study.models.get().card.seen.has_fitted(study.scans.get(1))
    study.masks.give(1, {0: np.ones((24, 32), np.uint8)})
    assert list(octcadx.Study(tmp_path).masks.of(1)) == [0]


def test_a_study_of_format_2_opens_with_its_scans_in_exams(tmp_path):
    with closing(sqlite3.connect(tmp_path / "study.octcadx")) as sql:
        sql.executescript((STORED / "format-2.sql").read_text("utf-8"))
    study = octcadx.Study(tmp_path)
    lines = {line.patient: line for line in octcadx.worklist(study).lines}
    assert {name: line.volumes for name, line in lines.items()} == {"P1": 2, "P2": 1, None: 1}
    (biopsy,) = octcadx.read_exam(study, lines["P1"].exam).biopsies
    assert (biopsy.clock, biopsy.diagnosis, study.scans.get(2).pathology) == (4, "HSIL", "HSIL")
    assert [(label.scan, label.answer) for label in study.labels.all()] == [(2, "HSIL")]
    assert study.masks.of(1)[0].all()


def test_a_study_of_format_3_opens_with_its_signed_exam_and_is_backed_up_first(tmp_path):
    with closing(sqlite3.connect(tmp_path / "study.octcadx")) as sql:
        sql.executescript((STORED / "format-3.sql").read_text("utf-8"))
    study = octcadx.Study(tmp_path)
    record = octcadx.read_exam(study, 1)
    assert (record.state, record.in_hand.conclusion) == ("signed", "a conclusion")
    assert [(one.clock, one.diagnosis) for one in record.biopsies] == [(4, "HSIL")]
    assert [(label.scan, label.answer) for label in study.labels.all()] == [(2, "HSIL")]
    with closing(sqlite3.connect(*backups_of(study.database.file))) as sql:
        assert sql.execute("PRAGMA user_version").fetchone() == (3,)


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


def test_a_study_of_format_4_opens_whole_and_its_watched_scans_are_copied(released, no_waiting):
    study = octcadx.Study(released)
    assert results(study) == {"P1": ("signed", "low-risk"), "P2": ("scored", "low-risk")}
    record = octcadx.read_exam(study, octcadx.find_exam(study, "P1"))
    assert (record.in_hand.conclusion, record.in_hand.signature.signer) == ("Clear.", "Signer")
    assert [(one.clock, one.diagnosis) for one in record.biopsies] == [(4, "MI")]
    assert [label.answer for label in study.labels.all()] == ["MI"]
    assert study.settings.name_patterns == octcadx.Settings().name_patterns

    assert len(Device(study, released.parent / "export").deliver()) == 2
    shutil.rmtree(released.parent / "export")
    assert len([study.scans.read(scan) for scan in study.scans.all()]) == 24
    octcadx.sign(study, octcadx.find_exam(study, "P2"), "Signer", "Clear too.")
    damage(study.database.file, "deleted")
    assert octcadx.restore_study(released).lost == []
    assert set(results(octcadx.Study(released)).values()) == {("signed", "low-risk")}


def test_an_unchecked_model_of_format_4_clears_no_one_whose_exam_is_unsigned(released):
    card = json.loads((file := released / "models" / "1" / "card.json").read_bytes())
    file.write_text(json.dumps(card | {"validation_labels": {}, "validation_accuracy": None}))
    study = octcadx.Study(released)
    assert results(study) == {"P1": ("signed", "low-risk"), "P2": ("scored", "review")}
