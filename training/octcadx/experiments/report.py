"""Writes a comparison as files: an HTML page with curves, CSV tables and JSON."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from octcadx.evaluation import plots
from octcadx.evaluation.document import ReportSection, render_html
from octcadx.experiments.results import ArmResult, ComparisonResults
from octcadx.experiments.summary import MAIN_METRICS
from octcadx.experiments.tables import TITLES, method_title, sections
from octcadx.files import require_empty, write_new
from octcadx.tables.reading import table_bytes


def write_comparison(results: ComparisonResults, folder: Path) -> Path:
    """Write the files into a new folder, and return the path of the HTML page."""
    require_empty(folder)

    def title(arm: ArmResult, hidden_share: float | None) -> str:
        method = method_title(arm["method"], arm["weights"], hidden_share)
        return f"{method} on {arm['backbone']}" if len(results["grid"]["backbones"]) > 1 else method

    def by_labels(arm: ArmResult) -> str:
        return title(arm, arm["hidden_share"])

    def by_masking(arm: ArmResult) -> str:
        return f"{title(arm, None)}, {arm['fraction']:.0%} of the labels"

    svgs = [
        *_curves(results, "Label efficiency", "fraction", "labelled patients, %", by_labels),
        *_curves(results, "Masked area", "hidden_share", "hidden in pre-training, %", by_masking),
    ]
    parts = [*sections(results), *([ReportSection("Curves", plots=svgs)] if svgs else [])]
    write_new(folder / "runs.csv", _csv(results["runs"]))
    write_new(folder / "tests.csv", _csv(results["tests"]))
    write_new(folder / "comparison.json", json.dumps(results, allow_nan=False).encode())
    write_new(folder / "comparison.html", render_html("Comparison", parts))
    return folder / "comparison.html"


def _csv(records: Sequence[Mapping[str, object]]) -> bytes:
    header = list(dict.fromkeys(key for record in records for key in record))
    rows = (["" if row.get(key) is None else row[key] for key in header] for row in records)
    return table_bytes(header, rows)


def _curves(
    results: ComparisonResults,
    title: str,
    axis: Literal["fraction", "hidden_share"],
    x_label: str,
    line_of: Callable[[ArmResult], str],
) -> Iterator[str]:
    """Plot each main metric against one axis of the grid, if that axis has several values."""
    for task in results["grid"]["tasks"]:
        for name in MAIN_METRICS[task]:
            lines, scale = defaultdict(list), 1 if name == "auc" else 100
            for arm in results["arms"]:
                x, summary = arm[axis], arm["figures"].get(name)
                if arm["task"] == task and x and summary and summary["mean"] is not None:
                    point = 100 * x, scale * summary["mean"], scale * (summary["sd"] or 0)
                    lines[line_of(arm)].append(point)
            if any(len(points) > 1 for points in lines.values()):
                ordered = {label: sorted(points) for label, points in lines.items()}
                yield plots.curves(f"{title}: {task}", x_label, f"{TITLES[name]} ± SD", ordered)
