"""A day of 360 volumes arrives in the window's watched folder. It needs a screen, and 4 GB of disk.

`clinic_day.py STUDY` takes a study's active model, such as the demo's. All the files arrive at
once, which is harder than any real day. The window is timed beside itself when idle.
"""

import csv
import shutil
import statistics
import sys
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import napari
import psutil
from drawing import frame_step, time_to_draw, until
from qtpy.QtCore import Qt, QTimer
from qtpy.QtTest import QTest

import octcadx
from napari_octcadx.widgets.panel import Panel, panel_of
from sample_data import simulate

PATIENTS = 30


def clinic(source: Path, folder: Path) -> octcadx.Study:
    """A study with the source's model, whose watched folder holds the day's first patient."""
    study = octcadx.Study.create(folder / "clinic")
    octcadx.export_model(octcadx.Study(source), folder / "model.octmodel")
    study.models.activate(octcadx.import_model(study, folder / "model.octmodel").name)
    simulate(folder / "first", 1, seed=8, volumes=12)
    octcadx.watch(study, shutil.move(folder / "first" / "scans", folder / "export"))
    return study


def timings(viewer: napari.Viewer, panel: Panel) -> dict[str, float]:
    canvas, view = viewer.window._qt_viewer.canvas.native, panel.session.view

    def key(which: Qt.Key) -> float:
        return time_to_draw(viewer, lambda: QTest.keyClick(canvas, which), lambda: view.scan_id)

    return {
        "a frame step": frame_step(viewer),
        "J, to the next finding": key(Qt.Key.Key_J),
        "Page Down, to the next volume": key(Qt.Key.Key_PageDown),
    }


def main(source: Path, folder: Path) -> None:
    table = simulate(folder / "day", PATIENTS, seed=2027, volumes=12)
    study, viewer = clinic(source, folder), napari.Viewer()
    viewer.window.set_geometry(0, 0, 1366, 705)
    panel = panel_of(viewer)
    panel.session.open(study.folder)
    panel.window().activateWindow()
    until(lambda: panel.session.workspace)
    workspace, notifier = panel.session.workspace, panel.session.notifier
    until(lambda: any(row.state != "new" for row in workspace.worklist.listed.lines))
    workspace.exams.open(workspace.worklist.listed.lines[0].exam)
    until(lambda: workspace.view.result and not workspace.watcher.status.busy)
    before = timings(viewer, panel)

    worker_id = workspace.context.scorer.process.pid
    processes, memory = (psutil.Process(), psutil.Process(worker_id)), {}
    count = "SELECT count(*) - 12 FROM findings WHERE model"

    def note_memory() -> None:
        scored = study.database.rows(count)[0][0]
        memory[scored] = [process.memory_info().rss / 1e6 for process in processes]

    (clock := QTimer(interval=1000)).timeout.connect(note_memory)
    clock.start()
    started, busy = time.perf_counter(), []
    shutil.move(table.with_name("scans"), folder / "export" / "today")
    while max(memory, default=0) < 12 * PATIENTS - 100:
        busy.append(timings(viewer, panel))
    while (done := max(memory)) < 12 * PATIENTS:
        until(lambda done=done: max(memory) > done)
    seconds, after = time.perf_counter() - started, timings(viewer, panel)
    clock.stop()
    if notifier.text:
        sys.exit(notifier.text)
    panel.session.switch_to(None)
    viewer.close()

    print(f"{12 * PATIENTS} synthetic volumes in {seconds:.0f} s, with the window in constant use")
    for work in before:
        idle, ours = (before[work] + after[work]) / 2, statistics.median(b[work] for b in busy)
        print(f"{work}: {1000 * ours:.0f} ms, {ours / idle:.2f} of the idle window's")
    for first in range(0, 12 * PATIENTS, 90):
        window, worker = zip(
            *(m for n, m in memory.items() if first < n <= first + 90), strict=True
        )
        print(f"to volume {first + 90}: window {max(window):.0f} MB, worker {max(worker):.0f} MB")
    with table.open(encoding="utf-8") as lines:
        ill = {row["patient"] for row in csv.DictReader(lines) if row["label"] in ("HSIL", "CC")}
    day = octcadx.worklist(study, "M2027").lines
    print("by lesion and result:", dict(Counter((x.patient in ill, x.result) for x in day)))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
