"""An evaluation as files: HTML with its plots, CSV and JSON."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from octcadx.evaluation import plots
from octcadx.evaluation.document import ReportSection, ReportTable, html
from octcadx.evaluation.levels import Evaluation
from octcadx.evaluation.similarity import texture_similarity
from octcadx.evaluation.tables import LEVELS, NAMES, Figures, sections
from octcadx.files import require_empty, write_new
from octcadx.language import using_language
from octcadx.progress import ProgressCallback, no_progress
from octcadx.tables.reading import table_bytes

_HEADER = (
    *("level", "group", "figure", "value", "exact_low", "exact_high"),
    *("bootstrap_low", "bootstrap_high", "count", "synthetic"),
)
_COUNTS = ("unreadable", "inadequate", "incomplete")


def write_evaluation(
    evaluation: Evaluation, folder: Path, progress: ProgressCallback = no_progress
) -> Path:
    """Returns the page."""
    require_empty(folder)
    report, classes = evaluation.report, evaluation.study.settings.classes
    cosines = texture_similarity(evaluation.study, evaluation.patches, progress)
    similar = {f"{classes[one]} / {classes[other]}": x for (one, other), x in cosines.items()}
    with using_language("en"):
        parts = {section.title: section for section in sections(report)}
    for title, drawn in _plots(report):
        parts[title].plots = drawn
    page = html("Evaluation", [*parts.values(), *([_similarity(similar)] if similar else [])])
    rows = [(*row, report["synthetic"]) for row in _rows(report)]
    whole = json.dumps(report | {"texture_similarity": similar}, allow_nan=False)
    write_new(folder / "evaluation.csv", table_bytes(_HEADER, rows))
    write_new(folder / "evaluation.json", whole.encode())
    write_new(folder / "evaluation.html", page)
    return folder / "evaluation.html"


def _plots(report: Figures) -> Iterator[tuple[str, list[str]]]:
    for level, title in LEVELS.items():
        if (figures := report.get(level)) and figures["roc"]:
            drawn = [
                plots.roc("ROC", {"model": figures["roc"]}, {"as it is used": _point(figures)})
            ]
            if calibration := figures.get("calibration"):
                drawn.append(plots.calibration(calibration["bins"]))
            yield title, drawn
    for study in report.get("reader_studies", ()):
        if curve := study["model"]["roc"]:
            judges = {k: x for k, x in study["readers"].items() if x["count"] == study["items"]}
            judges["model, as it is used"] = study["model"]
            both = {
                k: x for k, x in judges.items() if None not in (x["sensitivity"], x["specificity"])
            }
            points = {name: _point(figures) for name, figures in both.items()}
            yield f"Readers: {study['name']}", [plots.roc("ROC", {"model": curve}, points)]


def _point(figures: Figures) -> tuple[float, float]:
    return 1 - figures["specificity"], figures["sensitivity"]


def _similarity(similar: dict[str, list[float]]) -> ReportSection:
    rows = [(pair, len(values), f"{median(values):.3f}") for pair, values in similar.items()]
    remark = (
        "Misclassified patches beside other patients' patches of the class they were taken for."
    )
    table = ReportTable("", ("confused classes", "pairs", "median"), rows)
    return ReportSection("Texture similarity", [remark], [table], [plots.violins(similar)])


def _rows(report: Figures) -> Iterator[list[object]]:
    if segmented := report.get("segmentation"):
        for region, iou in (*segmented["iou_by_region"].items(), ("all", segmented["iou"])):
            yield ["pixel", region, "iou", _cell(iou), "", "", "", "", segmented["frames"]]
        return
    groups = [(level, "all", report[level]) for level in LEVELS]
    groups += [(level, site, x[level]) for site, x in report["sites"].items() for level in LEVELS]
    groups += [("volume", f"{k} voter", x) for k, x in report["voters"].items() if k != "mcnemar_p"]
    for study in report["reader_studies"]:
        judges = study["readers"] | {
            name: study[name] for name in ("average", "consensus", "model")
        }
        groups += [(study["level"], f"{study['name']}: {k}", x) for k, x in judges.items() if x]
    for level, group, figures in groups:
        for key in (key for key in (*NAMES, *_COUNTS) if key in figures):
            ends = (
                figures.get(kind, {}).get(key) or ("", "") for kind in ("intervals", "bootstrap")
            )
            limits = [end for pair in ends for end in pair]
            yield [level, group, key, _cell(figures[key]), *limits, figures["count"]]


def _cell(value: float | None) -> object:
    return "undefined" if value is None else value
