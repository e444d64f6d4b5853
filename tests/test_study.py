"""The store: labels with undo, settings, damaged data, and its ownership of all SQL."""

import ast
import re
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from octcadx import FinetuneConfig, Settings, Study, UserError, import_scans, reader_studies
from octcadx.imaging.grid import PatchWindow
from octcadx.splits.training_set import locked_training_set
from octcadx.study.database import FORMAT
from support import write_scan

WINDOWS = [PatchWindow(frame, 0, 0, 24, 32) for frame in range(2)]
ROOT = Path(__file__).parents[1]
SQL = re.compile(
    r"\b(SELECT\s|(INSERT|REPLACE)( OR \w+)? INTO\b|UPDATE\s|DELETE FROM\b|PRAGMA\s|VACUUM\b"
    r"|(CREATE|DROP|ALTER) (TABLE|INDEX|VIEW|TRIGGER)\b|WHERE\s|ORDER BY\b)"
)
RUNS_SQL = re.compile(r"(sql\.execute\w*|database\.rows)$")
gestures = st.tuples(
    st.sets(st.sampled_from(WINDOWS), min_size=1), st.sampled_from(["MI", "CC", None])
)


def add_scan(study):
    return import_scans(study, [write_scan(study.folder / "scan.tif", 0)]).scans[0]


def labels_in(study):
    return {label.window: label.answer for label in study.labels.all()}


@pytest.mark.slow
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
                labels.assign(scan, sorted(action[0]), action[1])
                merged = snapshots[now] | dict.fromkeys(*action)
                after = {window: answer for window, answer in merged.items() if answer}
                if after != snapshots[now]:
                    snapshots, now = [*snapshots[: now + 1], after], now + 1
            assert labels_in(Study(folder)) == snapshots[now]


def test_undo_leaves_someone_elses_later_label(study):
    scan = add_scan(study)
    first, second = Study(study.folder, "first"), Study(study.folder, "second")
    first.labels.assign(scan, WINDOWS, "MI")
    second.labels.assign(scan, WINDOWS[:1], "CC")
    first.labels.undo()
    assert [(x.window, x.answer, x.author) for x in study.labels.all()] == [
        (WINDOWS[0], "CC", "second")
    ]


def test_an_answer_outside_the_scheme_is_refused(study):
    with pytest.raises(UserError, match="'LSIL' is not one of"):
        study.labels.assign(add_scan(study), WINDOWS, "LSIL")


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


def test_a_runs_damaged_settings_are_reported_in_plain_words(study):
    study.runs.create(FinetuneConfig())
    with study.database.transaction() as sql:
        sql.execute("UPDATE runs SET config = '[]'")
    with pytest.raises(UserError, match="the settings of run 1 cannot be read"):
        study.runs.all()


def test_a_runs_damaged_training_set_is_reported_in_plain_words(study):
    run = study.runs.create(FinetuneConfig())
    run.training_set.write_bytes(bytes(99))
    with pytest.raises(UserError, match="list of training data is damaged"):
        locked_training_set(study, run, "patches")


def test_a_damaged_reader_study_is_reported_in_plain_words(study):
    with study.database.transaction() as sql:
        sql.execute("INSERT INTO reader_studies VALUES (1, 'first', 'patches', '[[')")
    with pytest.raises(UserError, match="reader study 'first' is damaged"):
        reader_studies(study)


def holds_sql(file):
    """Whether a source file has SQL in a string, or calls a method that runs SQL."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        match node:
            case ast.Constant(value=str(text)) if SQL.search(text):
                return True
            case ast.Call(func=ast.Attribute() as method) if RUNS_SQL.search(ast.unparse(method)):
                return True
    return False


def test_all_sql_is_in_the_store():
    store = ROOT / "training" / "octcadx" / "study"
    sources = [*ROOT.glob("training/octcadx/**/*.py"), *ROOT.glob("napari_octcadx/**/*.py")]
    assert holds_sql(store / "labels.py")
    outside = (file for file in sources if not file.is_relative_to(store))
    assert [file.relative_to(ROOT).as_posix() for file in outside if holds_sql(file)] == []
