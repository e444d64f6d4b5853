"""A comparison's results as tables, laid out like those in the papers."""

from collections.abc import Iterator, Sequence

from more_itertools import map_reduce

from octcadx.evaluation.document import ReportSection, ReportTable
from octcadx.evaluation.tables import METRIC_TITLES, format_metric
from octcadx.experiments.results import ArmResult, ArmTTests, ComparisonResults
from octcadx.experiments.summary import MAIN_METRICS, starting_weights

_COLUMNS = ("accuracy", "two_way_accuracy", "sensitivity", "specificity", "auc")
TITLES = dict[str, str](METRIC_TITLES.items(), iou="IoU")
_STARTS = ("random", "published")
STALE_NOTE = "The study has changed since this comparison took its snapshot."


def method_title(method: str, weights: str, hidden_share: float | None = None) -> str:
    title = weights if method == "published" and weights else method
    return f"{title}, {hidden_share:.0%} hidden" if hidden_share else title


def _method_of(arm: ArmResult | ArmTTests) -> str:
    return method_title(arm["method"], arm["weights"], arm["hidden_share"])


def _classifier_of(arm: ArmResult | ArmTTests) -> str:
    return f"{_method_of(arm)} on {arm['backbone']}"


def skipped_note(count: int) -> str:
    return f"Scans skipped because they may be a test patient's or their file is missing: {count}."


def sections(results: ComparisonResults) -> Iterator[ReportSection]:
    """Yield the sections of the report, without its curves."""
    arms, tasks, fractions = results["arms"], results["grid"]["tasks"], results["grid"]["fractions"]
    best_labelled = [arm for arm in arms if arm["fraction"] == max(fractions)]
    yield ReportSection("", list(_introduction(results)))
    if tables := [_by_method(best_labelled, task) for task in tasks if task != "segmentation"]:
        yield ReportSection(f"With {max(fractions):.0%} of the labels", tables=tables)
    if len(fractions) > 1:
        tables = [_by_fraction(arms, task) for task in tasks]
        yield ReportSection("By share of labelled patients", tables=tables)
    yield ReportSection("By method and task", tables=[_by_task(best_labelled, tasks)])
    if results["tests"]:
        yield _differences(results["tests"])


def _introduction(results: ComparisonResults) -> Iterator[str]:
    grid, runs = results["grid"], results["runs"]
    if grid["folds"]:
        design = (
            f"Each value is the mean ± SD over {grid['folds']} folds of the training patients. "
            "Each fold has its own pre-training, and the test patients are not used."
        )
    else:
        design = (
            f"Each value is the mean ± SD over {grid['repeats']} repeats on the test patients. "
            "Repeats differ in their seed and in which patients keep their labels. "
            "They share one pre-training."
        )
    pretrained = [run for run in runs if run["method"] not in _STARTS and not run["failed"]]
    if weights := starting_weights(pretrained):
        design += f" Pre-training starts from {weights} weights."
    yield f"{design} All metrics except AUC are in %."
    if checksums := sorted({checksum for run in runs if (checksum := run.get("weights_sha256"))}):
        yield f"SHA-256 of the starting weights: {', '.join(checksums)}."
    if results["synthetic"]:
        yield "The scans are synthetic."
    if failed := sum(arm["failed"] for arm in results["arms"]):
        yield f"Runs that failed, and are left out of the means: {failed}."
    if unread := max((run.get("unread", 0) for run in runs), default=0):
        yield f"The highest number of unreadable patches or inadequate volumes in a run: {unread}."
    if results["left_out"]:
        yield skipped_note(results["left_out"])
    if results["behind"]:
        yield STALE_NOTE
    yield "For research use only."


def _cell(arm: ArmResult, name: str) -> str:
    if (summary := arm["figures"].get(name)) is None:
        return "failed"
    spread = "" if summary["sd"] is None else f" ± {format_metric(name, summary['sd'])}"
    count = f" (n = {summary['n']})" if summary["n"] < arm["runs"] + arm["failed"] else ""
    return f"{format_metric(name, summary['mean'])}{spread}{count}"


def _by_method(arms: Sequence[ArmResult], task: str) -> ReportTable:
    names = _COLUMNS[1:] if task == "volumes" else _COLUMNS  # a volume's verdict has no class
    rows = [
        (
            arm["backbone"],
            "supervised" if arm["method"] in _STARTS else "self-supervised",
            _method_of(arm),
            *(_cell(arm, name) for name in names),
        )
        for arm in arms
        if arm["task"] == task
    ]
    return ReportTable(task, ("model", "type", "start", *(TITLES[name] for name in names)), rows)


def _by_fraction(arms: Sequence[ArmResult], task: str) -> ReportTable:
    rows = [
        (
            f"{arm['fraction']:.0%}",
            f"{arm['figures']['labels']['mean']:,.0f}" if arm["runs"] else "",
            _classifier_of(arm),
            *(_cell(arm, name) for name in MAIN_METRICS[task]),
        )
        for arm in sorted(arms, key=lambda arm: arm["fraction"])
        if arm["task"] == task
    ]
    titles = (TITLES[name] for name in MAIN_METRICS[task])
    return ReportTable(task, ("share", "labels", "classifier", *titles), rows)


def _by_task(arms: Sequence[ArmResult], tasks: Sequence[str]) -> ReportTable:
    names, rows = {task: MAIN_METRICS[task][-1] for task in tasks}, []
    for classifier, its_arms in map_reduce(arms, _classifier_of).items():
        cells = {arm["task"]: _cell(arm, names[arm["task"]]) for arm in reversed(its_arms)}
        rows.append((classifier, *(cells.get(task, "") for task in tasks)))
    return ReportTable("", ("start", *(f"{task} ({TITLES[names[task]]})" for task in tasks)), rows)


def _differences(tests: Sequence[ArmTTests]) -> ReportSection:
    rows = [
        (
            _classifier_of(test),
            method_title(test["against"], test["against_weights"], test["against_hidden_share"]),
            f"{test['fraction']:.0%}",
            f"{test['task']}: {TITLES[test['figure']]}",
            format_metric(test["figure"], test["difference"]),
            *(format_metric("p", test[key]) for key in ("two_sample_p", "paired_p", "holm_p")),
        )
        for test in tests
    ]
    p_values = "two-sample p", "paired p", "paired p, Holm"
    header = "", "against", "labels", "metric", "difference", *p_values
    caution = (
        "Folds share training patients, and repeats share test patients, so these p values are "
        "too small to support a claim about other patients. Holm's adjustment allows for all the "
        "tests in the table."
    )
    return ReportSection("Differences", [caution], [ReportTable("", header, rows)])
