"""The Train tab."""

from qtpy.QtWidgets import QWidget

from napari_octcadx.controls.parts import column, text
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.training.run_form import RunForm
from napari_octcadx.training.run_view import RunView
from napari_octcadx.training.training_controller import TrainingController
from octcadx.language import tr


class TrainTab(QWidget):
    """The form that queues a run, above the progress of the current run."""

    def __init__(self, context: StudyContext, training: TrainingController) -> None:
        super().__init__()
        self._context = context
        self.run_form, self.run_view = RunForm(context, training), RunView(training)
        self.next_step = text()
        column(self, self.run_form, self.run_view, self.next_step, margin=4)
        context.snapshot_changed.connect(self._draw)

    def _draw(self) -> None:
        newest = [m for m in self._context.snapshot.models[-1:] if m.role != "pretrained"]
        self.next_step.setVisible(bool(newest) and not newest[0].active)
        for model in newest:
            self.next_step.setText(
                tr("{name} is not active. Compare it in the Models tab.", name=model.name)
            )
