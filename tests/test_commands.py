"""The command line, as real processes."""

import os
import subprocess
import sys
from collections import Counter
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest
import tifffile
from npe2 import PluginManifest
from typer.main import get_command

import octcadx
from octcadx.cli import app
from octcadx.learning.networks.weights import find_weights
from octcadx.scans.files import SUFFIXES
from support import command, document, rows_of, write_table

# Every Python process that finds this on its path records each use of the network.
LISTENER = """import os, sys
def note(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        with open(os.path.join(os.path.dirname(__file__), "network"), "a") as notes:
            print(event, arguments, file=notes)
sys.addaudithook(note)
"""


@pytest.mark.slow
def test_the_main_workflow_under_a_plain_locale_and_with_no_use_of_the_network(
    tmp_path, monkeypatch
):
    data, study = tmp_path / "数据 é", tmp_path / "my study"
    find_weights("resnet18.a1_in1k", None)
    (tmp_path / "sitecustomize.py").write_text(LISTENER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    run, read = partial(command, LC_ALL="C"), partial(document, LC_ALL="C")
    run("simulate", data, "--patients", 10, "--volumes", 1, "--frames", 2)
    run("init", study)
    assert read("import", study, "--table", data / "table.csv")["added"] == 10
    assert "label patches" in run("finetune", study, status=1).stderr
    run("import", study, "--patch-labels", data / "patches.csv")
    assert read("finetune", study, "--recipe", "quick", "--name", "one")["active"]

    blank, absent = tmp_path / "blank.tif", tmp_path / "absent.tif"
    tifffile.imwrite(blank, np.zeros((2, 761, 1200), np.uint8))
    given = [blank, absent, next((data / "scans").iterdir())]
    scores = read("score", study, *given, status=1)
    assert [Path(entry["path"]) for entry in scores] == given
    assert (scores[0]["verdict"], scores[0]["risk"]) == ("inadequate", [[None] * 7] * 2)
    assert (scores[1]["verdict"], scores[1]["risk"]) == (None, None)
    assert octcadx.cross_vote(scores[2]["risk"]).verdict == "low-risk"
    assert scores[2]["verdict"] == "review"  # ten patients are too few to check a model on
    assert "cannot rule out a lesion" in scores[2]["reason"]
    assert read("evaluate", study)["patch"].keys() >= {
        "accuracy",
        "sensitivity",
        "specificity",
        "auc",
    }
    assert (
        "2 test patients. The test scans or the model's training scans are synthetic"
        in run("evaluate", study).stdout
    )
    assert not (tmp_path / "network").exists()
    subprocess.run([sys.executable, "-c", "import socket; socket.getaddrinfo(None, 1)"], check=True)
    assert (tmp_path / "network").exists()


@pytest.mark.slow
def test_a_user_error_is_one_line_that_names_the_cause(study, tmp_path):
    for arguments, cause in (
        (["score", tmp_path / "none"], "none: not a study"),
        (["score", study.folder], "no model yet"),
        (["import", study.folder, "--table", tmp_path / "none.csv"], "none.csv: "),
        (["init", tmp_path / "new", "--classes", "A,B"], "--high-risk"),
        (["init", tmp_path / "new", "--classes", "A,B", "--high-risk", "C"], "'C' is not one"),
        (["finetune", study.folder, "--epochs", 0], "epochs: The value must be at least 1."),
        (["init", tmp_path / "new", "--arms", 9], "arms: The value must be at most 4."),
        (["demo", study.folder, "--no-window"], "not a demo"),
    ):
        done = command(*arguments, status=1)
        assert (done.stdout, done.stderr.count("\n")) == ("", 1)
        assert cause in done.stderr


@pytest.mark.slow
def test_version_prints_the_installed_version():
    assert command("--version").stdout == f"octcadx {version('napari-octcadx')}\n"


@pytest.mark.slow
def test_help_lists_every_command_under_a_heading():
    text = command("--help").stdout
    assert all(each.rich_help_panel in text for each in get_command(app).commands.values())
    assert text.index("Get started") < text.index("Train models") < text.index("Evaluate models")


def test_every_command_and_option_has_a_help_sentence():
    pending = [get_command(app)]
    while pending:
        each = pending.pop()
        pending += getattr(each, "commands", {}).values()
        for part in (each, *each.params):
            assert (part.help or "").strip().endswith("."), (each.name, part.name)


@pytest.mark.slow
def test_the_demos_model_finds_lesions_in_fresh_synthetic_patients(tmp_path):
    study, fresh = tmp_path / "demo", tmp_path / "fresh"
    first = command("demo", study, "--no-window").stdout
    assert "\nhigh-risk: " in first
    assert command("demo", study, "--no-window").stdout == first
    assert len(octcadx.Study(study).models.all()) == 1
    assert max(line["volumes"] for line in document("exams", study)) == 12

    command("simulate", fresh, "--patients", 16, "--volumes", 1, "--seed", 77)
    rows = rows_of(fresh / "table.csv")
    scores = document("score", study, *(fresh / row["path"] for row in rows))
    verdicts = np.array([entry["verdict"] for entry in scores])
    high = np.array([row["label"] in ("HSIL", "CC") for row in rows])
    assert (verdicts[high] == "high-risk").mean() >= 0.8
    assert (verdicts[~high] == "low-risk").mean() >= 0.7


@pytest.mark.slow
def test_retinal_scans_are_imported_learnt_and_evaluated(shared, tmp_path):
    rows = rows_of(shared / "retina/table.csv")[::3]  # benchmarks/accuracy.py takes them all
    lines = [
        f"{shared / 'retina' / x['path']},{x['patient']},{x['label']},{x['split']}" for x in rows
    ]
    classes = ("--classes", "CNV,DME,DRUSEN,NORMAL", "--high-risk", "CNV,DME")
    command("init", tmp_path, *classes, "--ready-cut")
    command(
        "import", tmp_path, "--table", write_table(tmp_path, "path,patient,label,split", *lines)
    )
    model = document("finetune", tmp_path, "--recipe", "quick")
    splits = Counter(row["split"] for row in rows)
    labels = Counter(model["fitted_labels"]) + Counter(model["validation_labels"])
    patch = document("evaluate", tmp_path)["patch"]
    assert (labels.total(), patch["count"]) == (splits["train"], splits["test"])
    assert patch["accuracy"] > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("script", "heavy"),
    [
        ("import octcadx.cli", "torch numba napari qtpy scipy numpy"),
        (
            "import napari_octcadx.widgets.panel, napari_octcadx.samples",
            "torch timm sklearn pyqtgraph",
        ),
        ("import octcadx; octcadx.finetune, octcadx.evaluate", "napari qtpy PySide6"),
    ],
)
def test_imports_stay_light(script, heavy):
    listing = [sys.executable, "-c", f"{script}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(listing, capture_output=True, text=True, check=True).stdout.split()
    assert not set(heavy.split()) & set(loaded)


def test_the_installed_manifest_is_the_roots_and_is_valid():
    root = Path(__file__).parents[1] / "napari.yaml"
    assert (
        files("napari_octcadx_manifest").joinpath("napari.yaml").read_bytes() == root.read_bytes()
    )
    (manifest := PluginManifest.from_distribution("napari-octcadx")).validate_imports()
    (reader,) = manifest.contributions.readers
    assert set(reader.filename_patterns) == {f"*{suffix}" for suffix in (*SUFFIXES, ".octcadx")}
