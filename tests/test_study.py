from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from octcadx import Settings, Study, UserError, import_scans
from octcadx.imaging.grid import PatchWindow
from octcadx.study.database import FORMAT
from support import write_scan

WINDOWS = [PatchWindow(frame, 0, 0, 24, 32) for frame in range(2)]
gestures = st.tuples(
    st.sets(st.sampled_from(WINDOWS), min_size=1), st.sampled_from(["MI", "CC", None])
)


def add_scan(study):
    return import_scans(study, [write_scan(study.folder / "scan.tif", 0)]).scans[0]


def labels_in(study):
    return {label.window: label.answer for label in study.labels.all()}


@settings(max_examples=25)
@given(st.lists(gestures | st.sampled_from(["undo", "redo"]), min_size=4, max_size=12))
def test_undo_and_redo_match_a_list_of_snapshots_across_restarts(actions):
    with TemporaryDirectory() as folder:
        scan, snapshots, now = add_scan(Study.create(folder)), [{}], 0
        for action in actions:
            labels = Study(folder).labels
            if action == "undo":
                labels.undo()
                now = max(now - 1, 0)
            elif action == "redo":
                labels.redo()
                now = min(now + 1, len(snapshots) - 1)
            else:
                labels.give(scan, sorted(action[0]), action[1])
                merged = snapshots[now] | dict.fromkeys(*action)
                after = {window: answer for window, answer in merged.items() if answer}
                if after != snapshots[now]:
                    snapshots, now = [*snapshots[: now + 1], after], now + 1
            assert labels_in(Study(folder)) == snapshots[now]


def test_undo_leaves_someone_elses_later_label(study):
    scan = add_scan(study)
    first, second = Study(study.folder, "first"), Study(study.folder, "second")
    first.labels.give(scan, WINDOWS, "MI")
    second.labels.give(scan, WINDOWS[:1], "CC")
    first.labels.undo()
    assert [(x.window, x.answer, x.author) for x in study.labels.all()] == [
        (WINDOWS[0], "CC", "second")
    ]


def test_an_answer_outside_the_scheme_is_refused(study):
    with pytest.raises(UserError, match="'LSIL' is not one of"):
        study.labels.give(add_scan(study), WINDOWS, "LSIL")


def test_a_study_is_never_made_over_another(study):
    add_scan(study)
    with pytest.raises(UserError, match="already a study"):
        Study.create(study.folder)
    assert len(study.scans.all()) == 1


def test_a_later_or_damaged_study_is_refused_untouched(study):
    file = study.database.file
    study.database.rows(f"PRAGMA user_version = {FORMAT + 1}")
    for content, cause in ((file.read_bytes(), "later version"), (b"x" * 999, "is damaged")):
        file.write_bytes(content)
        with pytest.raises(UserError, match=cause):
            Study(study.folder)
        assert file.read_bytes() == content


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"classes": "A,a,B", "high_risk": "B"}, "must differ"),
        ({"classes": "A,Unsure", "high_risk": "A"}, "must differ"),
        ({"classes": "A,B", "high_risk": "C"}, "'C' is not one"),
        ({"classes": "A,B", "high_risk": "A,B"}, "one low-risk"),
        ({"stride": 700}, "unread"),
        ({"name_patterns": ["(.*)"]}, "no group"),
    ],
)
def test_settings_that_make_no_sense_are_refused(options, cause):
    with pytest.raises(ValidationError, match=cause):
        Settings(**options)
