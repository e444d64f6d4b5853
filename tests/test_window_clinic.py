"""A clinic visit in the real window, with its worker and files."""

import shutil

import numpy as np
import pytest
from qtpy.QtTest import QTest

import octcadx
from driving import Window
from sample_data import simulate
from support import pdf_pages, rows_of, write_scan, write_table


def test_a_visit_from_twelve_files_to_a_signed_report_and_its_pathology(
    window, trained, study, reports, own_language, tmp_path
):
    octcadx.export_model(trained, tmp_path / "model.octmodel")
    study.models.activate(octcadx.import_model(study, tmp_path / "model.octmodel").name)
    table = simulate(tmp_path / "patient", 1, seed=9, volumes=12, frames=3)
    files = {int(row["clock"]): table.parent / row["path"] for row in rows_of(table)}
    lesion = {int(row["clock"]) for row in rows_of(table) if row["label"] in ("HSIL", "CC")}
    bad, export = min(set(files) - lesion), tmp_path / "export"
    export.mkdir()
    window.panel.choose_language("en")
    window = Window(window.viewer, window.qtbot)
    panel, visit = window.panel, window.panel.visit
    listed, tab = panel.worklist_tab, panel.exam_tab

    window.viewer.open(study.folder, plugin="napari-octcadx")
    window.wait(lambda: window.session.study)
    panel.tabs.turn_to(listed)
    window.click(listed.folder)
    window.dialog().folder.value = export
    window.dialog().accept()
    for clock, file in files.items():
        if clock != bad:
            shutil.copy(file, export)
    glare = octcadx.read_volume(files[bad]).frames * np.uint16(4)
    write_scan(export / files[bad].name, pixels=glare.clip(0, 255).astype(np.uint8))
    window.wait(lambda: f"{bad} o'clock. Glare" in panel.alert.words.text())
    window.wait(lambda: listed.model.rows and listed.model.rows[0].cells[2] == "Scored")
    assert listed.model.rows[0].cells[3] == "▲ High-risk ○"

    window.activate()
    window.click_row(listed.table, 0)
    window.wait(lambda: visit.reading and window.result.vote)
    (site, *_), risk = visit.exam.assessment.sites, window.result.risk
    assert site.clock == visit.reading.clock in lesion
    assert window.session.cell == max(window.result.vote.crosses, key=lambda cell: risk[cell])
    assert f"incomplete. Scan again: {bad} o'clock" in panel.summary.detail.text()
    assert "trained on synthetic scans" in panel.banner.detail.text()
    window.press("4")  # meant as 4 o'clock, it must label nothing
    window.assert_fits()
    window.click(panel.summary.clock, panel.summary.clock.middle_of(bad).toPoint())
    window.wait(lambda: "Inadequate: scan again" in window.headline)

    shutil.copy(files[bad], export / files[bad].name.replace("_S", "_S1"))
    window.wait(lambda: visit.exam.assessment.complete and not panel.alert.isVisible())
    assert (tab.volumes.count(), visit.record.state) == (13, "scored")
    for finding in visit.exam.findings:
        window.press("J")
        window.wait(lambda scan=finding.scan: scan in visit.record.opened & {visit.reading.scan})
    window.wait(lambda: visit.record.state == "reviewed")

    other = next(r for r in visit.exam.findings[1:] if r.status == "high-risk")
    window.click(panel.summary.clock, panel.summary.clock.middle_of(other.clock).toPoint())
    window.wait(lambda: visit.reading.scan == other.scan)
    window.click(tab.overrule)
    window.dialog().verdict.setCurrentText("● Low-risk")
    window.dialog().accept()
    window.wait(lambda: window.dialog().fault.text() == "Please give a reason.")
    QTest.keyClicks(window.dialog().reason, "Metaplasia")
    window.dialog().accept()
    window.wait(lambda: "(the model: High-risk): Metaplasia" in panel.banner.detail.text())
    assert visit.exam.assessment.sectors[other.clock].status == "low-risk"

    window.click(tab.sign)
    window.wait(window.dialogs)
    QTest.keyClicks(window.dialog().conclusion, "Take one biopsy.")
    window.dialog().reject()  # her draft is kept
    window.wait(lambda: visit.exam.conclusion)
    window.click(tab.sign)
    window.wait(window.dialogs)
    QTest.keyClicks(window.dialog().signer, "Signer")
    window.dialog().accept()
    window.wait(lambda: "Version 1, signed by Signer" in panel.summary.standing.text())
    assert (tab.amend.isVisible(), tab.overrule.isEnabled()) == (True, False)
    window.click(tab.report)
    window.wait(lambda: reports)
    page = pdf_pages(reports[0])[0]
    assert all(x in page for x in ("Take one biopsy.", "Metaplasia", "Glare", "High-risk"))

    window.click(tab.pathology)
    window.dialog().clock.setValue(site.clock)
    window.dialog().diagnosis.setCurrentText("HSIL")
    window.dialog().accept()
    window.wait(lambda: f"{site.clock} o'clock: HSIL" in panel.summary.detail.text())
    assert (study.labels.all(), window.message) == ([], "")
    window.assert_fits()

    panel.choose_language("zh_CN")
    window = Window(window.viewer, window.qtbot)
    panel, listed = window.panel, window.panel.worklist_tab
    window.wait(lambda: "低风险" in window.headline and window.result.vote)
    window.assert_fits()
    window.click(panel.exam_tab.report)
    window.wait(lambda: len(reports) == 2)
    assert "宫颈 OCT 检查报告" in pdf_pages(reports[1])[0]
    window.click(panel.summary.clock, panel.summary.clock.middle_of(bad).toPoint())
    window.press("W")
    window.choose(listed.view, "与病理不符")
    rows = "patient,clock,diagnosis", f"{rows_of(table)[0]['patient']},{other.clock},CIN3"
    panel.listing.import_pathology(write_table(tmp_path, *rows))
    window.wait(lambda: [row.scan for row in listed.model.rows] == [other.scan])
    assert listed.model.rows[0].cells[2:] == ("▲ 高风险", "● 低风险")
    window.click_row(listed.table, 0)
    window.wait(lambda: window.session.scan_id == other.scan and panel.label_tab.isVisible())
    window.press("4")
    window.wait(study.labels.all)
    assert [(label.scan, label.answer) for label in study.labels.all()] == [(other.scan, "HSIL")]
    assert octcadx.worklist(study).lines[0].state == "signed"
    window.session.close()


