"""Metrics against independent calculations, and the evaluation report."""

import csv
import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import stats
from scipy.spatial.distance import cosine
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

import octcadx
from octcadx.evaluation.agreement import fleiss_kappa
from octcadx.evaluation.bootstrap import bootstrap_intervals
from octcadx.evaluation.cases import PatchCase
from octcadx.evaluation.metrics import binary_metrics, calibration, patch_metrics
from octcadx.evaluation.results import EvaluationReport, PatchMetrics, VerdictMetrics
from octcadx.evaluation.similarity import texture_similarity
from octcadx.imaging.grid import PatchWindow
from octcadx.progress import no_progress
from support import command, device_name, rows_of, write_scan, write_table


def test_the_papers_table_v_comes_out_to_the_digit():
    truth, predicted = [True] * 59 + [False] * 228, [True] * 54 + [False] * 227 + [True] * 6
    metrics = binary_metrics(truth, predicted)
    found = {
        name: [round(100 * value, 2) for value in (metrics[name], *interval)]
        for name, interval in metrics["intervals"].items()
    }
    assert found == {
        "two_way_accuracy": [96.17, 93.25, 98.07],
        "sensitivity": [91.53, 81.32, 97.19],
        "specificity": [97.37, 94.36, 99.03],
        "ppv": [90.00, 79.49, 96.24],
        "npv": [97.80, 94.93, 99.28],
    }


@pytest.mark.slow
@given(st.integers(0, 999))
def test_patch_metrics_match_scikit_learn_and_a_count_of_pairs(seed):
    rng = np.random.default_rng(seed)
    truth, probabilities = np.append(rng.integers(0, 4, 30), range(4)), rng.dirichlet([1] * 4, 34)
    metrics = patch_metrics(truth.tolist(), probabilities, [1, 3])
    high, risk = truth % 2 == 1, probabilities[:, 1] + probabilities[:, 3]
    assert (
        metrics["confusion"] == reference.confusion_matrix(truth, probabilities.argmax(1)).tolist()
    )
    assert metrics["accuracy"] == reference.accuracy_score(truth, probabilities.argmax(1))
    assert metrics["sensitivity"] == reference.recall_score(high, risk >= 0.5)
    assert metrics["specificity"] == reference.recall_score(~high, risk < 0.5)
    assert metrics["auc"] == pytest.approx((risk[high, None] > risk[~high]).mean())


def test_an_undefined_metric_is_none():
    metrics = patch_metrics([0], np.array([[0.9, 0.1]]), [1])
    assert (metrics["specificity"], metrics["sensitivity"], metrics["auc"]) == (1, None, None)
    assert patch_metrics([], np.zeros((0, 2)), [1])["accuracy"] is None


def test_evaluate_counts_the_test_patients_patches_and_no_others(trained, cohort):
    tested = [scan.path for scan in trained.scans.all() if scan.split == "test"]
    risks = {result.path.name: result.risk for result in octcadx.score(trained, tested)}
    cells = [
        (row["label"] in ("HSIL", "CC"), risks[name][int(row["frame"]), int(row["patch"])])
        for row in rows_of(cohort / "patches.csv")
        if (name := row["path"].split("/")[-1]) in risks and not row["label"].startswith("un")
    ]
    report = octcadx.evaluate(trained)
    assert report["patch"]["count"] + report["patch"]["unreadable"] == len(cells)
    found = [risk >= 0.5 for high, risk in cells if high and not np.isnan(risk)]
    assert report["patch"]["sensitivity"] == pytest.approx(np.mean(found))
    assert report["patch"]["auc"] > 0.8
    assert (report["patients"], report["volume"]["count"], report["synthetic"]) == (5, 5, True)


@pytest.mark.slow
def test_bootstrap_intervals_match_scipys_over_patients_and_outgrow_the_exact_ones():
    rng, patients = np.random.default_rng(0), np.repeat(np.arange(60), 8)
    high = patients % 2 == 0
    score = (high + rng.normal(0, 0.6, 60)[patients] + rng.normal(0, 0.1, 480)).round(1)
    cases = np.arange(480).reshape(60, 8)

    def statistics(drawn):
        truth, risk = high[cases[drawn]].ravel(), score[cases[drawn]].ravel()
        wins = stats.mannwhitneyu(risk[truth], risk[~truth]).statistic
        return (risk[truth] >= 0.5).mean(), wins / truth.sum() / (~truth).sum()

    expected = stats.bootstrap(
        (np.arange(60),), statistics, n_resamples=1000, vectorized=False, method="percentile", rng=1
    ).confidence_interval
    found = bootstrap_intervals(list(map(str, patients)), high, score >= 0.5, score)
    assert [*found["sensitivity"], *found["auc"]] == pytest.approx(
        np.transpose(expected).ravel(), abs=0.02
    )
    exact = binary_metrics(high, score >= 0.5)["intervals"]["sensitivity"]
    assert np.ptp(found["sensitivity"]) > 2 * np.ptp(exact)
    assert bootstrap_intervals(["a", "a"], [True, False], [True, True], [1, 0])["auc"] is None


def test_calibration_matches_scikit_learn():
    rng = np.random.default_rng(0)
    risk = np.append(rng.beta(0.5, 0.5, 300), (0, 0.5, 1))
    high = rng.random(303) < risk
    found, (shares, risks) = (
        calibration(high, risk),
        calibration_curve(high, risk, n_bins=10, strategy="uniform"),
    )
    assert np.array(found["bins"])[:, :2] == pytest.approx(np.transpose([risks, shares]))
    assert found["brier"] == pytest.approx(reference.brier_score_loss(high, risk))


