"""The panel's actions, each until its outcome is drawn: `width_window.py STUDY`, for `width.py`."""

import statistics
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path

from drawing import until, until_drawn

from napari_octcadx.__main__ import open_window


def main(study: Path) -> None:
    viewer, panel = open_window()
    session, guidance, route = panel.session, panel.guidance, panel.labelling.route
    listing, turn_to, numbers = panel.listing, panel.tabs.turn_to, count(2)

    def timed(work: str, act: Callable[[], object], state: Callable[[], object], times: int = 7):
        """Until `state` is something new."""
        found = []
        for _ in range(times):
            until(lambda: not (guidance.busy or session.edits.pending or session.opening), 600)
            before, started = state(), time.perf_counter()
            act()
            until_drawn(viewer, lambda before=before: state() and state() is not before)
            found.append(time.perf_counter() - started)
        print(work, statistics.median(found), sep="\t", flush=True)

    def label() -> None:
        session.selection.select(1, next(numbers) % 3)
        panel.labelling.label(("MI", "EP")[next(numbers) // 2 % 2])

    until_drawn(viewer, lambda: True)
    timed("open the study", lambda: session.open(study), lambda: session.shown, 1)
    until(lambda: guidance.advice, 600)
    timed("the next scan", lambda: session.show_neighbour(1), lambda: session.shown)
    timed("a label", label, lambda: session.labels)
    timed("undo", panel.labelling.undo, lambda: session.labels, 3)
    timed(
        "start the queue", lambda: route.take("queue"), lambda: route.at_offer and route.offered, 1
    )
    offered = lambda: route.at_offer and route.offered  # noqa: E731
    timed("a label in the queue", lambda: panel.labelling.label("MI"), offered)
    route.take("scan")
    timed("the gallery", panel.gallery.toggle, lambda: panel.gallery.page, 1)
    panel.gallery.toggle()
    timed("count the labels", lambda: turn_to(panel.train_tab), lambda: panel.training.stock, 1)
    timed(
        "compare models", lambda: turn_to(panel.models_tab), lambda: panel.models_tab.comparison, 1
    )
    evaluate = lambda: panel.evaluating.evaluate(session.contents.active)  # noqa: E731
    timed("evaluate", evaluate, lambda: panel.evaluating.evaluation, 1)
    timed("the worklist", lambda: turn_to(panel.worklist_tab), lambda: listing.worklist, 1)
    timed("a search", lambda: listing.filter(f"p{next(numbers)}", "all"), lambda: listing.worklist)
    timed("open an exam", lambda: panel.visit.open(next(numbers) % 60 + 2), lambda: session.shown)
    if panel.messages.isVisible():
        sys.exit(panel.messages.log.toPlainText())
    session.close()
    viewer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
