"""Input past a limit is refused from its header. Input within the limits takes little memory."""

import json
import struct
import subprocess
import sys
import tracemalloc
import zipfile
import zlib
from dataclasses import replace
from itertools import chain

import imagecodecs
import numpy as np
import pytest
import tifffile
from openpyxl import Workbook
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from dicom_files import FRAMES, write_dicom
from octcadx import Settings, finetune, import_scans, read_volume, score
from octcadx.learning.inference.scorer import Scorer
from support import noise, on_linux, write_scan

CAPPED = """
import json, resource, sys, psutil, octcadx, openpyxl, octcadx.scans.formats.dicom
from octcadx import Study, import_masks, import_model, import_table, read_volume
study, cap = Study(sys.argv[1]), psutil.Process().memory_info().vms + 300_000_000
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in sys.argv[2:]:
    importer = {"csv": import_table, "xlsx": import_table, "octmodel": import_model}
    try:
        if path.endswith("masks"):
            print(json.dumps(import_masks(study, path).failures[0]))
        else:
            importer.get(path.rpartition(".")[2], lambda _, path: read_volume(path))(study, path)
            print(json.dumps("it was read"))
    except octcadx.UserError as error:
        print(json.dumps(str(error)))
"""


def tiff_that_claims(path, options=None, **tags):
    tifffile.imwrite(path, noise(0, (32, 32)), metadata=None, **options or {})
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for name, value in tags.items():
            tiff.pages[0].tags[name].overwrite(value, dtype="I")
    return path


def scans_past_the_limits(folder):
    wide = {"ImageWidth": 60_000, "ImageLength": 60_000}
    yield tiff_that_claims(folder / "wide.tif", **wide), "limit"
    deep = {"ImageWidth": 7_000, "ImageLength": 7_000, "BitsPerSample": 64, "RowsPerStrip": 7_000}
    yield tiff_that_claims(folder / "short.tif", **deep), "incomplete"
    tiled = {"tile": (16, 16), "compression": "zlib"}
    yield tiff_that_claims(folder / "tile.tif", tiled, TileWidth=2**16, TileLength=2**16), "limit"
    tifffile.imwrite(folder / "pages.tif", np.zeros((9_000, 8, 8), np.uint8), metadata=None)
    yield folder / "pages.tif", "limit"

    png = bytearray(imagecodecs.png_encode(noise(0, (8, 8))))
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (folder / "wide.png").write_bytes(png)
    yield folder / "wide.png", "limit"
    for name, shape, cause in (
        ("wide", (60_000,) * 2, "incomplete"),
        ("short", (9, 7000, 7000), "incomplete"),
    ):
        with (folder / f"{name}.npy").open("wb") as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        yield folder / f"{name}.npy", cause

    yield write_dicom(folder / "frames.dcm", NumberOfFrames=2**30), "limit"
    yield write_dicom(folder / "short.dcm", Rows=7_000, Columns=7_000), "incomplete"
    for syntax, encode, marker, place, size in (
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode, b"\xff\xf7", 5, ">HH"),
        (uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode, b"\xff\x51", 6, ">II"),
    ):
        stream = bytearray(encode(FRAMES[0]))
        struct.pack_into(size, stream, stream.index(marker) + place, 30_000, 30_000)
        inner = {"PixelData": encapsulate([bytes(stream)]), "NumberOfFrames": 1}
        yield write_dicom(folder / f"{syntax}.dcm", syntax=syntax, **inner), "cannot be read"
    path = write_dicom(folder / "deflated.dcm", syntax=uid.DeflatedExplicitVRLittleEndian)
    start, packer = path.read_bytes(), zlib.compressobj(1, wbits=-15)
    zeros = b"".join(packer.compress(bytes(10**7)) for _ in range(40)) + packer.flush()
    path.write_bytes(start[: 144 + struct.unpack_from("<I", start, 140)[0]] + zeros)
    yield path, "limit"


def thin_scans(folder):
    """Each is small, and the network would take it for hundreds of windows."""
    for rows, columns in ((30, 240_000), (10, 1_200_000), (240_000, 30), (201, 20_001), (5, 501)):
        pixels, name = np.zeros((1, rows, columns), np.uint8), folder / f"{rows}-{columns}"
        cause = f"{rows:,} × {columns:,} pixels) are too large or too narrow"
        yield write_scan(name.with_suffix(".tif"), pixels=pixels), cause
        Image.fromarray(pixels[0]).save(name.with_suffix(".png"))
        yield name.with_suffix(".png"), cause
        np.save(name.with_suffix(".npy"), pixels)
        yield name.with_suffix(".npy"), cause
    yield write_dicom(folder / "thin.dcm", np.zeros((2, 10, 60_000), np.uint16)), "limit"
    for frame in (1, 2):
        write_scan(folder / "thin frames" / f"{frame}.png", shape=(1, 10, 2_000))
    yield folder / "thin frames", "limit"
    yield write_scan(folder / "frames last.tif", shape=(10, 600, 5)), "order frames, rows, columns"


