"""The plugin's controllers on real studies, without a viewer or widgets."""

from threading import Event

import numpy as np
import pytest

import octcadx
from driving import blocked, stored_cells
from napari_octcadx.core.mode import Mode, ModeCapability
from napari_octcadx.evaluation import reader_study_controller
from octcadx.clinic import decisions
from octcadx.diagnosis.finding import VolumeFinding
from octcadx.diagnosis.prediction import Prediction
from planted import plant, plant_model
from support import add_stripes, damage, no_room, on_linux, pdf_pages, write_scan, write_table


def add_scans(study, folder, count=2):
    """Scans of three frames, each with one patch."""
    paths = [write_scan(folder / f"{n}.tif", n, (3, 24, 32)) for n in range(count)]
    octcadx.import_scans(study, paths)
    return paths


def answers(study):
    return [(label.scan, label.answer) for label in study.labels.all()]


@pytest.fixture
def workspace(app, study, tmp_path):
    """An open study of two scans, at the first."""
    add_scans(study, tmp_path)
    app.open(study.folder)
    return app.workspace


@pytest.fixture
def tissue(app, study, scans_of):
    """The label controller of an open study, at a scan of 3 frames by 7 readable patches."""
    octcadx.import_scans(study, scans_of("MI")[0])
    app.open(study.folder)
    return app.workspace.labelling


def test_a_label_is_drawn_only_once_it_is_stored(app, workspace, study):
    with blocked(app.view.jobs.edits):
        workspace.labelling.label("CC")
        assert (app.view.labels, answers(study)) == ({}, [])
    app.wait(lambda: app.view.labels)
    assert list(app.view.labels.values()) == study.labels.all()


def test_a_label_that_is_stored_late_is_not_drawn_on_the_next_scan(app, workspace, study):
    with blocked(app.view.jobs.edits):
        workspace.labelling.label("CC")
        app.context.show_neighbour(1)
        app.wait(lambda: app.view.scan_id == 2)
        drawn = []
        app.view.labels_changed.connect(lambda: drawn.extend(app.view.labels))
    app.wait_for_edits()
    assert (drawn, answers(study)) == ([], [(1, "CC")])


def test_a_key_pressed_while_the_next_scan_loads_labels_neither(app, workspace, study):
    app.context.show_neighbour(1)
    workspace.labelling.label("CC")
    app.wait(lambda: app.view.scan_id == 2)
    assert ("not stored" in app.message, answers(study)) == (True, [])


def test_a_key_pressed_before_an_undo_has_shown_its_patch_labels_nothing(app, workspace, study):
    workspace.labelling.label("CC")
    workspace.labelling.undo()
    workspace.labelling.label("MI")
    app.wait_for_edits()
    assert ("not stored" in app.message, answers(study)) == (True, [])


def test_labelling_goes_on_during_an_import_which_then_leaves_the_patch_alone(
    app, workspace, study, tmp_path
):
    with blocked(app.view.jobs.imports):
        app.context.import_files(write_scan(tmp_path / "new.tif", 9))
        workspace.labelling.label("CC")
        app.wait(lambda: app.view.labels)
        app.context.show_neighbour(1)
        app.wait(lambda: app.view.scan_id == 2)
    app.wait(lambda: len(app.context.snapshot.scans) == 3)
    assert (app.view.target_id, answers(study)) == (2, [(1, "CC")])
    assert app.message == "The import has finished."


@pytest.mark.parametrize(("selects", "scan_id"), [(False, 3), (True, 1)])
def test_an_import_shows_its_scan_unless_a_patch_was_selected_meanwhile(
    app, workspace, tmp_path, selects, scan_id
):
    app.context.import_files(write_scan(tmp_path / "new.tif", 9))
    if selects:
        app.view.selection.select(1, 0)
    app.wait(lambda: len(app.context.snapshot.scans) == 3)
    assert app.view.target_id == scan_id


def test_a_scan_can_be_labelled_once_it_is_added_even_if_a_patch_was_selected_meanwhile(
    app, workspace, study, tmp_path
):
    app.view.show(path := write_scan(tmp_path / "loose.tif", 9, (3, 24, 32)))
    app.wait(lambda: app.view.loaded.path == path)
    app.context.import_files(path)
    app.view.selection.select(1, 0)
    app.wait(lambda: len(app.context.snapshot.scans) == 3 and not app.view.is_loading)
    workspace.labelling.label("CC")
    app.wait_for_edits()
    assert stored_cells(study, 3) == {(1, 0): "CC"}