def test_fleiss_kappa_has_the_textbook_value():
    # Ten subjects, 14 raters and five categories: the usual worked example, whose kappa is 0.210.
    rows = "0000e 02642 00356 03920 22811 77000 32630 25322 65210 02237"
    votes = np.array([[int(digit, 16) for digit in row] for row in rows.split()])
    assert fleiss_kappa(votes) == pytest.approx(0.210, abs=5e-4)
    assert fleiss_kappa(np.array([[2, 0], [2, 0]])) is None


@pytest.fixture(scope="module")
def evaluated(trained_once, tmp_path_factory):
    """The output of `octcadx evaluate`, with a patient who has a blank scan and a missing one."""
    folder = tmp_path_factory.mktemp("evaluated")
    study = octcadx.Study(shutil.copytree(trained_once.folder, folder / "study"))
    blank = write_scan(folder / device_name("Secret", 1))
    missing = write_scan(folder / device_name("Secret", 2), 1)
    rows = (f"{file.name},Secret,HSIL,test,<b>$East$" for file in (blank, missing))
    octcadx.import_table(study, write_table(folder, "path,patient,label,split,site", *rows))
    missing.unlink()
    done = command("evaluate", study.folder, "--out", folder / "out", "--json", status=1)
    files = {file.suffix: file.read_text("utf-8-sig") for file in (folder / "out").iterdir()}
    return SimpleNamespace(
        study=study, missing=missing, done=done, report=json.loads(done.stdout), files=files
    )


def test_a_volume_that_cannot_be_read_counts_as_a_miss(evaluated):
    report, east = evaluated.report, evaluated.report["sites"]["<b>$East$"]
    assert evaluated.missing.name in evaluated.done.stderr
    assert (east["volume"]["inadequate"], east["volume"]["sensitivity"]) == (2, 0)
    assert (east["patient"]["count"], east["patient"]["specificity"]) == (1, None)
    assert (report["volume"]["count"], report["patient"]["count"]) == (7, 6)


def test_the_report_names_no_patient_and_no_file(evaluated):
    patients = {scan.patient for scan in evaluated.study.scans.all() if scan.split == "test"}
    secrets = "Secret", str(evaluated.missing.parent), *patients
    texts = *evaluated.files.values(), evaluated.done.stdout
    assert [secret for secret in secrets for text in texts if secret in text] == []


def test_the_html_report_is_self_contained_and_escaped(evaluated):
    page = evaluated.files[".html"]
    assert page.count("<svg") >= 4
    assert "&lt;b&gt;$East$" in page
    assert "synthetic" in page
    assert not re.search(r"""(src|href)=["'](?!#)""", page)


def test_the_csv_report_has_the_same_metrics(evaluated):
    table = {tuple(row[:3]): row[3:] for row in csv.reader(evaluated.files[".csv"].splitlines())}
    assert float(table["patch", "all", "auc"][0]) == evaluated.report["patch"]["auc"]
    assert table["patient", "<b>$East$", "specificity"][0] == "undefined"


def test_the_report_has_the_keys_that_its_types_declare(evaluated):
    report = evaluated.report
    assert report.keys() == EvaluationReport.__annotations__.keys() - {"segmentation"}
    assert report["patch"].keys() == PatchMetrics.__annotations__.keys()
    for level in ("volume", "patient"):
        assert VerdictMetrics.__required_keys__ <= report[level].keys()
        assert report[level].keys() <= VerdictMetrics.__annotations__.keys()


def test_similarity_is_the_cosine_of_a_confused_patchs_texture_and_the_other_class(stripes):
    scans = stripes.scans.all()[:3]  # MI, CC, MI
    as_cc, window = np.eye(5)[4], PatchWindow(0, 0, 0, 96, 96)
    cases = [PatchCase(scan, window, 4 * (n % 2), as_cc) for n, scan in enumerate(scans[:2])]
    codes = (octcadx.lbp(stripes.scans.read(scan).frames[0]).astype("f") for scan in scans[:2])
    vectors = [
        np.ravel(Image.fromarray(x - x.min()).resize((224, 224), Image.BILINEAR)) for x in codes
    ]
    expected = 1 - cosine(*np.array(vectors, float))
    assert texture_similarity(stripes, cases, no_progress) == {
        (0, 4): [pytest.approx(expected, abs=1e-4)]
    }


def test_an_external_study_is_tested_whole_unless_the_model_knows_its_pixels(
    trained, study, scans_of, tmp_path
):
    for name in ("MI", "CC"):
        pixels = octcadx.read_volume(scans_of(name)[0]).frames[:1, :, ::-1]
        write_scan(tmp_path / f"{name}.tif", pixels=pixels)
    octcadx.import_table(
        study, write_table(tmp_path, "path,patient,label", "MI.tif,a,MI", "CC.tif,b,CC")
    )
    report = octcadx.evaluate(trained, external=study)
    assert (report["external"], report["volume"]["count"], report["volume"]["auc"]) == (True, 2, 1)
    known = next(scan for scan in trained.scans.all() if scan.split == "train")
    study.scans.correct(1, known.patient, None)  # another hospital's patient may have the same ID
    assert octcadx.evaluate(trained, external=study)["volume"]["count"] == 2
    dimmer = (trained.scans.read(known).frames * 0.9).astype(np.uint8)
    octcadx.import_scans(study, write_scan(tmp_path / "dimmer.tif", pixels=dimmer))
    with pytest.raises(octcadx.UserError, match="has seen"):
        octcadx.evaluate(trained, external=study)
