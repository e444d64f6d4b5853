"""What is not tissue, or not the tissue that a model knows, is never low-risk."""

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter, uniform_filter1d

import octcadx
from octcadx.imaging.grid import strip_grid
from octcadx.imaging.quality import QualityDefect
from support import document, rows_of, write_scan

ROWS, COLUMNS = np.mgrid[:761, :1200]


def grain(level, spread):
    return np.random.default_rng(0).normal(level, spread, ROWS.shape)


def band(content):
    return np.where((ROWS > 180) & (ROWS < 520), content, grain(11, 22))


def lowered(frame, rows):
    return np.where((rows <= ROWS) & (761 + rows > ROWS), np.roll(frame, rows, 0), grain(11, 22))


FAILURES = {
    "lifted off": (
        lambda f: np.where(abs(ROWS - 150) < 4, 190, grain(11, 22)),
        QualityDefect.NO_CONTACT,
    ),
    "dark": (lambda f: grain(11, 22), QualityDefect.NOISE),
    "drowned": (lambda f: f + grain(0, 150), QualityDefect.NOISE),
    "faint": (lambda f: 0.15 * f + grain(11, 22), QualityDefect.NOISE),
    "saturated": (lambda f: 3.5 * f, QualityDefect.GLARE),
    "streaks": (lambda f: np.where(COLUMNS // 60 % 3, grain(245, 30), f), QualityDefect.GLARE),
    "too close": (lambda f: lowered(f, -280), QualityDefect.OUT_OF_RANGE),
    "too far": (lambda f: lowered(f, 480), QualityDefect.OUT_OF_RANGE),
    "a gradient": (lambda f: grain(200 - ROWS / 4, 30), QualityDefect.OUT_OF_RANGE),
    "a stuck mirror": (lambda f: np.repeat(f[:, 300:301], 1200, 1), QualityDefect.NO_TEXTURE),
    "smeared": (lambda f: uniform_filter1d(f, 200, axis=1), QualityDefect.NO_TEXTURE),
    "a band of noise": (lambda f: band(grain(120, 40)), QualityDefect.NO_TEXTURE),
    "fringes": (lambda f: band(128 + 90 * np.sin(COLUMNS / 5)), QualityDefect.NO_TEXTURE),
}
VARIATIONS = {
    "dim": lambda f: 0.6 * f,
    "bright": lambda f: 1.3 * f,
    "higher": lambda f: lowered(f, -80),
    "lower": lambda f: lowered(f, 150),
    "noisier": lambda f: f + grain(0, 10),
    "mirrored": lambda f: f[:, ::-1],
}


def changed(path, change):
    frames = octcadx.read_volume(path).frames
    return np.stack([change(frame.astype(float)) for frame in frames]).clip(0, 255).astype("u1")


@pytest.mark.parametrize("name", FAILURES)
def test_a_failed_scan_is_unreadable_with_its_reason(name, scans_of):
    change, defect = FAILURES[name]
    for tissue in ("MI", "HSIL"):
        grid = strip_grid(changed(scans_of(tissue)[0], change)[:1], 600, 100)
        assert (grid.readable.any(), grid.commonest_defect) == (False, defect)


def test_ordinary_variation_stays_readable_and_familiar(trained, scans_of, tmp_path):
    tested = {scan.path for scan in trained.scans.all() if scan.split == "test"}
    source = next(path for name in ("MI", "EP") for path in scans_of(name) if path in tested)
    files = [
        write_scan(tmp_path / f"{name}.tif", pixels=changed(source, change))
        for name, change in VARIATIONS.items()
    ]
    for result in octcadx.score(trained, files):
        assert not np.isnan(result.risk).any(), result.path
        assert "unlike" not in (result.reason or ""), result.path


def test_unfamiliar_tissue_is_never_low_risk_even_after_the_model_has_moved(
    trained, study, scans_of, tmp_path
):
    octcadx.export_model(trained, tmp_path / "moved.octmodel")
    study.models.activate(octcadx.import_model(study, tmp_path / "moved.octmodel").name)
    changes = {"blurred": lambda f: gaussian_filter(f, 1.5), "upside down": lambda f: f[::-1]}
    benign = scans_of("MI")[0]
    files = [
        write_scan(tmp_path / f"{k}.tif", pixels=changed(benign, v)) for k, v in changes.items()
    ]
    plain, blurred, upside_down = octcadx.score(study, [benign, *files])
    assert plain.verdict == "low-risk" not in (blurred.verdict, upside_down.verdict)
    assert "unlike the scans" in blurred.reason
    (entry,) = document("score", study.folder, files[0])
    assert (entry["verdict"], entry["reason"]) == (blurred.verdict, blurred.reason)


def test_a_retina_is_never_low_risk_to_a_cervical_model(shared, trained, tmp_path):
    rows = [row for row in rows_of(shared / "retina/table.csv") if row["split"] == "test"][::16]
    files = [shared / "retina" / row["path"] for row in rows]
    for n, file in enumerate(files[::3]):  # also at the cervical device's size
        Image.open(file).convert("L").resize((1200, 761)).save(tmp_path / f"large {n}.png")
    results = octcadx.score(trained, [*files, *tmp_path.glob("*.png")])
    assert len(results) > 20
    assert all(result.reason and result.verdict != "low-risk" for result in results)
