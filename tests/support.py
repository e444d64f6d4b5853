"""Helpers that write files and run commands for tests."""

import csv
import json
import sqlite3
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from pypdf import PdfReader

import octcadx
from processes import run_octcadx

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def noise(seed, shape=(2, 24, 32)):
    return np.random.default_rng(seed).integers(0, 256, shape, dtype=np.uint8)


def write_scan(path, seed=0, shape=(2, 24, 32), pixels=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".png":
        Image.fromarray(noise(seed, shape[1:])).save(path)
    else:
        pixels = noise(seed, shape) if pixels is None else pixels
        tifffile.imwrite(path, pixels, photometric="minisblack")
    return path


def write_table(folder, *lines):
    table = folder / "table.csv"
    table.write_text("\n".join(lines), "utf-8")
    return table


def rows_of(table):
    with table.open(encoding="utf-8") as lines:
        return list(csv.DictReader(lines))


def device_name(patient, clock=1):
    return f"{patient}_circle_2.0x2.5_C{clock:02}_S01.tiff"


def command(*arguments, status=0, fork=True, **variables):
    """Run `octcadx` in another process, and check its exit status."""
    done = run_octcadx(list(map(str, arguments)), variables, fork)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def document(*arguments, **options):
    """Run a command with --json, and return what it prints."""
    return json.loads(command(*arguments, "--json", **options).stdout)


def add_stripes(study, folder, labels_and_splits):
    """Add ready-cut patches, one per patient. MI has horizontal stripes and CC vertical ones."""
    first, lines = len(study.scans.all()), ["path,patient,label,split"]
    for n, (label, split) in enumerate(labels_and_splits, first):
        rng = np.random.default_rng(n)
        wave = 128 + 80 * np.sin(np.arange(96) / rng.uniform(4.5, 6)) + rng.normal(0, 9, (96, 96))
        picture = wave if label == "CC" else wave.T
        Image.fromarray(picture.astype(np.uint8)).save(folder / f"{n}.png")
        lines.append(f"{n}.png,Patient-{n},{label},{split}")
    octcadx.import_table(study, write_table(folder, *lines))
    return study


def assert_whole_or_refused(path, frames):
    try:
        read = octcadx.read_volume(path).frames
    except octcadx.UserError as error:
        assert str(path) in str(error)
    else:
        assert np.array_equal(read, frames)


on_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")


@contextmanager
def no_room(size):
    """Make the system refuse to write past `size` bytes of any file, as on a full disk."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def damage(database, how):
    """`how` is "overwritten", "cut", "emptied", "deleted" or "one page"."""
    with closing(sqlite3.connect(database)) as sql:
        (page,) = sql.execute("SELECT rootpage FROM sqlite_schema WHERE name = 'labels'").fetchone()
    whole, start = database.read_bytes(), 4096 * (page - 1)
    database.unlink()
    if how != "deleted":
        holed = whole[:start] + bytes(4096) + whole[start + 4096 :]
        forms = {"overwritten": b"x" * 9999, "cut": whole[:9999], "emptied": b"", "one page": holed}
        database.write_bytes(forms[how])


def with_a_bit_flipped(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    return content


class Touching:
    """Makes a file if it is ever unpickled."""

    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return Path.touch, (self.file,)


def pdf_pages(file):
    """Return each page's text as one line."""
    return [" ".join(page.extract_text().split()) for page in PdfReader(file).pages]
