import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

import octcadx
from octcadx.evaluation.figures import patch_figures, proportions, two_way_counts
from support import rows_of


def test_the_papers_table_v_comes_out_to_the_digit():
    truth, called = [True] * 59 + [False] * 228, [True] * 54 + [False] * 227 + [True] * 6
    figures = proportions(**two_way_counts(truth, called))
    found = {
        name: [round(100 * value, 2) for value in (figures[name], *interval)]
        for name, interval in figures["intervals"].items()
    }
    assert found == {
        "two_way_accuracy": [96.17, 93.25, 98.07],
        "sensitivity": [91.53, 81.32, 97.19],
        "specificity": [97.37, 94.36, 99.03],
        "ppv": [90.00, 79.49, 96.24],
        "npv": [97.80, 94.93, 99.28],
    }


@given(st.integers(0, 999))
def test_patch_figures_match_scikit_learn_and_a_count_of_pairs(seed):
    rng = np.random.default_rng(seed)
    truth, probabilities = np.append(rng.integers(0, 4, 30), range(4)), rng.dirichlet([1] * 4, 34)
    figures = patch_figures(truth.tolist(), probabilities, [1, 3])
    high, risk = truth % 2 == 1, probabilities[:, 1] + probabilities[:, 3]
    assert figures["confusion"] == metrics.confusion_matrix(truth, probabilities.argmax(1)).tolist()
    assert figures["accuracy"] == metrics.accuracy_score(truth, probabilities.argmax(1))
    assert figures["sensitivity"] == metrics.recall_score(high, risk >= 0.5)
    assert figures["specificity"] == metrics.recall_score(~high, risk < 0.5)
    assert figures["auc"] == pytest.approx((risk[high, None] > risk[~high]).mean())


def test_an_undefined_figure_is_none():
    figures = patch_figures([0], np.array([[0.9, 0.1]]), [1])
    assert (figures["specificity"], figures["sensitivity"], figures["auc"]) == (1, None, None)
    assert patch_figures([], np.zeros((0, 2)), [1])["accuracy"] is None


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
