"""Comparing and evaluating models, and reader studies, in the real window."""

import numpy as np
import pytest
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QLabel
from sklearn.metrics import cohen_kappa_score

import octcadx
from napari_octcadx.core.mode import Mode
from napari_octcadx.evaluation import reader_study_controller


@pytest.fixture
def models_tab(window, trained, monkeypatch):
    monkeypatch.setattr(reader_study_controller, "MIN_VIEWING_SECONDS", 0)
    window.open(trained.folder)
    window.click_tab(Mode.MODELS)
    return window.page.models_tab


def evaluate(window):
    window.click(window.page.models_tab.evaluate)
    window.wait(lambda: window.workspace.evaluation.result)
    return window.workspace.evaluation.result.report


def test_an_exported_model_is_imported_and_compares_the_same(window, trained, models_tab, tmp_path):
    models = window.workspace.models
    models.export_to(models_tab.selected, tmp_path / "one.octmodel")
    window.wait(lambda: "Wrote first" in window.message)
    models.import_from(tmp_path / "one.octmodel")
    window.wait(lambda: models.comparison and len(models.comparison.figures) == 2)
    rows = [[models_tab.table.item(row, n).text() for n in range(6)] for row in range(2)]
    assert [row[0] for row in rows] == ["first-2", "● first"]
    assert rows[0][1:] == rows[1][1:]
    accuracy = trained.models.get().card.validation_accuracy
    assert float(rows[0][3][:-1]) == pytest.approx(100 * accuracy, abs=3)
    window.assert_fits()


def test_a_confusion_cell_opens_its_patches_and_the_report_is_written(
    window, trained, models_tab, reports
):
    evaluation, widget, view = window.workspace.evaluation, window.page.evaluation_view, window.view
    confusion = np.array(evaluate(window)["patch"]["confusion"])
    window.assert_fits()
    wrong = confusion - np.diag(confusion.diagonal())
    label, predicted = np.unravel_index(wrong.argmax(), wrong.shape)
    cell = widget.confusion.item(label, predicted + 1)
    assert cell.text() == str(confusion[label, predicted]) != "0"
    window.click(widget.confusion.viewport(), widget.confusion.visualItemRect(cell).center())
    assert len(evaluation.cases) == confusion[label, predicted]
    for case in evaluation.cases[:2]:
        window.wait(
            lambda c=case: view.scan_id == c.scan.id and view.result and not view.is_loading
        )
        assert view.labels[view.cell].answer == trained.settings.classes[label]
        assert view.result.prediction.probabilities[view.cell].argmax() == predicted
        window.click(widget.next)
    before = trained.database.last_action()
    window.press("1")
    window.assert_fits()
    window.click(widget.report)
    window.wait(lambda: reports)
    assert "Texture similarity" in reports[0].read_text("utf-8")
    assert trained.database.last_action() == before  # the key labelled nothing


def begin_reading(window, reader, new_study=None):
    window.click(window.page.models_tab.readers)
    form = window.dialog()
    if new_study:
        QTest.keyClicks(form.name, new_study)
        form.count.setValue(6)
    form.settle.setChecked(reader is None)
    form.reader.setText(reader)
    form.accept()
    window.wait(lambda: window.workspace.reader_study.ready)
    window.activate()
    return [item.reference for item in window.workspace.reader_study.study.items]


def answer_and_leave(window, answers):
    controller, study = window.workspace.reader_study, window.context.study
    for answer in answers:
        scan, (frame, top, left, height, width), _ = controller.study.items[controller.item]
        frames = study.scans.read(study.scans.get(scan)).frames
        (layer,) = window.viewer.layers
        assert np.array_equal(layer.data[0], frames[frame, top:, left:][:height, :width])
        window.press(str(study.settings.classes.index(answer) + 1))
        window.wait(lambda: controller.item is None or controller.ready)
    window.click(window.page.reader_view.leave)


def test_a_reader_sees_only_the_image_and_can_continue_later(window, trained, models_tab):
    labels, truth = trained.labels.all(), begin_reading(window, "First", new_study="pilot")
    visible = " ".join(x.text() for x in window.panel.findChildren(QLabel) if x.isVisible())
    assert "Item 1 of 6" in visible
    assert not any(word in visible for word in ("M0011", "risk", "Model", "trained"))
    answer_and_leave(window, truth[:2])
    begin_reading(window, "first ")
    assert window.workspace.reader_study.index == 2
    answer_and_leave(window, truth[2:])
    assert (trained.labels.all(), len(window.viewer.layers)) == (labels, 0)
    assert octcadx.reader_studies(trained)[0].answers == {"first": dict(enumerate(truth))}


def test_two_readers_settle_and_are_compared_with_the_model(window, trained, models_tab):
    truth = begin_reading(window, "first", new_study="pilot")
    other = ["CC" if truth[0] != "CC" else "MI", *truth[1:]]
    answer_and_leave(window, truth)
    begin_reading(window, "second")
    answer_and_leave(window, other)
    begin_reading(window, None)
    assert window.workspace.reader_study.order == [0]
    assert f"{other[0]} × 1" in window.page.reader_view.detail.text()
    answer_and_leave(window, truth[:1])

    (metrics,) = evaluate(window)["reader_studies"]
    accuracies = {name: reader["accuracy"] for name, reader in metrics["readers"].items()}
    assert accuracies == {"Reader 1": 1, "Reader 2": 5 / 6}
    assert metrics["kappa"][0]["kappa"] == pytest.approx(cohen_kappa_score(truth, other))
    assert (metrics["consensus"]["accuracy"], metrics["model"]["count"]) == (1, 6)
    assert metrics["average"]["accuracy"] == pytest.approx(11 / 12)
    assert metrics["readers"]["Reader 1"]["median_seconds"] > 0
    assert octcadx.reader_studies(trained)[0].adjudicated == {0: truth[0]}