def test_a_whole_exam_is_given_to_the_right_patient_and_the_window_follows(window, study, tmp_path):
    scans = [write_scan(tmp_path / f"typo_circle_1_C0{n}_S1.tif", n) for n in (1, 2)]
    octcadx.import_scans(study, scans)
    window.drop(study.folder)
    panel = window.panel
    panel.tabs.turn_to(panel.exam_tab)
    window.wait(lambda: panel.visit.exam and panel.visit.record.state == "new")
    assert "Inadequate" in window.headline  # with no model
    window.click(panel.study_bar.edit)
    form = window.dialog()
    form.patient.setText("right")
    form.clock.setValue(9)
    form.day.setText("2026-12-31")
    form.whole_exam.setChecked(True)
    form.accept()
    window.wait(lambda: panel.visit.exam and panel.visit.exam.patient == "right")
    window.wait(lambda: panel.visit.exam.assessment.clocks_with("inadequate") == [2, 9])
    assert [(x.patient, x.day) for x in octcadx.worklist(study).lines] == [("right", "2026-12-31")]


@pytest.mark.parametrize(
    ("answer", "results"), [("same", ["high-risk"]), ("separate", ["high-risk", "low-risk"])]
)
def test_she_says_whether_a_lesion_with_a_wrong_date_is_of_todays_visit(
    window, device, answer, results
):
    device.write_visit(when="2027-01-04 08:00")
    (today,) = device.deliver()
    device.write(7, "high-risk", when="2000-01-01 00:01")
    device.deliver()
    panel, question = window.panel, window.panel.summary.question
    window.viewer.open(device.study.folder, plugin="napari-octcadx")
    window.wait(lambda: "exam of 2027-01-04" in panel.alert.words.text())
    rows = panel.worklist_tab.model.rows
    window.click_row(panel.worklist_tab.table, [row.exam for row in rows].index(today.exam))
    window.wait(question.isVisible)
    assert "dated 2000-01-01" in question.words.text()
    assert "Review" in panel.summary.result.text()
    window.assert_fits()
    window.click(getattr(question, answer))
    window.wait(lambda: not question.isVisible())
    assert [line.result for line in octcadx.worklist(device.study).lines] == results
    assert panel.visit.exam.result == results[-1]
