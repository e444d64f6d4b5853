"""The worklist and an exam, in a small study and in one of 7,000 patients and 12,500 volumes.

The scans are tiny stand-ins, and are judged for their quality alone.
"""

import statistics
import timeit
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile

import octcadx


def study_of(folder: Path, patients: int, volumes: int) -> octcadx.Study:
    study, rng = octcadx.Study.create(folder / "study"), np.random.default_rng(0)
    (folder / "export").mkdir()
    for n in range(volumes):
        name = f"P{n % patients}_circle_2_C{n // patients + 1:02}_S1.tif"
        tifffile.imwrite(folder / "export" / name, rng.integers(0, 256, (2, 8, 8), np.uint8))
    octcadx.import_scans(study, folder / "export")
    octcadx.score_exams(study)
    return study


def timings(study: octcadx.Study) -> dict[str, float]:
    def after_a_decision() -> None:
        octcadx.overrule(study, 1, "review", "a reason")
        octcadx.worklist(study, limit=200)

    works: dict[str, Callable[[], object]] = {
        "the window's 200 lines": lambda: octcadx.worklist(study, limit=200),
        "a decision, and those again": after_a_decision,
        "a search": lambda: octcadx.worklist(study, "p123", limit=200),
        "an exam": lambda: octcadx.read_exam(study, 1),
    }
    first = {
        "every line anew, as after a change of model": timeit.timeit(after_a_decision, number=1)
    }
    return first | {
        k: statistics.median(timeit.repeat(w, number=1, repeat=15)) for k, w in works.items()
    }


if __name__ == "__main__":
    with TemporaryDirectory() as one, TemporaryDirectory() as other:
        studies = study_of(Path(one), 700, 1250), study_of(Path(other), 7000, 12_500)
        small, large = map(timings, studies)
    for work, seconds in large.items():
        print(f"{work}: {1000 * seconds:.1f} ms, {seconds / small[work]:.1f} of a tenth the size")
