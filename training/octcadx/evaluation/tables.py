"""An evaluation's figures as tables and sentences, for the page, the terminal and the window."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from octcadx.evaluation.document import ReportSection, ReportTable
from octcadx.language import tr, tr_noop

Figures = Mapping[str, Any]
NAMES = {
    "accuracy": tr_noop("accuracy, all classes"),
    "two_way_accuracy": tr_noop("two-way accuracy"),
    "sensitivity": tr_noop("sensitivity"),
    "specificity": tr_noop("specificity"),
    "ppv": "PPV",
    "npv": "NPV",
    "auc": "AUC",
}
LEVELS = {"patch": tr_noop("Patches"), "volume": tr_noop("Volumes"), "patient": tr_noop("Patients")}
_NOTICE = "For research use only. Not validated for clinical decisions."
_INTERVALS = (
    "Figures are in %, but for AUC. The exact (Clopper-Pearson) interval treats cases as "
    "independent. The bootstrap draws patients, so trust it where one patient has many cases. "
    "It is undefined where the patients do not differ, as at 100%."
)


def number(key: str, value: float | None) -> str:
    if value is None:
        return tr("undefined")
    if key == "p" and value < 1e-4:
        return "< 0.0001"
    return f"{value:.4f}" if key in ("auc", "kappa", "p") else f"{100 * value:.2f}"


def span(key: str, ends: Sequence[float] | None) -> str:
    return "–".join(number(key, end) for end in ends) if ends else tr("undefined")


def figure_table(figures: Figures) -> ReportTable:
    rows = [
        (
            tr(name),
            number(key, figures[key]),
            "" if key == "auc" else span(key, figures["intervals"][key]),
            span(key, figures["bootstrap"][key]),
        )
        for key, name in NAMES.items()
        if key in figures
    ]
    return ReportTable("", ("", tr("value"), tr("exact 95%"), tr("bootstrap 95%")), rows)


def side_by_side(title: str, first: str, columns: Mapping[str, Figures | None]) -> ReportTable:
    """A row for each, with exact intervals: the shape of the CTL paper's Tables IV and V."""
    present = {name: figures for name, figures in columns.items() if figures and figures["count"]}
    keys = [key for key in NAMES if any(one.get(key) is not None for one in present.values())]

    def cell(key: str, figures: Figures) -> str:
        ends = figures.get("intervals", {}).get(key)
        if key == "auc" and not figures.get("roc", True):
            return ""
        return number(key, figures.get(key)) + (f"\n({span(key, ends)})" if ends else "")

    rows = [(name, x["count"], *(cell(key, x) for key in keys)) for name, x in present.items()]
    return ReportTable(title, (first, "n", *(tr(NAMES[key]) for key in keys)), rows)


def matrix(title: str, names: Sequence[str], counts: Sequence[Sequence[int]]) -> ReportTable:
    rows = [(name, *row) for name, row in zip(names, counts, strict=True)]
    return ReportTable(title, ("truth \\ called", *names), rows)


def basis(report: Figures) -> str:
    words = tr_noop("Model '{model}' on {count:,} test patients.")
    if report["external"]:
        words = tr_noop("Model '{model}' on {count:,} patients of an external study.")
    said = tr(words, model=report["model"], count=report["patients"])
    if report["synthetic"]:
        said += " " + tr("The scans, or those that it was trained on, are synthetic.")
    if failed := len(report["failures"]):
        said += " " + tr("Scans that could not be scored: {n}.", n=failed)
    return said


def counts(level: str, figures: Figures) -> str:
    if level == "patch":
        words = tr_noop(
            "{count:,} scored. Left out as unreadable: {unreadable:,} ({lesions:,} high-risk)."
        )
        return tr(words, lesions=figures["unreadable_high_risk"], **figures)
    if level == "volume":
        return tr(
            "{count:,} with pathology. Inadequate, and counted as negative: {inadequate:,}.",
            **figures,
        )
    return tr("{count:,} visits. Incomplete, and counted as negative: {incomplete:,}.", **figures)


