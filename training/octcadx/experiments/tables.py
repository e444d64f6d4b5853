"""A comparison's results in the shapes of the papers' tables."""

from collections.abc import Iterator, Sequence

from more_itertools import map_reduce

from octcadx.evaluation.document import ReportSection, ReportTable
from octcadx.evaluation.tables import NAMES, Figures, number
from octcadx.experiments.results import HEADLINES, weights_of

_COLUMNS = ("accuracy", "two_way_accuracy", "sensitivity", "specificity", "auc")
TITLES = NAMES | {"iou": "IoU"}
_STARTS = ("random", "published")


def method(arm: Figures) -> str:
    hidden = f", {arm['hidden_share']:.0%} hidden" if arm["hidden_share"] else ""
    start = arm["weights"] if arm["method"] == "published" else None
    return f"{start or arm['method']}{hidden}"


def left_out(count: int) -> str:
    words = f"Scans left out, as they may be a test patient's or their files were gone: {count}."
    return words * bool(count)


def sections(results: Figures) -> Iterator[ReportSection]:
    grid, arms = results["grid"], results["arms"]
    most = [arm for arm in arms if arm["fraction"] == max(grid["fractions"])]
    yield ReportSection("", _basis(results))
    if tables := [_by_start(most, task) for task in grid["tasks"] if task != "segmentation"]:
        yield ReportSection(f"With {max(grid['fractions']):.0%} of the labels", tables=tables)
    if len(grid["fractions"]) > 1:
        yield ReportSection(
            "By share of labelled patients",
            tables=[_by_fraction(arms, task) for task in grid["tasks"]],
        )
    yield ReportSection("By method and task", tables=[_by_task(most, grid["tasks"])])
    if results["tests"]:
        yield _tests(results)


def _basis(results: Figures) -> list[str]:
    grid, failed = results["grid"], sum(arm["failed"] for arm in results["arms"])
    turns = f"Mean ± SD over {grid['repeats']} repeats on the test patients. Repeats differ in "
    turns += "their seed and their draw of labelled patients, and share one pre-training."
    if grid["folds"]:
        turns = f"Mean ± SD over {grid['folds']} folds of the training patients. Each fold has "
        turns += "its own pre-training, and the test patients are not used."
    pretrained = [run for run in results["runs"] if run["method"] not in _STARTS]
    if starts := weights_of(run for run in pretrained if not run["failed"]):
        turns += f" Pre-training starts from {starts} weights."
    checksums = sorted({one for run in results["runs"] if (one := run.get("weights_sha256"))})
    unread = max((run.get("unread", 0) for run in results["runs"]), default=0)
    return [
        f"{turns} Figures are in %, but for AUC.",
        f"SHA-256 of the starting weights: {', '.join(checksums)}." if checksums else "",
        "The scans are synthetic." * results["synthetic"],
        f"Runs that failed, and are in no mean: {failed}." * bool(failed),
        f"The most unreadable patches or inadequate volumes in any run: {unread}." * bool(unread),
        left_out(results["left_out"]),
        "The study has changed since this comparison took its snapshot." * results["behind"],
        "For research use only.",
    ]


def _cell(arm: Figures, key: str) -> str:
    if (figure := arm["figures"].get(key)) is None:
        return "failed"
    spread = "" if figure["sd"] is None else f" ± {number(key, figure['sd'])}"
    fewer = f" (n = {figure['n']})" * (figure["n"] < arm["runs"] + arm["failed"])
    return f"{number(key, figure['mean'])}{spread}{fewer}"


def _by_start(arms: Sequence[Figures], task: str) -> ReportTable:
    keys = _COLUMNS[task == "volumes" :]  # a volume's verdict has no class
    rows = [
        (
            arm["backbone"],
            "supervised" if arm["method"] in _STARTS else "self-supervised",
            method(arm),
            *(_cell(arm, key) for key in keys),
        )
        for arm in arms
        if arm["task"] == task
    ]
    return ReportTable(task, ("model", "type", "start", *(TITLES[key] for key in keys)), rows)


def _by_fraction(arms: Sequence[Figures], task: str) -> ReportTable:
    rows = [
        (
            f"{arm['fraction']:.0%}",
            f"{arm['figures']['labels']['mean']:,.0f}" if arm["runs"] else "",
            f"{method(arm)} on {arm['backbone']}",
            *(_cell(arm, key) for key in HEADLINES[task]),
        )
        for arm in sorted(arms, key=lambda arm: arm["fraction"])
        if arm["task"] == task
    ]
    return ReportTable(
        task, ("share", "labels", "classifier", *(TITLES[k] for k in HEADLINES[task])), rows
    )


def _by_task(arms: Sequence[Figures], tasks: Sequence[str]) -> ReportTable:
    lines = map_reduce(arms, lambda arm: f"{method(arm)} on {arm['backbone']}")
    rows = [
        (
            name,
            *(next((_cell(a, HEADLINES[t][-1]) for a in own if a["task"] == t), "") for t in tasks),
        )
        for name, own in lines.items()
    ]
    return ReportTable("", ("start", *(f"{t} ({TITLES[HEADLINES[t][-1]]})" for t in tasks)), rows)


def _tests(results: Figures) -> ReportSection:
    rows = [
        (
            f"{method(test)} on {test['backbone']}",
            method(
                {
                    "method": test["against"],
                    "hidden_share": test["against_hidden_share"],
                    "weights": test["against_weights"],
                }
            ),
            f"{test['fraction']:.0%}",
            f"{test['task']}: {TITLES[test['figure']]}",
            number(test["figure"], test["difference"]),
            *(number("p", test[key]) for key in ("two_sample_p", "paired_p", "holm_p")),
        )
        for test in results["tests"]
    ]
    header = (
        "",
        "against",
        "labels",
        "figure",
        "difference",
        "two-sample p",
        "paired p",
        "paired, Holm",
    )
    caution = (
        "Folds share training patients, and repeats share test patients, so these p values are "
        "too small for a claim about other patients. Holm's allows for all the tests in the table."
    )
    return ReportSection("Differences", [caution], [ReportTable("", header, rows)])