def test_a_label_reaches_its_own_study_when_another_opens_first(app, workspace, study, tmp_path):
    add_scans(other := octcadx.Study.create(tmp_path / "other"), tmp_path)
    with blocked(app.view.jobs.edits):
        workspace.labelling.label("CC")
        app.session.open(other.folder)
        app.wait(lambda: app.workspace is not workspace and app.view.loaded)
    app.wait_for_edits()
    assert (answers(study), answers(other), app.view.labels) == ([(1, "CC")], [], {})


def test_a_label_that_fails_after_its_study_has_closed_is_reported(app, workspace, study):
    with blocked(app.view.jobs.edits):
        workspace.labelling.label("CC")
        app.session.switch_to(None)
        damage(study.database.file, "overwritten")
    app.wait(lambda: "That label was not stored" in app.message)
    assert app.session.notifier.damaged_file == study.database.file


@on_linux
def test_labelling_goes_on_after_a_full_disk(app, workspace, study):
    with no_room(100):
        workspace.labelling.label("CC")
        app.wait(lambda: "not stored" in app.message and "full" in app.message)
    app.view.selection.select(0, 0)
    workspace.labelling.label("CC")
    app.wait(lambda: app.view.labels)
    assert answers(study) == [(1, "CC")]


def test_the_rest_leaves_out_labels_that_are_still_being_stored(app, tissue, study):
    with blocked(app.view.jobs.edits):
        tissue.label("CC")
        tissue.select_unlabelled()
        assert app.view.selection.cells == set(np.ndindex(3, 7)) - {(0, 0)}


def test_a_class_for_a_block_skips_unreadable_patches_and_a_lesion(app, study, scans_of, tmp_path):
    frames = octcadx.read_volume(scans_of("MI")[0]).frames
    frames[2] = 0
    octcadx.import_scans(study, write_scan(tmp_path / "lost.tif", pixels=frames))
    app.open(study.folder)
    labelling, selection = app.workspace.labelling, app.view.selection
    labelling.label("CC")
    for first_frame, answer in ((0, "MI"), (2, "EP")):
        selection.select(first_frame, 0)
        selection.select(2, 6, extend=True)
        labelling.label(answer)
    app.wait_for_edits()
    assert stored_cells(study, 1) == dict.fromkeys(np.ndindex(2, 7), "MI") | {(0, 0): "CC"}
    assert "unreadable" in app.message and "High-risk labels kept: 1" in app.message


def test_a_block_is_never_selected_while_the_heat_matrix_is_hidden(app, tissue):
    app.view.selection.select_frame()
    app.workspace.select_tab(Mode.MODELS)
    assert len(app.view.selection.cells) == 1
    app.view.selection.select_frame()
    assert app.view.mode is Mode.LABEL


def test_a_queue_ends_even_if_an_answer_was_cleared(app, patch_study, tmp_path):
    app.open(add_stripes(patch_study, tmp_path, [("", "test")] * 2).folder)
    navigator, labelling, view = app.workspace.navigator, app.workspace.labelling, app.view
    navigator.set_mode("test")
    app.wait(lambda: navigator.offer_is_selected and not view.is_loading)
    first = view.scan_id
    labelling.label("MI")
    app.wait(lambda: navigator.offer_is_selected and view.scan_id != first and not view.is_loading)
    app.wait(patch_study.labels.all)
    patch_study.labels.assign(first, [patch_study.labels.of(first)[0].window], None)
    labelling.label("CC")
    app.wait(lambda: "no more patches of test patients" in app.message)
    assert [label.answer for label in patch_study.labels.all()] == ["CC"]


def test_a_test_patient_does_not_open_at_the_models_worst_patch(app, study, tmp_path):
    model = plant_model(study)
    rows = [f"{write_scan(tmp_path / f'{n}.tif', n, (3, 24, 32))},{n},test" for n in range(3)]
    octcadx.import_table(study, write_table(tmp_path, "path,patient,split", *rows))
    shares = np.float32([[[1 - risk, 0, 0, risk, 0]] for risk in (0.1, 0.2, 0.9)])
    for scan in study.scans.all():
        planted = Prediction(shares, np.zeros((3, 5, 1, 1), "f2"), np.zeros(3, bool))
        study.models.store(model, scan.digest, planted)
    app.open(study.folder)
    assert app.view.result and app.view.cell == (2, 0)
    app.view.blind_test_patients(True)
    app.context.show_neighbour(1)
    app.wait(lambda: app.view.scan_id == 2)
    assert (app.view.cell, app.view.blind, app.view.result) == ((0, 0), True, None)


