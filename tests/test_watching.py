"""Files that arrive in the device's folder, as slowly and oddly as they really do."""

import os
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image

import octcadx
from dicom_files import write_dicom
from octcadx.clinic import folder_watcher, scan_copies
from octcadx.clinic.folder_watcher import PATIENCE_SECONDS
from octcadx.clinic.worklist import alerts
from support import command, device_name, no_room, noise, on_linux, pdf_pages, write_scan

A_MOMENT = 3
"""Seconds: long enough for a finished file to be imported, but not an unfinished one."""


class Poller:
    """Polls an intake on a simulated timer, which moves on by a second whenever it is idle."""

    def __init__(self, study):
        self.seconds = 0
        self._intake = octcadx.Intake(study, timer=lambda: self.seconds)

    def run(self, seconds=A_MOMENT):
        """Returns the scans that arrived in that time, and the error messages."""
        arrived, errors, end = [], [], self.seconds + seconds
        while self.seconds < end:
            self.last = last = self._intake.stint(backlog=False)
            arrived += last.arrived
            errors += [*last.refused, *last.errors, *filter(None, [last.folder_error])]
            self.seconds += not last.busy
        return arrived, errors


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "export").mkdir()
    return tmp_path / "export"


@pytest.fixture
def poller(study, folder):
    octcadx.watch(study, folder)
    return Poller(study)


def frames_in_exams(study):
    return [scan.frames for scan in study.scans.all() if scan.exam]


def test_a_file_is_read_only_once_it_has_been_unchanged_for_a_second(folder, poller):
    write_scan(folder / device_name("P"))
    assert (poller.run(1), poller.last.writing) == (([], []), 1)
    assert (poller.run(1), poller.last.writing) == (([1], []), 0)


def test_a_truncated_file_is_waited_for_and_reported_only_if_it_stays_so(
    study, folder, poller, tmp_path
):
    whole = write_scan(tmp_path / "whole.tif", 0, (4, 99, 99)).read_bytes()
    file = folder / device_name("P")
    file.write_bytes(whole[:20_000])
    assert poller.run(PATIENCE_SECONDS) == ([], [])
    assert (poller.last.writing, study.scans.all()) == (1, [])
    arrived, (error,) = poller.run(2 * PATIENCE_SECONDS)
    assert (arrived, file.name in error, poller.last.writing) == ([], True, 0)
    file.write_bytes(whole)
    assert poller.run() == ([1], [])
    assert frames_in_exams(study) == [4]


@pytest.mark.parametrize("first_of_the_day", [True, False])
def test_a_file_that_grows_by_whole_frames_ends_as_one_volume(
    study, folder, poller, first_of_the_day
):
    frames, file = noise(5, (4, 24, 32)), folder / device_name("P")
    if not first_of_the_day:
        write_scan(folder / device_name("O"), 0, frames.shape)
        poller.run()
    tifffile.imwrite(file, frames[:2], photometric="minisblack")
    poller.run()
    assert frames_in_exams(study) == ([2] if first_of_the_day else [4])
    tifffile.imwrite(file, frames, photometric="minisblack")
    poller.run()
    assert frames_in_exams(study) == ([4] if first_of_the_day else [4, 4])


def test_a_rescan_over_the_same_name_is_kept_beside_the_first_and_a_preview_is_not(
    study, folder, poller, scans_of
):
    file = write_scan(folder / "2027" / "01" / device_name("P", 7), 0)
    write_scan(file.with_suffix(".png"), 1)
    poller.run()
    ((row, reading),) = alerts(study)
    assert (row.patient, reading.clock, reading.finding.flaw.name) == ("P", 7, "NOISE")
    file.write_bytes(scans_of("MI")[0].read_bytes())
    poller.run()
    exam = octcadx.read_exam(study, row.exam).draft
    assert [reading.status for reading in exam.readings] == ["inadequate", "unscored"]
    assert (exam.assessment.sectors[7].scan, alerts(study)) == (2, [])
    assert Poller(study).run() == ([], [])  # nothing is read twice after a restart


def test_the_same_pixels_under_another_patient_are_reported(folder, poller):
    write_scan(folder / device_name("P"), 0)
    poller.run()
    write_scan(folder / device_name("Q"), 0)
    arrived, (error,) = poller.run()
    assert (arrived, "is identical to P's scan at 1 o'clock" in error) == ([], True)


