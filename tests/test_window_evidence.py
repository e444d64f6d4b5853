"""Evaluation and reader studies in the real window."""

import numpy as np
import pytest
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QLabel
from sklearn.metrics import cohen_kappa_score

import octcadx
from napari_octcadx.evaluation import reader_study_controller


def test_a_confusion_cell_opens_its_patches_and_the_report_is_written(window, trained, reports):
    window.drop(trained.folder)
    panel, tab, view = window.panel, window.panel.models_tab, window.panel.models_tab.evaluation
    panel.tabs.turn_to(tab)
    window.wait(tab.evaluate.isEnabled)
    window.click(tab.evaluate)
    window.wait(lambda: panel.evaluating.evaluation)
    window.assert_fits()
    confusion = np.array(panel.evaluating.evaluation.report["patch"]["confusion"])
    wrong = confusion - np.diag(confusion.diagonal())
    label, called = np.unravel_index(wrong.argmax(), wrong.shape)
    cell = view.confusion.item(label, called + 1)
    assert cell.text() == str(confusion[label, called]) != "0"
    window.click(view.confusion.viewport(), view.confusion.visualItemRect(cell).center())
    assert len(panel.evaluating.chosen) == confusion[label, called]
    for case in panel.evaluating.chosen[:2]:
        window.wait(lambda c=case: window.session.scan_id == c.scan.id and window.session.labels)
        window.wait(lambda: window.result.vote)
        assert window.session.labels[window.session.cell].answer == trained.settings.classes[label]
        assert window.result.prediction.probabilities[window.session.cell].argmax() == called
        window.click(view.next)
    before = trained.database.last_action()
    window.press("1")
    window.assert_fits()
    window.click(view.report)
    window.wait(lambda: reports)
    assert "Texture similarity" in reports[0].read_text("utf-8")
    assert trained.database.last_action() == before  # the key labelled nothing


def test_two_readers_read_blind_and_settle_and_are_compared_with_the_model(
    window, trained, monkeypatch
):
    monkeypatch.setattr(reader_study_controller, "GLANCE_SECONDS", 0)
    window.drop(trained.folder)
    panel, reading, view = window.panel, window.panel.blind_reading, window.panel.reader_view
    labels, classes = trained.labels.all(), trained.settings.classes

    def begin(reader, new=None):
        panel.tabs.turn_to(panel.models_tab)
        window.click(panel.models_tab.readers)
        window.wait(window.dialogs)
        form = window.dialog()
        if new:
            QTest.keyClicks(form.name, new)
            form.count.setValue(6)
        form.settle.setChecked(reader is None)
        form.reader.setText(reader)
        form.accept()
        window.wait(lambda: reading.ready)
        window.activate()

    def answer(answers):
        for one in answers:
            window.wait(lambda: reading.ready)
            scan, (frame, top, left, height, width), _ = reading.study.items[reading.item]
            frames = trained.scans.read(trained.scans.get(scan)).frames
            (layer,) = window.viewer.layers
            assert np.array_equal(layer.data[0], frames[frame, top:, left:][:height, :width])
            window.press(str(classes.index(one) + 1))
        window.wait(lambda: reading.item is None or reading.ready)

    begin("First", new="pilot")
    truth = [item.reference for item in reading.study.items]
    other = ["CC" if truth[0] != "CC" else "MI", *truth[1:]]
    shown = " ".join(x.text() for x in panel.findChildren(QLabel) if x.isVisible())
    assert "Item 1 of 6" in shown
    assert not any(word in shown for word in ("M0011", "risk", "Model", "trained"))
    answer(truth[:2])
    window.click(view.leave)
    begin("second")
    answer(other)
    window.click(view.leave)
    begin("first ")
    assert reading.place == 2
    answer(truth[2:])
    window.click(view.leave)
    begin(None)
    assert (reading.order, f"{other[0]} × 1" in view.detail.text()) == ([0], True)
    answer(truth[:1])
    window.click(view.leave)
    assert (trained.labels.all(), len(window.viewer.layers)) == (labels, 0)

    window.click(panel.models_tab.evaluate)
    window.wait(lambda: panel.evaluating.evaluation)
    (figures,) = panel.evaluating.evaluation.report["reader_studies"]
    accuracies = {name: one["accuracy"] for name, one in figures["readers"].items()}
    assert accuracies == {"Reader 1": 1, "Reader 2": 5 / 6}
    assert figures["kappa"][0]["kappa"] == pytest.approx(cohen_kappa_score(truth, other))
    assert (figures["consensus"]["accuracy"], figures["model"]["count"]) == (1, 6)
    assert figures["average"]["accuracy"] == pytest.approx(11 / 12)
    assert figures["readers"]["Reader 1"]["median_seconds"] > 0
    assert octcadx.reader_studies(trained)[0].settled == {0: truth[0]}