def test_the_verdict_shown_is_the_stored_one(app, study, tmp_path):
    model, (path,) = plant_model(study), add_scans(study, tmp_path, 1)
    plant(study, path, "low-risk")
    stored = VolumeFinding(verdict="high-risk", worst=(1, 0))
    study.findings.store(model.id, study.scans.get(1).digest, stored)
    app.open(study.folder)
    assert (app.view.finding, app.view.cell) == (stored, (1, 0))


def test_a_scan_that_cannot_be_read_leaves_no_verdict_behind(app, study, tmp_path):
    plant_model(study)
    first, second = add_scans(study, tmp_path)
    plant(study, first, "low-risk")
    second.unlink()
    app.open(study.folder)
    assert app.view.result
    app.context.show_neighbour(1)
    app.wait(lambda: second.name in app.message)
    assert (app.view.loaded, app.view.finding) == (None, None)


def test_a_scan_that_is_newer_than_the_list_can_be_shown(app, workspace, study, tmp_path):
    octcadx.import_scans(study, write_scan(tmp_path / "new.tif", 9))
    app.context.go_to(3, (1, 0))
    app.wait(lambda: app.view.scan_id == 3 and len(app.context.snapshot.scans) == 3)
    assert app.view.cell == (1, 0)


def test_the_monitor_notices_other_peoples_labels_and_scans(app, workspace, study, tmp_path):
    study.labels.assign(1, [app.view.loaded.grid.window(2, 0)], "EP")
    octcadx.import_scans(study, write_scan(tmp_path / "new.tif", 9))
    workspace.monitor.poll()
    app.wait(lambda: list(app.view.labels) == [(2, 0)] and len(app.context.snapshot.scans) == 3)


def test_opening_another_study_stops_the_workers_and_keeps_the_tab(app, workspace, tmp_path):
    scorer = app.context.scorer
    workspace.select_tab(Mode.TRAIN)  # which asks the worker for its hardware
    app.wait(lambda: scorer.process)
    app.session.create_study(tmp_path / "other", octcadx.Settings())
    app.wait(lambda: app.workspace is not workspace and scorer.process.poll() is not None)
    app.wait(lambda: not workspace.context.jobs.pool.pending)
    assert (app.view.mode, app.message) == (Mode.TRAIN, "")


def test_closing_a_study_stops_its_evaluation(app, stripes, monkeypatch):
    model, scored, released = plant_model(stripes), [], Event()
    for scan in stripes.scans.all():
        plant(stripes, scan.path, "low-risk")
    app.session.switch_to(stripes)
    context, predict = app.context, app.context.scorer.predict
    monkeypatch.setattr(
        context.scorer, "predict", lambda *a: (scored.append(a), released.wait(), predict(*a))[-1]
    )
    app.workspace.evaluation.evaluate(model)
    app.wait(lambda: scored)
    app.session.switch_to(None)
    released.set()
    app.wait(lambda: not context.jobs.pool.pending)
    assert (len(scored), app.message) == (1, "")


def test_a_restore_keeps_the_tab(app, workspace, study):
    workspace.select_tab(Mode.EXAM)  # where a digit labels nothing
    damage(study.database.file, "overwritten")
    app.session.restore(study.folder)
    app.wait(lambda: app.workspace and app.view.loaded)
    assert app.view.mode is Mode.EXAM


def test_a_study_of_patches_has_no_exam_tabs(app, patch_study):
    app.session.switch_to(patch_study)
    app.workspace.select_tab(Mode.WORKLIST)
    assert app.view.mode is Mode.LABEL


def test_label_keys_are_disabled_wherever_a_digit_could_mean_something_else():
    allowed = {mode for mode in Mode if mode.allows(ModeCapability.LABEL_KEYS)}
    assert allowed == {Mode.LABEL, Mode.TRAIN, Mode.MODELS}


