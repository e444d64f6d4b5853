"""`octcadx compare`: its grids, folds, statistics, and resuming after a kill."""

import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import octcadx
from octcadx.clinic.decisions import save_conclusion
from octcadx.experiments.directory import ExperimentDir
from octcadx.experiments.folds import FoldSplitter
from octcadx.experiments.grid import Fold, Trial, read_grid
from octcadx.experiments.summary import holm, t_tests
from octcadx.imaging.grid import PatchWindow
from support import add_stripes, device_name, write_scan, write_table

EXAMPLES = Path(__file__).parents[1] / "examples"
PATIENTS = [("CC" if n % 2 else "MI", "train" if n < 8 else "test") for n in range(10)]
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
    return add_stripes(patch_study, tmp_path, PATIENTS)


def test_the_papers_grids_have_their_runs_and_share_pre_training_within_a_fold_alone():
    counts = {}
    for file in EXAMPLES.glob("*.toml"):
        jobs = read_grid(file).jobs
        trials = [job for job in jobs if isinstance(job, Trial)]
        assert all(trial.parent.split == trial.split for trial in trials if trial.parent)
        counts[file.stem] = len(jobs) - len(trials), len(trials)
    assert (counts["ctl-table-3"], counts["ctl-table-6"]) == ((4 * 3 * 10, 150), (4 * 10, 200))
    assert (counts["thesis-table-4-2"], counts["thesis-masked-area"]) == ((3, 80), (7, 70))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("folds = 2", "folds = 2\nrepeats = 2", "exactly one of folds and repeats"),
        ("0.5, 1", "50, 100", "fractions, item 1: The value must be at most 1."),
        ('"ctl"', '"clt"', "methods, item 2: The value must be one of 'ctl', .*'published'.$"),
        ("[finetune]", "[finetune]\nseed = 3", "sets seed itself"),
        ("[finetune]", "[finetune]\nepoch = 3", "epoch: There is no option with this name"),
        ("size = 64", "size = [64]", "size: The value must be a whole number"),
        ("[0.5, 1]", "0.5", "fractions: The value must be a list"),
        ('["Random", "ctl"]', "[]", "methods: The list has too few items"),
        ('methods = ["Random", "ctl"]', "", "methods: A value is required"),
        ("folds = 2", "folds = two", "not a TOML file"),
    ],
)
def test_an_invalid_grid_is_refused_with_its_cause(grid, old, new, cause):
    grid.write_text(TINY.replace(old, new))
    with pytest.raises(octcadx.UserError, match=f"tiny.toml: .*{cause}"):
        read_grid(grid)


@pytest.mark.slow
@settings(max_examples=10)
@given(st.lists(st.integers(0, 11), min_size=20, max_size=30), st.integers(2, 4), st.integers(0, 9))
def test_folds_partition_the_training_patients_and_label_fractions_are_nested(owners, folds, seed):
    with TemporaryDirectory() as scratch:
        study = octcadx.Study.create(folder := Path(scratch), octcadx.Settings(ready_cut=True))
        rows = [
            f"{write_scan(folder / f'{n}.png', n).name},p{owner},{'MI' if n % 3 else 'CC'}"
            for n, owner in enumerate([*owners, *range(6)])
        ]
        octcadx.import_table(study, write_table(folder, "path,patient,label", *rows))
        splitter, tested = FoldSplitter(study), []
        for fold in range(folds):
            scans = splitter.scans(Fold(folds=folds, fold=fold, seed=seed))
            test, train = ({s.patient for s in scans if s.split == x} for x in ("test", "train"))
            assert test and not test & train
            tested += test
            few, more = (
                splitter.scans_to_unlabel(scans, "patches", fraction, seed)
                for fraction in (0.25, 0.5)
            )
            assert more <= few < {scan.id for scan in scans if scan.split == "train"}
            assert splitter.scans_to_unlabel(scans, "patches", 1, seed) == set()
        assert sorted(tested) == sorted(
            {s.patient for s in study.scans.all() if s.split == "train"}
        )


def test_the_t_tests_match_a_plain_calculation():
    one, other = np.array([0.9, 0.92, 0.95, 0.91]), np.array([0.88, 0.91, 0.9, 0.9])
    pooled = (one.mean() - other.mean()) / np.sqrt((one.var(ddof=1) + other.var(ddof=1)) / 4)
    paired = (one - other).mean() / ((one - other).std(ddof=1) / 2)
    assert t_tests(one, other) == pytest.approx(
        (2 * stats.t.sf(pooled, 6), 2 * stats.t.sf(paired, 3))
    )
    assert t_tests([1, 1], [1, 1]) == t_tests([1], [0]) == (None, None)
    assert holm([0.01, None, 0.04, 0.03]) == [0.03, None, 0.06, 0.06]


