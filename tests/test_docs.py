"""The docs' commands and examples run, and their links and options exist."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import octcadx
from octcadx.cli import app
from sample_data import simulate

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md"))}
# Only how long they take is changed.
SMALL = ["--epochs", "1", "--size", "64"]
SHORTER = {"pretrain": SMALL, "finetune": SMALL[:2], "compare": ["--dry-run"]}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page].read_text("utf-8"), re.DOTALL)


def run(line):
    words = shlex.split(re.sub(r"\[.*?\]", "", line), comments=True)[1:]
    done = CliRunner().invoke(app, [*words, *SHORTER.get(words[0], [])], catch_exceptions=False)
    assert done.exit_code == 0, f"{line}\n{done.output}"


def test_the_commands_run_one_after_another(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(cohort, tmp_path / "here", ignore=lambda *_: ["masks"]))
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy("table.csv", "scans.csv")
    labels = Path("patches.csv").read_text("utf-8").splitlines()  # tuning needs unfitted patients
    Path("patches.csv").write_text("\n".join(labels[: len(labels) // 2]), "utf-8")
    other = octcadx.Study.create("other-study")
    table = simulate(tmp_path / "other", 2, seed=5, volumes=1, frames=1)
    table.write_text(re.sub(r",M\d+_", ",other", table.read_text("utf-8")), "utf-8")
    octcadx.import_table(other, table)
    pages = ("README.md", "evaluation.md", "training.md", "installing.md")
    lines = [line for page in pages for text in blocks(page, "sh") for line in text.splitlines()]
    commands = [line for line in lines if line.startswith("octcadx ") and "--hold" not in line]
    for line in commands:
        run(line)
    assert len(commands) >= 15
    assert len(list(Path("study/reports").glob("*.pdf"))) == 25


@pytest.mark.parametrize("page", [name for name in sorted(PAGES) if blocks(name, "python")])
def test_the_python_examples_run(page, cohort, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(cohort, "simulated", ignore=lambda *_: ["masks"])
    for text in blocks(page, "python"):
        exec(text.replace("patients=20", "patients=2"), names := {})
        assert len(names) > 1


def test_each_command_is_listed_and_each_listed_option_exists():
    known = get_command(app).commands
    table = PAGES["commands.md"].read_text("utf-8").partition("## JSON")[0]
    rows = re.findall(r"^\| `(\w+) (.*?) \| ", table, re.MULTILINE)
    assert {name for name, _ in rows} == set(known)
    for name, usage in rows:
        parts = getattr(known[name], "commands", {"": known[name]}).values()
        options = {o for part in parts for p in part.params for o in (*p.opts, *p.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", usage)) <= options, name


@pytest.mark.parametrize("page", sorted(PAGES))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")
    ):
        file = PAGES[page].parent / target if target else PAGES[page]
        assert file.exists(), target
        if anchor:
            titles = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