def test_a_stroke_is_stored_in_its_own_scan_when_the_next_one_opens(app, workspace, study):
    painting = workspace.painting
    workspace.select_tab(Mode.PAINT)
    app.wait(lambda: painting.draft)
    painting.draft.pixels[1, 5, 5] = 7
    app.context.show_neighbour(1)
    app.wait(lambda: painting.draft and painting.draft.scan_id == 2)
    assert (study.masks.index().keys(), study.masks.of(1)[1].max()) == ({1}, 7)
    assert not painting.draft.pixels.any()


def test_an_exam_opens_at_its_worst_scan_and_leaves_the_queue(app, study, scored_exam):
    app.open(study.folder)
    exams, navigator = app.workspace.exams, app.workspace.navigator
    navigator.set_mode("test")
    exams.open(scored_exam)
    app.wait(lambda: exams.reading)
    assert (exams.reading.status, app.view.mode, navigator.mode) == ("high-risk", Mode.EXAM, "scan")


def test_a_signed_exam_is_shown_with_the_model_that_it_was_signed_with(app, study, scored_exam):
    first = study.models.get()
    decisions.sign(study, scored_exam, "Signer", "Biopsy.")
    second = plant_model(study)
    app.session.switch_to(study)
    app.workspace.exams.open(scored_exam)
    app.wait(lambda: app.view.result)
    assert app.context.model.id == first.id
    app.workspace.select_tab(Mode.LABEL)
    assert (app.context.model.id, app.view.result) == (second.id, None)


def test_a_report_waits_for_the_conclusion_but_not_for_an_export(app, study, scored_exam):
    app.session.switch_to(study)
    exams, jobs, files = app.workspace.exams, app.view.jobs, []
    exams.open(scored_exam)
    app.wait(lambda: exams.exam)
    exams.write_report(files.append)  # the first is slow
    app.wait(lambda: files)
    with blocked(jobs.edits):
        exams.decide(lambda study: decisions.save_conclusion(study, scored_exam, "One biopsy."))
        exams.write_report(files.append)
        app.qtbot.wait(500)
    app.wait(lambda: len(files) == 2)
    assert "One biopsy." in pdf_pages(files[1])[0]
    with blocked(jobs.exports):
        exams.write_report(files.append)
        app.wait(lambda: len(files) == 3)


def test_the_worklist_shows_the_latest_search(app, study, scored_exam):
    app.session.switch_to(study)
    worklist, totals = app.workspace.worklist, []
    app.workspace.select_tab(Mode.WORKLIST)
    app.wait(lambda: worklist.listed.total == 1)
    worklist.changed.connect(lambda: totals.append(worklist.listed.total))
    worklist.set_filter("P", "all")
    worklist.set_filter("nobody", "all")
    app.wait(lambda: totals)
    assert set(totals) == {0}


def test_a_reader_cannot_answer_an_item_unseen(app, stripes, monkeypatch):
    monkeypatch.setattr(reader_study_controller, "MIN_VIEWING_SECONDS", float("inf"))
    app.session.switch_to(stripes)
    controller = app.workspace.reader_study
    controller.create("pilot", "patches", None, "first")
    app.wait(lambda: controller.ready)
    controller.answer("MI")
    app.wait_for_edits()
    assert (app.view.mode, octcadx.reader_studies(stripes)[0].answers) == (Mode.READER_STUDY, {})


def test_an_unreadable_item_does_not_name_its_patient(app, stripes):
    for scan in stripes.scans.all():
        scan.path.unlink()
    app.session.switch_to(stripes)
    controller = app.workspace.reader_study
    controller.create("pilot", "patches", None, "first")
    app.wait(lambda: controller.error)
    assert (controller.ready, ".png" in controller.error, app.message) == (False, False, "")


def test_an_answer_that_fails_after_the_reader_has_left_is_reported(app, stripes, monkeypatch):
    monkeypatch.setattr(reader_study_controller, "MIN_VIEWING_SECONDS", 0)
    app.session.switch_to(stripes)
    controller = app.workspace.reader_study
    controller.create("pilot", "patches", None, "first")
    app.wait(lambda: controller.ready)
    with blocked(app.view.jobs.edits):
        controller.answer("no such class")
        controller.end()
    app.wait_for_edits()
    assert "no such class" in app.message
