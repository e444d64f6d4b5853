"""Files that arrive in the device's folder, as slowly and oddly as they really do."""

import shutil
import time

import numpy as np
import pytest
import tifffile
from PIL import Image

import octcadx
from dicom_files import write_dicom
from octcadx.clinic import folder_watcher, kept_scans
from octcadx.clinic.worklist import alerts
from support import command, device_name, no_room, noise, on_linux, pdf_pages, write_scan


@pytest.fixture
def folder(study, tmp_path, monkeypatch):
    monkeypatch.setattr(folder_watcher, "STILL_SECONDS", 0.02)
    monkeypatch.setattr(folder_watcher, "PATIENCE_SECONDS", 1.0)
    (tmp_path / "export").mkdir()
    octcadx.watch(study, tmp_path / "export")
    return tmp_path / "export"


def settle(intake, until=lambda done: not (done.busy or done.writing)):
    """What arrived, and the faults."""
    arrived, faults = [], []
    for _ in range(500):
        done = intake.stint()
        arrived, faults = arrived + done.arrived, faults + done.refused + done.faults
        if until(done):
            return arrived, faults
        time.sleep(0.02)
    raise TimeoutError


def frames_in_exams(study):
    return [scan.frames for scan in study.scans.all() if scan.exam]


def test_a_file_that_is_cut_short_is_waited_for_and_named_only_if_it_stays_so(
    study, folder, tmp_path
):
    whole, intake = (
        write_scan(tmp_path / "whole.tif", 0, (4, 99, 99)).read_bytes(),
        octcadx.Intake(study),
    )
    file = folder / device_name("P")
    file.write_bytes(whole[:20_000])
    for _ in range(4):
        done = intake.stint()
        time.sleep(0.03)
    assert (done.writing, done.refused, study.scans.all()) == (1, [], [])
    arrived, (fault,) = settle(intake)
    assert (arrived, file.name in fault) == ([], True)
    file.write_bytes(whole)
    assert settle(intake) == ([1], [])
    assert frames_in_exams(study) == [4]


@pytest.mark.parametrize("first_of_the_day", [True, False])
def test_a_file_that_grows_by_whole_frames_ends_as_one_volume(study, folder, first_of_the_day):
    intake, frames, file = octcadx.Intake(study), noise(5, (4, 24, 32)), folder / device_name("P")
    if not first_of_the_day:
        write_scan(folder / device_name("O"), 0, frames.shape)
        settle(intake)
    tifffile.imwrite(file, frames[:2], photometric="minisblack")
    for _ in range(4):
        intake.stint()
        time.sleep(0.03)
    assert frames_in_exams(study) == ([2] if first_of_the_day else [4])
    tifffile.imwrite(file, frames, photometric="minisblack")
    settle(intake)
    assert frames_in_exams(study) == [4] * (2 - first_of_the_day)


def test_a_rescan_over_the_same_name_is_kept_beside_the_first_and_a_preview_is_not(
    study, folder, scans_of
):
    intake, file = octcadx.Intake(study), folder / "2027" / "01" / device_name("P", 7)
    write_scan(file, 0)
    write_scan(file.with_suffix(".png"), 1)
    settle(intake)
    ((line, wanted),) = alerts(study)
    assert (line.patient, wanted.clock, wanted.finding.flaw.name) == ("P", 7, "NOISE")
    file.write_bytes(scans_of("MI")[0].read_bytes())
    settle(intake)
    exam = octcadx.read_exam(study, line.exam).draft
    assert [reading.status for reading in exam.readings] == ["inadequate", "unscored"]
    assert (exam.assessment.sectors[7].scan, alerts(study)) == (2, [])
    assert settle(octcadx.Intake(study)) == ([], [])  # nothing is read twice


def test_the_same_pixels_under_another_patient_and_a_lost_folder_are_told(study, folder):
    intake = octcadx.Intake(study)
    write_scan(folder / device_name("P"), 0)
    settle(intake)
    write_scan(folder / device_name("Q"), 0)
    assert "the same pixels as P's scan at 1 o'clock" in settle(intake)[1][0]
    folder.rename(away := folder.with_name("away"))
    settle(intake, lambda done: done.folder_fault)
    write_scan(away / device_name("R"), 1)
    away.rename(folder)
    assert settle(intake, lambda done: done.arrived)[0] == [2]


def test_a_scan_past_a_limit_is_refused_without_a_wait(study, tmp_path, monkeypatch):
    monkeypatch.setattr(folder_watcher, "STILL_SECONDS", 0)
    write_scan(tmp_path / "export" / "thin.tif", shape=(1, 10, 1_200_000))
    watcher = folder_watcher.FolderWatcher(study)
    watcher.look(tmp_path / "export")
    with pytest.raises(octcadx.UserError, match=r"thin\.tif.*limit"):
        watcher.take(*watcher.ready())
    assert watcher.waiting == 0  # so `watch --once` ends


