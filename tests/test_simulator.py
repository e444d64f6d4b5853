"""The simulator, checked from the files that it writes."""

import json
import re
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from scipy import ndimage, stats

import octcadx
from sample_data import CLASSES, simulate, write_sample
from sample_data.plan import Lesion, PatientTraits, Region, plan_patient, plan_sample
from sample_data.render import render
from sample_data.scanner import numbered_scanner
from support import rows_of

HIGH_RISK = {"HSIL", "CC"}
LEVEL = PatientTraits(gain=1.0, epithelium=250, stroma=180, surface_row=170, tilt=0.0, couplant=0.0)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def first_frame(**changes):
    return next(render(replace(plan_sample("MI", 0), **{"traits": LEVEL, **changes})))


def flatten(pixels):
    """Align the columns on the upper sheath line, found in the pixels, which lands on row 40."""
    smooth = ndimage.uniform_filter(pixels.astype(float), (3, 15))
    edge = ndimage.median_filter((smooth > 100).argmax(axis=0), 31)
    return np.take_along_axis(pixels, edge + np.arange(-38, 480)[:, None], axis=0).astype(float)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("cohort"), 5, 3, volumes=2, frames=5).parent


def test_scans_are_what_the_device_writes(cohort):
    rows = rows_of(cohort / "table.csv")
    assert len(rows) == 10
    assert list(rows[0]) == ["path", "patient", "label", "clock", "site"]
    assert {row["label"] for row in rows} == set(CLASSES)
    for row in rows:
        name = r"scans/(M\d{4}_\d{4}_P\d{7})_circle_2\.0x2\.5_C(\d\d)_S\d\d\.tiff"
        patient, clock = re.fullmatch(name, row["path"]).groups()
        assert (patient, int(clock)) == (row["patient"], int(row["clock"]))
        assert row["site"] == "synthetic"
        with tifffile.TiffFile(cohort / row["path"]) as tiff:
            page = tiff.pages[0]
            assert (len(tiff.pages), page.shape, page.dtype) == (5, (761, 1200), np.uint8)
            assert (page.compression.name, page.photometric.name) == ("NONE", "MINISBLACK")
            assert (page.resolutionunit.name, page.resolution) == ("CENTIMETER", (4000, 4000))
            description = json.loads(page.description)
            assert (description["synthetic"], description["axes"]) == (True, "ZYX")


def test_patch_labels_agree_with_masks_and_pixels(cohort):
    labels = {
        (row["path"], int(row["frame"]), int(row["patch"])): row["label"]
        for row in rows_of(cohort / "patches.csv")
    }
    assert len(labels) == 10 * 5 * 7
    for row in rows_of(cohort / "table.csv"):
        with np.load(cohort / "masks" / f"{Path(row['path']).stem}.npz") as archive:
            mask = archive["mask"]
        scan = tifffile.imread(cohort / row["path"])
        assert mask.shape == scan.shape
        assert mask.max() == {"CY": 2, "HSIL": 3, "CC": 4}.get(row["label"], 0)
        if row["label"] == "CY":
            assert scan[mask > 0].mean() < 50
        for frame, patch in np.ndindex(5, 7):
            window = np.s_[frame, :, 100 * patch : 100 * patch + 600]
            width = mask[window].any(axis=0).sum()
            label = labels[row["path"], frame, patch]
            if width >= 150:
                assert label == row["label"]
            elif label == "unusable":
                assert np.median(scan[window][280:380].mean(axis=0)) < 35
            elif width and row["label"] in HIGH_RISK:
                assert label == "unsure"
            else:
                assert label in {"MI", "EP"}


def test_lost_contact_is_dark_and_unusable():
    frame = first_frame(lost_contact=Region(range(1), -1200, 550))
    assert frame.patch_labels == ["unusable"] * 3 + ["MI"] * 4
    assert frame.pixels[230:400, :500].mean() < 17
    assert frame.pixels[230:400, 600:].mean() > 90


def test_a_lesion_out_of_contact_is_not_labelled():
    lesion = Lesion("CC", Region(range(1), 100, 700), 1.0)
    frame = first_frame(lesion=lesion, lost_contact=Region(range(1), -1200, 1300))
    assert frame.patch_labels == ["unusable"] * 7
    assert not frame.mask.any()


def test_background():
    background = first_frame().pixels[:90]
    assert background.mean() == pytest.approx(14, abs=1)
    assert background.std() == pytest.approx(17, abs=1)
    assert (background == 0).mean() == pytest.approx(1 / 3, abs=0.03)


