"""`octcadx compare`: its grids, folds, statistics, and going on after a kill."""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import octcadx
from octcadx.experiments.directory import ExperimentDir
from octcadx.experiments.folds import FoldSplitter
from octcadx.experiments.grid import Fold, Trial, read_grid
from octcadx.experiments.results import holm, t_tests
from octcadx.experiments.runner import jobs_of
from support import add_stripes, device_name, write_scan, write_table

EXAMPLES = Path(__file__).parents[1] / "examples"
TINY = """
methods = ["Random", "ctl"]
fractions = [0.5, 1]
folds = 2
[pretrain]
start = "random"
size = 64
epochs = 1
[finetune]
size = 64
epochs = 1
"""


@pytest.fixture
def grid(tmp_path):
    (file := tmp_path / "tiny.toml").write_text(TINY)
    return file


@pytest.fixture
def patients(patch_study, tmp_path):
    labels = [("CC" if n % 2 else "MI", "train" if n < 8 else "test") for n in range(10)]
    return add_stripes(patch_study, tmp_path, labels)


def test_the_papers_grids_have_their_runs_and_share_pre_training_within_a_fold_alone():
    counts = {}
    for file in EXAMPLES.glob("*.toml"):
        jobs = jobs_of(read_grid(file))
        cells = [job for job in jobs if isinstance(job, Trial)]
        assert all(cell.parent.split == cell.split for cell in cells if cell.parent)
        counts[file.stem] = len(jobs) - len(cells), len(cells)
    assert (counts["ctl-table-3"], counts["ctl-table-6"]) == ((4 * 3 * 10, 150), (4 * 10, 200))
    assert (counts["thesis-table-4-2"], counts["thesis-masked-area"]) == ((3, 80), (7, 70))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("folds = 2", "folds = 2\nrepeats = 2", "either folds or repeats"),
        ("0.5, 1", "50, 100", "fractions"),
        ('"ctl"', '"clt"', "methods"),
        ("[finetune]", "[finetune]\nseed = 3", "sets seed itself"),
        ("[finetune]", "[finetune]\nepoch = 3", "epoch"),
        ("folds = 2", "folds = two", "not a TOML file"),
    ],
)
def test_a_faulty_grid_is_refused_with_its_cause(grid, old, new, cause):
    grid.write_text(TINY.replace(old, new))
    with pytest.raises(octcadx.UserError, match=f"tiny.toml: .*{cause}"):
        read_grid(grid)


@settings(max_examples=10)
@given(st.lists(st.integers(0, 11), min_size=20, max_size=30), st.integers(2, 4), st.integers(0, 9))
def test_folds_part_the_training_patients_and_smaller_fractions_lie_in_larger(owners, folds, seed):
    with TemporaryDirectory() as scratch:
        study = octcadx.Study.create(folder := Path(scratch), octcadx.Settings(ready_cut=True))
        rows = [
            f"{write_scan(folder / f'{n}.png', n).name},p{owner},{'MI' if n % 3 else 'CC'}"
            for n, owner in enumerate([*owners, *range(6)])
        ]
        octcadx.import_table(study, write_table(folder, "path,patient,label", *rows))
        sides, tested = FoldSplitter(study), []
        for fold in range(folds):
            scans = sides.scans(Fold(folds=folds, fold=fold, seed=seed))
            test, train = ({s.patient for s in scans if s.split == x} for x in ("test", "train"))
            assert test and not test & train
            tested += test
            few, more = (
                sides.untaught(scans, "patches", fraction, seed) for fraction in (0.25, 0.5)
            )
            assert more <= few < {scan.id for scan in scans if scan.split == "train"}
            assert sides.untaught(scans, "patches", 1, seed) == set()
        assert sorted(tested) == sorted(
            {s.patient for s in study.scans.all() if s.split == "train"}
        )