def test_a_lost_folder_is_reported_and_its_scans_are_imported_when_it_is_back(folder, poller):
    folder.rename(away := folder.with_name("away"))
    _, (error,) = poller.run(1)
    assert folder.name in error
    write_scan(away / device_name("R"), 1)
    away.rename(folder)
    assert poller.run() == ([1], [])


def test_a_scan_past_a_limit_is_refused_without_a_wait(folder, poller):
    write_scan(folder / "thin.tif", shape=(1, 10, 1_200_000))
    _, (error,) = poller.run()
    assert "thin.tif" in error and "limit" in error
    assert poller.last.writing == 0  # so `watch --once` ends


@pytest.mark.slow
def test_the_command_asks_for_a_rescan(study, folder):
    write_scan(folder / device_name("P", 7), 0)
    output = command("watch", study.folder, folder, "--once").stdout
    assert "Scan again: P, 7 o'clock. No signal above the noise." in output


def test_a_lesion_outlives_its_file_and_raises_an_alert_though_the_exam_is_signed(
    trained, folder, tmp_path, scans_of
):
    octcadx.watch(trained, folder)
    benign, lesion = (octcadx.read_volume(scans_of(x)[0]).frames[::-1] for x in ("MI", "CC"))
    poller, file = Poller(trained), write_scan(folder / device_name("V", 3), pixels=benign)
    poller.run()
    octcadx.sign(trained, exam := octcadx.find_exam(trained, "V"), "Signer", "Clear.")
    write_scan(file, pixels=lesion)
    poller.run()
    file.unlink()
    ((row, late),) = alerts(trained)
    assert (row.result, row.state, late.status) == ("high-risk", "signed", "high-risk")
    assert (trained.scans.read(trained.scans.get(late.scan)).frames == lesion).all()
    octcadx.write_report(trained, exam, tmp_path / "report.pdf")
    assert "the result is now ▲ High-risk" in pdf_pages(tmp_path / "report.pdf")[0]


def write_frame(folder, number, pixels, kind):
    folder.mkdir(parents=True, exist_ok=True)
    if kind == "dcm":
        write_dicom(folder / f"{number}.dcm", pixels.astype("u2"), InstanceNumber=number)
    else:
        Image.fromarray(pixels).save(folder / f"frame{number}.{kind}")


def described(study):
    return sorted((x.patient, x.clock, x.frames, x.digest) for x in study.scans.all())


@pytest.mark.parametrize("kind", ["tif", "png", "dcm"])
def test_folders_of_frames_give_the_volumes_that_an_import_finds(device, tmp_path, kind):
    for clock in (1, 2):
        sector = device.folder / "day" / device_name("P", clock).removesuffix(".tiff")
        write_scan(sector.parent / f"{sector.name}.png", 9)  # its preview
        for number, frame in enumerate(noise(clock, (3, 24, 32)), 1):
            write_frame(sector, number, frame, kind)
            device.take()  # it is read after each frame, as if the device had paused
    imported = octcadx.Study.create(tmp_path / "imported")
    octcadx.import_scans(imported, device.folder)
    assert described(device.study) == described(imported)
    assert [one[:3] for one in described(imported)] == [("P", 1, 3), ("P", 2, 3)]
    assert [row.volumes for row in octcadx.worklist(device.study).lines] == [2]
    device.restart()
    assert device.take() == []
    shutil.rmtree(device.folder)
    assert [len(device.study.scans.read(x).frames) for x in device.study.scans.all()] == [3, 3]


def test_a_folder_whose_frames_have_the_name_is_that_patients(device):
    for n in range(3):
        write_scan(device.folder / "7" / f"P_circle_2.0x2.5_C07_S07_{n}.png", n)
    device.take()
    assert [one[:3] for one in described(device.study)] == [("P", 7, 3)]


