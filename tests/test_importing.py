"""Scans, tables of scans and patch labels are imported whole, or refused with the cause."""

import shutil

import pytest

from octcadx import Study, UserError, import_patch_labels, import_scans, import_table
from octcadx.imaging.grid import PatchWindow
from octcadx.splits.training_set import training_set
from support import device_name, write_scan, write_table

HEADER = "path,patient,label,clock,site,split"
ROWS = ["scans/a.tif,007,HSIL,3,郑州,train", "scans/b.tif,7,MI,12,,test"]
CLEAN = "\n".join([HEADER, *ROWS])


@pytest.fixture(autouse=True)
def two_scans(tmp_path):
    return [
        write_scan(tmp_path / "scans" / name, seed) for seed, name in enumerate(["a.tif", "b.tif"])
    ]


def facts(study):
    return [(s.patient, s.pathology, s.clock, s.site, s.split) for s in study.scans.all()]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("\n", "\n\n,,,,,\n"),
        CLEAN.replace(HEADER, HEADER.upper()).replace("HSIL", "hsil").replace("test", "Test"),
        CLEAN.replace(",3,", ",C03,").replace(",12,,", ",12.0,NA,"),
        CLEAN.replace(",3,", ",3E+00,").replace("MI", "\uff2d\uff29"),
        "\ufeff" + CLEAN,
        "Our scans, March\n\n" + CLEAN,
    ],
)
def test_a_table_as_people_save_it_gives_the_clean_result(study, tmp_path, text):
    import_table(study, write_table(tmp_path, text))
    assert facts(study) == [("007", "HSIL", 3, "郑州", "train"), ("7", "MI", 12, None, "test")]
    assert study.labels.all() == []  # pathology is no patch's label


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("scans/b.tif,8,LSIL", "'LSIL' is not one of"),
        ("scans/b.tif,8,unsure", "not a diagnosis"),
        ("scans/b.tif,8,MI,13", "clock position '13'"),
        ("scans/b.tif,8,MI,1,,val", "split 'val'"),
        ("scans/b.tif,007,MI,1,,test", "cannot move to the other split"),
        ("scans/a.tif,8", "its patient is 8 here, but 007"),
        ("scans/a.tif,007,MI", "its label is MI here, but HSIL"),
        ("scans/b.tif,1.02E+11", "rounded"),
        ("scans/b.tif,8,MI,1,,test,more", "more cells"),
        ('scans/b.tif,"8,MI,1,,test\nscans/c.tif,9,MI,1,,test', "quotation mark"),
        (",8", "path is empty"),
    ],
)
def test_an_invalid_table_is_refused_whole_with_the_line_and_cause(study, tmp_path, row, cause):
    with pytest.raises(UserError, match=f"line 3.*{cause}"):
        import_table(study, write_table(tmp_path, HEADER, ROWS[0], row))
    assert facts(study) == []


def test_importing_again_adds_no_copy_takes_new_labels_and_erases_nothing(study, tmp_path):
    import_table(study, write_table(tmp_path, CLEAN))
    again = import_table(
        study, write_table(tmp_path, HEADER, "scans/a.tif,,CC", "scans/b.tif,#N/A,NaN,-")
    )
    assert again.added == 0
    assert facts(study) == [("007", "CC", 3, "郑州", "train"), ("7", "MI", 12, None, "test")]


def test_a_later_table_cannot_give_a_scan_a_second_patient(study, tmp_path):
    import_table(study, write_table(tmp_path, CLEAN))
    shutil.copy(tmp_path / "scans/a.tif", tmp_path / "copy.tif")
    with pytest.raises(UserError, match="007"):
        import_table(study, write_table(tmp_path, HEADER, "copy.tif,9"))


def test_a_table_corrects_what_a_name_said(study, tmp_path):
    scan = write_scan(tmp_path / device_name("P1", 4), 5)
    import_scans(study, [scan])
    assert facts(study) == [("P1", None, 4, None, "train")]
    import_table(study, write_table(tmp_path, HEADER, f"{scan.name},P2,,5,,test"))
    import_scans(study, [scan])
    assert facts(study) == [("P2", None, 5, None, "test")]


def test_an_unreadable_file_is_named_and_the_others_are_imported(study, tmp_path):
    (tmp_path / "scans" / "aa.tif").write_text("no image")
    result = import_scans(study, [tmp_path / "scans"])
    assert [scan.path.name for scan in study.scans.all()] == ["a.tif", "b.tif"]
    assert len(result.failures) == 1
    assert "aa.tif: cannot be read" in result.failures[0]


def test_numbered_images_are_one_volume_and_other_files_are_scans(study, tmp_path):
    for number in range(3):
        write_scan(tmp_path / "all" / "frames" / f"f{number}.png", 10 + number)
        write_scan(tmp_path / "all" / "stacks" / f"s{number}.tif", 20 + number)
        write_scan(tmp_path / "all" / "singles" / f"patient{number}.png", 30 + number)
    write_scan(tmp_path / "all" / "frames" / "preview.png", 40, (1, 9, 9))
    import_scans(study, [tmp_path / "all"])
    assert [scan.frames for scan in study.scans.all()] == [3, 1, 1, 1, 1, 2, 2, 2]


def test_two_formats_under_one_name_are_not_frames_of_one_volume(study, tmp_path):
    write_scan(tmp_path / "pair" / "scan.png", 1)
    write_scan(tmp_path / "pair" / "scan.tif", 2, (1, 24, 32))
    import_scans(study, tmp_path / "pair")
    assert [scan.frames for scan in study.scans.all()] == [1, 1]


