"""Reading TIFF files, pictures, arrays and folders of frames, and scans' names."""

from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from octcadx import UserError, read_volume
from octcadx.scans.names import parse_scan_name
from support import Touching, assert_whole_or_refused, noise, rows_of, write_scan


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
        ({"ome": True, "metadata": {"PhysicalSizeX": 2, "PhysicalSizeY": 3}}, (3, 2)),
        ({}, None),
    ],
)
def test_pixel_size_is_taken_only_where_it_is_one(tmp_path, options, size):
    tifffile.imwrite(tmp_path / "scan.tif", noise(0, (20, 30)), **options)
    assert read_volume(tmp_path / "scan.tif").pixel_size == size


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compression": "zlib"},
        {"metadata": None},
        {"imagej": True},
        {"ome": True},
        {"tile": (16, 16)},
    ],
)
def test_a_truncated_file_never_gives_fewer_frames(tmp_path, options):
    frames, path = noise(0, (6, 40, 50)), tmp_path / "scan.tif"
    tifffile.imwrite(path, frames, **options)
    whole = path.read_bytes()
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        assert_whole_or_refused(path, frames)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".npy", ".jpg"])
def test_a_picture_or_array_is_read_and_is_never_read_in_part(tmp_path, suffix):
    frame, path = noise(0, (40, 50)), tmp_path / f"scan{suffix}"
    np.save(path, frame) if suffix == ".npy" else Image.fromarray(frame).save(path, quality=100)
    frames, whole = read_volume(path).frames, path.read_bytes()
    assert np.abs(frames[0] - frame.astype(int)).max() <= (2 if suffix == ".jpg" else 0)
    for length in range(0, len(whole), 53):
        path.write_bytes(whole[:length])
        assert_whole_or_refused(path, frames)


@pytest.mark.parametrize("samples", [2, 3, 4])
def test_16_bit_grey_keeps_its_lower_bits_in_a_png_of_several_samples(tmp_path, samples):
    frame = noise(0, (20, 30)) * np.uint16(16)
    imagecodecs.imwrite(tmp_path / "scan.png", np.dstack([frame] * samples))
    assert np.array_equal(read_volume(tmp_path / "scan.png").frames[0], frame)


@pytest.mark.parametrize("photometric", ["rgb", "ycbcr"])
def test_grey_that_is_stored_as_colour_is_that_grey(tmp_path, photometric):
    frames = noise(0, (3, 20, 30))
    others = frames if photometric == "rgb" else np.full_like(frames, 128)
    samples = np.stack([frames, others, others], axis=-1)
    tifffile.imwrite(tmp_path / "scan.tif", samples, photometric=photometric, subsampling=(1, 1))
    assert np.array_equal(read_volume(tmp_path / "scan.tif").frames, frames)


@pytest.mark.parametrize(
    ("shape", "outcome"),
    [
        ((3, 40, 50), (3, 40, 50)),
        ((1, 10, 40, 50), (10, 40, 50)),
        ((10, 40, 50, 1), (10, 40, 50)),
        ((40, 50, 3), (1, 40, 50)),
        ((10, 40, 50, 3), (10, 40, 50)),
        ((40, 50, 10), "order frames, rows, columns"),
        ((2, 10, 40, 50), "one stack"),
        ((50,), "one stack"),
    ],
)
def test_an_arrays_axes_are_told_apart_or_it_is_refused(tmp_path, shape, outcome):
    np.save(tmp_path / "scan.npy", np.asfortranarray(noise(0, shape).astype(">f2")))
    if isinstance(outcome, str):
        with pytest.raises(UserError, match=outcome):
            read_volume(tmp_path / "scan.npy")
    else:
        pixels = noise(0, shape)
        grey = pixels @ (0.299, 0.587, 0.114) if shape[-1] == 3 else pixels
        assert np.allclose(read_volume(tmp_path / "scan.npy").frames, grey.reshape(outcome))


def test_a_pickled_array_is_not_unpickled(tmp_path):
    np.save(tmp_path / "scan.npy", np.array([[Touching(tmp_path / "ran")]]))
    with pytest.raises(UserError, match="cannot be read"):
        read_volume(tmp_path / "scan.npy")
    assert not (tmp_path / "ran").exists()


def test_errors_name_the_file_and_the_cause(tmp_path):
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


def test_public_files_read_as_two_other_readers_read_them(shared):
    refused = {
        "zcyx.tiff": "channels",
        "4D-series.ome.tif": "time",
        "shapes_multi_size.tif": "size",
    }
    rows = rows_of(shared / "formats/expected.csv")
    assert len(rows) == 47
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
    assert parse_scan_name(Path(name)) == (patient, clock)


@pytest.mark.parametrize("odd", [{1}, {2, 5}, {3}])
def test_pages_that_are_stored_in_several_ways_keep_their_pixels_and_order(tmp_path, odd):
    frames = noise(0, (8, 20, 30))
    with tifffile.TiffWriter(tmp_path / "scan.tif") as tiff:
        for n, frame in enumerate(frames):
            page = np.dstack([frame] * 3) if odd == {3} == {n} else frame
            tiff.write(page, metadata=None, compression="zlib" if n in odd else None)
    assert np.array_equal(read_volume(tmp_path / "scan.tif").frames, frames)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_no_frame_is_lost_to_a_description(tmp_path):
    frames, path = noise(0, (8, 20, 30)), tmp_path / "scan.tif"
    tifffile.imwrite(path, frames[None, :3])
    assert np.array_equal(read_volume(path).frames, frames[:3])
    tifffile.imwrite(path, frames[:5], imagej=True)
    tifffile.imwrite(path, frames[5:], append="force", metadata=None, photometric="minisblack")
    assert np.array_equal(read_volume(path).frames, frames)


@pytest.mark.parametrize(
    ("others", "frames"),
    [
        (["P1_preview.png", "P1_f1 - Copy.png"], 3),
        (["P1_f0_mask.png", "P1_f1_mask.png"], None),
        (["P1_f0.bmp"], None),
        (["P2_f0.png", "P2_f1.png"], None),
    ],
)
def test_a_folder_is_never_read_as_a_mixture(tmp_path, others, frames):
    for n, name in enumerate(["P1_f0.png", "P1_f1.png", "P1_f2.png", *others]):
        Image.fromarray(noise(n, (20, 30))).save(tmp_path / name)
    if frames:
        assert len(read_volume(tmp_path).frames) == frames
    else:
        with pytest.raises(UserError, match="not one sequence"):
            read_volume(tmp_path)
