"""The reading panel: it puts the state, the layers, the keys and the widgets together."""

from typing import Any

from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QHideEvent
from qtpy.QtWidgets import QScrollArea, QSizePolicy, QWidget

from napari_octcadx.background import one_shot
from napari_octcadx.gallery import Gallery
from napari_octcadx.guidance import Guidance
from napari_octcadx.keys import Keys
from napari_octcadx.labelling import Labelling
from napari_octcadx.layers import Layers
from napari_octcadx.painting import Painting
from napari_octcadx.result import Result
from napari_octcadx.segmentation_layer import SegmentationLayer
from napari_octcadx.session import Session
from napari_octcadx.training import Training
from napari_octcadx.widgets.banner import Banner
from napari_octcadx.widgets.gallery_dock import GalleryDock
from napari_octcadx.widgets.heat_matrix import HeatMatrix
from napari_octcadx.widgets.label_tab import LabelTab
from napari_octcadx.widgets.messages import Messages
from napari_octcadx.widgets.models_tab import ModelsTab
from napari_octcadx.widgets.paint_tab import PaintTab
from napari_octcadx.widgets.parts import column, text
from napari_octcadx.widgets.study_bar import StudyBar
from napari_octcadx.widgets.tabs import Tabs
from napari_octcadx.widgets.train_tab import TrainTab
from octcadx.language import tr

_WIDTH = 370


class Panel(QScrollArea):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__()
        self.session = session = Session(self)
        # The result comes first, so that nothing draws a new scan with the last one's verdict.
        self.result = result = Result(session)
        self.training = training = Training(session)
        # Before the volume's layers, so that the last scan's masks are gone when those are drawn.
        self.painting = painting = Painting(napari_viewer, session)
        SegmentationLayer(napari_viewer, session, result)
        self._layers = Layers(napari_viewer, session, result)
        self.guidance = guidance = Guidance(session)
        self.labelling = labelling = Labelling(session, guidance)
        self.gallery = gallery = Gallery(session, guidance, labelling)
        self.gallery_dock = GalleryDock(self, session, gallery)
        fit_image = one_shot(self, napari_viewer.reset_view)  # once the canvas has its new size
        gallery.opened_changed.connect(lambda: fit_image.start(0))
        Keys(self, session, labelling, gallery)
        self.destroyed.connect(lambda: result.close())
        self.destroyed.connect(lambda: guidance.close())

        self.study_bar = StudyBar(session)
        self.messages = Messages(session)
        self.banner = Banner(session, result, training)
        self.matrix = HeatMatrix(session, result, guidance)
        self.label_tab = LabelTab(session, result, guidance, labelling, gallery)
        self.paint_tab = PaintTab(session, painting)
        self.train_tab = TrainTab(session, training, result)
        self.models_tab = ModelsTab(session, result)
        pages = self.label_tab, self.paint_tab, self.train_tab, self.models_tab
        titles = tr("Label"), tr("Paint"), tr("Train"), tr("Models")
        self.tabs = Tabs(dict(zip(titles, pages, strict=True)))
        self.tabs.changed.connect(self._show_what_applies)
        self.tabs.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        notice = text(tr("For research use only. Not validated for clinical decisions."))
        notice.setStyleSheet("font-size: 8pt")

        content = QWidget()
        parts = (self.study_bar, self.messages, self.banner, self.tabs.bar, self.matrix, self.tabs)
        layout = column(content, *parts, margin=4)
        layout.setStretchFactor(self.matrix, 1)
        layout.addStretch()
        layout.addWidget(notice)
        self.setWidget(content)
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setMinimumWidth(_WIDTH)
        session.study_changed.connect(self._show_what_applies)
        session.shown_changed.connect(self._show_what_applies)
        session.selection.changed.connect(self._show_block)
        self._show_what_applies()

    def changeEvent(self, event: QEvent) -> None:
        # napari closes a panel by taking it out of its dock, and does not destroy it.
        if event.type() == QEvent.Type.ParentChange and self.parent() is None:
            self.session.close()
            self._layers.close()
        super().changeEvent(event)

    def hideEvent(self, event: QHideEvent) -> None:
        self.painting.store()  # the window may be closing
        super().hideEvent(event)

    def sizeHint(self) -> QSize:
        return QSize(_WIDTH, 2000)  # napari holds a dock to its hint, and this one fills the side

    def _show_block(self) -> None:
        if len(self.session.selection.cells) > 1 and not self.matrix.isVisible():
            self.tabs.turn_to(self.label_tab)

    def _show_what_applies(self) -> None:
        session = self.session
        page = self.tabs.current if session.study else None
        about_models = page in (self.train_tab, self.models_tab)
        self.matrix.setVisible(session.shown is not None and not about_models)
        if about_models and len(session.selection.cells) > 1:
            session.selection.select(*session.cell)  # a block must not be labelled unseen
        for part in (self.tabs.bar, self.tabs):
            part.setVisible(session.study is not None)
        self.training.set_watched(page is self.train_tab)
        session.set_painting(page is self.paint_tab)
