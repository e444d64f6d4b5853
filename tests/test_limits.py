"""Input past a limit is refused from its header, in a process with little memory and time."""

import json
import struct
import subprocess
import sys
import zipfile
import zlib

import imagecodecs
import numpy as np
import tifffile
from openpyxl import Workbook
from pydicom import uid
from pydicom.encaps import encapsulate

from dicom_files import FRAMES, write_dicom
from octcadx import import_scans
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
    yield tiff_that_claims(folder / "short.tif", **deep), "cut short"
    tiled = {"tile": (16, 16), "compression": "zlib"}
    yield tiff_that_claims(folder / "tile.tif", tiled, TileWidth=2**16, TileLength=2**16), "limit"
    tifffile.imwrite(folder / "pages.tif", np.zeros((9_000, 8, 8), np.uint8), metadata=None)
    yield folder / "pages.tif", "limit"

    png = bytearray(imagecodecs.png_encode(noise(0, (8, 8))))
    png[16:24] = struct.pack(">II", 60_000, 60_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    (folder / "wide.png").write_bytes(png)
    yield folder / "wide.png", "limit"
    for name, shape, cause in (("wide", (60_000,) * 2, "cut"), ("short", (9, 7000, 7000), "cut")):
        with (folder / f"{name}.npy").open("wb") as file:
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        yield folder / f"{name}.npy", cause

    yield write_dicom(folder / "frames.dcm", NumberOfFrames=2**30), "limit"
    yield write_dicom(folder / "short.dcm", Rows=7_000, Columns=7_000), "cut short"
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


@on_linux
def test_each_is_refused_quickly_before_memory_is_taken(study, tmp_path):
    import_scans(study, write_scan(tmp_path / "scan.tif"))
    causes = dict([*scans_past_the_limits(tmp_path), *others_past_the_limits(tmp_path)])
    script = [sys.executable, "-c", CAPPED, study.folder, *causes]
    lines = subprocess.run(script, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    for (path, cause), message in zip(causes.items(), map(json.loads, lines), strict=True):
        assert path.name in message and cause in message, message
        assert "memory" not in message, message
