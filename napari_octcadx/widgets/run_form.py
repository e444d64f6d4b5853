"""What to train, from what, and the button that queues it."""

from pydantic import ValidationError
from qtpy.QtWidgets import QLabel, QWidget

from napari_octcadx.session import Session
from napari_octcadx.training import Training
from napari_octcadx.widgets.config_form import ConfigForm
from napari_octcadx.widgets.parts import button, chooser, column, offer, row, text
from octcadx.errors import describe
from octcadx.study.config import METHODS, FinetuneConfig, PretrainConfig, RunConfig

_TASKS = {
    "Classify patches": "patches",
    "Classify volumes (3D)": "volumes",
    "Segment": "segmentation",
}
_STARTS = {
    "the usual start": None,
    "published weights": "published",
    "random weights": "random",
}


class RunForm(QWidget):
    def __init__(self, session: Session, training: Training) -> None:
        super().__init__()
        self._session, self._training = session, training
        self._hardware = ""
        self._forms: dict[bool, ConfigForm] = {}
        self.what = chooser("Pre-training needs no labels, and gives a start for fine-tuning")
        offer(self.what, _TASKS | {f"Pre-train: {method}": method for method in METHODS})
        self.recipe = chooser(
            "The recipe: 'quick' fits the last layer alone; 'paper' is as published"
        )
        self.origin = chooser("The weights to start from")
        self.settings = button("Settings…", "Name, backbone, epochs and more", self._open_settings)
        self.start = button("Fine-tune", "Queue this run", self._start)
        self.status = text()
        column(
            self,
            row(self.what, self.recipe, stretch=self.what),
            row(QLabel("From"), self.origin, self.settings, self.start, stretch=self.origin),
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
            title = f"{'Pre-training' if pretrains else 'Fine-tuning'} settings"
            self._forms[pretrains] = ConfigForm(self, title, kind)
        return self._forms[pretrains]

    def config(self) -> RunConfig:
        work = {"method" if self._pretrains else "task": self.what.currentData()}
        recipe, start = self.recipe.currentData(), self.origin.currentData()
        return self.form.config(recipe=recipe, start=start, **work)

    def name_hardware(self, hardware: str) -> None:
        self._hardware = f" Runs use {hardware}."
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
            self._session.told.emit(describe(error))

    def _choose_work(self) -> None:
        quick = ["quick"] * (self.what.currentData() in ("patches", "volumes"))
        offer(self.recipe, {name: name for name in ("default", *quick, "paper")})
        self._training.prepare_for("pretraining" if self._pretrains else self.what.currentData())
        self._draw()

    def _draw(self) -> None:
        session, training, stock = self._session, self._training, self._training.stock
        queued = [run.name for run in training.runs if not run.ended]
        # A run that has just finished is not yet among the models, and must stay chosen.
        coming = [run.name for run in training.runs if not run.resumable]
        names = [model.name for model in session.contents.models] + coming
        offer(self.origin, _STARTS | {f"run {name}": name for name in names})
        self.start.setText("Queue" if queued else "Pre-train" if self._pretrains else "Fine-tune")
        self.start.setEnabled(stock.lacking is None)
        listed = ", ".join(f"{name} {stock.counts[name]}" for name in session.settings.classes)
        have = {
            "patches": f"Training labels: {listed}.",
            "volumes": f"Training volumes: {listed}.",
            "segmentation": f"Training frames with a mask: {stock.counts.total()}.",
            "pretraining": f"Training scans: {stock.counts.total()}.",
        }[stock.work]
        self.status.setText((stock.lacking or f"{have} {stock.left_out}".strip()) + self._hardware)
