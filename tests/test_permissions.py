"""Who may read a study's files and the pseudonym key."""

import os
import stat
import subprocess
import sys

import pytest

import octcadx
from octcadx import Study
from octcadx.files import write_new
from support import device_name, write_scan

with_modes = pytest.mark.skipif(sys.platform == "win32", reason="Windows has access lists")


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode) & 0o777


def folder_with(permissions, path):
    path.mkdir()
    path.chmod(permissions)
    return path


def work_in(folder, tmp_path):
    study = Study.create(folder)
    octcadx.import_scans(study, write_scan(tmp_path / device_name("P1")))
    write_new(folder / "kept" / "a" / "scan.tif", b"pixels")
    return study


@with_modes
@pytest.mark.parametrize(
    ("parent", "prepared", "folders", "files"),
    [
        (0o755, None, 0o700, 0o600),
        (0o1777, None, 0o700, 0o600),
        (0o2775, None, 0o770, 0o660),
        (0o755, 0o755, 0o700, 0o600),
        (0o755, 0o750, 0o750, 0o640),
        (0o755, 0o2770, 0o770, 0o660),
    ],
    ids=["at home", "in /tmp", "in a group's", "plain mkdir", "a group reads", "a group works"],
)
def test_a_study_is_open_only_to_its_owner_or_its_group(tmp_path, parent, prepared, folders, files):
    folder = folder_with(parent, tmp_path / "parent") / "study"
    study = work_in(folder_with(prepared, folder) if prepared else folder, tmp_path)
    mirror = octcadx.set_second_disk(study, folder_with(0o777, tmp_path / "disk")).second_disk
    study.database.file.write_bytes(b"damaged")
    octcadx.restore_study(folder)
    paths = [folder, *folder.rglob("*"), mirror, *mirror.glob("[sjk]*")]
    assert {(path.is_dir(), mode(path)) for path in paths} == {(True, folders), (False, files)}


@with_modes
def test_a_folder_in_use_keeps_its_permissions_and_closing_it_closes_the_study(tmp_path):
    (folder_with(0o755, folder := tmp_path / "study") / "notes.txt").touch()
    work_in(folder, tmp_path)
    assert (mode(folder), mode(folder / "study.octcadx")) == (0o755, 0o644)
    folder.chmod(0o750)
    Study(folder)
    ours = [folder / "study.octcadx", folder / "kept", *folder.glob("backups/*")]
    assert ({mode(path) for path in ours}, mode(folder / "notes.txt")) == ({0o640, 0o750}, 0o644)


def test_only_its_owner_may_read_the_key_even_in_a_shared_folder(tmp_path):
    study = work_in(tmp_path / "study", tmp_path)
    key = folder_with(0o2777, tmp_path / "shared") / "key.csv"
    assert octcadx.export_anonymous(study, tmp_path / "out", key).notes == []
    assert "P1" in key.read_text("utf-8")
    if sys.platform == "win32":
        rights = subprocess.run(["icacls", key], capture_output=True, check=True).stdout
        assert b"(I)" not in rights  # nothing is inherited
    else:
        assert mode(key) == 0o600