@pytest.mark.slow
@pytest.mark.parametrize("pauses", [False, True])
def test_a_file_that_is_created_at_full_size_and_filled_later_is_one_scan(
    study, folder, poller, pauses
):
    pixels = noise(1, (4, 24, 32))
    written = np.zeros_like(pixels)
    for count in (0, 1000, 2500, pixels.size):
        written.flat[:count] = pixels.flat[:count]
        file = write_scan(folder / device_name("P"), pixels=written)
        # The size stays, and real time may not have moved on enough to change the file's own.
        os.utime(file, (1.7e9 + poller.seconds,) * 2)
        poller.run(PATIENCE_SECONDS + A_MOMENT if pauses else A_MOMENT)
    (scan,) = study.scans.all()
    assert (study.scans.read(scan).frames == pixels).all()
    assert [row.volumes for row in octcadx.worklist(study).lines] == [1]
    assert len(study.database.rows("SELECT 1 FROM scans")) == (3 if pauses else 1)


def test_a_replaced_scan_keeps_its_label_in_the_export_and_is_not_a_duplicate(device, tmp_path):
    study, pixels = device.study, noise(1, (4, 24, 32))
    file = write_scan(device.folder / device_name("P"), pixels=pixels[:2])
    (part,) = device.take()
    octcadx.import_scans(study, write_scan(tmp_path / "copy.tif", pixels=pixels[:2]))
    write_scan(file, pixels=pixels)
    (whole,) = device.take()
    assert [scan.id for scan in study.scans.all()] == [whole]
    # A window that still shows the incomplete scan can label it.
    grid = study.settings.grid(octcadx.read_volume(file))
    study.labels.assign(part, [grid.window(0, 0)], "HSIL")
    assert octcadx.export_labels(study, tmp_path / "labels.csv") == 1
    assert octcadx.find_duplicates(study) == []


def test_a_short_scan_that_is_deleted_while_it_is_waited_for_is_imported(device, monkeypatch):
    device.write(1, frames=4)
    device.deliver()
    monkeypatch.setattr(folder_watcher, "PATIENCE_SECONDS", 60)
    for frames in (2, 3):
        file = device.write(2, "high-risk", frames=frames)
        assert device.take() == []
    file.unlink()
    assert [(row.result, row.volumes) for row in device.deliver()] == [("high-risk", 2)]
    assert [len(device.study.scans.read(x).frames) for x in device.study.scans.all()] == [4, 3]
    assert len(list(device.study.folder.glob("kept/*"))) == 2


def test_every_scan_outlives_a_device_that_reuses_names_and_empties_its_folder(device):
    study, written = device.study, set()
    for day in ("2027-01-04", "2027-02-04"):
        for clock in (1, 2):
            file = device.write(clock, when=day)
            octcadx.score(study, file)  # which must not stand in for the watcher's copy
            written.add(file.read_bytes())
        device.deliver()
    shutil.rmtree(device.folder)
    assert {scan.path.read_bytes() for scan in study.scans.all()} == written


@on_linux
def test_a_scan_that_cannot_be_copied_is_reported_and_is_imported_once_there_is_room(
    study, folder, poller
):
    file = write_scan(folder / device_name("P"), 0, (4, 999, 999))
    with no_room(2_000_000):
        arrived, (error,) = poller.run()
    assert (arrived, study.scans.all(), "Do not delete this file" in error) == ([], [], True)
    assert [path for path in (study.folder / "kept").rglob("*") if path.is_file()] == []
    assert poller.run() == ([1], [])
    assert study.scans.get(1).path.read_bytes() == file.read_bytes()
    assert study.scans.get(1).path.is_relative_to(study.folder)


def test_low_disk_space_is_reported_while_scans_still_come_in(folder, poller, monkeypatch):
    free = shutil.disk_usage(folder).free
    monkeypatch.setattr(scan_copies, "LOW_SPACE_BYTES", free // 2)
    poller.run(1)
    assert poller.last.low_space is None
    monkeypatch.setattr(scan_copies, "LOW_SPACE_BYTES", free * 2)
    write_scan(folder / device_name("P"))
    assert poller.run() == ([1], [])
    assert "Free some space soon" in poller.last.low_space


def test_a_study_inside_the_watched_folder_does_not_import_its_own_copies(study, tmp_path):
    octcadx.watch(study, tmp_path)
    write_scan(tmp_path / device_name("P"))
    poller = Poller(study)
    assert [poller.run() for _ in range(2)] == [([1], []), ([], [])]
    assert len(study.database.rows("SELECT 1 FROM arrivals")) == 1
