"""Files that arrive in the device's folder, as slowly and oddly as they really do."""

import time

import pytest
import tifffile

import octcadx
from octcadx.clinic import watching
from octcadx.clinic.worklist import alerts
from support import command, device_name, noise, pdf_pages, write_scan


@pytest.fixture
def folder(study, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "STILL_SECONDS", 0.02)
    monkeypatch.setattr(watching, "PATIENCE_SECONDS", 1.0)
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
