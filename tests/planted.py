"""A device and a model whose heat matrices are chosen by the test. Everything else is real."""

import os
from datetime import datetime
from itertools import count

import numpy as np

import octcadx
from octcadx.clinic.folder_watcher import FolderWatcher
from octcadx.diagnosis.prediction import Prediction
from octcadx.diagnosis.qualification import LesionCount
from octcadx.study.card import ModelCard
from octcadx.study.provenance import DataProvenance
from support import device_name, write_scan

CLASSES = octcadx.Settings().classes


def plant_model(study, **changes):
    """An active model that found all its validation lesions. It has no network."""
    card = {"classes": CLASSES, "high_risk": ("HSIL", "CC"), "backbone": "resnet18"}
    card |= {"input_size": 192, "crop_first": False, "recipe": "default", "epochs": 1, "seed": 0}
    card |= {"device": "cpu", "versions": {}, "synthetic": True, "seen": DataProvenance.empty()}
    card |= {"lesions": dict.fromkeys(("HSIL", "CC"), LesionCount(found=9, total=9))}
    config = octcadx.FinetuneConfig(name="planted")
    model = study.models.add_finished(config, ModelCard(**card | changes), {"none": np.zeros(1)})
    study.models.activate(model.name)
    return model


def plant(study, path, verdict):
    """Store a prediction of the active model that gives this scan that verdict."""
    volume = octcadx.read_volume(path)
    frames = len(volume.frames)
    risk = np.full((frames, 1), {"high-risk": 0.9, "review": 0.6}.get(verdict, 0.1))
    risk *= np.nan if verdict == "inadequate" else 1
    probabilities = np.stack([1 - risk, 0 * risk, 0 * risk, risk, 0 * risk], axis=-1).astype("f")
    planted = Prediction(probabilities, np.zeros((frames, 5, 1, 1), "f2"), np.zeros(frames, bool))
    study.models.store(study.models.get(), volume.digest, planted)


class Device:
    """Writes scans into a folder that the study watches."""

    def __init__(self, study, folder):
        self.study, self.folder, self._seeds = study, folder, count(1000)
        folder.mkdir(exist_ok=True)
        octcadx.watch(study, folder)
        self.restart()

    def restart(self):
        self._watcher = FolderWatcher(self.study)

    def write(self, clock, verdict="low-risk", when=None, under="", patient="P", frames=2, name=""):
        path = self.folder / under / (name or device_name(patient, clock))
        write_scan(path, next(self._seeds), (frames, 24, 32))
        if when:
            os.utime(path, (datetime.fromisoformat(when).timestamp(),) * 2)
        plant(self.study, path, verdict)
        return path

    def write_visit(self, verdicts=None, **options):
        for clock in range(1, 13):
            self.write(clock, (verdicts or {}).get(clock, "low-risk"), **options)

    def take(self):
        """Import what is there, and return the new scans."""
        self._watcher.poll(self.folder)
        return list(filter(None, map(self._watcher.import_file, self._watcher.ready())))

    def deliver(self):
        """Import and score what is there, and return the worklist."""
        self.take()
        assert (self._watcher.waiting, octcadx.score_exams(self.study)) == (0, [])
        return octcadx.worklist(self.study).lines


def drawn_frame(surface, bands=(), fading=150):
    """700 x 640 pixels of fading tissue, under bands of (first row, last row, level, speckle)."""
    depth = np.arange(700)[:, None] - np.broadcast_to(surface, 640)
    level = np.where(depth >= 0, 130 * np.exp(-depth.clip(0) / fading), 0) + 8
    spread = level / 4 + 2
    for first, last, grey, speckle in bands:
        level[first:last], spread[first:last] = grey, speckle
    return np.random.default_rng(0).normal(level, spread).clip(0, 255).astype(np.uint8)
