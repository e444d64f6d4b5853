"""What an earlier format stored opens whole. `stored/` holds that format's own output."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import timm
import torch
from safetensors.torch import save_file

import octcadx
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
    # Weights are too large to keep, so these only have that format's names and shapes.
    encoder = timm.create_model("resnet18", in_chans=1, num_classes=0).state_dict()
    head = {"head.weight": torch.zeros(2, 512), "head.bias": torch.tensor([1.0, 9.0]).log()}
    save_file(
        {f"encoder.{k}": v for k, v in encoder.items()} | head, folder / "weights.safetensors"
    )

    study = octcadx.Study(tmp_path)
    assert [label.answer for label in study.labels.all()] == ["MI", "CC", "MI", "CC"]
    assert [(run.name, run.state) for run in study.runs.all()] == [("first", "finished")]
    ramp = np.tile(np.arange(64, dtype=np.uint8)[:, None], (1, 1, 64))
    (result,) = octcadx.score(study, write_scan(tmp_path / "ramp.tif", pixels=ramp))
    assert np.allclose(result.risk, 0.9)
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
