"""The panel's actions, each until its outcome is drawn: `width_window.py STUDY`, for `width.py`."""

import statistics
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from drawing import until, until_drawn

from napari_octcadx.__main__ import open_window
from napari_octcadx.core.mode import Mode


def main(study: Path) -> None:
    viewer, panel = open_window()
    session, numbers = panel.session, count(2)

    def is_idle() -> bool:
        jobs, workspace = session.view.jobs, session.workspace
        learning = workspace and workspace.suggestions.busy
        return not (learning or jobs.edits.pending or session.view.is_loading)

    def timed(work: str, act: Callable[[], object], state: Callable[[], object], times: int = 7):
        """Print the median time from `act` until `state` is something new."""
        seconds = []
        for _ in range(times):
            until(is_idle, 600)
            before, started = state(), time.perf_counter()
            act()
            until_drawn(viewer, lambda before=before: state() and state() is not before)
            seconds.append(time.perf_counter() - started)
        print(work, statistics.median(seconds), sep="\t", flush=True)

    until_drawn(viewer, lambda: True)
    timed("open the study", lambda: session.open(study), lambda: session.view.loaded, 1)
    workspace, view = session.workspace, session.view
    labelling, navigator, worklist = workspace.labelling, workspace.navigator, workspace.worklist

    def label() -> None:
        view.selection.select(1, next(numbers) % 3)
        labelling.label(("MI", "EP")[next(numbers) // 2 % 2])

    def offered() -> object:
        return navigator.offer_is_selected and navigator.offered

    def evaluate() -> None:
        workspace.evaluation.evaluate(workspace.context.snapshot.active_model())

    def tab(mode: Mode) -> Callable[[], None]:
        return lambda: workspace.select_tab(mode)

    until(lambda: workspace.suggestions.status, 600)
    timed("the next scan", lambda: workspace.context.show_neighbour(1), lambda: view.loaded)
    timed("a label", label, lambda: view.labels)
    timed("undo", labelling.undo, lambda: view.labels, 3)
    timed("start the queue", lambda: navigator.set_mode("queue"), offered, 1)
    timed("a label in the queue", lambda: labelling.label("MI"), offered)
    navigator.set_mode("scan")
    timed("the gallery", workspace.gallery.toggle, lambda: workspace.gallery.page, 1)
    workspace.gallery.toggle()
    timed("count the labels", tab(Mode.TRAIN), lambda: workspace.training.counts, 1)
    timed("compare models", tab(Mode.MODELS), lambda: workspace.models.comparison, 1)
    timed("evaluate", evaluate, lambda: workspace.evaluation.result, 1)
    timed("the worklist", tab(Mode.WORKLIST), lambda: worklist.listed, 1)
    timed(
        "a search", lambda: worklist.set_filter(f"p{next(numbers)}", "all"), lambda: worklist.listed
    )
    timed("open an exam", lambda: workspace.exams.open(next(numbers) % 60 + 2), lambda: view.loaded)
    if session.notifier.text:
        sys.exit(session.notifier.text)
    session.switch_to(None)
    viewer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
