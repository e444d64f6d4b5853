"""The two pages that the panel can hold: one without a study, and one for an open study."""

from collections.abc import Callable
from functools import partial
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QSizePolicy, QTabBar, QWidget

from napari_octcadx.controls.parts import column, text
from napari_octcadx.core.jobs import one_shot
from napari_octcadx.core.mode import Mode, ModeCapability
from napari_octcadx.evaluation.evaluation_view import EvaluationView
from napari_octcadx.evaluation.models_tab import ModelsTab
from napari_octcadx.evaluation.reader_study_view import ReaderStudyView
from napari_octcadx.exams.alert import ExamAlertBar
from napari_octcadx.exams.exam_summary import ExamSummary
from napari_octcadx.exams.exam_tab import ExamTab
from napari_octcadx.exams.worklist_tab import WorklistTab
from napari_octcadx.labelling.gallery_dock import GalleryDock
from napari_octcadx.labelling.label_tab import LabelTab
from napari_octcadx.painting.mask_layer import MaskLayer
from napari_octcadx.painting.paint_tab import PaintTab
from napari_octcadx.session import Session
from napari_octcadx.training.train_tab import TrainTab
from napari_octcadx.viewer.heat_matrix import HeatMatrix
from napari_octcadx.viewer.segmentation_layer import SegmentationLayer
from napari_octcadx.viewer.viewer_controller import ViewerController
from napari_octcadx.widgets.demo_offer import DemoOffer
from napari_octcadx.widgets.messages import JobProgress, MessageBox
from napari_octcadx.widgets.shortcuts import KeyMap, Shortcuts, keys_of, keys_without_study
from napari_octcadx.widgets.study_bar import ScanBar, StudyBar
from napari_octcadx.widgets.verdict_banner import VerdictBanner, banner_for, banner_without_study
from napari_octcadx.workspace import Workspace
from octcadx.language import tr, tr_noop

_TAB_TITLES = {
    Mode.WORKLIST: tr_noop("Worklist"),
    Mode.EXAM: tr_noop("Exam"),
    Mode.LABEL: tr_noop("Label"),
    Mode.PAINT: tr_noop("Paint"),
    Mode.TRAIN: tr_noop("Train"),
    Mode.MODELS: tr_noop("Models"),
}


class Page(QWidget):
    """What both pages have. A page is thrown away together with the view that it draws."""

    def __init__(self, viewer: Any, session: Session, key_map: Callable[[], KeyMap]) -> None:
        super().__init__()
        self.view = session.view
        self.study_bar, self.progress = StudyBar(session), JobProgress(session.notifier)
        self.messages = MessageBox(session.notifier, session.restore)
        self.matrix = HeatMatrix(self.view)
        self.shortcuts = Shortcuts(self, key_map)
        self._layers = ViewerController(self, viewer, self.view)

    def dispose(self) -> None:
        self._layers.close()
        self.hide()
        self.deleteLater()


class StartPage(Page):
    """Without a study, a scan can only be looked at, and the demo is offered."""

    def __init__(self, viewer: Any, session: Session) -> None:
        super().__init__(viewer, session, partial(keys_without_study, session.view))
        self.file_name, self.banner = text(), VerdictBanner()
        self.demo = DemoOffer(self.view.jobs, session.open)
        top = self.study_bar, self.file_name, self.progress, self.messages, self.banner
        layout = column(self, *top, self.demo, self.matrix)
        layout.setStretchFactor(self.matrix, 1)
        layout.addStretch()
        self.view.scan_changed.connect(self._draw)
        self.messages.draw()
        self._draw()

    def _draw(self) -> None:
        loaded = self.view.loaded
        self.file_name.setText(loaded.path.name if loaded else "")
        for widget in (self.file_name, self.matrix):
            widget.setVisible(loaded is not None)
        self.banner.draw(banner_without_study(self.view))
        self.shortcuts.update()


