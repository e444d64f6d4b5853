"""Writes an evaluation as files: an HTML page with plots, a CSV table and JSON."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from octcadx.evaluation import plots
from octcadx.evaluation.document import ReportSection, ReportTable, render_html
from octcadx.evaluation.levels import Evaluation
from octcadx.evaluation.results import EvaluationReport, Metrics
from octcadx.evaluation.similarity import texture_similarity
from octcadx.evaluation.tables import LEVELS, METRIC_TITLES, reader_study_title, sections
from octcadx.files import require_empty, write_new
from octcadx.language import using_language
from octcadx.progress import ProgressCallback, no_progress
from octcadx.tables.reading import table_bytes

_CSV_HEADER = (
    *("level", "group", "figure", "value", "exact_low", "exact_high"),
    *("bootstrap_low", "bootstrap_high", "count", "synthetic"),
)
_CSV_KEYS = (*METRIC_TITLES, "unreadable", "inadequate", "incomplete")


def write_evaluation(
    evaluation: Evaluation, folder: Path, progress: ProgressCallback = no_progress
) -> Path:
    """Write the three files into a new folder, and return the path of the HTML page."""
    require_empty(folder)
    report, classes = evaluation.report, evaluation.study.settings.classes
    cosines = texture_similarity(evaluation.study, evaluation.patches, progress)
    similarity = {f"{classes[a]} / {classes[b]}": values for (a, b), values in cosines.items()}
    with using_language("en"):
        by_title = {section.title: section for section in sections(report)}
    for title, svgs in _plots(report):
        by_title[title].plots = svgs
    appendix = [_similarity_section(similarity)] if similarity else []
    page = render_html("Evaluation", [*by_title.values(), *appendix])
    rows = [(*row, report["synthetic"]) for row in _csv_rows(report)]
    document = json.dumps({**report, "texture_similarity": similarity}, allow_nan=False)
    write_new(folder / "evaluation.csv", table_bytes(_CSV_HEADER, rows))
    write_new(folder / "evaluation.json", document.encode())
    write_new(folder / "evaluation.html", page)
    return folder / "evaluation.html"


def _plots(report: EvaluationReport) -> Iterator[tuple[str, list[str]]]:
    """Yield the title of each section that has plots, with those plots."""
    if "segmentation" in report:
        return
    for level, title in LEVELS.items():
        if curve := report[level]["roc"]:
            svgs = [_roc_plot(curve, {"operating point": report[level]})]
            if level == "patch" and (calibration := report["patch"]["calibration"]):
                svgs.append(plots.calibration(calibration["bins"]))
            yield title, svgs
    for study in report["reader_studies"]:
        if curve := study["model"]["roc"]:
            finished = {k: m for k, m in study["readers"].items() if m["count"] == study["items"]}
            svg = _roc_plot(curve, {**finished, "model's operating point": study["model"]})
            yield reader_study_title(study["name"]), [svg]


def _roc_plot(curve: list[tuple[float, float]], marked: dict[str, Metrics]) -> str:
    points = {
        name: (1 - metrics["specificity"], metrics["sensitivity"])
        for name, metrics in marked.items()
        if metrics["specificity"] is not None and metrics["sensitivity"] is not None
    }
    return plots.roc("ROC", {"model": curve}, points)


def _similarity_section(similarity: dict[str, list[float]]) -> ReportSection:
    rows = [(pair, len(values), f"{median(values):.3f}") for pair, values in similarity.items()]
    remark = (
        "Each misclassified patch is compared with other patients' patches of the class that the "
        "model predicted. A value near 1 means that the textures are alike."
    )
    table = ReportTable("", ("confused classes", "pairs", "median"), rows)
    return ReportSection("Texture similarity", [remark], [table], [plots.violins(similarity)])


def _csv_rows(report: EvaluationReport) -> Iterator[list[object]]:
    if segmentation := report.get("segmentation"):
        for region, iou in (*segmentation["iou_by_region"].items(), ("all", segmentation["iou"])):
            yield ["pixel", region, "iou", _cell(iou), "", "", "", "", segmentation["frames"]]
        return
    for level, group, metrics in _groups(report):
        for key in (key for key in _CSV_KEYS if key in metrics):
            exact = metrics.get("intervals", {}).get(key) or ("", "")
            bootstrap = metrics.get("bootstrap", {}).get(key) or ("", "")
            yield [level, group, key, _cell(metrics.get(key)), *exact, *bootstrap, metrics["count"]]


def _groups(report: EvaluationReport) -> Iterator[tuple[str, str, Metrics]]:
    """Yield every set of metrics in a classifier's report, with its level and group."""
    yield from ((level, "all", report[level]) for level in LEVELS)
    for site, by_level in report["sites"].items():
        yield from ((level, site, by_level[level]) for level in LEVELS)
    if voters := report["voters"]:
        yield "volume", "cross voter", voters["cross"]
        yield "volume", "trained voter", voters["trained"]
    for study in report["reader_studies"]:
        others = {name: study[name] for name in ("average", "consensus", "model")}
        for name, metrics in (*study["readers"].items(), *others.items()):
            if metrics:
                yield study["level"], f"{study['name']}: {name}", metrics


def _cell(value: object) -> object:
    return "undefined" if value is None else value
