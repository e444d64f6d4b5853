"""An evaluation's results as tables and sentences, for the report, the terminal and the window."""

from collections.abc import Iterator, Mapping, Sequence

from octcadx.evaluation.document import ReportSection, ReportTable
from octcadx.evaluation.results import (
    EvaluationReport,
    Level,
    MetricName,
    Metrics,
    ReaderStudyReport,
    VoterComparison,
)
from octcadx.language import tr, tr_noop

METRIC_TITLES: dict[MetricName, str] = {
    "accuracy": tr_noop("accuracy, all classes"),
    "two_way_accuracy": tr_noop("two-way accuracy"),
    "sensitivity": tr_noop("sensitivity"),
    "specificity": tr_noop("specificity"),
    "ppv": "PPV",
    "npv": "NPV",
    "auc": "AUC",
}
LEVELS: dict[Level, str] = {
    "patch": tr_noop("Patches"),
    "volume": tr_noop("Volumes"),
    "patient": tr_noop("Patients"),
}
_NOTICE = "For research use only. Not validated for clinical decisions."
_ABOUT_INTERVALS = (
    "All metrics except AUC are in %. The exact (Clopper-Pearson) interval treats cases as "
    "independent. The bootstrap interval resamples patients, so use it when a patient has many "
    "cases. It is undefined if the patients do not differ, for example at 100%."
)
_COUNT_MESSAGES = {
    "patch": tr_noop(
        "Patches scored: {count:,}. "
        "Unreadable and left out: {unreadable:,} ({unreadable_high_risk:,} high-risk)."
    ),
    "volume": tr_noop(
        "Volumes with pathology: {count:,}. Inadequate, counted as negative: {inadequate:,}."
    ),
    "patient": tr_noop("Visits: {count:,}. Incomplete, counted as negative: {incomplete:,}."),
}


def format_metric(name: str, value: float | None) -> str:
    """Format `auc`, `kappa` and `p` as fractions, and any other metric in per cent."""
    if value is None:
        return tr("undefined")
    if name == "p" and value < 1e-4:
        return "< 0.0001"
    return f"{value:.4f}" if name in ("auc", "kappa", "p") else f"{100 * value:.2f}"


def _format_interval(name: str, ends: Sequence[float] | None) -> str:
    return "–".join(format_metric(name, end) for end in ends) if ends else tr("undefined")


def metrics_table(metrics: Metrics) -> ReportTable:
    """Make a table with a row for each metric, and both kinds of interval."""
    rows = [
        (
            tr(title),
            format_metric(name, metrics[name]),
            "" if name == "auc" else _format_interval(name, metrics["intervals"][name]),
            _format_interval(name, metrics["bootstrap"][name]),
        )
        for name, title in METRIC_TITLES.items()
        if name in metrics
    ]
    return ReportTable("", ("", tr("value"), tr("exact 95%"), tr("bootstrap 95%")), rows)


def groups_table(title: str, heading: str, groups: Mapping[str, Metrics | None]) -> ReportTable:
    """Make a table with a row for each group, like Tables IV and V of the CTL paper."""
    present = {group: metrics for group, metrics in groups.items() if metrics and metrics["count"]}
    names = [n for n in METRIC_TITLES if any(m.get(n) is not None for m in present.values())]

    def cell(name: MetricName, metrics: Metrics) -> str:
        if name == "auc" and not metrics.get("roc", True):  # a reader gives no scores
            return ""
        value, ends = format_metric(name, metrics.get(name)), metrics.get("intervals", {}).get(name)
        return f"{value}\n({_format_interval(name, ends)})" if ends else value

    rows = [(group, m["count"], *(cell(name, m) for name in names)) for group, m in present.items()]
    return ReportTable(title, (heading, "n", *(tr(METRIC_TITLES[name]) for name in names)), rows)


def confusion_table(
    title: str, classes: Sequence[str], confusion: Sequence[Sequence[int]]
) -> ReportTable:
    """Make a table of a confusion matrix."""
    rows = [(name, *row) for name, row in zip(classes, confusion, strict=True)]
    return ReportTable(title, ("true \\ predicted", *classes), rows)


def describe_evaluation(report: EvaluationReport) -> str:
    """Say which model was evaluated, and on whom."""
    message = tr_noop("Model '{model}' on {count:,} test patients.")
    if report["external"]:
        message = tr_noop("Model '{model}' on {count:,} patients of an external study.")
    sentences = [tr(message, model=report["model"], count=report["patients"])]
    if report["synthetic"]:
        sentences.append(tr("The test scans or the model's training scans are synthetic."))
    if failed := len(report["failures"]):
        sentences.append(tr("Scans that could not be scored: {n}.", n=failed))
    return " ".join(sentences)


