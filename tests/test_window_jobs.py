"""The plugin's background jobs and messages, without a viewer."""

from functools import partial
from threading import Event

import pytest

from driving import blocked
from napari_octcadx.core.jobs import Jobs, LatestRequest
from napari_octcadx.core.prefetch import Prefetcher
from octcadx.errors import StudyDamagedError, UserError


@pytest.fixture
def jobs(app):
    return app.view.jobs


def fail(error):
    raise error


def start_slow_request(latest, results):
    """Returns the event that lets the request end."""
    started, released = Event(), Event()
    latest.request(lambda: (started.set(), released.wait(), "slow")[-1], results.append)
    started.wait()
    return released


@pytest.mark.parametrize(("method", "delivered"), [("request", [2]), ("refresh", ["slow", 2])])
def test_the_latest_request_wins_and_those_between_never_run(app, jobs, method, delivered):
    latest, ran, results = LatestRequest(jobs.pool), [], []
    released = start_slow_request(latest, results)
    for number in range(3):
        getattr(latest, method)(lambda n=number: ran.append(n) or n, results.append)
    released.set()
    app.wait(lambda: not latest.busy)
    assert (ran, results) == ([2], delivered)


def test_a_cancelled_request_delivers_nothing(app, jobs):
    latest, results = LatestRequest(jobs.pool), []
    released = start_slow_request(latest, results)
    latest.cancel()
    assert not latest.busy
    released.set()
    app.wait(lambda: not jobs.pool.pending)
    assert results == []


def test_after_closing_writes_finish_and_report_errors_but_reads_are_dropped(app, jobs):
    written, delivered = [], []
    with blocked(jobs.edits):
        jobs.edits.run(partial(written.append, 1), delivered.append)
        jobs.edits.run(partial(fail, UserError("lost")), on_error=delivered.append)
        LatestRequest(jobs.edits).request(partial(fail, UserError("unwanted")), delivered.append)
        jobs.close()
    app.wait_for_edits()
    assert (written, delivered, app.message) == ([1], [], "lost")


def test_the_next_studys_edits_wait_for_those_of_the_last(app, jobs):
    order = []
    with blocked(jobs.edits):
        jobs.edits.run(partial(order.append, "label"))
        Jobs(jobs.notifier, jobs).edits.run(partial(order.append, "undo"))
    app.wait(lambda: len(order) == 2)
    assert order == ["label", "undo"]


def test_damage_is_recognised_by_its_type_and_not_by_its_words(app, jobs, tmp_path):
    damage, notifier = StudyDamagedError(tmp_path / "study.octcadx"), app.session.notifier
    jobs.edits.run(partial(fail, UserError(str(damage))))
    app.wait_for_edits()
    assert notifier.damaged_file is None
    jobs.edits.run(partial(fail, damage), error_message="Not stored. {reason}")
    app.wait_for_edits()
    assert (notifier.damaged_file, app.message[:11]) == (damage.file, "Not stored.")


def test_the_prefetcher_keeps_only_what_is_still_listed(app, jobs):
    prefetcher = Prefetcher(jobs.pool, lambda n: 12 // n if n else fail(UserError()))
    prefetcher.prefetch([1, 2])
    prefetcher.prefetch([0, 2, 3])
    app.wait(lambda: not jobs.pool.pending)
    assert prefetcher.loaded == {0: None, 2: 6, 3: 4}
    assert [prefetcher.take(2), prefetcher.take(2)] == [6, None]