def test_speckle():
    speckle = flatten(first_frame().pixels)[80:260]
    speckle -= speckle.mean(axis=1, keepdims=True)
    assert 35 < speckle.std() < 50
    assert 0.35 < np.corrcoef(speckle[:, 1:].ravel(), speckle[:, :-1].ravel())[0, 1] < 0.58
    assert 0.1 < np.corrcoef(speckle[1:].ravel(), speckle[:-1].ravel())[0, 1] < 0.26


def test_sheath_and_layers():
    profile = flatten(first_frame().pixels).mean(axis=1)
    upper, lower = profile[:47].argmax(), 47 + profile[47:60].argmax()
    assert lower - upper == pytest.approx(14, abs=1)
    assert 160 < profile[upper] < 210
    assert 160 < profile[lower] < 210
    tissue = profile[lower + 3 :]
    assert 120 < tissue[8:25].mean() < 135
    assert tissue[200:220].mean() == pytest.approx(93, abs=6)
    assert 10 + tissue[10:280].argmin() == pytest.approx(250, abs=20)  # The basement membrane.
    assert 60 < tissue[280:320].mean() < 85


def test_couplant_is_a_dim_band():
    pixels = first_frame(traits=replace(LEVEL, couplant=58)).pixels
    profile = pixels[:300, 580:620].mean(axis=1)
    assert 50 <= ((profile > 28) & (profile < 95)).sum() <= 65


def test_lesions_decay_faster_yet_leave_tissue_to_see():
    faint = replace(LEVEL, gain=0.78, epithelium=220)
    depths = {}
    for tissue in ("MI", "HSIL", "CC"):
        lesion = None if tissue == "MI" else Lesion(tissue, Region(range(1), -500, 1700), 1.0)
        flat = flatten(first_frame(traits=faint, lesion=lesion).pixels)
        depths[tissue] = (ndimage.uniform_filter(flat[58:], 15) > 40).sum(axis=0)
    assert depths["MI"].mean() > depths["HSIL"].mean() > depths["CC"].mean()
    assert np.percentile(depths["CC"], 10) >= 110


@pytest.mark.parametrize("tissue", CLASSES)
def test_samples_keep_their_anatomy_and_renew_their_speckle(tmp_path, tissue):
    scan = tifffile.imread(write_sample(tmp_path, tissue))
    assert scan.shape == (10, 761, 1200)
    pair = scan[3:5].astype(np.float32)
    anatomy = ndimage.uniform_filter(pair, (1, 11, 11))
    assert np.corrcoef(anatomy.reshape(2, -1))[0, 1] > 0.95
    assert abs(np.corrcoef((pair - anatomy).reshape(2, -1))[0, 1]) < 0.15


def test_bytes_depend_on_neither_threads_nor_cohort_size(tmp_path, monkeypatch):
    runs = {}
    for name, cores, patients in (("one", 1, 2), ("four", 4, 2), ("more", 4, 3)):
        monkeypatch.setattr("os.cpu_count", lambda cores=cores: cores)
        runs[name] = contents(simulate(tmp_path / name, patients, volumes=2, frames=1).parent)
    assert runs["one"] == runs["four"]
    for path, content in runs["one"].items():
        assert path == ".simulated" or runs["more"][path].startswith(content)


@seed(1)
@settings(max_examples=60, deadline=None, database=None)
@given(st.integers(0, 2**40), st.integers(0, 500), st.integers(1, 12), st.integers(1, 30))
def test_any_five_patients(cohort_seed, first, volumes, frames):
    patients = [plan_patient(cohort_seed, first + i, volumes, frames) for i in range(5)]
    assert {max((v.label for v in p), key=CLASSES.index) for p in patients} == set(CLASSES)
    assert patients[0][0].patient != plan_patient(cohort_seed + 1, first, 1, 1)[0].patient
    for patient in patients:
        assert all(step % 12 == 1 for step in np.diff([v.clock for v in patient]))
        risky = [v for v in patient if v.label in HIGH_RISK]
        assert not risky or not all(map(mostly_lost, risky))
        for volume in risky:
            span = volume.lesion.region.frames
            assert len(span) >= min(frames, 4)
            assert set(span) <= set(range(frames))


@pytest.mark.slow
@seed(2)
@settings(max_examples=8, deadline=None, database=None)
@given(st.integers(0, 10_000))
def test_a_high_risk_lesion_shows_in_each_of_its_frames(cohort_seed):
    volumes = (v for i in range(5) for v in plan_patient(cohort_seed, i, 3, 4))
    volume = next(v for v in volumes if v.label in HIGH_RISK and not mostly_lost(v))
    for frame in render(volume):
        assert 300 <= frame.mask.any(axis=0).sum() < 1100
        assert volume.label in frame.patch_labels