def test_the_command_asks_for_a_rescan(study, tmp_path):
    write_scan(tmp_path / "export" / device_name("P", 7), 0)
    said = command("watch", study.folder, tmp_path / "export", "--once").stdout
    assert "Scan again: P, 7 o'clock. No signal above the noise." in said


def test_a_lesion_outlives_its_file_and_is_told_though_the_exam_is_signed(
    trained, tmp_path, scans_of
):
    (folder := tmp_path / "export").mkdir()
    octcadx.watch(trained, folder)
    benign, lesion = (octcadx.read_volume(scans_of(x)[0]).frames[::-1] for x in ("MI", "CC"))
    intake, file = octcadx.Intake(trained), folder / device_name("V", 3)

    def arrive(pixels):
        write_scan(file, pixels=pixels)
        while (done := intake.stint(backlog=False)).busy or done.writing or done.arrived:
            time.sleep(0.05)

    arrive(benign)
    octcadx.sign(trained, exam := octcadx.find_exam(trained, "V"), "Signer", "Clear.")
    arrive(lesion)
    file.unlink()
    ((line, late),) = alerts(trained)
    assert (line.result, line.state, late.status) == ("high-risk", "signed", "high-risk")
    assert (trained.scans.read(trained.scans.get(late.scan)).frames == lesion).all()
    octcadx.write_report(trained, exam, tmp_path / "report.pdf")
    assert "now give ▲ High-risk" in pdf_pages(tmp_path / "report.pdf")[0]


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
    assert [line.volumes for line in octcadx.worklist(device.study).lines] == [2]
    device.restart()
    assert device.take() == []
    shutil.rmtree(device.folder)
    assert [len(device.study.scans.read(x).frames) for x in device.study.scans.all()] == [3, 3]


def test_a_folder_whose_frames_have_the_name_is_that_patients(device):
    for n in range(3):
        write_scan(device.folder / "7" / f"P_circle_2.0x2.5_C07_S07_{n}.png", n)
    device.take()
    assert [one[:3] for one in described(device.study)] == [("P", 7, 3)]


@pytest.mark.parametrize("pauses", [False, True])
def test_a_file_that_is_created_at_full_size_and_filled_later_is_one_scan(
    study, folder, monkeypatch, pauses
):
    monkeypatch.setattr(folder_watcher, "PATIENCE_SECONDS", 0 if pauses else 60)
    intake, pixels = octcadx.Intake(study), noise(1, (4, 24, 32))
    written = np.zeros_like(pixels)
    for count in (0, 1000, 2500, pixels.size):
        written.flat[:count] = pixels.flat[:count]
        write_scan(folder / device_name("P"), pixels=written)
        for _ in range(3):
            intake.stint()
            time.sleep(0.03)
    (scan,) = study.scans.all()
    assert (study.scans.read(scan).frames == pixels).all()
    assert [line.volumes for line in octcadx.worklist(study).lines] == [1]
    assert len(study.database.rows("SELECT 1 FROM scans")) == (3 if pauses else 1)


def test_a_short_scan_that_is_deleted_while_it_is_waited_for_is_imported(device, monkeypatch):
    device.write(1, frames=4)
    device.deliver()
    monkeypatch.setattr(folder_watcher, "PATIENCE_SECONDS", 60)
    for frames in (2, 3):
        file = device.write(2, "high-risk", frames=frames)
        assert device.take() == []
    file.unlink()
    assert [(line.result, line.volumes) for line in device.deliver()] == [("high-risk", 2)]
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
def test_a_scan_that_cannot_be_copied_is_told_and_is_imported_once_there_is_room(study, folder):
    intake, file = octcadx.Intake(study), write_scan(folder / device_name("P"), 0, (4, 999, 999))
    with no_room(2_000_000):
        arrived, (fault,) = settle(intake)
    assert (arrived, study.scans.all(), "Do not delete it" in fault) == ([], [], True)
    assert [path for path in (study.folder / "kept").rglob("*") if path.is_file()] == []
    settle(intake, lambda done: done.arrived)
    assert study.scans.get(1).path.read_bytes() == file.read_bytes()
    assert study.scans.get(1).path.is_relative_to(study.folder)


def test_low_disk_space_is_told_while_scans_still_come_in(study, folder, monkeypatch):
    free, intake = shutil.disk_usage(folder).free, octcadx.Intake(study)
    monkeypatch.setattr(kept_scans, "LOW_SPACE_BYTES", free // 2)
    assert intake.stint().low_space is None
    monkeypatch.setattr(kept_scans, "LOW_SPACE_BYTES", free * 2)
    write_scan(folder / device_name("P"))
    assert settle(intake)[0] == [1]
    assert "Make room soon" in intake.stint().low_space


def test_a_study_inside_the_watched_folder_does_not_import_its_own_copies(
    study, tmp_path, no_waiting
):
    octcadx.watch(study, tmp_path)
    write_scan(tmp_path / device_name("P"))
    intake = octcadx.Intake(study)
    assert [settle(intake) for _ in range(2)] == [([1], []), ([], [])]
    assert len(study.database.rows("SELECT 1 FROM arrivals")) == 1
