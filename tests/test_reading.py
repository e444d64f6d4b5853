from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from octcadx import UserError, read_volume
from octcadx.scans.names import identify
from support import noise, rows_of, write_scan


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("count", [1, 2, 3, 4, 10])
def test_a_few_frames_are_not_taken_for_colour(tmp_path, count):
    frames = noise(0, (count, 20, 30))
    tifffile.imwrite(tmp_path / "扫描 é.TIF", frames)
    assert np.array_equal(read_volume(tmp_path / "扫描 é.TIF").frames, frames)


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "lzw"},
        {"byteorder": ">"},
        {"bigtiff": True},
        {"imagej": True},
        {"ome": True},
    ],
)
def test_the_same_pixels_have_one_digest_however_they_are_stored(tmp_path, options):
    frames = noise(0, (10, 20, 30)) * np.uint16(200)
    tifffile.imwrite(tmp_path / "plain.tif", frames)
    tifffile.imwrite(tmp_path / "other.tif", frames, **options)
    assert np.array_equal(read_volume(tmp_path / "other.tif").frames, frames)
    assert read_volume(tmp_path / "other.tif").digest == read_volume(tmp_path / "plain.tif").digest


def test_pages_written_one_by_one_are_all_read(tmp_path):
    frames = noise(0, (5, 20, 30))
    for frame in frames:
        tifffile.imwrite(tmp_path / "scan.tif", frame, append=True)
    assert np.array_equal(read_volume(tmp_path / "scan.tif").frames, frames)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_agrees_with_pillow(tmp_path, orientation):
    frame = noise(0, (20, 30))
    tifffile.imwrite(tmp_path / "scan.tif", frame, extratags=[(274, "H", 1, orientation)])
    picture = Image.fromarray(frame)
    picture.getexif()[274] = orientation
    assert np.array_equal(
        read_volume(tmp_path / "scan.tif").frames[0], ImageOps.exif_transpose(picture)
    )


def test_a_folder_of_16_bit_frames_is_read_in_natural_order_past_stray_files(tmp_path):
    frames = noise(0, (12, 20, 30)) * np.uint16(257)
    for number, frame in enumerate(frames, 1):
        Image.fromarray(frame).save(tmp_path / f"frame{number}.png")
    for stray in ("Thumbs.db", "._frame1.png", "notes.txt"):
        (tmp_path / stray).write_text("no image")
    assert np.array_equal(read_volume(tmp_path).frames, frames)


@pytest.mark.parametrize(
    ("options", "size"),
    [
        ({"resolution": (4000, 2000), "resolutionunit": "CENTIMETER"}, (5, 2.5)),
        ({"resolution": (0.5, 0.5), "imagej": True, "metadata": {"unit": "um"}}, (2, 2)),
        ({"resolution": (300, 300), "resolutionunit": "INCH"}, None),
        ({}, None),
    ],
)
def test_pixel_size_is_taken_only_where_it_is_one(tmp_path, options, size):
    tifffile.imwrite(tmp_path / "scan.tif", noise(0, (20, 30)), **options)
    assert read_volume(tmp_path / "scan.tif").pixel_size == size


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"metadata": None}])
def test_a_file_cut_short_never_gives_fewer_frames(tmp_path, options):
    frames, path = noise(0, (6, 40, 50)), tmp_path / "scan.tif"
    tifffile.imwrite(path, frames, **options)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 200, 97):
        path.write_bytes(whole[:length])
        with pytest.raises(UserError, match=r"scan\.tif: cannot be read"):
            read_volume(path)


def test_faults_name_the_file_and_the_cause(tmp_path):
    (tmp_path / "text.png").write_text("no image")
    (tmp_path / "scan.docx").write_text("no image")
    tifffile.imwrite(tmp_path / "nan.tif", np.full((8, 8), np.nan, np.float32))
    tifffile.imwrite(tmp_path / "huge.tif", shape=(9000, 9000), dtype=np.uint8)
    write_scan(tmp_path / "mixed" / "1.png", 1)
    write_scan(tmp_path / "mixed" / "2.png", 2, (1, 9, 9))
    causes = {"text.png": "identify", "scan.docx": "not a TIFF", "nan.tif": "NaN"}
    causes |= {"huge.tif": "limit", "mixed": "size", "absent.tif": "no such file"}
    for name, cause in causes.items():
        with pytest.raises(UserError, match=f"{name}.*{cause}"):
            read_volume(tmp_path / name)


def test_public_tiff_and_png_files_read_as_two_other_readers_read_them(shared):
    refused = {
        "zcyx.tiff": "channels",
        "4D-series.ome.tif": "time",
        "shapes_multi_size.tif": "size",
    }
    expected = rows_of(shared / "formats/expected.csv")
    rows = [row for row in expected if not row["path"].startswith("dicom")]
    assert len(rows) == 36
    for row in rows:
        path = shared / "formats" / row["path"]
        if path.name in refused:
            with pytest.raises(UserError, match=f"cannot be read.*{refused[path.name]}"):
                read_volume(path)
            continue
        frames = read_volume(path).frames.astype(float)
        assert frames.shape == tuple(int(row[key]) for key in ("frames", "height", "width")), path
        mean = (frames[0].mean() - frames[0].min()) / np.ptp(frames[0])
        assert mean == pytest.approx(float(row["mean"]), abs=0.002), path


@pytest.mark.parametrize(
    ("name", "patient", "clock"),
    [
        ("M0007_2025_P0000042_circle_2.0x2.5_C12_S12.tiff", "M0007_2025_P0000042", 12),
        ("M0007_2025_P0000042_circle_3_0x3_1_C05_S002.tif", "M0007_2025_P0000042", 5),
        ("B2500009-3_circle_5.0x5.0_C01_S0003.tiff", "B2500009", None),
        ("P1_circle_2.0x2.5_C13_S1.tif", "P1", None),
        ("scan 3.tif", None, None),
    ],
)
def test_a_name_gives_the_patient_and_clock(name, patient, clock):
    assert identify(Path(name)) == (patient, clock)