def mostly_lost(volume):
    lost = volume.lost_contact
    return lost is not None and min(lost.right, 1200) - max(lost.left, 0) > 600


@pytest.mark.slow
def test_frequencies_and_independence_in_a_large_cohort():
    patients = [plan_patient(0, index, 3, 10) for index in range(3000)]
    volumes = [volume for patient in patients for volume in patient]
    assert 0.3 < np.mean([v.label in HIGH_RISK for v in volumes]) < 0.4
    assert 0.03 < np.mean([mostly_lost(v) for v in volumes]) < 0.05
    risky = [float(any(v.label in HIGH_RISK for v in patient)) for patient in patients]
    for trait in vars(LEVEL):
        values = [getattr(patient[0].traits, trait) for patient in patients]
        assert abs(stats.pearsonr(risky, values)[0]) < 0.1


def test_progress_and_a_rerun_after_an_interruption(tmp_path):
    def stop(done, total):
        raise KeyboardInterrupt

    simulate(tmp_path, 1, frames=1)
    before = contents(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        simulate(tmp_path, 1, frames=1, progress=stop)
    assert not (tmp_path / "table.csv").exists()
    calls = []
    simulate(tmp_path, 1, frames=1, progress=lambda *n: calls.append((*n, threading.get_ident())))
    assert calls == [(done, 3, threading.get_ident()) for done in (1, 2, 3)]
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["table.csv", "patches.csv"])
@pytest.mark.parametrize("earlier_run", [False, True])
def test_other_tables_are_left_alone(tmp_path, name, earlier_run):
    if earlier_run:
        simulate(tmp_path, 1, volumes=1, frames=1)
    with (tmp_path / name).open("a", encoding="utf-8") as file:
        file.write("mine.tiff,A,CC,1,clinic\n")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match=name):
        simulate(tmp_path, 1, seed=1)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "value"),
    [("patients", 0), ("patients", 2.5), ("seed", -1), ("volumes", 13), ("frames", True)],
)
def test_bad_numbers(tmp_path, name, value):
    with pytest.raises(ValueError, match=f"{name} must be a whole number"):
        simulate(tmp_path, **{name: value})
    assert not contents(tmp_path)


def test_bad_tissue_and_folder(tmp_path):
    with pytest.raises(ValueError, match="one of MI, EP"):
        write_sample(tmp_path, "LSIL")
    (tmp_path / "file").touch()
    with pytest.raises(ValueError, match="not a folder"):
        simulate(tmp_path / "file")


def test_the_package_stands_alone():
    code = "import sys, sample_data; assert not {'octcadx', 'napari', 'numba'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[1])


@pytest.mark.slow
def test_a_hard_cohort_has_the_same_patients_with_smaller_lesions_and_some_wrong_labels(tmp_path):
    easy, hard = (
        simulate(tmp_path / str(flag), 10, 1, volumes=1, frames=4, hard=flag).parent
        for flag in (False, True)
    )
    assert rows_of(easy / "table.csv") == rows_of(hard / "table.csv")
    areas = [
        sum(np.count_nonzero(np.load(file)["mask"] > 2) for file in folder.glob("masks/*"))
        for folder in (easy, hard)
    ]
    assert 0 < areas[1] < 0.8 * areas[0]
    read, true = (rows_of(hard / name) for name in ("patches.csv", "true-patches.csv"))
    assert 0 < np.mean([a != b for a, b in zip(read, true, strict=True)]) < 0.15
    assert not (easy / "true-patches.csv").exists()


@pytest.mark.parametrize("device", [1, 4])
def test_another_scanner_shows_the_same_lesion_in_other_pixels(tmp_path, device):
    plan = plan_sample("CC", 0)
    scanner = numbered_scanner(device)
    usual, other = next(render(plan)), next(render(plan, scanner))
    assert other.pixels.shape == other.mask.shape != usual.pixels.shape
    square_microns = np.count_nonzero(other.mask) * np.prod(scanner.pixel_size)
    assert square_microns == pytest.approx(np.count_nonzero(usual.mask) * 2.5**2, rel=0.02)

    folder = simulate(tmp_path, 1, volumes=1, frames=1, device=device).parent
    volume = octcadx.read_volume(next(folder.glob("scans/*")))
    assert volume.pixel_size == pytest.approx(scanner.pixel_size)
    assert len(rows_of(folder / "patches.csv")) == octcadx.Settings().grid(volume).shape[1]
