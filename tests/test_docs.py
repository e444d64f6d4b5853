"""The manual's commands and examples run, and the links, files and options that it names exist."""

import re
import runpy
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
PAGES = {page.name: page for page in (*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"))}
# The commands of these pages run in this order, in one folder.
WALKTHROUGH = ("for-researchers.md", "exams.md", "evaluation.md", "training.md", "installing.md")
# These options only shorten the commands.
SHORT_RUN = ["--epochs", "1", "--size", "64"]
EXTRA_OPTIONS = {"pretrain": SHORT_RUN, "finetune": SHORT_RUN, "compare": ["--dry-run"]}


def text_of(page):
    return PAGES[page].read_text("utf-8")


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)


def commands_in(page):
    lines = (line for block in code_blocks(page, "sh") for line in block.splitlines())
    return [line for line in lines if line.startswith("octcadx ") and "--hold" not in line]


def anchors_of(file):
    prose = re.sub(r"```.*?```", "", file.read_text("utf-8"), flags=re.DOTALL)
    titles = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def run(line):
    words = shlex.split(re.sub(r"\[.*?\]", "", line), comments=True)[1:]
    arguments = [*words, *EXTRA_OPTIONS.get(words[0], [])]
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.mark.slow
def test_the_commands_run_one_after_another(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(cohort, tmp_path / "here", ignore=lambda *_: ["masks"]))
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy("table.csv", "scans.csv")
    # Tuning needs patients whose labels the model was not trained on.
    labels = Path("patches.csv").read_text("utf-8").splitlines()
    Path("patches.csv").write_text("\n".join(labels[: len(labels) // 2]), "utf-8")
    other = octcadx.Study.create("other-study")
    table = simulate(tmp_path / "other", 2, seed=5, volumes=1, frames=1)
    table.write_text(re.sub(r",M\d+_", ",other", table.read_text("utf-8")), "utf-8")
    octcadx.import_table(other, table)
    commands = [line for page in WALKTHROUGH for line in commands_in(page)]
    for line in commands:
        run(line)
    assert len(commands) >= 25
    assert len(list(Path("study/reports").glob("*.pdf"))) == 25


def test_the_walkthrough_has_every_page_with_commands():
    # The commands in performance.md need the retinal scans, and take far too long.
    assert set(filter(commands_in, PAGES)) == {*WALKTHROUGH, "performance.md"}


@pytest.mark.slow
@pytest.mark.parametrize("page", [name for name in sorted(PAGES) if code_blocks(name, "python")])
def test_the_python_examples_run(page, cohort, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(cohort, "simulated", ignore=lambda *_: ["masks"])
    for block in code_blocks(page, "python"):
        exec(block.replace("patients=20", "patients=2"), names := {})
        assert len(names) > 1


def test_each_command_is_listed_and_each_listed_option_exists():
    commands = get_command(app).commands
    tables = text_of("commands.md").partition("## JSON")[0]
    rows = re.findall(r"^\| `(\w+) (.*?) \| ", tables, re.MULTILINE)
    assert {name for name, _ in rows} == set(commands)
    for name, usage in rows:
        command = commands[name]
        if subcommands := getattr(command, "commands", None):
            command = subcommands[usage.split()[0]]
        options = {option for one in command.params for option in (*one.opts, *one.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", usage)) <= options, f"{name} {usage}"


@pytest.mark.parametrize("page", sorted(PAGES))
def test_each_relative_link_and_anchor_resolves(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text_of(page)):
        file = PAGES[page].parent / target if target else PAGES[page]
        assert file.exists(), target
        if anchor:
            assert anchors_of(file).count(anchor) == 1, f"{target}#{anchor}"


@pytest.mark.parametrize("page", sorted(PAGES))
def test_each_named_source_file_exists(page):
    folders = r"benchmarks|examples|scripts|tests|training/octcadx|\.github"
    paths = re.findall(rf"[` ]((?:{folders})/[\w./-]*\w)", text_of(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_links_to_every_page():
    linked = set(re.findall(r"\]\((?:docs/)?([\w-]+\.md)", text_of("README.md")))
    assert linked >= {page.name for page in ROOT.glob("docs/*.md")}


def test_the_api_reference_is_up_to_date():
    render = runpy.run_path(str(ROOT / "scripts" / "api_reference.py"))["render"]
    assert text_of("api.md") == render(), "Run `python scripts/api_reference.py`."
