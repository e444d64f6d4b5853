"""The form that queues a training run."""

from pydantic import ValidationError
from qtpy.QtWidgets import QLabel, QWidget

from napari_octcadx.controls.parts import button, column, combo_box, row, set_choices, text
from napari_octcadx.core.study_context import StudyContext
from napari_octcadx.training.config_form import ConfigForm
from napari_octcadx.training.training_controller import TrainingController
from octcadx.language import tr, tr_noop
from octcadx.progress import format_duration
from octcadx.runs.config import FinetuneConfig, PretrainConfig, RunConfig
from octcadx.runs.methods import METHODS

_TASKS = {
    tr_noop("Classify patches"): "patches",
    tr_noop("Classify volumes (3D)"): "volumes",
    tr_noop("Segment"): "segmentation",
}
_RECIPES = {
    "patches": ("default", "accurate", "quick", "paper"),
    "volumes": ("default", "quick", "paper"),
}
_STARTS = {
    tr_noop("default weights"): None,
    tr_noop("pretrained weights"): "published",
    tr_noop("random weights"): "random",
}


class RunForm(QWidget):
    """Chooses what to train, with which recipe and from which weights."""

    def __init__(self, context: StudyContext, training: TrainingController) -> None:
        super().__init__()
        self._context, self._training = context, training
        self._forms: dict[bool, ConfigForm] = {}
        self.task = combo_box(
            tr("What to train. Pre-training needs no labels, and gives weights to fine-tune from")
        )
        tasks = {tr(words): task for words, task in _TASKS.items()}
        methods = {
            tr("Pre-train: {method}", method=tr(method.title)): name
            for name, method in METHODS.items()
        }
        set_choices(self.task, tasks | methods)
        self.recipe = combo_box(
            tr(
                "The recipe: 'accurate' trains several larger networks; 'quick' trains only the "
                "last layer; 'paper' follows the publication"
            )
        )
        self.origin = combo_box(tr("The weights to start from"))
        self.settings = button(
            tr("Settings…"), tr("Name, backbone, epochs and more"), self._open_settings
        )
        self.start = button(tr("Fine-tune"), tr("Queue this run"), self._start)
        self.status = text()
        column(
            self,
            row(self.task, self.recipe, stretch=self.task),
            row(QLabel(tr("From")), self.origin, self.settings, self.start, stretch=self.origin),
            self.status,
        )
        self.task.currentIndexChanged.connect(self._on_task_changed)
        self.recipe.activated.connect(self._draw)
        training.changed.connect(self._draw)
        context.snapshot_changed.connect(self._draw)
        self._on_task_changed()

    @property
    def form(self) -> ConfigForm:
        """The further settings. The form is built when first needed, since that is slow."""
        if (pretrains := self._pretrains) not in self._forms:
            kind = PretrainConfig if pretrains else FinetuneConfig
            title = tr("Pre-training settings") if pretrains else tr("Fine-tuning settings")
            self._forms[pretrains] = ConfigForm(self, title, kind)
        return self._forms[pretrains]

    def config(self) -> RunConfig:
        task = {"method" if self._pretrains else "task": self.task.currentData()}
        recipe, start = self.recipe.currentData(), self.origin.currentData()
        return self.form.config(recipe=recipe, start=start, **task)

    @property
    def _pretrains(self) -> bool:
        return self.task.currentData() in METHODS

    def _open_settings(self) -> None:
        self.form.open()

    def _start(self) -> None:
        try:
            self._training.start(self.config())
        except ValidationError as error:
            self._context.notifier.report(error)

    def _on_task_changed(self) -> None:
        self._training.set_task("pretraining" if self._pretrains else self.task.currentData())
        self._draw()

    def _draw_recipes(self) -> None:
        """With a GPU the accurate recipe comes first, and takes the place of the default."""
        box, hardware, select = self.recipe, self._training.hardware, None
        names = _RECIPES.get(self.task.currentData(), ("default", "paper"))
        if hardware and hardware.is_gpu and "accurate" in names:
            names = tuple(sorted(names, key=lambda name: name != "accurate"))
            if box.itemData(0) != "accurate" and box.currentData() in (None, "default"):
                select = "accurate"
        set_choices(box, {tr(name): name for name in names}, select)

    def _hardware_note(self) -> str:
        training = self._training
        if training.hardware is None:
            return ""
        if self.recipe.currentData() == "accurate":
            training.estimate_accurate()
            if seconds := training.accurate_seconds:
                message = tr_noop("This recipe will take about {time} on {hardware}.")
                return tr(message, time=format_duration(seconds), hardware=training.hardware.name)
        return tr("Runs use {hardware}.", hardware=training.hardware.name)

    def _draw(self) -> None:
        self._draw_recipes()
        context, training, counts = self._context, self._training, self._training.counts
        queued = [run.name for run in training.runs if not run.ended]
        # A run that has just finished is not yet among the models, and must stay chosen.
        upcoming = [run.name for run in training.runs if not run.resumable]
        names = [model.name for model in context.snapshot.models] + upcoming
        starts = {tr(words): start for words, start in _STARTS.items()}
        set_choices(self.origin, starts | {tr("run {name}", name=name): name for name in names})
        self.start.setText(
            tr("Queue") if queued else tr("Pre-train") if self._pretrains else tr("Fine-tune")
        )
        self.start.setEnabled(counts.missing is None)
        listed = ", ".join(
            f"{name} {counts.by_class[name]}" for name in context.study.settings.classes
        )
        available = {
            "patches": tr("Training labels: {listed}.", listed=listed),
            "volumes": tr("Training volumes: {listed}.", listed=listed),
            "segmentation": tr(
                "Training frames with a mask: {count}.", count=counts.by_class.total()
            ),
            "pretraining": tr("Training scans: {count}.", count=counts.by_class.total()),
        }[counts.task]
        parts = [counts.missing] if counts.missing else [available, counts.excluded]
        self.status.setText(" ".join(filter(None, [*parts, self._hardware_note()])))