def others_past_the_limits(folder):
    (folder / "rows.csv").write_text("path,patient\n" + "a,b\n" * 2_000_000)
    yield folder / "rows.csv", "1,048,576 rows"
    for name, size in (("large.csv", 10**9), ("large.octmodel", 3 * 10**9)):
        with (folder / name).open("wb") as file:
            file.truncate(size)
        yield folder / name, "at most"
    (folder / "header.octmodel").write_bytes(struct.pack("<Q", 2**40) + b"{}")
    yield folder / "header.octmodel", "damaged"
    Workbook().save(folder / "packed.xlsx")
    with (
        zipfile.ZipFile(folder / "packed.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as book,
        book.open("xl/more.xml", "w") as part,
    ):
        part.writelines(bytes(10**7) for _ in range(21))
    yield folder / "packed.xlsx", "at most"
    (folder / "masks").mkdir()
    tiff_that_claims(folder / "masks" / "scan.tif", ImageWidth=60_000, ImageLength=60_000)
    yield folder / "masks", "far larger"


@pytest.mark.slow
@on_linux
def test_each_is_refused_quickly_before_it_is_loaded(study, tmp_path):
    import_scans(study, write_scan(tmp_path / "scan.tif"))
    kinds = scans_past_the_limits, thin_scans, others_past_the_limits
    causes = dict(chain(*(files(tmp_path) for files in kinds)))
    script = [sys.executable, "-c", CAPPED, study.folder, *causes]
    lines = subprocess.run(script, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    for (path, cause), message in zip(causes.items(), map(json.loads, lines), strict=True):
        assert path.name in message and cause in message, message
        assert "memory" not in message, message


@pytest.mark.parametrize("shape", [(1, 200, 20_000), (1, 20_000, 200), (3, 6, 600)])
def test_a_scan_at_the_limits_is_read_even_from_thin_tiles(tmp_path, shape):
    pixels = noise(0, shape)
    tifffile.imwrite(tmp_path / "a.tif", pixels, photometric="minisblack", tile=(16, 2_048))
    assert np.array_equal(read_volume(tmp_path / "a.tif").frames, pixels)


@pytest.fixture
def cropping_model(stripes):
    return finetune(stripes, backbone="test_resnet", start="random", size=64, epochs=2)


def test_import_and_score_name_a_thin_scan_and_go_on(stripes, cropping_model, tmp_path):
    files = write_scan(tmp_path / "thin.png", shape=(1, 30, 24_000)), tmp_path / "0.png"
    model = cropping_model.name
    imported, (thin, other) = import_scans(stripes, files), score(stripes, files, model)
    assert (imported.scans, imported.failures) == ([1], [thin.error])
    assert "thin.png" in thin.error and "too narrow" in thin.error
    assert (thin.verdict, other.error) == (None, None)


def test_the_window_names_a_thin_scan(window, tmp_path):
    thin = write_scan(tmp_path / "thin.tif", shape=(1, 30, 240_000))
    window.viewer.open(thin, plugin="napari-octcadx")
    window.wait(lambda: "thin.tif" in window.message and "too narrow" in window.message)
    assert window.view.loaded is None


@pytest.mark.slow
def test_a_tiny_stride_is_scored_in_little_memory_with_the_same_risks(cropping_model, tmp_path):
    volume = read_volume(write_scan(tmp_path / "long.tif", shape=(2, 32, 320)))
    scorer = Scorer(cropping_model, Settings().classes, "cpu")

    def probabilities(stride):
        grid = Settings(window=32, stride=stride).grid(volume)
        return scorer.predict(volume, replace(grid, defects=0 * grid.defects)).probabilities

    apart = probabilities(32)
    tracemalloc.start()
    try:
        dense, (_, peak) = probabilities(1), tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3e6  # one frame's 289 tiles take 4.7 MB
    assert len(np.unique(apart[..., 0].round(6))) > 15
    assert dense[:, ::32] == pytest.approx(apart, abs=1e-6)
