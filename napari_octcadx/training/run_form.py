"""What to train, from what, and the button that queues it."""

from pydantic import ValidationError
from qtpy.QtWidgets import QLabel, QWidget

from napari_octcadx.core.session import Session
from napari_octcadx.training.config_form import ConfigForm
from napari_octcadx.training.training_controller import TrainingController
from napari_octcadx.widgets.parts import button, chooser, column, offer, row, text
from octcadx.errors import describe_error
from octcadx.language import tr, tr_noop
from octcadx.runs.config import METHODS, FinetuneConfig, PretrainConfig, RunConfig

_TASKS = {
    tr_noop("Classify patches"): "patches",
    tr_noop("Classify volumes (3D)"): "volumes",
    tr_noop("Segment"): "segmentation",
}
_STARTS = {
    tr_noop("the usual start"): None,
    tr_noop("published weights"): "published",
    tr_noop("random weights"): "random",
}


class RunForm(QWidget):
    def __init__(self, session: Session, training: TrainingController) -> None:
        super().__init__()
        self._session, self._training = session, training
        self._hardware = ""
        self._forms: dict[bool, ConfigForm] = {}
        self.what = chooser(tr("Pre-training needs no labels, and gives a start for fine-tuning"))
        tasks = {tr(words): task for words, task in _TASKS.items()}
        offer(
            self.what,
            tasks | {tr("Pre-train: {method}", method=method): method for method in METHODS},
        )
        self.recipe = chooser(
            tr("The recipe: 'quick' fits the last layer alone; 'paper' is as published")
        )
        self.origin = chooser(tr("The weights to start from"))
        self.settings = button(
            tr("Settings…"), tr("Name, backbone, epochs and more"), self._open_settings
        )
        self.start = button(tr("Fine-tune"), tr("Queue this run"), self._start)
        self.status = text()
        column(
            self,
            row(self.what, self.recipe, stretch=self.what),
            row(QLabel(tr("From")), self.origin, self.settings, self.start, stretch=self.origin),
            self.status,
        )
        self.what.currentIndexChanged.connect(self._choose_work)
        training.changed.connect(self._draw)
        session.contents_changed.connect(self._draw)
        self._choose_work()

    @property
    def form(self) -> ConfigForm:
        """Made when first needed, which keeps the panel quick to open."""
        if (pretrains := self._pretrains) not in self._forms:
            kind = PretrainConfig if pretrains else FinetuneConfig
            title = tr("Pre-training settings") if pretrains else tr("Fine-tuning settings")
            self._forms[pretrains] = ConfigForm(self, title, kind)
        return self._forms[pretrains]

    def config(self) -> RunConfig:
        work = {"method" if self._pretrains else "task": self.what.currentData()}
        recipe, start = self.recipe.currentData(), self.origin.currentData()
        return self.form.config(recipe=recipe, start=start, **work)

    def name_hardware(self, hardware: str) -> None:
        self._hardware = " " + tr("Runs use {hardware}.", hardware=hardware)
        self._draw()

    @property
    def _pretrains(self) -> bool:
        return self.what.currentData() in METHODS

    def _open_settings(self) -> None:
        self.form.open()

    def _start(self) -> None:
        try:
            self._training.start(self.config())
        except ValidationError as error:
            self._session.told.emit(describe_error(error))

    def _choose_work(self) -> None:
        quick = ["quick"] * (self.what.currentData() in ("patches", "volumes"))
        offer(self.recipe, {tr(name): name for name in ("default", *quick, "paper")})
        self._training.prepare_for("pretraining" if self._pretrains else self.what.currentData())
        self._draw()

    def _draw(self) -> None:
        session, training, stock = self._session, self._training, self._training.stock
        queued = [run.name for run in training.runs if not run.ended]
        # A run that has just finished is not yet among the models, and must stay chosen.
        coming = [run.name for run in training.runs if not run.resumable]
        names = [model.name for model in session.contents.models] + coming
        starts = {tr(words): start for words, start in _STARTS.items()}
        offer(self.origin, starts | {tr("run {name}", name=name): name for name in names})
        self.start.setText(
            tr("Queue") if queued else tr("Pre-train") if self._pretrains else tr("Fine-tune")
        )
        self.start.setEnabled(stock.lacking is None)
        listed = ", ".join(f"{name} {stock.counts[name]}" for name in session.settings.classes)
        have = {
            "patches": tr("Training labels: {listed}.", listed=listed),
            "volumes": tr("Training volumes: {listed}.", listed=listed),
            "segmentation": tr("Training frames with a mask: {count}.", count=stock.counts.total()),
            "pretraining": tr("Training scans: {count}.", count=stock.counts.total()),
        }[stock.work]
        self.status.setText((stock.lacking or f"{have} {stock.left_out}".strip()) + self._hardware)
