"""What an earlier format stored opens whole. `stored/` holds that format's own output."""

import lzma
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np

import octcadx
from octcadx.study.backups import backups_of
from support import write_scan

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