def sections(report: Figures) -> Iterator[ReportSection]:
    yield ReportSection("", [basis(report), _NOTICE, _INTERVALS * ("patch" in report)])
    if figures := report.get("segmentation"):
        ious = [*figures["iou_by_region"].items(), ("mean", figures["iou"])]
        table = ReportTable(
            "", ("region", "IoU, %"), [(key, number("iou", iou)) for key, iou in ious]
        )
        yield ReportSection("Segmentation", [f"Frames with a mask: {figures['frames']}"], [table])
        return
    for level in LEVELS:
        if report[level]["count"] or report[level].get("unreadable"):
            yield _level(report, level)
    if report["sites"]:
        tables = (
            side_by_side(title, "hospital", {site: x[level] for site, x in report["sites"].items()})
            for level, title in LEVELS.items()
        )
        yield ReportSection("By hospital", tables=[table for table in tables if table.rows])
    if report["voters"]:
        yield voters(report["voters"])
    for name in report["reader_studies_left_out"]:
        yield ReportSection(
            f"Readers: {name}", ["Left out: some of its scans are no longer tested."]
        )
    yield from map(_readers, report["reader_studies"])


def voters(figures: Figures) -> ReportSection:
    table = side_by_side("", "voter", {kind: figures[kind] for kind in ("cross", "trained")})
    test = (
        f"McNemar's exact p, treating volumes as independent: {number('p', figures['mcnemar_p'])}."
    )
    return ReportSection("The cross and the trained voter", [test], [table])


def _level(report: Figures, level: str) -> ReportSection:
    figures, rule = report[level], report["rule"]
    remarks = {
        "patch": "A patch is called high-risk from a risk of 0.5.",
        "volume": f"By the cross at {rule['threshold']:.3g}, with {rule['arms']} arms."
        if rule["voter"] == "cross"
        else "By the trained voter.",
        "patient": f"High-risk volumes needed: {rule['volumes_needed']}. A visit is truly "
        "high-risk if any of its pathology is, or any of its ready-cut patches.",
    }
    tables = [figure_table(figures)]
    if level == "patch":
        tables.append(matrix("", report["classes"], figures["confusion"]))
        tables.append(matrix("", ("low-risk", "high-risk"), figures["two_way_confusion"]))
    else:
        verdicts = figures["verdicts_by_pathology"]
        rows = [(pathology, *row.values()) for pathology, row in verdicts.items()]
        tables.append(ReportTable("", ("truth \\ verdict", *verdicts["high-risk"]), rows))
    return ReportSection(LEVELS[level], [f"{counts(level, figures)} {remarks[level]}"], tables)


def _readers(study: Figures) -> ReportSection:
    others = {"Average": study["average"], "Model": study["model"], "Consensus": study["consensus"]}
    others["Model, on those"] = study["model_on_consensus"]
    kappas = [(" and ".join(x["readers"]), number("kappa", x["kappa"])) for x in study["kappa"]]
    kappas.append(("All (Fleiss)", number("kappa", study["fleiss_kappa"])))
    times = [(name, f"{one['median_seconds']:.1f}") for name, one in study["readers"].items()]
    judges = study["readers"] | {"Model": study["model"]}
    remark = (
        f"{study['items']} {study['level']}. The average is of the readers who have finished. "
        f"The consensus leaves out {study['unsettled']} disagreements that are not settled."
    )
    tables = [
        side_by_side("", "", study["readers"] | others),
        ReportTable("Agreement", ("readers", "kappa"), kappas),
        ReportTable("Time", ("", "median seconds"), times),
        *(matrix(name, study["choices"], one["confusion"]) for name, one in judges.items()),
    ]
    return ReportSection(f"Readers: {study['name']}", [remark], tables)