class StudyPage(Page):
    """Draws a workspace, showing the widgets that its mode allows."""

    def __init__(self, viewer: Any, session: Session, workspace: Workspace) -> None:
        context, view = workspace.context, workspace.view
        # These come first, so that the last scan's masks are gone when the next scan is drawn.
        SegmentationLayer(viewer, context)
        mask_layer = MaskLayer(viewer, workspace.painting)
        super().__init__(viewer, session, partial(keys_of, workspace))
        self._workspace = workspace
        exams, gallery = workspace.exams, workspace.gallery
        self.scan_bar = ScanBar(context)
        self.alert = ExamAlertBar(workspace.worklist, workspace.watcher, exams)
        self.summary = ExamSummary(exams)
        self.banner = VerdictBanner(workspace.prediction.retry)
        self.worklist_tab = WorklistTab(workspace.worklist, workspace.watcher, exams)
        self.exam_tab = ExamTab(context, exams)
        self.label_tab = LabelTab(context, workspace.suggestions, workspace.labelling, gallery)
        self.paint_tab = PaintTab(view, workspace.painting, mask_layer)
        self.train_tab = TrainTab(context, workspace.training)
        self.models_tab = ModelsTab(
            context, workspace.models, workspace.evaluation, workspace.reader_study
        )
        self.evaluation_view = EvaluationView(workspace.evaluation, context.notifier)
        self.reader_view = ReaderStudyView(viewer, workspace.reader_study)
        self.gallery_dock = GalleryDock(self, gallery)
        self._tabs = {
            Mode.WORKLIST: self.worklist_tab,
            Mode.EXAM: self.exam_tab,
            Mode.LABEL: self.label_tab,
            Mode.PAINT: self.paint_tab,
            Mode.TRAIN: self.train_tab,
            Mode.MODELS: self.models_tab,
            Mode.EVALUATION: self.evaluation_view,
        }
        self._lay_out()

        self.tab_bar.currentChanged.connect(lambda n: workspace.select_tab(workspace.tabs[n]))
        self.worklist_tab.label_requested.connect(self._label_scan)
        exams.opened.connect(self.matrix.setFocus)  # away from the search field, for the keys
        gallery.toggled.connect(one_shot(self, viewer.reset_view).start)  # after the resize
        for signal in (view.mode_changed, view.scan_changed, context.snapshot_changed):
            signal.connect(self._draw)
        for signal in (view.result_changed, exams.changed, workspace.training.changed):
            signal.connect(self._draw_banner)
        for signal in (gallery.toggled, workspace.navigator.changed):
            signal.connect(self.shortcuts.update)
        self.messages.draw()
        self._draw()

    def hideEvent(self, event: QHideEvent) -> None:
        self._workspace.painting.store()  # the window may be closing
        super().hideEvent(event)

    def _lay_out(self) -> None:
        # Not a QTabWidget, which always takes the room of its tallest tab.
        self.tab_bar = QTabBar(expanding=False, drawBase=False)
        self.tab_bar.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.tab_bar.setStyleSheet("QTabBar::tab { min-width: 20px; padding: 4px 7px }")
        for tab in self._workspace.tabs:
            self.tab_bar.addTab(tr(_TAB_TITLES[tab]))
        top = self.tab_bar, self.study_bar, self.scan_bar, self.progress, self.alert, self.messages
        self._main = QWidget()
        main = column(
            self._main, *top, self.summary, self.banner, self.matrix, *self._tabs.values()
        )
        for tab_widget in self._tabs.values():
            if tab_widget is not self.worklist_tab:
                tab_widget.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        for widget in (self.matrix, self.worklist_tab):
            main.setStretchFactor(widget, 1)
        main.addStretch()
        column(self, self._main, self.reader_view)

    def _label_scan(self, scan_id: int) -> None:
        self._workspace.label_scan(scan_id)
        self.matrix.setFocus()

    def _draw(self) -> None:
        workspace, mode, has_scan = self._workspace, self.view.mode, self.view.loaded is not None
        is_empty = not (has_scan or workspace.context.snapshot.scans)
        tab = None if is_empty and mode in (Mode.LABEL, Mode.PAINT) else mode
        visible = {
            self._main: mode is not Mode.READER_STUDY,
            self.reader_view: mode is Mode.READER_STUDY,
            self.banner: mode.allows(ModeCapability.BANNER),
            self.matrix: mode.allows(ModeCapability.HEAT_MATRIX) and has_scan,
            **{widget: its_mode is tab for its_mode, widget in self._tabs.items()},
        }
        # Hiding comes first, or the panel would for a moment need room for two tabs.
        for widget in sorted(visible, key=visible.__getitem__):
            widget.setVisible(visible[widget])
        self.tab_bar.setCurrentIndex(workspace.tabs.index(workspace.tab))
        self.shortcuts.update()
        self._draw_banner()

    def _draw_banner(self) -> None:
        self.banner.draw(banner_for(self._workspace), self.view.scoring_error is not None)
