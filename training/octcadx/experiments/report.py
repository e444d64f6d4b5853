"""A comparison as files: HTML with its curves, CSV and JSON."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from octcadx.evaluation import plots
from octcadx.evaluation.document import ReportSection, html
from octcadx.evaluation.tables import Figures
from octcadx.experiments.results import HEADLINES
from octcadx.experiments.tables import TITLES, method, sections
from octcadx.files import require_empty, write_new
from octcadx.tables.reading import table_bytes


def write_comparison(results: Figures, folder: Path) -> Path:
    """Returns the page."""
    require_empty(folder)

    def name(arm: Figures) -> str:
        return f"{method(arm)} on {arm['backbone']}" if several else method(arm)

    def masking(arm: Figures) -> str:
        return f"{name({**arm, 'hidden_share': None})}, {arm['fraction']:.0%} of the labels"

    several = len(results["grid"]["backbones"]) > 1
    drawn = [
        *_curves(results, "Label efficiency", "fraction", "labelled patients, %", name),
        *_curves(results, "Masked area", "hidden_share", "hidden in pre-training, %", masking),
    ]
    parts = [*sections(results), *([ReportSection("Curves", plots=drawn)] if drawn else [])]
    for kind in ("runs", "tests"):
        header = list(dict.fromkeys(key for row in results[kind] for key in row))
        rows = (
            ["" if row.get(key) is None else row[key] for key in header] for row in results[kind]
        )
        write_new(folder / f"{kind}.csv", table_bytes(header, rows))
    write_new(folder / "comparison.json", json.dumps(results, allow_nan=False).encode())
    write_new(folder / "comparison.html", html("Comparison", parts))
    return folder / "comparison.html"


def _curves(
    results: Figures, title: str, axis: str, across: str, name: Callable[[Figures], str]
) -> Iterator[str]:
    for task in results["grid"]["tasks"]:
        for key in HEADLINES[task]:
            lines, scale = defaultdict(list), 1 if key == "auc" else 100
            for arm in results["arms"]:
                figure = arm["figures"].get(key)
                if arm["task"] == task and arm[axis] and figure and figure["n"]:
                    point = 100 * arm[axis], scale * figure["mean"], scale * (figure["sd"] or 0)
                    lines[name(arm)].append(point)
            if any(len(points) > 1 for points in lines.values()):
                ordered = {label: sorted(points) for label, points in lines.items()}
                yield plots.curves(f"{title}: {task}", across, f"{TITLES[key]} ± SD", ordered)
