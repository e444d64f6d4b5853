"""Which scans make one visit, when copying and the device's clock make their times false."""

import shutil
from datetime import date, datetime, timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import octcadx
from octcadx import UserError
from octcadx.clinic import exam_text, folder_watcher
from octcadx.clinic.worklist import alerts
from planted import Device, plant_model
from support import command, device_name, pdf_pages, rows_of, write_table

MORNING, AFTERNOON = "2027-01-04 08:00", "2027-01-04 16:00"


def results(lines):
    return sorted((row.result, row.volumes, row.has_question) for row in lines)


@pytest.mark.slow
@pytest.mark.parametrize("watched", [True, False])
def test_two_visits_copied_at_one_time_stay_apart(device, tmp_path, watched):
    device.write_visit({5: "review"}, when="2026-01-04 10:00", under="2026")
    device.write_visit(when="2027-01-04 10:00", under="2027")
    originals = device.folder.rename(tmp_path / "originals")
    shutil.copytree(originals, device.folder, copy_function=shutil.copy)  # as `cp -r` does
    if not watched:
        octcadx.import_scans(device.study, device.folder)
    assert results(device.deliver()) == [("low-risk", 12, False), ("review", 12, False)]


@pytest.fixture(scope="module")
def two_visits(tmp_path_factory):
    """A study with two visits of one patient on one day. Its tests do not change it."""
    root = tmp_path_factory.mktemp("two visits")
    plant_model(study := octcadx.Study.create(root / "study"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(folder_watcher, "STILL_SECONDS", 0)
        device = Device(study, root / "export")
        for when, verdicts in ((MORNING, {5: "review"}), (AFTERNOON, {})):
            device.write_visit(verdicts, when=when)  # under the same names
            device.deliver()
    return study


@pytest.mark.slow
def test_two_visits_in_one_day_stay_apart(two_visits):
    rows = octcadx.worklist(two_visits).lines
    assert [(row.visit, row.result, row.has_question) for row in rows] == [
        (1, "review", False),
        (2, "low-risk", False),
    ]


@pytest.mark.slow
def test_one_of_two_visits_in_a_day_is_named_by_its_number(two_visits):
    with pytest.raises(UserError, match="visit on that day: 1 to 2"):
        octcadx.find_exam(two_visits, "P")
    output = command("exam", "show", two_visits.folder, "P", "--visit", 2).stdout
    assert "2027-01-04, visit 2: low-risk" in output


def test_a_pathology_table_does_not_guess_between_two_visits_in_a_day(two_visits, tmp_path):
    table = write_table(tmp_path, "patient,clock,diagnosis,date", "P,5,HSIL,2027-01-09")
    assert "several visits on one day" in octcadx.import_pathology(two_visits, table).unmatched[0]


def test_two_visits_in_a_day_stay_apart_in_exports(two_visits, tmp_path):
    octcadx.export_results(two_visits, tmp_path / "results.csv")
    assert [row["visit"] for row in rows_of(tmp_path / "results.csv")] == ["1", "2"]
    octcadx.export_anonymous(two_visits, tmp_path / "shared")
    rows = octcadx.worklist(octcadx.Study(tmp_path / "shared")).lines
    assert [row.volumes for row in rows] == [12, 12]


@pytest.mark.slow
@pytest.mark.parametrize(("first", "expected"), [("review", "review"), ("inadequate", "low-risk")])
def test_a_rescan_replaces_only_an_inadequate_scan_though_the_clock_went_back(
    device, first, expected
):
    device.write_visit({5: first}, when="2027-01-04 10:00")
    device.deliver()
    device.write(5, when="2027-01-04 09:05")
    assert results(device.deliver()) == [(expected, 13, False)]


@pytest.mark.slow
def test_an_earlier_scan_does_not_replace_an_inadequate_one_that_came_after_it(device):
    device.write_visit(when="2027-01-04 10:00")
    device.deliver()
    device.write(5, "inadequate", when="2027-01-04 09:05")
    assert results(device.deliver()) == [("incomplete", 13, False)]


@pytest.mark.slow
@pytest.mark.parametrize("answer", ["same", "separate"])
def test_the_doctor_is_asked_where_one_exam_may_hold_two_visits(device, answer):
    for when in ("2027-01-04 10:00", "2027-01-04 09:30"):
        device.write_visit(when=when)
        lines = device.deliver()
    assert results(lines) == [("review", 24, True)]
    command("exam", "visits", device.study.folder, "P", answer)
    expected = [("low-risk", 24, False)] if answer == "same" else [("low-risk", 12, False)] * 2
    assert results(device.deliver()) == expected


@pytest.mark.slow
def test_a_few_scans_from_another_visits_folder_do_not_complete_an_exam(device):
    for clock in range(1, 12):
        device.write(clock, when=MORNING, under="new")
    for clock in (11, 12):
        device.write(clock, when=MORNING, under="old")
    (row,) = device.deliver()
    assert (row.result, row.has_question) == ("review", True)
    octcadx.separate_visits(device.study, row.exam)
    assert results(device.deliver()) == [("incomplete", 2, False), ("incomplete", 11, False)]


@pytest.mark.slow
@pytest.mark.parametrize("wrong", ["2000-01-01 00:01", "2039-01-04 10:00"])
@pytest.mark.parametrize("decided", ["", "overruled", "signed"])
def test_a_lesion_with_a_wrong_date_raises_an_alert_on_todays_exam(
    device, tmp_path, wrong, decided
):
    study = device.study
    device.write_visit(when=MORNING)
    (today,) = device.deliver()
    if decided == "overruled":
        octcadx.overrule(study, today.exam, "low-risk", "Colposcopy is normal")
    elif decided == "signed":
        octcadx.sign(study, today.exam, "Signer", "Clear.")
    device.write(7, "high-risk", when=wrong)
    lines = {row.exam: row for row in device.deliver()}
    assert (lines.pop(today.exam).result, len(lines)) == ("review", 1)
    ((row, reading),) = alerts(study)
    assert "exam of 2027-01-04: P, 7 o'clock, ▲ High-risk" in exam_text.alert_message(row, reading)
    octcadx.write_report(study, today.exam, tmp_path / "report.pdf")
    assert "another exam" in pdf_pages(tmp_path / "report.pdf")[0]

    assert octcadx.join_visits(study, *lines, today.exam) == today.exam
    assert [(row.result, row.day) for row in device.deliver()] == [("high-risk", "2027-01-04")]


@pytest.mark.slow
def test_an_answer_or_a_stated_day_keeps_an_earlier_visit_out_of_todays_result(device, tmp_path):
    study = device.study
    for patient in "PQ":
        device.write_visit(when=MORNING, patient=patient)
        device.write(7, "high-risk", when="2026-01-04 10:00", patient=patient, under="old")
    device.deliver()
    exams = (octcadx.find_exam(study, "P", date(year, 1, 4)) for year in (2026, 2027))
    octcadx.separate_visits(study, *exams)
    rows = [f"{scan.path},Q,{scan.day}" for scan in study.scans.all() if scan.patient == "Q"]
    octcadx.import_table(study, write_table(tmp_path, "path,patient,date", *rows))
    assert (
        results(device.deliver()) == [("high-risk", 1, False)] * 2 + [("low-risk", 12, False)] * 2
    )


def test_two_patients_exams_cannot_be_joined(device):
    for patient in "PQ":
        device.write(1, patient=patient)
    with pytest.raises(UserError, match="two different exams of the same patient"):
        octcadx.join_visits(device.study, *(row.exam for row in device.deliver()))


def with_a_stray(device, today=None, stray="low-risk"):
    """Exam 1 is today's, and exam 2 a rescan of 3 o'clock after the clock was reset."""
    device.write_visit(today, when=MORNING)
    device.deliver()
    device.write(3, stray, when="2000-01-01 00:05")
    device.deliver()
    return device.study


@pytest.mark.slow
@pytest.mark.parametrize("overruled", [1, 2])
def test_the_doctors_low_risk_for_one_exam_does_not_cover_a_lesion_that_joins_it(device, overruled):
    lesion = [(None, "high-risk"), ({5: "high-risk"}, "low-risk")][overruled - 1]
    study = with_a_stray(device, *lesion)
    octcadx.overrule(study, overruled, "low-risk", "These scans are clean")
    exam = octcadx.read_exam(study, octcadx.join_visits(study, 1, 2)).draft
    assert (exam.result, exam.lapsed.reason) == ("high-risk", "These scans are clean")


@pytest.mark.slow
@pytest.mark.parametrize("verdicts", [("high-risk", "low-risk"), ("low-risk", "high-risk")])
def test_of_the_doctors_two_results_the_worse_holds_in_a_joined_exam(device, verdicts):
    study = with_a_stray(device)
    for exam, verdict in enumerate(verdicts, 1):
        octcadx.overrule(study, exam, verdict, "By colposcopy")
    assert octcadx.read_exam(study, octcadx.join_visits(study, 1, 2)).draft.result == "high-risk"


@pytest.mark.slow
def test_an_answer_does_not_cover_a_lesion_that_comes_after_it(device):
    octcadx.separate_visits(with_a_stray(device), 1, 2)
    device.write(4, when="2000-01-01 00:10")
    assert results(device.deliver()) == [("incomplete", 2, False), ("low-risk", 12, False)]
    device.write(5, "high-risk", when="2000-01-01 00:15")
    assert results(device.deliver()) == [("high-risk", 3, False), ("review", 12, True)]
    octcadx.separate_visits(device.study, 1, 2)
    assert results(device.deliver())[1] == ("low-risk", 12, False)


def test_joining_or_separating_moves_no_biopsy_to_the_wrong_scan(device):
    study = with_a_stray(device, stray="high-risk")
    for exam, diagnosis in enumerate(("MI", "HSIL"), 1):
        octcadx.enter_pathology(study, exam, 3, diagnosis)
    with pytest.raises(UserError, match="one position: MI and HSIL"):
        octcadx.join_visits(study, 1, 2)
    octcadx.enter_pathology(study, 1, 3, "HSIL")
    octcadx.join_visits(study, 1, 2)
    assert results(device.deliver()) == [("high-risk", 13, False)]
    with pytest.raises(UserError, match="HSIL could belong to either visit"):
        octcadx.separate_visits(study, 1)


def test_halves_of_two_copied_visits_are_not_a_low_risk_exam(device):
    for clock in range(1, 13):
        device.write(clock, when=MORNING, under="2025" if clock < 7 else "2026")
    (row,) = device.deliver()
    assert (row.result, row.has_question) == ("review", True)
    octcadx.separate_visits(device.study, row.exam)
    assert results(device.deliver()) == [("incomplete", 6, False)] * 2


JUMPS = st.sampled_from([0, 0, 0, -1, 4, 9, -24, -24 * 365 * 27, 24 * 365])
EVENTS = st.tuples(
    st.integers(1, 4),
    st.sampled_from(["low-risk", "low-risk", "inadequate", "review", "high-risk"]),
    JUMPS,
    st.sampled_from(["new name", "same name", "other folder"]),
    st.sampled_from(["seen", "seen", "emptied", "signed", "restart"]),
)


@pytest.mark.slow
@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.permutations(range(1, 13)), st.integers(4, 12), st.lists(EVENTS, max_size=6))
def test_no_patient_is_low_risk_while_a_worse_volume_is_unaccounted_for(
    tmp_path_factory, no_waiting, order, before, events
):
    """One real visit has rescans among its twelve scans. The test keeps its own record of them."""
    study = octcadx.Study.create((root := tmp_path_factory.mktemp("visit")) / "study")
    plant_model(study)
    device, start = Device(study, root / "export"), datetime(2027, 1, 4, 10)
    plain = [(clock, "low-risk", 0, "new name", "later") for clock in order]
    arrivals, waiting, batch = [], set(), 0
    for n, (clock, verdict, hours, where, then) in enumerate(
        plain[:before] + events + plain[before:]
    ):
        name = device_name("P", clock).replace("S01", "S01" if where == "same name" else f"S{n:02}")
        if name in waiting:  # a file that is overwritten before anyone sees it never came
            name = name.replace("_S", "_S9" * n)
        when = str(start + timedelta(hours=hours, minutes=n))
        device.write(clock, verdict, when, "other" if where == "other folder" else "", name=name)
        arrivals.append((clock, verdict, batch))
        waiting.add(name)
        if then == "restart":
            device.restart()
        elif then != "later" or n in (before - 1, 11 + len(events)):
            lines, waiting, batch = device.deliver(), set(), batch + 1
            assert is_clear(arrivals) or "low-risk" not in {row.result for row in lines}
            if then == "emptied":
                shutil.rmtree(device.folder)
                device.folder.mkdir()
            elif then == "signed" and lines[-1].state != "signed":
                octcadx.sign(study, lines[-1].exam, "Signer", "Seen.")

    lines = device.deliver()
    assert is_clear(arrivals) or "low-risk" not in {row.result for row in lines}
    assert len([study.scans.read(scan) for scan in study.scans.all()]) == len(arrivals)
    if all(
        verdict == "low-risk" for _, verdict, _ in arrivals
    ):  # so that it can be low-risk at all
        exam = lines[0].exam
        for other in [*(row.exam for row in lines[1:]), None]:
            exam = octcadx.join_visits(study, exam, other)
        assert octcadx.read_exam(study, exam).draft.result == "low-risk"


def is_clear(arrivals):
    """Each scan is low-risk, or is inadequate and has a low-risk one that came no earlier."""
    return all(
        verdict in ("low-risk", "inadequate")
        and any(c == clock and v == "low-risk" and b >= batch for c, v, b in arrivals)
        for clock, verdict, batch in arrivals
    )
