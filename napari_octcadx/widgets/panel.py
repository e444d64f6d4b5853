"""The reading panel: it puts the state, the layers, the keys and the widgets together."""

from functools import partial
from pathlib import Path
from typing import Any

from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QDragEnterEvent, QDragMoveEvent, QDropEvent, QHideEvent
from qtpy.QtWidgets import QScrollArea, QSizePolicy, QWidget

from napari_octcadx.core.executor import one_shot
from napari_octcadx.core.prediction_controller import PredictionController
from napari_octcadx.core.session import Session
from napari_octcadx.core.study_monitor import StudyMonitor
from napari_octcadx.evaluation.evaluation_controller import EvaluationController
from napari_octcadx.evaluation.models_tab import ModelsTab
from napari_octcadx.evaluation.reader_study_controller import ReaderStudyController
from napari_octcadx.evaluation.reader_study_view import ReaderView
from napari_octcadx.exams.alert import Alert
from napari_octcadx.exams.exam_controller import ExamController
from napari_octcadx.exams.exam_summary import ExamSummary
from napari_octcadx.exams.exam_tab import ExamTab
from napari_octcadx.exams.watch_folder_controller import WatchFolderController
from napari_octcadx.exams.worklist_controller import WorklistController
from napari_octcadx.exams.worklist_tab import WorklistTab
from napari_octcadx.labelling.gallery_controller import GalleryController
from napari_octcadx.labelling.gallery_dock import GalleryDock
from napari_octcadx.labelling.label_controller import LabelController
from napari_octcadx.labelling.label_tab import LabelTab
from napari_octcadx.labelling.suggestion_controller import SuggestionController
from napari_octcadx.painting.paint_controller import PaintController
from napari_octcadx.painting.paint_tab import PaintTab
from napari_octcadx.reader import panel_of
from napari_octcadx.training.train_tab import TrainTab
from napari_octcadx.training.training_controller import TrainingController
from napari_octcadx.viewer.heat_matrix import HeatMatrix
from napari_octcadx.viewer.segmentation_layer import SegmentationLayer
from napari_octcadx.viewer.shortcuts import Shortcuts
from napari_octcadx.viewer.verdict_banner import Banner
from napari_octcadx.viewer.viewer_controller import ViewerController
from napari_octcadx.widgets.demo_offer import DemoOffer
from napari_octcadx.widgets.language_menu import LanguageMenu, speak_her_language
from napari_octcadx.widgets.messages import Messages
from napari_octcadx.widgets.parts import column, row, text
from napari_octcadx.widgets.study_bar import StudyBar
from napari_octcadx.widgets.tabs import Tabs
from octcadx import language
from octcadx.clinic.words import NOTICE
from octcadx.errors import describe_error
from octcadx.language import tr

_WIDTH = 370