def test_the_tests_match_a_plain_calculation():
    one, other = np.array([0.9, 0.92, 0.95, 0.91]), np.array([0.88, 0.91, 0.9, 0.9])
    pooled = (one.mean() - other.mean()) / np.sqrt((one.var(ddof=1) + other.var(ddof=1)) / 4)
    paired = (one - other).mean() / ((one - other).std(ddof=1) / 2)
    assert t_tests(one, other) == pytest.approx(
        (2 * stats.t.sf(pooled, 6), 2 * stats.t.sf(paired, 3))
    )
    assert t_tests([1, 1], [1, 1]) == t_tests([1], [0]) == (None, None)
    assert holm([0.01, None, 0.04, 0.03]) == [0.03, None, 0.06, 0.06]


def test_a_comparison_says_its_cost_survives_a_kill_and_leaks_nothing(patients, grid, tmp_path):
    runs = patients.folder / "comparisons" / "tiny.toml" / "runs"
    arguments = [sys.executable, "-m", "octcadx", "compare", patients.folder, grid]
    with subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        said = process.stdout.readline().decode()
        while process.poll() is None and len(list(runs.glob("*.json"))) < 3:
            time.sleep(0.05)
        time.sleep(0.2)
        process.kill()
    assert "Pre-trainings: 2. Fine-tunes: 8. Still to do: 2 and 8, in roughly" in said
    finished = {file: file.stat().st_mtime_ns for file in runs.glob("*.json")}
    patients.labels.give(1, [patients.labels.of(1)[0].window], None)
    plan = octcadx.plan_comparison(patients, grid)
    assert (len(plan.waiting), plan.behind) == (10 - len(finished), True)

    results = octcadx.compare(patients, grid, tmp_path / "out")
    assert {file: file.stat().st_mtime_ns for file in finished} == finished
    assert [(run["labels"], run["count"]) for run in results["runs"][:4]] == [(2, 4)] * 2 + [
        (4, 4)
    ] * 2
    own = [run["auc"] for run in results["runs"] if (run["method"], run["fraction"]) == ("ctl", 1)]
    expected = {"mean": np.mean(own), "sd": np.std(own, ddof=1), "n": 2}
    assert results["arms"][-1]["figures"]["auc"] == pytest.approx(expected)
    page = (tmp_path / "out" / "comparison.html").read_text("utf-8")
    assert all(words in page for words in ("self-supervised", "Label efficiency", "paired p"))
    assert "Patient-" not in page + json.dumps(results)

    scans = patients.scans.all()
    cards = [octcadx.import_model(patients, file).card for file in runs.glob("*.octmodel")]
    first, second = ({scan.id for scan in scans if card.seen.has_pixels(scan)} for card in cards)
    assert (first & second, first | second) == (set(), set(range(1, 9)))


def test_a_run_that_lacks_a_scan_fails_and_is_done_again_and_planning_drops_nothing(patients, grid):
    grid.write_text('methods = ["random"]\nrepeats = 1\n[finetune]\nsize = 64\nepochs = 1')
    plan, file = octcadx.plan_comparison(patients, grid), patients.scans.get(1).path
    file.rename(away := file.with_name("away"))
    assert [arm["failed"] for arm in octcadx.run_comparison(plan)["arms"]] == [1]
    assert file.name in plan.faults[0]
    away.rename(file)
    assert [run["labels"] for run in octcadx.compare(patients, grid)["runs"]] == [8]
    assert octcadx.plan_comparison(patients, grid, restart=True).waiting
    assert not octcadx.plan_comparison(patients, grid).waiting


def test_patients_named_on_one_scan_stay_in_one_fold_also_in_the_snapshot(study, tmp_path):
    named = "A10", "A21", "B21", "B12", "C13", "D14"
    octcadx.import_scans(
        study, [write_scan(tmp_path / device_name(p, c), int(n)) for p, c, n in named]
    )
    (bench := ExperimentDir(tmp_path / "bench")).take_snapshot(study)
    folds = (bench.sides.scans(Fold(folds=3, fold=fold)) for fold in range(3))
    tested = ["".join(sorted({s.patient for s in fold if s.split == "test"})) for fold in folds]
    assert sorted(tested) == ["AB", "C", "D"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_workers_share_a_comparison_over_the_gpus(patients, grid):
    plan = octcadx.plan_comparison(patients, grid, workers=2)
    assert len(plan.gpus) == torch.cuda.device_count()
    assert [arm["runs"] for arm in octcadx.run_comparison(plan)["arms"]] == [2] * 4
