"""Getting the model's result for the current scan."""

from qtpy.QtCore import QObject

from napari_octcadx.core.jobs import LatestRequest
from napari_octcadx.core.loading import DisplayedResult, load_result
from napari_octcadx.core.study_context import StudyContext
from octcadx.errors import describe_error


class PredictionController(QObject):
    """Gives the view the stored result, and has the worker score a scan that has none."""

    def __init__(self, context: StudyContext) -> None:
        super().__init__(context)
        self._context, self._view = context, context.view
        self._request = LatestRequest(context.jobs.pool)
        self._inputs: object = None
        view = context.view
        for signal in (view.scan_changed, view.mode_changed, view.blind_changed):
            signal.connect(self._update)
        context.snapshot_changed.connect(self._update)

    def retry(self) -> None:
        self._inputs = None
        self._update()
        self._context.refresh()  # the model's card may have been fixed

    def _update(self) -> None:
        context, view = self._context, self._view
        loaded, model = view.loaded, None if view.blind else context.model
        card_error = context.snapshot.card_errors.get(model.name) if model else None
        if self._inputs == (inputs := (loaded, model, card_error)):
            return
        self._inputs = inputs
        self._request.cancel()
        if not (loaded and model):
            view.set_result(None)
        elif card_error:  # without its card a model gives no verdict
            view.set_result(None, card_error)
        elif stored := loaded.results.get(model.id):
            view.set_result(stored)
        else:

            def score() -> DisplayedResult:
                prediction = context.scorer.predict(model, loaded.path, loaded.volume.digest)
                return load_result(context.study, model, loaded, prediction)

            view.set_result(None)
            self._request.request(
                score, view.set_result, lambda error: view.set_result(None, describe_error(error))
            )