class Panel(QScrollArea):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        speak_her_language()
        self._viewer = napari_viewer
        self.session = session = Session(self)
        # The result comes first, so that nothing draws a new scan with the last one's verdict.
        self.result = result = PredictionController(session)
        self.training = TrainingController(session)
        self.upkeep = StudyMonitor(session)
        # Before the volume's layers, so that the last scan's masks are gone when those are drawn.
        self.painting = PaintController(napari_viewer, session)
        SegmentationLayer(napari_viewer, session, result)
        self._layers = ViewerController(napari_viewer, session, result)
        self.guidance = guidance = SuggestionController(session)
        self.labelling = labelling = LabelController(session, guidance)
        self.gallery = gallery = GalleryController(session, guidance, labelling)
        self.gallery_dock = GalleryDock(self, session, gallery)
        fit_image = one_shot(self, napari_viewer.reset_view)  # once the canvas has its new size
        gallery.opened_changed.connect(lambda: fit_image.start(0))
        self.arrivals = WatchFolderController(session, result)
        self.visit = ExamController(session, result, self.arrivals)
        self.listing = WorklistController(session, self.arrivals, self.visit)
        self.evaluating = EvaluationController(session, result)
        self.blind_reading = ReaderStudyController(napari_viewer, session)
        self._keys = Shortcuts(self, session, labelling, gallery, self.visit)
        self.destroyed.connect(lambda: result.close())
        self.destroyed.connect(lambda: guidance.close())
        self._make_widgets()
        self._lay_out()
        self._connect_tabs()

    def choose_language(self, code: language.Language | None) -> None:
        """A new panel takes this one's place, with the same study and scan."""
        try:
            language.save_language(code)
        except OSError as error:
            self.session.told.emit(describe_error(error))
            return
        study, shown, tab = self.session.study, self.session.shown, self.tabs.bar.currentIndex()
        self._viewer.window.remove_dock_widget(self)
        panel = panel_of(self._viewer)
        panel.session.reopen(study, shown)
        panel.tabs.bar.setCurrentIndex(tab)

    def _make_widgets(self) -> None:
        session, result, guidance, visit = self.session, self.result, self.guidance, self.visit
        self.study_bar = StudyBar(session)
        self.alert = Alert(session, self.listing, self.arrivals, visit)
        self.messages = Messages(session, self.upkeep)
        self.summary = ExamSummary(visit)
        self.banner = Banner(session, result, self.training, visit)
        self.demo = DemoOffer(session)
        self.matrix = HeatMatrix(session, result, guidance)
        self.worklist_tab = WorklistTab(self.listing, self.arrivals, visit)
        self.exam_tab = ExamTab(session, visit)
        self.label_tab = LabelTab(session, result, guidance, self.labelling, self.gallery)
        self.paint_tab = PaintTab(session, self.painting)
        self.train_tab = TrainTab(session, self.training, result)
        self.models_tab = ModelsTab(session, result, self.evaluating, self.blind_reading)
        self.reader_view = ReaderView(self.blind_reading)
        self.tabs = Tabs(
            {
                tr("Worklist"): self.worklist_tab,
                tr("Exam"): self.exam_tab,
                tr("Label"): self.label_tab,
                tr("Paint"): self.paint_tab,
                tr("Train"): self.train_tab,
                tr("Models"): self.models_tab,
            }
        )
        self.tabs.turn_to(self.label_tab)
        self.language = LanguageMenu(self.choose_language)

    def _lay_out(self) -> None:
        notice, content, self._ordinary = text(tr(NOTICE)), QWidget(), QWidget()
        notice.setStyleSheet("font-size: 7.5pt")
        parts = self.tabs.bar, self.study_bar, self.alert, self.messages, self.summary, self.banner
        self._column = column(self._ordinary, *parts, self.demo, self.matrix, self.tabs)
        self._column.setStretchFactor(self.matrix, 1)
        self._column.addStretch()
        foot = row(notice, self.language, stretch=notice)
        whole = column(content, self._ordinary, self.reader_view, foot, margin=4)
        for part in (self._ordinary, self.reader_view):
            whole.setStretchFactor(part, 1)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(_WIDTH)
        self.setAcceptDrops(True)

    def _connect_tabs(self) -> None:
        session, turn_to = self.session, self.tabs.turn_to
        for signal in (self.tabs.changed, session.study_changed, session.shown_changed):
            signal.connect(self._show_what_applies)
        session.contents_changed.connect(self._show_what_applies)
        self.evaluating.changed.connect(self._show_what_applies)
        self.blind_reading.changed.connect(self._show_what_applies)
        session.selection.changed.connect(self._show_block)
        self.visit.changed.connect(lambda: self.summary.setVisible(self.visit.record is not None))
        self.visit.opened.connect(partial(self._leave_queue_for, self.exam_tab))
        self.worklist_tab.to_label.connect(self._label)
        self._keys.worklist_wanted.connect(partial(turn_to, self.worklist_tab))
        self.arrivals.clinic_opened.connect(partial(turn_to, self.worklist_tab))
        self._show_what_applies()

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a panel by taking it out of its dock, and does not destroy it.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.session.close()
            self._layers.close()
        super().changeEvent(event)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        event.setAccepted(any(url.isLocalFile() for url in event.mimeData().urls()))

    def dragMoveEvent(self, event: QDragMoveEvent) -> None:
        event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        """On the canvas napari asks whose a file is. Here she has said so."""
        files = (url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile())
        self.session.open(*map(Path, files))
        event.setDropAction(Qt.DropAction.CopyAction)  # after a move, its source may delete it
        event.accept()

    def hideEvent(self, event: QHideEvent) -> None:
        self.painting.store()  # the window may be closing
        if not event.spontaneous():  # as minimising is
            self.demo.stop()
        super().hideEvent(event)

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, 2000)  # napari holds a dock to its hint, and this one fills the side

    def _show_block(self) -> None:
        if len(self.session.selection.cells) > 1 and not self.matrix.isVisible():
            self.tabs.turn_to(self.label_tab)

    def _label(self, scan: int) -> None:
        self._leave_queue_for(self.label_tab)
        self.session.go_to(scan)

    def _leave_queue_for(self, page: QWidget) -> None:
        self.labelling.route.take("scan")
        self.tabs.turn_to(page)
        self.matrix.setFocus()  # away from the search field, so that the keys work

    def _show_what_applies(self) -> None:
        session = self.session
        blinded = self.blind_reading.study is not None
        if blinded and not self._ordinary.isHidden():
            self.gallery.set_opened(False)
            self.labelling.route.take("scan")
        self._ordinary.setVisible(not blinded)
        self.reader_view.setVisible(blinded)
        page = self.tabs.current if session.study and not blinded else None
        examined = self.evaluating.model if page is self.models_tab else None
        listing, clinic = page is self.worklist_tab, page in (self.worklist_tab, self.exam_tab)
        no_matrix = page in (self.worklist_tab, self.train_tab, self.models_tab)
        self.matrix.setVisible(session.shown is not None and not no_matrix)
        if no_matrix and len(session.selection.cells) > 1:
            session.selection.select(*session.cell)  # a block must not be labelled unseen
        idle = page in (self.label_tab, self.paint_tab) and not (
            session.shown or session.contents.scans
        )
        self.tabs.bar.setVisible(session.study is not None)
        self.tabs.setVisible(session.study is not None and not idle)
        for exams in (self.worklist_tab, self.exam_tab):
            self.tabs.offer(exams, not session.settings.ready_cut)
        self.banner.setVisible(not listing)
        self.study_bar.set_brief(clinic or examined is not None)
        policies = QSizePolicy.Policy
        self.tabs.setSizePolicy(
            policies.Preferred, policies.Preferred if listing else policies.Maximum
        )
        self._column.setStretchFactor(self.tabs, listing)
        self.training.set_watched(page is self.train_tab)
        session.set_painting(page is self.paint_tab)
        session.set_clinical(page is self.exam_tab)
        self.summary.setVisible(self.visit.record is not None)
        self.listing.set_watched(listing)
        self.arrivals.want_backlog(clinic)
        session.examine(examined)
        # A test label that is changed on seeing the model's answer would flatter it.
        self._keys.rest(listing or blinded or examined is not None)