def describe_counts(level: Level, metrics: Metrics) -> str:
    """Say how many cases a level has, and what became of those that could not be read."""
    return tr(_COUNT_MESSAGES[level], **metrics)


def reader_study_title(name: str) -> str:
    return f"Reader study: {name}"


def sections(report: EvaluationReport) -> Iterator[ReportSection]:
    """Yield the sections of the report, without their plots."""
    if segmentation := report.get("segmentation"):
        yield ReportSection("", [describe_evaluation(report), _NOTICE])
        ious = [*segmentation["iou_by_region"].items(), ("mean", segmentation["iou"])]
        rows = [(region, format_metric("iou", iou)) for region, iou in ious]
        remark = f"Frames with a mask: {segmentation['frames']}"
        yield ReportSection("Segmentation", [remark], [ReportTable("", ("region", "IoU, %"), rows)])
        return
    yield ReportSection("", [describe_evaluation(report), _NOTICE, _ABOUT_INTERVALS])
    for level in LEVELS:
        if report[level]["count"] or report[level].get("unreadable"):
            yield _level_section(report, level)
    if sites := report["sites"]:
        tables = (
            groups_table(title, "hospital", {site: sites[site][level] for site in sites})
            for level, title in LEVELS.items()
        )
        yield ReportSection("By hospital", tables=[table for table in tables if table.rows])
    if report["voters"]:
        yield voters_section(report["voters"])
    for name in report["reader_studies_left_out"]:
        remark = (
            "This reader study is left out, because some of its scans have left the test split."
        )
        yield ReportSection(reader_study_title(name), [remark])
    yield from map(_reader_study_section, report["reader_studies"])


def voters_section(voters: VoterComparison) -> ReportSection:
    table = groups_table("", "voter", {"cross": voters["cross"], "trained": voters["trained"]})
    p = format_metric("p", voters["mcnemar_p"])
    remark = f"McNemar's exact p value, which treats volumes as independent: {p}."
    return ReportSection("The cross rule and the trained voter", [remark], [table])


def _level_section(report: EvaluationReport, level: Level) -> ReportSection:
    metrics, rule = report[level], report["rule"]
    remarks = {
        "patch": "A patch is predicted high-risk if its risk is 0.5 or more.",
        "volume": "The trained voter gives the verdicts.",
        "patient": f"High-risk volumes needed for a high-risk result: {rule['volumes_needed']}. "
        "A visit is truly high-risk if any of its pathology results or ready-cut patches is.",
    }
    if rule["voter"] == "cross":
        remarks["volume"] = (
            f"The cross rule gives the verdicts, with a threshold of {rule['threshold']:.3g} "
            f"and {rule['arms']} arms."
        )
    tables = [metrics_table(metrics)]
    if level == "patch":
        tables.append(confusion_table("", report["classes"], metrics["confusion"]))
        tables.append(confusion_table("", ("low-risk", "high-risk"), metrics["two_way_confusion"]))
    else:
        verdicts = report[level]["verdicts_by_pathology"]
        rows = [(pathology, *row.values()) for pathology, row in verdicts.items()]
        tables.append(ReportTable("", ("pathology \\ verdict", *verdicts["high-risk"]), rows))
    return ReportSection(
        LEVELS[level], [f"{describe_counts(level, metrics)} {remarks[level]}"], tables
    )


def _reader_study_section(study: ReaderStudyReport) -> ReportSection:
    readers = study["readers"]
    groups: dict[str, Metrics | None] = {
        **readers,
        "Average": study["average"],
        "Model": study["model"],
        "Consensus": study["consensus"],
        "Model, on the consensus items": study["model_on_consensus"],
    }
    kappas = [(" and ".join(pair["readers"]), pair["kappa"]) for pair in study["kappa"]]
    kappas.append(("All (Fleiss)", study["fleiss_kappa"]))
    agreement = [(who, format_metric("kappa", kappa)) for who, kappa in kappas]
    times = [(name, f"{metrics['median_seconds']:.1f}") for name, metrics in readers.items()]
    raters = [*readers.items(), ("Model", study["model"])]
    remark = (
        f"The reader study has {study['items']} {study['level']}. The average includes only the "
        f"readers who have finished. The consensus leaves out {study['unsettled']} disputed items "
        "that have no agreed answer."
    )
    tables = [
        groups_table("", "", groups),
        ReportTable("Agreement", ("readers", "kappa"), agreement),
        ReportTable("Time per item", ("", "median seconds"), times),
        *(
            confusion_table(name, study["choices"], metrics["confusion"])
            for name, metrics in raters
        ),
    ]
    return ReportSection(reader_study_title(study["name"]), [remark], tables)
