"""Everything that belongs to one open study."""

from functools import partial

from qtpy.QtCore import QObject, QTimer

from napari_octcadx.core.backup_controller import BackupController
from napari_octcadx.core.jobs import Jobs
from napari_octcadx.core.mode import Mode, ModeCapability
from napari_octcadx.core.prediction_controller import PredictionController
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.core.study_monitor import StudyMonitor
from napari_octcadx.evaluation.evaluation_controller import EvaluationController
from napari_octcadx.evaluation.models_controller import ModelsController
from napari_octcadx.evaluation.reader_study_controller import ReaderStudyController
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.exams.watch_folder_controller import WatchFolderController
from napari_octcadx.exams.worklist_controller import WorklistController
from napari_octcadx.labelling.gallery_controller import GalleryController
from napari_octcadx.labelling.label_controller import LabelController
from napari_octcadx.labelling.patch_navigator import PatchNavigator
from napari_octcadx.labelling.suggestion_controller import SuggestionController
from napari_octcadx.painting.paint_controller import PaintController
from napari_octcadx.training.training_controller import TrainingController
from octcadx.study.study import Study


class Workspace(QObject):
    """Owns a study's workers, executors and controllers, and decides the mode.

    It is thrown away when another study opens, so nothing in it checks which study is open.
    """

    def __init__(self, parent: QObject, study: Study, jobs: Jobs) -> None:
        super().__init__(parent)
        self.context = context = StudyContext(self, study, jobs)
        self.view, self.tab = context.view, Mode.LABEL
        self.prediction = PredictionController(context)
        self.monitor = StudyMonitor(context)
        self.backups = BackupController(context)
        self.suggestions = SuggestionController(context)
        self.navigator = PatchNavigator(context, self.suggestions)
        self.labelling = LabelController(context, self.navigator)
        self.gallery = GalleryController(context, self.suggestions, self.labelling)
        self.painting = PaintController(context)
        self.watcher = WatchFolderController(context)
        self.exams = ExamController(context, self.watcher)
        self.worklist = WorklistController(context, self.watcher, self.exams)
        self.training = TrainingController(context)
        self.models = ModelsController(context)
        self.evaluation = EvaluationController(context)
        self.reader_study = ReaderStudyController(context)

        self.evaluation.changed.connect(self._update_mode)
        self.reader_study.changed.connect(self._update_mode)
        self.view.selection.changed.connect(self._reveal_block)
        self.exams.opened.connect(partial(self._leave_queue_for, Mode.EXAM))
        self.watcher.clinic_opened.connect(partial(self.select_tab, Mode.WORKLIST))

    @property
    def tabs(self) -> list[Mode]:
        """The tabs that apply. A study of ready-cut patches has no exams."""
        clinic = [] if self.view.settings.ready_cut else [Mode.WORKLIST, Mode.EXAM]
        return [*clinic, Mode.LABEL, Mode.PAINT, Mode.TRAIN, Mode.MODELS]

    def select_tab(self, tab: Mode) -> None:
        if tab in self.tabs:
            self.tab = tab
            self._update_mode()

    def label_scan(self, scan_id: int) -> None:
        self._leave_queue_for(Mode.LABEL)
        self.context.go_to(scan_id)

    def close(self) -> None:
        """Labels and strokes that were already given are still stored."""
        self.context.jobs.close()  # first, so that nothing below starts a read or a worker
        self.evaluation.close()
        self.reader_study.end()
        self.gallery.set_open(False)
        self.view.close_scan()
        self.context.prefetch([])
        for timer in self.findChildren(QTimer):
            timer.stop()
        self.deleteLater()

    def _update_mode(self) -> None:
        mode = self.tab
        if self.reader_study.study:
            mode = Mode.READER_STUDY
        elif mode is Mode.MODELS and self.evaluation.model:
            mode = Mode.EVALUATION
        if mode is self.view.mode:
            return
        if mode is Mode.READER_STUDY:
            self.gallery.set_open(False)
            self.navigator.set_mode("scan")
        if self._block_is_hidden(mode):
            self.view.selection.select(*self.view.cell)
        self.view.set_mode(mode)

    def _block_is_hidden(self, mode: Mode) -> bool:
        """A block of patches must never be labelled unseen."""
        return len(self.view.selection.cells) > 1 and not mode.allows(ModeCapability.HEAT_MATRIX)

    def _reveal_block(self) -> None:
        if self._block_is_hidden(self.view.mode):
            self.select_tab(Mode.LABEL)

    def _leave_queue_for(self, tab: Mode) -> None:
        self.navigator.set_mode("scan")
        self.select_tab(tab)