def test_a_ready_cut_patch_takes_its_folders_class_but_not_over_a_correction(patch_study, tmp_path):
    for number, folder in enumerate(["cc", "cc", "other"]):
        write_scan(tmp_path / "cut" / folder / f"{number}.png", number)
    import_scans(patch_study, [tmp_path / "cut"])
    first, second = patch_study.labels.all()
    assert (first.answer, second.answer, first.window) == ("CC", "CC", PatchWindow(0, 0, 0, 24, 32))
    patch_study.labels.assign(first.scan, [first.window], "MI")
    import_scans(patch_study, [tmp_path / "cut"])
    assert [label.answer for label in patch_study.labels.all()] == ["MI", "CC"]


def test_patch_labels_land_on_their_windows_or_are_refused_whole(study, tmp_path):
    import_scans(study, [write_scan(tmp_path / "wide.tif", 9, (2, 30, 850))])
    header = "path,frame,patch,label"
    with pytest.raises(UserError, match=r"line 3.*patch '4' is not a number from 0 to 3"):
        import_patch_labels(
            study, write_table(tmp_path, header, "wide.tif,0,0,MI", "wide.tif,1,4,CC")
        )
    assert study.labels.all() == []
    import_patch_labels(study, write_table(tmp_path, header, "wide.tif,1,3,cc"))
    assert [(x.window, x.answer) for x in study.labels.all()] == [
        (PatchWindow(1, 0, 250, 30, 600), "CC")
    ]


def test_patch_labels_are_not_taken_for_pathology(study, tmp_path):
    with pytest.raises(UserError, match="one row for each patch"):
        import_table(study, write_table(tmp_path, "path,patient,frame,patch,label", "a,1,0,0,MI"))


def test_a_moved_scan_is_found_again_and_a_changed_one_is_refused(study, two_scans, tmp_path):
    import_scans(study, two_scans)
    moved, changed = study.scans.all()
    two_scans[0].rename(tmp_path / "renamed.tif")
    write_scan(two_scans[1], 99)
    with pytest.raises(UserError, match="has changed"):
        study.scans.read(changed)
    assert import_scans(study, [tmp_path / "renamed.tif"]).scans == [moved.id]
    assert study.scans.read(moved).digest == moved.digest


@pytest.mark.parametrize("stored", [None, "D:/Data/project/scans/a.tif"])
def test_a_study_that_is_copied_with_its_scans_finds_them_from_any_system(
    two_scans, tmp_path, tmp_path_factory, stored
):
    study = Study.create(tmp_path / "study")
    import_scans(study, [two_scans[0], write_scan(study.folder / "inside" / "c.tif", 3)])
    study.labels.assign(1, [PatchWindow(1, 0, 0, 24, 32)], "CC")
    if stored:
        study.database.rows("UPDATE locations SET path = ? WHERE scan = 1", stored)
    copy = shutil.copytree(tmp_path, tmp_path_factory.mktemp("elsewhere") / "project")
    write_scan(two_scans[0], 99)
    moved = Study(copy / "study")
    assert [moved.scans.read(s).digest for s in moved.scans.all()] == [
        scan.digest for scan in study.scans.all()
    ]
    assert all(scan.path.is_relative_to(copy) for scan in moved.scans.all())
    assert moved.labels.all() == study.labels.all() != []


def test_a_dash_is_part_of_an_id_unless_the_name_has_the_older_form(study, tmp_path):
    names = [f"A12-{n}_circle_2.0x2.5_C0{clock}_S03.tiff" for n in (1, 2) for clock in (1, 3)]
    names += [f"B2500002-{n}_circle_5.0x5.0_C01_S0001.tiff" for n in (1, 2)]
    import_scans(study, [write_scan(tmp_path / name, n) for n, name in enumerate(names)])
    assert [(scan.patient, scan.clock) for scan in study.scans.all()] == [
        *((f"A12-{n}", clock) for n in (1, 2) for clock in (1, 3)),
        *[("B2500002", None)] * 2,
    ]


@pytest.mark.parametrize(
    "given", [[""], ["Train", "test"], ["Train/MI", "Train/CC", "test/MI", "test/CC"]]
)
def test_the_split_of_train_and_test_folders_holds(patch_study, tmp_path, given):
    root = tmp_path / "test" / "far" / "above" / "data"
    for n in range(12):
        write_scan(root / ("Train", "test")[n % 2] / ("MI", "CC")[n // 6] / f"{n}.png", n)
    for part in given:
        import_scans(patch_study, root / part)
    used = training_set(patch_study).labelled
    assert sorted(int(scan.path.stem) for scan in used) == [0, 2, 4, 6, 8, 10]
    assert sum(scan.split == "test" for scan in patch_study.scans.all()) == 6


def test_whoever_is_in_both_folders_is_a_test_patient(study, tmp_path):
    for n, (split, patient) in enumerate([("train", "A"), ("train", "B"), ("test", "B")]):
        write_scan(tmp_path / "data" / split / device_name(patient, n + 1), n)
    for split in ("train", "test"):
        write_scan(tmp_path / "data" / split / "copy.tif", 9)
    result = import_scans(study, tmp_path / "data")
    assert [scan.patient for scan in study.scans.all() if scan.split == "train"] == ["A"]
    assert any("also in a test folder: 2" in note for note in result.notes)


def test_a_test_folder_that_was_imported_first_keeps_its_patients(study, tmp_path):
    for n, (split, patient) in enumerate((("test", "A"), ("train", "A"), ("train", "B"))):
        write_scan(tmp_path / "data" / split / "HSIL" / device_name(patient, n + 1), n)
    for split in ("test", "train"):
        import_scans(study, tmp_path / "data" / split)
    assert [scan.split for scan in study.scans.all()] == ["test", "test", "train"]