@pytest.fixture(scope="module")
def resumed(tmp_path_factory):
    """A comparison that was killed during its fourth job, and resumed after a label changed."""
    folder = tmp_path_factory.mktemp("resumed")
    study = octcadx.Study.create(folder / "study", octcadx.Settings(ready_cut=True))
    add_stripes(study, folder, PATIENTS)
    (grid := folder / "tiny.toml").write_text(TINY)
    runs = study.folder / "comparisons" / "tiny.toml" / "runs"
    fourth = runs / read_grid(grid).jobs[3].key
    arguments = [sys.executable, "-m", "octcadx", "compare", study.folder, grid]
    with subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as process:
        first_line = process.stdout.readline().decode()
        while process.poll() is None and not (fourth / "runs").exists():
            time.sleep(0.01)
        process.kill()
    finished = {file: file.stat().st_mtime_ns for file in runs.glob("*.json")}
    study.labels.assign(1, [study.labels.of(1)[0].window], None)
    plan = octcadx.plan_comparison(study, grid)
    results = octcadx.compare(study, grid, folder / "out")
    page = (folder / "out" / "comparison.html").read_text("utf-8")
    return SimpleNamespace(
        first_line=first_line, finished=finished, plan=plan, results=results, page=page
    )


@pytest.mark.slow
def test_a_comparison_first_says_what_it_will_cost(resumed):
    expected = "Pre-training runs: 2. Fine-tuning runs: 8. Still to do: 2 and 8, in roughly"
    assert expected in resumed.first_line


@pytest.mark.slow
def test_a_killed_comparison_keeps_its_finished_runs_and_its_snapshot(resumed):
    assert 3 <= len(resumed.finished) < 10
    assert (len(resumed.plan.waiting), resumed.plan.is_stale) == (10 - len(resumed.finished), True)
    assert {file: file.stat().st_mtime_ns for file in resumed.finished} == resumed.finished
    sizes = [(run["labels"], run["count"]) for run in resumed.results["runs"][:4]]
    assert sizes == [(2, 4), (2, 4), (4, 4), (4, 4)]


def test_an_arm_has_the_mean_and_sd_of_its_runs(resumed):
    runs = resumed.results["runs"]
    aucs = [run["auc"] for run in runs if (run["method"], run["fraction"]) == ("ctl", 1)]
    expected = {"mean": np.mean(aucs), "sd": np.std(aucs, ddof=1), "n": 2}
    assert resumed.results["arms"][-1]["figures"]["auc"] == pytest.approx(expected)


def test_the_report_has_tables_curves_and_tests_and_names_no_patient(resumed):
    assert all(text in resumed.page for text in ("self-supervised", "Label efficiency", "paired p"))
    assert "Patient-" not in resumed.page + json.dumps(resumed.results)


def test_each_folds_pre_training_sees_only_its_own_training_patients(resumed):
    study, files = resumed.plan.study, resumed.plan.folder.glob("runs/*.octmodel")
    scans, cards = study.scans.all(), [octcadx.import_model(study, file).card for file in files]
    first, second = ({scan.id for scan in scans if card.seen.has_seen(scan)} for card in cards)
    assert (first & second, first | second) == (set(), set(range(1, 9)))


def test_a_label_makes_a_comparison_stale_but_a_conclusion_or_signature_does_not(device, tmp_path):
    study = device.study
    device.write(clock=1)
    device.deliver()
    (directory := ExperimentDir(tmp_path / "comparison")).take_snapshot(study)
    exam, before = octcadx.find_exam(study, "P"), study.database.last_action()
    save_conclusion(study, exam, "A draft")
    assert study.database.last_action() > before
    assert not directory.is_stale(study)
    octcadx.sign(study, exam, "Dr Li")
    assert octcadx.read_exam(study, exam).state == "signed"
    assert not directory.is_stale(study)
    study.labels.assign(1, [PatchWindow(0, 0, 0, 24, 32)], "CC")
    assert directory.is_stale(study)


@pytest.mark.slow
def test_a_run_that_lacks_a_scan_is_retried_and_planning_discards_nothing(patients, grid):
    grid.write_text('methods = ["random"]\nrepeats = 1\n[finetune]\nsize = 64\nepochs = 1')
    plan, file = octcadx.plan_comparison(patients, grid), patients.scans.get(1).path
    file.rename(away := file.with_name("away"))
    assert [arm["failed"] for arm in octcadx.run_comparison(plan)["arms"]] == [1]
    assert file.name in plan.errors[0]
    away.rename(file)
    assert [run["labels"] for run in octcadx.compare(patients, grid)["runs"]] == [8]
    assert octcadx.plan_comparison(patients, grid, restart=True).waiting
    assert not octcadx.plan_comparison(patients, grid).waiting


def test_patients_named_on_one_scan_stay_in_one_fold_also_in_the_snapshot(study, tmp_path):
    named = "A10", "A21", "B21", "B12", "C13", "D14"
    octcadx.import_scans(
        study, [write_scan(tmp_path / device_name(p, c), int(n)) for p, c, n in named]
    )
    (directory := ExperimentDir(tmp_path / "comparison")).take_snapshot(study)
    folds = (directory.splitter.scans(Fold(folds=3, fold=fold)) for fold in range(3))
    tested = ["".join(sorted({s.patient for s in fold if s.split == "test"})) for fold in folds]
    assert sorted(tested) == ["AB", "C", "D"]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_workers_share_a_comparison_over_the_gpus(patients, grid):
    plan = octcadx.plan_comparison(patients, grid, workers=2)
    assert len(plan.gpus) == torch.cuda.device_count()
    assert [arm["runs"] for arm in octcadx.run_comparison(plan)["arms"]] == [2] * 4
